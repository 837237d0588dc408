/* The first stub, which all others are forked from. It keeps nothing of the Sentry but one socket.
 */
#include <errno.h>
#include <linux/ptrace.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "platform/host/filter.h"
#include "platform/ptrace/internal.h"

enum {
    TRACE_OPTIONS =
        PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL
};

extern const struct filter ptrace_stub_filter;

/* In the order of enum stub_piece. The handler loads its frame's error code and trap number. */
extern const uint8_t traced_code[], traced_code_end[];
__asm__(".pushsection .rodata\n"
        ".globl traced_code, traced_code_end\n"
        ".hidden traced_code, traced_code_end\n"
        ".balign 32\n"
        "traced_code: syscall\n"
        ".balign 32, 0xcc; lock cmpxchg %esi, (%rdi)\n"
        ".balign 32, 0xcc; lock cmpxchg %rsi, (%rdi)\n"
        ".balign 32, 0xcc; mov 192(%rdx), %rax; mov 200(%rdx), %rbx\n"
        ".balign 32, 0xcc; int3\n"
        "traced_code_end:\n"
        ".popsection\n");

struct cpu_registers registers_for_call(struct host_call call)
{
    const uint64_t *with = call.arguments;
    return (struct cpu_registers){.rax = call.number,
                                  .rdi = with[0],
                                  .rsi = with[1],
                                  .rdx = with[2],
                                  .r10 = with[3],
                                  .r8 = with[4],
                                  .r9 = with[5],
                                  .orig_rax = NOT_A_SYSCALL,
                                  .rip = PIECE_ADDRESS(PIECE_CALL),
                                  .cs = USER_CODE_SEGMENT,
                                  .rflags = RFLAGS_INITIAL,
                                  .rsp = TRACEE_DATA_END,
                                  .ss = USER_DATA_SEGMENT};
}

static int64_t map_data(void)
{
    struct message {
        struct msghdr header;
        uint8_t control[CMSG_SPACE(sizeof(int))];
    } *message = (struct message *)TRY(HOST_SYSCALL(
        SYS_mmap, TRACEE_MESSAGE, TRACEE_DATA_END - TRACEE_MESSAGE, PROT_READ | PROT_WRITE,
        MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
    message->header.msg_control = message->control;
    message->header.msg_controllen = sizeof(message->control);
    return 0;
}

static int64_t become_zygote(int time_page_fd, int files_fd)
{
    size_t length = (uintptr_t)traced_code_end - (uintptr_t)traced_code;
    TRY(zygote_map_fixed_parts(bytes_make(traced_code, length), time_page_fd));
    TRY(map_data());
    TRY(zygote_settle());
    TRY(zygote_catch_signals(PIECE_ADDRESS(PIECE_HANDLER), PIECE_ADDRESS(PIECE_STOP), 0, 0));
    TRY(HOST_SYSCALL(SYS_dup2, files_fd, PTRACE_FILES_FD));
    TRY(HOST_SYSCALL(SYS_close_range, PTRACE_FILES_FD + 1, ~0U, 0));
    TRY(trace(PTRACE_TRACEME, 0, 0, NULL));
    TRY(filter_install(&ptrace_stub_filter));
    __asm__ volatile("jmp *%0" ::"r"(PIECE_ADDRESS(PIECE_STOP)) : "memory");
    __builtin_unreachable();
}

static int await_breakpoint(int pid)
{
    siginfo_t event = {0};
    TRY((int)HOST_SYSCALL(SYS_waitid, P_PID, pid, &event, WEXITED | WSTOPPED));
    if (event.si_code == CLD_TRAPPED && event.si_status == SIGTRAP)
        return 0;
    return event.si_code == CLD_EXITED && event.si_status ? -event.si_status : -ESRCH;
}

static int unmap_in(int pid, uint64_t start, uint64_t end)
{
    struct cpu_registers registers =
        registers_for_call((struct host_call){SYS_munmap, {start, end - start}});
    TRY((int)trace(PTRACE_SETREGS, pid, 0, &registers));
    TRY((int)trace(PTRACE_CONT, pid, 0, NULL));
    TRY(await_breakpoint(pid));
    TRY((int)trace(PTRACE_GETREGS, pid, 0, &registers));
    return (int)registers.rax;
}

int traced_zygote_fork(int time_page_fd, int files_fd, const char **step)
{
    *step = "forking the stub";
    int pid = TRY((int)HOST_SYSCALL(SYS_clone, SIGCHLD));
    if (pid == 0)
        HOST_SYSCALL(SYS_exit_group, -become_zygote(time_page_fd, files_fd));
    *step = "tracing the stub (kernel.yama.ptrace_scope must be 0 or 1)";
    TRY(await_breakpoint(pid));
    TRY((int)trace(PTRACE_SETOPTIONS, pid, 0, (void *)TRACE_OPTIONS));
    TRY(unmap_in(pid, 0, STUB_BASE));
    TRY(unmap_in(pid, STUB_TIME_PAGE + PAGE_BYTES, TRACEE_MESSAGE));
    TRY(unmap_in(pid, TRACEE_DATA_END, USER_ADDRESS_END));
    return pid;
}
