/* config.json's hooks: programs that run at points in a container's life; startContainer's inside
 * it. */
#pragma once

#include "runsc-shim/container.h"

/* Records a failure if the "hooks" object is malformed. */
void hooks_check(struct json hooks);

/* Runs the container's hooks of one kind in order. A failure ends that, but poststop's only warns.
 */
int hooks_run(const struct container *container, const char *kind);
