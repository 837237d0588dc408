/* System V semaphores, message queues and shared memory. */
#include <stdio.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

#include "syscall-compat/timing.h"

struct message {
    long type;
    char text[8192];
};

static int operate(int set, int index, int amount, int flags)
{
    return semop(set, &(struct sembuf){index, amount, flags}, 1);
}

static int send_text(int queue, long type, const char *text)
{
    struct message message = {.type = type};
    (void)snprintf(message.text, sizeof(message.text), "%s", text);
    return msgsnd(queue, &message, strlen(text), 0);
}

static const char *receive_text(int queue, long type, int flags)
{
    static struct message message;
    message.text[MUST(msgrcv(queue, &message, 100, type, flags))] = '\0';
    return message.text;
}

static struct shmid_ds status_of(int segment)
{
    struct shmid_ds status;
    MUST(shmctl(segment, IPC_STAT, &status));
    return status;
}

static void keys_and_permissions(void)
{
    key_t key = 0x5a000000 | getpid();
    EXPECT_ERROR(semget(key, 1, 0), ENOENT);
    EXPECT_ERROR(semget(key, 0, IPC_CREAT), EINVAL);
    int set = MUST(semget(key, 2, IPC_CREAT | IPC_EXCL | 0604));
    EXPECT_EQUAL(semget(key, 0, 0), set);
    EXPECT_ERROR(semget(key, 3, 0), EINVAL);
    EXPECT_ERROR(semget(key, 2, IPC_CREAT | IPC_EXCL), EEXIST);
    char line[32];
    (void)snprintf(line, sizeof(line), "%10d %10d   604", key, set);
    EXPECT(strstr(read_file("/proc/sysvipc/sem"), line));
    EXPECT_EXIT(IN_CHILD({
                    become_nobody();
                    EXPECT_ERROR(semget(key, 0, 0600), EACCES);
                    MUST(operate(set, 0, 0, 0));
                    EXPECT_ERROR(operate(set, 0, 1, 0), EACCES);
                    EXPECT_ERROR(semctl(set, 0, IPC_RMID), EPERM);
                }),
                0);
    struct semid_ds status = {0};
    MUST(semctl(set, 0, IPC_STAT, &status));
    EXPECT(status.sem_nsems == 2 && status.sem_perm.__key == key && status.sem_otime > 0);
    status.sem_perm.uid = 65534;
    MUST(semctl(set, 0, IPC_SET, &status));
    become_nobody();
    MUST(semctl(set, 0, IPC_RMID));
    EXPECT_ERROR(semctl(set, 0, GETVAL), EINVAL);
}

static void operations_are_all_or_nothing(void)
{
    int set = MUST(semget(IPC_PRIVATE, 2, 0600));
    unsigned short values[] = {1, 32767};
    MUST(semctl(set, 0, SETALL, values));
    struct sembuf both[] = {{1, -1, 0}, {0, -2, IPC_NOWAIT}};
    EXPECT_ERROR(semop(set, both, 2), EAGAIN);
    EXPECT_ERROR(operate(set, 1, 1, 0), ERANGE);
    EXPECT_ERROR(operate(set, 2, 1, 0), EFBIG);
    EXPECT_ERROR(semctl(set, 0, SETVAL, -1), ERANGE);
    EXPECT_ERROR(semtimedop(set, &(struct sembuf){0, 0, 0}, 1, &(struct timespec){0, 1000}),
                 EAGAIN);
    MUST(semctl(set, 0, GETALL, values));
    EXPECT(values[0] == 1 && values[1] == 32767);
    MUST(semctl(set, 0, IPC_RMID));
}

static void waiters_see_every_value(void)
{
    int set = MUST(semget(IPC_PRIVATE, 1, 0600));
    MUST(semctl(set, 0, SETVAL, 1));
    catch_quietly(SIGUSR1, SA_RESTART);
    pid_t zero = IN_CHILD(MUST(operate(set, 0, 0, 0)));
    pid_t taker = IN_CHILD(MUST(operate(set, 0, -2, 0)));
    pid_t hopeless = IN_CHILD(EXPECT_ERROR(operate(set, 0, -9, 0), EINTR);
                              EXPECT_ERROR(operate(set, 0, -9, 0), EIDRM));
    while (semctl(set, 0, GETZCNT) != 1 || semctl(set, 0, GETNCNT) != 2)
        usleep(1000);
    MUST(operate(set, 0, 1, 0));
    EXPECT_EQUAL(semctl(set, 0, GETVAL), 0);
    MUST(operate(set, 0, 1, 0));
    EXPECT_EXIT(zero, 0);
    EXPECT_EXIT(taker, 0);
    MUST(kill(hopeless, SIGUSR1));
    usleep(20000);
    wait_until_asleep(hopeless);
    MUST(semctl(set, 0, IPC_RMID));
    EXPECT_EXIT(hopeless, 0);
}

static void exit_undoes(void)
{
    int set = MUST(semget(IPC_PRIVATE, 2, 0600));
    MUST(semctl(set, 0, SETVAL, 5));
    pid_t child = IN_CHILD({
        MUST(operate(set, 0, -3, SEM_UNDO));
        MUST(operate(set, 1, 4, SEM_UNDO));
        EXPECT_EXIT(IN_CHILD(), 0);
        EXPECT_EQUAL(semctl(set, 0, GETVAL), 2);
        MUST(semctl(set, 1, SETVAL, 7));
    });
    EXPECT_EXIT(child, 0);
    EXPECT(semctl(set, 0, GETVAL) == 5 && semctl(set, 1, GETVAL) == 7);
    EXPECT_EQUAL(semctl(set, 0, GETPID), child);
    MUST(semctl(set, 0, IPC_RMID));
}

static void messages_are_chosen_by_type(void)
{
    int queue = MUST(msgget(IPC_PRIVATE, 0600));
    struct message message;
    EXPECT_ERROR(send_text(queue, 0, "none"), EINVAL);
    static const char *const texts[] = {"one", "two", "three", "four"};
    for (int type = 4; type > 0; type--)
        MUST(send_text(queue, type, texts[type - 1]));
    struct msqid_ds status;
    MUST(msgctl(queue, IPC_STAT, &status));
    EXPECT(status.msg_qnum == 4 && status.msg_cbytes == 15 && status.msg_lspid == getpid());
    EXPECT_TEXT(receive_text(queue, -3, 0), "one");
    EXPECT_TEXT(receive_text(queue, 4, MSG_EXCEPT), "three");
    EXPECT_TEXT(receive_text(queue, 2, 0), "two");
    EXPECT_ERROR(msgrcv(queue, &message, 100, 2, IPC_NOWAIT), ENOMSG);
    EXPECT_ERROR(msgrcv(queue, &message, 2, 0, 0), E2BIG);
    EXPECT(msgrcv(queue, &message, 2, 0, MSG_NOERROR) == 2 && message.type == 4);
    MUST(msgctl(queue, IPC_RMID, NULL));
}

static void full_and_empty_queues_wait(void)
{
    int queue = MUST(msgget(IPC_PRIVATE, 0600));
    struct msqid_ds status;
    MUST(msgctl(queue, IPC_STAT, &status));
    status.msg_qbytes = 8;
    MUST(msgctl(queue, IPC_SET, &status));
    MUST(send_text(queue, 1, "first"));
    struct message message = {.type = 1};
    EXPECT_ERROR(msgsnd(queue, &message, 4, IPC_NOWAIT), EAGAIN);
    pid_t child = IN_CHILD(MUST(send_text(queue, 1, "second"));
                           EXPECT_ERROR(msgrcv(queue, &message, 1, 9, 0), EIDRM));
    wait_until_asleep(child);
    EXPECT_TEXT(receive_text(queue, 0, 0), "first");
    EXPECT_TEXT(receive_text(queue, 0, 0), "second");
    usleep(20000);
    wait_until_asleep(child);
    MUST(msgctl(queue, IPC_RMID, NULL));
    EXPECT_EXIT(child, 0);
}

static void a_segment_lasts_while_attached(void)
{
    int segment = MUST(shmget(IPC_PRIVATE, 5000, 0600));
    char *first = MUST(shmat(segment, NULL, 0));
    MUST(shmctl(segment, IPC_RMID, NULL));
    EXPECT(status_of(segment).shm_segsz == 5000 && (status_of(segment).shm_perm.mode & SHM_DEST));
    EXPECT_EXIT(IN_CHILD({
                    EXPECT_EQUAL(status_of(segment).shm_nattch, 2);
                    char *second = MUST(shmat(segment, NULL, 0));
                    second[4999] = 'x';
                }),
                0);
    EXPECT_EQUAL(first[4999], 'x');
    EXPECT_EQUAL(status_of(segment).shm_nattch, 1);
    EXPECT(strstr(read_file("/proc/self/maps"), "/SYSV00000000 (deleted)"));
    EXPECT_ERROR(shmdt(first + 4096), EINVAL);
    MUST(mprotect(first, 4096, PROT_READ));
    MUST(shmdt(first));
    EXPECT_ERROR(shmdt(first), EINVAL);
    EXPECT_ERROR(shmat(segment, NULL, 0), EINVAL);
}

static void attaching_obeys_its_flags(void)
{
    EXPECT_ERROR(shmget(IPC_PRIVATE, 0, 0600), EINVAL);
    int segment = MUST(shmget(IPC_PRIVATE, 4096, 0600));
    char *readable = MUST(shmat(segment, NULL, SHM_RDONLY));
    MUST(shmctl(segment, IPC_RMID, NULL));
    EXPECT_ERROR(mprotect(readable, 4096, PROT_READ | PROT_WRITE), EACCES);
    char *taken = shared_page();
    EXPECT_ERROR(shmat(segment, taken, 0), EINVAL);
    EXPECT_ERROR(shmat(segment, taken + 1, SHM_REMAP), EINVAL);
    EXPECT_ERROR(shmat(segment, NULL, SHM_REMAP), EINVAL);
    EXPECT(shmat(segment, taken + 1, SHM_REMAP | SHM_RND) == taken);
    *(volatile char *)taken = 'x';
    EXPECT_EQUAL(*(volatile char *)readable, 'x');
    become_nobody();
    EXPECT_ERROR(shmat(segment, NULL, SHM_RDONLY), EACCES);
}

TEST_MAIN(CASE(keys_and_permissions), CASE(operations_are_all_or_nothing),
          CASE(waiters_see_every_value), CASE(exit_undoes), CASE(messages_are_chosen_by_type),
          CASE(full_and_empty_queues_wait), CASE(a_segment_lasts_while_attached),
          CASE(attaching_obeys_its_flags))
