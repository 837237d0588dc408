/*
 * Takes the Sentry's place in a copy of the command, with the same jail, filter and descriptors.
 * Once the container is created it makes whatever host calls its standard input dictates, as a
 * Sentry that has been taken over would. tests/e2e/test_hostile_sentry.py drives it.
 */
#include <unistd.h>

#include "abi/wire/ninep.h"
#include "abi/wire/sentry.h"
#include "platform/base/syscall.h"
#include "platform/host/control.h"
#include "platform/host/io.h"
#include "platform/host/jail.h"
#include "sentry/boot/jail.h"

/* Read whole before each call, and written back with the result in place of the number. */
static struct {
    int64_t number;
    uint64_t arguments[6];
    uint8_t memory[2048];
} order;

static int obey(const struct sentry_options *options, int parent)
{
    const char *step = NULL;
    int kept[] = {options->link, options->network, parent};
    TRY(jail_keep_descriptors(kept, ARRAY_LENGTH(kept)));
    TRY(sentry_jail_enter(parent, &step));
    TRY(sentry_jail_seal(options->uses_ptrace, options->network >= 0, &step));
    struct control_message creation = {0};
    TRY(control_receive(options->link, &creation, CONTROL_BODY_MAX, 0));
    SCOPED_TEXT(reply);
    control_frame(&reply, CONTROL_REPLY, BYTES_OF((uint32_t){0}));
    TRY(host_write(options->link, text_bytes(&reply), HOST_OWN_POSITION, 0));

    int input = creation.descriptors[NINEP_CHANNELS + STDIN_FILENO];
    int output = creation.descriptors[NINEP_CHANNELS + STDOUT_FILENO];
    order.number = options->network;
    order.arguments[0] = (uintptr_t)order.memory;
    for (;;) {
        TRY(host_write(output, BYTES_OF(order), HOST_OWN_POSITION, 0));
        if (host_read(input, SPAN_OF(order), HOST_OWN_POSITION, 0) != sizeof(order))
            return 0;
        const uint64_t *given = order.arguments;
        order.number =
            HOST_SYSCALL(order.number, given[0], given[1], given[2], given[3], given[4], given[5]);
    }
}

int sentry_spawn(const struct sentry_options *options, struct text *error)
{
    int parent = -1;
    pid_t pid = sentry_jail_fork(&parent, error);
    if (pid == 0)
        HOST_SYSCALL(SYS_exit_group, obey(options, parent) < 0);
    return pid;
}
