#include "gofer/net/policy/pattern.h"

#include <arpa/inet.h>
#include <ctype.h>

enum { LABEL_MAX = 63, ADDRESS_BITS = 128, IPV4_PREFIX_BITS = 96 };

/* clang-format off */
#define FOUR(a, b, c, d, bits) {IPV4_INITIALIZER(a, b, c, d), IPV4_PREFIX_BITS + (bits)}

static const struct network private_networks[] = {
    FOUR(0, 0, 0, 0, 8),     FOUR(10, 0, 0, 0, 8),     FOUR(100, 64, 0, 0, 10),
    FOUR(127, 0, 0, 0, 8),   FOUR(169, 254, 0, 0, 16), FOUR(172, 16, 0, 0, 12),
    FOUR(192, 0, 0, 0, 24),  FOUR(192, 168, 0, 0, 16), FOUR(198, 18, 0, 0, 15),
    FOUR(224, 0, 0, 0, 3),
    {{{0}}, 96}, {{{0, 0x64, 0xff, 0x9b, 0, 1}}, 48}, {{{0xfc}}, 7}, {{{0xfe, 0x80}}, 9},
    {{{0xff}}, 8},
};

static const struct network metadata_networks[] = {
    FOUR(169, 254, 169, 254, 32),                          /* most clouds */
    FOUR(169, 254, 170, 2, 32),                            /* Amazon ECS */
    FOUR(169, 254, 170, 23, 32),                           /* Amazon EKS */
    FOUR(169, 254, 0, 23, 32),                             /* Tencent */
    FOUR(169, 254, 42, 42, 32),                            /* Scaleway */
    FOUR(100, 100, 100, 200, 32),                          /* Alibaba */
    FOUR(168, 63, 129, 16, 32),                            /* Azure */
    FOUR(192, 0, 0, 192, 32),                              /* Oracle */
    {{{0xfd, 0, 0x0e, 0xc2, [14] = 0x02, 0x54}}, 128},     /* Amazon EC2 */
    {{{0xfd, 0, 0x0e, 0xc2, [15] = 0x23}}, 128},           /* Amazon EKS */
    {{{0xfd, 0x20, 0, 0xce, [14] = 0x02, 0x54}}, 128},     /* Google */
    {{{0xfd, 0, 0, 0x42, [15] = 0x42}}, 128},              /* Scaleway */
};

static const struct network nat64 = {{{0, 0x64, 0xff, 0x9b}}, 96};
static const struct network six_to_four = {{{0x20, 0x02}}, 16};
/* clang-format on */

static struct ip_address keep_bits(struct ip_address address, unsigned bits)
{
    for (unsigned index = bits / 8; index < sizeof(address.bytes); index++)
        address.bytes[index] &= index == bits / 8 ? 0xff00 >> bits % 8 : 0;
    return address;
}

static bool network_covers(const struct network *network, struct ip_address address)
{
    return ip_is_four(address) == ip_is_four(network->address) &&
           ip_equal(keep_bits(address, network->bits), network->address);
}

struct ip_address address_unwrap(struct ip_address address)
{
    if (network_covers(&nat64, address))
        return ip_from_four(&address.bytes[IPV4_OFFSET]);
    return network_covers(&six_to_four, address) ? ip_from_four(&address.bytes[2]) : address;
}

static bool is_among(const struct network *networks, size_t count, struct ip_address address)
{
    for (size_t index = 0; index < count; index++) {
        if (network_covers(&networks[index], address))
            return true;
    }
    return false;
}

bool address_is_private(struct ip_address address)
{
    return is_among(private_networks, ARRAY_LENGTH(private_networks), address_unwrap(address));
}

bool address_is_metadata(struct ip_address address)
{
    return is_among(metadata_networks, ARRAY_LENGTH(metadata_networks), address_unwrap(address));
}

struct address_text address_format(struct ip_address address)
{
    struct address_text formatted = {""};
    int family = ip_family(address);
    inet_ntop(family, ip_bytes(&address, family).data, formatted.text, sizeof(formatted.text));
    return formatted;
}

/* The C library takes such a name as an address: 127.1, 0x7f000001, 017700000001. */
static bool is_number(const char *label)
{
    if (strncmp(label, "0x", 2) == 0)
        return !label[2 + strspn(&label[2], "0123456789abcdef")];
    return !label[strspn(label, "0123456789")];
}

const char *host_name_parse(struct bytes text, struct host_name *name)
{
    *name = (struct host_name){""};
    if (text.length && text.data[text.length - 1] == '.')
        text.length--;
    if (text.length == 0)
        return "it has no host";
    if (text.length >= HOST_NAME_BYTES)
        return "a name has at most 253 characters";
    struct host_name normal = {""};
    size_t label = 0;
    for (size_t index = 0; index < text.length; index++) {
        uint8_t byte = text.data[index];
        if (byte == '.' && (index == label || index + 1 == text.length))
            return index ? "it has two dots in a row"
                         : "it starts with a dot; write *.NAME for what is below a name";
        if (byte == '.')
            label = index + 1;
        else if (byte == '*')
            return "a star stands alone, or first as in *.NAME";
        else if (byte > '~' || !(isalnum(byte) || byte == '-' || byte == '_'))
            return "a name has only letters, digits, hyphens, underscores and dots";
        else if (index - label >= LABEL_MAX)
            return "a part of a name has at most 63 characters";
        normal.text[index] = (char)tolower(byte);
    }
    if (is_number(&normal.text[label]))
        return "an IPv4 address is four decimal numbers up to 255, without leading zeros";
    *name = normal;
    return NULL;
}

static int parse_decimal(struct bytes text, int most)
{
    int number = 0;
    for (size_t index = 0; index < text.length && number <= most; index++) {
        if (!isdigit(text.data[index]))
            return -1;
        number = number * 10 + text.data[index] - '0';
    }
    return text.length && number <= most ? number : -1;
}

const char *port_parse(struct bytes text, uint16_t *port)
{
    int number = parse_decimal(text, UINT16_MAX);
    if (number <= 0)
        return "a port is one number from 1 to 65535; leave it out to cover every port";
    *port = number;
    return NULL;
}

/* Gives how many bits the written form has, or zero if it is no address. */
static int parse_address(struct bytes text, struct ip_address *address)
{
    char terminated[INET6_ADDRSTRLEN];
    uint8_t four[IPV4_BYTES];
    if (!span_copy_string(SPAN_OF(terminated), text))
        return 0;
    if (inet_pton(AF_INET, terminated, four) != 1)
        return inet_pton(AF_INET6, terminated, address->bytes) == 1 ? ADDRESS_BITS : 0;
    *address = ip_from_four(four);
    return ADDRESS_BITS - IPV4_PREFIX_BITS;
}

static const char *parse_name_pattern(struct bytes host, struct pattern *pattern)
{
    if (bytes_find(host, ':') < host.length)
        return "it is no IPv6 address; with a port, one is written as [2001:db8::1]:443";
    if (bytes_equal_string(host, "*")) {
        pattern->kind = PATTERN_ANY_NAME;
        return NULL;
    }
    bool is_below = bytes_equal_string(bytes_up_to(host, 2), "*.");
    pattern->kind = is_below ? PATTERN_BELOW_NAME : PATTERN_NAME;
    return host_name_parse(bytes_after(host, is_below ? 2 : 0), &pattern->name);
}

static const char *parse_host(struct bytes host, struct pattern *pattern)
{
    size_t slash = bytes_find(host, '/');
    struct network *network = &pattern->network;
    int width = parse_address(bytes_up_to(host, slash), &network->address);
    if (width == 0)
        return slash < host.length
                   ? "only an address can have a slash after it; rules have no paths"
                   : parse_name_pattern(host, pattern);
    int bits = slash < host.length ? parse_decimal(bytes_after(host, slash + 1), width) : width;
    if (bits < 0)
        return "a prefix length is from 0 to 32 for IPv4, and to 128 for IPv6";
    pattern->kind = PATTERN_NETWORK;
    network->bits = ADDRESS_BITS - width + bits;
    if (!network_covers(network, network->address))
        return "it has bits set past the prefix; write the network's first address, or no prefix";
    return NULL;
}

const char *pattern_parse(const char *text, struct pattern *pattern)
{
    *pattern = (struct pattern){0};
    if (strstr(text, "://"))
        return "it is a URL; write only the host, and a port if you wish";
    if (strpbrk(text, " \t,;"))
        return "it has a space or a separator; give each host a string of its own";
    struct bytes host = bytes_of_string(text);
    const char *colon = strchr(text, ':') == strrchr(text, ':') ? strchr(text, ':') : NULL;
    if (text[0] == '[') {
        const char *end = strchr(text, ']');
        if (!end || (end[1] && end[1] != ':'))
            return "brackets go round an IPv6 address or network, as in [2001:db8::/32]:443";
        host = bytes_slice(host, 1, end - text - 1);
        colon = end[1] ? &end[1] : NULL;
    } else if (colon) {
        host = bytes_up_to(host, colon - text);
    }
    return parse_host(host, pattern)
               ?: (colon ? port_parse(bytes_of_string(&colon[1]), &pattern->port) : NULL);
}

bool pattern_covers_name(const struct pattern *pattern, const struct host_name *name)
{
    if (!name->text[0] || pattern->kind == PATTERN_NETWORK)
        return false;
    if (pattern->kind != PATTERN_BELOW_NAME)
        return pattern->kind == PATTERN_ANY_NAME || strcmp(name->text, pattern->name.text) == 0;
    size_t length = strlen(name->text);
    size_t suffix = strlen(pattern->name.text);
    return length > suffix && name->text[length - suffix - 1] == '.' &&
           strcmp(&name->text[length - suffix], pattern->name.text) == 0;
}

bool pattern_covers_address(const struct pattern *pattern, struct ip_address address)
{
    return pattern->kind == PATTERN_NETWORK && network_covers(&pattern->network, address);
}

bool pattern_is_one_address(const struct pattern *pattern)
{
    return pattern->kind == PATTERN_NETWORK && pattern->network.bits == ADDRESS_BITS;
}
