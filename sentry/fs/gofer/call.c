#include "sentry/fs/gofer/call.h"

#include "sentry/fs/gofer/events.h"

static struct node *directory_of(struct node *node)
{
    const struct dentry *name = node_best_name(node);
    return name ? node_of(name->parent->inode) : NULL;
}

/* The node's directory must have a fid if the node has none. */
static int operand_prepare(struct operand *operand, struct node *node)
{
    operand->node = node;
    if (node->fid) {
        operand->fid = fid_hold(node->fid);
        node_touch(node);
        return 0;
    }
    const struct dentry *name = node_best_name(node);
    struct node *directory = node_of(name->parent->inode);
    operand->directory = fid_hold(directory->fid);
    node_touch(directory);
    span_copy_string(SPAN_OF(operand->name), name->name);
    operand->fid = fid_create(node_gofer(node)->connection);
    return operand->fid ? 0 : -ENOMEM;
}

static void operand_ask(const struct operand *operand, struct exchange *exchange)
{
    if (!operand->directory)
        return;
    exchange_add(exchange, NINEP_X_REFIND);
    write_u32(&exchange->requests, operand->directory->number);
    write_u32(&exchange->requests, operand->fid->number);
    ninep_write_string(&exchange->requests, bytes_of_string(operand->name));
    write_u64(&exchange->requests, operand->node->host_device);
    write_u64(&exchange->requests, operand->node->host_inode);
}

static int operand_hear(struct operand *operand, struct exchange *exchange)
{
    if (!operand->directory)
        return 0;
    int result = exchange_take_reply(exchange, NINEP_X_REFIND);
    if (result < 0)
        return result == -ESTALE ? -ENOENT : result;
    operand->fid->bound = true;
    node_set_fid(operand->node, operand->fid);
    return 0;
}

static void operand_end(struct operand *operand)
{
    if (operand->fid)
        fid_release(MOVE(operand->fid));
    if (operand->directory)
        fid_release(MOVE(operand->directory));
}

/* Takes a round trip of its own. */
static int refind(struct node *node)
{
    OWNED(inode) held = inode_take(&node->inode);
    SCOPED_CALL(call);
    TRY(operand_prepare(&call.first, node));
    exchange_begin(&call.exchange, node_gofer(node)->connection);
    operand_ask(&call.first, &call.exchange);
    TRY(exchange_send(&call.exchange));
    return operand_hear(&call.first, &call.exchange);
}

/* Returns once the node or its directory has a fid. May block. */
static int bring_within_reach(struct node *node)
{
    while (!node->fid) {
        struct node *highest = node;
        struct node *directory;
        /* Renames on the host that we have not heard of can make the names lead in a circle. */
        size_t steps = node_share(node)->all_nodes.length;
        for (; (directory = directory_of(highest)) && !directory->fid && steps > 0; steps--)
            highest = directory;
        if (!directory || !directory->fid)
            return -ENOENT;
        if (highest == node)
            break;
        TRY(refind(highest));
    }
    return 0;
}

int call_begin(struct call *call, enum ninep_type type, struct node *first, struct node *second)
{
    TRY(bring_within_reach(first));
    TRY(operand_prepare(&call->first, first));
    if (second) {
        TRY(bring_within_reach(second));
        TRY(operand_prepare(&call->second, second));
    }
    struct gofer *gofer = node_gofer(first);
    exchange_begin(&call->exchange, gofer->connection);
    call->request = &call->exchange.requests;
    call->reply = &call->exchange.reply;
    call->type = type;
    call->walks = gofer->walks;
    call->stalings = gofer->stalings;
    call->stray_events = gofer->stray_events;
    operand_ask(&call->first, &call->exchange);
    operand_ask(&call->second, &call->exchange);
    exchange_add(&call->exchange, type);
    write_u32(call->request, call->first.fid->number);
    return 0;
}

int call_add_new_fid(struct call *call)
{
    call->new_fid = fid_create(node_gofer(call->first.node)->connection);
    if (!call->new_fid)
        return -ENOMEM;
    write_u32(call->request, call->new_fid->number);
    return 0;
}

int call_send(struct call *call)
{
    TRY(exchange_send(&call->exchange));
    int first = operand_hear(&call->first, &call->exchange);
    int second = operand_hear(&call->second, &call->exchange);
    TRY(first);
    TRY(second);
    TRY(exchange_take_reply(&call->exchange, call->type));
    if (call->new_fid)
        call->new_fid->bound = true;
    return 0;
}

void call_end(struct call *call)
{
    exchange_end(&call->exchange);
    operand_end(&call->first);
    operand_end(&call->second);
    if (call->new_fid)
        fid_release(MOVE(call->new_fid));
}

void call_date_attributes(const struct call *call, struct node *node)
{
    node->stale = node->staled_at > call->stalings;
    node->owner_in_doubt &= node->stale;
    node->read_in = call->walks;
}

int call_read_stat(struct call *call, const struct operand *operand)
{
    struct ninep_stat stat;
    read_into(call->reply, SPAN_OF(stat));
    TRY(exchange_check_reply(&call->exchange));
    node_store(operand->node, &stat);
    call_date_attributes(call, operand->node);
    return 0;
}

/* An event that came before the reply was lost, and it may have been the end of the watch. */
static void accept_watch(const struct call *call, struct node *node, uint32_t watch)
{
    bool known = node_is_watched(node) && node->watch_link.key == watch;
    if (watch && !known && node_gofer(node)->stray_events == call->stray_events)
        events_begin_watch(node, watch);
}

int call_read_node(struct call *call, struct inode **inode)
{
    struct description description = description_read(call->reply);
    TRY(exchange_check_reply(&call->exchange));
    TRY(node_obtain(node_share(call->first.node), &description, inode));
    struct node *node = node_of(*inode);
    call_date_attributes(call, node);
    node_set_fid(node, call->new_fid);
    accept_watch(call, node, description.watch);
    return 0;
}

int node_describe_again(struct node *node, uint32_t flags)
{
    SCOPED_CALL(call);
    TRY(call_begin(&call, NINEP_X_LOOKUP, node, NULL));
    write_u32(call.request, NINEP_NO_FID);
    ninep_write_string(call.request, (struct bytes){0});
    write_u32(call.request, flags);
    TRY(call_send(&call));
    struct description description = description_read(call.reply);
    TRY(exchange_check_reply(&call.exchange));
    node_store(node, &description.stat);
    call_date_attributes(&call, node);
    accept_watch(&call, node, description.watch);
    OWNED(host_file) reader = exchange_take_donation(&call.exchange);
    if (reader)
        node_keep_reader(node, reader);
    return 0;
}

int node_open_on_host(struct node *node, uint32_t access, struct host_file **host)
{
    SCOPED_CALL(call);
    TRY(call_begin(&call, NINEP_X_DONATE, node, NULL));
    write_u32(call.request, access);
    TRY(call_send(&call));
    TRY(call_read_stat(&call, &call.first));
    *host = exchange_take_donation(&call.exchange);
    return *host ? 0 : -ENFILE;
}
