/* Making, removing and moving names, with Linux's checks. All may block. */
#pragma once

#include "sentry/vfs/walk.h"

/* mkdir or mknod, by the type in `mode`; the umask applies. `created` may be NULL. */
int name_create(const struct pathname *name, uint32_t mode, uint32_t device, struct path *created);

int name_create_symlink(const struct pathname *name, const char *target);
int name_link(const struct pathname *name, const struct path *existing);
int name_unlink(const struct pathname *name);
int name_remove_directory(const struct pathname *name);
int name_rename(const struct pathname *from, const struct pathname *to, uint32_t flags);
