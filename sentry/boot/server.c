/* The Sentry's end of the control protocol. Each connection has a fiber. */
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "platform/base/log.h"
#include "platform/sched/watch.h"
#include "sentry/boot/census.h"
#include "sentry/boot/cover.h"
#include "sentry/boot/guest.h"
#include "sentry/boot/images.h"
#include "sentry/boot/member.h"
#include "sentry/boot/overlays.h"
#include "sentry/fs/tty/console.h"
#include "sentry/kernel/freezer.h"
#include "sentry/kernel/launch.h"

enum { SIGNAL_LAST = 64 };

struct connection {
    struct container *container;
    int fd;
    bool may_create; /* its container is empty */
    bool has_joined;
    struct caller caller;
    struct watch watch;
    struct control_message incoming;
    struct guest guest;
    struct image_session images;
};

static void wake_connection(struct watch *watch, uint32_t events)
{
    (void)events;
    fiber_wake(CONTAINER_OF(watch, struct connection, watch)->caller.fiber);
}

/* May block. */
static int send_bytes(struct connection *connection, struct bytes rest)
{
    while (rest.length) {
        int64_t sent = host_write(connection->fd, rest, HOST_OWN_POSITION, 0);
        if (sent == -EAGAIN)
            fiber_park();
        else
            rest = bytes_after(rest, TRY(sent));
    }
    return 0;
}

static int send_message(struct connection *connection, enum control_type type, struct bytes body)
{
    SCOPED_TEXT(message);
    control_frame(&message, type, body);
    return message.failed ? -ENOMEM : send_bytes(connection, text_bytes(&message));
}

static int send_data(void *connection, struct bytes place, struct bytes data)
{
    struct control_header header = {place.length + data.length, CONTROL_VERSION, CONTROL_DATA};
    TRY(send_bytes(connection, BYTES_OF(header)));
    TRY(send_bytes(connection, place));
    return send_bytes(connection, data);
}

static int send_reply(struct connection *connection, struct request *request, int result)
{
    request_check(request, result, "the sandbox refused the request");
    SCOPED_TEXT(body);
    control_add_u32(&body, result < 0 ? -result : 0);
    if (result < 0)
        control_add_string(&body, request->error.failed ? "out of memory" : request->error.data);
    else
        text_append(&body, text_bytes(&request->result));
    return body.failed ? -ENOMEM : send_message(connection, CONTROL_REPLY, text_bytes(&body));
}

static int refuse(struct request *request, int error, const char *why)
{
    text_printf(&request->error, "%s", why);
    return error;
}

static int check_created(struct container *container, struct request *request)
{
    if (container->first && !container->first->exited)
        return 0;
    return refuse(request, -ESRCH, "container not running");
}

static int check_running(struct container *container, struct request *request)
{
    TRY(check_created(container, request));
    return container->first->process ? 0 : refuse(request, -ESRCH, "container not restored");
}

static int create_container(struct connection *connection, struct request *request)
{
    struct container *container = connection->container;
    if (!connection->may_create)
        return refuse(request, -EEXIST, "the sandbox already has a container");
    connection->may_create = false;
    TRY(container_create(container, request));
    TRY(guest_prepare(&connection->guest, container, request));
    container->first = &connection->guest;
    return 0;
}

static int join(struct connection *connection, struct request *request)
{
    TRY(check_running(connection->container, request));
    if (connection->has_joined || connection->guest.owner)
        return -EALREADY;
    struct container *member = NULL;
    int result = member_create(connection->container, request, &member);
    if (member) {
        connection->container = member;
        connection->has_joined = true;
        connection->may_create = result == 0;
    }
    return result;
}

static int start_container(struct container *container, struct request *request)
{
    TRY(check_running(container, request));
    if (container->first->started)
        return refuse(request, -EALREADY, "the container has already started");
    guest_start(container->first);
    return 0;
}

static int execute(struct connection *connection, struct request *request)
{
    TRY(check_running(connection->container, request));
    if (connection->guest.owner)
        return -EALREADY;
    /* Only what starts in a full container, so that whatever filled it cannot take this too. */
    const struct budget *budget = &connection->container->budget;
    connection->caller.may_use_spare = budget_room(budget) < budget_spare(budget);
    TRY(guest_prepare(&connection->guest, connection->container, request));
    guest_start(&connection->guest);
    return 0;
}

static int pause_container(struct container *container, struct request *request)
{
    bool stops = read_u32(&request->body);
    if (!reader_finished(&request->body))
        return -EINVAL;
    TRY(check_running(container, request));
    if (stops)
        freezer_freeze(&container->kernel);
    else
        freezer_thaw(&container->kernel);
    return 0;
}

static int signal_container(struct container *container, struct request *request)
{
    uint32_t signal = read_u32(&request->body);
    bool all = read_u32(&request->body);
    if (!reader_finished(&request->body) || signal > SIGNAL_LAST)
        return -EINVAL;
    TRY(check_running(container, request));
    if (signal && all)
        launch_signal_all(&container->kernel, (int)signal);
    else if (signal)
        return launch_signal(container->first->process, (int)signal);
    return 0;
}

/* What makes guest processes is charged to the container; the rest must work when it is full. */
static int answer(struct connection *connection, uint16_t type, struct request *request)
{
    struct container *container = connection->container;
    switch (type) {
    case CONTROL_CREATE:
        budget_select(&container->budget);
        return create_container(connection, request);
    case CONTROL_EXEC:
        budget_select(&container->budget);
        return execute(connection, request);
    case CONTROL_JOIN:
        return join(connection, request);
    case CONTROL_PAUSE:
        return pause_container(container, request);
    case CONTROL_START:
        return start_container(container, request);
    case CONTROL_KILL:
        return signal_container(container, request);
    case CONTROL_COVER:
        TRY(check_created(container, request));
        return cover_paths(container, request);
    case CONTROL_PROCESSES:
        TRY(check_running(container, request));
        return census_list_processes(&container->kernel, &request->result);
    case CONTROL_CHANGES:
        TRY(check_running(container, request));
        return overlays_report(container, request);
    case CONTROL_CENSUS:
        TRY(check_running(container, request));
        return census_count(&container->kernel, &request->result);
    case CONTROL_CHECKPOINT:
        TRY(check_running(container, request));
        connection->images.send = send_data;
        connection->images.connection = connection;
        return images_save(&connection->images, container, request);
    case CONTROL_PARTS:
        return images_add_parts(&connection->images, request);
    case CONTROL_RESTORE:
        TRY(check_created(container, request));
        budget_select(&container->budget);
        return images_load(&connection->images, container, request);
    default:
        return refuse(request, -ENOSYS, "the sandbox was started by an older runsc-c");
    }
}

static void attach(struct container *container, int fd);

static void take_notice(struct connection *connection, uint16_t type, struct request *request)
{
    struct guest *guest = &connection->guest;
    uint32_t signal = type == CONTROL_SIGNAL ? read_u32(&request->body) : 0;
    if (type == CONTROL_LIMITS)
        container_set_limits(connection->container, &request->body);
    else if (type == CONTROL_ATTACH && request->descriptor_count)
        attach(connection->container, request_take_descriptor(request));
    else if (type == CONTROL_SIGNAL && guest->process && signal > 0 && signal <= SIGNAL_LAST)
        guest_signal(guest, (int)signal);
    else if (type == CONTROL_RESIZE && guest->console)
        console_resize(guest->console);
}

/* Only what changes nothing, and signals, are served during another connection's checkpoint. */
static void await_turn(struct connection *connection, uint16_t type)
{
    bool is_harmless = type == CONTROL_KILL || type == CONTROL_PROCESSES || type == CONTROL_CENSUS;
    while (connection->container->is_held && !connection->images.held && !is_harmless)
        wait_on_uninterruptibly(&connection->container->kernel.drained);
}

static int serve_message(struct connection *connection)
{
    struct control_message *message = &connection->incoming;
    struct request request = {.body = control_body(message),
                              .descriptors = message->descriptors,
                              .descriptor_count = message->descriptor_count};
    int result = 0;
    if (message->header.type >= CONTROL_ATTACH) {
        take_notice(connection, message->header.type, &request);
    } else {
        struct container *container = connection->container;
        await_turn(connection, message->header.type);
        container->requests++;
        result = answer(connection, message->header.type, &request);
        container->requests--;
        wait_queue_wake(&container->kernel.drained, EVENTS_ALL);
        budget_select(NULL);
        result = send_reply(connection, &request, result);
    }
    text_free(&request.result);
    text_free(&request.error);
    control_message_clear(message);
    return result;
}

static int report_stop(struct connection *connection)
{
    int status = W_STOPCODE(connection->guest.stop_signal);
    connection->guest.stop_signal = 0;
    return send_message(connection, CONTROL_EXITED, BYTES_OF(status));
}

/* Returns once its process has exited, or with an error once the connection has ended. */
static int serve_messages(struct connection *connection)
{
    caller_enter(&connection->caller);
    connection->caller.credentials = credentials_create();
    if (!connection->caller.credentials)
        return -ENOMEM;
    TRY(watch_start(&connection->watch, connection->fd, POLLIN | POLLOUT, wake_connection));
    while (!connection->guest.exited) {
        int result = control_receive(connection->fd, &connection->incoming, CONTROL_BODY_MAX, 0);
        if (result == -EAGAIN && connection->guest.stop_signal)
            TRY(report_stop(connection));
        else if (result == -EAGAIN)
            fiber_park();
        else
            TRY(result < 0 ? result : serve_message(connection));
    }
    return 0;
}

static void report_exit(struct connection *connection)
{
    guest_release(&connection->guest);
    if (connection->guest.exited)
        send_message(connection, CONTROL_EXITED, BYTES_OF(connection->guest.status));
}

static void serve_connection(void *argument)
{
    AUTO_FREE struct connection *connection = argument;
    struct guest *guest = &connection->guest;
    int result = serve_messages(connection);
    images_end_session(&connection->images);
    if (result < 0 && guest->process)
        launch_signal(guest->process, SIGKILL);
    while (guest->process && !guest->exited)
        fiber_park();
    if (connection->has_joined)
        member_drain(connection->container);
    report_exit(connection);
    if (connection->has_joined)
        member_release(connection->container);
    watch_stop(&connection->watch);
    host_close(connection->fd);
    control_message_clear(&connection->incoming);
    credentials_end_of_scope(&connection->caller.credentials);
}

static void attach(struct container *container, int fd)
{
    struct connection *connection = NEW(struct connection);
    if (connection) {
        connection->container = container;
        connection->fd = fd;
        if (fiber_spawn(serve_connection, connection))
            return;
    }
    heap_free(connection);
    host_close(fd);
}

void sandbox_serve(struct sandbox *sandbox, int link)
{
    struct container *container = &(struct container){0};
    container_init(container, sandbox, sandbox->platform);
    struct connection connection = {.container = container, .fd = link, .may_create = true};
    int result = serve_messages(&connection);
    if (result < 0) {
        log_debug("the link to the stand-in ended: %s", strerrorname_np(-result));
        sandbox_exit(EXIT_FAILURE);
    }
    kernel_drain(&container->kernel);
    overlays_finish(container);
    report_exit(&connection);
    sandbox_exit(EXIT_SUCCESS);
}
