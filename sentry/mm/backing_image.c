/* What mappings map, in a checkpoint. Shared anonymous memory comes back in a memory file. */
#include "sentry/core/image_pages.h"
#include "sentry/mm/visit.h"
#include "sentry/vfs/file_image.h"

int backing_check(struct image *image, const struct backing *backing, int result)
{
    if (backing && backing->file)
        return path_check(image, &backing->file->path, result);
    return image_check(image, result, "cannot map memory");
}

static int visit_file(struct image *image, struct backing *backing)
{
    OWNED(file) file = image->loading || !backing->file ? NULL : file_take(backing->file);
    bool writes_file = backing->writes_file;
    VISIT(image, writes_file);
    TRY(file_visit(image, &file));
    TRY(image_require(image, file ? backing->shared || !writes_file : backing->shared, "mapping"));
    if (!file)
        return 0;
    OWNED(file) shown = NULL;
    TRY(file_visit_mapped(image, file, backing->host, backing->shared, &shown));
    TRY(image_require(image, shown == file || !writes_file, "mapping"));
    if (!image->loading)
        return 0;
    return path_check(image, &file->path, backing_map_again(backing, file, shown, writes_file));
}

/* Without a memory file it can be read only through its mappings, and goes with their pages. */
static int visit_shared_memory(struct image *image, struct backing *backing)
{
    backing->size = image_unsigned(image, backing->size, INT64_MAX);
    TRY(image_require(image, page_aligned(backing->size), "size of shared memory"));
    backing->saved = (struct urange){0};
    bool has_file = backing->memory;
    VISIT(image, has_file);
    if (image->loading)
        TRY(backing_create_memory(backing));
    return has_file ? image_memory_file(image, backing->memory->fd, backing->size) : image->error;
}

static int describe_backing(struct image *image, struct backing **described)
{
    if (image->loading) {
        if (!(*described = NEW(struct backing)))
            return -ENOMEM;
        (*described)->references = REFCOUNT_ONE;
    }
    struct backing *backing = *described;
    VISIT(image, backing->shared);
    VISIT_WITHIN(image, backing->allowed, 0, ACCESS_BITS);
    TRY(visit_file(image, backing));
    return backing->shared && !backing->host ? visit_shared_memory(image, backing) : 0;
}

DEFINE_VISIT(backing, describe_backing, backing_take, backing_put);
