/* The memory devices and links of /dev. */
#include <linux/random.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "syscall-compat/streams.h"

static char buffer[40 * PAGE];
static const char zeros[sizeof(buffer)];

static int open_device(const char *path, unsigned minor_number)
{
    int fd = MUST(open(path, O_RDWR | O_TRUNC));
    struct stat status;
    MUST(fstat(fd, &status));
    EXPECT_EQUAL(status.st_mode, S_IFCHR | 0666);
    EXPECT_EQUAL(status.st_rdev, makedev(1, minor_number));
    EXPECT_EQUAL(lseek(fd, 100, SEEK_SET), 0);
    EXPECT(!isatty(fd));
    return fd;
}

static void expect_zeros(int fd)
{
    memset(buffer, 1, sizeof(buffer));
    EXPECT_EQUAL(pread(fd, buffer, sizeof(buffer), 5), sizeof(buffer));
    EXPECT_EQUAL(memcmp(buffer, zeros, sizeof(buffer)), 0);
    EXPECT_ERROR(read(fd, bad_address, 1), EFAULT);
}

static void null_swallows_everything(void)
{
    int fd = open_device("/dev/null", 3);
    EXPECT_EQUAL(write(fd, bad_address, 10), 10);
    EXPECT_TEXT(get(fd), "");
    EXPECT_EQUAL(readiness(fd), POLLIN | POLLOUT);
    EXPECT_ERROR(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, fd, 0), ENODEV);
}

static void zero_gives_zeros_and_memory(void)
{
    int fd = open_device("/dev/zero", 5);
    expect_zeros(fd);
    put(fd, "ignored");
    char *shared = MUST(mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0));
    char *private = MUST(mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0));
    pid_t child = MUST(fork());
    if (child == 0)
        _exit(*shared = *private = 1);
    EXPECT_EXIT(child, 1);
    EXPECT_EQUAL(*shared, 1);
    EXPECT_EQUAL(*private, 0);
}

static void full_has_no_room(void)
{
    int fd = open_device("/dev/full", 7);
    expect_zeros(fd);
    EXPECT_ERROR(write(fd, "x", 1), ENOSPC);
}

static void random_devices_differ(void)
{
    size_t half = sizeof(buffer) / 2;
    EXPECT_EQUAL(read(open_device("/dev/random", 8), buffer, half), half);
    EXPECT_EQUAL(read(open_device("/dev/urandom", 9), buffer + half, half), half);
    EXPECT(memcmp(buffer + half - 16, buffer + 2 * half - 16, 16) != 0);
    put(open_device("/dev/urandom", 9), "entropy");
    int bits = 0;
    MUST(ioctl(open_device("/dev/random", 8), RNDGETENTCNT, &bits));
    EXPECT_EQUAL(bits, 256);
}

static void links_lead_to_descriptors(void)
{
    struct ends ends = make_pipe(0);
    MUST(dup2(ends.reader, STDIN_FILENO));
    MUST(dup2(ends.writer, 50));
    write_file("/dev/fd/50", "round trip");
    EXPECT_TEXT(get(MUST(open("/dev/stdin", O_RDONLY))), "round trip");
}

TEST_MAIN(CASE(null_swallows_everything), CASE(zero_gives_zeros_and_memory), CASE(full_has_no_room),
          CASE(random_devices_differ), CASE(links_lead_to_descriptors))
