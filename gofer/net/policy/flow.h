/* What a policy decides about. */
#pragma once

#include "platform/base/ip.h"

enum { FLOW_COMMAND_BYTES = 16 };

/* A connection, or the datagrams between one socket and one peer. */
struct flow {
    int protocol; /* IPPROTO_TCP, IPPROTO_UDP, or IPPROTO_ICMP for ping in either family */
    bool inbound;
    struct endpoint peer;             /* never the unspecified address: that has become loopback */
    uint16_t local_port;              /* of an inbound flow, and of datagrams */
    uint32_t pid;                     /* these two are the Sentry's word, fit only for the log */
    char command[FLOW_COMMAND_BYTES]; /* terminated */
};
