/* What a handler sees and can change: registers, FPU state, stacks, faults and restarts. */
#include <immintrin.h>
#include <setjmp.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <ucontext.h>

#include "syscall-compat/tasks.h"

#define AUTODISARM (1U << 31)

static volatile sig_atomic_t calls;
static siginfo_t seen;
static mcontext_t seen_machine;
static sigjmp_buf escape;
static char alternate[65536];

static void record(int signal, siginfo_t *info, void *context)
{
    (void)signal;
    seen = *info;
    seen_machine = ((ucontext_t *)context)->uc_mcontext;
    calls++;
}

static void record_and_escape(int signal, siginfo_t *info, void *context)
{
    record(signal, info, context);
    siglongjmp(escape, 1);
}

#define EXPECT_FAULT(statement, signal, code) \
    do {                                      \
        handle(signal, record_and_escape, 0); \
        if (!sigsetjmp(escape, 1)) {          \
            statement;                        \
            fail(HERE, "no fault");           \
        }                                     \
        EXPECT_EQUAL(seen.si_code, code);     \
    } while (0)

static void faults_say_why_and_where(void)
{
    static char *volatile page;
    page = MUST(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    EXPECT_FAULT(page[5] = 1, SIGSEGV, SEGV_ACCERR);
    EXPECT_EQUAL(seen.si_addr, page + 5);
    EXPECT_EQUAL(seen_machine.gregs[REG_CR2], page + 5);
    EXPECT_EQUAL(seen_machine.gregs[REG_TRAPNO], 14);
    EXPECT(seen_machine.gregs[REG_ERR] & 2);
    MUST(munmap(page, 4096));
    EXPECT_FAULT(page[5] = 1, SIGSEGV, SEGV_MAPERR);
    EXPECT_FAULT(__asm__ volatile("ud2"), SIGILL, ILL_ILLOPN);
    EXPECT_EQUAL(seen.si_addr, seen_machine.gregs[REG_RIP]);
    EXPECT_FAULT(__asm__ volatile("int3"), SIGTRAP, SI_KERNEL);
    EXPECT_FAULT(__asm__ volatile("hlt"), SIGSEGV, SI_KERNEL);
    EXPECT_FAULT(__asm__ volatile("xor %%eax, %%eax; div %%eax" ::
                                      : "eax", "edx"),
                 SIGFPE, FPE_INTDIV);
}

static void fault_while_blocked(void)
{
    handle(SIGILL, record, 0);
    mask_signal(SIG_BLOCK, SIGILL);
    __asm__ volatile("ud2");
}

static void fault_without_a_stack(void)
{
    handle(SIGILL, record, 0);
    handle(SIGSEGV, record, 0);
    __asm__ volatile("xor %esp, %esp; ud2");
}

static void return_without_a_frame(void)
{
    __asm__ volatile("xor %%esp, %%esp; syscall" ::"a"(SYS_rt_sigreturn));
}

static void spoil_mxcsr(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)info;
    ((ucontext_t *)context)->uc_mcontext.fpregs->mxcsr = UINT32_MAX;
}

static void return_with_bad_fpu_state(void)
{
    handle(SIGUSR1, spoil_mxcsr, 0);
    MUST(raise(SIGUSR1));
}

static void spoil_address(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)info;
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] = INT64_MAX;
}

static void return_to_no_address(void)
{
    handle(SIGUSR1, spoil_address, 0);
    MUST(raise(SIGUSR1));
}

static void hopeless_faults_kill(void)
{
    MUST(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}));
    EXPECT_KILLED(spawn(fault_while_blocked), SIGILL);
    EXPECT_KILLED(spawn(fault_without_a_stack), SIGSEGV);
    EXPECT_KILLED(spawn(return_without_a_frame), SIGSEGV);
    EXPECT_KILLED(spawn(return_to_no_address), SIGSEGV);
    EXPECT_KILLED(spawn(return_with_bad_fpu_state), SIGSEGV);
}

static void edit_context(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)info;
    ucontext_t *saved = context;
    EXPECT_EQUAL(_mm_getcsr() & _MM_ROUND_MASK, _MM_ROUND_NEAREST);
    EXPECT_EQUAL((uintptr_t)saved % 16, 0);
    saved->uc_mcontext.gregs[REG_RIP] += 2;
    saved->uc_mcontext.gregs[REG_RCX]++;
    saved->uc_mcontext.gregs[REG_RAX] = -512;
    saved->uc_mcontext.fpregs->_xmm[3].element[0]++;
    sigaddset(&saved->uc_sigmask, SIGUSR2);
}

static void a_handler_can_edit_its_context(void)
{
    handle(SIGILL, edit_context, 0);
    _MM_SET_ROUNDING_MODE(_MM_ROUND_UP);
    long counter = 10;
    long result = 0;
    int vector = 20;
    __asm__ volatile("movd %2, %%xmm3; ud2; movd %%xmm3, %2"
                     : "+c"(counter), "+a"(result), "+r"(vector)::"xmm3");
    EXPECT(counter == 11 && result == -512 && vector == 21);
    EXPECT_EQUAL(_MM_GET_ROUNDING_MODE(), _MM_ROUND_UP);
    sigset_t mask;
    MUST(sigprocmask(SIG_BLOCK, NULL, &mask));
    EXPECT(sigismember(&mask, SIGUSR2) && !sigismember(&mask, SIGILL));
}

static void clear_vectors(int signal, siginfo_t *info, void *context)
{
    __asm__ volatile("vzeroall");
    record(signal, info, context);
}

static void wide_vectors_survive_a_timer(void)
{
    if (!__builtin_cpu_supports("avx"))
        return;
    uint64_t before[4] = {1, 2, 3, 4};
    uint64_t after[4] = {0};
    handle(SIGALRM, clear_vectors, 0);
    MUST(setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL));
    __asm__ volatile("vmovdqu %1, %%ymm7; 1: cmpl $5, %2; jl 1b; vmovdqu %%ymm7, %0"
                     : "=m"(after)
                     : "m"(before), "m"(calls)
                     : "xmm7", "cc");
    EXPECT(memcmp(before, after, sizeof(before)) == 0);
}

static void check_alternate(int signal, siginfo_t *info, void *context)
{
    stack_t now;
    EXPECT((uintptr_t)&now - (uintptr_t)alternate < sizeof(alternate));
    MUST(sigaltstack(NULL, &now));
    if (((ucontext_t *)context)->uc_stack.ss_flags & AUTODISARM) {
        EXPECT_EQUAL(now.ss_flags, SS_DISABLE);
    } else {
        EXPECT_EQUAL(now.ss_flags, SS_ONSTACK);
        EXPECT_ERROR(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL), EPERM);
    }
    record(signal, info, context);
}

static void handlers_use_the_alternate_stack(void)
{
    EXPECT_ERROR(sigaltstack(&(stack_t){alternate, 0, 100}, NULL), ENOMEM);
    EXPECT_ERROR(sigaltstack(&(stack_t){alternate, 77, sizeof(alternate)}, NULL), EINVAL);
    handle(SIGUSR1, check_alternate, SA_ONSTACK);
    MUST(sigaltstack(&(stack_t){alternate, 0, sizeof(alternate)}, NULL));
    MUST(raise(SIGUSR1));
    MUST(sigaltstack(&(stack_t){alternate, (int)AUTODISARM, sizeof(alternate)}, NULL));
    MUST(raise(SIGUSR1));
    MUST(raise(SIGUSR1));
    EXPECT_EQUAL(calls, 3);
}

static int recurse(const volatile char *above)
{
    volatile char room[4000];
    room[0] = *above;
    return calls ? 0 : recurse(room) + room[0];
}

static void stack_overflow_can_be_caught(void)
{
    MUST(sigaltstack(&(stack_t){alternate, 0, sizeof(alternate)}, NULL));
    handle(SIGSEGV, record_and_escape, SA_ONSTACK);
    if (!sigsetjmp(escape, 1))
        recurse("");
    EXPECT_EQUAL(calls, 1);
}

static int channel[2];

static void feed_channel(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)info, (void)context;
    EXPECT_EQUAL(write(channel[1], "x", 1), 1);
}

static void interrupt_parent(void)
{
    wait_until_asleep(getppid());
    MUST(kill(getppid(), SIGUSR1));
}

static void calls_restart_only_if_asked(void)
{
    char byte;
    MUST(pipe(channel));
    for (int round = 0; round < 500; round++) /* so that the call site is a hot one */
        MUST(read(channel[0], &byte, 0));
    handle(SIGUSR1, feed_channel, SA_RESTART);
    spawn(interrupt_parent);
    EXPECT_EQUAL(read(channel[0], &byte, 1), 1);
    handle(SIGUSR1, record, 0);
    spawn(interrupt_parent);
    EXPECT_ERROR(read(channel[0], &byte, 1), EINTR);

    struct timespec left = {0};
    handle(SIGUSR1, record, SA_RESTART);
    spawn(interrupt_parent);
    EXPECT_ERROR(nanosleep(&(struct timespec){100, 0}, &left), EINTR);
    EXPECT(left.tv_sec > 50);
    EXPECT_ERROR(syscall(SYS_restart_syscall), EINTR);
}

static void fault_with_its_signal_pending(void)
{
    MUST(prctl(PR_SET_DUMPABLE, 0));
    mask_signal(SIG_BLOCK, SIGILL);
    EXPECT_EQUAL(raise(SIGILL), 0);
    __builtin_trap();
}

static void a_fault_kills_though_its_signal_was_pending(void)
{
    EXPECT_KILLED(spawn(fault_with_its_signal_pending), SIGILL);
}

TEST_MAIN(CASE(faults_say_why_and_where), CASE(hopeless_faults_kill),
          CASE(a_handler_can_edit_its_context), CASE(wide_vectors_survive_a_timer),
          CASE(handlers_use_the_alternate_stack), CASE(stack_overflow_can_be_caught),
          CASE(calls_restart_only_if_asked), CASE(a_fault_kills_though_its_signal_was_pending))
