/* What the restoring command leaves of the privileges in an image. */
#include "sentry/kernel/launch.h"
#include "sentry/kernel/task_image.h"
#include "sentry/vfs/mount.h"

static uint64_t reach_of(const struct launch *launch)
{
    const struct capability_sets *sets = &launch->credentials->capabilities;
    return sets->permitted | (launch->no_new_privileges ? 0 : sets->bounding);
}

static bool may_gain(const struct launch *launch, int capability)
{
    return reach_of(launch) >> capability & 1;
}

int image_confine(struct image *image)
{
    const struct launch *launch = image->launch;
    if (!launch)
        return 0;
    image->capabilities = reach_of(launch);
    if (!launch->no_new_privileges || may_gain(launch, CAP_SETUID) ||
        may_gain(launch, CAP_SETGID) || may_gain(launch, CAP_CHOWN))
        return 0;
    if (!(image->sole_user = credentials_copy(launch->credentials)))
        return -ENOMEM;
    image->sole_user->capabilities.effective = image->capabilities;
    image->first_directory = &launch->fs->cwd;
    return 0;
}

static bool identity_is_within(const struct identity *identity, const struct identity *given)
{
    const uint32_t ids[] = {identity->real, identity->effective, identity->saved,
                            identity->filesystem};
    for (size_t index = 0; index < ARRAY_LENGTH(ids); index++) {
        if (ids[index] != given->real && ids[index] != given->effective)
            return false;
    }
    return true;
}

static bool groups_are_within(const struct credentials *loaded, const struct credentials *given)
{
    for (size_t index = 0; index < loaded->group_count; index++) {
        if (!credentials_in_group(given, loaded->groups[index]))
            return false;
    }
    return identity_is_within(&loaded->group, &given->group);
}

/* Without no_new_privileges, a setuid program could have led to any id. */
static bool ids_are_in_reach(const struct launch *launch, const struct credentials *loaded)
{
    const struct credentials *given = launch->credentials;
    return !launch->no_new_privileges ||
           ((may_gain(launch, CAP_SETUID) || identity_is_within(&loaded->user, &given->user)) &&
            (may_gain(launch, CAP_SETGID) || groups_are_within(loaded, given)));
}

static void lower_limits(struct limits *limits, const struct limits *ceilings)
{
    for (size_t index = 0; index < LINUX_RLIMIT_COUNT; index++) {
        struct linux_rlimit *limit = &limits->of[index];
        limit->hard = MIN(limit->hard, ceilings->of[index].hard);
        limit->soft = MIN(limit->soft, limit->hard);
    }
}

int task_confine_loaded(struct image *image, struct task *task, int tid)
{
    const struct launch *launch = image->launch;
    if (!launch)
        return 0;
    struct capability_sets *sets = &task->caller.credentials->capabilities;
    for (uint64_t held = sets->effective | sets->permitted | sets->ambient; held;
         held &= held - 1) {
        if (!may_gain(launch, __builtin_ctzll(held)))
            return image_fail(image, -EPERM, "thread %d has capability %d, which the bundle lacks",
                              tid, __builtin_ctzll(held));
    }
    if (!ids_are_in_reach(launch, task->caller.credentials))
        return image_fail(image, -EPERM,
                          "thread %d has a user or group that the bundle's process cannot take",
                          tid);
    const struct capability_sets *given = &launch->credentials->capabilities;
    sets->bounding &= given->bounding;
    sets->inheritable &= given->bounding | given->inheritable;
    task->no_new_privileges |= launch->no_new_privileges;
    if (!may_gain(launch, CAP_SYS_RESOURCE))
        lower_limits(&task->process->limits, &launch->limits);
    return 0;
}
