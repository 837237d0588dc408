/* Attributes and extended attributes: when the cached ones hold, and how they are changed. */
#include "platform/base/syscall.h"
#include "sentry/fs/gofer/call.h"
#include "sentry/fs/gofer/events.h"
#include "sentry/fs/gofer/operations.h"
#include "sentry/fs/gofer/quota.h"

static struct ninep_time time_from_host(struct timespec time)
{
    return (struct ninep_time){time.tv_sec, time.tv_nsec};
}

static struct ninep_time time_to_wire(struct linux_timespec time)
{
    return (struct ninep_time){time.seconds, time.nanoseconds};
}

/* Whether a change of mode, owner or extended attributes raises an event that we hear. */
static bool hears_changes(struct node *node)
{
    bool sole_name = node->inode.attributes.links <= 1 || !node_share(node)->is_volume;
    return node_is_watched(node) || (sole_name && node_in_watched_directory(node));
}

/* The Sentry's user namespace hides owners, so fstat serves only while the owner is the same. */
static bool owner_holds(struct node *node, struct timespec changed)
{
    const struct linux_timespec *known = &node->inode.attributes.changed;
    if (changed.tv_sec == known->seconds && changed.tv_nsec == known->nanoseconds)
        return true;
    events_drain(node_gofer(node));
    return !node->owner_in_doubt && hears_changes(node);
}

bool node_stat_descriptor(struct node *node, struct host_file *descriptor)
{
    OWNED(host_file) held = host_file_take(descriptor);
    uint64_t stalings = node_gofer(node)->stalings;
    struct stat host = {0};
    if (HOST_CALL(HOST_BRIEF, HOST_SYSCALL(SYS_fstat, held->fd, &host)) < 0 ||
        !owner_holds(node, host.st_ctim))
        return false;
    struct ninep_stat stat = {
        .device = host.st_dev,
        .inode = host.st_ino,
        .mode = host.st_mode,
        .user = node->inode.attributes.user,
        .group = node->inode.attributes.group,
        .links = (uint32_t)host.st_nlink,
        .size = (uint64_t)host.st_size,
        .blocks = (uint64_t)host.st_blocks,
        .accessed = time_from_host(host.st_atim),
        .modified = time_from_host(host.st_mtim),
        .changed = time_from_host(host.st_ctim),
        .born = time_to_wire(node->inode.attributes.born),
    };
    node_store(node, &stat);
    node->stale = node->staled_at > stalings;
    node->owner_in_doubt &= node->stale;
    return true;
}

static struct host_file *any_descriptor(struct node *node)
{
    struct opening *opening = LIST_FRONT(&node->openings, struct opening, link);
    return opening ? opening->host : node->reader ?: node->created;
}

/* Mapped writes, and changes through a link in another directory, raise no event that we hear. */
static bool attributes_hold(struct node *node)
{
    struct gofer *gofer = node_gofer(node);
    if (inode_is_directory(&node->inode)) {
        events_drain(gofer);
        return !node->stale && node_is_watched(node);
    }
    if (node->stale || !list_is_empty(&node->openings))
        return false;
    if (node_share(node)->root == node)
        return false;
    if (node->read_in == gofer->walks)
        return true;
    bool shared_file = node_share(node)->is_volume && inode_is_regular(&node->inode);
    return !shared_file && node_in_watched_directory(node);
}

int gofer_refresh(struct inode *inode)
{
    struct node *node = node_of(inode);
    if (attributes_hold(node))
        return 0;
    struct host_file *descriptor = any_descriptor(node);
    if (descriptor && node_stat_descriptor(node, descriptor))
        return 0;
    bool with_reader = !descriptor && node_share(node)->is_volume &&
                       (node_share(node)->root == node || node_in_watched_directory(node));
    if (with_reader && node_open_with_siblings(node))
        return 0;
    int result = node_describe_again(node, with_reader ? NINEP_LOOKUP_OPEN : 0);
    return result == -ENOENT ? 0 : result; /* what was last known is all that is left of it */
}

static uint32_t wire_fields(const struct attribute_change *change)
{
    uint32_t fields = change->fields;
    uint32_t valid = NINEP_SET_CHANGED;
    valid |= fields & CHANGE_MODE ? NINEP_SET_MODE : 0;
    valid |= fields & CHANGE_USER ? NINEP_SET_USER : 0;
    valid |= fields & CHANGE_GROUP ? NINEP_SET_GROUP : 0;
    valid |= fields & CHANGE_SIZE ? NINEP_SET_SIZE : 0;
    valid |= fields & CHANGE_ACCESSED ? NINEP_SET_ACCESSED : 0;
    valid |= fields & CHANGE_MODIFIED ? NINEP_SET_MODIFIED : 0;
    if ((fields & CHANGE_ACCESSED) && change->accessed.nanoseconds != UTIME_NOW)
        valid |= NINEP_SET_ACCESSED_GIVEN;
    if ((fields & CHANGE_MODIFIED) && change->modified.nanoseconds != UTIME_NOW)
        valid |= NINEP_SET_MODIFIED_GIVEN;
    return valid;
}

/*
 * Archivers give each new file the owner that it has. That moves only the change time, and within
 * a tick of the last change a host with coarse timestamps would not move that either.
 */
static bool changes_nothing(struct node *node, const struct attribute_change *change)
{
    const struct attributes *attributes = &node->inode.attributes;
    uint32_t differing = change->fields;
    if (change->user == attributes->user)
        differing &= ~(uint32_t)CHANGE_USER;
    if (change->group == attributes->group)
        differing &= ~(uint32_t)CHANGE_GROUP;
    if (change->mode == (attributes->mode & ALLPERMS))
        differing &= ~(uint32_t)CHANGE_MODE;
    return !differing && node->is_plainly_ours && !node->stale &&
           !(attributes->mode & (S_ISUID | S_ISGID)) &&
           clock_monotonic() - node->touched_at < MILLISECOND;
}

int gofer_change(struct inode *inode, const struct attribute_change *change)
{
    if (changes_nothing(node_of(inode), change))
        return 0;
    if (change->fields & CHANGE_SIZE)
        TRY(quota_pay_resize(node_of(inode), (uint64_t)change->size));
    if (change->fields == CHANGE_SIZE && change->file && change->file->writable)
        return gofer_truncate(change->file, change->size);
    struct ninep_change wire = {
        .valid = wire_fields(change),
        .mode = change->mode,
        .user = change->user,
        .group = change->group,
        .size = (uint64_t)change->size,
        .accessed = time_to_wire(change->accessed),
        .modified = time_to_wire(change->modified),
    };
    SCOPED_OWN_CHANGE(node_of(inode));
    SCOPED_CALL(call);
    TRY(call_begin(&call, NINEP_X_SETATTR, node_of(inode), NULL));
    write_bytes(call.request, BYTES_OF(wire));
    int64_t now = clock_monotonic();
    TRY(call_send(&call));
    node_of(inode)->touched_at = now;
    return call_read_stat(&call, &call.first);
}

/* An empty `name` gets the list of names. */
static int64_t ask_for_xattr(struct node *node, const char *name, struct span to)
{
    SCOPED_CALL(call);
    TRY(call_begin(&call, NINEP_X_GETXATTR, node, NULL));
    ninep_write_string(call.request, bytes_of_string(name));
    TRY(call_send(&call));
    struct bytes value = read_bytes(call.reply, read_u32(call.reply));
    TRY(exchange_check_reply(&call.exchange));
    if (!*name && node->staled_at <= call.stalings)
        node->xattrs = value.length ? XATTRS_SOME : XATTRS_NONE;
    return span_copy(to, value) == value.length ? (int64_t)value.length : -ERANGE;
}

static bool has_no_xattrs(struct node *node)
{
    events_drain(node_gofer(node));
    return node->xattrs == XATTRS_NONE && hears_changes(node);
}

int64_t gofer_list_xattrs(struct inode *inode, struct span to)
{
    return has_no_xattrs(node_of(inode)) ? 0 : ask_for_xattr(node_of(inode), "", to);
}

/* Most files have none, and one look at the list then answers for every name. */
int64_t gofer_get_xattr(struct inode *inode, const char *name, struct span to)
{
    struct node *node = node_of(inode);
    if (has_no_xattrs(node))
        return -ENODATA;
    if (node->xattrs == XATTRS_UNKNOWN && ask_for_xattr(node, "", (struct span){0}) == 0)
        return -ENODATA;
    return ask_for_xattr(node, name, to);
}

/* A NULL `value` removes it. */
static int change_xattr(struct node *node, const char *name, const struct bytes *value, int flags)
{
    SCOPED_OWN_CHANGE(node);
    SCOPED_CALL(call);
    TRY(call_begin(&call, value ? NINEP_X_SETXATTR : NINEP_X_REMOVEXATTR, node, NULL));
    ninep_write_string(call.request, bytes_of_string(name));
    if (value) {
        write_u32(call.request, (uint32_t)flags);
        write_u32(call.request, (uint32_t)value->length);
        write_bytes(call.request, *value);
    }
    node->is_plainly_ours = false;
    TRY(call_send(&call));
    node->xattrs = XATTRS_UNKNOWN;
    node_mark_stale(node);
    return 0;
}

int gofer_set_xattr(struct inode *inode, const char *name, struct bytes value, int flags)
{
    return change_xattr(node_of(inode), name, &value, flags);
}

int gofer_remove_xattr(struct inode *inode, const char *name)
{
    return change_xattr(node_of(inode), name, NULL, 0);
}
