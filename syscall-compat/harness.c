#include "syscall-compat/harness.h"

#include <fcntl.h>
#include <ftw.h>
#include <grp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CASE_TIMEOUT_SECONDS = 30, NOBODY = 65534, OPEN_DIRECTORIES_MAX = 16, REPEATS_MAX = 100000 };

void fail(const char *place, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)fprintf(stderr, "%s: ", place);
    (void)vfprintf(stderr, format, arguments);
    (void)fputc('\n', stderr);
    va_end(arguments);
    _exit(EXIT_FAILURE);
}

void expect_equal(const char *place, const char *expression, long actual, long expected)
{
    if (actual != expected)
        fail(place, "%s is %ld, not %ld (last error: %s)", expression, actual, expected,
             strerror(errno));
}

void expect_text(const char *place, const char *actual, const char *expected)
{
    if (strcmp(actual, expected) != 0)
        fail(place, "got \"%s\", not \"%s\"", actual, expected);
}

void expect_error(const char *place, const char *call, long result, int expected)
{
    if (result != -1)
        fail(place, "%s gave %ld, not %s", call, result, strerrorname_np(expected));
    if (errno != expected)
        fail(place, "%s failed with %s, not %s", call, strerrorname_np(errno),
             strerrorname_np(expected));
}

static int status_of(pid_t child)
{
    int status = 0;
    while (waitpid(child, &status, 0) != child)
        EXPECT_EQUAL(errno, EINTR);
    return status;
}

void expect_exit(const char *place, pid_t child, int code)
{
    int status = status_of(child);
    if (!WIFEXITED(status) || WEXITSTATUS(status) != code)
        fail(place, "the child's status is %#x, not an exit with %d", status, code);
}

void expect_killed(const char *place, pid_t child, int signal)
{
    int status = status_of(child);
    if (!WIFSIGNALED(status) || WTERMSIG(status) != signal)
        fail(place, "the child's status is %#x, not death by signal %d", status, signal);
}

void write_file(const char *path, const char *content)
{
    int fd = MUST(open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
    EXPECT_EQUAL(write(fd, content, strlen(content)), strlen(content));
    MUST(close(fd));
}

const char *read_file(const char *path)
{
    static char content[65536 + 1];
    int fd = expect_success(HERE, path, open(path, O_RDONLY | O_CLOEXEC));
    size_t length = 0;
    for (ssize_t got = 1; got > 0; length += got)
        got = MUST(read(fd, content + length, sizeof(content) - 1 - length));
    content[length] = '\0';
    MUST(close(fd));
    return content;
}

void wait_until_asleep(pid_t task)
{
    char path[64];
    (void)snprintf(path, sizeof(path), "/proc/%d/stat", task);
    while (!strstr(read_file(path), ") S "))
        usleep(1000);
}

void become_nobody(void)
{
    MUST(setgroups(0, NULL));
    MUST(setresgid(NOBODY, NOBODY, NOBODY));
    MUST(setresuid(NOBODY, NOBODY, NOBODY));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

static void end_wait(int signal)
{
    (void)signal;
}

/* With REPEAT_UNTIL_RESTORED in the environment, a number that changes with the boot id. */
static unsigned long boot_number(void)
{
    if (!getenv("REPEAT_UNTIL_RESTORED"))
        return 0;
    return strtoul(read_file("/proc/sys/kernel/random/boot_id"), NULL, 16);
}

static bool passes_once(const struct test_case *test, bool *was_restored)
{
    char directory[] = "case-XXXXXX";
    EXPECT(mkdtemp(directory));
    MUST(chmod(directory, 0777));
    pid_t child = MUST(fork());
    if (child == 0) {
        EXPECT(signal(SIGALRM, SIG_DFL) != SIG_ERR);
        MUST(setsid());
        MUST(chdir(directory));
        umask(022);
        test->run();
        _exit(EXIT_SUCCESS);
    }
    unsigned long boot = boot_number();
    alarm(CASE_TIMEOUT_SECONDS);
    siginfo_t ended;
    if (waitid(P_PID, child, &ended, WEXITED | WNOWAIT) < 0)
        (void)fprintf(stderr, "%s: timed out\n", test->name);
    *was_restored = boot_number() != boot;
    alarm(0);
    kill(-child, SIGKILL);
    int status = status_of(child);
    if (WIFSIGNALED(status))
        (void)fprintf(stderr, "%s: killed by signal %d\n", test->name, WTERMSIG(status));
    nftw(directory, remove_entry, OPEN_DIRECTORIES_MAX, FTW_DEPTH | FTW_PHYS);
    return status == 0;
}

static bool passes(const struct test_case *test)
{
    int runs_left = getenv("REPEAT_UNTIL_RESTORED") ? REPEATS_MAX : 1;
    bool was_restored = false;
    while (!was_restored && runs_left-- > 0) {
        if (!passes_once(test, &was_restored))
            return false;
    }
    if (was_restored)
        printf("restored in %s\n", test->name);
    return true;
}

static bool is_selected(const char *name, int argc, char **argv)
{
    for (int index = 1; index < argc; index++) {
        if (strcmp(name, argv[index]) == 0)
            return true;
    }
    return argc < 2;
}

int run_cases(int argc, char **argv, const struct test_case *cases, size_t count)
{
    MUST(sigaction(SIGALRM, &(struct sigaction){.sa_handler = end_wait}, NULL));
    size_t ran = 0;
    size_t passed = 0;
    for (size_t index = 0; index < count; index++) {
        if (!is_selected(cases[index].name, argc, argv))
            continue;
        bool ok = passes(&cases[index]);
        printf("%s %s\n", ok ? "ok" : "not ok", cases[index].name);
        (void)fflush(stdout);
        ran++;
        passed += ok;
    }
    return ran > 0 && passed == ran ? EXIT_SUCCESS : EXIT_FAILURE;
}
