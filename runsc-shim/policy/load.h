/* Policies and the host config, read from JSON. Anything that is not understood is a failure. */
#pragma once

#include "gofer/net/policy/policy.h"
#include "runsc-shim/config/config.h"
#include "runsc-shim/options.h"
#include "runsc-shim/policy/limits.h"
#include "runsc-shim/policy/reach.h"

#define HOST_CONFIG_PATH "/etc/runsc-c/config.json"

/* Each of these appends a layer's encoding, and narrows `limits`. */
int policy_load_file(const char *path, struct text *encoded, struct run_limits *limits);
int policy_load_json(struct json object, bool only_narrows, struct text *encoded,
                     struct run_limits *limits);

/* Appends the layers that a container's annotations ask for: the host's, and its own. */
int policy_load_annotations(struct json annotations, struct json host_config, struct text *chosen,
                            struct text *narrowing, struct run_limits *limits);

/* Gives the options the config's defaults, which borrow from `file`. `path` may be NULL. */
int host_config_load(struct json_file *file, const char *path, const struct option *options);

/* Fails on a key that is repeated, null or not among `keys`, which ends with NULL. */
void json_check_keys(struct json object, const char *const *keys);

/* Reads a credential's file, without a byte order mark or the white space at its end. */
int secret_read(const char *path, struct text *secret);

/* Fails unless each can be read, and not by the guest. `config` may be NULL. */
int secrets_check(const struct policy *policy, const struct config *config);

/* Calls host_file_check for the host config, if there is one, and each policy file that it offers.
 */
int host_config_check(const struct json_file *file, const struct config *config);

/* Gives the name's ASCII form in `ascii`, by IDNA if need be; or what is wrong. */
const char *pattern_to_ascii(const char *text, struct text *ascii);
