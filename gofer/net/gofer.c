/* Start-up: builds the jail, then runs the loop. */
#include <fcntl.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "gofer/net/broker.h"
#include "platform/host/filter.h"
#include "platform/host/jail.h"
#include "platform/host/landlock.h"

extern const struct filter network_gofer_filter;

enum { SOCKETS_MAX = 256 * 1024, SPARE_DESCRIPTORS = 64, STATUS_BYTES = 256 };

static int shed_inheritance(struct broker *broker)
{
    const struct network_gofer_config *config = broker->config;
    int kept[GUARD_DESCRIPTORS_MAX + 3];
    size_t count = guard_descriptors(config->guard, kept);
    kept[count++] = config->link;
    kept[count++] = config->status_fd;
    kept[count++] = config->log_fd;
    TRY(jail_keep_descriptors(kept, count));
    jail_forget_environment();
    jail_reset_signals();
    umask(0);
    TRY(jail_set_limits());
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    /* Half is for the copies that wait for room on the link. */
    size_t usable = MAX(limit.rlim_cur, (rlim_t)SPARE_DESCRIPTORS) - SPARE_DESCRIPTORS;
    broker->sockets_max = MIN(usable / 2, (size_t)SOCKETS_MAX);
    return 0;
}

/* A Unix socket's permissions are the Sentry's to check, as are any file's. */
static int take_identity(const struct network_gofer_config *config)
{
    pid_t parent = getppid();
    TRY(jail_drop_capabilities_as(config->user, config->group,
                                  (uint64_t)config->low_ports << CAP_NET_BIND_SERVICE |
                                      (uint64_t)(config->mount_count > 0) << CAP_DAC_OVERRIDE));
    TRY(NETWORK_CALL(SYS_prctl, PR_SET_DUMPABLE, 0));
    TRY(NETWORK_CALL(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL));
    return getppid() == parent ? 0 : -ESRCH;
}

/* All that it does with files is to bind and connect Unix sockets. */
static int enter_landlock(void)
{
    struct landlock landlock;
    TRY(landlock_begin(&landlock, true));
    int root = TRY(NETWORK_CALL(SYS_open, "/", O_PATH | O_CLOEXEC));
    int result = landlock_allow(&landlock, root, LANDLOCK_BIND);
    host_close(root);
    return result ?: landlock_enforce(&landlock);
}

static int set_up(struct broker *broker, const char **step)
{
    *step = "set up its descriptors";
    TRY(shed_inheritance(broker));
    TRY(loop_init(&broker->loop));
    TRY(link_start(broker));
    *step = "read the namespace's interfaces";
    TRY(topology_start(broker));
    *step = "make its root";
    TRY(host_sockets_enter_root(broker->config));
    *step = "drop its capabilities";
    TRY(take_identity(broker->config));
    *step = "enter Landlock";
    TRY(enter_landlock());
    *step = "set up its policy";
    broker->owner = (struct guard_owner){&broker->loop, datagrams_answer, held_review_all};
    TRY(guard_create(broker->config->guard, &broker->owner, &broker->guard));
    *step = "install its seccomp filter";
    return filter_install(&network_gofer_filter);
}

void network_gofer_main(const struct network_gofer_config *config)
{
    static struct broker broker;
    broker.config = config;
    const char *step = NULL;
    int result = set_up(&broker, &step);
    char status[STATUS_BYTES] = "";
    if (result < 0)
        (void)snprintf(status, sizeof(status), "the network Gofer cannot %s: %s", step,
                       strerror(-result));
    host_write(config->status_fd, bytes_make(status, strlen(status) ?: 1), HOST_OWN_POSITION, 0);
    host_close(config->status_fd);
    while (result == 0)
        result = loop_turn(&broker.loop, -1);
    _exit(1);
}
