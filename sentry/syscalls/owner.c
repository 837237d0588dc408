#include "sentry/syscalls/owner.h"

#include <linux/sockios.h>

#include "abi/linux/files.h"
#include "sentry/kernel/task.h"

static struct linux_siginfo describe_event(const struct file_owner *owner, int signal,
                                           uint32_t events)
{
    static const struct {
        uint32_t event;
        int code;
        int64_t band;
    } reasons[] = {
        {POLLMSG, POLL_MSG, POLLIN | POLLRDNORM | POLLMSG},
        {POLLPRI, POLL_PRI, POLLPRI | POLLRDBAND},
        {POLLIN, POLL_IN, POLLIN | POLLRDNORM},
        {POLLOUT, POLL_OUT, POLLOUT | POLLWRNORM | POLLWRBAND},
        {POLLERR, POLL_ERR, POLLERR},
        {POLLHUP, POLL_HUP, POLLHUP | POLLERR},
    };
    for (size_t index = 0; signal == SIGIO && owner->signal && index < ARRAY_LENGTH(reasons);
         index++) {
        if (events & reasons[index].event)
            return (struct linux_siginfo){.signal = owner->signal,
                                          .code = reasons[index].code,
                                          .poll = {.band = reasons[index].band, .fd = owner->fd}};
    }
    return siginfo_from_kernel(signal);
}

static bool may_signal(const struct file_owner *owner, const struct task *target)
{
    const struct identity *user = &target->caller.credentials->user;
    return owner->effective_user == 0 || owner->effective_user == user->real ||
           owner->effective_user == user->saved || owner->real_user == user->real ||
           owner->real_user == user->saved;
}

static int deliver(const struct file_owner *owner, struct task *target,
                   const struct linux_siginfo *info)
{
    return owner->type == F_OWNER_TID ? signal_task(target, info)
                                      : signal_process(target->process, info);
}

/* When the chosen signal cannot be queued, a plain SIGIO says that some were lost. */
static void send_to(const struct file_owner *owner, struct task *target,
                    const struct linux_siginfo *info)
{
    struct linux_siginfo plain = siginfo_from_kernel(SIGIO);
    if (target && may_signal(owner, target) && deliver(owner, target, info) < 0)
        deliver(owner, target, &plain);
}

void owner_send(const struct file_owner *owner, int signal, uint32_t events)
{
    struct linux_siginfo info = describe_event(owner, signal, events);
    if (owner->type != F_OWNER_PGRP) {
        send_to(owner, kernel_find_task(owner->kernel, owner->id), &info);
        return;
    }
    struct process_group *group = group_find(owner->kernel, owner->id);
    if (!group)
        return;
    LIST_FOR_EACH (struct process, member, &group->members, group_link)
        send_to(owner, member->leader, &info);
}

static int set_owner(struct task *task, struct file *file, int type, int id)
{
    if (type != F_OWNER_TID && type != F_OWNER_PID && type != F_OWNER_PGRP)
        return -EINVAL;
    if (id != 0 && !kernel_find_task(task->kernel, id) && !group_find(task->kernel, id))
        return -ESRCH;
    struct file_owner *owner = &file->owner;
    owner->type = type;
    owner->id = id;
    owner->real_user = credentials_current()->user.real;
    owner->effective_user = credentials_current()->user.effective;
    owner->kernel = task->kernel;
    owner->send = id != 0 ? owner_send : NULL;
    return 0;
}

int owner_set_by_sign(struct task *task, struct file *file, int id)
{
    if (id == INT32_MIN)
        return -EINVAL;
    return id < 0 ? set_owner(task, file, F_OWNER_PGRP, -id)
                  : set_owner(task, file, F_OWNER_PID, id);
}

/* Zero once the owner is gone. */
static int living_id(const struct file_owner *owner)
{
    if (owner->id == 0)
        return 0;
    if (owner->type == F_OWNER_PGRP)
        return group_find(owner->kernel, owner->id) ? owner->id : 0;
    return kernel_find_task(owner->kernel, owner->id) ? owner->id : 0;
}

static int32_t signed_id(const struct file_owner *owner)
{
    return owner->type == F_OWNER_PGRP ? -living_id(owner) : living_id(owner);
}

int64_t owner_fcntl(struct task *task, struct file *file, uint32_t command, uint64_t argument)
{
    struct linux_file_owner owner = {file->owner.type, living_id(&file->owner)};
    switch (command) {
    case F_GETOWN:
        /* These groups cannot be told from the codes that restart a call. */
        return owner.type == F_OWNER_PGRP && owner.id >= ERESTARTSYS &&
                       owner.id <= ERESTART_RESTARTBLOCK
                   ? -EOVERFLOW
                   : signed_id(&file->owner);
    case F_SETOWN:
        return owner_set_by_sign(task, file, (int)argument);
    case F_GETOWN_EX:
        return COPY_OUT(uaddr_make(argument), owner);
    case F_SETOWN_EX:
        TRY(COPY_IN(owner, uaddr_make(argument)));
        return set_owner(task, file, owner.type, owner.id);
    case F_GETSIG:
        return file->owner.signal;
    default:
        if ((uint32_t)argument > LINUX_SIGNAL_MAX)
            return -EINVAL;
        file->owner.signal = (int)argument;
        return 0;
    }
}

bool owner_is_ioctl(uint32_t command)
{
    return command == FIOSETOWN || command == SIOCSPGRP || command == FIOGETOWN ||
           command == SIOCGPGRP;
}

int owner_ioctl(struct task *task, struct file *file, uint32_t command, uaddr argument)
{
    int32_t id = signed_id(&file->owner);
    if (command == FIOGETOWN || command == SIOCGPGRP)
        return COPY_OUT(argument, id);
    TRY(COPY_IN(id, argument));
    return owner_set_by_sign(task, file, id);
}
