/* The Gofer's end of the link. It never waits for the Sentry, which could keep it from its guard.
 */
#include <fcntl.h>
#include <unistd.h>

#include "gofer/net/broker.h"
#include "platform/base/log.h"

/* With this much unsent, no request is taken and what may be dropped is. */
enum { UNSENT_MAX = 1024 * 1024 };

struct unsent {
    struct list_link link;
    struct network_message message;
    int fd;
    size_t length;
    uint8_t payload[];
};

static _Noreturn void finish(struct broker *broker, const char *fault)
{
    if (fault)
        log_debug("%s", fault);
    TREE_FOR_EACH (struct held, held, &broker->sockets, link)
        held_destroy(held, false);
    _exit(fault != NULL);
}

/* Gives false if it must be tried again. What a Sentry that has gone would have got is dropped. */
static bool transmit(struct broker *broker, const struct network_message *message,
                     struct bytes payload, int fd)
{
    struct iovec parts[] = {{(void *)message, sizeof(*message)},
                            {(void *)payload.data, payload.length}};
    struct {
        size_t length;
        int level, type, fd, padding;
    } rights = {CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS, fd, 0};
    struct msghdr header = {.msg_iov = parts,
                            .msg_iovlen = ARRAY_LENGTH(parts),
                            .msg_control = &rights,
                            .msg_controllen = fd < 0 ? 0 : sizeof(rights)};
    int result = NETWORK_CALL(SYS_sendmsg, broker->link.fd, &header, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (result < 0 && result != -EAGAIN && result != -EPIPE && result != -ECONNRESET) {
        log_debug("cannot write to the Sentry: error %d", -result);
        _exit(1);
    }
    return result != -EAGAIN;
}

static int watch_link(struct broker *broker)
{
    return loop_watch(&broker->loop, &broker->link,
                      (broker->unsent_bytes < UNSENT_MAX ? EPOLLIN : 0) |
                          (broker->unsent_bytes ? EPOLLOUT : 0));
}

void link_send(struct broker *broker, const struct network_message *message, struct bytes payload,
               int fd)
{
    if (!broker->unsent_bytes && transmit(broker, message, payload, fd))
        return;
    struct unsent *unsent = heap_allocate(1, sizeof(*unsent) + payload.length);
    int copy = fd < 0 ? -1 : NETWORK_CALL(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 0);
    if (!unsent || (fd >= 0 && copy < 0)) {
        log_debug("no room for what the Sentry has not taken");
        _exit(1);
    }
    unsent->message = *message;
    unsent->fd = copy;
    unsent->length = span_copy(span_make(unsent->payload, payload.length), payload);
    list_append(&broker->unsent, &unsent->link);
    broker->unsent_bytes += sizeof(*unsent) + unsent->length;
    watch_link(broker);
}

void link_offer(struct broker *broker, const struct network_message *message, struct bytes payload)
{
    if (broker->unsent_bytes < UNSENT_MAX / 2)
        link_send(broker, message, payload, -1);
}

static void flush(struct broker *broker)
{
    LIST_FOR_EACH (struct unsent, unsent, &broker->unsent, link) {
        if (!transmit(broker, &unsent->message, bytes_make(unsent->payload, unsent->length),
                      unsent->fd))
            break;
        if (unsent->fd >= 0)
            host_close(unsent->fd);
        broker->unsent_bytes -= sizeof(*unsent) + unsent->length;
        list_remove(&unsent->link);
        heap_free(unsent);
    }
    watch_link(broker);
}

/* It takes no control messages, so the host discards any descriptor that was sent. */
static void take_request(struct broker *broker)
{
    static uint8_t payload[NETWORK_PAYLOAD_MAX];
    struct request request = {.reply.type = NETWORK_REPLY};
    struct iovec parts[] = {{&request.message, sizeof(request.message)},
                            {payload, sizeof(payload)}};
    struct msghdr header = {.msg_iov = parts, .msg_iovlen = ARRAY_LENGTH(parts)};
    int length = NETWORK_CALL(SYS_recvmsg, broker->link.fd, &header, MSG_DONTWAIT);
    if (length == -EAGAIN || length == -ECONNRESET)
        return; /* a reset comes once, ahead of the last requests */
    if (length <= 0)
        finish(broker, NULL);
    if ((size_t)length < sizeof(request.message) || header.msg_flags & MSG_TRUNC)
        finish(broker, "the Sentry sent a message of an impossible size");
    request.payload = bytes_make(payload, (size_t)length - sizeof(request.message));
    int result = request_serve(broker, &request);
    if (result == -EPROTO)
        finish(broker, "the Sentry broke the protocol");
    request.reply.tag = request.message.tag;
    request.reply.error = (uint32_t)-result;
    if (request.reply.tag)
        link_send(broker, &request.reply, request.reply_payload, -1);
}

static void serve_link(struct source *source, uint32_t events)
{
    struct broker *broker = CONTAINER_OF(source, struct broker, link);
    if (broker->unsent_bytes)
        flush(broker);
    if (events & ~EPOLLOUT)
        take_request(broker);
}

int link_start(struct broker *broker)
{
    broker->link = (struct source){.ready = serve_link, .fd = broker->config->link};
    return watch_link(broker);
}
