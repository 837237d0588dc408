/*
 * The prototype of every handler, from the syscall list: `int64_t sys_read(struct task *, int,
 * uaddr, size_t)`. A handler runs in its task's fiber and gives the result or a negative errno.
 */
#pragma once

#include "sentry/syscalls/arguments.h"

struct task;

#define HANDLER_PARAMETER(type, index) , type
#define SYSCALL(number, name, level, caveat, ...) \
    int64_t sys_##name(struct task *EACH_ARGUMENT(HANDLER_PARAMETER, __VA_ARGS__));
#define ABSENT(number, name, error, reason)
#include "abi/linux/syscalls.def"
#undef SYSCALL
#undef ABSENT
