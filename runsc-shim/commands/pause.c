/* pause, and resume, which undoes it. */
#include "runsc-shim/commands/commands.h"
#include "runsc-shim/member.h"

/* The Sentry stops the tasks too, so that `checkpoint` can thaw it while they stay as they are. */
static int freeze(const struct container *container)
{
    member_try_pause(container, true);
    if (cgroup_freeze(&container->cgroup) == 0)
        return 0;
    failure_report();
    member_try_pause(container, false);
    return -1;
}

static int change_cgroup(const struct container *container, enum status to)
{
    if (container->cgroup.count == 0)
        return fail("cannot pause a container without a cgroup: set linux.cgroupsPath");
    if (to == PAUSED)
        return freeze(container);
    if (cgroup_thaw(&container->cgroup) < 0)
        return fail("cannot thaw the cgroup of container %s", container->id);
    member_try_pause(container, false);
    return 0;
}

static int change(const struct settings *settings, const struct syntax *syntax, char **arguments,
                  enum status from, enum status to)
{
    TRY(options_parse(syntax, NO_OPTIONS, arguments));
    SCOPED_CONTAINER(container);
    TRY(container_open(&container, settings->root, arguments[0]));
    TRY(container_lock(&container));
    if (container.status != from)
        return fail("container not %s: it is %s", status_name(from), status_name(container.status));
    bool inside = to == PAUSED ? container.is_member || pod_has_members(&container)
                               : container.is_paused_inside;
    TRY(inside ? member_pause(&container, to == PAUSED) : change_cgroup(&container, to));
    container.is_paused_inside = inside && to == PAUSED;
    container.status = to;
    return container_save(&container);
}

static int pause_container(const struct settings *settings, char **arguments)
{
    return change(settings, &pause_command.syntax, arguments, RUNNING, PAUSED);
}

static int resume_container(const struct settings *settings, char **arguments)
{
    return change(settings, &resume_command.syntax, arguments, PAUSED, RUNNING);
}

const struct command pause_command = {
    {"pause", "ID", "Freeze every process of a container", 1, 1, false}, pause_container};

const struct command resume_command = {
    {"resume", "ID", "Let a paused container run again", 1, 1, false}, resume_container};
