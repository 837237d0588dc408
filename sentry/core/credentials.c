#include "sentry/core/credentials.h"

#include <errno.h>
#include <stdlib.h>

#include "sentry/core/image.h"

struct credentials *credentials_create(void)
{
    static const struct credentials root = {
        .capabilities = {.effective = CAPABILITY_ALL,
                         .permitted = CAPABILITY_ALL,
                         .bounding = CAPABILITY_ALL},
    };
    return credentials_copy(&root);
}

static int store_groups(struct credentials *credentials, const uint32_t *groups, size_t count)
{
    uint32_t *copy = count ? NEW_ARRAY(uint32_t, count) : NULL;
    if (count && !copy)
        return -ENOMEM;
    span_copy(span_make(copy, count * sizeof(*copy)), bytes_make(groups, count * sizeof(*copy)));
    heap_free(credentials->groups);
    credentials->groups = copy;
    credentials->group_count = count;
    return 0;
}

struct credentials *credentials_copy(const struct credentials *original)
{
    OWNED(credentials) copy = NEW(struct credentials);
    if (!copy)
        return NULL;
    *copy = *original;
    copy->references = REFCOUNT_ONE;
    copy->groups = NULL;
    return store_groups(copy, original->groups, original->group_count) < 0 ? NULL : MOVE(copy);
}

static int compare_groups(const void *left, const void *right)
{
    uint32_t first = *(const uint32_t *)left;
    uint32_t second = *(const uint32_t *)right;
    return (first > second) - (first < second);
}

/* Shell sort: glibc's qsort makes a host call that the Sentry is not allowed. */
static void sort_groups(uint32_t *groups, size_t count)
{
    for (size_t gap = count / 2; gap > 0; gap = gap == 2 ? 1 : gap * 5 / 11) {
        for (size_t index = gap; index < count; index++) {
            uint32_t group = groups[index];
            size_t place = index;
            for (; place >= gap && groups[place - gap] > group; place -= gap)
                groups[place] = groups[place - gap];
            groups[place] = group;
        }
    }
}

int credentials_set_groups(struct credentials *credentials, const uint32_t *groups, size_t count)
{
    TRY(store_groups(credentials, groups, count));
    sort_groups(credentials->groups, count);
    return 0;
}

struct credentials *credentials_take(struct credentials *credentials)
{
    refcount_take(&credentials->references);
    return credentials;
}

void credentials_put(struct credentials *credentials)
{
    if (!refcount_drop(&credentials->references))
        return;
    heap_free(credentials->groups);
    heap_free(credentials);
}

bool credentials_in_group(const struct credentials *credentials, uint32_t group)
{
    return group == credentials->group.filesystem ||
           (credentials->group_count > 0 &&
            bsearch(&group, credentials->groups, credentials->group_count, sizeof(group),
                    compare_groups));
}

static void visit_identity(struct image *image, struct identity *identity)
{
    VISIT(image, identity->real);
    VISIT(image, identity->effective);
    VISIT(image, identity->saved);
    VISIT(image, identity->filesystem);
}

static int describe_credentials(struct image *image, struct credentials **described)
{
    if (image->loading && !(*described = credentials_create()))
        return -ENOMEM;
    struct credentials *credentials = *described;
    visit_identity(image, &credentials->user);
    visit_identity(image, &credentials->group);
    struct capability_sets *sets = &credentials->capabilities;
    uint64_t *const masks[] = {&sets->effective, &sets->permitted, &sets->inheritable,
                               &sets->bounding, &sets->ambient};
    for (size_t index = 0; index < ARRAY_LENGTH(masks); index++)
        VISIT(image, *masks[index]);
    VISIT(image, credentials->secure_bits);
    size_t count = image_count(image, credentials->group_count, GROUPS_MAX);
    if (image->loading && count && !(credentials->groups = NEW_ARRAY(uint32_t, count)))
        return -ENOMEM;
    credentials->group_count = count;
    for (size_t index = 0; index < count; index++)
        VISIT(image, credentials->groups[index]);
    sort_groups(credentials->groups, count);
    return image->error;
}

DEFINE_VISIT(credentials, describe_credentials, credentials_take, credentials_put);
