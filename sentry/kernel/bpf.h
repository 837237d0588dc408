/* Classic BPF, as much of it as a seccomp filter may use. */
#pragma once

#include "abi/linux/debug.h"
#include "platform/base/bytes.h"

enum { BPF_INSTRUCTIONS_MAX = 4096 };

struct bpf_program {
    struct linux_filter_instruction *instructions;
    size_t length;
};

/* Gives -EINVAL unless it always returns, and reads only words of the input and what it stored. */
int bpf_check(const struct bpf_program *program, size_t input_length);

/* For a program that passed the check. Raises `*extent` to the end of the input that it read. */
uint32_t bpf_run(const struct bpf_program *program, struct bytes input, size_t *extent);
