#include "sentry/boot/jail.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "platform/base/log.h"
#include "platform/base/syscall.h"
#include "platform/host/filter.h"
#include "platform/host/io.h"
#include "platform/host/jail.h"

enum {
    NOBODY = 65534,
    MAP_BYTES = 340 * 33 + 1, /* the longest that Linux prints */
    NAMESPACES =
        CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS
};

extern const struct filter sentry_filter, sentry_network_filter, sentry_ptrace_filter,
    sentry_ptrace_network_filter;

/* The jail's only user, or group, stands for `outside`. */
static int write_map(pid_t pid, const char *name, uint32_t outside)
{
    char path[64], line[32];
    (void)snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
    (void)snprintf(line, sizeof(line), "0 %u 1", outside);
    int fd = TRY((int)HOST_SYSCALL(SYS_open, path, O_WRONLY | O_CLOEXEC));
    int64_t written = HOST_SYSCALL(SYS_write, fd, line, strlen(line));
    host_close(fd);
    return written < 0 ? (int)written : 0;
}

/* Of the caller's user namespace. */
static int64_t highest_id(const char *name)
{
    char path[64], map[MAP_BYTES] = "";
    (void)snprintf(path, sizeof(path), "/proc/self/%s", name);
    int fd = TRY((int)HOST_SYSCALL(SYS_open, path, O_RDONLY | O_CLOEXEC));
    struct span rest = span_up_to(SPAN_OF(map), sizeof(map) - 1);
    for (int64_t length; (length = host_read(fd, rest, HOST_OWN_POSITION, 0)) > 0;)
        rest = span_after(rest, length);
    host_close(fd);
    int64_t highest = -EPERM;
    for (char *next = map;;) {
        int64_t first = strtol(next, &next, 10);
        (void)strtol(next, &next, 10);
        int64_t count = strtol(next, &next, 10);
        if (count == 0)
            return highest;
        highest = MAX(highest, first + count - 1);
    }
}

/* It is nobody, or in a user namespace without one the last id there, but never the host's root. */
static int map_id(pid_t pid, const char *name, bool is_user)
{
    int result = write_map(pid, name, NOBODY);
    if (result != -EPERM)
        return result;
    int64_t id = TRY(highest_id(name));
    struct stat roots;
    if (is_user && (stat("/proc", &roots) < 0 || roots.st_uid == id))
        return -EPERM;
    return write_map(pid, name, (uint32_t)id);
}

/* The child waits on `go_ahead` until it has an identity to take. */
static int map_identity(pid_t pid, int go_ahead, struct text *error)
{
    int result = map_id(pid, "uid_map", true);
    if (result == 0)
        result = map_id(pid, "gid_map", false);
    if (result == 0 && write(go_ahead, "", 1) == 1)
        return pid;
    text_printf(error,
                "cannot map the Sentry's user namespace (%s); that needs /proc, CAP_SETUID, "
                "CAP_SETGID, and a mapped user other than the host's root",
                strerror(result ? -result : errno));
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    return result ? result : -EPIPE;
}

/*
 * Only a user who is mapped in the present namespace can make another. The caller may need to stay
 * who it is, so a go-between takes such an identity, and hands its child to the caller.
 */
static pid_t fork_as_root(void)
{
    if (jail_is_root())
        return jail_fork(NAMESPACES);
    int ends[2] = {-1, -1};
    TRY((int)HOST_SYSCALL(SYS_pipe2, ends, O_CLOEXEC));
    pid_t between = jail_fork(0);
    pid_t pid = between < 0 ? between : -ESRCH;
    if (between == 0) {
        pid = jail_become_root() ?: jail_fork(NAMESPACES | CLONE_PARENT);
        if (pid != 0)
            _exit(write(ends[1], &pid, sizeof(pid)) != sizeof(pid));
    }
    host_close(ends[1]);
    if (between > 0) {
        host_read(ends[0], SPAN_OF(pid), HOST_OWN_POSITION, 0);
        waitpid(between, NULL, 0);
    }
    host_close(ends[0]);
    return pid;
}

pid_t sentry_jail_fork(int *parent, struct text *error)
{
    int ends[2] = {-1, -1};
    int result = jail_set_limits();
    if (result == 0)
        result = (int)HOST_SYSCALL(SYS_pipe2, ends, O_CLOEXEC);
    if (result < 0) {
        text_printf(error, "cannot prepare the Sentry's jail (%s)", strerror(-result));
        return result;
    }
    pid_t pid = fork_as_root();
    if (pid == 0) {
        *parent = ends[0];
    } else if (pid > 0) {
        pid = map_identity(pid, ends[1], error);
    } else {
        text_printf(error,
                    "cannot make the Sentry's namespaces (%s); the host must allow user "
                    "namespaces: raise the sysctl user.max_user_namespaces, and check that no "
                    "seccomp or AppArmor profile of the caller's forbids them",
                    strerror(-pid));
    }
    if (pid != 0)
        close(ends[0]);
    close(ends[1]);
    return pid;
}

/* Its links cannot be followed, since `exe` and the like lead to the host's files. */
static int mount_processes(int context)
{
    TRY(HOST_SYSCALL(SYS_fsconfig, context, FSCONFIG_SET_STRING, "subset", "pid", 0));
    TRY(HOST_SYSCALL(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0));
    return (int)HOST_SYSCALL(SYS_fsmount, context, FSMOUNT_CLOEXEC,
                             MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV |
                                 MOUNT_ATTR_NOEXEC | MOUNT_ATTR_NOSYMFOLLOW);
}

static int send_processes(int link)
{
    int context = TRY((int)HOST_SYSCALL(SYS_fsopen, "proc", FSOPEN_CLOEXEC));
    int mount = mount_processes(context);
    host_close(context);
    TRY(mount);
    union {
        struct cmsghdr header;
        uint8_t bytes[CMSG_SPACE(sizeof(mount))];
    } control = {.bytes = {0}};
    control.header = (struct cmsghdr){CMSG_LEN(sizeof(mount)), SOL_SOCKET, SCM_RIGHTS};
    span_copy(span_after(SPAN_OF(control), CMSG_LEN(0)), BYTES_OF(mount));
    struct msghdr message = {.msg_control = &control, .msg_controllen = sizeof(control)};
    int result = (int)HOST_SYSCALL(SYS_sendmsg, link, &message, MSG_NOSIGNAL);
    host_close(mount);
    return result;
}

void sentry_jail_send_processes(int link)
{
    int result = send_processes(link);
    if (result < 0)
        log_debug("resident memory will be estimated: no procfs (%s)", strerror(-result));
    host_close(link);
}

static int take_identity(int parent)
{
    char go_ahead = 0;
    int64_t length = host_read(parent, SPAN_OF(go_ahead), HOST_OWN_POSITION, 0);
    host_close(parent);
    if (length != 1)
        return -ESRCH;
    TRY(jail_drop_groups());
    TRY(HOST_SYSCALL(SYS_setresgid, 0, 0, 0));
    return (int)HOST_SYSCALL(SYS_setresuid, 0, 0, 0);
}

int sentry_jail_enter(int parent, const char **step)
{
    jail_forget_environment();
    jail_reset_signals();
    *step = "giving up the host's user";
    TRY(HOST_SYSCALL(SYS_setsid));
    TRY(take_identity(parent));
    *step = "making an empty root (the host must allow mounts in a user namespace, and must not "
            "run from an initial ramdisk)";
    TRY(jail_empty_root());
    *step = "dropping capabilities";
    TRY(jail_drop_capabilities(0));
    /* The change of user cleared both. The stubs inherit the second, which lets us read them. */
    TRY(HOST_SYSCALL(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL));
    return (int)HOST_SYSCALL(SYS_prctl, PR_SET_DUMPABLE, 1);
}

int sentry_jail_seal(bool uses_ptrace, bool has_network, const char **step)
{
    *step = "installing the Sentry's seccomp filter (the host needs CONFIG_SECCOMP_FILTER)";
    TRY(HOST_SYSCALL(SYS_prctl, PR_SET_DUMPABLE, 0));
    if (uses_ptrace)
        return filter_install(has_network ? &sentry_ptrace_network_filter : &sentry_ptrace_filter);
    return filter_install(has_network ? &sentry_network_filter : &sentry_filter);
}
