#include "sentry/net/interfaces.h"

#include <net/if_arp.h>

#include <linux/if.h>
#include <linux/sockios.h>

#include "sentry/net/inet.h"

const struct interface loopback_interface = {
    .index = LOOPBACK_INDEX,
    .name = "lo",
    .flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING | IFF_LOWER_UP,
    .mtu = LOOPBACK_MTU,
    .queue_length = 1000,
    .hardware_type = ARPHRD_LOOPBACK,
};

const struct interface *interface_numbered(int index)
{
    return index == LOOPBACK_INDEX ? &loopback_interface : NULL;
}

const struct interface *interface_named(struct bytes name)
{
    name = bytes_up_to(name, bytes_find(name, 0));
    return bytes_equal_string(name, loopback_interface.name) ? &loopback_interface : NULL;
}

static void set_address(struct linux_ifreq *request, struct ip_address address)
{
    request->address = inet_format_address(AF_INET, (struct endpoint){address, 0}).in;
}

static void set_name(struct linux_ifreq *request, const struct interface *interface)
{
    span_copy_string(SPAN_OF(request->name), bytes_of_string(interface->name));
}

static int list_addresses(uaddr argument)
{
    struct linux_ifconf list;
    TRY(COPY_IN(list, argument));
    struct linux_ifreq request = {0};
    set_name(&request, &loopback_interface);
    set_address(&request, ip_loopback(AF_INET));
    bool fits = list.length >= (int32_t)sizeof(request);
    if (fits && !uaddr_is_null(list.requests))
        TRY(COPY_OUT(list.requests, request));
    list.length = fits || uaddr_is_null(list.requests) ? sizeof(request) : 0;
    return COPY_OUT(argument, list.length);
}

static bool is_ipv4_query(uint32_t command)
{
    return command == SIOCGIFADDR || command == SIOCGIFDSTADDR || command == SIOCGIFNETMASK ||
           command == SIOCGIFBRDADDR;
}

static int answer(const struct interface *interface, uint32_t command, struct linux_ifreq *request)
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
    case SIOCGIFADDR:
    case SIOCGIFDSTADDR:
        set_address(request, ip_loopback(AF_INET));
        return 0;
    case SIOCGIFNETMASK:
        set_address(request, IPV4(255, 0, 0, 0));
        return 0;
    case SIOCGIFBRDADDR:
        set_address(request, ip_any(AF_INET));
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

int interface_ioctl(int family, uint32_t command, uaddr argument)
{
    if (command == SIOCGIFCONF)
        return list_addresses(argument);
    if (command < SIOCADDRT || command > SIOCETHTOOL ||
        (is_ipv4_query(command) && family != AF_INET))
        return -ENOTTY;
    if (command < SIOCGIFNAME)
        return caller_capable(CAP_NET_ADMIN) ? -EOPNOTSUPP : -EPERM;
    struct linux_ifreq request;
    TRY(COPY_IN(request, argument));
    const struct interface *interface = command == SIOCGIFNAME
                                            ? interface_numbered(request.number)
                                            : interface_named(BYTES_OF(request.name));
    if (!interface)
        return -ENODEV;
    TRY(answer(interface, command, &request));
    return COPY_OUT(argument, request);
}
