/*
 * The Sentry's end of the control protocol. Each piece of the input is a message: a connection, a
 * type, the descriptors to send along, then the body. A sandbox ends only with its process, so
 * each input has one of its own, which hands its coverage back.
 */
#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "abi/wire/ninep.h"
#include "sentry/boot/sandbox.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/sentry/machine.h"
#include "tests/fuzz/sentry/peers.h"
#include "tests/fuzz/sentry/simulation.h"

enum { CONNECTIONS = 4, SWITCHES_MAX = 10000, HOST_MEMORY = 16 << 20, HANG_UP = 255 };

/* The low bits count streams. */
enum { STREAMS = 3, WITH_CHANNELS = 4, WITH_CONNECTION = 8, RACES = 16 };

extern uint8_t __start___sancov_cntrs[], __stop___sancov_cntrs[];

static volatile uint8_t *shared_counters;
static int connections[CONNECTIONS];
static size_t connection_count;

static size_t counter_count(void)
{
    return (size_t)(__stop___sancov_cntrs - __start___sancov_cntrs);
}

__attribute__((no_sanitize("address", "undefined", "coverage"))) static void
copy_counters(volatile uint8_t *to, const volatile uint8_t *from)
{
    for (size_t left = counter_count(); left > 0; left--)
        *to++ = *from++;
}

void fuzz_set_up(void)
{
    shared_counters =
        mmap(NULL, counter_count(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(shared_counters != MAP_FAILED);
}

WRAPPER(void, sandbox_exit, int code)
{
    (void)code;
    copy_counters(shared_counters, __start___sancov_cntrs);
    _exit(0);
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

static void command(void *input)
{
    struct reader *pieces = input;
    static struct sandbox sandbox = {
        .host_memory = HOST_MEMORY, .descriptor_limit = 1024, .network_link = -1};
    sandbox.platform = fake_platform_create(idle, NULL);
    CHECK(fiber_spawn(serve, &sandbox));
    simulation_settle(SWITCHES_MAX);
    while (pieces->rest.length && !pieces->failed)
        send_piece(reader_make(fuzz_read_piece(pieces)));
    while (connection_count) {
        shutdown(connections[--connection_count % CONNECTIONS], SHUT_RDWR);
        simulation_settle(SWITCHES_MAX);
    }
    __wrap_sandbox_exit(0);
}

void fuzz_one(struct bytes input)
{
    struct reader pieces = reader_make(input);
    pid_t child = fork();
    if (child == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0)
        simulation_run(command, &pieces);
    int status = 0;
    CHECK(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0);
    copy_counters(__start___sancov_cntrs, shared_counters);
}
