#include "sentry/kernel/pidfd.h"

#include "sentry/kernel/task_image.h"
#include "sentry/vfs/file_image.h"
#include "sentry/vfs/vfs.h"

struct pidfd {
    struct process *process;
    struct task *thread; /* or NULL */
};

static struct task *target_of(const struct pidfd *pidfd)
{
    struct task *task = pidfd->thread ? pidfd->thread : pidfd->process->leader;
    return task && task->state != TASK_DEAD ? task : NULL;
}

static uint32_t pidfd_poll(struct file *file, uint32_t events)
{
    (void)events;
    const struct pidfd *pidfd = file->data;
    const struct task *task = target_of(pidfd);
    if (!task)
        return POLLIN | POLLRDNORM | POLLHUP;
    bool ended =
        task->state == TASK_ZOMBIE && (pidfd->thread || task->process->threads.length == 1);
    return ended ? POLLIN | POLLRDNORM : 0;
}

static struct wait_queue *pidfd_queue(struct file *file)
{
    struct pidfd *pidfd = file->data;
    return pidfd->thread ? &pidfd->thread->exited : &pidfd->process->exited;
}

static void pidfd_describe(struct file *file, struct text *text)
{
    const struct task *task = target_of(file->data);
    int id = task ? task->tid : -1;
    text_printf(text, "Pid:\t%d\nNSpid:\t%d\n", id, id);
}

static void pidfd_release(struct file *file)
{
    struct pidfd *pidfd = file->data;
    if (pidfd->thread)
        task_put(pidfd->thread);
    process_put(pidfd->process);
    heap_free(pidfd);
}

static const struct file_ops pidfd_ops = {
    .poll = pidfd_poll,
    .queue = pidfd_queue,
    .describe = pidfd_describe,
    .release = pidfd_release,
    .kind = &pidfd_kind,
};

int pidfd_create(struct process *process, struct task *thread, uint32_t flags, struct file **file)
{
    AUTO_FREE struct pidfd *pidfd = NEW(struct pidfd);
    if (!pidfd)
        return -ENOMEM;
    TRY(file_create_anonymous(process->kernel->vfs, "[pidfd]", &pidfd_ops, pidfd, O_RDWR | flags,
                              file));
    *MOVE(pidfd) = (struct pidfd){process_take(process), thread ? task_take(thread) : NULL};
    return 0;
}

int pidfd_target(const struct file *file, struct task **target)
{
    if (file->ops != &pidfd_ops)
        return -EBADF;
    *target = target_of(file->data);
    return *target ? 0 : -ESRCH;
}

bool pidfd_names_thread(const struct file *file)
{
    return file->ops == &pidfd_ops && ((const struct pidfd *)file->data)->thread;
}

static int describe_saved(struct image *image, uint32_t flags, struct file **file)
{
    const struct pidfd *pidfd = *file ? (*file)->data : NULL;
    OWNED(process) process = pidfd ? process_take(pidfd->process) : NULL;
    OWNED(task) thread = pidfd && pidfd->thread ? task_take(pidfd->thread) : NULL;
    process_visit(image, &process);
    task_visit(image, &thread);
    if (!process || (thread && thread->process != process))
        return image_require(image, false, "pidfd");
    return pidfd ? 0 : pidfd_create(process, thread, flags & (O_NONBLOCK | O_EXCL), file);
}

const struct file_kind pidfd_kind = {"pidfd", describe_saved};
