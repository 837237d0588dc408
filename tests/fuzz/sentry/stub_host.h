/*
 * Plays the host's part for systrap's stubs: their processes and threads, and the listener of their
 * filter. It reports a call that goes ahead without having been allowed, or more often.
 */
#pragma once

#include "platform/base/bytes.h"
#include "platform/stubs/host_call.h"

/* Ids are given in order, and never again in a run. */
enum { FIRST_HOST_ID = 100, HOST_TASKS = 16 };

/* What a stub asks for once it has checked in. */
extern const struct host_call stub_host_mailbox_call;

void stub_host_set_up(void); /* once */

/* For a simulation's body. It starts with one process, and reports any left at the finish. */
void stub_host_start(void);
void stub_host_finish(void);

bool stub_host_allow(struct host_call call); /* false if it can remember no more */
void stub_host_allow_fork(void);

/* Makes this the next notification, unless there has been no such task. */
bool stub_host_ask(uint32_t id, struct host_call call);

void stub_host_kill(uint64_t pid);
