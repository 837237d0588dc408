#include "platform/host/crash.h"

#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>
#include <unwind.h>

#include "platform/base/syscall.h"
#include "platform/host/io.h"

#ifdef INSTRUMENTED_BUILD
enum { HAS_SANITIZER = true };
#else
enum { HAS_SANITIZER = false };
#endif

enum { THREADS_MAX = 16, STACK_BYTES = 64 * 1024, LINE_BYTES = 64 };

/* Each frame is written as it is found, since a wrecked stack can end the walk with a fault. */
static _Unwind_Reason_Code write_frame(struct _Unwind_Context *frame, void *written)
{
    int *count = written;
    int is_interrupted = 0;
    uintptr_t address = _Unwind_GetIPInfo(frame, &is_interrupted);
    if (!address || (*count == 0 && !is_interrupted))
        return _URC_NO_REASON;
    char line[LINE_BYTES];
    (void)snprintf(line, sizeof(line), CRASH_FRAME_PREFIX "%" PRIxPTR "\n",
                   address - !is_interrupted);
    host_write(STDERR_FILENO, bytes_of_string(line), HOST_OWN_POSITION, 0);
    return ++*count < CRASH_FRAMES_MAX ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static void report_crash(int signal)
{
    _Unwind_Backtrace(write_frame, &(int){0});
    HOST_SYSCALL(SYS_exit_group, CRASH_STATUS_BASE + signal);
}

void crash_catch_signals(void)
{
    const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
    struct sigaction action = {.sa_handler = report_crash, .sa_flags = SA_ONSTACK};
    sigfillset(&action.sa_mask);
    for (size_t index = 0; index < ARRAY_LENGTH(signals) && !HAS_SANITIZER; index++)
        sigaction(signals[index], &action, NULL);
    crash_prepare_thread();
}

void crash_prepare_thread(void)
{
    static uint8_t stacks[THREADS_MAX][STACK_BYTES];
    static _Atomic size_t taken;
    size_t index = taken++;
    if (index < THREADS_MAX && !HAS_SANITIZER)
        sigaltstack(&(stack_t){.ss_sp = stacks[index], .ss_size = STACK_BYTES}, NULL);
}
