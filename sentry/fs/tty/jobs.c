#include "sentry/fs/tty/jobs.h"

static struct pty *pty_of(struct controlling_terminal *terminal)
{
    return terminal ? CONTAINER_OF(terminal, struct pty, control) : NULL;
}

struct pty *jobs_current_terminal(void)
{
    const struct task *task = task_current_or_null();
    return task ? pty_of(task->process->terminal) : NULL;
}

static bool controls_caller(const struct pty *pty)
{
    const struct task *task = task_current_or_null();
    return task && task->process->terminal == &pty->control;
}

void jobs_signal_foreground(struct pty *pty, int signal)
{
    if (pty->control.foreground)
        signal_group(pty->control.foreground, signal);
}

static void leave_session(struct pty *pty)
{
    terminal_detach(&pty->control);
    pty_put(pty);
}

static void hang_up_foreground(struct pty *pty, bool resume)
{
    jobs_signal_foreground(pty, SIGHUP);
    if (resume)
        jobs_signal_foreground(pty, SIGCONT);
    leave_session(pty);
}

static void leader_exited(struct controlling_terminal *terminal)
{
    struct pty *pty = CONTAINER_OF(terminal, struct pty, control);
    hang_up_foreground(pty, pty->hung_up);
}

/* The session stays attached, so that the foreground group is told when the leader exits. */
void jobs_hang_up(struct pty *pty)
{
    if (!pty->control.session)
        return;
    LIST_FOR_EACH (struct process_group, group, &pty->control.session->groups, session_link) {
        LIST_FOR_EACH (struct process, process, &group->members, group_link) {
            process->terminal = NULL;
            if (!process_leads_session(process))
                continue;
            struct linux_siginfo hang_up = siginfo_from_kernel(SIGHUP);
            struct linux_siginfo resume = siginfo_from_kernel(SIGCONT);
            signal_process(process, &hang_up);
            signal_process(process, &resume);
        }
    }
}

static bool seeks_terminal(const struct process *process)
{
    return process_leads_session(process) && !process->terminal;
}

struct pty *jobs_terminal_of(const struct session *session)
{
    return pty_of(session->terminal);
}

/* A member may have given the terminal up, or lost it in a hang-up. */
static void visit_members(struct image *image, struct controlling_terminal *terminal)
{
    const struct id_table *ids = image->kernel->ids;
    TREE_FOR_EACH (struct process, process, &ids->processes, table_link) {
        if (process->group->session != terminal->session)
            continue;
        bool has_terminal = process->terminal;
        VISIT(image, has_terminal);
        if (image->loading)
            process->terminal = has_terminal ? terminal : NULL;
    }
}

int jobs_visit(struct image *image, struct pty *pty)
{
    struct controlling_terminal *terminal = &pty->control;
    int id = (int)image_signed(image, terminal->session ? terminal->session->id : 0, 0, PID_LIMIT);
    if (id == 0)
        return image->error;
    OWNED(process_group) foreground =
        terminal->foreground ? group_take(terminal->foreground) : NULL;
    TRY(process_group_visit(image, &foreground));
    if (image->loading) {
        struct process *leader = kernel_find_process(image->kernel, id);
        bool can_lead = leader && leader->live_threads && !leader->group->session->terminal &&
                        (!foreground || foreground->session == leader->group->session);
        TRY(image_require(image, can_lead && jobs_offer(pty, leader), "terminal's session"));
        terminal_set_foreground(terminal, foreground);
    }
    visit_members(image, terminal);
    return image->error;
}

bool jobs_offer(struct pty *pty, struct process *process)
{
    if (!seeks_terminal(process) || pty->control.session)
        return false;
    struct pty *hung_up = pty_of(process->group->session->terminal);
    if (hung_up)
        leave_session(hung_up);
    pty->control.leader_exited = leader_exited;
    terminal_attach(&pty_take(pty)->control, process);
    return true;
}

int jobs_admit(struct pty *pty, int signal)
{
    if (!controls_caller(pty))
        return 0;
    struct task *task = task_current();
    struct process_group *group = task->process->group;
    if (!pty->control.foreground || pty->control.foreground == group)
        return 0;
    if (signal_is_blocked_or_ignored(task, signal))
        return signal == SIGTTIN ? -EIO : 0;
    if (group_is_orphaned(group))
        return -EIO;
    signal_group(group, signal);
    return -ERESTARTSYS;
}

static int take_control(struct file *file, bool steal)
{
    struct pty *pty = file->data;
    struct process *process = task_current()->process;
    if (process_leads_session(process) && pty->control.session == process->group->session)
        return 0;
    bool privileged = caller_capable(CAP_SYS_ADMIN);
    if (!seeks_terminal(process) || (!file->readable && !privileged))
        return -EPERM;
    if (pty->control.session && steal && privileged)
        leave_session(pty);
    return jobs_offer(pty, process) ? 0 : -EPERM;
}

static int give_up_control(struct pty *pty)
{
    struct process *process = task_current()->process;
    if (process_leads_session(process))
        hang_up_foreground(pty, true);
    else
        process->terminal = NULL;
    return 0;
}

static int set_foreground(struct pty *pty, uaddr argument)
{
    int admitted = jobs_admit(pty, SIGTTOU);
    if (admitted < 0)
        return admitted == -EIO ? -ENOTTY : admitted;
    int32_t id = 0;
    TRY(COPY_IN(id, argument));
    if (id < 0)
        return -EINVAL;
    if (!controls_caller(pty))
        return -ENOTTY;
    struct kernel *kernel = task_current()->kernel;
    struct process_group *group = group_find(kernel, id);
    if (!group)
        return kernel_find_task(kernel, id) ? -EPERM : -ESRCH;
    if (group->session != pty->control.session)
        return -EPERM;
    terminal_set_foreground(&pty->control, group);
    return 0;
}

int jobs_ioctl(struct file *file, bool is_master, uint32_t command, uaddr argument)
{
    struct pty *pty = file->data;
    bool controls = controls_caller(pty);
    int32_t id = 0;
    switch (command) {
    case TIOCSCTTY:
        return take_control(file, argument.va == 1);
    case TIOCNOTTY:
        return controls && !is_master ? give_up_control(pty) : -ENOTTY;
    case TIOCSPGRP:
        return set_foreground(pty, argument);
    case TIOCGPGRP:
        id = pty->control.foreground ? pty->control.foreground->id : 0;
        break;
    case TIOCGSID:
        if (!pty->control.session)
            return -ENOTTY;
        id = pty->control.session->id;
        break;
    default:
        return -ENOTTY;
    }
    return controls || is_master ? COPY_OUT(argument, id) : -ENOTTY;
}
