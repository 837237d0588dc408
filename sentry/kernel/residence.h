/*
 * Which of a guest's pages are in memory. Only the host knows, and the Gofer is asked; if it cannot
 * say, the answers are estimated from what is mapped. Every function here may block.
 */
#pragma once

#include "abi/linux/address.h"
#include "abi/wire/ninep.h"

struct gofer;
struct kernel;
struct task;

/* NINEP_X_RESIDENCE and NINEP_X_PRESENT. */
struct residence_source {
    int (*measure)(struct gofer *gofer, int stub, struct ninep_residence *residence);
    int (*find_present)(struct gofer *gofer, int stub, uaddr start, struct span pages);
};

/* Zeroes for a task without an address space. The task may be gone when it returns. */
struct ninep_residence residence_of(struct task *task);

static inline uint64_t residence_total(struct ninep_residence residence)
{
    return residence.anonymous + residence.file + residence.shared;
}

/* The anonymous memory of all processes, in bytes. */
uint64_t residence_of_all(struct kernel *kernel);

/* As mincore, for the running task and up to NINEP_PRESENT_PAGES pages. */
void residence_of_pages(struct task *task, uaddr start, struct span pages);
