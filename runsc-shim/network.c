#include "runsc-shim/network.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "platform/base/log.h"
#include "platform/host/control.h"
#include "platform/host/jail.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"
#include "runsc-shim/policy/keeper.h"

#define PING_GROUPS "net.ipv4.ping_group_range"

enum { STATUS_BYTES = 512, SYSCTL_BYTES = 64, PARTING_MILLISECONDS = 1000 };

/* Under a lower limit, a guest could well leave no room for a Gofer that starts late. */
enum { AMPLE_TASKS = 1024 };

int network_prepare(struct sandbox_network *network, const struct settings *settings)
{
    int ends[2] = {-1, -1};
    if (!settings->no_network && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno("cannot make the network Gofer's link");
    *network = (struct sandbox_network){.gofer = {.link = ends[0], .log_fd = settings->log_fd},
                                        .exists = !settings->no_network,
                                        .sentry_end = ends[1],
                                        .host_mounts = -1,
                                        .handle = -1,
                                        .status = -1};
    return 0;
}

static int raise_loopback(void)
{
    SCOPED_FD any = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    return ioctl(any, SIOCSIFFLAGS, &request) < 0 ? fail_errno("cannot bring loopback up") : 0;
}

struct sysctl_path {
    char text[PATH_MAX];
};

static struct sysctl_path sysctl_path(const char *name)
{
    struct sysctl_path path;
    (void)snprintf(path.text, sizeof(path.text), "/proc/sys/%s", name);
    for (char *dot = strchr(path.text, '.'); dot && !strchr(name, '/'); dot = strchr(dot, '.'))
        *dot = '/';
    return path;
}

static bool is_callers_namespace(void)
{
    char path[SYSCTL_BYTES];
    (void)snprintf(path, sizeof(path), "/proc/%d/ns/net", getppid());
    struct stat ours, theirs;
    return stat("/proc/self/ns/net", &ours) < 0 || stat(path, &theirs) < 0 ||
           ours.st_ino == theirs.st_ino;
}

/* They tune the host's sockets as they would under runc. The Sentry reports one that is wrong. */
static void apply_sysctls(const struct config *config)
{
    JSON_FOR_EACH_MEMBER (sysctl, config->sysctls) {
        const char *name = sysctl.item->string;
        if (strncmp(name, "net.", strlen("net.")) == 0 && !strchr(name, '/'))
            write_existing_file(AT_FDCWD, sysctl_path(name).text, json_string(sysctl, ""));
    }
}

static void inherit_sysctl(const struct config *config, const char *name, struct sysctls *inherited)
{
    SCOPED_TEXT(value);
    if (json_member(config->sysctls, name).item ||
        read_whole_file(AT_FDCWD, sysctl_path(name).text, SYSCTL_BYTES, &value) < 0 || !value.data)
        return;
    control_add_string(&inherited->encoded, name);
    control_add_string(&inherited->encoded, value.data);
    inherited->count++;
}

static void list_mounts(struct network_gofer_config *gofer, const struct config *config)
{
    struct socket_mount *mounts = must_allocate(config->mount_count, sizeof(*mounts));
    const char **destinations = must_allocate(config->mount_count + 1, sizeof(*destinations));
    gofer->mounts = mounts;
    for (size_t index = 0; index < config->mount_count; index++) {
        const struct mount_config *mount = &config->mounts[index];
        destinations[index] = mount->destination;
        struct stat source;
        if (!mount->source.data || stat(mount->source.data, &source) < 0 ||
            !(S_ISDIR(source.st_mode) || S_ISSOCK(source.st_mode)))
            continue;
        mounts[gofer->mount_count++] = (struct socket_mount){.export = (uint32_t)index + 1,
                                                             .destination = mount->destination,
                                                             .source = mount->source.data,
                                                             .device = source.st_dev,
                                                             .inode = source.st_ino,
                                                             .covers = &destinations[index + 1],
                                                             .is_folder = S_ISDIR(source.st_mode),
                                                             .recursive = mount->flags & MS_REC,
                                                             .read_only = mount->flags & MS_RDONLY};
    }
}

/* A raw socket's pings go through the host's ping sockets. A user namespace has fewer groups. */
static void allow_pings(uint32_t group)
{
    char own[SYSCTL_BYTES];
    (void)snprintf(own, sizeof(own), "%u %u", group, group);
    if (write_existing_file(AT_FDCWD, sysctl_path(PING_GROUPS).text, "0 2147483647") < 0)
        write_existing_file(AT_FDCWD, sysctl_path(PING_GROUPS).text, own);
}

static _Noreturn void become_gofer(struct sandbox_network *network)
{
    prctl(PR_SET_NAME, "runsc-c-network");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    log_open(network->gofer.log_fd, "network");
    if (setns(network->host_mounts, CLONE_NEWNS) < 0 || jail_become_root() < 0)
        _exit(1);
    if (network->is_own)
        allow_pings(network->gofer.group);
    network_gofer_main(&network->gofer);
}

static int start_gofer(struct sandbox_network *network)
{
    int status[2];
    if (pipe2(status, O_CLOEXEC) < 0)
        return fail_errno("cannot make a pipe");
    SCOPED_FD report = status[1];
    network->status = status[0];
    network->gofer.status_fd = report;
    pid_t pid = fork();
    if (pid == 0)
        become_gofer(network);
    if (pid < 0)
        return fail_errno("cannot start the network Gofer");
    network->pid = pid;
    close_fd(&network->gofer.link);
    int given[GUARD_DESCRIPTORS_MAX];
    for (size_t count = guard_descriptors(network->gofer.guard, given); count > 0; count--)
        close_fd(&given[count - 1]);
    network->handle = pidfd_open(pid, 0);
    return network->handle < 0 ? fail_errno("cannot watch the network Gofer") : 0;
}

int network_begin(struct sandbox_network *network, const struct config *config,
                  struct keeper *keeper, struct sysctls *inherited)
{
    network->keeper = keeper;
    close_fd(&network->sentry_end);
    if (!network->exists)
        return 0;
    network->is_own = config->new_namespaces & CLONE_NEWNET;
    if (network->is_own)
        TRY(raise_loopback());
    if (network->is_own || (config->network_path && !is_callers_namespace()))
        apply_sysctls(config);
    if (!network->is_own) {
        inherit_sysctl(config, PING_GROUPS, inherited);
        inherit_sysctl(config, "net.ipv4.ip_unprivileged_port_start", inherited);
    }
    const struct process_config *process = &config->process;
    uint64_t capabilities = process->capabilities[BOUNDING] | process->capabilities[PERMITTED];
    struct network_gofer_config *gofer = &network->gofer;
    gofer->user = process->user;
    gofer->group = process->group;
    gofer->low_ports = network->is_own || capabilities >> CAP_NET_BIND_SERVICE & 1;
    gofer->masked_paths = config->masked_paths;
    gofer->read_only_paths = config->read_only_paths;
    gofer->write_quota = keeper->limits.disk_write_bytes;
    gofer->guard = &keeper->guard;
    list_mounts(gofer, config);
    network->host_mounts = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    if (network->host_mounts < 0)
        return fail_errno("cannot open /proc/self/ns/mnt");
    bool crowded = config->resources.tasks > 0 && config->resources.tasks < AMPLE_TASKS;
    return network->is_own && !keeper->is_needed && !crowded ? 0 : start_gofer(network);
}

int network_await(struct sandbox_network *network)
{
    if (network->status < 0)
        return 0;
    SCOPED_FD status = take_fd(&network->status);
    char line[STATUS_BYTES] = "";
    if (read(status, line, sizeof(line) - 1) <= 0)
        return fail("the network Gofer ended while it was starting");
    return line[0] ? fail("%s", line) : 0;
}

int network_ensure(struct sandbox_network *network)
{
    if (!network->pid)
        TRY(start_gofer(network));
    return network_await(network);
}

size_t network_descriptors(const struct sandbox_network *network, int kept[NETWORK_DESCRIPTORS_MAX])
{
    size_t count = network->pid ? 0 : guard_descriptors(network->gofer.guard, kept);
    kept[count++] = network->gofer.link;
    kept[count++] = network->host_mounts;
    kept[count++] = network->handle;
    kept[count++] = network->keeper->listener;
    kept[count++] = network->keeper->guard_orders;
    return count;
}

int network_alarm(const struct sandbox_network *network)
{
    return network->pid ? network->handle : network->gofer.link;
}

bool network_attend(struct sandbox_network *network)
{
    char first;
    if (network->pid || recv(network->gofer.link, &first, 1, MSG_PEEK | MSG_DONTWAIT) <= 0)
        return false;
    if (network_ensure(network) == 0)
        return true;
    failure_report();
    return false;
}

int network_policy_alarm(const struct sandbox_network *network)
{
    return network->keeper->listener;
}

void network_attend_policy(struct sandbox_network *network)
{
    if (network_ensure(network) == 0)
        keeper_fork(network->keeper, network->host_mounts);
    if (!network->keeper->pid)
        keeper_turn_away(network->keeper);
    failure_report();
}

int network_end(struct sandbox_network *network)
{
    int status = 0;
    if (network->pid) {
        poll(&(struct pollfd){network->handle, POLLIN, 0}, 1, PARTING_MILLISECONDS);
        kill(network->pid, SIGKILL);
        waitpid(network->pid, &status, 0);
    }
    return status;
}
