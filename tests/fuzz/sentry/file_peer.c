/* A file Gofer over a few names in memory. It checks nothing, so it is a poor host even when
 * honest. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "abi/wire/ninep.h"
#include "sentry/fs/gofer/gofer.h"
#include "sentry/fs/overlay/overlay.h"
#include "tests/fuzz/sentry/machine.h"
#include "tests/fuzz/sentry/peers.h"
#include "tests/fuzz/sentry/simulation.h"

enum {
    CHANNELS = 2,
    CHANNELS_MAX = 3 * NINEP_CHANNELS,
    PROGRAM = 13,
    NAMES = 32,
    NAME_BYTES = 16,
    FIDS = 256,
    DESCRIPTOR_LIMIT = 64,
    OVERLAY_BYTES = 1 << 20
};

/* A file is known by the index of the name that made it, which is also its inode number and watch.
 */
struct name {
    uint8_t directory, file;
    char text[NAME_BYTES];
    uint32_t mode;
};

static const struct name first_names[] = {
    {0, 0, "", 0},
    {0, 1, "", S_IFDIR | 0777},
    {1, 2, "d", S_IFDIR | 0755},
    {1, 3, "f", S_IFREG | 0755},
    {1, 4, "l", S_IFLNK | 0777},
    {1, 5, "p", S_IFIFO | 0666},
    {1, 6, "s", S_IFSOCK | 0666},
    {2, 7, "a", S_IFREG | 0644},
    {2, 8, "b", S_IFREG | 0644},
    {2, 9, "c", S_IFREG | 0644},
    {2, 10, "e", S_IFDIR | 0755},
    {2, 3, "g", 0},
    {2, 12, "h", S_IFREG | 0644},
    {1, PROGRAM, "program", S_IFREG | 0755},
};

static struct server {
    int channels[CHANNELS_MAX];
    size_t channel_count;
    int events[2];
    struct name names[NAMES];
    uint8_t name_count;
    uint8_t fids[FIDS];
} server;

struct answer {
    struct reader request;
    struct writer replies;
    int donations[NINEP_DONATIONS];
    size_t donation_count;
};

static uint8_t *read_fid(struct answer *answer)
{
    return &server.fids[read_u32(&answer->request) % FIDS];
}

static struct name *find_name(uint8_t directory, struct bytes text)
{
    for (struct name *name = server.names; name < &server.names[server.name_count]; name++) {
        if (name->directory == directory && bytes_equal_string(text, name->text))
            return name;
    }
    return NULL;
}

static struct name *read_name(struct answer *answer, uint8_t directory)
{
    return find_name(directory, ninep_read_string(&answer->request));
}

/* Gives its file, which is a new one if `file` is zero. */
static int add_name(uint8_t directory, struct bytes text, uint8_t file)
{
    if (server.name_count == NAMES)
        return -ENOSPC;
    struct name *name = &server.names[server.name_count];
    *name =
        (struct name){.directory = text.length ? directory : 0, .file = file ?: server.name_count};
    span_copy_string(SPAN_OF(name->text), text);
    server.name_count++;
    return name->file;
}

static void donate(struct answer *answer, int fd)
{
    if (answer->donation_count < NINEP_DONATIONS)
        answer->donations[answer->donation_count++] = fd;
    else
        close(fd);
}

static void donate_file(struct answer *answer, uint8_t file)
{
    if (S_ISREG(server.names[file].mode))
        donate(answer, peer_make_file(file == PROGRAM ? machine_program()
                                                      : bytes_of_string("#!/program\n")));
}

static int write_stat(struct answer *answer, uint8_t file)
{
    struct ninep_stat stat = {
        .inode = file, .mode = server.names[file].mode, .size = PEER_FILE_BYTES};
    for (size_t index = 0; index < server.name_count; index++)
        stat.links += server.names[index].file == file;
    write_bytes(&answer->replies, BYTES_OF(stat));
    return 0;
}

static void write_node(struct answer *answer, uint8_t file, bool watched)
{
    uint32_t mode = server.names[file].mode;
    write_stat(answer, file);
    write_u32(&answer->replies, watched || S_ISDIR(mode) ? file : 0);
    ninep_write_string(&answer->replies, bytes_of_string(S_ISLNK(mode) ? "d/e" : ""));
}

static int look_up(struct answer *answer, uint8_t file, bool described)
{
    uint32_t new_fid = read_u32(&answer->request);
    struct bytes text = ninep_read_string(&answer->request);
    const struct name *name = text.length ? find_name(file, text) : &server.names[file];
    if (!name)
        return -ENOENT;
    if (new_fid != NINEP_NO_FID)
        server.fids[new_fid % FIDS] = name->file;
    uint32_t flags = described ? read_u32(&answer->request) : 0;
    if (described)
        write_node(answer, name->file, flags & NINEP_LOOKUP_WATCH);
    if (flags & NINEP_LOOKUP_OPEN)
        donate_file(answer, name->file);
    return name->file;
}

static int make(struct answer *answer, uint8_t directory)
{
    uint8_t *new_fid = read_fid(answer);
    uint8_t file = (uint8_t)TRY(add_name(directory, ninep_read_string(&answer->request), 0));
    *new_fid = file;
    server.names[file].mode = read_u32(&answer->request);
    write_node(answer, file, false);
    donate_file(answer, file);
    if (read_u32(&answer->request) & NINEP_MAKE_READER)
        donate_file(answer, file);
    return write_stat(answer, directory);
}

static int link_name(struct answer *answer, uint8_t directory)
{
    uint8_t file = *read_fid(answer);
    TRY(add_name(directory, ninep_read_string(&answer->request), file));
    write_stat(answer, file);
    return write_stat(answer, directory);
}

static int unlink_name(struct answer *answer, uint8_t directory)
{
    struct name *name = read_name(answer, directory);
    if (!name)
        return -ENOENT;
    name->directory = 0;
    read_u32(&answer->request);
    if (answer->request.rest.length)
        write_stat(answer, name->file);
    return write_stat(answer, directory);
}

static int rename_name(struct answer *answer, uint8_t from)
{
    struct name *name = read_name(answer, from);
    uint8_t to = *read_fid(answer);
    struct bytes text = ninep_read_string(&answer->request);
    struct name *replaced = find_name(to, text);
    if (!name)
        return -ENOENT;
    if (replaced)
        replaced->directory = 0;
    name->directory = to;
    span_copy_string(SPAN_OF(name->text), text);
    write_stat(answer, from);
    return write_stat(answer, to);
}

static int list_names(struct answer *answer, uint8_t directory)
{
    struct writer *replies = &answer->replies;
    write_u8(replies, true);
    write_u64(replies, 0);
    struct writer count = writer_make(write_reserve(replies, sizeof(uint32_t)));
    uint32_t listed = 0;
    for (struct name *name = server.names; name < &server.names[server.name_count]; name++) {
        if (name->directory != directory)
            continue;
        uint32_t mode = server.names[name->file].mode;
        write_u64(replies, name->file);
        write_u8(replies, IFTODT(mode));
        ninep_write_string(replies, bytes_of_string(name->text));
        write_u8(replies, !S_ISDIR(mode));
        if (!S_ISDIR(mode))
            write_node(answer, name->file, false);
        listed++;
    }
    write_u32(&count, listed);
    return 0;
}

static int open_readers(struct answer *answer, uint8_t directory)
{
    while (answer->request.rest.length && !answer->request.failed) {
        int file = look_up(answer, directory, false);
        read_bytes(&answer->request, 2 * sizeof(uint64_t));
        write_u8(&answer->replies, file > 0);
        if (file > 0) {
            write_stat(answer, (uint8_t)file);
            donate_file(answer, (uint8_t)file);
        }
    }
    return 0;
}

static int answer_about_file(struct answer *answer, uint8_t type, uint8_t *fid)
{
    static const char attribute[] = "user.a";
    switch (type) {
    case NINEP_ATTACH:
        return *fid = 1;
    case NINEP_X_LOOKUP:
    case NINEP_X_REFIND:
        return look_up(answer, *fid, type == NINEP_X_LOOKUP);
    case NINEP_X_DONATE:
        donate_file(answer, *fid);
        return write_stat(answer, *fid);
    case NINEP_X_SETATTR:
        return write_stat(answer, *fid);
    case NINEP_X_MAKE:
        return make(answer, *fid);
    case NINEP_X_LINK:
        return link_name(answer, *fid);
    case NINEP_X_UNLINK:
        return unlink_name(answer, *fid);
    case NINEP_X_RENAME:
        return rename_name(answer, *fid);
    case NINEP_X_LIST:
        return list_names(answer, *fid);
    case NINEP_X_READERS:
        return open_readers(answer, *fid);
    case NINEP_X_GETXATTR:
        if (ninep_read_string(&answer->request).length > strlen(attribute))
            return -ENODATA;
        write_u32(&answer->replies, sizeof(attribute));
        write_bytes(&answer->replies, BYTES_OF(attribute));
        return 0;
    default:
        span_zero(write_reserve(&answer->replies, sizeof(struct ninep_statfs)));
        return 0;
    }
}

static int answer_request(struct answer *answer, uint8_t type)
{
    if (type == NINEP_NEGOTIATE) {
        write_bytes(&answer->replies, answer->request.rest);
    } else if (type == NINEP_X_EVENTS) {
        donate(answer, dup(server.events[0]));
    } else if (type == NINEP_X_ALLOWANCE) {
        write_u64(&answer->replies, read_u64(&answer->request) + NINEP_QUOTA_BLOCK);
    } else if (type == NINEP_X_MEMORY) {
        int fd = memfd_create("memory", MFD_ALLOW_SEALING);
        donate(answer, dup(fd));
        donate(answer, fd);
    } else {
        return answer_about_file(answer, type, read_fid(answer));
    }
    return 0;
}

static void serve_channel(int channel)
{
    static uint8_t requests[NINEP_MESSAGE_BYTES], replies[NINEP_MESSAGE_BYTES];
    ssize_t length = recv(channel, requests, sizeof(requests), MSG_DONTWAIT);
    if (length <= 0)
        return;
    struct answer answer = {.replies = writer_make(SPAN_OF(replies))};
    for (struct reader all = reader_make(bytes_make(requests, (size_t)length)); all.rest.length;) {
        answer.request = reader_make(read_bytes(&all, read_u32(&all) - sizeof(uint32_t)));
        uint8_t type = read_u8(&answer.request);
        uint16_t tag = read_u16(&answer.request);
        CHECK(!answer.request.failed);
        size_t start = ninep_begin(&answer.replies, type + 1, tag);
        int result = answer_request(&answer, type);
        if (result < 0) {
            answer.replies.used = start;
            ninep_begin(&answer.replies, NINEP_ERROR, tag);
            write_u32(&answer.replies, (uint32_t)-result);
        }
        ninep_end(&answer.replies, start);
        peer_distort(&answer.replies, start);
    }
    peer_send(channel, writer_bytes(&answer.replies), answer.donations, answer.donation_count);
}

static void serve(void)
{
    for (size_t index = 0; index < server.channel_count; index++)
        serve_channel(server.channels[index]);
}

bool file_peer_start(int *channels, size_t count)
{
    if (server.channel_count + count > CHANNELS_MAX)
        return false;
    if (!server.channel_count) {
        server = (struct server){.name_count = ARRAY_LENGTH(first_names)};
        span_copy(SPAN_OF(server.names), BYTES_OF(first_names));
        CHECK(pipe2(server.events, O_NONBLOCK) == 0);
    }
    for (size_t index = 0; index < count; index++) {
        int ends[2];
        CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) == 0);
        channels[index] = ends[0];
        server.channels[server.channel_count++] = ends[1];
    }
    simulation_set_peer(serve);
    return true;
}

static int connect_files(struct machine *machine)
{
    int channels[CHANNELS];
    file_peer_start(channels, CHANNELS);
    struct gofer_options options = {
        .channels = channels, .channel_count = CHANNELS, .descriptor_limit = DESCRIPTOR_LIMIT};
    struct vfs *vfs = &machine->vfs;
    TRY(gofer_connect(&options, &vfs->gofer));
    struct filesystem *made = NULL;
    TRY(gofer_filesystem_create(vfs->gofer, vfs, 0, &made));
    TRY(machine_mount(machine, "/root", made));
    TRY(gofer_filesystem_create(vfs->gofer, vfs, 1, &made));
    TRY(machine_mount(machine, "/volume", made));
    OWNED(filesystem) lower = NULL;
    TRY(gofer_filesystem_create(vfs->gofer, vfs, 0, &lower));
    TRY(overlay_create(lower, OVERLAY_BYTES, &made));
    return machine_mount(machine, "/overlay", made);
}

/* The message stands for what inotify reports. */
static void tell(struct bytes message, bool with_descriptor)
{
    (void)with_descriptor;
    CHECK(write(server.events[1], message.data, message.length) >= 0 || errno == EAGAIN);
}

static void disconnect(void)
{
    if (server.channel_count) {
        close(server.events[0]);
        close(server.events[1]);
    }
    while (server.channel_count)
        close(server.channels[--server.channel_count]);
}

const struct surroundings file_peer = {connect_files, tell, disconnect};
