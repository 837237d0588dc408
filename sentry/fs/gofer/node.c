#include "sentry/fs/gofer/node.h"

#include <sys/sysmacros.h>

#include "sentry/fs/gofer/entries.h"
#include "sentry/fs/gofer/events.h"
#include "sentry/vfs/twin.h"

struct description description_read(struct reader *reply)
{
    struct description description;
    read_into(reply, SPAN_OF(description.stat));
    description.watch = read_u32(reply);
    description.target = ninep_read_string(reply);
    return description;
}

/* A share shows one device number, though it may span several of the host's. */
uint64_t share_number(const struct share *share, uint64_t host_device, uint64_t host_inode)
{
    const uint64_t spreader = UINT64_C(0x9e3779b97f4a7c15);
    const uint64_t high_bits = UINT64_C(0x7fff) << 48;
    return host_inode ^ (((host_device ^ share->host_device) * spreader) & high_bits);
}

static uint64_t identity_hash(uint64_t host_device, uint64_t host_inode)
{
    return table_hash(host_device, BYTES_OF(host_inode));
}

static struct node *find_node(struct share *share, const struct ninep_stat *stat)
{
    uint64_t hash = identity_hash(stat->device, stat->inode);
    TABLE_FOR_EACH_MATCH (struct node, node, &share->nodes, hash, identity_link) {
        if (node->host_device == stat->device && node->host_inode == stat->inode)
            return node;
    }
    return NULL;
}

void node_forget_identity(struct node *node)
{
    if (node->has_identity)
        table_remove(&node_share(node)->nodes, &node->identity_link);
    node->has_identity = false;
    twin_forget_host(&node->inode);
}

static void set_identity(struct node *node, const struct ninep_stat *stat)
{
    struct share *share = node_share(node);
    struct node *former = find_node(share, stat);
    if (former)
        node_forget_identity(former);
    node_forget_identity(node);
    node->host_device = stat->device;
    node->host_inode = stat->inode;
    node->has_identity = true;
    if (share->is_volume) {
        node->inode.twin.host.device = stat->device;
        node->inode.twin.host.number = stat->inode;
    }
    node->inode.attributes.number = share_number(share, stat->device, stat->inode);
    table_insert(&share->nodes, &node->identity_link, identity_hash(stat->device, stat->inode));
}

static struct linux_timespec time_from_wire(struct ninep_time time)
{
    return (struct linux_timespec){time.seconds, time.nanoseconds};
}

void node_store(struct node *node, const struct ninep_stat *stat)
{
    /* An overlay has copied the file up, which parts it from its other links. */
    if (stat->device != node->host_device || stat->inode != node->host_inode) {
        set_identity(node, stat);
        node->came_linked = false;
        invalidate_filesystem(node->inode.filesystem);
    }
    struct attributes *attributes = &node->inode.attributes;
    if (stat->changed.seconds != attributes->changed.seconds ||
        stat->changed.nanoseconds != attributes->changed.nanoseconds) {
        node->xattrs = XATTRS_UNKNOWN;
        node->was_read = false;
    }
    *attributes = (struct attributes){
        .mode = (attributes->mode & S_IFMT) | (stat->mode & ALLPERMS),
        .links = stat->links,
        .user = stat->user,
        .group = stat->group,
        .device = device_make(major(stat->special_device), minor(stat->special_device)),
        .number = attributes->number,
        .size = (int64_t)(stat->size & INT64_MAX),
        .blocks = stat->blocks,
        .accessed = time_from_wire(stat->accessed),
        .modified = time_from_wire(stat->modified),
        .changed = time_from_wire(stat->changed),
        .born = time_from_wire(stat->born),
    };
    node->stale = false;
    node->read_in = node_gofer(node)->walks;
}

void node_mark_stale(struct node *node)
{
    node->stale = true;
    node->staled_at = ++node_gofer(node)->stalings;
}

/* The host reuses the numbers of deleted files. A fid would have kept this one in use. */
static bool could_be(const struct node *node, const struct description *description)
{
    if ((node->inode.attributes.mode ^ description->stat.mode) & S_IFMT)
        return false;
    return !node->inode.removed &&
           (!node->target || bytes_equal_string(description->target, node->target));
}

static struct node *create_node(struct share *share, const struct description *description)
{
    bool is_symlink = S_ISLNK(description->stat.mode);
    AUTO_FREE char *target = is_symlink ? heap_string(description->target) : NULL;
    struct node *node = is_symlink && !target ? NULL : NEW(struct node);
    if (!node)
        return NULL;
    inode_init(&node->inode, &share->filesystem, &gofer_inode_ops, description->stat.mode, 0);
    node->target = MOVE(target);
    node->came_linked = !S_ISDIR(description->stat.mode) && description->stat.links > 1;
    list_append(&share->all_nodes, &node->share_link);
    set_identity(node, &description->stat);
    return node;
}

int node_obtain(struct share *share, const struct description *description, struct inode **inode)
{
    struct node *node = find_node(share, &description->stat);
    if (node && could_be(node, description))
        inode_take(&node->inode);
    else if (!(node = create_node(share, description)))
        return -ENOMEM;
    node_store(node, &description->stat);
    *inode = &node->inode;
    return 0;
}

void drop_descriptor(struct host_file **descriptor)
{
    if (*descriptor)
        host_file_put(MOVE(*descriptor));
}

static void drop_handles(struct node *node)
{
    /* A directory that is read out of order, and is too large to keep open, stops opening ahead. */
    const struct dentry *name = node->opened_ahead ? node_best_name(node) : NULL;
    if (name)
        node_of(name->parent->inode)->cold_opens = 0;
    node->opened_ahead = false;
    list_remove(&node->idle_link);
    drop_descriptor(&node->reader);
    drop_descriptor(&node->created);
    if (node->inode.attributes.links == 0)
        node_forget_identity(node);
    if (node->fid)
        fid_release(MOVE(node->fid));
}

void node_release(struct inode *inode)
{
    struct node *node = node_of(inode);
    if (node_share(node)->root == node)
        node_share(node)->root = NULL;
    events_end_watch(node);
    drop_handles(node);
    node_forget_identity(node);
    twin_release(inode);
    list_remove(&node->share_link);
    entries_clear(&node->entries);
    heap_free(node->target);
    heap_free(node);
}

const struct dentry *node_best_name(struct node *node)
{
    const struct dentry *best = NULL;
    LIST_FOR_EACH (struct dentry, dentry, &node->inode.names, inode_link) {
        if (!dentry->hashed || !dentry->parent)
            continue;
        if (dentry->generation == node->inode.filesystem->generation)
            return dentry;
        best = dentry;
    }
    return best;
}

bool node_in_watched_directory(struct node *node)
{
    const struct dentry *name = node_best_name(node);
    return name && node_is_watched(node_of(name->parent->inode));
}

/* Directories have a list of their own, so that a stream of files does not cost them their fids. */
void node_touch(struct node *node)
{
    struct gofer *gofer = node_gofer(node);
    list_remove(&node->idle_link);
    if (!list_is_empty(&node->openings) || node == node_share(node)->root)
        return;
    struct list *idle =
        inode_is_directory(&node->inode) ? &gofer->idle_directories : &gofer->idle_files;
    list_append(idle, &node->idle_link);
    if (idle->length > gofer->idle_limit)
        drop_handles(LIST_FRONT(idle, struct node, idle_link));
}

void node_set_fid(struct node *node, struct fid *fid)
{
    OWNED(fid) former = node->fid;
    node->fid = fid_hold(fid);
    node_touch(node);
}

void node_keep_reader(struct node *node, struct host_file *reader)
{
    if (!node->reader)
        node->reader = host_file_take(reader);
    node_touch(node);
}
