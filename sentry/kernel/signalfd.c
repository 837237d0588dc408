#include "sentry/kernel/signalfd.h"

#include <inttypes.h>

#include "sentry/kernel/delivery.h"
#include "sentry/vfs/file_image.h"
#include "sentry/vfs/vfs.h"

/* A file has one queue for life but serves whoever holds it, so all share the kernel's. */
struct signalfd {
    struct kernel *kernel;
    signal_set signals;
};

static void describe_by_signal(struct linux_signalfd_siginfo *record,
                               const struct linux_siginfo *info)
{
    if (info->signal == SIGCHLD) {
        record->pid = (uint32_t)info->child.pid;
        record->uid = info->child.uid;
        record->status = info->child.status;
        record->user_ticks = (uint64_t)info->child.user_ticks;
        record->system_ticks = (uint64_t)info->child.system_ticks;
    } else if (info->signal == SIGSYS) {
        record->call_address = info->call.address.va;
        record->call_number = info->call.number;
        record->architecture = info->call.architecture;
    } else if (SIGNAL_BIT(info->signal) & SIGNALS_SYNCHRONOUS) {
        record->address = info->fault.address.va;
    } else {
        record->band = (uint32_t)info->poll.band;
        record->fd = info->poll.fd;
    }
}

static struct linux_signalfd_siginfo record_of(const struct linux_siginfo *info)
{
    struct linux_signalfd_siginfo record = {
        .signal = (uint32_t)info->signal, .error = info->error, .code = info->code};
    if ((info->code > SI_USER && info->code < SI_KERNEL) || info->code == SI_SIGIO) {
        describe_by_signal(&record, info);
        return record;
    }
    if (info->code == SI_TIMER) {
        record.timer_id = (uint32_t)info->timer.id;
        record.overrun = (uint32_t)info->timer.overrun;
    } else {
        record.pid = (uint32_t)info->sender.pid;
        record.uid = info->sender.uid;
    }
    if (info->code < 0) {
        record.pointer = info->sender.value;
        record.integer = (int32_t)info->sender.value;
    }
    return record;
}

static int64_t signalfd_read(struct file *file, struct uio *io, int64_t *offset, uint32_t flags)
{
    (void)offset;
    const struct signalfd *signalfd = file->data;
    struct task *task = task_current_or_null();
    struct linux_signalfd_siginfo record;
    if (!task || io->remaining < sizeof(record))
        return -EINVAL;
    int64_t total = 0;
    while (io->remaining >= sizeof(record)) {
        struct linux_siginfo info;
        if (signal_take(task, signalfd->signals, &info)) {
            record = record_of(&info);
            if (uio_put(io, BYTES_OF(record)) != sizeof(record))
                return total ? total : -EFAULT;
            total += sizeof(record);
        } else if (total || flags & IO_NONBLOCK) {
            return total ? total : -EAGAIN;
        } else {
            TRY(wait_on(&signalfd->kernel->signal_arrived, POLLIN, NEVER));
        }
    }
    return total;
}

static uint32_t signalfd_poll(struct file *file, uint32_t events)
{
    (void)events;
    const struct signalfd *signalfd = file->data;
    const struct task *task = task_current_or_null();
    return task && signals_pending(task) & signalfd->signals ? POLLIN : 0;
}

static struct wait_queue *signalfd_queue(struct file *file)
{
    const struct signalfd *signalfd = file->data;
    return &signalfd->kernel->signal_arrived;
}

static void signalfd_describe(struct file *file, struct text *text)
{
    const struct signalfd *signalfd = file->data;
    text_printf(text, "sigmask:\t%016" PRIx64 "\n", signalfd->signals);
}

static void signalfd_release(struct file *file)
{
    heap_free(file->data);
}

static const struct file_ops signalfd_ops = {
    .read = signalfd_read,
    .poll = signalfd_poll,
    .queue = signalfd_queue,
    .describe = signalfd_describe,
    .release = signalfd_release,
    .kind = &signalfd_kind,
};

int signalfd_create(struct kernel *kernel, signal_set signals, uint32_t flags, struct file **file)
{
    struct signalfd *signalfd = NEW(struct signalfd);
    if (!signalfd)
        return -ENOMEM;
    *signalfd = (struct signalfd){kernel, signals & ~SIGNALS_UNBLOCKABLE};
    int result = file_create_anonymous(kernel->vfs, "[signalfd]", &signalfd_ops, signalfd,
                                       O_RDWR | flags, file);
    if (result < 0)
        heap_free(signalfd);
    return result;
}

int signalfd_set_signals(struct file *file, signal_set signals)
{
    if (file->ops != &signalfd_ops)
        return -EINVAL;
    struct signalfd *signalfd = file->data;
    signalfd->signals = signals & ~SIGNALS_UNBLOCKABLE;
    wait_queue_wake(&signalfd->kernel->signal_arrived, POLLIN);
    return 0;
}

static int describe_saved(struct image *image, uint32_t flags, struct file **file)
{
    signal_set signals = *file ? ((const struct signalfd *)(*file)->data)->signals : 0;
    VISIT(image, signals);
    return image->loading ? signalfd_create(image->kernel, signals, flags & O_NONBLOCK, file) : 0;
}

const struct file_kind signalfd_kind = {"signalfd", describe_saved};
