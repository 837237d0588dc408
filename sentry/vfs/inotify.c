#include "sentry/vfs/inotify.h"

#include <sys/ioctl.h>

#include "sentry/vfs/dentry.h"
#include "sentry/vfs/dnotify.h"
#include "sentry/vfs/inotify_instance.h"
#include "sentry/vfs/notify.h"

enum { EVENT_HEADER_BYTES = 16 };

static struct bytes event_name(const struct event *event)
{
    return bytes_make(event->name, event->name_length);
}

/* The name is terminated, and padded to a multiple of the header's size. */
static size_t event_size(const struct event *event)
{
    size_t name_blocks = event->name_length ? event->name_length / EVENT_HEADER_BYTES + 1 : 0;
    return (1 + name_blocks) * EVENT_HEADER_BYTES;
}

static void append_event(struct inotify *instance, struct event *event)
{
    list_append(&instance->events, &event->link);
    instance->queued_bytes += event_size(event);
    wait_queue_wake(&instance->arrived, POLLIN | POLLRDNORM);
}

void inotify_report_overflow(struct inotify *instance)
{
    if (!list_is_linked(&instance->overflow->link))
        append_event(instance, instance->overflow);
}

void inotify_enqueue(struct inotify *instance, int descriptor, struct bytes name, uint32_t mask,
                     uint32_t cookie)
{
    const struct event *last = LINK_OWNER(instance->events.last, struct event, link);
    if (last && last->descriptor == descriptor && last->mask == mask && last->cookie == cookie &&
        bytes_equal(event_name(last), name))
        return;
    struct event *event = NULL;
    if (instance->events.length < INOTIFY_QUEUED_EVENTS)
        event = heap_allocate(1, sizeof(*event) + name.length);
    if (!event) {
        inotify_report_overflow(instance);
        return;
    }
    *event = (struct event){.descriptor = descriptor, .mask = mask, .cookie = cookie};
    event->name_length = span_copy(span_make(event->name, name.length), name);
    append_event(instance, event);
}

static void discard_event(struct inotify *instance, struct event *event)
{
    list_remove(&event->link);
    instance->queued_bytes -= event_size(event);
    if (event != instance->overflow)
        heap_free(event);
}

static void destroy_watch(struct watch *watch)
{
    tree_remove(&watch->instance->watches, &watch->instance_link);
    list_remove(&watch->inode_link);
    inode_put(watch->inode);
    heap_free(watch);
}

static void end_watch(struct watch *watch)
{
    inotify_enqueue(watch->instance, (int)watch->instance_link.key, (struct bytes){0}, IN_IGNORED,
                    0);
    destroy_watch(watch);
}

/* Watches that have any of the bits in `unless` hear nothing. */
static void deliver(struct inode *inode, struct bytes name, uint32_t mask, uint32_t cookie,
                    uint32_t unless)
{
    if (!inode_is_watched(inode))
        return;
    OWNED(inode) kept = inode_take(inode);
    dnotify_report(inode, mask, cookie);
    LIST_FOR_EACH (struct watch, watch, &inode->watches, inode_link) {
        bool wanted = (watch->mask & mask & IN_ALL_EVENTS) && !(watch->mask & unless);
        if (wanted)
            inotify_enqueue(watch->instance, (int)watch->instance_link.key,
                            bytes_up_to(name, LINUX_NAME_MAX), mask, cookie);
        if ((mask & IN_DELETE_SELF) || (wanted && (watch->mask & IN_ONESHOT)))
            end_watch(watch);
    }
}

void notify_inode(struct inode *inode, struct bytes name, uint32_t mask, uint32_t cookie)
{
    deliver(inode, name, mask, cookie, 0);
}

void notify_outside_change(struct inode *inode, struct bytes name, uint32_t mask, uint32_t cookie)
{
    if (mask & IN_Q_OVERFLOW) {
        LIST_FOR_EACH (struct watch, watch, &inode->watches, inode_link)
            inotify_report_overflow(watch->instance);
    }
    deliver(inode, name, mask, cookie, 0);
}

void notify_dentry(const struct dentry *dentry, uint32_t mask)
{
    if (inode_is_directory(dentry->inode))
        mask |= IN_ISDIR;
    uint32_t unless = dentry_is_deleted(dentry) && !(mask & IN_ATTRIB) ? IN_EXCL_UNLINK : 0;
    if (dentry->parent)
        deliver(dentry->parent->inode, dentry->name, mask, 0, unless);
    deliver(dentry->inode, (struct bytes){0}, mask, 0, unless);
}

/* Takes the first event off the queue, in the guest's form. */
static struct bytes take_event(struct inotify *instance, struct span storage)
{
    struct event *event = LIST_FRONT(&instance->events, struct event, link);
    struct span record = span_slice(storage, 0, event_size(event));
    span_zero(record);
    struct writer writer = writer_make(record);
    write_u32(&writer, (uint32_t)event->descriptor);
    write_u32(&writer, event->mask);
    write_u32(&writer, event->cookie);
    write_u32(&writer, (uint32_t)(record.length - EVENT_HEADER_BYTES));
    write_bytes(&writer, event_name(event));
    discard_event(instance, event);
    return span_bytes(record);
}

static int64_t inotify_read(struct file *file, struct uio *io, int64_t *offset, uint32_t flags)
{
    (void)offset;
    struct inotify *instance = file->data;
    while (list_is_empty(&instance->events))
        TRY(flags & IO_NONBLOCK ? -EAGAIN : wait_on(&instance->arrived, POLLIN, NEVER));
    int64_t total = 0;
    while (!list_is_empty(&instance->events) &&
           event_size(LIST_FRONT(&instance->events, struct event, link)) <= io->remaining) {
        uint8_t storage[EVENT_HEADER_BYTES + LINUX_NAME_MAX + 1];
        struct bytes record = take_event(instance, SPAN_OF(storage));
        if (uio_put(io, record) != (int64_t)record.length)
            return -EFAULT;
        total += (int64_t)record.length;
    }
    return total > 0 ? total : -EINVAL;
}

static uint32_t inotify_poll(struct file *file, uint32_t events)
{
    (void)events;
    const struct inotify *instance = file->data;
    return list_is_empty(&instance->events) ? 0 : POLLIN | POLLRDNORM;
}

static struct wait_queue *inotify_queue(struct file *file)
{
    struct inotify *instance = file->data;
    return &instance->arrived;
}

static int64_t inotify_ioctl(struct file *file, uint32_t command, uaddr argument)
{
    const struct inotify *instance = file->data;
    int32_t queued = (int32_t)instance->queued_bytes;
    return command == FIONREAD ? COPY_OUT(argument, queued) : -ENOTTY;
}

static void inotify_describe(struct file *file, struct text *text)
{
    const struct inotify *instance = file->data;
    TREE_FOR_EACH (struct watch, watch, &instance->watches, instance_link) {
        text_printf(text, "inotify wd:%lx ino:%lx sdev:%x mask:%x ignored_mask:0\n",
                    watch->instance_link.key, watch->inode->attributes.number,
                    device_minor(watch->inode->filesystem->device), watch->mask);
    }
}

static void inotify_release(struct file *file)
{
    struct inotify *instance = file->data;
    TREE_FOR_EACH (struct watch, watch, &instance->watches, instance_link)
        destroy_watch(watch);
    LIST_FOR_EACH (struct event, event, &instance->events, link)
        discard_event(instance, event);
    list_remove(&instance->link);
    heap_free(instance->overflow);
    heap_free(instance);
}

static const struct file_ops inotify_ops = {
    .kind = &inotify_kind,
    .read = inotify_read,
    .poll = inotify_poll,
    .queue = inotify_queue,
    .ioctl = inotify_ioctl,
    .describe = inotify_describe,
    .release = inotify_release,
};

bool file_is_inotify(const struct file *file)
{
    return file->ops == &inotify_ops;
}

int inotify_create(struct vfs *vfs, uint32_t flags, struct file **file)
{
    return inotify_create_for(vfs, credentials_current()->user.effective, flags, file);
}

int inotify_create_for(struct vfs *vfs, uint32_t user, uint32_t flags, struct file **file)
{
    size_t count = 0;
    LIST_FOR_EACH (struct inotify, other, &vfs->inotify_instances, link)
        count += other->user == user;
    if (count >= INOTIFY_INSTANCES_PER_USER)
        return -EMFILE;
    AUTO_FREE struct inotify *instance = NEW(struct inotify);
    AUTO_FREE struct event *overflow = NEW(struct event);
    if (!instance || !overflow)
        return -ENOMEM;
    TRY(file_create_anonymous(vfs, "inotify", &inotify_ops, instance, O_RDONLY | flags, file));
    *overflow = (struct event){.descriptor = -1, .mask = IN_Q_OVERFLOW};
    instance->user = user;
    instance->overflow = MOVE(overflow);
    list_append(&vfs->inotify_instances, &MOVE(instance)->link);
    return 0;
}

static int add_watch(struct inotify *instance, struct inode *inode, uint32_t mask)
{
    if (instance->watches.length >= INOTIFY_WATCHES || instance->last_descriptor == INT32_MAX)
        return -ENOSPC;
    struct watch *watch = NEW(struct watch);
    if (!watch)
        return -ENOMEM;
    *watch = (struct watch){.instance = instance, .inode = inode_take(inode), .mask = mask};
    tree_insert(&instance->watches, &watch->instance_link, (uint64_t)++instance->last_descriptor);
    list_append(&inode->watches, &watch->inode_link);
    return instance->last_descriptor;
}

int inotify_watch(struct file *file, struct inode *inode, uint32_t mask)
{
    if (inode->ops->watch)
        TRY(inode->ops->watch(inode));
    uint32_t kept = mask & (IN_ALL_EVENTS | IN_ONESHOT | IN_EXCL_UNLINK);
    LIST_FOR_EACH (struct watch, watch, &inode->watches, inode_link) {
        if (watch->instance != file->data)
            continue;
        if (mask & IN_MASK_CREATE)
            return -EEXIST;
        watch->mask = kept | (mask & IN_MASK_ADD ? watch->mask : 0);
        return (int)watch->instance_link.key;
    }
    return add_watch(file->data, inode, kept);
}

int inotify_unwatch(struct file *file, int descriptor)
{
    struct inotify *instance = file->data;
    struct watch *watch =
        TREE_FIND(&instance->watches, (uint64_t)descriptor, struct watch, instance_link);
    if (!watch)
        return -EINVAL;
    end_watch(watch);
    return 0;
}
