/*
 * The stand-in's care of the network Gofer. In a new namespace with nothing to enforce, the Gofer
 * starts only when the Sentry first asks for something, so most sandboxes never pay for it.
 */
#pragma once

#include <sys/types.h>

#include "gofer/net/gofer.h"
#include "runsc-shim/config/config.h"
#include "runsc-shim/settings.h"

struct keeper;

enum { NETWORK_DESCRIPTORS_MAX = 16 };

struct sandbox_network {
    struct network_gofer_config gofer;
    struct keeper *keeper;
    bool exists;     /* not under --network=none */
    bool is_own;     /* the namespace was made for this container */
    int sentry_end;  /* of the link, until the Sentry has it; else -1 */
    int host_mounts; /* the mount namespace that the Gofer and the keeper start from */
    pid_t pid;       /* zero until it has started */
    int handle;      /* its pidfd */
    int status;      /* the pipe on which it reports its start, until that is read */
};

/* Makes the link, before the Sentry starts. */
int network_prepare(struct sandbox_network *network, const struct settings *settings);

/*
 * Call it in the container's network namespace, while the host's files are in reach. It adds to
 * `inherited` what the guest takes from that namespace. `keeper` must stay valid.
 */
int network_begin(struct sandbox_network *network, const struct config *config,
                  struct keeper *keeper, struct sysctls *inherited);

/* Waits until a Gofer that network_begin started is in its jail. */
int network_await(struct sandbox_network *network);

/* Starts the Gofer unless it has started. */
int network_ensure(struct sandbox_network *network);

/* Those that the stand-in must keep open. Gives their count. */
size_t network_descriptors(const struct sandbox_network *network,
                           int kept[NETWORK_DESCRIPTORS_MAX]);

/* When this is readable, call network_attend, which gives false if the sandbox must end. */
int network_alarm(const struct sandbox_network *network);
bool network_attend(struct sandbox_network *network);

/* The same for a first `policy set`, which starts the keeper. If that fails, so does the command.
 */
int network_policy_alarm(const struct sandbox_network *network);
void network_attend_policy(struct sandbox_network *network);

/* Once the Sentry is gone: lets the Gofer send what it was given, and gives its wait status. */
int network_end(struct sandbox_network *network);
