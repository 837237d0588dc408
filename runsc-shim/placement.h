/* Gives a container its cgroup, by either driver, and sets the limits there. */
#pragma once

#include "runsc-shim/container.h"
#include "runsc-shim/settings.h"
#include "runsc-shim/stand_in.h"

/* Before the stand-in exists. A container that asks for no cgroup does without, and starts sooner.
 */
int placement_prepare(struct container *container, const struct settings *settings,
                      const struct config *config);

/* Both the command and the new stand-in call this, after which the stand-in can join the cgroup. */
int placement_finish(struct container *container, const struct settings *settings,
                     const struct config *config, const struct stand_in *stand_in);

int placement_limit(const struct container *container, const struct resources *resources);

/* Once the container's processes are gone. It warns of what it cannot do. */
void placement_remove(const struct container *container);
