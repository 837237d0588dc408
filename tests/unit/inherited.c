#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "platform/sched/timer.h"
#include "sentry/fs/host/host.h"
#include "sentry/vfs/open.h"
#include "tests/unit/fiber_test.h"

static struct vfs vfs;
static struct caller *waiting;
static int far_end;

static struct file *inherit(int fd)
{
    struct file *file = NULL;
    ck_assert_int_eq(inherited_file_create(&vfs, fd, 0, &file), 0);
    return file;
}

static int64_t put(struct file *file, const char *text, int64_t *offset)
{
    struct uio from = uio_from_bytes(bytes_of_string(text));
    return file_write(file, &from, offset, 0);
}

static int64_t get(struct file *file, uint32_t flags)
{
    char text[64];
    struct uio to = uio_to_span(SPAN_OF(text));
    return file_read(file, &to, NULL, flags);
}

static void interrupt_waiter(struct timer *timer)
{
    (void)timer;
    caller_interrupt(waiting);
}

static void feed_far_end(struct timer *timer)
{
    (void)timer;
    ck_assert_int_eq(write(far_end, "line\n", 5), 5);
}

static void soon(timer_expired *action)
{
    static struct timer timer;
    waiting = caller_current();
    waiting->interrupted = false;
    timer_start(&timer, clock_deadline_after(MILLISECOND), action);
}

/* The descriptors are blocking ones, and there is one thread: to wait on the host would hang. */
static void check_input(int fd, int other_end)
{
    far_end = other_end;
    OWNED(file) file = inherit(fd);
    ck_assert_int_eq(get(file, IO_NONBLOCK), -EAGAIN);
    soon(interrupt_waiter);
    ck_assert_int_eq(get(file, 0), -ERESTARTSYS);
    soon(feed_far_end);
    ck_assert_int_eq(get(file, 0), 5);
    ck_assert_int_eq(file_poll(file, POLLIN), 0);
    ck_assert_int_eq(fcntl(fd, F_GETFL) & O_NONBLOCK, 0);
}

static void check_output(int fd, int other_end)
{
    static uint8_t large[4 << 20];
    OWNED(file) file = inherit(fd);
    struct uio from = uio_from_bytes(BYTES_OF(large));
    soon(interrupt_waiter);
    int64_t written = file_write(file, &from, NULL, 0);
    ck_assert(written > 0 && (size_t)written == from.moved && from.remaining > 0);
    close(other_end);
    ck_assert_int_eq(put(file, "x", NULL), -EPIPE);
}

static void make_pipe(int ends[2])
{
    ck_assert_int_eq(pipe(ends), 0);
}

/* Opened by name, a pipe refuses RWF_NOWAIT as a FIFO does. */
static void make_reopened_pipe(int ends[2])
{
    int first[2];
    make_pipe(first);
    for (int end = 0; end < 2; end++) {
        char path[64];
        (void)snprintf(path, sizeof(path), "/proc/self/fd/%d", first[end]);
        ends[end] = open(path, end ? O_WRONLY : O_RDONLY);
    }
    close(first[0]);
    close(first[1]);
}

static void make_sockets(int ends[2])
{
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
}

FIBER_TEST(streams_wait_interruptibly)
{
    void (*const makers[])(int[2]) = {make_pipe, make_reopened_pipe, make_sockets};
    ck_assert(signal(SIGPIPE, SIG_IGN) != SIG_ERR);
    ck_assert_int_eq(vfs_init(&vfs), 0);
    int ends[2];
    for (size_t index = 0; index < ARRAY_LENGTH(makers); index++) {
        makers[index](ends);
        check_input(ends[0], ends[1]);
        ck_assert_int_eq(write(ends[1], "x", 1), -1);
        makers[index](ends);
        check_output(ends[1], ends[0]);
    }
    ck_assert_int_eq(openpty(&ends[1], &ends[0], NULL, NULL, NULL), 0);
    check_input(ends[0], ends[1]);
    vfs_destroy(&vfs);
}

FIBER_TEST(file_shares_its_position)
{
    ck_assert_int_eq(vfs_init(&vfs), 0);
    int fd = host_memory_file("log", 0);
    struct file *output = inherit(dup(fd));
    struct file *errors = inherit(dup(fd));
    ck_assert_int_eq(put(output, "one ", NULL), 4);
    ck_assert_int_eq(put(errors, "two ", NULL), 4);
    ck_assert_int_eq(put(errors, "O", &(int64_t){0}), 1);
    ck_assert_int_eq(put(output, "three", NULL), 5);
    ck_assert_int_eq(file_seek(errors, 0, SEEK_CUR), 13);
    char text[32] = "";
    ck_assert_int_eq(pread(fd, text, sizeof(text), 0), 13);
    ck_assert_str_eq(text, "One two three");
    file_put(output);
    file_put(errors);
    vfs_destroy(&vfs);
}

FIBER_TEST(reopening_gains_no_access)
{
    ck_assert_int_eq(vfs_init(&vfs), 0);
    int ends[2];
    make_pipe(ends);
    struct file *file = inherit(ends[1]);
    struct file *again = NULL;
    ck_assert_int_eq(file_open_path(&file->path, O_RDONLY, &again), -EACCES);
    ck_assert_int_eq(file_open_path(&file->path, O_WRONLY | O_TRUNC, &again), 0);
    file_put(file);
    ck_assert_int_eq(put(again, "x", NULL), 1);
    file_put(again);
    ck_assert_int_eq(inherited_file_create(&vfs, open(".", O_RDONLY), 0, &file), -EISDIR);
    vfs_destroy(&vfs);
}

UNIT_MAIN("inherited", streams_wait_interruptibly, file_shares_its_position,
          reopening_gains_no_access)
