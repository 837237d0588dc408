#include "sentry/kernel/privileges.h"

#include <linux/securebits.h>
#include <sys/stat.h>

#include "platform/base/codec.h"
#include "sentry/kernel/task.h"

struct file_capabilities {
    bool present;
    bool effective;
    uint64_t permitted;
    uint64_t inheritable;
};

static int parse_file_capabilities(struct bytes attribute, struct file_capabilities *file)
{
    if (attribute.length == 0)
        return 0;
    struct reader reader = reader_make(attribute);
    uint32_t magic = read_u32(&reader);
    uint32_t revision = magic & VFS_CAP_REVISION_MASK;
    if (!(revision == VFS_CAP_REVISION_1 && attribute.length == XATTR_CAPS_SZ_1) &&
        !(revision == VFS_CAP_REVISION_2 && attribute.length == XATTR_CAPS_SZ_2) &&
        !(revision == VFS_CAP_REVISION_3 && attribute.length == XATTR_CAPS_SZ_3))
        return -EINVAL;
    struct file_capabilities found = {true, magic & VFS_CAP_FLAGS_EFFECTIVE, 0, 0};
    for (int shift = 0; shift < (revision == VFS_CAP_REVISION_1 ? 32 : 64); shift += 32) {
        found.permitted |= ((uint64_t)read_u32(&reader) << shift) & CAPABILITY_ALL;
        found.inheritable |= ((uint64_t)read_u32(&reader) << shift) & CAPABILITY_ALL;
    }
    if (revision != VFS_CAP_REVISION_3 || read_u32(&reader) == 0) /* else another root's */
        *file = found;
    return 0;
}

static void apply_set_id_bits(struct credentials *credentials, const struct exec_privileges *exec)
{
    if (exec->nosuid || exec->no_new_privileges)
        return;
    if (exec->mode & S_ISUID)
        credentials->user.effective = exec->owner;
    if ((exec->mode & S_ISGID) && (exec->mode & S_IXGRP))
        credentials->group.effective = exec->group;
}

/* Root's programs act as if they had every capability, unless set-user-id with their own set. */
static void apply_root_rule(const struct credentials *credentials, struct file_capabilities *file)
{
    struct identity user = credentials->user;
    if ((credentials->secure_bits & SECBIT_NOROOT) || (file->present && user.real != 0))
        return;
    if (user.real == 0 || user.effective == 0)
        file->permitted = file->inheritable = CAPABILITY_ALL;
    file->effective |= user.effective == 0;
}

static uint64_t granted_by(const struct file_capabilities *file, const struct capability_sets *sets)
{
    return (file->permitted & sets->bounding) | (file->inheritable & sets->inheritable);
}

int privileges_for_exec(const struct credentials *old, const struct exec_privileges *exec,
                        struct credentials **next, bool *secure)
{
    struct file_capabilities file = {0};
    if (!exec->nosuid)
        TRY(parse_file_capabilities(exec->file_capabilities, &file));
    if (file.effective && (file.permitted & ~granted_by(&file, &old->capabilities)))
        return -EPERM; /* it would run without noticing that some are missing */
    struct credentials *new = credentials_copy(old);
    if (!new)
        return -ENOMEM;
    struct capability_sets *sets = &new->capabilities;
    apply_set_id_bits(new, exec);
    apply_root_rule(new, &file);
    sets->permitted = granted_by(&file, sets);

    bool set_id = new->user.effective != old->user.real || new->group.effective != old->group.real;
    bool gains = sets->permitted & ~old->capabilities.permitted;
    if ((set_id || gains) && (exec->watched || exec->no_new_privileges)) {
        if (exec->no_new_privileges || !credentials_capable(old, CAP_SETUID)) {
            new->user.effective = new->user.real;
            new->group.effective = new->group.real;
        }
        sets->permitted &= old->capabilities.permitted;
    }
    new->user.saved = new->user.filesystem = new->user.effective;
    new->group.saved = new->group.filesystem = new->group.effective;
    if (file.present || set_id)
        sets->ambient = 0;
    sets->permitted |= sets->ambient;
    sets->effective = file.effective ? sets->permitted : sets->ambient;
    new->secure_bits &= ~SECBIT_KEEP_CAPS;

    *secure =
        set_id || (new->user.real != 0 && (file.effective || sets->permitted != sets->ambient));
    *next = new;
    return 0;
}

static bool acts_differently(struct identity old, struct identity next)
{
    return old.effective != next.effective || old.filesystem != next.filesystem;
}

void privileges_install(struct task *task, struct credentials *next)
{
    OWNED(credentials) old = task->caller.credentials;
    task->caller.credentials = credentials_take(next);
    if (acts_differently(old->user, next->user) || acts_differently(old->group, next->group) ||
        (next->capabilities.permitted & ~old->capabilities.permitted)) {
        if (task->mm)
            mm_layout(task->mm)->dumpable = 0;
        task->parent_death_signal = 0;
    }
    if (old->user.real != next->user.real)
        task_recount_user(task);
}
