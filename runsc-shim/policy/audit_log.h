/* The audit log: a line of JSON for each record, at a limited rate. */
#pragma once

#include "gofer/net/policy/audit.h"

struct audit_log {
    int fd;
    const char *container;
    int64_t second; /* that `written` counts */
    uint64_t written;
    uint64_t dropped; /* and not yet reported */
};

void audit_log_write(struct audit_log *log, const struct audit_record *record);

/* Writes the count of dropped records, if there are any. */
void audit_log_flush(struct audit_log *log);
