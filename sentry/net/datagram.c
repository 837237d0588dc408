#include "sentry/net/datagram.h"

#include "sentry/core/duration.h"

struct datagram *datagram_allocate(size_t length)
{
    struct datagram *datagram = heap_allocate(1, sizeof(*datagram) + length);
    if (datagram) {
        datagram->references = REFCOUNT_ONE;
        datagram->length = length;
    }
    return datagram;
}

int datagram_create(struct bytes prefix, struct uio *from, struct datagram **created)
{
    size_t length = prefix.length + (from ? from->remaining : 0);
    AUTO_FREE struct datagram *datagram = datagram_allocate(length);
    if (!datagram)
        return -ENOBUFS;
    struct span data = span_make(datagram->data, length);
    struct span rest = span_after(data, span_copy(data, prefix));
    if (rest.length && uio_get(from, rest) != (int64_t)rest.length)
        return -EFAULT;
    *created = MOVE(datagram);
    return 0;
}

void datagram_put(struct datagram *datagram)
{
    if (!refcount_drop(&datagram->references))
        return;
    ancillary_free(&datagram->ancillary);
    heap_free(datagram);
}

size_t datagram_queue_next_length(const struct datagram_queue *queue)
{
    const struct datagram *first = LIST_FRONT(&queue->datagrams, struct datagram, link);
    return first ? first->length : 0;
}

static bool wants_time(const struct socket *socket)
{
    return OPTION_OF(socket, SO_TIMESTAMP) || OPTION_OF(socket, SO_TIMESTAMPNS);
}

void datagram_append(struct socket *receiver, struct datagram_queue *queue,
                     struct datagram *datagram)
{
    list_append(&queue->datagrams, &datagram->link);
    queue->bytes += datagram->length;
    rights_enqueue(datagram->ancillary.rights, receiver);
}

void datagram_enqueue(struct socket *receiver, struct datagram_queue *queue,
                      struct datagram *datagram, uint32_t events)
{
    if (wants_time(receiver))
        datagram->arrival = clock_realtime();
    datagram_append(receiver, queue, datagram);
    socket_wake(receiver, events);
}

struct datagram *datagram_dequeue(struct datagram_queue *queue)
{
    struct datagram *datagram = LIST_POP(&queue->datagrams, struct datagram, link);
    if (datagram) {
        queue->bytes -= datagram->length;
        rights_dequeue(datagram->ancillary.rights);
    }
    return datagram;
}

void datagram_queue_clear(struct datagram_queue *queue)
{
    while (!list_is_empty(&queue->datagrams))
        datagram_put(datagram_dequeue(queue));
}

static struct arrival peek(struct datagram_queue *queue, size_t offset)
{
    LIST_FOR_EACH (struct datagram, datagram, &queue->datagrams, link) {
        if (offset < datagram->length || offset == 0) {
            refcount_take(&datagram->references);
            return (struct arrival){datagram, offset};
        }
        offset -= datagram->length;
    }
    return (struct arrival){0};
}

int datagram_await(struct socket *socket, struct datagram_queue *queue,
                   const struct message *message, struct arrival *arrival)
{
    SCOPED_PLACE(place);
    for (;;) {
        TRY(socket_take_error(socket));
        *arrival = message->flags & MSG_PEEK ? peek(queue, socket_peek_offset(socket, message))
                                             : (struct arrival){datagram_dequeue(queue), 0};
        if (arrival->datagram)
            return 0;
        /* Without a connection, only a call that would have waited hears of a shutdown. */
        if (socket->shutdown & SHUT_RECEIVING &&
            (socket->type == SOCK_SEQPACKET || message->deadline != AT_ONCE))
            return 0;
        TRY(socket_wait(line_up(&place, &socket->receive_line, &socket->changed), POLLIN | POLLERR,
                        message->deadline));
    }
}

static void put_time(const struct socket *socket, int64_t time, struct message *message)
{
    struct linux_timespec fine = nanoseconds_to_timespec(time);
    struct linux_timeval coarse = nanoseconds_to_timeval(time);
    if (OPTION_OF(socket, SO_TIMESTAMPNS))
        control_put(message, SOL_SOCKET, SCM_TIMESTAMPNS, BYTES_OF(fine));
    else
        control_put(message, SOL_SOCKET, SCM_TIMESTAMP, BYTES_OF(coarse));
}

int64_t datagram_copy_out(struct socket *socket, struct arrival arrival, struct message *message)
{
    const struct datagram *datagram = arrival.datagram;
    struct bytes all = bytes_after(datagram_bytes(datagram), arrival.offset);
    struct bytes fitting = bytes_up_to(all, message->io->remaining);
    if (uio_put(message->io, fitting) != (int64_t)fitting.length)
        return -EFAULT;
    socket_move_peek_offset(socket, message,
                            message->flags & MSG_PEEK ? fitting.length : all.length);
    if (fitting.length < all.length)
        message->result_flags |= MSG_TRUNC;
    if (message->address)
        *message->address = datagram->source;
    if (wants_time(socket))
        put_time(socket, datagram->arrival ?: clock_realtime(), message);
    return (int64_t)(message->flags & MSG_TRUNC ? all.length : fitting.length);
}

uint32_t datagram_events(const struct socket *socket, const struct datagram_queue *queue)
{
    return socket_common_events(socket) | (list_is_empty(&queue->datagrams) ? 0 : SOCKET_READABLE);
}
