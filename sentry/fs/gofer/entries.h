/* The names of a directory, kept to list it and to answer for names that it lacks. */
#pragma once

#include "sentry/fs/gofer/node.h"

/* A failure for lack of memory also makes the entries incomplete. */
int entries_put(struct entries *entries, struct bytes name, uint64_t number, uint32_t mode);
void entries_remove(struct entries *entries, struct bytes name);
void entries_clear(struct entries *entries);

/* The host has changed the directory, or may have. */
void entries_distrust(struct entries *entries);

/* Whether `name` is certain not to exist. */
bool directory_lacks(struct node *directory, struct bytes name);

/* Lists the directory once its misses have cost about as much as that will. May block. */
void directory_note_miss(struct node *directory);

extern const struct file_ops gofer_directory_ops;
