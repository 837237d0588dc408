/* Files that the host would later run, by which a guest could act after its sandbox has gone. */
#pragma once

#include "runsc-shim/do/view.h"

/*
 * Makes those of each writable folder read-only. Pins the way to them, and to all else that is
 * hidden or read-only, which the next sandbox would not find under another name.
 */
void guard_files(struct view *view);

/* Refuses a flag whose path an earlier guest could have turned elsewhere with a symbolic link. */
int guard_flags(const struct view *view, const struct view_flags *flags);

/* A note of each that there is now, guarded or not. Delete it with cJSON_Delete. */
cJSON *guarded_survey(const struct view *view);

/* Warns of each that is new or has changed since the survey. */
void guarded_report(const struct view *view, const cJSON *before);

/* Whether a path, relative to a working directory, is one that guard_files would guard or is in
 * one. */
bool path_is_guarded(const char *path);

/* The kind of place, such as "git hook", if an absolute path is one where code would persist. */
const char *persistence_of(const char *path);
