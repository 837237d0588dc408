/* The steps of a container's life, which several subcommands share. */
#pragma once

#include "runsc-shim/container.h"
#include "runsc-shim/settings.h"
#include "runsc-shim/stand_in.h"

struct creation {
    const char *bundle;
    struct attachment attachment;
    bool ignored; /* options of runc's that mean nothing for a sandbox */
};

#define CREATION_OPTIONS(creation)                                                   \
    {"bundle", 'b', "DIR", "the folder with config.json (default: the current one)", \
     .value = &(creation).bundle},                                                   \
        ATTACHMENT_OPTIONS((creation).attachment),                                   \
        {"no-pivot", 0, NULL, "ignored", .flag = &(creation).ignored},               \
    {                                                                                \
        "no-new-keyring", 0, NULL, "ignored", .flag = &(creation).ignored            \
    }

/* Leaves the container locked, with its program loaded. After a failure nothing is left. */
int lifecycle_create(struct container *container, struct stand_in *stand_in,
                     const struct settings *settings, const struct config *config, const char *id,
                     const struct attachment *attachment);

/* Returns without waiting for the end. */
int lifecycle_kill(const struct container *container);

/* For these two the container must be locked. */
int lifecycle_start(struct container *container);

/*
 * After a failed start: reports that and destroys the container. Gives -1, or the exit code of a
 * time limit that came first.
 */
int lifecycle_abandon_start(struct container *container, const struct stand_in *stand_in);

/* Kills whatever still runs, and removes every trace. */
int lifecycle_destroy(struct container *container);

/* The same for one that has exited and is not locked. It only warns. */
void lifecycle_remove_after_exit(struct container *container);
