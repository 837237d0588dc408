/* An entry of config.json's "mounts". */
#include <errno.h>
#include <sys/mount.h>
#include <unistd.h>

#include "runsc-shim/config/config.h"
#include "runsc-shim/failure.h"

#define ACCESS_TIMES (MS_NOATIME | MS_RELATIME | MS_STRICTATIME)

/*
 * A mount's flags hold for everything below it, so the recursive forms mean the same as the plain
 * ones. No mount that the guest makes reaches the host, whatever the propagation.
 */
static const struct mount_option {
    const char *name;
    uint32_t set;
    uint32_t clear;
} mount_options[] = {
    {"async", 0, MS_SYNCHRONOUS},
    {"atime", 0, MS_NOATIME},
    {"bind", MS_BIND, 0},
    {"defaults", 0, 0},
    {"dev", 0, MS_NODEV},
    {"diratime", 0, MS_NODIRATIME},
    {"exec", 0, MS_NOEXEC},
    {"idmap", 0, 0},
    {"noatime", MS_NOATIME, ACCESS_TIMES},
    {"nodev", MS_NODEV, 0},
    {"nodiratime", MS_NODIRATIME, 0},
    {"noexec", MS_NOEXEC, 0},
    {"norelatime", 0, MS_RELATIME},
    {"nostrictatime", 0, MS_STRICTATIME},
    {"nosuid", MS_NOSUID, 0},
    {"private", 0, 0},
    {"rbind", MS_BIND | MS_REC, 0},
    {"relatime", MS_RELATIME, ACCESS_TIMES},
    {"ridmap", 0, 0},
    {"rnodev", MS_NODEV, 0},
    {"rnoexec", MS_NOEXEC, 0},
    {"rnosuid", MS_NOSUID, 0},
    {"ro", MS_RDONLY, 0},
    {"rprivate", 0, 0},
    {"rro", MS_RDONLY, 0},
    {"rrw", 0, MS_RDONLY},
    {"rshared", 0, 0},
    {"rslave", 0, 0},
    {"rw", 0, MS_RDONLY},
    {"shared", 0, 0},
    {"slave", 0, 0},
    {"strictatime", MS_STRICTATIME, ACCESS_TIMES},
    {"suid", 0, MS_NOSUID},
};

static const struct {
    const char *name;
    enum control_filesystem filesystem;
} filesystems[] = {
    {"bind", CONTROL_BIND},     {"tmpfs", CONTROL_TMPFS},    {"proc", CONTROL_PROC},
    {"sysfs", CONTROL_SYSFS},   {"devpts", CONTROL_DEVPTS},  {"mqueue", CONTROL_MQUEUE},
    {"cgroup", CONTROL_CGROUP}, {"cgroup2", CONTROL_CGROUP},
};

const char *mount_option_name(size_t index)
{
    return index < ARRAY_LENGTH(mount_options) ? mount_options[index].name : NULL;
}

/* What is not a flag goes to the filesystem, which refuses what it does not know. */
static void parse_option(struct mount_config *mount, const char *name)
{
    for (size_t index = 0; index < ARRAY_LENGTH(mount_options); index++) {
        const struct mount_option *option = &mount_options[index];
        if (strcmp(option->name, name) == 0) {
            mount->flags = (mount->flags & ~option->clear) | option->set;
            return;
        }
    }
    text_printf(&mount->options, "%s%s", mount->options.length ? "," : "", name);
}

static int parse_filesystem(struct mount_config *mount, struct json type)
{
    const char *name = mount->flags & MS_BIND ? "bind" : json_string(type, "");
    for (size_t index = 0; index < ARRAY_LENGTH(filesystems); index++) {
        if (strcmp(filesystems[index].name, name) == 0) {
            mount->filesystem = filesystems[index].filesystem;
            return 0;
        }
    }
    return json_fail(
        type, "is \"%s\", which is not supported; mount it on the host and bind it instead", name);
}

static int parse_bind(struct mount_config *mount, struct json object, const char *bundle)
{
    if (mount->options.length)
        return json_fail(json_member(object, "options"),
                         "has \"%s\", which is not supported on a bind mount", mount->options.data);
    const char *source = json_string(json_required(object, "source"), "");
    if (source[0] != '/')
        text_printf(&mount->source, "%s/", bundle);
    text_printf(&mount->source, "%s", source);
    if (mount->source.failed)
        return fail("out of memory");
    if (access(mount->source.data, F_OK) < 0)
        return fail_errno("cannot bind %s to %s", mount->source.data, mount->destination);
    return 0;
}

void mount_config_parse(struct mount_config *mount, struct json object, const char *bundle)
{
    struct json destination = json_required(object, "destination");
    mount->destination = json_string(destination, "");
    if (!mount->destination[strspn(mount->destination, "/")])
        json_fail(destination, "must be a path below the root");
    bool maps_ids = id_maps_are_given(object);
    JSON_FOR_EACH (option, json_member(object, "options")) {
        const char *name = json_string(option, "");
        parse_option(mount, name);
        mount->maps_ids_below |= strcmp(name, "ridmap") == 0;
        maps_ids |= mount->maps_ids_below || strcmp(name, "idmap") == 0;
    }
    if (maps_ids)
        mount->id_maps = object;
    if (mount->options.failed)
        fail("out of memory");

    struct json type =
        mount->flags & MS_BIND ? json_member(object, "type") : json_required(object, "type");
    if (parse_filesystem(mount, type) == 0 && mount->filesystem == CONTROL_BIND)
        parse_bind(mount, object, bundle);
    else if (maps_ids)
        json_fail(object, "maps ids, which only a bind mount can");
}
