/* Adds up numbers on a second thread. */
#include <pthread.h>
#include <stdio.h>

static int total;

static int add(int number)
{
    total += number;
    return total;
}

static void *add_all(void *unused)
{
    for (int number = 1; number <= 10; number++)
        add(number);
    return unused;
}

int main(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, add_all, NULL) != 0 || pthread_join(thread, NULL) != 0)
        return 1;
    printf("total %d\n", total);
    return 0;
}
