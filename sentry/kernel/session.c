#include "sentry/kernel/session.h"

#include "sentry/core/image.h"
#include "sentry/kernel/task.h"

static struct session *session_take(struct session *session)
{
    refcount_take(&session->references);
    return session;
}

static void session_put(struct session *session)
{
    if (!refcount_drop(&session->references))
        return;
    tree_remove(&session->kernel->ids->sessions, &session->table_link);
    heap_free(session);
}
DEFINE_OWNED(session, session_put);

struct process_group *group_take(struct process_group *group)
{
    refcount_take(&group->references);
    return group;
}

void group_put(struct process_group *group)
{
    if (!refcount_drop(&group->references))
        return;
    tree_remove(&group->session->kernel->ids->groups, &group->table_link);
    list_remove(&group->session_link);
    session_put(group->session);
    heap_free(group);
}

/* A group that has lost its members can stay in the table beside a newer one of the same id. */
struct process_group *group_find(struct kernel *kernel, int id)
{
    for (struct tree_link *link = tree_at_or_above(&kernel->ids->groups, (uint64_t)id);
         link && link->key == (uint64_t)id; link = tree_next(link)) {
        struct process_group *group = CONTAINER_OF(link, struct process_group, table_link);
        if (!list_is_empty(&group->members))
            return group;
    }
    return NULL;
}

static struct session *session_allocate(struct kernel *kernel, int id)
{
    struct session *session = NEW(struct session);
    if (!session)
        return NULL;
    *session = (struct session){.references = REFCOUNT_ONE, .kernel = kernel, .id = id};
    tree_insert(&kernel->ids->sessions, &session->table_link, (uint64_t)id);
    return session;
}

static struct process_group *group_allocate(struct session *session, int id)
{
    struct process_group *group = NEW(struct process_group);
    if (!group)
        return NULL;
    *group = (struct process_group){
        .references = REFCOUNT_ONE, .id = id, .session = session_take(session)};
    list_append(&session->groups, &group->session_link);
    tree_insert(&session->kernel->ids->groups, &group->table_link, (uint64_t)id);
    return group;
}

static struct process_group *group_create(struct session *session, int id)
{
    struct process_group *emptied =
        TREE_FIND(&session->kernel->ids->groups, (uint64_t)id, struct process_group, table_link);
    return emptied && emptied->session == session ? group_take(emptied)
                                                  : group_allocate(session, id);
}

void process_join_group(struct process *process, struct process_group *group)
{
    OWNED(process_group) old = process->group;
    list_remove(&process->group_link);
    process->group = group ? group_take(group) : NULL;
    if (group)
        list_append(&group->members, &process->group_link);
}

bool group_is_orphaned(const struct process_group *group)
{
    LIST_FOR_EACH (struct process, member, &group->members, group_link) {
        const struct process *parent = member->parent;
        bool is_held = parent && parent->group != group && parent->group->session == group->session;
        if (member->live_threads && (is_held || member->on_stop))
            return false;
    }
    return true;
}

bool process_leads_session(const struct process *process)
{
    return process->group && process->group->session->id == process->pid;
}

int session_create(struct process *process)
{
    struct kernel *kernel = process->kernel;
    if (process_leads_session(process) || group_find(kernel, process->pid))
        return -EPERM;
    OWNED(session) session = session_allocate(kernel, process->pid);
    OWNED(process_group) group = session ? group_create(session, process->pid) : NULL;
    if (!group)
        return -ENOMEM;
    process_join_group(process, group);
    process->terminal = NULL;
    return process->pid;
}

int process_set_group(struct process *caller, struct process *process, int id)
{
    struct session *session = caller->group->session;
    if (process->parent == caller) {
        if (process->group->session != session)
            return -EPERM;
        if (process->execs)
            return -EACCES;
    } else if (process != caller) {
        return -ESRCH;
    }
    if (process_leads_session(process))
        return -EPERM;

    struct process_group *existing = group_find(process->kernel, id);
    if (existing ? existing->session != session : id != process->pid)
        return -EPERM;
    OWNED(process_group) group = existing ? group_take(existing) : group_create(session, id);
    if (!group)
        return -ENOMEM;
    process_join_group(process, group);
    return 0;
}

void terminal_attach(struct controlling_terminal *terminal, struct process *leader)
{
    struct session *session = leader->group->session;
    CHECK(!terminal->session && !session->terminal);
    terminal->session = session_take(session);
    session->terminal = terminal;
    leader->terminal = terminal;
    terminal_set_foreground(terminal, leader->group);
}

void terminal_detach(struct controlling_terminal *terminal)
{
    terminal_set_foreground(terminal, NULL);
    struct session *session = MOVE(terminal->session);
    if (!session)
        return;
    LIST_FOR_EACH (struct process_group, group, &session->groups, session_link) {
        LIST_FOR_EACH (struct process, member, &group->members, group_link)
            member->terminal = NULL;
    }
    session->terminal = NULL;
    session_put(session);
}

void terminal_set_foreground(struct controlling_terminal *terminal, struct process_group *group)
{
    OWNED(process_group) old = terminal->foreground;
    terminal->foreground = group ? group_take(group) : NULL;
}

static int describe_session(struct image *image, struct session **session)
{
    int id = (int)image_signed(image, *session ? (*session)->id : 0, 1, PID_LIMIT);
    if (image->loading && !(*session = session_allocate(image->kernel, id)))
        return -ENOMEM;
    return image->error;
}

static int session_visit(struct image *image, struct session **object);
DEFINE_VISIT(session, describe_session, session_take, session_put);

static int describe_group(struct image *image, struct process_group **group)
{
    int id = (int)image_signed(image, *group ? (*group)->id : 0, 1, PID_LIMIT);
    OWNED(session) session = *group ? session_take((*group)->session) : NULL;
    session_visit(image, &session);
    if (!session)
        return image_require(image, false, "session");
    return image->loading && !(*group = group_allocate(session, id)) ? -ENOMEM : 0;
}

DEFINE_VISIT(process_group, describe_group, group_take, group_put);
