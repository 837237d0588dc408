#include "runsc-shim/watchdog.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"
#include "runsc-shim/host_process.h"

enum { MILLI = 1000, COUNT_INTERVAL_MIN = 100, PROC_FILE_MAX = 64 * 1024 * 1024, DECIMAL = 10 };

/* In a stat file, counted from the end of the name: its own two times, then those of the reaped. */
enum { FIRST_TIME_FIELD = 12, LAST_TIME_FIELD = 15 };

/* Zero for a process that is gone. */
static int64_t time_of_process(pid_t pid)
{
    clockid_t clock;
    return clock_getcpuclockid(pid, &clock) == 0 ? milliseconds_of(clock) : 0;
}

static int64_t time_of_sentry_and_reaped(int sentry)
{
    SCOPED_TEXT(stat);
    TRY(read_whole_file(sentry, "stat", PROC_FILE_MAX, &stat));
    int64_t ticks = 0;
    const char *place = stat.data ? strrchr(stat.data, ')') : NULL;
    for (int field = 1; place && field <= LAST_TIME_FIELD; field++) {
        place = strchr(&place[1], ' ');
        if (place && field >= FIRST_TIME_FIELD)
            ticks += strtoll(place, NULL, DECIMAL);
    }
    return ticks * MILLI / sysconf(_SC_CLK_TCK);
}

static int64_t time_of_children(int threads, const char *thread)
{
    char path[NAME_MAX + sizeof("/children")];
    (void)snprintf(path, sizeof(path), "%s/children", thread);
    SCOPED_TEXT(children);
    TRY(read_whole_file(threads, path, PROC_FILE_MAX, &children));
    int64_t total = 0;
    char *place = children.data;
    for (long pid = 0; place && (pid = strtol(place, &place, DECIMAL)) > 0;)
        total += time_of_process((pid_t)pid);
    return total;
}

/* Every stub is the Sentry's child. One that is reaped meanwhile is missed, never counted twice. */
static int64_t time_used(const struct watchdog *watchdog)
{
    int64_t total = TRY(time_of_sentry_and_reaped(watchdog->sentry));
    total += time_of_process(watchdog->gofer);
    SCOPED_FD folder = openat(watchdog->sentry, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *threads = fdopendir(folder);
    if (!threads)
        return -1;
    int fd = take_fd(&folder);
    for (struct dirent *thread = NULL; total >= 0 && (thread = readdir(threads));) {
        int64_t time = thread->d_name[0] == '.' ? 0 : time_of_children(fd, thread->d_name);
        total = time < 0 ? time : total + time;
    }
    closedir(threads);
    return total;
}

int watchdog_prepare(struct watchdog *watchdog, const struct run_limits *limits, pid_t sentry,
                     pid_t gofer)
{
    *watchdog = (struct watchdog){.limits = *limits, .sentry = -1, .gofer = gofer};
    if (!limits->cpu_milliseconds)
        return 0;
    watchdog->sentry = host_process_folder(sentry);
    if (watchdog->sentry < 0 || time_used(watchdog) < 0)
        return fail("cannot keep limits.cpu_seconds: the host needs CONFIG_PROC_CHILDREN");
    watchdog->processors = sysconf(_SC_NPROCESSORS_CONF);
    watchdog->next_count = milliseconds_of(CLOCK_MONOTONIC);
    return 0;
}

void watchdog_start(struct watchdog *watchdog)
{
    if (watchdog->limits.timeout_milliseconds && !watchdog->deadline)
        watchdog->deadline =
            milliseconds_of(CLOCK_MONOTONIC) + (int64_t)watchdog->limits.timeout_milliseconds;
}

int watchdog_patience(const struct watchdog *watchdog)
{
    int64_t next = MIN(watchdog->deadline ?: INT64_MAX, watchdog->next_count ?: INT64_MAX);
    if (next == INT64_MAX)
        return -1;
    return (int)MIN(MAX(next - milliseconds_of(CLOCK_MONOTONIC), (int64_t)0), (int64_t)INT_MAX);
}

/* The next count is due when every processor together could have spent the rest. */
static bool is_budget_spent(struct watchdog *watchdog, int64_t now)
{
    int64_t used = time_used(watchdog);
    int64_t left = (int64_t)watchdog->limits.cpu_milliseconds - used;
    watchdog->next_count =
        now + MAX(used < 0 ? 0 : left / watchdog->processors, (int64_t)COUNT_INTERVAL_MIN);
    return left <= 0;
}

int watchdog_check(struct watchdog *watchdog)
{
    int64_t now = milliseconds_of(CLOCK_MONOTONIC);
    if (watchdog->deadline && now >= watchdog->deadline) {
        fail("the sandbox was killed at its timeout of %.12g s",
             (double)watchdog->limits.timeout_milliseconds / MILLI);
        return EXIT_TIMED_OUT;
    }
    if (watchdog->next_count && now >= watchdog->next_count && is_budget_spent(watchdog, now)) {
        fail("the sandbox was killed after its %.12g s of processor time",
             (double)watchdog->limits.cpu_milliseconds / MILLI);
        return EXIT_CPU_SPENT;
    }
    return 0;
}
