/*
 * What a `do` sandbox sees of the host's files. All of it goes into the Gofer's view, so it holds
 * even if the Sentry is taken over.
 */
#pragma once

#include "runsc-shim/json.h"
#include "runsc-shim/options.h"
#include "runsc-shim/paths.h"

enum access { ACCESS_NONE, ACCESS_READ, ACCESS_WRITE, ACCESS_REVIEW };

/* A host file or folder at its own path. With ACCESS_NONE, a tmpfs takes its place. */
struct place {
    char *path;
    char *source; /* differs only where the user named a symbolic link to a file */
    enum access access;
};

struct view_flags {
    struct repeated_option read_only, writable;
    const char *rootfs;
    bool review;
};

/* Every path is absolute and has no symbolic link in it. */
struct view {
    char directory[PATH_MAX];
    char home[PATH_MAX];
    char rootfs[PATH_MAX];
    enum access root_access; /* ACCESS_NONE unless the user named "/" */
    struct place *places;    /* sorted, once the view is made */
    size_t count;
    /* Arrays of paths. */
    cJSON *shown; /* of the rootfs */
    cJSON *masked;
    cJSON *read_only;
    cJSON *pinned; /* folders and links that cannot be renamed */
};

/* `own_folders` are the runtime's, which no guest may see; it ends with NULL. Free it in any case.
 */
int view_make(struct view *view, const struct view_flags *flags, const char *const *own_folders);
void view_free(struct view *view);

/* Has a file show, for reading, unless it does already. */
void view_reveal(struct view *view, const char *path);

/* The innermost that holds the path, or NULL. */
const struct place *view_place_of(const struct view *view, const char *path);

/* What a guest can do with the host's file at that path. */
enum access view_access(const struct view *view, const char *path);

/* Whether a path is, or is below, one in the array. */
bool paths_cover(const cJSON *paths, const char *path);

/* Adds a path to an array unless it is there. */
void paths_add(cJSON *paths, const char *path);
