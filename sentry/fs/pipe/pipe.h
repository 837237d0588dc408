/* Pipes and FIFOs, and moving bytes between them and other files. */
#pragma once

#include "sentry/vfs/file_image.h"
#include "sentry/vfs/vfs.h"

enum {
    PIPE_DEFAULT_CAPACITY = 16 * PAGE_BYTES,
    PIPE_UNPRIVILEGED_CAPACITY = 1024 * 1024, /* fs.pipe-max-size */
    PIPE_USER_PAGES_SOFT = 16384, /* past this much capacity, a user's new pipes are small */
};
#define PIPE_CAPACITY_MAX (UINT32_C(1) << 31)

extern const struct file_kind pipe_kind;

/* `flags` may have O_NONBLOCK and O_DIRECT. */
int pipe_create(struct vfs *vfs, uint32_t flags, struct file **reader, struct file **writer);

/* For vfs.open_fifo. May block. */
int fifo_open(struct inode *inode, struct file *file);

bool file_is_pipe(const struct file *file);

/* What vmsplice does: as a write, but it ends once the pipe is full. May block. */
int64_t pipe_write_some(struct file *file, struct uio *from, uint32_t flags);

/* One side of a transfer. A NULL `offset` means the file's own position. */
struct transfer_end {
    struct file *file;
    int64_t *offset;
};

/*
 * Neither waits for the guest: they give -EAGAIN if either side is not ready. The first moves bytes
 * into a pipe; the second out of one, or only copies them if `keep` is set. May block.
 */
int64_t pipe_fill_from(struct file *file, struct transfer_end source, size_t limit);
int64_t pipe_drain_to(struct file *file, struct transfer_end target, size_t limit, bool keep);
