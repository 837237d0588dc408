/* An image whose parts are files in memory. */
#pragma once

#include "sentry/core/image.h"

enum { MEMORY_STORE_PARTS = 64 };

struct memory_store {
    struct image_store store;
    int parts[MEMORY_STORE_PARTS]; /* descriptors; zero for a part that was never written */
    uint64_t sizes[MEMORY_STORE_PARTS];
};

struct memory_store memory_store_make(void);
void memory_store_free(struct memory_store *store);
#define SCOPED_MEMORY_STORE(name) \
    __attribute__((cleanup(memory_store_free))) struct memory_store name = memory_store_make()

/* Cuts a part short, or pads it with zeros. */
void memory_store_resize(struct memory_store *store, uint32_t part, uint64_t size);
