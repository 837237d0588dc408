/* What a container's Sentry says of its tasks, and which host processes hold them. */
#pragma once

#include "runsc-shim/container.h"

struct census {
    uint64_t tasks;
    uint64_t task_limit; /* zero for none */
    uint32_t *stubs;     /* sorted pids of the jail's namespace */
    size_t stub_count;
};

void census_free(struct census *census);
#define SCOPED_CENSUS(name) __attribute__((cleanup(census_free))) struct census name = {0}

/* False, with nothing recorded, if the sandbox is paused, has ended or is too old to say. */
bool census_take(struct census *census, const struct container *container);

/* Appends the host's pid of each guest process to an array. Each is a child of the Sentry. */
void census_add_host_pids(const struct container *container, cJSON *pids);

/*
 * The host's pid of the Sentry's child that has `jail_pid` in the jail, or zero. The Sentry can
 * free that pid at any moment, so act through `folder`, the child's in /proc, wherever that is
 * possible.
 */
pid_t census_open_stub(struct host_process sentry, uint32_t jail_pid, int *folder);
