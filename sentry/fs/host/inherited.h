/* What the parts of sentry/fs/host share. */
#pragma once

#include "platform/sched/watch.h"
#include "sentry/fs/host/host.h"

struct inherited {
    struct inode inode;
    struct host_file *host;
    uint32_t host_flags; /* as F_GETFL gave them */
    int number;          /* as inherited_file_create was given it */

    /* For a stream, which is whatever the host can watch. */
    bool is_stream;
    struct watch watch;
    struct wait_queue changed;
    uint64_t changes;
    bool lacks_nowait;             /* RWF_NOWAIT is refused, as by terminals and named FIFOs */
    struct mutex reading, writing; /* so that what ppoll promised is not taken by another fiber */
};

static inline struct inherited *inherited_of(struct inode *inode)
{
    return CONTAINER_OF(inode, struct inherited, inode);
}

/* One host call's worth of a read or write, for inherited_read and inherited_write. */
typedef int64_t piece_reader(struct file *file, struct span to, int64_t *offset, uint32_t flags);
typedef int64_t piece_writer(struct file *file, struct bytes from, int64_t *offset, uint32_t flags);

/* Stops after one piece if the file is a stream. Both may block. */
int64_t inherited_read(struct file *file, struct uio *to, int64_t *offset, uint32_t flags,
                       piece_reader *read_piece);
int64_t inherited_write(struct file *file, struct uio *from, int64_t *offset, uint32_t flags,
                        piece_writer *write_piece);

/* For a file or device that a restore has put in place of a stream: epoll still takes it. */
extern const struct file_ops inherited_former_stream_ops;

/* stream.c */
extern const struct file_ops inherited_stream_ops;

/* Gives -EPERM if the descriptor is always ready, and so no stream. */
int inherited_watch(struct inherited *inherited);

/* terminal.c */
int64_t inherited_ioctl(struct file *file, uint32_t command, uaddr argument);
