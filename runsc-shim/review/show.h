/* Printing a set of changes. A guest chose every name and byte in it. */
#pragma once

#include "runsc-shim/review/changes.h"

struct shown_changes {
    const struct change_set *set;
    const char *id;
    const char *directory; /* where the guest saw them: a working directory, or the root */
    const char *base;      /* the host's folder with the old files */
};

void show_list(const struct shown_changes *shown);
int show_json(const struct shown_changes *shown);
int show_patch(const struct shown_changes *shown);

/* Warns of what would persist and of what apply does not make. */
void show_warnings(const struct shown_changes *shown);

/* For patch.c: the line of the list. */
void show_change(const struct shown_changes *shown, const struct change *change);
