/* From the flags of `do` to the config and the settings of an ordinary container. */
#pragma once

#include "runsc-shim/config/config.h"
#include "runsc-shim/do/view.h"
#include "runsc-shim/settings.h"

struct do_flags {
    struct view_flags view;
    struct repeated_option environment, allowed, published;
    const char *user, *policy, *memory, *tasks, *timeout;
};

// clang-format off
#define DO_OPTIONS(flags)                                                                          \
    {"ro", 0, "PATH", "also show PATH, read-only", .repeated = &(flags).view.read_only},           \
    {"rw", 0, "PATH", "also show PATH, writable", .repeated = &(flags).view.writable},             \
    {"rootfs", 0, "DIR", "show the image in DIR, not the host's system folders",                   \
     .value = &(flags).view.rootfs},                                                               \
    {"review", 0, NULL, "keep changes to the working directory for diff and apply",                \
     .flag = &(flags).view.review},                                                                \
    {"env", 'e', "NAME[=VALUE]", "set a variable, or pass on the caller's",                        \
     .repeated = &(flags).environment},                                                            \
    {"user", 'u', "UID[:GID]", "run as this user; 0 is the sandbox's root",                        \
     .value = &(flags).user},                                                                      \
    {"allow", 0, "HOST[:PORT]", "let it reach this name or address", .repeated = &(flags).allowed},\
    {"publish", 0, "PORT", "let it take connections on this port", .repeated = &(flags).published},\
    {"policy", 0, "FILE", "give it the network that this policy allows",                           \
     .value = &(flags).policy},                                                                    \
    {"memory", 0, "SIZE", "limit its memory, as in 512m or 4g", .value = &(flags).memory},         \
    {"pids", 0, "N", "limit its processes and threads", .value = &(flags).tasks},                  \
    {"timeout", 0, "TIME", "kill it after 30s, 10m or 2h, and exit with 124",                      \
     .value = &(flags).timeout}
// clang-format on

/* Must not be copied or moved. */
struct plan {
    struct view view;
    struct config config;
    struct settings settings;
    struct json_file policy;    /* empty if there is no network */
    char policy_path[PATH_MAX]; /* of the file that it grew from, or empty */
};

/* `command` ends with NULL. Nothing is made on the host. Free it even after a failure. */
int plan_make(struct plan *plan, const struct settings *settings, const struct do_flags *flags,
              char *const *command);
void plan_free(struct plan *plan);
#define SCOPED_PLAN(name) __attribute__((cleanup(plan_free))) struct plan name = {0}

/*
 * Makes the runtime's own folders where the guest could otherwise make them first. Gives whether it
 * made any: the plan must then be made again, to hide them.
 */
int plan_make_own_folders(const struct plan *plan);

/* The parts of plan_make. The first sets `settings`, and the second gives a config.json. */
int plan_network(struct plan *plan, const struct do_flags *flags);
cJSON *plan_describe(const struct plan *plan, const struct do_flags *flags, char *const *command);

/* Gives zero if the guest can run its command, or else 126 or 127 with the failure recorded. */
int plan_check_command(const struct plan *plan);
