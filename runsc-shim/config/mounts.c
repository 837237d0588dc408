/* An entry of config.json's "mounts". */
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runsc-shim/config/config.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"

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
    {"iversion", 0, 0},
    {"lazytime", 0, 0},
    {"loud", 0, 0},
    {"noatime", MS_NOATIME, ACCESS_TIMES},
    {"nodev", MS_NODEV, 0},
    {"nodiratime", MS_NODIRATIME, 0},
    {"noexec", MS_NOEXEC, 0},
    {"noiversion", 0, 0},
    {"nolazytime", 0, 0},
    {"nomand", 0, 0},
    {"norelatime", 0, MS_RELATIME},
    {"nostrictatime", 0, MS_STRICTATIME},
    {"nosuid", MS_NOSUID, 0},
    {"notmpcopyup", 0, 0},
    {"private", 0, 0},
    {"ratime", 0, MS_NOATIME},
    {"rbind", MS_BIND | MS_REC, 0},
    {"rdev", 0, MS_NODEV},
    {"rdiratime", 0, MS_NODIRATIME},
    {"relatime", MS_RELATIME, ACCESS_TIMES},
    {"rexec", 0, MS_NOEXEC},
    {"ridmap", 0, 0},
    {"rnoatime", MS_NOATIME, ACCESS_TIMES},
    {"rnodev", MS_NODEV, 0},
    {"rnodiratime", MS_NODIRATIME, 0},
    {"rnoexec", MS_NOEXEC, 0},
    {"rnorelatime", 0, MS_RELATIME},
    {"rnostrictatime", 0, MS_STRICTATIME},
    {"rnosuid", MS_NOSUID, 0},
    {"ro", MS_RDONLY, 0},
    {"rprivate", 0, 0},
    {"rrelatime", MS_RELATIME, ACCESS_TIMES},
    {"rro", MS_RDONLY, 0},
    {"rrw", 0, MS_RDONLY},
    {"rshared", 0, 0},
    {"rslave", 0, 0},
    {"rstrictatime", MS_STRICTATIME, ACCESS_TIMES},
    {"rsuid", 0, MS_NOSUID},
    {"rsymfollow", 0, 0},
    {"runbindable", 0, 0},
    {"rw", 0, MS_RDONLY},
    {"shared", 0, 0},
    {"silent", 0, 0},
    {"slave", 0, 0},
    {"strictatime", MS_STRICTATIME, ACCESS_TIMES},
    {"suid", 0, MS_NOSUID},
    {"symfollow", 0, 0},
    {"tmpcopyup", 0, 0},
    {"unbindable", 0, 0},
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

/* SELinux's options, and those of a filesystem, which Linux ignores on a bind mount. */
static bool has_no_effect(const struct mount_config *mount, const char *option)
{
    static const char *const labels[] = {"context",  "defcontext", "fscontext", "rootcontext",
                                         "seclabel", "z",          "Z"};
    struct bytes name = bytes_make(option, strcspn(option, "="));
    for (size_t index = 0; index < ARRAY_LENGTH(labels); index++) {
        if (bytes_equal_string(name, labels[index]))
            return true;
    }
    return mount->flags & MS_BIND && option[name.length];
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
    if (!has_no_effect(mount, name))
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

static bool has_option(struct json object, const char *name)
{
    JSON_FOR_EACH (option, json_member(object, "options")) {
        if (strcmp(json_string(option, ""), name) == 0)
            return true;
    }
    return false;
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
    struct statvfs host = {0};
    if (statvfs(mount->source.data, &host) < 0 && access(mount->source.data, F_OK) < 0)
        return fail_errno("cannot bind %s to %s", mount->source.data, mount->destination);
    /* The host enforces its own ro and noexec, but only the Sentry acts on a set-ID bit. */
    if ((host.f_flag & ST_NOSUID) && !has_option(object, "suid") && !has_option(object, "rsuid"))
        mount->flags |= MS_NOSUID;
    return 0;
}

/* As with runc, a tmpfs takes the mode of a folder of the image that it covers. */
static void inherit_mode(struct mount_config *mount, const char *rootfs)
{
    if (mount->options.length && strstr(mount->options.data, "mode="))
        return;
    SCOPED_FD root = open(rootfs, O_PATH | O_CLOEXEC);
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    SCOPED_FD folder = (int)syscall(SYS_openat2, root, mount->destination, &how, sizeof(how));
    struct stat status;
    if (folder >= 0 && fstat(folder, &status) == 0)
        text_printf(&mount->options, "%smode=%o", mount->options.length ? "," : "",
                    status.st_mode & ALLPERMS);
}

void mount_config_parse(struct mount_config *mount, struct json object, const struct config *config)
{
    struct json destination = json_required(object, "destination");
    mount->destination = json_string(destination, "");
    if (!mount->destination[strspn(mount->destination, "/")])
        json_fail(destination, "must be a path below the root");
    if (has_option(object, "bind") || has_option(object, "rbind") ||
        strcmp(json_string(json_member(object, "type"), ""), "bind") == 0)
        mount->flags = MS_BIND;
    const char *source = json_string(json_member(object, "source"), "");
    if (!(mount->flags & MS_BIND) && source[0] && !strchr(source, ','))
        text_printf(&mount->options, "source=%s", source);
    JSON_FOR_EACH (option, json_member(object, "options"))
        parse_option(mount, json_string(option, ""));
    mount->maps_ids_below = has_option(object, "ridmap");
    bool maps_ids =
        mount->maps_ids_below || has_option(object, "idmap") || id_maps_are_given(object);
    if (maps_ids)
        mount->id_maps = object;
    if (mount->options.failed)
        fail("out of memory");

    struct json type =
        mount->flags & MS_BIND ? json_member(object, "type") : json_required(object, "type");
    if (parse_filesystem(mount, type) == 0 && mount->filesystem == CONTROL_BIND)
        parse_bind(mount, object, config->bundle);
    else if (maps_ids)
        json_fail(object, "maps ids, which only a bind mount can");
    if (mount->filesystem == CONTROL_TMPFS) {
        mount->copies_up = has_option(object, "tmpcopyup");
        inherit_mode(mount, config->rootfs);
    }
}
