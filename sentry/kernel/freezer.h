/* Pausing one container's tasks while the rest of the sandbox runs. A guest cannot see it. */
#pragma once

struct kernel;

/* Returns once none of them runs guest code. They can still be killed. May block. */
void freezer_freeze(struct kernel *kernel);

void freezer_thaw(struct kernel *kernel);
