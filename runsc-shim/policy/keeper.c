#include "runsc-shim/policy/keeper.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runsc-shim/connection.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/policy/guest_files.h"
#include "runsc-shim/policy/keeper_process.h"
#include "runsc-shim/policy/load.h"

enum { PARTING_MILLISECONDS = 2000 };

static int prepare_interception(struct keeper *keeper, const struct container *container)
{
    TRY(keeper_open_roots(keeper));
    keeper->trusted = TRY(trust_prepare(&keeper->config, container, keeper_roots_path(keeper)));
    return 0;
}

/* The second check sees where a dangling symlink led. */
static int open_log(struct keeper *keeper, const char *path)
{
    TRY(host_file_check(&keeper->config, "the audit log", path));
    keeper->log.fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0600);
    if (keeper->log.fd < 0)
        return fail_errno("cannot open the audit log %s", path);
    return host_file_check(&keeper->config, "the audit log", path);
}

static int save_quota(const struct container *container, uint64_t bytes)
{
    if (!bytes)
        return 0;
    char digits[sizeof("18446744073709551615")];
    (void)snprintf(digits, sizeof(digits), "%" PRIu64, bytes);
    return replace_file(container->directory, QUOTA_FILE, digits);
}

int keeper_load_policy(const struct settings *settings, const struct config *config,
                       struct text *encoded, struct text *narrowing, struct run_limits *limits)
{
    *limits = settings->limits;
    if (settings->policy) {
        TRY(host_file_check(config, "the policy", settings->policy));
        TRY(policy_load_file(settings->policy, encoded, limits));
    }
    if (settings->own_policy.item)
        TRY(policy_load_json(settings->own_policy, false, encoded, limits));
    TRY(policy_load_annotations(config->annotations, json_root(settings->host_config), encoded,
                                narrowing, limits));
    if (narrowing->length)
        text_append(encoded, text_bytes(narrowing));
    return 0;
}

int keeper_prepare(struct keeper *keeper, const struct settings *settings,
                   const struct config *config, const struct container *container)
{
    *keeper = (struct keeper){.config = *config, .log = {.fd = -1, .container = container->id}};
    keeper->roots = keeper->trusted = keeper->proxy_orders = keeper->questions = -1;
    keeper->records[0] = keeper->records[1] = keeper->proxy_link = keeper->guard.proxy = -1;
    keeper->listener = keeper->executable = keeper->guard_orders = keeper->guard_link = -1;
    keeper->saved_key = -1;
    keeper->hosts_resolvers = settings->resolvers;
    if (settings->resolvers)
        TRY(resolvers_check(settings->resolvers));
    if (settings->ca_bundle)
        TRY(path_make_absolute(SPAN_OF(keeper->ca_bundle), settings->ca_bundle));
    TRY(host_config_check(settings->host_config, config));
    TRY(keeper_load_policy(settings, config, &keeper->encoded, &keeper->narrowing,
                           &keeper->limits));
    if (settings->no_network)
        return save_quota(container, keeper->limits.disk_write_bytes);
    keeper->is_needed = keeper->encoded.length || settings->audit_log;
    if (keeper->is_needed && settings->authority_key)
        keeper->saved_key = settings->authority_key;
    keeper->policy = policy_decode(text_bytes(&keeper->encoded));
    if (!keeper->policy || keeper->encoded.failed)
        return fail("the policies have more than %d entries together", POLICY_RULES_MAX);
    if (settings->audit_log)
        TRY(open_log(keeper, settings->audit_log));
    keeper->listener = TRY(socket_listen(container->directory,
                                         keeper->is_needed ? POLICY_SOCKET : IDLE_POLICY_SOCKET));
    return policy_intercepts(keeper->policy) ? prepare_interception(keeper, container) : 0;
}

int keeper_fork(struct keeper *keeper, int host_mounts)
{
    int ends[2];
    TRY(connection_pair(ends));
    SCOPED_FD report = ends[0];
    SCOPED_FD reporting = ends[1];
    pid_t pid = fork();
    if (pid == 0 && host_mounts >= 0 && setns(host_mounts, CLONE_NEWNS) < 0)
        _exit(EXIT_FAILURE);
    if (pid == 0)
        keeper_main(keeper, reporting);
    if (pid < 0)
        return fail_errno("cannot start the policy's keeper");
    keeper->pid = pid;
    int *given[] = {&reporting, &keeper->guard_orders, &keeper->proxy_link, &keeper->listener};
    for (size_t index = 0; index < ARRAY_LENGTH(given); index++)
        close_fd(given[index]);
    SCOPED_MESSAGE(message);
    struct reader result;
    return connection_await(report, &message, &result);
}

int keeper_start(struct keeper *keeper)
{
    if (keeper->listener < 0)
        return 0;
    TRY(keeper_make_link(&keeper->guard_orders, &keeper->guard.orders));
    if (keeper->log.fd >= 0)
        TRY(keeper_make_link(&keeper->records[0], &keeper->records[1]));
    if (policy_has(keeper->policy, RULES_ALLOW))
        TRY(keeper_make_link(&keeper->proxy_link, &keeper->guard.proxy));
    keeper->guard.policy = text_bytes(&keeper->encoded);
    keeper->guard.audit = keeper->records[1];
    return keeper->is_needed ? keeper_fork(keeper, -1) : 0;
}

void keeper_turn_away(const struct keeper *keeper)
{
    SCOPED_FD connection = accept4(keeper->listener, NULL, NULL, SOCK_CLOEXEC);
    SCOPED_MESSAGE(request);
    control_receive(connection, &request, POLICY_BYTES_MAX, 0);
    keeper_reply(connection, -1, (struct bytes){0});
}

void keeper_end(struct keeper *keeper)
{
    if (keeper->pid <= 0)
        return;
    SCOPED_FD handle = pidfd_open(keeper->pid, 0);
    poll(&(struct pollfd){handle, POLLIN, 0}, 1, PARTING_MILLISECONDS);
    kill(keeper->pid, SIGKILL);
    waitpid(keeper->pid, NULL, 0);
}
