#include "gofer/net/proxy/first_line.h"

#include <ctype.h>
#include <strings.h>

#include "gofer/net/proxy/side.h"

/* Whatever a lenient server could take for a request counts as one. */
enum guess guess_protocol(struct bytes input)
{
    size_t index = 0;
    while (index < input.length && isspace(input.data[index]))
        index++;
    while (index < input.length && isgraph(input.data[index]))
        index++;
    if (index < input.length && !isspace(input.data[index]))
        return GUESS_OTHER;
    struct bytes rest = bytes_after(input, index);
    size_t end = bytes_find(rest, '\n');
    for (index = 1; index + strlen("HTTP/") <= end; index++) {
        if (isspace(rest.data[index - 1]) &&
            strncasecmp((const char *)&rest.data[index], "HTTP/", strlen("HTTP/")) == 0)
            return GUESS_HTTP;
    }
    if (end < rest.length)
        return GUESS_OTHER;
    return input.length < SIDE_CHUNK_BYTES ? GUESS_NOT_YET : GUESS_HTTP;
}

/* A server may skip an alert that comes before the hello, whatever version it gives. */
bool starts_tls_record(struct bytes input)
{
    if (input.data[0] < SSL3_RT_CHANGE_CIPHER_SPEC || input.data[0] > SSL3_RT_APPLICATION_DATA)
        return false;
    return input.data[0] == SSL3_RT_HANDSHAKE || input.data[0] == SSL3_RT_ALERT ||
           input.length < 2 || input.data[1] == SSL3_VERSION_MAJOR;
}

static struct bytes word_at(struct bytes text)
{
    return bytes_up_to(text, bytes_find(text, ' '));
}

bool starts_tunnel(struct bytes input, struct host_name *name)
{
    struct bytes method = word_at(input);
    *name = (struct host_name){""};
    if (method.length == input.length || !bytes_equal_string(method, "CONNECT"))
        return bytes_equal_string(method, "PRI");
    struct bytes place = word_at(bytes_after(input, method.length + 1));
    host_name_parse(bytes_up_to(place, bytes_find(place, ':')), name);
    return true;
}
