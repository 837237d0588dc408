/* A connection that the proxy carries, as its two halves see it: connection.c and http.c. */
#pragma once

#include "gofer/net/proxy/proxy.h"
#include "gofer/net/proxy/side.h"
#include "gofer/net/proxy/tls.h"

enum stage {
    STAGE_FIRST_LINE, /* finding out which protocol the guest speaks */
    STAGE_HELLO,
    STAGE_SERVER_HANDSHAKE,
    STAGE_GUEST_HANDSHAKE,
    STAGE_HTTP,
    STAGE_OPAQUE,
    STAGE_CLOSING, /* the guest gets what is left of its output */
};

struct connection {
    struct list_link link;
    struct proxy *proxy;
    struct flow flow;
    enum stage stage;
    struct side guest;
    struct side server;
    bool needs_address_rule; /* it was let through without a name that a name rule could trust */
    bool guest_is_gone;
    struct list_link orphan_link;
    int64_t deadline; /* of an orphan */
    size_t
        examined; /* of the guest's input: passed on before its first line ended, or in a hello */
    SSL *greeter; /* the guest's TLS, until it is accepted or dropped */
    struct hello hello;
    struct target target; /* with the name that the guest last used, if it has used one */
    struct http *http;
};

/* Decides on the name that the guest has just used, and logs a denial. */
struct decision connection_decide(struct connection *connection, const struct host_name *name);

/* Logs a denial that no rule made. */
void connection_note_refusal(struct connection *connection, const char *reason);

struct http *http_create(struct connection *connection);
void http_free(struct http *http);

/* Moves what it can from each side's input to the other's output. Gives whether anything moved. */
bool http_advance(struct http *http);
