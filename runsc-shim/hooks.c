#include "runsc-shim/hooks.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "platform/base/heap.h"
#include "platform/host/jail.h"
#include "runsc-shim/failure.h"

enum { TIMEOUT_SECONDS_MAX = 1000000, OUTPUT_MAX = 2048, EXIT_NOT_RUN = 127 };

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
    static const char *const kinds[] = {"prestart", "createRuntime", "createContainer", "poststart",
                                        "poststop"};
    static const char *const unsupported[] = {"startContainer", NULL};
    refuse_members(hooks, unsupported);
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
    if (!namespaces ||
        setns(pidfd_open(namespaces, 0), CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS) == 0) {
        jail_keep_descriptors(standard, ARRAY_LENGTH(standard));
        execve(hook->path, (char **)(hook->arguments[0] ? hook->arguments : only_path),
               (char **)hook->environment);
    }
    dprintf(STDERR_FILENO, "%s", strerror(errno));
    _exit(EXIT_NOT_RUN);
}

static int run_hook(const struct container *container, const char *kind, const struct hook *hook)
{
    SCOPED_FD input = TRY(open_state(container));
    SCOPED_FD output = memfd_create("output", MFD_CLOEXEC);
    pid_t pid = output < 0 ? -1 : fork();
    if (pid < 0)
        return fail_errno("cannot start the %s hook %s", kind, hook->path);
    if (pid == 0)
        become_hook(hook, input, output,
                    strcmp(kind, "createContainer") == 0 ? container->stand_in.pid : 0);

    bool late = hook->timeout && !host_process_await(host_process_find(pid), hook->timeout * 1000);
    if (late)
        kill(-pid, SIGKILL);
    int status = 0;
    waitpid(pid, &status, 0);
    if (late)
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
        TRY(run_hook(container, kind, &hook));
    }
    return 0;
}
