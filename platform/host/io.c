#include "platform/host/io.h"

#include <sys/mman.h>
#include <sys/uio.h>

#include "platform/base/heap.h"
#include "platform/base/syscall.h"

int64_t host_read(int fd, struct span to, int64_t offset, int flags)
{
    struct iovec vector = {to.data, to.length};
    return HOST_SYSCALL(SYS_preadv2, fd, &vector, 1, offset, 0, flags);
}

int64_t host_write(int fd, struct bytes from, int64_t offset, int flags)
{
    struct iovec vector = {(void *)from.data, from.length};
    return HOST_SYSCALL(SYS_pwritev2, fd, &vector, 1, offset, 0, flags);
}

int host_truncate(int fd, uint64_t size)
{
    return (int)HOST_SYSCALL(SYS_ftruncate, fd, size);
}

void host_close(int fd)
{
    HOST_SYSCALL(SYS_close, fd);
}

int host_memory_file(const char *name, uint64_t size)
{
    int fd = TRY((int)HOST_SYSCALL(SYS_memfd_create, name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
    int result = size ? host_truncate(fd, size) : 0;
    if (result < 0) {
        host_close(fd);
        return result;
    }
    return fd;
}

struct host_file *host_file_adopt(int fd)
{
    static uint64_t last_id;
    struct host_file *file = NEW(struct host_file);
    if (!file) {
        host_close(fd);
        return NULL;
    }
    *file = (struct host_file){.references = REFCOUNT_ONE, .fd = fd, .id = ++last_id};
    return file;
}

struct host_file *host_file_take(struct host_file *file)
{
    refcount_take(&file->references);
    return file;
}

void host_file_put(struct host_file *file)
{
    if (!refcount_drop(&file->references))
        return;
    host_close(file->fd);
    heap_free(file);
}
