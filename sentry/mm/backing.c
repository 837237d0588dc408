/* What a mapping maps, and whether the file lets it. */
#include "sentry/mm/internal.h"
#include "sentry/vfs/file.h"

/* A checkpoint can find the pages of a memory file, where it must read all of anonymous memory. */
#define MEMORY_FILE_BYTES_MIN (UINT64_C(16) << 20)

static int attach_file(struct backing *backing, struct file *file, int protection)
{
    bool writes = backing->shared && (protection & PROT_WRITE);
    if (!file->readable || (writes && !file->writable))
        return -EACCES;
    if (file->path.mount->flags & MOUNT_NO_EXECUTE) {
        if (protection & PROT_EXEC)
            return -EPERM;
        backing->allowed &= ~PROT_EXEC;
    }
    backing->writes_file = backing->shared && file->writable;
    int result = file_map(file, backing->shared, backing->writes_file, &backing->host);
    if (result == -EPERM && backing->writes_file && !writes) { /* sealed against writing */
        backing->writes_file = false;
        result = file_map(file, backing->shared, false, &backing->host);
    }
    TRY(result);
    if (backing->shared && !backing->writes_file)
        backing->allowed &= ~PROT_WRITE;
    backing->file = file_take(file);
    return 0;
}

int backing_map_again(struct backing *backing, struct file *file, struct file *shown,
                      bool writes_file)
{
    if (!file->readable || (writes_file && !file->writable))
        return -EACCES;
    if (file->path.mount->flags & MOUNT_NO_EXECUTE)
        backing->allowed &= ~PROT_EXEC;
    if (backing->shared && !writes_file)
        backing->allowed &= ~PROT_WRITE;
    TRY(file_map(shown, backing->shared, writes_file, &backing->host));
    backing->writes_file = writes_file;
    backing->file = file_take(file);
    return 0;
}

int backing_create_memory(struct backing *backing)
{
    backing->memory = host_file_adopt(TRY(host_memory_file("shared", backing->size)));
    return backing->memory ? 0 : -ENOMEM;
}

int backing_create(const struct map_request *request, struct backing **created)
{
    bool shared = request->flags & MAP_SHARED;
    if (!request->file && !shared) {
        *created = NULL;
        return 0;
    }
    AUTO_FREE struct backing *backing = NEW(struct backing);
    if (!backing)
        return -ENOMEM;
    *backing = (struct backing){REFCOUNT_ONE, .shared = shared, .allowed = ACCESS_BITS};
    if (request->file)
        TRY(attach_file(backing, request->file, request->protection));
    if (shared && !backing->host) {
        backing->size = (request->file ? request->offset : 0) + page_ceil(request->length);
        if (request->length >= MEMORY_FILE_BYTES_MIN)
            (void)backing_create_memory(backing);
    }
    *created = MOVE(backing);
    return 0;
}

struct backing *backing_take(struct backing *backing)
{
    refcount_take(&backing->references);
    return backing;
}

void backing_put(struct backing *backing)
{
    if (!refcount_drop(&backing->references))
        return;
    if (backing->host)
        host_file_put(backing->host);
    if (backing->memory) {
        host_truncate(backing->memory->fd, 0); /* a stub may still have it open */
        host_file_put(backing->memory);
    }
    if (backing->file) {
        file_unmap(backing->file, backing->shared, backing->writes_file);
        file_put(backing->file);
    }
    heap_free(backing);
}
