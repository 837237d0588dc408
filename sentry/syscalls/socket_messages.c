/* Sending and receiving on sockets. */
#include "sentry/core/duration.h"
#include "sentry/kernel/task.h"
#include "sentry/net/control.h"
#include "sentry/syscalls/handlers.h"
#include "sentry/syscalls/sockets.h"

/* Linux keeps this flag for the calls of 32-bit programs. */
#define MSG_COMPATIBLE UINT32_C(0x80000000)

/* Where a call keeps the bytes that its earlier runs moved: it may count messages instead. */
enum tally { OF_CALL, OF_PART };

static void resume(struct uio *io, enum tally tally)
{
    uio_resume(io, tally == OF_CALL ? caller_progress()->moved : caller_progress()->partly);
}

static int64_t end_transfer(int64_t result, enum tally tally)
{
    return tally == OF_CALL ? caller_end_transfer(result) : caller_end_part(result);
}

static int64_t send_rest(struct socket *socket, struct message *message, enum tally tally)
{
    resume(message->io, tally);
    if (message->io->moved)
        message->control_sent = (struct bytes){0}; /* it went with the first bytes */
    return end_transfer(socket_send_message(socket, message), tally);
}

static int64_t receive_rest(struct socket *socket, struct message *message, enum tally tally)
{
    resume(message->io, tally);
    bool is_resumed = message->io->moved;
    int64_t result = socket_receive_message(socket, message);
    if (!caller_current()->cut_short)
        return end_transfer(is_resumed ? MAX(result, INT64_C(0)) : result, tally);
    /* A look that has not moved the offset starts again. */
    bool starts_again = message->flags & MSG_PEEK && OPTION_OF(socket, SO_PEEK_OFF) < 0;
    return starts_again ? -ERESTARTSYS : end_transfer(result, tally);
}

int64_t sys_sendto(struct task *task, int fd, uaddr from, size_t length, uint32_t flags, uaddr name,
                   int name_length)
{
    struct uio io;
    TRY(uio_single(from, MIN(length, (size_t)LINUX_TRANSFER_MAX), &io));
    OWNED(file) file = NULL;
    TRY(socket_file_get(task, fd, &file));
    struct message message = {.io = &io, .flags = flags};
    if (uaddr_is_null(name) || !name_length)
        return send_rest(file->data, &message, OF_CALL);
    struct socket_address address;
    TRY(socket_address_copy_in(&address, name, name_length));
    message.address = &address;
    return send_rest(file->data, &message, OF_CALL);
}

int64_t sys_recvfrom(struct task *task, int fd, uaddr to, size_t length, uint32_t flags, uaddr name,
                     uaddr name_length)
{
    struct uio io;
    TRY(uio_single(to, MIN(length, (size_t)LINUX_TRANSFER_MAX), &io));
    OWNED(file) file = NULL;
    TRY(socket_file_get(task, fd, &file));
    struct message message = {.io = &io, .flags = flags};
    if (uaddr_is_null(name))
        return receive_rest(file->data, &message, OF_CALL);
    struct socket_address address = {0};
    message.address = &address;
    int64_t received = TRY(receive_rest(file->data, &message, OF_CALL));
    TRY(socket_address_copy_out(&address, name, name_length));
    return received;
}

static int read_header(uaddr from, struct linux_msghdr *header, struct uio *io)
{
    TRY(COPY_IN(*header, from));
    if (uaddr_is_null(header->name))
        header->name_length = 0;
    if (header->name_length < 0)
        return -EINVAL;
    if (header->vector_count > LINUX_IOV_MAX)
        return -EMSGSIZE;
    return uio_vector(header->vectors, header->vector_count, io);
}

/* `whole` tells whether all of the message went. */
static int64_t send_message(struct socket *socket, uaddr from, uint32_t flags, enum tally tally,
                            bool *whole)
{
    struct linux_msghdr header;
    SCOPED_UIO(io);
    TRY(read_header(from, &header, &io));
    struct socket_address address;
    TRY(socket_address_copy_in(&address, header.name,
                               MIN(header.name_length, LINUX_SOCKET_ADDRESS_MAX)));
    struct message message = {
        .io = &io, .flags = flags, .address = address.length ? &address : NULL};
    AUTO_FREE uint8_t *control = NULL;
    if (header.control_length) {
        if (header.control_length < (size_t)socket->network->settings.control_max)
            control = NEW_ARRAY(uint8_t, header.control_length);
        if (!control)
            return -ENOBUFS;
        TRY(copy_in(span_make(control, header.control_length), header.control));
        message.control_sent = bytes_make(control, header.control_length);
    }
    int64_t sent = send_rest(socket, &message, tally);
    *whole = !io.remaining;
    return sent;
}

static int report_received(uaddr to, struct linux_msghdr *header, const struct message *message)
{
    if (message->address) {
        TRY(socket_address_copy_part_out(message->address, header->name, header->name_length));
        header->name_length = (int32_t)message->address->length;
        TRY(COPY_OUT(uaddr_add(to, offsetof(struct linux_msghdr, name_length)),
                     header->name_length));
    }
    struct bytes control = writer_bytes(&message->control_received);
    if (control.length)
        TRY(copy_out(header->control, control));
    header->control_length = control.length;
    header->flags = message->result_flags | (message->flags & MSG_CMSG_CLOEXEC);
    size_t start = offsetof(struct linux_msghdr, control_length);
    size_t end = offsetof(struct linux_msghdr, end_padding);
    return copy_out(uaddr_add(to, start), bytes_slice(BYTES_OF(*header), start, end - start));
}

static int64_t receive_message(struct socket *socket, uaddr to, uint32_t flags, enum tally tally)
{
    struct linux_msghdr header;
    SCOPED_UIO(io);
    TRY(read_header(to, &header, &io));
    struct socket_address address = {0};
    uint8_t control[CONTROL_RECEIVED_MAX];
    size_t control_room = uaddr_is_null(header.control) ? 0 : header.control_length;
    struct message message = {
        .io = &io,
        .flags = flags,
        .address = uaddr_is_null(header.name) ? NULL : &address,
        .control_received = writer_make(span_up_to(SPAN_OF(control), control_room)),
    };
    int64_t received = TRY(receive_rest(socket, &message, tally));
    TRY(report_received(to, &header, &message));
    return received;
}

static int message_file_get(struct task *task, int fd, uint32_t flags, struct file **file)
{
    return flags & MSG_COMPATIBLE ? -EINVAL : socket_file_get(task, fd, file);
}

int64_t sys_sendmsg(struct task *task, int fd, uaddr from, uint32_t flags)
{
    OWNED(file) file = NULL;
    TRY(message_file_get(task, fd, flags, &file));
    bool whole = false;
    return send_message(file->data, from, flags, OF_CALL, &whole);
}

int64_t sys_recvmsg(struct task *task, int fd, uaddr to, uint32_t flags)
{
    OWNED(file) file = NULL;
    TRY(message_file_get(task, fd, flags, &file));
    return receive_message(file->data, to, flags, OF_CALL);
}

static uaddr entry_of(uaddr entries, uint32_t index)
{
    return uaddr_add(entries, index * sizeof(struct linux_mmsghdr));
}

static int report_length(uaddr entry, int64_t result)
{
    uint32_t length = (uint32_t)TRY(result);
    return COPY_OUT(uaddr_add(entry, offsetof(struct linux_mmsghdr, length)), length);
}

int64_t sys_sendmmsg(struct task *task, int fd, uaddr entries, uint32_t count, uint32_t flags)
{
    OWNED(file) file = NULL;
    TRY(message_file_get(task, fd, flags, &file));
    uint32_t first = (uint32_t)task->caller.progress.moved;
    uint32_t done = first;
    for (bool whole = true; whole && done < count && done < LINUX_IOV_MAX; done++) {
        uaddr entry = entry_of(entries, done);
        int result = report_length(entry, send_message(file->data, entry, flags, OF_PART, &whole));
        if (result < 0)
            return done > first ? caller_end_transfer(done - first) : result;
    }
    return done - first;
}

/* As on Linux, the deadline is looked at only after each message. */
static int64_t receive_batch(struct socket *socket, uaddr entries, uint32_t count, uint32_t flags,
                             int64_t deadline)
{
    uint32_t first = (uint32_t)caller_progress()->moved;
    if (!(flags & MSG_ERRQUEUE) && !first)
        TRY(socket_take_error(socket));
    uint32_t done = first;
    while (done < count && done < INT32_MAX) {
        if (done && flags & MSG_WAITFORONE)
            flags |= MSG_DONTWAIT;
        uaddr entry = entry_of(entries, done);
        int result = report_length(entry, receive_message(socket, entry, flags, OF_PART));
        if (result < 0 && (!done || (done == first && caller_current()->cut_short)))
            return result;
        if (result < 0 && result != -EAGAIN && result != -EINTR && result != -ERESTARTSYS)
            socket->error = -result; /* for the next call */
        if (result < 0)
            break;
        done++;
        if ((deadline != NEVER && clock_monotonic() >= deadline) || caller_is_interrupted())
            break;
    }
    return done - first;
}

int64_t sys_recvmmsg(struct task *task, int fd, uaddr entries, uint32_t count, uint32_t flags,
                     uaddr timeout)
{
    struct linux_timespec time;
    int64_t deadline = NEVER;
    if (!uaddr_is_null(timeout)) {
        TRY(COPY_IN(time, timeout));
        deadline = clock_deadline_after(TRY(timespec_to_nanoseconds(time)));
    }
    OWNED(file) file = NULL;
    TRY(message_file_get(task, fd, flags, &file));
    int64_t done = receive_batch(file->data, entries, count, flags, deadline);
    /* A call that is run again reads what is left. */
    if (deadline != NEVER && (done > 0 || task->caller.progress.moved || task->caller.cut_short)) {
        time = nanoseconds_to_timespec(MAX(deadline - clock_monotonic(), 0));
        TRY(COPY_OUT(timeout, time));
    }
    return caller_end_transfer(done);
}
