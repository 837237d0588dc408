#include "runsc-shim/image/index.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysinfo.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "platform/base/heap.h"
#include "platform/host/control.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/json.h"

#define PART_PREFIX "runsc-c-"

enum { IMAGE_FORMAT = 1 };

static const char magic[16] = "runsc-c image\n";

uint64_t image_data_limit(void)
{
    struct sysinfo host = {0};
    sysinfo(&host);
    return DATA_PER_MEMORY * (host.totalram + host.totalswap) * host.mem_unit;
}

void image_index_free(struct image_index *index)
{
    heap_free(MOVE(index->parts));
    index->count = 0;
}

void image_index_encode(const struct image_index *index, struct text *content)
{
    text_append(content, BYTES_OF(magic));
    control_add_u32(content, IMAGE_FORMAT);
    control_add_u32(content, index->count);
    control_add_u64(content, index->id);
    control_add_u64(content, index->authority);
    for (uint32_t part = 0; part < index->count; part++) {
        control_add_u64(content, index->parts[part].size);
        control_add_u64(content, index->parts[part].checksum);
    }
    control_add_u64(content, XXH3_64bits(content->data, content->length));
}

uint64_t image_index_fingerprint(const struct image_index *index)
{
    return XXH3_64bits_withSeed(index->parts, index->count * sizeof(*index->parts), index->id);
}

int image_index_decode(struct image_index *index, struct bytes content, const char *path)
{
    struct reader reader = reader_make(content);
    if (!bytes_equal(read_bytes(&reader, sizeof(magic)), BYTES_OF(magic)) && !reader.failed)
        return fail("the image in %s is corrupt, or was made by CRIU and not by runsc-c", path);
    uint32_t format = read_u32(&reader);
    if (format > IMAGE_FORMAT)
        return fail("the image in %s has format %u, and needs a newer runsc-c: this one reads %d",
                    path, format, IMAGE_FORMAT);
    index->count = MIN(read_u32(&reader), (uint32_t)CONTROL_PARTS_MAX);
    index->id = read_u64(&reader);
    index->authority = read_u64(&reader);
    index->parts = must_allocate(index->count, sizeof(*index->parts));
    for (uint32_t part = 0; part < index->count; part++) {
        index->parts[part].size = read_u64(&reader);
        index->parts[part].checksum = read_u64(&reader);
    }
    uint64_t expected = XXH3_64bits(content.data, content.length - reader.rest.length);
    uint64_t checksum = read_u64(&reader);
    if (reader.failed)
        return fail("the image in %s is truncated: " INDEX_FILE " ends early", path);
    if (checksum != expected || reader.rest.length)
        return fail("the image in %s is corrupt: " INDEX_FILE " fails its checksum", path);
    if (format == 0 || index->count == 0 || index->parts[0].size == 0)
        return fail("the image in %s is corrupt: it holds no state", path);
    return 0;
}

struct part_name part_name(uint64_t id, uint32_t part)
{
    struct part_name name;
    (void)snprintf(name.text, sizeof(name.text), PART_PREFIX "%016" PRIx64 ".%u", id, part);
    return name;
}

bool is_part_of_another(const char *name, uint64_t id)
{
    const char *dot = strchr(name, '.');
    if (!dot || strncmp(name, PART_PREFIX, strlen(PART_PREFIX)) != 0)
        return false;
    uint64_t named = strtoull(&name[strlen(PART_PREFIX)], NULL, 16);
    return named != id && strcmp(name, part_name(named, strtoul(&dot[1], NULL, 10)).text) == 0;
}
