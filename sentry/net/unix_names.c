/* The names of Unix sockets: paths, and abstract names. */
#include <stdio.h>

#include "platform/base/random.h"
#include "sentry/kernel/task.h"
#include "sentry/net/host_stream.h"
#include "sentry/net/unix.h"
#include "sentry/vfs/names.h"
#include "sentry/vfs/twin.h"

enum {
    PATH_OFFSET = offsetof(struct linux_sockaddr_un, path),
    AUTOMATIC_DIGITS = 5,
    AUTOMATIC_NAMES = 1 << 4 * AUTOMATIC_DIGITS,
};

static bool is_valid(const struct socket_address *address)
{
    return address->length > PATH_OFFSET && address->length <= sizeof(address->un) &&
           address->family == AF_UNIX;
}

/* It is terminated even if it fills sun_path, as the storage is longer. */
static const char *path_of(const struct socket_address *address)
{
    return (const char *)&address->storage[PATH_OFFSET];
}

struct bytes unix_name_bytes(const struct socket_address *address)
{
    if (address->un.path[0])
        return bytes_of_string(path_of(address));
    return bytes_make(path_of(address),
                      address->length - MIN(address->length, (size_t)PATH_OFFSET));
}

/* Each type of socket has abstract names of its own. */
static uint64_t abstract_hash(const struct socket *socket, const struct socket_address *address)
{
    return table_hash((uint64_t)socket->type, unix_name_bytes(address));
}

static struct unix_socket *find_abstract(struct socket *socket,
                                         const struct socket_address *address)
{
    TABLE_FOR_EACH_MATCH (struct unix_socket, other, &socket->network->abstract_names,
                          abstract_hash(socket, address), name_link) {
        if (other->socket.type == socket->type &&
            bytes_equal(unix_name_bytes(&other->name), unix_name_bytes(address)))
            return other;
    }
    return NULL;
}

static int bind_abstract(struct unix_socket *self, const struct socket_address *address)
{
    struct socket *socket = &self->socket;
    if (find_abstract(socket, address))
        return -EADDRINUSE;
    self->name = *address;
    self->owns_abstract_name = true;
    table_insert(&socket->network->abstract_names, &self->name_link,
                 abstract_hash(socket, address));
    return 0;
}

int unix_occupy_name(struct unix_socket *self)
{
    return bind_abstract(self, &self->name);
}

int unix_occupy_file(struct unix_socket *self, const struct path *path)
{
    struct inode *inode = inode_original(path_inode(path));
    if (inode->bound_socket)
        return -EADDRINUSE;
    inode->bound_socket = &self->socket;
    self->path = path_take(path);
    return 0;
}

static int bind_automatically(struct unix_socket *self)
{
    if (self->name.length)
        return 0;
    struct socket_address address = {PATH_OFFSET + 1 + AUTOMATIC_DIGITS, .family = AF_UNIX};
    uint32_t first = (uint32_t)random_u64();
    for (uint32_t tried = 0; tried < AUTOMATIC_NAMES; tried++) {
        (void)snprintf(&address.un.path[1], AUTOMATIC_DIGITS + 1, "%05x",
                       (first + tried) % AUTOMATIC_NAMES);
        if (bind_abstract(self, &address) == 0)
            return 0;
    }
    return -ENOSPC;
}

static int bind_path(struct unix_socket *self, const struct socket_address *address)
{
    struct pathname name = pathname_make(task_current()->fs, path_of(address));
    SCOPED_PATH(created);
    int result = unix_create_outside(&self->socket, path_of(address), &created);
    if (result == 0)
        result = name_create(&name, self->socket.file->inode->attributes.mode, 0, &created);
    if (result >= 0)
        result = unix_occupy_file(self, &created);
    if (result < 0 && self->socket.state == TCP_CLOSE)
        outside_close(&self->socket, true);
    if (result < 0)
        return result == -EEXIST ? -EADDRINUSE : result;
    struct bytes path = unix_name_bytes(address);
    self->name = (struct socket_address){PATH_OFFSET + path.length + 1, .family = AF_UNIX};
    span_copy(SPAN_OF(self->name.un.path), path);
    return 0;
}

int unix_bind(struct socket *socket, const struct socket_address *address)
{
    struct unix_socket *self = unix_of(socket);
    SCOPED_LOCK(&self->binding);
    if (address->length == PATH_OFFSET && address->family == AF_UNIX)
        return bind_automatically(self);
    if (!is_valid(address) || self->name.length)
        return -EINVAL;
    return address->un.path[0] ? bind_path(self, address) : bind_abstract(self, address);
}

int unix_bind_for_credentials(struct socket *socket)
{
    struct unix_socket *self = unix_of(socket);
    return OPTION_OF(socket, SO_PASSCRED) && !self->binding.held ? bind_automatically(self) : 0;
}

void unix_unbind(struct unix_socket *self)
{
    if (self->owns_abstract_name)
        table_remove(&self->socket.network->abstract_names, &self->name_link);
    if (self->path.mount) {
        inode_original(path_inode(&self->path))->bound_socket = NULL;
        path_put(&self->path);
    }
}

static int find_path(const struct socket_address *address, struct socket **found)
{
    struct pathname name = pathname_make(task_current()->fs, path_of(address));
    SCOPED_PATH(path);
    TRY(path_resolve(&name, WALK_FOLLOW, &path));
    TRY(inode_permission(path_inode(&path), MAY_WRITE));
    *found = inode_original(path_inode(&path))->bound_socket;
    return 0;
}

int unix_find(struct socket *socket, const struct socket_address *address, struct socket **found)
{
    if (!is_valid(address))
        return -EINVAL;
    struct socket *other = NULL;
    if (address->un.path[0]) {
        TRY(find_path(address, &other));
    } else {
        struct unix_socket *named = find_abstract(socket, address);
        other = named ? &named->socket : NULL;
    }
    if (!other)
        return -ECONNREFUSED;
    if (other->type != socket->type)
        return -EPROTOTYPE;
    *found = socket_take(other);
    return 0;
}

int unix_name(struct socket *socket, struct socket_address *address)
{
    *address = unix_of(socket)->name;
    if (!address->length)
        *address = (struct socket_address){PATH_OFFSET, .family = AF_UNIX};
    return 0;
}

int unix_peer_name(struct socket *socket, struct socket_address *address, bool accepting)
{
    (void)accepting;
    if (host_stream_exists(socket)) {
        *address = unix_of(socket)->outside_peer;
        address->family = AF_UNIX;
        address->length = MAX(address->length, (size_t)PATH_OFFSET);
        return 0;
    }
    struct unix_socket *peer = unix_of(socket)->peer;
    return peer ? unix_name(&peer->socket, address) : -ENOTCONN;
}
