/* The mount option tmpcopyup: a new tmpfs starts with a copy of the folder that it covers. */
#pragma once

#include "sentry/vfs/mount.h"

/* Copies what is below one root to below the other, with owners, modes and times. May block. */
int copy_up(struct filesystem *from, struct filesystem *to);
