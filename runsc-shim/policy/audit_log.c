#include "runsc-shim/policy/audit_log.h"

#include <cjson/cJSON.h>
#include <time.h>

#include "runsc-shim/files.h"

enum { LINES_PER_SECOND = 1000 };

/* Leaves out an empty one. A guest chose some of them, so only printable ASCII stays as it is. */
static void add_text(cJSON *line, const char *key, struct bytes text)
{
    SCOPED_TEXT(escaped);
    for (size_t index = 0; index < text.length && text.data[index]; index++) {
        uint8_t byte = text.data[index];
        if (byte >= ' ' && byte <= '~')
            text_append(&escaped, BYTES_OF(byte));
        else
            text_printf(&escaped, "\\x%02x", byte);
    }
    if (escaped.data)
        cJSON_AddStringToObject(line, key, escaped.data);
}

static cJSON *begin_line(const struct audit_log *log, const char *event)
{
    cJSON *line = cJSON_CreateObject();
    cJSON_AddNumberToObject(line, "version", 1);
    cJSON_AddStringToObject(line, "time", timestamp_now().text);
    cJSON_AddStringToObject(line, "container", log->container);
    cJSON_AddStringToObject(line, "event", event);
    return line;
}

static bool end_line(struct audit_log *log, cJSON *line)
{
    char *json = cJSON_PrintUnformatted(line);
    SCOPED_TEXT(text);
    if (json)
        text_printf(&text, "%s\n", json);
    cJSON_free(json);
    cJSON_Delete(line);
    if (!text.length || write_all(log->fd, text_bytes(&text)) < 0)
        return false;
    log->bytes += text.length;
    return true;
}

static bool has_room(struct audit_log *log)
{
    if (!log->is_full && log->bytes >= AUDIT_LOG_BYTES_MAX) {
        log->is_full = true;
        end_line(log, begin_line(log, "full"));
    }
    return !log->is_full;
}

void audit_log_end(struct audit_log *log)
{
    if (log->dropped == 0)
        return;
    cJSON *line = begin_line(log, "dropped");
    cJSON_AddNumberToObject(line, "count", (double)log->dropped);
    if (end_line(log, line))
        log->dropped = 0;
}

void audit_log_flush(struct audit_log *log)
{
    if (has_room(log))
        audit_log_end(log);
}

static void add_flow(cJSON *line, const struct flow *flow)
{
    cJSON_AddStringToObject(line, "protocol",
                            flow->protocol == IPPROTO_TCP    ? "tcp"
                            : flow->protocol == IPPROTO_UDP  ? "udp"
                            : flow->protocol == IPPROTO_ICMP ? "icmp"
                                                             : "unix");
    if (!flow->protocol)
        return;
    cJSON_AddStringToObject(line, "direction", flow->inbound ? "in" : "out");
    cJSON_AddStringToObject(line, "address", address_format(flow->peer.address).text);
    cJSON_AddNumberToObject(line, "port", flow->inbound ? flow->local_port : flow->peer.port);
}

static cJSON *describe(const struct audit_log *log, const struct audit_record *record)
{
    static const char *const events[AUDIT_EVENTS] = {"lookup", "connect", "close", "inject"};
    cJSON *line = begin_line(log, events[record->event]);
    cJSON_AddBoolToObject(line, "allowed", !record->denied);
    cJSON_AddNumberToObject(line, "pid", record->flow.pid);
    add_text(line, "process", BYTES_OF(record->flow.command));
    add_text(line, "name", BYTES_OF(record->name));
    if (record->event != AUDIT_LOOKUP)
        add_flow(line, &record->flow);
    add_text(line, "rule", BYTES_OF(record->rule));
    const char *detail = record->event == AUDIT_INJECT ? "header" : "answer";
    add_text(line, record->denied ? "reason" : detail, BYTES_OF(record->detail));
    if (record->event == AUDIT_CLOSE) {
        cJSON_AddNumberToObject(line, "bytes_sent", (double)record->sent);
        cJSON_AddNumberToObject(line, "bytes_received", (double)record->received);
    }
    return line;
}

void audit_log_write(struct audit_log *log, const struct audit_record *record)
{
    log->dropped += record->dropped;
    if (record->event >= AUDIT_EVENTS)
        return;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    if (now.tv_sec != log->second) {
        log->second = now.tv_sec;
        log->written = 0;
        audit_log_flush(log);
    }
    if (log->written++ >= LINES_PER_SECOND || !has_room(log) ||
        !end_line(log, describe(log, record)))
        log->dropped++;
}
