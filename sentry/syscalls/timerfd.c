#include "sentry/syscalls/timerfd.h"

#include <inttypes.h>
#include <sys/timerfd.h>

#include "sentry/kernel/task.h"
#include "sentry/syscalls/handlers.h"
#include "sentry/vfs/file_image.h"
#include "sentry/vfs/vfs.h"

struct timerfd {
    int clock_id;
    uint32_t setting_flags;
    struct clock_timer timer;
    uint64_t expiries; /* while there are any, the timer rests */
    struct wait_queue expired;
};

static void count_expiry(struct clock_timer *timer)
{
    struct timerfd *timerfd = CONTAINER_OF(timer, struct timerfd, timer);
    timerfd->expiries = 1;
    wait_queue_wake(&timerfd->expired, POLLIN);
}

static int64_t timerfd_read(struct file *file, struct uio *io, int64_t *offset, uint32_t flags)
{
    (void)offset;
    struct timerfd *timerfd = file->data;
    if (io->remaining < sizeof(timerfd->expiries))
        return -EINVAL;
    while (timerfd->expiries == 0)
        TRY(flags & IO_NONBLOCK ? -EAGAIN : wait_on(&timerfd->expired, POLLIN, NEVER));
    uint64_t count = timerfd->expiries + clock_timer_advance(&timerfd->timer);
    timerfd->expiries = 0;
    return uio_put(io, BYTES_OF(count));
}

static int64_t timerfd_seek(struct file *file, int64_t offset, int whence)
{
    (void)offset;
    (void)whence;
    return file->position;
}

static uint32_t timerfd_poll(struct file *file, uint32_t events)
{
    (void)events;
    const struct timerfd *timerfd = file->data;
    return timerfd->expiries ? POLLIN : 0;
}

static struct wait_queue *timerfd_queue(struct file *file)
{
    struct timerfd *timerfd = file->data;
    return &timerfd->expired;
}

static void timerfd_describe(struct file *file, struct text *text)
{
    const struct timerfd *timerfd = file->data;
    struct linux_itimerspec setting = timer_setting_to_guest(clock_timer_get(&timerfd->timer));
    text_printf(text,
                "clockid: %d\nticks: %" PRIu64 "\nsettime flags: 0%o\n"
                "it_value: (%" PRId64 ", %" PRId64 ")\nit_interval: (%" PRId64 ", %" PRId64 ")\n",
                timerfd->clock_id, timerfd->expiries, timerfd->setting_flags, setting.value.seconds,
                setting.value.nanoseconds, setting.interval.seconds, setting.interval.nanoseconds);
}

static void timerfd_release(struct file *file)
{
    struct timerfd *timerfd = file->data;
    clock_timer_stop(&timerfd->timer);
    heap_free(timerfd);
}

static const struct file_ops timerfd_ops = {
    .read = timerfd_read,
    .seek = timerfd_seek,
    .poll = timerfd_poll,
    .queue = timerfd_queue,
    .describe = timerfd_describe,
    .release = timerfd_release,
    .kind = &timerfd_kind,
};

static int open_timerfd(struct vfs *vfs, int clock_id, uint32_t flags, struct file **file)
{
    struct timerfd *timerfd = NEW(struct timerfd);
    if (!timerfd)
        return -ENOMEM;
    timerfd->clock_id = clock_id;
    timerfd->timer.expired = count_expiry;
    int result = file_create_anonymous(vfs, "[timerfd]", &timerfd_ops, timerfd,
                                       O_RDWR | (flags & TFD_NONBLOCK), file);
    if (result < 0)
        heap_free(timerfd);
    return result;
}

int64_t sys_timerfd_create(struct task *task, int clock_id, uint32_t flags)
{
    bool alarm = clock_id == CLOCK_REALTIME_ALARM || clock_id == CLOCK_BOOTTIME_ALARM;
    if ((flags & ~(TFD_CLOEXEC | TFD_NONBLOCK)) ||
        (clock_id != CLOCK_REALTIME && clock_id != CLOCK_MONOTONIC && clock_id != CLOCK_BOOTTIME &&
         !alarm))
        return -EINVAL;
    if (alarm && !caller_capable(CAP_WAKE_ALARM))
        return -EPERM;
    OWNED(file) file = NULL;
    TRY(open_timerfd(task->kernel->vfs, clock_id, flags, &file));
    return fdtable_install(task->fds, file, flags & TFD_CLOEXEC);
}

/* Borrowed until the next release point. */
static int find_timerfd(struct task *task, int fd, struct timerfd **timerfd)
{
    struct file *file = fdtable_peek(task->fds, fd);
    if (!file || (file->flags & O_PATH))
        return -EBADF;
    *timerfd = file->data;
    return file->ops == &timerfd_ops ? 0 : -EINVAL;
}

int64_t sys_timerfd_settime(struct task *task, int fd, uint32_t flags, uaddr from, uaddr old_to)
{
    struct linux_itimerspec guest;
    struct timer_setting setting;
    struct timerfd *timerfd = NULL;
    TRY(COPY_IN(guest, from));
    if (flags & ~(TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET))
        return -EINVAL;
    TRY(timer_setting_from_guest(guest, &setting));
    TRY(find_timerfd(task, fd, &timerfd));
    guest = timer_setting_to_guest(clock_timer_get(&timerfd->timer));
    bool by_date = timerfd->clock_id == CLOCK_REALTIME || timerfd->clock_id == CLOCK_REALTIME_ALARM;
    struct guest_clock clock = {.source = by_date ? CLOCK_OF_DATE : CLOCK_OF_UPTIME,
                                .kernel = task->kernel};
    timerfd->expiries = 0;
    timerfd->setting_flags = flags;
    clock_timer_set(&timerfd->timer, clock, setting, flags & TFD_TIMER_ABSTIME);
    return uaddr_is_null(old_to) ? 0 : COPY_OUT(old_to, guest);
}

int64_t sys_timerfd_gettime(struct task *task, int fd, uaddr to)
{
    struct timerfd *timerfd = NULL;
    TRY(find_timerfd(task, fd, &timerfd));
    struct linux_itimerspec guest = timer_setting_to_guest(clock_timer_get(&timerfd->timer));
    return COPY_OUT(to, guest);
}

static int describe_saved(struct image *image, uint32_t flags, struct file **file)
{
    if (image->loading)
        TRY(open_timerfd(image->kernel->vfs, CLOCK_MONOTONIC, flags, file));
    struct timerfd *timerfd = (*file)->data;
    VISIT(image, timerfd->clock_id);
    VISIT(image, timerfd->setting_flags);
    VISIT(image, timerfd->expiries);
    return clock_timer_visit(image, &timerfd->timer);
}

const struct file_kind timerfd_kind = {"timerfd", describe_saved};
