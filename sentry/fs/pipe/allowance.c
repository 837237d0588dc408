#include "sentry/fs/pipe/allowance.h"

#include "sentry/fs/pipe/pipe.h"

/* Two pages, so that a writer is not left waiting while any of the first is unread. */
enum { SMALL_CAPACITY = 2 * PAGE_BYTES };

struct pipe_user {
    struct tree *users;
    struct tree_link link; /* by real user */
    uint64_t bytes;
};

static bool may_add(const struct pipe_user *user, size_t bytes)
{
    return user->bytes + bytes <= PIPE_USER_PAGES_SOFT * PAGE_BYTES ||
           caller_capable(CAP_SYS_RESOURCE) || caller_capable(CAP_SYS_ADMIN);
}

static void set_bytes(struct allowance *allowance, size_t bytes)
{
    allowance->user->bytes = allowance->user->bytes - allowance->bytes + bytes;
    allowance->bytes = bytes;
}

static int join_user(struct allowance *allowance, struct vfs *vfs, uint32_t id)
{
    struct pipe_user *user = TREE_FIND(&vfs->pipe_users, id, struct pipe_user, link);
    if (!user) {
        user = NEW(struct pipe_user);
        if (!user)
            return -ENOMEM;
        user->users = &vfs->pipe_users;
        tree_insert(user->users, &user->link, id);
    }
    allowance->user = user;
    return 0;
}

int allowance_claim(struct allowance *allowance, struct vfs *vfs)
{
    TRY(join_user(allowance, vfs, credentials_current()->user.real));
    bool has_room = may_add(allowance->user, PIPE_DEFAULT_CAPACITY);
    set_bytes(allowance, has_room ? PIPE_DEFAULT_CAPACITY : SMALL_CAPACITY);
    return 0;
}

int allowance_change(struct allowance *allowance, size_t bytes)
{
    if (bytes > allowance->bytes) {
        bool too_large = bytes > PIPE_UNPRIVILEGED_CAPACITY && !caller_capable(CAP_SYS_RESOURCE);
        if (too_large || !may_add(allowance->user, bytes - allowance->bytes))
            return -EPERM;
    }
    set_bytes(allowance, bytes);
    return 0;
}

void allowance_return(struct allowance *allowance)
{
    if (!allowance->user)
        return;
    set_bytes(allowance, 0);
    struct pipe_user *user = MOVE(allowance->user);
    if (user->bytes == 0) {
        tree_remove(user->users, &user->link);
        heap_free(user);
    }
}

int allowance_visit(struct image *image, struct allowance *allowance, struct vfs *vfs)
{
    uint32_t id = allowance->user ? (uint32_t)allowance->user->link.key : 0;
    size_t bytes = allowance->bytes;
    VISIT(image, id);
    VISIT_WITHIN(image, bytes, PAGE_BYTES, PIPE_CAPACITY_MAX);
    if (image->loading) {
        TRY(join_user(allowance, vfs, id));
        set_bytes(allowance, bytes);
    }
    return image->error;
}
