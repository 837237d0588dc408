/* The SIOC calls of sentry/net/interfaces.h. */
#include "sentry/net/inet.h"

#include <linux/if.h>
#include <linux/sockios.h>

static void set_address(struct linux_ifreq *request, struct ip_address address)
{
    request->address = inet_format_address(AF_INET, (struct endpoint){address, 0}).in;
}

static void set_name(struct linux_ifreq *request, const struct network_link *interface)
{
    span_copy_string(SPAN_OF(request->name), bytes_of_string(interface->name));
}

static int list_addresses(const struct network *network, uaddr argument)
{
    struct linux_ifconf list;
    TRY(COPY_IN(list, argument));
    SCOPED_TEXT(all);
    TOPOLOGY_FOR_EACH (address, own, addresses, network) {
        const struct network_link *interface = interface_numbered(network, own->interface);
        bool fits = uaddr_is_null(list.requests) ||
                    (int64_t)(all.length + sizeof(struct linux_ifreq)) <= list.length;
        if (!interface || !ip_is_four(own->address) || !fits)
            continue;
        struct linux_ifreq request = {0};
        set_name(&request, interface);
        set_address(&request, own->address);
        text_append(&all, BYTES_OF(request));
    }
    if (all.failed)
        return -ENOMEM;
    if (all.length && !uaddr_is_null(list.requests))
        TRY(copy_out(list.requests, text_bytes(&all)));
    list.length = (int32_t)all.length;
    return COPY_OUT(argument, list.length);
}

static int answer_ipv4(const struct network *network, int index, uint32_t command,
                       struct linux_ifreq *request)
{
    TOPOLOGY_FOR_EACH (address, own, addresses, network) {
        if (own->interface != index || !ip_is_four(own->address))
            continue;
        set_address(request, command == SIOCGIFNETMASK   ? ip_mask(AF_INET, own->prefix)
                             : command == SIOCGIFBRDADDR ? own->broadcast
                                                         : own->address);
        return 0;
    }
    return -EADDRNOTAVAIL;
}

static bool is_ipv4_query(uint32_t command)
{
    return command == SIOCGIFADDR || command == SIOCGIFDSTADDR || command == SIOCGIFNETMASK ||
           command == SIOCGIFBRDADDR;
}

static int answer(const struct network_link *interface, uint32_t command,
                  struct linux_ifreq *request)
{
    switch (command) {
    case SIOCGIFNAME:
        set_name(request, interface);
        return 0;
    case SIOCGIFFLAGS:
        request->flags = (int16_t)interface->flags;
        return 0;
    case SIOCGIFINDEX:
        request->number = interface->index;
        return 0;
    case SIOCGIFMTU:
        request->number = (int32_t)interface->mtu;
        return 0;
    case SIOCGIFTXQLEN:
        request->number = (int32_t)interface->queue_length;
        return 0;
    case SIOCGIFMETRIC:
    case SIOCGIFMAP:
        span_zero(SPAN_OF(request->bytes));
        return 0;
    case SIOCGIFHWADDR:
        request->address = (struct linux_sockaddr_in){.family = interface->hardware_type};
        span_copy(span_after(SPAN_OF(request->bytes), sizeof(request->address.family)),
                  BYTES_OF(interface->hardware_address));
        return 0;
    case SIOCETHTOOL:
        return -EOPNOTSUPP;
    case SIOCSIFFLAGS:
        if (caller_capable(CAP_NET_ADMIN) &&
            !((request->flags ^ interface->flags) & (UINT16_MAX & ~(IFF_LOOPBACK | IFF_RUNNING))))
            return 0;
        __attribute__((fallthrough));
    default:
        return caller_capable(CAP_NET_ADMIN) ? -EOPNOTSUPP : -EPERM;
    }
}

int interface_ioctl(struct network *network, int family, uint32_t command, uaddr argument)
{
    if (command == SIOCGIFCONF) {
        interfaces_update(network);
        return list_addresses(network, argument);
    }
    if (command < SIOCADDRT || command > SIOCETHTOOL ||
        (is_ipv4_query(command) && family != AF_INET))
        return -ENOTTY;
    if (command < SIOCGIFNAME)
        return caller_capable(CAP_NET_ADMIN) ? -EOPNOTSUPP : -EPERM;
    struct linux_ifreq request;
    TRY(COPY_IN(request, argument));
    interfaces_update(network);
    const struct network_link *interface = command == SIOCGIFNAME
                                               ? interface_numbered(network, request.number)
                                               : interface_named(network, BYTES_OF(request.name));
    if (!interface)
        return -ENODEV;
    TRY(is_ipv4_query(command) ? answer_ipv4(network, interface->index, command, &request)
                               : answer(interface, command, &request));
    return COPY_OUT(argument, request);
}
