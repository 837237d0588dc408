/* Moving an image between its folder and a Sentry, over a control connection. */
#pragma once

#include "runsc-shim/image/draft.h"
#include "runsc-shim/image/stored.h"

/* The container's tasks then stay stopped until the connection ends. */
int transfer_save(int connection, struct draft *draft, uint32_t processor_level);

/* Into a container that was created for it, which can then be started. */
int transfer_load(int connection, const struct stored_image *image);
