/* The debug log. Each message is one line, with every unprintable byte escaped. Thread-safe. */
#pragma once

#include "platform/base/macros.h"

/* Until this is called, messages are dropped. `source` names the process in each line. */
void log_open(int fd, const char *source);
bool log_is_open(void);

/* Long messages are cut. */
void log_debug(const char *format, ...) PRINTF_LIKE(1);

/* Logs the message, to standard error if no log is open, and traps. */
_Noreturn void log_fatal(const char *format, ...) PRINTF_LIKE(1);
