/* Descriptor tables. Whatever closes a descriptor may block, and drops the table's POSIX locks. */
#pragma once

#include "sentry/vfs/file.h"

/* The highest RLIMIT_NOFILE, as fs.nr_open. */
enum { DESCRIPTORS_MAX = 1 << 20 };

struct fdtable;

/* These two give NULL without memory. */
struct fdtable *fdtable_create(void);
struct fdtable *fdtable_copy(const struct fdtable *original);

struct fdtable *fdtable_take(struct fdtable *table);
void fdtable_put(struct fdtable *table);
DEFINE_OWNED(fdtable, fdtable_put);

/* Replaces `*table` with a copy if others share it, as exec does. */
int fdtable_unshare(struct fdtable **table);

/* A reference, or NULL for -EBADF. Only the second gives files opened with O_PATH. */
struct file *fdtable_get(const struct fdtable *table, int fd);
struct file *fdtable_get_any(const struct fdtable *table, int fd);

/* As fdtable_get_any, but borrowed until the next release point. */
struct file *fdtable_peek(const struct fdtable *table, int fd);

/* These take a reference of their own, and give the lowest free descriptor or -EMFILE. */
int fdtable_install(struct fdtable *table, struct file *file, bool close_on_exec);
int fdtable_install_from(struct fdtable *table, int lowest, struct file *file, bool close_on_exec);

/* Installs both or neither, and stores their two numbers at the caller's `to`. May block. */
int fdtable_install_pair(struct fdtable *table, struct file *first, struct file *second,
                         bool close_on_exec, uaddr to);

/* As dup2: closes what was there. Gives `fd`. */
int fdtable_install_at(struct fdtable *table, int fd, struct file *file, bool close_on_exec);

/* Holds a descriptor while its file is made. End that with fdtable_fill or fdtable_cancel. */
int fdtable_reserve(struct fdtable *table);
void fdtable_fill(struct fdtable *table, int fd, struct file *file, bool close_on_exec);
void fdtable_cancel(struct fdtable *table, int fd);

int fdtable_close(struct fdtable *table, int fd);
void fdtable_close_for_exec(struct fdtable *table);

/* For an open descriptor. */
bool fdtable_closes_on_exec(const struct fdtable *table, int fd);
void fdtable_set_close_on_exec(struct fdtable *table, int fd, bool close_on_exec);

/* The lowest open descriptor from `fd` on, or -1. */
int fdtable_next(const struct fdtable *table, int fd);

/* More than any open descriptor: FDSize, and the bound of select. */
size_t fdtable_capacity(const struct fdtable *table);
