/*
 * The control protocol as the command reads it. The first byte chooses what asks, and the rest is a
 * hostile Sentry's answer, none of which may reach the terminal as anything but text.
 */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "runsc-shim/census.h"
#include "runsc-shim/commands/commands.h"
#include "runsc-shim/connection.h"
#include "tests/fuzz/fuzz.h"

static struct container container;
static int listener;

void fuzz_set_up(void)
{
    static const struct config config;
    CHECK(container_claim(&container, ".", "box", &config) == 0);
    container.stand_in = host_process_find(getpid());
    container.status = RUNNING;
    CHECK(container_save(&container) == 0);
    container_unlock(&container);
    listener = container_listen(&container);
    CHECK(dup2(open("output", O_WRONLY | O_CREAT | O_APPEND, 0600), STDOUT_FILENO) >= 0 &&
          failure_open_log("output", true) == 0);
}

static void *answer_once(void *answer)
{
    poll(&(struct pollfd){listener, POLLIN, 0}, 1, -1);
    SCOPED_FD connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    socket_send(connection, *(struct bytes *)answer, NULL);
    shutdown(connection, SHUT_WR);
    while (read(connection, &(uint64_t){0}, sizeof(uint64_t)) > 0) {
    }
    return NULL;
}

static void ask(uint8_t choice)
{
    if (choice == 0) {
        ps_command.run(&(struct settings){.root = "."}, (char *[]){"box", NULL});
        return;
    }
    SCOPED_CENSUS(census);
    SCOPED_FD connection = choice == 1 ? -1 : container_connect(&container);
    if (choice == 1)
        census_take(&census, &container);
    else if (connection_request(connection, CONTROL_EXEC, &(struct text){0}, NULL) == 0)
        connection_await_exit(connection);
}

static void check_output(void)
{
    SCOPED_FD errors = dup(STDERR_FILENO);
    dup2(STDOUT_FILENO, STDERR_FILENO);
    failure_report();
    dup2(errors, STDERR_FILENO);
    SCOPED_TEXT(output);
    CHECK(fflush(stdout) == 0 && read_whole_file(AT_FDCWD, "output", SIZE_MAX / 2, &output) == 0 &&
          ftruncate(STDOUT_FILENO, 0) == 0);
    for (size_t index = 0; index < output.length; index++)
        CHECK((uint8_t)output.data[index] >= ' ' || output.data[index] == '\n');
}

void fuzz_one(struct bytes input)
{
    struct reader reader = reader_make(input);
    uint8_t choice = read_u8(&reader) % 3;
    pthread_t sentry;
    CHECK(pthread_create(&sentry, NULL, answer_once, &reader.rest) == 0);
    ask(choice);
    pthread_join(sentry, NULL);
    check_output();
}
