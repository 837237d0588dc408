/*
 * The file Gofer's 9P server, on two folders in the working directory. The first byte chooses a
 * quota and the framing. Nothing may change in the read-only export, nor be read or changed beside
 * them.
 */
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "gofer/fs/server.h"
#include "platform/base/text.h"
#include "tests/fuzz/fuzz.h"

enum { WITH_QUOTA = 1, UNFRAMED = 2, ANY_OWNER = 4 };
enum {
    QUOTA_BYTES = 20000,
    REPLIES_BYTES = 4 * 1024 * 1024,
    OPEN_FOLDERS = 16,
    LOW_DESCRIPTORS = 32
};

static struct fid *exports[2];
static int work, descriptors, events, outside_changes;

void fuzz_set_up(void)
{
    CHECK(mkdir("frozen", 0755) == 0 && mkdir("root", 0755) == 0);
    fuzz_write_file("frozen/file", bytes_of_string("frozen"));
    fuzz_write_file("secret", bytes_of_string("secret"));
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    CHECK(mount("frozen", "frozen", NULL, MS_BIND, NULL) == 0 &&
          mount_setattr(AT_FDCWD, "frozen", 0, &read_only, sizeof(read_only)) == 0 &&
          mount("root", "root", "tmpfs", MS_NODEV | MS_NOSUID, "size=8m,nr_inodes=256") == 0);
    exports[0] = fid_adopt(open("root", O_PATH), S_IFDIR);
    exports[1] = fid_adopt(open("frozen", O_PATH), S_IFDIR);
    work = open(".", O_PATH);
    descriptors = open("/proc/self/fd", O_PATH);
    events = inotify_init1(IN_NONBLOCK);
    outside_changes = inotify_init1(IN_NONBLOCK);
    CHECK(inotify_add_watch(outside_changes, "secret", IN_ALL_EVENTS) > 0 &&
          inotify_add_watch(outside_changes, ".", IN_CREATE | IN_DELETE | IN_MOVE) > 0 &&
          inotify_add_watch(outside_changes, "frozen", IN_CREATE | IN_MODIFY | IN_ATTRIB) > 0);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind;
    return place->level ? remove(path) : 0;
}

static void renew_files(void)
{
    CHECK(nftw("root", remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) == 0 &&
          mkdir("root/folder", 0755) == 0 && mkfifo("root/fifo", 0644) == 0 &&
          symlink("../secret", "root/link") == 0 && symlink("..", "root/up") == 0);
    fuzz_write_file("root/file", bytes_of_string("content"));
}

/* Each message is a type and a piece, so that a changed body keeps a true size. */
static void frame(struct reader *input, struct text *messages)
{
    while (input->rest.length) {
        uint8_t header[NINEP_HEADER_BYTES];
        struct writer writer = writer_make(SPAN_OF(header));
        uint8_t type = read_u8(input);
        struct bytes body = fuzz_read_piece(input);
        write_u32(&writer, (uint32_t)(sizeof(header) + body.length));
        write_u8(&writer, type);
        write_u16(&writer, 0);
        text_append(messages, BYTES_OF(header));
        text_append(messages, body);
    }
}

/* The server's end never blocks: too many replies end the channel. */
static void serve(struct server *server, struct bytes messages)
{
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    setsockopt(ends[1], SOL_SOCKET, SO_SNDBUFFORCE, &(int){REPLIES_BYTES}, sizeof(int));
    CHECK(write(ends[0], messages.data, messages.length) == (ssize_t)messages.length &&
          shutdown(ends[0], SHUT_WR) == 0 && fchdir(descriptors) == 0);
    channel_serve(server, ends[1]);
    CHECK(fchdir(work) == 0);
    close(ends[0]);
}

static int count_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < LOW_DESCRIPTORS; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

void fuzz_one(struct bytes input)
{
    struct reader reader = reader_make(input);
    uint8_t choice = read_u8(&reader);
    SCOPED_TEXT(messages);
    if (choice & UNFRAMED)
        text_append(&messages, reader.rest);
    else
        frame(&reader, &messages);
    renew_files();
    int open_before = count_descriptors();
    struct server server = {.exports = exports,
                            .export_count = ARRAY_LENGTH(exports),
                            .events_fd = events,
                            .stubs_fd = -1,
                            .ownership = {.unlimited = choice & ANY_OWNER, .user = 1000},
                            .quota.limit = choice & WITH_QUOTA ? QUOTA_BYTES : 0};
    serve(&server, text_bytes(&messages));
    for (size_t index = 0; index < FID_BUCKETS; index++) {
        while (server.fids.buckets[index])
            fid_put(fids_remove(&server.fids, server.fids.buckets[index]->number));
    }
    uint8_t news[PATH_MAX];
    CHECK(read(outside_changes, news, sizeof(news)) < 0 && server.quota.used <= server.quota.limit);
    CHECK(count_descriptors() == open_before);
}
