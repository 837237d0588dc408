#include "gofer/net/policy/audit.h"

#include <stdio.h>
#include <sys/socket.h>

static bool send_record(struct audit *audit, struct audit_record *record)
{
    record->dropped = audit->dropped;
    struct iovec vector = {record, sizeof(*record)};
    struct msghdr message = {.msg_iov = &vector, .msg_iovlen = 1};
    if (sendmsg(audit->source.fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
        return false;
    audit->dropped = 0;
    return true;
}

static void report_drops(struct source *source, uint32_t events)
{
    struct audit *audit = CONTAINER_OF(source, struct audit, source);
    if (events != EPOLLOUT || send_record(audit, &(struct audit_record){.event = AUDIT_EVENTS}))
        loop_forget(audit->loop, source);
}

void audit_init(struct audit *audit, struct loop *loop, int fd)
{
    *audit = (struct audit){.loop = loop, .source = {.ready = report_drops, .fd = fd}};
}

static void describe_and_send(struct audit *audit, struct audit_record *record, const char *name,
                              const struct rule *rule)
{
    span_copy_string(SPAN_OF(record->name), bytes_of_string(name));
    if (rule)
        (void)snprintf(record->rule, sizeof(record->rule), "%s %s", rule_list_name(rule->list),
                       rule->words.text);
    if (send_record(audit, record))
        return;
    audit->dropped++;
    loop_watch(audit->loop, &audit->source, EPOLLOUT);
}

void audit_note(struct audit *audit, enum audit_event event, const struct flow *flow,
                const char *name, const struct decision *decision, const char *detail)
{
    if (audit->source.fd < 0)
        return;
    struct audit_record record = {.event = event, .denied = !decision->allowed, .flow = *flow};
    span_copy_string(SPAN_OF(record.detail), bytes_of_string(decision->reason ?: detail ?: ""));
    describe_and_send(audit, &record, name, decision->rule);
}

void audit_note_close(struct audit *audit, const struct flow *flow, const char *name,
                      const struct rule *rule, uint64_t sent, uint64_t received)
{
    if (audit->source.fd < 0)
        return;
    struct audit_record record = {
        .event = AUDIT_CLOSE, .flow = *flow, .sent = sent, .received = received};
    describe_and_send(audit, &record, name, rule);
}
