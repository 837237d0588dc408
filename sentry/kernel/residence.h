/*
 * Which of a guest's pages are in memory. Only the host knows, and the Gofer is asked; if it cannot
 * say, the answers are estimated from what is mapped. Every function here may block.
 */
#pragma once

#include "sentry/mm/mm_image.h"

struct kernel;
struct process;
struct task;

/* NINEP_X_RESIDENCE, NINEP_X_PRESENT and NINEP_X_OWN_PAGES. */
struct residence_source {
    int (*measure)(struct gofer *gofer, int stub, struct ninep_residence *residence);
    int (*find_present)(struct gofer *gofer, int stub, uaddr start, struct span pages);
    own_pages_finder *find_own_pages;
};

/* Zeroes for a task without an address space. The task may be gone when it returns. */
struct ninep_residence residence_of(struct task *task);

static inline uint64_t residence_total(struct ninep_residence residence)
{
    return residence.anonymous + residence.file + residence.shared;
}

/* The most that its present address space has had in memory, in bytes. */
uint64_t residence_peak_of(struct process *process);

/* The anonymous memory of all processes, in bytes. */
uint64_t residence_of_all(struct kernel *kernel);

/* As mincore, for the running task and up to NINEP_PRESENT_PAGES pages. */
void residence_of_pages(struct task *task, uaddr start, struct span pages);

/* Begins a search of its address space. Never blocks. */
void residence_begin_search(struct task *task, struct page_search *search);

/* mm_visit, in the image's kernel. */
int memory_visit(struct image *image, struct mm **mm, struct context **context);
