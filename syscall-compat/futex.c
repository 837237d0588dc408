/* Waiting, waking and requeueing. */
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "syscall-compat/timing.h"

enum { FUTEX_WAKE_CALL = 454, FUTEX_WAIT_CALL = 455, FUTEX_REQUEUE_CALL = 456, ROUNDS = 2000 };

static long futex(void *word, int operation, uint32_t value, uintptr_t timeout, void *other,
                  uint32_t extra)
{
    return syscall(SYS_futex, word, operation, value, timeout, other, extra);
}

static long wake(void *word, int count)
{
    return futex(word, FUTEX_WAKE, count, 0, NULL, 0);
}

static pid_t start_waiter(uint32_t *word, uint32_t bitset)
{
    pid_t child = IN_CHILD(MUST(futex(word, FUTEX_WAIT_BITSET, *word, 0, NULL, bitset)));
    wait_until_asleep(child);
    return child;
}

static void refuses_bad_arguments(void)
{
    uint32_t words[2] = {1, 1};
    struct timespec bad = {0, SECOND};
    EXPECT_ERROR(futex(words, FUTEX_WAIT, 2, 0, NULL, 0), EAGAIN);
    EXPECT_ERROR(futex((char *)words + 1, FUTEX_WAIT, 1, 0, NULL, 0), EINVAL);
    EXPECT_ERROR(futex(UNMAPPED, FUTEX_WAIT_PRIVATE, 1, 0, NULL, 0), EFAULT);
    EXPECT_ERROR(futex(words, FUTEX_WAIT, 1, (uintptr_t)&bad, NULL, 0), EINVAL);
    EXPECT_ERROR(futex(words, FUTEX_WAIT, 1, (uintptr_t)UNMAPPED, NULL, 0), EFAULT);
    EXPECT_ERROR(futex(words, FUTEX_WAIT_BITSET, 1, 0, NULL, 0), EINVAL);
    EXPECT_ERROR(futex(words, FUTEX_WAKE | FUTEX_CLOCK_REALTIME, 1, 0, NULL, 0), ENOSYS);
    EXPECT_ERROR(futex(words, FUTEX_FD, 1, 0, NULL, 0), ENOSYS);
    EXPECT_ERROR(futex(words, FUTEX_CMP_REQUEUE, 1, -1, &words[1], 1), EINVAL);
    EXPECT_ERROR(futex(words, FUTEX_CMP_REQUEUE, 1, 1, &words[1], 2), EAGAIN);
    EXPECT_ERROR(wake(UNMAPPED, 1), EFAULT);
    EXPECT_EQUAL(futex(UNMAPPED, FUTEX_WAKE_PRIVATE, 1, 0, NULL, 0), 0);
}

static void times_out_on_either_clock(void)
{
    uint32_t word = 0;
    int64_t start = now_on(CLOCK_MONOTONIC);
    struct timespec time = timespec_of(10 * MILLISECOND);
    EXPECT_ERROR(futex(&word, FUTEX_WAIT_PRIVATE, 0, (uintptr_t)&time, NULL, 0), ETIMEDOUT);
    EXPECT(now_on(CLOCK_MONOTONIC) - start >= 10 * MILLISECOND);
    for (clockid_t clock = CLOCK_REALTIME; clock <= CLOCK_MONOTONIC; clock++) {
        int operation = FUTEX_WAIT_BITSET | (clock == CLOCK_REALTIME ? FUTEX_CLOCK_REALTIME : 0);
        time = time_from_now(clock, 10 * MILLISECOND);
        EXPECT_ERROR(futex(&word, operation, 0, (uintptr_t)&time, NULL, 1), ETIMEDOUT);
        EXPECT(now_on(clock) >= nanoseconds_of(time));
    }
}

static void wakes_oldest_first_and_by_bitset(void)
{
    uint32_t *word = shared_page();
    pid_t first = start_waiter(word, 1);
    pid_t second = start_waiter(word, 2);
    pid_t third = start_waiter(word, 3);
    EXPECT_EQUAL(futex(word, FUTEX_WAKE_PRIVATE, INT_MAX, 0, NULL, 0), 0);
    EXPECT_EQUAL(futex(word, FUTEX_WAKE_BITSET, INT_MAX, 0, NULL, 4), 0);
    EXPECT_EQUAL(futex(word, FUTEX_WAKE_BITSET, 1, 0, NULL, 2), 1);
    EXPECT_EXIT(second, 0);
    EXPECT_EQUAL(wake(word, 0), 1);
    EXPECT_EXIT(first, 0);
    EXPECT_EQUAL(wake(word, INT_MAX), 1);
    EXPECT_EXIT(third, 0);
}

static void finds_a_file_word_at_any_address(void)
{
    int fd = MUST(open("words", O_RDWR | O_CREAT, 0600));
    MUST(ftruncate(fd, 8192));
    uint32_t *whole = MUST(mmap(NULL, 8192, PROT_READ, MAP_SHARED, fd, 0));
    uint32_t *half = MUST(mmap(NULL, 4096, PROT_READ, MAP_SHARED, MUST(open("words", 0)), 4096));
    pid_t child = start_waiter(&whole[1024], 1);
    EXPECT_EQUAL(wake(whole, 1), 0);
    EXPECT_EQUAL(wake(half, 1), 1);
    EXPECT_EXIT(child, 0);
}

static void requeues(void)
{
    uint32_t *words = shared_page();
    pid_t children[] = {start_waiter(words, 1), start_waiter(words, 1), start_waiter(words, 1)};
    EXPECT_EQUAL(futex(words, FUTEX_CMP_REQUEUE, 1, 1, &words[1], 0), 2);
    EXPECT_EXIT(children[0], 0);
    EXPECT_EQUAL(futex(words, FUTEX_REQUEUE, 0, INT_MAX, words, 0), 1);
    EXPECT_EQUAL(wake(&words[1], INT_MAX), 1);
    EXPECT_EXIT(children[1], 0);
    EXPECT_EQUAL(wake(words, INT_MAX), 1);
    EXPECT_EXIT(children[2], 0);
}

static void operates_and_wakes(void)
{
    uint32_t *words = shared_page();
    words[1] = 5;
    pid_t child = start_waiter(&words[1], 1);
    uint32_t subtract = FUTEX_OP(FUTEX_OP_ADD, -2, FUTEX_OP_CMP_LT, 5);
    EXPECT_EQUAL(futex(words, FUTEX_WAKE_OP, 1, 1, &words[1], subtract), 0);
    EXPECT_EQUAL(words[1], 3);
    uint32_t set_bit = FUTEX_OP(FUTEX_OP_OR, 4, FUTEX_OP_CMP_EQ, 3) | UINT32_C(1) << 31;
    EXPECT_EQUAL(futex(words, FUTEX_WAKE_OP, 1, 1, &words[1], set_bit), 1);
    EXPECT_EQUAL(words[1], 19);
    EXPECT_EXIT(child, 0);
    MUST(mprotect(words, 4096, PROT_READ));
    EXPECT_ERROR(futex(words, FUTEX_WAKE_OP, 1, 1, &words[1], subtract), EFAULT);
}

static void a_handler_ends_only_a_timed_wait(void)
{
    uint32_t *word = shared_page();
    catch_quietly(SIGUSR1, SA_RESTART);
    struct timespec time = {100, 0};
    pid_t timed =
        IN_CHILD(EXPECT_ERROR(futex(word, FUTEX_WAIT, 0, (uintptr_t)&time, NULL, 0), EINTR));
    wait_until_asleep(timed);
    MUST(kill(timed, SIGUSR1));
    EXPECT_EXIT(timed, 0);

    pid_t untimed = start_waiter(word, 1);
    MUST(kill(untimed, SIGUSR1));
    usleep(10000);
    wait_until_asleep(untimed);
    EXPECT_EQUAL(wake(word, 1), 1);
    EXPECT_EXIT(untimed, 0);
}

static void a_stop_does_not_end_a_timed_wait(void)
{
    uint32_t *word = shared_page();
    struct timespec time = {100, 0};
    pid_t child = IN_CHILD(MUST(futex(word, FUTEX_WAIT, 0, (uintptr_t)&time, NULL, 0)));
    wait_until_asleep(child);
    MUST(kill(child, SIGSTOP));
    MUST(waitpid(child, NULL, WUNTRACED));
    MUST(kill(child, SIGCONT));
    while (wake(word, 1) == 0)
        usleep(1000);
    EXPECT_EXIT(child, 0);
}

static void waits_on_several(void)
{
    uint32_t *words = shared_page();
    struct futex_waitv list[] = {{0, (uintptr_t)&words[0], FUTEX_32, 0},
                                 {0, (uintptr_t)&words[1], FUTEX_32, 0}};
    pid_t child = IN_CHILD(EXPECT_EQUAL(syscall(SYS_futex_waitv, list, 2, 0, NULL, 0), 1));
    wait_until_asleep(child);
    EXPECT_EQUAL(syscall(FUTEX_WAKE_CALL, &words[1], 1, 1, FUTEX_32), 1);
    EXPECT_EXIT(child, 0);
    EXPECT_EQUAL(wake(words, 1), 0);

    struct timespec past = {0};
    EXPECT_ERROR(syscall(SYS_futex_waitv, list, 2, 0, &past, CLOCK_MONOTONIC), ETIMEDOUT);
    EXPECT_ERROR(syscall(SYS_futex_waitv, list, 2, 0, &past, CLOCK_TAI), EINVAL);
    EXPECT_ERROR(syscall(SYS_futex_waitv, list, 129, 0, NULL, 0), EINVAL);
    EXPECT_EQUAL(syscall(FUTEX_REQUEUE_CALL, list, 0, 1, 1), 0);
    words[1] = 1;
    EXPECT_ERROR(syscall(SYS_futex_waitv, list, 2, 0, NULL, 0), EAGAIN);
    EXPECT_ERROR(syscall(FUTEX_WAIT_CALL, &words[1], 0, 1, FUTEX_32, NULL, 0), EAGAIN);
    list[0].flags = 0;
    EXPECT_ERROR(syscall(SYS_futex_waitv, list, 2, 0, NULL, 0), EINVAL);
}

static uint32_t turn;

static void *take_turns(void *first)
{
    for (uint32_t mine = first ? 0 : 1; mine < ROUNDS; mine += 2) {
        for (uint32_t seen; (seen = __atomic_load_n(&turn, __ATOMIC_SEQ_CST)) != mine;)
            futex(&turn, FUTEX_WAIT_PRIVATE, seen, 0, NULL, 0);
        __atomic_store_n(&turn, mine + 1, __ATOMIC_SEQ_CST);
        MUST(futex(&turn, FUTEX_WAKE_PRIVATE, 1, 0, NULL, 0));
    }
    return NULL;
}

static void loses_no_wake_between_threads(void)
{
    pthread_t thread;
    EXPECT_EQUAL(pthread_create(&thread, NULL, take_turns, NULL), 0);
    take_turns(&turn);
    EXPECT_EQUAL(pthread_join(thread, NULL), 0);
    EXPECT_EQUAL(turn, ROUNDS);
}

TEST_MAIN(CASE(refuses_bad_arguments), CASE(times_out_on_either_clock),
          CASE(wakes_oldest_first_and_by_bitset), CASE(finds_a_file_word_at_any_address),
          CASE(requeues), CASE(operates_and_wakes), CASE(a_handler_ends_only_a_timed_wait),
          CASE(a_stop_does_not_end_a_timed_wait), CASE(waits_on_several),
          CASE(loses_no_wake_between_threads))
