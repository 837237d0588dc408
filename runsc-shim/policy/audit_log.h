/* The audit log: a line of JSON for each record, limited in rate and size. */
#pragma once

#include "gofer/net/policy/audit.h"

/* What one sandbox may add. Past it, records are only counted. */
enum { AUDIT_LOG_BYTES_MAX = 1024 * 1024 * 1024 };

struct audit_log {
    int fd;
    const char *container;
    int64_t second; /* that `written` counts */
    uint64_t written;
    uint64_t dropped; /* and not yet reported */
    uint64_t bytes;
    bool is_full;
};

void audit_log_write(struct audit_log *log, const struct audit_record *record);

/* Writes the count of dropped records, if there are any. A full log takes only the last. */
void audit_log_flush(struct audit_log *log);
void audit_log_end(struct audit_log *log);
