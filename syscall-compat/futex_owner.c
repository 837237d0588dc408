/* Priority-inheriting and robust futexes. */
#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>

#include "syscall-compat/timing.h"

enum { THREADS = 4, ROUNDS = 300 };

static long operate(uint32_t *word, int operation)
{
    return syscall(SYS_futex, word, operation, 0, NULL, NULL, 0);
}

static pthread_mutex_t *shared_mutex(int protocol, int robustness)
{
    pthread_mutexattr_t attributes;
    pthread_mutex_t *mutex = shared_page();
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setprotocol(&attributes, protocol);
    pthread_mutexattr_setrobust(&attributes, robustness);
    EXPECT_EQUAL(pthread_mutex_init(mutex, &attributes), 0);
    return mutex;
}

static void the_word_names_the_owner(void)
{
    uint32_t word = FUTEX_OWNER_DIED;
    EXPECT_ERROR(operate(&word, FUTEX_UNLOCK_PI), EPERM);
    MUST(operate(&word, FUTEX_LOCK_PI));
    EXPECT_EQUAL(word, gettid() | FUTEX_OWNER_DIED);
    EXPECT_ERROR(operate(&word, FUTEX_LOCK_PI), EDEADLK);
    EXPECT_ERROR(operate(&word, FUTEX_TRYLOCK_PI), EDEADLK);
    MUST(operate(&word, FUTEX_UNLOCK_PI));
    EXPECT_EQUAL(word, 0);
    word = FUTEX_TID_MASK;
    EXPECT_ERROR(operate(&word, FUTEX_LOCK_PI), ESRCH);
    EXPECT_ERROR(operate(UNMAPPED, FUTEX_LOCK_PI_PRIVATE), EFAULT);
}

static void unlocking_hands_over(void)
{
    uint32_t *word = shared_page();
    MUST(operate(word, FUTEX_LOCK_PI));
    struct timespec soon = time_from_now(CLOCK_REALTIME, 5 * MILLISECOND);
    EXPECT_EXIT(IN_CHILD({
                    EXPECT_ERROR(operate(word, FUTEX_TRYLOCK_PI), EAGAIN);
                    EXPECT_ERROR(syscall(SYS_futex, word, FUTEX_LOCK_PI, 0, &soon), ETIMEDOUT);
                }),
                0);
    pid_t child = IN_CHILD(MUST(operate(word, FUTEX_LOCK_PI)); pause());
    wait_until_asleep(child);
    EXPECT_EQUAL(*word, gettid() | FUTEX_WAITERS);
    EXPECT_ERROR(syscall(SYS_futex, word, FUTEX_WAKE, 1), EINVAL);
    MUST(operate(word, FUTEX_UNLOCK_PI));
    EXPECT_EQUAL(*word & FUTEX_TID_MASK, child);
}

static void a_cycle_is_refused(void)
{
    uint32_t *words = shared_page();
    MUST(operate(&words[0], FUTEX_LOCK_PI));
    pid_t child = IN_CHILD({
        MUST(operate(&words[1], FUTEX_LOCK_PI));
        MUST(operate(&words[0], FUTEX_LOCK_PI));
    });
    wait_until_asleep(child);
    EXPECT_ERROR(operate(&words[1], FUTEX_LOCK_PI), EDEADLK);
    MUST(operate(&words[0], FUTEX_UNLOCK_PI));
    EXPECT_EXIT(child, 0);
}

static void a_waiter_inherits_from_a_dead_owner(void)
{
    uint32_t *word = shared_page();
    pid_t owner = IN_CHILD(MUST(operate(word, FUTEX_LOCK_PI)); pause());
    wait_until_asleep(owner);
    pid_t heir = IN_CHILD(MUST(operate(word, FUTEX_LOCK_PI)));
    wait_until_asleep(heir);
    MUST(kill(owner, SIGKILL));
    EXPECT_EXIT(heir, 0);
    EXPECT_EQUAL(*word & ~FUTEX_WAITERS, heir | FUTEX_OWNER_DIED);
}

static void requeues_to_a_lock(void)
{
    uint32_t *words = shared_page();
    MUST(operate(&words[1], FUTEX_LOCK_PI));
    pid_t child = IN_CHILD({
        MUST(syscall(SYS_futex, words, FUTEX_WAIT_REQUEUE_PI, 0, NULL, &words[1]));
        EXPECT_EQUAL(words[1] & FUTEX_TID_MASK, gettid());
    });
    wait_until_asleep(child);
    EXPECT_ERROR(syscall(SYS_futex, words, FUTEX_CMP_REQUEUE_PI, 1, 1, &words[2], 0), EINVAL);
    EXPECT_EQUAL(syscall(SYS_futex, words, FUTEX_CMP_REQUEUE_PI, 1, 1, &words[1], 0), 1);
    MUST(operate(&words[1], FUTEX_UNLOCK_PI));
    EXPECT_EXIT(child, 0);
}

static int counted;

static void *count_under(void *mutex)
{
    for (int round = 0; round < ROUNDS; round++) {
        EXPECT_EQUAL(pthread_mutex_lock(mutex), 0);
        int before = counted;
        sched_yield();
        counted = before + 1;
        EXPECT_EQUAL(pthread_mutex_unlock(mutex), 0);
    }
    return NULL;
}

static void an_inheriting_mutex_excludes(void)
{
    pthread_mutex_t *mutex = shared_mutex(PTHREAD_PRIO_INHERIT, PTHREAD_MUTEX_STALLED);
    pthread_t threads[THREADS];
    for (int index = 0; index < THREADS; index++)
        EXPECT_EQUAL(pthread_create(&threads[index], NULL, count_under, mutex), 0);
    for (int index = 0; index < THREADS; index++)
        EXPECT_EQUAL(pthread_join(threads[index], NULL), 0);
    EXPECT_EQUAL(counted, THREADS * ROUNDS);
}

static void a_robust_mutex_outlives_its_owner(void)
{
    for (int protocol = PTHREAD_PRIO_NONE; protocol <= PTHREAD_PRIO_INHERIT; protocol++) {
        pthread_mutex_t *mutex = shared_mutex(protocol, PTHREAD_MUTEX_ROBUST);
        pid_t owner = IN_CHILD(pthread_mutex_lock(mutex); pause());
        wait_until_asleep(owner);
        pid_t heir = IN_CHILD(EXPECT_EQUAL(pthread_mutex_lock(mutex), EOWNERDEAD));
        wait_until_asleep(heir);
        MUST(kill(owner, SIGKILL));
        EXPECT_EXIT(heir, 0);
        EXPECT_EQUAL(pthread_mutex_lock(mutex), EOWNERDEAD);
        EXPECT_EQUAL(pthread_mutex_consistent(mutex), 0);
        EXPECT_EQUAL(pthread_mutex_unlock(mutex), 0);
    }
}

static void a_circular_robust_list_ends(void)
{
    struct robust_list loop = {&loop};
    struct robust_list_head head = {{&loop}, 0, NULL};
    struct robust_list_head *found = NULL;
    size_t size = 0;
    EXPECT_ERROR(syscall(SYS_set_robust_list, &head, sizeof(head) - 1), EINVAL);
    EXPECT_EXIT(IN_CHILD({
                    MUST(syscall(SYS_set_robust_list, &head, sizeof(head)));
                    MUST(syscall(SYS_get_robust_list, 0, &found, &size));
                    EXPECT(found == &head && size == sizeof(head));
                    become_nobody();
                    EXPECT_ERROR(syscall(SYS_get_robust_list, getppid(), &found, &size), EPERM);
                }),
                0);
}

TEST_MAIN(CASE(the_word_names_the_owner), CASE(unlocking_hands_over), CASE(a_cycle_is_refused),
          CASE(a_waiter_inherits_from_a_dead_owner), CASE(requeues_to_a_lock),
          CASE(an_inheriting_mutex_excludes), CASE(a_robust_mutex_outlives_its_owner),
          CASE(a_circular_robust_list_ends))
