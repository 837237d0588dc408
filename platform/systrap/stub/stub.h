/*
 * The stub: the only code of ours in a guest's host process. It is freestanding, has no writable
 * data and uses no FPU register, so the guest's FPU state stays live while it runs.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <ucontext.h>

#include "platform/systrap/mailbox.h"

#pragma GCC visibility push(hidden)

/* entry.S. The first three give how many bytes a fault or the string's end left over. */
size_t stub_copy(void *to, const void *from, size_t length);
size_t stub_copy_string(void *to, const void *from, size_t limit);
size_t stub_exchange(void *address, uint64_t width, uint64_t *expected, uint64_t desired);
int64_t stub_clone(const struct host_call *call, uint64_t nonce, struct mailbox *child);
_Noreturn void stub_sigreturn(ucontext_t *context);
_Noreturn void stub_switch(struct mailbox *mailbox, enum event event); /* to stub_serve */
_Noreturn void stub_leave(struct mailbox *mailbox, bool like_sysret);
extern const char stub_guarded_start[], stub_guarded_fault[];
extern const char stub_leave_start[], stub_leave_end[];

/* Called from entry.S, on an empty stack. */
_Noreturn void stub_serve(struct mailbox *mailbox, enum event event);
_Noreturn void stub_process_start(struct mailbox *mailbox);
_Noreturn void stub_thread_start(struct mailbox *mailbox);

void stub_signal(int signal, siginfo_t *information, void *context);

/* turns.c. The first two return once the Sentry has sent a command. */
void stub_post(struct mailbox *mailbox, enum event event);
void stub_sleep_until_commanded(struct mailbox *mailbox);
void stub_announce_calls(struct mailbox *mailbox); /* has a worker wait for their notifications */

/* Copies what the posted syscall is likely to read into the mailbox. */
void stub_read_ahead(struct mailbox *mailbox);

#pragma GCC visibility pop
