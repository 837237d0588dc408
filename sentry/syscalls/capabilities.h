/* The part of prctl(2) that concerns capabilities. */
#pragma once

#include <stdint.h>

struct task;

/* Gives -EINVAL for any other option. */
int capabilities_control(struct task *task, int option, const uint64_t arguments[4]);
