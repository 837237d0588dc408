/* The extensions of abi/wire/ninep.h. */
#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "gofer/fs/server.h"

enum {
    RECORDS_BYTES = 32 * 1024,
    RECORD_BYTES_USUAL = 32,
    WATCHED_EVENTS = IN_CREATE | IN_DELETE | IN_MOVE | IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE |
                     IN_MOVE_SELF | IN_DELETE_SELF | IN_EXCL_UNLINK,
};

/* Whether every change passes through this host's kernel, and so raises an event. */
static bool reports_changes(int fd)
{
    static const uint32_t local_types[] = {
        EXT4_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
        TMPFS_MAGIC,      F2FS_SUPER_MAGIC,      SQUASHFS_MAGIC,  EROFS_SUPER_MAGIC_V1,
        RAMFS_MAGIC,      0x2fc12fc1 /* ZFS */,
    };
    struct statfs filesystem = {0};
    if (FILE_CALL(SYS_fstatfs, fd, &filesystem) < 0)
        return false;
    for (size_t index = 0; index < ARRAY_LENGTH(local_types); index++) {
        if ((uint32_t)filesystem.f_type == local_types[index])
            return true;
    }
    return false;
}

/* Zero if the file cannot be watched. */
static uint32_t add_watch(const struct server *server, int fd)
{
    if (server->events_fd < 0 || !reports_changes(fd))
        return 0;
    struct descriptor_path path = descriptor_path(fd);
    return (uint32_t)MAX(
        FILE_CALL(SYS_inotify_add_watch, server->events_fd, path.text, WATCHED_EVENTS), 0);
}

static int reply_stat(struct request *request, struct fid *fid)
{
    struct ninep_stat stat;
    TRY(stat_at(fid->fd, "", &stat));
    write_bytes(&request->reply, BYTES_OF(stat));
    return 0;
}

/* Writes nothing if it fails. */
static int write_node(struct writer *writer, int fd, const char *name,
                      const struct ninep_stat *stat, uint32_t watch)
{
    char target[PATH_MAX];
    int length = S_ISLNK(stat->mode) ? TRY(read_link_at(fd, name, SPAN_OF(target))) : 0;
    write_bytes(writer, BYTES_OF(*stat));
    write_u32(writer, watch);
    ninep_write_string(writer, bytes_make(target, (size_t)length));
    return 0;
}

static int open_directory(struct fid *fid)
{
    return FILE_CALL(SYS_openat, fid->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* A new directory's watch promises that it was still empty when the watch began. */
static uint32_t watch_new_directory(const struct server *server, struct fid *fid)
{
    const int dots_bytes = 48;
    uint8_t records[2 * NAME_MAX];
    uint32_t watch = add_watch(server, fid->fd);
    AUTO_CLOSE int fd = watch ? open_directory(fid) : -1;
    return FILE_CALL(SYS_getdents64, fd, records, sizeof(records)) == dots_bytes ? watch : 0;
}

static void donate_reader(struct request *request, struct fid *fid)
{
    int fd = S_ISREG(fid->type) ? fid_open(fid, O_RDONLY) : -1;
    if (fd >= 0)
        request_donate(request, fd);
}

static int keep_fid(struct request *request, uint32_t number, struct fid *fid)
{
    return number == NINEP_NO_FID ? 0 : fids_add(&request->server->fids, number, fid);
}

static int serve_events(struct request *request)
{
    TRY(request_parsed(request));
    int events_fd = TRY(request->server->events_fd);
    request_donate(request, TRY(FILE_CALL(SYS_fcntl, events_fd, F_DUPFD_CLOEXEC, 0)));
    return 0;
}

static int serve_unwatch(struct request *request)
{
    uint32_t watch = read_u32(&request->body);
    TRY(request_parsed(request));
    return FILE_CALL(SYS_inotify_rm_watch, request->server->events_fd, watch);
}

static int serve_lookup(struct request *request)
{
    struct fid *from = request_fid(request);
    uint32_t number = read_u32(&request->body);
    struct name name = request_name_or_none(request);
    uint32_t flags = read_u32(&request->body);
    TRY(request_parsed(request));
    OWNED(fid) found = NULL;
    struct ninep_stat stat;
    TRY(fid_walk(from, name.text, &found, &stat));
    bool watched = S_ISDIR(found->type) || (flags & NINEP_LOOKUP_WATCH);
    uint32_t watch = watched ? add_watch(request->server, found->fd) : 0;
    if (watch)
        TRY(stat_at(found->fd, "", &stat)); /* a change before the watch raised no event */
    TRY(write_node(&request->reply, found->fd, "", &stat, watch));
    if (flags & NINEP_LOOKUP_OPEN)
        donate_reader(request, found);
    return keep_fid(request, number, found);
}

/* A file that the client has seen before. */
struct known_file {
    uint32_t new_fid;
    struct name name;
    uint64_t device, inode;
};

static void read_known_file(struct request *request, struct known_file *file)
{
    file->new_fid = read_u32(&request->body);
    file->name = request_name(request);
    file->device = read_u64(&request->body);
    file->inode = read_u64(&request->body);
}

static int refind(struct fid *directory, const struct known_file *file, struct fid **found,
                  struct ninep_stat *stat)
{
    TRY(fid_walk(directory, file->name.text, found, stat));
    return stat->device == file->device && stat->inode == file->inode ? 0 : -ESTALE;
}

static int serve_refind(struct request *request)
{
    struct fid *directory = request_fid(request);
    struct known_file file;
    read_known_file(request, &file);
    TRY(request_parsed(request));
    OWNED(fid) found = NULL;
    struct ninep_stat stat;
    TRY(refind(directory, &file, &found, &stat));
    return keep_fid(request, file.new_fid, found);
}

static int open_known_file(struct request *request, struct fid *directory,
                           const struct known_file *file, struct ninep_stat *stat)
{
    OWNED(fid) found = NULL;
    TRY(refind(directory, file, &found, stat));
    AUTO_CLOSE int fd = TRY(S_ISREG(found->type) ? fid_open(found, O_RDONLY) : -EINVAL);
    TRY(keep_fid(request, file->new_fid, found));
    request_donate(request, move_descriptor(&fd));
    return 0;
}

static int serve_readers(struct request *request)
{
    struct fid *directory = request_fid(request);
    struct known_file files[NINEP_DONATIONS];
    size_t count = 0;
    while (request->body.rest.length && count < ARRAY_LENGTH(files))
        read_known_file(request, &files[count++]);
    TRY(request_parsed(request));
    for (size_t index = 0; index < count; index++) {
        struct ninep_stat stat;
        bool opened = open_known_file(request, directory, &files[index], &stat) == 0;
        write_u8(&request->reply, opened);
        if (opened)
            write_bytes(&request->reply, BYTES_OF(stat));
    }
    return 0;
}

/* A directory's descriptor would let its holder resolve names. */
static int serve_donate(struct request *request)
{
    struct fid *fid = request_fid(request);
    uint32_t flags = read_u32(&request->body);
    TRY(request_parsed(request));
    if (S_ISDIR(fid->type))
        return -EISDIR;
    request_donate(request, TRY(fid_open_for_client(&request->server->ownership, fid, flags)));
    return reply_stat(request, fid);
}

static int serve_make(struct request *request)
{
    struct fid *directory = request_fid(request);
    uint32_t number = read_u32(&request->body);
    struct name name = request_name_or_none(request);
    struct new_file file = {.name = name.text[0] ? &name : NULL};
    file.mode = read_u32(&request->body);
    file.flags = read_u32(&request->body);
    file.user = read_u32(&request->body);
    file.group = read_u32(&request->body);
    file.special_device = read_u64(&request->body);
    file.target = ninep_read_string(&request->body);
    TRY(request_parsed(request));

    OWNED(fid) made = NULL;
    int fd = -1;
    TRY(fid_make(&request->server->ownership, directory, &file, &made, &fd));
    if (fd >= 0)
        request_donate(request, fd);
    if (file.flags & NINEP_MAKE_READER)
        donate_reader(request, made);
    uint32_t watch = S_ISDIR(made->type) ? watch_new_directory(request->server, made) : 0;
    struct ninep_stat stat;
    TRY(stat_at(made->fd, "", &stat));
    TRY(write_node(&request->reply, made->fd, "", &stat, watch));
    TRY(reply_stat(request, directory));
    return keep_fid(request, number, made);
}

static int serve_link(struct request *request)
{
    struct fid *directory = request_fid(request);
    struct fid *file = request_fid(request);
    struct name name = request_name(request);
    TRY(request_parsed(request));
    TRY(fid_link(file, directory, &name));
    TRY(reply_stat(request, file));
    return reply_stat(request, directory);
}

static int serve_unlink(struct request *request)
{
    struct fid *directory = request_fid(request);
    struct name name = request_name(request);
    uint32_t flags = read_u32(&request->body);
    struct fid *file = request->body.rest.length ? request_fid(request) : NULL;
    TRY(request_parsed(request));
    TRY(FILE_CALL(SYS_unlinkat, directory->fd, name.text, flags));
    if (file)
        TRY(reply_stat(request, file));
    return reply_stat(request, directory);
}

static int serve_rename(struct request *request)
{
    struct fid *from = request_fid(request);
    struct name old_name = request_name(request);
    struct fid *to = request_fid(request);
    struct name new_name = request_name(request);
    uint32_t flags = read_u32(&request->body);
    TRY(request_parsed(request));
    if (flags & RENAME_WHITEOUT) /* it makes a file that nothing has paid for */
        return -EINVAL;
    TRY(FILE_CALL(SYS_renameat2, from->fd, old_name.text, to->fd, new_name.text, flags));
    TRY(reply_stat(request, from));
    return reply_stat(request, to);
}

static int serve_setattr(struct request *request)
{
    struct fid *fid = request_fid(request);
    struct ninep_change change;
    read_into(&request->body, SPAN_OF(change));
    TRY(request_parsed(request));
    TRY(fid_change(&request->server->ownership, fid, &change));
    return reply_stat(request, fid);
}

/* A directory's attributes would be of no use without a watch on it. */
static void write_entry(struct writer *writer, int directory, const struct host_entry *entry,
                        bool describe)
{
    const char *name = (const char *)entry->name.data;
    write_u64(writer, entry->inode);
    write_u8(writer, entry->type);
    ninep_write_string(writer, entry->name);
    struct span described_field = write_reserve(writer, 1);
    struct ninep_stat stat;
    uint8_t described = describe && entry->type != DT_DIR && stat_at(directory, name, &stat) == 0 &&
                        !S_ISDIR(stat.mode) && write_node(writer, directory, name, &stat, 0) == 0;
    span_copy(described_field, BYTES_OF(described));
}

struct page {
    uint64_t next;
    uint32_t count;
    bool end;
};

static int write_page(struct writer *writer, int fd, uint32_t most, struct page *page)
{
    uint8_t storage[RECORDS_BYTES];
    for (int length; (length = FILE_CALL(SYS_getdents64, fd, storage, sizeof(storage))) != 0;) {
        struct reader records = reader_make(bytes_make(storage, (size_t)TRY(length)));
        bool describe = page->count + (uint32_t)length / RECORD_BYTES_USUAL <= most;
        for (struct host_entry entry; host_entry_read(&records, &entry);) {
            if (!bytes_equal_string(entry.name, ".") && !bytes_equal_string(entry.name, "..")) {
                struct writer attempt = *writer;
                write_entry(&attempt, fd, &entry, describe);
                if (attempt.failed)
                    return 0;
                *writer = attempt;
                page->count++;
            }
            page->next = entry.next_offset;
        }
    }
    page->end = true;
    return 0;
}

/* The directory stays open between pages, since only then do some filesystems keep offsets. */
static int serve_list(struct request *request)
{
    struct fid *fid = request_fid(request);
    struct page page = {.next = read_u64(&request->body)};
    uint32_t most = read_u32(&request->body);
    TRY(request_parsed(request));
    HOLD(&fid->lock);
    AUTO_CLOSE int fd = move_descriptor(&fid->open_fd);
    bool at_start = fd < 0 && page.next == 0;
    if (fd < 0)
        fd = TRY(open_directory(fid));
    if (!at_start)
        TRY(HOST_SYSCALL(SYS_lseek, fd, page.next, SEEK_SET));
    struct writer header =
        writer_make(write_reserve(&request->reply, 1 + sizeof(page.next) + sizeof(page.count)));
    TRY(write_page(&request->reply, fd, most, &page));
    write_u8(&header, page.end);
    write_u64(&header, page.next);
    write_u32(&header, page.count);
    if (!page.end)
        fid->open_fd = move_descriptor(&fd);
    return 0;
}

static int serve_getxattr(struct request *request)
{
    struct fid *fid = request_fid(request);
    struct name name = request_xattr_name(request);
    TRY(request_parsed(request));
    struct span size_field = write_reserve(&request->reply, sizeof(uint32_t));
    struct span room = span_after(request->reply.buffer, request->reply.used);
    /* The host allocates as much as it is offered, and most values are short. */
    int size = fid_get_xattr(fid, &name, span_up_to(room, PATH_MAX));
    if (size == -ERANGE)
        size = fid_get_xattr(fid, &name, room);
    write_reserve(&request->reply, (size_t)TRY(size));
    span_copy(size_field, BYTES_OF(size));
    return 0;
}

static int serve_setxattr(struct request *request)
{
    struct fid *fid = request_fid(request);
    struct name name = request_xattr_name(request);
    uint32_t flags = read_u32(&request->body);
    struct bytes value = read_bytes(&request->body, read_u32(&request->body));
    TRY(request_parsed(request));
    return fid_set_xattr(fid, &name, value, (int)flags);
}

static int serve_removexattr(struct request *request)
{
    struct fid *fid = request_fid(request);
    struct name name = request_xattr_name(request);
    TRY(request_parsed(request));
    return fid_remove_xattr(fid, &name);
}

static int serve_sync(struct request *request)
{
    struct fid *fid = request_fid(request);
    TRY(request_parsed(request));
    AUTO_CLOSE int fd = TRY(fid_open(fid, O_RDONLY));
    return FILE_CALL(SYS_syncfs, fd);
}

/* Only reopening lowers a memfd's rights, and the Sentry cannot open anything. */
static int serve_memory(struct request *request)
{
    TRY(request_parsed(request));
    int fd = TRY(host_memory_file("guest", 0));
    request_donate(request, fd);
    request_donate(request, TRY(fid_open(&(struct fid){.fd = fd, .type = S_IFREG}, O_RDONLY)));
    return 0;
}

int serve_extended(struct request *request, uint8_t type)
{
    switch (type) {
    case NINEP_X_EVENTS:
        return serve_events(request);
    case NINEP_X_UNWATCH:
        return serve_unwatch(request);
    case NINEP_X_LOOKUP:
        return serve_lookup(request);
    case NINEP_X_REFIND:
        return serve_refind(request);
    case NINEP_X_READERS:
        return serve_readers(request);
    case NINEP_X_DONATE:
        return serve_donate(request);
    case NINEP_X_MAKE:
        return serve_make(request);
    case NINEP_X_LINK:
        return serve_link(request);
    case NINEP_X_UNLINK:
        return serve_unlink(request);
    case NINEP_X_RENAME:
        return serve_rename(request);
    case NINEP_X_SETATTR:
        return serve_setattr(request);
    case NINEP_X_LIST:
        return serve_list(request);
    case NINEP_X_GETXATTR:
        return serve_getxattr(request);
    case NINEP_X_SETXATTR:
        return serve_setxattr(request);
    case NINEP_X_REMOVEXATTR:
        return serve_removexattr(request);
    case NINEP_X_SYNC:
        return serve_sync(request);
    case NINEP_X_MEMORY:
        return serve_memory(request);
    case NINEP_X_RESIDENCE:
        return serve_residence(request);
    case NINEP_X_PRESENT:
        return serve_present(request);
    case NINEP_X_OWN_PAGES:
        return serve_own_pages(request);
    case NINEP_X_ALLOWANCE:
        return serve_allowance(request);
    default:
        request->malformed = true;
        return -EPROTO;
    }
}
