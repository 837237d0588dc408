/* Limits, usage and scheduling attributes as the guest passes them. */
#pragma once

#include "abi/linux/time.h"

#define LINUX_RLIM_INFINITY UINT64_MAX

enum { LINUX_RLIMIT_COUNT = 16, LINUX_TICKS_PER_SECOND = 100 };

struct linux_rlimit {
    uint64_t soft;
    uint64_t hard;
};

struct linux_rusage {
    struct linux_timeval user, system;
    int64_t peak_resident_kib;
    int64_t unused_sizes[3];
    int64_t minor_faults, major_faults, swaps, blocks_in, blocks_out;
    int64_t messages_sent, messages_received, signals;
    int64_t voluntary_switches, involuntary_switches;
};
_Static_assert(sizeof(struct linux_rusage) == 144, "rusage");

/* In ticks. */
struct linux_tms {
    int64_t user, system, children_user, children_system;
};

struct linux_sched_attr {
    uint32_t size;
    uint32_t policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
    uint32_t utilization_min, utilization_max;
};
_Static_assert(sizeof(struct linux_sched_attr) == 56, "sched_attr");
