#include "sentry/kernel/usage.h"

#include "sentry/core/duration.h"
#include "sentry/kernel/residence.h"
#include "sentry/kernel/task.h"

enum { FEW_THREADS = 64, REUSE_NANOSECONDS_PER_THREAD = 2000 };

int64_t usage_expiry(const struct process *process)
{
    int64_t threads = (int64_t)process->threads.length;
    return threads > FEW_THREADS ? clock_deadline_after(threads * REUSE_NANOSECONDS_PER_THREAD) : 0;
}

static void add_time(struct cpu_time *sum, struct cpu_time more)
{
    sum->user += more.user;
    sum->system += more.system;
}

static int64_t uncounted_running(struct task *task)
{
    struct context *context = task->caller.context;
    if (!context)
        return 0;
    if (task->usage.context != context) {
        task->usage.context = context;
        task->usage.running_counted = 0;
    }
    return MAX(context_running_time(context) - task->usage.running_counted, INT64_C(0));
}

static struct cpu_time take_space_time(struct process_usage *usage, struct space *space,
                                       int64_t running)
{
    if (usage->space != space) {
        usage->borrows_space &= !usage->space;
        usage->space = space;
        usage->space_counted = (struct cpu_time){0};
    }
    if (usage->borrows_space)
        return (struct cpu_time){.user = running};
    struct cpu_time now = space_time(space);
    struct cpu_time spent = {MAX(now.user - usage->space_counted.user, INT64_C(0)),
                             MAX(now.system - usage->space_counted.system, INT64_C(0))};
    add_time(&usage->space_counted, spent);
    return spent;
}

static int64_t share_of(int64_t amount, int64_t part, int64_t whole)
{
    return part >= whole ? amount : (int64_t)((__int128)amount * part / whole);
}

/* Brings the counts of the process and its threads up to date. */
static void sample(struct process *process)
{
    struct process_usage *usage = &process->usage;
    struct task *member = NULL;
    int64_t running = usage->departed_running;
    LIST_FOR_EACH (struct task, task, &process->threads, thread_link) {
        running += uncounted_running(task);
        if (task->caller.context && task->mm)
            member = task;
    }
    if (!member)
        return;
    struct cpu_time spent = take_space_time(usage, member->caller.context->space, running);
    add_time(&usage->own.time, spent);
    usage->own.peak_resident = MAX(usage->own.peak_resident, mm_usage(member->mm).resident);
    usage->departed_running = 0;

    LIST_FOR_EACH (struct task, task, &process->threads, thread_link) {
        int64_t part = uncounted_running(task);
        if (part == 0)
            continue;
        struct cpu_time share = {share_of(spent.user, part, running),
                                 share_of(spent.system, part, running)};
        add_time(&task->usage.time, share);
        task->usage.running_counted += part;
        spent = (struct cpu_time){spent.user - share.user, spent.system - share.system};
        running -= part;
    }
}

struct usage usage_of_process(struct process *process)
{
    sample(process);
    return process->usage.own;
}

struct usage usage_of_task(struct task *task)
{
    struct process *process = task->process;
    if (clock_monotonic() >= process->usage.shares_expiry) {
        sample(process);
        process->usage.shares_expiry = usage_expiry(process);
    }
    return (struct usage){task->usage.time, process->usage.own.peak_resident};
}

static void add_usage(struct usage *sum, struct usage more)
{
    add_time(&sum->time, more.time);
    sum->peak_resident = MAX(sum->peak_resident, more.peak_resident);
}

struct usage usage_with_children(struct process *process)
{
    struct usage usage = usage_of_process(process);
    add_usage(&usage, process->usage.children);
    return usage;
}

void usage_reap(struct process *parent, struct process *child)
{
    add_usage(&parent->usage.children, usage_with_children(child));
}

struct linux_rusage usage_to_rusage(struct usage usage)
{
    return (struct linux_rusage){.user = nanoseconds_to_timeval(usage.time.user),
                                 .system = nanoseconds_to_timeval(usage.time.system),
                                 .peak_resident_kib = (int64_t)(usage.peak_resident / 1024)};
}

/* Programs time themselves by getrusage in tight loops, so the Gofer is not asked every time. */
struct linux_rusage usage_own_rusage(struct task *task, bool whole_process)
{
    struct process_usage *usage = &task->process->usage;
    struct ninep_residence *known = &usage->residence;
    if (clock_monotonic() >= usage->residence_expiry) {
        struct ninep_residence now = residence_of(task);
        now.peak = MAX(now.peak, known->peak); /* an exec starts a new count */
        *known = now;
        usage->residence_expiry = clock_monotonic() + MILLISECOND;
    }
    struct usage own = whole_process ? usage_of_process(task->process) : usage_of_task(task);
    own.peak_resident = known->peak;
    struct linux_rusage result = usage_to_rusage(own);
    if (whole_process) {
        result.minor_faults = (int64_t)known->minor_faults;
        result.major_faults = (int64_t)known->major_faults;
    }
    return result;
}

void usage_leave_space(struct task *task, bool last)
{
    if (last || task == task->process->leader) {
        sample(task->process);
        return;
    }
    int64_t running = uncounted_running(task);
    task->usage.running_counted += running;
    task->process->usage.departed_running += running;
}
