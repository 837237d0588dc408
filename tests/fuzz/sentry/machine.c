#include "tests/fuzz/sentry/machine.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "platform/base/log.h"
#include "sentry/checkpoint/checkpoint.h"
#include "sentry/fs/dev/dev.h"
#include "sentry/fs/gofer/gofer.h"
#include "sentry/fs/host/host.h"
#include "sentry/fs/mqueue/mqueue.h"
#include "sentry/fs/pipe/pipe.h"
#include "sentry/fs/proc/proc.h"
#include "sentry/fs/sys/sys.h"
#include "sentry/fs/tmpfs/tmpfs.h"
#include "sentry/fs/tty/console.h"
#include "sentry/fs/tty/devpts.h"
#include "sentry/kernel/freezer.h"
#include "sentry/kernel/launch.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/kernel/services.h"
#include "sentry/kernel/task_image.h"
#include "sentry/net/files.h"
#include "sentry/net/network.h"
#include "sentry/net/settings.h"
#include "sentry/syscalls/dispatch.h"
#include "sentry/vfs/fdtable.h"
#include "sentry/vfs/names.h"
#include "sentry/vfs/open.h"
#include "tests/fuzz/sentry/peers.h"
#include "tests/fuzz/sentry/simulation.h"

enum {
    GUEST_CODE = 0x400000,
    STACK_PAGES = 8,
    MEMORY_BYTES = 8 << 20,
    TASKS_MAX = 16,
    SWITCHES_TO_DIE = 1 << 18,
    TIMERS_TO_DIE = 64,
};

static const struct program_file {
    Elf64_Ehdr header;
    Elf64_Phdr segments[2];
} program_file = {
    .header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
               .e_type = ET_EXEC,
               .e_machine = EM_X86_64,
               .e_entry = GUEST_CODE,
               .e_phoff = offsetof(struct program_file, segments),
               .e_phentsize = sizeof(Elf64_Phdr),
               .e_phnum = 2},
    .segments = {{PT_LOAD, PF_R | PF_X, 0, GUEST_CODE, 0, sizeof(struct program_file),
                  sizeof(struct program_file), PAGE_BYTES},
                 {PT_LOAD, PF_R | PF_W, 0, GUEST_DATA, 0, 0, GUEST_DATA_BYTES, PAGE_BYTES}},
};

struct bytes machine_program(void)
{
    return BYTES_OF(program_file);
}

int machine_write_file(struct machine *machine, const char *path, struct bytes content)
{
    struct pathname name = pathname_make(machine->fs, path);
    OWNED(file) file = NULL;
    TRY(file_open(&name, O_WRONLY | O_CREAT, 0755, &file));
    struct uio io = uio_from_bytes(content);
    TRY(file_write(file, &io, NULL, 0));
    return 0;
}

int machine_mount(struct machine *machine, const char *path, struct filesystem *filesystem)
{
    OWNED(filesystem) taken = filesystem;
    struct pathname name = pathname_make(machine->fs, path);
    SCOPED_PATH(point);
    TRY(name_create(&name, S_IFDIR | 0755, 0, &point));
    return mount_attach(machine->fs, &point, taken, taken->ops->name, 0);
}

static int mount_all(struct machine *machine)
{
    static const struct proc_network network = {network_table_entries, network_setting_entries};
    static const struct tmpfs_options small = {.mode = 01777, .size = 256 << 10, .inodes = 32};
    static const struct devpts_options terminals = {.mode = 0620, .ptmx_mode = 0666};
    struct filesystem *made = NULL;
    TRY(tmpfs_create(&machine->vfs, &small, &made));
    TRY(machine_mount(machine, "/dev", made));
    TRY(devpts_create(&machine->vfs, &terminals, &made));
    TRY(machine_mount(machine, "/dev/pts", made));
    TRY(mqueue_filesystem(&machine->kernel, &made));
    TRY(machine_mount(machine, "/dev/mqueue", made));
    TRY(proc_create(&machine->kernel, &network, &made));
    TRY(machine_mount(machine, "/proc", made));
    TRY(sysfs_create(&machine->kernel, &network_interface_folder, &made));
    TRY(machine_mount(machine, "/sys", made));
    return dev_populate(machine->fs);
}

static int build_vfs(struct machine *machine)
{
    struct vfs *vfs = &machine->vfs;
    TRY(vfs_init(vfs));
    machine->kernel.vfs = vfs;
    vfs->open_fifo = fifo_open;
    memory_devices_install(vfs, &machine->memory_devices);
    machine->terminals = terminal_driver();
    vfs_add_driver(vfs, &machine->terminals);
    OWNED(filesystem) root = NULL;
    TRY(tmpfs_create(vfs, &(struct tmpfs_options){.mode = 0777}, &root));
    machine->fs = fs_context_create(root, "tmpfs", 0);
    return machine->fs ? mount_all(machine) : -ENOMEM;
}

int machine_boot(struct machine *machine, fake_guest *guest, void *argument)
{
    *machine = (struct machine){.budget.limit = MEMORY_BYTES, .host_ends = {-1, -1, -1}};
    budget_select(&machine->budget);
    struct kernel *kernel = &machine->kernel;
    kernel_init(kernel, fake_platform_create(guest, argument));
    kernel->dispatch = syscall_dispatch;
    kernel->task_limit = TASKS_MAX;
    kernel->network = network_create();
    if (!kernel->platform || !kernel->network)
        return -ENOMEM;
    TRY(build_vfs(machine));
    return machine_write_file(machine, "/program", BYTES_OF(program_file));
}

static int inherit(struct machine *machine, struct fdtable *fds, int number, int host_fd)
{
    OWNED(file) file = NULL;
    TRY(inherited_file_create(&machine->vfs, host_fd, number, &file));
    return fdtable_install(fds, file, false);
}

static int inherit_streams(struct machine *machine, struct fdtable *fds)
{
    TRY(inherit(machine, fds, STDIN_FILENO, peer_make_stream(&machine->host_ends[0])));
    int ends[2];
    CHECK(pipe2(ends, O_NONBLOCK) == 0);
    machine->host_ends[1] = ends[0];
    TRY(inherit(machine, fds, STDOUT_FILENO, ends[1]));
    return inherit(machine, fds, STDERR_FILENO, peer_make_file(BYTES_OF(program_file)));
}

int machine_add_console(struct machine *machine)
{
    OWNED(file) slave = NULL;
    int host_fd = peer_make_stream(&machine->host_ends[2]);
    return console_open(machine->fs, host_fd, 0, &machine->console, &slave);
}

static void ignore_exit(void *argument, int status)
{
    (void)argument, (void)status;
}

static struct launch launch_make(void)
{
    struct launch launch = {
        .credentials = credentials_current(), .limits = limits_default(), .on_exit = ignore_exit};
    launch.limits.of[RLIMIT_STACK].soft = STACK_PAGES * PAGE_BYTES;
    return launch;
}

int machine_launch(struct machine *machine, const char *path, unsigned processes)
{
    OWNED(fdtable) fds = fdtable_create();
    OWNED(fs_context) fs = fs_context_copy(machine->fs);
    if (!fds || !fs)
        return -ENOMEM;
    TRY(inherit_streams(machine, fds));
    struct launch launch = launch_make();
    launch.arguments = (const char *[]){path, "argument", NULL};
    launch.environment = (const char *[]){"PATH=/", NULL};
    launch.fs = fs;
    launch.fds = fds;
    for (; processes > 0; processes--) {
        SCOPED_TEXT(error);
        OWNED(process) process = NULL;
        TRY(launch_prepare(&machine->kernel, &launch, &process, &error));
        if (machine->console && process->pid == 1)
            console_control(machine->console, process);
        launch_start(process);
    }
    return 0;
}

static int visit(struct machine *machine, struct image *image, struct text *reason)
{
    image->kernel = &machine->kernel;
    image->root = machine->fs;
    image->console = machine->console;
    int result = checkpoint_visit(image);
    image_close(image);
    text_append(reason, text_bytes(&image->reason));
    text_free(&image->reason);
    return result;
}

/* A checkpoint refuses processes that were launched beside the first. */
static void adopt_launched(struct id_table *ids)
{
    TREE_FOR_EACH (struct process, process, &ids->processes, table_link) {
        if (!process->parent && process != ids->init && process->live_threads &&
            !task_has_exited(ids->init->leader)) {
            process->on_exit = NULL;
            process_set_parent(process, ids->init->leader);
        }
    }
}

/* It asks little of the processor, so that a finding is one on every host. */
int machine_save(struct machine *machine, struct image_store *store, struct text *reason)
{
    if (machine->kernel.ids->init)
        adopt_launched(machine->kernel.ids);
    TRY(freezer_quiesce(&machine->kernel, reason));
    int result = visit(machine, &(struct image){.store = store, .processor_level = 1}, reason);
    freezer_resume(&machine->kernel);
    return result;
}

int machine_load(struct machine *machine, struct image_store *store, struct text *reason)
{
    OWNED(fdtable) fds = fdtable_create();
    TRY(fds ? inherit_streams(machine, fds) : -ENOMEM);
    struct file *inherited[STDERR_FILENO + 1];
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        inherited[fd] = fdtable_peek(fds, fd);
    struct launch launch = launch_make();
    struct image image = {.loading = true,
                          .store = store,
                          .launch = &launch,
                          .inherited = inherited,
                          .inherited_count = ARRAY_LENGTH(inherited)};
    int result = visit(machine, &image, reason);
    if (result < 0) {
        machine->kernel.closed = true;
        tasks_discard(&machine->kernel);
        return result;
    }
    machine->kernel.ids->init->on_exit = ignore_exit;
    freezer_resume(&machine->kernel);
    return 0;
}

void machine_settle_for_good(void)
{
    unsigned timers = 0;
    do {
        if (!simulation_settle(SWITCHES_TO_DIE))
            log_fatal("a killed task goes on running");
    } while (timers++ < TIMERS_TO_DIE && simulation_skip_to_timer());
}

void machine_halt(struct machine *machine)
{
    struct kernel *kernel = &machine->kernel;
    launch_signal_all(kernel, SIGKILL);
    machine_settle_for_good();
    if (kernel->running_fibers)
        log_fatal("a killed task is still blocked");
    CHECK(kernel->task_count + kernel->users.length + kernel->queued_signals == 0);
    close(machine->host_ends[2]);
    if (machine->console)
        console_close(machine->console);
    services_halt(kernel);
    if (machine->fs)
        fs_context_put(machine->fs);
    if (kernel->network)
        network_destroy(kernel->network);
    struct gofer *gofer = machine->vfs.gofer;
    if (kernel->vfs)
        vfs_destroy(&machine->vfs);
    if (gofer)
        gofer_put(gofer);
    if (kernel->platform)
        fake_platform_destroy(kernel->platform);
    machine_settle_for_good();
    close(machine->host_ends[0]);
    close(machine->host_ends[1]);
    budget_select(NULL);
    if (machine->budget.used)
        simulation_report("memory is still charged");
}
