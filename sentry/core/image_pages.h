/* Memory that is kept in a host file, as a part of an image's state. */
#pragma once

#include "sentry/core/image.h"

/* Saves the first `size` bytes of a memory file but for its zeros, or writes them to a new one. */
int image_memory_file(struct image *image, int fd, uint64_t size);

/* How many bytes at the start are in pages that are all zeros, or in pages that are not. */
size_t pages_leading(struct bytes bytes, bool zero);
