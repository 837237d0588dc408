/* Reading, writing, seeking and resizing regular files. */
#include <signal.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "syscall-compat/files.h"

static void positions_and_offsets(void)
{
    int fd = create_file("file", "abcdef");
    char text[8] = {0};
    EXPECT_EQUAL(read(fd, text, 2), 2);
    EXPECT_EQUAL(pread(fd, text + 2, 5, 4), 2);
    EXPECT_TEXT(text, "abef");
    EXPECT_EQUAL(pwrite(fd, "X", 1, 0), 1);
    EXPECT_EQUAL(write(fd, "Y", 1), 1);
    EXPECT_TEXT(read_file("file"), "XbYdef");
    EXPECT_EQUAL(lseek(fd, -1, SEEK_END), 5);
    EXPECT_ERROR(lseek(fd, -6, SEEK_CUR), EINVAL);
    EXPECT_ERROR(lseek(fd, 0, 5), EINVAL);
    EXPECT_EQUAL(lseek(fd, 1, SEEK_HOLE), 6);
    EXPECT_ERROR(lseek(fd, 6, SEEK_DATA), ENXIO);
    EXPECT_EQUAL(read(fd, text, 1), 0);
}

static void bad_transfers(void)
{
    int fd = create_file("file", "abc");
    int ends[2];
    char byte = 0;
    MUST(pipe(ends));
    EXPECT_ERROR(write(MUST(open("file", O_RDONLY)), "", 0), EBADF);
    EXPECT_ERROR(read(MUST(open("file", O_WRONLY)), &byte, 1), EBADF);
    EXPECT_ERROR(pread(fd, &byte, 1, -1), EINVAL);
    EXPECT_ERROR(pwrite(fd, "xy", 2, INT64_MAX), EINVAL);
    EXPECT_ERROR(pread(ends[0], &byte, 1, 0), ESPIPE);
    EXPECT_ERROR(lseek(ends[0], 0, SEEK_SET), ESPIPE);
    EXPECT_ERROR(syscall(SYS_read, fd, 8, 1), EFAULT);
    EXPECT_ERROR(syscall(SYS_write, fd, 8, 1), EFAULT);
    EXPECT_EQUAL(lseek(fd, 0, SEEK_CUR), 0);
    EXPECT_ERROR(syscall(SYS_readv, fd, &(struct iovec){&byte, 1}, -1L), EINVAL);
    EXPECT_ERROR(fsync(ends[0]), EINVAL);
    EXPECT_EQUAL(posix_fadvise(ends[0], 0, 0, POSIX_FADV_NORMAL), ESPIPE);
    EXPECT_EQUAL(posix_fadvise(fd, 0, 0, 99), EINVAL);
}

static void vectors(void)
{
    int fd = create_file("file", "");
    struct iovec out[] = {{"ab", 2}, {NULL, 0}, {"cde", 3}};
    EXPECT_EQUAL(writev(fd, out, 3), 5);
    EXPECT_EQUAL(pwritev(fd, out, 1, 4), 2);
    EXPECT_EQUAL(pwritev2(fd, out + 2, 1, 0, RWF_APPEND | RWF_DSYNC), 3);
    EXPECT_TEXT(read_file("file"), "abcdabcde");
    char first[3] = {0};
    char second[8] = {0};
    struct iovec in[] = {{first, 2}, {second, 7}};
    EXPECT_EQUAL(preadv2(fd, in, 2, -1, 0), 4);
    EXPECT_TEXT(first, "bc");
    EXPECT_TEXT(second, "de");
    EXPECT_ERROR(preadv2(fd, in, 2, 0, 1 << 30), EOPNOTSUPP);
}

static void appends_never_overlap(void)
{
    enum { WRITES = 200 };
    write_file("file", "");
    pid_t child = MUST(fork());
    int fd = MUST(open("file", O_WRONLY | O_APPEND));
    for (int index = 0; index < WRITES; index++)
        EXPECT_EQUAL(write(fd, "12345", 5), 5);
    if (child == 0)
        _exit(0);
    EXPECT_EXIT(child, 0);
    EXPECT_EQUAL(pwrite(fd, "x", 1, 0), 1);
    EXPECT_EQUAL(stat_of("file").st_size, 2 * WRITES * 5 + 1);
}

static void shared_position_is_atomic(void)
{
    enum { WRITES = 200 };
    int fd = create_file("file", "");
    pid_t child = MUST(fork());
    for (int index = 0; index < WRITES; index++)
        EXPECT_EQUAL(write(fd, "12345", 5), 5);
    if (child == 0)
        _exit(0);
    EXPECT_EXIT(child, 0);
    EXPECT_EQUAL(stat_of("file").st_size, 2 * WRITES * 5);
}

static void resizing(void)
{
    int fd = create_file("file", "abcdef");
    char bytes[4];
    MUST(truncate("file", 2));
    MUST(ftruncate(fd, 4));
    EXPECT_EQUAL(read(fd, bytes, 4), 4);
    EXPECT(memcmp(bytes, "ab\0", 4) == 0);
    EXPECT_ERROR(truncate(".", 0), EISDIR);
    EXPECT_ERROR(truncate("file", -1), EINVAL);
    EXPECT_ERROR(ftruncate(MUST(open("file", O_RDONLY)), 0), EINVAL);
    become_nobody();
    EXPECT_ERROR(truncate("file", 0), EACCES);
    MUST(ftruncate(fd, 0));
    MUST(fdatasync(fd));
}

static void allocating(void)
{
    int fd = create_file("file", "abcdef");
    MUST(fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, 8192));
    EXPECT_EQUAL(stat_of("file").st_size, 6);
    MUST(fallocate(fd, 0, 4096, 4096));
    EXPECT_EQUAL(stat_of("file").st_size, 8192);
    MUST(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 2, 2));
    EXPECT_TEXT(read_file("file"), "ab");
    EXPECT_ERROR(fallocate(fd, FALLOC_FL_PUNCH_HOLE, 0, 1), EOPNOTSUPP);
    EXPECT_ERROR(fallocate(fd, 0, 0, 0), EINVAL);
    EXPECT_ERROR(fallocate(fd, 0, INT64_MAX, 2), EFBIG);
    EXPECT_ERROR(fallocate(MUST(open("file", O_RDONLY)), 0, 0, 1), EBADF);
}

static void size_is_limited(void)
{
    int fd = create_file("file", "");
    pid_t child = MUST(fork());
    if (child == 0) {
        MUST(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}));
        MUST(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, 4}));
        EXPECT_EQUAL(write(fd, "abcdef", 6), 4);
        EXPECT(signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
        EXPECT_ERROR(ftruncate(fd, 5), EFBIG);
        EXPECT_ERROR(write(MUST(open("file", O_WRONLY | O_APPEND)), "x", 1), EFBIG);
        EXPECT(signal(SIGXFSZ, SIG_DFL) != SIG_ERR);
        _exit(write(fd, "x", 1) < 0);
    }
    EXPECT_KILLED(child, SIGXFSZ);
    EXPECT_TEXT(read_file("file"), "abcd");
}

TEST_MAIN(CASE(positions_and_offsets), CASE(bad_transfers), CASE(vectors),
          CASE(appends_never_overlap), CASE(shared_position_is_atomic), CASE(resizing),
          CASE(allocating), CASE(size_is_limited))
