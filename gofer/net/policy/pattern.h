/* Host names and networks, as policies and guests write them. */
#pragma once

#include "platform/base/ip.h"

enum { PORT_DNS = 53, PORT_HTTP = 80, PORT_HTTPS = 443 };
enum { HOST_NAME_BYTES = 254 };

/* In its one normal form: ASCII, lower case and without a trailing dot. Empty stands for none. */
struct host_name {
    char text[HOST_NAME_BYTES];
};

struct network {
    struct ip_address address;
    uint8_t bits; /* of the 128 */
};

enum pattern_kind { PATTERN_NAME, PATTERN_BELOW_NAME, PATTERN_ANY_NAME, PATTERN_NETWORK };

struct pattern {
    enum pattern_kind kind;
    struct host_name name;
    struct network network;
    uint16_t port; /* zero for every port */
};

/* These three give NULL, or what is wrong with the text. A bad name leaves `name` empty. */
const char *host_name_parse(struct bytes text, struct host_name *name);
const char *pattern_parse(const char *text, struct pattern *pattern);
const char *port_parse(struct bytes text, uint16_t *port);

bool pattern_covers_name(const struct pattern *pattern, const struct host_name *name);
bool pattern_covers_address(const struct pattern *pattern, struct ip_address address);
bool pattern_is_one_address(const struct pattern *pattern);

/* The IPv4 address that a NAT64 or 6to4 one leads to, or else the address itself. */
struct ip_address address_unwrap(struct ip_address address);

/* Private, loopback, link-local, multicast and the like. */
bool address_is_private(struct ip_address address);
bool address_is_metadata(struct ip_address address);

struct address_text {
    char text[INET6_ADDRSTRLEN];
};

struct address_text address_format(struct ip_address address);
