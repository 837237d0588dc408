/* What a mapping maps, and whether the file lets it. */
#include "sentry/mm/internal.h"
#include "sentry/vfs/file.h"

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
    *created = MOVE(backing);
    return 0;
}

void backing_put(struct backing *backing)
{
    if (!refcount_drop(&backing->references))
        return;
    if (backing->host)
        host_file_put(backing->host);
    if (backing->file) {
        file_unmap(backing->file, backing->shared, backing->writes_file);
        file_put(backing->file);
    }
    heap_free(backing);
}
