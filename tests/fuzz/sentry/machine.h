/*
 * A whole kernel on the fake platform, with a container's usual mounts over a tmpfs. Its three
 * processes share their descriptors, of which 0 is a host socket, 1 a host pipe and 2 a host file.
 * Everything here runs in a simulation's body.
 */
#pragma once

#include "platform/fake/fake.h"
#include "sentry/core/image.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/vfs.h"

/* The one program, /program, has writable memory here. */
enum { GUEST_DATA = 0x600000, GUEST_DATA_BYTES = 0x1c000 };

struct machine {
    struct budget budget;
    struct vfs vfs;
    struct kernel kernel;
    struct device_driver memory_devices, terminals;
    struct fs_context *fs;
    struct console *console; /* or NULL */
    int host_ends[3];        /* of descriptors 0 and 1, and of the console */
};

/* Even after a failure, machine_halt must follow. */
int machine_boot(struct machine *machine, fake_guest *guest, void *argument);

/* The contents of /program. */
struct bytes machine_program(void);

int machine_write_file(struct machine *machine, const char *path, struct bytes content);

/* Takes the filesystem, and makes its mount point. */
int machine_mount(struct machine *machine, const char *path, struct filesystem *filesystem);

/* Makes /dev/pts/0 a console, on which a line has been typed. */
int machine_add_console(struct machine *machine);

int machine_launch(struct machine *machine, const char *path, unsigned processes);

/* Takes a checkpoint, and lets the tasks go on. A failure's reason is added to `reason`. */
int machine_save(struct machine *machine, struct image_store *store, struct text *reason);

/* In place of machine_launch. */
int machine_load(struct machine *machine, struct image_store *store, struct text *reason);

/* Kills every process and takes the kernel apart. */
void machine_halt(struct machine *machine);

/* Lets timers expire until nothing runs. For when every task has been killed. */
void machine_settle_for_good(void);
