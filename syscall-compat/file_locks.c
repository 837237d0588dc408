/* Advisory locks, leases, and the signals that a file sends to its owner. */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/time.h>

#include "syscall-compat/files.h"

static int lock(int fd, int command, short type, off_t start, off_t length)
{
    return fcntl(fd, command, &(struct flock){.l_type = type, .l_start = start, .l_len = length});
}

/* Asks as a new open file, which conflicts with everyone. It is left open, to drop nothing. */
static struct flock first_lock_from(off_t start)
{
    struct flock found = {.l_type = F_WRLCK, .l_start = start, .l_len = 1};
    MUST(fcntl(MUST(open("file", O_RDWR)), F_OFD_GETLK, &found));
    return found;
}

static void expect_extent(off_t byte, short type, off_t start, off_t length)
{
    struct flock found = first_lock_from(byte);
    EXPECT_EQUAL(found.l_type, type);
    EXPECT_EQUAL(found.l_start, start);
    EXPECT_EQUAL(found.l_len, length);
}

static void ranges_split_and_merge(void)
{
    int fd = create_file("file", "0123456789");
    MUST(lock(fd, F_SETLK, F_WRLCK, 10, 30));
    MUST(lock(fd, F_SETLK, F_RDLCK, 20, 5));
    expect_extent(10, F_WRLCK, 10, 10);
    expect_extent(20, F_RDLCK, 20, 5);
    expect_extent(39, F_WRLCK, 25, 15);
    MUST(lock(fd, F_SETLK, F_WRLCK, 25, -5));
    MUST(lock(fd, F_SETLK, F_WRLCK, 40, 0));
    expect_extent(1000, F_WRLCK, 10, 0);
    EXPECT_EQUAL(first_lock_from(10).l_pid, getpid());
    MUST(fcntl(fd, F_SETLK, &(struct flock){.l_type = F_UNLCK, .l_whence = SEEK_END, .l_len = 2}));
    EXPECT_EQUAL(first_lock_from(11).l_type, F_UNLCK);
    expect_extent(12, F_WRLCK, 12, 0);
}

static void bad_locks(void)
{
    int fd = create_file("file", "");
    EXPECT_ERROR(lock(fd, F_SETLK, 9, 0, 0), EINVAL);
    EXPECT_ERROR(lock(fd, F_SETLK, F_WRLCK, -1, 0), EINVAL);
    EXPECT_ERROR(lock(fd, F_SETLK, F_WRLCK, 1, -2), EINVAL);
    EXPECT_ERROR(lock(fd, F_SETLK, F_WRLCK, 2, INT64_MAX), EOVERFLOW);
    EXPECT_ERROR(lock(fd, F_GETLK, F_UNLCK, 0, 0), EINVAL);
    EXPECT_ERROR(lock(MUST(open("file", O_RDONLY)), F_SETLK, F_WRLCK, 0, 0), EBADF);
    EXPECT_ERROR(fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK, .l_pid = 1}), EINVAL);
    EXPECT_ERROR(flock(fd, LOCK_SH | LOCK_EX), EINVAL);
}

static void any_close_drops_posix_locks(void)
{
    int fd = create_file("file", "");
    MUST(lock(fd, F_SETLK, F_WRLCK, 0, 0));
    pid_t child = MUST(fork());
    if (child == 0) {
        EXPECT_ERROR(lock(fd, F_SETLK, F_RDLCK, 0, 1), EAGAIN);
        _exit(0);
    }
    EXPECT_EXIT(child, 0);
    EXPECT_EQUAL(first_lock_from(0).l_type, F_WRLCK);
    MUST(close(MUST(open("file", O_RDONLY))));
    EXPECT_EQUAL(first_lock_from(0).l_type, F_UNLCK);
}

static void open_files_own_their_locks(void)
{
    int fd = create_file("file", "");
    int other = MUST(open("file", O_RDWR));
    MUST(lock(fd, F_OFD_SETLK, F_RDLCK, 0, 0));
    MUST(lock(other, F_OFD_SETLK, F_RDLCK, 0, 1));
    EXPECT_ERROR(lock(other, F_OFD_SETLK, F_WRLCK, 0, 1), EAGAIN);
    EXPECT_EQUAL(first_lock_from(0).l_pid, -1);
    int copy = MUST(dup(fd));
    MUST(close(fd));
    EXPECT_ERROR(lock(other, F_SETLK, F_WRLCK, 5, 1), EAGAIN);
    MUST(close(copy));
    MUST(lock(other, F_OFD_SETLK, F_WRLCK, 0, 0));
}

static void open_files_find_their_own_locks(void)
{
    int fd = create_file("file", "");
    MUST(lock(fd, F_OFD_SETLK, F_RDLCK, 10, 5));
    MUST(lock(MUST(open("file", O_RDWR)), F_OFD_SETLK, F_WRLCK, 0, 5));
    struct flock found = {.l_type = F_UNLCK, .l_len = 10};
    MUST(fcntl(fd, F_OFD_GETLK, &found));
    EXPECT_EQUAL(found.l_type, F_UNLCK);
    found.l_len = 11;
    MUST(fcntl(fd, F_OFD_GETLK, &found));
    EXPECT(found.l_type == F_RDLCK && found.l_start == 10 && found.l_len == 5);
}

static void deadlocks_are_refused(void)
{
    int fd = create_file("file", "");
    MUST(lock(fd, F_SETLK, F_WRLCK, 0, 1));
    pid_t child = MUST(fork());
    if (child == 0) {
        MUST(lock(fd, F_SETLK, F_WRLCK, 1, 1));
        MUST(lock(fd, F_SETLKW, F_WRLCK, 0, 1));
        _exit(0);
    }
    wait_until_asleep(child);
    EXPECT_ERROR(lock(fd, F_SETLKW, F_WRLCK, 1, 1), EDEADLK);
    MUST(lock(fd, F_SETLK, F_UNLCK, 0, 1));
    EXPECT_EXIT(child, 0);
    MUST(lock(fd, F_SETLK, F_WRLCK, 0, 0));
}

static void whole_file_locks(void)
{
    int fd = create_file("file", "");
    int other = MUST(open("file", O_RDONLY));
    MUST(flock(fd, LOCK_SH));
    MUST(flock(other, LOCK_SH));
    EXPECT_ERROR(flock(other, LOCK_EX | LOCK_NB), EWOULDBLOCK);
    MUST(flock(fd, LOCK_EX | LOCK_NB)); /* the failed conversion lost the shared lock */
    EXPECT_EQUAL(first_lock_from(0).l_type, F_UNLCK);
    pid_t child = MUST(fork());
    if (child == 0)
        _exit(flock(other, LOCK_EX));
    wait_until_asleep(child);
    MUST(flock(fd, LOCK_UN));
    EXPECT_EXIT(child, 0);
    EXPECT_ERROR(flock(fd, LOCK_SH | LOCK_NB), EWOULDBLOCK);
}

static void do_nothing(int signal)
{
    (void)signal;
}

static void waiting_is_interrupted(void)
{
    MUST(flock(create_file("file", ""), LOCK_EX));
    int other = MUST(open("file", O_RDONLY));
    MUST(sigaction(SIGALRM, &(struct sigaction){.sa_handler = do_nothing}, NULL));
    MUST(setitimer(ITIMER_REAL, &(struct itimerval){{0, 10000}, {0, 10000}}, NULL));
    EXPECT_ERROR(flock(other, LOCK_SH), EINTR);
}

static sigset_t block(int signal)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    MUST(sigprocmask(SIG_BLOCK, &set, NULL));
    return set;
}

static void leases_are_broken_by_opens(void)
{
    sigset_t set = block(SIGIO);
    int writer = create_file("file", "");
    int fd = MUST(open("file", O_RDONLY));
    EXPECT_ERROR(fcntl(fd, F_SETLEASE, F_RDLCK), EAGAIN);
    MUST(close(writer));
    MUST(fcntl(fd, F_SETLEASE, F_RDLCK));
    EXPECT_EQUAL(fcntl(fd, F_GETLEASE), F_RDLCK);
    MUST(open("file", O_RDONLY));
    EXPECT_ERROR(fcntl(fd, F_SETLEASE, F_WRLCK), EAGAIN);
    pid_t child = MUST(fork());
    if (child == 0) {
        EXPECT_ERROR(open("file", O_WRONLY | O_NONBLOCK), EWOULDBLOCK);
        _exit(open("file", O_WRONLY) < 0);
    }
    EXPECT_EQUAL(sigwaitinfo(&set, NULL), SIGIO);
    wait_until_asleep(child);
    MUST(fcntl(fd, F_SETLEASE, F_UNLCK));
    EXPECT_EXIT(child, 0);
}

static void owners_hear_of_input(void)
{
    sigset_t set = block(SIGRTMIN);
    int ends[2];
    MUST(pipe(ends));
    EXPECT_ERROR(fcntl(ends[0], F_SETSIG, 65), EINVAL);
    EXPECT_ERROR(fcntl(ends[0], F_SETOWN, INT32_MAX), ESRCH);
    MUST(fcntl(ends[0], F_SETOWN, -getpgrp()));
    EXPECT_EQUAL(fcntl(ends[0], F_GETOWN), -getpgrp());
    MUST(fcntl(ends[0], F_SETSIG, SIGRTMIN));
    MUST(fcntl(ends[0], F_SETFL, O_ASYNC));
    EXPECT_EQUAL(write(ends[1], "x", 1), 1);
    siginfo_t info;
    EXPECT_EQUAL(sigtimedwait(&set, &info, &(struct timespec){0}), SIGRTMIN);
    EXPECT_EQUAL(info.si_code, POLL_IN);
    EXPECT_EQUAL(info.si_fd, ends[0]);
}

static void owners_hear_of_directory_changes(void)
{
    sigset_t set = block(SIGIO);
    const struct timespec now = {0};
    EXPECT_ERROR(fcntl(create_file("file", ""), F_NOTIFY, DN_CREATE), ENOTDIR);
    int fd = MUST(open(".", O_RDONLY));
    MUST(fcntl(fd, F_NOTIFY, DN_RENAME));
    MUST(mkdir("directory", 0755));
    MUST(rename("file", "directory/file"));
    EXPECT_ERROR(sigtimedwait(&set, NULL, &now), EAGAIN);
    MUST(rename("directory", "renamed"));
    EXPECT_EQUAL(sigtimedwait(&set, NULL, &now), SIGIO);
    MUST(rename("renamed", "again"));
    EXPECT_ERROR(sigtimedwait(&set, NULL, &now), EAGAIN);
    MUST(fcntl(fd, F_NOTIFY, DN_CREATE | DN_DELETE | DN_MULTISHOT));
    write_file("new", "");
    EXPECT_EQUAL(sigtimedwait(&set, NULL, &now), SIGIO);
    MUST(unlink("new"));
    EXPECT_EQUAL(sigtimedwait(&set, NULL, &now), SIGIO);
}

TEST_MAIN(CASE(ranges_split_and_merge), CASE(bad_locks), CASE(any_close_drops_posix_locks),
          CASE(open_files_own_their_locks), CASE(open_files_find_their_own_locks),
          CASE(deadlocks_are_refused), CASE(whole_file_locks), CASE(waiting_is_interrupted),
          CASE(leases_are_broken_by_opens), CASE(owners_hear_of_input),
          CASE(owners_hear_of_directory_changes))
