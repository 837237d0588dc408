/* Start-up: builds the jail, then gives each channel a thread. */
#include "gofer/fs/gofer.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "gofer/fs/server.h"
#include "gofer/fs/view.h"
#include "platform/base/log.h"
#include "platform/host/filter.h"
#include "platform/host/jail.h"
#include "platform/host/landlock.h"

extern const struct filter file_gofer_filter;

enum { STACK_BYTES = 512 * 1024, STEP_BYTES = 1024 };

#define BIT(capability) (UINT64_C(1) << (capability))

/* To act for any of the guest's users. Permission checks are the Sentry's. */
static const uint64_t always_kept =
    BIT(CAP_CHOWN) | BIT(CAP_DAC_OVERRIDE) | BIT(CAP_FOWNER) | BIT(CAP_FSETID);
static const uint64_t kept_if_container_has = BIT(CAP_MKNOD) | BIT(CAP_SETFCAP);

/* With any of these a container can come by another user's setuid program. */
static const uint64_t any_owner = BIT(CAP_CHOWN) | BIT(CAP_FOWNER) | BIT(CAP_SETUID);

struct gofer {
    const struct file_gofer_config *config;
    struct server server;
    _Atomic size_t next_channel;
    pthread_barrier_t together; /* all threads: once started, once confined, twice when done */
    int dead_end[2];            /* a socket pair for abandon_events */
};

static int shed_inheritance(const struct file_gofer_config *config)
{
    if (config->channel_count == 0 || config->channel_count > NINEP_CHANNELS)
        return -EINVAL;
    int *kept = calloc(config->channel_count + config->mount_count + 3, sizeof(int));
    if (!kept)
        return -ENOMEM;
    size_t count = 0;
    kept[count++] = config->status_fd;
    kept[count++] = config->log_fd;
    kept[count++] = config->stubs_link;
    for (size_t index = 0; index < config->channel_count; index++)
        kept[count++] = config->channels[index];
    for (size_t index = 0; index < config->mount_count; index++) {
        if (config->mounts[index].tree)
            kept[count++] = config->mounts[index].tree;
    }
    int result = jail_keep_descriptors(kept, count);
    free(kept);
    TRY(result);
    jail_forget_environment();
    umask(0);
    return jail_set_limits();
}

static int open_exports(struct gofer *gofer, struct span step)
{
    struct server *server = &gofer->server;
    server->export_count = gofer->config->mount_count + 1;
    server->exports = calloc(server->export_count, sizeof(struct fid *));
    int *roots = calloc(server->export_count, sizeof(int));
    int result = server->exports && roots ? view_enter(gofer->config, roots, step) : -ENOMEM;
    for (size_t index = 0; index < server->export_count && result == 0; index++) {
        if (roots[index] < 0)
            continue;
        server->exports[index] = fid_adopt(roots[index], 0);
        result = server->exports[index] ? 0 : -ENOMEM;
    }
    free(roots);
    return result;
}

/* Landlock's rights add up from the root down, so a read-only root is all that it can double. */
static int enter_landlock(const struct gofer *gofer)
{
    const struct file_gofer_config *config = gofer->config;
    struct landlock landlock;
    TRY(landlock_begin(&landlock, false));
    for (size_t index = 0; index < gofer->server.export_count; index++) {
        const struct fid *export = gofer->server.exports[index];
        bool read_only = index ? config->mounts[index - 1].read_only : config->read_only;
        if (export)
            TRY(landlock_allow(&landlock, export->fd, read_only ? LANDLOCK_READ : LANDLOCK_CHANGE));
    }
    return landlock_enforce(&landlock);
}

/* Once there are threads, the host takes milliseconds each time that it enlarges the table. */
static void reserve_descriptors(int any_fd)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    rlim_t count = MIN(limit.rlim_cur, (rlim_t)(2 * NINEP_CACHED_FIDS));
    int fd = FILE_CALL(SYS_fcntl, any_fd, F_DUPFD_CLOEXEC, count - 1);
    if (fd >= 0)
        host_close(fd);
}

/*
 * The last close of an inotify instance waits about 10 ms for the host's kernel, and the
 * container's end would wait for that. In a socket that only its own queue refers to, the instance
 * is garbage once this process has gone, and the host's collector closes it instead.
 */
static void abandon_events(const struct gofer *gofer)
{
    int descriptors[] = {gofer->server.events_fd, gofer->dead_end[0]};
    (void)channel_send(gofer->dead_end[1], bytes_of_string("!"), BYTES_OF(descriptors));
}

static _Noreturn void serve_next_channel(struct gofer *gofer)
{
    channel_serve(&gofer->server, gofer->config->channels[gofer->next_channel++]);
    if (pthread_barrier_wait(&gofer->together) != 0) /* in just one thread */
        abandon_events(gofer);
    pthread_barrier_wait(&gofer->together);
    _exit(0);
}

static void *run_thread(void *argument)
{
    struct gofer *gofer = argument;
    pthread_barrier_wait(&gofer->together);
    pthread_barrier_wait(&gofer->together);
    serve_next_channel(gofer);
}

/* Returns once the threads are past the C library's own start-up, which the filter forbids. */
static int start_threads(struct gofer *gofer)
{
    mallopt(M_ARENA_MAX, 1); /* further arenas make the allocator read /proc and /sys */
    pthread_attr_t attributes;
    TRY(-pthread_attr_init(&attributes));
    TRY(-pthread_attr_setstacksize(&attributes, STACK_BYTES));
    TRY(-pthread_barrier_init(&gofer->together, NULL, (unsigned)gofer->config->channel_count));
    for (size_t index = 1; index < gofer->config->channel_count; index++) {
        pthread_t thread;
        TRY(-pthread_create(&thread, &attributes, run_thread, gofer));
    }
    pthread_barrier_wait(&gofer->together);
    return 0;
}

static int set_up(struct gofer *gofer, struct span step)
{
    const struct file_gofer_config *config = gofer->config;
    span_copy_string(step, bytes_of_string("set up its descriptors"));
    TRY(shed_inheritance(config));
    TRY(open_exports(gofer, step));
    gofer->server.events_fd = FILE_CALL(SYS_inotify_init1, IN_NONBLOCK | IN_CLOEXEC);
    TRY(FILE_CALL(SYS_socketpair, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, gofer->dead_end));
    gofer->server.ownership = (struct ownership){
        config->capabilities & any_owner, config->capabilities & BIT(CAP_SETFCAP), config->user,
        config->group, PTHREAD_MUTEX_INITIALIZER};
    gofer->server.quota.limit = config->write_quota;
    reserve_descriptors(config->status_fd);
    gofer->server.stubs_fd = config->stubs_link;

    span_copy_string(step, bytes_of_string("drop its capabilities"));
    TRY(jail_drop_capabilities(always_kept | (config->capabilities & kept_if_container_has)));
    span_copy_string(step, bytes_of_string("enter Landlock"));
    TRY(enter_landlock(gofer));
    span_copy_string(step, bytes_of_string("start its threads"));
    TRY(start_threads(gofer));
    span_copy_string(step, bytes_of_string("install its seccomp filter"));
    return filter_install(&file_gofer_filter);
}

void file_gofer_main(const struct file_gofer_config *config)
{
    static struct gofer gofer;
    gofer.config = config;
    log_open(config->log_fd, "file gofer");
    char step[STEP_BYTES];
    int result = set_up(&gofer, SPAN_OF(step));
    char status[2 * STEP_BYTES] = "";
    if (result < 0)
        (void)snprintf(status, sizeof(status), "the file Gofer cannot %s: %s", step,
                       strerror(-result));
    host_write(config->status_fd, bytes_make(status, strlen(status) ?: 1), HOST_OWN_POSITION, 0);
    if (result < 0)
        _exit(1);
    host_close(config->status_fd);
    pthread_barrier_wait(&gofer.together);
    serve_next_channel(&gofer);
}
