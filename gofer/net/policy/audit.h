/* Records for the audit log. A jailed process sends them to the keeper, which writes the log. */
#pragma once

#include "gofer/net/loop.h"
#include "gofer/net/policy/flow.h"
#include "gofer/net/policy/policy.h"

enum audit_event { AUDIT_LOOKUP, AUDIT_CONNECT, AUDIT_CLOSE, AUDIT_INJECT, AUDIT_EVENTS };

enum { AUDIT_TEXT_BYTES = 320 };

/* The keeper trusts no field to be in range or terminated. */
struct audit_record {
    uint32_t event; /* AUDIT_EVENTS in one that only reports drops */
    uint32_t denied;
    struct flow flow; /* its protocol is zero for a host's Unix socket, whose path is `name` */
    uint64_t sent;
    uint64_t received;
    uint64_t dropped; /* before this one, as the socket was full */
    char name[AUDIT_TEXT_BYTES];
    char rule[AUDIT_TEXT_BYTES];
    char detail[AUDIT_TEXT_BYTES]; /* why it was denied, a lookup's answer, or a header's name */
};

struct audit {
    struct loop *loop;
    struct source source; /* watched while there are drops to report */
    uint64_t dropped;
};

/* `fd` is -1 without a log. */
void audit_init(struct audit *audit, struct loop *loop, int fd);

/* Neither blocks. `detail` may be NULL, and a denial's reason takes its place. */
void audit_note(struct audit *audit, enum audit_event event, const struct flow *flow,
                const char *name, const struct decision *decision, const char *detail);
void audit_note_close(struct audit *audit, const struct flow *flow, const char *name,
                      const struct rule *rule, uint64_t sent, uint64_t received);
