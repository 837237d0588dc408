/* What a guest cannot see of sockets: that none leaks, whatever it holds or runs out of. */
#include <sys/socket.h>
#include <unistd.h>

#include "platform/sched/timer.h"
#include "sentry/kernel/task.h"
#include "sentry/net/inet.h"
#include "sentry/net/rights.h"
#include "sentry/net/uplink.h"
#include "sentry/vfs/fdtable.h"
#include "tests/unit/fiber_test.h"

static struct vfs vfs;
static struct network *network;
static struct process process;
static struct task task;
static struct caller *original_caller;

static void start(void)
{
    original_caller = caller_current();
    task = (struct task){.caller = *original_caller, .process = &process, .fds = fdtable_create()};
    caller_enter(&task.caller);
    network = network_create();
    ck_assert_int_eq(vfs_init(&vfs), 0);
}

static void finish(void)
{
    fdtable_put(task.fds);
    network_destroy(network);
    vfs_destroy(&vfs);
    caller_enter(original_caller);
}

static int open_socket(int family, int type, struct file **file)
{
    struct socket *socket = NULL;
    TRY(socket_create(network, family, type, 0, &socket));
    return socket_open(socket, &vfs, true, file);
}

static int open_pair(int type, struct file **first, struct file **second)
{
    TRY(open_socket(AF_UNIX, type, first));
    TRY(open_socket(AF_UNIX, type, second));
    return SOCKET_CALL(socket_of(*first), pair, socket_of(*second));
}

static int64_t send_file(struct file *over, struct file *file)
{
    struct {
        struct linux_cmsghdr header;
        int32_t fd;
    } control = {{sizeof(control.header) + sizeof(control.fd), SOL_SOCKET, SCM_RIGHTS},
                 TRY(fdtable_install(task.fds, file, false))};
    struct uio io = uio_from_bytes(bytes_of_string("x"));
    int64_t result = socket_send_message(
        socket_of(over), &(struct message){.io = &io, .control_sent = BYTES_OF(control)});
    fdtable_close(task.fds, control.fd);
    return result;
}

/* Sockets each hold the one before, and the first holds the last if `closed`. */
static int make_chain(int type, size_t length, bool closed)
{
    OWNED(file) way_in = NULL;
    OWNED(file) held = NULL;
    TRY(open_pair(type, &way_in, &held));
    while (--length) {
        OWNED(file) previous = MOVE(held);
        OWNED(file) sender = NULL;
        TRY(open_pair(type, &sender, &held));
        TRY(send_file(sender, previous));
    }
    return closed ? (int)MIN(send_file(way_in, held), 0) : 0;
}

FIBER_TEST(chains_deeper_than_the_stack_unwind)
{
    start();
    for (int closed = 0; closed < 2; closed++) {
        ck_assert_int_eq(make_chain(SOCK_STREAM, 5000, closed), 0);
        ck_assert_int_eq(make_chain(SOCK_DGRAM, 5000, closed), 0);
        rights_collect(network);
        ck_assert_uint_eq(network->sockets.length, 0);
    }
    finish();
}

static struct socket_address loopback_port(uint16_t port)
{
    return inet_format_address(AF_INET, (struct endpoint){ip_loopback(AF_INET), port});
}

static int64_t talk_over_loopback(int type)
{
    struct socket_address address = loopback_port(7);
    OWNED(file) server = NULL;
    OWNED(file) client = NULL;
    TRY(open_socket(AF_INET, type, &server));
    TRY(open_socket(AF_INET, type, &client));
    TRY(SOCKET_CALL(socket_of(server), bind, &address));
    if (type == SOCK_STREAM) {
        TRY(socket_start_listening(socket_of(server), 1));
        ck_assert_int_eq(socket_connect_to(socket_of(client), &address), -EINPROGRESS);
    }
    TRY(socket_connect_to(socket_of(client), &address));
    struct uio io = uio_from_bytes(bytes_of_string("never read"));
    TRY(socket_send_message(socket_of(client), &(struct message){.io = &io, .flags = MSG_MORE}));
    io = uio_from_bytes(bytes_of_string("nor this"));
    return socket_send_message(
        socket_of(client),
        &(struct message){.io = &io, .flags = type == SOCK_STREAM ? MSG_OOB : 0});
}

static int64_t use_every_kind(void)
{
    TRY(talk_over_loopback(SOCK_STREAM));
    TRY(talk_over_loopback(SOCK_DGRAM));
    TRY(make_chain(SOCK_STREAM, 2, true));
    return make_chain(SOCK_SEQPACKET, 3, true);
}

FIBER_TEST(running_out_of_memory_is_an_error)
{
    static struct budget budget;
    start();
    struct budget *original_budget = budget_current();
    budget_select(&budget);
    for (int64_t result = -ENOMEM; result < 0; budget.limit += 16) {
        result = use_every_kind();
        ck_assert(result >= 0 || result == -ENOMEM || result == -ENOBUFS);
        rights_collect(network);
        ck_assert_uint_eq(network->sockets.length, 0);
    }
    budget_select(original_budget);
    finish();
}

static struct file *listen_on(uint16_t port)
{
    struct socket_address address = loopback_port(port);
    struct file *file = NULL;
    ck_assert(open_socket(AF_INET, SOCK_STREAM, &file) == 0 &&
              SOCKET_CALL(socket_of(file), bind, &address) == 0 &&
              socket_start_listening(socket_of(file), 1) == 0);
    return file;
}

static int late_result;

static void connect_late(void *socket)
{
    struct socket_address address = loopback_port(8);
    late_result = socket_connect_to(socket, &address);
}

/* A second pair of streams would leave the first pointing at a socket that has forgotten them. */
FIBER_TEST(a_connect_that_was_overtaken_makes_no_second_connection)
{
    start();
    struct file *first = listen_on(7);
    struct file *second = listen_on(8);
    struct file *client = NULL;
    ck_assert_int_eq(open_socket(AF_INET, SOCK_STREAM, &client), 0);
    struct mutex *changing = mutex_lock(&inet_of(socket_of(client))->changing);
    ck_assert_ptr_nonnull(fiber_spawn(connect_late, socket_of(client)));
    while (list_is_empty(&changing->released.waiters))
        fiber_yield();
    mutex_unlock(changing);
    struct socket_address address = loopback_port(7);
    ck_assert_int_eq(socket_connect_to(socket_of(client), &address), -EINPROGRESS);
    file_put(first);
    while (!late_result)
        fiber_yield();
    ck_assert_int_eq(late_result, -EISCONN);
    file_put(second);
    file_put(client);
    finish();
}

static int64_t next_jump, lost_at;

static void hurry(struct timer *timer)
{
    clock_skip(next_jump);
    next_jump = SECOND;
    timer_start(timer, clock_deadline_after(MILLISECOND), hurry);
}

static void note_loss(void *argument)
{
    (void)argument;
    lost_at = clock_monotonic();
}

/* The wait begins with a pause of a day, which is not the Gofer's fault. */
FIBER_TEST(a_silent_gofer_is_taken_for_dead)
{
    start();
    int ends[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
    ck_assert_int_eq(uplink_create(network, ends[0], note_loss, NULL), 0);
    next_jump = 86400 * SECOND;
    int64_t resumed_at = clock_monotonic() + next_jump;
    struct timer timer = {0};
    timer_start(&timer, 0, hurry);
    struct network_message request = {.type = NETWORK_DESCRIBE};
    ck_assert_int_eq(uplink_call(network, request, (struct bytes){0}, NULL, NULL), -ENETDOWN);
    timer_stop(&timer);
    ck_assert_int_ge(lost_at - resumed_at, 280 * SECOND);
    close(ends[1]);
    finish();
}

UNIT_MAIN("network", a_silent_gofer_is_taken_for_dead,
          a_connect_that_was_overtaken_makes_no_second_connection,
          chains_deeper_than_the_stack_unwind, running_out_of_memory_is_an_error)
