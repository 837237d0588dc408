/*
 * Native asynchronous I/O. Reads, writes and syncs finish as they are submitted, as buffered ones
 * do on Linux; only a poll stays pending. A context is a file that its id, a mapping, refers to, so
 * it ends with its address space. That memory holds no ring, which sends libaio to the syscall.
 */
#pragma once

#include "abi/linux/aio.h"
#include "sentry/vfs/fdtable.h"
#include "sentry/vfs/file_image.h"
#include "sentry/vfs/vfs.h"

/* How many events one context can be asked to hold: fs.aio-max-nr. */
enum { AIO_EVENTS_MAX = 65536 };

extern const struct file_kind aio_kind;

/* `owner` only tells address spaces apart: a child inherits the mapping, but not the context. */
int aio_create(struct vfs *vfs, const void *owner, uint32_t capacity, struct file **context);
bool aio_is_context_of(const struct file *file, const void *owner);

/* Cancels what is pending and ends all waits; it is then no longer a context. May block. */
void aio_destroy(struct file *context);

/* `address` is where the guest keeps `request`. All three may block. */
int aio_submit(struct file *context, const struct fdtable *table, uaddr address,
               const struct linux_iocb *request);
int aio_cancel_request(struct file *context, uaddr address);

/* Gives -EINTR if it was interrupted before it had any event. */
int64_t aio_collect(struct file *context, uaddr to, size_t least, size_t most, int64_t deadline);
