#include "runsc-shim/oom_score.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"

/* A score's range is the whole of the memory in question. At -1000 a process is never taken. */
enum { SCORE_MAX = 1000, SCORE_KILLABLE_MIN = -999, DECIMAL = 10 };

static int write_score(int file, int score)
{
    char digits[16];
    return pwrite(file, digits, snprintf(digits, sizeof(digits), "%d", score), 0) < 0 ? -errno : 0;
}

static int read_score(int file)
{
    char digits[16] = "";
    return read(file, digits, sizeof(digits) - 1) > 0 ? (int)strtol(digits, NULL, DECIMAL) : 0;
}

int oom_score_set(int folder, int score)
{
    SCOPED_FD file = openat(folder, "oom_score_adj", O_WRONLY | O_CLOEXEC);
    int result = file < 0 ? -errno : write_score(file, score);
    return result < 0 ? fail_with(-result, "cannot set process.oomScoreAdj") : 0;
}

int oom_scores_begin(struct oom_scores *scores, const struct config *config, bool has_cgroup)
{
    *scores = (struct oom_scores){.own_file = -1, .sentry_file = -1};
    const struct process_config *process = &config->process;
    if (!process->sets_oom_score_adj && !has_cgroup)
        return 0;
    SCOPED_FD file = open("/proc/self/oom_score_adj", O_RDWR | O_CLOEXEC);
    if (file < 0)
        return fail_errno("cannot open /proc/self/oom_score_adj");
    int inherited = read_score(file);
    scores->stubs = process->sets_oom_score_adj ? process->oom_score_adj : inherited;
    scores->runtime = scores->stubs;
    if (has_cgroup && scores->stubs > SCORE_KILLABLE_MIN)
        scores->runtime = MAX(scores->stubs - SCORE_MAX, (int)SCORE_KILLABLE_MIN);
    if (write_score(file, scores->runtime) < 0) {
        /* Without CAP_SYS_RESOURCE the gap can only be made upwards. */
        bool is_limited = config->resources.memory > 0;
        scores->runtime = is_limited ? MIN(scores->stubs, inherited) : scores->stubs;
        scores->stubs = is_limited ? SCORE_MAX : scores->stubs;
        int result = write_score(file, scores->runtime);
        if (result < 0)
            return fail_with(-result, "cannot set process.oomScoreAdj");
    }
    if (scores->stubs != scores->runtime)
        scores->own_file = take_fd(&file);
    return 0;
}

void oom_scores_before_sentry(const struct oom_scores *scores)
{
    if (scores->own_file >= 0)
        write_score(scores->own_file, scores->stubs);
}

void oom_scores_after_sentry(struct oom_scores *scores, pid_t sentry)
{
    if (scores->own_file < 0)
        return;
    write_score(scores->own_file, scores->runtime);
    close_fd(&scores->own_file);
    char path[48];
    (void)snprintf(path, sizeof(path), "/proc/%d/oom_score_adj", sentry);
    scores->sentry_file = open(path, O_WRONLY | O_CLOEXEC);
}

void oom_scores_finish(struct oom_scores *scores)
{
    if (scores->sentry_file >= 0)
        write_score(scores->sentry_file, scores->runtime);
    close_fd(&scores->sentry_file);
}
