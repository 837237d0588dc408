/* Inherited descriptors in a checkpoint. The new one may be of any type. */
#include "sentry/fs/host/inherited.h"
#include "sentry/vfs/open.h"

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
    bool shares_position = *file && ((*file)->data || inherited_of((*file)->inode)->is_stream);
    VISIT(image, shares_position);
    if (!image->loading)
        return save_number(image, (*file)->inode);
    const struct file *passed = load_number(image);
    if (!passed)
        return image->error;
    uint32_t allowed = passed->flags & O_ACCMODE;
    uint32_t mode = allowed == O_RDWR ? flags & O_ACCMODE : allowed;
    TRY(file_open_unchecked(&passed->path, mode | (flags & (O_APPEND | O_NONBLOCK)), file));
    (*file)->data = shares_position ? passed->data : NULL;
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
