/*
 * Unix sockets in bind mounts. The Gofer's root holds each such mount under its export's number,
 * where no symlink is followed. Its filter lets it open nothing there: only bind and connect.
 */
#include <fcntl.h>
#include <limits.h>
#include <linux/mount.h>
#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "abi/wire/ninep.h"
#include "gofer/net/broker.h"
#include "platform/base/text.h"
#include "platform/host/jail.h"

enum { NUMBER_BYTES = 16 };

/* A source that has gone or been replaced is left out, and its sockets are then not found. */
static int attach_mount(const struct socket_mount *mount, int root)
{
    char name[NUMBER_BYTES];
    (void)snprintf(name, sizeof(name), "%u", mount->export);
    int tree =
        NETWORK_CALL(SYS_open_tree, AT_FDCWD, mount->source,
                     OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | (mount->recursive ? AT_RECURSIVE : 0));
    if (tree < 0)
        return 0;
    struct stat source = {0};
    struct mount_attr inert = {.attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV |
                                           MOUNT_ATTR_NOEXEC | MOUNT_ATTR_NOSYMFOLLOW |
                                           (mount->read_only ? MOUNT_ATTR_RDONLY : 0)};
    int result = NETWORK_CALL(SYS_fstat, tree, &source);
    if (result == 0 && source.st_dev == mount->device && source.st_ino == mount->inode &&
        NETWORK_CALL(SYS_mount_setattr, tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &inert,
                     sizeof(inert)) == 0) {
        result = mount->is_folder ? NETWORK_CALL(SYS_mkdirat, root, name, 0555)
                                  : NETWORK_CALL(SYS_mknodat, root, name, S_IFREG, 0);
        result =
            result ?: NETWORK_CALL(SYS_move_mount, tree, "", root, name, MOVE_MOUNT_F_EMPTY_PATH);
    }
    host_close(tree);
    return result;
}

int host_sockets_enter_root(const struct network_gofer_config *config)
{
    TRY(NETWORK_CALL(SYS_unshare, CLONE_NEWNS));
    if (!config->mount_count)
        return jail_empty_root();
    const unsigned long inert = MS_NOSUID | MS_NODEV | MS_NOEXEC;
    TRY(NETWORK_CALL(SYS_mount, NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
    TRY(NETWORK_CALL(SYS_mount, "mounts", "/proc", "tmpfs", inert, "size=4k,mode=755"));
    int root = TRY(NETWORK_CALL(SYS_open, "/proc", O_PATH | O_CLOEXEC));
    for (size_t index = 0; index < config->mount_count; index++)
        TRY(attach_mount(&config->mounts[index], root));
    host_close(root);
    TRY(jail_pivot_root("/proc"));
    return NETWORK_CALL(SYS_mount, NULL, "/", NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | inert, NULL);
}

/* Nothing at all, or names that each follow one slash, none of them "." or "..". */
static bool is_clean(struct bytes path)
{
    if (path.length >= PATH_MAX || bytes_find(path, 0) < path.length)
        return false;
    while (path.length) {
        struct bytes rest = bytes_after(path, 1);
        struct bytes name = bytes_up_to(rest, bytes_find(rest, '/'));
        if (path.data[0] != '/' || !name.length || bytes_equal_string(name, ".") ||
            bytes_equal_string(name, ".."))
            return false;
        path = bytes_after(rest, name.length);
    }
    return true;
}

static int create_at(struct broker *broker, const struct request *request, struct held **held)
{
    const struct network_gofer_config *config = broker->config;
    if (!is_clean(request->payload))
        return -EPROTO;
    TRY(held_create(broker, request, held));
    for (size_t index = 0; index < config->mount_count; index++) {
        if (config->mounts[index].export == request->message.export)
            (*held)->mount = &config->mounts[index];
    }
    (*held)->path = heap_string(request->payload);
    if (!(*held)->mount)
        return -ECONNREFUSED;
    return (*held)->path ? 0 : -ENOMEM;
}

static void join(struct text *joined, const char *base, const char *path)
{
    size_t length = strlen(base);
    while (length && base[length - 1] == '/')
        length--;
    text_printf(joined, "%.*s%s", (int)length, base, path);
}

static bool is_under_any(const struct held *held, const char *const *places)
{
    SCOPED_TEXT(path);
    join(&path, held->mount->destination, held->path);
    for (; places && *places; places++) {
        size_t length = strlen(*places);
        if (path.failed || (strncmp(path.data, *places, length) == 0 &&
                            (!path.data[length] || path.data[length] == '/')))
            return true;
    }
    return false;
}

/* Calls bind or connect from the socket's folder, since an address is too short for some paths. */
static int call_at(const struct held *held, int call)
{
    SCOPED_TEXT(path);
    text_printf(&path, "/%u%s", held->mount->export, held->path);
    if (path.failed)
        return -ENOMEM;
    char *name = strrchr(path.data, '/') + 1;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!span_copy_string(SPAN_OF(address.sun_path), bytes_of_string(name)))
        return -ENAMETOOLONG;
    *name = '\0';
    TRY(NETWORK_CALL(SYS_chdir, path.data));
    int result = NETWORK_CALL(call, held->source.fd, &address, sizeof(address));
    NETWORK_CALL(SYS_chdir, "/");
    return result;
}

/* Here each mount stands alone, with nothing over it. */
static bool is_hidden(const struct held *held)
{
    return is_under_any(held, held->mount->covers) ||
           is_under_any(held, held->broker->config->masked_paths);
}

static bool is_writable(const struct held *held)
{
    return !held->mount->read_only && !is_hidden(held) &&
           !is_under_any(held, held->broker->config->read_only_paths);
}

/* A socket that itself listens cannot connect, but first learns whether it would be refused. */
int host_sockets_probe(struct broker *broker, const struct request *request)
{
    OWNED(held) held = NULL;
    TRY(create_at(broker, request, &held));
    if (!is_writable(held))
        return -EROFS;
    sa_family_t any_name = AF_UNIX;
    TRY(NETWORK_CALL(SYS_bind, held->source.fd, &any_name, sizeof(any_name)));
    TRY(NETWORK_CALL(SYS_listen, held->source.fd, 0));
    int result = call_at(held, SYS_connect);
    if (result == -EINVAL || result == -EAGAIN || result == -EPROTOTYPE)
        return -EADDRINUSE;
    return result == -ECONNREFUSED ? 0 : result;
}

int host_sockets_bind(struct broker *broker, const struct request *request)
{
    OWNED(held) held = NULL;
    TRY(create_at(broker, request, &held));
    if (!is_writable(held))
        return -EROFS;
    uint64_t quota = broker->config->write_quota;
    if (quota && broker->socket_files_made == quota / NINEP_QUOTA_BLOCK)
        return -EDQUOT;
    TRY(NETWORK_CALL(SYS_fchmod, held->source.fd, request->message.number & ACCESSPERMS));
    TRY(call_at(held, SYS_bind));
    broker->socket_files_made++;
    MOVE(held)->state = HELD_BOUND;
    return 0;
}

static bool is_admitted(struct held *held)
{
    SCOPED_TEXT(inside);
    join(&inside, held->mount->destination, held->path);
    return !inside.failed && guard_admit_host_socket(held->broker->guard, &held->flow, inside.data);
}

bool host_sockets_still_allow(struct held *held)
{
    return !held->mount || is_admitted(held);
}

/*
 * Where a guest can rename, it could give any socket a name that the policy lists. So the name that
 * the server bound must end as the path does, as far as both go.
 */
static bool has_own_name(const struct held *held)
{
    if (!held->mount->is_folder || held->mount->read_only)
        return true;
    struct {
        struct sockaddr_un address;
        char terminator;
    } peer = {0};
    socklen_t length = sizeof(peer.address);
    NETWORK_CALL(SYS_getpeername, held->source.fd, &peer.address, &length);
    const char *bound = peer.address.sun_path;
    bound += strncmp(bound, "./", 2) == 0 ? 2 : 0;
    size_t bound_length = strlen(bound);
    size_t path_length = strlen(held->path);
    if (bound_length >= path_length)
        return strcmp(&bound[bound_length - path_length], held->path) == 0;
    const char *tail = &held->path[path_length - bound_length];
    return bound_length && strcmp(tail, bound) == 0 && (*bound == '/' || tail[-1] == '/');
}

int host_sockets_connect(struct broker *broker, const struct request *request)
{
    OWNED(held) held = NULL;
    TRY(create_at(broker, request, &held));
    if (is_hidden(held) || !is_admitted(held))
        return -ECONNREFUSED;
    TRY(call_at(held, SYS_connect));
    if (!has_own_name(held))
        return -ECONNREFUSED;
    stream_donate(MOVE(held), &(struct network_message){.type = NETWORK_CONNECTED,
                                                        .socket = request->message.socket,
                                                        .number = NETWORK_NOT_TCP});
    return 0;
}
