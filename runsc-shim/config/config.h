/*
 * A bundle's config.json, checked. A setting that would restrict the container and that the
 * sandbox does not enforce is refused by name. Strings are borrowed from the file.
 */
#pragma once

#include <limits.h>
#include <sys/resource.h>

#include "abi/wire/control.h"
#include "platform/base/text.h"
#include "runsc-shim/config/resources.h"
#include "runsc-shim/config/users.h"

enum { EFFECTIVE, PERMITTED, INHERITABLE, BOUNDING, AMBIENT, CAPABILITY_SETS };

struct process_config {
    const char **arguments; /* these two end with NULL */
    const char **environment;
    const char *directory;
    uint32_t user;
    uint32_t group;
    uint32_t *groups;
    size_t group_count;
    uint32_t umask;
    int oom_score_adj;
    bool sets_oom_score_adj;
    bool names_program_first; /* before the arguments, whose first may then be anything */
    bool is_job;              /* it takes signals as a shell's job does, and not as process 1 */
    bool is_restored;         /* an image stands for the program */
    bool terminal;
    bool no_new_privileges;
    unsigned short rows, columns;
    uint64_t capabilities[CAPABILITY_SETS];
    struct {
        bool is_set;
        uint64_t soft, hard;
    } limits[RLIMIT_NLIMITS];
};

struct mount_config {
    enum control_filesystem filesystem;
    const char *destination;
    struct text source; /* of a bind mount; absolute */
    uint32_t flags;     /* MS_ bits; MS_REC for a recursive bind mount */
    struct text options;
    bool copies_up;      /* a tmpfs that starts with what it covers */
    bool overlay;        /* a read-only bind mount, above which the guest gets an overlay */
    bool conceals;       /* not even the Gofer may see what it covers */
    struct json id_maps; /* the entry itself, if it is a bind mount that maps ids */
    bool maps_ids_below;
    int tree; /* such a mount's source, once it is mapped; else zero */
};

/* Namespaces to join besides the network's. Each may be NULL. */
struct namespace_paths {
    const char *pid, *ipc, *uts;
};

struct config {
    struct json_file file;
    char bundle[PATH_MAX];
    char rootfs[PATH_MAX];
    bool read_only;
    const char *host_name;
    const char *domain_name;
    struct process_config process;
    struct mount_config *mounts;
    size_t mount_count;
    struct text devices;       /* as the control protocol has them */
    const char **masked_paths; /* these two end with NULL */
    const char **read_only_paths;

    /* Only the command line sets these. */
    bool overlay;              /* above the rootfs, which is then read-only */
    const char *image;         /* the folder that it is restored from, or NULL */
    bool saves_changes;        /* so the Sentry must be let finish */
    const char **shown_paths;  /* if there are any, all that shows of the rootfs */
    const char **pinned_paths; /* folders that cannot be renamed; may be NULL */

    int new_namespaces;       /* CLONE_NEW bits: the stand-in's, as handles for the caller */
    const char *network_path; /* a namespace for the stand-in to join, or NULL */
    struct namespace_paths joined;
    struct user_namespace users;
    const char *cgroup_path;
    struct resources resources;
    struct json seccomp;
    struct json sysctls;
    struct json hooks;
    struct json annotations;
};

/* Free it even after a failure. */
int config_load(struct config *config, const char *bundle);
int config_parse(
    struct config *config); /* the part that follows once `file` and `bundle` are set */
void config_free(struct config *config);
#define SCOPED_CONFIG(name) __attribute__((cleanup(config_free))) struct config name = {0}

/* Loads only the process, as exec and hooks start from it. */
int process_config_load(struct config *config, const char *bundle);

/* Of an array that ends with NULL. */
size_t strings_count(const char *const *strings);

/* Beyond those that config.json sets, as the control protocol has them. */
struct sysctls {
    uint32_t count;
    struct text encoded;
};

/* These append the control protocol's `container`, with more flags and sysctls, and `process`. */
int config_encode(const struct config *config, uint32_t flags, const struct sysctls *more,
                  struct text *body);
void process_config_encode(const struct process_config *process, struct text *body);

/* Appends the instructions, if there is a profile. It takes a while, so config_load does not. */
int config_compile_seccomp(const struct config *config, struct text *program);

/* The parts of config_load. Each records its failures. */
void process_config_parse(struct process_config *process, struct json object);
void process_config_free(struct process_config *process);
void mount_config_parse(struct mount_config *mount, struct json object,
                        const struct config *config);
void devices_parse(struct text *list, struct json linux_object);

/* Fails on any of the object's members that is set and named in `names`, which ends with NULL. */
void refuse_members(struct json object, const char *const *names);

/* By number, or NULL past the last. */
const char *capability_name(size_t capability);
const char *mount_option_name(size_t index);

/* Gives the capability's number, or -1. */
int capability_named(const char *name);
