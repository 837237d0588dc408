/* Carrying a saved review's changes out on the host. */
#pragma once

#include "runsc-shim/review/store.h"

/*
 * Makes all of them or none, and touches nothing outside `top`, the review's directory. Without
 * `forced` it refuses one to a file that `do` keeps read-only.
 */
int review_apply(const struct saved_review *review, int top, bool forced);

/* The part of that which only looks. */
int review_check(const struct saved_review *review, int top, bool forced);
