/* Memory files: their contents, holes, mappings and seals. */
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "syscall-compat/streams.h"

enum { READ_WRITE = PROT_READ | PROT_WRITE, MEBIBYTE = 1 << 20 };

static int sealable(void)
{
    int fd = MUST(memfd_create("test", MFD_ALLOW_SEALING));
    MUST(ftruncate(fd, 2 * PAGE));
    return fd;
}

static struct stat status_of(int fd)
{
    struct stat status;
    MUST(fstat(fd, &status));
    return status;
}

static char byte_at(int fd, off_t offset)
{
    char byte = 0;
    EXPECT_EQUAL(pread(fd, &byte, 1, offset), 1);
    return byte;
}

static void is_a_named_unlinked_file(void)
{
    int fd = MUST(dup2(MUST(memfd_create("a/name", 0)), 50));
    char target[64] = "";
    MUST(readlink("/proc/self/fd/50", target, sizeof(target)));
    EXPECT_TEXT(target, "/memfd:a/name (deleted)");
    EXPECT_EQUAL(status_of(fd).st_mode, S_IFREG | 0777);
    EXPECT_EQUAL(status_of(fd).st_nlink, 0);
    put(fd, "content");
    EXPECT_TEXT(read_file("/proc/self/fd/50"), "content");
    EXPECT_EQUAL(fcntl(fd, F_GET_SEALS), F_SEAL_SEAL);
    EXPECT_ERROR(fcntl(fd, F_ADD_SEALS, F_SEAL_GROW), EPERM);
}

static void rejects_bad_arguments(void)
{
    char name[251] = "";
    memset(name, 'n', 249);
    EXPECT_EQUAL(fcntl(MUST(memfd_create(name, MFD_CLOEXEC)), F_GETFD), FD_CLOEXEC);
    name[249] = 'n';
    EXPECT_ERROR(memfd_create(name, 0), EINVAL);
    EXPECT_ERROR(memfd_create("test", 0x100), EINVAL);
    EXPECT_ERROR(memfd_create(bad_address, 0), EFAULT);
    EXPECT_ERROR(fcntl(sealable(), F_ADD_SEALS, 0x1000), EINVAL);
    EXPECT_ERROR(fcntl(make_pipe(0).reader, F_GET_SEALS), EINVAL);
}

static void check_holes(int fd)
{
    const off_t far = (off_t)1 << 40;
    EXPECT_EQUAL(pwrite(fd, "abc", 3, PAGE - 1), 3);
    EXPECT_EQUAL(pwrite(fd, "z", 1, far), 1);
    EXPECT_EQUAL(status_of(fd).st_blocks, 3 * PAGE / 512);
    EXPECT_EQUAL(byte_at(fd, far - 1), 0);
    EXPECT_EQUAL(lseek(fd, 1, SEEK_HOLE), 2 * PAGE);
    EXPECT_EQUAL(lseek(fd, 2 * PAGE, SEEK_DATA), far);
    EXPECT_EQUAL(lseek(fd, far, SEEK_HOLE), far + 1);
    EXPECT_ERROR(lseek(fd, far + 1, SEEK_DATA), ENXIO);
    MUST(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, PAGE + 1));
    EXPECT_EQUAL(lseek(fd, 0, SEEK_DATA), PAGE);
    EXPECT_EQUAL(byte_at(fd, PAGE), 0);
    EXPECT_EQUAL(byte_at(fd, PAGE + 1), 'c');
    MUST(ftruncate(fd, PAGE + 1));
    MUST(ftruncate(fd, 2 * PAGE));
    EXPECT_EQUAL(byte_at(fd, PAGE + 1), 0);
    EXPECT_EQUAL(status_of(fd).st_blocks, PAGE / 512);
    MUST(fallocate(fd, 0, 0, 4 * PAGE));
    EXPECT_EQUAL(status_of(fd).st_size, 4 * PAGE);
    EXPECT_EQUAL(status_of(fd).st_blocks, 4 * PAGE / 512);
    EXPECT_ERROR(fallocate(fd, FALLOC_FL_ZERO_RANGE, 0, PAGE), EOPNOTSUPP);
}

static void has_holes(void)
{
    check_holes(sealable());
}

static void has_holes_once_mapped(void)
{
    int fd = sealable();
    MUST(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0));
    check_holes(fd);
}

static void keeps_a_large_file(void)
{
    static unsigned written[3 * MEBIBYTE / sizeof(unsigned)],
        found[3 * MEBIBYTE / sizeof(unsigned)];
    for (size_t index = 0; index < sizeof(written) / sizeof(unsigned); index++)
        written[index] = (unsigned)index;
    int fd = sealable();
    for (size_t done = 0, piece = 1; done < sizeof(written); piece = piece * 3 + 1) {
        size_t left = sizeof(written) - done;
        done += MUST(write(fd, (char *)written + done, piece < left ? piece : left));
    }
    EXPECT_EQUAL(pread(fd, found, sizeof(found), 0), sizeof(found));
    EXPECT_EQUAL(memcmp(written, found, sizeof(found)), 0);
    void *mapped = MUST(mmap(NULL, sizeof(written), PROT_READ, MAP_PRIVATE, fd, 0));
    EXPECT_EQUAL(memcmp(written, mapped, sizeof(written)), 0);
}

static void mappings_agree_with_calls(void)
{
    int fd = sealable();
    put(fd, "before");
    volatile char *mapped = MUST(mmap(NULL, 2 * PAGE, READ_WRITE, MAP_SHARED, fd, 0));
    EXPECT_EQUAL(mapped[0], 'b');
    mapped[PAGE] = 'm';
    EXPECT_EQUAL(byte_at(fd, PAGE), 'm');
    EXPECT_EQUAL(status_of(fd).st_blocks, 2 * PAGE / 512);
    put(fd, "!");
    EXPECT_EQUAL(mapped[6], '!');
    MUST(ftruncate(fd, PAGE));
    pid_t child = MUST(fork());
    if (child == 0)
        _exit(mapped[PAGE]);
    EXPECT_KILLED(child, SIGBUS);
}

static void seals_fix_the_size(void)
{
    int fd = sealable();
    MUST(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK));
    EXPECT_ERROR(ftruncate(fd, PAGE), EPERM);
    MUST(ftruncate(fd, 3 * PAGE));
    MUST(fcntl(fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SEAL));
    EXPECT_ERROR(ftruncate(fd, 4 * PAGE), EPERM);
    EXPECT_ERROR(fallocate(fd, 0, 0, 4 * PAGE), EPERM);
    EXPECT_ERROR(pwrite(fd, "x", 1, 3 * PAGE), EPERM);
    put(fd, "still writable");
    EXPECT_ERROR(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE), EPERM);
    EXPECT_EQUAL(fcntl(fd, F_GET_SEALS), F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
}

static void expect_unwritable(int fd)
{
    EXPECT_ERROR(write(fd, "x", 1), EPERM);
    EXPECT_ERROR(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 1), EPERM);
    EXPECT_ERROR(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, fd, 0), EPERM);
    void *shared = MUST(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0));
    EXPECT_ERROR(mprotect(shared, PAGE, READ_WRITE), EACCES);
    char *copy = MUST(mmap(NULL, PAGE, READ_WRITE, MAP_PRIVATE, fd, 0));
    EXPECT_EQUAL(copy[0]++, 'd');
}

static void write_seal_needs_no_writers(void)
{
    int fd = sealable();
    put(fd, "data");
    void *mapped = MUST(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, fd, 0));
    EXPECT_ERROR(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE), EBUSY);
    MUST(munmap(mapped, PAGE));
    MUST(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE));
    expect_unwritable(fd);
}

static void write_seal_precedes_mapping(void)
{
    int fd = sealable();
    put(fd, "data");
    MUST(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE));
    expect_unwritable(fd);
}

static void future_seal_spares_old_mappings(void)
{
    int fd = sealable();
    char *mapped = MUST(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, fd, 0));
    MUST(fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE));
    mapped[0] = 'd';
    expect_unwritable(fd);
}

static void keeps_extended_attributes(void)
{
    int fd = sealable();
    char value[32] = "";
    EXPECT_ERROR(fsetxattr(fd, "user.colour", "red", 3, XATTR_REPLACE), ENODATA);
    MUST(fsetxattr(fd, "user.colour", "red", 3, XATTR_CREATE));
    EXPECT_ERROR(fsetxattr(fd, "user.colour", "blue", 4, XATTR_CREATE), EEXIST);
    MUST(fsetxattr(fd, "user.colour", "green", 5, 0));
    EXPECT_ERROR(fgetxattr(fd, "user.colour", value, 4), ERANGE);
    EXPECT_EQUAL(fgetxattr(fd, "user.colour", value, sizeof(value)), 5);
    EXPECT_TEXT(value, "green");
    EXPECT_EQUAL(flistxattr(fd, value, sizeof(value)), sizeof("user.colour"));
    MUST(fremovexattr(fd, "user.colour"));
    EXPECT_ERROR(fgetxattr(fd, "user.colour", NULL, 0), ENODATA);
}

TEST_MAIN(CASE(is_a_named_unlinked_file), CASE(rejects_bad_arguments), CASE(has_holes),
          CASE(has_holes_once_mapped), CASE(keeps_a_large_file), CASE(mappings_agree_with_calls),
          CASE(seals_fix_the_size), CASE(write_seal_needs_no_writers),
          CASE(write_seal_precedes_mapping), CASE(future_seal_spares_old_mappings),
          CASE(keeps_extended_attributes))
