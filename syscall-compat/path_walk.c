/* How paths resolve: dots, slashes, symbolic links, roots and openat2's limits. */
#include <limits.h>
#include <linux/openat2.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "syscall-compat/files.h"

static const char *working_directory(void)
{
    static char text[PATH_MAX];
    MUST(syscall(SYS_getcwd, text, sizeof(text)));
    return text;
}

static void dots_and_slashes(void)
{
    MUST(mkdir("a", 0755));
    write_file("a/file", "x");
    EXPECT_TEXT(read_file(".//a/./../a///file"), "x");
    EXPECT_EQUAL(stat_of("/../..").st_ino, stat_of("/").st_ino);
    EXPECT_ERROR(access("", F_OK), ENOENT);
    EXPECT_ERROR(access("a/file/", F_OK), ENOTDIR);
    EXPECT_ERROR(access("a/file/.", F_OK), ENOTDIR);
    EXPECT_ERROR(access("a/file/../file", F_OK), ENOTDIR);
    EXPECT_ERROR(access("missing/../a", F_OK), ENOENT);
}

static void lengths_are_limited(void)
{
    write_file(name_of_length(NAME_MAX), "long");
    EXPECT_TEXT(read_file(name_of_length(NAME_MAX)), "long");
    EXPECT_ERROR(access(name_of_length(NAME_MAX + 1), F_OK), ENAMETOOLONG);
    EXPECT_ERROR(mkdir(name_of_length(NAME_MAX + 1), 0755), ENAMETOOLONG);
    char slashes[PATH_MAX + 1] = {0};
    memset(slashes, '/', PATH_MAX - 1);
    MUST(access(slashes, F_OK));
    slashes[PATH_MAX - 1] = '/';
    EXPECT_ERROR(access(slashes, F_OK), ENAMETOOLONG);
    EXPECT_ERROR(syscall(SYS_access, 8, F_OK), EFAULT);
}

static void names_are_bytes(void)
{
    write_file("\xff\xfe \n\\", "odd");
    EXPECT_TEXT(read_file("\xff\xfe \n\\"), "odd");
}

static void links_are_followed(void)
{
    MUST(mkdir("a", 0755));
    MUST(mkdir("a/b", 0755));
    write_file("a/file", "inner");
    MUST(symlink("a/b", "deep"));
    MUST(symlink("a/file/", "slashed"));
    MUST(symlink(working_directory(), "absolute"));
    EXPECT_TEXT(read_file("deep/../file"), "inner");
    EXPECT_TEXT(read_file("absolute/absolute/a/file"), "inner");
    EXPECT(S_ISLNK(stat_of("deep").st_mode));
    EXPECT(S_ISDIR(stat_of("deep/").st_mode));
    EXPECT_ERROR(access("slashed", F_OK), ENOTDIR);

    char text[8] = {0};
    EXPECT_EQUAL(readlink("deep", text, 2), 2);
    EXPECT_TEXT(text, "a/");
    EXPECT_ERROR(readlink("a", text, sizeof(text)), EINVAL);
    EXPECT_ERROR(syscall(SYS_readlink, "deep", text, 0), EINVAL);
}

static void forty_links_at_most(void)
{
    write_file("0", "end");
    for (int index = 1; index <= 41; index++) {
        char name[16];
        char target[16];
        (void)snprintf(name, sizeof(name), "%d", index);
        (void)snprintf(target, sizeof(target), "%d", index - 1);
        MUST(symlink(target, name));
    }
    EXPECT_TEXT(read_file("40"), "end");
    EXPECT_ERROR(access("41", F_OK), ELOOP);
}

static void searching_needs_permission(void)
{
    MUST(mkdir("closed", 0700));
    MUST(mkdir("blind", 0711));
    write_file("closed/file", "");
    write_file("blind/file", "seen");
    become_nobody();
    EXPECT_ERROR(access("closed/file", F_OK), EACCES);
    EXPECT_ERROR(access("closed/missing", F_OK), EACCES);
    EXPECT_ERROR(access("closed/..", F_OK), EACCES);
    EXPECT_ERROR(chdir("closed"), EACCES);
    EXPECT_TEXT(read_file("blind/file"), "seen");
    EXPECT_ERROR(open("blind", O_RDONLY), EACCES);
}

static void relative_to_a_descriptor(void)
{
    MUST(mkdir("a", 0755));
    int file = create_file("a/file", "");
    int directory = MUST(open("a", O_PATH));
    MUST(rename("a", "b"));
    MUST(faccessat(directory, "file", F_OK, 0));
    MUST(faccessat(-5, "/", F_OK, 0));
    EXPECT_ERROR(faccessat(-5, "file", F_OK, 0), EBADF);
    EXPECT_ERROR(faccessat(file, "file", F_OK, 0), ENOTDIR);
}

static void working_directory_follows_renames(void)
{
    MUST(mkdir("a", 0755));
    MUST(mkdir("a/b", 0755));
    MUST(chroot("."));
    MUST(chdir("a/b"));
    MUST(rename("/a", "/c"));
    EXPECT_TEXT(working_directory(), "/c/b");
    char text[PATH_MAX];
    EXPECT_ERROR(syscall(SYS_getcwd, text, 4), ERANGE);
    MUST(rmdir("/c/b"));
    EXPECT_ERROR(syscall(SYS_getcwd, text, sizeof(text)), ENOENT);
    EXPECT_ERROR(mkdir("new", 0755), ENOENT);
    EXPECT_EQUAL(stat_of("..").st_ino, stat_of("/c").st_ino);
}

static void chroot_confines(void)
{
    MUST(mkdir("jail", 0755));
    write_file("jail/file", "inside");
    MUST(symlink("/../file", "jail/link"));
    EXPECT_ERROR(chroot("jail/file"), ENOTDIR);
    MUST(chroot("jail"));
    EXPECT(strncmp(working_directory(), "(unreachable)/", 14) == 0);
    EXPECT_TEXT(read_file("/../link"), "inside");
    become_nobody();
    EXPECT_ERROR(chroot("/"), EPERM);
}

static long open_resolving(int directory, const char *path, uint64_t resolve)
{
    struct open_how how = {.resolve = resolve};
    return syscall(SYS_openat2, directory, path, &how, sizeof(how));
}

static void openat2_limits_the_walk(void)
{
    MUST(mkdir("top", 0755));
    MUST(mkdir("top/sub", 0755));
    write_file("top/file", "");
    MUST(symlink("/file", "top/absolute"));
    int top = MUST(open("top", O_PATH));
    MUST(open_resolving(top, "sub/../file", RESOLVE_BENEATH));
    EXPECT_ERROR(open_resolving(top, "../top/file", RESOLVE_BENEATH), EXDEV);
    EXPECT_ERROR(open_resolving(top, "absolute", RESOLVE_BENEATH), EXDEV);
    MUST(open_resolving(top, "/../../absolute", RESOLVE_IN_ROOT));
    EXPECT_ERROR(open_resolving(top, "absolute", RESOLVE_NO_SYMLINKS), ELOOP);
    EXPECT_ERROR(open_resolving(top, "/proc/self", RESOLVE_NO_XDEV), EXDEV);
    MUST(open_resolving(top, "/proc/self", RESOLVE_NO_MAGICLINKS));
    EXPECT_ERROR(open_resolving(top, "/proc/self/cwd", RESOLVE_NO_MAGICLINKS), ELOOP);
}

static void openat2_checks_its_structure(void)
{
    uint64_t how[4] = {0};
    MUST(syscall(SYS_openat2, AT_FDCWD, ".", how, sizeof(how)));
    EXPECT_ERROR(syscall(SYS_openat2, AT_FDCWD, ".", how, 16), EINVAL);
    how[3] = 1;
    EXPECT_ERROR(syscall(SYS_openat2, AT_FDCWD, ".", how, sizeof(how)), E2BIG);
    how[1] = 0644;
    EXPECT_ERROR(syscall(SYS_openat2, AT_FDCWD, ".", how, 24), EINVAL);
    EXPECT_ERROR(open_resolving(AT_FDCWD, ".", RESOLVE_BENEATH | RESOLVE_IN_ROOT), EINVAL);
}

TEST_MAIN(CASE(dots_and_slashes), CASE(lengths_are_limited), CASE(names_are_bytes),
          CASE(links_are_followed), CASE(forty_links_at_most), CASE(searching_needs_permission),
          CASE(relative_to_a_descriptor), CASE(working_directory_follows_renames),
          CASE(chroot_confines), CASE(openat2_limits_the_walk), CASE(openat2_checks_its_structure))
