#include "runsc-shim/statistics.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "runsc-shim/census.h"

enum { DECIMAL = 10, WORD_BYTES = 64, NETWORK_FILE_MAX = 16 * 1024 * 1024 };

#define BLANKS " \t"

/* Where one version of cgroups keeps a figure: a whole file, or the line of it that has a key. */
struct source {
    const char *file;
    const char *key;
    uint64_t unit; /* zero for 1 */
};

struct figure {
    const char *name;
    struct source separate, unified;
};

enum { TICK = 10000000, MICROSECOND = 1000 };

static const struct figure cpu_usage[] = {
    {"total", {.file = "cpuacct.usage"}, {"cpu.stat", "usage_usec", MICROSECOND}},
    {"kernel", {"cpuacct.stat", "system", TICK}, {"cpu.stat", "system_usec", MICROSECOND}},
    {"user", {"cpuacct.stat", "user", TICK}, {"cpu.stat", "user_usec", MICROSECOND}},
    {0},
};

static const struct figure cpu_throttling[] = {
    {"periods", {"cpu.stat", "nr_periods", 1}, {"cpu.stat", "nr_periods", 1}},
    {"throttledPeriods", {"cpu.stat", "nr_throttled", 1}, {"cpu.stat", "nr_throttled", 1}},
    {"throttledTime",
     {"cpu.stat", "throttled_time", 1},
     {"cpu.stat", "throttled_usec", MICROSECOND}},
    {0},
};

static const struct figure memory_usage[] = {
    {"limit", {.file = "memory.limit_in_bytes"}, {.file = "memory.max"}},
    {"usage", {.file = "memory.usage_in_bytes"}, {.file = "memory.current"}},
    {"max", {.file = "memory.max_usage_in_bytes"}, {.file = "memory.peak"}},
    {"failcnt", {.file = "memory.failcnt"}, {"memory.events", "max", 1}},
    {0},
};

/* Version 1 counts memory and swap together, and version 2's are made to. */
static const struct figure swap_usage[] = {
    {"limit", {.file = "memory.memsw.limit_in_bytes"}, {.file = "memory.swap.max"}},
    {"usage", {.file = "memory.memsw.usage_in_bytes"}, {.file = "memory.swap.current"}},
    {0},
};

static const struct figure kernel_usage[] = {
    {"usage", {.file = "memory.kmem.usage_in_bytes"}, {"memory.stat", "kernel", 1}},
    {0},
};

static const struct figure tcp_usage[] = {
    {"usage", {.file = "memory.kmem.tcp.usage_in_bytes"}, {"memory.stat", "sock", 1}},
    {0},
};

static const struct figure memory_cache[] = {
    {"cache", {"memory.stat", "cache", 1}, {"memory.stat", "file", 1}},
    {0},
};

static const struct figure host_tasks = {
    "current", {.file = "pids.current"}, {.file = "pids.current"}};

#define FOR_EACH_WORD(word, text, separators)                                           \
    for (char *rest_ = NULL,                                                            \
              *word = (text).length ? strtok_r((text).data, separators, &rest_) : NULL; \
         word; word = strtok_r(NULL, separators, &rest_))

static uint64_t parse_amount(const char *text)
{
    return strncmp(text, "max", strlen("max")) == 0 ? UINT64_MAX : strtoull(text, NULL, DECIMAL);
}

static uint64_t read_figure(const struct cgroup *cgroup, const struct figure *figure)
{
    struct source source = cgroup_is_unified(cgroup) ? figure->unified : figure->separate;
    SCOPED_TEXT(content);
    cgroup_read(cgroup, source.file, &content);
    size_t length = source.key ? strlen(source.key) : 0;
    FOR_EACH_WORD (line, content, "\n") {
        if (!source.key || (strncmp(line, source.key, length) == 0 && line[length] == ' '))
            return parse_amount(&line[length]) * (source.unit ?: 1);
    }
    return 0;
}

/* A double would round it. */
static cJSON *exact_number(uint64_t number)
{
    char digits[WORD_BYTES];
    (void)snprintf(digits, sizeof(digits), "%" PRIu64, number);
    return cJSON_CreateRaw(digits);
}

static void add_number(cJSON *object, const char *name, uint64_t number)
{
    cJSON_AddItemToObject(object, name, exact_number(number));
}

static void add_figures(cJSON *object, const struct cgroup *cgroup, const struct figure *figures)
{
    for (; figures->name; figures++)
        add_number(object, figures->name, read_figure(cgroup, figures));
}

static void add_cpu(cJSON *cpu, const struct cgroup *cgroup)
{
    cJSON *usage = cJSON_AddObjectToObject(cpu, "usage");
    add_figures(usage, cgroup, cpu_usage);
    SCOPED_TEXT(times);
    cgroup_read(cgroup, "cpuacct.usage_percpu", &times);
    cJSON *each = times.length ? cJSON_AddArrayToObject(usage, "percpu") : NULL;
    FOR_EACH_WORD (time, times, " \n")
        cJSON_AddItemToArray(each, exact_number(parse_amount(time)));
    add_figures(cJSON_AddObjectToObject(cpu, "throttling"), cgroup, cpu_throttling);
}

static void add_swap(cJSON *swap, const struct cgroup *cgroup)
{
    for (size_t index = 0; swap_usage[index].name; index++) {
        uint64_t amount = read_figure(cgroup, &swap_usage[index]);
        if (cgroup_is_unified(cgroup) &&
            __builtin_add_overflow(amount, read_figure(cgroup, &memory_usage[index]), &amount))
            amount = UINT64_MAX;
        add_number(swap, swap_usage[index].name, amount);
    }
}

static void add_memory(cJSON *memory, const struct cgroup *cgroup)
{
    add_figures(memory, cgroup, memory_cache);
    add_figures(cJSON_AddObjectToObject(memory, "usage"), cgroup, memory_usage);
    add_swap(cJSON_AddObjectToObject(memory, "swap"), cgroup);
    add_figures(cJSON_AddObjectToObject(memory, "kernel"), cgroup, kernel_usage);
    add_figures(cJSON_AddObjectToObject(memory, "kernelTCP"), cgroup, tcp_usage);
    cJSON *raw = cJSON_AddObjectToObject(memory, "raw");
    SCOPED_TEXT(content);
    cgroup_read(cgroup, "memory.stat", &content);
    FOR_EACH_WORD (line, content, "\n") {
        const char *name = strsep(&line, " ");
        if (line)
            add_number(raw, name, parse_amount(line));
    }
}

/* The host's count, which has the runtime's threads too, serves if the Sentry cannot say. */
static void add_tasks(cJSON *pids, const struct container *container)
{
    SCOPED_CENSUS(census);
    bool is_taken = census_take(&census, container);
    add_number(pids, "current",
               is_taken ? census.tasks : read_figure(&container->cgroup, &host_tasks));
    if (is_taken && census.task_limit)
        add_number(pids, "limit", census.task_limit);
}

/* `device` is MAJOR:MINOR. */
static void add_transfer(cJSON *list, const char *device, const char *operation, const char *amount)
{
    cJSON *entry = cJSON_CreateObject();
    char *colon = NULL;
    add_number(entry, "major", strtoull(device, &colon, DECIMAL));
    add_number(entry, "minor", colon[0] ? parse_amount(&colon[1]) : 0);
    cJSON_AddStringToObject(entry, "op", operation);
    add_number(entry, "value", parse_amount(amount));
    cJSON_AddItemToArray(list, entry);
}

/* Lines are "8:0 Read 4096" in version 1, and "8:0 rbytes=4096 wbytes=0" in version 2. */
static void add_transfers(cJSON *list, const struct cgroup *cgroup, const char *separate_file,
                          const char *unified_key)
{
    SCOPED_TEXT(content);
    cgroup_read(cgroup, cgroup_is_unified(cgroup) ? "io.stat" : separate_file, &content);
    FOR_EACH_WORD (line, content, "\n") {
        const char *device = strsep(&line, " ");
        while (line && strchr(device, ':')) {
            const char *key = strsep(&line, " =");
            const char *amount = strsep(&line, " ") ?: "";
            if (!cgroup_is_unified(cgroup))
                add_transfer(list, device, key, amount);
            else if ((key[0] == 'r' || key[0] == 'w') && strcmp(&key[1], unified_key) == 0)
                add_transfer(list, device, key[0] == 'r' ? "Read" : "Write", amount);
        }
    }
}

static void add_block_io(cJSON *object, const struct cgroup *cgroup)
{
    add_transfers(cJSON_AddArrayToObject(object, "ioServiceBytesRecursive"), cgroup,
                  "blkio.throttle.io_service_bytes_recursive", "bytes");
    add_transfers(cJSON_AddArrayToObject(object, "ioServicedRecursive"), cgroup,
                  "blkio.throttle.io_serviced_recursive", "ios");
}

/* Traffic between two guest sockets never reaches the host's loopback, so that is left out. */
static void add_interfaces(cJSON *list, pid_t pid)
{
    static const char *const columns[] = {"RxBytes",       "RxPackets", "RxErrors", "RxDropped",
                                          [8] = "TxBytes", "TxPackets", "TxErrors", "TxDropped"};
    char path[WORD_BYTES];
    (void)snprintf(path, sizeof(path), "/proc/%d/net/dev", pid);
    SCOPED_TEXT(content);
    read_whole_file(AT_FDCWD, path, NETWORK_FILE_MAX, &content);
    FOR_EACH_WORD (line, content, "\n") {
        line = &line[strspn(line, BLANKS)];
        const char *name = strsep(&line, ":");
        if (!line || strcmp(name, "lo") == 0)
            continue;
        cJSON *interface = cJSON_CreateObject();
        cJSON_AddStringToObject(interface, "Name", name);
        for (size_t index = 0; index < ARRAY_LENGTH(columns); index++) {
            uint64_t count = strtoull(line, &line, DECIMAL);
            if (columns[index])
                add_number(interface, columns[index], count);
        }
        cJSON_AddItemToArray(list, interface);
    }
}

cJSON *statistics_gather(const struct container *container)
{
    cJSON *data = cJSON_CreateObject();
    add_cpu(cJSON_AddObjectToObject(data, "cpu"), &container->cgroup);
    add_memory(cJSON_AddObjectToObject(data, "memory"), &container->cgroup);
    add_tasks(cJSON_AddObjectToObject(data, "pids"), container);
    add_block_io(cJSON_AddObjectToObject(data, "blkio"), &container->cgroup);
    cJSON_AddObjectToObject(data, "hugetlb");
    add_interfaces(cJSON_AddArrayToObject(data, "network_interfaces"), container->stand_in.pid);
    return data;
}

uint64_t statistics_oom_kills(const struct cgroup *cgroup)
{
    static const struct figure kills = {
        "", {"memory.oom_control", "oom_kill", 1}, {"memory.events", "oom_kill", 1}};
    return read_figure(cgroup, &kills);
}
