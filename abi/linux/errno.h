/* Error numbers, and the private ones by which an interrupted call says how to restart. */
#pragma once

#include <errno.h>

/* None of these reaches a guest: signal delivery turns each into EINTR or a restart. */
enum {
    ERESTARTSYS = 512,           /* restart unless a handler without SA_RESTART runs */
    ERESTARTNOINTR = 513,        /* always restart */
    ERESTARTNOHAND = 514,        /* restart unless a handler runs */
    ERESTART_RESTARTBLOCK = 516, /* as ERESTARTNOHAND, but from the task's restart record */
};

enum { ERRNO_MAX = 4095 };
