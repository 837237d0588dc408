#include "sentry/fs/gofer/connection.h"

#include <poll.h>
#include <sys/socket.h>

#include "platform/base/log.h"
#include "platform/base/syscall.h"

enum {
    RETURNS_PER_EXCHANGE = 256,
    BUFFER_BYTES = NINEP_MESSAGE_BYTES + 4096, /* a whole message, after short replies */
};

static const int64_t flush_delay = 50 * MILLISECOND;

static int give_up(struct connection *connection, const char *reason)
{
    if (!connection->broken) {
        connection->broken = true;
        log_debug("the file Gofer %s", reason);
        if (connection->lost)
            connection->lost(connection->lost_argument);
    }
    return -EIO;
}

static void hung_up(struct watch *watch, uint32_t events)
{
    if (events & (POLLRDHUP | POLLHUP | POLLERR))
        give_up(CONTAINER_OF(watch, struct connection, hang_up), "has gone");
}

static int prepare_channels(struct connection *connection)
{
    for (size_t index = 0; index < connection->channel_count; index++) {
        connection->channels[index].buffer = NEW_ARRAY(uint8_t, BUFFER_BYTES);
        if (!connection->channels[index].buffer)
            return -ENOMEM;
    }
    /* The last channel is the least used, so the watch costs it least. */
    return watch_start(&connection->hang_up, connection->channels[connection->channel_count - 1].fd,
                       POLLRDHUP, hung_up);
}

int connection_create(const struct gofer_options *options, struct connection **connection)
{
    CHECK(options->channel_count > 0 && options->channel_count <= NINEP_CHANNELS);
    struct connection *made = NEW(struct connection);
    if (!made) {
        for (size_t index = 0; index < options->channel_count; index++)
            host_close(options->channels[index]);
        return -ENOMEM;
    }
    made->references = REFCOUNT_ONE;
    made->lost = options->lost;
    made->lost_argument = options->argument;
    made->channel_count = options->channel_count;
    for (size_t index = 0; index < options->channel_count; index++)
        made->channels[index].fd = options->channels[index];
    int result = prepare_channels(made);
    if (result < 0)
        connection_put(made);
    else
        *connection = made;
    return result;
}

static void free_fids(struct list *fids)
{
    while (!list_is_empty(fids))
        heap_free(LIST_POP(fids, struct fid, link));
}

void connection_put(struct connection *connection)
{
    if (!refcount_drop(&connection->references))
        return;
    timer_stop(&connection->flush_timer);
    watch_stop(&connection->hang_up);
    for (size_t index = 0; index < connection->channel_count; index++) {
        host_close(connection->channels[index].fd);
        heap_free(connection->channels[index].buffer);
    }
    free_fids(&connection->spent);
    free_fids(&connection->spare);
    heap_free(connection);
}

static struct channel *idle_channel(struct connection *connection)
{
    for (size_t index = 0; index < connection->channel_count; index++) {
        if (!connection->channels[index].busy)
            return &connection->channels[index];
    }
    return NULL;
}

static void flush_later(struct connection *connection);

/* Its fiber has no caller, so it cannot wait for a channel. */
static void flush_spent(void *argument)
{
    struct connection *connection = argument;
    while (!list_is_empty(&connection->spent) && !connection->broken && idle_channel(connection)) {
        SCOPED_EXCHANGE(exchange);
        exchange_begin(&exchange, connection);
        (void)exchange_send(&exchange);
    }
    flush_later(connection);
    connection_put(connection);
}

static void flush_due(struct timer *timer)
{
    struct connection *connection = CONTAINER_OF(timer, struct connection, flush_timer);
    if (!list_is_empty(&connection->spent) && fiber_spawn(flush_spent, connection))
        refcount_take(&connection->references);
}

/* A fid keeps a deleted file's space in use. */
static void flush_later(struct connection *connection)
{
    if (!list_is_empty(&connection->spent) && !connection->broken &&
        !timer_is_running(&connection->flush_timer))
        timer_start(&connection->flush_timer, clock_deadline_after(flush_delay), flush_due);
}

void connection_unwatch(struct connection *connection, uint32_t watch)
{
    struct fid *record = NEW(struct fid);
    if (!record)
        return; /* its events will be ignored */
    *record = (struct fid){.number = watch, .is_watch = true};
    list_append(&connection->spent, &record->link);
    flush_later(connection);
}

struct fid *fid_create(struct connection *connection)
{
    struct fid *fid = LIST_POP(&connection->spare, struct fid, link);
    uint32_t number = fid ? fid->number : ++connection->last_number;
    if (!fid)
        fid = NEW(struct fid);
    if (fid)
        *fid = (struct fid){.references = REFCOUNT_ONE, .connection = connection, .number = number};
    return fid;
}

struct fid *fid_hold(struct fid *fid)
{
    refcount_take(&fid->references);
    return fid;
}

void fid_release(struct fid *fid)
{
    if (!refcount_drop(&fid->references))
        return;
    struct connection *connection = fid->connection;
    list_append(fid->bound ? &connection->spent : &connection->spare, &fid->link);
    flush_later(connection);
}

static enum ninep_type return_type(const struct fid *fid)
{
    return fid->is_watch ? NINEP_X_UNWATCH : NINEP_CLUNK;
}

void exchange_begin(struct exchange *exchange, struct connection *connection)
{
    struct channel *channel;
    while (!(channel = idle_channel(connection)))
        wait_on_uninterruptibly(&connection->channel_freed);
    channel->busy = true;
    *exchange = (struct exchange){
        .requests = writer_make(span_make(channel->buffer, NINEP_MESSAGE_BYTES)),
        .connection = connection,
        .channel = channel,
    };
    while (exchange->returned.length < RETURNS_PER_EXCHANGE && !list_is_empty(&connection->spent)) {
        struct fid *fid = LIST_POP(&connection->spent, struct fid, link);
        list_append(&exchange->returned, &fid->link);
        exchange_add(exchange, return_type(fid));
        write_u32(&exchange->requests, fid->number);
    }
}

void exchange_end(struct exchange *exchange)
{
    if (!exchange->channel)
        return;
    while (!list_is_empty(&exchange->returned))
        list_append(&exchange->connection->spent, list_pop(&exchange->returned));
    while (exchange->donations_taken < exchange->donation_count)
        host_close(exchange->donations[exchange->donations_taken++]);
    MOVE(exchange->channel)->busy = false;
    wait_queue_wake(&exchange->connection->channel_freed, EVENTS_ALL);
}

void exchange_add(struct exchange *exchange, enum ninep_type type)
{
    if (exchange->requests.used)
        ninep_end(&exchange->requests, exchange->open_request);
    exchange->open_request = ninep_begin(&exchange->requests, type, 0);
    exchange->may_take_long |= type == NINEP_FSYNC || type == NINEP_X_SYNC;
}

/* Runs without the kernel lock. Gives the length of the replies. */
static int64_t round_trip(struct exchange *exchange)
{
    int fd = exchange->channel->fd;
    int64_t result;
    do
        result = host_write(fd, writer_bytes(&exchange->requests), HOST_OWN_POSITION, 0);
    while (result == -EINTR);
    TRY(result);

    union {
        struct cmsghdr header;
        uint8_t bytes[CMSG_SPACE(sizeof(exchange->donations))];
    } control = {.bytes = {0}};
    struct iovec vector = {exchange->channel->buffer, BUFFER_BYTES};
    struct msghdr message = {.msg_iov = &vector,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};
    do
        result = HOST_SYSCALL(SYS_recvmsg, fd, &message, 0);
    while (result == -EINTR || (result == -EAGAIN && exchange->may_take_long));
    if (result >= 0 && control.header.cmsg_len > CMSG_LEN(0) &&
        control.header.cmsg_type == SCM_RIGHTS) {
        struct bytes rights = bytes_up_to(BYTES_OF(control), control.header.cmsg_len);
        exchange->donation_count =
            span_copy(SPAN_OF(exchange->donations), bytes_after(rights, CMSG_LEN(0))) / sizeof(int);
    }
    return result;
}

int exchange_send(struct exchange *exchange)
{
    struct connection *connection = exchange->connection;
    if (connection->broken)
        return -EIO;
    if (exchange->requests.failed)
        return -E2BIG;
    ninep_end(&exchange->requests, exchange->open_request);
    int64_t length = HOST_CALL(HOST_BRIEF, round_trip(exchange));
    if (length == -EAGAIN) {
        connection->lost = NULL; /* the guest goes on, with what does not need the Gofer */
        return give_up(connection, "has stopped answering");
    }
    if (length <= 0)
        return give_up(connection, "has gone");
    exchange->replies = reader_make(bytes_make(exchange->channel->buffer, (size_t)length));
    for (struct fid *fid; (fid = LIST_POP(&exchange->returned, struct fid, link));) {
        (void)exchange_take_reply(exchange, return_type(fid));
        if (fid->is_watch)
            heap_free(fid);
        else
            list_append(&connection->spare, &fid->link);
    }
    return 0;
}

int exchange_take_reply(struct exchange *exchange, enum ninep_type type)
{
    size_t size = read_u32(&exchange->replies);
    exchange->reply = reader_make(read_bytes(&exchange->replies, size - sizeof(uint32_t)));
    uint8_t actual = read_u8(&exchange->reply);
    read_u16(&exchange->reply);
    if (actual == type + 1)
        return exchange_check_reply(exchange);
    uint32_t error = read_u32(&exchange->reply);
    if (actual != NINEP_ERROR || error == 0)
        return give_up(exchange->connection, "sent a wrong reply");
    return error < ERESTARTSYS ? -(int)error : -EIO;
}

int exchange_check_reply(struct exchange *exchange)
{
    return exchange->reply.failed ? give_up(exchange->connection, "sent a short reply") : 0;
}

struct host_file *exchange_take_donation(struct exchange *exchange)
{
    if (exchange->donations_taken == exchange->donation_count)
        return NULL;
    return host_file_adopt(exchange->donations[exchange->donations_taken++]);
}
