/* Interval timers, POSIX timers and timerfd. */
#include <poll.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>

#include "syscall-compat/timing.h"

static struct itimerspec setting(int64_t value, int64_t interval)
{
    return (struct itimerspec){timespec_of(interval), timespec_of(value)};
}

static timer_t start_timer(clockid_t clock, struct sigevent event, struct itimerspec when)
{
    timer_t timer = NULL;
    MUST(timer_create(clock, &event, &timer));
    MUST(timer_settime(timer, 0, &when, NULL));
    return timer;
}

static struct sigevent by_signal(int signal)
{
    return (struct sigevent){.sigev_signo = signal, .sigev_value.sival_int = 77};
}

static void alarm_is_the_real_timer(void)
{
    struct itimerval left;
    EXPECT_EQUAL(alarm(100), 0);
    MUST(getitimer(ITIMER_REAL, &left));
    EXPECT(left.it_value.tv_sec > 90 && left.it_value.tv_sec <= 100);
    EXPECT_EXIT(IN_CHILD(EXPECT_EQUAL(alarm(0), 0)), 0);
    MUST(setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {50, 400000}}, NULL));
    EXPECT_EQUAL(alarm(0), 50);
    EXPECT_EQUAL(alarm(0), 0);
    EXPECT_ERROR(getitimer(3, &left), EINVAL);
    EXPECT_ERROR(setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 1000000}}, NULL),
                 EINVAL);
}

static void the_real_timer_repeats(void)
{
    sigset_t set = block_signal(SIGALRM);
    int64_t start = now_on(CLOCK_MONOTONIC);
    MUST(setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL));
    for (int round = 0; round < 3; round++) {
        siginfo_t info;
        EXPECT_EQUAL(sigwaitinfo(&set, &info), SIGALRM);
        EXPECT_EQUAL(info.si_code, SI_KERNEL);
    }
    EXPECT(now_on(CLOCK_MONOTONIC) - start >= 15 * MILLISECOND);
}

static void processor_timers_need_work(void)
{
    static const int signals[] = {[ITIMER_VIRTUAL] = SIGVTALRM, [ITIMER_PROF] = SIGPROF};
    for (int which = ITIMER_VIRTUAL; which <= ITIMER_PROF; which++) {
        sigset_t set = block_signal(signals[which]);
        MUST(setitimer(which, &(struct itimerval){.it_value = {0, 30000}}, NULL));
        EXPECT_ERROR(sigtimedwait(&set, NULL, &(struct timespec){0, 60 * MILLISECOND}), EAGAIN);
        while (sigtimedwait(&set, NULL, &(struct timespec){0}) < 0)
            compute_briefly();
    }
    sigset_t set = block_signal(SIGUSR1);
    int64_t start = now_on(CLOCK_THREAD_CPUTIME_ID);
    start_timer(CLOCK_THREAD_CPUTIME_ID, by_signal(SIGUSR1), setting(20 * MILLISECOND, 0));
    while (sigtimedwait(&set, NULL, &(struct timespec){0}) < 0)
        compute_briefly();
    EXPECT(now_on(CLOCK_THREAD_CPUTIME_ID) - start >= 20 * MILLISECOND);
}

static void a_pending_signal_counts_overruns(void)
{
    sigset_t set = block_signal(SIGRTMIN);
    timer_t timer = start_timer(CLOCK_MONOTONIC, by_signal(SIGRTMIN), setting(1, MILLISECOND));
    usleep(20000);
    siginfo_t info;
    MUST(sigwaitinfo(&set, &info));
    EXPECT(info.si_code == SI_TIMER && info.si_value.sival_int == 77 && info.si_overrun >= 19);
    EXPECT_EQUAL(timer_getoverrun(timer), info.si_overrun);
    MUST(sigwaitinfo(&set, &info));
    MUST(timer_delete(timer));
    EXPECT_ERROR(timer_delete(timer), EINVAL);
}

static void a_timer_can_aim_at_a_thread(void)
{
    sigset_t set = block_signal(SIGUSR1);
    struct sigevent event = by_signal(SIGUSR1);
    event.sigev_notify = SIGEV_THREAD_ID;
    event._sigev_un._tid = gettid();
    start_timer(CLOCK_REALTIME, event, setting(MILLISECOND, 0));
    EXPECT_EQUAL(sigwaitinfo(&set, NULL), SIGUSR1);
    event._sigev_un._tid = getppid();
    EXPECT_ERROR(timer_create(CLOCK_REALTIME, &event, &(timer_t){0}), EINVAL);
}

static void a_silent_timer_still_runs(void)
{
    struct sigevent silent = {.sigev_notify = SIGEV_NONE};
    struct itimerspec left;
    timer_t once = start_timer(CLOCK_REALTIME, silent, setting(1, 0));
    timer_t repeating = start_timer(CLOCK_REALTIME, silent, setting(1, 100 * SECOND));
    usleep(2000);
    MUST(timer_gettime(once, &left));
    EXPECT_EQUAL(nanoseconds_of(left.it_value), 0);
    MUST(timer_gettime(repeating, &left));
    EXPECT(left.it_value.tv_sec > 90 && left.it_interval.tv_sec == 100);
    EXPECT_EXIT(IN_CHILD(EXPECT_ERROR(timer_gettime(once, &left), EINVAL)), 0);
}

static void refuses_bad_timers(void)
{
    int id = 0;
    struct sigevent event = by_signal(65);
    EXPECT_ERROR(syscall(SYS_timer_create, 100, NULL, &id), EINVAL);
    EXPECT_ERROR(syscall(SYS_timer_create, CLOCK_MONOTONIC_RAW, NULL, &id), EOPNOTSUPP);
    EXPECT_ERROR(syscall(SYS_timer_create, CLOCK_REALTIME, &event, &id), EINVAL);
    EXPECT_ERROR(syscall(SYS_timer_create, CLOCK_REALTIME, NULL, UNMAPPED), EFAULT);
    MUST(syscall(SYS_timer_create, CLOCK_REALTIME, NULL, &id));
    EXPECT_ERROR(syscall(SYS_timer_settime, id, 0, NULL, NULL), EINVAL);
    EXPECT_ERROR(syscall(SYS_timer_settime, id, 0, &(struct itimerspec){.it_value = {-1, 0}}, NULL),
                 EINVAL);
    EXPECT_ERROR(syscall(SYS_timer_getoverrun, -1), EINVAL);
    EXPECT_ERROR(timerfd_create(CLOCK_PROCESS_CPUTIME_ID, 0), EINVAL);
    EXPECT_ERROR(timerfd_create(CLOCK_REALTIME, 1), EINVAL);
    EXPECT_ERROR(timerfd_gettime(-1, &(struct itimerspec){0}), EBADF);
    EXPECT_ERROR(timerfd_gettime(STDERR_FILENO, &(struct itimerspec){0}), EINVAL);
}

static void a_timerfd_counts_periods(void)
{
    int fd = MUST(timerfd_create(CLOCK_REALTIME, TFD_NONBLOCK));
    uint64_t count = 0;
    EXPECT_ERROR(read(fd, &count, sizeof(count)), EAGAIN);
    struct itimerspec when = setting(now_on(CLOCK_REALTIME) - 250 * SECOND, 100 * SECOND);
    MUST(timerfd_settime(fd, TFD_TIMER_ABSTIME, &when, NULL));
    EXPECT_EQUAL(poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1), 1);
    EXPECT_ERROR(read(fd, &count, 4), EINVAL);
    EXPECT_EQUAL(read(fd, &count, sizeof(count)), 8);
    EXPECT_EQUAL(count, 3);
    EXPECT_ERROR(read(fd, &count, sizeof(count)), EAGAIN);
    MUST(timerfd_gettime(fd, &when));
    EXPECT(when.it_value.tv_sec > 20 && when.it_value.tv_sec < 50);
}

static void setting_a_timerfd_clears_it(void)
{
    int fd = MUST(timerfd_create(CLOCK_MONOTONIC, 0));
    uint64_t count = 0;
    struct itimerspec when = setting(2 * MILLISECOND, 0);
    MUST(timerfd_settime(fd, 0, &when, NULL));
    EXPECT(read(fd, &count, sizeof(count)) == 8 && count == 1);
    MUST(timerfd_settime(fd, 0, &when, NULL));
    EXPECT_EQUAL(poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1), 1);
    MUST(timerfd_settime(fd, 0, &(struct itimerspec){0}, &when));
    EXPECT_EQUAL(nanoseconds_of(when.it_value), 0);
    EXPECT_EQUAL(poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0), 0);
}

static _Thread_local volatile sig_atomic_t samples;

static void take_sample(int signal)
{
    (void)signal;
    samples++;
}

static void *work_until_sampled(void *unused)
{
    while (samples < 2)
        continue;
    return unused;
}

static void a_profiler_samples_the_threads_that_run(void)
{
    MUST(sigaction(SIGPROF, &(struct sigaction){.sa_handler = take_sample}, NULL));
    MUST(setitimer(ITIMER_PROF, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL));
    pthread_t threads[2];
    for (int index = 0; index < 2; index++)
        EXPECT_EQUAL(pthread_create(&threads[index], NULL, work_until_sampled, NULL), 0);
    for (int index = 0; index < 2; index++)
        EXPECT_EQUAL(pthread_join(threads[index], NULL), 0);
}

TEST_MAIN(CASE(alarm_is_the_real_timer), CASE(the_real_timer_repeats),
          CASE(processor_timers_need_work), CASE(a_pending_signal_counts_overruns),
          CASE(a_timer_can_aim_at_a_thread), CASE(a_silent_timer_still_runs),
          CASE(refuses_bad_timers), CASE(a_timerfd_counts_periods),
          CASE(setting_a_timerfd_clears_it), CASE(a_profiler_samples_the_threads_that_run))
