/* The real platform, driven without a kernel: a few instructions stand in for the guest. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "platform/sched/sched.h"
#include "platform/sched/timer.h"
#include "platform/systrap/internal.h"
#include "platform/systrap/systrap.h"
#include "tests/unit/unit.h"

enum { CODE = 0x100000, DATA = 0x200000, UNMAPPED = 0x300000 };

#define INSTRUCTIONS(literal) bytes_make(literal, sizeof(literal) - 1)
#define SYSCALL_LOOP "\x0f\x05\xeb\xfc"

static struct platform *platform;
static void (*test_body)(void);

static void run_body(void *unused)
{
    (void)unused;
    test_body();
    _exit(EXIT_SUCCESS);
}

/* As the first process of a pid namespace, so that no stub outlives the test. */
static void on_systrap(void (*body)(void))
{
    ck_assert_int_eq(unshare(CLONE_NEWUSER | CLONE_NEWPID), 0);
    pid_t sentry = fork();
    if (sentry == 0) {
        const char *step = "";
        test_body = body;
        ck_assert_int_eq(sched_init(), 0);
        ck_assert_msg(systrap_start(&platform, &step) == 0, "%s", step);
        ck_assert_int_eq(sched_start_workers(), 0);
        fiber_spawn(run_body, NULL);
        sched_run();
    }
    int status = 0;
    ck_assert_int_eq(waitpid(sentry, &status, 0), sentry);
    _exit(status != 0);
}

static struct context *guest_running(struct bytes code)
{
    struct context *context = NULL;
    ck_assert_int_eq(platform_new_space(platform, &context), 0);
    struct memory_change changes[] = {
        {MEMORY_MAP,
         {CODE, CODE + PAGE_BYTES},
         PROT_READ | PROT_WRITE | PROT_EXEC,
         .flags = MAP_PRIVATE},
        {MEMORY_MAP, {DATA, DATA + PAGE_BYTES}, PROT_READ | PROT_WRITE, .flags = MAP_PRIVATE},
    };
    size_t done = 0;
    ck_assert_int_eq(context_change_memory(context, changes, 2, &done), 0);
    ck_assert_int_eq(space_write(context->space, uaddr_make(CODE), code), code.length);
    context->registers =
        (struct cpu_registers){.rip = CODE, .cs = USER_CODE_SEGMENT, .rsp = DATA + PAGE_BYTES};
    context_reset_fpu(context);
    return context;
}

static struct stop run_until(struct context *context, enum stop_reason reason)
{
    struct stop stop;
    context_run(context, &stop);
    ck_assert_int_eq(stop.reason, reason);
    return stop;
}

static uint64_t word_at(struct context *context, uint64_t address)
{
    uint64_t word = 0;
    ck_assert_int_eq(space_read(context->space, uaddr_make(address), SPAN_OF(word)), sizeof(word));
    return word;
}

#define SYSTRAP_TEST(name)         \
    static void name##_body(void); \
    START_TEST(name)               \
    {                              \
        on_systrap(name##_body);   \
    }                              \
    END_TEST                       \
    static void name##_body(void)

SYSTRAP_TEST(a_call_stops_with_its_registers)
{
    struct context *context = guest_running(INSTRUCTIONS(SYSCALL_LOOP));
    context->registers.r12 = 12;
    context->registers.fs_base = DATA;
    for (uint64_t number = 0; number < 5000; number++) {
        context->registers.rax = number % SYS_io_pgetevents;
        ck_assert(run_until(context, STOP_SYSCALL).trapped);
        ck_assert_uint_eq(context->registers.orig_rax, number % SYS_io_pgetevents);
    }
    ck_assert_uint_eq(context->registers.rip, CODE + 2);
    ck_assert_uint_eq(context->registers.r12, 12);
    ck_assert_uint_eq(context->registers.fs_base, DATA);
}

SYSTRAP_TEST(a_patched_call_does_not_trap)
{
    struct context *context =
        guest_running(INSTRUCTIONS("\x48\x89\xd9\xff\xe5")); /* rcx = rbx; jump to rbp */
    context->registers.rbx = CODE;
    context->registers.rbp = platform->call_entry.va;
    for (uint64_t number = 0; number < 5000; number++) {
        context->registers.rax = number;
        ck_assert(!run_until(context, STOP_SYSCALL).trapped);
        ck_assert_uint_eq(context->registers.orig_rax, number);
        ck_assert_uint_eq(context->registers.rsp, DATA + PAGE_BYTES);
    }
}

SYSTRAP_TEST(a_32_bit_call_does_not_reach_the_host)
{
    struct context *context = guest_running(INSTRUCTIONS("\xcd\x80"));
    context->registers.rax = 1; /* exit */
    struct stop stop;
    context_run(context, &stop);
    ck_assert(stop.reason == STOP_FOREIGN_SYSCALL || stop.reason == STOP_FAULT);
}

/* The host emulates this page, unless it was booted without it. */
SYSTRAP_TEST(a_vsyscall_does_not_reach_the_host)
{
    struct context *context = guest_running(INSTRUCTIONS("\xff\xd3\x0f\x0b")); /* call rbx */
    context->registers.rbx = 0xffffffffff600000;
    context->registers.rdi = DATA;
    struct stop stop;
    context_run(context, &stop);
    bool trapped = stop.reason == STOP_SYSCALL && context->registers.orig_rax == SYS_gettimeofday &&
                   context->registers.rip == CODE + 2;
    ck_assert(trapped || (stop.reason == STOP_FAULT && stop.fault.signal == SIGSEGV));
    ck_assert_uint_eq(word_at(context, DATA), 0);
}

/* A processor has one of these two, and the host returns from it to where it put its vDSO. */
SYSTRAP_TEST(a_fast_32_bit_call_gives_no_address_away)
{
    enum { CODE_SEGMENT_32 = 0x23, VDSO_BYTES_MAX = 16 * PAGE_BYTES };
    const struct bytes calls[] = {INSTRUCTIONS("\x0f\x05"), INSTRUCTIONS("\x0f\x34")};
    for (size_t index = 0; index < ARRAY_LENGTH(calls); index++) {
        struct context *context = guest_running(calls[index]);
        context->registers.cs = CODE_SEGMENT_32;
        context->registers.rsp = context->registers.rbp = DATA;
        struct stop stop;
        context_run(context, &stop);
        ck_assert(stop.reason == STOP_FOREIGN_SYSCALL || stop.reason == STOP_FAULT);
        ck_assert_uint_ge(context->registers.rip - getauxval(AT_SYSINFO_EHDR), VDSO_BYTES_MAX);
    }
}

static bool is_near(uint64_t word, const void *place)
{
    enum { DISTANCE = 1 << 20 };
    return word - (uint64_t)place + DISTANCE < 2 * DISTANCE;
}

SYSTRAP_TEST(a_stubs_stack_has_no_address_of_the_sentrys)
{
    static uint64_t words[SLOT_STACK_BYTES / sizeof(uint64_t)];
    struct context *context = guest_running(INSTRUCTIONS(SYSCALL_LOOP));
    ck_assert_int_eq(pread(stub_of(context->space)->slots_fd, words, sizeof(words), 0),
                     sizeof(words));
    for (size_t index = 0; index < ARRAY_LENGTH(words); index++)
        ck_assert_msg(!dladdr((void *)words[index], &(Dl_info){0}) &&
                          !is_near(words[index], environ) &&
                          !is_near(words[index], __builtin_thread_pointer()),
                      "%#lx is on the stack", words[index]);
}

SYSTRAP_TEST(a_new_stub_has_none_of_the_sentrys_vectors)
{
    struct context *context = NULL;
    struct fpu_state state = {0};
    static const struct fpu_state zeros;
    ck_assert_int_eq(platform_new_space(platform, &context), 0);
    ck_assert_int_eq(context_get_fpu(context, &state), 0);
    ck_assert_mem_eq(state.xmm, zeros.xmm, sizeof(zeros.xmm));
    ck_assert_mem_eq(state.extended, zeros.extended, sizeof(zeros.extended));
}

SYSTRAP_TEST(a_fault_gives_its_address)
{
    struct context *context = guest_running(INSTRUCTIONS("\x48\x8b\x07"));
    context->registers.rdi = UNMAPPED;
    struct stop stop = run_until(context, STOP_FAULT);
    ck_assert_int_eq(stop.fault.signal, SIGSEGV);
    ck_assert_uint_eq(stop.fault.address.va, UNMAPPED);
    context->registers.rip = UINT64_C(1) << 63;
    run_until(context, STOP_FAULT);
}

static struct context *spinning;

static void interrupt_spinning(struct timer *timer)
{
    context_interrupt(spinning);
    timer_start(timer, clock_deadline_after(50 * MICROSECOND), interrupt_spinning);
}

SYSTRAP_TEST(interrupts_keep_the_fpu_state)
{
    spinning = guest_running(INSTRUCTIONS("\x66\x48\x0f\x6e\xdf\xeb\xfe")); /* xmm3 = rdi; spin */
    spinning->registers.rdi = 0x5a;
    struct timer timer = {0};
    interrupt_spinning(&timer);
    for (int round = 0; round < 500 || spinning->registers.rip == CODE; round++)
        run_until(spinning, STOP_INTERRUPT);
    struct fpu_state state;
    ck_assert_int_eq(context_get_fpu(spinning, &state), 0);
    ck_assert_uint_eq(state.xmm[3 * 16], 0x5a);
    state.mxcsr = UINT32_MAX;
    ck_assert_int_eq(context_set_fpu(spinning, &state), -EINVAL);
}

SYSTRAP_TEST(a_fork_copies_and_a_thread_shares)
{
    struct context *parent = guest_running(INSTRUCTIONS("\x48\xff\x07" SYSCALL_LOOP)); /* ++*rdi */
    parent->registers.rdi = DATA;
    struct context *thread = NULL;
    struct context *child = NULL;
    ck_assert_int_eq(context_new_thread(parent, &thread), 0);
    run_until(thread, STOP_SYSCALL);
    ck_assert_int_eq(context_fork(thread, &child), 0);
    child->registers.rip = CODE;
    run_until(child, STOP_SYSCALL);
    ck_assert_uint_eq(word_at(parent, DATA), 1);
    ck_assert_uint_eq(word_at(child, DATA), 2);

    uint64_t expected = 1;
    ck_assert_int_eq(context_compare_exchange(parent, uaddr_make(DATA), 4, &expected, 7), 0);
    ck_assert_uint_eq(word_at(thread, DATA), 7);
    ck_assert_int_eq(context_compare_exchange(parent, uaddr_make(UNMAPPED), 4, &expected, 7),
                     -EFAULT);
}

/* Where the stub's code has `syscall` followed by `ud2`: the guest regains control after it. */
static uint64_t stub_syscall_instruction(struct context *context)
{
    uint8_t code[STUB_CODE_BYTES];
    ck_assert_int_eq(space_read(context->space, uaddr_make(STUB_BASE), SPAN_OF(code)),
                     sizeof(code));
    const uint8_t *found = memmem(code, sizeof(code), "\x0f\x05\x0f\x0b", 4);
    ck_assert_ptr_nonnull(found);
    return STUB_BASE + (uint64_t)(found - code);
}

SYSTRAP_TEST(a_jump_into_the_stub_gains_no_call)
{
    enum { URETPROBE = 335, UPROBE = 336 }; /* the host exempts these from every filter */
    struct context *context = guest_running(INSTRUCTIONS(SYSCALL_LOOP));
    uint64_t instruction = stub_syscall_instruction(context);
    for (uint64_t number = 0; number < 512; number++) {
        if (number == SYS_rt_sigreturn || number == SYS_sched_yield || number == URETPROBE ||
            number == UPROBE)
            continue;
        context->registers = (struct cpu_registers){.rip = instruction,
                                                    .cs = USER_CODE_SEGMENT,
                                                    .rax = number,
                                                    .rdi = DATA,
                                                    .rsi = PAGE_BYTES};
        struct stop stop;
        context_run(context, &stop);
        bool trapped = stop.reason == STOP_SYSCALL && context->registers.orig_rax == number;
        bool refused = stop.reason == STOP_FAULT && context->registers.rip == instruction + 2 &&
                       context->registers.rax == (uint64_t)-EPERM;
        ck_assert_msg(trapped || refused, "call %lu got through", number);
    }
    ck_assert_uint_eq(word_at(context, DATA), 0);
}

static bool wake_is_trapped(struct context *context, uint64_t address, uint64_t operation)
{
    context->registers = (struct cpu_registers){.rip = stub_syscall_instruction(context),
                                                .cs = USER_CODE_SEGMENT,
                                                .rax = SYS_futex,
                                                .rdi = address,
                                                .rsi = operation,
                                                .rdx = 1};
    struct stop stop;
    context_run(context, &stop);
    return stop.reason == STOP_SYSCALL;
}

SYSTRAP_TEST(a_stub_can_wake_only_the_bells)
{
    struct context *context = guest_running(INSTRUCTIONS(SYSCALL_LOOP));
    uint64_t last = STUB_FIXED_END - sizeof(uint32_t);
    ck_assert(!wake_is_trapped(context, STUB_BELLS, FUTEX_WAKE));
    ck_assert(!wake_is_trapped(context, last, FUTEX_WAKE));
    const uint64_t others[] = {STUB_BELLS - sizeof(uint32_t), STUB_FIXED_END, SLOTS_BASE, DATA,
                               STUB_BELLS & UINT32_MAX};
    for (size_t index = 0; index < ARRAY_LENGTH(others); index++)
        ck_assert(wake_is_trapped(context, others[index], FUTEX_WAKE));
    for (uint64_t operation = FUTEX_WAKE + 1; operation <= UINT8_MAX; operation++)
        ck_assert(wake_is_trapped(context, last, operation));
}

static void run_for_ever(void *context)
{
    run_until(context, STOP_KILLED);
}

SYSTRAP_TEST(spoiled_bells_lose_no_call_and_no_fork)
{
    enum { TICKET = 1 << 23 }; /* above any pid */
    /* Fills the rsi words at rbx with eax, over and over. */
    struct context *spoiler =
        guest_running(INSTRUCTIONS("\x48\x89\xdf\x48\x89\xf1\xf3\xab\xeb\xf6"));
    struct context *parent = guest_running(INSTRUCTIONS(SYSCALL_LOOP));
    struct stub *starting = NULL;
    ck_assert_int_eq(stub_expect(platform, 0, &starting), 0);
    doorbell_register(starting->first_thread, TICKET);
    spoiler->registers.rax = TICKET;
    spoiler->registers.rbx = STUB_BELLS;
    spoiler->registers.rsi = sizeof(struct bells) / sizeof(uint32_t);
    ck_assert_ptr_nonnull(fiber_spawn(run_for_ever, spoiler));
    /* Each round takes seconds if the spoiler has a processor to itself. */
    for (int round = 0; round < 2; round++) {
        struct context *child = NULL;
        ck_assert_int_eq(context_fork(parent, &child), 0);
        run_until(child, STOP_SYSCALL);
        run_until(parent, STOP_SYSCALL);
    }
    ck_assert_int_eq(starting->state, STUB_STARTING);
}

SYSTRAP_TEST(a_child_that_cannot_map_its_mailboxes_ends)
{
    struct context *parent = guest_running(INSTRUCTIONS(SYSCALL_LOOP));
    struct rlimit no_room = {0};
    ck_assert_int_eq(prlimit(space_host_id(parent->space), RLIMIT_AS, &no_room, NULL), 0);
    struct context *child = NULL;
    ck_assert_int_eq(context_fork(parent, &child), 0);
    run_until(child, STOP_KILLED);
    run_until(parent, STOP_SYSCALL);
}

/* With the kernel lock held throughout, so that nobody takes the call. */
static void stop_and_continue_during_call(struct timer *timer)
{
    if (!word_at(spinning, DATA)) {
        timer_start(timer, clock_deadline_after(MILLISECOND), stop_and_continue_during_call);
        return;
    }
    const struct mailbox *mailbox = thread_of(spinning)->mailbox;
    int pid = space_host_id(spinning->space);
    uint8_t go = 0;
    ck_assert_int_eq(space_write(spinning->space, uaddr_make(DATA), BYTES_OF(go)), sizeof(go));
    for (int round = 0; round < 10; round++) {
        while (mailbox->turn != TURN_ASLEEP)
            usleep(1000);
        usleep(1000);
        ck_assert_int_eq(kill(pid, SIGSTOP), 0);
        ck_assert_int_eq(waitid(P_PID, (id_t)pid, &(siginfo_t){0}, WSTOPPED), 0);
        ck_assert_int_eq(kill(pid, SIGCONT), 0);
    }
}

SYSTRAP_TEST(a_call_survives_being_paused)
{
    /* Sets *rdi, and makes a call once that has been cleared. */
    spinning = guest_running(INSTRUCTIONS("\xfe\x07\x80\x3f\x00\x75\xfb\x0f\x05"));
    spinning->registers.rdi = DATA;
    spinning->registers.rax = SYS_getpid;
    struct timer timer = {0};
    timer_start(&timer, 0, stop_and_continue_during_call);
    run_until(spinning, STOP_SYSCALL);
    ck_assert_uint_eq(spinning->registers.orig_rax, SYS_getpid);
    ck_assert_uint_eq(spinning->registers.rip, CODE + 9);
}

SYSTRAP_TEST(a_stub_that_the_host_kills_is_noticed)
{
    struct context *context = guest_running(INSTRUCTIONS("\xeb\xfe"));
    ck_assert_int_eq(getpid(), 1); /* so the signal stays within this test's namespace */
    ck_assert_int_eq(kill(-1, SIGKILL), 0);
    run_until(context, STOP_KILLED);
}

SYSTRAP_TEST(a_doomed_stub_that_does_not_answer_is_killed)
{
    struct context *context = guest_running(INSTRUCTIONS("\xeb\xfe"));
    ck_assert_int_eq(kill(stub_of(context->space)->pid, SIGSTOP), 0);
    context_doom(context);
    run_until(context, STOP_KILLED);
}

/* As if it had gone on computing for a minute since. */
static void interrupt_long_ago(struct timer *timer)
{
    (void)timer;
    context_interrupt(spinning);
    thread_of(spinning)->time_at_interrupt = -60 * SECOND;
}

static void expect_deaf_stub_is_killed(timer_expired *interrupt)
{
    spinning = guest_running(INSTRUCTIONS("\xeb\xfe"));
    ck_assert_int_eq(kill(stub_of(spinning->space)->pid, SIGSTOP), 0);
    struct timer timer = {0};
    timer_start(&timer, 0, interrupt);
    run_until(spinning, STOP_KILLED);
}

SYSTRAP_TEST(a_stub_that_ignores_an_interrupt_is_killed)
{
    expect_deaf_stub_is_killed(interrupt_long_ago);
}

static void interrupt_and_wait_long(struct timer *timer)
{
    (void)timer;
    context_interrupt(spinning);
    thread_of(spinning)->interrupt_checks_left = 1;
}

SYSTRAP_TEST(a_stub_that_sleeps_through_an_interrupt_is_killed)
{
    expect_deaf_stub_is_killed(interrupt_and_wait_long);
}

static struct fiber *sleeper;

static void wake_sleeper(struct timer *timer)
{
    (void)timer;
    fiber_wake(sleeper);
}

static pid_t fork_stray(void)
{
    pid_t stray = fork();
    if (stray == 0)
        _exit(pause());
    return stray;
}

static void await_end_of(pid_t stray)
{
    sleeper = fiber_current();
    for (struct timer timer = {0}; host_child_lives(stray); timer_stop(&timer)) {
        timer_start(&timer, clock_deadline_after(10 * MILLISECOND), wake_sleeper);
        fiber_park();
    }
}

SYSTRAP_TEST(a_child_that_never_checks_in_is_swept_away)
{
    struct context *known = guest_running(INSTRUCTIONS(SYSCALL_LOOP));
    pid_t stray = fork_stray();
    struct stub *abandoned = NULL;
    ck_assert_int_eq(stub_expect(platform, 0, &abandoned), 0);
    stub_release(&abandoned->space);
    await_end_of(stray);
    run_until(known, STOP_SYSCALL);
}

/* As if the Sentry had granted so many clones. The counter is this pid namespace's own. */
static void skip_pids(pid_t last, int count)
{
    int fd = open("/proc/sys/kernel/ns_last_pid", O_WRONLY);
    ck_assert_int_gt(dprintf(fd, "%d", last + count), 0);
    close(fd);
    while (count--)
        strays_note_clone();
}

SYSTRAP_TEST(a_stray_cannot_hide_among_many_pids)
{
    enum { MANY = 10000 };
    struct context *known = guest_running(INSTRUCTIONS(SYSCALL_LOOP));
    struct stub *abandoned = NULL;
    ck_assert_int_eq(stub_expect(platform, 0, &abandoned), 0);
    pid_t early = fork_stray();
    skip_pids(early, MANY);
    struct context *child = NULL;
    ck_assert_int_eq(context_fork(known, &child), 0);
    run_until(child, STOP_SYSCALL);
    skip_pids(space_host_id(child->space), MANY);
    pid_t late = fork_stray();
    stub_release(&abandoned->space);
    await_end_of(early);
    await_end_of(late);
    run_until(child, STOP_SYSCALL);
}

UNIT_MAIN("systrap", a_call_stops_with_its_registers, a_patched_call_does_not_trap,
          a_32_bit_call_does_not_reach_the_host, a_fault_gives_its_address,
          interrupts_keep_the_fpu_state, a_fork_copies_and_a_thread_shares,
          a_jump_into_the_stub_gains_no_call, a_stub_can_wake_only_the_bells,
          spoiled_bells_lose_no_call_and_no_fork, a_child_that_cannot_map_its_mailboxes_ends,
          a_call_survives_being_paused, a_stub_that_the_host_kills_is_noticed,
          a_doomed_stub_that_does_not_answer_is_killed, a_stub_that_ignores_an_interrupt_is_killed,
          a_child_that_never_checks_in_is_swept_away, a_stray_cannot_hide_among_many_pids,
          a_stub_that_sleeps_through_an_interrupt_is_killed, a_vsyscall_does_not_reach_the_host,
          a_fast_32_bit_call_gives_no_address_away, a_stubs_stack_has_no_address_of_the_sentrys,
          a_new_stub_has_none_of_the_sentrys_vectors)
