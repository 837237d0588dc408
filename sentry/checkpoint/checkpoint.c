#include "sentry/checkpoint/checkpoint.h"

/* The order is part of the format. Each step can name what those before it have visited. */
static int visit_parts(struct image *image)
{
    /* machine_visit */

    /* tasks_visit */

    /* mounts_visit */

    /* mqueue_visit, settings_visit */

    /* network_visit */

    /* ipc_visit */

    /* tasks_visit_resources */

    return image->error;
}

int checkpoint_visit(struct image *image)
{
    image->file_kinds = checkpoint_file_kinds;
    image_check(image, visit_parts(image), "cannot %s the container",
                image->loading ? "load" : "save");
    return image_finish(image);
}
