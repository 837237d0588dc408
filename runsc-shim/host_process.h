/* A host process, named so that a later one with the same pid is never mistaken for it. */
#pragma once

#include <sys/types.h>

#include "platform/base/macros.h"

/* Zeroed names none. */
struct host_process {
    pid_t pid;
    uint64_t start_time; /* in clock ticks since the host booted */
};

/* Names none if the process has ended. */
struct host_process host_process_find(pid_t pid);
bool host_process_is_alive(struct host_process process);

/* Gives a pidfd, or -1 if it has ended. */
int host_process_open(struct host_process process);

/* Its folder in /proc, which never stands for a later process of that pid; or -1. */
int host_process_folder(pid_t pid);

/* Does nothing to a process that has ended. */
int host_process_signal(struct host_process process, int signal);

/* Gives whether it has ended by then. */
bool host_process_await(struct host_process process, int milliseconds);

/* What a shell would say of a wait status: the exit code, or 128 plus the signal. */
int exit_code_of(int status);
