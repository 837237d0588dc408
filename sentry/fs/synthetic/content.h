/* The text of synthetic files and links. */
#pragma once

#include "sentry/fs/synthetic/synthetic.h"

/* Appends the entry's constant text or what its hook shows. May block. */
int content_generate(struct synthetic_node *node, struct text *text);

/* As inode_ops.open. A read from the start makes the text afresh; later ones continue in it. */
int content_open(struct file *file);
