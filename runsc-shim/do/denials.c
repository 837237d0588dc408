#include "runsc-shim/do/denials.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"

enum { LINES_MAX = 20 };

/* The guest chose the names, and the user may paste a flag into a shell. */
#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:"

int denials_begin(struct denials *denials, struct settings *settings)
{
    *denials = (struct denials){.fd = -1};
    if (settings->audit_log) {
        struct stat status;
        denials->start = stat(settings->audit_log, &status) == 0 ? status.st_size : 0;
        return 0;
    }
    denials->fd = memfd_create("audit", MFD_CLOEXEC);
    if (denials->fd < 0)
        return fail_errno("cannot make a memory file");
    (void)snprintf(denials->path, sizeof(denials->path), "/proc/self/fd/%d", denials->fd);
    settings->audit_log = denials->path;
    return 0;
}

static const char *field(const cJSON *event, const char *name)
{
    return cJSON_GetStringValue(cJSON_GetObjectItem(event, name)) ?: "";
}

static void describe_outward(const cJSON *event, int port, struct text *line)
{
    const char *reason = field(event, "reason");
    bool is_private = strstr(reason, "resolve_to_private");
    const char *host = field(event, "name")[0] ? field(event, "name") : field(event, "address");
    SCOPED_TEXT(target);
    text_printf(&target, strchr(host, ':') ? "[%s]" : "%s", host);
    if (port)
        text_printf(&target, ":%d", port);
    text_printf(line, "blocked %s %s", port ? "a connection to" : "a lookup of", target.data ?: "");
    if (is_private)
        text_printf(line,
                    ": its address is private; list that under resolve_to_private in --policy");
    else if (field(event, "rule")[0] || !host[0] || host[strspn(host, HOST_CHARACTERS)])
        text_printf(line, ": %s", reason);
    else
        text_printf(line, "; to allow it, add --allow %s", target.data ?: "");
}

static void describe(const cJSON *event, struct text *line)
{
    const cJSON *number = cJSON_GetObjectItem(event, "port");
    int port = cJSON_IsNumber(number) ? number->valueint : 0;
    if (strcmp(field(event, "protocol"), "unix") == 0)
        text_printf(line, "blocked the host's socket %s; list it under host_sockets in --policy",
                    field(event, "name"));
    else if (strcmp(field(event, "direction"), "in") == 0)
        text_printf(line, "blocked a connection to port %d; to allow it, add --publish %d", port,
                    port);
    else
        describe_outward(event, port, line);
}

/* Gives false once enough has been said. */
static bool report_event(const cJSON *event, const char *id, cJSON *said)
{
    if (!cJSON_IsFalse(cJSON_GetObjectItem(event, "allowed")) ||
        strcmp(field(event, "container"), id) != 0)
        return true;
    SCOPED_TEXT(line);
    describe(event, &line);
    if (line.failed || cJSON_HasObjectItem(said, line.data))
        return true;
    bool has_room = cJSON_GetArraySize(said) < LINES_MAX;
    cJSON_AddNullToObject(said, line.data);
    notice("%s", has_room ? line.data : "blocked more; --audit-log FILE lists it all");
    return has_room;
}

void denials_report(struct denials *denials, const struct settings *settings, const char *id)
{
    struct stat status;
    bool is_file = stat(settings->audit_log, &status) == 0 && S_ISREG(status.st_mode);
    FILE *log = is_file ? fopen(settings->audit_log, "re") : NULL;
    close_fd(&denials->fd);
    if (!log)
        return;
    cJSON *said = cJSON_CreateObject();
    char *line = NULL;
    size_t room = 0;
    for (bool more = fseeko(log, denials->start, SEEK_SET) == 0;
         more && getline(&line, &room, log) > 0;) {
        cJSON *event = cJSON_Parse(line);
        more = report_event(event, id, said);
        cJSON_Delete(event);
    }
    free(line);
    cJSON_Delete(said);
    (void)fclose(log);
}
