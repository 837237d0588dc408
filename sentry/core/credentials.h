/* Who a caller is. Shared credentials never change: copy them, edit the copy and install it. */
#pragma once

#include <linux/capability.h>

#include "sentry/core/caller.h"

struct image;

struct identity {
    uint32_t real, effective, saved, filesystem;
};

/* Bit n stands for capability n. */
struct capability_sets {
    uint64_t effective, permitted, inheritable, bounding, ambient;
};

enum { CAPABILITY_LAST = 40, GROUPS_MAX = 65536 };
#define CAPABILITY_BIT(capability) (UINT64_C(1) << (capability))
#define CAPABILITY_ALL (CAPABILITY_BIT(CAPABILITY_LAST + 1) - 1)

struct credentials {
    struct refcount references;
    struct identity user;
    struct identity group;
    struct capability_sets capabilities;
    uint32_t secure_bits;
    size_t group_count;
    uint32_t *groups; /* sorted */
};

/* Root with every capability. These three give NULL or -ENOMEM without memory. */
struct credentials *credentials_create(void);
struct credentials *credentials_copy(const struct credentials *original);
int credentials_set_groups(struct credentials *credentials, const uint32_t *groups, size_t count);

struct credentials *credentials_take(struct credentials *credentials);
void credentials_put(struct credentials *credentials);
DEFINE_OWNED(credentials, credentials_put);

/* As image_object. */
int credentials_visit(struct image *image, struct credentials **object);

/* Whether `group` is the filesystem group or a supplementary one. */
bool credentials_in_group(const struct credentials *credentials, uint32_t group);

static inline bool credentials_capable(const struct credentials *credentials, int capability)
{
    return credentials->capabilities.effective & CAPABILITY_BIT(capability);
}

/* Borrowed. Only its own fiber replaces a caller's credentials. */
static inline struct credentials *credentials_current(void)
{
    return caller_current()->credentials;
}

static inline bool caller_capable(int capability)
{
    return credentials_capable(credentials_current(), capability);
}
