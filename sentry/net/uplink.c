#include "sentry/net/uplink.h"

#include "platform/base/log.h"
#include "platform/base/syscall.h"
#include "platform/sched/timer.h"
#include "sentry/kernel/task.h"
#include "sentry/net/datagram.h"
#include "sentry/net/host_stream.h"
#include "sentry/net/interfaces.h"

/* Five minutes, counted in steps so that a pause of any length takes only one. */
#define PATIENCE_STEP (10 * SECOND)
enum { PATIENCE_STEPS = 30, MESSAGES_PER_TURN = 32 };

struct uplink {
    struct network *network;
    struct watch watch;
    int fd; /* -1 once the link has ended */
    void (*lost)(void *argument);
    void *lost_argument;
    struct fiber *reader; /* from the first call on */
    uint64_t last_number;
    struct tree sockets, calls;
    struct list unsent;        /* of struct datagram */
    struct wait_queue drained; /* of those */
};

struct call {
    struct tree_link link; /* until it is answered */
    struct wait_queue answered;
    struct network_message reply;
    struct text *answer;
};

struct patience {
    struct timer timer;
    struct uplink *uplink;
    unsigned steps_left;
};

int uplink_create(struct network *network, int fd, void (*lost)(void *argument), void *argument)
{
    network->uplink = NEW(struct uplink);
    if (!network->uplink) {
        host_close(fd);
        return -ENOMEM;
    }
    *network->uplink =
        (struct uplink){.network = network, .fd = fd, .lost = lost, .lost_argument = argument};
    return 0;
}

static void close_link(struct uplink *uplink)
{
    if (uplink->fd < 0)
        return;
    watch_stop(&uplink->watch);
    host_close(uplink->fd);
    uplink->fd = -1;
    if (uplink->reader)
        fiber_wake(uplink->reader);
}

static void lose(struct uplink *uplink)
{
    if (uplink->fd >= 0)
        uplink->lost(uplink->lost_argument);
    close_link(uplink);
}

static void lose_patience(struct timer *timer)
{
    struct patience *patience = CONTAINER_OF(timer, struct patience, timer);
    if (--patience->steps_left) {
        timer_start(timer, clock_deadline_after(PATIENCE_STEP), lose_patience);
        return;
    }
    log_debug("the network Gofer does not answer");
    lose(patience->uplink);
}

static void await_gofer(struct uplink *uplink, struct wait_queue *queue)
{
    struct patience patience = {.uplink = uplink, .steps_left = PATIENCE_STEPS};
    timer_start(&patience.timer, clock_deadline_after(PATIENCE_STEP), lose_patience);
    wait_on_uninterruptibly(queue);
    timer_stop(&patience.timer);
}

void uplink_end(struct network *network)
{
    struct uplink *uplink = network->uplink;
    if (uplink)
        close_link(uplink);
    while (uplink && uplink->reader)
        wait_on_uninterruptibly(&uplink->drained);
}

/* Gives false if the link is full. */
static bool transmit(struct uplink *uplink, struct bytes head, struct bytes rest)
{
    struct iovec parts[] = {{(void *)head.data, head.length}, {(void *)rest.data, rest.length}};
    int64_t result =
        HOST_SYSCALL(SYS_pwritev2, uplink->fd, parts, ARRAY_LENGTH(parts), HOST_OWN_POSITION, 0, 0);
    if (result < 0 && result != -EAGAIN)
        lose(uplink);
    return result != -EAGAIN;
}

static void flush(struct uplink *uplink)
{
    LIST_FOR_EACH (struct datagram, message, &uplink->unsent, link) {
        if (!transmit(uplink, datagram_bytes(message), (struct bytes){0}))
            return;
        list_remove(&message->link);
        datagram_put(message);
    }
    wait_queue_wake(&uplink->drained, EVENTS_ALL);
}

/*
 * What waits is charged to nobody, since a close cannot be allowed to fail. It is bounded: each
 * task leaves one request or datagram at a time, and each socket a few notices.
 */
void uplink_post(struct network *network, const struct network_message *message,
                 struct bytes payload)
{
    struct uplink *uplink = network->uplink;
    if (list_is_empty(&uplink->unsent) && transmit(uplink, BYTES_OF(*message), payload))
        return;
    struct uio rest = uio_from_bytes(payload);
    struct datagram *kept = NULL;
    struct budget *budget = budget_current();
    budget_select(NULL);
    if (uplink->fd < 0 || datagram_create(BYTES_OF(*message), &rest, &kept) < 0)
        lose(uplink);
    else
        list_append(&uplink->unsent, &kept->link);
    budget_select(budget);
}

void uplink_drain(struct network *network)
{
    while (network->uplink && !list_is_empty(&network->uplink->unsent))
        await_gofer(network->uplink, &network->uplink->drained);
}

static void finish_call(struct uplink *uplink, const struct notice *notice)
{
    struct call *call = TREE_FIND(&uplink->calls, notice->message.tag, struct call, link);
    if (!call)
        return;
    tree_remove(&uplink->calls, &call->link);
    call->reply = notice->message;
    if (call->answer)
        text_append(call->answer, notice->payload);
    wait_queue_wake(&call->answered, EVENTS_ALL);
}

static void tell_socket(struct socket *socket, struct notice *notice)
{
    budget_select(socket->outside.budget);
    socket->outside.heard(socket, notice);
    budget_select(NULL);
}

static void dispatch(struct uplink *uplink, struct notice *notice)
{
    const struct network_message *message = &notice->message;
    struct socket *socket =
        TREE_FIND(&uplink->sockets, message->socket, struct socket, outside.link);
    if (message->type == NETWORK_REPLY)
        finish_call(uplink, notice);
    else if (message->type == NETWORK_CHANGED)
        interfaces_note_change(uplink->network);
    else if (socket)
        tell_socket(socket, notice);
    if (message->type == NETWORK_ACCEPTED && !tree_find(&uplink->sockets, message->accepted))
        uplink_post(uplink->network,
                    &(struct network_message){
                        .type = NETWORK_CLOSE, .socket = message->accepted, .number = true},
                    (struct bytes){0});
}

/* Gives whether there was a message. */
static bool receive(struct uplink *uplink, struct span room)
{
    struct notice notice = {0};
    struct {
        struct linux_cmsghdr header;
        int fd, padding;
    } rights = {.fd = -1};
    struct iovec parts[] = {{&notice.message, sizeof(notice.message)}, {room.data, room.length}};
    struct msghdr header = {NULL, 0, parts, ARRAY_LENGTH(parts), &rights, sizeof(rights), 0};
    int64_t length = HOST_SYSCALL(SYS_recvmsg, uplink->fd, &header, MSG_CMSG_CLOEXEC);
    if (length == -EAGAIN)
        return false;
    notice.fd = rights.fd;
    if (length < (int64_t)sizeof(notice.message)) {
        lose(uplink);
    } else {
        notice.payload = bytes_make(room.data, (size_t)length - sizeof(notice.message));
        if (notice.message.error >= ERESTARTSYS)
            notice.message.error = EIO;
        dispatch(uplink, &notice);
    }
    if (notice.fd >= 0)
        host_close(notice.fd);
    return true;
}

static void fail_calls(struct uplink *uplink)
{
    TREE_FOR_EACH (struct call, call, &uplink->calls, link)
        finish_call(uplink,
                    &(struct notice){.message = {.tag = call->link.key, .error = ENETDOWN}});
}

/* It serves every container on the network, so no one budget can hold it up. */
static void read_link(void *argument)
{
    struct uplink *uplink = argument;
    uint8_t room[NETWORK_PAYLOAD_MAX];
    budget_select(NULL);
    for (size_t count = 1; uplink->fd >= 0; count++) {
        if (uplink->network->is_held || !receive(uplink, SPAN_OF(room)))
            fiber_park();
        else if (count % MESSAGES_PER_TURN == 0)
            fiber_yield();
    }
    fail_calls(uplink);
    flush(uplink);
    uplink->reader = NULL;
}

void uplink_resume(struct network *network)
{
    if (network->uplink && network->uplink->reader)
        fiber_wake(network->uplink->reader);
}

static void note_ready(struct watch *watch, uint32_t events)
{
    struct uplink *uplink = CONTAINER_OF(watch, struct uplink, watch);
    if (events & POLLOUT)
        flush(uplink);
    if (events & ~POLLOUT)
        fiber_wake(uplink->reader);
}

static int start_reading(struct uplink *uplink)
{
    if (uplink->fd < 0)
        return -ENETDOWN;
    if (!uplink->reader)
        uplink->reader = fiber_spawn(read_link, uplink);
    if (!uplink->reader)
        return -ENOBUFS;
    return tree_is_linked(&uplink->watch.link)
               ? 0
               : watch_start(&uplink->watch, uplink->fd, POLLIN | POLLOUT, note_ready);
}

int uplink_call(struct network *network, struct network_message request, struct bytes payload,
                struct network_message *reply, struct text *answer)
{
    struct uplink *uplink = network->uplink;
    if (network->is_held) /* so no reply would be read */
        return -EAGAIN;
    TRY(start_reading(uplink));
    struct call call = {.answer = answer};
    request.tag = ++uplink->last_number;
    tree_insert(&uplink->calls, &call.link, request.tag);
    uplink_post(network, &request, payload);
    while (tree_is_linked(&call.link))
        await_gofer(uplink, &call.answered);
    if (reply)
        *reply = call.reply;
    return -(int)call.reply.error;
}

void outside_open(struct socket *socket, uint64_t number, notice_heard *heard)
{
    struct uplink *uplink = socket->network->uplink;
    tree_insert(&uplink->sockets, &socket->outside.link, number ?: ++uplink->last_number);
    socket->outside.heard = heard;
    socket->outside.budget = budget_current();
}

struct network_message outside_message(const struct socket *socket, enum network_type type)
{
    struct network_message message = {
        .type = type,
        .socket = socket->outside.link.key,
        .family = (uint8_t)socket->family,
        .protocol =
            (uint8_t)(socket->protocol == IPPROTO_ICMPV6 ? IPPROTO_ICMP : socket->protocol)};
    struct task *task = task_current_or_null();
    if (task) {
        message.pid = (uint32_t)task->process->pid;
        span_copy(SPAN_OF(message.command), BYTES_OF(task->name));
    }
    return message;
}

void outside_close(struct socket *socket, bool reset)
{
    struct outside *outside = &socket->outside;
    if (!outside_exists(outside))
        return;
    struct network_message message = {
        .type = NETWORK_CLOSE, .socket = outside->link.key, .number = reset};
    host_stream_stop(socket);
    tree_remove(&socket->network->uplink->sockets, &outside->link);
    outside->owed = 0;
    if (socket->network->uplink->reader)
        uplink_post(socket->network, &message, (struct bytes){0});
}

int outside_listen(struct socket *listener)
{
    if (!outside_exists(&listener->outside))
        return 0;
    struct outside_options options;
    struct network_message request = outside_message(listener, NETWORK_LISTEN);
    request.number = (uint32_t)listener->backlog;
    return uplink_call(listener->network, request, outside_options(listener, &options), NULL, NULL);
}

void outside_offer_room(struct socket *listener)
{
    struct outside *outside = &listener->outside;
    if (outside->owed < NETWORK_ACCEPT_WINDOW / 2 || socket_backlog_is_full(listener))
        return;
    uplink_post(listener->network,
                &(struct network_message){
                    .type = NETWORK_ROOM, .socket = outside->link.key, .number = outside->owed},
                (struct bytes){0});
    outside->owed = 0;
}
