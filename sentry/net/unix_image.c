/* Unix sockets in a checkpoint. */
#include "sentry/net/host_stream.h"
#include "sentry/net/socket_image.h"
#include "sentry/net/stream.h"
#include "sentry/net/unix.h"
#include "sentry/vfs/inode_image.h"

/* A path that fills sun_path has its terminator after that. */
static int visit_name(struct image *image, struct socket_address *name)
{
    TRY(socket_address_visit(image, name, sizeof(name->un) + 1));
    return image_require(image, !name->length || name->family == AF_UNIX, "name of a socket");
}

static int visit_file(struct image *image, struct unix_socket *self)
{
    if (!image->loading)
        return path_visit(image, &self->path);
    SCOPED_PATH(path);
    TRY(path_visit(image, &path));
    if (!path.mount)
        return 0;
    TRY(image_require(image, S_ISSOCK(path_inode(&path)->attributes.mode), "file of a socket"));
    return path_check(image, &path, unix_occupy_file(self, &path));
}

/* The host's processes reach it by a file that only a new bind can make. */
static int visit_file_on_host(struct image *image, struct unix_socket *self)
{
    SCOPED_PATH(folder);
    struct entry_name name = {0};
    struct creation creation = {0};
    if (!image->loading) {
        const struct attributes *saved = &path_inode(&self->path)->attributes;
        folder = path_take(&(struct path){self->path.mount, self->path.dentry->parent});
        name.bytes = self->path.dentry->name;
        creation = (struct creation){
            .mode = saved->mode & ACCESSPERMS, .user = saved->user, .group = saved->group};
    }
    TRY(entry_name_visit(image, &name));
    TRY(path_visit(image, &folder));
    VISIT_WITHIN(image, creation.mode, 0, ACCESSPERMS);
    VISIT(image, creation.user);
    VISIT(image, creation.group);
    TRY(image_require(image, folder.mount && inode_is_directory(path_inode(&folder)), "folder"));
    if (!image->loading)
        return 0;
    char last[LINUX_NAME_MAX + 1];
    span_copy_string(SPAN_OF(last), name.bytes);
    SCOPED_PATH(created);
    SCOPED_TEXT(place);
    path_describe(&folder, NULL, &place);
    struct pathname file = {image->root, folder, last, 0};
    int result = image_may_create(image, &folder, &creation)
                     ? unix_create_again(&self->socket, &file, &creation, &created)
                     : -EACCES;
    return image_check(image, result ?: unix_occupy_file(self, &created),
                       "cannot bind the socket %.600s/%s again", place.data ?: "", last);
}

static bool has_file_on_host(struct image *image, const struct unix_socket *self)
{
    const struct socket *socket = &self->socket;
    struct path root = image_root_path(image);
    return self->path.mount && outside_exists(&socket->outside) && !host_stream_exists(socket) &&
           self->path.dentry != self->path.mount->root &&
           path_is_reachable(image, &self->path, &root);
}

static int visit_binding(struct image *image, struct unix_socket *self)
{
    bool is_abstract = self->owns_abstract_name;
    if (VISIT(image, is_abstract))
        return image_require(image, !image->loading || unix_occupy_name(self) == 0,
                             "abstract name");
    bool is_on_host = has_file_on_host(image, self);
    return VISIT(image, is_on_host) ? visit_file_on_host(image, self) : visit_file(image, self);
}

static int listen_again(struct image *image, void *object)
{
    struct unix_socket *self = object;
    return self->path.mount ? path_check(image, &self->path, outside_listen(&self->socket)) : 0;
}

int unix_visit(struct image *image, struct socket *socket)
{
    struct unix_socket *self = unix_of(socket);
    TRY(visit_name(image, &self->name));
    if (socket_is_closed(socket))
        return 0;
    TRY(visit_binding(image, self));
    VISIT(image, self->wants_room);
    bool listens = socket->state == TCP_LISTEN;
    if (!VISIT(image, listens))
        return socket->type == SOCK_STREAM ? stream_visit(image, socket) : image->error;
    TRY(image_require(image, socket->ops->listen && socket->peer_identity.credentials, "listener"));
    socket->state = TCP_LISTEN;
    return image->loading ? image_defer_to_end(image, listen_again, self) : 0;
}

/* The host's end comes back as a socket that has closed with data unread. */
static int visit_peer_outside(struct image *image, struct unix_socket *self)
{
    struct socket *socket = &self->socket;
    TRY(visit_name(image, &self->outside_peer));
    if (!image->loading)
        return 0;
    TRY(image_require(image, socket->type == SOCK_STREAM && !socket->incoming, "connection"));
    TRY(stream_connect_to_nobody(socket));
    struct socket *peer = NULL;
    TRY(unix_create(socket->network, SOCK_STREAM, 0, &peer));
    unix_of(peer)->name = self->outside_peer;
    unix_set_peer(self, unix_of(peer));
    socket_close(peer);
    socket->shutdown = SHUT_BOTH;
    socket->error = ECONNRESET;
    return socket_announce_reset(image, socket);
}

static bool could_be_peer(const struct socket *peer, const struct socket *socket)
{
    if (peer && peer->ops != socket->ops)
        return false;
    return socket->type != SOCK_STREAM || !peer == !socket->incoming;
}

int unix_visit_links(struct image *image, struct socket *socket)
{
    struct unix_socket *self = unix_of(socket);
    if (socket->state == TCP_LISTEN)
        return 0;
    bool leads_outside = host_stream_exists(socket);
    if (VISIT(image, leads_outside))
        return visit_peer_outside(image, self);
    struct socket *peer = self->peer ? &self->peer->socket : NULL;
    TRY(socket_visit_borrowed(image, &peer));
    TRY(image_require(image, could_be_peer(peer, socket), "peer"));
    if (image->loading && peer)
        unix_set_peer(self, unix_of(peer));
    if (socket->type == SOCK_STREAM)
        return stream_visit_links(image, socket);
    bool awaits_room = list_is_linked(&self->relay.link);
    if (VISIT(image, awaits_room) && peer)
        unix_watch_peer(self);
    return datagram_queue_visit(image, socket, &self->queue);
}
