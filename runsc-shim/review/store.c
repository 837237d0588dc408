#include "runsc-shim/review/store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "platform/host/control.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"

enum { REVIEW_VERSION = 1, HEADER_BYTES_MAX = PATH_MAX + 64 };

static const char magic[16] = "runsc-c review\n";

struct path_text store_folder(void)
{
    struct path_text folder = {""};
    const char *state = getenv("XDG_STATE_HOME") ?: "";
    const char *home = getenv("HOME") ?: "";
    if (state[0] == '/')
        (void)snprintf(folder.text, sizeof(folder.text), "%s/runsc-c", state);
    else if (home[0] == '/')
        (void)snprintf(folder.text, sizeof(folder.text), "%s/.local/state/runsc-c", home);
    return folder;
}

static int path_in_store(struct path_text *path, const char *name)
{
    struct path_text folder = store_folder();
    if (!folder.text[0])
        return fail("reviews are kept under XDG_STATE_HOME or HOME, and neither is set");
    return join_path(SPAN_OF(path->text), folder.text, name);
}

static int open_draft(struct path_text *path)
{
    TRY(path_in_store(path, ".draft-XXXXXX"));
    TRY(make_directories(store_folder().text, 0700));
    int fd = mkostemp(path->text, O_CLOEXEC);
    return fd < 0 ? fail_errno("cannot write in %s", store_folder().text) : fd;
}

int store_open_scratch(void)
{
    struct path_text path;
    int fd = TRY(open_draft(&path));
    unlink(path.text);
    return fd;
}

static int write_review(int fd, struct bytes header, struct bytes changes)
{
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_64bits_reset(&state);
    XXH3_64bits_update(&state, header.data, header.length);
    XXH3_64bits_update(&state, changes.data, changes.length);
    uint64_t checksum = XXH3_64bits_digest(&state);
    TRY(write_all(fd, header));
    TRY(write_all(fd, changes));
    TRY(write_all(fd, BYTES_OF(checksum)));
    return fsync(fd) < 0 ? -errno : 0;
}

int store_save(const char *id, const char *directory, struct timespec started, struct bytes changes)
{
    SCOPED_TEXT(header);
    text_append(&header, BYTES_OF(magic));
    control_add_u32(&header, REVIEW_VERSION);
    control_add_string(&header, directory);
    control_add_u64(&header, (uint64_t)started.tv_sec);
    control_add_u32(&header, (uint32_t)started.tv_nsec);
    struct path_text draft, path;
    TRY(path_in_store(&path, id));
    SCOPED_FD fd = TRY(open_draft(&draft));
    int result = header.failed ? -ENOMEM : write_review(fd, text_bytes(&header), changes);
    if (result == 0 && rename(draft.text, path.text) < 0)
        result = -errno;
    if (result == 0)
        return 0;
    unlink(draft.text);
    return fail_with(-result, "cannot write %s", path.text);
}

static int read_header(struct saved_review *review, struct reader *reader)
{
    if (!bytes_equal(read_bytes(reader, sizeof(magic)), BYTES_OF(magic)))
        return fail("%s is not a saved review", review->id);
    uint32_t version = read_u32(reader);
    if (version > REVIEW_VERSION)
        return fail("review %s has format %u, and needs a newer runsc-c", review->id, version);
    review->directory = control_read_string(reader);
    review->started = read_time(reader);
    if (reader->failed || review->directory[0] != '/' || strlen(review->directory) >= PATH_MAX)
        return fail("review %s is damaged: its header is malformed", review->id);
    return 0;
}

int saved_review_parse(struct saved_review *review, struct bytes file)
{
    uint64_t checksum = 0;
    struct bytes covered = bytes_up_to(file, file.length - MIN(file.length, sizeof(checksum)));
    span_copy(SPAN_OF(checksum), bytes_after(file, covered.length));
    struct reader reader = reader_make(covered);
    TRY(read_header(review, &reader));
    if (XXH3_64bits(covered.data, covered.length) != checksum)
        return fail("review %s is damaged: its checksum is wrong", review->id);
    return changes_parse(&review->set, reader.rest);
}

static int open_review(const char *id)
{
    struct path_text path;
    if (!store_folder().text[0] || id[0] == '.' || !id[0] || strchr(id, '/') ||
        strlen(id) > NAME_MAX || path_in_store(&path, id) < 0)
        return -1;
    return open(path.text, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
}

bool store_has(const char *id)
{
    SCOPED_FD fd = open_review(id);
    return fd >= 0;
}

/* Makes it the choice if it is of that directory, and later. One that is damaged is passed over. */
static void consider(struct saved_review *latest, const char *id, const char *directory)
{
    uint8_t header[HEADER_BYTES_MAX];
    SCOPED_FD fd = open_review(id);
    ssize_t length = fd < 0 ? 0 : read(fd, header, sizeof(header));
    struct reader reader = reader_make(bytes_make(header, (size_t)MAX(length, (ssize_t)0)));
    struct saved_review review = {0};
    if (read_header(&review, &reader) < 0) {
        failure_forget();
        return;
    }
    if (strcmp(review.directory, directory) == 0 &&
        time_is_after(review.started, latest->started)) {
        latest->started = review.started;
        span_copy_string(SPAN_OF(latest->id), bytes_of_string(id));
    }
}

int store_find(struct saved_review *review, const char *id)
{
    if (id) {
        span_copy_string(SPAN_OF(review->id), bytes_of_string(id));
        return store_has(id) ? 0 : fail("there is no saved review %s", id);
    }
    char directory[PATH_MAX];
    if (!getcwd(directory, sizeof(directory)))
        return fail_errno("cannot find the working directory");
    DIR *entries = opendir(store_folder().text);
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        consider(review, entry->d_name, directory);
    if (entries)
        closedir(entries);
    return review->id[0] ? 0 : fail("%s has no saved review; do --review makes one", directory);
}

int store_load(struct saved_review *review, const char *id)
{
    TRY(store_find(review, id));
    SCOPED_FD fd = open_review(review->id);
    TRY(mapping_open(&review->file, fd, review->id));
    return saved_review_parse(review, review->file.bytes);
}

int store_remove(const char *id)
{
    struct path_text path;
    TRY(path_in_store(&path, id));
    return unlink(path.text) < 0 ? fail_errno("cannot remove %s", path.text) : 0;
}

void saved_review_free(struct saved_review *review)
{
    changes_free(&review->set);
    mapping_close(&review->file);
}
