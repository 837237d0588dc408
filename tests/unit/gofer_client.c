/* The Sentry's filesystem on a real Gofer, with the test as the host that changes its files. */
#include <dirent.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sentry/fs/gofer/gofer.h"
#include "sentry/vfs/change.h"
#include "sentry/vfs/inotify.h"
#include "sentry/vfs/lock.h"
#include "sentry/vfs/names.h"
#include "sentry/vfs/notify.h"
#include "sentry/vfs/open.h"
#include "sentry/vfs/vfs.h"
#include "tests/unit/gofer_host.h"
#include "tests/unit/unit.h"

#define GIVES(call, result) ck_assert_int_eq(call, result)
#define NAME(text) (&(struct pathname){context, {0}, text, 0})

enum { FEW_DESCRIPTORS = 128 };

static struct vfs vfs;
static struct fs_context *context;
static pid_t gofer_process;
static int channels[NINEP_CHANNELS];
static bool gofer_lost;
static void (*scenario)(void);

static void note_loss(void *argument)
{
    *(bool *)argument = true;
}

static void mount_export(struct gofer *gofer, uint32_t number, const char *destination)
{
    OWNED(filesystem) filesystem = NULL;
    GIVES(gofer_filesystem_create(gofer, &vfs, number, &filesystem), 0);
    if (number == EXPORT_ROOT) {
        context = fs_context_create(filesystem, "root", 0);
        return;
    }
    SCOPED_PATH(point);
    GIVES(path_resolve(NAME(destination), 0, &point), 0);
    GIVES(mount_attach(context, &point, filesystem, "bind", 0), 0);
}

static void mount_and_run(void)
{
    struct file_gofer_config config = scratch_config();
    config.capabilities = UINT64_MAX;
    gofer_process = gofer_start(config, channels);
    GIVES(prlimit(gofer_process, RLIMIT_NOFILE, &(struct rlimit){FEW_DESCRIPTORS, FEW_DESCRIPTORS},
                  NULL),
          0);
    struct gofer_options options = {channels, NINEP_CHANNELS, FEW_DESCRIPTORS, note_loss,
                                    &gofer_lost};
    OWNED(gofer) gofer = NULL;
    GIVES(vfs_init(&vfs), 0);
    GIVES(gofer_connect(&options, &gofer), 0);
    mount_export(gofer, EXPORT_ROOT, "/");
    mount_export(gofer, EXPORT_VOLUME, "/volume");
    mount_export(gofer, EXPORT_SINGLE, "/etc/single");
    scenario();
    fs_context_put(context);
    vfs_destroy(&vfs);
    wait_sleep(clock_deadline_after(10 * MILLISECOND)); /* for a flush that is under way */
}

static void run(void (*body)(void))
{
    scratch_enter();
    scenario = body;
    run_in_fiber(mount_and_run);
}

#define SCENARIO(name)             \
    static void name##_body(void); \
    START_TEST(name)               \
    {                              \
        run(name##_body);          \
    }                              \
    END_TEST                       \
    static void name##_body(void)

/* All zero if it is missing. */
static struct attributes seen(const char *text)
{
    SCOPED_PATH(path);
    int result = path_resolve(NAME(text), 0, &path);
    ck_assert(result == 0 || result == -ENOENT);
    return result == 0 ? path_inode(&path)->attributes : (struct attributes){0};
}

static struct file *opened(const char *text, uint32_t flags)
{
    struct file *file = NULL;
    GIVES(file_open(NAME(text), flags, 0644, &file), 0);
    return file;
}

static void write_text(struct file *file, const char *text)
{
    struct uio io = uio_from_bytes(bytes_of_string(text));
    GIVES(file_write(file, &io, NULL, 0), strlen(text));
}

static void guest_put(const char *path, const char *text)
{
    OWNED(file) file = opened(path, O_WRONLY | O_CREAT | O_TRUNC);
    write_text(file, text);
}

static bool reads_as(const char *path, const char *text)
{
    OWNED(file) file = opened(path, O_RDONLY);
    char content[64] = "";
    ck_assert_int_ge(file_read_at(file, SPAN_OF(content), 0), 0);
    return strcmp(content, text) == 0;
}

static size_t count_names(const char *path)
{
    OWNED(file) file = opened(path, O_RDONLY | O_DIRECTORY);
    uint8_t storage[4096];
    size_t count = 0;
    for (int64_t length; (length = file_list(file, SPAN_OF(storage), false)) > 0;) {
        struct reader records = reader_make(bytes_make(storage, (size_t)length));
        for (; records.rest.length; count++) {
            read_bytes(&records, offsetof(struct dirent64, d_reclen));
            read_bytes(&records, read_u16(&records) - offsetof(struct dirent64, d_type));
        }
    }
    return count - 2;
}

static void make_current(const char *text)
{
    SCOPED_PATH(path);
    GIVES(path_resolve(NAME(text), 0, &path), 0);
    GIVES(fs_context_change_directory(context, &path), 0);
}

static void follow_host_changes(const char *host_folder, const char *guest_folder)
{
    GIVES(chdir(host_folder), 0);
    make_current(guest_folder);
    GIVES(name_create(NAME("in"), S_IFDIR | 0755, 0, NULL), 0);
    GIVES(seen("in/file").mode, 0);
    put_file("in/file", "one");
    GIVES(count_names("in"), 1);
    GIVES(seen("in/file").size, 3);
    put_file("in/file", "longer");
    GIVES(seen("in/file").size, 6);
    ck_assert(reads_as("in/file", "longer"));
    put_file("new", "replaced");
    GIVES(rename("new", "in/file"), 0);
    ck_assert(reads_as("in/file", "replaced"));
    GIVES(chmod("in", 0700), 0);
    GIVES(seen("in").mode, S_IFDIR | 0700);
    GIVES(rename("in", "out"), 0);
    GIVES(seen("in/file").mode, 0);
    ck_assert(reads_as("out/file", "replaced"));
    GIVES(unlink("out/file"), 0);
    GIVES(count_names("out"), 0);
    GIVES(rmdir("out"), 0);
    GIVES(symlink("elsewhere", "out"), 0);
    ck_assert(S_ISLNK(seen("out").mode));
    GIVES(chdir("/mnt"), 0);
}

static void follow_host_changes_everywhere(void)
{
    follow_host_changes("root", "/");
    follow_host_changes("volume", "/volume");
    ck_assert(reads_as("/etc/single", "one file"));
    put_file("single", "two");
    GIVES(seen("/etc/single").size, 3);
}

SCENARIO(host_changes_are_seen_at_once)
{
    follow_host_changes_everywhere();
    OWNED(file) file = opened("/file", O_WRONLY | O_CREAT);
    GIVES(chown("root/file", 5, 6), 0);
    write_text(file, "later");
    GIVES(inode_refresh(file->inode), 0);
    GIVES(file->inode->attributes.user, 5);
}

START_TEST(host_changes_are_seen_without_watches)
{
    GIVES(unshare(CLONE_NEWUSER), 0);
    put_file("/proc/self/setgroups", "deny");
    put_file("/proc/self/uid_map", "0 0 1");
    put_file("/proc/self/gid_map", "0 0 1");
    put_file("/proc/sys/user/max_inotify_watches", "0"); /* of the new namespace only */
    run(follow_host_changes_everywhere);
}
END_TEST

SCENARIO(changes_without_events_are_seen_on_volumes)
{
    guest_put("/volume/file", "one");
    GIVES(link("volume/file", "outside/alias"), 0);
    GIVES(seen("/volume/file").links, 2);
    put_file("outside/alias", "longer");
    GIVES(chown("outside/alias", 7, 7), 0);
    GIVES(seen("/volume/file").size, 6);
    GIVES(seen("/volume/file").user, 7);
}

SCENARIO(lost_events_drop_the_cache)
{
    guest_put("/file", "one");
    GIVES(seen("/late").mode, 0);
    long limit = strtol(file_text("/proc/sys/fs/inotify/max_queued_events"), NULL, 10);
    for (long round = 0; round <= limit / 2; round++)
        ck_assert(mkdir("root/noise", 0755) == 0 && rmdir("root/noise") == 0);
    put_file("root/late", "");
    put_file("root/file", "longer");
    ck_assert(S_ISREG(seen("/late").mode));
    GIVES(seen("/file").size, 6);
}

/* A request to a stopped Gofer would hang the test. */
SCENARIO(own_changes_keep_the_cache)
{
    const char *const folders[] = {"/", "/volume"};
    for (size_t index = 0; index < ARRAY_LENGTH(folders); index++) {
        make_current(folders[index]);
        GIVES(name_create(NAME("in"), S_IFDIR | 0755, 0, NULL), 0);
        guest_put("in/first", "one");
        guest_put("in/second", "two");
        guest_put("in/third", "three");
        GIVES(name_unlink(NAME("in/second")), 0);
        GIVES(name_create_symlink(NAME("in/link"), "first"), 0);
        ck_assert(reads_as("in/first", "one"));

        GIVES(kill(gofer_process, SIGSTOP), 0);
        GIVES(waitpid(gofer_process, NULL, WUNTRACED), gofer_process);
        GIVES(seen("in/third").size, 5);
        GIVES(seen("in/never").mode, 0);
        GIVES(count_names("in"), 3);
        ck_assert(reads_as("in/link", "one"));
        GIVES(kill(gofer_process, SIGCONT), 0);
    }
}

SCENARIO(a_large_tree_needs_few_descriptors)
{
    enum { FOLDERS = 100, FILES = 3000, DEPTH = 100 };
    char path[1024];
    for (int index = 0; index < FILES; index++) {
        (void)snprintf(path, sizeof(path), "/volume/%d", index % FOLDERS);
        if (index < FOLDERS)
            GIVES(name_create(NAME(path), S_IFDIR | 0755, 0, NULL), 0);
        (void)snprintf(path, sizeof(path), "/volume/%d/%d", index % FOLDERS, index);
        guest_put(path, "text");
        (void)snprintf(path, sizeof(path), "root/etc/a name of some length %d", index);
        put_file(path, "");
    }
    GIVES(count_names("/etc"), FILES + 1);
    for (int depth = 0; depth < DEPTH; depth++) {
        GIVES(name_create(NAME("deep"), S_IFDIR | 0755, 0, NULL), 0);
        make_current("deep");
    }
    for (int index = 0; index < FILES; index++) {
        (void)snprintf(path, sizeof(path), "/volume/%d/%d", index % FOLDERS, index);
        ck_assert(reads_as(path, "text"));
        GIVES(name_unlink(NAME(path)), 0);
    }
    guest_put("bottom", "found again");
    ck_assert(reads_as("bottom", "found again"));
}

SCENARIO(files_opened_ahead_are_the_right_ones)
{
    enum { FILES = 100 };
    char path[32];
    for (int index = 0; index < FILES; index++) {
        (void)snprintf(path, sizeof(path), "root/etc/%d", index);
        put_file(path, path);
    }
    GIVES(count_names("/etc"), FILES + 1);
    for (int index = 0; index < FILES; index++) {
        (void)snprintf(path, sizeof(path), "root/etc/%d", index);
        bool replaced = index % 7 == 0;
        if (replaced) {
            GIVES(unlink(path), 0);
            put_file(path, "replaced");
        }
        ck_assert(reads_as(strchr(path, '/'), replaced ? "replaced" : path));
    }
}

static void write_one_link(void)
{
    ck_assert(reads_as("/first", "shared") && reads_as("/second", "shared"));
    guest_put("/first", "parted");
    ck_assert_str_eq(file_text("root/first"), "parted");
    ck_assert(reads_as("/first", "parted"));
    ck_assert(reads_as("/second", file_text("root/second")));
}

START_TEST(an_overlay_copies_up_the_link_that_was_used)
{
    scratch_enter();
    ck_assert(mkdir("upper", 0755) == 0 && mkdir("work", 0755) == 0);
    put_file("root/first", "shared");
    GIVES(link("root/first", "root/second"), 0);
    GIVES(mount("overlay", "root", "overlay", 0, "lowerdir=root,upperdir=upper,workdir=work"), 0);
    scenario = write_one_link;
    run_in_fiber(mount_and_run);
}
END_TEST

SCENARIO(an_open_file_outlives_its_name)
{
    OWNED(file) file = opened("/volume/file", O_RDWR | O_CREAT);
    GIVES(rename("volume/file", "outside/moved"), 0);
    GIVES(seen("/volume/file").mode, 0);
    write_text(file, "followed");
    GIVES(path_change_mode(&file->path, file, 0600), 0);
    struct stat status;
    GIVES(stat("outside/moved", &status), 0);
    GIVES(status.st_mode, S_IFREG | 0600);
    ck_assert_str_eq(file_text("outside/moved"), "followed");

    OWNED(file) unnamed = opened("/volume", O_WRONLY | O_TMPFILE);
    write_text(unnamed, "named late");
    GIVES(name_link(NAME("/volume/late"), &unnamed->path), 0);
    ck_assert_str_eq(file_text("volume/late"), "named late");
}

SCENARIO(locks_on_a_volume_are_held_on_the_host)
{
    OWNED(file) file = opened("/volume/file", O_WRONLY | O_CREAT);
    int host = open("volume/file", O_RDWR);
    struct lock_request range = {.type = F_WRLCK, .first = 0, .last = 9};
    GIVES(lock_set(file, file, &range, false), 0);
    GIVES(lockf(host, F_TLOCK, 1), -1);
    lock_drop_all(file, file);
    GIVES(lockf(host, F_TLOCK, 1), 0);
    GIVES(lock_set(file, file, &range, false), -EAGAIN);

    struct lock_request whole = {.whole_file = true, .type = F_RDLCK, .last = LOCK_TO_END};
    GIVES(lock_set(file, file, &whole, false), 0);
    GIVES(flock(host, LOCK_EX | LOCK_NB), -1);
    GIVES(flock(host, LOCK_SH | LOCK_NB), 0);
}

/* The masks of the events that are waiting, once the host's have had time to come. */
static void expect_events(struct file *instance, const uint32_t *masks)
{
    wait_sleep(clock_deadline_after(20 * MILLISECOND));
    uint8_t storage[1024];
    struct uio io = uio_to_span(SPAN_OF(storage));
    (void)file_read(instance, &io, NULL, IO_NONBLOCK);
    struct reader events = reader_make(bytes_make(storage, io.moved));
    for (; *masks; masks++) {
        read_u32(&events);
        GIVES(read_u32(&events), *masks);
        read_u32(&events);
        read_bytes(&events, read_u32(&events));
    }
    ck_assert(reader_finished(&events));
}

static struct file *watching(const char *text)
{
    struct file *instance = NULL;
    GIVES(inotify_create(&vfs, 0, &instance), 0);
    SCOPED_PATH(path);
    GIVES(path_resolve(NAME(text), 0, &path), 0);
    uint32_t mask = IN_ALL_EVENTS & ~(IN_OPEN | IN_ACCESS | IN_CLOSE_NOWRITE);
    ck_assert_int_ge(inotify_watch(instance, path_inode(&path), mask), 0);
    return instance;
}

SCENARIO(a_guest_hears_each_change_once)
{
    const uint32_t written[] = {IN_CREATE, IN_MODIFY, IN_CLOSE_WRITE, 0};
    OWNED(file) folder = watching("/volume");
    guest_put("/volume/ours", "text");
    expect_events(folder, written);
    put_file("volume/theirs", "text");
    expect_events(folder, written);
    GIVES(name_rename(NAME("/volume/ours"), NAME("/volume/file"), 0), 0);
    expect_events(folder, (uint32_t[]){IN_MOVED_FROM, IN_MOVED_TO, 0});

    OWNED(file) file = watching("/volume/file");
    guest_put("/volume/file", "ours");
    expect_events(file, &written[1]);
    put_file("volume/file", "theirs");
    expect_events(file, &written[1]);
    GIVES(unlink("volume/file"), 0);
    expect_events(file, (uint32_t[]){IN_ATTRIB, IN_DELETE_SELF, IN_IGNORED, 0});
}

SCENARIO(a_dead_gofer_is_reported)
{
    GIVES(kill(gofer_process, SIGKILL), 0);
    while (!gofer_lost)
        wait_sleep(clock_deadline_after(MILLISECOND));
    GIVES(name_create(NAME("/new"), S_IFDIR | 0755, 0, NULL), -EIO);
}

static void give_away(void *argument)
{
    struct file *file = argument;
    GIVES(path_change_owner(&file->path, file, 7, 7), 0);
}

static int64_t read_slowly(struct user_memory *memory, struct context *guest, uaddr from,
                           struct span to)
{
    (void)memory, (void)guest, (void)from;
    wait_sleep(clock_deadline_after(20 * MILLISECOND));
    span_zero(to);
    return (int64_t)to.length;
}

SCENARIO(a_write_gives_no_set_id_bit_back_after_a_chown)
{
    OWNED(file) file = opened("/volume/program", O_RDWR | O_CREAT);
    GIVES(path_change_mode(&file->path, file, 04755), 0);
    static struct user_memory memory = {.read = read_slowly};
    caller_current()->memory = &memory;
    struct uio io;
    GIVES(uio_single(uaddr_make(PAGE_BYTES), 1, &io), 0);
    struct rival rival = {.body = give_away, .argument = file};
    rival_start(&rival);
    GIVES(file_write(file, &io, NULL, 0), 1);
    rival_join(&rival);
    struct stat status;
    GIVES(stat("volume/program", &status), 0);
    GIVES(status.st_uid, 7);
    GIVES(status.st_mode, S_IFREG | 0755);
}

SCENARIO(a_gofer_that_stops_answering_gives_errors)
{
    const struct timeval patience = {.tv_usec = 10000};
    for (size_t index = 0; index < NINEP_CHANNELS; index++)
        GIVES(setsockopt(channels[index], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)), 0);
    GIVES(kill(gofer_process, SIGSTOP), 0);
    GIVES(waitpid(gofer_process, NULL, WUNTRACED), gofer_process);
    GIVES(name_create(NAME("/new"), S_IFDIR | 0755, 0, NULL), -EIO);
    GIVES(kill(gofer_process, SIGCONT), 0);
    GIVES(name_create(NAME("/later"), S_IFDIR | 0755, 0, NULL), -EIO);
    ck_assert(!gofer_lost);
}

UNIT_MAIN("gofer client", host_changes_are_seen_at_once, host_changes_are_seen_without_watches,
          changes_without_events_are_seen_on_volumes, lost_events_drop_the_cache,
          own_changes_keep_the_cache, a_large_tree_needs_few_descriptors,
          files_opened_ahead_are_the_right_ones, an_overlay_copies_up_the_link_that_was_used,
          an_open_file_outlives_its_name, locks_on_a_volume_are_held_on_the_host,
          a_write_gives_no_set_id_bit_back_after_a_chown, a_guest_hears_each_change_once,
          a_dead_gofer_is_reported, a_gofer_that_stops_answering_gives_errors)
