/* Uses what musl does in its own way: cancellation, setuid across threads, timers and spawning. */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static void *wait_forever(void *unused)
{
    while (pause() < 0)
        continue;
    return unused;
}

static void post(union sigval value)
{
    sem_post(value.sival_ptr);
}

static int timer_fires(void)
{
    static sem_t fired;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD,
                             .sigev_notify_function = post,
                             .sigev_value.sival_ptr = &fired};
    struct itimerspec soon = {.it_value.tv_nsec = 1000000};
    timer_t timer;
    return sem_init(&fired, 0, 0) == 0 && timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 &&
           timer_settime(timer, 0, &soon, NULL) == 0 && sem_wait(&fired) == 0;
}

int main(void)
{
    pthread_t thread;
    void *result;
    if (pthread_create(&thread, NULL, wait_forever, NULL) != 0 || setuid(1) != 0 ||
        pthread_cancel(thread) != 0 || pthread_join(thread, &result) != 0)
        return 1;
    char user[32];
    FILE *child = popen("id -un", "r");
    if (!child || !fgets(user, sizeof(user), child) || pclose(child) != 0)
        return 2;
    printf("cancelled %d, timer %d, %s", result == PTHREAD_CANCELED, timer_fires(), user);
    return 0;
}
