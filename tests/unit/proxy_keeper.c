#include "tests/unit/proxy_keeper.h"

#include "gofer/net/proxy/proxy.h"

void proxy_ask_keeper(enum envelope_kind kind, const char *question, struct envelope *answer)
{
    (void)question;
    struct bytes text = bytes_of_string(kind == ENVELOPE_SECRET ? TEST_SECRET : "127.0.0.1");
    span_copy_string(SPAN_OF(answer->body), text);
    answer->length = text.length;
}
