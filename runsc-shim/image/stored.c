#include "runsc-shim/image/stored.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "abi/wire/control.h"
#include "platform/base/heap.h"
#include "platform/host/jail.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"
#include "runsc-shim/json.h"

enum { INDEX_BYTES_MAX = 2 * 1024 * 1024, CHUNK_BYTES = 64 * 1024 };
enum { PARTS_WITHIN_USUAL_LIMIT = 512, ATTEMPTS = 100 };

void stored_image_close(struct stored_image *image)
{
    for (uint32_t part = 0; image->fds && part < image->index.count; part++)
        close_fd(&image->fds[part]);
    heap_free(MOVE(image->fds));
    image_index_free(&image->index);
}

/* A link would hand the guest some other file of the host's, and opening a device can do harm. */
static int find_regular(const struct stored_image *image, int folder, const char *name,
                        struct stat *status)
{
    SCOPED_FD node = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (node < 0 && errno == ENOENT)
        return fail("the image in %s is incomplete: %s is missing", image->path, name);
    if (node < 0 || fstat(node, status) < 0)
        return fail_errno("cannot read %s/%s", image->path, name);
    if (!S_ISREG(status->st_mode))
        return fail("the image in %s is corrupt: %s is not a regular file", image->path, name);
    return take_fd(&node);
}

/* Some hosts let a user make a hard link to a file that the user cannot read. */
static int open_part(const struct stored_image *image, int folder, const char *name, uint64_t *size)
{
    struct stat status = {0};
    SCOPED_FD node = TRY(find_regular(image, folder, name, &status));
    if (status.st_uid != image->owner)
        return fail("the image in %s is corrupt: %s has another owner than " INDEX_FILE,
                    image->path, name);
    *size = status.st_size;
    int fd = open(fd_path(node).text, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? fail_errno("cannot read %s/%s", image->path, name) : fd;
}

static int read_index(struct stored_image *image, int folder, struct text *content)
{
    if (faccessat(folder, INDEX_FILE, F_OK, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT)
        return fail("there is no runsc-c image in %s", image->path);
    struct stat status = {0};
    SCOPED_FD node = TRY(find_regular(image, folder, INDEX_FILE, &status));
    image->owner = status.st_uid;
    int result = read_whole_file(AT_FDCWD, fd_path(node).text, INDEX_BYTES_MAX, content);
    return result < 0 ? fail_with(-result, "cannot read %s/" INDEX_FILE, image->path) : 0;
}

void stored_image_peek(struct stored_image *image, int folder)
{
    SCOPED_TEXT(content);
    image->path = "";
    if (read_index(image, folder, &content) == 0 &&
        image_index_decode(&image->index, text_bytes(&content), image->path) == 0)
        return;
    failure_forget();
    image_index_free(&image->index);
    image->index = (struct image_index){0};
}

static int open_parts(struct stored_image *image, int folder)
{
    const struct image_index *index = &image->index;
    if (index->count > PARTS_WITHIN_USUAL_LIMIT)
        jail_set_limits();
    image->fds = must_allocate(index->count, sizeof(*image->fds));
    for (uint32_t part = 0; part < index->count; part++)
        image->fds[part] = -1;
    for (uint32_t part = 0; part < index->count; part++) {
        struct part_name name = part_name(index->id, part);
        uint64_t size = 0, expected = index->parts[part].size;
        if (expected)
            image->fds[part] = TRY(open_part(image, folder, name.text, &size));
        if (size != expected)
            return fail("the image in %s is %s: %s has %" PRIu64 " bytes, not %" PRIu64,
                        image->path, size < expected ? "truncated" : "corrupt", name.text, size,
                        expected);
    }
    return 0;
}

/* A checkpoint may replace the image between the reading of its index and the opening of a part. */
static int open_files(struct stored_image *image, int folder)
{
    for (int attempt = 1;; attempt++) {
        SCOPED_TEXT(content);
        TRY(read_index(image, folder, &content));
        TRY(image_index_decode(&image->index, text_bytes(&content), image->path));
        if (open_parts(image, folder) == 0)
            return 0;
        SCOPED_TEXT(later);
        TRY(read_index(image, folder, &later));
        if (attempt == ATTEMPTS || bytes_equal(text_bytes(&content), text_bytes(&later)))
            return -1;
        failure_forget();
        stored_image_close(image);
    }
}

static int verify_part(const struct stored_image *image, uint32_t part)
{
    struct part_name name = part_name(image->index.id, part);
    XXH3_state_t hash;
    XXH3_64bits_reset(&hash);
    for (ssize_t length = 1; length > 0;) {
        uint8_t chunk[CHUNK_BYTES];
        length = read(image->fds[part], chunk, sizeof(chunk));
        if (length < 0)
            return fail_errno("cannot read %s/%s", image->path, name.text);
        XXH3_64bits_update(&hash, chunk, length);
    }
    if (XXH3_64bits_digest(&hash) != image->index.parts[part].checksum)
        return fail("the image in %s is corrupt: %s fails its checksum", image->path, name.text);
    return 0;
}

/* Files that are all holes cost their maker nothing, and could take hours to read. */
static int check_sizes(const struct stored_image *image)
{
    uint64_t data = image_data_limit();
    uint64_t room = data + HOLES_PER_DATA * data + HOLES_ALLOWED_BYTES;
    for (uint32_t part = 0; part < image->index.count; part++) {
        uint64_t size = image->index.parts[part].size;
        if (size > (part ? room : data))
            return fail("the image in %s is too large for this host: its data is over %d times "
                        "the memory and swap",
                        image->path, DATA_PER_MEMORY);
        room -= size;
    }
    return 0;
}

int stored_image_open(struct stored_image *image, const char *path, bool verifies_pages)
{
    image->path = path;
    SCOPED_FD folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return fail_errno("cannot open the image in %s", path);
    TRY(open_files(image, folder));
    TRY(check_sizes(image));
    for (uint32_t part = 0; part < (verifies_pages ? image->index.count : 1); part++)
        TRY(image->fds[part] >= 0 ? verify_part(image, part) : 0);
    return 0;
}
