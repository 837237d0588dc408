/* poll, ppoll, select, pselect and eventfd. */
#include <stdint.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "syscall-compat/streams.h"

enum { CLOSED = 40 };

static void poll_reports_each_entry(void)
{
    struct ends ends = make_pipe(0);
    struct pollfd entries[] = {
        {ends.reader, POLLIN, 0x7f},
        {ends.writer, POLLIN | POLLOUT | POLLWRNORM, 0},
        {-1, POLLIN, 0x7f},
        {CLOSED, 0, 0},
        {MUST(open("file", O_RDONLY | O_CREAT, 0600)), POLLIN | POLLOUT | POLLPRI, 0},
        {MUST(open("file", O_PATH)), POLLIN, 0},
    };
    int expected[] = {0, POLLOUT | POLLWRNORM, 0, POLLNVAL, POLLIN | POLLOUT, POLLNVAL};
    EXPECT_EQUAL(poll(entries, 6, -1), 4);
    for (int index = 0; index < 6; index++)
        EXPECT_EQUAL(entries[index].revents, expected[index]);
}

static void poll_rejects_bad_arguments(void)
{
    MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}));
    EXPECT_ERROR(syscall(SYS_poll, bad_address, 65, 0), EINVAL);
    EXPECT_ERROR(syscall(SYS_poll, bad_address, 1, 0), EFAULT);
    EXPECT_ERROR(ppoll(NULL, 0, &(struct timespec){0, -1}, NULL), EINVAL);
    sigset_t mask = {0};
    EXPECT_ERROR(syscall(SYS_ppoll, NULL, 0, NULL, &mask, 4), EINVAL);
}

static void poll_wakes_for_one_of_many(void)
{
    enum { COUNT = 200 };
    struct pollfd entries[COUNT];
    for (int index = 0; index < COUNT; index++)
        entries[index] = (struct pollfd){MUST(eventfd(0, 0)), POLLIN, 0};
    pid_t child = ONCE_ASLEEP(MUST(eventfd_write(entries[150].fd, 1)));
    EXPECT_EQUAL(poll(entries, COUNT, -1), 1);
    EXPECT_EQUAL(entries[150].revents, POLLIN);
    EXPECT_EXIT(child, 0);
}

static void poll_hears_a_hangup_unasked(void)
{
    struct ends ends = make_pipe(0);
    pid_t child = ONCE_ASLEEP(close(ends.writer));
    MUST(close(ends.writer));
    struct pollfd entry = {ends.reader, 0, 0};
    EXPECT_EQUAL(poll(&entry, 1, -1), 1);
    EXPECT_EQUAL(entry.revents, POLLHUP);
    EXPECT_EXIT(child, 0);
}

static void handlers_always_interrupt(void)
{
    catch_signal(SIGUSR1, SA_RESTART);
    pid_t child = ONCE_ASLEEP(kill(getppid(), SIGUSR1));
    EXPECT_ERROR(poll(NULL, 0, -1), EINTR);
    EXPECT_EXIT(child, 0);
    child = ONCE_ASLEEP(kill(getppid(), SIGUSR1));
    struct timeval timeout = {20, 0};
    EXPECT_ERROR(syscall(SYS_select, 0, NULL, NULL, NULL, &timeout), EINTR);
    EXPECT(timeout.tv_sec > 0 && timeout.tv_sec < 20);
    EXPECT_EXIT(child, 0);
}

static void poll_resumes_after_a_stop(void)
{
    struct ends ends = make_pipe(0);
    pid_t child = MUST(fork());
    if (child == 0)
        _exit(poll(&(struct pollfd){ends.reader, POLLIN, 0}, 1, 20000));
    wait_until_asleep(child);
    MUST(kill(child, SIGSTOP));
    MUST(waitpid(child, NULL, WUNTRACED));
    MUST(kill(child, SIGCONT));
    wait_until_asleep(child);
    put(ends.writer, "x");
    EXPECT_EXIT(child, 1);
}

static void timeouts_pass_in_full(void)
{
    long start = milliseconds_now();
    EXPECT_EQUAL(poll(NULL, 0, 20), 0);
    struct timespec timeout = {0, 20000000};
    EXPECT_EQUAL(syscall(SYS_ppoll, NULL, 0, &timeout, NULL, 8), 0);
    EXPECT_EQUAL(timeout.tv_nsec, 0);
    EXPECT_EQUAL(select(0, NULL, NULL, NULL, &(struct timeval){0, 20000}), 0);
    EXPECT(milliseconds_now() - start >= 60);
}

static void masks_hold_only_during_the_call(void)
{
    sigset_t open_mask = make_signal_pending();
    struct pollfd ready = {make_pipe(0).writer, POLLOUT, 0};
    EXPECT_EQUAL(ppoll(&ready, 1, NULL, &open_mask), 1);
    EXPECT_EQUAL(signals_caught, 0);
    EXPECT_ERROR(ppoll(NULL, 0, NULL, &open_mask), EINTR);
    EXPECT_EQUAL(signals_caught, 1);
    MUST(raise(SIGUSR1));
    EXPECT_ERROR(pselect(0, NULL, NULL, NULL, NULL, &open_mask), EINTR);
    EXPECT_EQUAL(signals_caught, 2);
    EXPECT(is_blocked(SIGUSR1));
}

static void select_counts_each_set(void)
{
    struct ends ends = make_pipe(0);
    int both = MUST(dup2(MUST(eventfd(1, 0)), 200));
    fd_set reading, writing;
    FD_ZERO(&reading);
    FD_SET(ends.reader, &reading);
    FD_SET(both, &reading);
    writing = reading;
    FD_SET(ends.writer, &writing);
    fd_set exceptional = writing;
    EXPECT_EQUAL(select(both + 1, &reading, &writing, &exceptional, NULL), 3);
    EXPECT(FD_ISSET(both, &reading) && !FD_ISSET(ends.reader, &reading));
    EXPECT(FD_ISSET(both, &writing) && FD_ISSET(ends.writer, &writing));
    EXPECT(!FD_ISSET(both, &exceptional));

    FD_ZERO(&reading);
    FD_SET(ends.reader, &reading);
    pid_t child = ONCE_ASLEEP(put(ends.writer, "x"));
    EXPECT_EQUAL(select(ends.reader + 1, &reading, NULL, NULL, NULL), 1);
    EXPECT_EXIT(child, 0);
}

static void select_rejects_bad_arguments(void)
{
    fd_set set;
    FD_ZERO(&set);
    FD_SET(CLOSED, &set);
    struct timeval now = {0, 0};
    EXPECT_ERROR(select(CLOSED + 1, &set, NULL, NULL, &now), EBADF);
    EXPECT_EQUAL(select(CLOSED, &set, NULL, NULL, &now), 0);
    EXPECT_ERROR(select(-1, NULL, NULL, NULL, &now), EINVAL);
    EXPECT_ERROR(syscall(SYS_select, 1, bad_address, NULL, NULL, &now), EFAULT);
    EXPECT_ERROR(syscall(SYS_select, 0, NULL, NULL, NULL, &(struct timeval){-1, 0}), EINVAL);
    EXPECT_EQUAL(select(1 << 30, NULL, NULL, NULL, &now), 0);
}

static void eventfd_counts(void)
{
    int fd = MUST(eventfd(2, EFD_NONBLOCK));
    uint64_t value = 0;
    MUST(eventfd_write(fd, 3));
    EXPECT_ERROR(read(fd, &value, 7), EINVAL);
    EXPECT_ERROR(write(fd, &value, 7), EINVAL);
    MUST(eventfd_read(fd, &value));
    EXPECT_EQUAL(value, 5);
    EXPECT_ERROR(eventfd_read(fd, &value), EAGAIN);
    EXPECT_ERROR(eventfd_write(fd, UINT64_MAX), EINVAL);
    MUST(eventfd_write(fd, UINT64_MAX - 1));
    EXPECT_EQUAL(readiness(fd), POLLIN);
    EXPECT_ERROR(eventfd_write(fd, 1), EAGAIN);
    EXPECT_ERROR(eventfd(0, 2), EINVAL);
}

static void eventfd_is_a_semaphore(void)
{
    int fd = MUST(eventfd(0, EFD_SEMAPHORE));
    pid_t child = ONCE_ASLEEP(MUST(eventfd_write(fd, 2)));
    for (int round = 0; round < 2; round++) {
        uint64_t value = 0;
        MUST(eventfd_read(fd, &value));
        EXPECT_EQUAL(value, 1);
    }
    EXPECT_EQUAL(readiness(fd), POLLOUT);
    EXPECT_EXIT(child, 0);
}

TEST_MAIN(CASE(poll_reports_each_entry), CASE(poll_rejects_bad_arguments),
          CASE(poll_wakes_for_one_of_many), CASE(poll_hears_a_hangup_unasked),
          CASE(handlers_always_interrupt), CASE(poll_resumes_after_a_stop),
          CASE(timeouts_pass_in_full), CASE(masks_hold_only_during_the_call),
          CASE(select_counts_each_set), CASE(select_rejects_bad_arguments), CASE(eventfd_counts),
          CASE(eventfd_is_a_semaphore))
