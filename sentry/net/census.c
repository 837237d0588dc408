#include "sentry/net/census.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "sentry/net/udp.h"

struct queue_sizes census_queue_sizes(struct socket *socket)
{
    if (socket->state == TCP_LISTEN)
        return (struct queue_sizes){(uint32_t)socket->pending.length, 0};
    if (socket->protocol == IPPROTO_UDP)
        return (struct queue_sizes){(uint32_t)datagram_queue_cost(&udp_of(socket)->queue), 0};
    return (struct queue_sizes){(uint32_t)socket->ops->measure(socket, FIONREAD),
                                (uint32_t)socket->ops->measure(socket, SIOCOUTQ)};
}

bool census_includes(struct socket *socket, int family, int protocol)
{
    if (socket->family != family || socket->protocol != protocol)
        return false;
    return protocol == IPPROTO_UDP ? tree_is_linked(&inet_of(socket)->bound_link)
                                   : socket->state != TCP_CLOSE;
}
