#include "platform/host/control.h"

#include <errno.h>
#include <sys/socket.h>

#include "platform/base/heap.h"
#include "platform/base/syscall.h"
#include "platform/host/io.h"

void control_add_u8(struct text *body, uint8_t value)
{
    text_append(body, BYTES_OF(value));
}

void control_add_u32(struct text *body, uint32_t value)
{
    text_append(body, BYTES_OF(value));
}

void control_add_u64(struct text *body, uint64_t value)
{
    text_append(body, BYTES_OF(value));
}

void control_add_string(struct text *body, const char *string)
{
    size_t size = strlen(string) + 1;
    control_add_u32(body, size);
    text_append(body, bytes_make(string, size));
}

void control_frame(struct text *message, enum control_type type, struct bytes body)
{
    struct control_header header = {body.length, CONTROL_VERSION, type};
    text_append(message, BYTES_OF(header));
    text_append(message, body);
}

const char *control_read_string(struct reader *reader)
{
    struct bytes string = read_bytes(reader, read_u32(reader));
    if (bytes_find(string, 0) + 1 == string.length)
        return (const char *)string.data;
    reader->failed = true;
    return "";
}

uint32_t control_read_count(struct reader *reader)
{
    uint32_t count = read_u32(reader);
    if (count <= reader->rest.length / sizeof(uint32_t))
        return count;
    reader->failed = true;
    return 0;
}

static void keep_descriptors(struct control_message *message, const struct cmsghdr *rights)
{
    struct reader numbers =
        reader_make(bytes_make(CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0)));
    while (numbers.rest.length >= sizeof(int)) {
        int fd = (int)read_u32(&numbers);
        if (message->descriptor_count < CONTROL_DESCRIPTORS_MAX)
            message->descriptors[message->descriptor_count++] = fd;
        else
            host_close(fd);
    }
}

static int receive_some(int connection, struct control_message *message, struct span to, int flags)
{
    _Alignas(struct cmsghdr) uint8_t ancillary[CMSG_SPACE(sizeof(message->descriptors))] = {0};
    struct iovec vector = {to.data, to.length};
    struct msghdr envelope = {.msg_iov = &vector,
                              .msg_iovlen = 1,
                              .msg_control = ancillary,
                              .msg_controllen = sizeof(ancillary)};
    int64_t length = HOST_SYSCALL(SYS_recvmsg, connection, &envelope, flags | MSG_CMSG_CLOEXEC);
    if (length == -EINTR)
        return 0;
    if (TRY((int)length) == 0)
        return -ECONNRESET;
    const struct cmsghdr *first = CMSG_FIRSTHDR(&envelope);
    if (first && first->cmsg_level == SOL_SOCKET && first->cmsg_type == SCM_RIGHTS)
        keep_descriptors(message, first);
    message->received += length;
    return envelope.msg_flags & MSG_CTRUNC ? -EMFILE : 0;
}

int control_receive(int connection, struct control_message *message, size_t limit, int flags)
{
    struct span header = SPAN_OF(message->header);
    while (message->received < header.length)
        TRY(receive_some(connection, message, span_after(header, message->received), flags));
    if (message->header.body_size > limit)
        return -EPROTO;
    if (!message->body)
        message->body = NEW_ARRAY(uint8_t, message->header.body_size);
    if (!message->body)
        return -ENOMEM;
    struct span body = span_make(message->body, message->header.body_size);
    while (message->received < header.length + body.length)
        TRY(receive_some(connection, message, span_after(body, message->received - header.length),
                         flags));
    return 0;
}

void control_message_clear(struct control_message *message)
{
    for (size_t index = 0; index < message->descriptor_count; index++) {
        if (message->descriptors[index] >= 0)
            host_close(message->descriptors[index]);
    }
    heap_free(message->body);
    *message = (struct control_message){0};
}
