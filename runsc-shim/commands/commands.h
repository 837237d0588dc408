/* The subcommands, a file each. */
#pragma once

#include "runsc-shim/failure.h"
#include "runsc-shim/options.h"
#include "runsc-shim/settings.h"

struct command {
    struct syntax syntax;
    /* Takes what follows the name. Gives the exit code, or -1 with the failure recorded. */
    int (*run)(const struct settings *settings, char **arguments);
};

#define NO_OPTIONS ((const struct option[]){{0}})

extern const struct command apply_command;
extern const struct command check_command;
extern const struct command checkpoint_command;
extern const struct command create_command;
extern const struct command delete_command;
extern const struct command diff_command;
extern const struct command discard_command;
extern const struct command do_command;
extern const struct command events_command;
extern const struct command exec_command;
extern const struct command explain_command;
extern const struct command features_command;
extern const struct command install_command;
extern const struct command kill_command;
extern const struct command list_command;
extern const struct command pause_command;
extern const struct command policy_command;
extern const struct command ps_command;
extern const struct command restore_command;
extern const struct command resume_command;
extern const struct command run_command;
extern const struct command spec_command;
extern const struct command start_command;
extern const struct command state_command;
extern const struct command uninstall_command;
extern const struct command update_command;
