#include "sentry/vfs/file_image.h"

enum { KIND_NAME_BYTES = 32 };

static int refuse(struct image *image, const struct file *file)
{
    SCOPED_TEXT(name);
    path_describe(&file->path, NULL, &name);
    return image_fail(image, -EOPNOTSUPP, "the open file %s cannot be saved", name.data ?: "");
}

static int visit_kind(struct image *image, const struct file_kind **kind)
{
    char name[KIND_NAME_BYTES] = "";
    if (*kind)
        span_copy_string(SPAN_OF(name), bytes_of_string((*kind)->name));
    image_string(image, SPAN_OF(name));
    for (const struct file_kind *const *known = image->file_kinds; *known; known++) {
        if (strcmp((*known)->name, name) == 0) {
            *kind = *known;
            return image->error;
        }
    }
    return image_fail(image, -EINVAL, "a file is of an unknown kind, \"%s\"", name);
}

static int describe_file(struct image *image, struct file **file)
{
    const struct file_kind *kind = *file ? (*file)->ops->kind : NULL;
    if (*file && !kind)
        return refuse(image, *file);
    uint32_t flags = *file ? (*file)->flags : 0;
    VISIT(image, flags);
    TRY(visit_kind(image, &kind));
    TRY(kind->describe(image, flags, file));
    VISIT(image, (*file)->position);
    OWNED(credentials) former = image->loading ? (*file)->credentials : NULL;
    return credentials_visit(image, &(*file)->credentials);
}

DEFINE_VISIT(file, describe_file, file_take, file_put);
