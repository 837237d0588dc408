#include "platform/sched/lock.h"

#include <linux/futex.h>
#include <stdatomic.h>

#include "platform/base/syscall.h"

enum { UNLOCKED, LOCKED, CONTENDED };

/* The lock is held for about a microsecond at a time, and sleeping costs several. */
enum { SPINS_BEFORE_SLEEP = 150 };

static _Alignas(64) _Atomic uint32_t state;

static bool try_lock(void)
{
    uint32_t expected = UNLOCKED;
    return atomic_compare_exchange_strong(&state, &expected, LOCKED);
}

void kernel_lock(void)
{
    for (int spin = 0; spin < SPINS_BEFORE_SLEEP; spin++) {
        if (atomic_load_explicit(&state, memory_order_relaxed) == UNLOCKED && try_lock())
            return;
        __builtin_ia32_pause();
    }
    while (atomic_exchange(&state, CONTENDED) != UNLOCKED)
        HOST_SYSCALL(SYS_futex, &state, FUTEX_WAIT_PRIVATE, CONTENDED);
}

void kernel_unlock(void)
{
    if (atomic_exchange(&state, UNLOCKED) == CONTENDED)
        HOST_SYSCALL(SYS_futex, &state, FUTEX_WAKE_PRIVATE, 1);
}

void kernel_lock_share(void)
{
    if (atomic_load(&state) != CONTENDED)
        return;
    kernel_unlock();
    HOST_SYSCALL(SYS_sched_yield);
    kernel_lock();
}
