/* Unix stream sockets in bind mounts, where the other end can be a process of the host's. */
#include <limits.h>

#include "sentry/fs/gofer/gofer.h"
#include "sentry/kernel/task.h"
#include "sentry/net/host_stream.h"
#include "sentry/net/unix.h"
#include "sentry/vfs/create.h"
#include "sentry/vfs/names.h"
#include "sentry/vfs/walk.h"

static void accept_outsider(struct socket *listener, struct notice *notice)
{
    listener->outside.owed++;
    struct unix_socket *child = NEW(struct unix_socket);
    if (child) {
        socket_init_child(&child->socket, listener);
        child->name = unix_of(listener)->name;
        outside_open(&child->socket, notice->message.accepted, listener->outside.heard);
        if (host_stream_start(&child->socket, notice) < 0)
            socket_close(&child->socket);
        else
            socket_offer(listener, &child->socket);
    }
    outside_offer_room(listener);
}

static void hear(struct socket *socket, struct notice *notice)
{
    if (notice->message.type == NETWORK_ACCEPTED)
        accept_outsider(socket, notice);
    else if (notice->message.type == NETWORK_CONNECTED && socket->state == TCP_CLOSE)
        host_stream_start(socket, notice);
}

/* The Gofer is given names, and one that was deleted may lead to what a mount hides. */
static bool has_its_names(const struct dentry *dentry)
{
    while (dentry->parent && dentry->hashed)
        dentry = dentry->parent;
    return !dentry->parent;
}

/* The bind mount that the path is in, or zero if the socket cannot meet the host there. */
static uint32_t export_of(const struct socket *socket, const struct path *path)
{
    return socket->type == SOCK_STREAM && socket->network->uplink &&
                   path->mount->root == path->dentry->filesystem->root &&
                   has_its_names(path->dentry)
               ? gofer_export_number(socket->network->files, path->dentry->filesystem)
               : 0;
}

/* Asks about `path`, or about `name` in it. */
static int ask(struct socket *socket, enum network_type type, const struct path *path,
               const char *name, uint32_t mode)
{
    SCOPED_TEXT(text);
    path_append_names(path, &(struct path){path->mount, path->dentry->filesystem->root}, &text);
    if (text.length == 1)
        text.length = 0;
    if (name)
        text_printf(&text, "/%s", name);
    if (text.failed || text.length >= PATH_MAX)
        return text.failed ? -ENOMEM : -ENAMETOOLONG;
    outside_open(socket, 0, hear);
    struct network_message request = outside_message(socket, type);
    request.export = export_of(socket, path);
    request.number = mode;
    int result = uplink_call(socket->network, request, text_bytes(&text), NULL, NULL);
    if (result == 0 && type == NETWORK_UNIX_CONNECT && !host_stream_exists(socket))
        result = -ECONNREFUSED;
    if (result < 0)
        outside_close(socket, true);
    return result;
}

static int bind_in(struct socket *socket, const struct path *folder, const char *name,
                   uint32_t mode)
{
    TRY(gofer_pay_for_name(folder->dentry->filesystem));
    return ask(socket, NETWORK_UNIX_BIND, folder, name, mode);
}

/* Finds the file that has just been made in `name->start`, and gives it its owner. */
static int find_created(const struct pathname *name, const struct creation *creation,
                        struct path *created)
{
    TRY(path_resolve(name, 0, created));
    struct inode *inode = path_inode(created);
    if (!S_ISSOCK(inode->attributes.mode) || inode->filesystem != name->start.dentry->filesystem)
        return -EADDRINUSE;
    return inode->ops->change(inode,
                              &(struct attribute_change){.fields = CHANGE_USER | CHANGE_GROUP,
                                                         .user = creation->user,
                                                         .group = creation->group});
}

int unix_create_outside(struct socket *socket, const char *text, struct path *created)
{
    struct fs_context *fs = task_current()->fs;
    const char *slash = strrchr(text, '/');
    const char *last = slash ? slash + 1 : text;
    char folder[LINUX_SOCKET_ADDRESS_MAX];
    span_copy_string(SPAN_OF(folder), bytes_make(text, (size_t)(last - text)));
    struct pathname name = pathname_make(fs, slash ? folder : ".");
    SCOPED_PATH(parent);
    if (!socket->network->uplink || socket->state != TCP_CLOSE || !*last ||
        strcmp(last, ".") == 0 || strcmp(last, "..") == 0 ||
        path_resolve(&name, WALK_FOLLOW | WALK_DIRECTORY, &parent) < 0 ||
        !export_of(socket, &parent) || path_permission(&parent, MAY_WRITE | MAY_EXECUTE) < 0)
        return 0;
    struct creation creation =
        creation_make(path_inode(&parent), socket->file->inode->attributes.mode, fs->umask);
    if (bind_in(socket, &parent, last, creation.mode) < 0)
        return 0;
    TRY(find_created(&(struct pathname){fs, parent, last, 0}, &creation, created));
    return 1;
}

static int remove_stale(struct socket *socket, const struct pathname *name)
{
    SCOPED_PATH(stale);
    int result = path_resolve(name, 0, &stale);
    if (result < 0)
        return result == -ENOENT ? 0 : result;
    if (!S_ISSOCK(path_inode(&stale)->attributes.mode))
        return -EADDRINUSE;
    TRY(ask(socket, NETWORK_UNIX_PROBE, &name->start, name->text, 0));
    outside_close(socket, false);
    return name_unlink(name);
}

int unix_create_again(struct socket *socket, const struct pathname *name,
                      const struct creation *creation, struct path *created)
{
    if (export_of(socket, &name->start)) {
        TRY(path_check_writable(&name->start));
        TRY(remove_stale(socket, name));
        TRY(bind_in(socket, &name->start, name->text, creation->mode));
        return find_created(name, creation, created);
    }
    /* With no Gofer to bind it, the file only leads the guest's own processes to the socket. */
    int result = name_create(name, S_IFSOCK | creation->mode, 0, NULL);
    if (result == 0) {
        TRY(find_created(name, creation, created));
        struct inode *inode = path_inode(created);
        return inode->ops->change(inode,
                                  &(struct attribute_change){CHANGE_MODE, .mode = creation->mode});
    }
    TRY(result == -EEXIST ? path_resolve(name, 0, created) : result);
    return S_ISSOCK(path_inode(created)->attributes.mode) ? 0 : -EADDRINUSE;
}

int unix_connect_outside(struct socket *socket, const struct socket_address *address)
{
    struct unix_socket *self = unix_of(socket);
    if (!address->un.path[0])
        return -ECONNREFUSED;
    struct pathname name =
        pathname_make(task_current()->fs, (const char *)unix_name_bytes(address).data);
    SCOPED_PATH(path);
    TRY(path_resolve(&name, WALK_FOLLOW, &path));
    TRY(inode_permission(path_inode(&path), MAY_WRITE));
    if (!export_of(socket, &path) || !S_ISSOCK(path_inode(&path)->attributes.mode))
        return -ECONNREFUSED;
    SCOPED_LOCK(&self->binding);
    if (socket->state != TCP_CLOSE)
        return socket->state == TCP_ESTABLISHED ? -EISCONN : -EINVAL;
    outside_close(socket, false);
    self->outside_peer = *address;
    return ask(socket, NETWORK_UNIX_CONNECT, &path, NULL, 0);
}
