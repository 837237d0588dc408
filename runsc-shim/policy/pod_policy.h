/*
 * A Sentry that has fallen can use every link and mount that it holds. So a sandbox has one policy,
 * that of its first container, and every member is held to it.
 */
#pragma once

#include "runsc-shim/pod.h"

/* Appends the name of the policy that a container asks for; nothing if it asks for none. */
int pod_policy_name(struct text *name, const struct settings *settings, struct json annotations);

/*
 * Fails if the container cannot join under the sandbox's policy, and otherwise gives `pod` that
 * policy's name and quota. It may leave the first container locked.
 */
int pod_policy_adopt(struct pod *pod, const struct settings *settings, const struct config *config);

/* Fails if a member would be outside a new policy, or could reach its file or its credentials. */
int pod_policy_check_members(const struct container *first, const char *path, struct bytes layer);
