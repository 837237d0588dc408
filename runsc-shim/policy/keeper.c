#include "runsc-shim/policy/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gofer/net/policy/envelope.h"
#include "platform/host/jail.h"
#include "runsc-shim/connection.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/policy/guest_files.h"
#include "runsc-shim/policy/load.h"

#define PROXY_NAME "runsc-c-proxy"

enum { PARTING_MILLISECONDS = 2000, FLUSH_MILLISECONDS = 1000, LINK_BYTES = 4 * 1024 * 1024 };

static bool intercepts(const struct policy *policy)
{
    return policy_has(policy, RULES_INSPECT) || policy_has(policy, RULES_CREDENTIALS);
}

static int open_proxy(void)
{
    char path[PATH_MAX + sizeof(PROXY_NAME)] = "";
    if (readlink("/proc/self/exe", path, PATH_MAX - 1) <= 0)
        return -1;
    span_copy_string(span_after(SPAN_OF(path), strrchr(path, '/') + 1 - path),
                     bytes_of_string(PROXY_NAME));
    return open(path, O_PATH | O_CLOEXEC);
}

static int prepare_interception(struct keeper *keeper, const struct settings *settings,
                                const struct container *container)
{
    const char *roots = settings->ca_bundle ?: trust_host_roots();
    keeper->roots = open(roots, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (keeper->roots < 0)
        return fail_errno("cannot read %s, by which servers are verified (--ca-bundle)", roots);
    keeper->trusted = TRY(trust_prepare(&keeper->config, container, roots));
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

int keeper_prepare(struct keeper *keeper, const struct settings *settings,
                   const struct config *config, const struct container *container)
{
    *keeper = (struct keeper){.config = *config, .log = {.fd = -1, .container = container->id}};
    keeper->roots = keeper->trusted = keeper->proxy_orders = keeper->questions = -1;
    keeper->records[0] = keeper->records[1] = keeper->proxy_link = keeper->guard.proxy = -1;
    keeper->limits = settings->limits;
    keeper->has_hosts_resolvers = settings->resolvers;
    if (settings->resolvers)
        TRY(resolvers_parse(settings->resolvers, &keeper->resolvers));
    TRY(host_config_check(settings->host_config, config));
    if (settings->policy) {
        TRY(host_file_check(config, "the policy", settings->policy));
        TRY(policy_load_file(settings->policy, &keeper->encoded, &keeper->limits));
    }
    TRY(policy_load_annotations(config->annotations, json_root(settings->host_config),
                                &keeper->encoded, &keeper->narrowing, &keeper->limits));
    if (keeper->narrowing.length)
        text_append(&keeper->encoded, text_bytes(&keeper->narrowing));
    keeper->is_needed = !settings->no_network && (keeper->encoded.length || settings->audit_log);
    if (!keeper->is_needed)
        return 0;
    keeper->policy = policy_decode(text_bytes(&keeper->encoded));
    if (!keeper->policy || keeper->encoded.failed)
        return fail("the policies have more than %d entries together", POLICY_RULES_MAX);
    if (settings->audit_log)
        TRY(open_log(keeper, settings->audit_log));
    keeper->executable = open_proxy();
    keeper->listener = TRY(socket_listen(container->directory, POLICY_SOCKET));
    return intercepts(keeper->policy) ? prepare_interception(keeper, settings, container) : 0;
}

static int make_link(int *one, int *other)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno("cannot make a socket pair");
    for (size_t index = 0; index < ARRAY_LENGTH(ends); index++) {
        int size = LINK_BYTES;
        if (setsockopt(ends[index], SOL_SOCKET, SO_SNDBUFFORCE, &size, sizeof(size)) < 0)
            setsockopt(ends[index], SOL_SOCKET, SO_SNDBUF, &size, sizeof(size));
    }
    *one = ends[0];
    *other = ends[1];
    return 0;
}

static _Noreturn void become_proxy(const struct keeper *keeper, int orders, int questions)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    int given[] = {keeper->proxy_link, orders, questions, keeper->records[1], keeper->roots};
    int executable = fcntl(keeper->executable, F_DUPFD_CLOEXEC, PROXY_FD_END);
    for (size_t index = 0; index < ARRAY_LENGTH(given); index++)
        given[index] = fcntl(given[index], F_DUPFD_CLOEXEC, PROXY_FD_END);
    for (int fd = PROXY_FD_GUARD; fd < PROXY_FD_END; fd++) {
        if (dup2(given[fd - PROXY_FD_GUARD], fd) < 0)
            close(fd);
    }
    /* These are for building its jail, in a user namespace that has no root. */
    if (jail_become_root() == 0 && geteuid() != 0)
        jail_hand_down_capabilities(1 << CAP_SYS_ADMIN | 1 << CAP_SYS_CHROOT | 1 << CAP_SETPCAP);
    fexecve(executable, (char *[]){PROXY_NAME, ENVELOPE_VERSION, NULL}, (char *[]){NULL});
    _exit(EXIT_FAILURE);
}

static int start_proxy(struct keeper *keeper)
{
    if (keeper->executable < 0)
        return fail("an egress policy needs " PROXY_NAME ", in the same folder as runsc-c");
    SCOPED_FD orders = -1;
    SCOPED_FD questions = -1;
    TRY(make_link(&keeper->proxy_orders, &orders));
    TRY(make_link(&keeper->questions, &questions));
    keeper->proxy = fork();
    if (keeper->proxy == 0)
        become_proxy(keeper, orders, questions);
    close_fd(&keeper->proxy_link);
    close_fd(&questions);
    SCOPED_ENVELOPE(report);
    if (envelope_receive(keeper->questions, &report, 0) < 0)
        return fail(PROXY_NAME " did not start; are its libraries installed?");
    if (report.head.kind != ENVELOPE_READY)
        return fail(PROXY_NAME " %s", report.body);
    int result = write_all(keeper->trusted, envelope_body(&report));
    close_fd(&keeper->trusted);
    return result < 0 ? fail_with(-result, "cannot write the sandbox's certificates") : 0;
}

static int send_order(const struct keeper *keeper, int orders, int confirmer, int link)
{
    SCOPED_FD file = memfd_create("policy", MFD_CLOEXEC);
    struct envelope_head head = {.kind = ENVELOPE_POLICY, .token = keeper->encoded.length};
    if (file < 0 || write_all(file, text_bytes(&keeper->encoded)) < 0 ||
        envelope_send(orders, &head, (struct bytes){0}, (int[]){file, confirmer, link}, 0) < 0)
        return fail("cannot hand the policy over");
    return 0;
}

static void reply(int connection, int result)
{
    SCOPED_TEXT(body);
    control_add_u32(&body, result < 0 ? EINVAL : 0);
    if (result < 0)
        control_add_string(&body, failure_text());
    else
        control_add_u32(&body, result);
    failure_forget();
    connection_send(connection, CONTROL_REPLY, text_bytes(&body), NULL);
}

/* Gives how many processes must be told. The guard's end of a new proxy's link goes in `link`. */
static int adopt_policy(struct keeper *keeper, struct bytes layer, int *link)
{
    SCOPED_TEXT(encoded);
    text_append(&encoded, layer);
    if (keeper->narrowing.length)
        text_append(&encoded, text_bytes(&keeper->narrowing));
    OWNED(policy) policy = policy_decode(text_bytes(&encoded));
    if (!policy || encoded.failed || encoded.length > POLICY_BYTES_MAX)
        return fail("the policy is too large, or too new for the sandbox's release");
    if (intercepts(policy) && keeper->roots < 0)
        return fail("the guest trusts no authority of the sandbox's, so nothing can be "
                    "intercepted; start it with \"inspect\": [] in its egress policy");
    TRY(secrets_check(policy, &keeper->config));
    if (!keeper->proxy && policy_has(policy, RULES_ALLOW) &&
        (make_link(link, &keeper->proxy_link) < 0 || start_proxy(keeper) < 0)) {
        keeper->proxy = 0;
        close_fd(&keeper->questions);
        return -1;
    }
    policy_free(keeper->policy);
    keeper->policy = MOVE(policy);
    text_free(&keeper->encoded);
    keeper->encoded = encoded;
    encoded = (struct text){0};
    return keeper->proxy ? 2 : 1;
}

static void choose_resolvers(struct keeper *keeper)
{
    if (!keeper->has_hosts_resolvers)
        resolvers_read(&keeper->config, &keeper->resolvers);
}

/* A failure ends the keeper, and with it the sandbox. */
static int serve_command(struct keeper *keeper)
{
    SCOPED_FD connection = accept4(keeper->listener, NULL, NULL, SOCK_CLOEXEC);
    SCOPED_MESSAGE(request);
    if (connection < 0 || control_receive(connection, &request, POLICY_BYTES_MAX, 0) < 0)
        return 0;
    if (request.header.type == KEEPER_STARTING) {
        choose_resolvers(keeper);
        reply(connection, 0);
        return 0;
    }
    if (request.header.type == KEEPER_CHECK_FILE) {
        char path[PATH_MAX];
        span_copy_string(SPAN_OF(path), control_body(&request).rest);
        reply(connection, host_file_check(&keeper->config, "the policy", path));
        return 0;
    }
    SCOPED_FD link = -1;
    int count = request.header.type == KEEPER_SET
                    ? adopt_policy(keeper, control_body(&request).rest, &link)
                    : fail("the sandbox's release does not know that request");
    reply(connection, count);
    if (count > 1)
        TRY(send_order(keeper, keeper->proxy_orders, connection, -1));
    return count > 0 ? send_order(keeper, keeper->guard_orders, connection, link) : 0;
}

static bool is_credential(const struct policy *policy, const char *path)
{
    for (size_t index = 0; index < policy->layer_count; index++) {
        LIST_FOR_EACH (struct rule, rule, &policy->layers[index].lists[RULES_CREDENTIALS], link) {
            if (strcmp(rule->words.file, path) == 0)
                return true;
        }
    }
    return false;
}

static int answer_proxy(const struct keeper *keeper)
{
    SCOPED_ENVELOPE(question);
    TRY(envelope_receive(keeper->questions, &question, 0));
    SCOPED_TEXT(secret);
    if (question.head.kind == ENVELOPE_SECRET && is_credential(keeper->policy, question.body))
        secret_read(question.body, &secret);
    failure_forget();
    bool wants_resolvers = question.head.kind == ENVELOPE_RESOLVERS;
    return envelope_send(keeper->questions, &question.head,
                         text_bytes(wants_resolvers ? &keeper->resolvers : &secret), NULL, 0);
}

static bool log_record(struct keeper *keeper)
{
    struct audit_record record;
    if (recv(keeper->records[0], &record, sizeof(record), 0) != sizeof(record))
        return false;
    audit_log_write(&keeper->log, &record);
    return true;
}

static void serve(struct keeper *keeper)
{
    enum { GUARD, QUESTIONS, RECORDS, LISTENER };
    for (;;) {
        struct pollfd polls[] = {[GUARD] = {keeper->guard_orders, POLLIN, 0},
                                 [QUESTIONS] = {keeper->questions, POLLIN, 0},
                                 [RECORDS] = {keeper->records[0], POLLIN, 0},
                                 [LISTENER] = {keeper->listener, POLLIN, 0}};
        if (poll(polls, ARRAY_LENGTH(polls), keeper->log.dropped ? FLUSH_MILLISECONDS : -1) == 0)
            audit_log_flush(&keeper->log);
        if (polls[RECORDS].revents)
            log_record(keeper);
        if (polls[GUARD].revents || (polls[QUESTIONS].revents && answer_proxy(keeper) < 0) ||
            (polls[LISTENER].revents && serve_command(keeper) < 0))
            return;
    }
}

static int set_up(struct keeper *keeper, int report)
{
    prctl(PR_SET_NAME, "runsc-c-keeper");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    jail_reset_signals();
    int kept[] = {report,
                  keeper->log.fd,
                  keeper->executable,
                  keeper->roots,
                  keeper->trusted,
                  keeper->listener,
                  keeper->records[0],
                  keeper->records[1],
                  keeper->proxy_link,
                  keeper->guard_orders};
    if (jail_keep_descriptors(kept, ARRAY_LENGTH(kept)) < 0 ||
        open("/dev/null", O_RDWR) != STDIN_FILENO || dup(STDIN_FILENO) != STDOUT_FILENO ||
        dup(STDIN_FILENO) != STDERR_FILENO || chdir("/") < 0)
        return fail_errno("cannot set up the policy's keeper");
    TRY(secrets_check(keeper->policy, &keeper->config));
    choose_resolvers(keeper);
    if (keeper->proxy_link < 0)
        return 0;
    TRY(start_proxy(keeper));
    return send_order(keeper, keeper->proxy_orders, -1, -1);
}

static _Noreturn void become_keeper(struct keeper *keeper, int report)
{
    int result = set_up(keeper, report);
    reply(report, result);
    close(report);
    if (result == 0)
        serve(keeper);
    int *links[] = {&keeper->guard_orders, &keeper->proxy_orders, &keeper->questions,
                    &keeper->records[1]};
    for (size_t index = 0; index < ARRAY_LENGTH(links); index++)
        close_fd(links[index]);
    while (log_record(keeper)) {
    }
    audit_log_end(&keeper->log);
    while (wait(NULL) > 0) {
    }
    _exit(EXIT_SUCCESS);
}

int keeper_start(struct keeper *keeper)
{
    if (!keeper->is_needed)
        return 0;
    TRY(make_link(&keeper->guard_orders, &keeper->guard.orders));
    if (keeper->log.fd >= 0)
        TRY(make_link(&keeper->records[0], &keeper->records[1]));
    if (policy_has(keeper->policy, RULES_ALLOW))
        TRY(make_link(&keeper->proxy_link, &keeper->guard.proxy));
    keeper->guard.policy = text_bytes(&keeper->encoded);
    keeper->guard.audit = keeper->records[1];
    int ends[2];
    TRY(connection_pair(ends));
    SCOPED_FD report = ends[0];
    keeper->pid = fork();
    if (keeper->pid == 0)
        become_keeper(keeper, ends[1]);
    if (keeper->pid < 0)
        return fail_errno("cannot start the policy's keeper");
    close(ends[1]);
    close_fd(&keeper->guard_orders);
    close_fd(&keeper->proxy_link);
    SCOPED_MESSAGE(message);
    struct reader result;
    return connection_await(report, &message, &result);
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

static int ask(int connection, int type, struct bytes body)
{
    int sent = connection < 0 ? connection : connection_send(connection, type, body, NULL);
    if (sent < 0)
        return fail_with(-sent, "cannot reach the policy's keeper");
    SCOPED_MESSAGE(message);
    struct reader result;
    TRY(connection_await(connection, &message, &result));
    for (uint32_t count = read_u32(&result); count > 0; count--) {
        if (read(connection, &(char){0}, 1) != 1)
            return fail("the sandbox did not confirm its new policy");
    }
    return 0;
}

int keeper_tell_starting(const struct container *container)
{
    SCOPED_FD connection = socket_connect(container->directory, POLICY_SOCKET);
    return connection == -ENOENT ? 0 : ask(connection, KEEPER_STARTING, (struct bytes){0});
}

int keeper_set_policy(const struct container *container, const char *path, struct bytes layer)
{
    char absolute[PATH_MAX];
    TRY(path_make_absolute(SPAN_OF(absolute), path));
    SCOPED_FD checking = socket_connect(container->directory, POLICY_SOCKET);
    if (checking == -ENOENT)
        return fail("container %s has no network, or no policy to replace; to begin with an open "
                    "network, start it with the policy {}",
                    container->id);
    TRY(ask(checking, KEEPER_CHECK_FILE, bytes_of_string(absolute)));
    SCOPED_FD connection = socket_connect(container->directory, POLICY_SOCKET);
    return ask(connection, KEEPER_SET, layer);
}
