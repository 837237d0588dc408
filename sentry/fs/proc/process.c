/* The directories of processes and threads, and their smaller files. */
#include "sentry/fs/proc/files.h"
#include "sentry/mm/mm.h"

enum { OOM_ADJUSTMENT_MAX = 1000 };

#define IDENTITY_MAP "         0          0 4294967295\n"

struct task *proc_task(const struct synthetic_node *node)
{
    struct task *task = kernel_find_task(node->kernel, node->thread);
    return task && task->process == node->process ? task : NULL;
}

int proc_inspect(const struct synthetic_node *node, struct task **task)
{
    struct task *found = proc_task(node);
    if (!found)
        return -ESRCH;
    if (!task_may_access(found, ACCESS_BY_FILESYSTEM_IDS))
        return -EACCES;
    *task = found;
    return 0;
}

int proc_tracer_permission(struct synthetic_node *node, uint32_t access)
{
    if ((access & MAY_WRITE) && !(node->entry->mode & S_IWUSR))
        return -EACCES;
    TRY(inode_check_mode(&node->inode, access));
    struct task *task = NULL;
    return proc_inspect(node, &task);
}

bool proc_is_own(const struct synthetic_node *node)
{
    const struct task *caller = task_current_or_null();
    return caller && caller->process == node->process;
}

/* A process whose files have become root's still reaches these. */
static int own_permission(struct synthetic_node *node, uint32_t access)
{
    return proc_is_own(node) && !(access & MAY_WRITE && S_ISDIR(node->entry->mode))
               ? 0
               : inode_check_mode(&node->inode, access);
}

static int show_name(struct synthetic_node *node, struct text *text)
{
    text_printf(text, "%s\n", TASK_OR_FAIL(node)->name);
    return 0;
}

static int store_name(struct synthetic_node *node, struct bytes value)
{
    struct task *task = TASK_OR_FAIL(node);
    if (!proc_is_own(node))
        return -EINVAL;
    span_zero(SPAN_OF(task->name));
    span_copy_string(SPAN_OF(task->name), value);
    return 0;
}

static int show_oom_adjustment(struct synthetic_node *node, struct text *text)
{
    text_printf(text, "%d\n", TASK_OR_FAIL(node)->process->oom_score_adj);
    return 0;
}

static int store_oom_adjustment(struct synthetic_node *node, struct bytes value)
{
    struct process *process = TASK_OR_FAIL(node)->process;
    int64_t adjustment = 0;
    TRY(synthetic_parse_number(value, -OOM_ADJUSTMENT_MAX, OOM_ADJUSTMENT_MAX, &adjustment));
    if (adjustment < MIN(process->oom_score_adj, 0) && !caller_capable(CAP_SYS_RESOURCE))
        return -EACCES;
    process->oom_score_adj = (int)adjustment;
    return 0;
}

/* Its share of memory in thousandths, adjusted, on Linux's scale. */
static int show_oom_score(struct synthetic_node *node, struct text *text)
{
    uint64_t resident = residence_total(residence_of(TASK_OR_FAIL(node)));
    uint64_t total = MAX(system_memory(node->kernel).total, 1U);
    const struct task *task = TASK_OR_FAIL(node);
    int adjustment = task->process->oom_score_adj;
    int64_t score = 0;
    if (task->mm && adjustment > -OOM_ADJUSTMENT_MAX) {
        int64_t share = (int64_t)(resident * OOM_ADJUSTMENT_MAX / total);
        score = (OOM_ADJUSTMENT_MAX + share + adjustment) * 2 / 3;
    }
    text_printf(text, "%" PRId64 "\n", score);
    return 0;
}

static int show_timer_slack(struct synthetic_node *node, struct text *text)
{
    const struct task *task = TASK_OR_FAIL(node);
    if (task != task_current_or_null() && !caller_capable(CAP_SYS_NICE))
        return -EPERM;
    text_printf(text, "%" PRIu64 "\n", scheduling_timer_slack(&task->scheduling));
    return 0;
}

static int store_timer_slack(struct synthetic_node *node, struct bytes value)
{
    int64_t slack = 0;
    TRY(synthetic_parse_number(value, 0, INT64_MAX, &slack));
    struct task *task = TASK_OR_FAIL(node);
    if (task != task_current_or_null() && !caller_capable(CAP_SYS_NICE))
        return -EPERM;
    task->scheduling.timer_slack = slack;
    return 0;
}

static int show_personality(struct synthetic_node *node, struct text *text)
{
    struct task *task = NULL;
    TRY(proc_inspect(node, &task));
    text_printf(text, "%08x\n", task->personality);
    return 0;
}

static int show_schedstat(struct synthetic_node *node, struct text *text)
{
    struct usage usage = usage_of_task(TASK_OR_FAIL(node));
    text_printf(text, "%" PRId64 " 0 0\n", usage.time.user + usage.time.system);
    return 0;
}

static int show_children(struct synthetic_node *node, struct text *text)
{
    const struct task *task = TASK_OR_FAIL(node);
    LIST_FOR_EACH (struct process, child, &task->process->children, sibling_link) {
        if (child->parent_thread == task)
            text_printf(text, "%d ", child->pid);
    }
    return 0;
}

static int show_mounts(struct synthetic_node *node, struct text *text)
{
    const struct task *task = TASK_OR_FAIL(node);
    if (!task->fs)
        return -EINVAL;
    (node->entry->argument ? mounts_describe_fully : mounts_describe)(task->fs, text);
    return 0;
}

static const struct synthetic_entry *network_tables(const struct synthetic_node *node)
{
    const struct proc_network *network = synthetic_data(node);
    return network->tables;
}

#define TRACER_FILE(name_, mode_, show_)                         \
    {                                                            \
        .name = name_, .mode = S_IFREG | (mode_), .show = show_, \
        .permission = proc_tracer_permission                     \
    }

#define MAGIC_LINK(name_, jump_)                             \
    {                                                        \
        .name = name_, .mode = S_IFLNK | 0777, .jump = jump_ \
    }

/* What a thread's directory has too. The most used come first. */
/* clang-format off */
#define THREAD_ENTRIES                                                                           \
    {.name = "fd", .mode = S_IFDIR | 0500, .children = proc_fd_entries,                          \
     .permission = own_permission},                                                              \
    MAGIC_LINK("exe", proc_jump_to_executable),                                                  \
    SYNTHETIC_FILE("stat", proc_show_stat),                                                      \
    SYNTHETIC_FILE("status", proc_show_status),                                                  \
    SYNTHETIC_FILE("cmdline", proc_show_cmdline),                                                \
    TRACER_FILE("maps", 0444, proc_show_maps),                                                   \
    TRACER_FILE("auxv", 0400, proc_show_auxv),                                                   \
    SYNTHETIC_TEXT("cgroup", "0::/\n"),                                                          \
    {.name = "comm", .mode = S_IFREG | 0644, .show = show_name, .store = store_name,             \
     .permission = own_permission},                                                              \
    SYNTHETIC_TEXT("cpuset", "/\n"),                                                             \
    MAGIC_LINK("cwd", proc_jump_to_cwd),                                                         \
    TRACER_FILE("environ", 0400, proc_show_environ),                                             \
    {.name = "fdinfo", .mode = S_IFDIR | 0555, .children = proc_fdinfo_entries,                  \
     .permission = proc_tracer_permission},                                                      \
    SYNTHETIC_TEXT("gid_map", IDENTITY_MAP),                                                     \
    SYNTHETIC_FILE("limits", proc_show_limits),                                                  \
    {.name = "mem", .mode = S_IFREG | 0600, .open = proc_open_memory,                            \
     .permission = proc_tracer_permission},                                                      \
    {.name = "mountinfo", .mode = S_IFREG | 0444, .show = show_mounts, .argument = true},        \
    SYNTHETIC_FILE("mounts", show_mounts),                                                       \
    {.name = "net", .mode = S_IFDIR | 0555, .find_children = network_tables},                    \
    {.name = "ns", .mode = S_IFDIR | 0511, .children = proc_ns_entries},                         \
    SYNTHETIC_FILE("oom_score", show_oom_score),                                                 \
    SYNTHETIC_SETTING("oom_score_adj", show_oom_adjustment, store_oom_adjustment),               \
    TRACER_FILE("personality", 0400, show_personality),                                          \
    MAGIC_LINK("root", proc_jump_to_root),                                                       \
    SYNTHETIC_FILE("schedstat", show_schedstat),                                                 \
    SYNTHETIC_TEXT("setgroups", "allow\n"),                                                      \
    TRACER_FILE("smaps", 0444, proc_show_smaps),                                                 \
    TRACER_FILE("smaps_rollup", 0444, proc_show_smaps_rollup),                                   \
    SYNTHETIC_FILE("statm", proc_show_statm),                                                    \
    SYNTHETIC_TEXT("uid_map", IDENTITY_MAP),                                                     \
    SYNTHETIC_TEXT("wchan", "0")
/* clang-format on */

static const struct synthetic_entry thread_entries[] = {
    THREAD_ENTRIES,
    SYNTHETIC_FILE("children", show_children),
    {0},
};

/* A process's threads are in no order, so for a long list the kernel's table is quicker. */
static int next_thread(const struct synthetic_node *directory, int number)
{
    enum { SHORT_LIST = 64 };
    if (directory->process->threads.length > SHORT_LIST) {
        const struct task *task = kernel_next_task(directory->kernel, number);
        while (task && task->process != directory->process)
            task = kernel_next_task(directory->kernel, task->tid + 1);
        return task ? task->tid : -1;
    }
    int lowest = -1;
    LIST_FOR_EACH (struct task, task, &directory->process->threads, thread_link) {
        if (task->tid >= number && (lowest < 0 || task->tid < lowest))
            lowest = task->tid;
    }
    return lowest;
}

static struct process *process_of_own_thread(const struct synthetic_node *directory, int number)
{
    const struct task *task = kernel_find_task(directory->kernel, number);
    return task && task->process == directory->process ? task->process : NULL;
}

static const struct synthetic_entry task_entries[] = {
    {
        .name = "",
        .mode = S_IFDIR | 0555,
        .children = thread_entries,
        .next = next_thread,
        .process_of = process_of_own_thread,
    },
    {0},
};

/* Programs count threads by this. */
static void count_threads(struct synthetic_node *node)
{
    node->inode.attributes.links = 2 + (uint32_t)node->process->threads.length;
}

const struct synthetic_entry proc_process_entries[] = {
    THREAD_ENTRIES,
    {.name = "task", .mode = S_IFDIR | 0555, .children = task_entries, .refresh = count_threads},
    {
        .name = "timerslack_ns",
        .mode = S_IFREG | 0666,
        .show = show_timer_slack,
        .store = store_timer_slack,
    },
    {0},
};
