/* Starting the platform, and the lives of its stubs and their threads. */
#include "platform/ptrace/ptrace.h"

#include <errno.h>

#include "platform/nursery.h"
#include "platform/ptrace/internal.h"

static struct platform traced_platform;
static struct nursery first_nursery;

static int host_id(struct space *space)
{
    return tracee_of(space)->dead ? 0 : tracee_of(space)->pid;
}

static struct cpu_time time_of_space(struct space *space)
{
    if (host_id(space))
        stub_measure_time(host_id(space), &tracee_of(space)->time);
    return tracee_of(space)->time;
}

void tracee_kill(struct tracee *tracee)
{
    if (tracee->dead)
        return;
    time_of_space(&tracee->space);
    if (tracee->pid)
        HOST_SYSCALL(SYS_kill, tracee->pid, SIGKILL);
    tracee->dead = true;
    LIST_FOR_EACH (struct traced_thread, thread, &tracee->threads, in_tracee) {
        if (thread->waiter)
            fiber_wake(thread->waiter);
        if (thread->context.lost)
            thread->context.lost(thread->context.owner);
    }
}

void tracee_put(struct tracee *tracee)
{
    if (!refcount_drop(&tracee->references))
        return;
    while (!list_is_empty(&tracee->threads))
        heap_free(LIST_POP(&tracee->threads, struct traced_thread, in_tracee));
    heap_free(tracee);
}

static void release_space(struct space *space)
{
    tracee_kill(tracee_of(space));
    tracee_put(tracee_of(space));
}

static struct traced_thread *add_thread(struct tracee *tracee)
{
    struct traced_thread *thread = NEW(struct traced_thread);
    if (!thread)
        return NULL;
    thread->context.space = &tracee->space;
    thread->tracee = tracee;
    list_append(&tracee->threads, &thread->in_tracee);
    return thread;
}

/* The first thread of a stub that the host has yet to make; NULL without memory. */
static struct traced_thread *expect_tracee(struct platform *platform)
{
    struct tracee *tracee = NEW(struct tracee);
    if (!tracee)
        return NULL;
    *tracee = (struct tracee){.space = {platform}, .references = REFCOUNT_ONE};
    struct traced_thread *first = add_thread(tracee);
    if (!first)
        heap_free(tracee);
    return first;
}

static int clone_as(struct traced_thread *parent, uint64_t flags, struct traced_thread *offspring)
{
    parent->offspring = offspring;
    int64_t result = traced_call(parent, (struct host_call){SYS_clone, {flags}});
    if (result > 0 && tree_is_linked(&offspring->by_tid))
        return 0;
    return result == -ESRCH || result == -ENOMEM ? (int)result : -EAGAIN;
}

static int fork_space(struct context *context, struct context **child)
{
    struct traced_thread *first = expect_tracee(context->space->platform);
    if (!first)
        return -ENOMEM;
    int result = clone_as(traced_thread_of(context), FORK_FLAGS, first);
    if (result < 0)
        release_space(first->context.space);
    else
        *child = &first->context;
    return result;
}

static int start_host_thread(struct traced_thread *creator, struct traced_thread **started)
{
    if (creator->tracee->threads.length >= SLOT_COUNT)
        return -EAGAIN;
    struct traced_thread *thread = add_thread(creator->tracee);
    if (!thread)
        return -ENOMEM;
    int result = clone_as(creator, THREAD_FLAGS, thread);
    if (result == 0) {
        *started = thread;
    } else if (!tree_is_linked(&thread->by_tid)) {
        list_remove(&thread->in_tracee);
        heap_free(thread);
    }
    return result;
}

static int new_thread(struct context *context, struct context **added)
{
    struct traced_thread *creator = traced_thread_of(context);
    struct traced_thread *thread = LIST_POP(&creator->tracee->parked, struct traced_thread, parked);
    if (!thread)
        TRY(start_host_thread(creator, &thread));
    *added = &thread->context;
    return 0;
}

static void release(struct context *context)
{
    struct traced_thread *thread = traced_thread_of(context);
    thread->running_time = 0;
    list_prepend(&thread->tracee->parked, &thread->parked);
}

static int new_space(struct platform *platform, struct context **first)
{
    (void)platform;
    return platform_new_space(&first_nursery.platform, first);
}

static int64_t copy(struct space *space, int64_t number, struct span own, uaddr address,
                    uint64_t limit)
{
    struct tracee *tracee = tracee_of(space);
    if (tracee->dead)
        return -EFAULT;
    tracee->copies++;
    int64_t moved = stub_copy_memory(tracee->pid, number, own, address, limit);
    if (--tracee->copies == 0 && tracee->dead)
        tracer_wake();
    return moved;
}

static int64_t read_space(struct space *space, uaddr from, struct span to)
{
    return copy(space, SYS_process_vm_readv, to, from, space->platform->vdso_data.end);
}

static int64_t write_space(struct space *space, uaddr to, struct bytes from)
{
    return copy(space, SYS_process_vm_writev, span_make((void *)from.data, from.length), to,
                space->platform->guest_range.end);
}

static const struct platform_operations operations = {
    .new_space = new_space,
    .release_space = release_space,
    .read_space = read_space,
    .write_space = write_space,
    .space_time = time_of_space,
    .host_id = host_id,
    .barrier = traced_barrier,
    .fork = fork_space,
    .new_thread = new_thread,
    .release = release,
    .run = traced_run,
    .interrupt = traced_interrupt,
    .running_time = traced_running_time,
    .get_fpu = traced_get_fpu,
    .set_fpu = traced_set_fpu,
    .change_memory = traced_change_memory,
    .compare_exchange = traced_compare_exchange,
};

int ptrace_start(struct platform **platform, const char **step)
{
    traced_platform.operations = &operations;
    TRY(stubs_describe(&traced_platform, step));
    *step = "making the memory shared with stubs";
    int time_page_fd = TRY(stubs_share_time_page());
    struct traced_thread *zygote = expect_tracee(&traced_platform);
    if (!zygote)
        return -ENOMEM;
    TRY(tracer_start(zygote, time_page_fd, files_receiving_end(), step));
    host_close(time_page_fd);
    TRY(nursery_open(&first_nursery, &zygote->context));
    nursery_warm_up(&first_nursery);
    *platform = &traced_platform;
    return 0;
}
