#include "sentry/vfs/lease.h"

#include <signal.h>

#define BREAK_TIME (45 * SECOND) /* as fs.lease-break-time */

struct lease {
    struct list_link link;
    struct file *file;
    int type;
    int target;       /* what it must become; its type unless it is being broken */
    int64_t deadline; /* of that */
};

static void set_type(struct file *file, int type)
{
    struct lease *lease = file->lease;
    wait_queue_wake(&file->inode->lease_yielded, EVENTS_ALL);
    if (type == F_UNLCK) {
        list_remove(&lease->link);
        heap_free(MOVE(file->lease));
        return;
    }
    lease->type = type;
    if (lease->target != F_UNLCK)
        lease->target = type;
}

void lease_drop(struct file *file)
{
    if (file->lease)
        set_type(file, F_UNLCK);
}

static int ensure_lease(struct file *file, int type)
{
    if (file->lease)
        return 0;
    file->lease = NEW(struct lease);
    if (!file->lease)
        return -ENOMEM;
    *file->lease = (struct lease){.file = file, .target = type};
    list_append(&file->inode->leases, &file->lease->link);
    return 0;
}

int lease_set(struct file *file, int type)
{
    struct inode *inode = file->inode;
    if (!inode_is_regular(inode) || (type != F_RDLCK && type != F_WRLCK && type != F_UNLCK))
        return -EINVAL;
    if (inode->attributes.user != credentials_current()->user.filesystem &&
        !caller_capable(CAP_LEASE))
        return -EACCES;
    if (type == F_UNLCK ? !file->lease : type == F_RDLCK ? inode->writers > 0 : inode->openers > 1)
        return -EAGAIN;
    TRY(ensure_lease(file, type));
    set_type(file, type);
    return 0;
}

int lease_get(const struct file *file)
{
    return file->lease ? file->lease->target : F_UNLCK;
}

/* Gives when the first of the leases in the way runs out, or NEVER if there is none. */
static int64_t ask_holders(struct inode *inode, bool for_writing)
{
    int target = for_writing ? F_UNLCK : F_RDLCK;
    int64_t deadline = NEVER;
    LIST_FOR_EACH (struct lease, lease, &inode->leases, link) {
        if (lease->type == target)
            continue;
        if (lease->target != target && lease->target != F_UNLCK) {
            lease->target = target;
            lease->deadline = clock_deadline_after(BREAK_TIME);
            file_signal_owner(lease->file, SIGIO, POLLMSG);
        }
        if (lease->deadline <= clock_monotonic())
            set_type(lease->file, lease->target);
        else
            deadline = MIN(deadline, lease->deadline);
    }
    return deadline;
}

int leases_break(struct inode *inode, bool for_writing, bool wait)
{
    for (;;) {
        int64_t deadline = ask_holders(inode, for_writing);
        if (deadline == NEVER)
            return 0;
        int result = wait ? wait_on(&inode->lease_yielded, EVENTS_ALL, deadline) : -EAGAIN;
        if (result < 0 && result != -ETIMEDOUT)
            return result;
    }
}

int lease_visit(struct image *image, struct file *file)
{
    if (!image_unsigned(image, file->lease != NULL, inode_is_regular(file->inode)))
        return image->error;
    TRY(ensure_lease(file, F_RDLCK));
    VISIT_WITHIN(image, file->lease->type, F_RDLCK, F_WRLCK);
    VISIT_WITHIN(image, file->lease->target, F_RDLCK, F_UNLCK);
    VISIT_WITHIN(image, file->lease->deadline, 0, NEVER);
    return image->error;
}
