/* inotify, for changes that the watcher's own kernel makes. */
#include <poll.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>

#include "syscall-compat/files.h"

static int watcher;

static int watch(const char *path, uint32_t mask)
{
    if (!watcher)
        watcher = MUST(inotify_init1(IN_NONBLOCK));
    return MUST(inotify_add_watch(watcher, path, mask));
}

/* Names are short, so the size of the next event is known. Gives its cookie. */
static uint32_t expect_event(int descriptor, uint32_t mask, const char *name)
{
    union {
        struct inotify_event event;
        char bytes[32];
    } next = {0};
    size_t size = name[0] ? 32 : 16;
    EXPECT_EQUAL(read(watcher, &next, size), size);
    EXPECT_EQUAL(next.event.mask, mask);
    EXPECT_EQUAL(next.event.wd, descriptor);
    EXPECT_TEXT(next.bytes + 16, name);
    return next.event.cookie;
}

static void expect_silence(void)
{
    EXPECT_EQUAL(poll(&(struct pollfd){.fd = watcher, .events = POLLIN}, 1, 20), 0);
}

static void life_of_a_file(void)
{
    int directory = watch(".", IN_ALL_EVENTS);
    int fd = MUST(open("file", O_RDWR | O_CREAT, 0644));
    char byte = 0;
    EXPECT_EQUAL(write(fd, "a", 1), 1);
    EXPECT_EQUAL(write(fd, "b", 1), 1);
    EXPECT_EQUAL(pread(fd, &byte, 1, 0), 1);
    MUST(fchmod(fd, 0600));
    MUST(close(fd));
    MUST(unlink("file"));
    const uint32_t masks[] = {IN_CREATE, IN_OPEN,        IN_MODIFY, IN_ACCESS,
                              IN_ATTRIB, IN_CLOSE_WRITE, IN_DELETE};
    for (size_t index = 0; index < sizeof(masks) / sizeof(masks[0]); index++)
        expect_event(directory, masks[index], "file");
    expect_silence();
}

static void moves_are_paired(void)
{
    MUST(mkdir("to", 0755));
    MUST(mkdir("old", 0755));
    int from = watch(".", IN_MOVE);
    int to = watch("to", IN_MOVE);
    int moved = watch("old", IN_MOVE_SELF);
    MUST(rename("old", "to/new"));
    uint32_t cookie = expect_event(from, IN_MOVED_FROM | IN_ISDIR, "old");
    EXPECT(cookie != 0);
    EXPECT_EQUAL(expect_event(to, IN_MOVED_TO | IN_ISDIR, "new"), cookie);
    expect_event(moved, IN_MOVE_SELF, "");
    expect_silence();
}

static void deletion_ends_a_watch(void)
{
    int fd = create_file("file", "");
    MUST(mkdir("directory", 0755));
    int file = watch("file", IN_ATTRIB | IN_DELETE_SELF);
    int directory = watch("directory", IN_DELETE_SELF);
    MUST(unlink("file"));
    expect_event(file, IN_ATTRIB, "");
    expect_silence();
    MUST(close(fd));
    expect_event(file, IN_DELETE_SELF, "");
    expect_event(file, IN_IGNORED, "");
    MUST(rmdir("directory"));
    expect_event(directory, IN_DELETE_SELF, "");
    expect_event(directory, IN_IGNORED, "");
    EXPECT_ERROR(inotify_rm_watch(watcher, file), EINVAL);
}

static void masks_are_replaced_or_added(void)
{
    write_file("file", "");
    int file = watch("file", IN_OPEN);
    EXPECT_EQUAL(watch("file", IN_ATTRIB), file);
    EXPECT_EQUAL(watch("file", IN_MODIFY | IN_MASK_ADD), file);
    EXPECT_ERROR(inotify_add_watch(watcher, "file", IN_OPEN | IN_MASK_CREATE), EEXIST);
    write_file("file", "x");
    MUST(chmod("file", 0600));
    MUST(inotify_rm_watch(watcher, file));
    expect_event(file, IN_MODIFY, "");
    expect_event(file, IN_ATTRIB, "");
    expect_event(file, IN_IGNORED, "");
}

static void one_shot(void)
{
    int directory = watch(".", IN_CREATE | IN_ONESHOT);
    MUST(mkdir("first", 0755));
    MUST(mkdir("second", 0755));
    int queued = 0;
    MUST(ioctl(watcher, FIONREAD, &queued));
    EXPECT_EQUAL(queued, 48);
    char small[16];
    EXPECT_ERROR(read(watcher, small, sizeof(small)), EINVAL);
    expect_event(directory, IN_CREATE | IN_ISDIR, "first");
    expect_event(directory, IN_IGNORED, "");
    EXPECT_ERROR(read(watcher, small, sizeof(small)), EAGAIN);
}

static void unlinked_files_can_be_excluded(void)
{
    int fd = create_file("file", "");
    watch(".", IN_MODIFY | IN_EXCL_UNLINK);
    MUST(unlink("file"));
    EXPECT_EQUAL(write(fd, "x", 1), 1);
    expect_silence();
}

static void bad_watches(void)
{
    int fd = create_file("file", "");
    MUST(chmod("file", 0600));
    watch(".", IN_CREATE);
    EXPECT_ERROR(inotify_init1(1), EINVAL);
    EXPECT_ERROR(inotify_add_watch(fd, ".", IN_OPEN), EINVAL);
    EXPECT_ERROR(inotify_add_watch(watcher, ".", 0), EINVAL);
    EXPECT_ERROR(inotify_add_watch(watcher, "missing", IN_OPEN), ENOENT);
    EXPECT_ERROR(inotify_add_watch(watcher, "file", IN_OPEN | IN_ONLYDIR), ENOTDIR);
    become_nobody();
    EXPECT_ERROR(inotify_add_watch(watcher, "file", IN_OPEN), EACCES);
}

TEST_MAIN(CASE(life_of_a_file), CASE(moves_are_paired), CASE(deletion_ends_a_watch),
          CASE(masks_are_replaced_or_added), CASE(one_shot), CASE(unlinked_files_can_be_excluded),
          CASE(bad_watches))
