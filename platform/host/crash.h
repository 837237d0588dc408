/*
 * A jailed process's last words: on a fatal signal it writes its stack to standard error, a line
 * for each frame, and exits with CRASH_STATUS_BASE plus the signal. The process that it was forked
 * from has the same addresses, and can name them.
 */
#pragma once

/* A line is this and the address, in hexadecimal. */
#define CRASH_FRAME_PREFIX "frame "

enum { CRASH_STATUS_BASE = 128, CRASH_FRAMES_MAX = 64 };

/* Does nothing in an instrumented build, whose sanitizer writes its own report. */
void crash_catch_signals(void);

/* Each thread calls this, so that the overflow of its stack can be reported too. */
void crash_prepare_thread(void);
