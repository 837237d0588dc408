/*
 * The Sentry's end of the control protocol. Each piece of the input is a message: a connection, a
 * type, the descriptors to send along, then the body. A sandbox ends only with its process, so
 * each input has one of its own. There the first container is taken apart too, to find leaks.
 */
#include <signal.h>
#include <sys/socket.h>

#include "abi/wire/ninep.h"
#include "sentry/boot/guest.h"
#include "sentry/boot/member.h"
#include "sentry/fs/gofer/gofer.h"
#include "sentry/kernel/launch.h"
#include "sentry/net/network.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/sentry/machine.h"
#include "tests/fuzz/sentry/peers.h"
#include "tests/fuzz/sentry/simulation.h"

enum {
    CONNECTIONS = 4,
    CONTAINERS_MAX = 256,
    SWITCHES_MAX = 10000,
    HOST_MEMORY = 16 << 20,
    HANG_UP = 255
};

/* The low bits count streams. */
enum { STREAMS = 3, WITH_CHANNELS = 4, WITH_CONNECTION = 8, RACES = 16 };

static int connections[CONNECTIONS];
static size_t connection_count;
static struct container *containers[CONTAINERS_MAX];
static size_t container_count;
static struct fiber *server;
static bool has_ended;

void fuzz_set_up(void)
{
}

WRAPPER(void, container_init, struct container *container, struct sandbox *sandbox,
        struct platform *platform)
{
    if (container_count == CONTAINERS_MAX)
        simulation_exit();
    containers[container_count++] = container;
    REAL(container_init)(container, sandbox, platform);
}

WRAPPER(void, sandbox_exit, int code)
{
    (void)code;
    if (fiber_current() != server) /* a Gofer was lost, in the middle of something */
        simulation_exit();
    credentials_end_of_scope(&caller_current()->credentials);
    for (has_ended = true;;)
        fiber_park();
}

static void idle(struct context *context, struct stop *stop, void *argument)
{
    (void)stop, (void)argument;
    while (!fake_is_interrupted(context))
        fiber_park();
}

static int add_connection(void)
{
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    if (connection_count >= CONNECTIONS)
        shutdown(connections[connection_count % CONNECTIONS], SHUT_RDWR);
    connections[connection_count++ % CONNECTIONS] = ends[0];
    return ends[1];
}

static void serve(void *sandbox)
{
    sandbox_serve(sandbox, add_connection());
}

static void send_piece(struct reader piece)
{
    int connection = connections[read_u8(&piece) % MIN(connection_count, (size_t)CONNECTIONS)];
    uint8_t type = read_u8(&piece);
    uint8_t extras = read_u8(&piece);
    int descriptors[NINEP_CHANNELS + 1 + STREAMS];
    size_t count = 0;
    if (type == CONTROL_ATTACH) /* nothing else that became a connection would be hung up */
        extras &= ~(STREAMS | WITH_CHANNELS);
    if (extras & WITH_CHANNELS && file_peer_start(descriptors, NINEP_CHANNELS))
        count += NINEP_CHANNELS;
    if (extras & WITH_CONNECTION)
        descriptors[count++] = add_connection();
    for (int streams = extras & STREAMS; streams > 0; streams--)
        descriptors[count++] = peer_make_stream(&(int){0});
    SCOPED_TEXT(message);
    control_frame(&message, type, piece.rest);
    if (type == HANG_UP)
        shutdown(connection, SHUT_RDWR);
    peer_send(connection, text_bytes(&message), descriptors, count);
    simulation_settle(extras & RACES ? 1 + extras / RACES : SWITCHES_MAX);
}

static void take_apart(struct sandbox *sandbox)
{
    struct container *first = containers[0];
    launch_signal_all(&first->kernel, SIGKILL);
    machine_settle_for_good();
    if (first->first)
        guest_release(first->first);
    struct gofer *gofer = MOVE(first->gofer);
    member_release(first);
    for (size_t index = 0; index < container_count; index++) {
        if (containers[index]->owns_network)
            network_destroy(containers[index]->kernel.network);
    }
    if (first->kernel.vfs)
        vfs_destroy(first->kernel.vfs);
    if (gofer)
        gofer_put(gofer);
    machine_settle_for_good();
    fake_platform_destroy(sandbox->platform);
    machine_settle_for_good();
}

static void command(void *input)
{
    struct reader *pieces = input;
    static struct sandbox sandbox = {
        .host_memory = HOST_MEMORY, .descriptor_limit = 1024, .network_link = -1};
    size_t objects = heap_live_count() + 1; /* the server's fiber never ends */
    sandbox.platform = fake_platform_create(idle, NULL);
    CHECK((server = fiber_spawn(serve, &sandbox)));
    simulation_settle(SWITCHES_MAX);
    while (pieces->rest.length && !pieces->failed && !has_ended)
        send_piece(reader_make(fuzz_read_piece(pieces)));
    while (connection_count) {
        shutdown(connections[--connection_count % CONNECTIONS], SHUT_RDWR);
        machine_settle_for_good();
    }
    CHECK(has_ended);
    take_apart(&sandbox);
    for (size_t index = 0; index < container_count; index++) {
        if (containers[index]->budget.used)
            simulation_report("memory is still charged");
        if (index > 0)
            heap_free(containers[index]);
    }
    if (heap_live_count() != objects)
        simulation_report("an object is still live");
    simulation_exit();
}

void fuzz_one(struct bytes input)
{
    struct reader pieces = reader_make(input);
    simulation_run_apart(command, &pieces);
}
