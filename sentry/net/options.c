#include "sentry/net/options.h"

#include <linux/netlink.h>
#include <netinet/in.h>
#include <netinet/udp.h>

#include "sentry/core/duration.h"
#include "sentry/net/control.h"
#include "sentry/net/host_stream.h"
#include "sentry/net/socket_image.h"

enum { SEND_BUFFER_MIN = 4608, RECEIVE_BUFFER_MIN = 2304, PRIORITY_UNPRIVILEGED_MAX = 6 };

enum option_kind { FLAG, NUMBER, NUMBER_OR_DEFAULT, SPECIAL };

static const struct listed_option {
    int level, name;
    enum option_kind kind;
    int32_t initial, lowest, highest;
} listed[OPTION_COUNT] = {
#define OPTION(...) {__VA_ARGS__},
#include "sentry/net/options.def"
#undef OPTION
};

void options_init(struct options *options)
{
    *options = (struct options){.receive_timeout = NEVER, .send_timeout = NEVER};
    for (size_t slot = 0; slot < OPTION_COUNT; slot++)
        options->values[slot] = listed[slot].initial;
}

static int slot_of(int level, int name)
{
    for (int slot = 0; slot < OPTION_COUNT; slot++) {
        if (listed[slot].level == level && listed[slot].name == name)
            return slot;
    }
    return -ENOPROTOOPT;
}

int options_set_listed(struct socket *socket, int level, int name, int32_t value)
{
    int slot = TRY(slot_of(level, name));
    const struct listed_option *option = &listed[slot];
    if (option->kind == SPECIAL)
        return -ENOPROTOOPT;
    if (option->kind == FLAG)
        value = value != 0;
    if (option->kind == NUMBER_OR_DEFAULT && value == -1)
        value = option->initial;
    if (value < option->lowest || value > option->highest)
        return -EINVAL;
    socket->options.values[slot] = value;
    return 0;
}

int options_get_listed(struct socket *socket, int level, int name, struct option_reply *reply)
{
    int slot = TRY(slot_of(level, name));
    return option_reply_int(reply, socket->options.values[slot]);
}

int option_read(struct bytes value, struct span to)
{
    return span_copy(to, value) == to.length ? 0 : -EINVAL;
}

int option_reply_bytes(struct option_reply *reply, struct bytes value)
{
    reply->length = span_copy(reply->room, value);
    return 0;
}

int option_reply_int(struct option_reply *reply, int32_t value)
{
    return option_reply_bytes(reply, BYTES_OF(value));
}

/* Linux doubles what it is given, to allow for its own overhead. */
static int32_t buffer_size(int32_t wanted, int32_t lowest, int32_t highest)
{
    uint32_t granted = MIN((uint32_t)wanted, (uint32_t)MIN(highest, INT32_MAX / 2));
    return MAX((int32_t)granted * 2, lowest);
}

static int set_buffer(struct socket *socket, int name, int32_t wanted)
{
    const struct network_settings *settings = &socket->network->settings;
    bool forced = name == SO_SNDBUFFORCE || name == SO_RCVBUFFORCE;
    if (forced)
        wanted = MAX(wanted, 0);
    if (name == SO_RCVBUF || name == SO_RCVBUFFORCE) {
        OPTION_OF(socket, SO_RCVBUF) = buffer_size(
            wanted, RECEIVE_BUFFER_MIN, forced ? INT32_MAX : settings->receive_buffer_max);
        return 0;
    }
    OPTION_OF(socket, SO_SNDBUF) =
        buffer_size(wanted, SEND_BUFFER_MIN, forced ? INT32_MAX : settings->send_buffer_max);
    socket->options.send_buffer_chosen = true;
    socket_wake(socket, SOCKET_WRITABLE);
    return 0;
}

static int set_timeout(int64_t *timeout, struct bytes value)
{
    struct linux_timeval given;
    TRY(option_read(value, SPAN_OF(given)));
    if (given.microseconds < 0 || given.microseconds >= SECOND / MICROSECOND)
        return -EDOM;
    *timeout = given.seconds < 0 ? 0 : (timeval_to_nanoseconds(given) ?: NEVER);
    return 0;
}

static int get_timeout(int64_t timeout, struct option_reply *reply)
{
    struct linux_timeval value = nanoseconds_to_timeval(timeout == NEVER ? 0 : timeout);
    return option_reply_bytes(reply, BYTES_OF(value));
}

static int set_linger(struct socket *socket, struct bytes value)
{
    struct linux_linger given;
    TRY(option_read(value, SPAN_OF(given)));
    socket->options.linger.enabled = given.enabled != 0;
    if (given.enabled)
        socket->options.linger.seconds = given.seconds;
    return 0;
}

static int set_device(struct socket *socket, int32_t index)
{
    if (OPTION_OF(socket, SO_BINDTOIFINDEX) && !caller_capable(CAP_NET_RAW))
        return -EPERM;
    if (index > LOOPBACK_INDEX)
        interfaces_update(socket->network);
    if (index && !interface_numbered(socket->network, index))
        return index < 0 ? -EINVAL : -ENODEV;
    OPTION_OF(socket, SO_BINDTOIFINDEX) = index;
    return 0;
}

static int set_device_by_name(struct socket *socket, struct bytes name)
{
    if (!name.length || !name.data[0])
        return set_device(socket, 0);
    interfaces_update(socket->network);
    const struct network_link *interface = interface_named(socket->network, name);
    return interface ? set_device(socket, interface->index) : -ENODEV;
}

static int get_device_name(struct socket *socket, struct option_reply *reply)
{
    const struct network_link *interface =
        interface_numbered(socket->network, OPTION_OF(socket, SO_BINDTOIFINDEX));
    if (!interface)
        return 0;
    if (reply->room.length < LINUX_INTERFACE_NAME_MAX)
        return -EINVAL;
    return option_reply_bytes(reply, bytes_make(interface->name, strlen(interface->name) + 1));
}

static bool may_set(int name, int32_t number)
{
    if (name == SO_SNDBUFFORCE || name == SO_RCVBUFFORCE || (name == SO_DEBUG && number))
        return caller_capable(CAP_NET_ADMIN);
    if (name == SO_MARK || (name == SO_PRIORITY && (uint32_t)number > PRIORITY_UNPRIVILEGED_MAX))
        return caller_capable(CAP_NET_ADMIN) || caller_capable(CAP_NET_RAW);
    return true;
}

static int set_generic(struct socket *socket, int name, struct bytes value)
{
    if (name == SO_BINDTODEVICE)
        return set_device_by_name(socket, value);
    int32_t number;
    TRY(option_read(value, SPAN_OF(number)));
    if (!may_set(name, number))
        return name == SO_DEBUG ? -EACCES : -EPERM;
    switch (name) {
    case SO_SNDBUF:
    case SO_RCVBUF:
    case SO_SNDBUFFORCE:
    case SO_RCVBUFFORCE:
        return set_buffer(socket, name, number);
    case SO_RCVTIMEO:
    case SO_RCVTIMEO_NEW:
        return set_timeout(&socket->options.receive_timeout, value);
    case SO_SNDTIMEO:
    case SO_SNDTIMEO_NEW:
        return set_timeout(&socket->options.send_timeout, value);
    case SO_LINGER:
        return set_linger(socket, value);
    case SO_BINDTOIFINDEX:
        return set_device(socket, number);
    case SO_ATTACH_FILTER:
    case SO_DETACH_FILTER:
        /* libudev insists on filtering device events, of which there are none. */
        return socket->family == AF_NETLINK && socket->protocol == NETLINK_KOBJECT_UEVENT
                   ? 0
                   : -ENOPROTOOPT;
    case SO_RCVLOWAT:
        OPTION_OF(socket, SO_RCVLOWAT) = number < 0 ? INT32_MAX : MAX(number, 1);
        socket_wake(socket, socket->ops->poll(socket) & SOCKET_READABLE);
        return 0;
    case SO_TIMESTAMP:
    case SO_TIMESTAMPNS:
        OPTION_OF(socket, SO_TIMESTAMP) = number && name == SO_TIMESTAMP;
        OPTION_OF(socket, SO_TIMESTAMPNS) = number && name == SO_TIMESTAMPNS;
        return 0;
    default:
        return options_set_listed(socket, SOL_SOCKET, name, number);
    }
}

static int get_peer_credentials(const struct socket_identity *peer, struct option_reply *reply)
{
    struct linux_ucred value = {0, UINT32_MAX, UINT32_MAX};
    if (peer->credentials)
        value = (struct linux_ucred){pid_for_caller(peer->pid, peer->ids),
                                     peer->credentials->user.effective,
                                     peer->credentials->group.effective};
    return option_reply_bytes(reply, BYTES_OF(value));
}

static int get_peer_groups(const struct credentials *peer, struct option_reply *reply)
{
    if (!peer)
        return -ENODATA;
    struct bytes groups = bytes_make(peer->groups, peer->group_count * sizeof(*peer->groups));
    reply->length = groups.length;
    return groups.length > reply->room.length ? -ERANGE : option_reply_bytes(reply, groups);
}

static int get_generic(struct socket *socket, int name, struct option_reply *reply)
{
    switch (name) {
    case SO_TYPE:
        return option_reply_int(reply, socket->type);
    case SO_DOMAIN:
        return option_reply_int(reply, socket->family);
    case SO_PROTOCOL:
        return option_reply_int(reply, socket->protocol);
    case SO_ERROR:
        return option_reply_int(reply,
                                -(socket_take_error(socket) ?: host_stream_take_error(socket)));
    case SO_ACCEPTCONN:
        return option_reply_int(reply, socket->state == TCP_LISTEN);
    case SO_RCVTIMEO:
    case SO_RCVTIMEO_NEW:
        return get_timeout(socket->options.receive_timeout, reply);
    case SO_SNDTIMEO:
    case SO_SNDTIMEO_NEW:
        return get_timeout(socket->options.send_timeout, reply);
    case SO_LINGER:
        return option_reply_bytes(reply, BYTES_OF(socket->options.linger));
    case SO_BINDTODEVICE:
        return get_device_name(socket, reply);
    case SO_PEERCRED:
        return get_peer_credentials(&socket->peer_identity, reply);
    case SO_PEERGROUPS:
        return get_peer_groups(socket->peer_identity.credentials, reply);
    case SO_COOKIE:
        if (reply->room.length < sizeof(socket->cookie))
            return -EINVAL;
        return option_reply_bytes(reply, BYTES_OF(socket->cookie));
    default:
        return options_get_listed(socket, SOL_SOCKET, name, reply);
    }
}

int socket_set_option(struct socket *socket, int level, int name, struct bytes value)
{
    TRY(level == SOL_SOCKET ? set_generic(socket, name, value)
                            : SOCKET_CALL(socket, set_option, level, name, value));
    outside_note_option(socket, level, name);
    uplink_drain(socket->network);
    return 0;
}

int socket_get_option(struct socket *socket, int level, int name, struct option_reply *reply)
{
    if (level == SOL_SOCKET)
        return get_generic(socket, name, reply);
    return SOCKET_CALL(socket, get_option, level, name, reply);
}

/* Sysctls give some of them values beyond what setsockopt takes. */
static int visit_value(struct image *image, struct options *options, int slot)
{
    int32_t level = listed[slot].level;
    int32_t name = listed[slot].name;
    VISIT(image, level);
    VISIT(image, name);
    if ((slot = slot_of(level, name)) < 0)
        return image_require(image, false, "socket option");
    VISIT_WITHIN(image, options->values[slot],
                 slot == OPTION_SO_RCVLOWAT ? 1 : MIN(listed[slot].lowest, 0),
                 listed[slot].kind == FLAG ? 1 : INT32_MAX);
    return image->error;
}

/* An image has those that differ from options.def, by Linux's numbers for them. */
int options_visit(struct image *image, struct socket *socket)
{
    struct options *options = &socket->options;
    if (image->loading)
        options_init(options);
    int changed[OPTION_COUNT] = {0};
    size_t count = 0;
    for (int slot = 0; slot < OPTION_COUNT; slot++) {
        if (options->values[slot] != listed[slot].initial)
            changed[count++] = slot;
    }
    count = image_count(image, count, OPTION_COUNT);
    for (size_t index = 0; index < count; index++)
        TRY(visit_value(image, options, changed[index]));
    VISIT_WITHIN(image, options->receive_timeout, 0, NEVER);
    VISIT_WITHIN(image, options->send_timeout, 0, NEVER);
    VISIT_ABI(image, options->linger);
    VISIT(image, options->send_buffer_chosen);
    return image->error;
}
