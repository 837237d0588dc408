/* The proxy's start-up, jail and loop. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "gofer/net/proxy/proxy.h"
#include "gofer/net/proxy/tls.h"
#include "platform/host/filter.h"
#include "platform/host/jail.h"

extern const struct filter proxy_filter;

enum { NOBODY = 65534, PARTING_MILLISECONDS = 1000 };

void proxy_ask_keeper(enum envelope_kind kind, const char *question, struct envelope *answer)
{
    struct envelope_head head = {.kind = kind};
    if (envelope_send(PROXY_FD_KEEPER, &head, bytes_of_string(question), NULL, 0) < 0 ||
        envelope_receive(PROXY_FD_KEEPER, answer, 0) < 0)
        _exit(EXIT_FAILURE);
}

/* What the guest wrote just before it ended is still passed on. */
static _Noreturn void finish(struct proxy *proxy)
{
    loop_forget(&proxy->loop, &proxy->guard);
    loop_forget(&proxy->loop, &proxy->orders);
    int64_t deadline = loop_now() + PARTING_MILLISECONDS;
    for (int64_t left; proxy->connections.length && (left = deadline - loop_now()) > 0;)
        loop_turn(&proxy->loop, (int)left);
    connections_close_all(proxy);
    _exit(EXIT_SUCCESS);
}

static void hear_guard(struct source *source, uint32_t events)
{
    (void)events;
    struct proxy *proxy = CONTAINER_OF(source, struct proxy, guard);
    SCOPED_ENVELOPE(envelope);
    if (envelope_receive(source->fd, &envelope, 0) < 0)
        finish(proxy);
    if (envelope.head.kind == ENVELOPE_QUERY)
        resolver_take(proxy, &envelope);
    else if (envelope.head.kind == ENVELOPE_CARRY && envelope.descriptors[1] >= 0)
        connection_open(proxy, &envelope.head.flow, envelope_take(&envelope, 0),
                        envelope_take(&envelope, 1));
}

static void adopt_policy(struct proxy *proxy, const struct envelope *order)
{
    policy_free(proxy->policy);
    proxy->policy = envelope_read_policy(order);
    if (!proxy->policy)
        _exit(EXIT_FAILURE);
    connections_review(proxy);
    envelope_confirm(order);
}

static void save_names(const struct proxy *proxy, const struct envelope *order)
{
    SCOPED_TEXT(encoded);
    resolved_encode(&proxy->resolved, &encoded);
    if (!encoded.failed &&
        write(order->descriptors[0], encoded.data, encoded.length) == (ssize_t)encoded.length)
        envelope_confirm(order);
}

static void take_order(struct source *source, uint32_t events)
{
    (void)events;
    struct proxy *proxy = CONTAINER_OF(source, struct proxy, orders);
    SCOPED_ENVELOPE(envelope);
    if (envelope_receive(source->fd, &envelope, 0) < 0)
        finish(proxy);
    if (envelope.head.kind == ENVELOPE_SAVE_NAMES)
        save_names(proxy, &envelope);
    else if (envelope.head.kind == ENVELOPE_NAMES)
        envelope_take_names(&envelope, &proxy->resolved);
    else
        adopt_policy(proxy, &envelope);
}

/* A user namespace may have no such user, and then its root is not the host's. */
static int become_nobody(void)
{
    pid_t keeper = getppid();
    int result = jail_drop_capabilities_as(NOBODY, NOBODY, 0);
    TRY(result == -EINVAL ? jail_drop_capabilities(0) : result);
    TRY(prctl(PR_SET_DUMPABLE, 0));
    TRY(prctl(PR_SET_PDEATHSIG, SIGKILL));
    return getppid() == keeper ? 0 : -ESRCH;
}

/* Gives NULL, or what failed. */
static const char *set_up(struct proxy *proxy, struct text *authority)
{
    bool intercepts = fcntl(PROXY_FD_ROOTS, F_GETFD) >= 0;
    bool audits = fcntl(PROXY_FD_AUDIT, F_GETFD) >= 0;
    int secret = fcntl(PROXY_FD_SECRET, F_GETFD) >= 0 ? PROXY_FD_SECRET : -1;
    audit_init(&proxy->audit, &proxy->loop, audits ? PROXY_FD_AUDIT : -1);
    if (loop_init(&proxy->loop) < 0 || loop_watch(&proxy->loop, &proxy->guard, EPOLLIN) < 0 ||
        loop_watch(&proxy->loop, &proxy->orders, EPOLLIN) < 0)
        return "cannot make its event loop";
    tzset();
    if (!tls_init(intercepts ? PROXY_FD_ROOTS : -1, secret, authority))
        return "cannot set up TLS";
    close(secret);
    if (jail_set_limits() < 0 || unshare(CLONE_NEWNS | CLONE_NEWIPC) < 0 || jail_empty_root() < 0 ||
        become_nobody() < 0 || filter_install(&proxy_filter) < 0)
        return "cannot build its jail";
    return NULL;
}

static int tick(struct proxy *proxy)
{
    int lookups = resolver_tick();
    int connections = connections_tick(proxy, loop_now());
    return lookups < 0 || (connections >= 0 && connections < lookups) ? connections : lookups;
}

int main(int argc, char **argv)
{
    static struct proxy proxy = {.guard = {.ready = hear_guard, .fd = PROXY_FD_GUARD},
                                 .orders = {.ready = take_order, .fd = PROXY_FD_ORDERS}};
    if (argc != 2) {
        (void)fputs("runsc-c-proxy is started by runsc-c, for a sandbox with a policy.\n", stderr);
        return EXIT_FAILURE;
    }
    SCOPED_TEXT(authority);
    const char *failure = strcmp(argv[1], ENVELOPE_VERSION) == 0 ? set_up(&proxy, &authority)
                                                                 : "is of another release";
    struct envelope_head head = {.kind = failure ? ENVELOPE_FAILED : ENVELOPE_READY};
    envelope_send(PROXY_FD_KEEPER, &head,
                  failure ? bytes_of_string(failure) : text_bytes(&authority), NULL, 0);
    if (failure)
        _exit(EXIT_FAILURE);
    take_order(&proxy.orders, EPOLLIN);
    while (loop_turn(&proxy.loop, tick(&proxy)) == 0) {
    }
    _exit(EXIT_FAILURE);
}
