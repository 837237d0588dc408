#include "sentry/vfs/file_image.h"

#include <linux/major.h>

#include "sentry/vfs/dnotify.h"
#include "sentry/vfs/inode_image.h"
#include "sentry/vfs/lease.h"
#include "sentry/vfs/lock.h"
#include "sentry/vfs/open.h"
#include "sentry/vfs/vfs.h"

enum {
    KIND_NAME_BYTES = 32,
    SIGNAL_HIGHEST = 64,
    SETTABLE_FLAGS = O_APPEND | O_NONBLOCK | O_DIRECT | O_NOATIME,
    NEVER_PASSED_ON = O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC | O_CLOEXEC | O_ASYNC,
};

/* The guest's permissions were checked when it opened the file. The mount and the user are new. */
static int load_path(struct image *image, uint32_t flags, struct path *path)
{
    TRY(path_visit(image, path));
    TRY(image_require(image, path->mount, "path"));
    uint32_t mode = path_inode(path)->attributes.mode;
    if (flags & O_PATH)
        return 0;
    bool writes = (flags & O_ACCMODE) != O_RDONLY;
    TRY(image_require(image, !S_ISLNK(mode) && !(S_ISDIR(mode) && writes), "open file"));
    if (S_ISREG(mode) && writes && (path->mount->flags & MOUNT_READ_ONLY))
        return path_fail(image, path, -EROFS, "it is open for writing, and its mount is read-only");
    if ((S_ISCHR(mode) || S_ISBLK(mode)) && (path->mount->flags & MOUNT_NO_DEVICES))
        return path_fail(image, path, -EACCES, "it is open, and its mount allows no devices");
    return path_check_opening(image, path, flags);
}

int file_describe_unopened(struct image *image, uint32_t flags, const struct file_ops *ops,
                           struct file **file)
{
    if (!image->loading)
        return path_visit(image, &(*file)->path);
    SCOPED_PATH(path);
    TRY(load_path(image, flags, &path));
    if (!(*file = file_create(&path, flags)))
        return -ENOMEM;
    (*file)->ops = ops;
    (*file)->is_open = true;
    return 0;
}

/* Opening anything else may wait, or make something new. */
static bool can_be_reopened(const struct inode *inode)
{
    const struct attributes *attributes = &inode->attributes;
    return inode_is_regular(inode) || inode_is_directory(inode) ||
           (S_ISCHR(attributes->mode) && device_major(attributes->device) == MEM_MAJOR);
}

/* A memfd's first file is no writer, and its program may be running already. */
static int reopen(const struct path *path, uint32_t flags, bool is_writer, struct file **file)
{
    struct inode *inode = path_inode(path);
    bool is_exempt = !is_writer && path->mount == inode->filesystem->vfs->memory;
    int64_t writers = inode->writers;
    if (is_exempt)
        inode->writers = 0;
    int result = file_open_unchecked(path, flags | O_NONBLOCK, file);
    if (is_exempt)
        inode->writers = writers;
    TRY(result);
    (*file)->counts_as_writer &= !is_exempt;
    (*file)->flags = flags;
    return 0;
}

int file_describe_by_path(struct image *image, uint32_t flags, struct file **file)
{
    bool is_writer = *file && (*file)->counts_as_writer;
    VISIT(image, is_writer);
    if (!image->loading)
        return path_visit(image, &(*file)->path);
    SCOPED_PATH(path);
    TRY(load_path(image, flags, &path));
    if (flags & O_PATH)
        return path_check(image, &path, file_open_path(&path, flags, file));
    if (!can_be_reopened(path_inode(&path)))
        return path_fail(image, &path, -EINVAL, "it is now another type of file");
    return path_check(image, &path, reopen(&path, flags, is_writer, file));
}

int file_describe_listed(struct image *image, uint32_t flags, const struct file_ops *ops,
                         struct file **file)
{
    bool has_begun = *file && (*file)->position > LISTING_START;
    VISIT(image, has_begun);
    TRY(file_describe_by_path(image, flags, file));
    if (has_begun && *file && (*file)->ops != ops && !(*file)->inode->removed)
        return path_fail(image, &(*file)->path, -EINVAL,
                         "it is being listed, and is now on another type of filesystem");
    return 0;
}

const struct file_kind reopened_file_kind = {"reopened", file_describe_by_path};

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

/* A kind that makes its files in the usual way gives them new inodes. */
static int visit_pathless_inode(struct image *image, struct inode *inode)
{
    bool follows = inode_is_pathless(inode);
    if (!VISIT(image, follows))
        return image->error;
    struct inode unused = {0};
    return inode_visit_attributes(image, inode_is_pathless(inode) ? inode : &unused);
}

static void visit_owner(struct image *image, struct file_owner *owner)
{
    VISIT_WITHIN(image, owner->type, F_OWNER_TID, F_OWNER_PGRP);
    VISIT_WITHIN(image, owner->id, 0, INT32_MAX);
    VISIT_WITHIN(image, owner->signal, 0, SIGNAL_HIGHEST);
    VISIT(image, owner->fd);
    VISIT(image, owner->real_user);
    VISIT(image, owner->effective_user);
    owner->kernel = owner->id ? image->kernel : NULL;
    owner->send = owner->id ? image->signal_owner : NULL;
}

/* These come last, so that no lease breaks and no signal is sent as other files are opened. */
static int visit_notices(struct image *image, void *object)
{
    struct file *file = object;
    visit_owner(image, &file->owner);
    bool is_async = list_is_linked(&file->async_waiter.link);
    bool has_flag = file->flags & O_ASYNC;
    if (VISIT(image, is_async) && image->loading)
        file_set_async(file, true, file->owner.fd);
    file->flags |= VISIT(image, has_flag) ? O_ASYNC : 0;
    TRY(path_check(image, &file->path, lease_visit(image, file)));
    return path_check(image, &file->path, dnotify_visit(image, file));
}

static int defer_notices(struct image *image, struct file *file)
{
    bool has_any = file->owner.id || file->owner.signal || file->owner.type || file->lease ||
                   file->dnotify || (file->flags & O_ASYNC);
    return VISIT(image, has_any) ? image_defer_to_end(image, visit_notices, file) : image->error;
}

static int describe_file(struct image *image, struct file **described)
{
    struct file *file = *described;
    const struct file_kind *kind = NULL;
    if (file && !(kind = file->flags & O_PATH ? &reopened_file_kind : file->ops->kind))
        return path_fail(image, &file->path, -EOPNOTSUPP, "a checkpoint cannot hold such a file");
    uint32_t flags = file ? file->flags & ~NEVER_PASSED_ON : 0;
    VISIT(image, flags);
    TRY(visit_kind(image, &kind));
    TRY(image_require(
        image, !(flags & NEVER_PASSED_ON) && (!(flags & O_PATH) || kind == &reopened_file_kind),
        "file flags"));
    TRY(kind ? kind->describe(image, flags, described) : -EINVAL);
    if (!(file = *described))
        return image_require(image, false, "file");
    OWNED(credentials) former = image->loading ? file->credentials : NULL;
    TRY(credentials_visit(image, &file->credentials));
    if (flags & O_PATH)
        return 0;
    file->flags = (file->flags & ~SETTABLE_FLAGS) | (flags & SETTABLE_FLAGS);
    VISIT_WITHIN(image, file->position, 0, INT64_MAX);
    TRY(visit_pathless_inode(image, file->inode));
    TRY(locks_visit(image, file, file));
    return defer_notices(image, file);
}

DEFINE_VISIT(file, describe_file, file_take, file_put);
