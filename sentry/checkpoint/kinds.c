#include "sentry/checkpoint/checkpoint.h"
#include "sentry/fs/event/aio.h"
#include "sentry/fs/event/epoll.h"
#include "sentry/fs/event/eventfd.h"
#include "sentry/fs/host/host.h"
#include "sentry/vfs/file_image.h"

const struct file_kind *const checkpoint_file_kinds[] = {
    /* Files and folders. */
    &reopened_file_kind,

    /* Pipes, terminals, events and the host's streams. */
    &aio_kind,
    &epoll_kind,
    &eventfd_kind,
    &inherited_kind,

    /* What belongs to tasks. */

    /* Sockets. */

    NULL,
};

const struct inode_kind *const checkpoint_inode_kinds[] = {
    /* Files and folders. */

    /* The rest. */

    NULL,
};
