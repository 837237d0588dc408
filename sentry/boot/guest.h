/* A guest process that the command asked for: a container's first, or one made by exec. */
#pragma once

#include "sentry/boot/sandbox.h"
#include "sentry/kernel/launch.h"

/* Zeroed is empty. It must stay in place until the process has exited. */
struct guest {
    struct process *process;
    struct console *console; /* NULL without a terminal */
    struct fiber *owner;     /* woken when it exits */
    struct launch awaited;   /* what one that is to be restored would have started with */
    bool is_restored;
    bool is_job;
    bool started;
    bool exited;
    int stop_signal; /* of a job, until its stop is reported */
    int status;      /* as wait gives it */
};

/* Loads a request's `process`, for the running fiber, whose caller must be root. May block. */
int guest_prepare(struct guest *guest, struct container *container, struct request *request);

/* Takes the first process of a kernel that was loaded, for a guest that is restored. */
void guest_adopt(struct guest *guest, struct process *process);

void guest_start(struct guest *guest);

/* Passes on a signal that its stand-in got. */
void guest_signal(struct guest *guest, int signal);

/* Once it has exited, or was never made. Waits until the host has all of its terminal's output. */
void guest_release(struct guest *guest);
