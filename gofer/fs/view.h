/* The Gofer's mount namespace, which holds the container's view of the host and nothing else. */
#pragma once

#include "gofer/fs/gofer.h"
#include "platform/base/bytes.h"

/*
 * Moves the process into the view. `exports` has room for one more than the mounts, and gets an
 * O_PATH descriptor of each export, or -1. On failure `step` says what could not be done.
 */
int view_enter(const struct file_gofer_config *config, int *exports, struct span step);
