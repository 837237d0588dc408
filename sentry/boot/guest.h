/* A guest process that the command asked for: a container's first, or one made by exec. */
#pragma once

#include "sentry/boot/sandbox.h"

/* Zeroed is empty. It must stay in place until the process has exited. */
struct guest {
    struct process *process;
    struct console *console; /* NULL without a terminal */
    struct fiber *owner;     /* woken when it exits */
    bool is_job;
    bool started;
    bool exited;
    int stop_signal; /* of a job, until its stop is reported */
    int status;      /* as wait gives it */
};

/* Loads a request's `process`, for the running fiber, whose caller must be root. May block. */
int guest_prepare(struct guest *guest, struct container *container, struct request *request);

void guest_start(struct guest *guest);

/* Passes on a signal that its stand-in got. */
void guest_signal(struct guest *guest, int signal);

/* Once it has exited, or was never made. Waits until the host has all of its terminal's output. */
void guest_release(struct guest *guest);
