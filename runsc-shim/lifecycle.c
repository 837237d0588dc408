#include "runsc-shim/lifecycle.h"

#include <signal.h>

#include "runsc-shim/failure.h"
#include "runsc-shim/sandbox.h"

enum { KILL_PATIENCE_MILLISECONDS = 10000 };

static int start_sandbox(struct container *container, struct stand_in *stand_in,
                         const struct settings *settings, const struct config *config,
                         const struct attachment *attachment)
{
    if (TRY(stand_in_fork(stand_in, attachment, &config->process)) == 0)
        sandbox_main(stand_in, settings, config, container);
    container->stand_in = host_process_find(stand_in->pid);
    TRY(container_save(container));
    container->sentry = host_process_find(TRY(stand_in_await(stand_in)));
    container->status = CREATED;
    TRY(container_save(container));
    return stand_in_release(stand_in);
}

int lifecycle_create(struct container *container, struct stand_in *stand_in,
                     const struct settings *settings, const struct config *config, const char *id,
                     const struct attachment *attachment)
{
    TRY(container_claim(container, settings->root, id, config));
    if (start_sandbox(container, stand_in, settings, config, attachment) == 0)
        return 0;
    stand_in_abandon(stand_in);
    lifecycle_destroy(container);
    return -1;
}

int lifecycle_start(struct container *container)
{
    if (container->status != CREATED)
        return fail("cannot start container %s, which is %s", container->id,
                    status_name(container->status));
    SCOPED_FD connection = TRY(container_connect(container));
    TRY(connection_request(connection, CONTROL_START, &(struct text){0}, NULL));
    container->status = RUNNING;
    return container_save(container);
}

/* The stand-in outlives its children, unless something else has killed or stopped it. */
static int end_processes(const struct container *container)
{
    TRY(host_process_signal(container->sentry, SIGKILL));
    if (!container->sentry.pid ||
        !host_process_await(container->stand_in, KILL_PATIENCE_MILLISECONDS))
        TRY(host_process_signal(container->stand_in, SIGKILL));
    if (!host_process_await(container->stand_in, KILL_PATIENCE_MILLISECONDS) ||
        !host_process_await(container->sentry, KILL_PATIENCE_MILLISECONDS))
        return fail("container %s is still running after SIGKILL", container->id);
    return 0;
}

int lifecycle_destroy(struct container *container)
{
    TRY(end_processes(container));
    return container_forget(container);
}
