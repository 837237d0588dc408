#include "sentry/fs/gofer/events.h"

#include "sentry/fs/gofer/entries.h"
#include "sentry/vfs/notify.h"

enum {
    EVENTS_BYTES = 4096,
    EVENT_BYTES_MOST = sizeof(struct inotify_event) + LINUX_NAME_MAX + 1,
    /* Ends a drain that a busy host would not. It is more than the host's queue usually holds. */
    READS_PER_DRAIN = 2048,
    UNREAD_CHANGES_MOST = 1024, /* far below the length at which that queue overflows */
    NAME_EVENTS = IN_CREATE | IN_DELETE | IN_MOVE,
};

struct event {
    uint32_t watch, mask, cookie;
    struct bytes name;
};

static void distrust(struct node *node)
{
    node_mark_stale(node);
    node->events++;
    node->owner_in_doubt = true;
    node->xattrs = XATTRS_UNKNOWN;
    entries_distrust(&node->entries);
}

void events_begin_watch(struct node *node, uint32_t watch)
{
    struct gofer *gofer = node_gofer(node);
    if (!gofer->events)
        return;
    events_end_watch(node);
    tree_insert(&gofer->watched, &node->watch_link, watch);
    entries_distrust(&node->entries);
    if (inode_is_directory(&node->inode))
        invalidate_directory(&node->inode);
}

/* Two shares that hold the same directory share its watch. */
void events_end_watch(struct node *node)
{
    if (!node_is_watched(node))
        return;
    struct gofer *gofer = node_gofer(node);
    uint64_t watch = node->watch_link.key;
    tree_remove(&gofer->watched, &node->watch_link);
    if (!tree_find(&gofer->watched, watch))
        connection_unwatch(gofer->connection, (uint32_t)watch);
}

void expectation_begin(struct expectation *expectation, struct node *directory, struct bytes name,
                       uint32_t events)
{
    *expectation = (struct expectation){.directory = directory, .name = name, .events = events};
    list_append(&node_gofer(directory)->expectations, &expectation->link);
}

void expectation_end(struct expectation *expectation)
{
    list_remove(&expectation->link);
}

struct node *own_change_begin(struct node *node)
{
    if (node)
        node->changing++;
    return node;
}

void own_change_end(struct node *node)
{
    struct gofer *gofer = node_gofer(node);
    if (gofer->events_watch.ready || ++gofer->unread_changes > UNREAD_CHANGES_MOST)
        events_drain(gofer);
    node->changing--;
}

/* There is at most one expectation for each channel and directory lock, so the list is short. */
static bool was_expected(struct node *directory, const struct event *event)
{
    LIST_FOR_EACH (struct expectation, expectation, &node_gofer(directory)->expectations, link) {
        if (expectation->directory != directory || !bytes_equal(expectation->name, event->name))
            continue;
        bool expected = expectation->events & event->mask;
        expectation->events &= ~(event->mask & NAME_EVENTS);
        expectation->met |= expected;
        expectation->contested |= !expected || !(event->mask & NAME_EVENTS);
        return expected;
    }
    return false;
}

static bool is_own_change(const struct node *node, uint32_t mask)
{
    return mask & IN_CLOSE_WRITE ? node->closed_writer : node->changing;
}

static void note_change(struct node *node, uint32_t mask)
{
    if (mask & IN_ATTRIB) {
        node->owner_in_doubt = true;
        node->xattrs = XATTRS_UNKNOWN;
    }
    if (!(mask & IN_CLOSE_WRITE) || !node->closed_writer)
        node_mark_stale(node);
}

static void apply_to_child(struct node *directory, const struct event *event)
{
    struct node *child = node_of(cached_name_inode(&directory->inode, event->name));
    if (!child || !is_own_change(child, event->mask))
        notify_outside_change(&directory->inode, event->name, event->mask, 0);
    if (!child)
        return;
    note_change(child, event->mask);
    if (event->mask & IN_CLOSE_WRITE && !node_is_watched(child))
        child->closed_writer = false;
}

/* The host sends IN_DELETE_SELF only after our own fid has gone, which the guest need not await. */
static void note_unlinked(struct node *node)
{
    if (!inode_is_directory(&node->inode) && node->inode.attributes.links > 1)
        return;
    node->inode.attributes.links = 0;
    if (!node->fid)
        node_forget_identity(node);
    if (list_is_empty(&node->openings))
        notify_outside_change(&node->inode, (struct bytes){0}, IN_DELETE_SELF, 0);
}

static void apply_to_name(struct node *directory, const struct event *event)
{
    struct inode *cached = cached_name_inode(&directory->inode, event->name);
    OWNED(inode) child = cached ? inode_take(cached) : NULL;
    if (child)
        node_mark_stale(node_of(child));
    if (child && event->mask & (IN_DELETE | IN_MOVED_TO))
        note_unlinked(node_of(child));
    node_mark_stale(directory);
    entries_distrust(&directory->entries);
    if (event->mask & (IN_DELETE | IN_MOVED_FROM))
        entries_remove(&directory->entries, event->name);
    notify_outside_change(&directory->inode, event->name, event->mask, event->cookie);
    invalidate_name(&directory->inode, event->name);
}

static void apply_to_self(struct node *node, const struct event *event)
{
    if (event->mask & IN_IGNORED) {
        tree_remove(&node_gofer(node)->watched, &node->watch_link);
        distrust(node);
        return;
    }
    if (!is_own_change(node, event->mask))
        notify_outside_change(&node->inode, event->name, event->mask, 0);
    note_change(node, event->mask);
    if (event->mask & IN_CLOSE_WRITE)
        node->closed_writer = false;
}

static void apply_overflow(struct gofer *gofer)
{
    LIST_FOR_EACH (struct expectation, expectation, &gofer->expectations, link)
        expectation->contested = true;
    LIST_FOR_EACH (struct share, share, &gofer->shares, link) {
        LIST_FOR_EACH (struct node, node, &share->all_nodes, share_link) {
            distrust(node);
            notify_outside_change(&node->inode, (struct bytes){0}, IN_Q_OVERFLOW, 0);
        }
        invalidate_filesystem(&share->filesystem);
    }
}

static struct inode *take_if_watched_by(struct tree_link *link, uint32_t watch)
{
    if (!link || link->key != watch)
        return NULL;
    return inode_take(&LINK_OWNER(link, struct node, watch_link)->inode);
}

static void apply(struct gofer *gofer, const struct event *event)
{
    if (event->mask & IN_Q_OVERFLOW) {
        apply_overflow(gofer);
        return;
    }
    struct inode *next =
        take_if_watched_by(tree_at_or_above(&gofer->watched, event->watch), event->watch);
    gofer->stray_events += !next;
    while (next) {
        OWNED(inode) held = next;
        struct node *node = node_of(held);
        next = take_if_watched_by(tree_next(&node->watch_link), event->watch);
        node->events++;
        if (event->name.length == 0)
            apply_to_self(node, event);
        else if (was_expected(node, event))
            continue;
        else if (event->mask & NAME_EVENTS)
            apply_to_name(node, event);
        else
            apply_to_child(node, event);
    }
}

static bool event_read(struct reader *reader, struct event *event)
{
    event->watch = read_u32(reader);
    event->mask = read_u32(reader);
    event->cookie = read_u32(reader);
    struct bytes padded = read_bytes(reader, read_u32(reader));
    event->name = bytes_up_to(padded, bytes_find(padded, '\0'));
    return !reader->failed;
}

void events_drain(struct gofer *gofer)
{
    gofer->unread_changes = 0;
    for (size_t reads = 0; gofer->events && reads < READS_PER_DRAIN; reads++) {
        __attribute__((uninitialized)) uint8_t storage[EVENTS_BYTES];
        int64_t length = host_read(gofer->events->fd, SPAN_OF(storage), HOST_OWN_POSITION, 0);
        if (length <= 0)
            return;
        struct reader reader = reader_make(bytes_slice(BYTES_OF(storage), 0, (size_t)length));
        for (struct event event; event_read(&reader, &event);)
            apply(gofer, &event);
        if (length <= EVENTS_BYTES - EVENT_BYTES_MOST)
            return;
    }
}

static void events_ready(struct watch *watch, uint32_t events)
{
    (void)events;
    struct gofer *gofer = CONTAINER_OF(watch, struct gofer, events_watch);
    refcount_take(&gofer->references);
    events_drain(gofer);
    gofer_put(gofer);
}

int events_listen(struct gofer *gofer)
{
    events_drain(gofer);
    if (!gofer->events || gofer->events_watch.ready)
        return 0;
    return watch_start(&gofer->events_watch, gofer->events->fd, POLLIN, events_ready);
}
