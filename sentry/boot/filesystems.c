#include "sentry/boot/filesystems.h"

#include "sentry/fs/mqueue/mqueue.h"
#include "sentry/fs/proc/proc.h"
#include "sentry/fs/sys/sys.h"
#include "sentry/fs/tmpfs/tmpfs.h"
#include "sentry/fs/tty/devpts.h"
#include "sentry/net/files.h"
#include "sentry/net/settings.h"

enum { OPTION_BYTES = 128 };

struct mount_settings {
    struct tmpfs_options tmpfs;
    struct devpts_options devpts;
};

/* Gives whether `option` is NAME=DIGITS in that base. */
static bool parse_numeric(const char *option, const char *name, unsigned base, uint32_t *value)
{
    size_t length = strlen(name);
    if (strncmp(option, name, length) != 0 || option[length] != '=' || !option[length + 1])
        return false;
    uint32_t number = 0;
    for (const char *digit = &option[length + 1]; *digit; digit++) {
        if (*digit < '0' || *digit >= (int)('0' + base) ||
            __builtin_mul_overflow(number, base, &number) ||
            __builtin_add_overflow(number, *digit - '0', &number))
            return false;
    }
    *value = number;
    return true;
}

static int parse_devpts_option(struct devpts_options *options, const char *option)
{
    if (parse_numeric(option, "gid", 10, &options->group)) {
        options->has_group = true;
        return 0;
    }
    bool known = strcmp(option, "newinstance") == 0 ||
                 parse_numeric(option, "mode", 8, &options->mode) ||
                 parse_numeric(option, "ptmxmode", 8, &options->ptmx_mode);
    return known && (options->mode | options->ptmx_mode) <= 07777 ? 0 : -EINVAL;
}

static int parse_option(const struct container *container, enum control_filesystem kind,
                        const char *option, struct mount_settings *settings)
{
    switch (kind) {
    case CONTROL_TMPFS:
        return tmpfs_parse_option(&settings->tmpfs, option, container->budget.limit);
    case CONTROL_DEVPTS:
        return parse_devpts_option(&settings->devpts, option);
    case CONTROL_CGROUP:
        return 0; /* they choose among the host's controllers */
    default:
        return -EINVAL;
    }
}

int filesystem_create_kind(struct container *container, struct request *request,
                           enum control_filesystem kind, const char *options,
                           struct filesystem **filesystem)
{
    static const struct proc_network network = {network_table_entries, network_setting_entries};
    struct mount_settings settings = {tmpfs_default_options(container->budget.limit),
                                      {.mode = 0600}};
    while (*options) {
        size_t length = strcspn(options, ",");
        char option[OPTION_BYTES] = "";
        bool fits = span_copy_string(SPAN_OF(option), bytes_make(options, length));
        TRY(request_check(request,
                          fits ? parse_option(container, kind, option, &settings) : -EINVAL,
                          "cannot use the mount option \"%s\"", option));
        options = &options[length + (options[length] == ',')];
    }
    switch (kind) {
    case CONTROL_TMPFS:
        return tmpfs_create(&container->sandbox->vfs, &settings.tmpfs, filesystem);
    case CONTROL_MQUEUE:
        return mqueue_filesystem(&container->kernel, filesystem);
    case CONTROL_PROC:
        return proc_create(&container->kernel, &network, filesystem);
    case CONTROL_SYSFS:
        return sysfs_create(&container->kernel, &network_interface_folder, filesystem);
    case CONTROL_DEVPTS:
        return devpts_create(&container->sandbox->vfs, &settings.devpts, filesystem);
    case CONTROL_CGROUP:
        return cgroupfs_create(&container->kernel, filesystem);
    default:
        return -ENODEV;
    }
}
