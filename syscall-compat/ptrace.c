/* ptrace as strace and gdb use it, process_vm_readv and writev, and core dumps. */
#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/procfs.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "syscall-compat/tasks.h"

#define CALL_STOP W_STOPCODE(SIGTRAP | 0x80)
#define EVENT_STOP(signal, event) W_STOPCODE((signal) | (event) << 8)

static volatile long marker = 1;

/* Gives a child that is stopped before `body`. */
static pid_t spawn_traced(void (*body)(void), long options)
{
    pid_t child = MUST(fork());
    if (child == 0) {
        MUST(ptrace(PTRACE_TRACEME, 0, 0, 0));
        kill(getpid(), SIGSTOP);
        body();
        _exit(0);
    }
    EXPECT_EQUAL(wait_status(child, 0), W_STOPCODE(SIGSTOP));
    MUST(ptrace(PTRACE_SETOPTIONS, child, 0, options | PTRACE_O_EXITKILL));
    return child;
}

static int resume(enum __ptrace_request request, pid_t child, long signal)
{
    MUST(ptrace(request, child, 0, signal));
    return wait_status(child, __WALL);
}

static struct user_regs_struct registers_of(pid_t child)
{
    struct user_regs_struct registers;
    MUST(ptrace(PTRACE_GETREGS, child, 0, &registers));
    return registers;
}

static long message_of(pid_t child)
{
    long message = 0;
    MUST(ptrace(PTRACE_GETEVENTMSG, child, 0, &message));
    return message;
}

static void exit_with_call_result(void)
{
    _exit((int)syscall(SYS_close, 1234));
}

static void calls_can_be_watched_and_changed(void)
{
    for (int round = 0; round < 500; round++) /* so that the call site is a hot one */
        syscall(SYS_getppid);
    pid_t child = spawn_traced(exit_with_call_result, PTRACE_O_TRACESYSGOOD);
    struct __ptrace_syscall_info call;
    EXPECT_EQUAL(resume(PTRACE_SYSCALL, child, 0), CALL_STOP);
    EXPECT_EQUAL(ptrace(PTRACE_GET_SYSCALL_INFO, child, sizeof(call), &call), 80);
    EXPECT(call.op == PTRACE_SYSCALL_INFO_ENTRY && call.entry.nr == SYS_close);
    EXPECT_EQUAL(call.entry.args[0], 1234);
    EXPECT_EQUAL(registers_of(child).rax, -ENOSYS);
    EXPECT_EQUAL(ptrace(PTRACE_PEEKTEXT, child, call.instruction_pointer - 2, 0) & 0xffff, 0x050f);
    MUST(ptrace(PTRACE_POKEUSER, child, offsetof(struct user, regs.orig_rax), (long)SYS_getpid));
    EXPECT_EQUAL(resume(PTRACE_SYSCALL, child, 0), CALL_STOP);
    MUST(ptrace(PTRACE_GET_SYSCALL_INFO, child, sizeof(call), &call));
    EXPECT(call.op == PTRACE_SYSCALL_INFO_EXIT && call.exit.rval == child);
    MUST(ptrace(PTRACE_POKEUSER, child, offsetof(struct user, regs.rax), 17L));
    EXPECT_EQUAL(resume(PTRACE_CONT, child, 0), W_EXITCODE(17, 0));

    child = spawn_traced(exit_with_call_result, PTRACE_O_TRACESYSGOOD);
    EXPECT_EQUAL(resume(PTRACE_SYSEMU, child, 0), CALL_STOP);
    MUST(ptrace(PTRACE_POKEUSER, child, offsetof(struct user, regs.rax), 18L));
    EXPECT_EQUAL(resume(PTRACE_CONT, child, 0), W_EXITCODE(18, 0));
}

void three_steps(void);
__asm__(".text; three_steps: nop; mov $39, %eax; syscall; ret");

static void breakpoints_and_steps_work(void)
{
    pid_t child = spawn_traced(three_steps, 0);
    uintptr_t address = (uintptr_t)three_steps;
    long original = ptrace(PTRACE_PEEKTEXT, child, address, 0);
    MUST(ptrace(PTRACE_POKETEXT, child, address, (original & ~0xffL) | 0xcc));
    EXPECT_EQUAL(resume(PTRACE_CONT, child, 0), W_STOPCODE(SIGTRAP));
    struct user_regs_struct registers = registers_of(child);
    EXPECT_EQUAL(--registers.rip, address);
    MUST(ptrace(PTRACE_SETREGS, child, 0, &registers));
    MUST(ptrace(PTRACE_POKETEXT, child, address, original));
    const int offsets[] = {1, 6, 8};
    for (int step = 0; step < 3; step++) {
        EXPECT_EQUAL(resume(PTRACE_SINGLESTEP, child, 0), W_STOPCODE(SIGTRAP));
        EXPECT_EQUAL(registers_of(child).rip, address + offsets[step]);
    }
    EXPECT_EQUAL(registers_of(child).rax, child);
    EXPECT_ERROR(ptrace(PTRACE_POKETEXT, child, 0, 0), EIO);
    EXPECT_EQUAL(resume(PTRACE_CONT, child, 0), 0);
}

static void exit_with_vector(void)
{
    int value = 3;
    __asm__ volatile("movd %0, %%xmm2; int3; movd %%xmm2, %0" : "+r"(value)::"xmm2");
    _exit(value);
}

static void vector_registers_can_be_changed(void)
{
    pid_t child = spawn_traced(exit_with_vector, 0);
    EXPECT_EQUAL(resume(PTRACE_CONT, child, 0), W_STOPCODE(SIGTRAP));
    static struct user_fpregs_struct state[32];
    struct iovec vector = {state, sizeof(state)};
    MUST(ptrace(PTRACE_GETREGSET, child, NT_X86_XSTATE, &vector));
    EXPECT_EQUAL(state[0].xmm_space[8], 3);
    state[0].xmm_space[8] = 4;
    MUST(ptrace(PTRACE_SETREGSET, child, NT_X86_XSTATE, &vector));
    EXPECT_EQUAL(resume(PTRACE_CONT, child, 0), W_EXITCODE(4, 0));
}

static void raise_twice(void)
{
    MUST(raise(SIGUSR1));
    MUST(raise(SIGCHLD));
}

static void signals_can_be_dropped_or_replaced(void)
{
    siginfo_t info;
    pid_t child = spawn_traced(raise_twice, 0);
    EXPECT_EQUAL(resume(PTRACE_CONT, child, 0), W_STOPCODE(SIGUSR1));
    MUST(ptrace(PTRACE_GETSIGINFO, child, 0, &info));
    EXPECT_EQUAL(info.si_code, SI_TKILL);
    EXPECT_EQUAL(resume(PTRACE_CONT, child, 0), W_STOPCODE(SIGCHLD));
    EXPECT_EQUAL(resume(PTRACE_CONT, child, SIGTERM), SIGTERM);
}

static void fork_and_exec(void)
{
    if (MUST(fork()) == 0)
        MUST(execl("/proc/self/exe", "name", "no_such_case", NULL));
    MUST(wait(NULL));
}

static void events_follow_children(void)
{
    pid_t child =
        spawn_traced(fork_and_exec, PTRACE_O_TRACEFORK | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT);
    EXPECT_EQUAL(resume(PTRACE_CONT, child, 0), EVENT_STOP(SIGTRAP, PTRACE_EVENT_FORK));
    pid_t grandchild = (pid_t)message_of(child);
    EXPECT_EQUAL(wait_status(grandchild, 0), W_STOPCODE(SIGSTOP));
    EXPECT_EQUAL(resume(PTRACE_CONT, grandchild, 0), EVENT_STOP(SIGTRAP, PTRACE_EVENT_EXEC));
    EXPECT_EQUAL(registers_of(grandchild).orig_rax, SYS_execve);
    EXPECT_EQUAL(resume(PTRACE_CONT, grandchild, 0), EVENT_STOP(SIGTRAP, PTRACE_EVENT_EXIT));
    EXPECT_EQUAL(message_of(grandchild), W_EXITCODE(1, 0));
    EXPECT_EQUAL(resume(PTRACE_CONT, grandchild, 0), W_EXITCODE(1, 0));
    EXPECT_EQUAL(resume(PTRACE_CONT, child, 0), W_STOPCODE(SIGCHLD));
    EXPECT_EQUAL(resume(PTRACE_DETACH, child, 0), 0);
}

static void sleep_with_a_thread(void)
{
    start_thread(thread_sleeps_forever, NULL);
    sleep_forever();
}

static void a_traced_leader_is_reaped_last(void)
{
    pid_t child = spawn_traced(sleep_with_a_thread, PTRACE_O_TRACECLONE);
    EXPECT_EQUAL(resume(PTRACE_CONT, child, 0), EVENT_STOP(SIGTRAP, PTRACE_EVENT_CLONE));
    pid_t thread = (pid_t)message_of(child);
    EXPECT_EQUAL(wait_status(thread, __WALL), W_STOPCODE(SIGSTOP));
    MUST(kill(child, SIGKILL));
    EXPECT_EQUAL(waitpid(-1, NULL, __WALL), thread);
    EXPECT_KILLED(child, SIGKILL);
}

static void seized_tasks_keep_job_control(void)
{
    pid_t child = spawn(sleep_forever);
    MUST(ptrace(PTRACE_SEIZE, child, 0, 0));
    EXPECT_ERROR(ptrace(PTRACE_SEIZE, child, 0, 0), EPERM);
    EXPECT_ERROR(ptrace(PTRACE_CONT, child, 0, 0), ESRCH);
    EXPECT_EQUAL(resume(PTRACE_INTERRUPT, child, 0), EVENT_STOP(SIGTRAP, PTRACE_EVENT_STOP));
    MUST(kill(child, SIGSTOP));
    EXPECT_EQUAL(resume(PTRACE_CONT, child, 0), W_STOPCODE(SIGSTOP));
    EXPECT_EQUAL(resume(PTRACE_CONT, child, SIGSTOP), EVENT_STOP(SIGSTOP, PTRACE_EVENT_STOP));
    MUST(ptrace(PTRACE_LISTEN, child, 0, 0));
    MUST(kill(child, SIGCONT));
    EXPECT_EQUAL(wait_status(child, 0), EVENT_STOP(SIGTRAP, PTRACE_EVENT_STOP));
    EXPECT_EQUAL(resume(PTRACE_CONT, child, 0), W_STOPCODE(SIGCONT));
    kill_and_reap(child);
}

static void a_stopped_task_can_be_seized(void)
{
    pid_t child = spawn(sleep_forever);
    MUST(kill(child, SIGSTOP));
    EXPECT_EQUAL(wait_status(child, WUNTRACED), W_STOPCODE(SIGSTOP));
    MUST(ptrace(PTRACE_SEIZE, child, 0, 0));
    registers_of(child);
    MUST(kill(child, SIGCONT));
    EXPECT_EQUAL(wait_status(child, 0), EVENT_STOP(SIGSTOP, PTRACE_EVENT_STOP));
    EXPECT_EQUAL(resume(PTRACE_LISTEN, child, 0), EVENT_STOP(SIGTRAP, PTRACE_EVENT_STOP));
    kill_and_reap(child);
}

static void attaching_needs_the_right(void)
{
    EXPECT_ERROR(ptrace(PTRACE_ATTACH, getpid(), 0, 0), EPERM);
    become_nobody();
    pid_t guarded = spawn(sleep_forever);
    MUST(prctl(PR_SET_DUMPABLE, 1));
    pid_t child = spawn(sleep_forever);
    EXPECT_ERROR(ptrace(PTRACE_ATTACH, guarded, 0, 0), EPERM);
    EXPECT_EQUAL(resume(PTRACE_ATTACH, child, 0), W_STOPCODE(SIGSTOP));
    EXPECT_EQUAL(resume(PTRACE_CONT, child, SIGSTOP), W_STOPCODE(SIGSTOP));
    MUST(ptrace(PTRACE_DETACH, child, 0, 0));
    wait_for_state(child, 'T');
}

static void exit_with_marker(void)
{
    _exit((int)marker);
}

static void memory_moves_between_processes(void)
{
    pid_t child = spawn_traced(exit_with_marker, 0);
    long words[2] = {0};
    struct iovec local = {words, sizeof(words)};
    struct iovec remote[] = {{(void *)&marker, sizeof(marker)}, {NULL, sizeof(marker)}};
    EXPECT_EQUAL(process_vm_readv(child, &local, 1, remote, 2, 0), sizeof(marker));
    EXPECT_EQUAL(words[0]++, 1);
    EXPECT_ERROR(process_vm_readv(child, &local, 1, remote + 1, 1, 0), EFAULT);
    EXPECT_ERROR(process_vm_readv(child, &local, 1, remote, 1, 1), EINVAL);
    EXPECT_EQUAL(process_vm_writev(child, &local, 1, remote, 1, 0), sizeof(marker));
    EXPECT_EQUAL(resume(PTRACE_CONT, child, 0), W_EXITCODE(2, 0));
    EXPECT_ERROR(process_vm_readv(child, &local, 1, remote, 1, 0), ESRCH);
}

static void crash_with_a_thread(void)
{
    start_thread(thread_sleeps_forever, NULL);
    marker = 77;
    abort();
}

static int count_threads(const char *notes, size_t length)
{
    int threads = 0;
    for (size_t at = 0; at < length;) {
        const Elf64_Nhdr *note = (const Elf64_Nhdr *)(notes + at);
        at += sizeof(*note) + (note->n_namesz + 3) / 4 * 4;
        if (note->n_type == NT_PRSTATUS) {
            EXPECT_EQUAL(((const struct elf_siginfo *)(notes + at))->si_signo, SIGABRT);
            threads++;
        }
        at += (note->n_descsz + 3) / 4 * 4;
    }
    return threads;
}

static void a_core_dump_has_threads_and_memory(void)
{
    if (strcmp(read_file("/proc/sys/kernel/core_pattern"), "core\n") != 0 ||
        strcmp(read_file("/proc/sys/kernel/core_uses_pid"), "0\n") != 0)
        return; /* this host sends its dumps elsewhere */
    MUST(setrlimit(RLIMIT_CORE, &(struct rlimit){0, RLIM_INFINITY}));
    EXPECT_EQUAL(wait_status(spawn(abort), 0), SIGABRT);
    EXPECT_ERROR(access("core", F_OK), ENOENT);
    MUST(setrlimit(RLIMIT_CORE, &(struct rlimit){4096, RLIM_INFINITY}));
    EXPECT_EQUAL(wait_status(spawn(abort), 0), SIGABRT | WCOREFLAG);
    EXPECT(MUST(lseek(MUST(open("core", O_RDONLY)), 0, SEEK_END)) <= 4096);
    MUST(setrlimit(RLIMIT_CORE, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}));
    EXPECT_EQUAL(wait_status(spawn(crash_with_a_thread), 0), SIGABRT | WCOREFLAG);

    int fd = MUST(open("core", O_RDONLY));
    const char *core = MUST(mmap(NULL, lseek(fd, 0, SEEK_END), PROT_READ, MAP_PRIVATE, fd, 0));
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)core;
    const Elf64_Phdr *segments = (const Elf64_Phdr *)(core + header->e_phoff);
    EXPECT(header->e_type == ET_CORE && segments[0].p_type == PT_NOTE);
    EXPECT_EQUAL(count_threads(core + segments[0].p_offset, segments[0].p_filesz), 2);
    long found = 0;
    for (int index = 1; index < header->e_phnum; index++) {
        uintptr_t offset = (uintptr_t)&marker - segments[index].p_vaddr;
        if (offset < segments[index].p_filesz)
            found = *(const long *)(core + segments[index].p_offset + offset);
    }
    EXPECT_EQUAL(found, 77);
}

static void exit_with_rounding_mode(void)
{
    _exit((int)(__builtin_ia32_stmxcsr() >> 13 & 3));
}

static void registers_can_be_read_singly_and_the_fpus_changed(void)
{
    pid_t child = spawn_traced(exit_with_rounding_mode, 0);
    EXPECT_EQUAL(ptrace(PTRACE_PEEKUSER, child, offsetof(struct user, regs.rsp), 0),
                 registers_of(child).rsp);
    EXPECT_EQUAL(ptrace(PTRACE_PEEKUSER, child, offsetof(struct user, u_debugreg[7]), 0), 0);
    EXPECT_ERROR(ptrace(PTRACE_PEEKUSER, child, 1, 0), EIO);
    EXPECT_ERROR(ptrace(PTRACE_POKEUSER, child, sizeof(struct user), 0), EIO);
    EXPECT_ERROR(ptrace(PTRACE_CONT, child, 0, 65), EIO);
    struct user_fpregs_struct fpu;
    MUST(ptrace(PTRACE_GETFPREGS, child, 0, &fpu));
    EXPECT_EQUAL(fpu.cwd, 0x37f);
    fpu.mxcsr |= 2 << 13;
    MUST(ptrace(PTRACE_SETFPREGS, child, 0, &fpu));
    EXPECT_EQUAL(resume(PTRACE_CONT, child, 0), W_EXITCODE(2, 0));
}

static void blocked_signals_can_be_seen_and_let_through(void)
{
    pid_t child = spawn_traced(exit_with_rounding_mode, 0);
    uint64_t mask = UINT64_MAX;
    MUST(ptrace(PTRACE_SETSIGMASK, child, sizeof(mask), &mask));
    MUST(ptrace(PTRACE_GETSIGMASK, child, sizeof(mask), &mask));
    EXPECT_EQUAL(~mask, 1 << (SIGKILL - 1) | 1 << (SIGSTOP - 1));
    EXPECT_ERROR(ptrace(PTRACE_GETSIGMASK, child, 4, &mask), EINVAL);
    for (int value = 1; value <= 2; value++)
        MUST(sigqueue(child, SIGRTMIN, (union sigval){value}));
    siginfo_t seen[2];
    struct __ptrace_peeksiginfo_args wanted = {.off = 1, .nr = 2};
    EXPECT_EQUAL(ptrace(PTRACE_PEEKSIGINFO, child, &wanted, seen), 0);
    wanted.flags = PTRACE_PEEKSIGINFO_SHARED;
    EXPECT_EQUAL(ptrace(PTRACE_PEEKSIGINFO, child, &wanted, seen), 1);
    EXPECT_EQUAL(seen[0].si_int, 2);

    MUST(ptrace(PTRACE_SETSIGMASK, child, sizeof(mask), &(uint64_t){0}));
    EXPECT_EQUAL(resume(PTRACE_CONT, child, 0), W_STOPCODE(SIGRTMIN));
    MUST(ptrace(PTRACE_SETSIGINFO, child, 0, &seen[0]));
    MUST(ptrace(PTRACE_GETSIGINFO, child, 0, &seen[1]));
    EXPECT_EQUAL(seen[1].si_int, 2);
    EXPECT_EQUAL(resume(PTRACE_KILL, child, 0), SIGKILL);
}

static void a_continuation_overtakes_a_stop_that_the_tracer_holds(void)
{
    pid_t child = spawn_traced(do_nothing, 0);
    MUST(kill(child, SIGCONT));
    EXPECT_EQUAL(resume(PTRACE_CONT, child, SIGSTOP), W_STOPCODE(SIGCONT));
    EXPECT_EQUAL(resume(PTRACE_CONT, child, SIGCONT), 0);
}

TEST_MAIN(CASE(registers_can_be_read_singly_and_the_fpus_changed),
          CASE(blocked_signals_can_be_seen_and_let_through), CASE(calls_can_be_watched_and_changed),
          CASE(breakpoints_and_steps_work), CASE(vector_registers_can_be_changed),
          CASE(signals_can_be_dropped_or_replaced), CASE(events_follow_children),
          CASE(a_traced_leader_is_reaped_last), CASE(seized_tasks_keep_job_control),
          CASE(a_stopped_task_can_be_seized), CASE(attaching_needs_the_right),
          CASE(memory_moves_between_processes), CASE(a_core_dump_has_threads_and_memory),
          CASE(a_continuation_overtakes_a_stop_that_the_tracer_holds))
