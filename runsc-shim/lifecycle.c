#include "runsc-shim/lifecycle.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "platform/base/heap.h"
#include "runsc-shim/explain/summary.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/hooks.h"
#include "runsc-shim/member.h"
#include "runsc-shim/placement.h"
#include "runsc-shim/policy/keeper.h"
#include "runsc-shim/sandbox.h"

enum { KILL_PATIENCE_MILLISECONDS = 10000 };

/* Whatever is made is first recorded, so that delete can clear up after a crash at any step. */
static int start_sandbox(struct container *container, struct stand_in *stand_in,
                         const struct settings *settings, const struct config *given,
                         const struct attachment *attachment, const struct pod *pod)
{
    struct config adjusted = *given;
    pod_adjust_resources(&adjusted.resources, given->annotations);
    const struct config *config = &adjusted;
    container->is_member = pod->is_joined;
    TRY(placement_prepare(container, settings, config));
    pid_t pid = TRY(stand_in_fork(stand_in, attachment, &config->process));
    TRY(placement_finish(container, settings, config, stand_in));
    if (pid == 0)
        sandbox_main(stand_in, settings, config, container, pod);
    container->stand_in = host_process_find(stand_in->pid);
    TRY(container_save(container));
    container->sentry = host_process_find(TRY(stand_in_await(stand_in)));
    TRY(hooks_run(container, "prestart"));
    TRY(hooks_run(container, "createRuntime"));
    TRY(hooks_run(container, "createContainer"));
    container->status = CREATED;
    TRY(container_save(container));
    return stand_in_release(stand_in);
}

int lifecycle_create(struct container *container, struct stand_in *stand_in,
                     const struct settings *settings, const struct config *config, const char *id,
                     const struct attachment *attachment)
{
    hooks_check(config->hooks);
    TRY(failure_status());
    if (geteuid() != 0 && !config->users.is_wanted)
        return fail("a container without a user namespace needs root: run this with sudo, or start "
                    "from the config.json of \"runsc-c spec --rootless\"");
    SCOPED_POD(pod);
    TRY(pod_find(&pod, settings, config));
    if (pod.is_joined && config->process.is_restored)
        return fail("cannot restore a container into the sandbox of another, %s", pod.peer_id);
    TRY(container_claim(container, settings->root, id, config));
    container->policy = heap_string(text_bytes(&pod.policy));
    container->file.root = summary_make(config, settings);
    container->summary = json_root(&container->file);
    *stand_in = (struct stand_in){.report = -1};
    if (start_sandbox(container, stand_in, settings, config, attachment, &pod) == 0)
        return 0;
    failure_report();
    stand_in_abandon(stand_in);
    lifecycle_destroy(container);
    return -1;
}

int lifecycle_start(struct container *container)
{
    if (container->status != CREATED)
        return fail("cannot start container %s, which is %s", container->id,
                    status_name(container->status));
    TRY(keeper_tell_starting(container));
    if (hooks_run(container, "startContainer") < 0) {
        lifecycle_kill(container);
        return -1;
    }
    SCOPED_FD connection = TRY(container_connect(container));
    TRY(connection_request(connection, CONTROL_START, &(struct text){0}, NULL));
    container->status = RUNNING;
    TRY(container_save(container));
    if (hooks_run(container, "poststart") == 0)
        return 0;
    lifecycle_kill(container);
    return -1;
}

/* This must work whatever the Sentry does, and a frozen process cannot die. */
int lifecycle_kill(const struct container *container)
{
    if (container->is_member)
        return member_kill(container);
    TRY(host_process_signal(container->sentry, SIGKILL));
    cgroup_thaw(&container->cgroup);
    return 0;
}

/* The stand-in outlives its children, unless something else has killed or stopped it. */
static int end_processes(const struct container *container)
{
    TRY(lifecycle_kill(container));
    if (!container->sentry.pid ||
        !host_process_await(container->stand_in, KILL_PATIENCE_MILLISECONDS))
        TRY(host_process_signal(container->stand_in, SIGKILL));
    if (!host_process_await(container->stand_in, KILL_PATIENCE_MILLISECONDS) ||
        (!container->is_member &&
         !host_process_await(container->sentry, KILL_PATIENCE_MILLISECONDS)))
        return fail("container %s is still running after SIGKILL", container->id);
    return 0;
}

int lifecycle_abandon_start(struct container *container, const struct stand_in *stand_in)
{
    siginfo_t ended = {0};
    if (end_processes(container) == 0)
        waitid(P_PID, stand_in->pid, &ended, WEXITED | WNOHANG | WNOWAIT);
    bool is_at_limit = ended.si_code == CLD_EXITED &&
                       (ended.si_status == EXIT_TIMED_OUT || ended.si_status == EXIT_CPU_SPENT);
    if (is_at_limit)
        failure_forget();
    failure_report();
    lifecycle_destroy(container);
    return is_at_limit ? ended.si_status : -1;
}

int lifecycle_destroy(struct container *container)
{
    TRY(end_processes(container));
    placement_remove(container);
    TRY(container_forget(container));
    container->status = STOPPED;
    return hooks_run(container, "poststop");
}

/* Another command may have deleted it first. */
void lifecycle_remove_after_exit(struct container *container)
{
    if (container_lock(container) < 0)
        failure_forget();
    else if (lifecycle_destroy(container) < 0)
        failure_warn();
}
