#include "sentry/net/files.h"

#include <inttypes.h>

#include "sentry/kernel/kernel.h"
#include "sentry/net/census.h"
#include "sentry/net/udp.h"
#include "sentry/net/unix.h"

enum { UNIX_ACCEPTS = 1 << 16, UNIX_UNCONNECTED = 1, UNIX_CONNECTED = 3 };

/* The argument of a table of IP sockets. */
#define KIND(family, protocol) ((family) << 8 | (protocol))

/* An address is shown as words in the machine's order. */
static void put_endpoint(struct text *text, int family, const struct endpoint *endpoint)
{
    struct reader words = reader_make(ip_bytes(&endpoint->address, family));
    while (words.rest.length)
        text_printf(text, "%08X", read_u32(&words));
    text_printf(text, ":%04X ", endpoint->port);
}

static void put_inet(struct text *text, struct socket *socket, size_t row)
{
    struct queue_sizes sizes = census_queue_sizes(socket);
    text_printf(text, "%4zu: ", row);
    put_endpoint(text, socket->family, &inet_of(socket)->local);
    put_endpoint(text, socket->family, &inet_of(socket)->remote);
    text_printf(text, "%02X %08X:%08X 00:00000000 00000000 %5u        0 %" PRIu64 " 1 %016" PRIx64,
                socket->state, sizes.unsent, sizes.unread, socket->user,
                socket_inode_number(socket), socket->cookie);
    if (socket->protocol == IPPROTO_UDP)
        text_printf(text, " %u\n", udp_of(socket)->drops);
    else
        text_printf(text, " 20 0 0 10 -1\n");
}

static int show_inet(struct synthetic_node *node, struct text *text)
{
    int family = (int)(node->entry->argument >> 8);
    int protocol = (uint8_t)node->entry->argument;
    text_printf(text, "  sl  %s st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode%s\n",
                family == AF_INET
                    ? "local_address rem_address  "
                    : "local_address                         remote_address                       ",
                protocol == IPPROTO_TCP ? "" : " ref pointer drops");
    size_t row = 0;
    LIST_FOR_EACH (struct socket, socket, &node->kernel->network->sockets, network_link) {
        if (census_includes(socket, family, protocol))
            put_inet(text, socket, row++);
    }
    return 0;
}

static void put_unix(struct text *text, struct socket *socket)
{
    text_printf(text, "%016" PRIx64 ": 00000002 00000000 %08X %04X %02X %5" PRIu64, socket->cookie,
                socket->state == TCP_LISTEN ? UNIX_ACCEPTS : 0, socket->type,
                socket->state == TCP_ESTABLISHED ? UNIX_CONNECTED : UNIX_UNCONNECTED,
                socket_inode_number(socket));
    struct bytes name = unix_name_bytes(&unix_of(socket)->name);
    for (size_t index = 0; index < name.length; index++)
        text_printf(text, "%s%c", index ? "" : " ", name.data[index] ?: '@');
    text_printf(text, "\n");
}

static int show_unix(struct synthetic_node *node, struct text *text)
{
    text_printf(text, "Num       RefCount Protocol Flags    Type St Inode Path\n");
    LIST_FOR_EACH (struct socket, socket, &node->kernel->network->sockets, network_link) {
        if (socket->family == AF_UNIX)
            put_unix(text, socket);
    }
    return 0;
}

static int show_netlink(struct synthetic_node *node, struct text *text)
{
    text_printf(text, "sk               Eth Pid        Groups   Rmem     Wmem     Dump  Locks    "
                      "Drops    Inode\n");
    LIST_FOR_EACH (struct socket, socket, &node->kernel->network->sockets, network_link) {
        struct socket_address name;
        if (socket->family == AF_NETLINK && socket->ops->name(socket, &name) == 0 && name.nl.port)
            text_printf(text,
                        "%016" PRIx64
                        " %-3d %-10u %08x 0        0        0     2        0        %" PRIu64 "\n",
                        socket->cookie, socket->protocol, name.nl.port, name.nl.groups,
                        socket_inode_number(socket));
    }
    return 0;
}

static size_t count_inet(struct network *network, int family, int protocol)
{
    size_t count = 0;
    LIST_FOR_EACH (struct socket, socket, &network->sockets, network_link)
        count += census_includes(socket, family, protocol);
    return count;
}

static int show_counts(struct synthetic_node *node, struct text *text)
{
    struct network *network = node->kernel->network;
    int family = (int)node->entry->argument;
    size_t tcp = count_inet(network, family, IPPROTO_TCP);
    size_t udp = count_inet(network, family, IPPROTO_UDP);
    if (family == AF_INET6)
        text_printf(text,
                    "TCP6: inuse %zu\nUDP6: inuse %zu\nRAW6: inuse 0\nFRAG6: inuse 0 memory 0\n",
                    tcp, udp);
    else
        text_printf(text,
                    "sockets: used %zu\nTCP: inuse %zu orphan 0 tw 0 alloc %zu mem 0\nUDP: inuse "
                    "%zu mem 0\nRAW: inuse 0\nFRAG: inuse 0 memory 0\n",
                    network->sockets.length, tcp, tcp + count_inet(network, AF_INET6, IPPROTO_TCP),
                    udp);
    return 0;
}

static int show_protocols(struct synthetic_node *node, struct text *text)
{
    struct network *network = node->kernel->network;
    size_t established = 0;
    LIST_FOR_EACH (struct socket, socket, &network->sockets, network_link)
        established += socket->protocol == IPPROTO_TCP &&
                       (socket->state == TCP_ESTABLISHED || socket->state == TCP_CLOSE_WAIT);
    text_printf(text, "Ip: Forwarding DefaultTTL\nIp: 2 %d\n", network->settings.time_to_live);
    text_printf(text, "Tcp: CurrEstab\nTcp: %zu\n", established);
    return 0;
}

const struct synthetic_entry network_table_entries[] = {
    SYNTHETIC_TEXT(
        "arp", "IP address       HW type     Flags       HW address            Mask     Device\n"),
    SYNTHETIC_FILE("dev", show_devices),
    SYNTHETIC_FILE("if_inet6", show_addresses_six),
    SYNTHETIC_FILE("ipv6_route", show_routes_six),
    SYNTHETIC_FILE("netlink", show_netlink),
    SYNTHETIC_VARIANT("raw", show_inet, KIND(AF_INET, IPPROTO_RAW)),
    SYNTHETIC_VARIANT("raw6", show_inet, KIND(AF_INET6, IPPROTO_RAW)),
    SYNTHETIC_FILE("route", show_routes_four),
    SYNTHETIC_FILE("snmp", show_protocols),
    SYNTHETIC_VARIANT("sockstat", show_counts, AF_INET),
    SYNTHETIC_VARIANT("sockstat6", show_counts, AF_INET6),
    SYNTHETIC_VARIANT("tcp", show_inet, KIND(AF_INET, IPPROTO_TCP)),
    SYNTHETIC_VARIANT("tcp6", show_inet, KIND(AF_INET6, IPPROTO_TCP)),
    SYNTHETIC_VARIANT("udp", show_inet, KIND(AF_INET, IPPROTO_UDP)),
    SYNTHETIC_VARIANT("udp6", show_inet, KIND(AF_INET6, IPPROTO_UDP)),
    SYNTHETIC_FILE("unix", show_unix),
    {0},
};
