/* The Gofer's files in a checkpoint. They stay on the host, unless they have been deleted. */
#pragma once

#include "sentry/vfs/file_image.h"

extern const struct inode_kind gofer_node_kind;
extern const struct file_kind gofer_directory_kind;
