/* Connecting to a Gofer, and its exports as filesystems. */
#include "sentry/fs/gofer/gofer.h"

#include <stdio.h>

#include "sentry/fs/gofer/call.h"
#include "sentry/fs/gofer/events.h"
#include "sentry/fs/gofer/image.h"
#include "sentry/fs/gofer/operations.h"
#include "sentry/fs/gofer/quota.h"

enum {
    IDLE_LEAST = 2 * NINEP_DONATIONS,
    DESCRIPTORS_PER_IDLE = 4, /* so that open files have at least half of the Gofer's */
    UNUSED_NAMES_MOST = 65536,
    BUDGET_PER_NAME = 8192, /* a name and its node take about an eighth of this */
    NAMES_SHED_PER_WALK = 64,
    NINEP_MAGIC = 0x01021997,
};

static int negotiate(struct gofer *gofer)
{
    SCOPED_EXCHANGE(exchange);
    exchange_begin(&exchange, gofer->connection);
    exchange_add(&exchange, NINEP_NEGOTIATE);
    write_u32(&exchange.requests, NINEP_MESSAGE_BYTES);
    ninep_write_string(&exchange.requests, bytes_of_string(NINEP_VERSION_EXTENDED));
    exchange_add(&exchange, NINEP_X_ALLOWANCE);
    write_u64(&exchange.requests, 0);
    exchange_add(&exchange, NINEP_X_EVENTS);
    TRY(exchange_send(&exchange));
    TRY(exchange_take_reply(&exchange, NINEP_NEGOTIATE));
    if (read_u32(&exchange.reply) != NINEP_MESSAGE_BYTES ||
        !bytes_equal_string(ninep_read_string(&exchange.reply), NINEP_VERSION_EXTENDED))
        return -EPROTONOSUPPORT;
    TRY(exchange_take_reply(&exchange, NINEP_X_ALLOWANCE));
    gofer->allowance = read_u64(&exchange.reply);
    if (exchange_take_reply(&exchange, NINEP_X_EVENTS) == 0)
        gofer->events = exchange_take_donation(&exchange);
    return 0;
}

int gofer_connect(const struct gofer_options *options, struct gofer **gofer)
{
    struct connection *connection = NULL;
    TRY(connection_create(options, &connection));
    OWNED(gofer) made = NEW(struct gofer);
    if (!made) {
        connection_put(connection);
        return -ENOMEM;
    }
    made->references = REFCOUNT_ONE;
    made->connection = connection;
    made->idle_limit =
        MAX(MIN(options->descriptor_limit / DESCRIPTORS_PER_IDLE, (uint64_t)NINEP_CACHED_FIDS),
            (uint64_t)IDLE_LEAST);
    TRY(negotiate(made));
    *gofer = MOVE(made);
    return 0;
}

void gofer_put(struct gofer *gofer)
{
    if (!refcount_drop(&gofer->references))
        return;
    watch_stop(&gofer->events_watch);
    drop_descriptor(&gofer->events);
    gofer->connection->lost = NULL;
    connection_put(gofer->connection);
    heap_free(gofer);
}

int gofer_memory_file(struct gofer *gofer, struct host_file **writable, struct host_file **readable)
{
    SCOPED_EXCHANGE(exchange);
    exchange_begin(&exchange, gofer->connection);
    exchange_add(&exchange, NINEP_X_MEMORY);
    TRY(exchange_send(&exchange));
    TRY(exchange_take_reply(&exchange, NINEP_X_MEMORY));
    OWNED(host_file) first = exchange_take_donation(&exchange);
    OWNED(host_file) second = exchange_take_donation(&exchange);
    if (!first || !second)
        return -ENFILE;
    *writable = MOVE(first);
    *readable = MOVE(second);
    return 0;
}

static int measure_stub(struct gofer *gofer, int stub, struct ninep_residence *residence)
{
    SCOPED_EXCHANGE(exchange);
    exchange_begin(&exchange, gofer->connection);
    exchange_add(&exchange, NINEP_X_RESIDENCE);
    write_u32(&exchange.requests, (uint32_t)stub);
    TRY(exchange_send(&exchange));
    TRY(exchange_take_reply(&exchange, NINEP_X_RESIDENCE));
    read_into(&exchange.reply, SPAN_OF(*residence));
    return exchange_check_reply(&exchange);
}

static int find_present(struct gofer *gofer, int stub, uaddr start, struct span pages)
{
    SCOPED_EXCHANGE(exchange);
    exchange_begin(&exchange, gofer->connection);
    exchange_add(&exchange, NINEP_X_PRESENT);
    write_u32(&exchange.requests, (uint32_t)stub);
    write_u64(&exchange.requests, start.va);
    write_u32(&exchange.requests, (uint32_t)pages.length);
    TRY(exchange_send(&exchange));
    TRY(exchange_take_reply(&exchange, NINEP_X_PRESENT));
    read_into(&exchange.reply, pages);
    return exchange_check_reply(&exchange);
}

static int find_own_pages(struct gofer *gofer, int stub, struct urange within,
                          struct own_pages *found)
{
    SCOPED_EXCHANGE(exchange);
    exchange_begin(&exchange, gofer->connection);
    exchange_add(&exchange, NINEP_X_OWN_PAGES);
    write_u32(&exchange.requests, (uint32_t)stub);
    write_bytes(&exchange.requests, BYTES_OF(within));
    TRY(exchange_send(&exchange));
    TRY(exchange_take_reply(&exchange, NINEP_X_OWN_PAGES));
    found->covered = (struct urange){within.start, read_u64(&exchange.reply)};
    found->count = MIN(exchange.reply.rest.length / sizeof(within), ARRAY_LENGTH(found->runs));
    read_into(&exchange.reply, span_make(found->runs, found->count * sizeof(within)));
    return exchange_check_reply(&exchange);
}

const struct residence_source gofer_residence_source = {measure_stub, find_present, find_own_pages};

static int64_t read_link(struct inode *inode, struct span to)
{
    return (int64_t)span_copy(to, bytes_of_string(node_of(inode)->target));
}

static int watch(struct inode *inode)
{
    struct node *node = node_of(inode);
    TRY(events_listen(node_gofer(node)));
    return node_is_watched(node) ? 0 : node_describe_again(node, NINEP_LOOKUP_WATCH);
}

const struct inode_ops gofer_inode_ops = {
    .kind = &gofer_node_kind,
    .lookup = gofer_lookup,
    .create = gofer_create,
    .create_unnamed = gofer_create_unnamed,
    .link = gofer_link,
    .remove = gofer_remove,
    .rename = gofer_rename,
    .read_link = read_link,
    .open = gofer_open,
    .refresh = gofer_refresh,
    .change = gofer_change,
    .get_xattr = gofer_get_xattr,
    .list_xattrs = gofer_list_xattrs,
    .set_xattr = gofer_set_xattr,
    .remove_xattr = gofer_remove_xattr,
    .watch = watch,
    .release = node_release,
};

static struct share *share_of(struct filesystem *filesystem)
{
    return CONTAINER_OF(filesystem, struct share, filesystem);
}

static bool memory_is_short(void)
{
    const struct budget *budget = budget_current();
    return budget && budget_room(budget) < budget->limit / 8;
}

/* No lookup refreshes the root, whose mode a walk is about to test. */
static void synchronize(struct filesystem *filesystem)
{
    struct share *share = share_of(filesystem);
    share->gofer->walks++;
    events_drain(share->gofer);
    for (int left = memory_is_short() ? NAMES_SHED_PER_WALK : 0; left > 0; left--)
        filesystem_shed_name(filesystem);
    struct node *root = share->root;
    if (root && inode_is_directory(&root->inode) && (root->stale || !node_is_watched(root)))
        (void)node_describe_again(root, 0);
}

static bool trusts(struct inode *directory, struct inode *inode)
{
    if (!node_is_watched(node_of(directory)))
        return false;
    if (!inode)
        return true;
    struct node *node = node_of(inode);
    if (inode_is_directory(inode))
        return node_is_watched(node) && !node->stale;
    /* An overlay copies up only the link that was used, so the fid must be for this very name. */
    return !node->came_linked || inode->names.length == 1 || node_share(node)->is_volume;
}

static int usage(struct filesystem *filesystem, struct filesystem_usage *usage)
{
    if (!share_of(filesystem)->root)
        return -EIO;
    SCOPED_CALL(call);
    TRY(call_begin(&call, NINEP_STATFS, share_of(filesystem)->root, NULL));
    TRY(call_send(&call));
    struct ninep_statfs host;
    read_into(call.reply, SPAN_OF(host));
    *usage = (struct filesystem_usage){
        .block_size = host.block_size,
        .blocks = host.blocks,
        .free_blocks = host.blocks_free,
        .available_blocks = host.blocks_available,
        .inodes = host.files,
        .free_inodes = host.files_free,
    };
    return exchange_check_reply(&call.exchange);
}

static int sync_share(struct filesystem *filesystem)
{
    if (!share_of(filesystem)->root)
        return 0;
    SCOPED_CALL(call);
    TRY(call_begin(&call, NINEP_X_SYNC, share_of(filesystem)->root, NULL));
    return call_send(&call);
}

static void release_share(struct filesystem *filesystem)
{
    struct share *share = share_of(filesystem);
    list_remove(&share->link);
    gofer_put(share->gofer);
    heap_free(share);
}

static const struct filesystem_ops share_ops = {
    .name = "9p",
    .magic = NINEP_MAGIC,
    .synchronize = synchronize,
    .trusts = trusts,
    .usage = usage,
    .sync = sync_share,
    .release = release_share,
};

static int attach(struct share *share, uint32_t number, struct inode **root)
{
    OWNED(fid) fid = fid_create(share->gofer->connection);
    if (!fid)
        return -ENOMEM;
    char tree[16];
    (void)snprintf(tree, sizeof(tree), "%u", number);
    SCOPED_EXCHANGE(exchange);
    exchange_begin(&exchange, share->gofer->connection);
    exchange_add(&exchange, NINEP_ATTACH);
    write_u32(&exchange.requests, fid->number);
    write_u32(&exchange.requests, NINEP_NO_FID);
    ninep_write_string(&exchange.requests, (struct bytes){0});
    ninep_write_string(&exchange.requests, bytes_of_string(tree));
    write_u32(&exchange.requests, NINEP_NO_ID);
    exchange_add(&exchange, NINEP_X_LOOKUP);
    write_u32(&exchange.requests, fid->number);
    write_u32(&exchange.requests, NINEP_NO_FID);
    ninep_write_string(&exchange.requests, (struct bytes){0});
    write_u32(&exchange.requests, 0);
    TRY(exchange_send(&exchange));
    TRY(exchange_take_reply(&exchange, NINEP_ATTACH));
    fid->bound = true;
    TRY(exchange_take_reply(&exchange, NINEP_X_LOOKUP));
    struct description description = description_read(&exchange.reply);
    TRY(exchange_check_reply(&exchange));

    share->host_device = description.stat.device;
    TRY(node_obtain(share, &description, root));
    share->root = node_of(*root);
    node_set_fid(share->root, fid);
    if (description.watch)
        events_begin_watch(share->root, description.watch);
    return 0;
}

uint32_t gofer_export_number(const struct gofer *gofer, struct filesystem *filesystem)
{
    return filesystem->ops == &share_ops && share_of(filesystem)->gofer == gofer
               ? share_of(filesystem)->export_number
               : 0;
}

int gofer_pay_for_name(struct filesystem *filesystem)
{
    return quota_pay(share_of(filesystem)->gofer, NINEP_QUOTA_BLOCK);
}

int gofer_filesystem_create(struct gofer *gofer, struct vfs *vfs, uint32_t export_number,
                            struct filesystem **filesystem)
{
    struct share *made = NEW(struct share);
    if (!made)
        return -ENOMEM;
    filesystem_init(&made->filesystem, vfs, &share_ops);
    OWNED(filesystem) owner = &made->filesystem;
    uint64_t memory = budget_current() ? budget_current()->limit : UINT64_MAX;
    made->filesystem.unused_limit = MIN(memory / BUDGET_PER_NAME, (uint64_t)UNUSED_NAMES_MOST);
    refcount_take(&gofer->references);
    made->gofer = gofer;
    made->export_number = export_number;
    made->is_volume = export_number != 0;
    list_append(&gofer->shares, &made->link);

    OWNED(inode) root = NULL;
    TRY(attach(made, export_number, &root));
    TRY(filesystem_set_root(owner, root));
    *filesystem = MOVE(owner);
    return 0;
}
