/* System V objects as ipcs finds them: by index, up to the highest in use. */
#include <sched.h>
#include <sys/msg.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/shm.h>

#include "syscall-compat/harness.h"

/* Leaves the case with no object. A sandbox has none to begin with, if each case removes its own.
 */
static void enter_private_objects(void)
{
    (void)unshare(CLONE_NEWIPC);
}

static void queues_are_counted_and_listed(void)
{
    enter_private_objects();
    int queue = MUST(msgget(IPC_PRIVATE, 0600));
    struct {
        long type;
        char text[5];
    } message = {1, "text"};
    MUST(msgsnd(queue, &message, 5, 0));
    MUST(msgsnd(queue, &message, 2, 0));
    struct msginfo info;
    MUST(msgctl(0, IPC_INFO, (struct msqid_ds *)&info));
    EXPECT(info.msgmax == 8192 && info.msgmnb == 16384 && info.msgmni == 32000);
    int index = MUST(msgctl(0, MSG_INFO, (struct msqid_ds *)&info));
    EXPECT(info.msgpool == 1 && info.msgmap == 2 && info.msgtql == 7);
    struct msqid_ds status;
    EXPECT_EQUAL(msgctl(index, MSG_STAT, &status), queue);
    EXPECT_EQUAL(status.msg_qnum, 2);
    EXPECT_ERROR(msgctl(index + 1, MSG_STAT, &status), EINVAL);
    EXPECT_ERROR(msgctl(queue, 99, &status), EINVAL);
    MUST(msgctl(queue, IPC_RMID, NULL));
}

static void sets_are_counted_and_listed(void)
{
    enter_private_objects();
    int set = MUST(semget(IPC_PRIVATE, 3, 0600));
    struct seminfo info;
    MUST(semctl(0, 0, IPC_INFO, &info));
    EXPECT(info.semmsl == 32000 && info.semopm == 500 && info.semvmx == 32767);
    int index = MUST(semctl(0, 0, SEM_INFO, &info));
    EXPECT(info.semusz == 1 && info.semaem == 3);
    struct semid_ds status;
    EXPECT_EQUAL(semctl(index, 0, SEM_STAT, &status), set);
    EXPECT_EQUAL(status.sem_nsems, 3);
    EXPECT_ERROR(semctl(set, 0, SETALL, ((unsigned short[]){0, 32768, 0})), ERANGE);
    EXPECT_ERROR(semctl(set, 3, GETVAL), EINVAL);
    EXPECT_ERROR(semop(set, (struct sembuf[501]){{0}}, 501), E2BIG);
    MUST(semctl(set, 0, IPC_RMID));
}

static void segments_are_counted_and_listed(void)
{
    enter_private_objects();
    int segment = MUST(shmget(IPC_PRIVATE, 4097, 0600));
    struct shminfo limits;
    MUST(shmctl(0, IPC_INFO, (struct shmid_ds *)&limits));
    EXPECT(limits.shmmin == 1 && limits.shmmni == 4096);
    struct shm_info info;
    int index = MUST(shmctl(0, SHM_INFO, (struct shmid_ds *)&info));
    EXPECT(info.used_ids == 1 && info.shm_tot == 2 && info.shm_rss == 0);
    struct shmid_ds status;
    EXPECT_EQUAL(shmctl(index, SHM_STAT, &status), segment);
    EXPECT_EQUAL(status.shm_segsz, 4097);
    status.shm_perm.uid = 65534;
    status.shm_perm.mode = 0;
    MUST(shmctl(segment, IPC_SET, &status));

    MUST(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){4096, 8192}));
    become_nobody();
    EXPECT_ERROR(shmctl(index, SHM_STAT, &status), EACCES);
    EXPECT_ERROR(shmctl(segment, SHM_LOCK, NULL), ENOMEM);
    MUST(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){8192, 8192}));
    MUST(shmctl(segment, SHM_LOCK, NULL));
    EXPECT_EQUAL(shmctl(index, SHM_STAT_ANY, &status), segment);
    EXPECT_EQUAL(status.shm_perm.mode, SHM_LOCKED);
    MUST(shmctl(segment, SHM_UNLOCK, NULL));
    MUST(shmctl(segment, IPC_RMID, NULL));
}

TEST_MAIN(CASE(queues_are_counted_and_listed), CASE(sets_are_counted_and_listed),
          CASE(segments_are_counted_and_listed))
