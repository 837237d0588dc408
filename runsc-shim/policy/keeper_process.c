#include "runsc-shim/policy/keeper_process.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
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

enum { FLUSH_MILLISECONDS = 1000, LINK_BYTES = 4 * 1024 * 1024 };

int keeper_make_link(int *one, int *other)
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

const char *keeper_roots_path(const struct keeper *keeper)
{
    return keeper->ca_bundle[0] ? keeper->ca_bundle : trust_host_roots();
}

int keeper_open_roots(struct keeper *keeper)
{
    const char *path = keeper_roots_path(keeper);
    if (keeper->roots < 0)
        keeper->roots = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (keeper->roots < 0)
        return fail_errno("cannot read %s, by which servers are verified (--ca-bundle)", path);
    return 0;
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

static _Noreturn void become_proxy(const struct keeper *keeper, int orders, int questions)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    int secret = memfd_create("secret", MFD_CLOEXEC);
    if (write_all(secret, BYTES_OF(keeper->grant.secret)) < 0)
        _exit(EXIT_FAILURE);
    int given[] = {keeper->proxy_link, orders,        questions,
                   keeper->records[1], keeper->roots, secret};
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
    keeper_open_roots(keeper); /* for a later policy, if this one intercepts nothing */
    failure_forget();
    SCOPED_FD orders = -1;
    SCOPED_FD questions = -1;
    TRY(keeper_make_link(&keeper->proxy_orders, &orders));
    TRY(keeper_make_link(&keeper->questions, &questions));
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
    text_append(&keeper->authority, envelope_body(&report));
    int result = keeper->trusted < 0 ? 0 : write_all(keeper->trusted, envelope_body(&report));
    close_fd(&keeper->trusted);
    return result < 0 ? fail_with(-result, "cannot write the sandbox's certificates") : 0;
}

/* For a keeper that began without one. */
static int ensure_proxy(struct keeper *keeper)
{
    if (keeper->proxy || (keeper_make_link(&keeper->guard_link, &keeper->proxy_link) == 0 &&
                          start_proxy(keeper) == 0))
        return 0;
    keeper->proxy = 0;
    int *links[] = {&keeper->guard_link, &keeper->proxy_link, &keeper->proxy_orders,
                    &keeper->questions};
    for (size_t index = 0; index < ARRAY_LENGTH(links); index++)
        close_fd(links[index]);
    return -1;
}

static int ensure_authority(struct keeper *keeper)
{
    TRY(keeper_open_roots(keeper));
    TRY(ensure_proxy(keeper));
    if (!keeper->authority.length)
        return fail("%s was missing when the proxy started, so nothing can be intercepted",
                    keeper_roots_path(keeper));
    return 0;
}

static int send_order(enum envelope_kind kind, const struct text *content, int orders,
                      int confirmer, int link)
{
    SCOPED_FD file = memfd_create("policy", MFD_CLOEXEC);
    struct envelope_head head = {.kind = kind, .token = content->length};
    if (file < 0 || write_all(file, text_bytes(content)) < 0 ||
        envelope_send(orders, &head, (struct bytes){0}, (int[]){file, confirmer, link}, 0) < 0)
        return fail("cannot hand the policy over");
    return 0;
}

void keeper_reply(int connection, int result, struct bytes more)
{
    SCOPED_TEXT(body);
    control_add_u32(&body, result < 0 ? EINVAL : 0);
    if (result < 0)
        control_add_string(&body, failure_text());
    else
        control_add_u32(&body, result);
    text_append(&body, more);
    failure_forget();
    connection_send(connection, CONTROL_REPLY, text_bytes(&body), NULL);
}

/* Gives how many processes must be told. */
static int adopt_policy(struct keeper *keeper, struct bytes layer)
{
    SCOPED_TEXT(encoded);
    text_append(&encoded, layer);
    if (keeper->narrowing.length)
        text_append(&encoded, text_bytes(&keeper->narrowing));
    OWNED(policy) policy = policy_decode(text_bytes(&encoded));
    if (!policy || encoded.failed || encoded.length > POLICY_BYTES_MAX)
        return fail("the policy is too large, or too new for the sandbox's release");
    TRY(secrets_check(policy, &keeper->config));
    if (policy_has(policy, RULES_ALLOW))
        TRY(policy_intercepts(policy) ? ensure_authority(keeper) : ensure_proxy(keeper));
    policy_free(keeper->policy);
    keeper->policy = MOVE(policy);
    text_free(&keeper->encoded);
    keeper->encoded = encoded;
    encoded = (struct text){0};
    return keeper->proxy ? 2 : 1;
}

static struct bytes resolvers_in_use(const struct keeper *keeper)
{
    return bytes_of_string(keeper->hosts_resolvers ?: keeper->resolvers.text);
}

/* Another resolver's word on where a name leads counts for nothing. Gives as adopt_policy does. */
static int review_saved_names(struct keeper *keeper)
{
    if (!keeper->proxy ||
        !bytes_equal_string(resolvers_in_use(keeper), keeper->grant.resolvers.text))
        text_free(&keeper->saved_names);
    return keeper->saved_names.length ? 2 : 0;
}

/* Gives how many processes must be given an order. */
static int answer_command(struct keeper *keeper, int type, struct bytes body, struct text *answer)
{
    char path[PATH_MAX];
    switch (type) {
    case KEEPER_STARTING:
        span_copy_string(SPAN_OF(keeper->resolvers.text), body);
        return review_saved_names(keeper);
    case KEEPER_CHECK_FILE:
        span_copy_string(SPAN_OF(path), body);
        return host_file_check(&keeper->config, "the policy", path);
    case KEEPER_TRUST:
        TRY(ensure_authority(keeper));
        trust_gather(&keeper->config, keeper_roots_path(keeper), answer);
        text_append(answer, text_bytes(&keeper->authority));
        return answer->failed ? fail("out of memory") : 0;
    case KEEPER_GET:
        text_append(answer, BYTES_OF(keeper->limits));
        text_append(answer, text_bytes(&keeper->encoded));
        return answer->failed ? fail("out of memory") : 0;
    case KEEPER_KEY:
        span_copy_string(SPAN_OF(keeper->grant.resolvers.text), resolvers_in_use(keeper));
        text_append(answer, BYTES_OF(keeper->grant));
        return answer->failed ? fail("out of memory") : keeper->proxy > 0;
    case KEEPER_SET:
        return adopt_policy(keeper, body);
    default:
        return fail("the sandbox's release does not know that request");
    }
}

static int ask_for_names(const struct keeper *keeper, const struct control_message *request,
                         int confirmer)
{
    if (request->descriptor_count != 1)
        return 0;
    return envelope_send(keeper->proxy_orders, &(struct envelope_head){.kind = ENVELOPE_SAVE_NAMES},
                         (struct bytes){0}, (int[]){request->descriptors[0], confirmer, -1}, 0);
}

static int hand_names_over(struct keeper *keeper, int confirmer)
{
    TRY(send_order(ENVELOPE_NAMES, &keeper->saved_names, keeper->proxy_orders, confirmer, -1));
    TRY(send_order(ENVELOPE_NAMES, &keeper->saved_names, keeper->guard_orders, confirmer, -1));
    text_free(&keeper->saved_names);
    return 0;
}

/* A failure ends the keeper, and with it the sandbox. */
static int serve_command(struct keeper *keeper)
{
    SCOPED_FD connection = accept4(keeper->listener, NULL, NULL, SOCK_CLOEXEC);
    SCOPED_MESSAGE(request);
    if (connection < 0 || control_receive(connection, &request, POLICY_BYTES_MAX, 0) < 0)
        return 0;
    SCOPED_TEXT(answer);
    int count = answer_command(keeper, request.header.type, control_body(&request).rest, &answer);
    keeper_reply(connection, count, text_bytes(&answer));
    if (count <= 0)
        return 0;
    if (request.header.type == KEEPER_KEY)
        return ask_for_names(keeper, &request, connection);
    if (request.header.type == KEEPER_STARTING)
        return hand_names_over(keeper, connection);
    SCOPED_FD link = take_fd(&keeper->guard_link);
    if (count > 1)
        TRY(send_order(ENVELOPE_POLICY, &keeper->encoded, keeper->proxy_orders, connection, -1));
    return send_order(ENVELOPE_POLICY, &keeper->encoded, keeper->guard_orders, connection, link);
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
                         wants_resolvers ? resolvers_in_use(keeper) : text_bytes(&secret), NULL, 0);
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
    TRY(authority_load(keeper->saved_key, &keeper->grant, &keeper->saved_names));
    int kept[] = {report,
                  keeper->log.fd,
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
    keeper->executable = open_proxy();
    if (keeper->proxy_link < 0)
        return 0;
    TRY(start_proxy(keeper));
    return send_order(ENVELOPE_POLICY, &keeper->encoded, keeper->proxy_orders, -1, -1);
}

void keeper_main(struct keeper *keeper, int report)
{
    int result = set_up(keeper, report);
    keeper_reply(report, result, (struct bytes){0});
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
