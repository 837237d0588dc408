#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "runsc-shim/commands/commands.h"
#include "runsc-shim/statistics.h"

#define NANOSECONDS_PER_SECOND 1000000000
#define INTERVAL_SECONDS_MAX 1e9

/* As Go writes it: "5s", "100ms" or "1m30s". */
static int parse_interval(const char *text, struct timespec *interval)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"ns", 1e-9}, {"us", 1e-6}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}};
    double seconds = 0;
    char *rest = (char *)text;
    while (*rest >= '0' && *rest <= '9') {
        char *unit = NULL;
        double amount = strtod(rest, &unit);
        size_t index = 0;
        while (index < ARRAY_LENGTH(units) &&
               strncmp(unit, units[index].name, strlen(units[index].name)) != 0)
            index++;
        if (index == ARRAY_LENGTH(units))
            break;
        seconds += amount * units[index].seconds;
        rest = &unit[strlen(units[index].name)];
    }
    if (*rest || !(seconds >= units[0].seconds && seconds <= INTERVAL_SECONDS_MAX))
        return fail("--interval must be a duration above zero, such as 5s, not \"%s\"", text);
    int64_t nanoseconds = (int64_t)(seconds * NANOSECONDS_PER_SECOND) ?: 1;
    *interval = (struct timespec){nanoseconds / NANOSECONDS_PER_SECOND,
                                  nanoseconds % NANOSECONDS_PER_SECOND};
    return 0;
}

static int print_event(const struct container *container, const char *type, cJSON *data)
{
    cJSON *event = cJSON_CreateObject();
    cJSON_AddStringToObject(event, "type", type);
    cJSON_AddStringToObject(event, "id", container->id);
    if (data)
        cJSON_AddItemToObject(event, "data", data);
    TRY(json_print(event, false));
    return fflush(stdout) == 0 ? 0 : fail_errno("cannot write the output");
}

/* Its descriptor is negative if the cgroup has no memory controller. */
static struct pollfd watch_memory(const struct cgroup *cgroup)
{
    if (cgroup_is_unified(cgroup))
        return (struct pollfd){cgroup_open(cgroup, "memory.events"), POLLPRI, 0};
    SCOPED_FD control = cgroup_open(cgroup, "memory.oom_control");
    SCOPED_FD counter = eventfd(0, EFD_CLOEXEC);
    char request[32];
    (void)snprintf(request, sizeof(request), "%d %d", counter, control);
    bool is_set = cgroup_write(cgroup, "memory", "cgroup.event_control", request) == 0;
    return (struct pollfd){is_set ? take_fd(&counter) : -1, POLLIN, 0};
}

/* Version 1 also signals when the cgroup is removed, and does so before it counts the kill. */
static bool is_out_of_memory(const struct cgroup *cgroup, int watch, uint64_t *kills)
{
    char content[256];
    if (cgroup_is_unified(cgroup))
        lseek(watch, 0, SEEK_SET);
    if (read(watch, content, sizeof(content)) <= 0)
        return false;
    if (!cgroup_is_unified(cgroup)) {
        SCOPED_FD control = cgroup_open(cgroup, "memory.oom_control");
        return control >= 0;
    }
    uint64_t before = *kills;
    *kills = statistics_oom_kills(cgroup);
    return *kills > before;
}

/* Until the container stops. */
static int follow(const struct settings *settings, const struct container *container,
                  struct timespec interval)
{
    SCOPED_FD timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (timerfd_settime(timer, 0, &(struct itimerspec){interval, interval}, NULL) < 0)
        return fail_errno("cannot make a timer");
    SCOPED_FD stand_in = host_process_open(container->stand_in);
    uint64_t kills = statistics_oom_kills(&container->cgroup);
    enum { MEMORY, STAND_IN, TIMER };
    struct pollfd polls[] = {[MEMORY] = watch_memory(&container->cgroup),
                             [STAND_IN] = {stand_in, POLLIN, 0},
                             [TIMER] = {timer, POLLIN, 0}};
    SCOPED_FD memory = polls[MEMORY].fd;
    while (stand_in >= 0 && !polls[STAND_IN].revents) {
        poll(polls, ARRAY_LENGTH(polls), -1);
        if (polls[MEMORY].revents && is_out_of_memory(&container->cgroup, memory, &kills))
            TRY(print_event(container, "oom", NULL));
        uint64_t ticks = 0;
        if (!polls[TIMER].revents || read(timer, &ticks, sizeof(ticks)) < 0)
            continue;
        SCOPED_CONTAINER(now); /* it may have been paused or resumed */
        if (container_open(&now, settings->root, container->id) < 0 || now.status == STOPPED)
            break;
        TRY(print_event(&now, "stats", statistics_gather(&now)));
    }
    failure_forget();
    return 0;
}

static int events(const struct settings *settings, char **arguments)
{
    bool once = false;
    const char *given = "5s";
    const struct option options[] = {
        {"stats", 0, NULL, "print the statistics once, and exit", .flag = &once},
        {"interval", 0, "DURATION", "between statistics (default: 5s)", .value = &given},
        {0}};
    TRY(options_parse(&events_command.syntax, options, arguments));
    struct timespec interval = {0};
    TRY(parse_interval(given, &interval));
    SCOPED_CONTAINER(container);
    TRY(container_open(&container, settings->root, arguments[0]));
    if (container.status == STOPPED)
        return fail("container not running");
    if (container.cgroup.count == 0)
        return fail("a container without a cgroup has no statistics: set linux.cgroupsPath");
    return once ? print_event(&container, "stats", statistics_gather(&container))
                : follow(settings, &container, interval);
}

const struct command events_command = {
    {"events", "ID", "Print a container's statistics and out-of-memory events", 1, 1, false},
    events};
