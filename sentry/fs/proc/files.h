/* The files of the proc filesystem, for the tables that lay them out. */
#pragma once

#include <inttypes.h>

#include "sentry/fs/proc/proc.h"
#include "sentry/kernel/residence.h"
#include "sentry/kernel/task.h"

enum { KIB = 1024 };

/* process.c: /proc/PID */
extern const struct synthetic_entry proc_process_entries[];

/* The thread that a node describes, borrowed; NULL once it has been reaped. */
struct task *proc_task(const struct synthetic_node *node);

/* Yields that thread, or returns -ESRCH from the function. */
#define TASK_OR_FAIL(node)                     \
    ({                                         \
        struct task *found_ = proc_task(node); \
        if (!found_)                           \
            return -ESRCH;                     \
        found_;                                \
    })

/* The same, if the caller could trace it; otherwise -ESRCH or -EACCES. */
int proc_inspect(const struct synthetic_node *node, struct task **task);

/* A permission hook for what only such a caller may open. */
int proc_tracer_permission(struct synthetic_node *node, uint32_t access);

/* Whether the node describes the caller's own process. */
bool proc_is_own(const struct synthetic_node *node);

/* status.c */
synthetic_show proc_show_stat, proc_show_statm, proc_show_status, proc_show_limits;

/* memory.c */
synthetic_show proc_show_maps, proc_show_smaps, proc_show_smaps_rollup;
synthetic_show proc_show_cmdline, proc_show_environ, proc_show_auxv;
int proc_open_memory(struct synthetic_node *node, struct file *file);

/* links.c */
extern const struct synthetic_entry proc_fd_entries[], proc_fdinfo_entries[], proc_ns_entries[];
int proc_jump_to_executable(struct synthetic_node *node, struct path *target);
int proc_jump_to_cwd(struct synthetic_node *node, struct path *target);
int proc_jump_to_root(struct synthetic_node *node, struct path *target);

/* machine.c */
synthetic_show proc_show_meminfo, proc_show_vmstat, proc_show_machine_stat;
synthetic_show proc_show_uptime, proc_show_loadavg;

/* cpuinfo.c and config.c */
synthetic_show proc_show_cpuinfo, proc_show_config;

/* settings.c: /proc/sys */
extern const struct synthetic_entry proc_settings_entries[];
