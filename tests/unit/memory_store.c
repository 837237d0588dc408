#include "tests/unit/memory_store.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

/* Above those among which the fuzzers look for leaks, as a store may outlast a run. */
enum { LOWEST_DESCRIPTOR = 256 };

static struct memory_store *store_of(struct image_store *store)
{
    return CONTAINER_OF(store, struct memory_store, store);
}

void memory_store_resize(struct memory_store *store, uint32_t part, uint64_t size)
{
    if (!store->parts[part]) {
        int fd = memfd_create("part", MFD_CLOEXEC);
        store->parts[part] = fcntl(fd, F_DUPFD_CLOEXEC, LOWEST_DESCRIPTOR);
        close(fd);
    }
    CHECK(store->parts[part] > 0 && ftruncate(store->parts[part], (off_t)size) == 0);
    store->sizes[part] = size;
}

static int write_part(struct image_store *general, uint32_t part, uint64_t offset,
                      struct bytes from)
{
    struct memory_store *store = store_of(general);
    if (part >= MEMORY_STORE_PARTS)
        return -ENOSPC;
    CHECK(offset >= store->sizes[part]);
    memory_store_resize(store, part, offset + from.length);
    return (int)MIN(host_write(store->parts[part], from, (int64_t)offset, 0), INT64_C(0));
}

static int open_part(struct image_store *general, uint32_t part, struct host_file **file,
                     uint64_t *size)
{
    struct memory_store *store = store_of(general);
    if (part >= MEMORY_STORE_PARTS || !store->parts[part])
        return -ENOENT;
    *size = store->sizes[part];
    *file = host_file_adopt(fcntl(store->parts[part], F_DUPFD_CLOEXEC, 0));
    return *file ? 0 : -ENOMEM;
}

struct memory_store memory_store_make(void)
{
    return (struct memory_store){.store = {.write = write_part, .open = open_part}};
}

void memory_store_free(struct memory_store *store)
{
    for (size_t part = 0; part < MEMORY_STORE_PARTS; part++) {
        if (store->parts[part])
            close(store->parts[part]);
    }
}
