/* Sessions, process groups and controlling terminals. Nothing here blocks. */
#pragma once

#include "platform/base/refcount.h"
#include "platform/base/tree.h"

struct image;
struct kernel;
struct process;

struct session {
    struct refcount references;
    struct kernel *kernel;
    struct tree_link table_link;
    int id;
    struct list groups;
    struct controlling_terminal *terminal; /* or NULL */
};

/* A reference keeps its id from being used again, also once it has no members. */
struct process_group {
    struct refcount references;
    struct tree_link table_link;
    int id;
    struct session *session;
    struct list_link session_link;
    struct list members; /* of struct process, by `group_link`; zombies too */
};

/* A terminal embeds this, and calls terminal_detach before it goes away. */
struct controlling_terminal {
    struct session *session;          /* or NULL */
    struct process_group *foreground; /* a reference, or NULL */
    uint32_t device;                  /* encoded as in /proc/PID/stat */
    /* The session's leader is exiting: signal or hang up. Detaching follows. May not block. */
    void (*leader_exited)(struct controlling_terminal *terminal);
};

/* Borrowed; NULL unless the group has a member. */
struct process_group *group_find(struct kernel *kernel, int id);

struct process_group *group_take(struct process_group *group);
void group_put(struct process_group *group);
DEFINE_OWNED(process_group, group_put);

/* As image_object. Its members join it as they are loaded. May block. */
int process_group_visit(struct image *image, struct process_group **object);

/* Whether no member has a parent in another group of the same session. */
bool group_is_orphaned(const struct process_group *group);

/* Moves the process, unchecked; with NULL to no group. */
void process_join_group(struct process *process, struct process_group *group);

bool process_leads_session(const struct process *process);

/* setsid(2), giving the id, and setpgid(2) once the process has been found. */
int session_create(struct process *process);
int process_set_group(struct process *caller, struct process *process, int id);

/* Gives a session leader the terminal, with its group in the foreground. Both must be free. */
void terminal_attach(struct controlling_terminal *terminal, struct process *leader);

/* Takes the terminal from its session and all processes in it. Accepts one without a session. */
void terminal_detach(struct controlling_terminal *terminal);

/* `group` may be NULL. */
void terminal_set_foreground(struct controlling_terminal *terminal, struct process_group *group);
