/* What the fuzzers of the proxy and the network Gofer share. */
#pragma once

#include "gofer/net/proxy/proxy.h"

/*
 * Appends the encoding of a policy that allows a.example and the names below it, but not
 * deny.a.example:80; has a credential for key.example; and allows the address 127.0.0.3.
 */
void example_policy_encode(struct text *encoded);

/* Under that policy, where a.example and key.example have been resolved to 192.0.2.1. */
void example_proxy_init(struct proxy *proxy);

struct ip_address example_address(const char *text);

/* A pair of connected sockets that never block. */
void example_pair(int type, int ends[2]);

/* Handles events until none is ready. */
void example_settle(struct loop *loop);
