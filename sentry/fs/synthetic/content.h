/* The text of synthetic files and links. */
#pragma once

#include "sentry/fs/synthetic/synthetic.h"

/* Appends the entry's constant text or what its hook shows. May block. */
int content_generate(struct synthetic_node *node, struct text *text);

/* As inode_ops.open. A read from the start makes the text afresh; later ones continue in it. */
int content_open(struct file *file);

/* Which of the kernel's settings, as opposed to a process's, a guest has written. */
bool content_was_written(const struct kernel *kernel, const struct synthetic_entry *entry);
void content_note_written(struct kernel *kernel, const struct synthetic_entry *entry);
