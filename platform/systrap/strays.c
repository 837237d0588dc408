/*
 * A stub can report that a fork failed when it did not, leaving a child that never checks in. Such
 * a stray can only use up time and memory. Pids are handed out in order, and only to granted
 * clones, so it is no further from a pid that was known before it than there have been grants
 * since.
 */
#include <sys/wait.h>

#include "platform/base/syscall.h"
#include "platform/systrap/internal.h"

#define SETTLING_TIME (200 * MILLISECOND)

/* Far more than it takes to look at one, so that long sweeps leave most of the time to others. */
#define REST_PER_PID (10 * MICROSECOND)

/* The margin is for pids that the host skips, as they are in use. */
enum { PID_MARGIN = 4096, FIRST_STUB_PID = 2, HOST_PIDS_MAX = 1 << 22 };

static struct timer sweep_timer;
static int newest_pid;    /* to check in; nothing that a stub says of pids is used */
static int settled_pid;   /* the newest when every child was last known */
static int reach;         /* at least as many clones as there have been since that one */
static int recent_clones; /* since it was chosen */
static size_t forks_under_way;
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
    int length = reach + PID_MARGIN;
    kill_unknown_children(settled_pid, MIN(settled_pid + length, (int)HOST_PIDS_MAX));
    kill_unknown_children(FIRST_STUB_PID, MIN(length, settled_pid)); /* pids wrap around */
}

uint64_t strays_sweep_count(void)
{
    return sweeps;
}

void strays_note_pid(int pid)
{
    newest_pid = pid;
}

void strays_note_clone(void)
{
    reach += reach < HOST_PIDS_MAX;
    recent_clones += recent_clones < HOST_PIDS_MAX;
}

void strays_begin_fork(void)
{
    if (forks_under_way++ || stubs_starting() || timer_is_running(&sweep_timer) ||
        newest_pid == settled_pid)
        return;
    settled_pid = newest_pid;
    reach = recent_clones;
    recent_clones = 0;
}

void strays_end_fork(void)
{
    forks_under_way--;
}

void strays_suspect(void)
{
    if (!timer_is_running(&sweep_timer))
        timer_start(&sweep_timer, clock_deadline_after(SETTLING_TIME + reach * REST_PER_PID),
                    sweep);
}
