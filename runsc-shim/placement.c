#include "runsc-shim/placement.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "runsc-shim/failure.h"
#include "runsc-shim/systemd/scope.h"
#include "runsc-shim/user_namespace.h"

/* A member's last stubs go only when the Sentry has seen its stand-in go. */
enum { EMPTYING_MILLISECONDS = 100, MEMBER_EMPTYING_MILLISECONDS = 5000 };

static bool wants_cgroup(const struct config *config)
{
    return config->cgroup_path[0] || config->resources.needs_cgroup;
}

static bool is_rootless(const struct settings *settings)
{
    return strcmp(settings->rootless, "auto") == 0 ? caller_is_rootless()
                                                   : strcmp(settings->rootless, "true") == 0;
}

static int do_without(struct container *container, const struct config *config)
{
    if (config->resources.needs_cgroup)
        fail("linux.resources sets a limit that cannot be enforced, as this user may not make the "
             "cgroup %s; use a delegated one, or --systemd-cgroup with cgroup v2",
             container->cgroup.folders[0].path);
    cgroup_free(&container->cgroup);
    return failure_status();
}

/* Gives 1 if there is a cgroup to set limits in. */
static int make_located(struct container *container, const struct settings *settings,
                        const struct config *config)
{
    if (is_rootless(settings) && !cgroup_is_permitted(&container->cgroup))
        return do_without(container, config);
    TRY(container_save(container));
    TRY(cgroup_make(&container->cgroup));
    return 1;
}

int placement_prepare(struct container *container, const struct settings *settings,
                      const struct config *config)
{
    if (!wants_cgroup(config) || settings->systemd_cgroup)
        return 0;
    TRY(cgroup_locate(&container->cgroup,
                      config->cgroup_path[0] ? config->cgroup_path : container->id));
    bool exists = TRY(make_located(container, settings, config));
    return exists ? placement_limit(container, &config->resources) : 0;
}

static int start_scope(struct container *container, const struct settings *settings,
                       const struct config *config, const struct stand_in *stand_in)
{
    bool of_user = is_rootless(settings) && rootless_state_root();
    TRY(scope_start(&container->cgroup, config->cgroup_path, container->id, of_user,
                    stand_in->pid));
    TRY(scope_locate(&container->cgroup, stand_in->pid));
    bool exists = TRY(make_located(container, settings, config));
    if (exists && config->resources.needs_cgroup)
        TRY(placement_limit(container, &config->resources));
    if (send(stand_in->report, &exists, sizeof(exists), MSG_NOSIGNAL) < 0)
        return fail_errno("the stand-in ended while it was starting");
    return 0;
}

/* Only systemd can move a user's process to a scope, so the stand-in forks nothing until then. */
static int await_scope(struct container *container, const struct stand_in *stand_in)
{
    bool exists = false;
    if (read(stand_in->report, &exists, sizeof(exists)) != sizeof(exists) ||
        (exists && scope_locate(&container->cgroup, getpid()) < 0))
        _exit(EXIT_FAILURE);
    return 0;
}

int placement_finish(struct container *container, const struct settings *settings,
                     const struct config *config, const struct stand_in *stand_in)
{
    if (!wants_cgroup(config) || !settings->systemd_cgroup)
        return 0;
    return stand_in->pid ? start_scope(container, settings, config, stand_in)
                         : await_scope(container, stand_in);
}

int placement_limit(const struct container *container, const struct resources *resources)
{
    TRY(resources_apply(resources, &container->cgroup));
    if (!container->cgroup.scope[0])
        return 0;
    TRY(scope_keep_limits(&container->cgroup));
    return resources_apply(resources, &container->cgroup); /* systemd has rounded the quota */
}

void placement_remove(const struct container *container)
{
    if (scope_stop(&container->cgroup) < 0)
        failure_warn();
    cgroup_remove(&container->cgroup,
                  container->is_member ? MEMBER_EMPTYING_MILLISECONDS : EMPTYING_MILLISECONDS);
}
