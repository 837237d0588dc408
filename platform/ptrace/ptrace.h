/* The ptrace platform: guest calls are caught by PTRACE_SYSEMU. There is one per process. */
#pragma once

#include "platform/platform.h"

/* The socket that takes files to stubs. The Sentry may send messages on no other, nor close it. */
enum { PTRACE_FILES_FD = 0 };

/* Makes that socket, so its number must still be free. */
int ptrace_prepare(void);

/* As systrap_start. */
int ptrace_start(struct platform **platform, const char **step);
