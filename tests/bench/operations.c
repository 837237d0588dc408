/* Repeats the named operation for a quarter of a second, and prints the seconds that one took. */
#include <arpa/inet.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>
#include <sys/stat.h>

#include "tests/bench/measure.h"

enum { SMALL_BYTES = 4 * PAGE, LARGE_BYTES = 16 * MEBIBYTE, BLOCK_BYTES = 65536 };

#define DURATION 0.25
#define SAMPLE "/usr/include/stdio.h"

static char block[BLOCK_BYTES];
static char *program;
static char *dirtied;
static int to_peer;
static int from_peer;
static sem_t asked;
static sem_t answered;
static volatile sig_atomic_t signals_seen;

static void plain_call(void)
{
    REQUIRE(umask(022) == 022);
}

static void stat_file(void)
{
    struct stat status;
    REQUIRE(stat(SAMPLE, &status) == 0 && status.st_size > PAGE);
}

static void read_file(void)
{
    int fd = open(SAMPLE, O_RDONLY);
    REQUIRE(read(fd, block, PAGE) == PAGE && close(fd) == 0);
}

static void create_and_unlink(void)
{
    create_file("scratch", block, PAGE);
    REQUIRE(unlink("scratch") == 0);
}

static void touch(volatile char *memory, size_t length)
{
    for (size_t offset = 0; offset < length; offset += PAGE)
        memory[offset] = 1;
}

static void use_memory(size_t length)
{
    char *memory = map_memory(length, PROT_READ | PROT_WRITE);
    touch(memory, length);
    REQUIRE(munmap(memory, length) == 0);
}

static void use_small_memory(void)
{
    use_memory(SMALL_BYTES);
}

static void use_large_memory(void)
{
    use_memory(LARGE_BYTES);
}

static void fill_memory(void)
{
    dirtied = map_memory(LARGE_BYTES, PROT_READ | PROT_WRITE);
    touch(dirtied, LARGE_BYTES);
}

static void fork_and_dirty(void)
{
    pid_t child = fork();
    if (child == 0) {
        touch(dirtied, LARGE_BYTES);
        _exit(0);
    }
    await_success(child);
}

static void spawn(void)
{
    pid_t child = 0;
    REQUIRE(posix_spawn(&child, program, NULL, NULL, (char *[]){program, NULL}, environ) == 0);
    await_success(child);
}

static void *give_back(void *argument)
{
    return argument;
}

static void create_and_join(void)
{
    pthread_t thread;
    void *result = NULL;
    REQUIRE(pthread_create(&thread, NULL, give_back, block) == 0);
    REQUIRE(pthread_join(thread, &result) == 0 && result == block);
}

static void *answer(void *argument)
{
    while (sem_wait(&asked) == 0)
        sem_post(&answered);
    return argument;
}

static void start_answering(void)
{
    pthread_t thread;
    REQUIRE(sem_init(&asked, 0, 0) == 0 && sem_init(&answered, 0, 0) == 0);
    REQUIRE(pthread_create(&thread, NULL, answer, NULL) == 0);
}

static void ask(void)
{
    REQUIRE(sem_post(&asked) == 0 && sem_wait(&answered) == 0);
}

static void note_signal(int number)
{
    signals_seen = number;
}

static void catch_signals(void)
{
    REQUIRE(signal(SIGUSR1, note_signal) != SIG_ERR);
}

static void signal_self(void)
{
    signals_seen = 0;
    REQUIRE(raise(SIGUSR1) == 0 && signals_seen == SIGUSR1);
}

/* The peer reads until the end, and if it echoes, answers each read with its first byte. */
static void start_peer(int input, int output, bool echoes)
{
    pid_t child = fork();
    REQUIRE(child >= 0);
    if (child > 0)
        return;
    close(to_peer);
    while (read(input, block, sizeof(block)) > 0)
        REQUIRE(!echoes || write(output, block, 1) == 1);
    _exit(0);
}

static void start_piped_peer(bool echoes)
{
    int there[2];
    int back[2];
    REQUIRE(pipe(there) == 0 && pipe(back) == 0);
    to_peer = there[1];
    from_peer = back[0];
    start_peer(there[0], back[1], echoes);
}

static void start_pipe_echo(void)
{
    start_piped_peer(true);
}

static void start_pipe_sink(void)
{
    start_piped_peer(false);
}

static void start_tcp_echo(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof(address);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    REQUIRE(bind(listener, (struct sockaddr *)&address, length) == 0 && listen(listener, 1) == 0);
    REQUIRE(getsockname(listener, (struct sockaddr *)&address, &length) == 0);
    to_peer = from_peer = socket(AF_INET, SOCK_STREAM, 0);
    REQUIRE(connect(to_peer, (struct sockaddr *)&address, length) == 0);
    int accepted = accept(listener, NULL, NULL);
    start_peer(accepted, accepted, true);
}

static void echo_byte(void)
{
    char byte = 0;
    REQUIRE(write(to_peer, "!", 1) == 1 && read(from_peer, &byte, 1) == 1 && byte == '!');
}

static void send_block(void)
{
    REQUIRE(write(to_peer, block, sizeof(block)) == sizeof(block));
}

static const struct operation {
    const char *name;
    void (*perform)(void);
    void (*prepare)(void);
} operations[] = {
    {"call", plain_call, NULL},
    {"stat", stat_file, NULL},
    {"read-file", read_file, NULL},
    {"create-file", create_and_unlink, NULL},
    {"map-small", use_small_memory, NULL},
    {"map-large", use_large_memory, NULL},
    {"fork", fork_and_wait, NULL},
    {"fork-dirty", fork_and_dirty, fill_memory},
    {"spawn", spawn, NULL},
    {"thread", create_and_join, NULL},
    {"futex", ask, start_answering},
    {"signal", signal_self, catch_signals},
    {"pipe-echo", echo_byte, start_pipe_echo},
    {"pipe-block", send_block, start_pipe_sink},
    {"tcp-echo", echo_byte, start_tcp_echo},
};

/* The batches grow, so that reading the clock costs next to nothing. */
static double repeat(void (*perform)(void), double duration)
{
    double start = seconds_now();
    double elapsed = 0;
    long done = 0;
    while (elapsed < duration) {
        for (long goal = done + 1 + done / 8; done < goal; done++)
            perform();
        elapsed = seconds_now() - start;
    }
    return elapsed / (double)done;
}

int main(int count, char **arguments)
{
    if (count < 2)
        return 0; /* as the child of "spawn" */
    program = arguments[0];
    umask(022);
    for (size_t index = 0; index < COUNT_OF(operations); index++) {
        const struct operation *operation = &operations[index];
        if (strcmp(operation->name, arguments[1]) != 0)
            continue;
        if (operation->prepare)
            operation->prepare();
        repeat(operation->perform, DURATION / 10);
        printf("%g\n", repeat(operation->perform, DURATION));
        return 0;
    }
    errx(2, "there is no operation named %s", arguments[1]);
}
