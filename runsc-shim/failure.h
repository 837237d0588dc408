/*
 * How the command fails. A function records why and returns -1, its callers pass that up with TRY,
 * and main reports the first reason that was recorded.
 */
#pragma once

#include "platform/base/text.h"

/* All three give -1. The last two append an error's text, in the words that callers look for. */
int fail(const char *format, ...) PRINTF_LIKE(1);
int fail_with(int error, const char *format, ...) PRINTF_LIKE(2);
int fail_errno(const char *format, ...) PRINTF_LIKE(1);

/* Gives -1 if a reason has been recorded, else 0. */
int failure_status(void);
const char *failure_text(void);
void failure_forget(void);

/* Where reports go besides standard error. The descriptor is -1 without one. */
int failure_open_log(const char *path, bool as_json);
int failure_log_fd(void);

/* Both write the recorded reason out, if there is one, and forget it. */
void failure_report(void);
void failure_warn(void);

/* Prints text that a guest or a file chose, so that it cannot drive a terminal. */
void print_escaped(const char *text);
void append_escaped(struct text *escaped, const char *text);

/* Tells the user something that is no failure, on standard error and escaped. */
void notice(const char *format, ...) PRINTF_LIKE(1);
