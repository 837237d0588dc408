#include "tests/fuzz/sentry/stub_host.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "platform/systrap/internal.h"
#include "tests/fuzz/sentry/simulation.h"

enum { ALLOWED_MAX = 256, ATTEMPTS_AT_A_FORK = 4 };

const struct host_call stub_host_mailbox_call = {
    SYS_mmap,
    {SLOTS_BASE, SLOTS_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, STUB_FILE_SLOT}};

struct host_task {
    uint64_t pid; /* of its process */
    enum { ALIVE, ENDED, REAPED } state;
    bool has_mailboxes;
};

static int listener_fd, children_fd;

static struct host {
    struct host_task tasks[HOST_TASKS];
    size_t task_count;
    struct seccomp_notif asked;                   /* its pid is zero once it has been received */
    struct seccomp_notif received[UINT8_MAX + 1]; /* by id */
    uint8_t last_id;
    struct host_call allowed[ALLOWED_MAX];
    size_t allowed_count;
    size_t forks_allowed;
} host;

WRAPPER(int, stubs_listen_for_children, void)
{
    return children_fd;
}

static struct host_task *task_by_id(uint64_t id)
{
    return id - FIRST_HOST_ID < host.task_count ? &host.tasks[id - FIRST_HOST_ID] : NULL;
}

static struct host_task *process_by_id(uint64_t id)
{
    struct host_task *task = task_by_id(id);
    return task && task->pid == id ? task : NULL;
}

/* With a `pid` of zero it is a process. */
static void add_task(uint64_t pid)
{
    uint64_t id = FIRST_HOST_ID + host.task_count;
    if (host.task_count < HOST_TASKS)
        host.tasks[host.task_count++] = (struct host_task){.pid = pid ?: id};
}

bool stub_host_allow(struct host_call call)
{
    if (host.allowed_count == ALLOWED_MAX)
        return false;
    host.allowed[host.allowed_count++] = call;
    return true;
}

void stub_host_allow_fork(void)
{
    host.forks_allowed += ATTEMPTS_AT_A_FORK;
}

static bool use_up(struct host_call call)
{
    for (size_t index = 0; index < host.allowed_count; index++) {
        if (bytes_equal(BYTES_OF(host.allowed[index]), BYTES_OF(call))) {
            host.allowed[index] = host.allowed[--host.allowed_count];
            return true;
        }
    }
    return false;
}

static void go_ahead(const struct seccomp_notif *asked)
{
    struct host_task *task = task_by_id(asked->pid);
    struct host_call call = {.number = (uint64_t)asked->data.nr};
    span_copy(SPAN_OF(call.arguments), BYTES_OF(asked->data.args));
    bool is_clone = call.number == SYS_clone;
    if (is_clone && call.arguments[0] == THREAD_FLAGS) {
        add_task(task->pid);
    } else if (is_clone && call.arguments[0] == FORK_FLAGS && host.forks_allowed) {
        host.forks_allowed--;
        add_task(0);
    } else if (bytes_equal(BYTES_OF(call), BYTES_OF(stub_host_mailbox_call)) &&
               !task->has_mailboxes) {
        task->has_mailboxes = true;
    } else if (!use_up(call)) {
        simulation_report("a call that was not granted went ahead");
    }
}

bool stub_host_ask(uint32_t id, struct host_call call)
{
    if (!task_by_id(id))
        return false;
    host.asked =
        (struct seccomp_notif){.id = ++host.last_id, .pid = id, .data.nr = (int)call.number};
    span_copy(SPAN_OF(host.asked.data.args), BYTES_OF(call.arguments));
    return true;
}

static int64_t answer_as_listener(uint32_t request, void *argument)
{
    const struct seccomp_notif_resp *response = argument;
    if (request == SECCOMP_IOCTL_NOTIF_SEND && response->flags)
        go_ahead(&host.received[response->id]);
    if (request != SECCOMP_IOCTL_NOTIF_RECV)
        return 0;
    if (!host.asked.pid)
        return -EINTR;
    *(struct seccomp_notif *)argument = host.received[host.asked.id] = host.asked;
    host.asked.pid = 0;
    return 0;
}

void stub_host_kill(uint64_t pid)
{
    struct host_task *process = process_by_id(pid);
    if (!process || process->state != ALIVE)
        return;
    process->state = ENDED;
    CHECK(eventfd_write(children_fd, 1) == 0);
}

static int64_t wait_for(uint64_t pid, siginfo_t *ended, uint64_t options)
{
    struct host_task *process = process_by_id(pid);
    if (!process || process->state == REAPED)
        return -ECHILD;
    ended->si_pid = process->state == ENDED ? (int)pid : 0;
    if (ended->si_pid && !(options & WNOWAIT))
        process->state = REAPED;
    return 0;
}

static int64_t wait_for_any(siginfo_t *ended, uint64_t options)
{
    for (size_t index = 0; index < host.task_count && !ended->si_pid; index++)
        wait_for(FIRST_HOST_ID + index, ended, options);
    return 0;
}

static int64_t answer_as_host(int64_t number, const uint64_t *arguments)
{
    switch (number) {
    case SYS_ioctl:
        return answer_as_listener((uint32_t)arguments[1], (void *)arguments[2]);
    case SYS_process_vm_readv:
    case SYS_process_vm_writev:
        return (int64_t)((const struct iovec *)arguments[1])->iov_len;
    case SYS_kill:
        if (!process_by_id(arguments[0]) || process_by_id(arguments[0])->state == REAPED)
            simulation_report("a pid that is no child's was killed");
        stub_host_kill(arguments[0]);
        return 0;
    case SYS_tgkill:
        return task_by_id(arguments[1]) && task_by_id(arguments[1])->pid == arguments[0] ? 0
                                                                                         : -ESRCH;
    case SYS_waitid:
        return arguments[0] == P_ALL ? wait_for_any((void *)arguments[2], arguments[3])
                                     : wait_for(arguments[1], (void *)arguments[2], arguments[3]);
    default:
        return 0;
    }
}

void stub_host_set_up(void)
{
    listener_fd = eventfd(0, 0);
    children_fd = eventfd(0, EFD_NONBLOCK);
}

void stub_host_start(void)
{
    static bool hears_of_children;
    host = (struct host){0};
    add_task(0);
    simulation_set_stubs(answer_as_host);
    CHECK(hears_of_children || stubs_start() == 0);
    hears_of_children = true;
    CHECK(notifications_start(listener_fd) == 0);
}

void stub_host_finish(void)
{
    for (size_t index = 0; index < host.task_count; index++) {
        const struct host_task *process = process_by_id(FIRST_HOST_ID + index);
        if (process && process->state != REAPED)
            simulation_report("a host process is left");
    }
}
