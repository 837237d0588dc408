/*
 * How busy the sandbox is. Nothing is sampled in the background, so an idle sandbox stays idle: the
 * load averages are of processors in use, and catch up whenever they are asked for. Nothing blocks.
 */
#pragma once

#include "platform/platform.h"

struct kernel;

enum { LOAD_AVERAGES = 3 };

/* Zeroed is that of a new kernel. */
struct load {
    double averages[LOAD_AVERAGES]; /* over 1, 5 and 15 minutes */
    int64_t updated;                /* monotonic */
    int64_t busy;                   /* the processor time that they cover */
};

/* Of every process and the children that it has waited for. */
struct cpu_time load_total_time(struct kernel *kernel);

const double *load_averages(struct kernel *kernel);
