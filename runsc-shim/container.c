#include "runsc-shim/container.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "platform/base/heap.h"
#include "runsc-shim/connection.h"
#include "runsc-shim/failure.h"

#define STATE_FILE "runsc-c.json"
#define CONTROL_SOCKET "control"

enum { STATE_VERSION = 1 };

static const char *const status_names[] = {"creating", "created", "running", "paused", "stopped"};

const char *status_name(enum status status)
{
    return status_names[status];
}

static bool is_valid_id(const char *id)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+-.";
    size_t length = strlen(id);
    return length > 0 && length <= NAME_MAX && strspn(id, allowed) == length &&
           strcmp(id, ".") != 0 && strcmp(id, "..") != 0;
}

static int folder_path(struct span path, const char *root, const char *id)
{
    if (!is_valid_id(id))
        return fail("\"%s\" is not a valid container id: use 1 to %d letters, digits and _+-.", id,
                    NAME_MAX);
    return join_path(path, root, id);
}

static int fail_as_missing(const char *id)
{
    return fail("container %s does not exist", id);
}

static struct host_process parse_process(struct json object)
{
    return (struct host_process){(pid_t)json_unsigned(json_member(object, "pid"), INT_MAX, 0),
                                 json_unsigned(json_member(object, "started"), UINT64_MAX, 0)};
}

static void add_process(cJSON *state, const char *name, struct host_process process)
{
    cJSON *object = cJSON_AddObjectToObject(state, name);
    cJSON_AddNumberToObject(object, "pid", process.pid);
    cJSON_AddNumberToObject(object, "started", (double)process.start_time);
}

static void add_copy(cJSON *state, const char *name, struct json value)
{
    if (json_is_set(value))
        cJSON_AddItemToObject(state, name, cJSON_Duplicate(value.item, true));
}

static enum status parse_status(struct json value)
{
    for (enum status status = CREATING; status <= STOPPED; status++) {
        if (strcmp(status_names[status], json_string(value, "")) == 0)
            return status;
    }
    json_fail(value, "is not a status");
    return STOPPED;
}

bool container_has_entry(const struct container *container, const char *name)
{
    return faccessat(container->directory, name, F_OK, 0) == 0;
}

static int load(struct container *container)
{
    if (!container_has_entry(container, STATE_FILE))
        return fail_as_missing(container->id);
    char name[PATH_MAX];
    (void)snprintf(name, sizeof(name), "%s/%s/" STATE_FILE, container->root, container->id);
    json_file_free(&container->file);
    TRY(json_file_load(&container->file, container->directory, STATE_FILE, name));
    struct json state = json_root(&container->file);
    if (json_unsigned(json_required(state, "version"), UINT32_MAX, 0) > STATE_VERSION)
        return fail("%s was written by a newer runsc-c", name);

    container->status = parse_status(json_required(state, "status"));
    container->stand_in = parse_process(json_required(state, "standIn"));
    container->sentry = parse_process(json_required(state, "sentry"));
    container->is_member = json_boolean(json_member(state, "member"), false);
    container->is_paused_inside = json_boolean(json_member(state, "pausedInside"), false);
    heap_free(container->policy);
    container->policy = heap_string(bytes_of_string(json_string(json_member(state, "policy"), "")));
    container->bundle = json_string(json_required(state, "bundle"), "");
    container->rootfs = json_string(json_required(state, "rootfs"), "");
    span_copy_string(SPAN_OF(container->created.text),
                     bytes_of_string(json_string(json_required(state, "created"), "")));
    container->annotations = json_member(state, "annotations");
    container->hooks = json_member(state, "hooks");
    container->summary = json_member(state, "summary");
    resolvers_load(&container->resolvers, json_member(state, "resolvers"));
    cgroup_load(&container->cgroup, json_member(state, "cgroup"));
    if (!host_process_is_alive(container->stand_in))
        container->status = STOPPED;
    return failure_status();
}

int container_save(struct container *container)
{
    cJSON *state = cJSON_CreateObject();
    cJSON_AddNumberToObject(state, "version", STATE_VERSION);
    cJSON_AddStringToObject(state, "status", status_name(container->status));
    add_process(state, "standIn", container->stand_in);
    add_process(state, "sentry", container->sentry);
    cJSON_AddBoolToObject(state, "member", container->is_member);
    cJSON_AddBoolToObject(state, "pausedInside", container->is_paused_inside);
    cJSON_AddStringToObject(state, "policy", container->policy ?: "");
    cJSON_AddStringToObject(state, "bundle", container->bundle);
    cJSON_AddStringToObject(state, "rootfs", container->rootfs);
    cJSON_AddStringToObject(state, "created", container->created.text);
    add_copy(state, "annotations", container->annotations);
    add_copy(state, "hooks", container->hooks);
    if (container->summary.item)
        cJSON_AddItemReferenceToObject(state, "summary", (cJSON *)container->summary.item);
    resolvers_save(&container->resolvers, cJSON_AddObjectToObject(state, "resolvers"));
    cgroup_save(&container->cgroup, cJSON_AddObjectToObject(state, "cgroup"));
    char *text = cJSON_PrintUnformatted(state);
    cJSON_Delete(state);
    int result =
        text ? replace_file(container->directory, STATE_FILE, text) : fail("out of memory");
    cJSON_free(text);
    return result;
}

cJSON *container_describe(const struct container *container)
{
    cJSON *state = cJSON_CreateObject();
    cJSON_AddStringToObject(state, "ociVersion", OCI_VERSION);
    cJSON_AddStringToObject(state, "id", container->id);
    cJSON_AddNumberToObject(state, "pid",
                            container->status == STOPPED ? 0 : container->stand_in.pid);
    cJSON_AddStringToObject(state, "status", status_name(container->status));
    cJSON_AddStringToObject(state, "bundle", container->bundle);
    cJSON_AddStringToObject(state, "rootfs", container->rootfs);
    cJSON_AddStringToObject(state, "created", container->created.text);
    add_copy(state, "annotations", container->annotations);
    cJSON_AddStringToObject(state, "owner", "");
    return state;
}

static int open_folder(struct container *container, const char *path)
{
    container->directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (container->directory >= 0)
        return 0;
    return errno == ENOENT ? fail_as_missing(container->id) : fail_errno("cannot open %s", path);
}

static int lock_folder(struct container *container)
{
    if (flock(container->directory, LOCK_EX) < 0)
        return fail_errno("cannot lock container %s", container->id);
    return 0;
}

int container_claim(struct container *container, const char *root, const char *id,
                    const struct config *config)
{
    char path[PATH_MAX];
    TRY(folder_path(SPAN_OF(path), root, id));
    TRY(make_directories(root, 0700));
    if (mkdir(path, 0700) < 0)
        return errno == EEXIST ? fail("container %s already exists", id)
                               : fail_errno("cannot make %s", path);
    *container = (struct container){.root = root,
                                    .id = id,
                                    .directory = -1,
                                    .status = CREATING,
                                    .bundle = config->bundle,
                                    .rootfs = config->rootfs,
                                    .created = timestamp_now(),
                                    .annotations = config->annotations,
                                    .hooks = config->hooks};
    resolvers_locate(&container->resolvers, config);
    if (open_folder(container, path) == 0 && lock_folder(container) == 0)
        return 0;
    rmdir(path);
    return -1;
}

bool container_exists(const char *root, const char *id)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof(path), "%s/%s/" STATE_FILE, root, id);
    return is_valid_id(id) && access(path, F_OK) == 0;
}

int container_open(struct container *container, const char *root, const char *id)
{
    char path[PATH_MAX];
    TRY(folder_path(SPAN_OF(path), root, id));
    container->root = root;
    container->id = id;
    TRY(open_folder(container, path));
    return load(container);
}

int container_lock(struct container *container)
{
    TRY(lock_folder(container));
    return load(container);
}

bool container_is_busy(struct container *container)
{
    return flock(container->directory, LOCK_EX | LOCK_NB) < 0;
}

void container_unlock(struct container *container)
{
    flock(container->directory, LOCK_UN);
}

void container_close(struct container *container)
{
    close_fd(&container->directory);
    cgroup_free(&container->cgroup);
    heap_free(MOVE(container->policy));
    json_file_free(&container->file);
}

int container_forget(struct container *container)
{
    static const char *const entries[] = {
        CONTROL_SOCKET, POLICY_SOCKET,       IDLE_POLICY_SOCKET,  (TRUST_FILE ".new"), TRUST_FILE,
        QUOTA_FILE,     (QUOTA_FILE ".new"), (STATE_FILE ".new"), STATE_FILE};
    resolvers_record_change(&container->resolvers);
    for (size_t index = 0; index < ARRAY_LENGTH(entries); index++)
        unlinkat(container->directory, entries[index], 0);
    char path[PATH_MAX];
    TRY(folder_path(SPAN_OF(path), container->root, container->id));
    return rmdir(path) < 0 && errno != ENOENT ? fail_errno("cannot remove %s", path) : 0;
}

void container_forget_remains(const char *root, const char *id)
{
    char path[PATH_MAX];
    if (folder_path(SPAN_OF(path), root, id) < 0)
        return;
    SCOPED_FD directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0 || flock(directory, LOCK_EX | LOCK_NB) < 0 || container_exists(root, id))
        return;
    unlinkat(directory, CONTROL_SOCKET, 0);
    unlinkat(directory, STATE_FILE ".new", 0);
    rmdir(path);
}

int container_listen(const struct container *container)
{
    return socket_listen(container->directory, CONTROL_SOCKET);
}

int container_connect(const struct container *container)
{
    int connection = socket_connect(container->directory, CONTROL_SOCKET);
    if (connection == -ECONNREFUSED)
        return fail("container not running");
    return connection < 0 ? fail_with(-connection, "cannot reach container %s", container->id)
                          : connection;
}
