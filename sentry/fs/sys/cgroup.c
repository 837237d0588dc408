/* The container's own cgroup, as version 2 shows it, whichever version the host has. */
#include <inttypes.h>
#include <linux/magic.h>

#include "sentry/fs/sys/processor.h"
#include "sentry/fs/sys/sys.h"
#include "sentry/kernel/task.h"

enum { USUAL_WEIGHT = 100 };

enum { PROCESSES, THREADS };

enum amount {
    CPU_WEIGHT,
    MEMORY_CURRENT,
    MEMORY_LOW,
    MEMORY_MAX,
    SWAP_MAX,
    PIDS_CURRENT,
    PIDS_MAX,
};

#define NO_LIMIT UINT64_MAX

static void add_amount(struct text *text, uint64_t amount, char end)
{
    if (amount == NO_LIMIT)
        text_printf(text, "max%c", end);
    else
        text_printf(text, "%" PRIu64 "%c", amount, end);
}

static uint64_t swap_limit(const struct control_group *group)
{
    uint64_t both = group->memory_and_swap ?: NO_LIMIT;
    return both == NO_LIMIT ? NO_LIMIT : both - MIN(group->memory, both);
}

/* May block. */
static uint64_t memory_in_use(struct kernel *kernel)
{
    struct system_memory memory = system_memory(kernel);
    return memory.total - memory.free;
}

static uint64_t amount_of(struct kernel *kernel, enum amount which)
{
    const struct control_group *group = &kernel->group;
    switch (which) {
    case CPU_WEIGHT:
        return group->cpu_weight ?: USUAL_WEIGHT;
    case MEMORY_CURRENT:
        return memory_in_use(kernel);
    case MEMORY_LOW:
        return group->memory_reservation;
    case MEMORY_MAX:
        return group->memory ?: NO_LIMIT;
    case SWAP_MAX:
        return swap_limit(group);
    case PIDS_CURRENT:
        return kernel->task_count;
    default:
        return kernel->task_limit ?: NO_LIMIT;
    }
}

static int show_amount(struct synthetic_node *node, struct text *text)
{
    add_amount(text, amount_of(node->kernel, (enum amount)node->entry->argument), '\n');
    return 0;
}

static int show_members(struct synthetic_node *node, struct text *text)
{
    TREE_FOR_EACH (struct task, task, &node->kernel->ids->tasks, table_link) {
        bool is_listed = node->entry->argument == THREADS
                             ? task->mm != NULL
                             : task->tid == task->process->pid && task->process->live_threads > 0;
        if (is_listed && task->kernel == node->kernel)
            text_printf(text, "%d\n", task->tid);
    }
    return 0;
}

static int show_bandwidth(struct synthetic_node *node, struct text *text)
{
    add_amount(text, node->kernel->group.cpu_quota ?: NO_LIMIT, ' ');
    add_amount(text, control_group_period(&node->kernel->group), '\n');
    return 0;
}

static int show_cpu_usage(struct synthetic_node *node, struct text *text)
{
    struct cpu_time time = load_total_time(node->kernel);
    text_printf(text, "usage_usec %" PRId64 "\nuser_usec %" PRId64 "\nsystem_usec %" PRId64 "\n",
                (time.user + time.system) / MICROSECOND, time.user / MICROSECOND,
                time.system / MICROSECOND);
    return 0;
}

static int show_processors(struct synthetic_node *node, struct text *text)
{
    struct processor_set online = processors_below(control_group_processors(&node->kernel->group));
    processors_describe_list(&online, text);
    return 0;
}

/* As in /proc/meminfo, all that is in use counts as anonymous. */
static int show_memory_usage(struct synthetic_node *node, struct text *text)
{
    uint64_t used = memory_in_use(node->kernel);
    text_printf(text,
                "anon %" PRIu64 "\nfile 0\nkernel 0\nshmem 0\ninactive_anon 0\n"
                "active_anon %" PRIu64 "\ninactive_file 0\nactive_file 0\nslab_reclaimable 0\n",
                used, used);
    return 0;
}

static int show_memory_events(struct synthetic_node *node, struct text *text)
{
    uint64_t kills = node->kernel->group.host_kills;
    text_printf(text, "oom %" PRIu64 "\noom_kill %" PRIu64 "\n", kills, kills);
    return 0;
}

static const struct synthetic_entry entries[] = {
    SYNTHETIC_TEXT("cgroup.controllers", "cpuset cpu memory pids\n"),
    SYNTHETIC_TEXT("cgroup.events", "populated 1\nfrozen 0\n"),
    SYNTHETIC_VARIANT("cgroup.procs", show_members, PROCESSES),
    SYNTHETIC_TEXT("cgroup.subtree_control", ""),
    SYNTHETIC_VARIANT("cgroup.threads", show_members, THREADS),
    SYNTHETIC_TEXT("cgroup.type", "domain\n"),
    SYNTHETIC_FILE("cpu.max", show_bandwidth),
    SYNTHETIC_FILE("cpu.stat", show_cpu_usage),
    SYNTHETIC_VARIANT("cpu.weight", show_amount, CPU_WEIGHT),
    SYNTHETIC_FILE("cpuset.cpus", show_processors),
    SYNTHETIC_FILE("cpuset.cpus.effective", show_processors),
    SYNTHETIC_NUMBER("cpuset.mems", 0),
    SYNTHETIC_NUMBER("cpuset.mems.effective", 0),
    SYNTHETIC_VARIANT("memory.current", show_amount, MEMORY_CURRENT),
    SYNTHETIC_FILE("memory.events", show_memory_events),
    SYNTHETIC_TEXT("memory.high", "max\n"),
    SYNTHETIC_VARIANT("memory.low", show_amount, MEMORY_LOW),
    SYNTHETIC_VARIANT("memory.max", show_amount, MEMORY_MAX),
    SYNTHETIC_NUMBER("memory.min", 0),
    SYNTHETIC_FILE("memory.stat", show_memory_usage),
    SYNTHETIC_NUMBER("memory.swap.current", 0),
    SYNTHETIC_VARIANT("memory.swap.max", show_amount, SWAP_MAX),
    SYNTHETIC_VARIANT("pids.current", show_amount, PIDS_CURRENT),
    SYNTHETIC_VARIANT("pids.max", show_amount, PIDS_MAX),
    {0},
};

int cgroupfs_create(struct kernel *kernel, struct filesystem **filesystem)
{
    static const struct synthetic_entry root = SYNTHETIC_DIRECTORY("", entries);
    static const struct synthetic_type type = {
        .name = "cgroup2", .magic = CGROUP2_SUPER_MAGIC, .root = &root};
    return synthetic_create(&type, kernel, NULL, filesystem);
}
