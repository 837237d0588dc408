/* Each hardening flag stops the mistake that it is for, so none can be dropped unnoticed. */
#include <elf.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "abi/linux/address.h"
#include "platform/base/heap.h"
#include "platform/sched/sched.h"
#include "tests/unit/unit.h"

enum { SMALL = 8 };

/* Out of the optimizer's sight. */
static volatile int too_far = SMALL;
static volatile int largest = INT32_MAX;
static char *volatile escaped;

/* A sanitizer reports and exits; otherwise the process dies of `signal`. */
static void expect_stopped(void (*mistake)(void), int signal)
{
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        close(STDERR_FILENO);
        mistake();
        _exit(EXIT_SUCCESS);
    }
    int status = 0;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
#ifdef INSTRUMENTED_BUILD
    (void)signal;
    ck_assert_int_ne(status, 0);
#else
    ck_assert_msg(WIFSIGNALED(status) && WTERMSIG(status) == signal, "status %#x", status);
#endif
}

static void overflow_integer(void)
{
    largest = largest + 1;
}

static void index_past_array(void)
{
    static volatile struct {
        char array[SMALL];
        char after[SMALL];
    } pair;
    pair.array[too_far] = pair.after[0];
}

static __attribute__((noinline)) void smash_stack(void)
{
    char buffer[SMALL];
    escaped = buffer;
    for (int index = 0; index < 4 * too_far; index++)
        escaped[index] = 1;
    escaped = NULL;
}

START_TEST(overflows_trap)
{
    expect_stopped(overflow_integer, SIGILL);
    expect_stopped(index_past_array, SIGILL);
    expect_stopped(smash_stack, SIGABRT);
}
END_TEST

static __attribute__((noinline)) int read_then_dirty_local(void)
{
    char local[SMALL];
    escaped = local;
    int value = (uint8_t)escaped[0]; // NOLINT(clang-analyzer-core.uninitialized.Assign)
    escaped[0] = 1;
    escaped = NULL;
    return value;
}

START_TEST(locals_start_as_zero)
{
    int first = read_then_dirty_local();
    int second = read_then_dirty_local();
    ck_assert_int_eq(first + second, 0);
}
END_TEST

START_TEST(heap_memory_starts_as_zero)
{
    for (int round = 0; round < 2; round++) {
        AUTO_FREE struct span *object = NEW(struct span);
        AUTO_FREE volatile size_t *array = NEW_ARRAY(size_t, SMALL);
        ck_assert_uint_eq(object->length | array[SMALL - 1], 0);
        object->length = array[SMALL - 1] = 1;
    }
}
END_TEST

#ifndef INSTRUMENTED_BUILD
enum { STACK_PAGES = 4 };

static void use_large_frame(void)
{
    __attribute__((uninitialized)) char frame[3 * STACK_PAGES * PAGE_BYTES];
    escaped = frame;
    escaped[0] = 1;
    escaped = NULL;
}

/* Below the small stack are one guard page and then memory that can be written. */
static void step_over_guard(void)
{
    static _Alignas(PAGE_BYTES) char pages[4 * STACK_PAGES][PAGE_BYTES];
    static ucontext_t small, own;
    const size_t first = ARRAY_LENGTH(pages) - STACK_PAGES;
    mprotect(pages[first - 1], PAGE_BYTES, PROT_NONE);
    getcontext(&small);
    small.uc_stack = (stack_t){.ss_sp = pages[first], .ss_size = STACK_PAGES * sizeof(pages[0])};
    small.uc_link = &own;
    makecontext(&small, use_large_frame, 0);
    swapcontext(&own, &small);
}

START_TEST(a_large_frame_cannot_step_over_a_guard)
{
    expect_stopped(step_over_guard, SIGSEGV);
}
END_TEST
#define STACK_TESTS , a_large_frame_cannot_step_over_a_guard
#else
#define STACK_TESTS
#endif

static void check_guard_below_stack(void)
{
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    FILE *maps = fopen("/proc/self/maps", "re");
    uintptr_t guard_end = 0, start = 0;
    for (char line[PAGE_BYTES]; fgets(line, sizeof(line), maps);) {
        char *rest = NULL;
        start = strtoull(line, &rest, 16);
        uintptr_t end = strtoull(&rest[1], &rest, 16);
        if (here < end)
            break;
        guard_end = strncmp(rest, " ---", 4) == 0 ? end : 0;
    }
    (void)fclose(maps);
    ck_assert_uint_eq(start, guard_end);
    ck_assert_uint_le(here - start, FIBER_STACK_BYTES);
}

START_TEST(a_fibers_stack_has_a_guard)
{
    run_in_fiber(check_guard_below_stack);
}
END_TEST

static int note_first_image(struct dl_phdr_info *image, size_t size, void *protected)
{
    (void)size;
    for (size_t index = 0; index < image->dlpi_phnum; index++)
        *(bool *)protected |= image->dlpi_phdr[index].p_type == PT_GNU_RELRO && image->dlpi_addr;
    return 1;
}

START_TEST(the_program_is_relocatable_and_its_relocations_are_read_only)
{
    bool protected = false;
    dl_iterate_phdr(note_first_image, &protected);
    ck_assert(protected);
    bool bound_at_start = false;
    for (const Elf64_Dyn *entry = _DYNAMIC; entry->d_tag != DT_NULL; entry++)
        bound_at_start |= entry->d_tag == DT_FLAGS && entry->d_un.d_val & DF_BIND_NOW;
    ck_assert(bound_at_start);
}
END_TEST

#if defined(__clang__) && defined(__OPTIMIZE__) && !defined(INSTRUMENTED_BUILD)
static void fill_past_buffer(void)
{
    static char buffer[SMALL];
    memset(buffer, 1, too_far + 1);
    escaped = buffer;
}

static int takes_nothing(void)
{
    return 0;
}

static void call_through_wrong_type(void)
{
    void *volatile address = (void *)takes_nothing;
    ((void (*)(int))address)(1);
}

START_TEST(the_release_build_checks_copies_and_indirect_calls)
{
    expect_stopped(fill_past_buffer, SIGABRT);
    expect_stopped(call_through_wrong_type, SIGILL);
}
END_TEST
#define RELEASE_TESTS , the_release_build_checks_copies_and_indirect_calls
#else
#define RELEASE_TESTS
#endif

UNIT_MAIN("hardening", overflows_trap, locals_start_as_zero, heap_memory_starts_as_zero,
          a_fibers_stack_has_a_guard STACK_TESTS,
          the_program_is_relocatable_and_its_relocations_are_read_only RELEASE_TESTS)
