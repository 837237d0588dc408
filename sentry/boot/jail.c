#include "sentry/boot/jail.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "platform/base/log.h"
#include "platform/base/syscall.h"
#include "platform/host/filter.h"
#include "platform/host/io.h"
#include "platform/host/jail.h"

/* The namespace's only user and group stand for the host's nobody. */
#define IDENTITY_MAP "0 65534 1"

extern const struct filter sentry_filter, sentry_network_filter;

static int write_map(pid_t pid, const char *name)
{
    char path[64];
    (void)snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
    int fd = TRY((int)HOST_SYSCALL(SYS_open, path, O_WRONLY | O_CLOEXEC));
    int64_t written = HOST_SYSCALL(SYS_write, fd, IDENTITY_MAP, strlen(IDENTITY_MAP));
    host_close(fd);
    return written < 0 ? (int)written : 0;
}

/* The child waits on `go_ahead` until it has an identity to take. */
static int map_identity(pid_t pid, int go_ahead, struct text *error)
{
    int result = write_map(pid, "uid_map");
    if (result == 0)
        result = write_map(pid, "gid_map");
    if (result == 0 && write(go_ahead, "", 1) == 1)
        return pid;
    text_printf(error,
                "cannot map the Sentry's user namespace to user and group 65534 (%s); run as root, "
                "with those ids mapped and /proc mounted",
                strerror(result ? -result : errno));
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    return result ? result : -EPIPE;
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
    pid_t pid = jail_fork(CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC |
                          CLONE_NEWUTS);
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
    TRY(HOST_SYSCALL(SYS_setgroups, 0, NULL));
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

int sentry_jail_seal(bool has_network, const char **step)
{
    *step = "installing the Sentry's seccomp filter (the host needs CONFIG_SECCOMP_FILTER)";
    TRY(HOST_SYSCALL(SYS_prctl, PR_SET_DUMPABLE, 0));
    return filter_install(has_network ? &sentry_network_filter : &sentry_filter);
}
