/* What waits in a socket, in a checkpoint: datagrams, or a stream and its marks. */
#include "sentry/kernel/kernel.h"
#include "sentry/net/socket_image.h"
#include "sentry/net/stream.h"
#include "sentry/net/unix.h"

/* With the header that a raw socket receives. */
enum { IP_DATAGRAM_MAX = NETWORK_PAYLOAD_MAX + 64 };

static int visit_ancillary(struct image *image, struct ancillary *ancillary, struct socket *holder)
{
    bool is_process = ancillary->sender_ids;
    if (VISIT(image, ancillary->has_sender)) {
        VISIT_ABI(image, ancillary->sender);
        if (VISIT(image, is_process) && image->loading)
            ancillary->sender_ids = image->kernel->ids;
    }
    if (holder->family != AF_UNIX)
        return image->error;
    return rights_visit(image, holder->network, &ancillary->rights);
}

static void visit_journey(struct image *image, struct journey *journey)
{
    endpoint_visit(image, &journey->from);
    endpoint_visit(image, &journey->to);
    VISIT(image, journey->hops);
    VISIT(image, journey->traffic_class);
    VISIT(image, journey->leaves);
    VISIT(image, journey->interface);
    VISIT_WITHIN(image, journey->error, 0, ERESTARTSYS - 1);
    VISIT(image, journey->cause);
}

int datagram_visit(struct image *image, struct socket *holder, struct datagram **visited)
{
    bool is_ip = holder->family == AF_INET || holder->family == AF_INET6;
    size_t length =
        image_count(image, *visited ? (*visited)->length : 0, is_ip ? IP_DATAGRAM_MAX : INT32_MAX);
    if (!*visited && !(*visited = datagram_allocate(length)))
        return -ENOMEM;
    struct datagram *datagram = *visited;
    image_span(image, span_make(datagram->data, datagram->length));
    socket_address_visit(image, &datagram->source, sizeof(datagram->source.storage));
    VISIT_WITHIN(image, datagram->arrival, 0, INT64_MAX);
    if (!is_ip)
        return visit_ancillary(image, &datagram->ancillary, holder);
    visit_journey(image, &datagram->journey);
    return image->error;
}

static int load_datagram(struct image *image, struct socket *holder, struct datagram_queue *queue)
{
    OWNED(datagram) datagram = NULL;
    TRY(datagram_visit(image, holder, &datagram));
    if (holder->family == AF_UNIX) {
        struct socket *sender = NULL;
        TRY(socket_visit_borrowed(image, &sender));
        if (!sender || sender->ops != holder->ops)
            return image_require(image, false, "sender of a datagram");
        unix_charge_sender(sender, datagram);
    }
    datagram_append(holder, queue, MOVE(datagram));
    return 0;
}

int datagram_queue_visit(struct image *image, struct socket *holder, struct datagram_queue *queue)
{
    size_t count = image_count(image, queue->datagrams.length, SIZE_MAX);
    LIST_FOR_EACH (struct datagram, datagram, &queue->datagrams, link) {
        TRY(datagram_visit(image, holder, &(struct datagram *){datagram}));
        if (holder->family == AF_UNIX)
            TRY(socket_visit_borrowed(image, &(struct socket *){datagram->payer}));
    }
    for (; image->loading && count > 0; count--)
        TRY(load_datagram(image, holder, queue));
    return image->error;
}

int stream_visit(struct image *image, struct socket *socket)
{
    bool is_connected = socket->incoming;
    if (VISIT(image, is_connected) && image->loading)
        TRY(stream_connect_to_nobody(socket));
    return image->error;
}

/* It lies after `*position`, which moves to its end. What has been read of it is left out. */
static int visit_mark(struct image *image, struct stream *stream, struct mark *mark,
                      uint64_t *position)
{
    uint64_t end = stream->bytes.removed + stream->bytes.length;
    uint64_t start = MAX(mark->start, *position);
    start = *position + image_unsigned(image, start - *position, end - *position);
    uint64_t length = image_unsigned(image, image->loading ? 0 : mark->end - start, end - start);
    bool is_urgent = mark == stream->urgent;
    VISIT(image, is_urgent);
    VISIT(image, mark->taken);
    TRY(image_require(image, is_urgent || mark->taken ? length == 1 : length > 0, "mark"));
    *position = start + length;
    if (image->loading) {
        mark->start = start;
        mark->end = *position;
        stream->urgent = is_urgent ? mark : stream->urgent;
    }
    return visit_ancillary(image, &mark->ancillary, stream->reader);
}

static int visit_marks(struct image *image, struct stream *stream)
{
    uint64_t position = stream->bytes.removed;
    size_t count = image_count(image, stream->marks.length, stream->bytes.length);
    LIST_FOR_EACH (struct mark, mark, &stream->marks, link)
        TRY(visit_mark(image, stream, mark, &position));
    for (; image->loading && count > 0; count--) {
        struct mark *mark = NEW(struct mark);
        if (!mark)
            return -ENOMEM;
        list_append(&stream->marks, &mark->link);
        int result = visit_mark(image, stream, mark, &position);
        /* Even after a failure, or a socket that holds itself would never be collected. */
        rights_enqueue(mark->ancillary.rights, stream->reader);
        TRY(result);
    }
    return image->error;
}

static int visit_incoming(struct image *image, struct stream *stream)
{
    VISIT(image, stream->finished);
    VISIT(image, stream->writer_waits);
    TRY(byte_queue_visit(image, &stream->bytes, SIZE_MAX / 4));
    TRY(visit_marks(image, stream));
    /* The timer may end the corking while this is being saved. */
    size_t corked =
        image_unsigned(image, stream->corked, stream->is_tcp ? stream->bytes.length : 0);
    if (!corked)
        return image->error;
    int64_t deadline = image_signed(image, (int64_t)stream->cork_timer.link.key, 0, INT64_MAX);
    if (image->loading)
        stream_cork(stream, corked, deadline);
    return image->error;
}

static bool can_be_joined(const struct socket *socket, const struct socket *peer)
{
    return peer && peer != socket && peer->ops == socket->ops && peer->incoming &&
           !stream_peer(peer) && !stream_peer(socket);
}

int stream_visit_links(struct image *image, struct socket *socket)
{
    if (!socket->incoming)
        return 0;
    struct socket *peer = stream_peer(socket);
    TRY(socket_visit_borrowed(image, &peer));
    if (peer != stream_peer(socket)) {
        TRY(image_require(image, can_be_joined(socket, peer), "connection"));
        stream_rejoin(socket, peer);
    }
    if (!peer)
        VISIT_WITHIN(image, socket->outgoing->bytes.removed, 0, INT64_MAX / 2);
    return visit_incoming(image, socket->incoming);
}
