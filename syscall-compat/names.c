/* Making, linking, removing, renaming and listing names. */
#include <dirent.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "syscall-compat/files.h"

static void making_names(void)
{
    MUST(mkdir("directory/", 07777));
    EXPECT_EQUAL(permissions_of("directory"), 01755);
    MUST(mknod("plain", 0666, 0));
    EXPECT_EQUAL(stat_of("plain").st_mode, S_IFREG | 0644);
    MUST(mkfifo("fifo", 0600));
    EXPECT(S_ISFIFO(stat_of("fifo").st_mode));
    EXPECT_ERROR(mkdir("plain", 0755), EEXIST);
    EXPECT_ERROR(mkdir(".", 0755), EEXIST);
    EXPECT_ERROR(mkfifo("new/", 0600), ENOENT);
    EXPECT_ERROR(mknod("new", S_IFDIR, 0), EPERM);
    EXPECT_ERROR(mknod("new", S_IFLNK, 0), EINVAL);
    EXPECT_ERROR(symlink("", "new"), ENOENT);
    MUST(chmod("directory", 0755));
    MUST(mkdir("directory/old", 0755));
    become_nobody();
    EXPECT_ERROR(mkdir("directory/old", 0755), EEXIST);
    EXPECT_ERROR(mkdir("directory/new", 0755), EACCES);
    EXPECT_ERROR(mknod("device", S_IFCHR, makedev(1, 3)), EPERM);
}

static void groups_are_inherited(void)
{
    MUST(mkdir("shared", 0777));
    MUST(chown("shared", 0, 123));
    MUST(chmod("shared", 02777));
    become_nobody();
    MUST(mkdir("shared/directory", 0755));
    MUST(open("shared/file", O_WRONLY | O_CREAT, 02755));
    EXPECT_EQUAL(stat_of("shared/directory").st_gid, 123);
    EXPECT_EQUAL(permissions_of("shared/directory"), 02755);
    EXPECT_EQUAL(stat_of("shared/file").st_gid, 123);
    EXPECT_EQUAL(permissions_of("shared/file"), 0755);
}

static void hard_links(void)
{
    write_file("first", "same");
    MUST(symlink("first", "soft"));
    MUST(link("first", "second"));
    MUST(link("soft", "kept"));
    MUST(linkat(AT_FDCWD, "soft", AT_FDCWD, "third", AT_SYMLINK_FOLLOW));
    EXPECT(S_ISLNK(stat_of("kept").st_mode));
    EXPECT_EQUAL(stat_of("first").st_nlink, 3);
    EXPECT_EQUAL(stat_of("third").st_ino, stat_of("first").st_ino);
    MUST(rename("first", "second"));
    MUST(unlink("first"));
    EXPECT_EQUAL(stat_of("second").st_nlink, 2);
    EXPECT_ERROR(link("second", "third"), EEXIST);
    EXPECT_ERROR(link(".", "directory"), EPERM);
    EXPECT_ERROR(link("/proc/version", "other"), EXDEV);
}

static void removing(void)
{
    MUST(mkdir("directory", 0755));
    write_file("directory/file", "");
    MUST(symlink("directory", "link"));
    EXPECT_ERROR(unlink("directory"), EISDIR);
    EXPECT_ERROR(unlink("directory/file/"), ENOTDIR);
    EXPECT_ERROR(rmdir("directory"), ENOTEMPTY);
    EXPECT_ERROR(rmdir("directory/file"), ENOTDIR);
    EXPECT_ERROR(rmdir("link/"), ENOTDIR);
    EXPECT_ERROR(rmdir("directory/."), EINVAL);
    EXPECT_ERROR(rmdir("directory/.."), ENOTEMPTY);
    MUST(unlink("directory/file"));
    EXPECT_ERROR(unlink("directory/file"), ENOENT);
    MUST(rmdir("directory/"));
    EXPECT_ERROR(access("directory", F_OK), ENOENT);
}

static void sticky_directories(void)
{
    MUST(mkdir("sticky", 0777));
    MUST(chmod("sticky", 01777));
    write_file("sticky/roots", "");
    become_nobody();
    write_file("sticky/own", "");
    EXPECT_ERROR(unlink("sticky/roots"), EPERM);
    EXPECT_ERROR(rename("sticky/roots", "sticky/new"), EPERM);
    EXPECT_ERROR(rename("sticky/own", "sticky/roots"), EPERM);
    MUST(unlink("sticky/own"));
}

static void open_files_outlive_their_names(void)
{
    int fd = create_file("file", "old");
    MUST(unlink("file"));
    write_file("file", "new!");
    EXPECT_EQUAL(stat_of_descriptor(fd).st_nlink, 0);
    EXPECT_EQUAL(stat_of_descriptor(fd).st_size, 3);
    MUST(fchmod(fd, 0600));
    EXPECT_EQUAL(permissions_of("file"), 0644);

    char link[32];
    char target[4096] = {0};
    (void)snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    EXPECT_TEXT(read_file(link), "old");
    MUST(readlink(link, target, sizeof(target) - 1));
    EXPECT_TEXT(strrchr(target, '/'), "/file (deleted)");
}

static void renaming(void)
{
    MUST(mkdir("a", 0755));
    MUST(mkdir("a/b", 0755));
    MUST(mkdir("empty", 0755));
    write_file("a/b/file", "moved");
    write_file("file", "replaced");
    EXPECT_ERROR(rename("a", "a/b/c"), EINVAL);
    EXPECT_ERROR(rename("a/b", "a"), ENOTEMPTY);
    EXPECT_ERROR(rename("empty", "a"), ENOTEMPTY);
    EXPECT_ERROR(rename("file", "empty"), EISDIR);
    EXPECT_ERROR(rename("empty", "file"), ENOTDIR);
    EXPECT_ERROR(rename("file", "new/"), ENOTDIR);
    EXPECT_ERROR(rename("missing", "new"), ENOENT);
    EXPECT_ERROR(rename("a/.", "new"), EBUSY);
    EXPECT_ERROR(rename("file", "/proc/new"), EXDEV);
    MUST(rename("a/b", "empty"));
    EXPECT_ERROR(access("a/b", F_OK), ENOENT);
    EXPECT_EQUAL(stat_of("empty/..").st_ino, stat_of(".").st_ino);
    MUST(rename("empty/file", "file"));
    EXPECT_TEXT(read_file("file"), "moved");
    MUST(rename("file", name_of_length(200)));
    EXPECT_TEXT(read_file(name_of_length(200)), "moved");
}

static int rename_with(const char *from, const char *to, unsigned flags)
{
    return renameat2(AT_FDCWD, from, AT_FDCWD, to, flags);
}

static void renaming_with_flags(void)
{
    MUST(mkdir("a", 0755));
    MUST(mkdir("b", 0755));
    write_file("a/file", "plain");
    write_file("b/inner", "inner");
    EXPECT_ERROR(rename_with("a/file", "b/inner", RENAME_NOREPLACE), EEXIST);
    EXPECT_ERROR(rename_with("a/file", "missing", RENAME_EXCHANGE), ENOENT);
    EXPECT_ERROR(rename_with("a/file", "a", RENAME_EXCHANGE), EINVAL);
    EXPECT_ERROR(rename_with("a", "b", RENAME_EXCHANGE | RENAME_NOREPLACE), EINVAL);
    MUST(rename_with("a/file", "b", RENAME_EXCHANGE));
    EXPECT_TEXT(read_file("b"), "plain");
    EXPECT_TEXT(read_file("a/file/inner"), "inner");
}

static void listing_while_removing(void)
{
    enum { COUNT = 300 };
    for (int index = 0; index < COUNT; index++) {
        char name[256];
        (void)snprintf(name, sizeof(name), "%0200d", index);
        MUST(mknod(name, 0644, 0));
    }
    bool seen[COUNT] = {0};
    int entries = 0;
    DIR *directory = opendir(".");
    EXPECT(directory);
    for (struct dirent *entry = readdir(directory); entry; entry = readdir(directory), entries++) {
        if (entry->d_name[0] == '.')
            continue;
        long index = strtol(entry->d_name, NULL, 10);
        EXPECT(!seen[index] && entry->d_type == DT_REG);
        EXPECT_EQUAL(entry->d_ino, stat_of(entry->d_name).st_ino);
        seen[index] = true;
        MUST(unlink(entry->d_name));
    }
    EXPECT_EQUAL(entries, COUNT + 2);
    rewinddir(directory);
    for (entries = 0; readdir(directory); entries++)
        continue;
    EXPECT_EQUAL(entries, 2);
    MUST(closedir(directory));
}

static void listing_errors(void)
{
    char buffer[256];
    MUST(mkdir("gone", 0755));
    int fd = MUST(open("gone", O_RDONLY));
    EXPECT_ERROR(syscall(SYS_getdents64, fd, buffer, 8), EINVAL);
    EXPECT_ERROR(syscall(SYS_getdents64, create_file("file", ""), buffer, 256), ENOTDIR);
    EXPECT_ERROR(read(fd, buffer, 1), EISDIR);
    EXPECT_EQUAL(syscall(SYS_getdents, fd, buffer, sizeof(buffer)), 48);
    EXPECT(buffer[18] == '.' && buffer[23] == DT_DIR);
    MUST(rmdir("gone"));
    EXPECT_ERROR(syscall(SYS_getdents64, fd, buffer, sizeof(buffer)), ENOENT);
}

TEST_MAIN(CASE(making_names), CASE(groups_are_inherited), CASE(hard_links), CASE(removing),
          CASE(sticky_directories), CASE(open_files_outlive_their_names), CASE(renaming),
          CASE(renaming_with_flags), CASE(listing_while_removing), CASE(listing_errors))
