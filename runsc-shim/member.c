#include "runsc-shim/member.h"

#include <fcntl.h>
#include <signal.h>

#include "runsc-shim/census.h"
#include "runsc-shim/connection.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/oom_score.h"

enum { KILL_PATIENCE_SECONDS = 3 };

/* Gives the zygote's pid in the jail. */
static int64_t request_place(int link, uint32_t shares, int network)
{
    if (network >= 0 && fcntl(network, F_SETFL, O_NONBLOCK) < 0)
        return fail_errno("cannot make the network Gofer's link");
    connection_send(link, CONTROL_JOIN, BYTES_OF(shares),
                    &(struct descriptors){{network}, network >= 0});
    SCOPED_MESSAGE(reply);
    struct reader result;
    TRY(connection_await(link, &reply, &result));
    return read_u32(&result);
}

/* The Sentry only chooses among its own children. */
int member_join(const struct pod *pod, const struct container *container, int network,
                int oom_score)
{
    SCOPED_FD link = TRY(container_connect(&pod->peer));
    uint32_t named = (uint32_t)TRY(request_place(link, pod->shares, network));
    SCOPED_FD folder = -1;
    pid_t zygote = census_open_stub(pod->peer.sentry, named, &folder);
    if (!zygote)
        return fail("the sandbox of container %s made no stub for this one", pod->peer_id);
    TRY(cgroup_add(&container->cgroup, zygote));
    TRY(oom_score_set(folder, oom_score));
    return take_fd(&link);
}

static int ask(const struct container *container, enum control_type type, struct bytes body,
               int patience)
{
    SCOPED_FD connection = TRY(container_connect(container));
    socket_limit_patience(connection, patience);
    connection_send(connection, type, body, NULL);
    SCOPED_MESSAGE(reply);
    struct reader result;
    return connection_await(connection, &reply, &result);
}

int member_kill(const struct container *container)
{
    const uint32_t every_process[] = {SIGKILL, true};
    bool had_failed = failure_status() < 0;
    if (!host_process_is_alive(container->stand_in) ||
        ask(container, CONTROL_KILL, BYTES_OF(every_process), KILL_PATIENCE_SECONDS) == 0)
        return 0;
    if (!had_failed)
        failure_forget();
    return host_process_signal(container->stand_in, SIGKILL);
}

int member_pause(const struct container *container, bool stops)
{
    uint32_t word = stops;
    return ask(container, CONTROL_PAUSE, BYTES_OF(word), PATIENCE_SECONDS);
}

void member_try_pause(const struct container *container, bool stops)
{
    uint32_t word = stops;
    if (ask(container, CONTROL_PAUSE, BYTES_OF(word), KILL_PATIENCE_SECONDS) < 0)
        failure_forget();
}
