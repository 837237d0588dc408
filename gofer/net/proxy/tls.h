/* The sandbox's certificate authority, and the two ends of an intercepted connection. */
#pragma once

#include <openssl/ssl.h>

#include "gofer/net/policy/pattern.h"
#include "platform/base/text.h"

/*
 * With `roots`, a file of the certificates to verify servers by, it makes an authority too. Its key
 * is in the file `secret`, or is a new one if that is -1.
 */
bool tls_init(int roots, int secret, struct text *authority_certificate);

struct hello {
    bool is_complete;
    bool is_encrypted; /* the name that the server acts on may be hidden */
    bool is_accepted;
    struct host_name name; /* empty if there is none, or a bad one */
};

/* The guest's end, which reads only what tls_read_hello gives it until tls_accept. */
SSL *tls_await_hello(int fd, struct hello *hello);

/* Gives false if the bytes cannot be part of a ClientHello. */
bool tls_read_hello(SSL *guest, struct bytes more);

/* These set up a handshake, for SSL_do_handshake. */
bool tls_accept(SSL *guest, int fd);
SSL *tls_connect(int fd, const struct host_name *name);
