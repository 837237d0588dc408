#include "runsc-shim/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "platform/base/heap.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"

#define HIERARCHIES "/sys/fs/cgroup"

/* In the state file, beside the controllers. */
#define SYSTEMS_SCOPE "scope"
#define USERS_SCOPE "userScope"

enum {
    CONTROL_FILE_MAX = 65536,
    RETRY_MICROSECONDS = 2000,
    FREEZE_TRIES = 5000,
    FREEZE_TRIES_BEFORE_THAW = 20
};

static int add_folder(struct cgroup *cgroup, const char *controller, const char *path)
{
    if (cgroup->count == CGROUP_FOLDERS_MAX)
        return fail("a container has too many cgroups");
    struct cgroup_folder *folder = &cgroup->folders[cgroup->count++];
    folder->controller = heap_string(bytes_of_string(controller));
    folder->path = heap_string(bytes_of_string(path));
    return folder->controller && folder->path ? 0 : fail("out of memory");
}

/* Whether a list between commas has the name. The empty list has the empty name. */
static bool lists(struct bytes list, const char *name)
{
    for (;;) {
        struct bytes first = bytes_up_to(list, bytes_find(list, ','));
        if (bytes_equal_string(first, name))
            return true;
        if (first.length == list.length)
            return false;
        list = bytes_after(list, first.length + 1);
    }
}

/* Finds the caller's cgroup in the text of /proc/self/cgroup; empty if the host lacks it. */
static struct bytes own_cgroup(const char *memberships, const char *name)
{
    for (const char *line = memberships; *line; line = &line[strspn(line, "\n")]) {
        struct bytes rest = bytes_make(line, strcspn(line, "\n"));
        line = &line[rest.length];
        rest = bytes_after(rest, MIN(bytes_find(rest, ':') + 1, rest.length));
        size_t colon = bytes_find(rest, ':');
        if (colon < rest.length && lists(bytes_up_to(rest, colon), name))
            return bytes_after(rest, colon + 1);
    }
    return (struct bytes){0};
}

static int add_hierarchy(struct cgroup *cgroup, const char *controller, const char *mount_point,
                         struct bytes base, const char *path)
{
    char full[PATH_MAX];
    bool is_absolute = path[0] == '/';
    if (snprintf(full, sizeof(full), "%s%.*s/%s", mount_point, is_absolute ? 0 : (int)base.length,
                 (const char *)base.data, &path[is_absolute]) >= PATH_MAX)
        return fail_with(ENAMETOOLONG, "linux.cgroupsPath");
    return add_folder(cgroup, controller, full);
}

static bool is_filesystem(const char *path, long magic)
{
    struct statfs status;
    return statfs(path, &status) == 0 && status.f_type == magic;
}

static int locate_separate(struct cgroup *cgroup, const char *memberships, const char *path)
{
    static const struct {
        const char *folder;
        const char *name;
    } hierarchies[] = {{"memory", "memory"},   {"cpu", "cpu"},   {"cpuacct", "cpuacct"},
                       {"cpuset", "cpuset"},   {"pids", "pids"}, {"blkio", "blkio"},
                       {"freezer", "freezer"}, {"unified", ""},  {"systemd", "name=systemd"}};
    for (size_t index = 0; index < ARRAY_LENGTH(hierarchies); index++) {
        char mount_point[64];
        (void)snprintf(mount_point, sizeof(mount_point), HIERARCHIES "/%s",
                       hierarchies[index].folder);
        struct bytes own = own_cgroup(memberships, hierarchies[index].name);
        long magic = hierarchies[index].name[0] ? CGROUP_SUPER_MAGIC : CGROUP2_SUPER_MAGIC;
        if (own.length && is_filesystem(mount_point, magic))
            TRY(add_hierarchy(cgroup, hierarchies[index].folder, mount_point, own, path));
    }
    return cgroup->count ? 0 : fail("the container needs a cgroup, but none is on " HIERARCHIES);
}

int cgroup_locate(struct cgroup *cgroup, const char *path)
{
    SCOPED_TEXT(framed);
    text_printf(&framed, "/%s/", path);
    if (framed.failed || strstr(framed.data, "/../") || !path[strspn(path, "/.")])
        return fail("linux.cgroupsPath \"%s\" must lead below the root cgroup, without \"..\"",
                    path);
    SCOPED_TEXT(memberships);
    int result = read_whole_file(AT_FDCWD, "/proc/self/cgroup", CONTROL_FILE_MAX, &memberships);
    if (result < 0 || !memberships.length)
        return fail_with(-result, "cannot read /proc/self/cgroup");
    if (!is_filesystem(HIERARCHIES, CGROUP2_SUPER_MAGIC))
        return locate_separate(cgroup, memberships.data, path);
    /* A cgroup with processes can have no children that limit, so a relative one is its sibling. */
    struct bytes parent = own_cgroup(memberships.data, "");
    while (parent.length && parent.data[--parent.length] != '/')
        continue;
    return add_hierarchy(cgroup, CGROUP_EVERY_CONTROLLER, HIERARCHIES, parent, path);
}

void cgroup_free(struct cgroup *cgroup)
{
    for (; cgroup->count > 0; cgroup->count--) {
        heap_free(cgroup->folders[cgroup->count - 1].controller);
        heap_free(cgroup->folders[cgroup->count - 1].path);
    }
}

void cgroup_load(struct cgroup *cgroup, struct json object)
{
    cgroup_free(cgroup);
    JSON_FOR_EACH_MEMBER (member, object) {
        const char *name = member.item->string;
        if (strcmp(name, SYSTEMS_SCOPE) != 0 && strcmp(name, USERS_SCOPE) != 0) {
            add_folder(cgroup, name, json_string(member, ""));
            continue;
        }
        span_copy_string(SPAN_OF(cgroup->scope), bytes_of_string(json_string(member, "")));
        cgroup->scope_is_users = strcmp(name, USERS_SCOPE) == 0;
    }
}

void cgroup_save(const struct cgroup *cgroup, cJSON *object)
{
    for (size_t index = 0; index < cgroup->count; index++)
        cJSON_AddStringToObject(object, cgroup->folders[index].controller,
                                cgroup->folders[index].path);
    if (cgroup->scope[0])
        cJSON_AddStringToObject(object, cgroup->scope_is_users ? USERS_SCOPE : SYSTEMS_SCOPE,
                                cgroup->scope);
}

bool cgroup_is_unified(const struct cgroup *cgroup)
{
    return cgroup->count && strcmp(cgroup->folders[0].controller, CGROUP_EVERY_CONTROLLER) == 0;
}

static int open_controller(const struct cgroup *cgroup, const char *controller)
{
    for (size_t index = 0; index < cgroup->count; index++) {
        if (cgroup_is_unified(cgroup) ||
            strcmp(cgroup->folders[index].controller, controller) == 0) {
            int fd = open(cgroup->folders[index].path, O_PATH | O_DIRECTORY | O_CLOEXEC);
            return fd < 0 ? -errno : fd;
        }
    }
    return -ENOENT;
}

int cgroup_write(const struct cgroup *cgroup, const char *controller, const char *file,
                 const char *value)
{
    SCOPED_FD folder = TRY(open_controller(cgroup, controller));
    return write_existing_file(folder, file, value);
}

static int open_controller_of(const struct cgroup *cgroup, const char *file)
{
    char controller[NAME_MAX + 1] = "";
    span_copy_string(SPAN_OF(controller), bytes_make(file, strcspn(file, ".")));
    return open_controller(cgroup, controller);
}

int cgroup_open(const struct cgroup *cgroup, const char *file)
{
    SCOPED_FD folder = TRY(open_controller_of(cgroup, file));
    int fd = openat(folder, file, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

int cgroup_read(const struct cgroup *cgroup, const char *file, struct text *content)
{
    SCOPED_FD folder = TRY(open_controller_of(cgroup, file));
    return read_whole_file(folder, file, CONTROL_FILE_MAX, content);
}

/* A new cpuset of version 1 can hold nothing until it has processors and memory. */
static void inherit_if_empty(int parent, int child, const char *file)
{
    SCOPED_TEXT(own);
    SCOPED_TEXT(inherited);
    if (read_whole_file(child, file, CONTROL_FILE_MAX, &own) == 0 && own.length <= 1 &&
        read_whole_file(parent, file, CONTROL_FILE_MAX, &inherited) == 0 && inherited.length)
        write_existing_file(child, file, inherited.data);
}

/* One that the host lacks matters only if a limit needs it, and that then fails by name. */
static void hand_down_controllers(int parent)
{
    static const char *const controllers[] = {"+cpu", "+cpuset", "+io", "+memory", "+pids"};
    for (size_t index = 0; index < ARRAY_LENGTH(controllers); index++)
        write_existing_file(parent, "cgroup.subtree_control", controllers[index]);
}

static int make_folder(const struct cgroup_folder *folder)
{
    SCOPED_FD parent = open("/", O_PATH | O_CLOEXEC);
    for (const char *rest = folder->path; *(rest = &rest[strspn(rest, "/")]);) {
        char name[NAME_MAX + 1];
        struct bytes step = bytes_make(rest, strcspn(rest, "/"));
        if (!span_copy_string(SPAN_OF(name), step))
            return fail_with(ENAMETOOLONG, "cannot make the cgroup %s", folder->path);
        rest = &rest[step.length];
        if (strcmp(folder->controller, CGROUP_EVERY_CONTROLLER) == 0)
            hand_down_controllers(parent);
        bool exists = mkdirat(parent, name, 0755) == 0 || errno == EEXIST;
        int child = exists ? openat(parent, name, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
        if (child < 0)
            return fail_errno("cannot make the cgroup %s", folder->path);
        if (strcmp(folder->controller, "cpuset") == 0) {
            inherit_if_empty(parent, child, "cpuset.cpus");
            inherit_if_empty(parent, child, "cpuset.mems");
        }
        close(parent);
        parent = child;
    }
    return 0;
}

bool cgroup_is_permitted(const struct cgroup *cgroup)
{
    for (size_t index = 0; index < cgroup->count; index++) {
        char path[PATH_MAX];
        span_copy_string(SPAN_OF(path), bytes_of_string(cgroup->folders[index].path));
        while (faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) < 0) {
            char *last = strrchr(path, '/');
            if (errno != ENOENT || !last)
                return false;
            *last = '\0';
        }
    }
    return true;
}

int cgroup_make(const struct cgroup *cgroup)
{
    for (size_t index = 0; index < cgroup->count; index++)
        TRY(make_folder(&cgroup->folders[index]));
    return 0;
}

int cgroup_join(const struct cgroup *cgroup)
{
    return cgroup_add(cgroup, 0);
}

int cgroup_add(const struct cgroup *cgroup, pid_t pid)
{
    char digits[16];
    (void)snprintf(digits, sizeof(digits), "%d", pid);
    for (size_t index = 0; index < cgroup->count; index++) {
        const struct cgroup_folder *folder = &cgroup->folders[index];
        /* Moving a thread, where that is possible, spares the host a wait of milliseconds. */
        int result = cgroup_write(cgroup, folder->controller, "tasks", digits);
        if (result == -ENOENT)
            result = cgroup_write(cgroup, folder->controller, "cgroup.procs", digits);
        if (result < 0)
            return fail_with(-result, "cannot join the cgroup %s", folder->path);
    }
    return 0;
}

void cgroup_remove(const struct cgroup *cgroup, int milliseconds)
{
    int tries = milliseconds * 1000 / RETRY_MICROSECONDS;
    for (size_t index = 0; index < cgroup->count; index++) {
        while (rmdir(cgroup->folders[index].path) < 0 && errno == EBUSY && tries-- > 0)
            usleep(RETRY_MICROSECONDS);
    }
}

static int request_freezing(const struct cgroup *cgroup, bool frozen)
{
    if (cgroup_is_unified(cgroup))
        return cgroup_write(cgroup, "freezer", "cgroup.freeze", frozen ? "1" : "0");
    return cgroup_write(cgroup, "freezer", "freezer.state", frozen ? "FROZEN" : "THAWED");
}

int cgroup_thaw(const struct cgroup *cgroup)
{
    return request_freezing(cgroup, false);
}

static bool is_frozen(const struct cgroup *cgroup)
{
    bool unified = cgroup_is_unified(cgroup);
    SCOPED_FD folder = open_controller(cgroup, "freezer");
    SCOPED_TEXT(state);
    read_whole_file(folder, unified ? "cgroup.events" : "freezer.state", CONTROL_FILE_MAX, &state);
    return state.length && strstr(state.data, unified ? "frozen 1" : "FROZEN");
}

int cgroup_freeze(const struct cgroup *cgroup)
{
    for (int tries = 0; tries < FREEZE_TRIES; tries++) {
        int result = request_freezing(cgroup, true);
        if (result < 0)
            return fail_with(-result, "cannot use the cgroup freezer");
        if (is_frozen(cgroup))
            return 0;
        /* A stub cannot freeze while it waits for the answer of a Sentry that already has. */
        if ((tries + 1) % FREEZE_TRIES_BEFORE_THAW == 0)
            cgroup_thaw(cgroup);
        usleep(RETRY_MICROSECONDS);
    }
    cgroup_thaw(cgroup);
    return fail("the container's processes would not freeze");
}
