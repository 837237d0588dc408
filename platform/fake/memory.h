/*
 * The memory of a fake space: a record for each mapped page, so it suits small mappings only. A
 * file is read when its page is first used, and shared writes go through to it.
 */
#pragma once

#include "platform/base/tree.h"
#include "platform/platform.h"

/* A larger mapping gives -ENOMEM. */
enum { FAKE_MAPPING_BYTES_MAX = 64 << 20 };

/* Zeroed is empty. */
struct fake_memory {
    struct tree pages;
};

int fake_memory_change(struct fake_memory *memory, const struct memory_change *change);
int fake_memory_fork(const struct fake_memory *from, struct fake_memory *to);
void fake_memory_clear(struct fake_memory *memory);

/* Gives how many bytes it moved before a fault, or -EFAULT for none. */
int64_t fake_memory_move(struct fake_memory *memory, uaddr address, struct span own, bool write);
