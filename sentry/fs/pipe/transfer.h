/* Moving bytes from one file to another without the guest's memory. All of these may block. */
#pragma once

#include "sentry/fs/pipe/pipe.h"

/* Each is its syscall, once the descriptors are looked up and the offsets copied in. */
int64_t transfer_splice(struct transfer_end source, struct transfer_end target, size_t length,
                        bool nonblocking);
int64_t transfer_tee(struct file *source, struct file *target, size_t length, bool nonblocking);
int64_t transfer_send(struct transfer_end source, struct file *target, size_t length);
int64_t transfer_copy_range(struct transfer_end source, struct transfer_end target, size_t length);
