/*
 * What `explain` needs of a sandbox's config and flags. A container's state keeps it, since its
 * bundle can change or go. It names variables, and holds no value of one.
 *
 *   rootfs, root ("writable", "read-only" or "overlay"), shown (paths; only if not all of it
 * shows), mounts ({destination, source, access: "writable", "read-only" or "reviewed"}), hidden
 * (paths), read_only (paths), variables (the secret-looking ones), user, network ("none", "own",
 * "joined" or "host"), memory, tasks, image (if it was restored), job (if `do` made it)
 */
#pragma once

#include "runsc-shim/config/config.h"
#include "runsc-shim/settings.h"

cJSON *summary_make(const struct config *config, const struct settings *settings);

/* Fills in an empty config as far as policy/reach.h needs. A read-only root counts as an overlay.
 */
void summary_recall_files(struct json summary, struct config *config);
