#include "sentry/boot/guest.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "sentry/boot/mounts.h"
#include "sentry/fs/host/host.h"
#include "sentry/fs/tty/console.h"
#include "sentry/kernel/freezer.h"
#include "sentry/vfs/fdtable.h"
#include "sentry/vfs/open.h"

enum { PASSWORD_FILE_MAX = 1024 * 1024, USER_FIELD = 2, HOME_FIELD = 5 };

/* A request's `process`. It owns all that `launch` points to, but not the strings. */
struct description {
    struct launch launch;
    const char **arguments;
    const char **environment; /* with room for one more */
    const char *directory;
    uint32_t umask;
    int oom_score_adj;
    bool has_terminal;
    bool is_job;
    bool is_restored;
    struct text home;
};

static void launch_release(struct launch *launch)
{
    OWNED(credentials) credentials = MOVE(launch->credentials);
    OWNED(fs_context) fs = MOVE(launch->fs);
    OWNED(fdtable) fds = MOVE(launch->fds);
}

static void description_free(struct description *description)
{
    heap_free(description->arguments);
    heap_free(description->environment);
    text_free(&description->home);
    launch_release(&description->launch);
}

static const char **read_strings(struct reader *body)
{
    uint32_t count = control_read_count(body);
    const char **strings = NEW_ARRAY(const char *, (size_t)count + 2);
    for (uint32_t index = 0; strings && index < count; index++)
        strings[index] = control_read_string(body);
    return strings;
}

static struct identity identity_of(uint32_t id)
{
    return (struct identity){id, id, id, id};
}

static int read_user(struct reader *body, struct credentials *credentials)
{
    credentials->user = identity_of(read_u32(body));
    credentials->group = identity_of(read_u32(body));
    uint32_t count = control_read_count(body);
    AUTO_FREE uint32_t *groups = NEW_ARRAY(uint32_t, count);
    if (!groups)
        return -ENOMEM;
    read_into(body, span_make(groups, count * sizeof(*groups)));
    return credentials_set_groups(credentials, groups, count);
}

static void read_capabilities(struct reader *body, struct capability_sets *sets)
{
    sets->effective = read_u64(body);
    sets->permitted = read_u64(body);
    sets->inheritable = read_u64(body);
    sets->bounding = read_u64(body);
    sets->ambient = read_u64(body) & sets->permitted & sets->inheritable;
    sets->effective &= sets->permitted;
}

static int read_limits(struct reader *body, struct limits *limits)
{
    *limits = limits_default();
    for (uint32_t count = control_read_count(body); count > 0; count--) {
        uint32_t resource = read_u32(body);
        if (resource >= ARRAY_LENGTH(limits->of))
            return -EPROTO;
        uint64_t ceiling = resource == RLIMIT_NOFILE ? OPEN_FILES_CEILING : UINT64_MAX;
        limits->of[resource].soft = MIN(read_u64(body), ceiling);
        limits->of[resource].hard = MIN(read_u64(body), ceiling);
    }
    return 0;
}

static int read_description(struct reader *body, struct description *description)
{
    struct launch *launch = &description->launch;
    launch->arguments = description->arguments = read_strings(body);
    launch->environment = description->environment = read_strings(body);
    launch->credentials = credentials_create();
    if (!launch->arguments || !launch->environment || !launch->credentials)
        return -ENOMEM;
    description->directory = control_read_string(body);
    TRY(read_user(body, launch->credentials));
    description->umask = read_u32(body);
    description->oom_score_adj = (int)read_u32(body);
    uint32_t flags = read_u32(body);
    description->has_terminal = flags & CONTROL_PROCESS_TERMINAL;
    description->is_job = flags & CONTROL_PROCESS_JOB;
    description->is_restored = flags & CONTROL_PROCESS_RESTORED;
    launch->no_new_privileges = flags & CONTROL_PROCESS_NO_NEW_PRIVILEGES;
    if (flags & CONTROL_PROCESS_PROGRAM_FIRST)
        launch->program = *launch->arguments++;
    read_capabilities(body, &launch->credentials->capabilities);
    TRY(read_limits(body, &launch->limits));
    return reader_finished(body) && launch->arguments[0] ? 0 : -EPROTO;
}

/* Takes the part of `*rest` before the first `separator` off it. */
static struct bytes take_until(struct bytes *rest, uint8_t separator)
{
    struct bytes taken = bytes_up_to(*rest, bytes_find(*rest, separator));
    *rest = bytes_after(*rest, MIN(taken.length + 1, rest->length));
    return taken;
}

static struct bytes find_home(struct bytes passwords, uint32_t user)
{
    char digits[16];
    (void)snprintf(digits, sizeof(digits), "%u", user);
    while (passwords.length) {
        struct bytes line = take_until(&passwords, '\n');
        struct bytes fields[HOME_FIELD + 1];
        for (size_t index = 0; index < ARRAY_LENGTH(fields); index++)
            fields[index] = take_until(&line, ':');
        if (bytes_equal_string(fields[USER_FIELD], digits))
            return fields[HOME_FIELD];
    }
    return (struct bytes){0};
}

static void append_home(struct text *text, struct fs_context *fs, uint32_t user)
{
    struct pathname name = pathname_make(fs, "/etc/passwd");
    OWNED(file) file = NULL;
    struct bytes home = {0};
    AUTO_FREE uint8_t *content = NULL;
    if (file_open(&name, O_RDONLY | O_NONBLOCK, 0, &file) == 0 && inode_is_regular(file->inode)) {
        size_t size = MIN((uint64_t)file->inode->attributes.size, (uint64_t)PASSWORD_FILE_MAX);
        content = NEW_ARRAY(uint8_t, size);
        int64_t length = content ? file_read_at(file, span_make(content, size), 0) : 0;
        home = find_home(bytes_make(content, MAX(length, (int64_t)0)), user);
    }
    text_append(text, home.length ? home : bytes_of_string("/"));
}

/* As runc does, for an environment that lacks it. */
static int supply_home(struct description *description)
{
    const char **entry = description->environment;
    for (; *entry; entry++) {
        if (strncmp(*entry, "HOME=", strlen("HOME=")) == 0)
            return 0;
    }
    text_printf(&description->home, "HOME=");
    append_home(&description->home, description->launch.fs,
                description->launch.credentials->user.real);
    *entry = description->home.data;
    return description->home.failed ? -ENOMEM : 0;
}

static int enter_directory(struct description *description, bool may_create)
{
    struct fs_context *fs = description->launch.fs;
    struct pathname name = pathname_make(fs, description->directory);
    SCOPED_PATH(directory);
    if (may_create)
        TRY(ensure_path(fs, description->directory, true, &directory));
    else
        TRY(path_resolve(&name, WALK_FOLLOW, &directory));
    fs->umask = description->umask;
    return fs_context_change_directory(fs, &directory);
}

static int attach_terminal(struct guest *guest, struct container *container,
                           struct request *request, const struct launch *launch)
{
    OWNED(file) slave = NULL;
    int host_fd = TRY(request_take_descriptor(request));
    TRY(request_check(request,
                      console_open(container->fs, host_fd, launch->credentials->user.real,
                                   &guest->console, &slave),
                      "cannot make a terminal, which needs a devpts mount on /dev/pts"));
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        TRY(fdtable_install(launch->fds, slave, false));
    SCOPED_PATH(console);
    if (!container->first && ensure_path(container->fs, "/dev/console", false, &console) == 0)
        TRY(mount_bind(container->fs, &console, &slave->path, 0));
    return 0;
}

static int inherit_descriptor(struct container *container, int host_fd, const struct launch *launch)
{
    struct caller *caller = caller_current();
    struct credentials *own = caller->credentials;
    OWNED(file) file = NULL;
    int number = container->first ? NOT_FIRST_PROCESS : 0;
    while (number >= 0 && fdtable_peek(launch->fds, number))
        number++;
    caller->credentials = launch->credentials;
    int result = inherited_file_create(&container->sandbox->vfs, host_fd, number, &file);
    caller->credentials = own;
    return result < 0 ? result : fdtable_install(launch->fds, file, false);
}

static void note_exit(void *argument, int status)
{
    struct guest *guest = argument;
    guest->exited = true;
    guest->status = status;
    fiber_wake(guest->owner);
}

static void note_stop(void *argument, int signal)
{
    struct guest *guest = argument;
    guest->stop_signal = signal;
    fiber_wake(guest->owner);
}

/* Its streams are made now, as for any other, and wait there for the image. */
static int await_image(struct guest *guest, struct launch *launch)
{
    guest->is_restored = true;
    guest->awaited = *launch;
    guest->awaited.program = NULL;
    guest->awaited.arguments = guest->awaited.environment = NULL;
    *launch = (struct launch){0};
    return 0;
}

static void follow(struct guest *guest, struct process *process)
{
    process->unkillable &= !guest->is_job;
    process->on_stop = guest->is_job ? note_stop : NULL;
}

int guest_prepare(struct guest *guest, struct container *container, struct request *request)
{
    __attribute__((cleanup(description_free))) struct description description = {
        .launch = {.seccomp = container->seccomp, .on_exit = note_exit, .on_exit_argument = guest}};
    struct launch *launch = &description.launch;
    TRY(read_description(&request->body, &description));
    launch->fs = fs_context_copy(container->fs);
    launch->fds = fdtable_create();
    if (!launch->fs || !launch->fds)
        return -ENOMEM;
    TRY(request_check(request, enter_directory(&description, !container->first),
                      "cannot enter the working directory %s", description.directory));
    TRY(supply_home(&description));
    if (description.has_terminal)
        TRY(attach_terminal(guest, container, request, launch));
    while (request->descriptor_count)
        TRY(request_check(request,
                          inherit_descriptor(container, request_take_descriptor(request), launch),
                          "cannot pass a descriptor to the program"));

    guest->owner = fiber_current();
    guest->is_job = description.is_job;
    if (description.is_restored)
        return container->first ? -EPROTO : await_image(guest, launch);
    TRY(launch_prepare(&container->kernel, launch, &guest->process, &request->error));
    guest->process->oom_score_adj = description.oom_score_adj;
    follow(guest, guest->process);
    if (guest->console)
        console_control(guest->console, guest->process);
    return 0;
}

void guest_adopt(struct guest *guest, struct process *process)
{
    guest->process = process_take(process);
    process->on_exit = note_exit;
    process->on_exit_argument = guest;
    follow(guest, process);
    launch_release(&guest->awaited);
}

void guest_start(struct guest *guest)
{
    guest->started = true;
    if (guest->is_restored)
        freezer_resume(guest->process->kernel);
    else
        launch_start(guest->process);
}

void guest_signal(struct guest *guest, int signal)
{
    bool is_terminals = signal == SIGINT || signal == SIGQUIT || signal == SIGHUP ||
                        signal == SIGWINCH || signal == SIGTSTP || signal == SIGCONT;
    if (guest->is_job && is_terminals && guest->process->group)
        signal_group(guest->process->group, signal);
    else
        launch_signal(guest->process, signal);
}

void guest_release(struct guest *guest)
{
    launch_release(&guest->awaited);
    if (guest->console)
        console_close(MOVE(guest->console));
    if (guest->process)
        process_put(MOVE(guest->process));
}
