/*
 * Opening ahead. Whoever opens several files of a directory usually wants the rest too, so one
 * round trip then also opens some of the cached names that follow.
 */
#include "sentry/fs/gofer/call.h"
#include "sentry/fs/gofer/operations.h"

enum { COLD_OPENS_ALONE = 2, SIBLINGS_SEARCHED = 4 * NINEP_DONATIONS };

struct batch {
    size_t count;
    struct inode *inodes[NINEP_DONATIONS];
    struct fid *fids[NINEP_DONATIONS]; /* NULL where the node has one */
};

static void batch_end(struct batch *batch)
{
    for (size_t index = 0; index < batch->count; index++) {
        if (batch->fids[index])
            fid_release(batch->fids[index]);
        inode_put(batch->inodes[index]);
    }
}

static void batch_add(struct batch *batch, const struct dentry *name, struct writer *request)
{
    struct node *node = node_of(name->inode);
    if (!node || !inode_is_regular(&node->inode) || node->reader ||
        !list_is_empty(&node->openings) || (node->came_linked && node->inode.names.length > 1))
        return;
    struct fid *fid = node->fid ? NULL : fid_create(node_gofer(node)->connection);
    if (!fid && !node->fid)
        return;
    batch->fids[batch->count] = fid;
    batch->inodes[batch->count++] = inode_take(&node->inode);
    write_u32(request, fid ? fid->number : NINEP_NO_FID);
    ninep_write_string(request, name->name);
    write_u64(request, node->host_device);
    write_u64(request, node->host_inode);
}

static void batch_fill(struct batch *batch, const struct dentry *name, size_t wanted,
                       struct writer *request)
{
    const struct list *siblings = &name->parent->children;
    size_t searched = MIN(siblings->length, (size_t)SIBLINGS_SEARCHED);
    for (; searched > 0 && batch->count < wanted; searched--) {
        batch_add(batch, name, request);
        name = LINK_OWNER(name->sibling_link.next ?: siblings->first, struct dentry, sibling_link);
    }
}

static int batch_accept(struct batch *batch, struct call *call)
{
    for (size_t index = 0; index < batch->count; index++) {
        struct node *node = node_of(batch->inodes[index]);
        if (!read_u8(call->reply))
            continue;
        TRY(call_read_stat(call, &(struct operand){.node = node}));
        if (batch->fids[index]) {
            batch->fids[index]->bound = true;
            node_set_fid(node, batch->fids[index]);
        }
        OWNED(host_file) reader = exchange_take_donation(&call->exchange);
        if (reader && node->fid) {
            node->opened_ahead = true;
            node_keep_reader(node, reader);
        }
    }
    return 0;
}

static int ask_for_readers(struct node *directory, struct node *first, size_t wanted)
{
    __attribute__((cleanup(batch_end))) struct batch batch = {0};
    SCOPED_CALL(call);
    TRY(call_begin(&call, NINEP_X_READERS, directory, NULL));
    const struct dentry *name = node_best_name(first);
    if (name && name->parent->inode == &directory->inode)
        batch_fill(&batch, name, wanted, call.request);
    TRY(call_send(&call));
    return batch_accept(&batch, &call);
}

bool node_open_with_siblings(struct node *node)
{
    const struct dentry *name = node_best_name(node);
    if (!name || node->reader || !inode_is_regular(&node->inode))
        return false;
    OWNED(inode) held = inode_take(name->parent->inode);
    struct node *directory = node_of(held);
    if (!node_is_watched(directory) || ++directory->cold_opens <= COLD_OPENS_ALONE)
        return false;
    size_t wanted = MIN(2 * directory->cold_opens, (uint64_t)NINEP_DONATIONS);
    return ask_for_readers(directory, node, wanted) == 0 && node->reader;
}
