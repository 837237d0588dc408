/* Groups, sessions, stops and orphans. */
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>

#include "syscall-compat/tasks.h"

static void start_session(void)
{
    EXPECT_EQUAL(setsid(), getpid());
    EXPECT(getsid(0) == getpid() && getpgrp() == getpid());
    EXPECT_ERROR(setsid(), EPERM);
    EXPECT_ERROR(setpgid(0, 0), EPERM);
    MUST(raise(SIGSTOP));
}

static void groups_stay_within_a_session(void)
{
    pid_t first = spawn(sleep_forever);
    pid_t second = spawn(sleep_forever);
    pid_t outsider = spawn(start_session);
    EXPECT_EQUAL(wait_status(outsider, WUNTRACED), W_STOPCODE(SIGSTOP));
    EXPECT_ERROR(setpgid(second, first), EPERM);
    EXPECT_ERROR(setpgid(first, outsider), EPERM);
    EXPECT_ERROR(setpgid(outsider, 0), EPERM);
    EXPECT_ERROR(setpgid(getppid(), 0), ESRCH);
    EXPECT_ERROR(setpgid(first, -1), EINVAL);
    MUST(setpgid(first, 0));
    MUST(setpgid(second, first));
    EXPECT_EQUAL(getpgid(second), first);
    kill_and_reap(first);
    kill_and_reap(outsider);
    MUST(kill(-first, SIGTERM));
    EXPECT_EQUAL(waitpid(-first, NULL, 0), second);
    EXPECT_ERROR(kill(-first, 0), ESRCH);
}

static void stops_and_continuations_are_reported(void)
{
    mask_signal(SIG_BLOCK, SIGCHLD);
    pid_t child = spawn(sleep_forever);
    MUST(setpgid(child, 0));
    MUST(kill(child, SIGTSTP));
    siginfo_t info = await_signal(SIGCHLD);
    EXPECT(info.si_code == CLD_STOPPED && info.si_status == SIGTSTP);
    EXPECT_EQUAL(waitpid(child, NULL, WNOHANG), 0);
    EXPECT_EQUAL(wait_status(child, WUNTRACED), W_STOPCODE(SIGTSTP));
    EXPECT_EQUAL(waitpid(child, NULL, WNOHANG | WUNTRACED), 0);
    MUST(kill(child, SIGCONT));
    EXPECT_EQUAL(await_signal(SIGCHLD).si_code, CLD_CONTINUED);
    EXPECT(WIFCONTINUED(wait_status(child, WCONTINUED)));

    MUST(kill(child, SIGSTOP));
    wait_for_state(child, 'T');
    MUST(kill(child, SIGTERM));
    usleep(10000);
    EXPECT_EQUAL(waitpid(child, NULL, WNOHANG), 0);
    MUST(kill(child, SIGCONT));
    EXPECT_KILLED(child, SIGTERM);
}

static volatile long *progress;

static void *count_forever(void *unused)
{
    for (;;)
        ++*progress;
    return unused;
}

static void count_in_a_thread(void)
{
    start_thread(count_forever, NULL);
    sleep_forever();
}

static void await_progress(long from)
{
    while (*progress == from)
        usleep(1000);
}

static void a_stop_holds_every_thread(void)
{
    progress = MUST(mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    pid_t child = spawn(count_in_a_thread);
    await_progress(0);
    MUST(kill(child, SIGSTOP));
    wait_status(child, WUNTRACED);
    long stopped_at = *progress;
    usleep(20000);
    EXPECT_EQUAL(*progress, stopped_at);
    MUST(kill(child, SIGCONT));
    await_progress(stopped_at);
    MUST(kill(child, SIGSTOP));
    wait_status(child, WUNTRACED);
    kill_and_reap(child);
}

static void sleep_briefly(void)
{
    MUST(nanosleep(&(struct timespec){0, 300000000}, NULL));
}

static void a_sleep_goes_on_after_a_stop(void)
{
    pid_t child = spawn(sleep_briefly);
    usleep(20000);
    MUST(kill(child, SIGSTOP));
    MUST(waitid(P_PID, child, &(siginfo_t){0}, WSTOPPED | WEXITED | WNOWAIT));
    MUST(kill(child, SIGCONT));
    EXPECT_EXIT(child, 0);
}

static void stop_self_gently(void)
{
    MUST(raise(SIGTSTP));
}

static void an_orphaned_group_ignores_terminal_stops(void)
{
    EXPECT_EQUAL(wait_status(spawn(stop_self_gently), WUNTRACED), 0);
}

static void abandon_stopped_child(void)
{
    pid_t child = spawn(sleep_forever);
    MUST(setpgid(child, 0));
    MUST(kill(child, SIGSTOP));
    wait_status(child, WUNTRACED);
}

static void abandon_in_own_session(void)
{
    MUST(setsid());
    abandon_stopped_child();
}

static int orphan_status(void (*parent)(void))
{
    MUST(prctl(PR_SET_CHILD_SUBREAPER, 1));
    EXPECT_EXIT(spawn(parent), 0);
    int status = 0;
    MUST(wait(&status));
    return status;
}

static void a_stopped_orphan_is_hung_up(void)
{
    EXPECT_EQUAL(orphan_status(abandon_in_own_session), SIGHUP);
}

static void die_with_parent(void)
{
    MUST(prctl(PR_SET_PDEATHSIG, SIGUSR2));
    MUST(kill(getppid(), SIGUSR1));
    sleep_forever();
}

static void abandon_dependent_child(void)
{
    mask_signal(SIG_BLOCK, SIGUSR1);
    spawn(die_with_parent);
    await_signal(SIGUSR1);
}

static void abandon_zombie(void)
{
    wait_for_state(spawn(do_nothing), 'Z');
}

static void a_subreaper_adopts_orphans(void)
{
    EXPECT_EQUAL(orphan_status(abandon_dependent_child), SIGUSR2);
    EXPECT_EQUAL(orphan_status(abandon_zombie), 0);
}

static void fork_in_a_chain(void)
{
    MUST(setpgid(0, 0));
    for (int count = 0; count < 200; count++) {
        if (MUST(fork()))
            break;
    }
    sleep_forever();
}

static void a_group_signal_reaches_children_being_forked(void)
{
    MUST(prctl(PR_SET_CHILD_SUBREAPER, 1));
    pid_t child = spawn(fork_in_a_chain);
    MUST(setpgid(child, 0));
    usleep(5000);
    MUST(kill(-child, SIGTERM));
    while (wait(NULL) > 0)
        continue;
    EXPECT_ERROR(kill(-child, 0), ESRCH);
}

TEST_MAIN(CASE(groups_stay_within_a_session), CASE(stops_and_continuations_are_reported),
          CASE(a_stop_holds_every_thread), CASE(a_sleep_goes_on_after_a_stop),
          CASE(an_orphaned_group_ignores_terminal_stops), CASE(a_stopped_orphan_is_hung_up),
          CASE(a_subreaper_adopts_orphans), CASE(a_group_signal_reaches_children_being_forked))
