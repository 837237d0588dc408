/*
 * HTTP/1.1, one exchange at a time. Each message is parsed and written afresh, so the server reads
 * the very request that was checked. Bodies are streamed.
 */
#include <llhttp.h>
#include <strings.h>

#include "gofer/net/proxy/connection.h"
#include "platform/base/heap.h"

enum { HEAD_BYTES_MAX = 262144, SWITCHING_PROTOCOLS = 101, FIRST_FINAL_STATUS = 200 };

struct message {
    llhttp_t parser;
    struct http *http;
    struct text start;  /* the target, or the status's phrase */
    struct text fields; /* each name and value, terminated */
    bool is_in_body;
    bool is_chunked;
};

struct http {
    struct connection *connection;
    struct message request;
    struct message response;
    bool request_is_complete;
    bool awaits_response;
    bool is_head;
    bool asks_for_websocket;
    const char *refusal;
    struct text sent_early; /* the start of the first line, before it was known to be HTTP */
    struct text secrets;    /* those that the server has been given, each terminated */
    struct text held;       /* the end of the body so far, which may be the start of one */
};

#define FOR_EACH_STRING(string, text)                                                         \
    for (const char *string = (text)->data; string && string < &(text)->data[(text)->length]; \
         string = after(string))

#define FOR_EACH_FIELD(name, message)                                      \
    for (const char *name = (message)->fields.data;                        \
         name && name < &(message)->fields.data[(message)->fields.length]; \
         name = after(after(name)))

static const char *after(const char *string)
{
    return &string[strlen(string) + 1];
}

static struct text *output_of(struct message *message)
{
    struct connection *connection = message->http->connection;
    return message == &message->http->request ? &connection->server.output
                                              : &connection->guest.output;
}

/* Stars out the secrets from `start` on. Gives how much of the end could begin another. */
static size_t hide_secrets(const struct http *http, struct text *text, size_t start)
{
    size_t doubtful = 0;
    FOR_EACH_STRING(secret, &http->secrets)
    {
        size_t length = strlen(secret);
        char *end = &text->data[text->length];
        for (char *found = &text->data[start];
             (found = memmem(found, end - found, secret, length));) {
            for (size_t index = 0; index < length; index++)
                *found++ = '*';
        }
        for (size_t tail = MIN(length - 1, text->length - start); tail > doubtful; tail--) {
            if (memcmp(end - tail, secret, tail) == 0)
                doubtful = tail;
        }
    }
    return doubtful;
}

/* The parser refuses most of these; none may reach a line that we write. */
static int collect(struct text *text, const char *data, size_t length)
{
    if (memchr(data, '\0', length) || memchr(data, '\r', length) || memchr(data, '\n', length))
        return -1;
    text_append(text, bytes_make(data, length));
    return text->failed || text->length > HEAD_BYTES_MAX ? -1 : 0;
}

static int on_start(llhttp_t *parser, const char *data, size_t length)
{
    return collect(&((struct message *)parser->data)->start, data, length);
}

/* Trailers are dropped. */
static int on_field(llhttp_t *parser, const char *data, size_t length)
{
    struct message *message = parser->data;
    return message->is_in_body ? 0 : collect(&message->fields, data, length);
}

static int on_field_end(llhttp_t *parser)
{
    struct message *message = parser->data;
    if (!message->is_in_body)
        text_append(&message->fields, bytes_make("", 1));
    return message->fields.failed ? -1 : 0;
}

/* Gives NULL unless there is exactly one. */
static const char *only_field(const struct message *message, const char *wanted)
{
    const char *value = NULL;
    size_t count = 0;
    FOR_EACH_FIELD(name, message)
    {
        if (strcasecmp(name, wanted) == 0 && count++ == 0)
            value = after(name);
    }
    return count == 1 ? value : NULL;
}

static int refuse(struct http *http, const char *reason)
{
    connection_note_refusal(http->connection, reason);
    http->refusal = reason;
    return -1;
}

static bool target_agrees(const char *target, const char *host)
{
    if (target[0] == '/' || strcmp(target, "*") == 0)
        return true;
    size_t length = strlen(host);
    if (strncmp(target, "http://", strlen("http://")) != 0)
        return false;
    const char *authority = &target[strlen("http://")];
    return strncmp(authority, host, length) == 0 && authority[length] == '/';
}

/* The parser lets these through, and servers differ on what they mean. */
static bool has_doubtful_field(const struct message *request)
{
    bool may_be_chunked = request->is_chunked && request->parser.http_minor > 0;
    FOR_EACH_FIELD(name, request)
    {
        if (!name[0] || strpbrk(name, " \t") ||
            (!may_be_chunked && strcasecmp(name, "Transfer-Encoding") == 0))
            return true;
    }
    return false;
}

static int check_request(struct http *http)
{
    struct connection *connection = http->connection;
    const struct message *request = &http->request;
    if (has_doubtful_field(request))
        return refuse(http, "a header is malformed");
    const char *host = only_field(request, "Host") ?: "";
    const char *colon = strchr(host, ':');
    struct host_name name = {""};
    uint16_t port = 0;
    if (!colon || !port_parse(bytes_of_string(&colon[1]), &port))
        host_name_parse(bytes_make(host, strcspn(host, ":")), &name);
    if (request->parser.method == HTTP_CONNECT || request->parser.http_major != 1 ||
        !request->start.data || !target_agrees(request->start.data, host))
        return refuse(http, "the request is not for the host that it names");
    if (connection->server.tls && strcmp(name.text, connection->hello.name.text) != 0)
        return refuse(http, "Host differs from the TLS server name");
    http->refusal = connection_decide(connection, &name).reason;
    return http->refusal ? -1 : 0;
}

static void remember_secret(struct http *http, const char *secret)
{
    FOR_EACH_STRING(known, &http->secrets)
    {
        if (strcmp(known, secret) == 0)
            return;
    }
    text_append(&http->secrets, bytes_make(secret, strlen(secret) + 1));
}

static int inject(struct http *http, const struct rule *rule, struct text *head)
{
    struct connection *connection = http->connection;
    SCOPED_ENVELOPE(secret);
    proxy_ask_keeper(ENVELOPE_SECRET, rule->words.file, &secret);
    if (secret.length == 0)
        return refuse(http, "the credential's file cannot be read");
    remember_secret(http, secret.body);
    text_printf(head, "%s: %s%s\r\n", rule->words.header, rule->words.prefix, secret.body);
    audit_note(&connection->proxy->audit, AUDIT_INJECT, &connection->flow,
               connection->target.name.text, &(struct decision){.allowed = true, .rule = rule},
               rule->words.header);
    return http->secrets.failed ? -1 : 0;
}

static int write_request_head(struct http *http, struct text *head)
{
    const struct message *request = &http->request;
    struct connection *connection = http->connection;
    const struct rule *rules[CREDENTIALS_MAX];
    size_t count = policy_credentials(connection->proxy->policy, &connection->target, rules);
    if (count > CREDENTIALS_MAX)
        return refuse(http, "the host has more than 16 credentials");
    bool injects = count > 0 && connection->server.tls;
    if (injects && request->parser.method == HTTP_TRACE)
        return refuse(http, "TRACE would echo the credential");
    text_printf(head, "%s %s HTTP/1.%d\r\n", llhttp_method_name(request->parser.method),
                request->start.data, request->parser.http_minor);
    FOR_EACH_FIELD(name, request)
    {
        bool is_dropped = (!http->asks_for_websocket && strcasecmp(name, "Upgrade") == 0) ||
                          (injects && strcasecmp(name, "Accept-Encoding") == 0);
        for (size_t index = 0; index < count; index++)
            is_dropped |= strcasecmp(name, rules[index]->words.header) == 0;
        if (!is_dropped)
            text_printf(head, "%s: %s\r\n", name, after(name));
    }
    for (size_t index = 0; injects && index < count; index++)
        TRY(inject(http, rules[index], head));
    /* A secret that is echoed could not be found in a compressed body. */
    text_printf(head, "%s\r\n", injects ? "Accept-Encoding: identity\r\n" : "");
    return head->failed ? -1 : 0;
}

static int on_request_head(struct http *http)
{
    struct message *request = &http->request;
    TRY(check_request(http));
    http->is_head = request->parser.method == HTTP_HEAD;
    http->asks_for_websocket = strcasecmp(only_field(request, "Upgrade") ?: "", "websocket") == 0;
    request->parser.upgrade = false;
    SCOPED_TEXT(head);
    TRY(write_request_head(http, &head));
    struct bytes early = text_bytes(&http->sent_early);
    if (http->sent_early.failed ||
        !bytes_equal(bytes_up_to(text_bytes(&head), early.length), early))
        return -1;
    text_append(output_of(request), bytes_after(text_bytes(&head), early.length));
    text_free(&http->sent_early);
    http->awaits_response = true;
    return 0;
}

/* Gives 1 if no body follows. */
static int on_response_head(struct http *http)
{
    struct message *response = &http->response;
    const llhttp_t *parser = &response->parser;
    if (parser->status_code == SWITCHING_PROTOCOLS &&
        !(http->asks_for_websocket && http->request_is_complete))
        return -1;
    struct text *output = output_of(response);
    size_t start = output->length;
    text_printf(output, "HTTP/1.%d %03d %s\r\n", parser->http_minor, parser->status_code,
                response->start.data ?: "");
    FOR_EACH_FIELD(name, response)
    text_printf(output, "%s: %s\r\n", name, after(name));
    text_printf(output, "\r\n");
    if (output->failed)
        return -1;
    hide_secrets(http, output, start);
    bool is_bare = http->is_head || parser->status_code < FIRST_FINAL_STATUS ||
                   parser->status_code == HTTP_STATUS_NO_CONTENT ||
                   parser->status_code == HTTP_STATUS_NOT_MODIFIED;
    response->is_chunked &= !is_bare;
    return is_bare;
}

static int on_head(llhttp_t *parser)
{
    struct message *message = parser->data;
    message->is_in_body = true;
    message->is_chunked = parser->flags & F_CHUNKED;
    struct http *http = message->http;
    return message == &http->request ? on_request_head(http) : on_response_head(http);
}

static void write_body(struct message *message, struct bytes part)
{
    struct text *output = output_of(message);
    if (part.length == 0)
        return;
    if (message->is_chunked)
        text_printf(output, "%zx\r\n", part.length);
    text_append(output, part);
    if (message->is_chunked)
        text_printf(output, "\r\n");
}

static int on_body(llhttp_t *parser, const char *data, size_t length)
{
    struct message *message = parser->data;
    struct http *http = message->http;
    if (message == &http->request || http->secrets.length == 0 || length == 0) {
        write_body(message, bytes_make(data, length));
        return 0;
    }
    struct text *held = &http->held;
    text_append(held, bytes_make(data, length));
    if (held->failed)
        return -1;
    size_t clear = held->length - hide_secrets(http, held, 0);
    write_body(message, bytes_up_to(text_bytes(held), clear));
    held->length =
        span_copy(span_make(held->data, held->length), bytes_after(text_bytes(held), clear));
    return 0;
}

static int on_end(llhttp_t *parser)
{
    struct message *message = parser->data;
    struct http *http = message->http;
    if (message == &http->request) {
        http->request_is_complete = true;
    } else {
        write_body(message, text_bytes(&http->held));
        text_free(&http->held);
        http->awaits_response = parser->status_code < FIRST_FINAL_STATUS;
        if (parser->status_code == SWITCHING_PROTOCOLS)
            http->connection->stage = STAGE_OPAQUE;
    }
    if (message->is_chunked)
        text_printf(output_of(message), "0\r\n\r\n");
    text_free(&message->start);
    text_free(&message->fields);
    message->is_in_body = false;
    return HPE_PAUSED;
}

static void message_init(struct message *message, struct http *http, llhttp_type_t type)
{
    static const llhttp_settings_t settings = {.on_url = on_start,
                                               .on_status = on_start,
                                               .on_header_field = on_field,
                                               .on_header_value = on_field,
                                               .on_header_field_complete = on_field_end,
                                               .on_header_value_complete = on_field_end,
                                               .on_headers_complete = on_head,
                                               .on_body = on_body,
                                               .on_message_complete = on_end};
    llhttp_init(&message->parser, type, &settings);
    message->parser.data = message;
    message->http = http;
}

struct http *http_create(struct connection *connection)
{
    struct http *http = NEW(struct http);
    if (http) {
        http->connection = connection;
        text_append(&http->sent_early,
                    bytes_up_to(text_bytes(&connection->guest.input), connection->examined));
        message_init(&http->request, http, HTTP_REQUEST);
        message_init(&http->response, http, HTTP_RESPONSE);
    }
    return http;
}

void http_free(struct http *http)
{
    if (!http)
        return;
    struct text *texts[] = {&http->request.start,   &http->request.fields, &http->response.start,
                            &http->response.fields, &http->secrets,        &http->held,
                            &http->sent_early};
    for (size_t index = 0; index < ARRAY_LENGTH(texts); index++)
        text_free(texts[index]);
    heap_free(http);
}

/* Stops at the end of a message. Gives whether what it read was sound. */
static bool parse(struct message *message, struct side *side)
{
    llhttp_errno_t result = llhttp_execute(&message->parser, side->input.data, side->input.length);
    if (result == HPE_PAUSED) {
        side_consume(side, llhttp_get_error_pos(&message->parser) - side->input.data);
        llhttp_resume(&message->parser);
    } else if (result == HPE_OK) {
        side_consume(side, side->input.length);
    }
    return result == HPE_OK || result == HPE_PAUSED;
}

static void answer_refusal(struct http *http)
{
    if (!http->refusal)
        refuse(http, "the request is malformed");
    if (!http->response.is_in_body)
        text_printf(&http->connection->guest.output,
                    "HTTP/1.1 403 Forbidden\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
                    "Connection: close\r\n\r\nrunsc-c policy: %s\n",
                    strlen("runsc-c policy: \n") + strlen(http->refusal), http->refusal);
    http->connection->stage = STAGE_CLOSING;
}

bool http_advance(struct http *http)
{
    struct connection *connection = http->connection;
    if (connection->server.input.length) {
        if (!parse(&http->response, &connection->server))
            connection->stage = STAGE_CLOSING;
        return true;
    }
    if (connection->server.ended) {
        if (!connection->server.is_cut)
            llhttp_finish(&http->response.parser);
        connection->stage = STAGE_CLOSING;
        return true;
    }
    http->request_is_complete &= http->awaits_response;
    if (http->request_is_complete || connection->guest.input.length == 0)
        return false;
    if (!parse(&http->request, &connection->guest))
        answer_refusal(http);
    return true;
}
