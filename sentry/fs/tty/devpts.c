#include "sentry/fs/tty/devpts.h"

#include <linux/magic.h>
#include <stdio.h>

#include "sentry/fs/synthetic/synthetic.h"
#include "sentry/fs/tty/jobs.h"
#include "sentry/vfs/open.h"

enum { AUXILIARY_MAJOR = 5, TTY_MINOR = 0, PTMX_MINOR = 2, SLAVE_MAJOR = 136 };
enum { ROOT_NUMBER = 1, PTMX_NUMBER, FIRST_SLAVE_NUMBER };
enum { SLAVE_NAME_BYTES = 12 };

struct devpts {
    struct filesystem filesystem;
    struct devpts_options options;
    struct inode *ptmx; /* held by the root */
    struct tree slaves; /* by number */
};

struct slave_node {
    struct inode inode;
    struct pty *pty; /* holds the node; NULL once it has hung up */
    struct tree_link link;
};

static const struct filesystem_ops devpts_ops = {
    .name = "devpts",
    .magic = DEVPTS_SUPER_MAGIC,
};

static struct devpts *devpts_of(const struct inode *inode)
{
    return CONTAINER_OF(inode->filesystem, struct devpts, filesystem);
}

static struct bytes slave_name(int number, char name[SLAVE_NAME_BYTES])
{
    return bytes_make(name, snprintf(name, SLAVE_NAME_BYTES, "%d", number));
}

static int open_slave(struct inode *inode, struct file *file)
{
    struct pty *pty = CONTAINER_OF(inode, struct slave_node, inode)->pty;
    return pty ? pty_open_slave(pty, file, !(file->flags & O_NOCTTY)) : -EIO;
}

bool devpts_is_root(const struct path *directory)
{
    const struct inode *inode = directory->dentry ? path_inode(directory) : NULL;
    return inode && inode->filesystem->ops == &devpts_ops &&
           inode->filesystem->root == directory->dentry;
}

struct pty *devpts_next(const struct path *directory, int number)
{
    struct tree_link *link = tree_at_or_above(&devpts_of(path_inode(directory))->slaves, number);
    return link ? LINK_OWNER(link, struct slave_node, link)->pty : NULL;
}

int devpts_free_number(const struct path *directory)
{
    int number = 0;
    while (tree_find(&devpts_of(path_inode(directory))->slaves, number))
        number++;
    return number < DEVPTS_TERMINALS_MAX ? number : -ENOSPC;
}

int devpts_add(const struct path *directory, int number, struct pty *pty)
{
    static const struct inode_ops ops = {
        .open = open_slave,
        .opens_every_type = true,
        .change = inode_apply_change,
    };
    struct devpts *devpts = devpts_of(path_inode(directory));
    struct slave_node *node = NEW(struct slave_node);
    if (!node)
        return -ENOMEM;
    tree_insert(&devpts->slaves, &node->link, number);

    inode_init(&node->inode, &devpts->filesystem, &ops, S_IFCHR | devpts->options.mode,
               FIRST_SLAVE_NUMBER + number);
    const struct credentials *creator = credentials_current();
    struct attributes *attributes = &node->inode.attributes;
    attributes->user = creator->user.filesystem;
    attributes->group =
        devpts->options.has_group ? devpts->options.group : creator->group.filesystem;
    attributes->device = pty->control.device = device_make(SLAVE_MAJOR, number);
    node->pty = pty;
    pty->node = &node->inode;
    pty->number = number;
    pty->directory = path_take(directory);

    char name[SLAVE_NAME_BYTES];
    invalidate_name(path_inode(directory), slave_name(number, name));
    return 0;
}

void devpts_remove(struct pty *pty)
{
    struct slave_node *node = CONTAINER_OF(pty->node, struct slave_node, inode);
    tree_remove(&devpts_of(pty->node)->slaves, &node->link);
    node->pty = NULL;
    node->inode.attributes.links = 0;
    char name[SLAVE_NAME_BYTES];
    invalidate_name(path_inode(&pty->directory), slave_name(pty->number, name));
    inode_put(MOVE(pty->node));
    path_put(&pty->directory);
}

int devpts_open_slave(struct pty *pty, struct fs_context *context, uint32_t flags,
                      struct file **slave)
{
    char name[SLAVE_NAME_BYTES];
    slave_name(pty->number, name);
    struct pathname pathname = {.context = context, .start = pty->directory, .text = name};
    return file_open(&pathname, flags, 0, slave);
}

/* A ptmx node that is not seen inside its devpts leads to the one on /dev/pts. */
static int open_master(struct file *file)
{
    struct path root = {file->path.mount, file->path.mount->root};
    SCOPED_PATH(usual);
    if (!devpts_is_root(&root)) {
        const struct task *task = task_current_or_null();
        if (!task)
            return -ENODEV;
        struct pathname name = pathname_make(task->fs, "/dev/pts");
        TRY(path_resolve(&name, WALK_FOLLOW | WALK_DIRECTORY, &usual));
        root = usual;
    }
    return devpts_is_root(&root) ? pty_open_master(&root, file) : -ENODEV;
}

static int open_ptmx(struct inode *inode, struct file *file)
{
    (void)inode;
    return open_master(file);
}

static int open_device(struct device_driver *driver, uint32_t minor, struct file *file)
{
    (void)driver;
    if (minor == PTMX_MINOR)
        return open_master(file);
    struct pty *pty = jobs_current_terminal();
    return minor == TTY_MINOR && pty ? pty_open_slave(pty, file, false) : -ENXIO;
}

struct device_driver terminal_driver(void)
{
    return (struct device_driver){
        .major = AUXILIARY_MAJOR,
        .first_minor = TTY_MINOR,
        .minor_count = PTMX_MINOR + 1,
        .open = open_device,
    };
}

static int lookup(struct inode *directory, struct bytes name, uint32_t open_flags,
                  struct inode **found)
{
    (void)open_flags;
    struct devpts *devpts = devpts_of(directory);
    if (bytes_equal_string(name, "ptmx")) {
        *found = inode_take(devpts->ptmx);
        return 0;
    }
    int number = synthetic_number_in_name("", name);
    struct slave_node *node = TREE_FIND(&devpts->slaves, number, struct slave_node, link);
    if (!node)
        return -ENOENT;
    *found = inode_take(&node->inode);
    return 0;
}

/* Each entry's position is its inode number, and PTMX_NUMBER is LISTING_START. */
static int list(struct file *file, struct listing *listing)
{
    int64_t first = listing->position - FIRST_SLAVE_NUMBER;
    if (first < 0 &&
        !listing_add(listing, bytes_of_string("ptmx"), PTMX_NUMBER, S_IFCHR, FIRST_SLAVE_NUMBER))
        return 0;
    for (struct tree_link *link = tree_at_or_above(&devpts_of(file->inode)->slaves, MAX(first, 0));
         link; link = tree_next(link)) {
        char name[SLAVE_NAME_BYTES];
        int64_t number = FIRST_SLAVE_NUMBER + (int64_t)link->key;
        if (!listing_add(listing, slave_name((int)link->key, name), number, S_IFCHR, number + 1))
            break;
    }
    return 0;
}

static int open_root(struct inode *inode, struct file *file)
{
    static const struct file_ops ops = {
        .seekable = true,
        .kind = &reopened_file_kind,
        .list = list,
    };
    (void)inode;
    file->ops = &ops;
    return 0;
}

static void release_root(struct inode *inode)
{
    struct inode *ptmx = devpts_of(inode)->ptmx;
    if (ptmx)
        inode_put(ptmx);
    heap_free(inode);
}

int devpts_create(struct vfs *vfs, const struct devpts_options *options,
                  struct filesystem **filesystem)
{
    static const struct inode_ops root_ops = {
        .lookup = lookup,
        .open = open_root,
        .change = inode_apply_change,
        .release = release_root,
    };
    static const struct inode_ops ptmx_ops = {
        .open = open_ptmx,
        .opens_every_type = true,
        .change = inode_apply_change,
    };
    struct devpts *devpts = NEW(struct devpts);
    if (!devpts)
        return -ENOMEM;
    devpts->options = *options;
    filesystem_init(&devpts->filesystem, vfs, &devpts_ops);
    OWNED(filesystem) made = &devpts->filesystem;

    OWNED(inode) root = NEW(struct inode);
    if (!root)
        return -ENOMEM;
    inode_init(root, made, &root_ops, S_IFDIR | 0755, ROOT_NUMBER);
    root->attributes.links = 2;
    devpts->ptmx = NEW(struct inode);
    if (!devpts->ptmx)
        return -ENOMEM;
    inode_init(devpts->ptmx, made, &ptmx_ops, S_IFCHR | options->ptmx_mode, PTMX_NUMBER);
    devpts->ptmx->attributes.device = device_make(AUXILIARY_MAJOR, PTMX_MINOR);
    TRY(filesystem_set_root(made, root));
    *filesystem = MOVE(made);
    return 0;
}
