/* Calls that are made often, which the sandbox takes by a quicker way, behave like any other. */
#include <elf.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "syscall-compat/harness.h"

enum { ROUNDS = 20000, THREADS = 3, CARRY_FLAG = 1, TRAP_FLAG = 0x100 };

/* umask, from a site of its own. Gives the result if registers and flags were kept, else -1. */
static __attribute__((noinline)) long careful_umask(long mask)
{
    register long kept __asm__("r8") = mask + 1;
    double vector = (double)mask;
    long result = 0;
    char carry = 0;
    __asm__ volatile(".p2align 4; stc; mov %5, %%eax; syscall; setc %1"
                     : "=&a"(result), "=&d"(carry), "+r"(kept), "+x"(vector)
                     : "D"(mask), "i"(SYS_umask)
                     : "rcx", "r11", "memory");
    return carry == CARRY_FLAG && kept == mask + 1 && vector == (double)mask ? result : -1;
}

static void cycle_umask(void)
{
    umask(0);
    for (long round = 0; round < ROUNDS; round++)
        EXPECT_EQUAL(careful_umask((round + 1) & 0777), round & 0777);
}

static atomic_long alarms;

static void count_alarm(int signal)
{
    volatile double scratch = signal;
    scratch = scratch * 1.5;
    alarms++;
}

static void state_survives_a_storm_of_signals(void)
{
    MUST(sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_alarm}, NULL));
    MUST(setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL));
    while (alarms < 100)
        cycle_umask();
}

static void a_child_inherits_working_calls(void)
{
    cycle_umask();
    pid_t child = MUST(fork());
    cycle_umask();
    if (child == 0)
        _exit(0);
    EXPECT_EXIT(child, 0);
}

static void *ask_for_own_id(void *unused)
{
    long id = gettid();
    for (int round = 0; round < ROUNDS / 4; round++)
        EXPECT(gettid() == id && syscall(SYS_gettid) == id);
    return unused;
}

static void threads_share_a_site(void)
{
    pthread_t threads[THREADS];
    for (int index = 0; index < THREADS; index++)
        EXPECT_EQUAL(pthread_create(&threads[index], NULL, ask_for_own_id, NULL), 0);
    for (int index = 0; index < THREADS; index++)
        EXPECT_EQUAL(pthread_join(threads[index], NULL), 0);
}

static void code_made_writable_is_as_it_was_built(void)
{
    enum { PAGE = 4096, CODE_BYTES = 64 };
    uintptr_t address = (uintptr_t)careful_umask;
    char before[CODE_BYTES];
    memcpy(before, (void *)address, sizeof(before));
    cycle_umask();
    MUST(mprotect((void *)(address & -PAGE), 2 * PAGE, PROT_READ | PROT_WRITE | PROT_EXEC));
    cycle_umask();
    EXPECT(memcmp(before, (void *)address, sizeof(before)) == 0);
}

static void the_gs_base_can_be_used(void)
{
    enum { ARCH_SET_GS = 0x1001 };
    long word = 42;
    cycle_umask();
    MUST(syscall(SYS_arch_prctl, ARCH_SET_GS, &word));
    cycle_umask();
    long seen = 0;
    __asm__ volatile("mov %%gs:0, %0" : "=r"(seen));
    EXPECT_EQUAL(seen, word);
}

static atomic_long steps_taken;

static void count_step(int signal, siginfo_t *info, void *context)
{
    enum { FUNCTION_BYTES_MAX = 256, STEPS_MAX = 1000 };
    (void)signal, (void)context;
    uintptr_t offset = (uintptr_t)info->si_addr - (uintptr_t)careful_umask;
    steps_taken += offset < FUNCTION_BYTES_MAX;
    EXPECT(steps_taken < STEPS_MAX);
}

/* It has no red zone to lose to the push, as it makes a call. */
static __attribute__((noinline)) long steps_of_umask(void)
{
    steps_taken = 0;
    __asm__ volatile("pushfq; orq %0, (%%rsp); popfq" ::"i"(TRAP_FLAG) : "memory", "cc");
    long result = careful_umask(0);
    __asm__ volatile("pushfq; andq %0, (%%rsp); popfq" ::"i"(~TRAP_FLAG) : "memory", "cc");
    EXPECT_EQUAL(result, 0);
    return steps_taken;
}

static void a_program_can_step_through_a_hot_call(void)
{
    MUST(sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = count_step, .sa_flags = SA_SIGINFO},
                   NULL));
    umask(0);
    pid_t child = MUST(fork());
    if (child == 0)
        _exit((int)steps_of_umask());
    cycle_umask();
    umask(0);
    long steps = steps_of_umask();
    EXPECT(steps > 0);
    EXPECT_EXIT(child, (int)steps);
}

static int64_t nanoseconds(struct timespec time)
{
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void the_vdso_and_the_call_tell_one_time(void)
{
    EXPECT(memcmp((void *)getauxval(AT_SYSINFO_EHDR), ELFMAG, SELFMAG) == 0);
    struct timespec first;
    MUST(clock_gettime(CLOCK_MONOTONIC, &first));
    for (struct timespec last = first; nanoseconds(last) - nanoseconds(first) < 250000000;) {
        struct timespec by_call;
        MUST(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &by_call));
        EXPECT(nanoseconds(by_call) >= nanoseconds(last));
        MUST(clock_gettime(CLOCK_MONOTONIC, &last));
        EXPECT(nanoseconds(last) >= nanoseconds(by_call));
    }
}

static void an_x32_call_does_not_exist(void)
{
    enum { X32_BIT = 0x40000000, UNASSIGNED = 500 };
    EXPECT_ERROR(syscall(X32_BIT | UNASSIGNED), ENOSYS);
    EXPECT_ERROR(syscall(-1), ENOSYS);
}

TEST_MAIN(CASE(state_survives_a_storm_of_signals), CASE(a_child_inherits_working_calls),
          CASE(threads_share_a_site), CASE(code_made_writable_is_as_it_was_built),
          CASE(the_gs_base_can_be_used), CASE(the_vdso_and_the_call_tell_one_time),
          CASE(an_x32_call_does_not_exist), CASE(a_program_can_step_through_a_hot_call))
