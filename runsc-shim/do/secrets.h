/* Where hosts and their users keep secrets, and how the name of one looks. */
#pragma once

#include "platform/base/macros.h"

/* Both end with NULL. The second is relative to a home. */
extern const char *const host_secrets[];
extern const char *const home_secrets[];

bool variable_looks_secret(const char *entry);
bool file_looks_secret(const char *path);

/* Whether a real path is the caller's home, another user's, or a folder above one. */
bool path_holds_a_home(const char *path);
