/*
 * Landlock, as one more layer of a jail. Under it a process can run no program, make no TCP
 * connection unless it is let, and neither signal nor inspect a process outside.
 */
#pragma once

#include "platform/base/macros.h"

enum landlock_use { LANDLOCK_READ, LANDLOCK_CHANGE, LANDLOCK_BIND };

/* Zeroed stands for a host without Landlock, or with only its first version: it confines nothing.
 */
struct landlock {
    uint64_t file_rights;
    int ruleset;
};

/* Starts with no file allowed. */
int landlock_begin(struct landlock *landlock, bool allows_tcp);

/* Allows a use of the file that `fd` names, and of all that is below it. */
int landlock_allow(const struct landlock *landlock, int fd, enum landlock_use use);

/* For the calling thread and those that it starts later. It needs no_new_privs. */
int landlock_enforce(const struct landlock *landlock);
