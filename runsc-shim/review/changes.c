#include "runsc-shim/review/changes.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "abi/wire/changes.h"
#include "platform/base/heap.h"
#include "platform/host/control.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"
#include "runsc-shim/json.h"
#include "runsc-shim/paths.h"

enum { NANOSECONDS_PER_SECOND = 1000000000 };

struct extent {
    uint64_t offset;
    struct bytes data;
};

static bool read_extent(struct reader *reader, struct extent *extent)
{
    uint32_t length = read_u32(reader);
    if (length == 0)
        return false;
    extent->offset = read_u64(reader);
    extent->data = read_bytes(reader, length);
    return !reader->failed;
}

struct timespec read_time(struct reader *reader)
{
    struct timespec time = {.tv_sec = (time_t)read_u64(reader)};
    time.tv_nsec = read_u32(reader);
    reader->failed |= time.tv_nsec >= NANOSECONDS_PER_SECOND;
    return time;
}

static bool is_plain_path(const char *path)
{
    for (const char *name = path;;) {
        size_t length = strcspn(name, "/");
        if (length > NAME_MAX || (length <= 2 && strspn(name, ".") >= length))
            return false;
        if (!name[length])
            return strlen(path) <= CHANGE_PATH_MAX;
        name = &name[length + 1];
    }
}

static bool is_mode(uint32_t mode)
{
    return mode == 0 || (mode <= (S_IFMT | ALLPERMS) &&
                         (S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || S_ISFIFO(mode) ||
                          S_ISSOCK(mode) || S_ISCHR(mode) || S_ISBLK(mode)));
}

static void read_extents(struct reader *reader, struct change *change)
{
    struct bytes all = reader->rest;
    uint64_t end = 0;
    for (struct extent extent; read_extent(reader, &extent);) {
        reader->failed |= extent.offset < end || extent.offset > change->size ||
                          extent.data.length > change->size - extent.offset;
        end = extent.offset + extent.data.length;
    }
    if (!reader->failed)
        change->extents = bytes_up_to(all, all.length - reader->rest.length);
}

struct bytes change_target(const struct change *change)
{
    struct reader reader = reader_make(change->extents);
    struct extent extent = {0};
    read_extent(&reader, &extent);
    return extent.data;
}

static bool has_fitting_size(const struct change *change)
{
    if (!S_ISLNK(change->mode))
        return change->size <= (S_ISREG(change->mode) ? CHANGED_FILE_BYTES_MAX : 0);
    struct bytes target = change_target(change);
    return change->size > 0 && change->size < PATH_MAX && bytes_find(target, '\0') == change->size;
}

/* Gives whether there was one. */
static int read_change(struct reader *reader, struct change *change)
{
    *change = (struct change){.path = control_read_string(reader)};
    if (!change->path[0])
        return reader->failed ? fail("the set of changes is cut short") : false;
    change->old_mode = read_u32(reader);
    change->old_changed = read_time(reader);
    change->mode = read_u32(reader);
    change->modified = read_time(reader);
    change->size = read_u64(reader);
    read_extents(reader, change);
    if (!is_plain_path(change->path))
        return fail("the set of changes names \"%.300s\", which is no plain path", change->path);
    if (reader->failed || !is_mode(change->old_mode) || !is_mode(change->mode) ||
        !(change->old_mode || change->mode) || !has_fitting_size(change))
        return fail("the change to %.300s is malformed, cut short or above 16 TiB", change->path);
    return true;
}

/* A slash sorts first, so that what is in a folder follows it at once. */
static int compare_changes(const void *left_change, const void *right_change)
{
    const uint8_t *left = (const uint8_t *)((const struct change *)left_change)->path;
    const uint8_t *right = (const uint8_t *)((const struct change *)right_change)->path;
    for (; *left && *left == *right; left++)
        right++;
    if (!*left || !*right)
        return *left - *right;
    return (*left == '/' ? 0 : *left) - (*right == '/' ? 0 : *right);
}

static int link_to_parent(struct change_set *set, size_t index)
{
    struct change *change = &set->changes[index];
    if (index > 0 && strcmp(change->path, set->changes[index - 1].path) == 0)
        return fail("the set of changes names %.300s twice", change->path);
    struct path_text folder = path_parent(change->path);
    struct change *parent = bsearch(&(struct change){.path = folder.text}, set->changes, index,
                                    sizeof(*change), compare_changes);
    if (!parent)
        return 0;
    if ((change->mode && !S_ISDIR(parent->mode)) ||
        (change->old_mode && !S_ISDIR(parent->old_mode)))
        return fail("the set of changes has %.300s in what is no folder", change->path);
    change->parent = parent;
    parent->old_entries += change->old_mode != 0;
    return 0;
}

int changes_parse(struct change_set *set, struct bytes encoded)
{
    struct reader reader = reader_make(encoded);
    size_t count = 0;
    for (struct change change; TRY(read_change(&reader, &change));) {
        if (++count > CHANGES_MAX)
            return fail("the set has more than %d changes", CHANGES_MAX);
    }
    const char *shortfall = control_read_string(&reader);
    if (shortfall[0])
        return fail("%.4500s", shortfall);
    if (!reader_finished(&reader))
        return fail("the set of changes does not end as it should");

    set->changes = must_allocate(count, sizeof(*set->changes));
    reader = reader_make(encoded);
    while (set->count < count && TRY(read_change(&reader, &set->changes[set->count])))
        set->count++;
    qsort(set->changes, set->count, sizeof(*set->changes), compare_changes);
    for (size_t index = 0; index < set->count; index++)
        TRY(link_to_parent(set, index));
    return 0;
}

void changes_free(struct change_set *set)
{
    heap_free(set->changes);
    *set = (struct change_set){0};
}

int change_write_contents(const struct change *change, int fd)
{
    struct reader reader = reader_make(change->extents);
    for (struct extent extent; read_extent(&reader, &extent);) {
        if (lseek(fd, (off_t)extent.offset, SEEK_SET) < 0)
            return -errno;
        TRY(write_all(fd, extent.data));
    }
    return ftruncate(fd, (off_t)change->size) < 0 ? -errno : 0;
}

bool change_is_based_on(const struct change *change, const struct stat *status)
{
    return status->st_mode == change->old_mode &&
           status->st_ctim.tv_sec == change->old_changed.tv_sec &&
           status->st_ctim.tv_nsec == change->old_changed.tv_nsec;
}

int open_beneath(int folder, const char *path, int flags)
{
    struct open_how how = {.flags = (uint64_t)flags | O_CLOEXEC,
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    int fd = (int)syscall(SYS_openat2, folder, path[0] ? path : ".", &how, sizeof(how));
    return fd < 0 ? -errno : fd;
}

int mapping_open(struct mapping *mapping, int fd, const char *name)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return fail_errno("cannot read %s", name);
    if (status.st_size == 0)
        return 0;
    void *start = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (start == MAP_FAILED)
        return fail_errno("cannot read %s", name);
    mapping->bytes = bytes_make(start, (size_t)status.st_size);
    return 0;
}

void mapping_close(struct mapping *mapping)
{
    if (mapping->bytes.length)
        munmap((void *)mapping->bytes.data, mapping->bytes.length);
    *mapping = (struct mapping){0};
}
