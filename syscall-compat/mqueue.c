/* POSIX message queues. */
#include <fcntl.h>
#include <mqueue.h>
#include <poll.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/resource.h>

#include "syscall-compat/timing.h"

enum { CAPACITY = 3, MESSAGE_BYTES = 16 };

static const char *own_name(void)
{
    static char name[32];
    (void)snprintf(name, sizeof(name), "/compat-%d", getsid(0));
    return name;
}

static mqd_t create(int flags, long capacity)
{
    struct mq_attr attributes = {.mq_maxmsg = capacity, .mq_msgsize = MESSAGE_BYTES};
    return mq_open(own_name(), flags | O_CREAT | O_EXCL, 0666, &attributes);
}

static mqd_t unnamed_queue(int flags)
{
    mqd_t queue = MUST(create(flags, CAPACITY));
    MUST(mq_unlink(own_name()));
    return queue;
}

static const char *receive_text(mqd_t queue)
{
    static char text[MESSAGE_BYTES + 1];
    text[MUST(mq_receive(queue, text, MESSAGE_BYTES, NULL))] = '\0';
    return text;
}

static void names_and_permissions(void)
{
    EXPECT_ERROR(mq_open(own_name(), O_RDONLY), ENOENT);
    EXPECT_ERROR(mq_open("/a/b", O_RDONLY), EACCES);
    EXPECT_ERROR(create(O_RDWR, 0), EINVAL);
    mqd_t sender = MUST(create(O_WRONLY, CAPACITY));
    EXPECT_EQUAL(fcntl(sender, F_GETFD), FD_CLOEXEC);
    EXPECT_ERROR(create(O_RDWR, CAPACITY), EEXIST);
    MUST(mq_send(sender, "hello", 5, 0));
    EXPECT_EXIT(IN_CHILD({
                    become_nobody();
                    EXPECT_ERROR(mq_open(own_name(), O_WRONLY), EACCES);
                    EXPECT_ERROR(mq_unlink(own_name()), EACCES);
                    mqd_t receiver = MUST(mq_open(own_name(), O_RDONLY));
                    EXPECT_ERROR(mq_send(receiver, "", 0, 0), EBADF);
                    EXPECT_TEXT(receive_text(receiver), "hello");
                }),
                0);
    MUST(mq_unlink(own_name()));
    EXPECT_ERROR(mq_unlink(own_name()), ENOENT);
    MUST(setrlimit(RLIMIT_MSGQUEUE, &(struct rlimit){1, 1}));
    EXPECT_ERROR(create(O_RDWR, CAPACITY), EMFILE);
}

static void urgent_messages_come_first(void)
{
    mqd_t queue = unnamed_queue(O_RDWR | O_NONBLOCK);
    char text[100] = {0};
    EXPECT_ERROR(mq_receive(queue, text, MESSAGE_BYTES, NULL), EAGAIN);
    EXPECT_ERROR(mq_receive(queue, text, MESSAGE_BYTES - 1, NULL), EMSGSIZE);
    EXPECT_ERROR(mq_send(queue, text, MESSAGE_BYTES + 1, 0), EMSGSIZE);
    EXPECT_ERROR(mq_send(queue, text, 1, 32768), EINVAL);
    MUST(mq_send(queue, "b", 1, 1));
    MUST(mq_send(queue, "c", 1, 1));
    MUST(mq_send(queue, "a", 1, 2));
    EXPECT_ERROR(mq_send(queue, "d", 1, 3), EAGAIN);
    struct pollfd ready = {queue, POLLIN | POLLOUT, 0};
    EXPECT(poll(&ready, 1, 0) == 1 && ready.revents == POLLIN);
    MUST(read(queue, text, sizeof(text) - 1));
    EXPECT_TEXT(text, "QSIZE:3          NOTIFY:0     SIGNO:0     NOTIFY_PID:0     \n");
    struct mq_attr old;
    MUST(mq_setattr(queue, &(struct mq_attr){0}, &old));
    EXPECT(old.mq_flags == O_NONBLOCK && old.mq_curmsgs == 3 && old.mq_maxmsg == CAPACITY);
    EXPECT_TEXT(receive_text(queue), "a");
    EXPECT_TEXT(receive_text(queue), "b");
    EXPECT_TEXT(receive_text(queue), "c");
    struct timespec soon = time_from_now(CLOCK_REALTIME, 2 * MILLISECOND);
    EXPECT_ERROR(mq_timedreceive(queue, text, MESSAGE_BYTES, NULL, &soon), ETIMEDOUT);
}

static void a_full_queue_holds_the_sender(void)
{
    mqd_t queue = unnamed_queue(O_RDWR);
    pid_t child =
        IN_CHILD(for (int count = 0; count <= CAPACITY; count++) MUST(mq_send(queue, "x", 1, 0)));
    wait_until_asleep(child);
    EXPECT_TEXT(receive_text(queue), "x");
    EXPECT_EXIT(child, 0);
}

static void notifies_once_unless_a_receiver_waits(void)
{
    mqd_t queue = unnamed_queue(O_RDWR);
    sigset_t set = block_signal(SIGUSR1);
    struct sigevent event = {.sigev_signo = SIGUSR1, .sigev_value.sival_int = 77};
    MUST(mq_notify(queue, &event));
    pid_t receiver = IN_CHILD(EXPECT_ERROR(mq_notify(queue, &event), EBUSY); receive_text(queue));
    wait_until_asleep(receiver);
    MUST(mq_send(queue, "x", 1, 0));
    EXPECT_EXIT(receiver, 0);
    EXPECT_ERROR(sigtimedwait(&set, NULL, &(struct timespec){0}), EAGAIN);
    MUST(mq_send(queue, "x", 1, 0));
    siginfo_t info;
    MUST(sigwaitinfo(&set, &info));
    EXPECT(info.si_code == SI_MESGQ && info.si_pid == getpid() && info.si_value.sival_int == 77);
    MUST(mq_notify(queue, &event));
    MUST(mq_notify(queue, NULL));
    EXPECT_EXIT(IN_CHILD(MUST(mq_notify(queue, &event))), 0);
    MUST(mq_notify(queue, &event));
}

static void post(union sigval semaphore)
{
    MUST(sem_post(semaphore.sival_ptr));
}

static void notifies_in_a_thread(void)
{
    mqd_t queue = unnamed_queue(O_RDWR);
    sem_t told;
    MUST(sem_init(&told, 0, 0));
    struct sigevent event = {.sigev_notify = SIGEV_THREAD,
                             .sigev_notify_function = post,
                             .sigev_value.sival_ptr = &told};
    MUST(mq_notify(queue, &event));
    MUST(mq_send(queue, "x", 1, 0));
    MUST(sem_wait(&told));
}

TEST_MAIN(CASE(names_and_permissions), CASE(urgent_messages_come_first),
          CASE(a_full_queue_holds_the_sender), CASE(notifies_once_unless_a_receiver_waits),
          CASE(notifies_in_a_thread))
