/* The inside of a pipe and of its files. Nothing here blocks. */
#pragma once

#include "sentry/fs/pipe/allowance.h"
#include "sentry/fs/pipe/byte_queue.h"
#include "sentry/fs/pipe/pipe.h"

/* What one write in packet mode added. It takes a whole page of the capacity. */
struct packet {
    struct list_link link;
    uint64_t start, end; /* positions in the stream */
};

/* The files of one direction. */
struct side {
    uint64_t open;
    uint64_t ever_opened;
};

/* Each of its files holds a reference. Take `bytes.removing` before any pipe's `bytes.adding`. */
struct pipe {
    struct refcount references;
    struct byte_queue bytes;
    struct allowance capacity;
    struct list packets;
    size_t padding; /* what the packets leave unused of their pages */
    struct side readers, writers;
    struct wait_queue changed;
    struct list read_line;
};

struct pipe_end {
    struct pipe *pipe;
    uint64_t writers_before; /* a FIFO hangs up only once a writer has come since it was opened */
};

/* One with no capacity yet, or NULL without memory. */
struct pipe *pipe_allocate(void);
struct pipe *pipe_take(struct pipe *pipe);
void pipe_put(struct pipe *pipe);
DEFINE_OWNED(pipe, pipe_put);

/* Takes `packet`, which lies after all others. */
void pipe_add_packet(struct pipe *pipe, struct packet *packet);

/* Makes `file` an end of `pipe`, which becomes its inode's. */
int pipe_attach(struct pipe *pipe, struct file *file);

/* Those of a file that is yet to be attached. */
extern const struct file_ops unattached_pipe_ops;
