/* splice, tee, vmsplice, sendfile and copy_file_range. */
#include <netinet/in.h>
#include <sys/eventfd.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "syscall-compat/streams.h"

static char large[3 * PIPE_CAPACITY + 5];

static int digits_file(void)
{
    write_file("digits", "0123456789");
    return MUST(open("digits", O_RDWR));
}

static int large_file(void)
{
    for (size_t index = 0; index < sizeof(large); index++)
        large[index] = (char)(index % 251);
    int fd = MUST(open("large", O_RDWR | O_CREAT, 0600));
    EXPECT_EQUAL(pwrite(fd, large, sizeof(large), 0), sizeof(large));
    return fd;
}

static void expect_large(int fd)
{
    static char found[sizeof(large) + 1];
    size_t total = 0;
    for (ssize_t got = 1; got > 0; total += got)
        got = MUST(read(fd, found + total, sizeof(found) - total));
    EXPECT_EQUAL(total, sizeof(large));
    EXPECT_EQUAL(memcmp(found, large, total), 0);
}

static void splices_files_through_a_pipe(void)
{
    int fd = digits_file();
    struct ends ends = make_pipe(0);
    loff_t offset = 7;
    EXPECT_EQUAL(splice(fd, &offset, ends.writer, NULL, 100, 0), 3);
    EXPECT_EQUAL(offset, 10);
    EXPECT_EQUAL(splice(fd, &offset, ends.writer, NULL, 100, 0), 0);
    EXPECT_EQUAL(splice(fd, NULL, ends.writer, NULL, 2, 0), 2);
    EXPECT_EQUAL(lseek(fd, 0, SEEK_CUR), 2);
    int out = MUST(creat("out", 0600));
    EXPECT_EQUAL(splice(ends.reader, NULL, out, NULL, 4, 0), 4);
    offset = 1;
    EXPECT_EQUAL(splice(ends.reader, NULL, out, &offset, 100, 0), 1);
    EXPECT_TEXT(read_file("out"), "7190");
}

static void splices_and_tees_pipes(void)
{
    struct ends first = make_pipe(0), second = make_pipe(0);
    EXPECT_ERROR(splice(first.reader, NULL, second.writer, NULL, 9, SPLICE_F_NONBLOCK), EAGAIN);
    pid_t child = ONCE_ASLEEP(put(first.writer, "abc"));
    EXPECT_EQUAL(tee(first.reader, second.writer, 2, 0), 2);
    EXPECT_EXIT(child, 0);
    EXPECT_EQUAL(splice(first.reader, NULL, second.writer, NULL, 9, 0), 3);
    EXPECT_TEXT(get(second.reader), "ababc");
    put(first.writer, "kept");
    fill(second.writer);
    EXPECT_ERROR(tee(first.reader, second.writer, 9, SPLICE_F_NONBLOCK), EAGAIN);
    MUST(close(second.reader));
    catch_signal(SIGPIPE, 0);
    EXPECT_ERROR(splice(first.reader, NULL, second.writer, NULL, 9, 0), EPIPE);
    EXPECT_EQUAL(signals_caught, 1);
    EXPECT_TEXT(get(first.reader), "kept");
}

static void splices_sockets(void)
{
    int sockets[2];
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
    struct ends ends = make_pipe(0);
    pid_t child = ONCE_ASLEEP(put(sockets[0], "echo"));
    EXPECT_EQUAL(splice(sockets[1], NULL, ends.writer, NULL, 100, 0), 4);
    EXPECT_EQUAL(splice(ends.reader, NULL, sockets[1], NULL, 100, 0), 4);
    EXPECT_TEXT(get(sockets[0]), "echo");
    EXPECT_EXIT(child, 0);
}

static void splice_ends_at_a_shut_down_datagram_socket(void)
{
    int fd = MUST(socket(AF_INET, SOCK_DGRAM, IPPROTO_UDP));
    struct ends ends = make_pipe(0);
    pid_t child = ONCE_ASLEEP(EXPECT_ERROR(shutdown(fd, SHUT_RD), ENOTCONN));
    EXPECT_EQUAL(splice(fd, NULL, ends.writer, NULL, 100, 0), 0);
    EXPECT_EXIT(child, 0);
    MUST(fcntl(fd, F_SETFL, O_NONBLOCK));
    EXPECT_ERROR(splice(fd, NULL, ends.writer, NULL, 100, 0), EAGAIN);
}

static void splice_rejects_bad_arguments(void)
{
    int fd = digits_file();
    struct ends ends = make_pipe(0);
    put(ends.writer, "x");
    loff_t offset = 0;
    EXPECT_ERROR(splice(fd, NULL, fd, NULL, 1, 0), EINVAL);
    EXPECT_ERROR(splice(ends.reader, NULL, ends.writer, NULL, 1, 0), EINVAL);
    EXPECT_ERROR(splice(ends.reader, &offset, fd, NULL, 1, 0), ESPIPE);
    EXPECT_ERROR(splice(ends.writer, NULL, fd, NULL, 1, 0), EBADF);
    EXPECT_ERROR(splice(ends.reader, NULL, fd, NULL, 1, 0x100), EINVAL);
    EXPECT_ERROR(splice(ends.reader, NULL, MUST(eventfd(0, 0)), NULL, 1, 0), EINVAL);
    EXPECT_ERROR(splice(MUST(open(".", O_RDONLY)), NULL, ends.writer, NULL, 1, 0), EINVAL);
    MUST(fcntl(fd, F_SETFL, O_APPEND));
    EXPECT_ERROR(splice(ends.reader, NULL, fd, NULL, 1, 0), EINVAL);
    EXPECT_ERROR(tee(ends.reader, fd, 1, 0), EINVAL);
}

static void vmsplice_goes_both_ways(void)
{
    struct ends ends = make_pipe(0);
    struct iovec parts[] = {{"ab", 2}, {"cd", 2}};
    EXPECT_EQUAL(vmsplice(ends.writer, parts, 2, 0), 4);
    char text[8] = "";
    EXPECT_EQUAL(vmsplice(ends.reader, &(struct iovec){text, 7}, 1, 0), 4);
    EXPECT_TEXT(text, "abcd");
    ssize_t taken = MUST(vmsplice(ends.writer, &(struct iovec){large, sizeof(large)}, 1, 0));
    EXPECT(taken > 0 && taken <= PIPE_CAPACITY);
    EXPECT_ERROR(vmsplice(ends.writer, parts, 2, SPLICE_F_NONBLOCK), EAGAIN);
    EXPECT_ERROR(vmsplice(digits_file(), parts, 2, 0), EBADF);
}

static void sendfile_tracks_offsets(void)
{
    int fd = digits_file();
    int out = MUST(creat("out", 0600));
    off_t offset = 6;
    EXPECT_EQUAL(sendfile(out, fd, &offset, 100), 4);
    EXPECT_EQUAL(offset, 10);
    EXPECT_EQUAL(sendfile(out, fd, NULL, 3), 3);
    EXPECT_EQUAL(lseek(fd, 0, SEEK_CUR), 3);
    EXPECT_TEXT(read_file("out"), "6789012");
    offset = -1;
    EXPECT_ERROR(sendfile(out, fd, &offset, 1), EINVAL);
    EXPECT_ERROR(sendfile(out, fd, bad_address, 1), EFAULT);
    EXPECT_ERROR(sendfile(fd, out, NULL, 1), EBADF);
    EXPECT_ERROR(sendfile(out, make_pipe(0).reader, NULL, 1), EINVAL);
    MUST(fcntl(out, F_SETFL, O_APPEND));
    EXPECT_ERROR(sendfile(out, fd, NULL, 1), EINVAL);
}

static void sendfile_loses_nothing_when_cut_short(void)
{
    int fd = large_file();
    int sockets[2];
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
    MUST(setsockopt(sockets[0], SOL_SOCKET, SO_SNDBUF, &(int){5000}, sizeof(int)));
    MUST(fcntl(sockets[0], F_SETFL, O_NONBLOCK));
    if (MUST(fork()) == 0) {
        for (ssize_t sent; (sent = sendfile(sockets[0], fd, NULL, sizeof(large))) != 0;) {
            EXPECT(sent > 0 || errno == EAGAIN);
            MUST(poll(&(struct pollfd){sockets[0], POLLOUT, 0}, 1, -1));
        }
        _exit(0);
    }
    MUST(close(sockets[0]));
    expect_large(sockets[1]);
}

static void sendfile_fills_a_pipe_and_returns(void)
{
    int fd = large_file();
    EXPECT_EQUAL(sendfile(make_pipe(0).writer, fd, NULL, sizeof(large)), PIPE_CAPACITY);
    EXPECT_EQUAL(lseek(fd, 0, SEEK_CUR), PIPE_CAPACITY);
}

static void sendfile_that_feeds_itself_can_be_killed(void)
{
    int source = digits_file();
    int target = MUST(open("digits", O_WRONLY));
    MUST(lseek(target, 0, SEEK_END));
    pid_t child = MUST(fork());
    if (child == 0) {
        MUST(sendfile(target, source, &(off_t){0}, 1 << 30));
        pause();
    }
    while (MUST(lseek(source, 0, SEEK_END)) == 10)
        usleep(1000);
    MUST(kill(child, SIGKILL));
    EXPECT_KILLED(child, SIGKILL);
    EXPECT(MUST(lseek(source, 0, SEEK_END)) < 1 << 24);
}

static void copies_ranges(void)
{
    int from = large_file();
    int to = MUST(creat("copy", 0600));
    while (MUST(copy_file_range(from, NULL, to, NULL, (size_t)1 << 40, 0)) > 0)
        continue;
    expect_large(MUST(open("copy", O_RDONLY)));

    int fd = digits_file();
    loff_t source = 0, target = 2;
    EXPECT_ERROR(copy_file_range(fd, &source, fd, &target, 3, 0), EINVAL);
    EXPECT_EQUAL(copy_file_range(fd, &source, fd, &target, 2, 0), 2);
    EXPECT(source == 2 && target == 4);
    EXPECT_TEXT(read_file("digits"), "0101456789");
    EXPECT_ERROR(copy_file_range(fd, NULL, to, NULL, 1, 1), EINVAL);
    EXPECT_ERROR(copy_file_range(to, NULL, fd, NULL, 1, 0), EBADF);
    EXPECT_ERROR(copy_file_range(MUST(open(".", O_RDONLY)), NULL, to, NULL, 1, 0), EISDIR);
    EXPECT_ERROR(copy_file_range(fd, NULL, make_pipe(0).writer, NULL, 1, 0), EINVAL);
}

TEST_MAIN(CASE(splices_files_through_a_pipe), CASE(splices_and_tees_pipes), CASE(splices_sockets),
          CASE(splice_ends_at_a_shut_down_datagram_socket), CASE(splice_rejects_bad_arguments),
          CASE(vmsplice_goes_both_ways), CASE(sendfile_tracks_offsets),
          CASE(sendfile_loses_nothing_when_cut_short), CASE(sendfile_fills_a_pipe_and_returns),
          CASE(sendfile_that_feeds_itself_can_be_killed), CASE(copies_ranges))
