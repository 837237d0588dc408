/* The guest's own seccomp filters, which the Sentry evaluates. */
#pragma once

#include "sentry/kernel/bpf.h"
#include "sentry/kernel/task.h"

struct image;

/* seccomp(2), for the current task. May block. */
int64_t seccomp_control(struct task *task, uint32_t operation, uint32_t flags, uaddr argument);

/* prctl(PR_SET_SECCOMP). May block. */
int64_t seccomp_set_mode(struct task *task, uint64_t mode, uaddr program);

/* Copies a filter from outside the sandbox onto a task that has none yet. */
int seccomp_impose(struct task *task, const struct bpf_program *program);

/* The same filter, for seccomp_visit. */
int seccomp_make_profile(const struct bpf_program *program, struct seccomp_filter **profile);

/* The task's own filters. Loading puts them on top of `profile`, which may be NULL. */
int seccomp_visit(struct image *image, struct task *task, struct seccomp_filter *profile);

/* Whether the call in the task's registers may run; if not, rax has its result. May block. */
bool seccomp_allows_call(struct task *task, uint32_t architecture);

/* The same after a stop for SECCOMP_RET_TRACE, in which the tracer may have changed the call. */
bool seccomp_allows_traced_call(struct task *task, uint32_t architecture);

/* For a call that was restored in its middle: the task's own filters have seen it, but not the
 * profile. */
bool seccomp_allows_restored_call(struct task *task);

/* The call in the registers of a stopped task. */
struct linux_seccomp_data seccomp_describe_call(struct task *task, uint32_t architecture);

size_t seccomp_filter_count(const struct task *task);

/* Both accept NULL. */
struct seccomp_filter *seccomp_filter_take(struct seccomp_filter *filter);
void seccomp_filter_put(struct seccomp_filter *filter);
DEFINE_OWNED(seccomp_filter, seccomp_filter_put);
