/*
 * How a call with a relative timeout goes on after a signal that ran no handler. The call fills the
 * task's record in and gives -ERESTART_RESTARTBLOCK. A record is plain data, so it can be saved.
 */
#pragma once

#include "abi/linux/address.h"

struct task;

struct sleep_restart {
    int clock;
    int64_t deadline; /* on that clock */
    uaddr remaining;  /* may be null */
};

struct futex_restart {
    uaddr address;
    uint32_t value;
    uint32_t bitset;
    bool shared;
    int64_t deadline; /* monotonic */
};

struct poll_restart {
    uaddr descriptors;
    uint32_t count;
    int64_t deadline; /* monotonic */
};

struct restart {
    enum { RESTART_NOTHING, RESTART_SLEEP, RESTART_FUTEX, RESTART_POLL } kind;
    union {
        struct sleep_restart sleep;
        struct futex_restart futex;
        struct poll_restart poll;
    };
};

/* Each is defined beside its call. They get a copy, and fill the task's record in to go on again.
 */
int64_t sleep_resume(struct task *task, struct sleep_restart record);
int64_t futex_resume(struct task *task, struct futex_restart record);
int64_t poll_resume(struct task *task, struct poll_restart record);
