#include "runsc-shim/config/config.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "platform/base/heap.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"

enum { MOUNTS_MAX = 4096 };

void refuse_members(struct json object, const char *const *names)
{
    for (; *names; names++) {
        struct json member = json_member(object, *names);
        if (json_is_set(member))
            json_fail(member, "is not supported, and the container will not run without it");
    }
}

static int parse_root(struct config *config, struct json object)
{
    config->read_only = json_boolean(json_member(object, "readonly"), false);
    struct json path = json_required(object, "path");
    if (!json_string(path, "")[0])
        return json_fail(path, "is empty");
    char joined[PATH_MAX];
    TRY(join_path(SPAN_OF(joined), config->bundle, json_string(path, "")));
    struct stat status;
    if (!realpath(joined, config->rootfs) || stat(config->rootfs, &status) < 0)
        return fail_errno("cannot use the rootfs %s", joined);
    return S_ISDIR(status.st_mode) ? 0 : fail_with(ENOTDIR, "cannot use the rootfs %s", joined);
}

static const char *parse_name(struct json value)
{
    const char *name = json_string(value, "");
    if (strlen(name) > HOST_NAME_MAX)
        json_fail(value, "is longer than %d bytes", HOST_NAME_MAX);
    return name;
}

static bool mounts_dev(struct json array)
{
    JSON_FOR_EACH (mount, array) {
        const char *destination = json_string(json_member(mount, "destination"), "");
        if (strcmp(destination, "/dev") == 0 || strcmp(destination, "/dev/") == 0)
            return true;
    }
    return false;
}

/* The standard devices exist only in the Sentry, so they need a filesystem of its own. */
static void add_default_dev(struct config *config)
{
    struct mount_config *mount = &config->mounts[config->mount_count++];
    *mount = (struct mount_config){.filesystem = CONTROL_TMPFS, .destination = "/dev"};
    text_printf(&mount->options, "mode=755");
}

/* podman adds the host's hierarchy for systemd there. The guest's cgroup has no folders. */
static bool is_below_cgroup(const struct config *config, struct json object)
{
    const char *path = json_string(json_member(object, "destination"), "");
    for (size_t index = 0; index < config->mount_count; index++) {
        const struct mount_config *mount = &config->mounts[index];
        size_t length = mount->filesystem == CONTROL_CGROUP ? strlen(mount->destination) : 0;
        if (length && strncmp(path, mount->destination, length) == 0 && path[length] == '/' &&
            path[length + 1])
            return true;
    }
    return false;
}

static void parse_mounts(struct config *config, struct json array)
{
    if (json_length(array) > MOUNTS_MAX) {
        json_fail(array, "has more than %d entries", MOUNTS_MAX);
        return;
    }
    config->mounts = must_allocate(json_length(array) + 1, sizeof(*config->mounts));
    if (!mounts_dev(array))
        add_default_dev(config);
    JSON_FOR_EACH (mount, array) {
        if (!is_below_cgroup(config, mount))
            mount_config_parse(&config->mounts[config->mount_count++], mount, config);
    }
}

static int namespace_flag(const char *type)
{
    static const struct {
        const char *type;
        int flag;
    } kinds[] = {{"pid", CLONE_NEWPID},       {"network", CLONE_NEWNET}, {"mount", CLONE_NEWNS},
                 {"ipc", CLONE_NEWIPC},       {"uts", CLONE_NEWUTS},     {"user", CLONE_NEWUSER},
                 {"cgroup", CLONE_NEWCGROUP}, {"time", CLONE_NEWTIME}};
    for (size_t index = 0; index < ARRAY_LENGTH(kinds); index++) {
        if (strcmp(kinds[index].type, type) == 0)
            return kinds[index].flag;
    }
    return 0;
}

/* Gives whether that kind can be joined. A guest sees only its own cgroup in any namespace. */
static bool note_path(struct config *config, int flag, const char *path)
{
    const char **place = flag == CLONE_NEWNET   ? &config->network_path
                         : flag == CLONE_NEWPID ? &config->joined.pid
                         : flag == CLONE_NEWIPC ? &config->joined.ipc
                         : flag == CLONE_NEWUTS ? &config->joined.uts
                                                : NULL;
    if (place)
        *place = path;
    return place || flag == CLONE_NEWCGROUP;
}

/* The guest is always apart from the host in every one of them. */
static void parse_namespaces(struct config *config, struct json array)
{
    int seen = 0;
    JSON_FOR_EACH (object, array) {
        struct json type = json_required(object, "type");
        struct json path = json_member(object, "path");
        const char *name = json_string(type, "");
        int flag = namespace_flag(name);
        if (!flag)
            json_fail(type, "is \"%s\", which is no kind of namespace", name);
        else if (seen & flag)
            json_fail(object, "is a second %s namespace", name);
        else if (flag == CLONE_NEWUSER)
            config->users = (struct user_namespace){
                .is_wanted = true, .path = json_is_set(path) ? json_string(path, NULL) : NULL};
        else if (!json_string(path, "")[0])
            config->new_namespaces |= flag & (CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS);
        else if (!note_path(config, flag, json_string(path, "")))
            json_fail(path, "is not supported: a sandbox cannot join another %s namespace", name);
        seen |= flag;
    }
    if (!(seen & CLONE_NEWPID))
        fail("linux.namespaces lacks \"pid\", as with --pid=host: a sandbox cannot share the "
             "host's processes");
    static char host_name[HOST_NAME_MAX + 1];
    if (!(seen & CLONE_NEWUTS) && !config->host_name[0] &&
        gethostname(host_name, HOST_NAME_MAX) == 0)
        config->host_name = host_name;
}

static const char **parse_paths(struct json array)
{
    JSON_FOR_EACH (path, array) {
        if (json_string(path, "")[0] != '/')
            json_fail(path, "must be an absolute path");
    }
    return json_strings(array);
}

static struct json parse_string_map(struct json object)
{
    JSON_FOR_EACH_MEMBER (member, object)
        json_string(member, "");
    return object;
}

static void parse_personality(struct json object)
{
    static const char *const unenforced[] = {"flags", NULL};
    refuse_members(object, unenforced);
    struct json domain = json_member(object, "domain");
    if (strcmp(json_string(domain, "LINUX"), "LINUX") != 0)
        json_fail(domain, "is \"%s\", but the sandbox runs only 64-bit programs",
                  json_string(domain, ""));
}

static void parse_linux(struct config *config, struct json object)
{
    static const char *const unenforced[] = {"timeOffsets", "netDevices", "intelRdt",
                                             "memoryPolicy", NULL};
    refuse_members(object, unenforced);
    parse_namespaces(config, json_member(object, "namespaces"));
    user_namespace_parse(&config->users, object, config->process.user, config->process.group);
    resources_parse(&config->resources, json_member(object, "resources"));
    devices_parse(&config->devices, object);
    parse_personality(json_member(object, "personality"));
    json_string(json_member(object, "mountLabel"), ""); /* the Sentry's files have no labels */
    config->cgroup_path = json_string(json_member(object, "cgroupsPath"), "");
    config->seccomp = json_member(object, "seccomp");
    config->masked_paths = parse_paths(json_member(object, "maskedPaths"));
    config->read_only_paths = parse_paths(json_member(object, "readonlyPaths"));
    config->sysctls = parse_string_map(json_member(object, "sysctl"));
}

int config_load(struct config *config, const char *bundle)
{
    if (!realpath(bundle, config->bundle))
        return fail_errno("cannot use the bundle %s", bundle);
    char path[PATH_MAX];
    TRY(join_path(SPAN_OF(path), config->bundle, "config.json"));
    TRY(json_file_load(&config->file, AT_FDCWD, path, path));
    return config_parse(config);
}

int config_parse(struct config *config)
{
    static const char *const unenforced[] = {"windows", "solaris", "vm", "zos", "freebsd", NULL};
    struct json root = json_root(&config->file);
    struct json version = json_member(root, "ociVersion");
    if (strncmp(json_string(version, "1."), "1.", 2) != 0)
        json_fail(version, "is \"%s\", but only version 1 is known", json_string(version, ""));
    refuse_members(root, unenforced);
    process_config_parse(&config->process, json_required(root, "process"));
    config->host_name = parse_name(json_member(root, "hostname"));
    config->domain_name = parse_name(json_member(root, "domainname"));
    config->annotations = parse_string_map(json_member(root, "annotations"));
    config->hooks = json_member(root, "hooks");
    parse_linux(config, json_member(root, "linux"));
    parse_root(config, json_required(root, "root"));
    parse_mounts(config, json_member(root, "mounts"));
    return failure_status();
}

void config_free(struct config *config)
{
    for (size_t index = 0; index < config->mount_count; index++) {
        text_free(&config->mounts[index].source);
        text_free(&config->mounts[index].options);
    }
    heap_free(config->mounts);
    text_free(&config->devices);
    heap_free(config->masked_paths);
    heap_free(config->read_only_paths);
    heap_free(config->shown_paths);
    heap_free(config->pinned_paths);
    process_config_free(&config->process);
    json_file_free(&config->file);
}
