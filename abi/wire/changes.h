/*
 * How an overlay differs from what is below it, as the Sentry writes it and as a saved review holds
 * it. It is hostile input. Integers and strings are those of abi/wire/control.h.
 *
 *   changes = any number of change, an empty string, and a string that is empty
 *             unless the changes could not be gathered, when it says why
 *   change  = string (a relative path), u32 old mode, time (when the old file last changed),
 *             u32 new mode, time (when the new one was modified), u64 size,
 *             any number of extent, then a u32 zero
 *   extent  = u32 length, u64 offset, that many bytes; in order, and what none covers is zeros
 *   time    = u64 seconds, u32 nanoseconds
 *
 * The old mode of what was added is zero, as is the new mode of what was removed. Everything in
 * such a folder has a change of its own. A symbolic link's bytes are its target.
 */
#pragma once

enum { CHANGE_PATH_MAX = 4095 };

/* The seconds of an old time, where the old file is a checkpoint's and not the one below. */
enum { CHANGE_SINCE_CHECKPOINT = -1 };
