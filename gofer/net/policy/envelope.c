#include "gofer/net/policy/envelope.h"

#include <errno.h>
#include <sys/socket.h>

#include "platform/base/heap.h"
#include "platform/base/syscall.h"
#include "platform/host/io.h"

union rights {
    struct cmsghdr header;
    uint8_t room[CMSG_SPACE(ENVELOPE_DESCRIPTORS_MAX * sizeof(int))];
};

int envelope_send(int link, const struct envelope_head *head, struct bytes body,
                  const int *descriptors, int flags)
{
    if (body.length > ENVELOPE_BODY_MAX)
        return -EMSGSIZE;
    struct iovec vectors[] = {{(void *)head, sizeof(*head)}, {(void *)body.data, body.length}};
    struct msghdr message = {.msg_iov = vectors, .msg_iovlen = ARRAY_LENGTH(vectors)};
    size_t count = 0;
    while (descriptors && count < ENVELOPE_DESCRIPTORS_MAX && descriptors[count] >= 0)
        count++;
    struct bytes numbers = bytes_make(descriptors, count * sizeof(int));
    union rights rights = {.header = {.cmsg_len = CMSG_LEN(numbers.length),
                                      .cmsg_level = SOL_SOCKET,
                                      .cmsg_type = SCM_RIGHTS}};
    if (count) {
        span_copy(span_after(SPAN_OF(rights), CMSG_LEN(0)), numbers);
        message.msg_control = &rights;
        message.msg_controllen = CMSG_SPACE(numbers.length);
    }
    int64_t result = 0;
    do
        result = HOST_SYSCALL(SYS_sendmsg, link, &message, flags | MSG_NOSIGNAL);
    while (result == -EINTR);
    return result < 0 ? (int)result : 0;
}

int envelope_receive(int link, struct envelope *envelope, int flags)
{
    struct iovec vectors[] = {{&envelope->head, sizeof(envelope->head)},
                              {envelope->body, ENVELOPE_BODY_MAX}};
    union rights rights = {0};
    struct msghdr message = {.msg_iov = vectors,
                             .msg_iovlen = ARRAY_LENGTH(vectors),
                             .msg_control = &rights,
                             .msg_controllen = CMSG_LEN(sizeof(envelope->descriptors))};
    int64_t length = 0;
    do
        length = HOST_SYSCALL(SYS_recvmsg, link, &message, flags | MSG_CMSG_CLOEXEC);
    while (length == -EINTR);
    TRY((int)length);
    if (message.msg_controllen && rights.header.cmsg_type == SCM_RIGHTS)
        span_copy(SPAN_OF(envelope->descriptors),
                  bytes_after(bytes_up_to(BYTES_OF(rights), rights.header.cmsg_len), CMSG_LEN(0)));
    if ((size_t)length < sizeof(envelope->head))
        return -ECONNRESET;
    envelope->length = length - sizeof(envelope->head);
    envelope->body[envelope->length] = '\0';
    return 0;
}

int envelope_take(struct envelope *envelope, size_t index)
{
    int fd = envelope->descriptors[index];
    envelope->descriptors[index] = -1;
    return fd;
}

void envelope_clear(struct envelope *envelope)
{
    for (size_t index = 0; index < ENVELOPE_DESCRIPTORS_MAX; index++) {
        if (envelope->descriptors[index] >= 0)
            host_close(envelope_take(envelope, index));
    }
    explicit_bzero(envelope->body, envelope->length);
}

/* The token's worth of the first descriptor, or NULL. */
static uint8_t *read_file(const struct envelope *envelope, size_t limit)
{
    uint64_t size = envelope->head.token;
    AUTO_FREE uint8_t *content = size <= limit ? NEW_ARRAY(uint8_t, size + 1) : NULL;
    if (!content ||
        host_read(envelope->descriptors[0], span_make(content, size), 0, 0) != (int64_t)size)
        return NULL;
    return MOVE(content);
}

struct policy *envelope_read_policy(const struct envelope *envelope)
{
    AUTO_FREE uint8_t *encoded =
        envelope->head.kind == ENVELOPE_POLICY ? read_file(envelope, POLICY_BYTES_MAX) : NULL;
    return encoded ? policy_decode(bytes_make(encoded, envelope->head.token)) : NULL;
}

void envelope_take_names(const struct envelope *envelope, struct resolved *resolved)
{
    AUTO_FREE uint8_t *encoded = read_file(envelope, RESOLVED_BYTES_MAX);
    if (!encoded)
        return;
    resolved_decode(resolved, bytes_make(encoded, envelope->head.token));
    envelope_confirm(envelope);
}

void envelope_confirm(const struct envelope *envelope)
{
    struct iovec vector = {(void *)"", 1};
    struct msghdr message = {.msg_iov = &vector, .msg_iovlen = 1};
    if (envelope->descriptors[1] >= 0)
        HOST_SYSCALL(SYS_sendmsg, envelope->descriptors[1], &message, MSG_NOSIGNAL | MSG_DONTWAIT);
}
