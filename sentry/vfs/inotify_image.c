/* inotify in a checkpoint. Watches come last, so they do not hear of files being opened again. */
#include <sys/inotify.h>

#include "sentry/vfs/inode_image.h"
#include "sentry/vfs/inotify_instance.h"

/* An event of the host's may end a watch at any block, so the next is found by its descriptor. */
static int save_watches(struct image *image, struct inotify *instance)
{
    for (struct tree_link *link = tree_at_or_above(&instance->watches, 0); link;) {
        const struct watch *watch = LINK_OWNER(link, struct watch, instance_link);
        uint64_t descriptor = link->key;
        uint32_t mask = watch->mask;
        OWNED(inode) inode = inode_take(watch->inode);
        image_unsigned(image, descriptor, INT32_MAX);
        image_unsigned(image, mask, UINT32_MAX);
        TRY(inode_visit(image, &inode));
        link = tree_at_or_above(&instance->watches, descriptor + 1);
    }
    image_unsigned(image, 0, INT32_MAX);
    return image->error;
}

static int load_watches(struct image *image, struct file *file)
{
    struct inotify *instance = file->data;
    for (int descriptor; (descriptor = (int)image_unsigned(image, 0, INT32_MAX));) {
        uint32_t mask = (uint32_t)image_unsigned(image, 0, UINT32_MAX);
        OWNED(inode) inode = NULL;
        TRY(inode_visit(image, &inode));
        TRY(image_require(image, inode && descriptor > instance->last_descriptor, "watch"));
        instance->last_descriptor = descriptor - 1;
        TRY(image_check(image, inotify_watch(file, inode, mask & ~(uint32_t)IN_MASK_CREATE),
                        "cannot restore an inotify watch"));
    }
    return image->error;
}

static int visit_event(struct image *image, struct inotify *instance, const struct event *saved)
{
    struct event event = saved ? *saved : (struct event){0};
    struct bytes name = saved ? bytes_make(saved->name, saved->name_length) : (struct bytes){0};
    SCOPED_TEXT(storage);
    VISIT_WITHIN(image, event.descriptor, -1, INT32_MAX);
    VISIT(image, event.mask);
    VISIT(image, event.cookie);
    image_bytes(image, &name, LINUX_NAME_MAX, &storage);
    if (saved || image->error)
        return image->error;
    if (event.descriptor < 0)
        inotify_report_overflow(instance);
    else
        inotify_enqueue(instance, event.descriptor, name, event.mask, event.cookie);
    return 0;
}

static int visit_events(struct image *image, struct inotify *instance)
{
    const struct list_link *link = image->loading ? NULL : instance->events.first;
    size_t count = image_count(image, instance->events.length, INOTIFY_QUEUED_EVENTS + 1);
    for (; count > 0; count--, link = link ? link->next : NULL)
        TRY(visit_event(image, instance, LINK_OWNER(link, struct event, link)));
    return image->error;
}

static int visit_watches(struct image *image, void *object)
{
    struct file *file = object;
    struct inotify *instance = file->data;
    TRY(image->loading ? load_watches(image, file) : save_watches(image, instance));
    VISIT_WITHIN(image, instance->last_descriptor, image->loading ? instance->last_descriptor : 0,
                 INT32_MAX);
    return image->error;
}

static int describe_inotify(struct image *image, uint32_t flags, struct file **file)
{
    uint32_t user = *file ? ((struct inotify *)(*file)->data)->user : 0;
    VISIT(image, user);
    if (!*file)
        TRY(inotify_create_for(image->root->tree->vfs, user, flags & O_NONBLOCK, file));
    TRY(visit_events(image, (*file)->data));
    return image_defer_to_end(image, visit_watches, *file);
}

const struct file_kind inotify_kind = {"inotify", describe_inotify};
