/* Telling the user of `do` what its policy blocked, from the audit log. */
#pragma once

#include <sys/types.h>

#include "runsc-shim/settings.h"

/* Must not be copied or moved. */
struct denials {
    int fd; /* of a log in memory, if the user asked for none; else -1 */
    char path[32];
    off_t start;
};

/* Makes sure that `settings` has an audit log. */
int denials_begin(struct denials *denials, struct settings *settings);

/* Once the sandbox is gone: says what was denied, and by which flag it could be allowed. */
void denials_report(struct denials *denials, const struct settings *settings, const char *id);
