#include "runsc-shim/policy/authority.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "gofer/net/policy/resolved.h"
#include "platform/base/random.h"
#include "platform/host/control.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"
#include "runsc-shim/policy/reach.h"
#include "runsc-shim/review/store.h"
#include "runsc-shim/user_namespace.h"

#define ROOTS_STATE "/var/lib/runsc-c"

enum { RECORD_VERSION = 1, RECORDS_MAX = 1024 };

/* The secret, the resolvers as a string, and the names follow it. */
struct record_head {
    uint64_t version;
    uint64_t image; /* its fingerprint */
};

/* The daemons that call the command as root have no home. */
struct path_text authority_folder(void)
{
    struct path_text state = {ROOTS_STATE}, folder;
    if (caller_is_rootless() || getenv("XDG_STATE_HOME"))
        state = store_folder();
    if (!state.text[0] ||
        snprintf(folder.text, sizeof(folder.text), "%s/authorities", state.text) >= PATH_MAX)
        folder.text[0] = '\0';
    return folder;
}

static int find_folder(struct path_text *folder)
{
    *folder = authority_folder();
    return folder->text[0] ? 0
                           : fail("the key and names of a policy are kept under XDG_STATE_HOME or "
                                  "HOME, and neither is set");
}

/* Only what exists shows under an overlay. */
int authority_check_folder(const struct config *config)
{
    static const char what[] = "the folder for keys (XDG_STATE_HOME moves it)";
    struct path_text folder;
    TRY(find_folder(&folder));
    TRY(host_secret_check(config, what, folder.text));
    TRY(make_directories(folder.text, 0700));
    return host_secret_check(config, what, folder.text);
}

static int find_file(struct path_text *file, struct path_text *folder, uint64_t name)
{
    char digits[sizeof("0123456789abcdef")];
    (void)snprintf(digits, sizeof(digits), "%016" PRIx64, name);
    TRY(find_folder(folder));
    return join_path(SPAN_OF(file->text), folder->text, digits);
}

int authority_load(int fd, struct authority_grant *grant, struct text *names)
{
    if (fd < 0) {
        random_fill(SPAN_OF(grant->secret));
        return 0;
    }
    SCOPED_TEXT(content);
    int result = read_whole_file(AT_FDCWD, fd_path(fd).text, 2 * RESOLVED_BYTES_MAX, &content);
    struct reader reader = reader_make(text_bytes(&content));
    read_bytes(&reader, sizeof(struct record_head));
    read_into(&reader, SPAN_OF(grant->secret));
    span_copy_string(SPAN_OF(grant->resolvers.text), bytes_of_string(control_read_string(&reader)));
    text_append(names, reader.rest);
    if (result < 0 || reader.failed || names->failed)
        return fail("the image's record of its key and names is damaged");
    return 0;
}

/* Gives how many there are, and the name of the one that was used longest ago. */
static size_t find_oldest(DIR *listing, struct span oldest)
{
    size_t count = 0;
    int64_t earliest = INT64_MAX;
    rewinddir(listing);
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct stat status;
        if (fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
            !S_ISREG(status.st_mode))
            continue;
        count++;
        if (status.st_mtime < earliest) {
            earliest = status.st_mtime;
            span_copy_string(oldest, bytes_of_string(entry->d_name));
        }
    }
    return count;
}

static void make_room(const char *folder)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    char oldest[NAME_MAX + 1] = "";
    while (find_oldest(listing, SPAN_OF(oldest)) >= RECORDS_MAX &&
           unlinkat(dirfd(listing), oldest, 0) == 0)
        continue;
    closedir(listing);
}

/* No image names it before it is whole. */
static int write_record(const char *path, const struct text *content)
{
    SCOPED_FD fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    int result = content->failed ? -ENOMEM : write_all(fd, text_bytes(content));
    if (result == 0 && fsync(fd) < 0)
        result = -errno;
    if (result < 0)
        unlink(path);
    return result;
}

int authority_keep(struct image_index *index, const struct authority_grant *grant,
                   struct bytes names)
{
    struct path_text file, folder;
    uint64_t name = random_u64() | 1;
    TRY(find_file(&file, &folder, name));
    make_room(folder.text);
    struct record_head head = {RECORD_VERSION, image_index_fingerprint(index)};
    SCOPED_TEXT(content);
    text_append(&content, BYTES_OF(head));
    text_append(&content, BYTES_OF(grant->secret));
    control_add_string(&content, grant->resolvers.text);
    text_append(&content, names);
    int result = write_record(file.text, &content);
    if (result < 0)
        return fail_with(-result, "cannot write %s", file.text);
    index->authority = name;
    return 0;
}

static int open_record(const struct image_index *index, struct path_text *file)
{
    struct path_text folder;
    if (!index->authority)
        return -1;
    bool had_failed = failure_status() < 0;
    if (find_file(file, &folder, index->authority) < 0) {
        if (!had_failed)
            failure_forget();
        return -1;
    }
    SCOPED_FD fd = open(file->text, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    struct record_head head;
    bool fits = pread(fd, &head, sizeof(head), 0) == sizeof(head) &&
                head.version == RECORD_VERSION && head.image == image_index_fingerprint(index);
    return fits ? take_fd(&fd) : -1;
}

int authority_open(const struct image_index *index)
{
    struct path_text file;
    int fd = TRY(open_record(index, &file));
    futimens(fd, NULL);
    return fd;
}

void authority_drop(const struct image_index *index)
{
    struct path_text file;
    SCOPED_FD fd = open_record(index, &file);
    if (fd >= 0)
        unlink(file.text);
}
