/* The Sentry's start: from a fork of the stand-in to a jailed process that serves its link. */
#include "abi/wire/sentry.h"

#include <fcntl.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "platform/base/log.h"
#include "platform/base/syscall.h"
#include "platform/host/crash.h"
#include "platform/host/jail.h"
#include "platform/ptrace/ptrace.h"
#include "platform/systrap/systrap.h"
#include "sentry/boot/jail.h"
#include "sentry/boot/sandbox.h"

/* With threads, the host waits for milliseconds each time that a descriptor table grows. */
enum { DESCRIPTORS_EXPECTED = 16384 };

enum { HEAP_STEP_BYTES = 1024 * 1024 };

struct start {
    struct sandbox sandbox;
    int link;
};

void sandbox_exit(int code)
{
    HOST_SYSCALL(SYS_exit_group, code);
    __builtin_trap();
}

static void serve(void *argument)
{
    struct start *start = argument;
    sandbox_serve(&start->sandbox, start->link);
}

static void learn_about_host(struct sandbox *sandbox, const struct sentry_options *options)
{
    struct sysinfo host = {0};
    sysinfo(&host);
    sandbox->host_memory = (uint64_t)host.totalram * host.mem_unit;
    struct rlimit descriptors = {0};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    sandbox->descriptor_limit = descriptors.rlim_cur;
    int highest = (int)MIN(descriptors.rlim_cur, (rlim_t)DESCRIPTORS_EXPECTED) - 1;
    close(fcntl(options->link, F_DUPFD, highest));
}

static void tune_allocator(void)
{
    /* Another arena would make it read files in /proc and /sys. */
    mallopt(M_ARENA_MAX, 1);
    /* Without brk, each step of the heap keeps two pages for good, and the last step all of its. */
    mallopt(M_TOP_PAD, HEAP_STEP_BYTES);
    mallopt(M_MMAP_THRESHOLD, 2 * HEAP_STEP_BYTES);
}

static int start_up(struct start *start, const struct sentry_options *options, int parent,
                    const char **step)
{
    *step = "closing the Sentry's descriptors";
    TRY(HOST_SYSCALL(SYS_dup2, options->error_fd, STDERR_FILENO));
    int kept[] = {STDERR_FILENO,    options->link,       options->log_fd,
                  options->network, options->stubs_link, parent};
    TRY(jail_keep_descriptors(kept, ARRAY_LENGTH(kept)));
    TRY(HOST_SYSCALL(SYS_fcntl, options->link, F_SETFL, O_NONBLOCK));
    start->sandbox.network_link = options->network;
    if (options->network >= 0)
        TRY(HOST_SYSCALL(SYS_fcntl, options->network, F_SETFL, O_NONBLOCK));
    learn_about_host(&start->sandbox, options);
    crash_catch_signals();
    sentry_jail_send_processes(options->stubs_link);
    TRY(sentry_jail_enter(parent, step));

    tune_allocator();
    *step = "making the socket for traced stubs";
    TRY(options->uses_ptrace ? ptrace_prepare() : 0);
    *step = "starting the scheduler";
    TRY(sched_init());
    TRY((options->uses_ptrace ? ptrace_start : systrap_start)(&start->sandbox.platform, step));
    *step = "starting the Sentry's threads";
    TRY(sched_start_workers());
    TRY(sentry_jail_seal(options->uses_ptrace, options->network >= 0, step));
    return fiber_spawn(serve, start) ? 0 : -ENOMEM;
}

/* Answers the first request before it has been read. */
static void report_failure(int link, int result, const char *step)
{
    struct request request = {0};
    request_check(&request, result, "the sandbox was not started: %s", step);
    SCOPED_TEXT(body);
    control_add_u32(&body, -result);
    control_add_string(&body, request.error.failed ? step : request.error.data);
    SCOPED_TEXT(message);
    control_frame(&message, CONTROL_REPLY, text_bytes(&body));
    host_write(link, text_bytes(&message), HOST_OWN_POSITION, 0);
}

static _Noreturn void sentry_main(const struct sentry_options *options, int parent)
{
    static struct start start;
    start.link = options->link;
    prctl(PR_SET_NAME, "runsc-c-sentry");
    log_open(options->log_fd, "sentry");
    const char *step = NULL;
    int result = start_up(&start, options, parent, &step);
    if (result == 0)
        sched_run();
    report_failure(options->link, result, step);
    sandbox_exit(EXIT_FAILURE);
}

int sentry_spawn(const struct sentry_options *options, struct text *error)
{
    int parent = -1;
    pid_t pid = sentry_jail_fork(&parent, error);
    if (pid == 0)
        sentry_main(options, parent);
    return pid;
}
