/*
 * The container's user namespace, which its stand-in, Gofers and keeper are in, and in which the
 * Sentry's own is nested. It is also how a user other than root comes by the powers to build jails.
 */
#pragma once

#include "runsc-shim/config/config.h"

/*
 * Moves the caller, which has one thread, into the container's user namespace, if it has one. The
 * caller keeps its host identity, has every capability there, and gets a mount namespace that
 * belongs there. Sets the `tree` of each mount that maps ids, which needs the host's powers.
 */
int user_namespace_enter(const struct config *config);

/* Whether the caller lacks the powers of the host's root: it is another user, or in a namespace. */
bool caller_is_rootless(void);

/* Gives the folder for state that a rootless caller has by default, or NULL if it shares root's. */
const char *rootless_state_root(void);

/* Makes that folder if `root` is it, and checks that no other user got there first. */
int rootless_check_state_root(const char *root);
