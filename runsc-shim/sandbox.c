#include "runsc-shim/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "abi/wire/ninep.h"
#include "abi/wire/sentry.h"
#include "gofer/fs/gofer.h"
#include "platform/host/crash.h"
#include "platform/host/jail.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/last_words.h"
#include "runsc-shim/member.h"
#include "runsc-shim/namespaces.h"
#include "runsc-shim/oom_score.h"
#include "runsc-shim/policy/guest_files.h"
#include "runsc-shim/policy/keeper.h"

enum { GOFER_STATUS_MAX = 4096, GOFER_PARTING_MILLISECONDS = 20 };

/* Long enough for an overlay to copy a very large file up. */
enum { GOFER_PATIENCE_SECONDS = 300 };

/* What callers take to mean that the runtime failed, not the program. */
enum { EXIT_SANDBOX_LOST = 125 };

struct sandbox {
    const struct settings *settings;
    const struct config *config;
    const struct pod *pod;
    pid_t sentry; /* zero for a member */
    pid_t gofer;
    int link;
    int listener;
    int gofer_handle;
    int gofer_status;
    struct stub_reader stubs;
    int host_root;
    int last_words;              /* the Sentry's standard error */
    struct descriptors channels; /* the Sentry's ends */
    struct sandbox_network network;
    struct keeper keeper;
    struct watchdog watchdog;
    struct sysctls inherited;
};

static int start_sentry(struct sandbox *sandbox)
{
    int ends[2];
    TRY(connection_pair(ends));
    sandbox->link = ends[0];
    SCOPED_FD sentry_end = ends[1];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno("cannot make a socket pair");
    sandbox->stubs.processes = ends[0];
    SCOPED_FD stubs_end = ends[1];
    sandbox->last_words = memfd_create("last-words", MFD_CLOEXEC);
    if (sandbox->last_words < 0)
        return fail_errno("cannot make a memory file");
    struct sentry_options options = {.link = sentry_end,
                                     .log_fd = sandbox->settings->log_fd,
                                     .error_fd = sandbox->last_words,
                                     .stubs_link = stubs_end,
                                     .uses_ptrace = sandbox->settings->uses_ptrace,
                                     .network = sandbox->network.sentry_end};
    SCOPED_TEXT(error);
    sandbox->sentry = sentry_spawn(&options, &error);
    return sandbox->sentry < 0 ? fail("%s", error.failed ? "out of memory" : error.data) : 0;
}

static _Noreturn void become_gofer(const struct sandbox *sandbox, const int *channels,
                                   int status_fd, int stubs_link)
{
    const struct config *config = sandbox->config;
    struct gofer_mount *mounts = must_allocate(config->mount_count, sizeof(*mounts));
    for (size_t index = 0; index < config->mount_count; index++) {
        const struct mount_config *mount = &config->mounts[index];
        mounts[index] = (struct gofer_mount){.destination = mount->destination,
                                             .source = mount->source.data,
                                             .tree = mount->tree,
                                             .exports_point = mount->copies_up,
                                             .recursive = mount->flags & MS_REC,
                                             .read_only = mount->flags & MS_RDONLY,
                                             .no_execute = mount->flags & MS_NOEXEC,
                                             .no_access_times = mount->flags & MS_NOATIME,
                                             .conceals = mount->conceals};
    }
    prctl(PR_SET_NAME, "runsc-c-gofer");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    jail_forget_environment();
    jail_reset_signals();
    const struct process_config *process = &config->process;
    file_gofer_main(&(struct file_gofer_config){
        .rootfs = config->rootfs,
        .read_only = config->read_only || config->overlay,
        .under_overlay = config->overlay,
        .shown_paths = config->shown_paths,
        .mounts = mounts,
        .mount_count = config->mount_count,
        .working_directory = process->directory,
        .masked_paths = config->masked_paths,
        .read_only_paths = config->read_only_paths,
        .pinned_paths = config->pinned_paths,
        .user = process->user,
        .group = process->group,
        .capabilities = process->capabilities[BOUNDING] | process->capabilities[PERMITTED],
        .write_quota = sandbox->keeper.limits.disk_write_bytes,
        .channels = channels,
        .channel_count = NINEP_CHANNELS,
        .status_fd = status_fd,
        .stubs_link = stubs_link,
        .log_fd = sandbox->settings->log_fd,
    });
}

/* After a failure the stand-in exits, which closes what was opened. */
static int start_gofer(struct sandbox *sandbox)
{
    int channels[NINEP_CHANNELS];
    for (size_t index = 0; index < NINEP_CHANNELS; index++) {
        int ends[2];
        if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
            return fail_errno("cannot make the Gofer's channels");
        socket_limit_patience(ends[0], GOFER_PATIENCE_SECONDS);
        descriptors_add(&sandbox->channels, ends[0]);
        channels[index] = ends[1];
    }
    int questions[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, questions) < 0)
        return fail_errno("cannot make a socket pair");
    sandbox->stubs.questions = questions[0];
    int status[2];
    if (pipe2(status, O_CLOEXEC) < 0)
        return fail_errno("cannot make a pipe");
    sandbox->gofer = fork();
    if (sandbox->gofer == 0)
        become_gofer(sandbox, channels, status[1], questions[1]);
    if (sandbox->gofer < 0)
        return fail_errno("cannot start the Gofer");
    for (size_t index = 0; index < NINEP_CHANNELS; index++)
        close(channels[index]);
    close(status[1]);
    close(questions[1]);
    sandbox->gofer_status = status[0];
    sandbox->gofer_handle = pidfd_open(sandbox->gofer, 0);
    return sandbox->gofer_handle < 0 ? fail_errno("cannot watch the Gofer") : 0;
}

static int await_gofer(const struct sandbox *sandbox)
{
    char line[GOFER_STATUS_MAX] = "";
    if (read(sandbox->gofer_status, line, sizeof(line) - 1) <= 0)
        return fail("the Gofer ended while it was starting");
    return line[0] ? fail("%.*s", (int)strcspn(line, "\n"), line) : 0;
}

/*
 * podman copies a container's files in the mount namespace of its pid, which must therefore not be
 * the host's. The guest controls these files, so from here on the stand-in opens no path
 * among them.
 */
static int enter_containers_files(struct sandbox *sandbox)
{
    sandbox->host_root = open("/", O_PATH | O_CLOEXEC);
    if (setns(sandbox->gofer_handle, CLONE_NEWNS) < 0)
        return fail_errno("cannot join the Gofer's mount namespace");
    return 0;
}

static int describe_container(const struct sandbox *sandbox, struct text *body)
{
    const struct settings *settings = sandbox->settings;
    uint32_t flags = (settings->trace_calls ? CONTROL_CONTAINER_TRACE_CALLS : 0) |
                     (settings->patch_calls ? CONTROL_CONTAINER_PATCH_CALLS : 0);
    TRY(config_encode(sandbox->config, flags, &sandbox->inherited, body));
    process_config_encode(&sandbox->config->process, body);
    return 0;
}

/* Starts or joins one, and gives its pid. The stand-in is then in the container's namespaces. */
static pid_t reach_sentry(struct sandbox *sandbox, const struct container *container,
                          struct oom_scores *scores)
{
    const struct pod *pod = sandbox->pod;
    if (pod->is_joined) {
        sandbox->link =
            TRY(member_join(pod, container, sandbox->network.sentry_end, scores->stubs));
        TRY(namespaces_join(sandbox->config));
        return pod->peer.sentry.pid;
    }
    TRY(namespaces_join(sandbox->config));
    oom_scores_before_sentry(scores);
    TRY(start_sentry(sandbox));
    oom_scores_after_sentry(scores, sandbox->sentry);
    return sandbox->sentry;
}

/* The Sentry and the Gofer build their jails side by side. */
static int start(struct sandbox *sandbox, struct container *container,
                 const struct descriptors *streams)
{
    TRY(cgroup_join(&container->cgroup));
    struct oom_scores scores;
    TRY(oom_scores_begin(&scores, sandbox->config, container->cgroup.count > 0));
    TRY(network_prepare(&sandbox->network, sandbox->settings));
    pid_t sentry = TRY(reach_sentry(sandbox, container, &scores));
    const struct pod *pod = sandbox->pod;
    struct keeper *keeper = &sandbox->keeper;
    TRY(keeper_prepare(keeper, sandbox->settings, sandbox->config, container));
    if (pod->shares & CONTROL_SHARE_NETWORK)
        TRY(trust_inherit(&keeper->config, container, &pod->peer));
    if (!(pod->shares & CONTROL_SHARE_NAMES))
        namespaces_inherit_host_name(&keeper->config);
    sandbox->config = &keeper->config;
    TRY(start_gofer(sandbox));
    TRY(watchdog_prepare(&sandbox->watchdog, &keeper->limits, sentry, sandbox->gofer));
    sandbox->listener = TRY(container_listen(container));
    TRY(namespaces_make(sandbox->config));
    TRY(keeper_start(keeper));
    TRY(network_begin(&sandbox->network, sandbox->config, keeper, &sandbox->inherited));
    SCOPED_TEXT(body);
    TRY(describe_container(sandbox, &body));
    struct descriptors descriptors = sandbox->channels;
    for (size_t index = 0; index < streams->count; index++)
        descriptors_add(&descriptors, streams->numbers[index]);
    TRY(await_gofer(sandbox));
    TRY(network_await(&sandbox->network));
    TRY(enter_containers_files(sandbox));
    TRY(connection_request(sandbox->link, CONTROL_CREATE, &body, &descriptors));
    oom_scores_finish(&scores);
    if (run_limits_exist(&keeper->limits)) /* or half a message could hold the watchdog up */
        socket_limit_patience(sandbox->link, 1);
    return sentry;
}

/* Gives its wait status. The Sentry is reaped only once every stub is gone. */
static int end_child(pid_t *child)
{
    int status = 0;
    if (*child > 0) {
        kill(*child, SIGKILL);
        waitpid(*child, &status, 0);
    }
    *child = 0;
    return status;
}

static int fail_with_status(const char *who, int status)
{
    if (WIFEXITED(status) && WEXITSTATUS(status) > CRASH_STATUS_BASE)
        return fail("the %s died of signal %d", who, WEXITSTATUS(status) - CRASH_STATUS_BASE);
    if (WIFEXITED(status))
        return fail("the %s exited with status %d", who, WEXITSTATUS(status));
    if (WTERMSIG(status) == SIGSYS)
        return fail("the %s made a host call that its filter does not allow", who);
    return fail("the %s died of signal %d", who, WTERMSIG(status));
}

/* SIGKILL is how the host, and the kill command, end a container: that needs no explaining. */
static bool is_crash(int status)
{
    return WIFSIGNALED(status) ? WTERMSIG(status) != SIGKILL
                               : WEXITSTATUS(status) > CRASH_STATUS_BASE;
}

static bool is_failure(int status)
{
    return is_crash(status) || (WIFEXITED(status) && WEXITSTATUS(status));
}

static int explain_loss(const struct sandbox *sandbox, int sentry_status, int gofer_status,
                        int network_status)
{
    if (last_words_report(sandbox->last_words, sandbox->host_root) || is_crash(sentry_status))
        fail_with_status("Sentry", sentry_status);
    else if (is_failure(gofer_status))
        fail_with_status("Gofer", gofer_status);
    else if (is_failure(network_status))
        fail_with_status("network Gofer", network_status);
    else
        return exit_code_of(SIGKILL);
    failure_report();
    return EXIT_SANDBOX_LOST;
}

/* A limit has ended the sandbox, but the user would still want what it has done. */
static void await_changes(const struct sandbox *sandbox)
{
    uint32_t signal = SIGKILL;
    if (connection_send(sandbox->link, CONTROL_SIGNAL, BYTES_OF(signal), NULL) == 0)
        poll(&(struct pollfd){sandbox->link, POLLIN, 0}, 1, PATIENCE_SECONDS * 1000);
}

void sandbox_main(struct stand_in *stand_in, const struct settings *settings,
                  const struct config *config, struct container *container, const struct pod *pod)
{
    /* A shared network has its Gofer and its keeper already. */
    struct settings own = *settings;
    own.no_network |= (pod->shares & CONTROL_SHARE_NETWORK) != 0;
    own.limits.disk_write_bytes = pod->disk_write_bytes ?: own.limits.disk_write_bytes;
    struct sandbox sandbox = {.settings = &own,
                              .pod = pod,
                              .stubs.processes = -1,
                              .config = config,
                              .last_words = -1,
                              .host_root = -1};
    bool released = stand_in_report(stand_in, start(&sandbox, container, &stand_in->streams));
    int code = -1;
    if (released) {
        code = stand_in_serve(stand_in, &(struct stand_in_duties){.connection = sandbox.link,
                                                                  .listener = sandbox.listener,
                                                                  .gofer = sandbox.gofer_handle,
                                                                  .log_fd = settings->log_fd,
                                                                  .kept = sandbox.last_words,
                                                                  .host_root = sandbox.host_root,
                                                                  .stubs = &sandbox.stubs,
                                                                  .network = &sandbox.network,
                                                                  .watchdog = &sandbox.watchdog});
    }
    if (code > 0 && failure_status() < 0 && config->saves_changes)
        await_changes(&sandbox);
    int sentry_status = end_child(&sandbox.sentry);
    if (released) /* the Gofer ends sooner by itself than if it is killed */
        poll(&(struct pollfd){sandbox.gofer_handle, POLLIN, 0}, 1, GOFER_PARTING_MILLISECONDS);
    int gofer_status = end_child(&sandbox.gofer);
    int network_status = network_end(&sandbox.network);
    keeper_end(&sandbox.keeper);
    if (code < 0 && (released || is_crash(sentry_status) || is_crash(gofer_status))) {
        failure_forget();
        code = explain_loss(&sandbox, sentry_status, gofer_status, network_status);
    } else if (code < 0) { /* a sanitizer's exit, or a kill in mid-report, looks like no crash */
        failure_forget();
        last_words_report(sandbox.last_words, sandbox.host_root);
    }
    if (released)
        failure_report();
    _exit(code < 0 ? EXIT_FAILURE : code);
}
