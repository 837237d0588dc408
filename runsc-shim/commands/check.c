/* Looks at what a sandbox needs of the host, and then runs one. */
#include <asm/hwcap2.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/magic.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "platform/host/jail.h"
#include "runsc-shim/commands/commands.h"
#include "runsc-shim/container.h"
#include "runsc-shim/user_namespace.h"

enum { TEXT_MAX = 4096, TRIAL_STATUS = 42 };

/* A note is about something that only some containers need. */
enum verdict { FINE, NOTE, FAULT };

PRINTF_LIKE(3)
static enum verdict say(enum verdict verdict, const char *subject, const char *format, ...)
{
    static const char *const marks[] = {[FINE] = "ok", [NOTE] = "note", [FAULT] = "FAULT"};
    char line[TEXT_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    printf("%-5s  %-15s  ", marks[verdict], subject);
    print_escaped(line);
    putchar('\n');
    return verdict;
}

/* Gives -1 if the host has none of that name. */
static long sysctl_value(const char *path)
{
    SCOPED_TEXT(value);
    bool exists = read_whole_file(AT_FDCWD, path, TEXT_MAX, &value) == 0 && value.length;
    return exists ? strtol(value.data, NULL, 10) : -1;
}

static bool is_release_from(const char *release, long major, long minor)
{
    char *rest = NULL;
    long own = strtol(release, &rest, 10);
    return own > major || (own == major && *rest && strtol(&rest[1], NULL, 10) >= minor);
}

static enum verdict check_kernel(void)
{
    struct utsname host;
    uname(&host);
    if (!is_release_from(host.release, 5, 19))
        return say(FAULT, "kernel", "%s is too old: install Linux 5.19 or later", host.release);
    if (!is_release_from(host.release, 6, 6))
        return say(NOTE, "kernel", "%s works, but calls are faster from Linux 6.6", host.release);
    return say(FINE, "kernel", "%s", host.release);
}

static enum verdict check_processor(void)
{
    if (getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE)
        return say(FINE, "processor", "has FSGSBASE");
    return say(
        FAULT, "processor",
        "lacks FSGSBASE: boot without nofsgsbase, or give the virtual machine a newer model");
}

static enum verdict check_seccomp(void)
{
    SCOPED_TEXT(actions);
    read_whole_file(AT_FDCWD, "/proc/sys/kernel/seccomp/actions_avail", TEXT_MAX, &actions);
    if (actions.length && strstr(actions.data, "user_notif"))
        return say(FINE, "seccomp", "has filters and notifications");
    return say(FAULT, "seccomp",
               "has no notifications: mount /proc, use a kernel with CONFIG_SECCOMP_FILTER, "
               "or try --platform=ptrace");
}

static enum verdict check_tracing(void)
{
    long scope = sysctl_value("/proc/sys/kernel/yama/ptrace_scope");
    if (scope <= 1)
        return say(FINE, "Yama", "lets the Sentry read its children's memory");
    return say(FAULT, "Yama", "keeps the Sentry from its children's memory: %s",
               scope == 2 ? "sysctl kernel.yama.ptrace_scope=1"
                          : "set kernel.yama.ptrace_scope to 1 in /etc/sysctl.d, and reboot");
}

static bool can_use_user_namespace(void)
{
    (void)fflush(stdout);
    pid_t child = jail_fork(CLONE_NEWUSER);
    if (child == 0)
        _exit(unshare(CLONE_NEWNS | CLONE_NEWNET) < 0);
    int status = 0;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static enum verdict check_user_namespaces(void)
{
    if (can_use_user_namespace())
        return say(FINE, "user namespaces", "can be made");
    const char *cure = "allow them in the seccomp or AppArmor profile that this runs under";
    if (sysctl_value("/proc/sys/user/max_user_namespaces") == 0)
        cure = "sysctl user.max_user_namespaces=65536";
    else if (geteuid() && sysctl_value("/proc/sys/kernel/unprivileged_userns_clone") == 0)
        cure = "sysctl kernel.unprivileged_userns_clone=1, or run as root";
    else if (geteuid() &&
             sysctl_value("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") > 0)
        cure = "give runsc-c an AppArmor profile with the rule \"userns,\", or run as root";
    return say(FAULT, "user namespaces", "are denied: %s", cure);
}

static enum verdict check_cgroups(void)
{
    struct statfs status;
    bool is_unified =
        statfs("/sys/fs/cgroup", &status) == 0 && status.f_type == CGROUP2_SUPER_MAGIC;
    if (!is_unified && access("/sys/fs/cgroup/memory", F_OK) < 0)
        return say(NOTE, "cgroups", "none, so limits are refused: mount cgroup2 on /sys/fs/cgroup");
    if (geteuid() == 0)
        return say(FINE, "cgroups", "version %d", 1 + is_unified);
    return say(NOTE, "cgroups", "%s",
               is_unified
                   ? "version 2; a user's limits need --systemd-cgroup, or a delegated cgroup"
                   : "version 1, so a user's limits are refused: boot with "
                     "systemd.unified_cgroup_hierarchy=1");
}

static enum verdict check_proxy(void)
{
    char folder[PATH_MAX], path[PATH_MAX];
    if (realpath("/proc/self/exe", folder) &&
        join_path(SPAN_OF(path), dirname(folder), "runsc-c-proxy") == 0 && access(path, X_OK) == 0)
        return say(FINE, "egress policies", "use %s", path);
    return say(NOTE, "egress policies", "are refused: put runsc-c-proxy beside runsc-c");
}

static int write_trial_config(const char *folder)
{
    SCOPED_TEXT(users);
    text_printf(&users,
                ", {\"type\": \"user\"}],"
                " \"uidMappings\": [{\"containerID\": 0, \"hostID\": %u, \"size\": 1}],"
                " \"gidMappings\": [{\"containerID\": 0, \"hostID\": %u, \"size\": 1}",
                geteuid(), getegid());
    SCOPED_TEXT(config);
    text_printf(&config,
                "{\"root\": {\"path\": \"/\", \"readonly\": true},"
                " \"process\": {\"user\": {\"uid\": 0, \"gid\": 0}, \"cwd\": \"/\","
                "               \"args\": [\"/bin/sh\", \"-c\", \"(exit %d); exit\"]},"
                " \"linux\": {\"namespaces\": [{\"type\": \"pid\"}, {\"type\": \"mount\"},"
                "                              {\"type\": \"network\"}%s]}}",
                TRIAL_STATUS, geteuid() && users.data ? users.data : "");
    char path[PATH_MAX];
    TRY(join_path(SPAN_OF(path), folder, "config.json"));
    return config.failed ? fail("out of memory") : replace_file(AT_FDCWD, path, config.data);
}

static _Noreturn void run_trial(struct settings settings, char *folder, int output)
{
    dup2(output, STDERR_FILENO);
    settings.root = folder;
    char *arguments[] = {"--bundle", folder, "check", NULL};
    int code = write_trial_config(folder) ?: run_command.run(&settings, arguments);
    failure_report();
    _exit(code < 0 ? EXIT_FAILURE : code);
}

/* The guest is the host's shell, with the host's files read-only and no network. */
static enum verdict check_sandbox(const struct settings *settings)
{
    char folder[] = "/tmp/runsc-c-check-XXXXXX";
    SCOPED_FD output = memfd_create("output", MFD_CLOEXEC);
    if (output < 0 || !mkdtemp(folder))
        return say(FAULT, "a sandbox", "was not tried: cannot write in /tmp (%s)", strerror(errno));
    (void)fflush(stdout);
    pid_t child = fork();
    if (child == 0)
        run_trial(*settings, folder, output);
    int status = 0;
    if (child > 0)
        waitpid(child, &status, 0);
    SCOPED_FD directory = open(folder, O_PATH | O_CLOEXEC);
    unlinkat(directory, "config.json", 0);
    rmdir(folder);
    if (exit_code_of(status) == TRIAL_STATUS)
        return say(FINE, "a sandbox", "ran /bin/sh%s", caller_is_rootless() ? ", rootless" : "");
    char said[TEXT_MAX] = "";
    if (pread(output, said, sizeof(said) - 1, 0) <= 0)
        return say(FAULT, "a sandbox", "ended with status %d", exit_code_of(status));
    return say(FAULT, "a sandbox", "failed: %.*s", (int)strcspn(said, "\n"), said);
}

static int check(const struct settings *settings, char **arguments)
{
    static enum verdict (*const checks[])(void) = {
        check_kernel,          check_processor, check_seccomp, check_tracing,
        check_user_namespaces, check_cgroups,   check_proxy};
    TRY(options_parse(&check_command.syntax, NO_OPTIONS, arguments));
    for (size_t index = 0; index < ARRAY_LENGTH(checks); index++)
        checks[index]();
    bool can_run = check_sandbox(settings) == FINE;
    printf("This host %s run sandboxes.\n", can_run ? "can" : "cannot");
    return can_run ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command check_command = {
    {"check", "", "Say whether this host can run a sandbox, and how to mend it", 0, 0, false},
    check};
