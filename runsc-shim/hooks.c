#include "runsc-shim/hooks.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "platform/base/heap.h"
#include "platform/host/jail.h"
#include "runsc-shim/connection.h"
#include "runsc-shim/failure.h"

enum { TIMEOUT_SECONDS_MAX = 1000000, OUTPUT_MAX = 2048, EXIT_NOT_RUN = 127 };

enum { HOOK_IS_LATE = UINT16_MAX + 1 }; /* no wait status is */

struct hook {
    const char *path;
    const char **arguments;
    const char **environment;
    int timeout; /* in seconds; zero for none */
};

static void hook_free(struct hook *hook)
{
    heap_free(hook->arguments);
    heap_free(hook->environment);
}

#define SCOPED_HOOK(name, object) \
    __attribute__((cleanup(hook_free), unused)) struct hook name = parse_hook(object)

static struct hook parse_hook(struct json object)
{
    struct json path = json_required(object, "path");
    if (json_string(path, "/")[0] != '/')
        json_fail(path, "must be an absolute path");
    return (struct hook){
        json_string(path, ""), json_strings(json_member(object, "args")),
        json_strings(json_member(object, "env")),
        (int)json_signed(json_member(object, "timeout"), 1, TIMEOUT_SECONDS_MAX, 0)};
}

void hooks_check(struct json hooks)
{
    static const char *const kinds[] = {"prestart",       "createRuntime", "createContainer",
                                        "startContainer", "poststart",     "poststop"};
    for (size_t index = 0; index < ARRAY_LENGTH(kinds); index++) {
        JSON_FOR_EACH (object, json_member(hooks, kinds[index])) {
            SCOPED_HOOK(hook, object);
        }
    }
}

/* Gives a file of the container's state, open at its start. */
static int open_state(const struct container *container)
{
    cJSON *state = container_describe(container);
    char *text = cJSON_PrintUnformatted(state);
    cJSON_Delete(state);
    SCOPED_FD file = memfd_create("state", MFD_CLOEXEC);
    bool written = text && file >= 0 && pwrite(file, text, strlen(text), 0) > 0;
    cJSON_free(text);
    return written ? take_fd(&file) : fail_errno("cannot pass the state to a hook");
}

/* A rootless caller may not join even a namespace that it is in, so those are left out. */
static bool join_namespaces_of(pid_t pid)
{
    static const struct {
        const char *name;
        int flag;
    } kinds[] = {{"user", CLONE_NEWUSER},
                 {"net", CLONE_NEWNET},
                 {"ipc", CLONE_NEWIPC},
                 {"uts", CLONE_NEWUTS}};
    int flags = 0;
    for (size_t index = 0; index < ARRAY_LENGTH(kinds); index++) {
        char path[64];
        struct stat theirs, ours;
        (void)snprintf(path, sizeof(path), "/proc/%d/ns/%s", pid, kinds[index].name);
        if (stat(path, &theirs) < 0)
            return false;
        (void)snprintf(path, sizeof(path), "/proc/self/ns/%s", kinds[index].name);
        if (stat(path, &ours) < 0 || ours.st_ino != theirs.st_ino)
            flags |= kinds[index].flag;
    }
    return !flags || (setns(pidfd_open(pid, 0), flags) == 0 && jail_become_root() == 0);
}

/* `namespaces` is the pid whose namespaces it joins, or zero. */
static _Noreturn void become_hook(const struct hook *hook, int input, int output, pid_t namespaces)
{
    dup2(input, STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    setpgid(0, 0);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    const char *only_path[] = {hook->path, NULL};
    const int standard[] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
    if (!namespaces || join_namespaces_of(namespaces)) {
        jail_keep_descriptors(standard, ARRAY_LENGTH(standard));
        execve(hook->path, (char **)(hook->arguments[0] ? hook->arguments : only_path),
               (char **)hook->environment);
    }
    dprintf(STDERR_FILENO, "%s", strerror(errno));
    _exit(EXIT_NOT_RUN);
}

/* These two give the hook's wait status, or HOOK_IS_LATE. */
static int run_on_host(const struct hook *hook, int input, int output, pid_t namespaces)
{
    pid_t pid = fork();
    if (pid < 0)
        return fail_errno("cannot start the hook %s", hook->path);
    if (pid == 0)
        become_hook(hook, input, output, namespaces);
    bool late = hook->timeout && !host_process_await(host_process_find(pid), hook->timeout * 1000);
    if (late)
        kill(-pid, SIGKILL);
    int status = 0;
    waitpid(pid, &status, 0);
    return late ? HOOK_IS_LATE : status;
}

/* It is the container's process but for its program and, if it has one, its environment. */
static int describe_guest(const struct container *container, const struct hook *hook,
                          struct text *body)
{
    SCOPED_CONFIG(config);
    TRY(process_config_load(&config, container->bundle));
    size_t count = strings_count(hook->arguments);
    AUTO_FREE const char **arguments = must_allocate(count + 3, sizeof(*arguments));
    arguments[0] = arguments[1] = hook->path;
    for (size_t index = 0; index < count; index++)
        arguments[index + 1] = hook->arguments[index];
    struct process_config process = config.process;
    process.arguments = arguments;
    process.names_program_first = true;
    process.terminal = false;
    if (hook->environment[0])
        process.environment = hook->environment;
    process_config_encode(&process, body);
    return 0;
}

/* The end of the connection kills one that is late. */
static int run_in_sandbox(const struct container *container, const struct hook *hook, int input,
                          int output)
{
    SCOPED_TEXT(body);
    TRY(describe_guest(container, hook, &body));
    SCOPED_FD connection = TRY(container_connect(container));
    if (connection_request(connection, CONTROL_EXEC, &body,
                           &(struct descriptors){{input, output, output}, 3}) < 0) {
        dprintf(output, "%s", failure_text());
        failure_forget();
        return W_EXITCODE(EXIT_NOT_RUN, 0);
    }
    if (poll(&(struct pollfd){connection, POLLIN, 0}, 1,
             hook->timeout ? hook->timeout * 1000 : -1) == 0)
        return HOOK_IS_LATE;
    int status = connection_await_exit(connection);
    return status < 0 ? W_EXITCODE(0, SIGKILL) : status;
}

static int run_hook(const struct container *container, const char *kind, const struct hook *hook)
{
    SCOPED_FD input = TRY(open_state(container));
    SCOPED_FD output = memfd_create("output", MFD_CLOEXEC);
    if (output < 0)
        return fail_errno("cannot start the %s hook %s", kind, hook->path);
    pid_t namespaces = strcmp(kind, "createContainer") == 0 ? container->stand_in.pid : 0;
    int status =
        TRY(strcmp(kind, "startContainer") == 0 ? run_in_sandbox(container, hook, input, output)
                                                : run_on_host(hook, input, output, namespaces));
    if (status == HOOK_IS_LATE)
        return fail("the %s hook %s ran for more than %d s", kind, hook->path, hook->timeout);
    if (status == 0)
        return 0;
    char said[OUTPUT_MAX] = "";
    ssize_t length = pread(output, said, sizeof(said) - 1, 0);
    if (length > 0 && said[length - 1] == '\n')
        said[length - 1] = '\0';
    return fail("the %s hook %s exited with status %d%s%s", kind, hook->path, exit_code_of(status),
                said[0] ? ": " : "", said);
}

int hooks_run(const struct container *container, const char *kind)
{
    JSON_FOR_EACH (object, json_member(container->hooks, kind)) {
        SCOPED_HOOK(hook, object);
        if (run_hook(container, kind, &hook) == 0)
            continue;
        if (strcmp(kind, "poststop") != 0)
            return -1;
        failure_warn();
    }
    return 0;
}
