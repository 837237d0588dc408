/* The requests that save a container and load one, and the image_store behind each. */
#pragma once

#include "sentry/boot/sandbox.h"
#include "sentry/core/image.h"

/* Sends a CONTROL_DATA, whose body is `place` and then `data`. May block. */
typedef int data_sender(void *connection, struct bytes place, struct bytes data);

/* What one connection has to do with images. Zeroed is nothing. */
struct image_session {
    struct image_store store;
    struct container *held; /* whose tasks it has stopped */
    data_sender *send;
    void *connection;
    struct image_part *parts;
    uint32_t part_count;
};

/* These three serve CONTROL_CHECKPOINT, CONTROL_PARTS and CONTROL_RESTORE. May block. */
int images_save(struct image_session *session, struct container *container,
                struct request *request);
int images_add_parts(struct image_session *session, struct request *request);
int images_load(struct image_session *session, struct container *container,
                struct request *request);

/* Closes its parts, and lets the container that it holds go on. */
void images_end_session(struct image_session *session);
