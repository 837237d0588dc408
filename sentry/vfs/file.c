#include "sentry/vfs/file.h"

#include <signal.h>

#include "sentry/vfs/dnotify.h"
#include "sentry/vfs/inotify.h"
#include "sentry/vfs/lease.h"
#include "sentry/vfs/lock.h"
#include "sentry/vfs/notify.h"

struct file *file_create(const struct path *path, uint32_t flags)
{
    struct file *file = NEW(struct file);
    if (!file)
        return NULL;
    const struct caller *caller = caller_current();
    file->references = REFCOUNT_ONE;
    file->path = path_take(path);
    file->inode = path_inode(path);
    file->credentials =
        caller && caller->credentials ? credentials_take(caller->credentials) : NULL;
    file->flags = flags;
    if (!(flags & O_PATH)) {
        file->readable = (flags & O_ACCMODE) == O_RDONLY || (flags & O_ACCMODE) == O_RDWR;
        file->writable = (flags & O_ACCMODE) == O_WRONLY || (flags & O_ACCMODE) == O_RDWR;
        file->inode->openers++;
    }
    return file;
}

struct file *file_take(struct file *file)
{
    refcount_take(&file->references);
    return file;
}

static void close_file(struct file *file)
{
    wait_queue_wake(&file->released, EVENTS_ALL);
    wait_queue_remove(&file->async_waiter);
    notify_dentry(file->path.dentry, file->writable ? IN_CLOSE_WRITE : IN_CLOSE_NOWRITE);
    dnotify_drop(file);
    lease_drop(file);
    lock_drop_all(file, file);
    if (file->ops->release)
        file->ops->release(file);
}

void file_put(struct file *file)
{
    if (!refcount_drop(&file->references))
        return;
    file->inode->writers -= file->counts_as_writer;
    file->inode->openers -= !(file->flags & O_PATH);
    if (file->is_open)
        close_file(file);
    if (file->credentials)
        credentials_put(file->credentials);
    path_put(&file->path);
    heap_free(file);
}

int file_map(struct file *file, bool shared, bool may_write, struct host_file **host)
{
    return file->ops->map ? file->ops->map(file, shared, may_write, host) : -ENODEV;
}

void file_unmap(struct file *file, bool shared, bool may_write)
{
    if (file->ops->unmap)
        file->ops->unmap(file, shared, may_write);
}

void file_mark_accessed(struct file *file)
{
    if (!(file->flags & O_NOATIME) &&
        !(file->path.mount->flags & (MOUNT_NO_ACCESS_TIMES | MOUNT_READ_ONLY)))
        inode_mark_accessed(file->inode);
}

void file_signal_owner(struct file *file, int signal, uint32_t events)
{
    if (file->owner.send)
        file->owner.send(&file->owner, signal, events);
}

static void signal_readiness(struct waiter *waiter, uint32_t events)
{
    struct file *file = CONTAINER_OF(waiter, struct file, async_waiter);
    uint32_t wanted = POLLERR | POLLHUP | (file->readable ? POLLIN | POLLPRI : 0) |
                      (file->writable ? POLLOUT : 0);
    uint32_t ready = file_poll(file, events & wanted) & events & wanted;
    if (ready)
        file_signal_owner(file, SIGIO, ready);
}

/* A signalfd, or an epoll instance that watches one, would be woken by its own signal endlessly. */
bool file_can_be_async(struct file *file)
{
    return file_queue(file) && (file->inode->attributes.mode & S_IFMT || file_is_inotify(file));
}

void file_set_async(struct file *file, bool on, int fd)
{
    if (!file_can_be_async(file))
        return;
    wait_queue_remove(&file->async_waiter);
    file->flags &= ~O_ASYNC;
    if (!on)
        return;
    file->flags |= O_ASYNC;
    file->owner.fd = fd;
    wait_queue_add(file_queue(file), &file->async_waiter, EVENTS_ALL, signal_readiness);
}

void file_describe(struct file *file, bool close_on_exec, struct text *text)
{
    text_printf(text, "pos:\t%ld\nflags:\t0%o\nmnt_id:\t%u\nino:\t%lu\n", file->position,
                file->flags | (close_on_exec ? O_CLOEXEC : 0), file->path.mount->id,
                file->inode->attributes.number);
    if (file->ops->describe)
        file->ops->describe(file, text);
}
