#include "runsc-shim/policy/guest_files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "platform/base/heap.h"
#include "runsc-shim/connection.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/policy/guest_path.h"

#define CERTIFICATE_START "-----BEGIN CERTIFICATE-----"
#define GUEST_TRUST_PATH "/dev/runsc-c/ca-certificates.crt"

enum { FILE_BYTES_MAX = 4 * 1024 * 1024 };

static const char *const variables[] = {
    "SSL_CERT_FILE=" GUEST_TRUST_PATH,      "CURL_CA_BUNDLE=" GUEST_TRUST_PATH,
    "GIT_SSL_CAINFO=" GUEST_TRUST_PATH,     "PIP_CERT=" GUEST_TRUST_PATH,
    "REQUESTS_CA_BUNDLE=" GUEST_TRUST_PATH, "NODE_EXTRA_CA_CERTS=" GUEST_TRUST_PATH,
    "npm_config_cafile=" GUEST_TRUST_PATH};

static const char *const bundles[] = {"/etc/ssl/certs/ca-certificates.crt",
                                      "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"};

const char *trust_host_roots(void)
{
    for (size_t index = 0; index < ARRAY_LENGTH(bundles); index++) {
        if (access(bundles[index], R_OK) == 0)
            return bundles[index];
    }
    return bundles[0];
}

static bool is_trust_variable(const char *entry)
{
    for (size_t index = 0; index < ARRAY_LENGTH(variables); index++) {
        if (strncmp(entry, variables[index], strcspn(variables[index], "=") + 1) == 0)
            return true;
    }
    return false;
}

static const char **with_variables(const char *const *environment)
{
    size_t count = strings_count(environment);
    const char **changed = must_allocate(count + ARRAY_LENGTH(variables) + 1, sizeof(*changed));
    for (count = 0; *environment; environment++) {
        if (!is_trust_variable(*environment))
            changed[count++] = *environment;
    }
    for (size_t index = 0; index < ARRAY_LENGTH(variables); index++)
        changed[count++] = variables[index];
    return changed;
}

void trust_set_environment(struct process_config *process, const struct container *container)
{
    if (!container_has_entry(container, TRUST_FILE))
        return;
    AUTO_FREE const char **old = process->environment;
    process->environment = with_variables(old);
}

/* Only certificates are copied, as the guest may have no right to the rest of a file. */
static bool add_certificates(const struct config *config, const char *path, struct text *trusted)
{
    static const char last[] = "-----END CERTIFICATE-----";
    SCOPED_TEXT(content);
    struct guest_path place = guest_path_find(config, path);
    if (!guest_path_read(&place, &content))
        return false;
    const char *end = content.data;
    for (const char *start;
         (start = strstr(end, CERTIFICATE_START)) && (end = strstr(start, last));)
        text_printf(trusted, "%.*s%s\n", (int)(end - start), start, last);
    return true;
}

void trust_gather(const struct config *config, const char *roots, struct text *trusted)
{
    bool found = false;
    for (size_t index = 0; index < ARRAY_LENGTH(bundles) && !found; index++)
        found = add_certificates(config, bundles[index], trusted);
    if (!found && read_whole_file(AT_FDCWD, roots, FILE_BYTES_MAX, trusted) == 0)
        text_printf(trusted, "\n");
    for (const char **entry = config->process.environment; *entry; entry++) {
        if (is_trust_variable(*entry))
            add_certificates(config, &strchr(*entry, '=')[1], trusted);
    }
}

int trust_prepare(struct config *config, const struct container *container, const char *roots)
{
    SCOPED_TEXT(trusted);
    trust_gather(config, roots, &trusted);
    SCOPED_FD file =
        openat(container->directory, TRUST_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0444);
    char root[PATH_MAX];
    if (file < 0 || fchmod(file, 0444) < 0 || write_all(file, text_bytes(&trusted)) < 0 ||
        !realpath(container->root, root))
        return fail_errno("cannot write the sandbox's certificates");
    struct mount_config *mounts = must_allocate(config->mount_count + 1, sizeof(*mounts));
    for (size_t index = 0; index < config->mount_count; index++)
        mounts[index] = config->mounts[index];
    struct mount_config *added = &mounts[config->mount_count++];
    *added = (struct mount_config){
        .filesystem = CONTROL_BIND, .destination = GUEST_TRUST_PATH, .flags = MS_BIND | MS_RDONLY};
    text_printf(&added->source, "%s/%s/%s", root, container->id, TRUST_FILE);
    config->mounts = mounts;
    config->process.environment = with_variables(config->process.environment);
    return added->source.failed ? fail("out of memory") : take_fd(&file);
}

/* Processes that are running lack the variables, so the usual bundles are covered too. */
int trust_install(const struct container *container, const char *trusted)
{
    SCOPED_TEXT(body);
    control_add_string(&body, trusted);
    control_add_u32(&body, 1 + ARRAY_LENGTH(bundles));
    control_add_string(&body, GUEST_TRUST_PATH);
    for (size_t index = 0; index < ARRAY_LENGTH(bundles); index++)
        control_add_string(&body, bundles[index]);
    SCOPED_FD connection = TRY(container_connect(container));
    TRY(connection_request(connection, CONTROL_COVER, &body, NULL));
    return replace_file(container->directory, TRUST_FILE, trusted);
}

/* Appends the last certificate of the container's file. Gives whether it has one. */
static bool add_authority(const struct container *container, struct text *trusted)
{
    SCOPED_TEXT(file);
    const char *last = NULL;
    if (read_whole_file(container->directory, TRUST_FILE, SIZE_MAX / 2, &file) < 0 || !file.length)
        return false;
    for (const char *next = file.data; (next = strstr(next, CERTIFICATE_START)); next = &next[1])
        last = next;
    text_printf(trusted, "%s", last ?: "");
    return last;
}

int trust_inherit(struct config *config, const struct container *member,
                  const struct container *peer)
{
    SCOPED_TEXT(authority);
    if (!add_authority(peer, &authority))
        return 0;
    SCOPED_FD file = TRY(trust_prepare(config, member, trust_host_roots()));
    int result = authority.failed ? -ENOMEM : write_all(file, text_bytes(&authority));
    return result < 0 ? fail_with(-result, "cannot write the sandbox's certificates") : 0;
}

int trust_pass_on(const struct container *peer, const struct container *member)
{
    SCOPED_TEXT(authority);
    if (container_has_entry(member, TRUST_FILE) || !add_authority(peer, &authority))
        return 0;
    SCOPED_CONFIG(config);
    TRY(config_load(&config, member->bundle));
    SCOPED_TEXT(trusted);
    trust_gather(&config, trust_host_roots(), &trusted);
    text_append(&trusted, text_bytes(&authority));
    return trusted.failed ? fail("out of memory") : trust_install(member, trusted.data);
}
