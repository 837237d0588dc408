#include "sentry/kernel/launch.h"

#include "sentry/kernel/delivery.h"
#include "sentry/kernel/exec.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/kernel/seccomp.h"
#include "sentry/vfs/fdtable.h"

#define SEARCH_PREFIX "PATH="

static struct bytes search_path(const char *const *environment)
{
    struct bytes found = {0};
    for (; *environment; environment++) {
        if (strncmp(*environment, SEARCH_PREFIX, strlen(SEARCH_PREFIX)) == 0)
            found = bytes_after(bytes_of_string(*environment), strlen(SEARCH_PREFIX));
    }
    return found;
}

static const char *program_of(const struct launch *launch)
{
    return launch->program ?: launch->arguments[0];
}

/* Opens the first file of that name in PATH that may be executed, and leaves its path in `path`. */
static int search(struct task *task, const struct launch *launch, struct text *path,
                  struct file **file)
{
    for (struct bytes rest = search_path(launch->environment); rest.length;) {
        struct bytes directory = bytes_up_to(rest, bytes_find(rest, ':'));
        rest = bytes_after(rest, MIN(directory.length + 1, rest.length));
        text_free(path);
        text_append(path, directory.length ? directory : bytes_of_string("."));
        text_printf(path, "/%s", program_of(launch));
        if (path->failed)
            return -ENOMEM;
        if (exec_open(task, path->data, file) == 0)
            return 0;
    }
    return -ENOENT;
}

static int add_strings(struct string_block *block, const char *const *strings)
{
    for (; *strings; strings++)
        TRY(string_block_add(block, bytes_of_string(*strings)));
    return 0;
}

/* In the words that container engines look for when they choose between 126 and 127. */
static int explain(struct text *error, const char *program, int result)
{
    const char *reason = strerrordesc_np(-result);
    text_printf(error, "exec: \"%s\": %c%s", program, reason[0] | ('a' - 'A'), reason + 1);
    return result;
}

static int load(struct task *task, const struct launch *launch, struct text *error)
{
    const char *name = program_of(launch);
    SCOPED_TEXT(found);
    SCOPED_PROGRAM(program);
    bool searched = !strchr(name, '/');
    int result = searched ? search(task, launch, &found, &program.file)
                          : exec_open(task, name, &program.file);
    if (searched && result == -ENOENT) {
        text_printf(error, "exec: \"%s\": executable file not found in $PATH", name);
        return result;
    }
    program.path = searched ? found.data : name;
    if (result == 0)
        result = add_strings(&program.arguments, launch->arguments);
    if (result == 0)
        result = add_strings(&program.environment, launch->environment);
    if (result == 0)
        result = task_load_first_program(task, &program, exec_name_of(name));
    return result < 0 ? explain(error, name, result) : 0;
}

/* The program is found and checked as the task itself would, with its credentials and limits. */
static int load_as_task(struct task *task, const struct launch *launch, struct text *error)
{
    int result = launch->seccomp.length ? seccomp_impose(task, &launch->seccomp) : 0;
    if (result < 0) {
        text_printf(error, "cannot install the seccomp filter: %s", strerrordesc_np(-result));
        return result;
    }
    struct caller *launcher = caller_current();
    caller_enter(&task->caller);
    result = load(task, launch, error);
    caller_enter(launcher);
    task->caller.fiber = NULL;
    return result;
}

static int publish(struct task *task, const struct launch *launch)
{
    struct kernel *kernel = task->kernel;
    struct process *process = task->process;
    if (kernel->ids->halting || kernel->closed)
        return -ESRCH;
    process->pid = kernel->ids->init ? TRY(kernel_allocate_id(kernel)) : 1;
    TRY(session_create(process));
    int result = task_publish(task, process->pid, NULL, 0);
    if (result < 0) {
        process_join_group(process, NULL);
        return result;
    }
    if (!kernel->ids->init) {
        kernel->ids->init = process;
        kernel->ids->last_pid = process->pid;
        process->unkillable = true;
    }
    process->on_exit = launch->on_exit;
    process->on_exit_argument = launch->on_exit_argument;
    context_rest(task->caller.context);
    return 0;
}

int launch_prepare(struct kernel *kernel, const struct launch *launch, struct process **process,
                   struct text *error)
{
    const char *name = program_of(launch);
    CHECK(name);
    OWNED(process) created = process_create(kernel, NULL);
    OWNED(task) task = created ? task_create(created, launch->credentials) : NULL;
    if (!task)
        return explain(error, name, -ENOMEM);
    created->limits = launch->limits;
    task->fs = fs_context_take(launch->fs);
    task->fds = fdtable_take(launch->fds);
    task->no_new_privileges = launch->no_new_privileges;

    int result = load_as_task(task, launch, error);
    if (result == 0 && (result = publish(task, launch)) < 0)
        explain(error, name, result);
    if (result < 0) {
        task_drop_resources(task);
        return result;
    }
    *process = MOVE(created);
    return 0;
}

void launch_start(struct process *process)
{
    if (process->leader)
        task_start(process->leader);
}

int launch_signal(struct process *process, int signal)
{
    if (!process->live_threads)
        return -ESRCH;
    if (signal && !signal_is_valid(signal))
        return -EINVAL;
    if (signal)
        signal_from_outside(process, signal);
    return 0;
}

void launch_signal_all(struct kernel *kernel, int signal)
{
    TREE_FOR_EACH (struct process, process, &kernel->ids->processes, table_link) {
        if (process->kernel == kernel)
            launch_signal(process, signal);
    }
}
