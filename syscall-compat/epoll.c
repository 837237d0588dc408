/* epoll. */
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "syscall-compat/streams.h"

static struct epoll_event events[8];

static int control(int epoll, int operation, int fd, uint32_t wanted)
{
    return epoll_ctl(epoll, operation, fd, &(struct epoll_event){wanted, {.u64 = (uint64_t)fd}});
}

static int watching(int fd, uint32_t wanted)
{
    int epoll = MUST(epoll_create1(0));
    MUST(control(epoll, EPOLL_CTL_ADD, fd, wanted));
    return epoll;
}

static int ready_count(int epoll)
{
    return MUST(epoll_wait(epoll, events, 8, 0));
}

static void levels_repeat(void)
{
    struct ends ends = make_pipe(0);
    int epoll = watching(ends.reader, EPOLLIN);
    pid_t child = ONCE_ASLEEP(put(ends.writer, "x"));
    EXPECT_EQUAL(epoll_wait(epoll, events, 8, -1), 1);
    EXPECT_EXIT(child, 0);
    EXPECT_EQUAL(ready_count(epoll), 1);
    EXPECT_EQUAL(events[0].events, EPOLLIN);
    EXPECT_EQUAL(events[0].data.u64, ends.reader);
    get(ends.reader);
    EXPECT_EQUAL(ready_count(epoll), 0);
    MUST(close(ends.writer));
    EXPECT_EQUAL(ready_count(epoll), 1);
    EXPECT_EQUAL(events[0].events, EPOLLHUP);
}

static void edges_come_once_for_each_write(void)
{
    struct ends ends = make_pipe(0);
    int epoll = watching(ends.reader, EPOLLIN | EPOLLET);
    for (int round = 0; round < 2; round++) {
        put(ends.writer, "x");
        EXPECT_EQUAL(ready_count(epoll), 1);
        EXPECT_EQUAL(ready_count(epoll), 0);
    }
    epoll = watching(ends.writer, EPOLLOUT | EPOLLET);
    EXPECT_EQUAL(ready_count(epoll), 1);
    get(ends.reader);
    EXPECT_EQUAL(ready_count(epoll), 0);
}

static void one_shot_needs_rearming(void)
{
    struct ends ends = make_pipe(0);
    int epoll = watching(ends.reader, EPOLLIN | EPOLLONESHOT);
    put(ends.writer, "x");
    EXPECT_EQUAL(ready_count(epoll), 1);
    MUST(close(ends.writer));
    EXPECT_EQUAL(ready_count(epoll), 0);
    MUST(control(epoll, EPOLL_CTL_MOD, ends.reader, EPOLLIN));
    EXPECT_EQUAL(ready_count(epoll), 1);
}

static void ready_files_take_turns(void)
{
    int first = MUST(eventfd(1, 0));
    int second = MUST(eventfd(1, 0));
    int epoll = watching(first, EPOLLIN);
    MUST(control(epoll, EPOLL_CTL_ADD, second, EPOLLIN));
    for (int round = 0; round < 4; round++) {
        EXPECT_EQUAL(epoll_wait(epoll, events, 1, 0), 1);
        EXPECT_EQUAL(events[0].data.u64, round % 2 ? second : first);
    }
}

static void interest_lasts_as_long_as_the_file(void)
{
    int fd = MUST(eventfd(1, 0));
    int copy = MUST(dup(fd));
    int epoll = watching(fd, EPOLLIN);
    MUST(control(epoll, EPOLL_CTL_ADD, copy, EPOLLIN));
    MUST(close(fd));
    EXPECT_EQUAL(ready_count(epoll), 2);
    MUST(control(epoll, EPOLL_CTL_DEL, copy, 0));
    EXPECT_EQUAL(ready_count(epoll), 1);
    MUST(close(copy));
    EXPECT_EQUAL(ready_count(epoll), 0);
}

static void rejects_bad_arguments(void)
{
    EXPECT_ERROR(epoll_create(0), EINVAL);
    EXPECT_ERROR(epoll_create1(1), EINVAL);
    int fd = MUST(eventfd(1, 0));
    int epoll = watching(fd, EPOLLIN | EPOLLET);
    int other = MUST(eventfd(0, 0));
    EXPECT_ERROR(control(epoll, EPOLL_CTL_ADD, fd, EPOLLIN), EEXIST);
    EXPECT_ERROR(control(epoll, EPOLL_CTL_MOD, other, EPOLLIN), ENOENT);
    EXPECT_ERROR(control(epoll, EPOLL_CTL_ADD, epoll, EPOLLIN), EINVAL);
    EXPECT_ERROR(control(other, EPOLL_CTL_ADD, fd, EPOLLIN), EINVAL);
    EXPECT_ERROR(control(epoll, 9, fd, EPOLLIN), EINVAL);
    EXPECT_ERROR(control(epoll, EPOLL_CTL_ADD, 99, EPOLLIN), EBADF);
    EXPECT_ERROR(control(epoll, EPOLL_CTL_ADD, MUST(creat("file", 0600)), EPOLLIN), EPERM);
    EXPECT_ERROR(control(epoll, EPOLL_CTL_ADD, MUST(open("/dev/null", 0)), EPOLLIN), EPERM);
    EXPECT_ERROR(epoll_ctl(epoll, EPOLL_CTL_ADD, other, NULL), EFAULT);
    EXPECT_ERROR(syscall(SYS_epoll_wait, epoll, events, 0, 0), EINVAL);
    EXPECT_ERROR(epoll_wait(fd, events, 1, 0), EINVAL);
    EXPECT_ERROR(syscall(SYS_epoll_wait, epoll, bad_address, 1, 0), EFAULT);
    EXPECT_EQUAL(ready_count(epoll), 1);
}

static void nests_to_a_limit(void)
{
    int fd = MUST(eventfd(0, 0));
    int innermost = watching(fd, EPOLLIN);
    int outermost = innermost;
    for (int level = 1; level < 5; level++)
        outermost = watching(outermost, EPOLLIN);
    EXPECT_ERROR(control(MUST(epoll_create1(0)), EPOLL_CTL_ADD, outermost, EPOLLIN), ELOOP);
    EXPECT_ERROR(control(innermost, EPOLL_CTL_ADD, outermost, EPOLLIN), ELOOP);
    EXPECT_ERROR(control(innermost, EPOLL_CTL_ADD, MUST(epoll_create1(0)), EPOLLIN), ELOOP);
    EXPECT_EQUAL(readiness(outermost), 0);
    MUST(eventfd_write(fd, 1));
    EXPECT_EQUAL(readiness(outermost), POLLIN);
    EXPECT_EQUAL(ready_count(outermost), 1);
    MUST(eventfd_read(fd, &(eventfd_t){0}));
    EXPECT_EQUAL(readiness(outermost), 0);
}

static void exclusive_interest_is_restricted(void)
{
    int fd = MUST(eventfd(0, 0));
    int epoll = watching(fd, EPOLLIN | EPOLLEXCLUSIVE);
    int other = MUST(epoll_create1(0));
    EXPECT_ERROR(control(epoll, EPOLL_CTL_MOD, fd, EPOLLIN), EINVAL);
    EXPECT_ERROR(control(other, EPOLL_CTL_ADD, fd, EPOLLONESHOT | EPOLLEXCLUSIVE), EINVAL);
    EXPECT_ERROR(control(other, EPOLL_CTL_ADD, epoll, EPOLLIN | EPOLLEXCLUSIVE), EINVAL);
    MUST(eventfd_write(fd, 1));
    EXPECT_EQUAL(ready_count(epoll), 1);
}

static void levels_wake_every_waiter(void)
{
    int fd = MUST(eventfd(0, 0));
    int epoll = watching(fd, EPOLLIN);
    pid_t children[3];
    for (int index = 0; index < 3; index++) {
        children[index] = MUST(fork());
        if (children[index] == 0)
            _exit(epoll_wait(epoll, events, 1, -1));
        wait_until_asleep(children[index]);
    }
    MUST(eventfd_write(fd, 1));
    for (int index = 0; index < 3; index++)
        EXPECT_EXIT(children[index], 1);
}

static void finds_one_among_many(void)
{
    enum { COUNT = 900 };
    int epoll = MUST(epoll_create1(0));
    int fds[COUNT];
    for (int index = 0; index < COUNT; index++)
        MUST(control(epoll, EPOLL_CTL_ADD, fds[index] = MUST(eventfd(0, 0)), EPOLLIN));
    MUST(eventfd_write(fds[COUNT / 2], 1));
    EXPECT_EQUAL(ready_count(epoll), 1);
    EXPECT_EQUAL(events[0].data.u64, fds[COUNT / 2]);
    for (int index = 0; index < COUNT; index++)
        MUST(eventfd_write(fds[index], 1));
    static struct epoll_event all[2 * COUNT];
    EXPECT_EQUAL(epoll_wait(epoll, all, 2 * COUNT, 0), COUNT);
}

static void waits_end(void)
{
    int epoll = MUST(epoll_create1(0));
    long start = milliseconds_now();
    EXPECT_EQUAL(epoll_wait(epoll, events, 1, 20), 0);
    struct timespec timeout = {0, 20000000};
    EXPECT_EQUAL(syscall(SYS_epoll_pwait2, epoll, events, 1, &timeout, NULL, 8), 0);
    EXPECT(milliseconds_now() - start >= 40);
    sigset_t open_mask = make_signal_pending();
    EXPECT_EQUAL(epoll_pwait(epoll, events, 1, 0, &open_mask), 0);
    EXPECT_ERROR(epoll_pwait(epoll, events, 1, -1, &open_mask), EINTR);
    EXPECT_EQUAL(signals_caught, 1);
    EXPECT(is_blocked(SIGUSR1));
}

TEST_MAIN(CASE(levels_repeat), CASE(edges_come_once_for_each_write), CASE(one_shot_needs_rearming),
          CASE(ready_files_take_turns), CASE(interest_lasts_as_long_as_the_file),
          CASE(rejects_bad_arguments), CASE(nests_to_a_limit),
          CASE(exclusive_interest_is_restricted), CASE(levels_wake_every_waiter),
          CASE(finds_one_among_many), CASE(waits_end))
