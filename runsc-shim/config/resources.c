#include "runsc-shim/config/resources.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "platform/host/control.h"
#include "runsc-shim/config/config.h"
#include "runsc-shim/failure.h"

/*
 * The Sentry holds the guest to its number of tasks. The host's limit is a second line, with room
 * for the runtime's own threads and for those that wait to be used again.
 */
enum { HOST_TASKS_PER_TASK = 2, RUNTIME_TASKS = 256, HOST_TASKS_MAX = 4194304 };

enum { VALUE_BYTES = 96, DECIMAL = 10 };

static const struct throttle {
    const char *name;
    const char *separate_file;
    const char *unified_key;
} throttles[] = {
    {"throttleReadBpsDevice", "blkio.throttle.read_bps_device", "rbps"},
    {"throttleWriteBpsDevice", "blkio.throttle.write_bps_device", "wbps"},
    {"throttleReadIOPSDevice", "blkio.throttle.read_iops_device", "riops"},
    {"throttleWriteIOPSDevice", "blkio.throttle.write_iops_device", "wiops"},
};

static int64_t parse_amount(struct resources *resources, struct json object, const char *name)
{
    int64_t amount = json_signed(json_member(object, name), -1, INT64_MAX, 0);
    resources->needs_cgroup |= amount > 0;
    return amount;
}

/* The kernel's memory counts towards the limit; Linux no longer has one for it alone. */
static void parse_memory(struct resources *resources, struct json object)
{
    resources->memory = parse_amount(resources, object, "limit");
    resources->memory_reservation = parse_amount(resources, object, "reservation");
    resources->memory_and_swap = parse_amount(resources, object, "swap");
    resources->tcp_memory = parse_amount(resources, object, "kernelTCP");
    struct json given = json_member(object, "swappiness"); /* old engines send -1, in either form */
    bool is_negative = cJSON_GetNumberValue(given.item) == -1;
    uint64_t swappiness = is_negative ? UINT64_MAX : json_unsigned(given, UINT64_MAX, UINT64_MAX);
    resources->swappiness = swappiness > INT64_MAX ? -1 : (int64_t)swappiness;
    resources->spares_from_oom_killer =
        json_boolean(json_member(object, "disableOOMKiller"), false);
    resources->checks_usage = json_boolean(json_member(object, "checkBeforeUpdate"), false);
    resources->needs_cgroup |= resources->swappiness >= 0;
}

static void parse_cpu(struct resources *resources, struct json object)
{
    static const char *const unenforced[] = {"realtimeRuntime", "realtimePeriod", NULL};
    refuse_members(object, unenforced);
    resources->cpu_shares = parse_amount(resources, object, "shares");
    resources->cpu_quota = parse_amount(resources, object, "quota");
    resources->cpu_period = parse_amount(resources, object, "period");
    resources->cpu_burst = parse_amount(resources, object, "burst");
    resources->cpu_idle = parse_amount(resources, object, "idle");
    resources->processors = json_string(json_member(object, "cpus"), "");
    resources->memory_nodes = json_string(json_member(object, "mems"), "");
    resources->needs_cgroup |= resources->processors[0] || resources->memory_nodes[0];
}

static void parse_block_io(struct resources *resources, struct json object)
{
    static const char *const unenforced[] = {"leafWeight", "weightDevice", NULL};
    refuse_members(object, unenforced);
    resources->block_io = object;
    resources->io_weight = parse_amount(resources, object, "weight");
    for (size_t index = 0; index < ARRAY_LENGTH(throttles); index++)
        resources->needs_cgroup |= json_length(json_member(object, throttles[index].name)) > 0;
}

/* What the Sentry enforces or shows means the same whichever way it is given. */
static void parse_unified(struct resources *resources, struct json setting)
{
    const char *name = setting.item->string;
    const char *value = json_string(setting, "");
    if (strchr(name, '/') || !strchr(name, '.'))
        json_fail(setting, "must name a file of the cgroup");
    char *rest = NULL;
    int64_t amount = strtoll(value, &rest, DECIMAL);
    if (strncmp(value, "max", strlen("max")) == 0) {
        amount = -1;
        rest = &rest[strlen("max")];
    }
    if (strcmp(name, "cpu.max") == 0) {
        resources->cpu_quota = amount;
        resources->cpu_period = strtoll(rest, NULL, DECIMAL);
    } else if (strcmp(name, "cpuset.cpus") == 0) {
        resources->processors = value;
    } else if (strcmp(name, "memory.max") == 0 && !rest[0]) {
        resources->memory = amount;
    } else if (strcmp(name, "pids.max") == 0) {
        if (rest[0] || amount == 0)
            json_fail(setting, "must be \"max\" or a number above zero");
        resources->tasks = amount;
    }
    resources->needs_cgroup = true;
}

/* No host device and no huge page is within a guest's reach, so every rule about them holds. */
void resources_parse(struct resources *resources, struct json object)
{
    static const char *const unenforced[] = {"network", "rdma", NULL};
    refuse_members(object, unenforced);
    *resources = (struct resources){.unified = json_member(object, "unified")};
    JSON_FOR_EACH (rule, json_member(object, "devices"))
        json_boolean(json_required(rule, "allow"), false);
    parse_memory(resources, json_member(object, "memory"));
    parse_cpu(resources, json_member(object, "cpu"));
    parse_block_io(resources, json_member(object, "blockIO"));
    resources->tasks = parse_amount(resources, json_member(object, "pids"), "limit");
    JSON_FOR_EACH_MEMBER (setting, resources->unified)
        parse_unified(resources, setting);
}

/* The file's name starts with its controller's. An empty value is not written. */
static int set_text(const struct cgroup *cgroup, const char *file, const char *value)
{
    char controller[VALUE_BYTES];
    span_copy_string(SPAN_OF(controller), bytes_make(file, strcspn(file, ".")));
    int result = value[0] ? cgroup_write(cgroup, controller, file, value) : 0;
    /* A host that does not count swap has no file for it, and engines ask for none or any. */
    if (result == -ENOENT && strcmp(file, "memory.swap.max") == 0 &&
        (strcmp(value, "0") == 0 || strcmp(value, "max") == 0))
        return 0;
    return result < 0 ? fail_with(-result, "cannot set the cgroup's %s to %s", file, value) : 0;
}

static int set_number(const struct cgroup *cgroup, const char *file, int64_t number)
{
    char value[VALUE_BYTES];
    (void)snprintf(value, sizeof(value), "%" PRId64, number);
    bool says_max = cgroup_is_unified(cgroup) || strcmp(file, "pids.max") == 0;
    return set_text(cgroup, file, number < 0 && says_max ? "max" : value);
}

static int set_amount(const struct cgroup *cgroup, const char *file, int64_t amount)
{
    return amount ? set_number(cgroup, file, amount) : 0;
}

/* Maps one range onto version 2's weights, which run from 1 to 10000. Zero stays zero. */
static int64_t weight_of(int64_t value, int64_t least, int64_t most)
{
    return value > 0 ? 1 + (MIN(MAX(value, least), most) - least) * 9999 / (most - least) : 0;
}

static int64_t cpu_weight(const struct resources *resources)
{
    return weight_of(resources->cpu_shares, 2, 262144);
}

/* Which file there is depends on the host's I/O scheduler. */
static int set_io_weight(const struct cgroup *cgroup, int64_t weight)
{
    bool unified = cgroup_is_unified(cgroup);
    char value[VALUE_BYTES];
    (void)snprintf(value, sizeof(value), "%" PRId64, weight);
    if (!weight ||
        cgroup_write(cgroup, "blkio", unified ? "io.bfq.weight" : "blkio.weight", value) == 0)
        return 0;
    return unified ? set_number(cgroup, "io.weight", weight_of(weight, 10, 1000))
                   : set_number(cgroup, "blkio.bfq.weight", weight);
}

static int apply_separate(const struct resources *resources, const struct cgroup *cgroup)
{
    /* The limit with swap may never be below the one without, whichever way they move. */
    if (resources->memory_and_swap)
        cgroup_write(cgroup, "memory", "memory.memsw.limit_in_bytes", "-1");
    TRY(set_amount(cgroup, "memory.limit_in_bytes", resources->memory));
    if (resources->memory_and_swap > 0)
        TRY(set_amount(cgroup, "memory.memsw.limit_in_bytes", resources->memory_and_swap));
    TRY(set_amount(cgroup, "memory.soft_limit_in_bytes", resources->memory_reservation));
    TRY(set_amount(cgroup, "memory.kmem.tcp.limit_in_bytes", resources->tcp_memory));
    TRY(set_amount(cgroup, "memory.oom_control", resources->spares_from_oom_killer));
    if (resources->swappiness >= 0)
        TRY(set_number(cgroup, "memory.swappiness", resources->swappiness));
    TRY(set_amount(cgroup, "cpu.shares", resources->cpu_shares));
    /* The new period with the old quota could exceed the parent's share. */
    if (resources->cpu_period && resources->cpu_quota)
        cgroup_write(cgroup, "cpu", "cpu.cfs_quota_us", "-1");
    TRY(set_amount(cgroup, "cpu.cfs_period_us", resources->cpu_period));
    TRY(set_amount(cgroup, "cpu.cfs_quota_us", resources->cpu_quota));
    TRY(set_amount(cgroup, "cpu.cfs_burst_us", resources->cpu_burst));
    return json_is_set(resources->unified) ? json_fail(resources->unified, "needs cgroup v2") : 0;
}

static int apply_unified_cpu(const struct resources *resources, const struct cgroup *cgroup)
{
    TRY(set_amount(cgroup, "cpu.weight", cpu_weight(resources)));
    SCOPED_TEXT(bandwidth);
    if (resources->cpu_quota > 0)
        text_printf(&bandwidth, "%" PRId64, resources->cpu_quota);
    else if (resources->cpu_quota < 0)
        text_printf(&bandwidth, "max");
    else if (resources->cpu_period > 0 && cgroup_read(cgroup, "cpu.max", &bandwidth) == 0)
        bandwidth.length = strcspn(bandwidth.data, " "); /* the quota stays */
    if (resources->cpu_period > 0)
        text_printf(&bandwidth, " %" PRId64, resources->cpu_period);
    TRY(set_text(cgroup, "cpu.max", bandwidth.length ? bandwidth.data : ""));
    return set_amount(cgroup, "cpu.max.burst", resources->cpu_burst);
}

static int apply_unified(const struct resources *resources, const struct cgroup *cgroup)
{
    TRY(set_amount(cgroup, "memory.max", resources->memory));
    TRY(set_amount(cgroup, "memory.low", resources->memory_reservation));
    if (resources->memory_and_swap < 0)
        cgroup_write(cgroup, "memory", "memory.swap.max", "max");
    else if (resources->memory_and_swap >= resources->memory && resources->memory > 0)
        TRY(set_number(cgroup, "memory.swap.max", resources->memory_and_swap - resources->memory));
    else if (resources->memory_and_swap)
        return fail("a limit on swap needs a limit on memory that is no higher");
    TRY(apply_unified_cpu(resources, cgroup));
    JSON_FOR_EACH_MEMBER (setting, resources->unified) {
        if (strcmp(setting.item->string, "pids.max") != 0)
            TRY(set_text(cgroup, setting.item->string, json_string(setting, "")));
    }
    return 0;
}

static int apply_throttle(const struct throttle *throttle, struct json rule,
                          const struct cgroup *cgroup)
{
    unsigned major = json_unsigned(json_required(rule, "major"), UINT32_MAX, 0);
    unsigned minor = json_unsigned(json_required(rule, "minor"), UINT32_MAX, 0);
    uint64_t rate = json_unsigned(json_required(rule, "rate"), UINT64_MAX, 0);
    TRY(failure_status());
    bool unified = cgroup_is_unified(cgroup);
    char value[VALUE_BYTES];
    (void)snprintf(value, sizeof(value), "%u:%u %s%s%" PRIu64, major, minor,
                   unified ? throttle->unified_key : "", unified ? "=" : "", rate);
    return set_text(cgroup, unified ? "io.max" : throttle->separate_file, value);
}

static int check_usage(const struct resources *resources, const struct cgroup *cgroup)
{
    if (!resources->checks_usage || resources->memory <= 0)
        return 0;
    SCOPED_TEXT(usage);
    cgroup_read(cgroup, cgroup_is_unified(cgroup) ? "memory.current" : "memory.usage_in_bytes",
                &usage);
    if (usage.length && strtoll(usage.data, NULL, DECIMAL) >= resources->memory)
        return fail("the container already uses more than %" PRId64 " bytes of memory",
                    resources->memory);
    return 0;
}

int resources_apply(const struct resources *resources, const struct cgroup *cgroup)
{
    if (cgroup->count == 0)
        return 0;
    TRY(check_usage(resources, cgroup));
    TRY(set_text(cgroup, "cpuset.cpus", resources->processors));
    TRY(set_text(cgroup, "cpuset.mems", resources->memory_nodes));
    TRY(set_amount(cgroup, "cpu.idle", resources->cpu_idle));
    int64_t tasks = MIN(resources->tasks, (int64_t)HOST_TASKS_MAX);
    if (tasks > 0)
        tasks = MIN(tasks * HOST_TASKS_PER_TASK + RUNTIME_TASKS, (int64_t)HOST_TASKS_MAX);
    TRY(set_amount(cgroup, "pids.max", tasks));
    TRY(set_io_weight(cgroup, resources->io_weight));
    for (size_t index = 0; index < ARRAY_LENGTH(throttles); index++) {
        JSON_FOR_EACH (rule, json_member(resources->block_io, throttles[index].name))
            TRY(apply_throttle(&throttles[index], rule, cgroup));
    }
    return cgroup_is_unified(cgroup) ? apply_unified(resources, cgroup)
                                     : apply_separate(resources, cgroup);
}

/* Of a list such as "0-3,8", which the host checks. */
static uint64_t count_processors(const char *list)
{
    uint64_t count = 0;
    for (char *rest = (char *)list; *rest >= '0' && *rest <= '9';
         rest = &rest[strspn(rest, ", ")]) {
        uint32_t first = strtoul(rest, &rest, DECIMAL);
        uint32_t last = *rest == '-' ? strtoul(&rest[1], &rest, DECIMAL) : first;
        count += (uint64_t)(MAX(first, last) - first) + 1;
    }
    return count;
}

void resources_encode(const struct resources *resources, struct text *body)
{
    control_add_u64(body, resources->memory);
    control_add_u64(body, resources->tasks);
    control_add_u64(body, resources->cpu_quota);
    control_add_u64(body, MAX(resources->cpu_period, INT64_C(0)));
    control_add_u64(body, cpu_weight(resources));
    control_add_u64(body, count_processors(resources->processors));
    control_add_u64(body, resources->memory_and_swap);
    control_add_u64(body, resources->memory_reservation);
}
