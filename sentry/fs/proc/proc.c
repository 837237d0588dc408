/* The top of the proc filesystem. */
#include <linux/magic.h>

#include "sentry/fs/proc/files.h"
#include "sentry/mm/mm.h"
#include "sentry/vfs/lock.h"

static int show_self(struct synthetic_node *node, struct text *text)
{
    const struct task *task = task_current_or_null();
    if (!task)
        return -ENOENT;
    text_printf(text, "%d", task->process->pid);
    if (node->entry->argument)
        text_printf(text, "/task/%d", task->tid);
    return 0;
}

static int next_process(const struct synthetic_node *directory, int number)
{
    const struct process *process = kernel_next_process(directory->kernel, number);
    return process ? process->pid : -1;
}

/* Any thread can be named here, though only leaders are listed. */
static struct process *process_of_thread(const struct synthetic_node *directory, int number)
{
    const struct task *task = kernel_find_task(directory->kernel, number);
    return task ? task->process : NULL;
}

static int show_locks(struct synthetic_node *node, struct text *text)
{
    locks_describe(node->kernel->vfs, node->kernel->ids, text);
    return 0;
}

static int show_ipc(struct synthetic_node *node, struct text *text)
{
    static void (*const describe[])(struct kernel *, struct text *) = {
        messages_describe,
        semaphores_describe,
        segments_describe,
    };
    describe[node->entry->argument](node->kernel, text);
    return 0;
}

static const struct synthetic_entry ipc_entries[] = {
    SYNTHETIC_VARIANT("msg", show_ipc, 0),
    SYNTHETIC_VARIANT("sem", show_ipc, 1),
    SYNTHETIC_VARIANT("shm", show_ipc, 2),
    {0},
};

static const struct synthetic_entry terminal_entries[] = {
    SYNTHETIC_TEXT("drivers", "/dev/tty             /dev/tty        5       0 system:/dev/tty\n"
                              "/dev/ptmx            /dev/ptmx       5       2 system\n"
                              "pty_slave            /dev/pts      136 0-4095 pty:slave\n"),
    {0},
};

static const struct synthetic_entry root_entries[] = {
    {.name = "self", .mode = S_IFLNK | 0777, .show = show_self},
    {.name = "thread-self", .mode = S_IFLNK | 0777, .show = show_self, .argument = true},
    {
        .name = "",
        .mode = S_IFDIR | 0555,
        .children = proc_process_entries,
        .next = next_process,
        .process_of = process_of_thread,
    },
    SYNTHETIC_TEXT("cgroups", "#subsys_name\thierarchy\tnum_cgroups\tenabled\n"),
    SYNTHETIC_TEXT("cmdline", "\n"),
    SYNTHETIC_FILE("config.gz", proc_show_config),
    SYNTHETIC_FILE("cpuinfo", proc_show_cpuinfo),
    SYNTHETIC_TEXT("devices", "Character devices:\n  1 mem\n  5 /dev/tty\n  5 /dev/ptmx\n136 pts\n"
                              "\nBlock devices:\n"),
    SYNTHETIC_TEXT("diskstats", ""),
    SYNTHETIC_TEXT("filesystems", "nodev\tsysfs\nnodev\ttmpfs\nnodev\tproc\nnodev\tcgroup2\n"
                                  "nodev\tsockfs\nnodev\tpipefs\nnodev\tdevpts\nnodev\tmqueue\n"
                                  "nodev\t9p\n"),
    SYNTHETIC_FILE("loadavg", proc_show_loadavg),
    SYNTHETIC_FILE("locks", show_locks),
    SYNTHETIC_FILE("meminfo", proc_show_meminfo),
    SYNTHETIC_LINK("mounts", "self/mounts"),
    SYNTHETIC_LINK("net", "self/net"),
    SYNTHETIC_TEXT("partitions", "major minor  #blocks  name\n\n"),
    SYNTHETIC_FILE("stat", proc_show_machine_stat),
    SYNTHETIC_TEXT("swaps", "Filename\t\t\t\tType\t\tSize\t\tUsed\t\tPriority\n"),
    SYNTHETIC_DIRECTORY("sys", proc_settings_entries),
    SYNTHETIC_DIRECTORY("sysvipc", ipc_entries),
    SYNTHETIC_DIRECTORY("tty", terminal_entries),
    SYNTHETIC_FILE("uptime", proc_show_uptime),
    SYNTHETIC_TEXT("version",
                   SYSTEM_NAME " version " SYSTEM_RELEASE " (runsc-c) " SYSTEM_VERSION "\n"),
    SYNTHETIC_FILE("vmstat", proc_show_vmstat),
    {0},
};

/* A thread owns its files while it could be traced, and its public directories always. */
static void set_owner(struct synthetic_node *node)
{
    const struct task *task = node->process ? proc_task(node) : NULL;
    bool owns = task && (node->entry->mode == (S_IFDIR | 0555) ||
                         (task->mm && mm_layout(task->mm)->dumpable == DUMPABLE_BY_USER));
    node->inode.attributes.user = owns ? task->caller.credentials->user.effective : 0;
    node->inode.attributes.group = owns ? task->caller.credentials->group.effective : 0;
}

int proc_create(struct kernel *kernel, const struct proc_network *network,
                struct filesystem **filesystem)
{
    static const struct synthetic_entry root = SYNTHETIC_DIRECTORY("", root_entries);
    static const struct synthetic_type type = {
        .name = "proc",
        .magic = PROC_SUPER_MAGIC,
        .root = &root,
        .changes = true,
        .refresh = set_owner,
    };
    return synthetic_create(&type, kernel, network, filesystem);
}

struct process *proc_directory_process(const struct file *file)
{
    if (file->inode->filesystem->ops->magic != PROC_SUPER_MAGIC)
        return NULL;
    const struct synthetic_node *node = synthetic_node_of(file->inode);
    return node->entry->children == proc_process_entries ? node->process : NULL;
}
