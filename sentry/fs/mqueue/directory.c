#include "sentry/fs/mqueue/directory.h"

#include <sys/resource.h>

#include "sentry/kernel/kernel.h"
#include "sentry/vfs/names.h"
#include "sentry/vfs/open.h"

enum {
    MQUEUE_MAGIC = 0x19800202,
    STATUS_FILE_BYTES = 80,
    MESSAGE_OVERHEAD_BYTES = 96, /* as Linux counts it against RLIMIT_MSGQUEUE */
};

struct mqueue_filesystem {
    struct filesystem filesystem;
    struct list queues; /* oldest first; each that has a name holds a reference for it */
};

struct list *mqueues_of(struct filesystem *filesystem)
{
    return &CONTAINER_OF(filesystem, struct mqueue_filesystem, filesystem)->queues;
}

struct mqueue *mqueue_find(struct inode *directory, struct bytes name)
{
    LIST_FOR_EACH (struct mqueue, queue, mqueues_of(directory->filesystem), link) {
        if (queue->name && bytes_equal_string(name, queue->name))
            return queue;
    }
    return NULL;
}

static int open_queue(struct inode *inode, struct file *file)
{
    (void)inode;
    file->ops = &mqueue_file_ops;
    return 0;
}

static void release_queue(struct inode *inode)
{
    struct mqueue *queue = CONTAINER_OF(inode, struct mqueue, inode);
    TREE_FOR_EACH (struct mqueue_message, message, &queue->messages, link) {
        tree_remove(&queue->messages, &message->link);
        heap_free(message);
    }
    list_remove(&queue->link);
    heap_free(queue);
}

static const struct inode_ops queue_ops = {
    .kind = &mqueue_inode_kind,
    .open = open_queue,
    .change = inode_apply_change,
    .release = release_queue,
};

static int lookup(struct inode *directory, struct bytes name, uint32_t open_flags,
                  struct inode **found)
{
    (void)open_flags;
    struct mqueue *queue = mqueue_find(directory, name);
    if (!queue)
        return -ENOENT;
    *found = inode_take(&queue->inode);
    return 0;
}

struct mqueue *mqueue_create(struct filesystem *filesystem, struct bytes name, uint32_t mode)
{
    AUTO_FREE char *own_name = heap_string(name);
    struct mqueue *queue = own_name ? NEW(struct mqueue) : NULL;
    if (!queue)
        return NULL;
    inode_init(&queue->inode, filesystem, &queue_ops, mode, filesystem_next_number(filesystem));
    queue->inode.attributes.size = STATUS_FILE_BYTES;
    queue->capacity = MQUEUE_MESSAGES_MAX;
    queue->message_bytes = MQUEUE_MESSAGE_BYTES_MAX;
    queue->name = MOVE(own_name);
    list_append(mqueues_of(filesystem), &queue->link);
    inode_take(&queue->inode);
    return queue;
}

static int create(struct inode *directory, struct bytes name, const struct creation *creation,
                  struct inode **created)
{
    struct filesystem *filesystem = directory->filesystem;
    if (mqueue_find(directory, name))
        return -EEXIST;
    if (!S_ISREG(creation->mode))
        return -EPERM;
    if (mqueues_of(filesystem)->length >= MQUEUES_MAX && !caller_capable(CAP_SYS_RESOURCE))
        return -ENOSPC;
    struct mqueue *queue = mqueue_create(filesystem, name, creation->mode);
    if (!queue)
        return -ENOMEM;
    queue->inode.attributes.user = creation->user;
    queue->inode.attributes.group = creation->group;
    queue->creator = credentials_current()->user.real;
    inode_mark_modified(directory);
    *created = &queue->inode;
    return 0;
}

void mqueue_drop_name(struct mqueue *queue)
{
    heap_free(MOVE(queue->name));
    queue->inode.attributes.links = 0;
    inode_put(&queue->inode);
}

static int remove_queue(struct inode *directory, struct bytes name, struct inode *victim)
{
    (void)name;
    mqueue_drop_name(CONTAINER_OF(victim, struct mqueue, inode));
    inode_mark_modified(directory);
    return 0;
}

/* A queue's position is its inode number; the root has the first. */
static int list_queues(struct file *file, struct listing *listing)
{
    LIST_FOR_EACH (struct mqueue, queue, mqueues_of(file->inode->filesystem), link) {
        int64_t position = (int64_t)queue->inode.attributes.number;
        if (queue->name && position >= listing->position &&
            !listing_add(listing, bytes_of_string(queue->name), (uint64_t)position, S_IFREG,
                         position + 1))
            break;
    }
    return 0;
}

static int open_root(struct inode *inode, struct file *file)
{
    static const struct file_ops ops = {
        .seekable = true,
        .kind = &reopened_file_kind,
        .list = list_queues,
    };
    (void)inode;
    file->ops = &ops;
    return 0;
}

static void release_root(struct inode *root)
{
    LIST_FOR_EACH (struct mqueue, queue, mqueues_of(root->filesystem), link) {
        if (queue->name)
            mqueue_drop_name(queue);
    }
    heap_free(root);
}

static const struct inode_ops root_ops = {
    .lookup = lookup,
    .create = create,
    .remove = remove_queue,
    .open = open_root,
    .change = inode_apply_change,
    .release = release_root,
};

static int ensure_filesystem(struct kernel *kernel)
{
    static const struct filesystem_ops ops = {.name = "mqueue", .magic = MQUEUE_MAGIC};
    if (kernel->ipc->mqueues)
        return 0;
    struct mqueue_filesystem *made = NEW(struct mqueue_filesystem);
    if (!made)
        return -ENOMEM;
    filesystem_init(&made->filesystem, kernel->vfs, &ops);
    OWNED(filesystem) filesystem = &made->filesystem;
    OWNED(inode) root = NEW(struct inode);
    if (!root)
        return -ENOMEM;
    inode_init(root, filesystem, &root_ops, S_IFDIR | S_ISVTX | 0777,
               filesystem_next_number(filesystem));
    root->attributes.links = 2;
    TRY(filesystem_set_root(filesystem, root));
    kernel->ipc->mqueues = fs_context_create(filesystem, "mqueue", MOUNT_NO_EXECUTE);
    if (!kernel->ipc->mqueues)
        return -ENOMEM;
    kernel->ipc->mqueues->umask = 0;
    return 0;
}

int mqueue_filesystem(struct kernel *kernel, struct filesystem **filesystem)
{
    TRY(ensure_filesystem(kernel));
    *filesystem = filesystem_take(kernel->ipc->mqueues->root.mount->filesystem);
    return 0;
}

static int make_pathname(struct kernel *kernel, const char *name, struct pathname *pathname)
{
    if (strchr(name, '/') || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return -EACCES;
    TRY(ensure_filesystem(kernel));
    *pathname = pathname_make(kernel->ipc->mqueues, name);
    return 0;
}

static int check_size(struct filesystem *filesystem, int64_t capacity, int64_t message_bytes)
{
    bool privileged = caller_capable(CAP_SYS_RESOURCE);
    if (capacity <= 0 || capacity > (privileged ? PRIVILEGED_MESSAGES_MAX : MQUEUE_MESSAGES_MAX) ||
        message_bytes <= 0 ||
        message_bytes > (privileged ? PRIVILEGED_MESSAGE_BYTES_MAX : MQUEUE_MESSAGE_BYTES_MAX))
        return -EINVAL;
    uint64_t total = (uint64_t)(capacity * (message_bytes + MESSAGE_OVERHEAD_BYTES));
    LIST_FOR_EACH (struct mqueue, queue, mqueues_of(filesystem), link) {
        if (queue->creator == credentials_current()->user.real)
            total += queue->capacity * (queue->message_bytes + MESSAGE_OVERHEAD_BYTES);
    }
    return total > caller_limit(RLIMIT_MSGQUEUE) ? -EMFILE : 0;
}

static int create_and_open(const struct pathname *name, uint32_t flags, uint32_t mode,
                           const struct linux_mqueue_attributes *attributes, struct file **file)
{
    int64_t capacity = attributes ? attributes->capacity : MQUEUE_MESSAGES_MAX;
    int64_t message_bytes = attributes ? attributes->message_bytes : MQUEUE_MESSAGE_BYTES_MAX;
    TRY(check_size(name->context->root.mount->filesystem, capacity, message_bytes));
    TRY(file_open(name, flags | O_CREAT | O_EXCL, mode, file));
    mqueue_of(*file)->capacity = (size_t)capacity;
    mqueue_of(*file)->message_bytes = (size_t)message_bytes;
    return 0;
}

int mqueue_open(struct kernel *kernel, const char *name, uint32_t flags, uint32_t mode,
                const struct linux_mqueue_attributes *attributes, struct file **file)
{
    struct pathname pathname;
    TRY(make_pathname(kernel, name, &pathname));
    uint32_t kept = flags & (O_ACCMODE | O_NONBLOCK);
    for (;;) {
        SCOPED_PATH(path);
        int result = path_resolve(&pathname, 0, &path);
        if (result == 0 && (flags & O_CREAT) && (flags & O_EXCL))
            return -EEXIST;
        if (result == 0)
            return (flags & O_ACCMODE) == O_ACCMODE ? -EINVAL : file_open_path(&path, kept, file);
        if (result == -ENOENT && (flags & O_CREAT))
            result = create_and_open(&pathname, kept, mode, attributes, file);
        if (result != -EEXIST)
            return result;
    }
}

int mqueue_unlink(struct kernel *kernel, const char *name)
{
    struct pathname pathname;
    TRY(make_pathname(kernel, name, &pathname));
    return name_unlink(&pathname);
}
