/* Makes the mistake that its argument names, on a second thread. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *make_mistake(void *mistake)
{
    char *text = strdup("sound");
    if (strcmp(mistake, "overflow") == 0)
        text[strlen(mistake)] = 0;
    if (strcmp(mistake, "wild") == 0)
        *(volatile char *)strlen(mistake) = 0;
    puts(text);
    if (strcmp(mistake, "leak") != 0)
        free(text);
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    if (argc != 2 || pthread_create(&thread, NULL, make_mistake, argv[1]) != 0)
        return 2;
    return pthread_join(thread, NULL);
}
