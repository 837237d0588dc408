/* The config.json of a `do` sandbox, which exists only in memory. */
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "platform/base/heap.h"
#include "runsc-shim/do/plan.h"
#include "runsc-shim/failure.h"

enum { UNMAPPED_GROUP = 65534, GROUPS_MOST = 256 };

#define ROOTS_CAPABILITIES                                                                \
    "[\"CAP_CHOWN\", \"CAP_DAC_OVERRIDE\", \"CAP_FOWNER\", \"CAP_FSETID\", \"CAP_KILL\"," \
    " \"CAP_SETGID\", \"CAP_SETUID\", \"CAP_SETPCAP\", \"CAP_NET_BIND_SERVICE\","         \
    " \"CAP_SYS_CHROOT\", \"CAP_AUDIT_WRITE\"]"

static const char common[] =
    "{\"hostname\": \"sandbox\", \"process\": {\"noNewPrivileges\": true},"
    " \"linux\": {\"namespaces\": [{\"type\": \"pid\"}, {\"type\": \"mount\"}]},"
    " \"mounts\": ["
    "  {\"destination\": \"/proc\", \"type\": \"proc\"},"
    "  {\"destination\": \"/sys\", \"type\": \"sysfs\", \"options\": [\"ro\"]},"
    "  {\"destination\": \"/dev\", \"type\": \"tmpfs\", \"options\": [\"mode=755\"]},"
    "  {\"destination\": \"/dev/pts\", \"type\": \"devpts\","
    "   \"options\": [\"ptmxmode=0666\", \"mode=0620\"]},"
    "  {\"destination\": \"/dev/shm\", \"type\": \"tmpfs\"}]}";

struct identity {
    uint32_t user, group;
};

static int parse_identity(const char *given, struct identity *identity)
{
    *identity = (struct identity){geteuid(), getegid()};
    if (!given)
        return 0;
    AUTO_FREE char *user = heap_string(bytes_make(given, strcspn(given, ":")));
    TRY(parse_number(user ?: "", "--user", INT32_MAX, &identity->user));
    identity->group = identity->user == geteuid() ? getegid() : identity->user;
    const char *colon = strchr(given, ':');
    return colon ? parse_number(&colon[1], "the group of --user", INT32_MAX, &identity->group) : 0;
}

static cJSON *append_object(cJSON *array)
{
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToArray(array, object);
    return object;
}

static void append_string(cJSON *array, const char *text)
{
    cJSON_AddItemToArray(array, cJSON_CreateString(text));
}

static void set_variable(cJSON *environment, struct bytes name, const char *value)
{
    SCOPED_TEXT(entry);
    text_printf(&entry, "%.*s=%s", (int)name.length, name.data, value);
    CHECK(!entry.failed);
    for (cJSON *item = environment->child; item; item = item->next) {
        if (strncmp(item->valuestring, entry.data, name.length + 1) == 0) {
            cJSON_Delete(cJSON_DetachItemViaPointer(environment, item));
            break;
        }
    }
    append_string(environment, entry.data);
}

static bool is_passed_on(struct bytes name)
{
    return bytes_equal_string(name, "PATH") || bytes_equal_string(name, "TERM") ||
           bytes_equal_string(name, "LANG") || bytes_equal_string(name, "LANGUAGE") ||
           bytes_equal_string(bytes_up_to(name, strlen("LC_")), "LC_");
}

static struct bytes name_of(const char *entry)
{
    return bytes_make(entry, strcspn(entry, "="));
}

static void add_environment(cJSON *environment, const struct repeated_option *given,
                            const char *home)
{
    set_variable(environment, name_of("PATH"), "/usr/local/bin:/usr/bin:/bin");
    set_variable(environment, name_of("HOME"), home);
    for (char **entry = environ; *entry; entry++) {
        if (is_passed_on(name_of(*entry)) && strchr(*entry, '='))
            set_variable(environment, name_of(*entry), &strchr(*entry, '=')[1]);
    }
    for (size_t index = 0; index < given->count; index++) {
        const char *entry = given->values[index];
        const char *value = strchr(entry, '=') ? &strchr(entry, '=')[1] : getenv(entry);
        if (name_of(entry).length == 0)
            fail("--env takes NAME or NAME=VALUE, and the name is missing");
        else if (value)
            set_variable(environment, name_of(entry), value);
    }
}

/* In a user namespace, a file of any further group shows as one of the unmapped group. */
static void add_groups(cJSON *array, struct identity identity)
{
    gid_t groups[GROUPS_MOST];
    int count = identity.user == geteuid() ? getgroups(GROUPS_MOST, groups) : 0;
    for (int index = 0; index < count; index++) {
        if (groups[index] != getegid() && (geteuid() == 0 || !array->child))
            cJSON_AddItemToArray(
                array, cJSON_CreateNumber(geteuid() == 0 ? groups[index] : UNMAPPED_GROUP));
    }
}

static void add_user(cJSON *process, struct identity identity)
{
    cJSON *user = cJSON_AddObjectToObject(process, "user");
    mode_t mask = umask(0);
    umask(mask);
    cJSON_AddNumberToObject(user, "uid", identity.user);
    cJSON_AddNumberToObject(user, "gid", identity.group);
    cJSON_AddNumberToObject(user, "umask", mask);
    add_groups(cJSON_AddArrayToObject(user, "additionalGids"), identity);
    cJSON *sets = cJSON_AddObjectToObject(process, "capabilities");
    static const char *const names[] = {"bounding", "permitted", "effective"};
    for (size_t index = 0; index < ARRAY_LENGTH(names) && identity.user == 0; index++)
        cJSON_AddItemToObject(sets, names[index], cJSON_Parse(ROOTS_CAPABILITIES));
}

/* A job in the background must not take the terminal's input. */
static bool has_terminal(void)
{
    return isatty(STDOUT_FILENO) && isatty(STDERR_FILENO) && tcgetpgrp(STDIN_FILENO) == getpgrp();
}

static void add_mapping(cJSON *system, const char *name, uint32_t inside, uint32_t outside)
{
    cJSON *range = append_object(cJSON_AddArrayToObject(system, name));
    cJSON_AddNumberToObject(range, "containerID", inside);
    cJSON_AddNumberToObject(range, "hostID", outside);
    cJSON_AddNumberToObject(range, "size", 1);
}

static void add_system(cJSON *system, const struct view *view, struct identity identity)
{
    cJSON_AddItemToObject(system, "maskedPaths", cJSON_Duplicate(view->masked, true));
    cJSON_AddItemToObject(system, "readonlyPaths", cJSON_Duplicate(view->read_only, true));
    if (geteuid() == 0)
        return;
    cJSON_AddStringToObject(append_object(cJSON_GetObjectItem(system, "namespaces")), "type",
                            "user");
    add_mapping(system, "uidMappings", identity.user, geteuid());
    add_mapping(system, "gidMappings", identity.group, getegid());
}

/* A mount could not be replaced or renamed, so there is none where it would change nothing. */
static bool is_redundant(const struct view *view, const struct place *place)
{
    const struct place *outer = view_place_of(view, path_parent(place->path).text);
    return outer && outer->access == place->access && place->access != ACCESS_NONE;
}

static void add_mount(cJSON *mounts, const struct place *place, bool is_home,
                      struct identity identity)
{
    cJSON *mount = append_object(mounts);
    cJSON *options = cJSON_AddArrayToObject(mount, "options");
    cJSON_AddStringToObject(mount, "destination", place->path);
    if (place->access != ACCESS_NONE) {
        cJSON_AddStringToObject(mount, "source", place->source);
        append_string(options, "rbind");
        append_string(options, place->access == ACCESS_WRITE ? "rw" : "ro");
        return;
    }
    cJSON_AddStringToObject(mount, "type", "tmpfs");
    SCOPED_TEXT(owner);
    text_printf(&owner, "mode=700,uid=%u,gid=%u", identity.user, identity.group);
    append_string(options, is_home && !owner.failed ? owner.data : "mode=1777");
}

cJSON *plan_describe(const struct plan *plan, const struct do_flags *flags, char *const *command)
{
    const struct view *view = &plan->view;
    struct identity identity;
    if (parse_identity(flags->user, &identity) < 0)
        return NULL;
    cJSON *config = cJSON_Parse(common);
    cJSON *root = cJSON_AddObjectToObject(config, "root");
    cJSON_AddStringToObject(root, "path", view->rootfs);
    cJSON_AddBoolToObject(root, "readonly", view->root_access == ACCESS_READ);

    cJSON *process = cJSON_GetObjectItem(config, "process");
    cJSON *arguments = cJSON_AddArrayToObject(process, "args");
    for (; *command; command++)
        append_string(arguments, *command);
    add_environment(cJSON_AddArrayToObject(process, "env"), &flags->environment, view->home);
    cJSON_AddStringToObject(process, "cwd", view->directory);
    cJSON_AddBoolToObject(process, "terminal", has_terminal());
    add_user(process, identity);

    add_system(cJSON_GetObjectItem(config, "linux"), view, identity);
    for (size_t index = 0; index < view->count; index++) {
        const struct place *place = &view->places[index];
        if (!is_redundant(view, place))
            add_mount(cJSON_GetObjectItem(config, "mounts"), place,
                      strcmp(place->path, view->home) == 0, identity);
    }
    return config;
}
