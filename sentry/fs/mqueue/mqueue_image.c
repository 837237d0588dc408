/* POSIX message queues in a checkpoint. */
#include "sentry/fs/mqueue/directory.h"
#include "sentry/kernel/kernel.h"
#include "sentry/vfs/dentry.h"
#include "sentry/vfs/open.h"

int mqueue_visit(struct image *image, struct mqueue **object);

static struct mqueue *mqueue_take(struct mqueue *queue)
{
    inode_take(&queue->inode);
    return queue;
}

static void mqueue_put(struct mqueue *queue)
{
    inode_put(&queue->inode);
}
DEFINE_OWNED(mqueue, mqueue_put);

/* `saved` is NULL when loading. */
static int visit_message(struct image *image, struct mqueue *queue, struct mqueue_message *saved)
{
    size_t length = image_count(image, saved ? saved->length : 0, queue->message_bytes);
    AUTO_FREE struct mqueue_message *loaded =
        saved ? NULL : heap_allocate(1, sizeof(*loaded) + length);
    struct mqueue_message *message = saved ?: loaded;
    if (!message)
        return -ENOMEM;
    message->length = length;
    VISIT_WITHIN(image, message->priority, 0, LINUX_MQUEUE_PRIORITIES - 1);
    image_span(image, span_make(message->text, length));
    if (loaded)
        mqueue_insert(queue, MOVE(loaded));
    return image->error;
}

static int visit_messages(struct image *image, struct mqueue *queue)
{
    size_t count = image_count(image, queue->messages.length, queue->capacity);
    for (struct tree_link *link = tree_at_or_above(&queue->messages, 0); count > 0; count--) {
        TRY(visit_message(image, queue, LINK_OWNER(link, struct mqueue_message, link)));
        link = link ? tree_next(link) : NULL;
    }
    return image->error;
}

/* An unlinked queue has an empty name. */
static int load_queue(struct image *image, const char *name, struct mqueue **queue)
{
    const struct fs_context *home = image->kernel->ipc->mqueues;
    if (!home || mqueue_find(path_inode(&home->root), bytes_of_string(name)))
        return image_require(image, false, "queue");
    struct inode *directory = path_inode(&home->root);
    *queue = mqueue_create(directory->filesystem, bytes_of_string(name), S_IFREG);
    if (*queue && !name[0])
        mqueue_drop_name(*queue);
    invalidate_directory(directory);
    return *queue ? 0 : -ENOMEM;
}

static int describe_queue(struct image *image, struct mqueue **described)
{
    char name[LINUX_NAME_MAX + 1] = "";
    if (*described && (*described)->name)
        span_copy_string(SPAN_OF(name), bytes_of_string((*described)->name));
    image_string(image, SPAN_OF(name));
    if (image->loading)
        TRY(load_queue(image, name, described));
    struct mqueue *queue = *described;
    if (!queue)
        return image->error;
    TRY(inode_visit_attributes(image, &queue->inode));
    uint64_t number = queue->inode.attributes.number;
    TRY(image_require(image, number < INT64_MAX / 2, "queue's number")); /* it is a position too */
    queue->inode.filesystem->last_number = MAX(queue->inode.filesystem->last_number, number);
    VISIT(image, queue->creator);
    VISIT_WITHIN(image, queue->capacity, 1, PRIVILEGED_MESSAGES_MAX);
    VISIT_WITHIN(image, queue->message_bytes, 1, PRIVILEGED_MESSAGE_BYTES_MAX);
    return visit_messages(image, queue);
}

DEFINE_VISIT(mqueue, describe_queue, mqueue_take, mqueue_put);

int mqueue_visit_all(struct image *image, image_step *visit_listener)
{
    bool in_use = image->kernel->ipc->mqueues;
    if (!VISIT(image, in_use))
        return image->error;
    OWNED(filesystem) filesystem = NULL;
    TRY(mqueue_filesystem(image->kernel, &filesystem));
    TRY(inode_visit_attributes(image, filesystem->root->inode));
    struct list_link *link = image->loading ? NULL : mqueues_of(filesystem)->first;
    for (size_t left = image_count(image, mqueues_of(filesystem)->length, SIZE_MAX); left > 0;
         left--) {
        OWNED(mqueue) queue = link ? mqueue_take(LINK_OWNER(link, struct mqueue, link)) : NULL;
        mqueue_visit(image, &queue);
        TRY(image_require(image, queue, "queue"));
        TRY(image_defer(image, visit_listener, queue));
        link = link ? link->next : NULL;
    }
    return image->error;
}

/* The root of the mount through which a queue was opened. mq_open has one that is in no tree. */
static int visit_directory(struct image *image, const struct file *saved, struct path *directory)
{
    const struct path *home = &image->kernel->ipc->mqueues->root;
    bool at_home = saved && saved->path.mount == home->mount;
    if (VISIT(image, at_home)) {
        *directory = path_take(home);
        return 0;
    }
    if (saved)
        *directory = path_take(&(struct path){saved->path.mount, saved->path.mount->root});
    TRY(path_visit(image, directory));
    return image_require(image, directory->dentry == home->dentry, "queues' mount");
}

static int find_dentry(struct dentry *directory, struct mqueue *queue, struct bytes last_name,
                       struct dentry **dentry)
{
    SCOPED_DIRECTORY_LOCK(directory->inode);
    if (queue->name)
        return dentry_lookup(directory, bytes_of_string(queue->name), NOT_OPENING, dentry);
    *dentry = dentry_create(directory, last_name, &queue->inode);
    return *dentry ? 0 : -ENOMEM;
}

static int describe_file(struct image *image, uint32_t flags, struct file **file)
{
    OWNED(mqueue) queue = *file ? mqueue_take(mqueue_of(*file)) : NULL;
    mqueue_visit(image, &queue);
    if (!queue || flags & O_PATH)
        return image_require(image, false, "queue");
    SCOPED_PATH(directory);
    TRY(visit_directory(image, *file, &directory));
    SCOPED_TEXT(storage);
    struct bytes name = *file ? (*file)->path.dentry->name : (struct bytes){0};
    image_bytes(image, &name, LINUX_NAME_MAX, &storage);
    if (!image->loading || image->error)
        return image->error;
    OWNED(dentry) dentry = NULL;
    TRY(find_dentry(directory.dentry, queue, name, &dentry));
    TRY(image_require(image, dentry->inode == &queue->inode, "queue's name"));
    return file_open_unchecked(&(struct path){directory.mount, dentry}, flags, file);
}

const struct file_kind mqueue_kind = {"mqueue", describe_file};

static int describe_inode(struct image *image, struct inode **inode)
{
    struct mqueue *queue = *inode ? CONTAINER_OF(*inode, struct mqueue, inode) : NULL;
    mqueue_visit(image, &queue);
    *inode = queue ? &queue->inode : NULL;
    return image->error;
}

const struct inode_kind mqueue_inode_kind = {.name = "mqueue", .describe = describe_inode};
