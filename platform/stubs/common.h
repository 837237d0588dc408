/* What the platforms that run guests in host processes have in common. */
#pragma once

#include <sched.h>
#include <signal.h>

#include "platform/platform.h"
#include "platform/stubs/host_call.h"

#define FORK_FLAGS (CLONE_PARENT | SIGCHLD)
#define THREAD_FLAGS (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD)

/* All that a stub's filter lets these calls have. */
#define STUB_MAP_FLAGS \
    (MAP_SHARED | MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS | MAP_NORESERVE | MAP_POPULATE)
#define STUB_REMAP_FLAGS (MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP)
#define STUB_ADVICE                                                                     \
    MADV_DONTNEED, MADV_FREE, MADV_REMOVE, MADV_DONTFORK, MADV_DOFORK, MADV_WIPEONFORK, \
        MADV_KEEPONFORK, MADV_HUGEPAGE, MADV_NOHUGEPAGE, MADV_POPULATE_READ, MADV_POPULATE_WRITE

/* Fills in the layout and the processor's features. */
int stubs_describe(struct platform *platform, const char **step);

/* Publishes the clocks in a file that no stub can ever make writable, and gives its descriptor. */
int stubs_share_time_page(void);

/* Gives a descriptor that is readable after each SIGCHLD. Call it before starting threads. */
int stubs_listen_for_children(void);

/* The host call that makes a change, with any file in the stub's descriptor `slot`. */
struct host_call stub_call_for(const struct platform *platform, const struct memory_change *change,
                               int slot);

/* By process_vm_readv or process_vm_writev, below `limit`. Otherwise as space_read. May block. */
int64_t stub_copy_memory(int pid, int64_t number, struct span own, uaddr address, uint64_t limit);

/* Brings `time` up to date, without either part going backwards. */
void stub_measure_time(int pid, struct cpu_time *time);

/* In a fork of the Sentry: maps the stub's code, left writable, then the vDSO and its page. */
int64_t zygote_map_fixed_parts(struct bytes code, int time_page_fd);

/* Has `handler` take the signals that faults raise, and `more` unless that is zero. */
int64_t zygote_catch_signals(uint64_t handler, uint64_t restorer, uint64_t flags, int more);

/* Makes the code executable, and gives the process what every stub inherits. */
int64_t zygote_settle(void);
