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
    struct pipe *pipe; /* only while it holds more to be written */
    size_t piped;
    uint32_t wanted;  /* the events that it is waiting for */
    uint64_t carried; /* how much has been written */
    bool is_dry;      /* these two spare a call that would only give EAGAIN */
    bool is_full;
    bool ended;   /* nothing more will be read */
    bool is_cut;  /* and that end was not an orderly one */
    bool is_shut; /* nothing more will be written */
};

/* Takes the events that the loop has reported for it. */
void side_notice(struct side *side, uint32_t events);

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
