#include "runsc-shim/policy/resolvers.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "gofer/fs/gofer.h"
#include "platform/base/heap.h"
#include "runsc-shim/failure.h"

/* Its value is the guest's list, a space, and the one before. Only root can set the first. */
static const char *const attributes[] = {"trusted.runsc-c.resolvers",
                                         RESERVED_ATTRIBUTES "resolvers"};

static bool is_address(const char *text)
{
    struct in6_addr address;
    return inet_pton(strchr(text, ':') ? AF_INET6 : AF_INET, text, &address) == 1;
}

int resolvers_check(const char *list)
{
    AUTO_FREE char *copy = heap_string(bytes_of_string(list));
    for (char *rest = copy; rest;) {
        const char *server = strsep(&rest, ",");
        if (!is_address(server))
            return fail("--resolvers takes addresses with commas between, not \"%s\"", server);
    }
    return copy ? 0 : fail("out of memory");
}

static struct resolver_list list_of(const char *text)
{
    struct resolver_list list;
    span_copy_string(SPAN_OF(list.text), bytes_of_string(text));
    return list;
}

static struct resolver_list read_list(const struct guest_path *file)
{
    SCOPED_TEXT(content);
    SCOPED_TEXT(list);
    if (!guest_path_read(file, &content))
        return list_of("");
    char *lines = NULL;
    size_t count = 0;
    for (char *line = strtok_r(content.data, "\r\n", &lines); line && count < RESOLVERS_MAX;
         line = strtok_r(NULL, "\r\n", &lines)) {
        char *words = NULL;
        const char *keyword = strtok_r(line, " \t", &words) ?: "";
        const char *server = strtok_r(NULL, " \t#;", &words) ?: "";
        if (strcmp(keyword, "nameserver") == 0 && is_address(server))
            text_printf(&list, "%s%s", count++ ? "," : "", server);
    }
    return list_of(list.data ?: "");
}

void resolvers_locate(struct resolvers *resolvers, const struct config *config)
{
    *resolvers = (struct resolvers){.file = guest_path_find(config, "/etc/resolv.conf")};
}

void resolvers_load(struct resolvers *resolvers, struct json object)
{
    *resolvers = (struct resolvers){
        .file = {json_string(json_member(object, "base"), NULL),
                 json_string(json_member(object, "rest"), "")},
        .inode = (uint32_t)json_unsigned(json_member(object, "inode"), UINT32_MAX, 0),
        .found = list_of(json_string(json_member(object, "found"), "")),
        .chosen = list_of(json_string(json_member(object, "chosen"), ""))};
}

void resolvers_save(const struct resolvers *resolvers, cJSON *object)
{
    if (!resolvers->file.base)
        return;
    cJSON_AddStringToObject(object, "base", resolvers->file.base);
    cJSON_AddStringToObject(object, "rest", resolvers->file.rest);
    cJSON_AddNumberToObject(object, "inode", resolvers->inode);
    cJSON_AddStringToObject(object, "found", resolvers->found.text);
    cJSON_AddStringToObject(object, "chosen", resolvers->chosen.text);
}

static uint32_t inode_of(const char *path)
{
    struct stat status;
    return path && stat(path, &status) == 0 ? (uint32_t)status.st_ino ?: 1 : 0;
}

void resolvers_choose(struct resolvers *resolvers)
{
    resolvers->inode = inode_of(resolvers->file.base);
    resolvers->chosen = resolvers->found = read_list(&resolvers->file);
    for (size_t index = 0; resolvers->inode && index < ARRAY_LENGTH(attributes); index++) {
        char value[2 * sizeof(struct resolver_list) + 1] = "";
        if (getxattr(resolvers->file.base, attributes[index], value, sizeof(value) - 1) <= 0)
            continue;
        char *before = value;
        if (strcmp(strsep(&before, " "), resolvers->found.text) == 0 && before) {
            resolvers->chosen = list_of(before);
            return;
        }
        removexattr(resolvers->file.base, attributes[index]);
    }
}

void resolvers_record_change(const struct resolvers *resolvers)
{
    if (!resolvers->inode)
        return;
    struct resolver_list left = read_list(&resolvers->file);
    if (strcmp(left.text, resolvers->found.text) == 0 ||
        inode_of(resolvers->file.base) != resolvers->inode)
        return;
    char value[2 * sizeof(struct resolver_list)];
    (void)snprintf(value, sizeof(value), "%s %s", left.text, resolvers->chosen.text);
    for (size_t index = 0; index < ARRAY_LENGTH(attributes); index++) {
        if (setxattr(resolvers->file.base, attributes[index], value, strlen(value), 0) == 0)
            return;
    }
    fail_errno("the container's resolv.conf has changed, so give --resolvers if it is next run "
               "under a policy; cannot record that on %s",
               resolvers->file.base);
    failure_warn();
}
