/* Inherited descriptors in a checkpoint. The new one may be of any type. */
#include "sentry/fs/host/inherited.h"
#include "sentry/vfs/open.h"

enum use { OWN_POSITION, SHARED_POSITION, STREAM };

static enum use use_of(const struct file *file)
{
    return file->ops->poll ? STREAM : file->data ? SHARED_POSITION : OWN_POSITION;
}

static int save_number(struct image *image, struct inode *inode)
{
    int number = inherited_of(inode)->number;
    if (number == NOT_FIRST_PROCESS)
        return image_fail(image, -EOPNOTSUPP,
                          "a process still has a descriptor that was passed in by exec");
    image_unsigned(image, (uint64_t)number, INT32_MAX);
    return image->error;
}

/* Borrowed; NULL after a failure. */
static struct file *load_number(struct image *image)
{
    size_t number = image_unsigned(image, 0, INT32_MAX);
    struct file *passed = number < image->inherited_count ? image->inherited[number] : NULL;
    if (!passed || passed->ops->kind != &inherited_kind)
        image_fail(image, -EBADF,
                   "the container had inherited descriptor %zu, and is not given one now", number);
    return image->error ? NULL : passed;
}

static int describe_inherited(struct image *image, uint32_t flags, struct file **file)
{
    enum use use = *file ? use_of(*file) : OWN_POSITION;
    VISIT_WITHIN(image, use, OWN_POSITION, STREAM);
    if (*file)
        return save_number(image, (*file)->inode);
    const struct file *passed = load_number(image);
    if (!passed)
        return image->error;
    uint32_t allowed = passed->flags & O_ACCMODE;
    uint32_t mode = allowed == O_RDWR ? flags & O_ACCMODE : allowed;
    TRY(file_open_unchecked(&passed->path, mode | (flags & (O_APPEND | O_NONBLOCK)), file));
    (*file)->data = use == OWN_POSITION ? NULL : passed->data;
    if (use == STREAM && !(*file)->ops->poll)
        (*file)->ops = &inherited_former_stream_ops;
    return 0;
}

const struct file_kind inherited_kind = {"inherited", describe_inherited};

static int describe_inode(struct image *image, struct inode **inode)
{
    if (!image->loading)
        return save_number(image, *inode);
    const struct file *passed = load_number(image);
    *inode = passed ? inode_take(passed->inode) : NULL;
    return image->error;
}

const struct inode_kind inherited_inode_kind = {.name = "inherited", .describe = describe_inode};
