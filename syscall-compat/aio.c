/* Native asynchronous I/O. */
#include <linux/aio_abi.h>
#include <stdint.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "syscall-compat/streams.h"

static aio_context_t make_context(void)
{
    aio_context_t context = 0;
    MUST(syscall(SYS_io_setup, 8, &context));
    return context;
}

static struct iocb request_for(int command, int fd, const void *buffer, size_t length)
{
    return (struct iocb){.aio_data = 77,
                         .aio_lio_opcode = command,
                         .aio_fildes = fd,
                         .aio_buf = (uintptr_t)buffer,
                         .aio_nbytes = length};
}

static long submit(aio_context_t context, struct iocb *request)
{
    return syscall(SYS_io_submit, context, 1, &request);
}

static long result_of(aio_context_t context, const struct iocb *request)
{
    struct io_event event;
    EXPECT_EQUAL(syscall(SYS_io_getevents, context, 1, 1, &event, NULL), 1);
    EXPECT_EQUAL(event.data, 77);
    EXPECT_EQUAL(event.obj, request);
    return event.res;
}

static long perform(aio_context_t context, struct iocb request)
{
    EXPECT_EQUAL(submit(context, &request), 1);
    return result_of(context, &request);
}

static void reads_writes_and_syncs(void)
{
    aio_context_t context = make_context();
    int fd = MUST(open("file", O_RDWR | O_CREAT, 0600));
    int counter = MUST(eventfd(0, 0));
    EXPECT_EQUAL(perform(context, request_for(IOCB_CMD_PWRITE, fd, "abcdef", 6)), 6);
    EXPECT_EQUAL(perform(context, request_for(IOCB_CMD_FSYNC, fd, NULL, 0)), 0);
    char text[8] = "";
    struct iovec parts[] = {{text + 2, 2}, {text, 2}};
    struct iocb request = request_for(IOCB_CMD_PREADV, fd, parts, 2);
    request.aio_offset = 1;
    request.aio_flags = IOCB_FLAG_RESFD;
    request.aio_resfd = counter;
    EXPECT_EQUAL(perform(context, request), 4);
    EXPECT_TEXT(text, "debc");
    eventfd_t count = 0;
    MUST(eventfd_read(counter, &count));
    EXPECT_EQUAL(count, 1);
    EXPECT_EQUAL(lseek(fd, 0, SEEK_CUR), 0);
}

static void polls_and_cancels(void)
{
    aio_context_t context = make_context();
    struct ends ends = make_pipe(0);
    struct iocb request = request_for(IOCB_CMD_POLL, ends.reader, (void *)POLLIN, 0);
    struct io_event event;
    EXPECT_EQUAL(submit(context, &request), 1);
    EXPECT_EQUAL(syscall(SYS_io_getevents, context, 1, 1, &event, &(struct timespec){0, 1000}), 0);
    EXPECT_ERROR(syscall(SYS_io_cancel, context, &request, &event), EINPROGRESS);
    EXPECT_EQUAL(result_of(context, &request), 0);
    EXPECT_EQUAL(submit(context, &request), 1);
    pid_t child = ONCE_ASLEEP(put(ends.writer, "x"));
    EXPECT(result_of(context, &request) & POLLIN);
    EXPECT_EXIT(child, 0);
    EXPECT_ERROR(syscall(SYS_io_cancel, context, &request, &event), EINVAL);
}

static void rejects_bad_arguments(void)
{
    aio_context_t context = 1;
    EXPECT_ERROR(syscall(SYS_io_setup, 1, &context), EINVAL);
    context = 0;
    EXPECT_ERROR(syscall(SYS_io_setup, 0, &context), EINVAL);
    EXPECT_ERROR(syscall(SYS_io_setup, 1, bad_address), EFAULT);
    context = make_context();
    struct iocb request = request_for(IOCB_CMD_PREAD, MUST(creat("file", 0600)), &context, 1);
    EXPECT_ERROR(submit(context, &request), EBADF);
    request.aio_lio_opcode = 99;
    EXPECT_ERROR(submit(context, &request), EINVAL);
    EXPECT_ERROR(submit(context, bad_address), EFAULT);
    EXPECT_ERROR(syscall(SYS_io_getevents, context, 2, 1, NULL, NULL), EINVAL);
    MUST(syscall(SYS_io_destroy, context));
    EXPECT_ERROR(syscall(SYS_io_destroy, context), EINVAL);
}

static void is_not_inherited(void)
{
    aio_context_t context = make_context();
    pid_t child = MUST(fork());
    if (child == 0) {
        EXPECT_ERROR(syscall(SYS_io_destroy, context), EINVAL);
        _exit(0);
    }
    EXPECT_EXIT(child, 0);
}

TEST_MAIN(CASE(reads_writes_and_syncs), CASE(polls_and_cancels), CASE(rejects_bad_arguments),
          CASE(is_not_inherited))
