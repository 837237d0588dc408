/* Reading and changing modes, owners, times and extended attributes. */
#include <linux/capability.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <utime.h>

#include "syscall-compat/files.h"

static void statx_agrees_with_stat(void)
{
    int fd = create_file("file", "12345");
    struct stat status = stat_of("file");
    struct statx extended;
    MUST(statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS, &extended));
    EXPECT_EQUAL(extended.stx_mask & STATX_BASIC_STATS, STATX_BASIC_STATS);
    EXPECT_EQUAL(extended.stx_size, 5);
    EXPECT_EQUAL(extended.stx_mode, S_IFREG | 0644);
    EXPECT_EQUAL(extended.stx_ino, status.st_ino);
    EXPECT_EQUAL(extended.stx_mtime.tv_nsec, status.st_mtim.tv_nsec);
    EXPECT_EQUAL(makedev(extended.stx_dev_major, extended.stx_dev_minor), status.st_dev);
    MUST(statx(AT_FDCWD, "/proc", 0, 0, &extended));
    EXPECT(extended.stx_attributes & STATX_ATTR_MOUNT_ROOT);
    EXPECT_EQUAL(stat_of("/dev/null").st_rdev, makedev(1, 3));
    EXPECT_ERROR(statx(fd, "", 0, 0, &extended), ENOENT);
    EXPECT_ERROR(statx(AT_FDCWD, "file", 1, 0, &extended), EINVAL);
    EXPECT_ERROR(syscall(SYS_stat, "file", 8), EFAULT);
}

static void statfs_describes_the_mount(void)
{
    struct statfs by_path;
    struct statfs by_descriptor;
    MUST(statfs(".", &by_path));
    MUST(fstatfs(create_file("file", ""), &by_descriptor));
    EXPECT_EQUAL(by_path.f_type, by_descriptor.f_type);
    EXPECT_EQUAL(by_path.f_namelen, 255);
    EXPECT(by_path.f_blocks > 0 && by_path.f_bfree <= by_path.f_blocks);
}

static void access_uses_real_ids(void)
{
    write_file("file", "");
    MUST(access("file", R_OK | W_OK));
    EXPECT_ERROR(access("file", X_OK), EACCES);
    EXPECT_ERROR(access("file", 8), EINVAL);
    MUST(setresuid(NOBODY_ID, 0, 0));
    EXPECT_ERROR(access("file", W_OK), EACCES);
    MUST(faccessat(AT_FDCWD, "file", W_OK, AT_EACCESS));
    MUST(setresuid(0, NOBODY_ID, 0));
    MUST(access("file", W_OK));
    EXPECT_ERROR(open("file", O_WRONLY), EACCES);
}

static void only_owners_change_modes(void)
{
    write_file("roots", "");
    write_file("own", "");
    MUST(chown("own", NOBODY_ID, 0));
    become_nobody();
    EXPECT_ERROR(chmod("roots", 0777), EPERM);
    MUST(chmod("own", 06755));
    EXPECT_EQUAL(permissions_of("own"), 04755);
    EXPECT_ERROR(chown("own", 0, -1), EPERM);
    EXPECT_ERROR(chown("own", -1, 5), EPERM);
    EXPECT_ERROR(chown("roots", -1, NOBODY_ID), EPERM);
    MUST(chown("own", NOBODY_ID, NOBODY_ID));
    EXPECT_EQUAL(stat_of("own").st_gid, NOBODY_ID);
}

static void links_have_their_own_owner(void)
{
    write_file("file", "");
    MUST(symlink("file", "link"));
    MUST(lchown("link", 7, 8));
    MUST(chown("link", 9, -1));
    EXPECT_EQUAL(stat_of("link").st_uid, 7);
    EXPECT_EQUAL(stat_of("file").st_uid, 9);
    EXPECT_EQUAL(stat_of("file").st_gid, 0);
}

static void set_id_bits_are_lost(void)
{
    int fd = create_file("file", "");
    MUST(fchmod(fd, 06777));
    MUST(fchown(fd, 0, 0));
    EXPECT_EQUAL(permissions_of("file"), 0777);
    MUST(fchmod(fd, 06767));
    MUST(fchown(fd, 0, 0));
    EXPECT_EQUAL(permissions_of("file"), 02767);
    MUST(fchmod(fd, 06777));
    EXPECT_EQUAL(write(fd, "x", 1), 1);
    EXPECT_EQUAL(permissions_of("file"), 06777);
    become_nobody();
    EXPECT_EQUAL(write(fd, "x", 1), 1);
    EXPECT_EQUAL(permissions_of("file"), 0777);
}

static void give_capability(int fd)
{
    const struct vfs_cap_data data = {VFS_CAP_REVISION_2, {{.permitted = 1 << CAP_KILL}}};
    MUST(fsetxattr(fd, "security.capability", &data, sizeof(data), 0));
}

static void capabilities_are_lost(void)
{
    int fd = create_file("file", "");
    give_capability(fd);
    EXPECT_EQUAL(write(fd, "x", 1), 1);
    EXPECT_ERROR(fgetxattr(fd, "security.capability", NULL, 0), ENODATA);
    give_capability(fd);
    MUST(fchown(fd, 1, 1));
    EXPECT_ERROR(fgetxattr(fd, "security.capability", NULL, 0), ENODATA);
}

static void malformed_capabilities_are_refused(void)
{
    int fd = create_file("file", "");
    const unsigned headers[] = {0, VFS_CAP_REVISION_1, VFS_CAP_REVISION_2 | 2, VFS_CAP_REVISION_3};
    for (size_t index = 0; index < sizeof(headers) / sizeof(headers[0]); index++) {
        const struct vfs_cap_data data = {.magic_etc = headers[index]};
        EXPECT_ERROR(fsetxattr(fd, "security.capability", &data, sizeof(data), 0), EINVAL);
    }
    EXPECT_ERROR(fsetxattr(fd, "security.capability", "x", 1, 0), EINVAL);
    EXPECT_ERROR(fgetxattr(fd, "security.capability", NULL, 0), ENODATA);
}

static void setting_times(void)
{
    int fd = create_file("file", "");
    MUST(syscall(SYS_utime, "file", &(struct utimbuf){100, 200}));
    EXPECT_EQUAL(stat_of("file").st_atime, 100);
    EXPECT_EQUAL(stat_of("file").st_mtime, 200);
    MUST(syscall(SYS_utimes, "file", (struct timeval[]){{1, 2}, {3, 4}}));
    MUST(futimens(fd, (struct timespec[]){{5, 6}, {0, UTIME_OMIT}}));
    EXPECT_EQUAL(stat_of("file").st_atim.tv_nsec, 6);
    EXPECT_EQUAL(stat_of("file").st_mtim.tv_nsec, 4000);
    EXPECT_ERROR(futimens(fd, (struct timespec[]){{0, 1000000000}, {0, 0}}), EINVAL);
    EXPECT_EQUAL(write(fd, "x", 1), 1);
    EXPECT(stat_of("file").st_mtime > 1000000);

    write_file("open", "");
    MUST(chmod("open", 0666));
    become_nobody();
    MUST(utimensat(AT_FDCWD, "open", NULL, 0));
    EXPECT_ERROR(utimensat(AT_FDCWD, "file", NULL, 0), EACCES);
    EXPECT_ERROR(utimensat(AT_FDCWD, "open", (struct timespec[]){{1, 0}, {1, 0}}, 0), EPERM);
}

static void extended_attributes(void)
{
    int fd = create_file("file", "");
    char value[64] = {0};
    EXPECT_ERROR(getxattr("file", "user.a", value, sizeof(value)), ENODATA);
    EXPECT_ERROR(setxattr("file", "user.a", "x", 1, XATTR_REPLACE), ENODATA);
    MUST(setxattr("file", "user.a", "value", 5, XATTR_CREATE));
    EXPECT_ERROR(fsetxattr(fd, "user.a", "x", 1, XATTR_CREATE), EEXIST);
    EXPECT_EQUAL(getxattr("file", "user.a", NULL, 0), 5);
    EXPECT_ERROR(getxattr("file", "user.a", value, 4), ERANGE);
    EXPECT_EQUAL(fgetxattr(fd, "user.a", value, sizeof(value)), 5);
    EXPECT_TEXT(value, "value");
    EXPECT(memmem(value, MUST(listxattr("file", value, sizeof(value))), "user.a", 7));
    MUST(removexattr("file", "user.a"));
    EXPECT_ERROR(fremovexattr(fd, "user.a"), ENODATA);
}

static void extended_attribute_namespaces(void)
{
    static char large[65537];
    write_file("file", "");
    MUST(symlink("file", "link"));
    EXPECT_ERROR(setxattr("file", "other.a", "", 0, 0), EOPNOTSUPP);
    EXPECT_ERROR(setxattr("file", "", "", 0, 0), ERANGE);
    EXPECT_ERROR(setxattr("file", "user.a", large, sizeof(large), 0), E2BIG);
    EXPECT_ERROR(lsetxattr("link", "user.a", "", 0, 0), EPERM);
    become_nobody();
    EXPECT_ERROR(setxattr("file", "user.a", "", 0, 0), EACCES);
    EXPECT_ERROR(setxattr("file", "trusted.a", "", 0, 0), EPERM);
    EXPECT_ERROR(getxattr("file", "trusted.a", NULL, 0), ENODATA);
}

TEST_MAIN(CASE(statx_agrees_with_stat), CASE(statfs_describes_the_mount),
          CASE(access_uses_real_ids), CASE(only_owners_change_modes),
          CASE(links_have_their_own_owner), CASE(set_id_bits_are_lost), CASE(capabilities_are_lost),
          CASE(malformed_capabilities_are_refused), CASE(setting_times), CASE(extended_attributes),
          CASE(extended_attribute_namespaces))
