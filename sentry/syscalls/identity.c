/* User and group ids. The two follow the same rules, but only users bear on capabilities. */
#include <linux/securebits.h>

#include "sentry/core/usercopy.h"
#include "sentry/kernel/privileges.h"
#include "sentry/kernel/task.h"
#include "sentry/syscalls/handlers.h"

#define UNCHANGED UINT32_MAX

#define FILESYSTEM_CAPABILITIES                                         \
    (CAPABILITY_BIT(CAP_CHOWN) | CAPABILITY_BIT(CAP_DAC_OVERRIDE) |     \
     CAPABILITY_BIT(CAP_DAC_READ_SEARCH) | CAPABILITY_BIT(CAP_FOWNER) | \
     CAPABILITY_BIT(CAP_FSETID) | CAPABILITY_BIT(CAP_LINUX_IMMUTABLE) | \
     CAPABILITY_BIT(CAP_MKNOD) | CAPABILITY_BIT(CAP_MAC_OVERRIDE))

/* Each is the capability that lifts its rules. */
enum id_kind { USER = CAP_SETUID, GROUP = CAP_SETGID };

static struct identity identity_of(const struct task *task, enum id_kind kind)
{
    return kind == USER ? task->caller.credentials->user : task->caller.credentials->group;
}

static bool has_id(struct identity identity, uint32_t id)
{
    return id == identity.real || id == identity.effective || id == identity.saved;
}

static void follow_user_change(struct credentials *credentials, struct identity old)
{
    struct capability_sets *sets = &credentials->capabilities;
    struct identity now = credentials->user;
    if (has_id(old, 0) && !has_id(now, 0)) {
        if (!(credentials->secure_bits & SECBIT_KEEP_CAPS))
            sets->permitted = sets->effective = 0;
        sets->ambient = 0;
    }
    if ((old.effective == 0) != (now.effective == 0))
        sets->effective = now.effective == 0 ? sets->permitted : 0;
}

static void follow_filesystem_user_change(struct credentials *credentials, struct identity old)
{
    struct capability_sets *sets = &credentials->capabilities;
    if (old.filesystem == 0 && credentials->user.filesystem != 0)
        sets->effective &= ~FILESYSTEM_CAPABILITIES;
    else if (old.filesystem != 0 && credentials->user.filesystem == 0)
        sets->effective |= sets->permitted & FILESYSTEM_CAPABILITIES;
}

static int install(struct task *task, enum id_kind kind, struct identity next,
                   void (*adjust_capabilities)(struct credentials *credentials,
                                               struct identity old))
{
    struct identity old = identity_of(task, kind);
    OWNED(credentials) credentials = credentials_copy(task->caller.credentials);
    if (!credentials)
        return -ENOMEM;
    *(kind == USER ? &credentials->user : &credentials->group) = next;
    if (kind == USER && !(credentials->secure_bits & SECBIT_NO_SETUID_FIXUP))
        adjust_capabilities(credentials, old);
    privileges_install(task, credentials);
    return 0;
}

/* Without any check. */
static int change_ids(struct task *task, enum id_kind kind, uint32_t real, uint32_t effective,
                      uint32_t saved)
{
    struct identity next = identity_of(task, kind);
    next.real = real == UNCHANGED ? next.real : real;
    next.effective = effective == UNCHANGED ? next.effective : effective;
    next.saved = saved == UNCHANGED ? next.saved : saved;
    next.filesystem = next.effective;
    return install(task, kind, next, follow_user_change);
}

static int set_id(struct task *task, enum id_kind kind, uint32_t id)
{
    struct identity old = identity_of(task, kind);
    if (id == UNCHANGED)
        return -EINVAL;
    if (caller_capable(kind))
        return change_ids(task, kind, id, id, id);
    if (id != old.real && id != old.saved)
        return -EPERM;
    return change_ids(task, kind, UNCHANGED, id, UNCHANGED);
}

static bool may_take(struct task *task, enum id_kind kind, uint32_t id)
{
    return id == UNCHANGED || has_id(identity_of(task, kind), id) || caller_capable(kind);
}

static int set_two_ids(struct task *task, enum id_kind kind, uint32_t real, uint32_t effective)
{
    struct identity old = identity_of(task, kind);
    if (real != UNCHANGED && real != old.real && real != old.effective && !caller_capable(kind))
        return -EPERM;
    if (!may_take(task, kind, effective))
        return -EPERM;
    uint32_t saved = UNCHANGED;
    if (real != UNCHANGED || (effective != UNCHANGED && effective != old.real))
        saved = effective == UNCHANGED ? old.effective : effective;
    return change_ids(task, kind, real, effective, saved);
}

static bool stays(uint32_t id, uint32_t old)
{
    return id == UNCHANGED || id == old;
}

static int set_three_ids(struct task *task, enum id_kind kind, uint32_t real, uint32_t effective,
                         uint32_t saved)
{
    struct identity old = identity_of(task, kind);
    if (stays(real, old.real) && stays(effective, old.effective) &&
        stays(effective, old.filesystem) && stays(saved, old.saved))
        return 0; /* not even the filesystem id is reset */
    if (!may_take(task, kind, real) || !may_take(task, kind, effective) ||
        !may_take(task, kind, saved))
        return -EPERM;
    return change_ids(task, kind, real, effective, saved);
}

/* Gives the old id whether or not it was changed. */
static uint32_t set_filesystem_id(struct task *task, enum id_kind kind, uint32_t id)
{
    struct identity old = identity_of(task, kind);
    if (id != UNCHANGED && may_take(task, kind, id))
        install(task, kind, (struct identity){old.real, old.effective, old.saved, id},
                follow_filesystem_user_change);
    return old.filesystem;
}

static int write_ids(struct identity identity, uaddr real, uaddr effective, uaddr saved)
{
    TRY(COPY_OUT(real, identity.real));
    TRY(COPY_OUT(effective, identity.effective));
    return COPY_OUT(saved, identity.saved);
}

int64_t sys_getuid(struct task *task)
{
    return identity_of(task, USER).real;
}

int64_t sys_geteuid(struct task *task)
{
    return identity_of(task, USER).effective;
}

int64_t sys_getresuid(struct task *task, uaddr real, uaddr effective, uaddr saved)
{
    return write_ids(identity_of(task, USER), real, effective, saved);
}

int64_t sys_setuid(struct task *task, uint32_t id)
{
    return set_id(task, USER, id);
}

int64_t sys_setreuid(struct task *task, uint32_t real, uint32_t effective)
{
    return set_two_ids(task, USER, real, effective);
}

int64_t sys_setresuid(struct task *task, uint32_t real, uint32_t effective, uint32_t saved)
{
    return set_three_ids(task, USER, real, effective, saved);
}

int64_t sys_setfsuid(struct task *task, uint32_t id)
{
    return set_filesystem_id(task, USER, id);
}

int64_t sys_getgid(struct task *task)
{
    return identity_of(task, GROUP).real;
}

int64_t sys_getegid(struct task *task)
{
    return identity_of(task, GROUP).effective;
}

int64_t sys_getresgid(struct task *task, uaddr real, uaddr effective, uaddr saved)
{
    return write_ids(identity_of(task, GROUP), real, effective, saved);
}

int64_t sys_setgid(struct task *task, uint32_t id)
{
    return set_id(task, GROUP, id);
}

int64_t sys_setregid(struct task *task, uint32_t real, uint32_t effective)
{
    return set_two_ids(task, GROUP, real, effective);
}

int64_t sys_setresgid(struct task *task, uint32_t real, uint32_t effective, uint32_t saved)
{
    return set_three_ids(task, GROUP, real, effective, saved);
}

int64_t sys_setfsgid(struct task *task, uint32_t id)
{
    return set_filesystem_id(task, GROUP, id);
}

int64_t sys_getgroups(struct task *task, int room, uaddr to)
{
    const struct credentials *credentials = task->caller.credentials;
    size_t count = credentials->group_count;
    if (room < 0 || (room > 0 && (size_t)room < count))
        return -EINVAL;
    if (room > 0)
        TRY(copy_out(to, bytes_make(credentials->groups, count * sizeof(uint32_t))));
    return (int64_t)count;
}

int64_t sys_setgroups(struct task *task, uint32_t count, uaddr from)
{
    if (!caller_capable(CAP_SETGID))
        return -EPERM;
    if (count > GROUPS_MAX)
        return -EINVAL;
    AUTO_FREE uint32_t *groups = NEW_ARRAY(uint32_t, count + 1);
    OWNED(credentials) credentials = credentials_copy(task->caller.credentials);
    if (!groups || !credentials)
        return -ENOMEM;
    TRY(copy_in(span_make(groups, count * sizeof(*groups)), from));
    for (size_t index = 0; index < count; index++) {
        if (groups[index] == UNCHANGED)
            return -EINVAL;
    }
    TRY(credentials_set_groups(credentials, groups, count));
    privileges_install(task, credentials);
    return 0;
}
