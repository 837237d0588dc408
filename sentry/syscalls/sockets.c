/* Making, naming, connecting and configuring sockets. */
#include "sentry/syscalls/sockets.h"

#include "sentry/kernel/task.h"
#include "sentry/syscalls/handlers.h"
#include "sentry/vfs/fdtable.h"

enum {
    SOCKET_FLAGS = SOCK_CLOEXEC | SOCK_NONBLOCK,
    OPTION_SET_MAX = 256,                           /* more than any option reads */
    OPTION_GET_MAX = GROUPS_MAX * sizeof(uint32_t), /* SO_PEERGROUPS */
};

int socket_file_get(struct task *task, int fd, struct file **file)
{
    OWNED(file) found = fdtable_get(task->fds, fd);
    if (!found)
        return -EBADF;
    if (!socket_of(found))
        return -ENOTSOCK;
    *file = MOVE(found);
    return 0;
}

int socket_address_copy_in(struct socket_address *address, uaddr from, int length)
{
    if (length < 0 || length > LINUX_SOCKET_ADDRESS_MAX)
        return -EINVAL;
    *address = (struct socket_address){.length = (size_t)length};
    return length ? copy_in(span_make(address->storage, address->length), from) : 0;
}

int socket_address_copy_part_out(const struct socket_address *address, uaddr to, int room)
{
    if (room < 0)
        return -EINVAL;
    struct bytes part = bytes_make(address->storage, MIN(address->length, (size_t)room));
    return part.length ? copy_out(to, part) : 0;
}

int socket_address_copy_out(const struct socket_address *address, uaddr to, uaddr length)
{
    int32_t room;
    TRY(COPY_IN(room, length));
    TRY(socket_address_copy_part_out(address, to, room));
    int32_t whole = (int32_t)address->length;
    return COPY_OUT(length, whole);
}

static int create(struct task *task, int family, int type, int protocol, struct file **file)
{
    if (type & ~(LINUX_SOCKET_TYPE_MASK | SOCKET_FLAGS))
        return -EINVAL;
    struct socket *socket = NULL;
    TRY(socket_create(task->kernel->network, family, type & LINUX_SOCKET_TYPE_MASK, protocol,
                      &socket));
    return socket_open(socket, task->kernel->vfs, type & SOCK_NONBLOCK, file);
}

int64_t sys_socket(struct task *task, int family, int type, int protocol)
{
    OWNED(file) file = NULL;
    TRY(create(task, family, type, protocol, &file));
    return fdtable_install(task->fds, file, type & SOCK_CLOEXEC);
}

int64_t sys_socketpair(struct task *task, int family, int type, int protocol, uaddr to)
{
    OWNED(file) first = NULL;
    OWNED(file) second = NULL;
    TRY(create(task, family, type, protocol, &first));
    TRY(create(task, family, type, protocol, &second));
    TRY(SOCKET_CALL(socket_of(first), pair, socket_of(second)));
    return fdtable_install_pair(task->fds, first, second, type & SOCK_CLOEXEC, to);
}

int64_t sys_bind(struct task *task, int fd, uaddr from, int length)
{
    OWNED(file) file = NULL;
    TRY(socket_file_get(task, fd, &file));
    struct socket_address address;
    TRY(socket_address_copy_in(&address, from, length));
    return SOCKET_CALL(socket_of(file), bind, &address);
}

int64_t sys_connect(struct task *task, int fd, uaddr from, int length)
{
    OWNED(file) file = NULL;
    TRY(socket_file_get(task, fd, &file));
    struct socket_address address;
    TRY(socket_address_copy_in(&address, from, length));
    return socket_connect_to(file->data, &address);
}

int64_t sys_listen(struct task *task, int fd, int backlog)
{
    OWNED(file) file = NULL;
    TRY(socket_file_get(task, fd, &file));
    return socket_start_listening(file->data, backlog);
}

static int take_connection(struct task *task, struct socket *listener, uaddr to, uaddr length,
                           uint32_t flags, struct file **file)
{
    struct socket *socket = NULL;
    TRY(socket_accept(listener, &socket));
    TRY(socket_open(socket, task->kernel->vfs, flags & SOCK_NONBLOCK, file));
    if (uaddr_is_null(to))
        return 0;
    struct socket_address peer;
    TRY(SOCKET_CALL(socket, peer_name, &peer, true));
    return socket_address_copy_out(&peer, to, length);
}

int64_t sys_accept4(struct task *task, int fd, uaddr to, uaddr length, uint32_t flags)
{
    OWNED(file) listener = NULL;
    TRY(socket_file_get(task, fd, &listener));
    if (flags & ~SOCKET_FLAGS)
        return -EINVAL;
    int accepted = TRY(fdtable_reserve(task->fds));
    OWNED(file) file = NULL;
    int result = take_connection(task, listener->data, to, length, flags, &file);
    if (result < 0) {
        fdtable_cancel(task->fds, accepted);
        return result;
    }
    fdtable_fill(task->fds, accepted, file, flags & SOCK_CLOEXEC);
    return accepted;
}

int64_t sys_accept(struct task *task, int fd, uaddr to, uaddr length)
{
    return sys_accept4(task, fd, to, length, 0);
}

int64_t sys_shutdown(struct task *task, int fd, int how)
{
    OWNED(file) file = NULL;
    TRY(socket_file_get(task, fd, &file));
    if (how != SHUT_RD && how != SHUT_WR && how != SHUT_RDWR)
        return -EINVAL;
    return SOCKET_CALL(socket_of(file), shutdown,
                       (how != SHUT_WR ? SHUT_RECEIVING : 0) | (how != SHUT_RD ? SHUT_SENDING : 0));
}

int64_t sys_getsockname(struct task *task, int fd, uaddr to, uaddr length)
{
    OWNED(file) file = NULL;
    TRY(socket_file_get(task, fd, &file));
    struct socket_address address;
    TRY(SOCKET_CALL(socket_of(file), name, &address));
    return socket_address_copy_out(&address, to, length);
}

int64_t sys_getpeername(struct task *task, int fd, uaddr to, uaddr length)
{
    OWNED(file) file = NULL;
    TRY(socket_file_get(task, fd, &file));
    struct socket_address address;
    TRY(SOCKET_CALL(socket_of(file), peer_name, &address, false));
    return socket_address_copy_out(&address, to, length);
}

int64_t sys_setsockopt(struct task *task, int fd, int level, int name, uaddr from, int length)
{
    OWNED(file) file = NULL;
    TRY(socket_file_get(task, fd, &file));
    if (length < 0)
        return -EINVAL;
    uint8_t storage[OPTION_SET_MAX];
    struct span value = span_up_to(SPAN_OF(storage), (size_t)length);
    if (value.length)
        TRY(copy_in(value, from));
    return socket_set_option(file->data, level, name, span_bytes(value));
}

int64_t sys_getsockopt(struct task *task, int fd, int level, int name, uaddr to, uaddr length_at)
{
    OWNED(file) file = NULL;
    TRY(socket_file_get(task, fd, &file));
    int32_t length;
    TRY(COPY_IN(length, length_at));
    if (length < 0)
        return -EINVAL;
    size_t room = MIN((size_t)length, (size_t)OPTION_GET_MAX);
    AUTO_FREE uint8_t *storage = NEW_ARRAY(uint8_t, room + 1);
    if (!storage)
        return -ENOMEM;
    struct option_reply reply = {span_make(storage, room), 0};
    int result = socket_get_option(file->data, level, name, &reply);
    if (result < 0 && result != -ERANGE)
        return result;
    if (result == 0 && reply.length)
        TRY(copy_out(to, bytes_make(storage, reply.length)));
    length = (int32_t)reply.length;
    TRY(COPY_OUT(length_at, length));
    return result;
}
