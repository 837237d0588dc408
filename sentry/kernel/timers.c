#include "sentry/kernel/timers.h"

#include <sys/resource.h>
#include <sys/time.h>

#include "sentry/kernel/task_image.h"

struct posix_timer {
    struct tree_link link;
    struct process *process;
    struct task *thread; /* a reference, for SIGEV_THREAD_ID */
    struct guest_clock clock;
    struct clock_timer timer;
    struct queued_signal signal; /* its number is zero for SIGEV_NONE */
    int overrun;
};

static struct guest_clock processor_clock(struct process *process, bool user_time_only)
{
    return (struct guest_clock){CLOCK_OF_PROCESS, user_time_only, process->pid, process->kernel};
}

static void send_from_kernel(struct process *process, int signal)
{
    struct linux_siginfo info = siginfo_from_kernel(signal);
    signal_process(process, &info);
}

/* The thread with first claim to a timer's signal. Those that use processor time take turns. */
static struct task *thread_to_signal(struct process *process, const struct clock_timer *timer)
{
    if (timer->clock.source != CLOCK_OF_PROCESS && timer->clock.source != CLOCK_OF_THREAD)
        return process->leader;
    int last = process->timers.last_sampled;
    struct task *chosen = NULL;
    LIST_FOR_EACH (struct task, thread, &process->threads, thread_link) {
        bool runs = thread->state == TASK_ALIVE && !thread->caller.sleeping && !thread->parked;
        if (runs &&
            (!chosen || (unsigned)(thread->tid - last - 1) < (unsigned)(chosen->tid - last - 1)))
            chosen = thread;
    }
    if (!chosen)
        return process->leader;
    process->timers.last_sampled = chosen->tid;
    return chosen;
}

static void interval_ended(struct clock_timer *timer)
{
    struct interval_timer *interval = CONTAINER_OF(timer, struct interval_timer, timer);
    struct linux_siginfo info = siginfo_from_kernel(interval->signal);
    struct task *thread = thread_to_signal(interval->process, timer);
    if (thread)
        signal_process_of(thread, &info);
    clock_timer_advance(timer);
}

static struct clock_timer *interval_timer_of(struct process *process, int which)
{
    static const int signals[INTERVAL_TIMER_COUNT] = {
        [ITIMER_REAL] = SIGALRM, [ITIMER_VIRTUAL] = SIGVTALRM, [ITIMER_PROF] = SIGPROF};
    struct interval_timer *interval = &process->timers.intervals[which];
    interval->process = process;
    interval->signal = signals[which];
    interval->timer.expired = interval_ended;
    return &interval->timer;
}

void interval_timer_set(struct process *process, int which, struct timer_setting setting)
{
    struct guest_clock clock = processor_clock(process, which == ITIMER_VIRTUAL);
    if (which == ITIMER_REAL) {
        clock.source = CLOCK_OF_UPTIME;
        setting.interval = setting.value ? setting.interval : 0;
    }
    clock_timer_set(interval_timer_of(process, which), clock, setting, false);
}

/* As on Linux, the soft limit moves on by a second with each warning. */
static void processor_limit_reached(struct clock_timer *timer)
{
    struct process *process = CONTAINER_OF(timer, struct process, timers.processor_limit);
    struct linux_rlimit *limit = &process->limits.of[RLIMIT_CPU];
    uint64_t seconds = (uint64_t)(clock_read(timer->clock) / SECOND);
    if (seconds >= limit->hard) {
        process->unkillable = false;
        send_from_kernel(process, SIGKILL);
        return;
    }
    send_from_kernel(process, SIGXCPU);
    limit->soft = seconds + 1;
    timers_apply_processor_limit(process);
}

void timers_apply_processor_limit(struct process *process)
{
    uint64_t seconds = process->limits.of[RLIMIT_CPU].soft;
    struct timer_setting setting = {0};
    if (seconds < NEVER / SECOND && !process->timers.ended)
        setting.value = MAX((int64_t)seconds * SECOND, INT64_C(1));
    process->timers.processor_limit.expired = processor_limit_reached;
    clock_timer_set(&process->timers.processor_limit, processor_clock(process, false), setting,
                    true);
}

static void posix_timer_expired(struct clock_timer *expired)
{
    struct posix_timer *timer = CONTAINER_OF(expired, struct posix_timer, timer);
    if (timer->signal.info.signal == 0 || (timer->thread && task_has_exited(timer->thread)) ||
        signal_entry_is_queued(&timer->signal))
        return;
    struct task *thread = timer->thread ?: thread_to_signal(timer->process, expired);
    if (!thread || !signal_send_entry(thread, !timer->thread, &timer->signal))
        clock_timer_advance(expired);
}

static void posix_signal_taken(struct queued_signal *entry, struct linux_siginfo *info)
{
    struct posix_timer *timer = CONTAINER_OF(entry, struct posix_timer, signal);
    uint64_t missed = clock_timer_advance(&timer->timer);
    if (info)
        info->timer.overrun = timer->overrun = (int)MIN(missed, (uint64_t)INT32_MAX);
}

static int check_event(struct process *process, const struct linux_sigevent *event,
                       struct task **thread)
{
    switch (event->notify) {
    case SIGEV_NONE:
        return 0;
    case SIGEV_THREAD_ID:
        *thread = kernel_find_task(process->kernel, event->tid);
        if (!*thread || (*thread)->process != process)
            return -EINVAL;
        break;
    case SIGEV_SIGNAL:
    case SIGEV_THREAD:
        break;
    default:
        return -EINVAL;
    }
    return signal_is_valid(event->signal) ? 0 : -EINVAL;
}

static int unused_timer_id(struct process_timers *timers)
{
    for (;;) {
        int id = timers->next_id;
        timers->next_id = id == INT32_MAX ? 0 : id + 1;
        if (!tree_find(&timers->posix, (uint64_t)id))
            return id;
    }
}

static struct posix_timer *add_posix_timer(struct process *process, int id)
{
    struct posix_timer *timer = NEW(struct posix_timer);
    if (!timer)
        return NULL;
    timer->process = process;
    timer->timer.expired = posix_timer_expired;
    timer->signal.taken = posix_signal_taken;
    timer->signal.info = (struct linux_siginfo){.code = SI_TIMER, .timer.id = id};
    tree_insert(&process->timers.posix, &timer->link, (uint64_t)id);
    return timer;
}

int posix_timer_create(struct process *process, struct guest_clock clock,
                       const struct linux_sigevent *event)
{
    struct task *thread = NULL;
    if (process->timers.posix.length >= process->limits.of[RLIMIT_SIGPENDING].soft)
        return -EAGAIN;
    if (event)
        TRY(check_event(process, event, &thread));
    int id = unused_timer_id(&process->timers);
    struct posix_timer *timer = add_posix_timer(process, id);
    if (!timer)
        return -EAGAIN;
    timer->thread = thread ? task_take(thread) : NULL;
    timer->clock = clock;
    timer->signal.info.timer.value = event ? event->value : (uint64_t)id;
    if (!event || event->notify != SIGEV_NONE)
        timer->signal.info.signal = event ? event->signal : SIGALRM;
    return id;
}

struct posix_timer *posix_timer_find(struct process *process, int id)
{
    return TREE_FIND(&process->timers.posix, (uint64_t)id, struct posix_timer, link);
}

int posix_timer_set(struct posix_timer *timer, struct timer_setting setting, bool absolute)
{
    TRY(clock_read(timer->clock));
    signal_cancel_entry(timer->process, &timer->signal);
    timer->overrun = 0;
    setting.interval = setting.value ? setting.interval : 0;
    clock_timer_set(&timer->timer, timer->clock, setting, absolute);
    return 0;
}

struct timer_setting posix_timer_get(const struct posix_timer *timer)
{
    return clock_timer_get(&timer->timer);
}

int posix_timer_overrun(const struct posix_timer *timer)
{
    return timer->overrun;
}

struct queued_signal *posix_timer_entry(struct posix_timer *timer)
{
    return &timer->signal;
}

void posix_timer_delete(struct posix_timer *timer)
{
    clock_timer_stop(&timer->timer);
    signal_cancel_entry(timer->process, &timer->signal);
    tree_remove(&timer->process->timers.posix, &timer->link);
    if (timer->thread)
        task_put(timer->thread);
    heap_free(timer);
}

void timers_delete_posix(struct process *process)
{
    TREE_FOR_EACH (struct posix_timer, timer, &process->timers.posix, link)
        posix_timer_delete(timer);
}

void timers_end(struct process *process)
{
    process->timers.ended = true;
    timers_delete_posix(process);
    for (size_t which = 0; which < INTERVAL_TIMER_COUNT; which++)
        clock_timer_stop(&process->timers.intervals[which].timer);
    clock_timer_stop(&process->timers.processor_limit);
}

/* `timer` is NULL when loading. */
static int visit_posix_timer(struct image *image, struct process *process,
                             struct posix_timer *timer)
{
    int id = (int)image_unsigned(image, timer ? timer->link.key : 0, INT32_MAX);
    TRY(image_require(image, posix_timer_find(process, id) == timer, "timer id"));
    if (!timer && !(timer = add_posix_timer(process, id)))
        return -ENOMEM;
    task_visit(image, &timer->thread);
    TRY(image_require(image, !timer->thread || timer->thread->process == process, "timer"));
    VISIT_WITHIN(image, timer->signal.info.signal, 0, LINUX_SIGNAL_MAX);
    VISIT(image, timer->signal.info.timer.value);
    VISIT(image, timer->overrun);
    guest_clock_visit(image, &timer->clock);
    return clock_timer_visit(image, &timer->timer);
}

int timers_visit(struct image *image, struct process *process)
{
    struct process_timers *timers = &process->timers;
    for (int which = 0; which < INTERVAL_TIMER_COUNT; which++)
        clock_timer_visit(image, interval_timer_of(process, which));
    if (image->loading)
        timers_apply_processor_limit(process);
    VISIT_WITHIN(image, timers->next_id, 0, INT32_MAX);
    struct tree_link *link = tree_at_or_above(&timers->posix, 0);
    for (size_t left = image_count(image, timers->posix.length, INT32_MAX); left; left--) {
        TRY(visit_posix_timer(image, process, LINK_OWNER(link, struct posix_timer, link)));
        link = link ? tree_next(link) : NULL;
    }
    return image->error;
}
