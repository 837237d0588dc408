#include "sentry/checkpoint/checkpoint.h"
#include "sentry/vfs/file_image.h"

const struct file_kind *const checkpoint_file_kinds[] = {
    /* Files and folders. */

    /* Pipes, terminals, events and the host's streams. */

    /* What belongs to tasks. */

    /* Sockets. */

    NULL,
};
