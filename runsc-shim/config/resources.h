/* A "resources" object, of config.json and of update, and how a cgroup enforces it. */
#pragma once

#include "platform/base/text.h"
#include "runsc-shim/cgroup.h"

/* In each number, zero leaves the setting as it is and -1 lifts the limit. */
struct resources {
    int64_t memory, memory_reservation, memory_and_swap, tcp_memory;
    int64_t swappiness; /* -1 leaves this one */
    bool spares_from_oom_killer;
    bool checks_usage; /* a limit below it is refused */
    int64_t cpu_shares, cpu_quota, cpu_period, cpu_burst, cpu_idle;
    const char *processors, *memory_nodes;
    int64_t tasks;
    int64_t io_weight;
    struct json block_io;
    struct json unified;
    bool needs_cgroup;
};

/* Records its failures. */
void resources_parse(struct resources *resources, struct json object);

int resources_apply(const struct resources *resources, const struct cgroup *cgroup);

/* Appends the control protocol's `limits`. */
void resources_encode(const struct resources *resources, struct text *body);
