/* The container's user namespace, as config.json describes it. */
#pragma once

#include "runsc-shim/json.h"

/* As many as Linux takes. */
enum { ID_RANGES_MAX = 340 };

struct id_map {
    struct id_range {
        uint32_t inside;
        uint32_t outside;
        uint32_t count;
    } ranges[ID_RANGES_MAX];
    size_t count;
};

struct id_maps {
    struct id_map users;
    struct id_map groups;
};

/* Zeroed is the caller's namespace. */
struct user_namespace {
    bool is_wanted;
    const char *path;  /* of one to join, or NULL for a new one */
    struct json owner; /* the object with "uidMappings" and "gidMappings" */
};

/* Reads an object's "uidMappings" and "gidMappings", and records its failures. */
void id_maps_parse(struct id_maps *maps, struct json object);

/* Whether the object has either. */
bool id_maps_are_given(struct json object);

/* Call it once `is_wanted` and `path` are known. The process must have ids in the namespace. */
void user_namespace_parse(struct user_namespace *users, struct json object, uint32_t user,
                          uint32_t group);
