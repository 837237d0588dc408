/* The command's requests to the keeper. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "gofer/net/policy/resolved.h"
#include "runsc-shim/connection.h"
#include "runsc-shim/explain/summary.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/policy/guest_files.h"
#include "runsc-shim/policy/keeper.h"
#include "runsc-shim/policy/load.h"
#include "runsc-shim/policy/pod_policy.h"

/* Appends the result to `answer`, if that is not NULL. */
static int ask_with(const struct container *container, int type, struct bytes body,
                    const struct descriptors *descriptors, struct text *answer)
{
    SCOPED_FD connection = socket_connect(container->directory, POLICY_SOCKET);
    int sent = connection < 0 ? connection : connection_send(connection, type, body, descriptors);
    if (sent < 0)
        return fail_with(-sent, "cannot reach the policy's keeper");
    SCOPED_MESSAGE(message);
    struct reader result;
    TRY(connection_await(connection, &message, &result));
    for (uint32_t count = read_u32(&result); count > 0; count--) {
        if (read(connection, &(char){0}, 1) != 1)
            return fail("the sandbox did not confirm its %s",
                        type == KEEPER_SET ? "new policy" : "resolved names");
    }
    if (answer)
        text_append(answer, result.rest);
    return answer && answer->failed ? fail("out of memory") : 0;
}

static int ask(const struct container *container, int type, struct bytes body, struct text *answer)
{
    return ask_with(container, type, body, NULL, answer);
}

static int tell_resolvers(const struct container *container)
{
    return ask(container, KEEPER_STARTING, bytes_of_string(container->resolvers.chosen.text), NULL);
}

int keeper_tell_starting(struct container *container)
{
    resolvers_choose(&container->resolvers);
    return container_has_entry(container, POLICY_SOCKET) ? tell_resolvers(container) : 0;
}

static int ensure_trust(const struct container *container, struct bytes layer)
{
    OWNED(policy) policy = policy_decode(layer);
    if (!policy || !policy_intercepts(policy) || container_has_entry(container, TRUST_FILE))
        return 0;
    TRY(secrets_check(policy, NULL));
    SCOPED_TEXT(trusted);
    TRY(ask(container, KEEPER_TRUST, (struct bytes){0}, &trusted));
    return trust_install(container, trusted.data ?: "");
}

static int pass_trust_on(const struct container *member, const void *first)
{
    return trust_pass_on(first, member);
}

int keeper_set_policy(const struct container *container, const char *path, struct bytes layer)
{
    char absolute[PATH_MAX];
    TRY(path_make_absolute(SPAN_OF(absolute), path));
    if (container->is_member)
        return fail("container %s is in another's sandbox: set the policy of the pod's first "
                    "container, which holds for all",
                    container->id);
    TRY(pod_policy_check_members(container, absolute, layer));
    if (renameat(container->directory, IDLE_POLICY_SOCKET, container->directory, POLICY_SOCKET) <
            0 &&
        !container_has_entry(container, POLICY_SOCKET))
        return fail("container %s has no network of its own, or was started by an older runsc-c",
                    container->id);
    if (container->resolvers.inode)
        TRY(tell_resolvers(container));
    TRY(ask(container, KEEPER_CHECK_FILE, bytes_of_string(absolute), NULL));
    TRY(ensure_trust(container, layer));
    TRY(pod_visit_members(container, pass_trust_on, container));
    return ask(container, KEEPER_SET, layer, NULL);
}

int keeper_keep_record(const struct container *container, struct image_index *index)
{
    if (!container_has_entry(container, POLICY_SOCKET))
        return 0;
    SCOPED_FD file = memfd_create("names", MFD_CLOEXEC);
    if (file < 0)
        return fail_errno("cannot make a file for the resolved names");
    SCOPED_TEXT(answer);
    SCOPED_TEXT(names);
    TRY(ask_with(container, KEEPER_KEY, (struct bytes){0}, &(struct descriptors){{file}, 1},
                 &answer));
    int result = read_whole_file(AT_FDCWD, fd_path(file).text, RESOLVED_BYTES_MAX, &names);
    if (result < 0)
        return fail_with(-result, "cannot read the resolved names");
    if (!names.length && !container_has_entry(container, TRUST_FILE))
        return 0;
    SCOPED_CONFIG(config);
    summary_recall_files(container->summary, &config);
    TRY(authority_check_folder(&config));
    struct authority_grant grant = {0};
    span_copy(SPAN_OF(grant), text_bytes(&answer));
    return authority_keep(index, &grant, text_bytes(&names));
}

static int load_quota(const struct container *container, uint64_t *bytes)
{
    enum { DIGITS_MAX = 32, DECIMAL = 10 };
    SCOPED_TEXT(digits);
    int result = read_whole_file(container->directory, QUOTA_FILE, DIGITS_MAX, &digits);
    if (result < 0)
        return result == -ENOENT ? 0 : fail_with(-result, "cannot read the sandbox's disk quota");
    *bytes = strtoull(digits.data ?: "", NULL, DECIMAL);
    return 0;
}

int keeper_get_policy(const struct container *container, struct text *encoded,
                      struct run_limits *limits)
{
    if (!container_has_entry(container, POLICY_SOCKET))
        return load_quota(container, &limits->disk_write_bytes);
    SCOPED_TEXT(answer);
    TRY(ask(container, KEEPER_GET, (struct bytes){0}, &answer));
    struct reader reader = reader_make(text_bytes(&answer));
    read_into(&reader, SPAN_OF(*limits));
    text_append(encoded, reader.rest);
    return encoded->failed ? fail("out of memory") : 0;
}
