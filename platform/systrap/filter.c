/*
 * The stubs' seccomp filter. It is assembled here because it depends on the instruction pointer,
 * which libseccomp cannot test. Whatever it does not list traps, and so goes to the Sentry.
 */
#include <linux/audit.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "platform/systrap/internal.h"

enum { VALUES_MAX = 12 };

/* Matches if the low half of the argument, masked, is among the values, or if there are none. */
struct rule {
    uint32_t number;
    uint32_t action;
    uint32_t argument;
    uint32_t mask;
    uint32_t value_count;
    uint32_t values[VALUES_MAX];
};

#define ANY .value_count = 0
#define ONE_OF(index, ...)                                                   \
    index, UINT32_MAX, sizeof((uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t), \
    {                                                                        \
        __VA_ARGS__                                                          \
    }
#define ONLY_BITS(index, bits)   \
    index, ~(uint32_t)(bits), 1, \
    {                            \
        0                        \
    }

#define ALLOW SECCOMP_RET_ALLOW
#define GRANT SECCOMP_RET_USER_NOTIF

static const struct rule rules[] = {
    /* Sleeping on the mailbox. Waking is for the bells alone: see emit_ringing. */
    {SYS_futex, ALLOW, ONE_OF(1, FUTEX_WAIT)},
    /* Letting the worker of this processor run. */
    {SYS_sched_yield, ALLOW, ANY},
    /* A new stub's first word to the Sentry. */
    {CHECK_IN_CALL, GRANT, ANY},
    /* Leaving a handler that interrupted the stub, and giving a thread its alternate stack. */
    {SYS_rt_sigreturn, ALLOW, ANY},
    /* Guest memory is host memory, at addresses that the Sentry picks. */
    {SYS_mmap, GRANT, ONLY_BITS(3, STUB_MAP_FLAGS)},
    {SYS_munmap, GRANT, ANY},
    {SYS_mprotect, GRANT, ONLY_BITS(2, PROT_READ | PROT_WRITE | PROT_EXEC)},
    {SYS_mremap, GRANT, ONLY_BITS(3, STUB_REMAP_FLAGS)},
    {SYS_madvise, GRANT, ONE_OF(2, STUB_ADVICE)},
    /* A guest's fork is a host fork, and its thread a host thread. */
    {SYS_clone, GRANT, ONE_OF(0, FORK_FLAGS, THREAD_FLAGS)},
};

struct assembly {
    struct sock_filter *program;
    size_t length;
    size_t capacity;
};

static void emit(struct assembly *assembly, uint16_t code, uint32_t operand, size_t skip_if_true,
                 size_t skip_if_false)
{
    CHECK(assembly->length < assembly->capacity);
    assembly->program[assembly->length++] =
        (struct sock_filter){code, (uint8_t)skip_if_true, (uint8_t)skip_if_false, operand};
}

static void emit_load(struct assembly *assembly, size_t offset)
{
    emit(assembly, BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset, 0, 0);
}

static void emit_return(struct assembly *assembly, uint32_t action)
{
    emit(assembly, BPF_RET | BPF_K, action, 0, 0);
}

static void emit_trap_unless(struct assembly *assembly, uint16_t test, uint32_t operand, bool holds)
{
    emit(assembly, BPF_JMP | test | BPF_K, operand, holds, !holds);
    emit_return(assembly, SECCOMP_RET_TRAP);
}

static void emit_rule(struct assembly *assembly, const struct rule *rule)
{
    size_t count = rule->value_count;
    emit(assembly, BPF_JMP | BPF_JEQ | BPF_K, rule->number, 0, count ? count + 4 : 1);
    if (count) {
        emit_load(assembly,
                  offsetof(struct seccomp_data, args) + rule->argument * sizeof(uint64_t));
        emit(assembly, BPF_ALU | BPF_AND | BPF_K, rule->mask, 0, 0);
        for (size_t index = 0; index < count; index++)
            emit(assembly, BPF_JMP | BPF_JEQ | BPF_K, rule->values[index], count - index, 0);
        emit_return(assembly, SECCOMP_RET_TRAP);
    }
    emit_return(assembly, rule->action);
}

/* Allows FUTEX_WAKE within the bells, and goes on to what follows for anything else. */
static void emit_ringing(struct assembly *assembly)
{
    size_t address = offsetof(struct seccomp_data, args);
    const struct {
        size_t offset;
        uint32_t mask, value;
    } tests[] = {
        {offsetof(struct seccomp_data, nr), UINT32_MAX, SYS_futex},
        {address + sizeof(uint64_t), UINT32_MAX, FUTEX_WAKE},
        {address + sizeof(uint32_t), UINT32_MAX, STUB_BELLS >> 32},
        {address, ~(uint32_t)(STUB_BELLS_BYTES - 1), STUB_BELLS & UINT32_MAX},
    };
    for (size_t index = 0; index < ARRAY_LENGTH(tests); index++) {
        emit_load(assembly, tests[index].offset);
        emit(assembly, BPF_ALU | BPF_AND | BPF_K, tests[index].mask, 0, 0);
        emit(assembly, BPF_JMP | BPF_JEQ | BPF_K, tests[index].value, 0,
             3 * (ARRAY_LENGTH(tests) - index) - 2);
    }
    emit_return(assembly, SECCOMP_RET_ALLOW);
}

size_t stub_filter_build(struct sock_filter *program, size_t capacity)
{
    struct assembly assembly = {program, 0, capacity};
    size_t pointer = offsetof(struct seccomp_data, instruction_pointer);
    emit_load(&assembly, pointer + sizeof(uint32_t));
    emit_trap_unless(&assembly, BPF_JEQ, STUB_BASE >> 32, true);
    emit_load(&assembly, pointer);
    emit_trap_unless(&assembly, BPF_JGE, STUB_BASE & UINT32_MAX, true);
    emit_trap_unless(&assembly, BPF_JGE, STUB_VDSO & UINT32_MAX, false);
    emit_load(&assembly, offsetof(struct seccomp_data, arch));
    emit_trap_unless(&assembly, BPF_JEQ, AUDIT_ARCH_X86_64, true);
    emit_ringing(&assembly);
    emit_load(&assembly, offsetof(struct seccomp_data, nr));
    for (size_t index = 0; index < ARRAY_LENGTH(rules); index++)
        emit_rule(&assembly, &rules[index]);
    emit_return(&assembly, SECCOMP_RET_TRAP);
    return assembly.length;
}
