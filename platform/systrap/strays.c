/*
 * A stub can report that a fork failed when it did not, leaving a child that never checks in. Such
 * a stray can only use up time and memory. Pids are handed out in order, so it is among those that
 * were new when the suspicion arose.
 */
#include <sys/wait.h>

#include "platform/base/syscall.h"
#include "platform/systrap/internal.h"

#define SETTLING_TIME (200 * MILLISECOND)

/* How far the host's next pid can be from the newest that the Sentry has seen. */
enum { PID_MARGIN = 4096, FIRST_STUB_PID = 2 };

static struct timer sweep_timer;
static int newest_pid;
static int oldest_suspect;
static uint64_t sweeps;

bool host_child_lives(int pid)
{
    siginfo_t ended = {0};
    return HOST_SYSCALL(SYS_waitid, P_PID, pid, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 &&
           !ended.si_pid;
}

static void kill_unknown_children(int first, int last)
{
    for (int pid = MAX(first, (int)FIRST_STUB_PID); pid <= last; pid++) {
        if (!stub_is_known(pid) && host_child_lives(pid))
            HOST_SYSCALL(SYS_kill, pid, SIGKILL);
    }
}

static void sweep(struct timer *timer)
{
    if (stubs_starting()) {
        timer_start(timer, clock_deadline_after(SETTLING_TIME), sweep);
        return;
    }
    sweeps++;
    kill_unknown_children(oldest_suspect - PID_MARGIN,
                          MAX(oldest_suspect, newest_pid) + PID_MARGIN);
    if (newest_pid < oldest_suspect) /* pids have wrapped around */
        kill_unknown_children(FIRST_STUB_PID, newest_pid + PID_MARGIN);
}

uint64_t strays_sweep_count(void)
{
    return sweeps;
}

void strays_note_pid(int pid)
{
    newest_pid = pid;
}

void strays_suspect(void)
{
    if (timer_is_running(&sweep_timer))
        return;
    oldest_suspect = newest_pid;
    timer_start(&sweep_timer, clock_deadline_after(SETTLING_TIME), sweep);
}
