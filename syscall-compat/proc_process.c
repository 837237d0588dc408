/* /proc/PID */
#include <elf.h>
#include <pthread.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#include "syscall-compat/proc.h"

enum { PAGE = 4096, NOBODY = 65534 };

/* Numbered as in proc(5), from the fourth on. */
static long stat_field(pid_t task, int number)
{
    const char *field = strrchr(read_file(formatted("/proc/%d/stat", task)), ')');
    for (int index = 2; index < number; index++) {
        field = strchr(field + 1, ' ');
        EXPECT(field);
    }
    return strtol(field, NULL, 10);
}

static pid_t fork_sleeper(void)
{
    pid_t child = MUST(fork());
    if (child == 0)
        _exit(pause());
    wait_until_asleep(child);
    return child;
}

static void self_names_the_caller(void)
{
    EXPECT_TEXT(link_target("/proc/self"), formatted("%d", getpid()));
    EXPECT_TEXT(link_target("/proc/thread-self"), formatted("%d/task/%d", getpid(), gettid()));
    EXPECT_EQUAL(times_listed("/proc", formatted("%d", getpid())), 1);
    EXPECT_EQUAL(status_of("/proc/self").st_ino, status_of(formatted("/proc/%d", getpid())).st_ino);
    EXPECT_ERROR(access(formatted("/proc/0%d", getpid()), F_OK), ENOENT);
    EXPECT_ERROR(access("/proc/0", F_OK), ENOENT);
    EXPECT_ERROR(access("/proc/99999999999999999999", F_OK), ENOENT);
    EXPECT_ERROR(chmod("/proc/self/stat", 0600), EPERM);
}

static void stat_and_status_are_true(void)
{
    MUST(prctl(PR_SET_NAME, "a) b\n"));
    MUST(setpriority(PRIO_PROCESS, 0, 19));
    EXPECT(signal(SIGUSR1, SIG_IGN) != SIG_ERR);
    umask(027);
    EXPECT(strstr(read_file("/proc/self/stat"), formatted("%d (a) b\n) R ", getpid())));
    EXPECT_EQUAL(stat_field(getpid(), 4), getppid());
    EXPECT_EQUAL(stat_field(getpid(), 5), getpgrp());
    EXPECT_EQUAL(stat_field(getpid(), 6), getsid(0));
    EXPECT_EQUAL(stat_field(getpid(), 8), -1);
    EXPECT_EQUAL(stat_field(getpid(), 18), 39);
    EXPECT_EQUAL(stat_field(getpid(), 20), 1);
    EXPECT_EQUAL(stat_field(getpid(), 23), number_after("/proc/self/status", "VmSize:") * 1024);
    EXPECT_EQUAL(stat_field(getpid(), 23), number_after("/proc/self/statm", "") * PAGE);
    EXPECT(stat_field(getpid(), 33) & 1 << (SIGUSR1 - 1));
    EXPECT_EQUAL(stat_field(getpid(), 38), SIGCHLD);
    EXPECT_EQUAL(stat_field(getpid(), 48), program_invocation_name);
    EXPECT_EQUAL(stat_field(getpid(), 52), 0);
    EXPECT_TEXT(text_after("/proc/self/status", "Name:"), "a) b\\n");
    EXPECT_TEXT(text_after("/proc/self/status", "Umask:"), "0027");
    become_nobody();
    EXPECT_TEXT(text_after("/proc/self/status", "Uid:"), "65534\t65534\t65534\t65534");
    EXPECT_TEXT(text_after("/proc/self/status", "CapEff:"), "0000000000000000");
}

static void follows_a_process_to_its_end(void)
{
    pid_t child = fork_sleeper();
    EXPECT_EQUAL(number_after("/proc/thread-self/children", ""), child);
    int directory = MUST(open(formatted("/proc/%d", child), O_RDONLY));
    int file = MUST(openat(directory, "stat", O_RDONLY));
    siginfo_t change;
    MUST(kill(child, SIGSTOP));
    MUST(waitid(P_PID, child, &change, WSTOPPED));
    EXPECT_TEXT(text_after(formatted("/proc/%d/status", child), "State:"), "T (stopped)");
    MUST(kill(child, SIGKILL));
    MUST(waitid(P_PID, child, &change, WEXITED | WNOWAIT));
    EXPECT_TEXT(text_after(formatted("/proc/%d/status", child), "State:"), "Z (zombie)");
    EXPECT_TEXT(read_file(formatted("/proc/%d/cmdline", child)), "");
    char byte = 0;
    EXPECT_ERROR(readlinkat(directory, "exe", &byte, 1), ENOENT);
    EXPECT_KILLED(child, SIGKILL);
    EXPECT_ERROR(read(file, &byte, 1), ESRCH);
    EXPECT_ERROR(access(formatted("/proc/%d", child), F_OK), ENOENT);
}

static void *check_thread(void *unused)
{
    write_file("/proc/thread-self/comm", "a name that is too long");
    EXPECT_TEXT(read_file(formatted("/proc/self/task/%d/comm", gettid())), "a name that is \n");
    EXPECT_EQUAL(times_listed("/proc/self/task", formatted("%d", gettid())), 1);
    EXPECT_EQUAL(times_listed("/proc", formatted("%d", gettid())), 0);
    EXPECT_EQUAL(number_after(formatted("/proc/%d/status", gettid()), "Tgid:"), getpid());
    EXPECT_EQUAL(status_of("/proc/self/task").st_nlink, 4);
    EXPECT_ERROR(access(formatted("/proc/self/task/%d", getppid()), F_OK), ENOENT);
    return unused;
}

static void lists_threads(void)
{
    pthread_t thread;
    EXPECT_EQUAL(pthread_create(&thread, NULL, check_thread, NULL), 0);
    EXPECT_EQUAL(pthread_join(thread, NULL), 0);
}

static void links_to_open_files(void)
{
    char cwd[PATH_MAX / 2];
    EXPECT(getcwd(cwd, sizeof(cwd)));
    EXPECT_TEXT(link_target("/proc/self/cwd"), cwd);
    EXPECT_TEXT(link_target("/proc/self/root"), "/");
    EXPECT(strncmp(read_file("/proc/self/exe"), ELFMAG, SELFMAG) == 0);

    write_file("file", "content");
    MUST(dup2(MUST(open("file", O_RDONLY)), 100));
    MUST(lseek(100, 3, SEEK_SET));
    MUST(unlink("file"));
    EXPECT_TEXT(link_target("/proc/self/fd/100"), formatted("%s/file (deleted)", cwd));
    EXPECT_TEXT(read_file("/proc/self/fd/100"), "content");
    EXPECT_EQUAL(number_after("/proc/self/fdinfo/100", "pos:"), 3);
    struct stat status;
    MUST(lstat("/proc/self/fd/100", &status));
    EXPECT_EQUAL(status.st_mode, S_IFLNK | 0500);
    EXPECT_EQUAL(times_listed("/proc/self/fd", "100"), 1);
    MUST(close(100));
    EXPECT_ERROR(lstat("/proc/self/fd/100", &status), ENOENT);

    int ends[2];
    MUST(pipe(ends));
    MUST(dup2(ends[1], 100));
    MUST(fstat(100, &status));
    EXPECT_TEXT(link_target("/proc/self/fd/100"), formatted("pipe:[%lu]", status.st_ino));
    write_file("/proc/self/fd/100", "x");
    EXPECT_EQUAL(read(ends[0], cwd, sizeof(cwd)), 1);

    ino_t namespace = status_of("/proc/self/ns/pid").st_ino;
    EXPECT_TEXT(link_target("/proc/self/ns/pid"), formatted("pid:[%lu]", namespace));
}

static void listing_resumes_where_it_stopped(void)
{
    for (int fd = 200; fd < 300; fd++)
        MUST(dup2(STDERR_FILENO, fd));
    int directory = MUST(open("/proc/self/fd", O_RDONLY));
    int seen = 0;
    struct dirent64 entry;
    while (MUST(getdents64(directory, &entry, 32)) > 0) {
        long fd = strtol(entry.d_name, NULL, 10);
        if (fd >= 200) {
            EXPECT_EQUAL(fd, 200 + seen++);
            MUST(close((int)fd));
        }
    }
    EXPECT_EQUAL(seen, 100);
}

static void shows_mappings(void)
{
    write_file("new\nline", "x");
    struct stat status = status_of("new\nline");
    char *area = MUST(mmap(NULL, 3 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    MUST(mmap(area + PAGE, PAGE, PROT_READ, MAP_SHARED | MAP_FIXED,
              MUST(open("new\nline", O_RDONLY)), PAGE));
    const char *line = strstr(read_file("/proc/self/maps"),
                              formatted("%lx-%lx r--s 00001000 %02x:%02x %lu ", (long)area + PAGE,
                                        (long)area + 2 * PAGE, major(status.st_dev),
                                        minor(status.st_dev), status.st_ino));
    EXPECT(line);
    EXPECT_EQUAL(strchr(line, '/') - line, 73);
    EXPECT(strstr(line, "/new\\012line\n"));
    EXPECT(strstr(line, " [stack]\n"));

    MUST(mprotect(area, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC));
    MUST(mlock(area, PAGE));
    EXPECT_EQUAL(number_after("/proc/self/smaps_rollup", "Locked:"), 4);
    EXPECT(strstr(read_file("/proc/self/smaps"), "Locked:                4 kB\n"));
}

static void shows_the_start_of_the_program(void)
{
    EXPECT_TEXT(read_file("/proc/self/cmdline"), program_invocation_name);
    EXPECT_TEXT(read_file("/proc/self/environ"), environ[0] ?: "");
    Elf64_auxv_t vector[64];
    size_t count = MUST(read(MUST(open("/proc/self/auxv", O_RDONLY)), vector, sizeof(vector))) /
                   sizeof(*vector);
    EXPECT_EQUAL(vector[count - 1].a_type, AT_NULL);
    size_t index = 0;
    while (index < count - 1 && vector[index].a_type != AT_ENTRY)
        index++;
    EXPECT_EQUAL(vector[index].a_un.a_val, getauxval(AT_ENTRY));
}

static void shows_a_title_written_over_the_arguments(void)
{
    char *arguments = program_invocation_name;
    size_t length = stat_field(getpid(), 49) - (long)arguments;
    EXPECT(environ[0]);
    memset(arguments, 't', length + 1);
    arguments[length + 1] = '\0';
    EXPECT_TEXT(read_file("/proc/self/cmdline"), arguments);
}

static void reaches_memory(void)
{
    char *page = MUST(mmap(NULL, 2 * PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    MUST(munmap(page + PAGE, PAGE));
    int own = MUST(open("/proc/self/mem", O_RDWR));
    EXPECT_EQUAL(pwrite(own, "forced", 6, (off_t)page), 6);
    EXPECT_TEXT(page, "forced");
    char text[8] = "";
    EXPECT_EQUAL(pread(own, text, 8, (off_t)page + PAGE - 2), 2);
    EXPECT_ERROR(pread(own, text, 8, (off_t)page + PAGE), EIO);

    pid_t child = fork_sleeper();
    int other = MUST(open(formatted("/proc/%d/mem", child), O_RDONLY));
    EXPECT_EQUAL(pread(other, text, 6, (off_t)page), 6);
    EXPECT_TEXT(text, "forced");
    MUST(kill(child, SIGKILL));
    EXPECT_KILLED(child, SIGKILL);
    EXPECT_EQUAL(pread(other, text, 6, (off_t)page), 0);
}

static void keeps_other_users_out(void)
{
    pid_t root = getppid();
    become_nobody();
    const char *const private[] = {"environ", "auxv", "mem",    "maps",
                                   "smaps",   "fd",   "fdinfo", "exe"};
    for (size_t index = 0; index < sizeof(private) / sizeof(*private); index++)
        EXPECT_ERROR(open(formatted("/proc/%d/%s", root, private[index]), O_RDONLY), EACCES);
    EXPECT_ERROR(readlink(formatted("/proc/%d/cwd", root), &(char){0}, 1), EACCES);
    EXPECT_ERROR(open(formatted("/proc/%d/oom_score_adj", root), O_WRONLY), EACCES);
    EXPECT_EQUAL(stat_field(root, 28), 0);

    /* A change of user makes a process's files root's, but it still reaches its descriptors. */
    EXPECT_EQUAL(status_of("/proc/self").st_uid, NOBODY);
    EXPECT_EQUAL(status_of("/proc/self/environ").st_uid, 0);
    EXPECT_EQUAL(times_listed("/proc/self/fd", "2"), 1);
    MUST(prctl(PR_SET_DUMPABLE, 1));
    EXPECT_EQUAL(status_of("/proc/self/environ").st_uid, NOBODY);
}

static void shows_and_takes_settings(void)
{
    MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){50, 60}));
    EXPECT_TEXT(text_after("/proc/self/limits", "Max open files"),
                "50                   60                   files     ");
    write_file("/proc/self/timerslack_ns", "777");
    EXPECT_EQUAL(prctl(PR_GET_TIMERSLACK), 777);
    int fd = MUST(open("/proc/self/oom_score_adj", O_WRONLY));
    EXPECT_ERROR(write(fd, "1001", 4), EINVAL);
    EXPECT_ERROR(write(fd, "many", 4), EINVAL);
    EXPECT_EQUAL(write(fd, "999\n", 4), 4);
    EXPECT_TEXT(read_file(formatted("/proc/%d/oom_score_adj", fork_sleeper())), "999\n");
}

TEST_MAIN(CASE(self_names_the_caller), CASE(stat_and_status_are_true),
          CASE(follows_a_process_to_its_end), CASE(lists_threads), CASE(links_to_open_files),
          CASE(listing_resumes_where_it_stopped), CASE(shows_mappings),
          CASE(shows_the_start_of_the_program), CASE(shows_a_title_written_over_the_arguments),
          CASE(reaches_memory), CASE(keeps_other_users_out), CASE(shows_and_takes_settings))
