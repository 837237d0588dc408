#include "sentry/checkpoint/checkpoint.h"

#include "sentry/fs/proc/proc.h"
#include "sentry/fs/tty/devpts.h"
#include "sentry/kernel/task_image.h"
#include "sentry/net/settings.h"
#include "sentry/net/socket_image.h"
#include "sentry/syscalls/mqueue.h"
#include "sentry/syscalls/owner.h"
#include "sentry/vfs/file_image.h"

/* The order is part of the format. Each step can name what those before it have visited. */
static int visit_parts(struct image *image)
{
    TRY(image_confine(image));
    TRY(machine_visit(image));
    TRY(tasks_visit(image));
    TRY(mounts_visit(image));
    TRY(terminals_visit(image));
    TRY(mqueues_visit(image));
    TRY(settings_visit(image, network_setting_entries));
    TRY(network_visit(image));
    TRY(ipc_visit(image));
    return tasks_visit_resources(image);
}

int checkpoint_visit(struct image *image)
{
    image->file_kinds = checkpoint_file_kinds;
    image->inode_kinds = checkpoint_inode_kinds;
    image->lock_view = image->kernel->ids;
    image->signal_owner = owner_send;
    image_check(image, visit_parts(image), "cannot %s the container",
                image->loading ? "load" : "save");
    int result = image_finish(image);
    OWNED(credentials) user = MOVE(image->sole_user);
    return result;
}
