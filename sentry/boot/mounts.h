/* A container's tree of mounts. Everything here may block, and wants root as its caller. */
#pragma once

#include "sentry/boot/sandbox.h"

/* Makes `container->fs` from the Gofer's channels and a request's mounts and special paths. */
int mounts_build(struct container *container, struct request *request, bool read_only);

/* Writes a request's sysctls. */
int mounts_apply_sysctls(struct container *container, struct request *request);

/* Resolves a path, first making it, as a directory or an empty file, and any missing above it. */
int ensure_path(struct fs_context *fs, const char *text, bool is_directory, struct path *path);
