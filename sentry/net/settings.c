#include "sentry/net/settings.h"

#include "sentry/kernel/kernel.h"

const struct network_settings default_network_settings = {
    .backlog_max = 4096,
    .receive_buffer = 212992,
    .receive_buffer_max = 4194304,
    .send_buffer = 212992,
    .send_buffer_max = 4194304,
    .control_max = 131072,
    .unix_queue_max = 10,
    .ephemeral_ports = {32768, 60999},
    .unprivileged_port = 1024,
    .ping_groups = {1, 0},
    .time_to_live = 64,
    .keepalive_idle = 7200,
    .keepalive_interval = 75,
    .keepalive_probes = 9,
    .fin_timeout = 60,
    .tcp_receive_buffer = {4096, 131072, 6291456},
    .tcp_send_buffer = {4096, 16384, 4194304},
    .syn_cookies = 1,
    .syn_backlog = 4096,
    .time_wait_reuse = 2,
    .fast_open = 1,
};

enum range { ANY, POSITIVE, PORTS, PORT, HOPS, SWITCH, ALWAYS_OFF };

static const struct {
    int32_t lowest, highest;
} ranges[] = {
    [ANY] = {0, INT32_MAX},   [POSITIVE] = {1, INT32_MAX}, [PORTS] = {1, UINT16_MAX},
    [PORT] = {0, UINT16_MAX}, [HOPS] = {1, UINT8_MAX},     [SWITCH] = {0, 1},
    [ALWAYS_OFF] = {0, 0},
};

enum { VALUES_MAX = 3 };

/* An entry's argument has the field's offset, its size and its range in a byte each. */
_Static_assert(sizeof(struct network_settings) <= UINT8_MAX, "offsets fit");
/* clang-format off */
#define SETTING(name_, field, range)                                                   \
    {.name = name_, .mode = S_IFREG | 0644, .show = show, .store = store,              \
     .argument = offsetof(struct network_settings, field) |                            \
                 sizeof(default_network_settings.field) << 8 | (range) << 16}
/* clang-format on */

static struct span field_of(const struct synthetic_node *node)
{
    int64_t argument = node->entry->argument;
    return span_slice(SPAN_OF(node->kernel->network->settings), (uint8_t)argument,
                      (uint8_t)(argument >> 8));
}

static int show(struct synthetic_node *node, struct text *text)
{
    struct reader reader = reader_make(span_bytes(field_of(node)));
    while (reader.rest.length) {
        int32_t value = (int32_t)read_u32(&reader);
        text_printf(text, "%d%c", value, reader.rest.length ? '\t' : '\n');
    }
    return 0;
}

static bool is_blank(uint8_t byte)
{
    return byte == ' ' || byte == '\t' || byte == '\n';
}

static struct bytes next_word(struct bytes *rest)
{
    while (rest->length && is_blank(rest->data[0]))
        *rest = bytes_after(*rest, 1);
    size_t length = 0;
    while (length < rest->length && !is_blank(rest->data[length]))
        length++;
    struct bytes word = bytes_up_to(*rest, length);
    *rest = bytes_after(*rest, length);
    return word;
}

static int store(struct synthetic_node *node, struct bytes text)
{
    struct span field = field_of(node);
    enum range range = (uint8_t)(node->entry->argument >> 16);
    int32_t values[VALUES_MAX] = {0};
    for (size_t index = 0; index < field.length / sizeof(*values); index++) {
        int64_t value = 0;
        TRY(synthetic_parse_number(next_word(&text), ranges[range].lowest, ranges[range].highest,
                                   &value));
        values[index] = (int32_t)value;
    }
    if (next_word(&text).length || (range == PORTS && values[0] > values[1]))
        return -EINVAL;
    span_copy(field, BYTES_OF(values));
    return 0;
}

static const struct synthetic_entry core_entries[] = {
    SETTING("optmem_max", control_max, POSITIVE),
    SETTING("rmem_default", receive_buffer, POSITIVE),
    SETTING("rmem_max", receive_buffer_max, POSITIVE),
    SETTING("somaxconn", backlog_max, ANY),
    SETTING("wmem_default", send_buffer, POSITIVE),
    SETTING("wmem_max", send_buffer_max, POSITIVE),
    {0},
};

static const struct synthetic_entry ipv4_entries[] = {
    SETTING("ip_default_ttl", time_to_live, HOPS),
    SETTING("ip_forward", forwarding, ALWAYS_OFF),
    SETTING("ip_local_port_range", ephemeral_ports, PORTS),
    SETTING("ip_nonlocal_bind", nonlocal_bind, SWITCH),
    SETTING("ip_unprivileged_port_start", unprivileged_port, PORT),
    SETTING("ping_group_range", ping_groups, ANY),
    SETTING("tcp_fastopen", fast_open, ANY),
    SETTING("tcp_fin_timeout", fin_timeout, ANY),
    SETTING("tcp_keepalive_intvl", keepalive_interval, POSITIVE),
    SETTING("tcp_keepalive_probes", keepalive_probes, HOPS),
    SETTING("tcp_keepalive_time", keepalive_idle, POSITIVE),
    SETTING("tcp_max_syn_backlog", syn_backlog, ANY),
    SETTING("tcp_rmem", tcp_receive_buffer, POSITIVE),
    SETTING("tcp_syncookies", syn_cookies, ANY),
    SETTING("tcp_tw_reuse", time_wait_reuse, ANY),
    SETTING("tcp_wmem", tcp_send_buffer, POSITIVE),
    {0},
};

static const struct synthetic_entry ipv6_interface_entries[] = {
    SETTING("disable_ipv6", ipv6_disabled, ALWAYS_OFF),
    SETTING("forwarding", forwarding, ALWAYS_OFF),
    {0},
};

static const struct synthetic_entry ipv6_interfaces[] = {
    SYNTHETIC_DIRECTORY("all", ipv6_interface_entries),
    SYNTHETIC_DIRECTORY("default", ipv6_interface_entries),
    SYNTHETIC_DIRECTORY("lo", ipv6_interface_entries),
    {0},
};

static const struct synthetic_entry ipv6_entries[] = {
    SETTING("bindv6only", ipv6_only, SWITCH),
    SYNTHETIC_DIRECTORY("conf", ipv6_interfaces),
    {0},
};

static const struct synthetic_entry unix_entries[] = {
    SETTING("max_dgram_qlen", unix_queue_max, ANY),
    {0},
};

const struct synthetic_entry network_setting_entries[] = {
    SYNTHETIC_DIRECTORY("core", core_entries),
    SYNTHETIC_DIRECTORY("ipv4", ipv4_entries),
    SYNTHETIC_DIRECTORY("ipv6", ipv6_entries),
    SYNTHETIC_DIRECTORY("unix", unix_entries),
    {0},
};
