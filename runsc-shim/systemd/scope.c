#include "runsc-shim/systemd/scope.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"
#include "runsc-shim/systemd/manager.h"

enum { FILE_MAX = 65536, MASK_BYTES = 1024, DEVICE_BYTES = 64 };

/* systemd keeps a quota in whole percent. */
enum { MICROSECONDS_PER_SECOND = 1000000, QUOTA_STEP = MICROSECONDS_PER_SECOND / 100 };

struct names {
    char slice[NAME_MAX + 1];
    char unit[NAME_MAX + 1];
};

static bool ends_with(struct bytes text, const char *ending)
{
    return text.length >= strlen(ending) &&
           bytes_equal_string(bytes_after(text, text.length - strlen(ending)), ending);
}

static int parse_path(struct names *names, const char *path, bool of_user)
{
    const char *first = strchr(path, ':');
    const char *second = first ? strchr(&first[1], ':') : NULL;
    if (!second || !second[1] || strchr(&second[1], ':'))
        return fail("with --systemd-cgroup, linux.cgroupsPath is SLICE:PREFIX:NAME, not \"%s\"",
                    path);
    if (ends_with(bytes_of_string(second), ".slice"))
        return fail("linux.cgroupsPath \"%s\" names a slice, but a container has a scope", path);
    struct bytes slice = first > path ? bytes_make(path, first - path)
                                      : bytes_of_string(of_user ? "user.slice" : "system.slice");
    if (!span_copy_string(SPAN_OF(names->slice), slice) ||
        snprintf(names->unit, sizeof(names->unit), "%.*s-%s.scope", (int)(second - first - 1),
                 &first[1], &second[1]) > NAME_MAX)
        return fail("linux.cgroupsPath \"%s\" is too long for systemd", path);
    return 0;
}

int scope_start(struct cgroup *cgroup, const char *path, const char *id, bool of_user, pid_t first)
{
    char own_path[2 * NAME_MAX], description[2 * NAME_MAX];
    (void)snprintf(own_path, sizeof(own_path), ":runsc-c:%s", id);
    (void)snprintf(description, sizeof(description), "runsc-c container %s", id);
    struct names names;
    TRY(parse_path(&names, path[0] ? path : own_path, of_user));
    SCOPED_UNIT_REQUEST(request);
    TRY(unit_request_begin(&request, UNIT_START, names.unit, of_user));
    unit_set_string(&request, "Description", description);
    unit_set_string(&request, "Slice", names.slice);
    unit_set_string(&request, "CollectMode", "inactive-or-failed");
    unit_set_flag(&request, "Delegate", true);
    unit_set_flag(&request, "DefaultDependencies", false);
    unit_set_process(&request, first);
    TRY(unit_request_send(&request));
    span_copy_string(SPAN_OF(cgroup->scope), bytes_of_string(names.unit));
    cgroup->scope_is_users = of_user;
    return 0;
}

int scope_locate(struct cgroup *cgroup, pid_t member)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof(path), "/proc/%d/cgroup", member);
    SCOPED_TEXT(lines);
    if (read_whole_file(AT_FDCWD, path, FILE_MAX, &lines) < 0 || !lines.data)
        return fail("cannot read %s", path);
    const char *line = strstr(lines.data, ":name=systemd:") ?: strstr(lines.data, "0::");
    const char *own = line ? &line[strcspn(line, "/")] : "";
    struct bytes found = bytes_make(own, strcspn(own, "\n"));
    if (!ends_with(found, ".scope") || !span_copy_string(SPAN_OF(path), found))
        return fail("systemd did not move the container to its scope");
    return cgroup_locate(cgroup, path);
}

/* Gives whether the cgroup has the file. */
static bool read_setting(const struct cgroup *cgroup, const char *file, struct text *value)
{
    return cgroup_read(cgroup, file, value) == 0 && value->length;
}

/* Both "max" and version 1's "-1" are systemd's infinity. */
static uint64_t amount_in(const char *text)
{
    return text[0] == 'm' ? UINT64_MAX : strtoull(text, NULL, 10);
}

static void keep_amounts(struct unit_request *request, const struct cgroup *cgroup)
{
    static const struct {
        const char *file;
        const char *property;
    } amounts[] = {{"memory.max", "MemoryMax"},
                   {"memory.high", "MemoryHigh"},
                   {"memory.low", "MemoryLow"},
                   {"memory.min", "MemoryMin"},
                   {"memory.swap.max", "MemorySwapMax"},
                   {"memory.limit_in_bytes", "MemoryLimit"},
                   {"pids.max", "TasksMax"},
                   {"cpu.weight", "CPUWeight"},
                   {"cpu.shares", "CPUShares"},
                   {"io.weight", "IOWeight"}};
    for (size_t index = 0; index < ARRAY_LENGTH(amounts); index++) {
        SCOPED_TEXT(value);
        if (read_setting(cgroup, amounts[index].file, &value))
            unit_set_number(request, amounts[index].property,
                            amount_in(strchr(value.data, ' ') ?: value.data));
    }
}

static void keep_bandwidth(struct unit_request *request, const struct cgroup *cgroup)
{
    SCOPED_TEXT(both);
    if (!read_setting(cgroup, "cpu.max", &both) &&
        !(read_setting(cgroup, "cpu.cfs_quota_us", &both) &&
          read_setting(cgroup, "cpu.cfs_period_us", &both)))
        return;
    uint64_t quota = amount_in(both.data);
    uint64_t period = MAX(amount_in(&both.data[strcspn(both.data, " \n")]), UINT64_C(1));
    uint64_t percent = (quota * 100 + period - 1) / period;
    unit_set_number(request, "CPUQuotaPeriodUSec", period);
    unit_set_number(request, "CPUQuotaPerSecUSec",
                    quota == UINT64_MAX ? UINT64_MAX : percent * QUOTA_STEP);
}

/* The file has a list like "0-3,8". */
static void keep_set(struct unit_request *request, const struct cgroup *cgroup, const char *file,
                     const char *property)
{
    SCOPED_TEXT(list);
    if (!read_setting(cgroup, file, &list) || list.data[0] == '\n')
        return;
    uint8_t mask[MASK_BYTES] = {0};
    size_t length = 0;
    char *rest = list.data;
    do {
        size_t member = strtoul(rest, &rest, 10);
        size_t last = *rest == '-' ? strtoul(&rest[1], &rest, 10) : member;
        for (; member <= last && member / CHAR_BIT < MASK_BYTES; member++) {
            mask[member / CHAR_BIT] |= 1 << member % CHAR_BIT;
            length = member / CHAR_BIT + 1;
        }
    } while (*rest++ == ',');
    unit_set_bytes(request, property, bytes_make(mask, length));
}

/* Each line is like "8:0 rbps=1000 wbps=max riops=max wiops=max". */
static void keep_throttles(struct unit_request *request, const struct cgroup *cgroup)
{
    static const struct {
        const char *key;
        const char *property;
    } throttles[] = {{"rbps=", "IOReadBandwidthMax"},
                     {"wbps=", "IOWriteBandwidthMax"},
                     {"riops=", "IOReadIOPSMax"},
                     {"wiops=", "IOWriteIOPSMax"}};
    SCOPED_TEXT(lines);
    if (!read_setting(cgroup, "io.max", &lines))
        return;
    char *rest = NULL;
    for (char *line = strtok_r(lines.data, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        char device[DEVICE_BYTES];
        (void)snprintf(device, sizeof(device), "/dev/block/%.*s", (int)strcspn(line, " "), line);
        for (size_t index = 0; index < ARRAY_LENGTH(throttles); index++) {
            const char *found = strstr(line, throttles[index].key);
            if (found)
                unit_set_for_device(request, throttles[index].property, device,
                                    amount_in(&found[strlen(throttles[index].key)]));
        }
    }
}

int scope_keep_limits(const struct cgroup *cgroup)
{
    SCOPED_UNIT_REQUEST(request);
    TRY(unit_request_begin(&request, UNIT_CHANGE, cgroup->scope, cgroup->scope_is_users));
    keep_amounts(&request, cgroup);
    keep_bandwidth(&request, cgroup);
    if (cgroup_is_unified(cgroup)) {
        keep_set(&request, cgroup, "cpuset.cpus", "AllowedCPUs");
        keep_set(&request, cgroup, "cpuset.mems", "AllowedMemoryNodes");
        keep_throttles(&request, cgroup);
    }
    return unit_request_send(&request);
}

static bool has_processes(const struct cgroup *cgroup)
{
    SCOPED_TEXT(members);
    for (size_t index = 0; index < cgroup->count; index++) {
        SCOPED_FD folder = open(cgroup->folders[index].path, O_PATH | O_CLOEXEC);
        read_whole_file(folder, "cgroup.procs", FILE_MAX, &members);
    }
    return members.length;
}

int scope_stop(const struct cgroup *cgroup)
{
    if (!cgroup->scope[0] || has_processes(cgroup))
        return 0;
    SCOPED_UNIT_REQUEST(request);
    TRY(unit_request_begin(&request, UNIT_STOP, cgroup->scope, cgroup->scope_is_users));
    return unit_request_send(&request);
}
