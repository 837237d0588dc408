#include "sentry/kernel/semaphores.h"

#include <inttypes.h>
#include <sys/sem.h>

#include "sentry/core/image.h"
#include "sentry/kernel/task.h"

enum { MUST_WAIT = 1 };

struct semaphore_undo {
    struct refcount references;
    struct tree adjustments; /* by the id of their set */
};

struct adjustment {
    struct semaphore_undo *undo;
    struct semaphore_set *set;
    struct tree_link undo_link;
    struct list_link set_link;
    int16_t *amounts; /* one for each semaphore */
};

/* Whoever changes the set carries out the requests that can then go ahead. */
struct request {
    struct list_link link;
    struct task *task;
    const struct linux_semaphore_operation *operations;
    size_t count;
    struct adjustment *adjustment; /* if any operation has SEM_UNDO */
    const struct linux_semaphore_operation *blocked;
    bool alters;
    int result;
};

int semaphore_set_get(struct ipc *ipc, int key, int count, uint32_t flags)
{
    if (count < 0 || count > SEMAPHORES_PER_SET_MAX)
        return -EINVAL;
    struct ipc_object *found = NULL;
    TRY(ipc_find_key(&ipc->semaphores, key, flags, &found));
    if (found ? (size_t)count > semaphore_set_of(found)->count : count == 0)
        return -EINVAL;
    if (found)
        return TRY(ipc_check_access(found, flags)) + found->id;
    if (ipc->semaphores.by_index.length >= SEMAPHORE_SETS_MAX)
        return -ENOSPC;
    AUTO_FREE struct semaphore *semaphores = NEW_ARRAY(struct semaphore, (size_t)count);
    struct semaphore_set *set = semaphores ? NEW(struct semaphore_set) : NULL;
    if (!set)
        return -ENOMEM;
    set->count = (size_t)count;
    set->semaphores = MOVE(semaphores);
    return ipc_add(&ipc->semaphores, &set->object, key, flags);
}

static void free_adjustment(struct adjustment *adjustment)
{
    tree_remove(&adjustment->undo->adjustments, &adjustment->undo_link);
    list_remove(&adjustment->set_link);
    heap_free(adjustment->amounts);
    heap_free(adjustment);
}

static void finish(struct request *request, int result)
{
    request->result = result;
    list_remove(&request->link);
    fiber_wake(request->task->caller.fiber);
}

void semaphore_set_remove(struct ipc_object *object)
{
    struct semaphore_set *set = semaphore_set_of(object);
    LIST_FOR_EACH (struct request, request, &set->requests, link)
        finish(request, -EIDRM);
    LIST_FOR_EACH (struct adjustment, adjustment, &set->adjustments, set_link)
        free_adjustment(adjustment);
    ipc_unregister(object);
    heap_free(set->semaphores);
    heap_free(set);
}

static int check_step(const struct semaphore_set *set, const struct request *request,
                      const struct linux_semaphore_operation *operation)
{
    int value = set->semaphores[operation->index].value + operation->amount;
    if (operation->amount == 0 ? value != 0 : value < 0)
        return operation->flags & IPC_NOWAIT ? -EAGAIN : MUST_WAIT;
    int owed = 0;
    if (operation->flags & SEM_UNDO)
        owed = request->adjustment->amounts[operation->index] - operation->amount;
    return value > SEMAPHORE_VALUE_MAX || owed < INT16_MIN || owed > INT16_MAX ? -ERANGE : 0;
}

/* `direction` is 1 to take the step and -1 to take it back. */
static void take_step(struct semaphore_set *set, const struct request *request,
                      const struct linux_semaphore_operation *operation, int direction)
{
    set->semaphores[operation->index].value += direction * operation->amount;
    if (operation->flags & SEM_UNDO)
        request->adjustment->amounts[operation->index] -= direction * operation->amount;
}

/* Does all of it or nothing. */
static int attempt(struct semaphore_set *set, struct request *request)
{
    for (size_t done = 0; done < request->count; done++) {
        request->blocked = &request->operations[done];
        int result = check_step(set, request, request->blocked);
        if (result != 0) {
            while (done > 0)
                take_step(set, request, &request->operations[--done], -1);
            return result;
        }
        take_step(set, request, request->blocked, 1);
    }
    for (size_t step = 0; step < request->count; step++)
        set->semaphores[request->operations[step].index].last_pid = request->task->process->pid;
    set->operated = ipc_now();
    return 0;
}

/* Gives true as soon as a request has changed the set. */
static bool serve_kind(struct semaphore_set *set, bool altering)
{
    LIST_FOR_EACH (struct request, request, &set->requests, link) {
        int result = request->alters == altering ? attempt(set, request) : MUST_WAIT;
        if (result != MUST_WAIT)
            finish(request, result);
        if (result == 0 && altering)
            return true;
    }
    return false;
}

/* Those that only wait for zero go first, so that they see a value which does not last. */
static void serve_requests(struct semaphore_set *set)
{
    do
        serve_kind(set, false);
    while (serve_kind(set, true));
}

static struct semaphore_undo *undo_create(void)
{
    struct semaphore_undo *undo = NEW(struct semaphore_undo);
    if (undo)
        undo->references = REFCOUNT_ONE;
    return undo;
}

static struct semaphore_undo *undo_take(struct semaphore_undo *undo)
{
    refcount_take(&undo->references);
    return undo;
}

/* It undoes nothing. */
static void undo_put(struct semaphore_undo *undo)
{
    if (!refcount_drop(&undo->references))
        return;
    TREE_FOR_EACH (struct adjustment, adjustment, &undo->adjustments, undo_link)
        free_adjustment(adjustment);
    heap_free(undo);
}

static struct semaphore_undo *undo_of(struct task *task)
{
    if (!task->semaphore_undo)
        task->semaphore_undo = undo_create();
    return task->semaphore_undo;
}

static struct adjustment *adjustment_of(struct semaphore_undo *undo, struct semaphore_set *set)
{
    if (!undo)
        return NULL;
    uint64_t id = (uint64_t)set->object.id;
    struct adjustment *adjustment = TREE_FIND(&undo->adjustments, id, struct adjustment, undo_link);
    if (adjustment)
        return adjustment;
    AUTO_FREE int16_t *amounts = NEW_ARRAY(int16_t, set->count);
    adjustment = amounts ? NEW(struct adjustment) : NULL;
    if (!adjustment)
        return NULL;
    *adjustment = (struct adjustment){undo, set, .amounts = MOVE(amounts)};
    tree_insert(&undo->adjustments, &adjustment->undo_link, id);
    list_append(&set->adjustments, &adjustment->set_link);
    return adjustment;
}

static int prepare(struct semaphore_set *set, struct request *request)
{
    bool undoes = false;
    for (size_t step = 0; step < request->count; step++) {
        struct linux_semaphore_operation operation = request->operations[step];
        if (operation.index >= set->count)
            return -EFBIG;
        request->alters |= operation.amount != 0;
        undoes |= (operation.flags & SEM_UNDO) != 0;
    }
    TRY(ipc_check_access(&set->object, request->alters ? IPC_WRITE : IPC_READ));
    if (undoes)
        request->adjustment = adjustment_of(undo_of(request->task), set);
    return undoes && !request->adjustment ? -ENOMEM : 0;
}

int semaphore_set_operate(struct task *task, int id,
                          const struct linux_semaphore_operation *operations, size_t count,
                          int64_t deadline)
{
    struct ipc_object *object = NULL;
    TRY(ipc_find(&task->kernel->ipc->semaphores, id, 0, &object));
    struct semaphore_set *set = semaphore_set_of(object);
    struct request request = {.task = task, .operations = operations, .count = count};
    TRY(prepare(set, &request));
    if (TRY(attempt(set, &request)) != MUST_WAIT) {
        serve_requests(set);
        return 0;
    }
    list_append(&set->requests, &request.link);
    while (list_is_linked(&request.link)) {
        int slept = wait_sleep(deadline);
        if (slept < 0) {
            list_remove(&request.link);
            return slept == -ETIMEDOUT ? -EAGAIN : -EINTR;
        }
    }
    return request.result;
}

void semaphore_set_assign(struct semaphore_set *set, size_t first, const uint16_t *values,
                          size_t count, int pid)
{
    CHECK(first + count <= set->count);
    for (size_t index = 0; index < count; index++) {
        set->semaphores[first + index] = (struct semaphore){values[index], pid};
        LIST_FOR_EACH (struct adjustment, adjustment, &set->adjustments, set_link)
            adjustment->amounts[first + index] = 0;
    }
    set->object.changed = ipc_now();
    serve_requests(set);
}

int semaphore_set_count_waiters(const struct semaphore_set *set, size_t index, bool for_zero)
{
    int count = 0;
    LIST_FOR_EACH (struct request, request, &set->requests, link)
        count += request->blocked->index == index && (request->blocked->amount == 0) == for_zero;
    return count;
}

int semaphore_undo_share(struct task *parent, struct task *child)
{
    if (!undo_of(parent))
        return -ENOMEM;
    child->semaphore_undo = undo_take(parent->semaphore_undo);
    return 0;
}

static void apply_adjustment(const struct adjustment *adjustment, int pid)
{
    struct semaphore_set *set = adjustment->set;
    for (size_t index = 0; index < set->count; index++) {
        int value = set->semaphores[index].value + adjustment->amounts[index];
        if (adjustment->amounts[index])
            set->semaphores[index] =
                (struct semaphore){MIN(MAX(value, 0), (int)SEMAPHORE_VALUE_MAX), pid};
    }
    set->operated = ipc_now();
    serve_requests(set);
}

void semaphore_undo_leave(struct task *task)
{
    struct semaphore_undo *undo = MOVE(task->semaphore_undo);
    if (!undo)
        return;
    if (undo->references.count == 1) {
        TREE_FOR_EACH (struct adjustment, adjustment, &undo->adjustments, undo_link)
            apply_adjustment(adjustment, task->process->pid);
    }
    undo_put(undo);
}

void semaphores_describe(struct kernel *kernel, struct text *text)
{
    text_printf(text, "%10s %10s %5s %10s %5s %5s %5s %5s %10s %10s\n", "key", "semid", "perms",
                "nsems", "uid", "gid", "cuid", "cgid", "otime", "ctime");
    TREE_FOR_EACH (struct semaphore_set, set, &kernel->ipc->semaphores.by_index,
                   object.index_link) {
        const struct linux_ipc_permissions *owner = &set->object.permissions;
        text_printf(text, "%10d %10d  %4o %10zu %5u %5u %5u %5u %10" PRId64 " %10" PRId64 "\n",
                    owner->key, set->object.id, owner->mode, set->count, owner->user, owner->group,
                    owner->creator_user, owner->creator_group, set->operated, set->object.changed);
    }
}

int semaphore_set_visit(struct image *image, struct ipc_object *saved)
{
    size_t count =
        image_count(image, saved ? semaphore_set_of(saved)->count : 0, SEMAPHORES_PER_SET_MAX);
    TRY(image_require(image, count, "set of semaphores"));
    AUTO_FREE struct semaphore *semaphores = saved ? NULL : NEW_ARRAY(struct semaphore, count);
    AUTO_FREE struct semaphore_set *made = semaphores ? NEW(struct semaphore_set) : NULL;
    struct semaphore_set *set = saved ? semaphore_set_of(saved) : made;
    if (!set)
        return -ENOMEM;
    TRY(ipc_object_visit(image, &image->kernel->ipc->semaphores, &set->object));
    if (MOVE(made)) {
        set->count = count;
        set->semaphores = MOVE(semaphores);
    }
    VISIT(image, set->operated);
    for (size_t index = 0; index < count; index++) {
        VISIT_WITHIN(image, set->semaphores[index].value, 0, SEMAPHORE_VALUE_MAX);
        VISIT(image, set->semaphores[index].last_pid);
    }
    return image->error;
}

static int describe_undo(struct image *image, struct semaphore_undo **described)
{
    if (image->loading && !(*described = undo_create()))
        return -ENOMEM;
    struct semaphore_undo *undo = *described;
    struct tree_link *link = tree_at_or_above(&undo->adjustments, 0);
    for (size_t left = image_count(image, undo->adjustments.length, SEMAPHORE_SETS_MAX); left;
         left--) {
        int id = (int)image_unsigned(image, link ? link->key : 0, INT32_MAX);
        link = link ? tree_next(link) : NULL;
        struct ipc_object *object = NULL;
        TRY(image_require(image, ipc_find(&image->kernel->ipc->semaphores, id, 0, &object) == 0,
                          "undo record"));
        struct adjustment *adjustment = adjustment_of(undo, semaphore_set_of(object));
        if (!adjustment)
            return -ENOMEM;
        for (size_t index = 0; index < adjustment->set->count; index++)
            VISIT(image, adjustment->amounts[index]);
    }
    return image->error;
}

DEFINE_VISIT(semaphore_undo, describe_undo, undo_take, undo_put);
