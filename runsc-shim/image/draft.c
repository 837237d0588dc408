#include "runsc-shim/image/draft.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "abi/wire/control.h"
#include "platform/base/heap.h"
#include "platform/base/random.h"
#include "platform/host/jail.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"
#include "runsc-shim/json.h"
#include "runsc-shim/paths.h"

/* The index is drafted under the name of a part that cannot exist. */
enum { INDEX_PART = CONTROL_PARTS_MAX };

struct draft_part {
    XXH3_state_t *hash; /* NULL until it has a file */
    int fd;
    bool is_named;
};

static int fail_to_write(const struct draft *draft, int error)
{
    return fail_with(error, "cannot write the image in %s", draft->path);
}

/* Of the longest part of the path that leads somewhere. */
static size_t existing_length(const char *path)
{
    struct path_text part;
    span_copy_string(SPAN_OF(part.text), bytes_of_string(path));
    while (part.text[0] && strcmp(part.text, "/") != 0 &&
           faccessat(AT_FDCWD, part.text, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        part = path_parent(part.text);
    return strlen(part.text);
}

static void remove_made_folders(const struct draft *draft)
{
    struct path_text part;
    span_copy_string(SPAN_OF(part.text), bytes_of_string(draft->path));
    for (; strlen(part.text) > draft->existing_length; part = path_parent(part.text))
        rmdir(part.text);
}

int draft_open(struct draft *draft, const char *path)
{
    draft->data_limit = image_data_limit();
    draft->path = path;
    draft->index.id = random_u64();
    draft->index.parts = must_allocate(CONTROL_PARTS_MAX, sizeof(*draft->index.parts));
    draft->parts = must_allocate(CONTROL_PARTS_MAX, sizeof(*draft->parts));
    jail_set_limits(); /* every part stays open */
    (void)signal(SIGXFSZ, SIG_IGN);
    draft->existing_length = existing_length(path);
    TRY(make_directories(path, 0700));
    SCOPED_FD folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || faccessat(folder, ".", W_OK, AT_EACCESS) < 0)
        return fail_to_write(draft, errno);
    if (flock(folder, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return fail("another checkpoint is being written in %s", path);
    draft->folder = take_fd(&folder);
    return 0;
}

static int create_named(const struct draft *draft, uint32_t part)
{
    return openat(draft->folder, part_name(draft->index.id, part).text,
                  O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

/* Whatever has a name when the command is killed is removed by the next commit. */
static int begin_part(struct draft *draft, uint32_t number)
{
    struct draft_part *part = &draft->parts[number];
    part->hash = XXH3_createState();
    if (!part->hash)
        return fail("out of memory");
    XXH3_64bits_reset(part->hash);
    draft->index.count = MAX(draft->index.count, number + 1);
    part->fd = openat(draft->folder, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, 0600);
    if (part->fd < 0 && errno == EOPNOTSUPP) {
        part->fd = create_named(draft, number);
        part->is_named = true;
    }
    return part->fd < 0 ? fail_to_write(draft, errno) : 0;
}

static int skip_hole(struct draft *draft, struct draft_part *part, uint64_t length)
{
    static uint8_t zeros[16384];
    if (length > HOLES_PER_DATA * draft->data_bytes + HOLES_ALLOWED_BYTES - draft->hole_bytes)
        return fail("the sandbox's image has too many holes");
    draft->hole_bytes += length;
    if (lseek(part->fd, (off_t)length, SEEK_CUR) < 0)
        return fail_to_write(draft, errno);
    for (; length; length -= MIN(length, sizeof(zeros)))
        XXH3_64bits_update(part->hash, zeros, MIN(length, sizeof(zeros)));
    return 0;
}

int draft_write(struct draft *draft, uint32_t part, uint64_t offset, struct bytes data)
{
    if (part >= CONTROL_PARTS_MAX)
        return fail("the sandbox's image has more than %d parts", CONTROL_PARTS_MAX);
    struct part_record *record = &draft->index.parts[part];
    struct draft_part *file = &draft->parts[part];
    if (offset < record->size || data.length == 0)
        return fail("the sandbox's image is malformed");
    draft->data_bytes += data.length;
    if (draft->data_bytes > draft->data_limit)
        return fail("the sandbox's image is over %d times the host's memory and swap",
                    DATA_PER_MEMORY);
    if (!file->hash)
        TRY(begin_part(draft, part));
    if (offset > record->size)
        TRY(skip_hole(draft, file, offset - record->size));
    XXH3_64bits_update(file->hash, data.data, data.length);
    record->size = offset + data.length;
    int result = write_all(file->fd, data);
    return result < 0 ? fail_to_write(draft, -result) : 0;
}

void draft_seal(struct draft *draft)
{
    for (uint32_t part = 0; part < draft->index.count; part++) {
        if (draft->parts[part].hash)
            draft->index.parts[part].checksum = XXH3_64bits_digest(draft->parts[part].hash);
    }
}

static int name_part(struct draft *draft, uint32_t number)
{
    struct draft_part *part = &draft->parts[number];
    if (!part->is_named && linkat(AT_FDCWD, fd_path(part->fd).text, draft->folder,
                                  part_name(draft->index.id, number).text, AT_SYMLINK_FOLLOW) < 0)
        return -errno;
    part->is_named = true;
    return 0;
}

/* The parts' names reach the disk before the index's does. */
static int publish(struct draft *draft)
{
    for (uint32_t part = 0; part < draft->index.count; part++)
        TRY(draft->parts[part].hash ? name_part(draft, part) : 0);
    SCOPED_TEXT(content);
    image_index_encode(&draft->index, &content);
    SCOPED_FD fd = create_named(draft, INDEX_PART);
    TRY(fd < 0 ? -errno : content.failed ? -ENOMEM : write_all(fd, text_bytes(&content)));
    if (fsync(fd) < 0 || fsync(draft->folder) < 0 ||
        renameat(draft->folder, part_name(draft->index.id, INDEX_PART).text, draft->folder,
                 INDEX_FILE) < 0)
        return -errno;
    draft->is_committed = true;
    return fsync(draft->folder) < 0 ? -errno : 0;
}

static void remove_other_images(const struct draft *draft)
{
    DIR *listing = fdopendir(openat(draft->folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (is_part_of_another(entry->d_name, draft->index.id))
            unlinkat(draft->folder, entry->d_name, 0);
    }
    closedir(listing);
}

int draft_commit(struct draft *draft)
{
    if (draft->index.parts[0].size == 0)
        return fail("the sandbox's image is malformed");
    for (uint32_t part = 0; part < draft->index.count; part++) {
        if (draft->parts[part].hash && fsync(draft->parts[part].fd) < 0)
            return fail_to_write(draft, errno);
    }
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    int result = publish(draft);
    if (result == 0)
        remove_other_images(draft);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return result < 0 ? fail_to_write(draft, -result) : 0;
}

void draft_close(struct draft *draft)
{
    for (uint32_t number = 0; number < draft->index.count; number++) {
        struct draft_part *part = &draft->parts[number];
        if (part->hash)
            close_fd(&part->fd);
        if (part->is_named && !draft->is_committed)
            unlinkat(draft->folder, part_name(draft->index.id, number).text, 0);
        XXH3_freeState(part->hash);
    }
    if (draft->folder >= 0 && !draft->is_committed) {
        unlinkat(draft->folder, part_name(draft->index.id, INDEX_PART).text, 0);
        remove_made_folders(draft);
    }
    close_fd(&draft->folder);
    heap_free(draft->parts);
    image_index_free(&draft->index);
}
