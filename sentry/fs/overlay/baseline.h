/*
 * How the paths that a guest had touched stood at a checkpoint, so that changes are counted from
 * there. An image holds the records, and they are indexed only for a comparison.
 */
#pragma once

#include "sentry/fs/overlay/origin.h"

struct former {
    struct table_link link;
    struct bytes path;
    struct attributes attributes; /* the mode is zero if nothing had the name */
    bool is_seen;                 /* baseline_find has given it */
};

/* Zeroed is empty. */
struct baseline {
    struct former *formers;
    size_t count;
    struct table by_path;
};

/* `inode` may be NULL. */
void baseline_record(struct text *records, struct bytes path, const struct inode *inode);

/* The records are borrowed, and may be corrupt. */
int baseline_index(struct baseline *baseline, struct bytes records);
void baseline_free(struct baseline *baseline);

const struct former *baseline_find(struct baseline *baseline, struct bytes path);

/* The old bytes are not at hand, so a file counts as changed once it could have been. */
bool differs_from_former(const struct former *former, struct inode *inode);

/* changes.c. A failure, as for a path that is too long, leaves the records made so far. */
int overlay_record_baseline(struct overlay *overlay, struct text *records);
