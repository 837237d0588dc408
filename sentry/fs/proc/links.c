/* What a thread has open: its descriptors, program, directories and namespaces. */
#include "sentry/fs/proc/files.h"
#include "sentry/mm/mm.h"
#include "sentry/vfs/fdtable.h"

/* Namespace numbers. The user one is Linux's first, as the identity uid_map says. */
#define USER_NAMESPACE INT64_C(4026531837)
#define SANDBOX_NAMESPACES INT64_C(4026532100)

static int inspect_link(const struct synthetic_node *node, struct task **task)
{
    int result = proc_inspect(node, task);
    return result == -ESRCH ? -ENOENT : result;
}

static int jump_to(const struct path *path, struct path *target)
{
    if (!path)
        return -ENOENT;
    *target = path_take(path);
    return 0;
}

int proc_jump_to_executable(struct synthetic_node *node, struct path *target)
{
    struct task *task = NULL;
    TRY(inspect_link(node, &task));
    const struct file *file = task->mm ? mm_layout(task->mm)->executable : NULL;
    return jump_to(file ? &file->path : NULL, target);
}

int proc_jump_to_cwd(struct synthetic_node *node, struct path *target)
{
    struct task *task = NULL;
    TRY(inspect_link(node, &task));
    return jump_to(task->fs ? &task->fs->cwd : NULL, target);
}

int proc_jump_to_root(struct synthetic_node *node, struct path *target)
{
    struct task *task = NULL;
    TRY(inspect_link(node, &task));
    return jump_to(task->fs ? &task->fs->root : NULL, target);
}

/* A checkpoint may name any, as it finds open files again before the tables that hold them. */
static int next_descriptor(const struct synthetic_node *directory, int number)
{
    if (directory->kernel->freezer.held)
        return number;
    const struct task *task = proc_task(directory);
    return task && task->fds ? fdtable_next(task->fds, number) : -1;
}

/* Borrowed, or NULL. */
static struct file *file_of(const struct task *task, const struct synthetic_node *node)
{
    return task && task->fds ? fdtable_peek(task->fds, node->number) : NULL;
}

static int jump_to_descriptor(struct synthetic_node *node, struct path *target)
{
    struct task *task = NULL;
    TRY(inspect_link(node, &task));
    const struct file *file = file_of(task, node);
    return jump_to(file ? &file->path : NULL, target);
}

static void show_access_in_mode(struct synthetic_node *node)
{
    enum { LINK_SIZE = 64 };
    const struct file *file = file_of(proc_task(node), node);
    node->inode.attributes.size = LINK_SIZE;
    node->inode.attributes.mode = S_IFLNK | (file && file->readable ? S_IRUSR | S_IXUSR : 0) |
                                  (file && file->writable ? S_IWUSR | S_IXUSR : 0);
}

const struct synthetic_entry proc_fd_entries[] = {
    {
        .name = "",
        .mode = S_IFLNK,
        .next = next_descriptor,
        .jump = jump_to_descriptor,
        .refresh = show_access_in_mode,
    },
    {0},
};

static int show_descriptor(struct synthetic_node *node, struct text *text)
{
    struct task *task = NULL;
    TRY(inspect_link(node, &task));
    struct file *file = file_of(task, node);
    if (!file)
        return -ENOENT;
    file_describe(file, fdtable_closes_on_exec(task->fds, node->number), text);
    return 0;
}

const struct synthetic_entry proc_fdinfo_entries[] = {
    {.name = "", .mode = S_IFREG | 0444, .next = next_descriptor, .show = show_descriptor},
    {0},
};

static int show_namespace(struct synthetic_node *node, struct text *text)
{
    struct task *task = NULL;
    TRY(inspect_link(node, &task));
    text_printf(text, "%s:[%" PRId64 "]", node->entry->name, node->entry->argument);
    return 0;
}

/* A namespace is only an identity, for stat to compare. */
static const struct file_ops namespace_file_ops = {.kind = &reopened_file_kind};

static int open_namespace(struct inode *inode, struct file *file)
{
    (void)inode;
    file->ops = &namespace_file_ops;
    return 0;
}

static int create_namespace(struct vfs *vfs, uint64_t number, struct inode **inode)
{
    static const struct inode_ops ops = {.kind = &proc_namespace_kind, .open = open_namespace};
    if (!(*inode = NEW(struct inode)))
        return -ENOMEM;
    inode_init(*inode, vfs->anonymous->filesystem, &ops, S_IFREG | 0444, number);
    return 0;
}

static int describe_namespace(struct image *image, struct inode **inode)
{
    if (image->loading)
        TRY(create_namespace(image->kernel->vfs, 0, inode));
    return inode_visit_attributes(image, *inode);
}

const struct inode_kind proc_namespace_kind = {.name = "namespace", .describe = describe_namespace};

static int jump_to_namespace(struct synthetic_node *node, struct path *target)
{
    struct task *task = NULL;
    TRY(inspect_link(node, &task));
    struct mount *mount = node->kernel->vfs->anonymous;
    OWNED(inode) inode = NULL;
    TRY(create_namespace(node->kernel->vfs, node->entry->argument, &inode));
    OWNED(file) file = NULL;
    TRY(file_open_unlinked(mount, inode, bytes_of_string(node->entry->name), O_RDONLY, &file));
    return jump_to(&file->path, target);
}

#define NAMESPACE(name_, number)                                                           \
    {                                                                                      \
        .name = name_, .mode = S_IFLNK | 0777, .argument = number, .show = show_namespace, \
        .jump = jump_to_namespace                                                          \
    }

const struct synthetic_entry proc_ns_entries[] = {
    NAMESPACE("cgroup", SANDBOX_NAMESPACES),  NAMESPACE("ipc", SANDBOX_NAMESPACES + 1),
    NAMESPACE("mnt", SANDBOX_NAMESPACES + 2), NAMESPACE("net", SANDBOX_NAMESPACES + 3),
    NAMESPACE("pid", SANDBOX_NAMESPACES + 4), NAMESPACE("user", USER_NAMESPACE),
    NAMESPACE("uts", SANDBOX_NAMESPACES + 5), {0},
};
