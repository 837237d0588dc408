#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "runsc-shim/commands/commands.h"
#include "runsc-shim/container.h"

#define CAPABILITIES "[\"CAP_AUDIT_WRITE\", \"CAP_KILL\", \"CAP_NET_BIND_SERVICE\"]"

/* Takes what begins "linux", and any more namespaces. */
static const char config_format[] =
    "{\n"
    "  \"ociVersion\": \"" OCI_VERSION "\",\n"
    "  \"process\": {\n"
    "    \"terminal\": true,\n"
    "    \"user\": {\"uid\": 0, \"gid\": 0},\n"
    "    \"args\": [\"sh\"],\n"
    "    \"env\": [\"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin\",\n"
    "            \"TERM=xterm\"],\n"
    "    \"cwd\": \"/\",\n"
    "    \"capabilities\": {\n"
    "      \"bounding\": " CAPABILITIES ",\n"
    "      \"effective\": " CAPABILITIES ",\n"
    "      \"permitted\": " CAPABILITIES "\n"
    "    },\n"
    "    \"rlimits\": [{\"type\": \"RLIMIT_NOFILE\", \"hard\": 1024, \"soft\": 1024}],\n"
    "    \"noNewPrivileges\": true\n"
    "  },\n"
    "  \"root\": {\"path\": \"rootfs\", \"readonly\": true},\n"
    "  \"hostname\": \"runsc-c\",\n"
    "  \"mounts\": [\n"
    "    {\"destination\": \"/proc\", \"type\": \"proc\", \"source\": \"proc\"},\n"
    "    {\"destination\": \"/dev\", \"type\": \"tmpfs\", \"source\": \"tmpfs\",\n"
    "     \"options\": [\"nosuid\", \"strictatime\", \"mode=755\", \"size=65536k\"]},\n"
    "    {\"destination\": \"/dev/pts\", \"type\": \"devpts\", \"source\": \"devpts\",\n"
    "     \"options\": [\"nosuid\", \"noexec\", \"newinstance\", \"ptmxmode=0666\",\n"
    "                 \"mode=0620\", \"gid=5\"]},\n"
    "    {\"destination\": \"/dev/shm\", \"type\": \"tmpfs\", \"source\": \"shm\",\n"
    "     \"options\": [\"nosuid\", \"noexec\", \"nodev\", \"mode=1777\", \"size=65536k\"]},\n"
    "    {\"destination\": \"/dev/mqueue\", \"type\": \"mqueue\", \"source\": \"mqueue\",\n"
    "     \"options\": [\"nosuid\", \"noexec\", \"nodev\"]},\n"
    "    {\"destination\": \"/sys\", \"type\": \"sysfs\", \"source\": \"sysfs\",\n"
    "     \"options\": [\"nosuid\", \"noexec\", \"nodev\", \"ro\"]},\n"
    "    {\"destination\": \"/sys/fs/cgroup\", \"type\": \"cgroup\", \"source\": \"cgroup\",\n"
    "     \"options\": [\"nosuid\", \"noexec\", \"nodev\", \"relatime\", \"ro\"]}\n"
    "  ],\n"
    "  \"linux\": {\n"
    "%s"
    "    \"namespaces\": [{\"type\": \"pid\"}, {\"type\": \"network\"}, {\"type\": \"ipc\"},\n"
    "                   {\"type\": \"uts\"}, {\"type\": \"mount\"}%s],\n"
    "    \"maskedPaths\": [\"/proc/acpi\", \"/proc/asound\", \"/proc/kcore\", \"/proc/keys\",\n"
    "                    \"/proc/latency_stats\", \"/proc/sched_debug\", \"/proc/scsi\",\n"
    "                    \"/proc/timer_list\", \"/proc/timer_stats\", \"/sys/firmware\"],\n"
    "    \"readonlyPaths\": [\"/proc/bus\", \"/proc/fs\", \"/proc/irq\", \"/proc/sys\",\n"
    "                      \"/proc/sysrq-trigger\"]\n"
    "  }\n"
    "}\n";

static void compose(struct text *config, bool rootless)
{
    static const char no_devices[] =
        "    \"resources\": {\"devices\": [{\"allow\": false, \"access\": \"rwm\"}]},\n";
    SCOPED_TEXT(maps);
    text_printf(&maps,
                "    \"uidMappings\": [{\"containerID\": 0, \"hostID\": %u, \"size\": 1}],\n"
                "    \"gidMappings\": [{\"containerID\": 0, \"hostID\": %u, \"size\": 1}],\n",
                geteuid(), getegid());
    config->failed |= maps.failed;
    text_printf(config, config_format, rootless && maps.data ? maps.data : no_devices,
                rootless ? ", {\"type\": \"user\"}" : "");
}

static int spec(const struct settings *settings, char **arguments)
{
    (void)settings;
    const char *bundle = ".";
    bool rootless = false;
    const struct option options[] = {
        {"bundle", 'b', "DIR", "where to write it (default: the current folder)", .value = &bundle},
        {"rootless", 0, NULL, "for a user other than root, who is root inside", .flag = &rootless},
        {0}};
    TRY(options_parse(&spec_command.syntax, options, arguments));
    char path[PATH_MAX];
    TRY(join_path(SPAN_OF(path), bundle, "config.json"));
    SCOPED_FD fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return errno == EEXIST ? fail("%s exists: remove it first", path)
                               : fail_errno("cannot write %s", path);
    SCOPED_TEXT(config);
    compose(&config, rootless);
    int result = config.failed ? -ENOMEM : write_all(fd, text_bytes(&config));
    if (result == 0)
        return 0;
    unlink(path);
    return fail_with(-result, "cannot write %s", path);
}

const struct command spec_command = {
    {"spec", "", "Write a config.json that runs a shell in the folder rootfs", 0, 0, false}, spec};
