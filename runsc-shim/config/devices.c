/* config.json's "linux.devices". The Sentry has the standard devices, and no way to the host's. */
#include <sys/stat.h>

#include "platform/host/control.h"
#include "runsc-shim/config/config.h"
#include "runsc-shim/failure.h"

enum { MEMORY_MAJOR = 1, TERMINAL_MAJOR = 5, MAJOR_MAX = 4095, MINOR_MAX = 1048575 };

static bool is_standard(uint32_t major, uint32_t minor)
{
    static const uint32_t numbers[][2] = {
        {MEMORY_MAJOR, 3}, {MEMORY_MAJOR, 5},   {MEMORY_MAJOR, 7},  {MEMORY_MAJOR, 8},
        {MEMORY_MAJOR, 9}, {TERMINAL_MAJOR, 0}, {TERMINAL_MAJOR, 2}};
    for (size_t index = 0; index < ARRAY_LENGTH(numbers); index++) {
        if (numbers[index][0] == major && numbers[index][1] == minor)
            return true;
    }
    return false;
}

static bool is_any(struct json number)
{
    return json_signed(number, -1, INT64_MAX, -1) == -1;
}

/* That is how an engine says "privileged", and it then lists every device that the host has. */
static bool allows_every_device(struct json rules)
{
    bool allows = false;
    JSON_FOR_EACH (rule, rules) {
        const char *type = json_string(json_member(rule, "type"), "");
        if ((!type[0] || strcmp(type, "a") == 0) && is_any(json_member(rule, "major")) &&
            is_any(json_member(rule, "minor")))
            allows = json_boolean(json_member(rule, "allow"), false);
    }
    return allows;
}

static uint32_t parse_type(struct json value)
{
    const char *type = json_string(value, "");
    if (strcmp(type, "c") == 0 || strcmp(type, "u") == 0)
        return S_IFCHR;
    if (strcmp(type, "b") != 0 && strcmp(type, "p") != 0)
        json_fail(value, "must be \"c\", \"u\", \"b\" or \"p\"");
    return type[0] == 'p' ? S_IFIFO : S_IFBLK;
}

/* Gives whether it added one. */
static bool parse_device(struct text *items, struct json object, bool is_privileged)
{
    struct json place = json_required(object, "path");
    const char *path = json_string(place, "/");
    if (path[0] != '/')
        json_fail(place, "must be an absolute path");
    uint32_t type = parse_type(json_required(object, "type"));
    uint32_t major = json_unsigned(json_member(object, "major"), MAJOR_MAX, 0);
    uint32_t minor = json_unsigned(json_member(object, "minor"), MINOR_MAX, 0);
    if (type != S_IFIFO && !(type == S_IFCHR && is_standard(major, minor))) {
        if (!is_privileged)
            json_fail(object, "is the host device %s, which a sandbox cannot reach", path);
        return false;
    }
    if (strcmp(path, "/dev/ptmx") == 0) /* stays a link into the container's /dev/pts */
        return false;
    uint32_t mode = json_unsigned(json_member(object, "fileMode"), UINT32_MAX, DEFFILEMODE);
    control_add_string(items, path);
    control_add_u32(items, type | (mode & ACCESSPERMS));
    control_add_u32(items, major);
    control_add_u32(items, minor);
    control_add_u32(items, json_unsigned(json_member(object, "uid"), INT32_MAX, 0));
    control_add_u32(items, json_unsigned(json_member(object, "gid"), INT32_MAX, 0));
    return true;
}

void devices_parse(struct text *list, struct json linux_object)
{
    bool is_privileged =
        allows_every_device(json_member(json_member(linux_object, "resources"), "devices"));
    SCOPED_TEXT(items);
    uint32_t count = 0;
    JSON_FOR_EACH (object, json_member(linux_object, "devices"))
        count += parse_device(&items, object, is_privileged);
    control_add_u32(list, count);
    text_append(list, text_bytes(&items));
    if (items.failed || list->failed)
        fail("out of memory");
}
