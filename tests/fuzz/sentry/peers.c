#include "tests/fuzz/sentry/peers.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "abi/wire/control.h"

enum { LIE_BYTES = 256 };

static struct {
    uint64_t replies_left; /* zero for no lie */
    uint64_t offset;
    uint8_t bytes[LIE_BYTES];
    size_t length;
} lie;

void peer_plan_lie(uint64_t spared, uint64_t offset, struct bytes replacement)
{
    lie.replies_left = spared + 1;
    lie.offset = offset;
    lie.length = span_copy(SPAN_OF(lie.bytes), replacement);
}

void peer_distort(struct writer *replies, size_t start)
{
    if (!lie.replies_left || --lie.replies_left || lie.offset > replies->used - start)
        return;
    size_t length = replies->used;
    replies->used = start + lie.offset;
    write_bytes(replies, bytes_make(lie.bytes, lie.length));
    if (lie.length)
        replies->used = MAX(replies->used, length);
}

void peer_send(int socket, struct bytes message, const int *descriptors, size_t count)
{
    union {
        struct cmsghdr header;
        uint8_t bytes[CMSG_SPACE(CONTROL_DESCRIPTORS_MAX * sizeof(int))];
    } control = {.bytes = {0}};
    size_t size = count * sizeof(int);
    control.header = (struct cmsghdr){CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS};
    span_copy(span_after(SPAN_OF(control), CMSG_LEN(0)), bytes_make(descriptors, size));
    struct iovec vector = {(void *)message.data, message.length};
    struct msghdr envelope = {NULL, 0, &vector, 1, &control, count ? CMSG_SPACE(size) : 0, 0};
    sendmsg(socket, &envelope, MSG_DONTWAIT);
    for (size_t index = 0; index < count; index++)
        close(descriptors[index]);
}

int peer_make_stream(int *other_end)
{
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    peer_send(ends[1], bytes_of_string("a line from outside\n"), NULL, 0);
    *other_end = ends[1];
    return ends[0];
}

int peer_make_file(struct bytes content)
{
    int fd = memfd_create("file", MFD_ALLOW_SEALING);
    CHECK(ftruncate(fd, PEER_FILE_BYTES) == 0 && pwrite(fd, content.data, content.length, 0) >= 0);
    CHECK(fcntl(fd, F_ADD_SEALS, F_SEAL_GROW) == 0);
    return fd;
}
