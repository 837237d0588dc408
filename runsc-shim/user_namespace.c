#include "runsc-shim/user_namespace.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "platform/host/jail.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"

/* Linux gives the first user namespace this inode number. */
#define HOST_NAMESPACE_INODE 0xEFFFFFFDU

enum { PATH_BYTES = 64, NUMBER_BYTES = 12, COMPLAINT_BYTES = 512, EXIT_NOT_RUN = 127 };

struct id_kind {
    const char *file;
    const char *program; /* setuid, and bound by `allowance` */
    const char *allowance;
};

static const struct id_kind user_ids = {"uid_map", "newuidmap", "/etc/subuid"};
static const struct id_kind group_ids = {"gid_map", "newgidmap", "/etc/subgid"};

static int write_process_file(pid_t pid, const char *name, const char *content)
{
    char path[PATH_BYTES];
    (void)snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
    return write_existing_file(AT_FDCWD, path, content);
}

/* `lines` is cut into the program's arguments. */
static _Noreturn void become_mapper(const struct id_kind *kind, pid_t pid, char *lines, int output)
{
    char target[NUMBER_BYTES];
    (void)snprintf(target, sizeof(target), "%d", pid);
    char *arguments[3 * ID_RANGES_MAX + 3] = {(char *)kind->program, target};
    size_t count = 2;
    char *rest = NULL;
    for (char *word = strtok_r(lines, " \n", &rest); word; word = strtok_r(NULL, " \n", &rest))
        arguments[count++] = word;
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    execvp(kind->program, arguments);
    _exit(EXIT_NOT_RUN);
}

static int run_mapper(const struct id_kind *kind, pid_t pid, char *lines)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno("cannot make a pipe");
    SCOPED_FD output = ends[0];
    pid_t mapper = fork();
    if (mapper == 0)
        become_mapper(kind, pid, lines, ends[1]);
    close(ends[1]);
    int status = 0;
    if (mapper < 0 || waitpid(mapper, &status, 0) < 0)
        return fail_errno("cannot run %s", kind->program);
    if (status == 0)
        return 0;
    char said[COMPLAINT_BYTES] = "";
    if (read(output, said, sizeof(said) - 1) <= 0)
        return fail("mapping other ids than your own needs %s, from the package uidmap",
                    kind->program);
    return fail("cannot map ids that %s does not give you: %.*s", kind->allowance,
                (int)strcspn(said, "\n"), said);
}

static int write_map(const struct id_kind *kind, pid_t pid, const struct id_map *map, uint32_t own)
{
    SCOPED_TEXT(lines);
    for (size_t index = 0; index < map->count; index++) {
        const struct id_range *range = &map->ranges[index];
        text_printf(&lines, "%u %u %u\n", range->inside, range->outside, range->count);
    }
    if (lines.failed || !lines.data)
        return fail("out of memory");
    bool is_own = map->count == 1 && map->ranges[0].count == 1 && map->ranges[0].outside == own;
    int result = write_process_file(pid, kind->file, lines.data);
    /* A user may map their own group only by giving up the power to shed the others. */
    if (result == -EPERM && is_own && write_process_file(pid, "setgroups", "deny") == 0)
        result = write_process_file(pid, kind->file, lines.data);
    if (result == -EPERM && !is_own && geteuid() != 0)
        return run_mapper(kind, pid, lines.data);
    return result < 0 ? fail_with(-result, "cannot write the user namespace's %s", kind->file) : 0;
}

static int map_and_open(pid_t pid, const struct id_maps *maps)
{
    TRY(write_map(&user_ids, pid, &maps->users, geteuid()));
    TRY(write_map(&group_ids, pid, &maps->groups, getegid()));
    char path[PATH_BYTES];
    (void)snprintf(path, sizeof(path), "/proc/%d/ns/user", pid);
    int handle = open(path, O_RDONLY | O_CLOEXEC);
    return handle < 0 ? fail_errno("cannot open %s", path) : handle;
}

/* Gives a descriptor. Maps are written from outside, so a child holds the namespace meanwhile. */
static int make_namespace(struct json owner)
{
    struct id_maps maps;
    id_maps_parse(&maps, owner);
    TRY(failure_status());
    pid_t parent = getpid();
    pid_t holder = jail_fork(CLONE_NEWUSER);
    if (holder < 0)
        return fail_with(-holder, "cannot make a user namespace (runsc-c check says why)");
    if (holder == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        while (getppid() == parent)
            pause();
        _exit(EXIT_FAILURE);
    }
    int handle = map_and_open(holder, &maps);
    kill(holder, SIGKILL);
    waitpid(holder, NULL, 0);
    return handle;
}

static int open_namespace(const struct user_namespace *users)
{
    if (!users->path)
        return make_namespace(users->owner);
    int handle = open(users->path, O_RDONLY | O_CLOEXEC);
    return handle < 0 ? fail_errno("cannot open the user namespace %s", users->path) : handle;
}

static int map_mount(struct mount_config *mount, int containers)
{
    bool has_own = id_maps_are_given(mount->id_maps);
    if (!has_own && containers < 0)
        return json_fail(mount->id_maps, "has idmap, but no mappings or user namespace");
    SCOPED_FD own = has_own ? TRY(make_namespace(mount->id_maps)) : -1;
    mount->tree =
        open_tree(AT_FDCWD, mount->source.data,
                  OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | (mount->flags & MS_REC ? AT_RECURSIVE : 0));
    struct mount_attr change = {.attr_set = MOUNT_ATTR_IDMAP,
                                .userns_fd = has_own ? own : containers};
    struct mount_attr apart = {.propagation = MS_PRIVATE};
    if (mount->tree < 0 ||
        mount_setattr(mount->tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &apart, sizeof(apart)) < 0 ||
        mount_setattr(mount->tree, "", AT_EMPTY_PATH | (mount->maps_ids_below ? AT_RECURSIVE : 0),
                      &change, sizeof(change)) < 0)
        return fail_errno("cannot map the ids of %s, which takes root and a filesystem that can",
                          mount->source.data);
    return 0;
}

static bool is_current(int handle)
{
    struct stat wanted, current;
    return fstat(handle, &wanted) == 0 && stat("/proc/self/ns/user", &current) == 0 &&
           wanted.st_dev == current.st_dev && wanted.st_ino == current.st_ino;
}

int user_namespace_enter(const struct config *config)
{
    SCOPED_FD handle = config->users.is_wanted ? TRY(open_namespace(&config->users)) : -1;
    for (size_t index = 0; index < config->mount_count; index++) {
        if (config->mounts[index].id_maps.item)
            TRY(map_mount(&config->mounts[index], handle));
    }
    if (handle < 0 || is_current(handle))
        return 0;
    jail_drop_groups();
    int parting_signal = 0;
    prctl(PR_GET_PDEATHSIG, &parting_signal);
    /* Another user may own it, and could then trace a process that is still root outside. */
    bool must_hide = config->users.path && geteuid() == 0;
    prctl(PR_SET_DUMPABLE, !must_hide);
    if (setns(handle, CLONE_NEWUSER) < 0)
        return fail_errno("cannot join the user namespace %s", config->users.path ?: "");
    prctl(PR_SET_PDEATHSIG, parting_signal);
    prctl(PR_SET_DUMPABLE, !must_hide);
    if (unshare(CLONE_NEWNS) < 0)
        return fail_errno("cannot use the user namespace (runsc-c check says why)");
    return 0;
}

bool caller_is_rootless(void)
{
    struct stat current;
    return geteuid() != 0 ||
           (stat("/proc/self/ns/user", &current) == 0 && current.st_ino != HOST_NAMESPACE_INODE);
}

static const char *shared_folder_root(void)
{
    static char path[PATH_BYTES];
    (void)snprintf(path, sizeof(path), "/tmp/runsc-c-%u", geteuid());
    return path;
}

/* As for runc, root's own session in a system container keeps to the usual place. */
const char *rootless_state_root(void)
{
    static char path[PATH_MAX];
    const char *folder = getenv("XDG_RUNTIME_DIR");
    if (!folder || folder[0] != '/')
        return geteuid() == 0 ? NULL : shared_folder_root();
    if (geteuid() == 0 && (strcmp(getenv("USER") ?: "", "root") == 0 || !caller_is_rootless()))
        return NULL;
    (void)snprintf(path, sizeof(path), "%s/runsc-c", folder);
    return path;
}

int rootless_check_state_root(const char *root)
{
    if (geteuid() == 0 || strcmp(root, shared_folder_root()) != 0)
        return 0;
    struct stat status;
    if ((mkdir(root, 0700) < 0 && errno != EEXIST) || lstat(root, &status) < 0)
        return fail_errno("cannot make %s; set XDG_RUNTIME_DIR or give --root", root);
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || status.st_mode & 077)
        return fail("%s is not a folder of yours alone; set XDG_RUNTIME_DIR or give --root", root);
    return 0;
}
