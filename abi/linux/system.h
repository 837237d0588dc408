/* Facts about the system and about a task's capabilities, as the guest gets them. */
#pragma once

#include <stdint.h>

enum { LINUX_UTS_BYTES = 65 };

struct linux_utsname {
    char system[LINUX_UTS_BYTES];
    char host[LINUX_UTS_BYTES];
    char release[LINUX_UTS_BYTES];
    char version[LINUX_UTS_BYTES];
    char machine[LINUX_UTS_BYTES];
    char domain[LINUX_UTS_BYTES];
};

struct linux_sysinfo {
    int64_t uptime;
    uint64_t loads[3];
    uint64_t total_memory, free_memory, shared_memory, buffer_memory;
    uint64_t total_swap, free_swap;
    uint16_t tasks, padding1[3];
    uint64_t total_high, free_high;
    uint32_t memory_unit, padding2;
};
_Static_assert(sizeof(struct linux_sysinfo) == 112, "sysinfo");

struct linux_capability_header {
    uint32_t version;
    int32_t tid;
};

/* Thirty-two capabilities of each set. */
struct linux_capability_data {
    uint32_t effective, permitted, inheritable;
};
