/* The summaries of a thread or process: stat, statm, status and limits. */
#include <linux/personality.h>
#include <sys/resource.h>

#include "sentry/fs/proc/files.h"
#include "sentry/fs/sys/processor.h"
#include "sentry/kernel/seccomp.h"
#include "sentry/mm/mm.h"
#include "sentry/vfs/fdtable.h"

enum {
    FLAG_EXITING = 0x4,
    FLAG_NOT_EXECUTED = 0x40,
    FLAG_RANDOMIZED = 0x400000,
    BASE_PRIORITY = 20,
    OLD_SIGNALS = 0x7fffffff, /* all that stat shows */
};

static struct mm_usage memory_of(const struct task *task)
{
    return task->mm ? mm_usage(task->mm) : (struct mm_usage){0};
}

static void add_signed(struct text *text, const int64_t *values, size_t count)
{
    for (size_t index = 0; index < count; index++)
        text_printf(text, " %" PRId64, values[index]);
}

#define ADD_FIELDS(text, ...) \
    add_signed(text, (int64_t[]){__VA_ARGS__}, ARRAY_LENGTH(((int64_t[]){__VA_ARGS__})))

static void add_identity(struct text *text, const struct task *task)
{
    const struct process *process = task->process;
    const struct controlling_terminal *terminal = process->terminal;
    int flags = (task_has_exited(task) ? FLAG_EXITING : 0) |
                (process->execs ? 0 : FLAG_NOT_EXECUTED) |
                (task->personality & ADDR_NO_RANDOMIZE ? 0 : FLAG_RANDOMIZED);
    text_printf(text, "%d (%s) %c", task->tid, task->name, task_state_letter(task));
    ADD_FIELDS(text, process_parent_id(process), process->group->id, process->group->session->id,
               terminal ? terminal->device : 0,
               terminal && terminal->foreground ? terminal->foreground->id : -1, flags);
}

/* Page faults are known only for the whole of a live process. */
static void add_usage(struct text *text, struct task *task, struct ninep_residence residence,
                      bool whole_process)
{
    struct process *process = task->process;
    struct cpu_time own = (whole_process ? usage_of_process(process) : usage_of_task(task)).time;
    struct cpu_time children = process->usage.children.time;
    const struct scheduling *scheduling = &task->scheduling;
    struct mm_usage memory = memory_of(task);
    ADD_FIELDS(text, whole_process ? residence.minor_faults : 0, 0,
               whole_process ? residence.major_faults : 0, 0, nanoseconds_to_ticks(own.user),
               nanoseconds_to_ticks(own.system), nanoseconds_to_ticks(children.user),
               nanoseconds_to_ticks(children.system));
    ADD_FIELDS(text,
               scheduling->priority ? -1 - scheduling->priority : BASE_PRIORITY + scheduling->nice,
               scheduling->nice, process->threads.length, 0, nanoseconds_to_ticks(task->start_time),
               memory.total, residence_total(residence) / PAGE_BYTES);
    text_printf(text, " %" PRIu64, process->limits.of[RLIMIT_RSS].soft);
}

int proc_show_stat(struct synthetic_node *node, struct text *text)
{
    static const struct mm_layout hidden;
    struct ninep_residence residence = residence_of(TASK_OR_FAIL(node));
    struct task *task = TASK_OR_FAIL(node);
    const struct process *process = task->process;
    bool permitted = task_may_access(task, ACCESS_BY_FILESYSTEM_IDS);
    const struct mm_layout *layout = permitted && task->mm ? mm_layout(task->mm) : &hidden;
    add_identity(text, task);
    add_usage(text, task, residence, node->parent->entry->children == proc_process_entries);
    ADD_FIELDS(text, layout->code.start, layout->code.end, layout->stack_start, 0, 0);
    ADD_FIELDS(text, task->signals.queue.pending & OLD_SIGNALS, task->signals.blocked & OLD_SIGNALS,
               signals_ignored(process) & OLD_SIGNALS, signals_caught(process) & OLD_SIGNALS);
    ADD_FIELDS(text, 0, 0, 0, task == process->leader ? process->exit_signal : -1, 0,
               task->scheduling.priority, task->scheduling.policy, 0, 0, 0);
    ADD_FIELDS(text, layout->data.start, layout->data.end, layout->heap_start,
               layout->arguments.start, layout->arguments.end, layout->environment.start,
               layout->environment.end, permitted ? task->exit_status : 0);
    text_printf(text, "\n");
    return 0;
}

int proc_show_statm(struct synthetic_node *node, struct text *text)
{
    struct ninep_residence residence = residence_of(TASK_OR_FAIL(node));
    struct mm_usage memory = memory_of(TASK_OR_FAIL(node));
    text_printf(text, "%" PRIu64, memory.total / PAGE_BYTES);
    ADD_FIELDS(text, residence_total(residence) / PAGE_BYTES,
               (residence.file + residence.shared) / PAGE_BYTES, memory.code / PAGE_BYTES, 0,
               (memory.data + memory.stack) / PAGE_BYTES, 0);
    text_printf(text, "\n");
    return 0;
}

static const char *state_name(char letter)
{
    switch (letter) {
    case 'R':
        return "running";
    case 'S':
        return "sleeping";
    case 'D':
        return "disk sleep";
    case 'T':
        return "stopped";
    case 't':
        return "tracing stop";
    case 'Z':
        return "zombie";
    default:
        return "dead";
    }
}

static void add_name_lines(struct text *text, const struct task *task)
{
    text_printf(text, "Name:\t");
    for (const char *letter = task->name; *letter; letter++) {
        bool escaped = *letter == '\n' || *letter == '\\';
        text_printf(text, "%s%c", escaped ? "\\" : "", *letter == '\n' ? 'n' : *letter);
    }
    if (task->fs)
        text_printf(text, "\nUmask:\t%04o", task->fs->umask);
    char state = task_state_letter(task);
    text_printf(text, "\nState:\t%c (%s)\n", state, state_name(state));
}

static void add_ids(struct text *text, const char *label, struct identity ids)
{
    text_printf(text, "%s:\t%u\t%u\t%u\t%u\n", label, ids.real, ids.effective, ids.saved,
                ids.filesystem);
}

static void add_identity_lines(struct text *text, const struct task *task)
{
    const struct process *process = task->process;
    const struct credentials *credentials = task->caller.credentials;
    text_printf(text, "Tgid:\t%d\nNgid:\t0\nPid:\t%d\nPPid:\t%d\nTracerPid:\t%d\n", process->pid,
                task->tid, process_parent_id(process), task_tracer_id(task));
    add_ids(text, "Uid", credentials->user);
    add_ids(text, "Gid", credentials->group);
    text_printf(text, "FDSize:\t%zu\nGroups:\t", task->fds ? fdtable_capacity(task->fds) : 0);
    for (size_t index = 0; index < credentials->group_count; index++)
        text_printf(text, "%s%u", index ? " " : "", credentials->groups[index]);
    text_printf(text, " \nNStgid:\t%d\nNSpid:\t%d\nNSpgid:\t%d\nNSsid:\t%d\nKthread:\t0\n",
                process->pid, task->tid, process->group->id, process->group->session->id);
}

static void add_size(struct text *text, const char *label, uint64_t bytes)
{
    text_printf(text, "%s:\t%8" PRIu64 " kB\n", label, bytes / KIB);
}

static void add_memory_lines(struct text *text, struct task *task, struct ninep_residence residence)
{
    struct mm_usage memory = mm_usage(task->mm);
    uint64_t program = MIN(page_ceil(urange_length(mm_layout(task->mm)->code)), memory.code);
    add_size(text, "VmPeak", memory.peak);
    add_size(text, "VmSize", memory.total);
    add_size(text, "VmLck", memory.locked);
    add_size(text, "VmPin", 0);
    add_size(text, "VmHWM", residence.peak);
    add_size(text, "VmRSS", residence_total(residence));
    add_size(text, "RssAnon", residence.anonymous);
    add_size(text, "RssFile", residence.file);
    add_size(text, "RssShmem", residence.shared);
    add_size(text, "VmData", memory.data);
    add_size(text, "VmStk", memory.stack);
    add_size(text, "VmExe", program);
    add_size(text, "VmLib", memory.code - program);
    add_size(text, "VmSwap", 0);
}

static void add_mask(struct text *text, const char *label, uint64_t mask)
{
    text_printf(text, "%s:\t%016" PRIx64 "\n", label, mask);
}

static void add_signal_lines(struct text *text, const struct task *task)
{
    const struct process *process = task->process;
    text_printf(text, "Threads:\t%zu\nSigQ:\t%" PRIu64 "/%" PRIu64 "\n", process->threads.length,
                task->kernel->queued_signals, process->limits.of[RLIMIT_SIGPENDING].soft);
    add_mask(text, "SigPnd", task->signals.queue.pending);
    add_mask(text, "ShdPnd", process->signals.queue.pending);
    add_mask(text, "SigBlk", task->signals.blocked);
    add_mask(text, "SigIgn", signals_ignored(process));
    add_mask(text, "SigCgt", signals_caught(process));
}

static void add_privilege_lines(struct text *text, const struct task *task)
{
    const struct capability_sets *capabilities = &task->caller.credentials->capabilities;
    add_mask(text, "CapInh", capabilities->inheritable);
    add_mask(text, "CapPrm", capabilities->permitted);
    add_mask(text, "CapEff", capabilities->effective);
    add_mask(text, "CapBnd", capabilities->bounding);
    add_mask(text, "CapAmb", capabilities->ambient);
    text_printf(text, "NoNewPrivs:\t%d\nSeccomp:\t%d\nSeccomp_filters:\t%zu\n",
                task->no_new_privileges, task->seccomp_mode, seccomp_filter_count(task));
}

static void add_scheduling_lines(struct text *text, const struct task *task)
{
    struct processor_set allowed = scheduling_affinity(task);
    text_printf(text, "Cpus_allowed:\t");
    processors_describe_mask(&allowed, text);
    text_printf(text, "Cpus_allowed_list:\t");
    processors_describe_list(&allowed, text);
    text_printf(text, "Mems_allowed:\t1\nMems_allowed_list:\t0\n"
                      "voluntary_ctxt_switches:\t0\nnonvoluntary_ctxt_switches:\t0\n");
}

int proc_show_status(struct synthetic_node *node, struct text *text)
{
    struct ninep_residence residence = residence_of(TASK_OR_FAIL(node));
    struct task *task = TASK_OR_FAIL(node);
    add_name_lines(text, task);
    add_identity_lines(text, task);
    if (task->mm)
        add_memory_lines(text, task, residence);
    add_signal_lines(text, task);
    add_privilege_lines(text, task);
    add_scheduling_lines(text, task);
    return 0;
}

static void add_limit(struct text *text, uint64_t limit)
{
    if (limit == LINUX_RLIM_INFINITY)
        text_printf(text, "%-21s", "unlimited");
    else
        text_printf(text, "%-21" PRIu64, limit);
}

int proc_show_limits(struct synthetic_node *node, struct text *text)
{
    static const struct {
        const char *name, *unit;
    } resources[LINUX_RLIMIT_COUNT] = {
        [RLIMIT_CPU] = {"cpu time", "seconds"},
        [RLIMIT_FSIZE] = {"file size", "bytes"},
        [RLIMIT_DATA] = {"data size", "bytes"},
        [RLIMIT_STACK] = {"stack size", "bytes"},
        [RLIMIT_CORE] = {"core file size", "bytes"},
        [RLIMIT_RSS] = {"resident set", "bytes"},
        [RLIMIT_NPROC] = {"processes", "processes"},
        [RLIMIT_NOFILE] = {"open files", "files"},
        [RLIMIT_MEMLOCK] = {"locked memory", "bytes"},
        [RLIMIT_AS] = {"address space", "bytes"},
        [RLIMIT_LOCKS] = {"file locks", "locks"},
        [RLIMIT_SIGPENDING] = {"pending signals", "signals"},
        [RLIMIT_MSGQUEUE] = {"msgqueue size", "bytes"},
        [RLIMIT_NICE] = {"nice priority", NULL},
        [RLIMIT_RTPRIO] = {"realtime priority", NULL},
        [RLIMIT_RTTIME] = {"realtime timeout", "us"},
    };
    const struct limits *limits = &TASK_OR_FAIL(node)->process->limits;
    text_printf(text, "%-26s%-21s%-21s%-10s\n", "Limit", "Soft Limit", "Hard Limit", "Units");
    for (size_t index = 0; index < LINUX_RLIMIT_COUNT; index++) {
        text_printf(text, "Max %-22s", resources[index].name);
        add_limit(text, limits->of[index].soft);
        add_limit(text, limits->of[index].hard);
        if (resources[index].unit)
            text_printf(text, "%-10s", resources[index].unit);
        text_printf(text, "\n");
    }
    return 0;
}
