/* One end of a carried connection: a non-blocking socket, perhaps under TLS, with its buffers. */
#pragma once

#include <openssl/ssl.h>

#include "gofer/net/loop.h"
#include "platform/base/text.h"

enum { SIDE_CHUNK_BYTES = 65536 };

struct side {
    struct source source;
    SSL *tls;
    struct text input;  /* read, and not yet passed on */
    struct text output; /* to be written, from `written` on */
    size_t written;
    int pipe[2]; /* holds more to be written, once the other side is busy; else -1 */
    size_t piped;
    uint32_t wanted;  /* the events that it is waiting for */
    uint64_t carried; /* how much has been written */
    bool ended;       /* nothing more will be read */
    bool is_cut;      /* and that end was not an orderly one */
    bool is_shut;     /* nothing more will be written */
};

/* Each of these four gives whether it got anywhere, and otherwise adds to `wanted`. */
bool side_read(struct side *side);
bool side_flush(struct side *side);
bool side_shake_hands(struct side *side);

/* Reads from one plain side straight into the output of another, which must be drained. */
bool side_splice(struct side *from, struct side *to);

static inline bool side_is_drained(const struct side *side)
{
    return side->output.length == 0 && side->piped == 0;
}

/* Removes the start of the input. */
void side_consume(struct side *side, size_t length);
void side_shut(struct side *side, bool orderly);
void side_close(struct side *side, struct loop *loop);
