/* A container's stand-in, which is also the parent of its Sentry and its Gofer. */
#pragma once

#include "runsc-shim/pod.h"
#include "runsc-shim/settings.h"
#include "runsc-shim/stand_in.h"

/*
 * Call it in a new stand-in. Starts or joins the sandbox, reports the Sentry's pid, and exits once
 * the container has ended and its children are gone.
 */
_Noreturn void sandbox_main(struct stand_in *stand_in, const struct settings *settings,
                            const struct config *config, struct container *container,
                            const struct pod *pod);
