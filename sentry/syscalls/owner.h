/* The commands that say who is signalled about a file, and with what. */
#pragma once

#include "sentry/vfs/file.h"

struct task;

/* The `send` of a struct file_owner. */
void owner_send(const struct file_owner *owner, int signal, uint32_t events);

/* F_SETOWN: a process, or minus a process group, or zero for nobody. */
int owner_set_by_sign(struct task *task, struct file *file, int id);

/* F_GETOWN, F_SETOWN, their _EX forms, F_GETSIG and F_SETSIG. May block. */
int64_t owner_fcntl(struct task *task, struct file *file, uint32_t command, uint64_t argument);

/* A socket's FIOSETOWN and its like. May block. */
bool owner_is_ioctl(uint32_t command);
int owner_ioctl(struct task *task, struct file *file, uint32_t command, uaddr argument);
