/*
 * DNS under a policy. A query that goes upstream is built afresh from an allowed name and a type,
 * so nothing else of the guest's message leaves. The library has one channel for the process.
 */
#include <sys/select.h> /* ares.h needs it first */

/* clang-format off */
#include <ares.h>
#include <arpa/nameser.h>

/* That header brings its own. */
#undef MIN
#undef MAX
/* clang-format on */

#include "gofer/net/proxy/proxy.h"
#include "platform/base/codec.h"
#include "platform/base/heap.h"
#include "platform/base/tree.h"

enum { LOOKUPS_MAX = 1024, ADDRESSES_MAX = 64, TIMEOUT_MILLISECONDS = 2000, TRIES = 2 };
enum { TYPE_SVCB = 64, QUESTION_MAX = NS_MAXCDNAME + NS_QFIXEDSZ };
enum { FLAG_REPLY = 0x8000, FLAG_OPCODE = 0x7800, FLAG_TRUNCATED = 0x200, FLAG_RECURSION = 0x180 };
enum { POINTER_TO_QUESTION = 0xc000 | NS_HFIXEDSZ };

struct lookup {
    struct proxy *proxy;
    struct envelope_head head;
    struct target target;
    uint16_t id;
    uint16_t type;
    size_t question_length;
    uint8_t question[QUESTION_MAX]; /* as the guest wrote it */
};

struct record {
    struct ip_address address;
    uint32_t seconds;
};

struct resolver_socket {
    struct tree_link link;
    struct source source;
};

static ares_channel channel;
static struct tree sockets;
static size_t lookup_count;

static void socket_ready(struct source *source, uint32_t events)
{
    ares_process_fd(channel, events & ~EPOLLOUT ? source->fd : ARES_SOCKET_BAD,
                    events & EPOLLOUT ? source->fd : ARES_SOCKET_BAD);
}

static void watch_socket(void *argument, ares_socket_t fd, int readable, int writable)
{
    struct proxy *proxy = argument;
    struct resolver_socket *watched = TREE_FIND(&sockets, fd, struct resolver_socket, link);
    if (!watched) {
        watched = NEW(struct resolver_socket);
        if (!watched)
            return;
        watched->source = (struct source){.ready = socket_ready, .fd = fd};
        tree_insert(&sockets, &watched->link, fd);
    }
    if (readable || writable) {
        loop_watch(&proxy->loop, &watched->source, EPOLLIN | (writable ? EPOLLOUT : 0));
        return;
    }
    loop_forget(&proxy->loop, &watched->source);
    tree_remove(&sockets, &watched->link);
    heap_free(watched);
}

static bool open_channel(struct proxy *proxy)
{
    if (channel)
        return true;
    SCOPED_ENVELOPE(servers);
    proxy_ask_keeper(ENVELOPE_RESOLVERS, "", &servers);
    struct ares_options options = {.timeout = TIMEOUT_MILLISECONDS,
                                   .tries = TRIES,
                                   .lookups = "b",
                                   .sock_state_cb = watch_socket,
                                   .sock_state_cb_data = proxy};
    const int given = ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_LOOKUPS | ARES_OPT_DOMAINS |
                      ARES_OPT_SOCK_STATE_CB;
    if (!servers.length || ares_init_options(&channel, &options, given) != ARES_SUCCESS)
        return false;
    if (ares_set_servers_csv(channel, servers.body) != ARES_SUCCESS)
        ares_destroy(MOVE(channel));
    return channel;
}

int resolver_tick(void)
{
    if (lookup_count == 0)
        return -1;
    ares_process_fd(channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    struct timeval wait;
    if (!ares_timeout(channel, NULL, &wait))
        return -1;
    return (int)(wait.tv_sec * 1000 + wait.tv_usec / 1000 + 1);
}

static void send_answer(const struct lookup *lookup, struct bytes message)
{
    struct envelope_head head = lookup->head;
    head.kind = ENVELOPE_ANSWER;
    envelope_send(PROXY_FD_GUARD, &head, message, NULL, 0);
}

/* The header and the question. */
static void write_start(struct writer *writer, const struct lookup *lookup, uint16_t flags,
                        uint16_t answers)
{
    write_u16(writer, lookup->id);
    write_u16(writer, htons(FLAG_REPLY | FLAG_RECURSION | flags));
    write_u16(writer, htons(lookup->question_length > 0));
    write_u16(writer, htons(answers));
    write_u32(writer, 0);
    write_bytes(writer, bytes_make(lookup->question, lookup->question_length));
}

static void answer(const struct lookup *lookup, uint16_t flags, const struct record *records,
                   size_t count)
{
    uint8_t buffer[NS_PACKETSZ + ADDRESSES_MAX * (2 + NS_RRFIXEDSZ + NS_IN6ADDRSZ)];
    int family = lookup->type == ns_t_a ? AF_INET : AF_INET6;
    size_t width = family == AF_INET ? NS_INADDRSZ : NS_IN6ADDRSZ;
    size_t room = NS_PACKETSZ - NS_HFIXEDSZ - lookup->question_length;
    if (lookup->head.flow.protocol == IPPROTO_UDP)
        count = MIN(count, room / (2 + NS_RRFIXEDSZ + width));
    struct writer writer = writer_make(SPAN_OF(buffer));
    write_start(&writer, lookup, flags, count);
    for (size_t index = 0; index < count; index++) {
        write_u16(&writer, htons(POINTER_TO_QUESTION));
        write_u16(&writer, htons(lookup->type));
        write_u16(&writer, htons(ns_c_in));
        write_u32(&writer, htonl(records[index].seconds));
        write_u16(&writer, htons(width));
        write_bytes(&writer, ip_bytes(&records[index].address, family));
    }
    send_answer(lookup, writer_bytes(&writer));
}

static void note(const struct lookup *lookup, const struct decision *decision, const char *detail)
{
    audit_note(&lookup->proxy->audit, AUDIT_LOOKUP, &lookup->head.flow, lookup->target.name.text,
               decision, detail);
}

static int parse_records(uint16_t type, struct bytes reply, struct record *records)
{
    struct ares_addrttl four[ADDRESSES_MAX];
    struct ares_addr6ttl six[ADDRESSES_MAX];
    int count = ADDRESSES_MAX;
    int length = (int)reply.length;
    if ((type == ns_t_a ? ares_parse_a_reply(reply.data, length, NULL, four, &count)
                        : ares_parse_aaaa_reply(reply.data, length, NULL, six, &count)))
        return 0;
    for (int index = 0; index < count; index++) {
        int seconds = type == ns_t_a ? four[index].ttl : six[index].ttl;
        records[index].seconds = seconds < 0 ? 0 : seconds;
        if (type == ns_t_a)
            records[index].address = ip_from_four((const uint8_t *)&four[index].ipaddr);
        else
            span_copy(SPAN_OF(records[index].address), BYTES_OF(six[index].ip6addr));
    }
    return count;
}

/* The guard hears of each address before the guest does. */
static void answer_addresses(const struct lookup *lookup, const struct decision *allowed,
                             struct bytes reply)
{
    struct record records[ADDRESSES_MAX];
    struct target target = lookup->target;
    target.has_address = true;
    SCOPED_TEXT(listed);
    size_t kept = 0;
    for (int index = 0, count = parse_records(lookup->type, reply, records); index < count;
         index++) {
        target.peer.address = records[index].address;
        struct decision decision = policy_decide(lookup->proxy->policy, &target);
        if (!decision.allowed) {
            note(lookup, &decision, NULL);
            continue;
        }
        resolved_add(&lookup->proxy->resolved, &target.name, target.peer.address,
                     records[index].seconds);
        struct envelope_head head = {
            .kind = ENVELOPE_RESOLVED, .token = records[index].seconds, .flow.peer = target.peer};
        envelope_send(PROXY_FD_GUARD, &head, bytes_of_string(target.name.text), NULL, 0);
        text_printf(&listed, "%s%s", kept ? " " : "", address_format(target.peer.address).text);
        records[kept++] = records[index];
    }
    note(lookup, allowed, listed.data);
    answer(lookup, ns_r_noerror, records, kept);
}

/* Records of other types allow nothing, so they pass as they came. */
static void answer_verbatim(const struct lookup *lookup, struct bytes reply)
{
    uint8_t buffer[ENVELOPE_BODY_MAX];
    bool is_datagram = lookup->head.flow.protocol == IPPROTO_UDP;
    if (reply.length > (is_datagram ? NS_PACKETSZ : sizeof(buffer))) {
        answer(lookup, FLAG_TRUNCATED, NULL, 0);
        return;
    }
    span_copy(SPAN_OF(buffer), reply);
    span_copy(SPAN_OF(buffer), BYTES_OF(lookup->id));
    span_copy(span_after(SPAN_OF(buffer), NS_HFIXEDSZ),
              bytes_make(lookup->question, lookup->question_length));
    send_answer(lookup, bytes_make(buffer, reply.length));
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the library's type for a callback */
static void hear_reply(void *argument, int status, int timeouts, unsigned char *reply, int length)
{
    (void)timeouts;
    AUTO_FREE struct lookup *lookup = argument;
    lookup_count--;
    struct decision decision = policy_decide(lookup->proxy->policy, &lookup->target);
    bool is_answered = decision.allowed && status == ARES_SUCCESS;
    if (is_answered && (lookup->type == ns_t_a || lookup->type == ns_t_aaaa)) {
        answer_addresses(lookup, &decision, bytes_make(reply, length));
        return;
    }
    note(lookup, &decision, NULL);
    if (is_answered)
        answer_verbatim(lookup, bytes_make(reply, length));
    else if (!decision.allowed || status == ARES_ENOTFOUND)
        answer(lookup, ns_r_nxdomain, NULL, 0);
    else
        answer(lookup, status == ARES_ENODATA ? ns_r_noerror : ns_r_servfail, NULL, 0);
}

/* Gives whether it is one question about the Internet. The library escapes odd bytes in `name`. */
static bool parse_query(struct lookup *lookup, struct bytes query, char **name)
{
    struct reader reader = reader_make(query);
    lookup->id = read_u16(&reader);
    uint16_t flags = ntohs(read_u16(&reader));
    uint16_t questions = ntohs(read_u16(&reader));
    read_bytes(&reader, 3 * sizeof(uint16_t));
    struct bytes question = reader.rest;
    long length = 0;
    if (question.length == 0 || flags & (FLAG_REPLY | FLAG_OPCODE) || questions != 1 ||
        ares_expand_name(question.data, query.data, (int)query.length, name, &length) ||
        length > NS_MAXCDNAME)
        return false;
    read_bytes(&reader, length);
    lookup->type = ntohs(read_u16(&reader));
    if (ntohs(read_u16(&reader)) != ns_c_in)
        return false;
    lookup->question_length =
        span_copy(SPAN_OF(lookup->question), bytes_up_to(question, length + NS_QFIXEDSZ));
    return true;
}

void resolver_take(struct proxy *proxy, const struct envelope *query)
{
    struct lookup lookup = {.proxy = proxy, .head = query->head};
    char *name = NULL;
    bool is_query = parse_query(&lookup, envelope_body(query), &name);
    struct decision decision = {.reason = "it is no query for a host name"};
    if (is_query && !host_name_parse(bytes_of_string(name), &lookup.target.name))
        decision = policy_decide(proxy->policy, &lookup.target);
    if (!decision.allowed)
        audit_note(&proxy->audit, AUDIT_LOOKUP, &lookup.head.flow, name ?: "", &decision, NULL);
    ares_free_string(name);
    if (!decision.allowed) {
        answer(&lookup, is_query ? ns_r_nxdomain : ns_r_formerr, NULL, 0);
        return;
    }
    /* Service bindings would offer QUIC, an encrypted ClientHello and addresses of their own. */
    bool is_withheld = lookup.type >= TYPE_SVCB && lookup.type <= ns_t_any;
    struct lookup *pending = !is_withheld && lookup_count < LOOKUPS_MAX && open_channel(proxy)
                                 ? NEW(struct lookup)
                                 : NULL;
    if (!pending) {
        note(&lookup, &decision, NULL);
        answer(&lookup, is_withheld ? ns_r_noerror : ns_r_servfail, NULL, 0);
        return;
    }
    *pending = lookup;
    lookup_count++;
    ares_query(channel, lookup.target.name.text, ns_c_in, lookup.type, hear_reply, pending);
}
