/* config.json's "linux.seccomp", compiled for the Sentry to apply to the guest's calls. */
#include <errno.h>
#include <linux/filter.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/mman.h>

#include "runsc-shim/config/config.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"

enum { ARGUMENTS = 6, BINARY_TREE = 2 };

#define EXACT_NUMBER_MAX (UINT64_C(1) << 53)

struct named {
    const char *name;
    uint32_t value;
};

#define NAMED(constant)     \
    {                       \
#constant, constant \
    }

static const struct named actions[] = {
    NAMED(SCMP_ACT_ALLOW),
    {"SCMP_ACT_ERRNO", SCMP_ACT_ERRNO(0)},
    NAMED(SCMP_ACT_KILL),
    NAMED(SCMP_ACT_KILL_PROCESS),
    NAMED(SCMP_ACT_KILL_THREAD),
    NAMED(SCMP_ACT_LOG),
    {"SCMP_ACT_TRACE", SCMP_ACT_TRACE(0)},
    NAMED(SCMP_ACT_TRAP),
    {0},
};

static const struct named operators[] = {
    NAMED(SCMP_CMP_EQ), NAMED(SCMP_CMP_GE),        NAMED(SCMP_CMP_GT), NAMED(SCMP_CMP_LE),
    NAMED(SCMP_CMP_LT), NAMED(SCMP_CMP_MASKED_EQ), NAMED(SCMP_CMP_NE), {0},
};

struct profile {
    scmp_filter_ctx context;
    uint32_t default_action;
    int highest_call; /* that it names */
};

static uint32_t parse_named(struct json value, const struct named *choices)
{
    for (const struct named *choice = choices; choice->name; choice++) {
        if (strcmp(choice->name, json_string(value, "")) == 0)
            return choice->value;
    }
    json_fail(value, "is \"%s\", which is not supported", json_string(value, ""));
    return choices->value;
}

static uint32_t parse_action(struct json object, const char *name, const char *errno_name)
{
    uint32_t action = parse_named(json_required(object, name), actions);
    uint32_t data = json_unsigned(json_member(object, errno_name), UINT16_MAX, EPERM);
    return action == SCMP_ACT_ERRNO(0) || action == SCMP_ACT_TRACE(0) ? action | data : action;
}

static uint64_t parse_operand(struct json value)
{
    uint64_t operand = json_unsigned(value, UINT64_MAX, 0);
    if (operand >= EXACT_NUMBER_MAX)
        json_fail(value, "is too large to be read exactly");
    return operand;
}

static struct scmp_arg_cmp parse_comparison(struct json object)
{
    return (struct scmp_arg_cmp){json_unsigned(json_member(object, "index"), ARGUMENTS - 1, 0),
                                 parse_named(json_required(object, "op"), operators),
                                 parse_operand(json_member(object, "value")),
                                 parse_operand(json_member(object, "valueTwo"))};
}

/* As in runc, tests of one argument are alternatives, and tests of different ones must all hold. */
static int add_call(const struct profile *profile, uint32_t action, int call, struct json tests)
{
    struct scmp_arg_cmp all[ARGUMENTS];
    unsigned count = 0;
    unsigned tested = 0;
    JSON_FOR_EACH (test, tests) {
        struct scmp_arg_cmp comparison = parse_comparison(test);
        if (!(tested >> comparison.arg & 1))
            all[count++] = comparison;
        tested |= 1U << comparison.arg;
    }
    if (count == json_length(tests))
        return seccomp_rule_add_array(profile->context, action, call, count, all);
    JSON_FOR_EACH (test, tests) {
        struct scmp_arg_cmp comparison = parse_comparison(test);
        TRY(seccomp_rule_add_array(profile->context, action, call, 1, &comparison));
    }
    return 0;
}

/* Profiles also name the calls of other architectures and of later kernels. */
static int add_rule(struct profile *profile, struct json rule)
{
    uint32_t action = parse_action(rule, "action", "errnoRet");
    JSON_FOR_EACH (name, json_required(rule, "names")) {
        int call = seccomp_syscall_resolve_name(json_string(name, ""));
        profile->highest_call = MAX(profile->highest_call, call);
        if (call < 0 || action == profile->default_action)
            continue;
        int result = add_call(profile, action, call, json_member(rule, "args"));
        if (result < 0 && result != -EEXIST)
            return json_fail(name, "cannot be given that rule: %s", strerror(-result));
    }
    return failure_status();
}

/* As in runc, a call newer than the profile seems absent, so that a program can do without it. */
static void add_preamble(const struct profile *profile, struct text *program)
{
    const struct sock_filter preamble[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, profile->highest_call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SCMP_ACT_ERRNO(ENOSYS)),
    };
    uint32_t kind = profile->default_action & ~(uint32_t)UINT16_MAX;
    if (kind != SCMP_ACT_ALLOW && kind != SCMP_ACT_LOG && kind != SCMP_ACT_TRACE(0))
        text_append(program, BYTES_OF(preamble));
}

static int compile(struct profile *profile, struct json object, struct text *program)
{
    seccomp_attr_set(profile->context, SCMP_FLTATR_CTL_OPTIMIZE, BINARY_TREE);
    /* The Sentry has no 32-bit calls, whatever a profile says of them. */
    seccomp_attr_set(profile->context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS));
    JSON_FOR_EACH (rule, json_member(object, "syscalls"))
        TRY(add_rule(profile, rule));
    add_preamble(profile, program);

    SCOPED_FD file = memfd_create("seccomp", MFD_CLOEXEC);
    if (file < 0 || seccomp_export_bpf(profile->context, file) < 0)
        return json_fail(object, "cannot be compiled");
    char path[32];
    (void)snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
    if (read_whole_file(file, path, BPF_MAXINSNS * sizeof(struct sock_filter), program) < 0)
        return json_fail(object, "needs more than %d instructions", BPF_MAXINSNS);
    return 0;
}

int config_compile_seccomp(const struct config *config, struct text *program)
{
    struct json object = config->seccomp;
    if (!json_is_set(object))
        return 0;
    struct profile profile = {.default_action =
                                  parse_action(object, "defaultAction", "defaultErrnoRet")};
    TRY(failure_status());
    profile.context = seccomp_init(profile.default_action);
    if (!profile.context)
        return json_fail(object, "cannot be compiled");
    int result = compile(&profile, object, program);
    seccomp_release(profile.context);
    return result;
}
