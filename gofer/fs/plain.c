/* 9P2000.L: sessions, names and attributes. */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

#include "gofer/fs/server.h"

enum {
    MESSAGE_BYTES_LEAST = 512,
    QID_DIRECTORY = 0x80,
    QID_SYMLINK = 0x02,
    GETATTR_BASIC = 0x7ff,
};

void write_qid(struct writer *writer, uint32_t mode, uint64_t inode)
{
    write_u8(writer, S_ISDIR(mode) ? QID_DIRECTORY : S_ISLNK(mode) ? QID_SYMLINK : 0);
    write_u32(writer, 0);
    write_u64(writer, inode);
}

static int reply_qid(struct request *request, struct fid *fid)
{
    struct ninep_stat stat;
    TRY(stat_at(fid->fd, "", &stat));
    write_qid(&request->reply, stat.mode, stat.inode);
    return 0;
}

static int serve_negotiate(struct request *request)
{
    uint32_t size = MIN(read_u32(&request->body), (uint32_t)NINEP_MESSAGE_BYTES);
    struct bytes asked = ninep_read_string(&request->body);
    TRY(request_parsed(request));
    if (size < MESSAGE_BYTES_LEAST)
        return -EINVAL;
    bool extended = bytes_equal_string(asked, NINEP_VERSION_EXTENDED);
    bool known = bytes_equal_string(bytes_up_to(asked, strlen(NINEP_VERSION)), NINEP_VERSION);
    if (known) {
        request->server->message_bytes = size;
        request->server->extended = extended;
    }
    const char *version = extended ? NINEP_VERSION_EXTENDED : known ? NINEP_VERSION : "unknown";
    write_u32(&request->reply, size);
    ninep_write_string(&request->reply, bytes_of_string(version));
    return 0;
}

/* Reads what follows the first fid of an auth or attach request, and gives the tree's name. */
static struct bytes read_tree_name(struct reader *body)
{
    ninep_read_string(body);
    struct bytes tree = ninep_read_string(body);
    read_u32(body);
    return tree;
}

/* Holding a channel is all the authority there is. ENOENT tells a client that none is needed. */
static int serve_auth(struct request *request)
{
    read_u32(&request->body);
    read_tree_name(&request->body);
    TRY(request_parsed(request));
    return -ENOENT;
}

static struct fid *find_export(const struct server *server, struct bytes tree)
{
    size_t index = 0;
    for (size_t at = 0; at < tree.length && !bytes_equal_string(tree, "/"); at++) {
        if (tree.data[at] < '0' || tree.data[at] > '9' || index >= server->export_count)
            return NULL;
        index = index * 10 + (size_t)(tree.data[at] - '0');
    }
    return index < server->export_count ? server->exports[index] : NULL;
}

static int serve_attach(struct request *request)
{
    uint32_t number = read_u32(&request->body);
    read_u32(&request->body);
    struct fid *export = find_export(request->server, read_tree_name(&request->body));
    TRY(request_parsed(request));
    if (!export)
        return -ENOENT;
    OWNED(fid) root = NULL;
    struct ninep_stat stat;
    TRY(fid_walk(export, "", &root, &stat));
    write_qid(&request->reply, stat.mode, stat.inode);
    return fids_add(&request->server->fids, number, root);
}

/* Requests are answered in order, so the one to be flushed already has been. */
static int serve_flush(struct request *request)
{
    read_u16(&request->body);
    return request_parsed(request);
}

/* ".." retraces the walk and never asks the host, so no rename can make it lead out of the tree. */
static int walk_one(struct fid *from, struct bytes component, struct fid **to,
                    struct ninep_stat *stat)
{
    bool up = bytes_equal_string(component, "..");
    if (up || bytes_equal_string(component, ".")) {
        struct fid *original = up && from->parent ? from->parent : from;
        TRY(fid_walk(original, "", to, stat));
        return fid_set_place(*to, original->parent, original->name);
    }
    struct name name;
    TRY(name_parse(component, &name));
    TRY(fid_walk(from, name.text, to, stat));
    return fid_set_place(*to, from, &name);
}

static int replace_fid(struct server *server, uint32_t number, struct fid *fid)
{
    OWNED(fid) replaced = fids_remove(&server->fids, number);
    return fids_add(&server->fids, number, fid);
}

static int serve_walk(struct request *request)
{
    struct fid *start = request_fid(request);
    uint32_t number = read_u32(&request->body);
    uint16_t count = read_u16(&request->body);
    struct bytes names[NINEP_WALK_NAMES] = {0};
    request->body.failed |= count > NINEP_WALK_NAMES;
    for (size_t index = 0; index < count && !request->body.failed; index++)
        names[index] = ninep_read_string(&request->body);
    TRY(request_parsed(request));

    OWNED(fid) reached = NULL;
    struct ninep_stat stat;
    TRY(walk_one(start, bytes_of_string("."), &reached, &stat));
    struct span count_field = write_reserve(&request->reply, sizeof(count));
    span_zero(count_field);
    for (uint16_t walked = 0; walked < count;) {
        OWNED(fid) from = MOVE(reached);
        int result =
            S_ISDIR(from->type) ? walk_one(from, names[walked], &reached, &stat) : -ENOTDIR;
        if (result < 0)
            return walked ? 0 : result;
        write_qid(&request->reply, stat.mode, stat.inode);
        walked++;
        span_copy(count_field, BYTES_OF(walked));
    }
    if (number == start->number)
        return replace_fid(request->server, number, reached);
    return fids_add(&request->server->fids, number, reached);
}

static int serve_clunk(struct request *request, bool remove)
{
    uint32_t number = read_u32(&request->body);
    TRY(request_parsed(request));
    OWNED(fid) fid = fids_remove(&request->server->fids, number);
    if (!fid)
        return -EBADF;
    if (!remove)
        return finish_staged_xattr(fid);
    if (!fid->parent)
        return -EBUSY;
    return FILE_CALL(SYS_unlinkat, fid->parent->fd, fid->name->text,
                     S_ISDIR(fid->type) ? AT_REMOVEDIR : 0);
}

static int serve_statfs(struct request *request)
{
    struct fid *fid = request_fid(request);
    TRY(request_parsed(request));
    struct statfs host = {0};
    TRY(FILE_CALL(SYS_fstatfs, fid->fd, &host));
    struct ninep_statfs usage = {
        .type = (uint32_t)host.f_type,
        .block_size = (uint32_t)host.f_bsize,
        .blocks = host.f_blocks,
        .blocks_free = host.f_bfree,
        .blocks_available = host.f_bavail,
        .files = host.f_files,
        .files_free = host.f_ffree,
        .name_length = (uint32_t)host.f_namelen,
    };
    write_bytes(&request->reply, BYTES_OF(usage));
    return 0;
}

static int serve_getattr(struct request *request)
{
    struct fid *fid = request_fid(request);
    read_u64(&request->body);
    TRY(request_parsed(request));
    struct ninep_stat stat;
    TRY(stat_at(fid->fd, "", &stat));
    uint32_t access[] = {stat.mode, stat.user, stat.group};
    uint64_t counts[] = {stat.links, stat.special_device, stat.size, stat.block_size, stat.blocks};
    struct ninep_time times[] = {stat.accessed, stat.modified, stat.changed, stat.born};
    uint64_t generation_and_version[2] = {0};
    write_u64(&request->reply, GETATTR_BASIC);
    write_qid(&request->reply, stat.mode, stat.inode);
    write_bytes(&request->reply, BYTES_OF(access));
    write_bytes(&request->reply, BYTES_OF(counts));
    write_bytes(&request->reply, BYTES_OF(times));
    write_bytes(&request->reply, BYTES_OF(generation_and_version));
    return 0;
}

static int serve_setattr(struct request *request)
{
    struct fid *fid = request_fid(request);
    struct ninep_change change;
    read_into(&request->body, SPAN_OF(change));
    TRY(request_parsed(request));
    return fid_change(&request->server->ownership, fid, &change);
}

static int serve_readlink(struct request *request)
{
    struct fid *fid = request_fid(request);
    TRY(request_parsed(request));
    if (!S_ISLNK(fid->type))
        return -EINVAL;
    char target[PATH_MAX];
    int length = TRY(read_link_at(fid->fd, "", SPAN_OF(target)));
    ninep_write_string(&request->reply, bytes_make(target, (size_t)length));
    return 0;
}

/* The fields between the name and the group, in each of the four requests that make a file. */
static void read_new_file(struct reader *body, uint8_t type, struct new_file *file)
{
    if (type == NINEP_SYMLINK) {
        file->target = ninep_read_string(body);
        file->mode = S_IFLNK;
    } else if (type == NINEP_MKNOD) {
        file->mode = read_u32(body);
        uint32_t major_number = read_u32(body);
        file->special_device = makedev(major_number, read_u32(body));
    } else {
        file->flags = type == NINEP_CREATE ? read_u32(body) : 0;
        file->mode = (read_u32(body) & ALLPERMS) | (type == NINEP_CREATE ? S_IFREG : S_IFDIR);
    }
}

static int serve_make(struct request *request, uint8_t type)
{
    struct fid *directory = request_fid(request);
    struct name name = request_name(request);
    struct new_file file = {.name = &name, .user = NINEP_NO_ID};
    read_new_file(&request->body, type, &file);
    file.group = read_u32(&request->body);
    TRY(request_parsed(request));

    OWNED(fid) made = NULL;
    AUTO_CLOSE int fd = -1;
    TRY(fid_make(&request->server->ownership, directory, &file, &made, &fd));
    TRY(reply_qid(request, made));
    if (type != NINEP_CREATE)
        return 0;
    write_u32(&request->reply, 0);
    made->open_fd = move_descriptor(&fd);
    TRY(fid_set_place(made, directory, &name));
    return replace_fid(request->server, directory->number, made);
}

static int serve_link(struct request *request)
{
    struct fid *directory = request_fid(request);
    struct fid *file = request_fid(request);
    struct name name = request_name(request);
    TRY(request_parsed(request));
    return fid_link(file, directory, &name);
}

static int serve_unlinkat(struct request *request)
{
    struct fid *directory = request_fid(request);
    struct name name = request_name(request);
    uint32_t flags = read_u32(&request->body);
    TRY(request_parsed(request));
    return FILE_CALL(SYS_unlinkat, directory->fd, name.text, flags);
}

static int serve_renameat(struct request *request)
{
    struct fid *from = request_fid(request);
    struct name old_name = request_name(request);
    struct fid *to = request_fid(request);
    struct name new_name = request_name(request);
    TRY(request_parsed(request));
    return FILE_CALL(SYS_renameat2, from->fd, old_name.text, to->fd, new_name.text, 0);
}

static int serve_rename(struct request *request)
{
    struct fid *fid = request_fid(request);
    struct fid *to = request_fid(request);
    struct name name = request_name(request);
    TRY(request_parsed(request));
    if (!fid->parent)
        return -EBUSY;
    OWNED(fid) moved = NULL;
    struct ninep_stat stat;
    TRY(fid_walk(fid, "", &moved, &stat));
    TRY(fid_set_place(moved, to, &name));
    TRY(FILE_CALL(SYS_renameat2, fid->parent->fd, fid->name->text, to->fd, name.text, 0));
    HOLD(&fid->lock);
    moved->open_fd = move_descriptor(&fid->open_fd);
    return replace_fid(request->server, fid->number, moved);
}

int serve_plain(struct request *request, uint8_t type)
{
    switch (type) {
    case NINEP_NEGOTIATE:
        return serve_negotiate(request);
    case NINEP_AUTH:
        return serve_auth(request);
    case NINEP_ATTACH:
        return serve_attach(request);
    case NINEP_FLUSH:
        return serve_flush(request);
    case NINEP_WALK:
        return serve_walk(request);
    case NINEP_CLUNK:
    case NINEP_REMOVE:
        return serve_clunk(request, type == NINEP_REMOVE);
    case NINEP_STATFS:
        return serve_statfs(request);
    case NINEP_GETATTR:
        return serve_getattr(request);
    case NINEP_SETATTR:
        return serve_setattr(request);
    case NINEP_READLINK:
        return serve_readlink(request);
    case NINEP_CREATE:
    case NINEP_MKDIR:
    case NINEP_MKNOD:
    case NINEP_SYMLINK:
        return serve_make(request, type);
    case NINEP_LINK:
        return serve_link(request);
    case NINEP_UNLINKAT:
        return serve_unlinkat(request);
    case NINEP_RENAMEAT:
        return serve_renameat(request);
    case NINEP_RENAME:
        return serve_rename(request);
    default:
        return serve_plain_contents(request, type);
    }
}
