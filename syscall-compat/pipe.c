/* Pipes and FIFOs. */
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/vfs.h>

#include "syscall-compat/streams.h"

static char large[5 * PIPE_CAPACITY + 123];

static void carries_bytes_in_order(void)
{
    struct ends ends = make_pipe(0);
    put(ends.writer, "one ");
    struct iovec parts[] = {{"two ", 4}, {NULL, 0}, {"three", 5}};
    EXPECT_EQUAL(writev(ends.writer, parts, 3), 9);
    int waiting = 0;
    MUST(ioctl(ends.reader, FIONREAD, &waiting));
    EXPECT_EQUAL(waiting, 13);
    EXPECT_TEXT(get(ends.reader), "one two three");
    EXPECT_EQUAL(read(ends.reader, large, 0), 0);
    MUST(close(ends.writer));
    EXPECT_TEXT(get(ends.reader), "");
}

static void looks_like_a_pipe(void)
{
    struct ends ends = make_pipe(O_CLOEXEC | O_NONBLOCK);
    struct stat reader, writer;
    MUST(fstat(ends.reader, &reader));
    MUST(fstat(ends.writer, &writer));
    EXPECT_EQUAL(reader.st_mode, S_IFIFO | 0600);
    EXPECT_EQUAL(reader.st_ino, writer.st_ino);
    struct statfs filesystem;
    MUST(fstatfs(ends.reader, &filesystem));
    EXPECT_EQUAL(filesystem.f_type, 0x50495045);
    EXPECT_EQUAL(fcntl(ends.reader, F_GETFL), O_RDONLY | O_NONBLOCK);
    EXPECT_EQUAL(fcntl(ends.writer, F_GETFL), O_WRONLY | O_NONBLOCK);
    EXPECT_EQUAL(fcntl(ends.writer, F_GETFD), FD_CLOEXEC);
    EXPECT_ERROR(lseek(ends.reader, 0, SEEK_SET), ESPIPE);
    EXPECT_ERROR(pread(ends.reader, large, 1, 0), ESPIPE);
    EXPECT_ERROR(write(ends.reader, "x", 1), EBADF);
    EXPECT_ERROR(fsync(ends.writer), EINVAL);
}

static void rejects_bad_arguments(void)
{
    int fds[2];
    int lowest = MUST(dup(2));
    MUST(close(lowest));
    EXPECT_ERROR(pipe2(fds, O_APPEND), EINVAL);
    EXPECT_ERROR(syscall(SYS_pipe, bad_address), EFAULT);
    struct ends ends = make_pipe(0);
    EXPECT_EQUAL(ends.reader, lowest);
    EXPECT_ERROR(write(ends.writer, bad_address, 1), EFAULT);
    put(ends.writer, "kept");
    EXPECT_ERROR(read(ends.reader, bad_address, 4), EFAULT);
    EXPECT_TEXT(get(ends.reader), "kept");
}

static void small_writes_are_whole(void)
{
    struct ends ends = make_pipe(O_NONBLOCK);
    EXPECT_ERROR(read(ends.reader, large, 1), EAGAIN);
    EXPECT_EQUAL(write(ends.writer, large, sizeof(large)), PIPE_CAPACITY);
    EXPECT_EQUAL(read(ends.reader, large, 100), 100);
    EXPECT_ERROR(write(ends.writer, large, 101), EAGAIN);
    EXPECT_EQUAL(readiness(ends.writer), 0);
    EXPECT_EQUAL(read(ends.reader, large, PAGE - 100), PAGE - 100);
    EXPECT_EQUAL(readiness(ends.writer), POLLOUT);
    EXPECT_EQUAL(write(ends.writer, large, PAGE), PAGE);
}

static void large_write_waits_for_the_reader(void)
{
    struct ends ends = make_pipe(0);
    pid_t child = MUST(fork());
    if (child == 0) {
        for (size_t index = 0; index < sizeof(large); index++)
            large[index] = (char)(index % 251);
        EXPECT_EQUAL(write(ends.writer, large, sizeof(large)), sizeof(large));
        _exit(0);
    }
    MUST(close(ends.writer));
    size_t total = 0;
    for (ssize_t got; (got = MUST(read(ends.reader, large, 7001))) > 0;) {
        for (ssize_t index = 0; index < got; index++)
            EXPECT_EQUAL(large[index], (char)(total++ % 251));
    }
    EXPECT_EQUAL(total, sizeof(large));
    EXPECT_EXIT(child, 0);
}

static void writers_do_not_interleave(void)
{
    enum { WRITERS = 3, RECORDS = 60, RECORD = 3000 };
    struct ends ends = make_pipe(0);
    for (int writer = 0; writer < WRITERS; writer++) {
        if (MUST(fork()) != 0)
            continue;
        memset(large, 'a' + writer, RECORD);
        for (int record = 0; record < RECORDS; record++)
            EXPECT_EQUAL(write(ends.writer, large, RECORD), RECORD);
        _exit(0);
    }
    for (int record = 0; record < WRITERS * RECORDS; record++) {
        EXPECT_EQUAL(read(ends.reader, large, RECORD), RECORD);
        EXPECT_EQUAL(memcmp(large, large + 1, RECORD - 1), 0);
    }
}

static void closed_ends_show(void)
{
    struct ends ends = make_pipe(0);
    put(ends.writer, "x");
    MUST(close(ends.writer));
    EXPECT_EQUAL(readiness(ends.reader), POLLIN | POLLHUP);
    ends = make_pipe(0);
    MUST(close(ends.reader));
    EXPECT_EQUAL(readiness(ends.writer), POLLOUT | POLLERR);
    catch_signal(SIGPIPE, 0);
    EXPECT_EQUAL(write(ends.writer, "", 0), 0);
    EXPECT_ERROR(write(ends.writer, "x", 1), EPIPE);
    EXPECT_EQUAL(signals_caught, 1);
}

static void signals_end_waits(void)
{
    struct ends ends = make_pipe(0);
    catch_signal(SIGUSR1, 0);
    pid_t child = ONCE_ASLEEP(kill(getppid(), SIGUSR1));
    EXPECT_ERROR(read(ends.reader, large, 1), EINTR);
    EXPECT_EXIT(child, 0);
    child = ONCE_ASLEEP(kill(getppid(), SIGUSR1));
    EXPECT_EQUAL(write(ends.writer, large, sizeof(large)), PIPE_CAPACITY);
    EXPECT_EXIT(child, 0);
}

static void capacity_can_change(void)
{
    struct ends ends = make_pipe(0);
    EXPECT_EQUAL(fcntl(ends.reader, F_GETPIPE_SZ), PIPE_CAPACITY);
    EXPECT_EQUAL(fcntl(ends.writer, F_SETPIPE_SZ, 0), PAGE);
    EXPECT_EQUAL(fcntl(ends.writer, F_SETPIPE_SZ, 2 * PAGE + 1), 4 * PAGE);
    EXPECT_EQUAL(fill(ends.writer), 4 * PAGE);
    EXPECT_ERROR(fcntl(ends.writer, F_SETPIPE_SZ, PAGE), EBUSY);
    EXPECT_ERROR(fcntl(ends.writer, F_SETPIPE_SZ, (1UL << 31) + 1), EINVAL);
    become_nobody();
    EXPECT_ERROR(fcntl(ends.writer, F_SETPIPE_SZ, 1 << 30), EPERM);
    EXPECT_ERROR(fcntl(MUST(open(".", O_RDONLY)), F_GETPIPE_SZ), EBADF);
}

static void a_user_with_many_pipes_gets_small_ones(void)
{
    enum { LARGE = 1 << 20, UNSHARED_USER = 54321 };
    long allowed = strtol(read_file("/proc/sys/fs/pipe-user-pages-soft"), NULL, 10) * PAGE;
    MUST(setuid(UNSHARED_USER + getpid()));
    int last = -1;
    for (long used = 0; used < allowed; used += LARGE) {
        struct ends ends = make_pipe(0);
        MUST(close(ends.writer));
        EXPECT_EQUAL(fcntl(last = ends.reader, F_SETPIPE_SZ, LARGE), LARGE);
    }
    int small = make_pipe(0).reader;
    EXPECT_EQUAL(fcntl(small, F_GETPIPE_SZ), 2 * PAGE);
    EXPECT_ERROR(fcntl(small, F_SETPIPE_SZ, PIPE_CAPACITY), EPERM);
    MUST(close(last));
    EXPECT_EQUAL(fcntl(small, F_SETPIPE_SZ, PIPE_CAPACITY), PIPE_CAPACITY);
}

static void packets_keep_their_bounds(void)
{
    struct ends ends = make_pipe(O_DIRECT | O_NONBLOCK);
    put(ends.writer, "first");
    put(ends.writer, "second");
    EXPECT_EQUAL(write(ends.writer, large, PAGE + 1), PAGE + 1);
    EXPECT_EQUAL(read(ends.reader, large, 2), 2);
    EXPECT_TEXT(get(ends.reader), "second");
    EXPECT_EQUAL(read(ends.reader, large, sizeof(large)), PAGE);
    EXPECT_EQUAL(read(ends.reader, large, sizeof(large)), 1);
    for (int packet = 0; packet < 16; packet++)
        put(ends.writer, "x");
    EXPECT_ERROR(write(ends.writer, "x", 1), EAGAIN);
}

static void signals_its_owner(void)
{
    struct ends ends = make_pipe(0);
    catch_signal(SIGIO, 0);
    MUST(fcntl(ends.reader, F_SETOWN, getpid()));
    MUST(fcntl(ends.reader, F_SETFL, O_ASYNC));
    put(ends.writer, "x");
    EXPECT_EQUAL(signals_caught, 1);
}

static void fifo_opens_without_waiting(void)
{
    MUST(mkfifo("fifo", 0600));
    EXPECT_ERROR(open("fifo", O_WRONLY | O_NONBLOCK), ENXIO);
    int reader = MUST(open("fifo", O_RDONLY | O_NONBLOCK));
    EXPECT_EQUAL(readiness(reader), 0);
    EXPECT_TEXT(get(reader), "");
    int writer = MUST(open("fifo", O_WRONLY | O_TRUNC));
    put(writer, "lost");
    MUST(close(writer));
    EXPECT_EQUAL(readiness(reader), POLLIN | POLLHUP);
    MUST(close(reader));
    int both = MUST(open("fifo", O_RDWR));
    put(both, "new");
    EXPECT_TEXT(get(both), "new");
}

static void fifo_waits_for_a_partner(void)
{
    MUST(mkfifo("fifo", 0600));
    pid_t child = ONCE_ASLEEP(write_file("fifo", "hello"));
    EXPECT_TEXT(read_file("fifo"), "hello");
    EXPECT_EXIT(child, 0);
    child = ONCE_ASLEEP(EXPECT_TEXT(read_file("fifo"), "back"));
    write_file("fifo", "back");
    EXPECT_EXIT(child, 0);
    catch_signal(SIGUSR1, 0);
    child = ONCE_ASLEEP(kill(getppid(), SIGUSR1));
    EXPECT_ERROR(open("fifo", O_RDONLY), EINTR);
    EXPECT_EXIT(child, 0);
    EXPECT_ERROR(open("fifo", O_WRONLY | O_NONBLOCK), ENXIO);
}

static void reopens_through_proc(void)
{
    struct ends ends = make_pipe(0);
    MUST(dup2(ends.reader, 50));
    put(ends.writer, "left behind");
    MUST(close(ends.writer));
    char target[64] = "";
    MUST(readlink("/proc/self/fd/50", target, sizeof(target)));
    EXPECT_EQUAL(strncmp(target, "pipe:[", 6), 0);
    EXPECT_TEXT(read_file("/proc/self/fd/50"), "left behind");
}

TEST_MAIN(CASE(carries_bytes_in_order), CASE(looks_like_a_pipe), CASE(rejects_bad_arguments),
          CASE(small_writes_are_whole), CASE(large_write_waits_for_the_reader),
          CASE(writers_do_not_interleave), CASE(closed_ends_show), CASE(signals_end_waits),
          CASE(capacity_can_change), CASE(a_user_with_many_pipes_gets_small_ones),
          CASE(packets_keep_their_bounds), CASE(signals_its_owner),
          CASE(fifo_opens_without_waiting), CASE(fifo_waits_for_a_partner),
          CASE(reopens_through_proc))
