/*
 * The layers that confine a process, for use while it has one thread. Failures are negative
 * errnos, and the process must then run nothing.
 */
#pragma once

#include <sys/types.h>

#include "platform/base/macros.h"

/* As fork, with the child in new namespaces of the kinds that the CLONE_NEW flags name. */
pid_t jail_fork(int namespaces);

/* Closes every descriptor but these. Negative entries are skipped. */
int jail_keep_descriptors(const int *descriptors, size_t count);

/* Overwrites the inherited environment, which may hold the caller's secrets. */
void jail_forget_environment(void);

/* Unblocks every signal and gives it its default action, but ignores SIGPIPE and SIGXFSZ. */
void jail_reset_signals(void);

/* Allows as many descriptors as the host will, and no core file. */
int jail_set_limits(void);

/* Gives up the further groups, unless the user namespace forbids that. */
int jail_drop_groups(void);

/*
 * In a user namespace, a process may still have an identity from outside, under which it can make
 * no file or namespace. This gives it the namespace's root for user and group, where those exist.
 * It keeps its capabilities and its parent-death signal, and stays open to its parent.
 */
int jail_become_root(void);
bool jail_is_root(void);

/* Lets a program that the process executes have these capabilities, whoever its user is. */
int jail_hand_down_capabilities(uint64_t kept);

/* Makes a mount point the root and detaches every other mount. Needs its own mount namespace. */
int jail_pivot_root(const char *mount_point);

/*
 * Leaves the process in an empty read-only directory with no other mount, from where it can make
 * no user namespace. Needs its own mount namespace.
 */
int jail_empty_root(void);

/*
 * Keeps only the capabilities whose bits are set, in every set, and gives up gaining any:
 * no_new_privs is on and user 0 is not special.
 */
int jail_drop_capabilities(uint64_t kept);

/* The same, as another user and group, with no further groups. */
int jail_drop_capabilities_as(uint32_t user, uint32_t group, uint64_t kept);
