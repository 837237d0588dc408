/* The limits of System V IPC, and that halting frees whatever a guest left. */
#include <sys/sem.h>

#include "sentry/fs/mqueue/mqueue.h"
#include "sentry/kernel/messages.h"
#include "sentry/kernel/semaphores.h"
#include "sentry/kernel/services.h"
#include "sentry/kernel/task.h"
#include "tests/unit/fiber_test.h"

FIBER_TEST(a_removed_id_does_not_come_back)
{
    struct ipc ipc = {0};
    int first = message_queue_get(&ipc, IPC_PRIVATE, 0600);
    for (int round = 0; round < 1000; round++) {
        ipc_remove_all(&ipc.messages, message_queue_remove);
        ck_assert_int_gt(message_queue_get(&ipc, IPC_PRIVATE, 0600), first);
        struct ipc_object *found = NULL;
        ck_assert_int_eq(ipc_find(&ipc.messages, first, 0, &found), -EINVAL);
    }
    ipc_remove_all(&ipc.messages, message_queue_remove);
}

FIBER_TEST(the_number_of_sets_is_limited)
{
    struct ipc ipc = {0};
    int count = 0;
    while (semaphore_set_get(&ipc, count + 1, 1, IPC_CREAT) >= 0)
        count++;
    ck_assert_int_eq(count, SEMAPHORE_SETS_MAX);
    ck_assert_int_eq(semaphore_set_get(&ipc, IPC_PRIVATE, 1, 0), -ENOSPC);
    ipc_remove_all(&ipc.semaphores, semaphore_set_remove);
}

FIBER_TEST(halting_frees_everything)
{
    struct vfs vfs = {0};
    struct kernel kernel = {.vfs = &vfs};
    kernel_init(&kernel, NULL);
    struct process process = {.pid = 1};
    struct task task = {.kernel = &kernel, .process = &process};
    ck_assert_int_eq(vfs_init(&vfs), 0);

    int set = semaphore_set_get(kernel.ipc, 1, 1, IPC_CREAT);
    struct linux_semaphore_operation raise = {0, 1, SEM_UNDO};
    ck_assert_int_eq(semaphore_set_operate(&task, set, &raise, 1, NEVER), 0);
    struct typed_message *typed = typed_message_create(10);
    int queue = message_queue_get(kernel.ipc, 1, IPC_CREAT);
    ck_assert_int_eq(message_queue_send(&task, queue, &typed, 0), 0);
    struct file *file = NULL;
    struct mqueue_message *message = NEW_ARRAY(struct mqueue_message, 1);
    ck_assert_int_eq(mqueue_open(&kernel, "left", O_RDWR | O_CREAT, 0600, NULL, &file), 0);
    ck_assert_int_eq(mqueue_send(file, &message, NEVER), 0);
    file_put(file);

    semaphore_undo_leave(&task);
    services_halt(&kernel);
    vfs_destroy(&vfs);
}

UNIT_MAIN("ipc", a_removed_id_does_not_come_back, the_number_of_sets_is_limited,
          halting_frees_everything)
