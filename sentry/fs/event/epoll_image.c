/*
 * epoll instances in a checkpoint, in three steps: the interests; which of them are ready, once
 * their files have been visited; and what each file then had to report. If a restored file has more
 * than that, as a connection that was reset does, it counts as an edge.
 */
#include "sentry/fs/event/interest.h"
#include "sentry/kernel/kernel.h"

static int visit_reported(struct image *image, void *object)
{
    struct epoll *epoll = object;
    TREE_FOR_EACH (struct interest, interest, &epoll->interests, link) {
        uint32_t pending = interest_pending_events(interest), reported = pending;
        VISIT(image, reported);
        if (image->loading && pending & ~reported)
            interest_make_ready(interest);
    }
    return image->error;
}

static int save_ready(struct image *image, struct epoll *epoll)
{
    /* The list can change while a write blocks. */
    AUTO_FREE struct interest **ready = NEW_ARRAY(struct interest *, epoll->ready.length);
    if (!ready)
        return -ENOMEM;
    size_t count = 0;
    LIST_FOR_EACH (struct interest, interest, &epoll->ready, ready_link)
        ready[count++] = interest;
    image_count(image, count, EPOLL_INTERESTS_MAX);
    for (size_t index = 0; index < count; index++) {
        image_unsigned(image, ready[index]->link.key, INT32_MAX);
        TRY(file_visit(image, &ready[index]->file));
    }
    return image->error;
}

static int load_ready(struct image *image, struct epoll *epoll)
{
    for (size_t left = image_count(image, 0, EPOLL_INTERESTS_MAX); left > 0; left--) {
        uint64_t fd = image_unsigned(image, 0, INT32_MAX);
        OWNED(file) file = NULL;
        TRY(file_visit(image, &file));
        struct interest *interest = interest_find(epoll, fd, file);
        TRY(image_require(image, interest, "ready file"));
        list_remove(&interest->ready_link);
        list_append(&epoll->ready, &interest->ready_link);
    }
    return image->error;
}

static int visit_ready(struct image *image, void *epoll)
{
    TRY(image->loading ? load_ready(image, epoll) : save_ready(image, epoll));
    return image_defer_to_end(image, visit_reported, epoll);
}

/* `interest` is NULL when loading. */
static int visit_interest(struct image *image, struct epoll *epoll, struct interest *interest)
{
    struct interest fields = interest ? *interest : (struct interest){0};
    OWNED(file) file = interest ? file_take(interest->file) : NULL;
    VISIT_WITHIN(image, fields.link.key, 0, INT32_MAX);
    VISIT(image, fields.events);
    VISIT(image, fields.data);
    VISIT(image, fields.spent);
    TRY(file_visit(image, &file));
    if (!image->loading)
        return 0;
    TRY(image_require(image,
                      file && file->ops->poll && !interest_find(epoll, fields.link.key, file),
                      "watched file"));
    TRY(interest_create(epoll, (int)fields.link.key, file, &interest));
    interest_listen(interest, (struct linux_epoll_event){fields.events, fields.data});
    interest->spent = fields.spent;
    return 0;
}

static int visit_interests(struct image *image, void *object)
{
    struct epoll *epoll = object;
    size_t count = image_count(image, epoll->interests.length, EPOLL_INTERESTS_MAX);
    for (struct tree_link *link = tree_at_or_above(&epoll->interests, 0); count > 0; count--) {
        TRY(visit_interest(image, epoll, LINK_OWNER(link, struct interest, link)));
        link = link ? tree_next(link) : NULL;
    }
    return image_defer_to_end(image, visit_ready, epoll);
}

static int describe_instance(struct image *image, uint32_t flags, struct file **file)
{
    (void)flags;
    if (image->loading)
        TRY(epoll_instance_create(image->kernel->vfs, file));
    return image_defer(image, visit_interests, (*file)->data);
}

const struct file_kind epoll_kind = {"epoll", describe_instance};
