/*
 * Whom the host's OOM killer takes. The Sentry holds the guest's tmpfs files and pipes, so it can
 * be the largest process of a cgroup, and its loss would end the container. The stubs therefore get
 * process.oomScoreAdj and the runtime's own processes a lower score.
 */
#pragma once

#include <sys/types.h>

#include "runsc-shim/config/config.h"

struct oom_scores {
    int stubs, runtime;
    int own_file, sentry_file; /* open only while the two scores differ */
};

/* For the process that has this folder in /proc. */
int oom_score_set(int folder, int score);

/* In the stand-in, in this order: while it has the caller's privileges, */
int oom_scores_begin(struct oom_scores *scores, const struct config *config, bool has_cgroup);

/* on either side of starting the Sentry, from which the stubs inherit, */
void oom_scores_before_sentry(const struct oom_scores *scores);
void oom_scores_after_sentry(struct oom_scores *scores, pid_t sentry);

/* and once the Sentry has made its first stub. */
void oom_scores_finish(struct oom_scores *scores);
