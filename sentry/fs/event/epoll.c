#include "sentry/fs/event/epoll.h"

#include <inttypes.h>
#include <sys/epoll.h>

#include "sentry/fs/bounce.h"
#include "sentry/fs/event/interest.h"

#define MODE_BITS (EPOLLET | EPOLLONESHOT | EPOLLEXCLUSIVE | EPOLLWAKEUP)
#define ALWAYS_WANTED (EPOLLERR | EPOLLHUP)
#define EXCLUSIVE_ALLOWS (EPOLLIN | EPOLLOUT | ALWAYS_WANTED | (MODE_BITS & ~EPOLLONESHOT))

enum { BATCH_MAX = 128 };

static const struct file_ops epoll_ops;

static struct epoll *epoll_of(const struct file *file)
{
    return file->ops == &epoll_ops ? file->data : NULL;
}

struct interest *interest_find(struct epoll *epoll, uint64_t fd, const struct file *file)
{
    for (struct tree_link *link = tree_at_or_above(&epoll->interests, fd); link && link->key == fd;
         link = tree_next(link)) {
        struct interest *interest = LINK_OWNER(link, struct interest, link);
        if (interest->file == file)
            return interest;
    }
    return NULL;
}

/* This and the next recurse through nested instances, EPOLL_CHAIN_MAX deep at most. */
uint32_t interest_pending_events(const struct interest *interest)
{
    uint32_t wanted = interest->events & ~MODE_BITS;
    return interest->spent ? 0 : file_poll(interest->file, wanted) & wanted;
}

void interest_make_ready(struct interest *interest)
{
    struct epoll *epoll = interest->epoll;
    if (!list_is_linked(&interest->ready_link))
        list_append(&epoll->ready, &interest->ready_link);
    if (!epoll->announced) {
        epoll->announced = true;
        wait_queue_wake(&epoll->changed, POLLIN | POLLRDNORM);
    }
}

static void note_event(struct waiter *waiter, uint32_t events)
{
    (void)events;
    struct interest *interest = CONTAINER_OF(waiter, struct interest, on_event);
    if (!interest->spent)
        interest_make_ready(interest);
}

static void interest_free(struct interest *interest)
{
    wait_queue_remove(&interest->on_event);
    wait_queue_remove(&interest->on_release);
    list_remove(&interest->ready_link);
    list_remove(&interest->inward_link);
    list_remove(&interest->outward_link);
    tree_remove(&interest->epoll->interests, &interest->link);
    heap_free(interest);
}

static void note_release(struct waiter *waiter, uint32_t events)
{
    (void)events;
    interest_free(CONTAINER_OF(waiter, struct interest, on_release));
}

void interest_listen(struct interest *interest, struct linux_epoll_event event)
{
    interest->events = event.events | ALWAYS_WANTED;
    interest->data = event.data;
    interest->spent = false;
    struct wait_queue *queue = file_queue(interest->file);
    wait_queue_remove(&interest->on_event);
    if (queue)
        wait_queue_add(queue, &interest->on_event, interest->events & ~MODE_BITS, note_event);
}

static void arm(struct interest *interest, struct linux_epoll_event event)
{
    interest_listen(interest, event);
    if (interest_pending_events(interest))
        interest_make_ready(interest);
}

static struct epoll *neighbour(const struct list_link *link, enum direction direction)
{
    if (direction == INWARD)
        return LINK_OWNER(link, struct interest, inward_link)->file->data;
    return LINK_OWNER(link, struct interest, outward_link)->epoll;
}

/* The length of the longest chain that starts here, which is at most EPOLL_CHAIN_MAX. */
static int measure_chain(struct epoll *epoll, enum direction direction, uint64_t search)
{
    if (epoll->measured_in == search)
        return epoll->depth;
    int longest = 0;
    for (struct list_link *link = epoll->nesting[direction].first; link; link = link->next)
        longest = MAX(longest, measure_chain(neighbour(link, direction), direction, search));
    epoll->measured_in = search;
    return epoll->depth = longest + 1;
}

static int check_nesting(struct epoll *outer, struct epoll *inner)
{
    static uint64_t last_search;
    int length = measure_chain(inner, INWARD, ++last_search);
    if (outer->measured_in == last_search)
        return -ELOOP;
    length += measure_chain(outer, OUTWARD, ++last_search);
    return length > EPOLL_CHAIN_MAX ? -ELOOP : 0;
}

int interest_create(struct epoll *epoll, int fd, struct file *target, struct interest **created)
{
    struct epoll *inner = epoll_of(target);
    if (inner)
        TRY(check_nesting(epoll, inner));
    if (epoll->interests.length >= EPOLL_INTERESTS_MAX)
        return -ENOSPC;
    struct interest *interest = NEW(struct interest);
    if (!interest)
        return -ENOMEM;
    interest->epoll = epoll;
    interest->file = target;
    tree_insert(&epoll->interests, &interest->link, (uint64_t)fd);
    wait_queue_add(&target->released, &interest->on_release, EVENTS_ALL, note_release);
    if (inner) {
        list_append(&epoll->nesting[INWARD], &interest->inward_link);
        list_append(&inner->nesting[OUTWARD], &interest->outward_link);
    }
    *created = interest;
    return 0;
}

static int add_interest(struct epoll *epoll, int fd, struct file *target,
                        struct linux_epoll_event event)
{
    struct interest *interest = NULL;
    TRY(interest_create(epoll, fd, target, &interest));
    arm(interest, event);
    return 0;
}

/* EPOLLEXCLUSIVE asks that one or more instances be woken; here they all are. */
int epoll_control(struct file *instance, int operation, int fd, struct file *target,
                  struct linux_epoll_event event)
{
    if (!target->ops->poll)
        return -EPERM;
    struct epoll *epoll = epoll_of(instance);
    if (!epoll || target == instance)
        return -EINVAL;
    if (event.events & EPOLLEXCLUSIVE &&
        (operation != EPOLL_CTL_ADD || epoll_of(target) || event.events & ~EXCLUSIVE_ALLOWS))
        return -EINVAL;
    struct interest *interest = interest_find(epoll, (uint64_t)fd, target);
    if (operation == EPOLL_CTL_ADD)
        return interest ? -EEXIST : add_interest(epoll, fd, target, event);
    if (operation != EPOLL_CTL_MOD && operation != EPOLL_CTL_DEL)
        return -EINVAL;
    if (!interest)
        return -ENOENT;
    if (operation == EPOLL_CTL_DEL)
        interest_free(interest);
    else if (interest->events & EPOLLEXCLUSIVE)
        return -EINVAL;
    else
        arm(interest, event);
    return 0;
}

/* Events on their way to the guest. Their interests can go meanwhile, so it keeps only the keys. */
struct batch {
    size_t count;
    struct linux_epoll_event events[BATCH_MAX];
    struct {
        uint64_t fd;
        const struct file *file;
    } keys[BATCH_MAX];
};

/* Examines at most `*unseen` interests, so that none is reported twice in one call. */
static void fill_batch(struct epoll *epoll, struct batch *batch, size_t limit, size_t *unseen)
{
    epoll->announced = false;
    *unseen = MIN(*unseen, epoll->ready.length);
    for (batch->count = 0; batch->count < limit && *unseen; --*unseen) {
        struct interest *interest = LIST_POP(&epoll->ready, struct interest, ready_link);
        uint32_t events = interest_pending_events(interest);
        if (!events)
            continue;
        batch->keys[batch->count].fd = interest->link.key;
        batch->keys[batch->count].file = interest->file;
        batch->events[batch->count++] = (struct linux_epoll_event){events, interest->data};
        if (interest->events & EPOLLONESHOT)
            interest->spent = true;
        else if (!(interest->events & EPOLLET) && !list_is_linked(&interest->ready_link))
            list_append(&epoll->ready, &interest->ready_link);
    }
}

static void take_back(struct epoll *epoll, const struct batch *batch, size_t first)
{
    for (size_t index = first; index < batch->count; index++) {
        struct interest *interest =
            interest_find(epoll, batch->keys[index].fd, batch->keys[index].file);
        if (interest) {
            interest->spent = false;
            interest_make_ready(interest);
        }
    }
}

static int64_t report_ready(struct epoll *epoll, uaddr to, size_t limit)
{
    const size_t size = sizeof(struct linux_epoll_event);
    size_t unseen = epoll->ready.length;
    size_t total = 0;
    do {
        struct batch batch __attribute__((uninitialized));
        fill_batch(epoll, &batch, MIN(limit - total, (size_t)BATCH_MAX), &unseen);
        if (batch.count == 0)
            break;
        int64_t copied = copy_out_partly(uaddr_add(to, total * size),
                                         bytes_make(batch.events, batch.count * size));
        size_t delivered = (size_t)MAX(copied, 0) / size;
        total += delivered;
        if (delivered < batch.count) {
            take_back(epoll, &batch, delivered);
            return moved_or_error(total, -EFAULT);
        }
    } while (unseen && total < limit);
    return (int64_t)total;
}

int64_t epoll_collect(struct file *instance, uaddr to, size_t limit, int64_t deadline)
{
    struct epoll *epoll = epoll_of(instance);
    if (!epoll)
        return -EINVAL;
    SCOPED_PLACE(place);
    for (;;) {
        int64_t count = report_ready(epoll, to, limit);
        if (count != 0 || deadline == 0)
            return count;
        int result = wait_on(line_up(&place, &epoll->wait_line, &epoll->changed), POLLIN, deadline);
        if (result < 0)
            return result == -ETIMEDOUT ? 0 : -EINTR;
    }
}

static uint32_t epoll_poll(struct file *file, uint32_t events)
{
    (void)events;
    struct epoll *epoll = file->data;
    epoll->announced = false;
    LIST_FOR_EACH (struct interest, interest, &epoll->ready, ready_link) {
        if (interest_pending_events(interest))
            return POLLIN | POLLRDNORM;
        list_remove(&interest->ready_link);
    }
    return 0;
}

static struct wait_queue *epoll_queue(struct file *file)
{
    return &((struct epoll *)file->data)->changed;
}

static void epoll_describe(struct file *file, struct text *text)
{
    TREE_FOR_EACH (struct interest, interest, &((struct epoll *)file->data)->interests, link) {
        const struct inode *inode = interest->file->inode;
        text_printf(text,
                    "tfd: %8" PRIu64 " events: %8x data: %16" PRIx64 "  pos:%" PRId64
                    " ino:%" PRIx64 " sdev:%x\n",
                    interest->link.key,
                    interest->events & (interest->spent ? MODE_BITS : EVENTS_ALL), interest->data,
                    interest->file->position, inode->attributes.number, inode->filesystem->device);
    }
}

static void epoll_release(struct file *file)
{
    struct epoll *epoll = file->data;
    TREE_FOR_EACH (struct interest, interest, &epoll->interests, link)
        interest_free(interest);
    heap_free(epoll);
}

static const struct file_ops epoll_ops = {
    .kind = &epoll_kind,
    .poll = epoll_poll,
    .queue = epoll_queue,
    .describe = epoll_describe,
    .release = epoll_release,
};

int epoll_instance_create(struct vfs *vfs, struct file **file)
{
    AUTO_FREE struct epoll *epoll = NEW(struct epoll);
    if (!epoll)
        return -ENOMEM;
    TRY(file_create_anonymous(vfs, "[eventpoll]", &epoll_ops, NULL, O_RDWR, file));
    (*file)->data = MOVE(epoll);
    return 0;
}
