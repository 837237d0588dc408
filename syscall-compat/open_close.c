/* Opening files, and the table of descriptors. */
#include <linux/close_range.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "syscall-compat/files.h"

static void creating(void)
{
    umask(027);
    int fd = MUST(open("file", O_RDWR | O_CREAT | O_EXCL, 0466));
    EXPECT_EQUAL(permissions_of("file"), 0440);
    EXPECT_EQUAL(write(fd, "abc", 3), 3);
    EXPECT_ERROR(open("file", O_RDWR | O_CREAT | O_EXCL, 0), EEXIST);
    MUST(open("file", O_RDONLY | O_CREAT, 0777));
    EXPECT_EQUAL(stat_of("file").st_size, 3);
    MUST(open("file", O_RDONLY | O_TRUNC));
    EXPECT_EQUAL(stat_of("file").st_size, 0);
    EXPECT_ERROR(open("new/", O_WRONLY | O_CREAT, 0644), EISDIR);
    EXPECT_ERROR(open(".", O_RDONLY | O_CREAT, 0644), EISDIR);
    EXPECT_ERROR(open("missing/new", O_WRONLY | O_CREAT, 0644), ENOENT);
}

static void creating_through_a_link(void)
{
    MUST(symlink("target", "link"));
    EXPECT_ERROR(open("link", O_WRONLY | O_CREAT | O_EXCL, 0644), EEXIST);
    EXPECT_ERROR(open("link", O_WRONLY | O_CREAT | O_NOFOLLOW, 0644), ELOOP);
    write_file("link", "made");
    EXPECT_TEXT(read_file("target"), "made");
}

static void types_are_checked(void)
{
    write_file("file", "");
    MUST(mknod("socket", S_IFSOCK | 0644, 0));
    EXPECT_ERROR(open(".", O_WRONLY), EISDIR);
    EXPECT_ERROR(open("file", O_RDONLY | O_DIRECTORY), ENOTDIR);
    EXPECT_ERROR(open("socket", O_RDONLY), ENXIO);
}

static void permissions_are_checked(void)
{
    write_file("file", "kept");
    MUST(mkdir("fixed", 0755));
    become_nobody();
    EXPECT_ERROR(open("file", O_WRONLY), EACCES);
    EXPECT_ERROR(open("file", O_RDONLY | O_TRUNC), EACCES);
    EXPECT_ERROR(open("file", O_RDONLY | O_NOATIME), EPERM);
    EXPECT_ERROR(open("fixed/new", O_WRONLY | O_CREAT, 0644), EACCES);
    EXPECT_TEXT(read_file("file"), "kept");
    int fd = MUST(open("own", O_RDWR | O_CREAT, 0));
    EXPECT_EQUAL(write(fd, "x", 1), 1);
    EXPECT_EQUAL(stat_of("own").st_uid, NOBODY_ID);
    EXPECT_ERROR(open("own", O_RDONLY), EACCES);
}

static void running_program_is_busy(void)
{
    if (access("/proc/self/exe", W_OK) == 0)
        EXPECT_ERROR(open("/proc/self/exe", O_WRONLY), ETXTBSY);
    int fd = MUST(open("script", O_WRONLY | O_CREAT, 0755));
    EXPECT_EQUAL(write(fd, "#!/missing\n", 11), 11);
    EXPECT_ERROR(execl("./script", "script", NULL), ETXTBSY);
}

static void path_only(void)
{
    MUST(symlink("nowhere", "link"));
    int fd = MUST(open("link", O_PATH | O_NOFOLLOW | O_WRONLY | O_CREAT, 0));
    char text[16] = {0};
    EXPECT(S_ISLNK(stat_of_descriptor(fd).st_mode));
    EXPECT_EQUAL(readlinkat(fd, "", text, sizeof(text)), 7);
    EXPECT_EQUAL(fcntl(MUST(dup(fd)), F_GETFL), O_PATH | O_NOFOLLOW);
    EXPECT_ERROR(read(fd, text, 1), EBADF);
    EXPECT_ERROR(fchmod(fd, 0), EBADF);
    EXPECT_ERROR(fcntl(fd, F_SETFL, 0), EBADF);
    EXPECT_ERROR(ioctl(fd, FIOCLEX), EBADF);
}

static int give_name(int fd, const char *name)
{
    char path[32];
    (void)snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    return linkat(AT_FDCWD, path, AT_FDCWD, name, AT_SYMLINK_FOLLOW);
}

static void unnamed_files(void)
{
    EXPECT_ERROR(open(".", O_TMPFILE | O_RDONLY, 0600), EINVAL);
    int fd = MUST(open(".", O_TMPFILE | O_RDWR, 0666));
    EXPECT_EQUAL(stat_of_descriptor(fd).st_nlink, 0);
    EXPECT_EQUAL(write(fd, "late", 4), 4);
    MUST(give_name(fd, "named"));
    EXPECT_TEXT(read_file("named"), "late");
    EXPECT_EQUAL(permissions_of("named"), 0644);
    MUST(unlink("named"));
    EXPECT_ERROR(give_name(fd, "again"), ENOENT);
    EXPECT_ERROR(give_name(MUST(open(".", O_TMPFILE | O_RDWR | O_EXCL, 0600)), "never"), ENOENT);
}

static void lowest_descriptor_is_used(void)
{
    int fd = create_file("file", "");
    MUST(close_range(fd + 1, ~0U, 0));
    for (int next = fd + 1; next < 200; next++)
        EXPECT_EQUAL(dup(fd), next);
    MUST(close(130));
    MUST(close(63));
    EXPECT_EQUAL(fcntl(fd, F_DUPFD, 64), 130);
    EXPECT_EQUAL(dup(fd), 63);
    EXPECT_EQUAL(dup(fd), 200);
    EXPECT_ERROR(close(201), EBADF);
    EXPECT_ERROR(close(-1), EBADF);
}

static void duplicates_share_the_file(void)
{
    int fd = create_file("file", "abcdef");
    EXPECT_EQUAL(dup3(fd, 300, O_CLOEXEC), 300);
    MUST(lseek(fd, 2, SEEK_SET));
    MUST(fcntl(fd, F_SETFL, O_APPEND | O_WRONLY | O_SYNC));
    EXPECT_EQUAL(lseek(300, 0, SEEK_CUR), 2);
    EXPECT_EQUAL(fcntl(300, F_GETFL) & (O_ACCMODE | O_APPEND | O_SYNC), O_RDWR | O_APPEND);
    EXPECT_EQUAL(fcntl(fd, F_GETFD), 0);
    EXPECT_EQUAL(dup2(300, 300), 300);
    EXPECT_EQUAL(fcntl(300, F_GETFD), FD_CLOEXEC);
    EXPECT_EQUAL(dup2(fd, 300), 300);
    EXPECT_EQUAL(fcntl(300, F_GETFD), 0);
    EXPECT_ERROR(dup3(fd, fd, 0), EINVAL);
    EXPECT_ERROR(dup2(301, 301), EBADF);
}

static void descriptors_are_limited(void)
{
    int fd = create_file("file", "");
    MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){20, 20}));
    EXPECT_ERROR(dup2(fd, 20), EBADF);
    EXPECT_ERROR(fcntl(fd, F_DUPFD, 20), EINVAL);
    while (dup(fd) >= 0)
        continue;
    EXPECT_EQUAL(errno, EMFILE);
    EXPECT_ERROR(open("new", O_WRONLY | O_CREAT, 0644), EMFILE);
    EXPECT_ERROR(access("new", F_OK), ENOENT);
}

static void closing_ranges(void)
{
    int fd = create_file("file", "");
    for (int copy = 100; copy < 104; copy++)
        MUST(dup2(fd, copy));
    MUST(close_range(101, 102, 0));
    MUST(close_range(103, ~0U, CLOSE_RANGE_CLOEXEC | CLOSE_RANGE_UNSHARE));
    EXPECT_EQUAL(fcntl(100, F_GETFD), 0);
    EXPECT_ERROR(fcntl(102, F_GETFD), EBADF);
    EXPECT_EQUAL(fcntl(103, F_GETFD), FD_CLOEXEC);
    EXPECT_ERROR(close_range(2, 1, 0), EINVAL);
}

static void common_ioctls(void)
{
    int fd = create_file("file", "abcdef");
    int value = 1;
    MUST(ioctl(fd, FIONBIO, &value));
    EXPECT(fcntl(fd, F_GETFL) & O_NONBLOCK);
    MUST(ioctl(fd, FIOCLEX));
    EXPECT_EQUAL(fcntl(fd, F_GETFD), FD_CLOEXEC);
    MUST(lseek(fd, 2, SEEK_SET));
    MUST(ioctl(fd, FIONREAD, &value));
    EXPECT_EQUAL(value, 4);
    EXPECT_ERROR(ioctl(fd, TIOCGPGRP, &value), ENOTTY);
}

TEST_MAIN(CASE(creating), CASE(creating_through_a_link), CASE(types_are_checked),
          CASE(permissions_are_checked), CASE(running_program_is_busy), CASE(path_only),
          CASE(unnamed_files), CASE(lowest_descriptor_is_used), CASE(duplicates_share_the_file),
          CASE(descriptors_are_limited), CASE(closing_ranges), CASE(common_ioctls))
