/* The sandbox as a machine: its memory, load and processor time. */
#include "sentry/fs/proc/files.h"

enum { HUNDREDTHS = 100 };

static void add_size(struct text *text, const char *label, uint64_t bytes)
{
    text_printf(text, "%-16s%8" PRIu64 " kB\n", label, bytes / KIB);
}

static void add_zero_sizes(struct text *text, const char *const *labels)
{
    for (; *labels; labels++)
        add_size(text, *labels, 0);
}

/* The page cache is the host's, so all that is in use counts as anonymous. */
int proc_show_meminfo(struct synthetic_node *node, struct text *text)
{
    struct system_memory memory = system_memory(node->kernel);
    uint64_t used = memory.total - memory.free;
    add_size(text, "MemTotal:", memory.total);
    add_size(text, "MemFree:", memory.free);
    add_size(text, "MemAvailable:", memory.free);
    add_zero_sizes(text, (const char *[]){"Buffers:", "Cached:", "SwapCached:", NULL});
    add_size(text, "Active:", used);
    add_size(text, "Inactive:", 0);
    add_size(text, "Active(anon):", used);
    add_zero_sizes(text, (const char *[]){"Inactive(anon):", "Active(file):", "Inactive(file):",
                                          "SwapTotal:", "SwapFree:", "Dirty:", "Writeback:", NULL});
    add_size(text, "AnonPages:", used);
    add_zero_sizes(
        text, (const char *[]){"Mapped:", "Shmem:", "Slab:", "SReclaimable:", "SUnreclaim:", NULL});
    add_size(text, "CommitLimit:", memory.total / 2);
    add_size(text, "Committed_AS:", used);
    return 0;
}

int proc_show_vmstat(struct synthetic_node *node, struct text *text)
{
    struct system_memory memory = system_memory(node->kernel);
    text_printf(text,
                "nr_free_pages %" PRIu64 "\nnr_anon_pages %" PRIu64 "\n"
                "pgpgin 0\npgpgout 0\npswpin 0\npswpout 0\n",
                memory.free / PAGE_BYTES, (memory.total - memory.free) / PAGE_BYTES);
    return 0;
}

/* Summed over the processors. */
struct activity {
    struct cpu_time busy;
    int64_t idle;
};

static struct activity measure_activity(struct kernel *kernel)
{
    struct activity activity = {.busy = load_total_time(kernel)};
    int64_t available = clock_monotonic() * control_group_processors(&kernel->group);
    activity.idle = MAX(available - activity.busy.user - activity.busy.system, 0);
    return activity;
}

static size_t count_running(struct kernel *kernel)
{
    size_t count = 0;
    TREE_FOR_EACH (struct task, task, &kernel->ids->tasks, table_link)
        count += task_state_letter(task) == 'R';
    return count;
}

static void add_times(struct text *text, const struct activity *activity, unsigned divisor)
{
    text_printf(text, " %" PRId64 " 0 %" PRId64 " %" PRId64 " 0 0 0 0 0 0\n",
                nanoseconds_to_ticks(activity->busy.user / divisor),
                nanoseconds_to_ticks(activity->busy.system / divisor),
                nanoseconds_to_ticks(activity->idle / divisor));
}

/* Only the host knows where threads ran, so each processor is given an equal share. */
int proc_show_machine_stat(struct synthetic_node *node, struct text *text)
{
    struct activity activity = measure_activity(node->kernel);
    text_printf(text, "cpu ");
    add_times(text, &activity, 1);
    unsigned count = control_group_processors(&node->kernel->group);
    for (unsigned processor = 0; processor < count; processor++) {
        text_printf(text, "cpu%u", processor);
        add_times(text, &activity, count);
    }
    text_printf(text,
                "intr 0\nctxt 0\nbtime %" PRId64 "\nprocesses %" PRIu64 "\n"
                "procs_running %zu\nprocs_blocked 0\nsoftirq 0 0 0 0 0 0 0 0 0 0 0\n",
                (clock_realtime() - clock_monotonic()) / SECOND, node->kernel->tasks_created,
                count_running(node->kernel));
    return 0;
}

static void add_hundredths(struct text *text, uint64_t value, char end)
{
    text_printf(text, "%" PRIu64 ".%02" PRIu64 "%c", value / HUNDREDTHS, value % HUNDREDTHS, end);
}

int proc_show_uptime(struct synthetic_node *node, struct text *text)
{
    add_hundredths(text, clock_monotonic() / (SECOND / HUNDREDTHS), ' ');
    add_hundredths(text, measure_activity(node->kernel).idle / (SECOND / HUNDREDTHS), '\n');
    return 0;
}

int proc_show_loadavg(struct synthetic_node *node, struct text *text)
{
    struct kernel *kernel = node->kernel;
    const double *averages = load_averages(kernel);
    for (size_t index = 0; index < LOAD_AVERAGES; index++)
        add_hundredths(text, (uint64_t)(averages[index] * HUNDREDTHS), ' ');
    text_printf(text, "%zu/%zu %d\n", count_running(kernel), kernel->ids->tasks.length,
                kernel->ids->last_pid);
    return 0;
}
