/* 9P2000.L: what is in files, directories and extended attributes, and locks. */
#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "gofer/fs/server.h"

enum { RECORDS_BYTES = 16 * 1024, LOCK_GRANTED = 0, LOCK_BLOCKED = 1 };

static int serve_open(struct request *request)
{
    struct fid *fid = request_fid(request);
    uint32_t flags = read_u32(&request->body);
    TRY(request_parsed(request));
    HOLD(&fid->lock);
    if (fid->open_fd >= 0)
        return -EINVAL;
    struct ninep_stat stat;
    TRY(stat_at(fid->fd, "", &stat));
    fid->open_fd = TRY(fid_open_for_client(&request->server->ownership, fid, flags));
    write_qid(&request->reply, stat.mode, stat.inode);
    write_u32(&request->reply, 0);
    return 0;
}

static int64_t read_contents(struct fid *fid, uint64_t offset, struct span to)
{
    if (!fid->xattr)
        return host_read(fid->open_fd, to, (int64_t)offset, 0);
    struct bytes value = bytes_make(fid->xattr->value, fid->xattr->filled);
    return (int64_t)span_copy(to, bytes_after(value, MIN(offset, value.length)));
}

static int64_t read_directory(struct fid *fid, uint64_t offset, struct span to)
{
    uint8_t storage[RECORDS_BYTES];
    TRY(HOST_SYSCALL(SYS_lseek, fid->open_fd, offset, SEEK_SET));
    int length = TRY(FILE_CALL(SYS_getdents64, fid->open_fd, storage, sizeof(storage)));
    struct reader records = reader_make(bytes_make(storage, (size_t)length));
    struct writer entries = writer_make(to);
    size_t whole = 0;
    for (struct host_entry entry; host_entry_read(&records, &entry); whole = entries.used) {
        write_qid(&entries, DTTOIF(entry.type), entry.inode);
        write_u64(&entries, entry.next_offset);
        write_u8(&entries, entry.type);
        ninep_write_string(&entries, entry.name);
        if (entries.failed)
            return whole ? (int64_t)whole : -EINVAL;
    }
    return (int64_t)whole;
}

static int serve_read(struct request *request, bool directory)
{
    struct fid *fid = request_fid(request);
    uint64_t offset = read_u64(&request->body);
    uint32_t count = read_u32(&request->body);
    TRY(request_parsed(request));
    struct span count_field = write_reserve(&request->reply, sizeof(count));
    struct span to = span_up_to(span_after(request->reply.buffer, request->reply.used), count);
    HOLD(&fid->lock);
    count =
        (uint32_t)TRY(directory ? read_directory(fid, offset, to) : read_contents(fid, offset, to));
    span_copy(count_field, BYTES_OF(count));
    write_reserve(&request->reply, count);
    return 0;
}

static int64_t stage_value(struct staged_xattr *xattr, uint64_t offset, struct bytes data)
{
    if (!xattr->outgoing)
        return -EBADF;
    if (offset != xattr->filled || data.length > xattr->size - xattr->filled)
        return -EINVAL;
    xattr->filled += span_copy(span_after(span_make(xattr->value, xattr->size), offset), data);
    return (int64_t)data.length;
}

static int serve_write(struct request *request)
{
    struct fid *fid = request_fid(request);
    uint64_t offset = read_u64(&request->body);
    struct bytes data = read_bytes(&request->body, read_u32(&request->body));
    TRY(request_parsed(request));
    HOLD(&fid->lock);
    int64_t written = TRY(fid->xattr ? stage_value(fid->xattr, offset, data)
                                     : host_write(fid->open_fd, data, (int64_t)offset, 0));
    write_u32(&request->reply, (uint32_t)written);
    return 0;
}

/* The fid need not be open. Older clients leave out the last field. */
static int serve_fsync(struct request *request)
{
    struct fid *fid = request_fid(request);
    bool data_only = request->body.rest.length && read_u32(&request->body);
    TRY(request_parsed(request));
    AUTO_CLOSE int fd = TRY(fid_open(fid, O_RDONLY));
    return FILE_CALL(data_only ? SYS_fdatasync : SYS_fsync, fd);
}

/* A lock belongs to its fid. The protocol numbers the kinds as Linux does. */
static int serve_lock(struct request *request, bool only_test)
{
    struct fid *fid = request_fid(request);
    struct flock lock = {.l_type = read_u8(&request->body)};
    if (!only_test)
        read_u32(&request->body);
    lock.l_start = (off_t)read_u64(&request->body);
    lock.l_len = (off_t)read_u64(&request->body);
    uint32_t process = read_u32(&request->body);
    ninep_read_string(&request->body);
    TRY(request_parsed(request));
    HOLD(&fid->lock);
    int result = FILE_CALL(SYS_fcntl, fid->open_fd, only_test ? F_OFD_GETLK : F_OFD_SETLK, &lock);
    if (!only_test) {
        write_u8(&request->reply, result == -EAGAIN ? LOCK_BLOCKED : LOCK_GRANTED);
        return result == -EAGAIN ? 0 : result;
    }
    write_u8(&request->reply, (uint8_t)lock.l_type);
    write_u64(&request->reply, (uint64_t)lock.l_start);
    write_u64(&request->reply, (uint64_t)lock.l_len);
    write_u32(&request->reply, lock.l_type == F_UNLCK ? process : 0);
    ninep_write_string(&request->reply, (struct bytes){0});
    return result;
}

static int stage_xattr(struct fid *fid, uint64_t size)
{
    if (size > XATTR_SIZE_MAX)
        return -E2BIG;
    if (fid->xattr)
        return -EINVAL;
    fid->xattr = calloc(1, sizeof(*fid->xattr) + size);
    if (!fid->xattr)
        return -ENOMEM;
    fid->xattr->size = size;
    return 0;
}

static int serve_xattrwalk(struct request *request)
{
    struct fid *fid = request_fid(request);
    uint32_t number = read_u32(&request->body);
    struct name name = request_xattr_name(request);
    TRY(request_parsed(request));
    OWNED(fid) reading = NULL;
    struct ninep_stat stat;
    TRY(fid_walk(fid, "", &reading, &stat));
    size_t size = (size_t)TRY(fid_get_xattr(fid, &name, (struct span){0}));
    TRY(stage_xattr(reading, size));
    int filled = TRY(fid_get_xattr(fid, &name, span_make(reading->xattr->value, size)));
    reading->xattr->filled = MIN((size_t)filled, size);
    write_u64(&request->reply, reading->xattr->filled);
    return fids_add(&request->server->fids, number, reading);
}

static int serve_xattrcreate(struct request *request)
{
    struct fid *fid = request_fid(request);
    struct name name = request_xattr_name(request);
    uint64_t size = read_u64(&request->body);
    uint32_t flags = read_u32(&request->body);
    TRY(request_parsed(request));
    HOLD(&fid->lock);
    TRY(stage_xattr(fid, size));
    fid->xattr->name = name;
    fid->xattr->flags = (int)flags;
    fid->xattr->outgoing = true;
    return 0;
}

int finish_staged_xattr(struct fid *fid)
{
    HOLD(&fid->lock);
    const struct staged_xattr *xattr = fid->xattr;
    if (!xattr || !xattr->outgoing)
        return 0;
    if (xattr->filled != xattr->size)
        return -EINVAL;
    if (xattr->size == 0)
        return fid_remove_xattr(fid, &xattr->name);
    return fid_set_xattr(fid, &xattr->name, bytes_make(xattr->value, xattr->size), xattr->flags);
}

int serve_plain_contents(struct request *request, uint8_t type)
{
    switch (type) {
    case NINEP_OPEN:
        return serve_open(request);
    case NINEP_READ:
    case NINEP_READDIR:
        return serve_read(request, type == NINEP_READDIR);
    case NINEP_WRITE:
        return serve_write(request);
    case NINEP_FSYNC:
        return serve_fsync(request);
    case NINEP_LOCK:
    case NINEP_GETLOCK:
        return serve_lock(request, type == NINEP_GETLOCK);
    case NINEP_XATTRWALK:
        return serve_xattrwalk(request);
    case NINEP_XATTRCREATE:
        return serve_xattrcreate(request);
    default:
        request->malformed = true;
        return -EPROTO;
    }
}
