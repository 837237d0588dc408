/* What exec keeps, resets and refuses. The program runs itself, in a role that ROLE names. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include "syscall-compat/tasks.h"

#define SELF "/proc/self/exe"

enum { KEPT_FD = 50, CLOSED_FD = 51, COUNTER_FD = 52, CHECKED = 42, OWNER = 1234 };

static void exec_as(const char *path, const char *role)
{
    char variable[64];
    (void)snprintf(variable, sizeof(variable), "ROLE=%s", role);
    MUST(execle(path, "name", "argument", NULL, (char *[]){variable, NULL}));
}

static void expect_role(const char *path, const char *role)
{
    pid_t child = MUST(fork());
    if (child == 0)
        exec_as(path, role);
    EXPECT_EXIT(child, CHECKED);
}

static void copy_self(const char *path, mode_t mode)
{
    int from = MUST(open(SELF, O_RDONLY));
    int to = MUST(open(path, O_WRONLY | O_CREAT, mode));
    while (MUST(sendfile(to, from, NULL, 1 << 20)))
        continue;
    MUST(close(to));
}

static void check_inherited(void)
{
    MUST(fcntl(KEPT_FD, F_GETFD));
    EXPECT_ERROR(fcntl(CLOSED_FD, F_GETFD), EBADF);
    EXPECT(signal(SIGUSR1, SIG_DFL) == SIG_DFL);
    EXPECT(signal(SIGUSR2, SIG_DFL) == SIG_IGN);
    EXPECT_EQUAL(await_signal(SIGTERM).si_pid, getpid());
    stack_t stack;
    MUST(sigaltstack(NULL, &stack));
    EXPECT_EQUAL(stack.ss_flags, SS_DISABLE);
}

static void check_privileges(uid_t user)
{
    EXPECT_EQUAL(geteuid(), user);
    EXPECT_EQUAL(getauxval(AT_SECURE), user != getuid());
    EXPECT_EQUAL(prctl(PR_GET_DUMPABLE) == 1, user == getuid());
}

/* The position of COUNTER_FD counts the execs. */
static void read_memory_through_execs(void)
{
    char byte = 0;
    EXPECT_EQUAL(pread(KEPT_FD, &byte, 1, (off_t)&byte), 0);
    if (MUST(lseek(COUNTER_FD, 1, SEEK_CUR)) < 8)
        exec_as(SELF, "reader");
}

__attribute__((constructor)) static void play_role(int argc, char **argv)
{
    const char *role = getenv("ROLE");
    if (!role)
        return;
    if (strcmp(role, "inherited") == 0) {
        check_inherited();
    } else if (strcmp(role, "alone") == 0) {
        EXPECT_EQUAL(gettid(), getpid());
        EXPECT(strstr(read_file("/proc/self/status"), "Threads:\t1\n"));
    } else if (strcmp(role, "reader") == 0) {
        read_memory_through_execs();
    } else if (strcmp(role, "script") == 0) {
        EXPECT_EQUAL(argc, 4);
        EXPECT_TEXT(argv[1], "one two");
        EXPECT_TEXT(argv[2], "./script");
        EXPECT_TEXT(read_file("/proc/self/comm"), "script\n");
    } else if (strcmp(role, "parent") == 0) {
        MUST(close(KEPT_FD));
        EXPECT_EQUAL(await_signal(SIGCHLD).si_code, CLD_EXITED);
        MUST(waitpid(-1, NULL, __WCLONE));
    } else if (strcmp(role, "busy") == 0) {
        EXPECT_ERROR(open("copy", O_WRONLY), ETXTBSY);
    } else {
        check_privileges(strcmp(role, "raised") == 0 ? OWNER : getuid());
    }
    _exit(CHECKED);
}

static void ignore(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)info, (void)context;
}

static void prepare_and_exec(void)
{
    static char memory[65536];
    MUST(dup2(MUST(open(".", O_RDONLY)), KEPT_FD));
    MUST(dup3(KEPT_FD, CLOSED_FD, O_CLOEXEC));
    handle(SIGUSR1, ignore, 0);
    EXPECT(signal(SIGUSR2, SIG_IGN) != SIG_ERR);
    mask_signal(SIG_BLOCK, SIGTERM);
    MUST(kill(getpid(), SIGTERM));
    MUST(sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = sizeof(memory)}, NULL));
    exec_as(SELF, "inherited");
}

static void state_is_kept_or_reset(void)
{
    EXPECT_EXIT(spawn(prepare_and_exec), CHECKED);
}

static void *exec_alone(void *unused)
{
    exec_as(SELF, "alone");
    return unused;
}

static void exec_in_two_threads(void)
{
    start_thread(thread_sleeps_forever, NULL);
    start_thread(exec_alone, NULL);
    start_thread(exec_alone, NULL);
    sleep_forever();
}

static void exec_in_leader(void)
{
    start_thread(thread_sleeps_forever, NULL);
    exec_alone(NULL);
}

static void exec_ends_other_threads(void)
{
    EXPECT_EXIT(spawn(exec_in_two_threads), CHECKED);
    EXPECT_EXIT(spawn(exec_in_leader), CHECKED);
}

static void write_script(const char *content)
{
    write_file("script", content);
    MUST(chmod("script", 0755));
}

static void scripts_run_their_interpreter(void)
{
    write_script("#! " SELF " one two \n");
    expect_role("./script", "script");
}

static void failures_leave_the_caller_running(void)
{
    char *none[] = {"name", NULL};
    EXPECT_ERROR(execve("missing", none, none), ENOENT);
    EXPECT_ERROR(execve(".", none, none), EACCES);
    write_file("plain", "text");
    EXPECT_ERROR(execve("plain", none, none), EACCES);
    write_script("text");
    EXPECT_ERROR(execve("script", none, none), ENOEXEC);
    write_script("#!missing\n");
    EXPECT_ERROR(execve("script", none, none), ENOENT);
    write_script("#!script\n");
    EXPECT_ERROR(execve("script", none, none), ELOOP);
    EXPECT_ERROR(execve(SELF, (char *[]){(char *)8, NULL}, none), EFAULT);
    static char huge[200000];
    memset(huge, 'x', sizeof(huge) - 1);
    EXPECT_ERROR(execve(SELF, (char *[]){huge, NULL}, none), E2BIG);
}

static void a_running_program_cannot_be_written(void)
{
    copy_self("copy", 0755);
    int fd = MUST(open("copy", O_WRONLY));
    EXPECT_ERROR(execl("copy", "copy", NULL), ETXTBSY);
    MUST(close(fd));
    expect_role("./copy", "busy");
    MUST(open("copy", O_WRONLY));
}

static void exec_by_descriptor(void)
{
    MUST(fexecve(MUST(open(SELF, O_PATH | O_CLOEXEC)), (char *[]){"name", NULL},
                 (char *[]){"ROLE=alone", NULL}));
}

static void execveat_takes_descriptors(void)
{
    char *none[] = {"name", NULL};
    EXPECT_EXIT(spawn(exec_by_descriptor), CHECKED);
    write_script("#!" SELF "\n");
    int fd = MUST(open("script", O_RDONLY | O_CLOEXEC));
    EXPECT_ERROR(execveat(fd, "", none, none, AT_EMPTY_PATH), ENOENT);
    EXPECT_ERROR(execveat(fd, "below", none, none, 0), ENOTDIR);
    EXPECT_ERROR(execveat(fd, "", none, none, 1), EINVAL);
    MUST(symlink("script", "link"));
    EXPECT_ERROR(execveat(AT_FDCWD, "link", none, none, AT_SYMLINK_NOFOLLOW), ELOOP);
}

static void setuid_programs_change_user(void)
{
    struct statvfs mount;
    MUST(statvfs(".", &mount));
    copy_self("copy", 0755);
    MUST(chown("copy", OWNER, OWNER));
    MUST(chmod("copy", 04755));
    become_nobody();
    int honoured = !(mount.f_flag & ST_NOSUID) && !prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0);
    expect_role("./copy", honoured ? "raised" : "plain");
    MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    expect_role("./copy", "plain");
}

/* Or a set-user-ID program could be made to write to its own memory. */
static void an_open_memory_file_reaches_no_later_program(void)
{
    pid_t child = MUST(fork());
    if (child == 0) {
        MUST(dup2(MUST(open("/proc/self/mem", O_RDWR)), KEPT_FD));
        MUST(dup2(MUST(open(SELF, O_RDONLY)), COUNTER_FD));
        exec_as(SELF, "reader");
    }
    EXPECT_EXIT(child, CHECKED);
}

static void exec_with_a_dangerous_child(void)
{
    int ends[2];
    MUST(pipe(ends));
    mask_signal(SIG_BLOCK, SIGCHLD);
    if (MUST(syscall(SYS_clone, SIGKILL, NULL, NULL, NULL, 0)) == 0)
        _exit(close(ends[1]) || read(ends[0], &(char){0}, 1));
    MUST(dup2(ends[1], KEPT_FD));
    MUST(close(ends[1]));
    exec_as(SELF, "parent");
}

/* Or anyone could send any signal to a set-user-ID program. */
static void a_later_program_gets_only_sigchld_from_a_child(void)
{
    EXPECT_EXIT(spawn(exec_with_a_dangerous_child), CHECKED);
}

TEST_MAIN(CASE(state_is_kept_or_reset), CASE(exec_ends_other_threads),
          CASE(scripts_run_their_interpreter), CASE(failures_leave_the_caller_running),
          CASE(a_running_program_cannot_be_written), CASE(execveat_takes_descriptors),
          CASE(setuid_programs_change_user), CASE(an_open_memory_file_reaches_no_later_program),
          CASE(a_later_program_gets_only_sigchld_from_a_child))
