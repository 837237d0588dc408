#include "sentry/kernel/exec.h"

#include <linux/personality.h>
#include <linux/ptrace.h>
#include <sys/resource.h>

#include "sentry/kernel/delivery.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/kernel/privileges.h"
#include "sentry/kernel/services.h"
#include "sentry/vfs/fdtable.h"
#include "sentry/vfs/open.h"

enum { FILE_CAPABILITIES_MAX_BYTES = 24, SECURE_STACK_LIMIT = 8 << 20 };

/* All that the new program needs, made before the old one is touched. */
struct image {
    struct file *denied; /* the program, which must stay what its privileges were chosen for */
    struct credentials *credentials;
    bool secure;
    struct process *guarded; /* set if this counts among its privileged execs */
    struct mm *mm;
    struct context *context;
    struct signal_handlers *handlers;
};

static void image_free(struct image *image)
{
    if (image->denied)
        file_allow_write(image->denied);
    if (image->guarded)
        image->guarded->privileged_execs--;
    if (image->context)
        context_release(image->context);
    if (image->mm)
        mm_put(image->mm);
    if (image->credentials)
        credentials_put(image->credentials);
    if (image->handlers)
        signal_handlers_put(image->handlers);
}

int exec_open(void *argument, const char *path, struct file **file)
{
    struct task *task = argument;
    struct pathname name = pathname_make(task->fs, path);
    return file_open_executable(&name, WALK_FOLLOW, file);
}

struct bytes exec_name_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return bytes_of_string(slash ? slash + 1 : path);
}

/* Asking can cost a round trip, and for plain root the answer changes nothing. */
static struct bytes read_file_capabilities(const struct credentials *credentials,
                                           struct inode *inode, struct span buffer)
{
    bool plain_root = credentials->user.real == 0 && credentials->user.effective == 0 &&
                      !credentials->secure_bits && !credentials->capabilities.ambient;
    int64_t length = plain_root || !inode->ops->get_xattr
                         ? 0
                         : inode->ops->get_xattr(inode, "security.capability", buffer);
    return bytes_up_to(span_bytes(buffer), (size_t)MAX(length, 0));
}

static bool shares_directories_outside(const struct task *task)
{
    uint64_t inside = 0;
    LIST_FOR_EACH (struct task, thread, &task->process->threads, thread_link)
        inside += thread->fs == task->fs;
    return task->fs->references.count > inside;
}

static int choose_credentials(struct task *task, struct file *file, struct image *image)
{
    uint8_t buffer[FILE_CAPABILITIES_MAX_BYTES];
    struct bytes capabilities =
        read_file_capabilities(task->caller.credentials, file->inode, SPAN_OF(buffer));
    const struct attributes *attributes = &file->inode->attributes;
    struct exec_privileges privileges = {
        .mode = attributes->mode,
        .owner = attributes->user,
        .group = attributes->group,
        .file_capabilities = capabilities,
        .nosuid = file->path.mount->flags & MOUNT_NO_SETUID,
        .no_new_privileges = task->no_new_privileges,
        .watched = (task->tracing.tracer && !task->tracing.privileged) ||
                   (task->started && shares_directories_outside(task)),
    };
    const struct credentials *old = task->caller.credentials;
    TRY(privileges_for_exec(old, &privileges, &image->credentials, &image->secure));
    if (image->secure ||
        image->credentials->capabilities.permitted & ~old->capabilities.permitted) {
        image->guarded = task->process;
        image->guarded->privileged_execs++;
    }
    return 0;
}

static uint64_t stack_limit(const struct task *task, const struct image *image)
{
    uint64_t limit = task->process->limits.of[RLIMIT_STACK].soft;
    return image->secure ? MIN(limit, (uint64_t)SECURE_STACK_LIMIT) : limit;
}

static int image_load(struct image *image, struct task *task, struct program *program)
{
    TRY(program_resolve(program, exec_open, task));
    TRY(file_deny_write(program->file));
    image->denied = program->file;
    TRY(choose_credentials(task, program->file, image));
    bool readable =
        inode_permission(program->file->inode, MAY_READ) == 0 &&
        (!program->interpreter || inode_permission(program->interpreter->inode, MAY_READ) == 0);
    struct load_options options = {
        .platform = task->kernel->platform,
        .credentials = image->credentials,
        .secure = image->secure,
        .randomize = image->secure || !(task->personality & ADDR_NO_RANDOMIZE),
        .patch_calls = task->kernel->patch_calls,
        .stack_limit = stack_limit(task, image),
    };
    TRY(program_load(program, &options, &image->mm, &image->context));
    mm_layout(image->mm)->dumpable =
        readable && !image->secure ? DUMPABLE_BY_USER : DUMPABLE_BY_NOBODY;
    image->handlers = signal_handlers_create(NULL);
    return image->handlers ? 0 : -ENOMEM;
}

static void set_id(struct task *task, int tid)
{
    tree_remove(&task->kernel->ids->tasks, &task->table_link);
    task->tid = tid;
    tree_insert(&task->kernel->ids->tasks, &task->table_link, (uint64_t)tid);
}

/* The old leader is a zombie, and goes without a word to anyone. */
static void become_leader(struct task *task)
{
    struct process *process = task->process;
    struct task *old = process->leader;
    set_id(old, task->tid);
    set_id(task, process->pid);
    task->start_time = old->start_time;
    process->leader = task;
    list_remove(&task->thread_link);
    list_prepend(&process->threads, &task->thread_link);
    task_release(old);
}

static void install_handlers(struct process *process, struct signal_handlers *fresh)
{
    OWNED(signal_handlers) old = process->signals.handlers;
    span_copy(SPAN_OF(fresh->actions), BYTES_OF(old->actions));
    signal_handlers_reset(fresh);
    process->signals.handlers = fresh;
}

/* Nothing may block between the new credentials and the new memory: either guards the other. */
static void image_install(struct image *image, struct task *task, struct bytes name)
{
    struct process *process = task->process;
    install_handlers(process, MOVE(image->handlers));
    span_zero(SPAN_OF(task->name));
    span_copy_string(SPAN_OF(task->name), name);
    task->signals.alternate_stack = (struct linux_stack){.flags = SS_DISABLE};
    task->restart.kind = RESTART_NOTHING;
    process->exit_signal = SIGCHLD;
    process->execs++;
    process->shares_memory = false;
    process->limits.of[RLIMIT_STACK].soft = stack_limit(task, image);
    if (image->secure) {
        task->parent_death_signal = 0;
        task->personality &= ~(uint32_t)PER_CLEAR_ON_SETID;
    }

    OWNED(credentials) old = task->caller.credentials;
    task->caller.credentials = MOVE(image->credentials);
    task_set_memory(task, MOVE(image->mm), MOVE(image->context));
}

static void tell_tracer(struct task *task, int former_tid)
{
    if (tracing_wants_event(task, PTRACE_EVENT_EXEC)) {
        tracing_stop_for_event(task, PTRACE_EVENT_EXEC, (uint64_t)former_tid);
    } else if (task->tracing.tracer && !task->tracing.seized) {
        struct linux_siginfo info = siginfo_from_task(task, SIGTRAP, SI_USER);
        signal_task(task, &info);
    }
}

/* The point of no return. */
static int leave_old_program(struct task *task)
{
    if (!task_end_other_threads(task))
        return -EAGAIN;
    if (task != task->process->leader)
        become_leader(task);
    if (fdtable_unshare(&task->fds) < 0) {
        process_kill(task->process, SIGSEGV);
        return -ENOMEM;
    }
    services_exec(task);
    task_leave_memory(task);
    return 0;
}

int task_load_first_program(struct task *task, struct program *program, struct bytes name)
{
    __attribute__((cleanup(image_free))) struct image image = {0};
    TRY(image_load(&image, task, program));
    image_install(&image, task, name);
    return 0;
}

int task_exec(struct task *task, struct program *program, struct bytes name)
{
    if (task->over_task_limit && task_limit_exceeded(task, 0))
        return -EAGAIN;
    task->over_task_limit = false;

    __attribute__((cleanup(image_free))) struct image image = {0};
    TRY(image_load(&image, task, program));
    int former_tid = task->tid;
    image.context->registers.orig_rax = task_registers(task)->orig_rax;
    TRY(leave_old_program(task));

    /* The old program's descriptors are as well guarded as it was, until they have been closed. */
    int *dumpable = &mm_layout(image.mm)->dumpable;
    int later = *dumpable;
    *dumpable = MIN(later, mm_layout(task->mm)->dumpable);
    image_install(&image, task, name);
    fdtable_close_for_exec(task->fds);
    *dumpable = later;
    tell_tracer(task, former_tid);
    return 0;
}
