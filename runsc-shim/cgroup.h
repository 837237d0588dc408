/* A container's host cgroup, of version 1 or 2. Its stand-in, Sentry, Gofer and stubs are in it. */
#pragma once

#include <limits.h>

#include <sys/types.h>

#include "runsc-shim/json.h"

enum { CGROUP_FOLDERS_MAX = 16 };

/* The one folder of version 2 has this for its controller. */
#define CGROUP_EVERY_CONTROLLER "all"

/* Zeroed is none. */
struct cgroup {
    struct cgroup_folder {
        char *controller;
        char *path;
    } folders[CGROUP_FOLDERS_MAX];
    size_t count;
    char scope[NAME_MAX + 1]; /* the unit, if systemd made it */
    bool scope_is_users;      /* rather than the system manager's */
};

/* Chooses the folders for a linux.cgroupsPath, and makes none of them. */
int cgroup_locate(struct cgroup *cgroup, const char *path);
void cgroup_free(struct cgroup *cgroup);

/* Its form in the state file. */
void cgroup_load(struct cgroup *cgroup, struct json object);
void cgroup_save(const struct cgroup *cgroup, cJSON *object);

/* Whether the caller may make each folder, or use it if it exists. */
bool cgroup_is_permitted(const struct cgroup *cgroup);

int cgroup_make(const struct cgroup *cgroup);

/* Moves the calling process, which has one thread, into it. */
int cgroup_join(const struct cgroup *cgroup);

/* The same for another process of one thread. */
int cgroup_add(const struct cgroup *cgroup, pid_t pid);

/* Leaves a folder that still holds processes after that long. */
void cgroup_remove(const struct cgroup *cgroup, int milliseconds);

bool cgroup_is_unified(const struct cgroup *cgroup);

/* Sets a file of one controller. This one gives a negative errno and records nothing. */
int cgroup_write(const struct cgroup *cgroup, const char *controller, const char *file,
                 const char *value);

/* So do these, for a file whose name starts with its controller's. */
int cgroup_open(const struct cgroup *cgroup, const char *file);
int cgroup_read(const struct cgroup *cgroup, const char *file, struct text *content);

/* Returns once every process has stopped. */
int cgroup_freeze(const struct cgroup *cgroup);

/* Gives a negative errno and records nothing. */
int cgroup_thaw(const struct cgroup *cgroup);
