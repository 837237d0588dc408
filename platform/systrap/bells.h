/*
 * The bells by which a stub thread calls a worker: a futex for each post. Every stub can write all
 * of this, so it holds only hints. Spoiling them slows calls down, but loses none.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "platform/sched/source.h"
#include "platform/systrap/layout.h"

/* A bell holds the ticket of the thread that rang, and these flags. */
#define BELL_TICKET_MASK (BELL_ARRIVAL - 1U)
#define BELL_SEVERAL 0x80000000U

struct bell {
    _Alignas(64) _Atomic uint32_t rung;
};

struct bells {
    struct bell posts[POSTS_MAX + 1];
    _Atomic uint32_t polling_post;  /* POST_ANYWHERE while no worker watches the mailboxes */
    _Atomic bool crowded;           /* threads are waiting for a processor */
    _Atomic uint64_t slice_lost_at; /* when a yield last let another program in, in ticks */
};

_Static_assert(sizeof(struct bell) == 1 << BELL_SPACING_BITS, "assembly's size");
_Static_assert(POSTS_MAX == BELL_POST_MASK + 1, "assembly's mask");
_Static_assert(sizeof(struct bells) <= STUB_BELLS_BYTES, "the bells fit");
_Static_assert(STUB_BELLS % STUB_BELLS_BYTES == 0, "the filter finds them by a mask");

static inline bool host_is_busy(const struct bells *bells, uint64_t now)
{
    enum { WARY_TICKS = 100000000 };
    return now - atomic_load_explicit(&bells->slice_lost_at, memory_order_relaxed) < WARY_TICKS;
}

/* The post of the processor that this thread is on, found as Linux's vDSO finds that. */
static inline uint32_t post_here(void)
{
    uint32_t limit = 0;
    __asm__ volatile("lsl %1, %0" : "+r"(limit) : "r"((uint32_t)PROCESSOR_SEGMENT) : "cc");
    return limit & BELL_POST_MASK;
}
