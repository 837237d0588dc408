#include "runsc-shim/connection.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>

#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"

void descriptors_add(struct descriptors *descriptors, int fd)
{
    CHECK(descriptors->count < CONTROL_DESCRIPTORS_MAX);
    descriptors->numbers[descriptors->count++] = fd;
}

void socket_limit_patience(int socket, int seconds)
{
    const struct timeval patience = {seconds, 0};
    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
    setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
}

/* An address is too short for many paths, so it goes by way of a descriptor. */
static struct sockaddr_un address_below(int fd, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    (void)snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d%s%s", fd,
                   name[0] ? "/" : "", name);
    return address;
}

int socket_listen(int directory, const char *name)
{
    struct sockaddr_un address = address_below(directory, name);
    SCOPED_FD listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        listen(listener, SOMAXCONN) < 0)
        return fail_errno("cannot make the %s socket", name);
    return take_fd(&listener);
}

int socket_connect(int directory, const char *path)
{
    SCOPED_FD node = openat(directory, path, O_PATH | O_CLOEXEC);
    if (node < 0)
        return -errno;
    SCOPED_FD connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connection < 0)
        return -errno;
    socket_limit_patience(connection, PATIENCE_SECONDS);
    struct sockaddr_un address = address_below(node, "");
    if (connect(connection, (struct sockaddr *)&address, sizeof(address)) < 0)
        return -errno;
    return take_fd(&connection);
}

int connection_pair(int ends[2])
{
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno("cannot make a socket pair");
    socket_limit_patience(ends[0], PATIENCE_SECONDS);
    return 0;
}

int socket_send(int socket, struct bytes bytes, const struct descriptors *descriptors)
{
    _Alignas(struct cmsghdr) uint8_t ancillary[CMSG_SPACE(sizeof(descriptors->numbers))];
    struct iovec vector;
    struct msghdr envelope = {.msg_iov = &vector, .msg_iovlen = 1};
    if (descriptors && descriptors->count) {
        struct bytes numbers = bytes_make(descriptors->numbers, descriptors->count * sizeof(int));
        envelope.msg_control = ancillary;
        envelope.msg_controllen = CMSG_SPACE(numbers.length);
        struct cmsghdr *rights = CMSG_FIRSTHDR(&envelope);
        *rights = (struct cmsghdr){.cmsg_len = CMSG_LEN(numbers.length),
                                   .cmsg_level = SOL_SOCKET,
                                   .cmsg_type = SCM_RIGHTS};
        span_copy(span_make(CMSG_DATA(rights), numbers.length), numbers);
    }
    while (bytes.length) {
        vector = (struct iovec){(void *)bytes.data, bytes.length};
        ssize_t sent = sendmsg(socket, &envelope, MSG_NOSIGNAL);
        if (sent < 0 && errno == EINTR)
            continue;
        if (sent < 0)
            return -errno;
        bytes = bytes_after(bytes, sent);
        envelope.msg_controllen = 0;
    }
    return 0;
}

int connection_send(int connection, enum control_type type, struct bytes body,
                    const struct descriptors *descriptors)
{
    if (body.length > CONTROL_BODY_MAX)
        return -E2BIG;
    SCOPED_TEXT(message);
    control_frame(&message, type, body);
    return message.failed ? -ENOMEM : socket_send(connection, text_bytes(&message), descriptors);
}

static long patience_of(int socket)
{
    struct timeval patience = {0};
    getsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &patience, &(socklen_t){sizeof(patience)});
    return patience.tv_sec;
}

int connection_receive(int connection, struct control_message *message)
{
    int received = control_receive(connection, message, CONTROL_REPLY_MAX, 0);
    if (received == -ECONNRESET)
        return fail("container not running: the sandbox ended before it answered");
    if (received == -EAGAIN)
        return fail("the sandbox did not answer within %ld seconds", patience_of(connection));
    return received < 0 ? fail_with(-received, "cannot read the sandbox's answer") : 0;
}

int connection_read_reply(const struct control_message *reply, struct reader *result)
{
    *result = control_body(reply);
    uint32_t error = read_u32(result);
    const char *text = error ? control_read_string(result) : "";
    if (reply->header.type != CONTROL_REPLY || result->failed || (error && !text[0]))
        return fail("the sandbox's answer is malformed");
    return error ? fail("%s", text) : 0;
}

int connection_await(int connection, struct control_message *reply, struct reader *result)
{
    TRY(connection_receive(connection, reply));
    return connection_read_reply(reply, result);
}

int connection_await_exit(int connection)
{
    SCOPED_MESSAGE(message);
    if (control_receive(connection, &message, sizeof(uint32_t), 0) < 0)
        return -1;
    struct reader body = control_body(&message);
    uint16_t status = (uint16_t)read_u32(&body);
    return message.header.type == CONTROL_EXITED && !body.failed ? status : -1;
}

int connection_request(int connection, enum control_type type, const struct text *body,
                       const struct descriptors *descriptors)
{
    if (body->failed)
        return fail("out of memory");
    int sent = connection_send(connection, type, text_bytes(body), descriptors);
    /* A sandbox that has ended may have said why first. */
    if (sent < 0 && sent != -EPIPE && sent != -ECONNRESET)
        return fail_with(-sent, "cannot send to the sandbox");
    SCOPED_MESSAGE(reply);
    struct reader result;
    return connection_await(connection, &reply, &result);
}
