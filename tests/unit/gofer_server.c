/* The file Gofer against a client that does not keep the rules. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "abi/linux/address.h"
#include "gofer/fs/stub_reader.h"
#include "platform/host/jail.h"
#include "platform/host/landlock.h"
#include "sentry/boot/jail.h"
#include "tests/unit/gofer_host.h"
#include "tests/unit/unit.h"

/* The fids below 10 are the exports' roots. */
enum { FILE_FID = 10, OTHER_FID, HUNG_UP = 1 };

static int channels[NINEP_CHANNELS];
static pid_t gofer;
static uint8_t storage[NINEP_MESSAGE_BYTES];
static struct reader reply;
static int donated[NINEP_DONATIONS];

static int receive(int channel)
{
    char control[CMSG_SPACE(sizeof(donated))] = {0};
    struct iovec vector = {storage, sizeof(storage)};
    struct msghdr message = {.msg_iov = &vector,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof(control)};
    ssize_t length = recvmsg(channel, &message, 0);
    if (length <= 0)
        return HUNG_UP;
    donated[0] = -1;
    if (message.msg_controllen)
        span_copy(SPAN_OF(donated), bytes_after(BYTES_OF(control), CMSG_LEN(0)));
    reply = reader_make(bytes_make(storage, (size_t)length));
    ck_assert_int_eq(read_u32(&reply), length);
    uint8_t type = read_u8(&reply);
    read_u16(&reply);
    return type == NINEP_ERROR ? -(int)read_u32(&reply) : 0;
}

/* A field for each letter: an int sent in 1, 2, 4 or 8 bytes, a string (s) or raw text (r). */
static int ask_on(int channel, uint8_t type, const char *fields, ...)
{
    struct writer writer = writer_make(SPAN_OF(storage));
    ninep_begin(&writer, type, 1);
    va_list values;
    va_start(values, fields);
    for (; *fields; fields++) {
        if (*fields == 's') {
            ninep_write_string(&writer, bytes_of_string(va_arg(values, const char *)));
        } else if (*fields == 'r') {
            write_bytes(&writer, bytes_of_string(va_arg(values, const char *)));
        } else {
            int64_t number = va_arg(values, int);
            write_bytes(&writer, bytes_up_to(BYTES_OF(number), (size_t)(*fields - '0')));
        }
    }
    va_end(values);
    ninep_end(&writer, 0);
    ck_assert_int_eq(send(channel, storage, writer.used, MSG_NOSIGNAL), writer.used);
    return receive(channel);
}

#define ASK(...) ask_on(channels[0], __VA_ARGS__)
#define GIVES(call, result) ck_assert_int_eq(call, result)

static void connect_to(struct file_gofer_config config)
{
    gofer = gofer_start(config, channels);
    GIVES(ASK(NINEP_NEGOTIATE, "4s", NINEP_MESSAGE_BYTES, NINEP_VERSION_EXTENDED), 0);
    for (size_t number = 0; number <= config.mount_count; number++) {
        char tree[2] = {(char)('0' + number)};
        bool exists = number == 0 || config.mounts[number - 1].source;
        GIVES(ASK(NINEP_ATTACH, "44ss4", (int)number, -1, "", tree, 0), exists ? 0 : -ENOENT);
    }
}

static int look_up(int from, const char *name, int fid)
{
    (void)ASK(NINEP_CLUNK, "4", fid);
    return ASK(NINEP_X_LOOKUP, "44s4", from, fid, name, 0);
}

static int make(int directory, const char *name, int mode, int user, int device)
{
    return ASK(NINEP_X_MAKE, "44s44448s", directory, -1, name, mode, O_RDWR, user, user, device,
               "");
}

static int set_mode(int fid, int mode)
{
    return ASK(NINEP_X_SETATTR, "4444488888", fid, NINEP_SET_MODE, mode, 0, 0, 0, 0, 0, 0, 0);
}

static struct stat stat_of(const char *path)
{
    struct stat status = {0};
    GIVES(lstat(path, &status), 0);
    return status;
}

static uint64_t inode_of(int fid)
{
    GIVES(ASK(NINEP_X_LOOKUP, "44s4", fid, -1, "", 0), 0);
    read_u64(&reply);
    return read_u64(&reply);
}

START_TEST(dots_and_slashes_stay_inside)
{
    scratch_enter();
    GIVES(mkdir("volume/inner", 0755), 0);
    connect_to(scratch_config());
    const char *const names[] = {"..", ".", "../outside", "/", "inner/.."};
    for (size_t index = 0; index < ARRAY_LENGTH(names); index++) {
        GIVES(look_up(EXPORT_VOLUME, names[index], FILE_FID), -EINVAL);
        GIVES(make(EXPORT_VOLUME, names[index], S_IFDIR, 0, 0), -EINVAL);
        GIVES(ASK(NINEP_UNLINKAT, "4s4", EXPORT_VOLUME, names[index], 0), -EINVAL);
        GIVES(ASK(NINEP_RENAMEAT, "4s4s", EXPORT_VOLUME, "inner", EXPORT_VOLUME, names[index]),
              -EINVAL);
    }
    GIVES(ASK(NINEP_WALK, "442ssss", EXPORT_VOLUME, FILE_FID, 4, "inner", "..", "..", ".."), 0);
    GIVES(inode_of(FILE_FID), stat_of("volume").st_ino);
    GIVES(ASK(NINEP_ATTACH, "44ss4", OTHER_FID, -1, "", "../outside", 0), -ENOENT);
}
END_TEST

START_TEST(symlinks_are_never_followed)
{
    scratch_enter();
    GIVES(symlink("/mnt/outside", "volume/folder"), 0);
    GIVES(symlink("target", "volume/file"), 0);
    put_file("volume/target", "kept");
    connect_to(scratch_config());
    GIVES(look_up(EXPORT_VOLUME, "folder", FILE_FID), 0);
    GIVES(look_up(FILE_FID, "secret", OTHER_FID), -ENOTDIR);
    GIVES(make(FILE_FID, "new", S_IFREG, 0, 0), -ENOTDIR);
    GIVES(ASK(NINEP_X_LIST, "484", FILE_FID, 0, 0), -ENOTDIR);

    GIVES(look_up(EXPORT_VOLUME, "file", FILE_FID), 0);
    GIVES(ASK(NINEP_X_DONATE, "44", FILE_FID, O_RDWR), -ELOOP);
    GIVES(ASK(NINEP_OPEN, "44", FILE_FID, O_RDWR | O_TRUNC), -ELOOP);
    GIVES(set_mode(FILE_FID, 0777), -EOPNOTSUPP);
    GIVES(ASK(NINEP_X_SETXATTR, "4s44r", FILE_FID, "user.a", 0, 1, "b"), -EPERM);
    GIVES(make(EXPORT_VOLUME, "file", S_IFREG, 0, 0), -EEXIST);
    GIVES(ASK(NINEP_LINK, "44s", EXPORT_VOLUME, FILE_FID, "link"), 0);
    ck_assert(S_ISLNK(stat_of("volume/link").st_mode));
    ck_assert_str_eq(file_text("volume/target"), "kept");
}
END_TEST

START_TEST(a_folder_moved_out_leads_nowhere)
{
    scratch_enter();
    GIVES(mkdir("volume/inner", 0755), 0);
    connect_to(scratch_config());
    GIVES(ASK(NINEP_WALK, "442s", EXPORT_VOLUME, FILE_FID, 1, "inner"), 0);
    GIVES(rename("volume/inner", "outside/inner"), 0);
    GIVES(ASK(NINEP_WALK, "442s", FILE_FID, OTHER_FID, 1, ".."), 0);
    GIVES(inode_of(OTHER_FID), stat_of("volume").st_ino);
}
END_TEST

START_TEST(a_rename_race_leads_nowhere)
{
    scratch_enter();
    GIVES(mkdir("volume/door", 0755), 0);
    GIVES(mkdir("root/hidden", 0755), 0);
    put_file("root/hidden/secret", "of another export");
    GIVES(symlink("/hidden", "volume/trap"), 0);
    connect_to(scratch_config());
    pid_t swapper = fork();
    if (swapper == 0) {
        while (renameat2(AT_FDCWD, "volume/door", AT_FDCWD, "volume/trap", RENAME_EXCHANGE) == 0)
            continue;
        _exit(1);
    }
    for (int round = 0; round < 2000; round++) {
        GIVES(ASK(NINEP_WALK, "442ss", EXPORT_VOLUME, FILE_FID, 2, "door", "secret"), 0);
        GIVES(read_u16(&reply), 1);
    }
    kill(swapper, SIGKILL);
}
END_TEST

START_TEST(read_only_mounts_take_no_write)
{
    scratch_enter();
    GIVES(mkdir("frozen/below", 0755), 0);
    GIVES(mount("below", "frozen/below", "tmpfs", 0, NULL), 0);
    struct file_gofer_config config = scratch_config();
    config.read_only = true;
    connect_to(config);
    GIVES(look_up(EXPORT_FROZEN, "file", FILE_FID), 0);
    GIVES(ASK(NINEP_X_DONATE, "44", FILE_FID, O_WRONLY), -EROFS);
    GIVES(ASK(NINEP_X_DONATE, "44", FILE_FID, O_RDONLY | O_TRUNC), -EROFS);
    GIVES(set_mode(FILE_FID, 0777), -EROFS);
    GIVES(ASK(NINEP_X_SETXATTR, "4s44r", FILE_FID, "user.a", 0, 1, "b"), -EROFS);
    GIVES(ASK(NINEP_X_UNLINK, "4s4", EXPORT_FROZEN, "file", 0), -EROFS);
    GIVES(ASK(NINEP_X_LINK, "44s", EXPORT_VOLUME, FILE_FID, "alias"), -EXDEV);
    GIVES(ASK(NINEP_X_RENAME, "4s4s4", EXPORT_FROZEN, "file", EXPORT_VOLUME, "moved", 0), -EXDEV);
    GIVES(ASK(NINEP_X_DONATE, "44", FILE_FID, O_RDONLY), 0);
    GIVES(fcntl(donated[0], F_GETFL) & O_ACCMODE, O_RDONLY);

    GIVES(look_up(EXPORT_FROZEN, "below", OTHER_FID), 0);
    GIVES(make(OTHER_FID, "new", S_IFREG, 0, 0), -EROFS);
    GIVES(look_up(EXPORT_ROOT, "frozen", OTHER_FID), 0);
    GIVES(make(OTHER_FID, "", S_IFREG, 0, 0), -EROFS);
    GIVES(make(EXPORT_ROOT, "new", S_IFDIR, 0, 0), -EROFS);
    GIVES(make(EXPORT_VOLUME, "new", S_IFDIR, 0, 0), 0);
    ck_assert_str_eq(file_text("frozen/file"), "frozen");
}
END_TEST

START_TEST(only_regular_files_are_donated)
{
    scratch_enter();
    GIVES(mkfifo("volume/fifo", 0666), 0);
    GIVES(mknod("volume/null", S_IFCHR | 0666, makedev(1, 3)), 0);
    connect_to(scratch_config());
    GIVES(ASK(NINEP_X_DONATE, "44", EXPORT_VOLUME, O_PATH), -EISDIR);
    const char *const names[] = {"fifo", "null"};
    for (size_t index = 0; index < ARRAY_LENGTH(names); index++) {
        GIVES(look_up(EXPORT_VOLUME, names[index], FILE_FID), 0);
        GIVES(ASK(NINEP_X_DONATE, "44", FILE_FID, O_RDONLY), -ENXIO);
        GIVES(ASK(NINEP_OPEN, "44", FILE_FID, O_RDONLY), -ENXIO);
        GIVES(ASK(NINEP_X_LOOKUP, "44s4", FILE_FID, -1, "", NINEP_LOOKUP_OPEN), 0);
        GIVES(donated[0], -1);
    }
    GIVES(ASK(NINEP_X_MEMORY, ""), 0);
    GIVES(write(donated[0], "a", 1), 1);
    GIVES(fcntl(donated[1], F_GETFL) & O_ACCMODE, O_RDONLY);
    GIVES(lseek(donated[1], 0, SEEK_END), 1);
}
END_TEST

START_TEST(privileged_files_need_a_privileged_container)
{
    scratch_enter();
    connect_to(scratch_config());
    GIVES(make(EXPORT_VOLUME, "device", S_IFCHR | 0666, 0, makedev(1, 3)), -EPERM);
    GIVES(make(EXPORT_VOLUME, "roots", S_IFREG | 06755, 0, 0), 0);
    GIVES(stat_of("volume/roots").st_mode, S_IFREG | 0755);
    GIVES(look_up(EXPORT_VOLUME, "roots", FILE_FID), 0);
    GIVES(set_mode(FILE_FID, 04755), -EPERM);
    GIVES(make(EXPORT_VOLUME, "own", S_IFREG | 06755, 1000, 0), 0);
    GIVES(stat_of("volume/own").st_mode, S_IFREG | 06755);
    GIVES(stat_of("volume/own").st_uid, 1000);

    /* The value is a version, and then leave to execute for the owner, the group and others. */
    GIVES(chmod("volume/roots", 02644), 0);
    GIVES(ASK(NINEP_X_SETXATTR, "4s444444444", FILE_FID, "system.posix_acl_access", 0, 28, 2,
              0x70001, -1, 0x50004, -1, 0x50020, -1),
          -EOPNOTSUPP);
    GIVES(stat_of("volume/roots").st_mode, S_IFREG | 02644);
    GIVES(ASK(NINEP_X_REMOVEXATTR, "4s", FILE_FID, "system.posix_acl_access"), -EOPNOTSUPP);

    struct file_gofer_config config = scratch_config();
    config.capabilities = UINT64_MAX;
    connect_to(config);
    GIVES(make(EXPORT_VOLUME, "device", S_IFCHR | 0666, 0, makedev(1, 3)), 0);
    GIVES(look_up(EXPORT_VOLUME, "roots", FILE_FID), 0);
    GIVES(set_mode(FILE_FID, 04755), 0);
}
END_TEST

START_TEST(a_file_that_can_be_written_loses_what_the_container_could_not_give)
{
    scratch_enter();
    connect_to(scratch_config());
    const uint32_t capability[5] = {0x02000001, 1 << 7};
    const int requests[] = {NINEP_X_DONATE, NINEP_OPEN};
    for (size_t index = 0; index < ARRAY_LENGTH(requests); index++) {
        put_file("volume/program", "code");
        GIVES(chmod("volume/program", 06755), 0);
        GIVES(look_up(EXPORT_VOLUME, "program", FILE_FID), 0);
        GIVES(ASK(NINEP_X_DONATE, "44", FILE_FID, O_RDONLY), 0);
        GIVES(stat_of("volume/program").st_mode, S_IFREG | 06755);
        GIVES(ASK(requests[index], "44", FILE_FID, O_RDWR), 0);
        GIVES(stat_of("volume/program").st_mode, S_IFREG | 0755);
    }
    GIVES(setxattr("volume/program", "security.capability", capability, sizeof(capability), 0), 0);
    GIVES(ASK(NINEP_X_DONATE, "44", FILE_FID, O_RDWR), 0);
    GIVES(getxattr("volume/program", "security.capability", NULL, 0), -1);

    GIVES(make(EXPORT_VOLUME, "own", S_IFREG | 06755, 1000, 0), 0);
    GIVES(look_up(EXPORT_VOLUME, "own", FILE_FID), 0);
    GIVES(ASK(NINEP_X_DONATE, "44", FILE_FID, O_RDWR), 0);
    GIVES(stat_of("volume/own").st_mode, S_IFREG | 06755);
}
END_TEST

START_TEST(the_quota_bounds_all_that_the_gofer_writes)
{
    scratch_enter();
    struct file_gofer_config config = scratch_config();
    config.write_quota = 2UL * NINEP_QUOTA_BLOCK;
    connect_to(config);
    GIVES(ASK(NINEP_X_ALLOWANCE, "8", -1), -EDQUOT);
    GIVES(make(EXPORT_VOLUME, "first", S_IFREG, 0, 0), 0);
    GIVES(make(EXPORT_ROOT, "second", S_IFDIR, 0, 0), 0);
    GIVES(make(EXPORT_VOLUME, "third", S_IFREG, 0, 0), -EDQUOT);
    GIVES(ASK(NINEP_MKDIR, "4s44", EXPORT_VOLUME, "third", 0, 0), -EDQUOT);
    GIVES(ASK(NINEP_RENAMEAT, "4s4s", EXPORT_VOLUME, "first", EXPORT_VOLUME, "third"), -EDQUOT);
    GIVES(look_up(EXPORT_VOLUME, "first", FILE_FID), 0);
    GIVES(ASK(NINEP_OPEN, "44", FILE_FID, O_RDWR), 0);
    GIVES(ASK(NINEP_WRITE, "484r", FILE_FID, 0, 1, "x"), -EDQUOT);
    GIVES(ASK(NINEP_X_ALLOWANCE, "8", 1), -EDQUOT);
    GIVES(ASK(NINEP_UNLINKAT, "4s4", EXPORT_VOLUME, "first", 0), 0);
}
END_TEST

START_TEST(a_rename_leaves_no_whiteout)
{
    scratch_enter();
    put_file("volume/first", "");
    connect_to(scratch_config());
    GIVES(ASK(NINEP_X_RENAME, "4s4s4", EXPORT_VOLUME, "first", EXPORT_VOLUME, "second",
              RENAME_WHITEOUT),
          -EINVAL);
}
END_TEST

START_TEST(a_malformed_message_ends_its_channel_and_touches_nothing)
{
    scratch_enter();
    put_file("volume/file", "kept");
    connect_to(scratch_config());
    GIVES(ask_on(channels[1], NINEP_UNLINKAT, "4s41", EXPORT_VOLUME, "file", 0, 0), HUNG_UP);
    GIVES(ask_on(channels[2], NINEP_UNLINKAT, "4s2", EXPORT_VOLUME, "file", 0), HUNG_UP);
    GIVES(ask_on(channels[3], 99, "4", EXPORT_VOLUME), HUNG_UP);
    GIVES(look_up(EXPORT_VOLUME, "file", FILE_FID), 0);
    GIVES(send(channels[0], "\xff\xff\xff\x7f\x4c\0\0", NINEP_HEADER_BYTES, 0), NINEP_HEADER_BYTES);
    GIVES(receive(channels[0]), HUNG_UP);
    int status = -1;
    GIVES(waitpid(gofer, &status, 0), gofer);
    GIVES(status, 0);
    ck_assert_str_eq(file_text("volume/file"), "kept");
}
END_TEST

START_TEST(plain_requests_change_files)
{
    scratch_enter();
    connect_to(scratch_config());
    GIVES(ASK(NINEP_NEGOTIATE, "4s", 8192, NINEP_VERSION), 0);
    GIVES(ASK(NINEP_MKDIR, "4s44", EXPORT_VOLUME, "folder", 0750, 7), 0);
    GIVES(stat_of("volume/folder").st_gid, 7);
    GIVES(ASK(NINEP_WALK, "442s", EXPORT_VOLUME, FILE_FID, 1, "folder"), 0);
    GIVES(ASK(NINEP_CREATE, "4s444", FILE_FID, "file", O_RDWR, 0640, 0), 0);
    GIVES(ASK(NINEP_RENAME, "44s", FILE_FID, EXPORT_VOLUME, "moved"), 0);
    GIVES(ASK(NINEP_WRITE, "484r", FILE_FID, 0, 5, "hello"), 0);
    GIVES(ASK(NINEP_FSYNC, "44", FILE_FID, 0), 0);
    ck_assert_str_eq(file_text("volume/moved"), "hello");
    GIVES(ASK(NINEP_LOCK, "414884s", FILE_FID, F_WRLCK, 0, 0, 0, 1, "client"), 0);
    GIVES(lockf(open("volume/moved", O_RDWR), F_TLOCK, 0), -1);

    GIVES(ASK(NINEP_WALK, "442", FILE_FID, OTHER_FID, 0), 0);
    GIVES(ASK(NINEP_XATTRCREATE, "4s84", OTHER_FID, "system.posix_acl_access", 3, 0), 0);
    GIVES(ASK(NINEP_WRITE, "484r", OTHER_FID, 0, 4, "long"), -EINVAL);
    GIVES(ASK(NINEP_CLUNK, "4", OTHER_FID), -EINVAL);
    GIVES(ASK(NINEP_REMOVE, "4", FILE_FID), 0);
    GIVES(access("volume/moved", F_OK), -1);
    GIVES(ASK(NINEP_X_EVENTS, ""), HUNG_UP);
}
END_TEST

static const char *about_gofer(const char *entry)
{
    static char path[64];
    (void)snprintf(path, sizeof(path), "/proc/%d/%s", gofer, entry);
    return path;
}

START_TEST(the_gofer_is_jailed)
{
    scratch_enter();
    connect_to(scratch_config());
    const char *status = file_text(about_gofer("status"));
    ck_assert_ptr_nonnull(strstr(status, "CapEff:\t000000000000001b\nCapBnd:\t000000000000001b"));
    ck_assert_ptr_nonnull(strstr(status, "NoNewPrivs:\t1\nSeccomp:\t2"));
    GIVES(stat_of(about_gofer("root/")).st_ino, stat_of("root").st_ino);
    GIVES(stat_of(about_gofer("cwd/..")).st_ino, stat_of(about_gofer("cwd/.")).st_ino);
    size_t mounts = 0;
    for (const char *text = file_text(about_gofer("mounts")); *text; text++)
        mounts += *text == '\n';
    GIVES(mounts, 1 + scratch_config().mount_count);
    struct stat ours, theirs;
    GIVES(fstat(STDOUT_FILENO, &ours), 0);
    ck_assert(stat(about_gofer("fd/1"), &theirs) < 0 || theirs.st_ino != ours.st_ino);
}
END_TEST

/* The other process has the Gofer's user and no capabilities, so nothing else forbids it. */
START_TEST(landlock_keeps_the_gofer_from_other_processes)
{
    scratch_enter();
    int ready[2];
    GIVES(pipe(ready), 0);
    pid_t other = fork();
    if (other == 0 && jail_drop_capabilities(0) == 0 && close(ready[1]) == 0)
        pause();
    close(ready[1]);
    GIVES(read(ready[0], storage, 1), 0);
    char folder[32];
    (void)snprintf(folder, sizeof(folder), "/proc/%d", other);
    struct file_gofer_config config = scratch_config();
    config.mounts = &(struct gofer_mount){.destination = "/other", .source = folder};
    config.mount_count = 1;
    connect_to(config);
    struct landlock landlock;
    GIVES(landlock_begin(&landlock, false), 0);
    GIVES(look_up(1, "environ", FILE_FID), 0);
    GIVES(ASK(NINEP_X_DONATE, "44", FILE_FID, O_RDONLY), landlock.file_rights ? -EACCES : 0);
    kill(other, SIGKILL);
}
END_TEST

enum { SENTRY = 1, STUB = 2, STUB_PAGES = 0x10000000 };

/* As the stand-in would, it reads for the Gofer until that is gone. */
static void connect_with_stub_reader(int link)
{
    int questions[2];
    GIVES(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, questions), 0);
    if (fork() == 0) {
        close(questions[1]);
        struct stub_reader reader = {.questions = questions[0], .processes = link};
        while (recv(reader.questions, storage, 1, MSG_PEEK) > 0)
            stub_reader_answer(&reader);
        _exit(0);
    }
    struct file_gofer_config config = scratch_config();
    config.stubs_link = questions[1];
    connect_to(config);
    close(questions[1]);
}

/* Connects to a Gofer beside a jail whose one stub has touched the second of its pages. */
static void connect_beside_a_stub(void)
{
    int link[2], ready[2], parent = -1;
    GIVES(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, link), 0);
    GIVES(pipe(ready), 0);
    SCOPED_TEXT(error);
    pid_t sentry = sentry_jail_fork(&parent, &error);
    if (sentry == 0) {
        const char *step = NULL;
        sentry_jail_send_processes(link[1]);
        if (sentry_jail_enter(parent, &step) < 0)
            _exit(1);
        if (fork() == 0) {
            char *pages = mmap((void *)STUB_PAGES, 2UL * PAGE_BYTES, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
            pages[PAGE_BYTES] = 1;
        }
        close(ready[1]);
        pause();
    }
    ck_assert_int_gt(sentry, 0);
    close(link[1]);
    close(ready[1]);
    GIVES(read(ready[0], storage, 1), 0);
    connect_with_stub_reader(link[0]);
}

START_TEST(only_numbers_about_stubs_are_given)
{
    scratch_enter();
    connect_beside_a_stub();
    GIVES(ASK(NINEP_X_RESIDENCE, "4", STUB), 0);
    GIVES(reply.rest.length, sizeof(struct ninep_residence));
    GIVES(donated[0], -1);
    GIVES(ASK(NINEP_X_PRESENT, "484", STUB, STUB_PAGES, 2), 0);
    ck_assert(bytes_equal(reply.rest, bytes_make("\0\1", 2)));
    GIVES(donated[0], -1);
    const uint64_t end = STUB_PAGES + 2 * PAGE_BYTES, own[] = {end, end - PAGE_BYTES, end};
    GIVES(ASK(NINEP_X_OWN_PAGES, "488", STUB, STUB_PAGES, end), 0);
    ck_assert(bytes_equal(reply.rest, BYTES_OF(own)));
    GIVES(ASK(NINEP_X_OWN_PAGES, "488", STUB, end, STUB_PAGES), -EINVAL);
    GIVES(ASK(NINEP_X_OWN_PAGES, "488", STUB, STUB_PAGES, end + 1), -EINVAL);

    const int others[] = {0, SENTRY, STUB + 1, -1, gofer};
    for (size_t index = 0; index < ARRAY_LENGTH(others); index++) {
        GIVES(ASK(NINEP_X_RESIDENCE, "4", others[index]), -ESRCH);
        GIVES(ASK(NINEP_X_PRESENT, "484", others[index], STUB_PAGES, 1), -ESRCH);
        GIVES(ASK(NINEP_X_OWN_PAGES, "488", others[index], STUB_PAGES, end), -ESRCH);
    }
    GIVES(ASK(NINEP_X_PRESENT, "484", STUB, STUB_PAGES + 1, 1), -EINVAL);
    GIVES(ASK(NINEP_X_PRESENT, "484", STUB, STUB_PAGES, NINEP_PRESENT_PAGES + 1), -EINVAL);
    GIVES(ASK(NINEP_X_PRESENT, "484", STUB, -PAGE_BYTES, 2), 0);
    GIVES(read_u16(&reply), 0);
    GIVES(ASK(NINEP_X_RESIDENCE, "4s", STUB, "mem"), HUNG_UP);
}
END_TEST

START_TEST(stubs_are_unknown_without_a_procfs)
{
    scratch_enter();
    int link[2];
    GIVES(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, link), 0);
    close(link[1]);
    connect_with_stub_reader(link[0]);
    GIVES(ASK(NINEP_X_RESIDENCE, "4", STUB), -EOPNOTSUPP);
    GIVES(ASK(NINEP_X_PRESENT, "484", STUB, STUB_PAGES, 1), -EOPNOTSUPP);
}
END_TEST

START_TEST(mount_points_are_made_inside_the_root)
{
    scratch_enter();
    GIVES(symlink("/mnt/outside", "root/absolute"), 0);
    GIVES(symlink("../../outside", "root/relative"), 0);
    put_file("root/masked", "hidden");
    const struct gofer_mount mounts[] = {
        {.destination = "/absolute/one/", .source = "volume"},
        {.destination = "/relative/two", .source = "single"},
        {.destination = "/dev"},
        {.destination = "/dev/log", .source = "single"},
    };
    struct file_gofer_config config = scratch_config();
    config.mounts = mounts;
    config.mount_count = ARRAY_LENGTH(mounts);
    config.working_directory = "/home/user";
    config.masked_paths = (const char *[]){"/masked", "/missing", NULL};
    config.read_only_paths = (const char *[]){"/absolute/one", NULL};
    connect_to(config);
    ck_assert(S_ISDIR(stat_of("root/mnt/outside/one").st_mode));
    ck_assert(S_ISREG(stat_of("root/outside/two").st_mode));
    ck_assert(S_ISDIR(stat_of("root/home/user").st_mode));
    ck_assert(access("outside/one", F_OK) && access("outside/two", F_OK));
    GIVES(rmdir("root/dev"), 0);
    GIVES(look_up(EXPORT_ROOT, "masked", FILE_FID), 0);
    GIVES(ASK(NINEP_X_DONATE, "44", FILE_FID, O_RDONLY), -ENXIO);
    GIVES(make(1, "new", S_IFREG, 0, 0), -EROFS);
}
END_TEST

START_TEST(protected_paths_hold_for_the_exports_below_them)
{
    scratch_enter();
    put_file("volume/hidden", "hidden");
    const struct gofer_mount mounts[] = {
        {.destination = "/masked", .source = "volume"},
        {.destination = "/above/volume", .source = "volume"},
        {.destination = "/above/single", .source = "single"},
        {.destination = "/frozen/volume", .source = "volume"},
    };
    struct file_gofer_config config = scratch_config();
    config.mounts = mounts;
    config.mount_count = ARRAY_LENGTH(mounts);
    config.masked_paths = (const char *[]){"/masked", "/above", NULL};
    config.read_only_paths = (const char *[]){"/frozen", NULL};
    connect_to(config);
    GIVES(look_up(1, "hidden", FILE_FID), -ENOENT);
    GIVES(look_up(2, "hidden", FILE_FID), -ENOENT);
    GIVES(ASK(NINEP_X_DONATE, "44", 3, O_RDONLY), -ENXIO);
    GIVES(make(4, "new", S_IFREG, 0, 0), -EROFS);
    GIVES(look_up(4, "hidden", FILE_FID), 0);
}
END_TEST

START_TEST(a_pin_in_a_read_only_root_is_read_only)
{
    scratch_enter();
    GIVES(mkdir("root/pinned", 0755), 0);
    struct file_gofer_config config = scratch_config();
    config.pinned_paths = (const char *[]){"/pinned", NULL};
    config.read_only = true;
    connect_to(config);
    GIVES(look_up(EXPORT_ROOT, "pinned", FILE_FID), 0);
    GIVES(set_mode(FILE_FID, 0777), -EROFS);
}
END_TEST

START_TEST(a_failed_set_up_names_its_cause)
{
    scratch_enter();
    GIVES(rmdir("volume"), 0);
    GIVES(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, channels), 0);
    struct file_gofer_config config = scratch_config();
    config.channels = channels;
    config.channel_count = 1;
    const char *complaint = gofer_launch(config, &gofer);
    ck_assert_str_eq(complaint, "the file Gofer cannot open the source \"volume\" of the mount at "
                                "\"/volume\": No such file or directory");
}
END_TEST

/* Runs one of diod's clients against a Gofer of its own, and gives what it printed. */
static const char *run_diod_tool(const char *tool, const char *option, const char *path)
{
    struct sockaddr_un address = {AF_UNIX, "/mnt/socket"};
    unlink(address.sun_path);
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    GIVES(bind(listener, (struct sockaddr *)&address, sizeof(address)), 0);
    GIVES(listen(listener, 1), 0);
    GIVES(access(tool, X_OK), 0);
    pid_t client = fork();
    if (client == 0) {
        dup2(creat("printed", 0644), STDOUT_FILENO);
        dup2(creat("complaints", 0644), STDERR_FILENO);
        execl(tool, tool, "-s", address.sun_path, "-a", "1", option, path, NULL);
        _exit(1);
    }
    struct file_gofer_config config = scratch_config();
    config.channels = (int[]){accept(listener, NULL, NULL)};
    config.channel_count = 1;
    const char *complaint = gofer_launch(config, &gofer);
    ck_assert_str_eq(complaint, "");
    GIVES(waitpid(client, NULL, 0), client);
    return file_text("printed");
}

START_TEST(diod_clients_read_and_list)
{
    scratch_enter();
    GIVES(mkdir("volume/folder", 0755), 0);
    put_file("volume/folder/greeting", "hello");
    GIVES(symlink("/mnt/outside/secret", "volume/link"), 0);
    const char *printed = run_diod_tool("/usr/sbin/diodcat", "-m8192", "folder/greeting");
    ck_assert_str_eq(printed, "hello");
    printed = run_diod_tool("/usr/sbin/diodls", "-l", "folder");
    ck_assert_msg(strstr(printed, "-rw-r--r--") && strstr(printed, " greeting\n"), "%s", printed);
    printed = run_diod_tool("/usr/sbin/diodcat", "-m8192", "link");
    ck_assert_str_eq(printed, "");
    printed = run_diod_tool("/usr/sbin/diodcat", "-m8192", "../outside/secret");
    ck_assert_str_eq(printed, "");
}
END_TEST

UNIT_MAIN("gofer server", dots_and_slashes_stay_inside, symlinks_are_never_followed,
          a_folder_moved_out_leads_nowhere, a_rename_race_leads_nowhere,
          read_only_mounts_take_no_write, only_regular_files_are_donated,
          privileged_files_need_a_privileged_container,
          a_file_that_can_be_written_loses_what_the_container_could_not_give,
          the_quota_bounds_all_that_the_gofer_writes, a_rename_leaves_no_whiteout,
          a_malformed_message_ends_its_channel_and_touches_nothing, plain_requests_change_files,
          the_gofer_is_jailed, landlock_keeps_the_gofer_from_other_processes,
          only_numbers_about_stubs_are_given, stubs_are_unknown_without_a_procfs,
          mount_points_are_made_inside_the_root, protected_paths_hold_for_the_exports_below_them,
          a_pin_in_a_read_only_root_is_read_only, a_failed_set_up_names_its_cause,
          diod_clients_read_and_list)
