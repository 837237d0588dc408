#include "gofer/fs/fids.h"

#include <errno.h>
#include <stdlib.h>

#include "abi/wire/ninep.h"
#include "platform/host/io.h"

struct fid *fid_adopt(int fd, uint32_t type)
{
    struct fid *fid = malloc(sizeof(*fid));
    if (!fid) {
        host_close(fd);
        return NULL;
    }
    *fid = (struct fid){
        .references = 1, .fd = fd, .type = type, .lock = PTHREAD_MUTEX_INITIALIZER, .open_fd = -1};
    return fid;
}

int fid_set_place(struct fid *fid, struct fid *parent, const struct name *name)
{
    if (!parent)
        return 0;
    fid->name = malloc(sizeof(*name));
    if (!fid->name)
        return -ENOMEM;
    *fid->name = *name;
    fid->parent = fid_take(parent);
    return 0;
}

struct fid *fid_take(struct fid *fid)
{
    CHECK(atomic_fetch_add(&fid->references, 1) > 0);
    return fid;
}

void fid_put(struct fid *fid)
{
    while (fid && atomic_fetch_sub(&fid->references, 1) == 1) {
        struct fid *parent = fid->parent;
        host_close(fid->fd);
        if (fid->open_fd >= 0)
            host_close(fid->open_fd);
        free(fid->xattr);
        free(fid->name);
        free(fid);
        fid = parent;
    }
}

/* Where the fid is linked, or would be. */
static struct fid **find_slot(struct fid_table *table, uint32_t number)
{
    struct fid **slot = &table->buckets[number % FID_BUCKETS];
    while (*slot && (*slot)->number != number)
        slot = &(*slot)->next;
    return slot;
}

struct fid *fids_get(struct fid_table *table, uint32_t number)
{
    HOLD(&table->lock);
    struct fid *fid = *find_slot(table, number);
    return fid ? fid_take(fid) : NULL;
}

struct fid *fids_remove(struct fid_table *table, uint32_t number)
{
    HOLD(&table->lock);
    struct fid **slot = find_slot(table, number);
    struct fid *fid = *slot;
    if (fid)
        *slot = fid->next;
    return fid;
}

int fids_add(struct fid_table *table, uint32_t number, struct fid *fid)
{
    HOLD(&table->lock);
    struct fid **slot = find_slot(table, number);
    if (*slot || number == NINEP_NO_FID)
        return -EBADF;
    fid->number = number;
    *slot = fid_take(fid);
    return 0;
}
