#include "sentry/checkpoint/checkpoint.h"
#include "sentry/fs/event/aio.h"
#include "sentry/fs/event/epoll.h"
#include "sentry/fs/event/eventfd.h"
#include "sentry/fs/gofer/image.h"
#include "sentry/fs/host/host.h"
#include "sentry/fs/mqueue/mqueue.h"
#include "sentry/fs/overlay/overlay.h"
#include "sentry/fs/pipe/pipe.h"
#include "sentry/fs/proc/proc.h"
#include "sentry/fs/tmpfs/tmpfs.h"
#include "sentry/fs/tty/devpts.h"
#include "sentry/kernel/pidfd.h"
#include "sentry/kernel/signalfd.h"
#include "sentry/net/socket_image.h"
#include "sentry/syscalls/timerfd.h"
#include "sentry/vfs/file_image.h"
#include "sentry/vfs/inotify.h"

const struct file_kind *const checkpoint_file_kinds[] = {
    /* Files and folders. */
    &gofer_directory_kind,
    &inotify_kind,
    &overlay_directory_kind,
    &reopened_file_kind,

    /* Pipes, terminals, events and the host's streams. */
    &aio_kind,
    &epoll_kind,
    &eventfd_kind,
    &inherited_kind,
    &mqueue_kind,
    &pipe_kind,
    &proc_memory_kind,
    &pty_master_kind,
    &pty_slave_kind,
    &synthetic_file_kind,

    /* What belongs to tasks. */
    &pidfd_kind,
    &signalfd_kind,
    &timerfd_kind,

    /* Sockets. */
    &socket_kind,

    NULL,
};

const struct inode_kind *const checkpoint_inode_kinds[] = {
    /* Files and folders. */
    &gofer_node_kind,
    &overlay_node_kind,
    &tmpfs_node_kind,

    /* The rest. */
    &inherited_inode_kind,
    &mqueue_inode_kind,
    &proc_namespace_kind,
    &synthetic_inode_kind,

    NULL,
};
