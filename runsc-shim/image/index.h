/* The index of an image's folder, which names its parts. docs/checkpoints.md gives the format. */
#pragma once

#include "platform/base/text.h"

/* CRIU's name, without which podman takes a checkpoint for incomplete. */
#define INDEX_FILE "inventory.img"

/* Processes that share pages each have them in the image, so it can outgrow the host's memory. */
enum { DATA_PER_MEMORY = 4 };

/* Archives of an image hold its holes as zeros. */
enum { HOLES_PER_DATA = 4, HOLES_ALLOWED_BYTES = 256 * 1024 * 1024 };

/* The most bytes of data that an image may have on this host. */
uint64_t image_data_limit(void);

struct part_record {
    uint64_t size; /* an empty part has no file */
    uint64_t checksum;
};

struct image_index {
    uint64_t id; /* random, and in the name of each part, so a new image overwrites no file */
    uint64_t authority; /* the name of its record (see policy/authority.h), or zero */
    uint32_t count;
    struct part_record *parts;
};

void image_index_free(struct image_index *index);

void image_index_encode(const struct image_index *index, struct text *content);

/* The same for an image and its copies, and for no other. */
uint64_t image_index_fingerprint(const struct image_index *index);

/* `content` is hostile. `path` is the folder, for messages. */
int image_index_decode(struct image_index *index, struct bytes content, const char *path);

struct part_name {
    char text[40];
};

struct part_name part_name(uint64_t id, uint32_t part);

/* Whether `name` is that of a part of any image but this one. */
bool is_part_of_another(const char *name, uint64_t id);
