/* The "process" object, of config.json and of exec. */
#include <fcntl.h>
#include <strings.h>

#include "platform/base/heap.h"
#include "runsc-shim/config/config.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"

enum { GROUPS_MAX = 65536, ID_MAX = INT32_MAX, OOM_SCORE_ADJ_MAX = 1000 };

// clang-format off
static const char *const capability_names[] = {
    "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_DAC_READ_SEARCH", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL",
    "CAP_SETGID", "CAP_SETUID", "CAP_SETPCAP", "CAP_LINUX_IMMUTABLE", "CAP_NET_BIND_SERVICE",
    "CAP_NET_BROADCAST", "CAP_NET_ADMIN", "CAP_NET_RAW", "CAP_IPC_LOCK", "CAP_IPC_OWNER",
    "CAP_SYS_MODULE", "CAP_SYS_RAWIO", "CAP_SYS_CHROOT", "CAP_SYS_PTRACE", "CAP_SYS_PACCT",
    "CAP_SYS_ADMIN", "CAP_SYS_BOOT", "CAP_SYS_NICE", "CAP_SYS_RESOURCE", "CAP_SYS_TIME",
    "CAP_SYS_TTY_CONFIG", "CAP_MKNOD", "CAP_LEASE", "CAP_AUDIT_WRITE", "CAP_AUDIT_CONTROL",
    "CAP_SETFCAP", "CAP_MAC_OVERRIDE", "CAP_MAC_ADMIN", "CAP_SYSLOG", "CAP_WAKE_ALARM",
    "CAP_BLOCK_SUSPEND", "CAP_AUDIT_READ", "CAP_PERFMON", "CAP_BPF", "CAP_CHECKPOINT_RESTORE",
};
// clang-format on

#define NAMED(resource) [resource] = #resource
static const char *const limit_names[RLIMIT_NLIMITS] = {
    NAMED(RLIMIT_CPU),      NAMED(RLIMIT_FSIZE), NAMED(RLIMIT_DATA),   NAMED(RLIMIT_STACK),
    NAMED(RLIMIT_CORE),     NAMED(RLIMIT_RSS),   NAMED(RLIMIT_NPROC),  NAMED(RLIMIT_NOFILE),
    NAMED(RLIMIT_MEMLOCK),  NAMED(RLIMIT_AS),    NAMED(RLIMIT_LOCKS),  NAMED(RLIMIT_SIGPENDING),
    NAMED(RLIMIT_MSGQUEUE), NAMED(RLIMIT_NICE),  NAMED(RLIMIT_RTPRIO), NAMED(RLIMIT_RTTIME),
};

static int index_of(const char *const *names, size_t count, const char *name)
{
    for (size_t index = 0; index < count; index++) {
        if (strcasecmp(names[index], name) == 0)
            return (int)index;
    }
    return -1;
}

const char *capability_name(size_t capability)
{
    return capability < ARRAY_LENGTH(capability_names) ? capability_names[capability] : NULL;
}

int capability_named(const char *name)
{
    return index_of(capability_names, ARRAY_LENGTH(capability_names), name);
}

static void parse_capabilities(struct process_config *process, struct json object)
{
    static const char *const sets[CAPABILITY_SETS] = {"effective", "permitted", "inheritable",
                                                      "bounding", "ambient"};
    for (size_t set = 0; set < CAPABILITY_SETS; set++) {
        JSON_FOR_EACH (name, json_member(object, sets[set])) {
            int capability = capability_named(json_string(name, ""));
            if (capability >= 0) {
                process->capabilities[set] |= UINT64_C(1) << capability;
            } else if (failure_status() == 0) { /* an engine may know a later Linux's */
                json_fail(name, "is \"%s\", which is no capability", json_string(name, ""));
                failure_warn();
            }
        }
    }
}

static int parse_limit(struct process_config *process, struct json object)
{
    struct json type = json_required(object, "type");
    int resource = index_of(limit_names, RLIMIT_NLIMITS, json_string(type, ""));
    if (resource < 0)
        return json_fail(type, "is \"%s\", which is no resource limit", json_string(type, ""));
    if (process->limits[resource].is_set)
        return json_fail(object, "sets %s again", limit_names[resource]);
    process->limits[resource].is_set = true;
    process->limits[resource].soft = json_unsigned(json_member(object, "soft"), UINT64_MAX, 0);
    process->limits[resource].hard = json_unsigned(json_member(object, "hard"), UINT64_MAX, 0);
    if (process->limits[resource].soft > process->limits[resource].hard)
        return json_fail(object, "has a soft limit above its hard limit");
    return 0;
}

static void parse_user(struct process_config *process, struct json object)
{
    process->user = json_unsigned(json_member(object, "uid"), ID_MAX, 0);
    process->group = json_unsigned(json_member(object, "gid"), ID_MAX, 0);
    process->umask = json_unsigned(json_member(object, "umask"), 0777, 022);
    struct json groups = json_member(object, "additionalGids");
    if (json_length(groups) > GROUPS_MAX)
        json_fail(groups, "has more than %d groups", GROUPS_MAX);
    process->groups = must_allocate(json_length(groups), sizeof(*process->groups));
    JSON_FOR_EACH (group, groups)
        process->groups[process->group_count++] = json_unsigned(group, ID_MAX, 0);
}

static void parse_program(struct process_config *process, struct json object)
{
    struct json arguments = json_required(object, "args");
    process->arguments = json_strings(arguments);
    if (arguments.item && !process->arguments[0])
        json_fail(arguments, "must name a program");

    struct json environment = json_member(object, "env");
    process->environment = json_strings(environment);
    JSON_FOR_EACH (entry, environment) {
        const char *text = json_string(entry, "");
        if (text[0] == '=' || !strchr(text, '='))
            json_fail(entry, "must have the form NAME=VALUE");
    }

    struct json directory = json_required(object, "cwd");
    process->directory = json_string(directory, "/");
    if (process->directory[0] != '/')
        json_fail(directory, "must be an absolute path");
}

void process_config_parse(struct process_config *process, struct json object)
{
    static const char *const unenforced[] = {"scheduler", "ioPriority", "execCPUAffinity", NULL};
    refuse_members(object, unenforced);
    /* The host's security modules judge host calls, and a guest makes none. */
    json_string(json_member(object, "apparmorProfile"), "");
    json_string(json_member(object, "selinuxLabel"), "");
    parse_program(process, object);
    parse_user(process, json_member(object, "user"));
    parse_capabilities(process, json_member(object, "capabilities"));
    JSON_FOR_EACH (limit, json_member(object, "rlimits"))
        parse_limit(process, limit);
    process->no_new_privileges = json_boolean(json_member(object, "noNewPrivileges"), false);
    struct json score = json_member(object, "oomScoreAdj");
    process->sets_oom_score_adj = score.item;
    process->oom_score_adj = (int)json_signed(score, -OOM_SCORE_ADJ_MAX, OOM_SCORE_ADJ_MAX, 0);

    process->terminal = json_boolean(json_member(object, "terminal"), false);
    struct json size = json_member(object, "consoleSize");
    process->rows = json_unsigned(json_member(size, "height"), USHRT_MAX, 0);
    process->columns = json_unsigned(json_member(size, "width"), USHRT_MAX, 0);
}

int process_config_load(struct config *config, const char *bundle)
{
    char path[PATH_MAX];
    TRY(join_path(SPAN_OF(path), bundle, "config.json"));
    TRY(json_file_load(&config->file, AT_FDCWD, path, path));
    process_config_parse(&config->process, json_required(json_root(&config->file), "process"));
    return failure_status();
}

size_t strings_count(const char *const *strings)
{
    size_t count = 0;
    while (strings[count])
        count++;
    return count;
}

void process_config_free(struct process_config *process)
{
    heap_free(process->arguments);
    heap_free(process->environment);
    heap_free(process->groups);
    *process = (struct process_config){0};
}
