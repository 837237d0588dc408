#include "sentry/kernel/residence.h"

#include "sentry/kernel/task.h"
#include "sentry/mm/mm.h"
#include "sentry/vfs/vfs.h"

/* A sum is used again for this many times as long as it took, and for at most a second. */
enum { SUM_LIFE_FACTOR = 10 };

static struct ninep_residence measure(struct task *task)
{
    struct ninep_residence residence = {0};
    const struct kernel *kernel = task->kernel;
    const struct residence_source *source = kernel->residence_source;
    uint64_t estimate = mm_usage(task->mm).resident;
    int stub = space_host_id(mm_space(task->mm));
    int result = source ? source->measure(kernel->vfs->gofer, stub, &residence) : -EOPNOTSUPP;
    if (result < 0 && result != -ESRCH)
        return (struct ninep_residence){.anonymous = estimate, .peak = estimate};
    return residence;
}

struct ninep_residence residence_of(struct task *task)
{
    if (!task->mm)
        return (struct ninep_residence){0};
    OWNED(process) process = process_take(task->process);
    if (clock_monotonic() >= process->usage.measured_expiry) {
        process->usage.measured = measure(task);
        process->usage.measured_expiry = usage_expiry(process);
    }
    return process->usage.measured;
}

/* NULL if it has no address space of its own. */
static struct task *thread_with_memory(struct process *process)
{
    LIST_FOR_EACH (struct task, task, &process->threads, thread_link) {
        if (task->mm && !(process->usage.borrows_space && !process->execs))
            return task;
    }
    return NULL;
}

uint64_t residence_peak_of(struct process *process)
{
    struct task *task = thread_with_memory(process);
    return task ? measure(task).peak : 0;
}

uint64_t residence_of_all(struct kernel *kernel)
{
    int64_t start = clock_monotonic();
    if (start < kernel->resident_sum_expiry)
        return kernel->resident_sum;
    uint64_t sum = 0;
    struct process *process = NULL;
    for (int pid = 0; (process = kernel_next_process(kernel, pid + 1));) {
        pid = process->pid;
        struct task *task = process->kernel == kernel ? thread_with_memory(process) : NULL;
        if (task)
            sum += residence_of(task).anonymous;
    }
    int64_t end = clock_monotonic();
    kernel->resident_sum = sum;
    kernel->resident_sum_expiry = end + MIN((end - start) * SUM_LIFE_FACTOR, (int64_t)SECOND);
    return sum;
}

static void mark_resident(struct span pages)
{
    for (size_t index = 0; index < pages.length; index++)
        pages.data[index] = 1;
}

/* All of a file counts as resident, as on Linux when the caller may not inspect its cache. */
void residence_of_pages(struct task *task, uaddr start, struct span pages)
{
    const struct residence_source *source = task->kernel->residence_source;
    int stub = space_host_id(mm_space(task->mm));
    if (!source || source->find_present(task->kernel->vfs->gofer, stub, start, pages) < 0)
        mark_resident(pages);
    uint64_t end = start.va + pages.length * PAGE_BYTES;
    struct mapping_view view = {.range.end = start.va};
    while (mm_next_mapping(task->mm, view.range.end, &view) && view.range.start < end) {
        uint64_t first = (MAX(view.range.start, start.va) - start.va) / PAGE_BYTES;
        uint64_t last = (MIN(view.range.end, end) - start.va) / PAGE_BYTES;
        if (view.file)
            mark_resident(span_slice(pages, first, last - first));
    }
}

void residence_begin_search(struct task *task, struct page_search *search)
{
    const struct residence_source *source = task->kernel->residence_source;
    *search = (struct page_search){.mm = task->mm,
                                   .find = source ? source->find_own_pages : NULL,
                                   .gofer = task->kernel->vfs->gofer};
}

int memory_visit(struct image *image, struct mm **mm, struct context **context)
{
    const struct kernel *kernel = image->kernel;
    struct mm_setting setting = {.platform = kernel->platform, .patch_calls = kernel->patch_calls};
    if (kernel->residence_source) {
        setting.find_own_pages = kernel->residence_source->find_own_pages;
        setting.gofer = kernel->vfs->gofer;
    }
    return mm_visit(image, &setting, mm, context);
}
