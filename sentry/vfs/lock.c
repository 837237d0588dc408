#include "sentry/vfs/lock.h"

#include "sentry/vfs/twin.h"
#include "sentry/vfs/vfs.h"

/* The host does not say when its lock is free, so a waiter asks again, less and less often. */
#define FIRST_HOST_RETRY MILLISECOND
#define LAST_HOST_RETRY (32 * MILLISECOND)

/* An owner's locks never overlap, and those of one type never touch. */
struct held_lock {
    struct list_link link;
    const void *owner;
    struct lock_request extent;
};

/* Exists while the inode has a lock, or somebody is working on its locks. */
struct inode_locks {
    struct inode *inode;
    struct list_link link;
    size_t users;
    struct mutex mutex; /* keeps the host's locks in step with `held` */
    struct list held;   /* by first byte */
    struct wait_queue released;
};

/* An edge in the graph of who waits for whom. Only POSIX locks have them. */
struct lock_wait {
    struct list_link link;
    const struct inode_locks *locks;
    const void *owner;
    const void *blocker;
};

/* The twins of a regular file meet at the host's locks, which a directory has none of. */
static struct inode *holder_of(struct file *file)
{
    return inode_is_directory(file->inode) ? inode_original(file->inode) : file->inode;
}

static struct inode_locks *locks_of(struct inode *inode)
{
    if (!inode->locks) {
        inode->locks = NEW(struct inode_locks);
        if (!inode->locks)
            return NULL;
        inode->locks->inode = inode;
        list_append(&inode->filesystem->vfs->locked_inodes, &inode->locks->link);
    }
    inode->locks->users++;
    return inode->locks;
}

static void locks_put(struct inode_locks *locks)
{
    if (--locks->users > 0 || !list_is_empty(&locks->held))
        return;
    list_remove(&locks->link);
    heap_free(MOVE(locks->inode->locks));
}
DEFINE_OWNED(inode_locks, locks_put);

static bool overlap(const struct lock_request *left, const struct lock_request *right)
{
    return left->whole_file == right->whole_file && left->first <= right->last &&
           right->first <= left->last;
}

static const struct held_lock *find_conflict(const struct inode_locks *locks, const void *owner,
                                             const struct lock_request *request)
{
    LIST_FOR_EACH (struct held_lock, lock, &locks->held, link) {
        if (lock->owner != owner && overlap(&lock->extent, request) &&
            (lock->extent.type == F_WRLCK || request->type == F_WRLCK))
            return lock;
    }
    return NULL;
}

static const struct held_lock *find_own(const struct inode_locks *locks, const void *owner,
                                        const struct lock_request *range)
{
    LIST_FOR_EACH (struct held_lock, lock, &locks->held, link) {
        if (lock->owner == owner && overlap(&lock->extent, range))
            return lock;
    }
    return NULL;
}

static void insert(struct inode_locks *locks, struct held_lock *lock)
{
    struct list_link *next = NULL;
    for (struct list_link *link = locks->held.last;
         link && CONTAINER_OF(link, struct held_lock, link)->extent.first > lock->extent.first;
         link = link->previous)
        next = link;
    list_insert_before(&locks->held, next, &lock->link);
}

/* The owner's lock that goes on past the end of `range` after starting within or before it. */
static struct held_lock *find_overhang(const struct inode_locks *locks, const void *owner,
                                       const struct lock_request *range)
{
    LIST_FOR_EACH (struct held_lock, lock, &locks->held, link) {
        if (lock->owner == owner && overlap(&lock->extent, range) &&
            lock->extent.last > range->last)
            return lock;
    }
    return NULL;
}

/* Takes `range` out of the owner's locks. `tail` is NULL unless one overhangs, and is consumed. */
static void carve(struct inode_locks *locks, const void *owner, const struct lock_request *range,
                  struct held_lock *tail)
{
    if (tail) {
        tail->owner = owner;
        tail->extent = find_overhang(locks, owner, range)->extent;
        tail->extent.first = range->last + 1;
        insert(locks, tail);
    }
    LIST_FOR_EACH (struct held_lock, lock, &locks->held, link) {
        if (lock->owner != owner || !overlap(&lock->extent, range))
            continue;
        if (lock->extent.first < range->first) {
            lock->extent.last = range->first - 1;
        } else {
            list_remove(&lock->link);
            heap_free(lock);
        }
    }
}

static void add_merging(struct inode_locks *locks, struct held_lock *added)
{
    struct lock_request *extent = &added->extent;
    LIST_FOR_EACH (struct held_lock, lock, &locks->held, link) {
        if (lock->owner != added->owner || lock->extent.type != extent->type ||
            (lock->extent.last != extent->first - 1 && lock->extent.first - 1 != extent->last))
            continue;
        extent->first = MIN(extent->first, lock->extent.first);
        extent->last = MAX(extent->last, lock->extent.last);
        list_remove(&lock->link);
        heap_free(lock);
    }
    insert(locks, added);
}

static int ask_host(struct file *file, struct lock_request request)
{
    return file->ops->host_lock ? file->ops->host_lock(file, &request) : 0;
}

/* Gives up on the host the parts of `range` that no guest holds any more. */
static void release_on_host(struct file *file, const struct inode_locks *locks,
                            struct lock_request range)
{
    /* The mutex keeps the list still. */
    for (const struct list_link *link = locks->held.first; link; link = link->next) {
        const struct lock_request *held = &LINK_OWNER(link, struct held_lock, link)->extent;
        if (!overlap(held, &range))
            continue;
        if (held->first > range.first) {
            struct lock_request gap = range;
            gap.last = held->first - 1;
            ask_host(file, gap);
        }
        if (held->last >= range.last)
            return;
        range.first = held->last + 1;
    }
    ask_host(file, range);
}

static void wake_waiters(struct inode_locks *locks)
{
    LIST_FOR_EACH (struct lock_wait, wait, &locks->inode->filesystem->vfs->lock_waits, link) {
        if (wait->locks == locks)
            list_remove(&wait->link);
    }
    wait_queue_wake(&locks->released, EVENTS_ALL);
}

/* After -EAGAIN, `*blocker` is the guest's owner in the way, or NULL if the host is. */
static int try_lock(struct file *file, struct inode_locks *locks, const void *owner,
                    const struct lock_request *request, const void **blocker)
{
    SCOPED_LOCK(&locks->mutex);
    bool unlocking = request->type == F_UNLCK;
    const struct held_lock *conflict = unlocking ? NULL : find_conflict(locks, owner, request);
    *blocker = conflict ? conflict->owner : NULL;
    if (conflict)
        return -EAGAIN;
    bool splits = find_overhang(locks, owner, request);
    AUTO_FREE struct held_lock *tail = splits ? NEW(struct held_lock) : NULL;
    AUTO_FREE struct held_lock *added = unlocking ? NULL : NEW(struct held_lock);
    if ((splits && !tail) || (!unlocking && !added))
        return -ENOLCK;
    if (!unlocking)
        TRY(ask_host(file, *request));

    carve(locks, owner, request, MOVE(tail));
    if (unlocking) {
        release_on_host(file, locks, *request);
    } else {
        *added = (struct held_lock){.owner = owner, .extent = *request};
        add_merging(locks, MOVE(added));
    }
    wake_waiters(locks);
    return 0;
}

static const void *blocker_of(const struct list *waits, const void *owner)
{
    LIST_FOR_EACH (struct lock_wait, wait, waits, link) {
        if (wait->owner == owner)
            return wait->blocker;
    }
    return NULL;
}

static int wait_for_guest(struct inode_locks *locks, const void *owner, const void *blocker,
                          bool is_posix)
{
    struct list *waits = &locks->inode->filesystem->vfs->lock_waits;
    struct lock_wait wait = {.locks = locks, .owner = owner, .blocker = blocker};
    if (is_posix) {
        for (size_t step = 0; blocker && step < waits->length; step++) {
            blocker = blocker_of(waits, blocker);
            if (blocker == owner)
                return -EDEADLK;
        }
        list_append(waits, &wait.link);
    }
    int result = wait_on(&locks->released, EVENTS_ALL, NEVER);
    list_remove(&wait.link);
    return result;
}

static void drop_kind(struct file *file, struct inode_locks *locks, const void *owner,
                      bool whole_file)
{
    struct lock_request all = {.whole_file = whole_file, .type = F_UNLCK, .last = LOCK_TO_END};
    const void *blocker = NULL;
    if (find_own(locks, owner, &all))
        try_lock(file, locks, owner, &all, &blocker);
}

int lock_set(struct file *file, const void *owner, const struct lock_request *request, bool wait)
{
    if (request->type == F_UNLCK && !holder_of(file)->locks)
        return 0;
    OWNED(inode_locks) locks = locks_of(holder_of(file));
    if (!locks)
        return -ENOLCK;
    if (request->whole_file) {
        /* flock gives the old lock up before it asks for the new one. */
        const struct held_lock *own = find_own(locks, owner, request);
        if (own && own->extent.type == request->type)
            return 0;
        drop_kind(file, locks, owner, true);
        if (request->type == F_UNLCK)
            return 0;
    }
    for (int64_t pause = FIRST_HOST_RETRY;; pause = MIN(2 * pause, LAST_HOST_RETRY)) {
        const void *blocker = NULL;
        int result = try_lock(file, locks, owner, request, &blocker);
        if (result != -EAGAIN || !wait)
            return result;
        result = blocker ? wait_for_guest(locks, owner, blocker, owner != file)
                         : wait_sleep(clock_deadline_after(pause));
        if (result < 0 && result != -ETIMEDOUT)
            return result;
    }
}

int lock_test(struct file *file, const void *owner, struct lock_request *request)
{
    const struct inode_locks *locks = holder_of(file)->locks;
    bool wants_own = request->type == F_UNLCK;
    const struct held_lock *found = NULL;
    if (locks)
        found = wants_own ? find_own(locks, owner, request) : find_conflict(locks, owner, request);
    if (found) {
        bool is_stranger = found->extent.view != request->view && found->extent.pid > 0;
        *request = found->extent;
        request->pid = is_stranger ? 0 : request->pid;
        return 0;
    }
    if (wants_own || !file->ops->host_lock) {
        request->type = F_UNLCK;
        return 0;
    }
    request->test = true;
    TRY(file->ops->host_lock(file, request));
    request->pid = 0; /* as for an owner in another pid namespace */
    return 0;
}

void lock_drop_all(struct file *file, const void *owner)
{
    if (!file->inode->locks && !(file->inode->twin.original && holder_of(file)->locks))
        return;
    OWNED(inode_locks) locks = locks_of(holder_of(file));
    drop_kind(file, locks, owner, false);
    drop_kind(file, locks, owner, true);
}

static void describe_lock(const struct inode *inode, const struct lock_request *lock,
                          struct text *text)
{
    const char *kind = lock->whole_file ? "FLOCK" : lock->pid < 0 ? "OFDLCK" : "POSIX";
    uint32_t device = inode->filesystem->device;
    text_printf(text, "%-6s ADVISORY  %s %d %02x:%02x:%lu %ld ", kind,
                lock->type == F_WRLCK ? "WRITE" : "READ", lock->pid, device_major(device),
                device_minor(device), inode->attributes.number, lock->first);
    if (lock->last == LOCK_TO_END)
        text_printf(text, "EOF\n");
    else
        text_printf(text, "%ld\n", lock->last);
}

void locks_describe(const struct vfs *vfs, const void *view, struct text *text)
{
    size_t count = 0;
    LIST_FOR_EACH (struct inode_locks, locks, &vfs->locked_inodes, link) {
        LIST_FOR_EACH (struct held_lock, lock, &locks->held, link) {
            if (lock->extent.view != view)
                continue;
            text_printf(text, "%zu: ", ++count);
            describe_lock(locks->inode, &lock->extent, text);
        }
    }
}

static bool could_have_set(const struct file *file, const void *owner,
                           const struct lock_request *lock)
{
    if (lock->whole_file)
        return owner == file && lock->first == 0 && lock->last == LOCK_TO_END;
    return lock->type == F_WRLCK ? file->writable : file->readable;
}

static int visit_extent(struct image *image, struct lock_request *lock)
{
    VISIT(image, lock->whole_file);
    VISIT_WITHIN(image, lock->type, F_RDLCK, F_WRLCK);
    VISIT_WITHIN(image, lock->first, 0, LOCK_TO_END);
    VISIT_WITHIN(image, lock->last, lock->first, LOCK_TO_END);
    VISIT_WITHIN(image, lock->pid, -1, INT32_MAX);
    return image->error;
}

static int load_locks(struct image *image, struct file *file, const void *owner)
{
    while (image_unsigned(image, 0, true)) {
        struct lock_request lock = {.view = image->lock_view};
        TRY(visit_extent(image, &lock));
        TRY(image_require(image, could_have_set(file, owner, &lock), "lock"));
        int result = lock_set(file, owner, &lock, false);
        if (result == -EAGAIN)
            return path_fail(image, &file->path, result, "another process now holds its lock");
        TRY(path_check(image, &file->path, result));
    }
    return image->error;
}

int locks_visit(struct image *image, struct file *file, const void *owner)
{
    if (image->loading)
        return load_locks(image, file, owner);
    const struct inode_locks *locks = holder_of(file)->locks;
    for (const struct list_link *link = locks ? locks->held.first : NULL; link; link = link->next) {
        struct held_lock *lock = LINK_OWNER(link, struct held_lock, link);
        if (lock->owner == owner && could_have_set(file, owner, &lock->extent) &&
            image_unsigned(image, true, true))
            TRY(visit_extent(image, &lock->extent));
    }
    image_unsigned(image, false, true);
    return image->error;
}
