/* Framing: takes requests off a socket, and sends the replies and their descriptors. */
#include <stdlib.h>
#include <sys/socket.h>

#include "gofer/fs/gofer.h"
#include "gofer/fs/server.h"
#include "platform/base/log.h"

struct channel {
    struct server *server;
    int fd;
    size_t received;
    struct writer replies;
    uint8_t input[NINEP_MESSAGE_BYTES];
    uint8_t output[2 * NINEP_MESSAGE_BYTES];
};

static void refuse(struct request *request, int error)
{
    if (!request->refusal)
        request->refusal = error;
}

struct fid *request_fid(struct request *request)
{
    struct fid *fid = fids_get(&request->server->fids, read_u32(&request->body));
    if (fid)
        request->held[request->held_count++] = fid;
    else
        refuse(request, -EBADF);
    return fid;
}

struct name request_name(struct request *request)
{
    struct name name;
    refuse(request, name_parse(ninep_read_string(&request->body), &name));
    return name;
}

struct name request_name_or_none(struct request *request)
{
    struct name name = {""};
    struct bytes bytes = ninep_read_string(&request->body);
    if (bytes.length)
        refuse(request, name_parse(bytes, &name));
    return name;
}

struct name request_xattr_name(struct request *request)
{
    struct name name;
    if (!span_copy_string(SPAN_OF(name.text), ninep_read_string(&request->body)))
        refuse(request, -ERANGE);
    if (strncmp(name.text, RESERVED_ATTRIBUTES, strlen(RESERVED_ATTRIBUTES)) == 0)
        refuse(request, -EOPNOTSUPP);
    return name;
}

int request_parsed(struct request *request)
{
    request->malformed = !reader_finished(&request->body);
    return request->malformed ? -EPROTO : request->refusal;
}

void request_donate(struct request *request, int fd)
{
    request->donations[request->donation_count++] = fd;
}

static void close_donations(struct request *request)
{
    while (request->donation_count)
        host_close(request->donations[--request->donation_count]);
}

int channel_send(int fd, struct bytes rest, struct bytes descriptors)
{
    union {
        struct cmsghdr header;
        uint8_t bytes[CMSG_SPACE(NINEP_DONATIONS * sizeof(int))];
    } control = {.bytes = {0}};
    control.header = (struct cmsghdr){CMSG_LEN(descriptors.length), SOL_SOCKET, SCM_RIGHTS};
    span_copy(span_after(SPAN_OF(control), CMSG_LEN(0)), descriptors);

    size_t control_length = descriptors.length ? CMSG_SPACE(descriptors.length) : 0;
    while (rest.length) {
        struct iovec vector = {(void *)rest.data, rest.length};
        struct msghdr message = {.msg_iov = &vector,
                                 .msg_iovlen = 1,
                                 .msg_control = control_length ? &control : NULL,
                                 .msg_controllen = control_length};
        int sent = FILE_CALL(SYS_sendmsg, fd, &message, MSG_NOSIGNAL);
        if (sent == -EINTR)
            continue;
        rest = bytes_after(rest, (size_t)TRY(sent));
        control_length = 0;
    }
    return 0;
}

/* Sends the replies so far, with the last one's descriptors. */
static int flush(struct channel *channel, struct bytes descriptors)
{
    struct bytes replies = writer_bytes(&channel->replies);
    channel->replies.used = 0;
    return channel_send(channel->fd, replies, descriptors);
}

static int dispatch(struct request *request, uint8_t type)
{
    struct server *server = request->server;
    TRY(quota_admit(request, type));
    if (type >= NINEP_X_EVENTS && server->extended)
        return serve_extended(request, type);
    if (type == NINEP_NEGOTIATE || server->message_bytes)
        return serve_plain(request, type);
    request->malformed = true;
    return -EPROTO;
}

/* Fails only if the channel must end. */
static int serve_message(struct channel *channel, struct bytes message)
{
    struct request request = {.server = channel->server, .body = reader_make(message)};
    read_u32(&request.body);
    uint8_t type = read_u8(&request.body);
    uint16_t tag = read_u16(&request.body);
    struct span room = span_slice(SPAN_OF(channel->output), channel->replies.used,
                                  channel->server->message_bytes ?: (uint32_t)NINEP_MESSAGE_BYTES);
    request.reply = writer_make(room);
    ninep_begin(&request.reply, type + 1, tag);

    int result = dispatch(&request, type);
    while (request.held_count)
        fid_put(request.held[--request.held_count]);
    if (request.malformed) {
        log_debug("ending a channel: a malformed message of type %u", type);
        return -EPROTO;
    }
    if (result < 0 || request.reply.failed) {
        close_donations(&request);
        request.reply = writer_make(room);
        ninep_begin(&request.reply, NINEP_ERROR, tag);
        write_u32(&request.reply, result < 0 ? (uint32_t)-result : EMSGSIZE);
    }
    ninep_end(&request.reply, 0);
    write_reserve(&channel->replies, request.reply.used);
    if (!request.donation_count && writer_room(&channel->replies) >= NINEP_MESSAGE_BYTES)
        return 0;
    result = flush(channel, bytes_make(request.donations, request.donation_count * sizeof(int)));
    close_donations(&request);
    return result;
}

/* Serves every message that has wholly arrived, and keeps the start of the next. */
static int serve_received(struct channel *channel)
{
    struct bytes rest = bytes_make(channel->input, channel->received);
    for (uint32_t size; (size = ninep_claimed_size(rest)) != 0; rest = bytes_after(rest, size)) {
        if (size < NINEP_HEADER_BYTES || size > NINEP_MESSAGE_BYTES) {
            log_debug("ending a channel: a message claims %u bytes", size);
            return -EPROTO;
        }
        if (size > rest.length)
            break;
        TRY(serve_message(channel, bytes_slice(rest, 0, size)));
    }
    channel->received = span_copy(SPAN_OF(channel->input), rest);
    return flush(channel, (struct bytes){0});
}

/* There is no room for ancillary data, so the host discards any descriptor that a client sends. */
static int receive(struct channel *channel)
{
    struct span room = span_after(SPAN_OF(channel->input), channel->received);
    struct iovec vector = {room.data, room.length};
    struct msghdr message = {.msg_iov = &vector, .msg_iovlen = 1};
    int count = FILE_CALL(SYS_recvmsg, channel->fd, &message, 0);
    if (count == -EINTR)
        return 0;
    if (count <= 0 || (message.msg_flags & MSG_TRUNC))
        return -EPIPE;
    channel->received += (size_t)count;
    return 0;
}

void channel_serve(struct server *server, int fd)
{
    struct channel *channel = calloc(1, sizeof(*channel));
    if (channel) {
        channel->server = server;
        channel->fd = fd;
        channel->replies = writer_make(SPAN_OF(channel->output));
        while (receive(channel) == 0 && serve_received(channel) == 0)
            continue;
    }
    free(channel);
    host_close(fd);
}
