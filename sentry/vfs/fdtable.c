#include "sentry/vfs/fdtable.h"

#include <sys/resource.h>

#include "sentry/core/usercopy.h"
#include "sentry/vfs/file_image.h"
#include "sentry/vfs/lock.h"

enum { GROUP_SIZE = 64 };

/* Bit n of each mask is about `files[n]`. A slot that is used but has no file is reserved. */
struct descriptor_group {
    uint64_t used;
    uint64_t close_on_exec;
    struct file *files[GROUP_SIZE];
};

struct fdtable {
    struct refcount references;
    struct descriptor_group *groups;
    size_t group_count;
    size_t full_groups; /* so many at the start are known to have no free slot */
};

static uint64_t bit_of(int fd)
{
    return UINT64_C(1) << fd % GROUP_SIZE;
}

static struct descriptor_group *group_of(const struct fdtable *table, int fd)
{
    CHECK((size_t)fd < fdtable_capacity(table));
    return &table->groups[fd / GROUP_SIZE];
}

size_t fdtable_capacity(const struct fdtable *table)
{
    return table->group_count * GROUP_SIZE;
}

static int make_room_for(struct fdtable *table, int fd)
{
    size_t count = MAX(table->group_count, (size_t)1);
    while (count * GROUP_SIZE <= (size_t)fd)
        count *= 2;
    if (count == table->group_count)
        return 0;
    struct descriptor_group *groups = heap_resize(table->groups, count, sizeof(*groups));
    if (!groups)
        return -ENOMEM;
    table->groups = groups;
    table->group_count = count;
    return 0;
}

struct fdtable *fdtable_create(void)
{
    struct fdtable *table = NEW(struct fdtable);
    if (!table || make_room_for(table, 0) < 0) {
        heap_free(table);
        return NULL;
    }
    table->references = REFCOUNT_ONE;
    return table;
}

struct fdtable *fdtable_copy(const struct fdtable *original)
{
    OWNED(fdtable) table = fdtable_create();
    if (!table)
        return NULL;
    for (int fd = fdtable_next(original, 0); fd >= 0; fd = fdtable_next(original, fd + 1)) {
        if (make_room_for(table, fd) < 0)
            return NULL;
        fdtable_fill(table, fd, fdtable_peek(original, fd), fdtable_closes_on_exec(original, fd));
    }
    return MOVE(table);
}

struct fdtable *fdtable_take(struct fdtable *table)
{
    refcount_take(&table->references);
    return table;
}

void fdtable_put(struct fdtable *table)
{
    if (!refcount_drop(&table->references))
        return;
    for (int fd = fdtable_next(table, 0); fd >= 0; fd = fdtable_next(table, fd + 1))
        fdtable_close(table, fd);
    heap_free(table->groups);
    heap_free(table);
}

int fdtable_unshare(struct fdtable **table)
{
    if ((*table)->references.count == 1)
        return 0;
    struct fdtable *copy = fdtable_copy(*table);
    if (!copy)
        return -ENOMEM;
    OWNED(fdtable) shared = *table;
    *table = copy;
    return 0;
}

struct file *fdtable_peek(const struct fdtable *table, int fd)
{
    if (fd < 0 || (size_t)fd >= fdtable_capacity(table))
        return NULL;
    return group_of(table, fd)->files[fd % GROUP_SIZE];
}

struct file *fdtable_get_any(const struct fdtable *table, int fd)
{
    struct file *file = fdtable_peek(table, fd);
    return file ? file_take(file) : NULL;
}

struct file *fdtable_get(const struct fdtable *table, int fd)
{
    struct file *file = fdtable_peek(table, fd);
    return file && !(file->flags & O_PATH) ? file_take(file) : NULL;
}

/* The lowest slot from `fd` on that is used, or free; at least the capacity if there is none. */
static int find_slot(const struct fdtable *table, int fd, bool used)
{
    for (; (size_t)fd < fdtable_capacity(table); fd += GROUP_SIZE - fd % GROUP_SIZE) {
        uint64_t mask = group_of(table, fd)->used;
        mask = (used ? mask : ~mask) >> fd % GROUP_SIZE;
        if (mask)
            return fd + __builtin_ctzll(mask);
    }
    return fd;
}

int fdtable_next(const struct fdtable *table, int fd)
{
    for (fd = find_slot(table, MAX(fd, 0), true); (size_t)fd < fdtable_capacity(table);
         fd = find_slot(table, fd + 1, true)) {
        if (fdtable_peek(table, fd))
            return fd;
    }
    return -1;
}

static bool is_within_limit(int fd)
{
    return fd >= 0 && fd < DESCRIPTORS_MAX &&
           (!caller_current() || (uint64_t)fd < caller_limit(RLIMIT_NOFILE));
}

static int reserve_from(struct fdtable *table, int lowest)
{
    int known_full = (int)table->full_groups * GROUP_SIZE;
    int fd = find_slot(table, MAX(lowest, known_full), false);
    if (!is_within_limit(fd))
        return -EMFILE;
    TRY(make_room_for(table, fd));
    if (lowest <= known_full)
        table->full_groups = (size_t)fd / GROUP_SIZE;
    group_of(table, fd)->used |= bit_of(fd);
    return fd;
}

int fdtable_reserve(struct fdtable *table)
{
    return reserve_from(table, 0);
}

void fdtable_fill(struct fdtable *table, int fd, struct file *file, bool close_on_exec)
{
    struct descriptor_group *group = group_of(table, fd);
    group->used |= bit_of(fd);
    group->files[fd % GROUP_SIZE] = file_take(file);
    fdtable_set_close_on_exec(table, fd, close_on_exec);
}

void fdtable_cancel(struct fdtable *table, int fd)
{
    struct descriptor_group *group = group_of(table, fd);
    group->used &= ~bit_of(fd);
    group->files[fd % GROUP_SIZE] = NULL;
    table->full_groups = MIN(table->full_groups, (size_t)fd / GROUP_SIZE);
}

int fdtable_install_from(struct fdtable *table, int lowest, struct file *file, bool close_on_exec)
{
    if (lowest != 0 && !is_within_limit(lowest))
        return -EINVAL;
    int fd = TRY(reserve_from(table, lowest));
    fdtable_fill(table, fd, file, close_on_exec);
    return fd;
}

int fdtable_install(struct fdtable *table, struct file *file, bool close_on_exec)
{
    return fdtable_install_from(table, 0, file, close_on_exec);
}

int fdtable_install_pair(struct fdtable *table, struct file *first, struct file *second,
                         bool close_on_exec, uaddr to)
{
    int32_t fds[2] = {TRY(fdtable_reserve(table))};
    fds[1] = fdtable_reserve(table);
    int result = fds[1] < 0 ? fds[1] : COPY_OUT(to, fds);
    if (result < 0) {
        fdtable_cancel(table, fds[0]);
        if (fds[1] >= 0)
            fdtable_cancel(table, fds[1]);
        return result;
    }
    fdtable_fill(table, fds[0], first, close_on_exec);
    fdtable_fill(table, fds[1], second, close_on_exec);
    return 0;
}

/* Takes over the reference that the table had. */
static void finish_close(const struct fdtable *table, struct file *file)
{
    if (!(file->flags & O_PATH))
        lock_drop_all(file, table);
    file_put(file);
}

int fdtable_install_at(struct fdtable *table, int fd, struct file *file, bool close_on_exec)
{
    if (!is_within_limit(fd))
        return -EBADF;
    TRY(make_room_for(table, fd));
    struct file *old = fdtable_peek(table, fd);
    if (!old && (group_of(table, fd)->used & bit_of(fd)))
        return -EBUSY;
    fdtable_fill(table, fd, file, close_on_exec);
    if (old)
        finish_close(table, old);
    return fd;
}

int fdtable_close(struct fdtable *table, int fd)
{
    struct file *file = fdtable_peek(table, fd);
    if (!file)
        return -EBADF;
    fdtable_cancel(table, fd);
    finish_close(table, file);
    return 0;
}

void fdtable_close_for_exec(struct fdtable *table)
{
    for (int fd = fdtable_next(table, 0); fd >= 0; fd = fdtable_next(table, fd + 1)) {
        if (fdtable_closes_on_exec(table, fd))
            fdtable_close(table, fd);
    }
}

bool fdtable_closes_on_exec(const struct fdtable *table, int fd)
{
    return group_of(table, fd)->close_on_exec & bit_of(fd);
}

void fdtable_set_close_on_exec(struct fdtable *table, int fd, bool close_on_exec)
{
    struct descriptor_group *group = group_of(table, fd);
    group->close_on_exec = (group->close_on_exec & ~bit_of(fd)) | (close_on_exec ? bit_of(fd) : 0);
}

static int visit_descriptor(struct image *image, struct fdtable *table, int fd)
{
    bool close_on_exec = fdtable_closes_on_exec(table, fd);
    VISIT(image, close_on_exec);
    OWNED(file) file = fdtable_get_any(table, fd);
    TRY(file_visit(image, &file));
    TRY(image_require(image, file, "descriptor"));
    if (image->loading)
        fdtable_fill(table, fd, file, close_on_exec);
    return file->flags & O_PATH ? 0 : locks_visit(image, file, table);
}

static int describe_table(struct image *image, struct fdtable **described)
{
    if (image->loading && !(*described = fdtable_create()))
        return -ENOMEM;
    struct fdtable *table = *described;
    int last = (int)image_unsigned(image, fdtable_capacity(table) - 1, DESCRIPTORS_MAX - 1);
    TRY(make_room_for(table, last));
    for (int lowest = 0;;) {
        int fd = (int)image_signed(image, fdtable_next(table, lowest), -1, last);
        if (fd < 0)
            return image->error;
        TRY(image_require(image, fd >= lowest, "descriptor"));
        TRY(visit_descriptor(image, table, fd));
        lowest = fd + 1;
    }
}

DEFINE_VISIT(fdtable, describe_table, fdtable_take, fdtable_put);
