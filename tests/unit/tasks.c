/* Whole kernels on the fake platform, whose guests make process calls in an arbitrary order. */
#include <elf.h>
#include <linux/futex.h>
#include <linux/ptrace.h>
#include <linux/sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "platform/fake/fake.h"
#include "sentry/fs/tmpfs/tmpfs.h"
#include "sentry/kernel/launch.h"
#include "sentry/kernel/services.h"
#include "sentry/syscalls/dispatch.h"
#include "sentry/vfs/fdtable.h"
#include "sentry/vfs/open.h"
#include "tests/unit/fiber_test.h"

#define PROGRAM_PATH "/program"
#define THREAD_FLAGS (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD)

enum { LOAD_ADDRESS = 0x400000, TASKS_MAX = 24, ROUNDS = 2000, SEEDS = 10 };

struct program_file {
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    char path[sizeof(PROGRAM_PATH)];
};

struct world {
    struct vfs vfs;
    struct kernel kernel;
    struct fs_context *fs;
    struct fdtable *fds;
    uint64_t random;
    int exits;
    int last_status;
};

struct call {
    uint64_t number;
    uint64_t arguments[4];
};

static uint64_t below(struct world *world, uint64_t bound)
{
    world->random = world->random * UINT64_C(6364136223846793005) + 1;
    return (world->random >> 33) % bound;
}

static uint64_t some_task(struct world *world)
{
    struct tree_link *link = tree_at_or_above(&world->kernel.ids->tasks, 0);
    for (uint64_t skip = below(world, world->kernel.ids->tasks.length); skip; skip--)
        link = tree_next(link);
    return link->key;
}

/* Process 1 only forks and reaps, so that the others come and go for as long as the test wants. */
static struct call choose_call(struct world *world)
{
    static const uint64_t signals[] = {SIGKILL, SIGTERM, SIGSTOP, SIGTSTP, SIGCONT,
                                       SIGCONT, SIGCONT, SIGCHLD, SIGABRT, LINUX_SIGRTMIN};
    uint64_t target = some_task(world);
    uint64_t signal = signals[below(world, ARRAY_LENGTH(signals))];
    const struct call calls[] = {
        {SYS_fork, {0}},
        {SYS_wait4, {-1, 0, WNOHANG | WUNTRACED | WCONTINUED | __WALL}},
        {SYS_kill, {target, signal}},
        {SYS_tkill, {target, signal}},
        {SYS_kill, {-target, signal}},
        {SYS_vfork, {0}},
        {SYS_clone, {THREAD_FLAGS}},
        {SYS_clone, {THREAD_FLAGS}},
        {SYS_clone, {CLONE_PARENT | CLONE_FILES}},
        {SYS_execve, {LOAD_ADDRESS + offsetof(struct program_file, path)}},
        {below(world, 2) ? SYS_exit : SYS_exit_group, {0}},
        {SYS_setpgid, {0, below(world, 2) ? 0 : target}},
        {below(world, 4) ? SYS_getpid : SYS_setsid, {0}},
        {SYS_pidfd_open, {target}},
        {SYS_ptrace, {PTRACE_SEIZE, target == 1 ? 0 : target, 0, below(world, 256)}},
        {SYS_ptrace, {PTRACE_INTERRUPT, target}},
        {SYS_ptrace, {PTRACE_POKETEXT, target, LOAD_ADDRESS}},
        {SYS_ptrace, {below(world, 4) ? PTRACE_SYSCALL : PTRACE_DETACH, target}},
    };
    return calls[below(world, task_current()->tid == 1 ? 3 : ARRAY_LENGTH(calls))];
}

static void call_arbitrarily(struct context *context, struct stop *stop, void *world)
{
    struct call call = choose_call(world);
    struct cpu_registers *registers = &context->registers;
    stop->reason = STOP_SYSCALL;
    registers->orig_rax = call.number;
    registers->rax = (uint64_t)-ENOSYS;
    registers->rdi = call.arguments[0];
    registers->rsi = call.arguments[1];
    registers->rdx = call.arguments[2];
    registers->r10 = call.arguments[3];
}

static void write_program(struct world *world)
{
    const struct program_file program = {
        .header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
                               EV_CURRENT},
                   .e_type = ET_EXEC,
                   .e_machine = EM_X86_64,
                   .e_entry = LOAD_ADDRESS,
                   .e_phoff = offsetof(struct program_file, segment),
                   .e_phentsize = sizeof(Elf64_Phdr),
                   .e_phnum = 1},
        .segment = {.p_type = PT_LOAD,
                    .p_flags = PF_R | PF_X,
                    .p_vaddr = LOAD_ADDRESS,
                    .p_filesz = sizeof(program),
                    .p_memsz = sizeof(program)},
        .path = PROGRAM_PATH,
    };
    struct pathname name = pathname_make(world->fs, PROGRAM_PATH);
    OWNED(file) file = NULL;
    ck_assert_int_eq(file_open(&name, O_WRONLY | O_CREAT, 0755, &file), 0);
    struct uio io = uio_from_bytes(BYTES_OF(program));
    ck_assert_int_eq(file_write(file, &io, NULL, 0), sizeof(program));
}

static void boot(struct world *world, fake_guest *guest)
{
    OWNED(filesystem) root = NULL;
    ck_assert_int_eq(vfs_init(&world->vfs), 0);
    ck_assert_int_eq(tmpfs_create(&world->vfs, &(struct tmpfs_options){.mode = 0755}, &root), 0);
    world->fs = fs_context_create(root, "tmpfs", 0);
    world->fds = fdtable_create();
    write_program(world);
    kernel_init(&world->kernel, fake_platform_create(guest, world));
    world->kernel.vfs = &world->vfs;
    world->kernel.dispatch = syscall_dispatch;
    world->kernel.task_limit = TASKS_MAX;
}

static void halt(struct world *world)
{
    struct kernel *kernel = &world->kernel;
    kernel_drain(kernel);
    ck_assert_uint_eq(kernel->ids->tasks.length + kernel->ids->processes.length +
                          kernel->ids->groups.length + kernel->ids->sessions.length +
                          kernel->users.length + kernel->queued_signals,
                      0);
    services_halt(kernel);
    fake_platform_destroy(kernel->platform);
    fdtable_put(world->fds);
    fs_context_put(world->fs);
    vfs_destroy(&world->vfs);
}

static void note_exit(void *argument, int status)
{
    struct world *world = argument;
    world->exits++;
    world->last_status = status;
}

static int prepare(struct world *world, const char *name, struct process **process,
                   struct text *error)
{
    const char *arguments[] = {name, NULL};
    const char *environment[] = {"PATH=/missing:/", NULL};
    struct launch launch = {.arguments = arguments,
                            .environment = environment,
                            .credentials = credentials_current(),
                            .fs = world->fs,
                            .fds = world->fds,
                            .limits = limits_default(),
                            .on_exit = note_exit,
                            .on_exit_argument = world};
    launch.limits.of[RLIMIT_CORE].soft = PAGE_BYTES;
    launch.limits.of[RLIMIT_STACK].soft = 32 * PAGE_BYTES;
    return launch_prepare(&world->kernel, &launch, process, error);
}

FIBER_TEST(the_first_process_takes_unstarted_ones_with_it)
{
    struct world world = {0};
    SCOPED_TEXT(error);
    OWNED(process) first = NULL;
    OWNED(process) second = NULL;
    boot(&world, call_arbitrarily);
    ck_assert_int_eq(prepare(&world, "absent", &first, &error), -ENOENT);
    ck_assert_str_eq(error.data, "exec: \"absent\": executable file not found in $PATH");
    ck_assert_int_eq(prepare(&world, "program", &first, &error), 0);
    ck_assert_int_eq(prepare(&world, PROGRAM_PATH, &second, &error), 0);
    ck_assert_int_eq(first->pid, 1);
    ck_assert_int_eq(second->pid, 2);

    ck_assert_int_eq(launch_signal(first, SIGTERM), 0);
    ck_assert(!first->exiting);
    ck_assert_int_eq(launch_signal(first, SIGKILL), 0);
    kernel_drain(&world.kernel);
    ck_assert_int_eq(world.exits, 2);
    ck_assert_int_eq(world.last_status, SIGKILL);
    ck_assert_int_eq(launch_signal(second, SIGKILL), -ESRCH);
    ck_assert_int_eq(prepare(&world, PROGRAM_PATH, &second, &error), -ESRCH);
    halt(&world);
}

static enum { NOT_ASKED, SILENT, GIVEN_UP } stub;

static int never_exchange(struct context *context, uaddr address, size_t width,
                          uint64_t *expected, // NOLINT(readability-non-const-parameter)
                          uint64_t desired)
{
    (void)context, (void)address, (void)width, (void)expected, (void)desired;
    for (stub = SILENT; stub == SILENT;)
        fiber_yield();
    return -ESRCH;
}

static void lock_or_exit(struct context *context, struct stop *stop, void *world)
{
    (void)world;
    stop->reason = STOP_SYSCALL;
    context->registers.orig_rax = task_current()->tid == 1 ? SYS_futex : SYS_exit;
    context->registers.rdi = LOAD_ADDRESS;
    context->registers.rsi = FUTEX_LOCK_PI;
}

FIBER_TEST(a_silent_stub_holds_up_no_other_exit)
{
    struct world world = {0};
    OWNED(process) first = NULL;
    OWNED(process) second = NULL;
    boot(&world, lock_or_exit);
    struct platform_operations operations = *world.kernel.platform->operations;
    operations.compare_exchange = never_exchange;
    world.kernel.platform->operations = &operations;
    ck_assert_int_eq(prepare(&world, PROGRAM_PATH, &first, &(struct text){0}), 0);
    ck_assert_int_eq(prepare(&world, PROGRAM_PATH, &second, &(struct text){0}), 0);

    launch_start(first);
    while (stub != SILENT)
        fiber_yield();
    launch_start(second);
    for (int round = 0; round < ROUNDS; round++)
        fiber_yield();
    ck_assert_int_eq(world.exits, 1);

    stub = GIVEN_UP;
    ck_assert_int_eq(launch_signal(first, SIGKILL), 0);
    halt(&world);
}

/* With `scarce`, memory runs out now and then, at any allocation. */
static void run_arbitrary_calls(uint64_t seed, bool scarce)
{
    struct world world = {.random = seed};
    struct budget budget = {.limit = UINT64_MAX};
    budget_select(&budget);
    boot(&world, call_arbitrarily);
    struct process *first = NULL;
    ck_assert_int_eq(prepare(&world, PROGRAM_PATH, &first, &(struct text){0}), 0);
    launch_start(first);
    for (int round = 0; round < ROUNDS; round++) {
        budget.limit = scarce && below(&world, 2) ? budget.used + below(&world, 8192) : UINT64_MAX;
        fiber_yield();
    }
    ck_assert_uint_gt(world.kernel.tasks_created, TASKS_MAX);
    ck_assert_int_eq(launch_signal(first, SIGKILL), 0);
    process_put(first);
    halt(&world);
    ck_assert_int_eq(world.exits, 1);
    fiber_yield(); /* the last fiber gives its stack back */
    ck_assert_uint_eq(budget.used, 0);
    budget_select(NULL);
}

FIBER_TEST(arbitrary_calls_leave_nothing_behind)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++)
        run_arbitrary_calls(seed, false);
}

FIBER_TEST(nor_do_they_when_memory_is_scarce)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++)
        run_arbitrary_calls(seed, true);
}

UNIT_MAIN("tasks", the_first_process_takes_unstarted_ones_with_it,
          a_silent_stub_holds_up_no_other_exit, arbitrary_calls_leave_nothing_behind,
          nor_do_they_when_memory_is_scarce)
