/* Clocks, sleeps and processor time. */
#include <pthread.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/times.h>
#include <sys/timex.h>
#include <sys/wait.h>

#include "syscall-compat/timing.h"

static int64_t total_of(struct rusage usage)
{
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * SECOND +
           (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000;
}

static int64_t used_by(int who)
{
    struct rusage usage;
    MUST(getrusage(who, &usage));
    return total_of(usage);
}

static void the_call_and_the_vdso_agree(void)
{
    for (clockid_t clock = CLOCK_REALTIME; clock <= CLOCK_BOOTTIME; clock++) {
        struct timespec time;
        int64_t before = now_on(clock);
        MUST(syscall(SYS_clock_gettime, clock, &time));
        EXPECT(before <= nanoseconds_of(time) && nanoseconds_of(time) <= now_on(clock));
        struct timespec resolution;
        MUST(clock_getres(clock, &resolution));
        MUST(syscall(SYS_clock_getres, clock, &time));
        EXPECT_EQUAL(nanoseconds_of(time), nanoseconds_of(resolution));
    }
    struct timeval day;
    int64_t before = now_on(CLOCK_REALTIME) / SECOND;
    MUST(syscall(SYS_gettimeofday, &day, NULL));
    EXPECT(day.tv_sec >= before && day.tv_sec <= now_on(CLOCK_REALTIME) / SECOND);
    EXPECT(syscall(SYS_time, NULL) >= before - 1);
}

static void refuses_bad_arguments(void)
{
    struct timespec time = {0};
    EXPECT_ERROR(clock_gettime(100, &time), EINVAL);
    EXPECT_ERROR(syscall(SYS_clock_gettime, CLOCK_REALTIME, UNMAPPED), EFAULT);
    EXPECT_ERROR(syscall(SYS_gettimeofday, NULL, UNMAPPED), EFAULT);
    EXPECT_ERROR(nanosleep(&(struct timespec){0, SECOND}, NULL), EINVAL);
    EXPECT_ERROR(nanosleep(&(struct timespec){-1, 0}, NULL), EINVAL);
    EXPECT_ERROR(nanosleep(UNMAPPED, NULL), EFAULT);
    EXPECT_ERROR(syscall(SYS_clock_nanosleep, CLOCK_THREAD_CPUTIME_ID, 0, &time, NULL), EOPNOTSUPP);
    EXPECT_EQUAL(clock_nanosleep(CLOCK_MONOTONIC_RAW, 0, &time, NULL), EOPNOTSUPP);
    EXPECT_ERROR(getrusage(-2, &(struct rusage){0}), EINVAL);
}

static void only_privilege_sets_the_clock(void)
{
    become_nobody();
    struct timespec time = time_from_now(CLOCK_REALTIME, 0);
    EXPECT_ERROR(clock_settime(CLOCK_REALTIME, &time), EPERM);
    EXPECT_ERROR(clock_settime(CLOCK_MONOTONIC, &time), EINVAL);
    struct timex state = {0};
    MUST(adjtimex(&state));
    EXPECT(state.time.tv_sec >= time.tv_sec && state.tick > 0);
    state.modes = ADJ_TICK;
    EXPECT_ERROR(adjtimex(&state), EPERM);
}

static void sleeps_never_end_early(void)
{
    static const clockid_t clocks[] = {CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_BOOTTIME};
    for (size_t index = 0; index < 3; index++) {
        struct timespec end = time_from_now(clocks[index], 5 * MILLISECOND);
        struct timespec length = timespec_of(5 * MILLISECOND);
        EXPECT_EQUAL(clock_nanosleep(clocks[index], TIMER_ABSTIME, &end, NULL), 0);
        EXPECT(now_on(clocks[index]) >= nanoseconds_of(end));
        EXPECT_EQUAL(clock_nanosleep(clocks[index], 0, &length, NULL), 0);
        EXPECT(now_on(clocks[index]) >= nanoseconds_of(end) + 5 * MILLISECOND);
    }
}

static void a_handler_ends_a_sleep(void)
{
    catch_quietly(SIGUSR1, SA_RESTART);
    struct timespec left = {0};
    pid_t child = IN_CHILD({
        EXPECT_ERROR(nanosleep(&(struct timespec){100, 0}, &left), EINTR);
        EXPECT(left.tv_sec > 50 && left.tv_sec <= 100);
    });
    pid_t forever =
        IN_CHILD(EXPECT_ERROR(nanosleep(&(struct timespec){INT64_MAX, 0}, NULL), EINTR));
    wait_until_asleep(child);
    wait_until_asleep(forever);
    MUST(kill(0, SIGUSR1));
    EXPECT_EXIT(child, 0);
    EXPECT_EXIT(forever, 0);
}

static void a_stop_does_not_end_a_sleep(void)
{
    int64_t start = now_on(CLOCK_MONOTONIC);
    pid_t child = IN_CHILD(MUST(nanosleep(&(struct timespec){0, 300 * MILLISECOND}, NULL)));
    usleep(20000);
    MUST(kill(child, SIGSTOP));
    MUST(waitid(P_PID, child, &(siginfo_t){0}, WSTOPPED | WEXITED | WNOWAIT));
    MUST(kill(child, SIGCONT));
    EXPECT_EXIT(child, 0);
    EXPECT(now_on(CLOCK_MONOTONIC) - start >= 300 * MILLISECOND);
}

static void *compute(void *unused)
{
    compute_for(80 * MILLISECOND);
    return unused;
}

static void time_goes_to_the_thread_that_works(void)
{
    pthread_t thread;
    EXPECT_EQUAL(pthread_create(&thread, NULL, compute, NULL), 0);
    struct timespec goal = timespec_of(40 * MILLISECOND);
    EXPECT_EQUAL(clock_nanosleep(CLOCK_PROCESS_CPUTIME_ID, TIMER_ABSTIME, &goal, NULL), 0);
    EXPECT(now_on(CLOCK_PROCESS_CPUTIME_ID) >= 40 * MILLISECOND);
    EXPECT_EQUAL(pthread_join(thread, NULL), 0);
    EXPECT(now_on(CLOCK_PROCESS_CPUTIME_ID) >= 80 * MILLISECOND);
    EXPECT(used_by(RUSAGE_SELF) >= 79 * MILLISECOND);
    EXPECT(now_on(CLOCK_THREAD_CPUTIME_ID) < 40 * MILLISECOND);
    EXPECT(used_by(RUSAGE_THREAD) < 40 * MILLISECOND);
}

/* Linux counts resident pages in batches, so a tiny process can have a peak of zero. */
static void touch_memory(void)
{
    static volatile char pages[1024][4096];
    for (size_t index = 0; index < sizeof(pages) / sizeof(pages[0]); index++)
        pages[index][0] = 1;
}

static void children_count_once_reaped(void)
{
    pid_t child = IN_CHILD(EXPECT_EXIT(IN_CHILD(compute_for(30 * MILLISECOND)), 0); touch_memory();
                           compute_for(30 * MILLISECOND));
    MUST(waitid(P_PID, child, &(siginfo_t){0}, WEXITED | WNOWAIT));
    clockid_t clock = 0;
    EXPECT_EQUAL(clock_getcpuclockid(child, &clock), 0);
    EXPECT(now_on(clock) >= 30 * MILLISECOND);
    EXPECT_EQUAL(used_by(RUSAGE_CHILDREN), 0);

    struct rusage usage;
    MUST(wait4(child, NULL, 0, &usage));
    EXPECT(total_of(usage) >= 59 * MILLISECOND);
    EXPECT(usage.ru_maxrss > 0);
    EXPECT(used_by(RUSAGE_CHILDREN) >= 59 * MILLISECOND);
    struct tms ticks;
    MUST(times(&ticks));
    EXPECT(ticks.tms_cutime + ticks.tms_cstime >= 4);
    EXPECT_ERROR(clock_gettime(clock, &(struct timespec){0}), EINVAL);
}

static void time_starts_afresh_at_fork_and_lasts_through_exec(void)
{
    compute_for(60 * MILLISECOND);
    EXPECT_EXIT(IN_CHILD({
                    EXPECT(now_on(CLOCK_PROCESS_CPUTIME_ID) < 30 * MILLISECOND);
                    compute_for(40 * MILLISECOND);
                    MUST(execl("/proc/self/exe", "clocks", "no such case", NULL));
                }),
                1);
    EXPECT(used_by(RUSAGE_CHILDREN) >= 39 * MILLISECOND);
}

TEST_MAIN(CASE(the_call_and_the_vdso_agree), CASE(refuses_bad_arguments),
          CASE(only_privilege_sets_the_clock), CASE(sleeps_never_end_early),
          CASE(a_handler_ends_a_sleep), CASE(a_stop_does_not_end_a_sleep),
          CASE(time_goes_to_the_thread_that_works), CASE(children_count_once_reaped),
          CASE(time_starts_afresh_at_fork_and_lasts_through_exec))
