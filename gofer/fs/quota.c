/* The disk-write quota. What goes through donated descriptors, the client pays for in advance. */
#include "gofer/fs/server.h"

/* A spare amount saves round trips, and is small enough not to starve the Gofer's own charges. */
enum { SPARE_MAX = 4 * 1024 * 1024, SPARE_SHARE = 16 };

/* Takes `least`, with something to spare if that is wanted. Gives what it took. */
static int64_t take(struct quota *quota, uint64_t least, bool with_spare)
{
    HOLD(&quota->lock);
    uint64_t left = quota->limit - quota->used;
    if (least > left)
        return -EDQUOT;
    uint64_t spare = with_spare ? MIN((left - least) / SPARE_SHARE, (uint64_t)SPARE_MAX) : 0;
    quota->used += least + spare;
    return (int64_t)(least + spare);
}

static uint64_t cost_of(const struct request *request, uint8_t type)
{
    switch (type) {
    case NINEP_CREATE:
    case NINEP_SYMLINK:
    case NINEP_MKNOD:
    case NINEP_MKDIR:
    case NINEP_LINK:
    case NINEP_X_MAKE:
    case NINEP_X_LINK:
        return NINEP_QUOTA_BLOCK;
    case NINEP_WRITE:
    case NINEP_XATTRCREATE:
    case NINEP_X_SETXATTR:
        return NINEP_QUOTA_BLOCK + request->body.rest.length;
    case NINEP_RENAME:
    case NINEP_RENAMEAT:
    case NINEP_X_RENAME: /* ext4 never shrinks a directory, and may leave its blocks half full */
        return 2 * request->body.rest.length;
    default:
        return 0;
    }
}

int quota_admit(struct request *request, uint8_t type)
{
    struct quota *quota = &request->server->quota;
    return quota->limit ? (int)MIN(take(quota, cost_of(request, type), false), (int64_t)0) : 0;
}

int serve_allowance(struct request *request)
{
    uint64_t least = read_u64(&request->body);
    TRY(request_parsed(request));
    struct quota *quota = &request->server->quota;
    write_u64(&request->reply,
              quota->limit ? (uint64_t)TRY(take(quota, least, true)) : NINEP_NO_QUOTA);
    return 0;
}
