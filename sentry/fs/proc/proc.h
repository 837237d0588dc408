/* The proc filesystem. It shows the sandbox, and of the host only the processor's model. */
#pragma once

#include "sentry/fs/synthetic/synthetic.h"

/* The tables of the network, which lies above this layer. Each may be NULL. */
struct proc_network {
    const struct synthetic_entry *tables;   /* /proc/net */
    const struct synthetic_entry *settings; /* /proc/sys/net */
};

/* Both arguments must outlive it. */
int proc_create(struct kernel *kernel, const struct proc_network *network,
                struct filesystem **filesystem);

/* The process whose directory `file` is, borrowed and perhaps reaped; otherwise NULL. */
struct process *proc_directory_process(const struct file *file);

/* Visits the sysctls that a guest has written. `network` is the table of /proc/sys/net. */
int settings_visit(struct image *image, const struct synthetic_entry *network);

extern const struct file_kind proc_memory_kind;
extern const struct inode_kind proc_namespace_kind;
