#include "sentry/fs/gofer/quota.h"

#include "sentry/fs/gofer/operations.h"
#include "sentry/vfs/twin.h"

/* In place of a position: the last write was an append, and the size has not been set since. */
#define AT_END UINT64_MAX

static bool has_quota(const struct gofer *gofer)
{
    return gofer->allowance != NINEP_NO_QUOTA;
}

static int draw(struct gofer *gofer, uint64_t least)
{
    SCOPED_EXCHANGE(exchange);
    exchange_begin(&exchange, gofer->connection);
    exchange_add(&exchange, NINEP_X_ALLOWANCE);
    write_u64(&exchange.requests, least);
    TRY(exchange_send(&exchange));
    TRY(exchange_take_reply(&exchange, NINEP_X_ALLOWANCE));
    uint64_t given = read_u64(&exchange.reply);
    exchange.reply.failed |= given < least; /* asking again would never end */
    gofer->allowance += given;
    return exchange_check_reply(&exchange);
}

int quota_pay(struct gofer *gofer, uint64_t bytes)
{
    if (!has_quota(gofer))
        return 0;
    while (gofer->allowance < bytes)
        TRY(draw(gofer, bytes - gofer->allowance));
    gofer->allowance -= bytes;
    return 0;
}

/* A file has one account, through however many mounts it is written. */
static struct node *account_of(struct node *node)
{
    return node_of(inode_original(&node->inode));
}

/* A byte here and a byte there would take a block each. */
int quota_pay_write(struct node *node, int64_t position, size_t length, bool appends)
{
    if (!has_quota(node_gofer(node)))
        return 0;
    struct node *account = account_of(node);
    uint64_t start = (uint64_t)position;
    uint64_t end = start + length;
    uint64_t blocks = (end - 1) / NINEP_QUOTA_BLOCK - start / NINEP_QUOTA_BLOCK + 1;
    uint64_t apart = appends ? length + NINEP_QUOTA_BLOCK : blocks * NINEP_QUOTA_BLOCK;
    bool continues = account->written_to == (appends ? AT_END : start);
    TRY(quota_pay(node_gofer(node), continues ? length : apart));
    account->written_to = appends ? AT_END : end;
    return appends ? 0 : quota_pay_size(node, end);
}

/* An append after a hole begins a block, however short it is. */
int quota_pay_resize(struct node *node, uint64_t size)
{
    if (has_quota(node_gofer(node)))
        account_of(node)->written_to = 0;
    return quota_pay_size(node, size);
}

/* The host may not yet show a size that was asked for while the file was not mapped. */
int quota_pay_mapping(struct node *node)
{
    if (!has_quota(node_gofer(node)))
        return 0;
    struct node *account = account_of(node);
    account->was_mapped = true;
    TRY(gofer_refresh(&node->inode));
    return quota_pay_size(node, MAX((uint64_t)node->inode.attributes.size, account->unpaid_size));
}

int quota_pay_size(struct node *node, uint64_t size)
{
    if (!has_quota(node_gofer(node)))
        return 0;
    struct node *account = account_of(node);
    if (!account->was_mapped)
        account->unpaid_size = MAX(account->unpaid_size, size);
    if (!account->was_mapped || size <= account->paid_size)
        return 0;
    TRY(quota_pay(node_gofer(node), size - account->paid_size));
    account->paid_size = MAX(account->paid_size, size);
    return 0;
}
