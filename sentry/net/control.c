#include "sentry/net/control.h"

#include "sentry/kernel/task.h"
#include "sentry/vfs/fdtable.h"

enum { CONTROL_ALIGNMENT = 8, UNKNOWN_ID = 65534 };

static size_t aligned(size_t length)
{
    return (length + CONTROL_ALIGNMENT - 1) & ~(size_t)(CONTROL_ALIGNMENT - 1);
}

int control_next(struct bytes *rest, struct control *control)
{
    struct linux_cmsghdr header;
    if (span_copy(SPAN_OF(header), *rest) < sizeof(header))
        return 0;
    if (header.length < sizeof(header) || header.length > rest->length)
        return -EINVAL;
    *control = (struct control){header.level, header.type,
                                bytes_slice(*rest, sizeof(header), header.length - sizeof(header))};
    *rest = bytes_after(*rest, MIN(aligned(header.length), rest->length));
    return 1;
}

static size_t room_for_data(const struct message *message)
{
    size_t room = writer_room(&message->control_received);
    return room - MIN(room, sizeof(struct linux_cmsghdr));
}

void control_put(struct message *message, int level, int type, struct bytes data)
{
    struct writer *writer = &message->control_received;
    struct linux_cmsghdr header = {sizeof(header) + data.length, level, type};
    if (writer_room(writer) < header.length)
        message->result_flags |= MSG_CTRUNC;
    if (writer_room(writer) < sizeof(header))
        return;
    data = bytes_up_to(data, room_for_data(message));
    header.length = sizeof(header) + data.length;
    write_bytes(writer, BYTES_OF(header));
    write_bytes(writer, data);
    span_zero(write_reserve(writer, MIN(aligned(data.length) - data.length, writer_room(writer))));
}

void control_put_int(struct message *message, int level, int type, int32_t value)
{
    control_put(message, level, type, BYTES_OF(value));
}

void ancillary_free(struct ancillary *ancillary)
{
    if (ancillary->rights)
        rights_put(MOVE(ancillary->rights));
}

static int add_files(struct socket *socket, struct bytes numbers, struct ancillary *ancillary)
{
    size_t count = numbers.length / sizeof(int32_t);
    if (!count)
        return 0;
    TRY(rights_reserve(socket->network, &ancillary->rights, count));
    struct reader reader = reader_make(numbers);
    while (count--) {
        struct file *file = fdtable_get_any(task_current()->fds, (int)read_u32(&reader));
        if (!file)
            return -EBADF;
        ancillary->rights->files[ancillary->rights->count++] = file;
    }
    return 0;
}

static bool may_claim(const struct identity *own, uint32_t id, int capability)
{
    return id == own->real || id == own->effective || id == own->saved ||
           caller_capable(capability);
}

static int claim_sender(struct bytes data, struct ancillary *ancillary)
{
    struct task *task = task_current();
    const struct credentials *own = credentials_current();
    struct linux_ucred claim;
    if (data.length != sizeof(claim))
        return -EINVAL;
    span_copy(SPAN_OF(claim), data);
    if (claim.uid == UINT32_MAX || claim.gid == UINT32_MAX)
        return -EINVAL;
    if ((claim.pid != task->process->pid && !caller_capable(CAP_SYS_ADMIN)) ||
        !may_claim(&own->user, claim.uid, CAP_SETUID) ||
        !may_claim(&own->group, claim.gid, CAP_SETGID))
        return -EPERM;
    if (claim.pid < 0 || !kernel_find_task(task->kernel, claim.pid))
        return -ESRCH;
    ancillary->has_sender = true;
    ancillary->sender = claim;
    ancillary->sender_ids = task->kernel->ids;
    return 0;
}

int ancillary_parse(struct socket *socket, const struct message *message,
                    struct ancillary *ancillary)
{
    struct bytes rest = message->control_sent;
    struct control control;
    while (TRY(control_next(&rest, &control))) {
        if (control.level != SOL_SOCKET)
            continue;
        if (control.type == SCM_RIGHTS && socket->family == AF_UNIX)
            TRY(add_files(socket, control.data, ancillary));
        else if (control.type == SCM_CREDENTIALS)
            TRY(claim_sender(control.data, ancillary));
        else
            return -EINVAL;
    }
    return ancillary->rights ? rights_charge(ancillary->rights) : 0;
}

void ancillary_sign(struct ancillary *ancillary, const struct socket *from, const struct socket *to)
{
    bool wanted = OPTION_OF(from, SO_PASSCRED) || OPTION_OF(to, SO_PASSCRED) || !to->file;
    struct task *task = wanted && !ancillary->has_sender ? task_current_or_null() : NULL;
    if (!task)
        return;
    const struct credentials *own = credentials_current();
    ancillary->has_sender = true;
    ancillary->sender = (struct linux_ucred){task->process->pid, own->user.real, own->group.real};
    ancillary->sender_ids = task->kernel->ids;
}

int pid_for_caller(int pid, const struct id_table *ids)
{
    const struct task *task = task_current_or_null();
    return task && task->kernel->ids != ids ? 0 : pid;
}

bool ancillary_same_sender(const struct ancillary *first, const struct ancillary *second)
{
    return first->has_sender == second->has_sender && first->sender_ids == second->sender_ids &&
           bytes_equal(BYTES_OF(first->sender), BYTES_OF(second->sender));
}

static void deliver_files(const struct rights *rights, struct message *message)
{
    int32_t numbers[LINUX_RIGHTS_MAX];
    size_t wanted = MIN(rights->count, room_for_data(message) / sizeof(*numbers));
    size_t count = 0;
    for (; count < wanted; count++) {
        numbers[count] = fdtable_install(task_current()->fds, rights->files[count],
                                         message->flags & MSG_CMSG_CLOEXEC);
        if (numbers[count] < 0)
            break;
    }
    if (count)
        control_put(message, SOL_SOCKET, SCM_RIGHTS, bytes_make(numbers, count * sizeof(*numbers)));
    if (count < rights->count)
        message->result_flags |= MSG_CTRUNC;
}

void ancillary_deliver(const struct ancillary *ancillary, struct socket *socket,
                       struct message *message)
{
    if (OPTION_OF(socket, SO_PASSCRED)) {
        struct linux_ucred sender = {0, UNKNOWN_ID, UNKNOWN_ID};
        if (ancillary->has_sender)
            sender = ancillary->sender;
        sender.pid = pid_for_caller(sender.pid, ancillary->sender_ids);
        control_put(message, SOL_SOCKET, SCM_CREDENTIALS, BYTES_OF(sender));
    }
    if (ancillary->rights)
        deliver_files(ancillary->rights, message);
}
