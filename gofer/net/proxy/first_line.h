/* Tells a connection's protocol from the first bytes that the guest sends, of which there are some.
 */
#pragma once

#include "gofer/net/policy/pattern.h"

enum guess { GUESS_NOT_YET, GUESS_HTTP, GUESS_OTHER };

enum guess guess_protocol(struct bytes input);
bool starts_tls_record(struct bytes input);

/* For what was guessed to be HTTP: whether it is HTTP/2 or a CONNECT, and the name in the latter.
 */
bool starts_tunnel(struct bytes input, struct host_name *name);
