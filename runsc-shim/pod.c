#include "runsc-shim/pod.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runsc-shim/failure.h"
#include "runsc-shim/policy/pod_policy.h"

enum { SENTRY_SHARES_MIN = 1024, SHARES_MAX = 262144, DECIMAL = 10 };

/* containerd's name for an annotation, and then CRI-O's. */
static const char *const type_keys[] = {"io.kubernetes.cri.container-type",
                                        "io.kubernetes.cri-o.ContainerType"};
static const char *const pod_keys[] = {"io.kubernetes.cri.sandbox-id",
                                       "io.kubernetes.cri-o.SandboxID"};

static const char *annotation(struct json annotations, const char *const keys[static 2])
{
    return json_string(json_member(annotations, keys[0]),
                       json_string(json_member(annotations, keys[1]), ""));
}

/* An engine sets its own, but may pass the other's on from a pod that wants into a stranger's. */
static int check_agreement(struct json annotations, const char *const keys[static 2])
{
    const char *first = annotation(annotations, keys);
    if (strcmp(first, json_string(json_member(annotations, keys[1]), first)) == 0)
        return 0;
    return fail("the annotations %s and %s disagree", keys[0], keys[1]);
}

static bool has_type(struct json annotations, const char *type)
{
    return strcmp(annotation(annotations, type_keys), type) == 0;
}

/* A namespace that a container asks for. */
struct wish {
    const char *kind; /* as in /proc/PID/ns */
    const char *path;
};

static bool is_named_by(const struct container *container, const void *argument)
{
    const struct wish *wish = argument;
    char path[PATH_MAX];
    (void)snprintf(path, sizeof(path), "/proc/%d/ns/%s", container->stand_in.pid, wish->kind);
    return strcmp(path, wish->path) == 0;
}

static bool has_namespace(pid_t pid, const struct wish *wish)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof(path), "/proc/%d/ns/%s", pid, wish->kind);
    struct stat ours, theirs;
    return stat(wish->path, &ours) == 0 && stat(path, &theirs) == 0 &&
           ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
}

static bool is_in_namespace(const struct container *container, const void *argument)
{
    return has_namespace(container->stand_in.pid, argument);
}

static int reopen(struct container *container, struct span own_id, const char *root, const char *id)
{
    container_close(container);
    *container = (struct container){.directory = -1};
    span_copy_string(own_id, bytes_of_string(id));
    return container_open(container, root, (const char *)own_id.data);
}

typedef bool container_test(const struct container *container, const void *argument);

/* Leaves the first container that has a sandbox and passes the test open in `found`. */
static bool search(struct container *found, struct span id, const char *root, container_test *test,
                   const void *argument)
{
    DIR *folder = opendir(root);
    bool passes = false;
    for (struct dirent *entry = NULL; folder && !passes && (entry = readdir(folder));) {
        if (!container_exists(root, entry->d_name))
            continue;
        if (reopen(found, id, root, entry->d_name) < 0)
            failure_forget();
        else
            passes = found->status != STOPPED && found->status != CREATING && test(found, argument);
    }
    if (folder)
        closedir(folder);
    return passes;
}

/*
 * Strangers meet in the caller's namespaces, and every stand-in is in its pid namespace. There only
 * the path itself says which container is meant.
 */
static bool find_owner(struct pod *pod, const char *root, const char *kind, const char *path)
{
    const struct wish wish = {kind, path};
    if (!path)
        return false;
    return search(&pod->peer, SPAN_OF(pod->peer_id), root, is_named_by, &wish) ||
           (strcmp(kind, "pid") != 0 && !has_namespace(getpid(), &wish) &&
            search(&pod->peer, SPAN_OF(pod->peer_id), root, is_in_namespace, &wish));
}

static int refuse_path(const char *kind, const char *path, const char *advice)
{
    return fail("cannot join the %s namespace %s: it is not that of a running runsc-c container%s",
                kind, path, advice);
}

/* Gives whether there is one. */
static int find_peer(struct pod *pod, const char *root, const struct config *config)
{
    const struct namespace_paths *paths = &config->joined;
    const char *pod_id = annotation(config->annotations, pod_keys);
    bool in_pod = has_type(config->annotations, "container") && pod_id[0];
    bool is_named = in_pod && container_exists(root, pod_id);
    if (find_owner(pod, root, "pid", paths->pid))
        return 1;
    /* CRI-O binds the pod's namespaces to files of its own. */
    if (paths->pid && (!is_named || strncmp(paths->pid, "/proc/", strlen("/proc/")) == 0))
        return refuse_path("pid", paths->pid, "");
    if (is_named)
        return reopen(&pod->peer, SPAN_OF(pod->peer_id), root, pod_id) ?: 1;
    if (has_type(config->annotations, "sandbox"))
        return 0;
    if (find_owner(pod, root, "ipc", paths->ipc))
        return 1;
    if (paths->ipc)
        return refuse_path("ipc", paths->ipc,
                           in_pod ? "; under CRI-O, set drop_infra_ctr = false" : "");
    return find_owner(pod, root, "uts", paths->uts);
}

/* A container with neither a path nor a new namespace is in the caller's. */
static bool shares(const struct pod *pod, const struct config *config, const char *kind, int flag,
                   const char *path)
{
    char callers[PATH_MAX];
    (void)snprintf(callers, sizeof(callers), "/proc/self/ns/%s", kind);
    return !(config->new_namespaces & flag) &&
           is_in_namespace(&pod->peer, &(struct wish){kind, path ?: callers});
}

static int choose_shares(struct pod *pod, const struct config *config)
{
    const struct namespace_paths *paths = &config->joined;
    pod->shares =
        (paths->pid ? CONTROL_SHARE_PROCESSES : 0) |
        (shares(pod, config, "ipc", CLONE_NEWIPC, paths->ipc) ? CONTROL_SHARE_IPC : 0) |
        (shares(pod, config, "uts", CLONE_NEWUTS, paths->uts) ? CONTROL_SHARE_NAMES : 0) |
        (shares(pod, config, "net", CLONE_NEWNET, config->network_path) ? CONTROL_SHARE_NETWORK
                                                                        : 0);
    if (paths->ipc && !(pod->shares & CONTROL_SHARE_IPC))
        return fail("cannot join the ipc namespace %s: it is not that of container %s, whose "
                    "sandbox this one must join",
                    paths->ipc, pod->peer_id);
    return 0;
}

static bool has_sentry_of(const struct container *container, const struct container *other)
{
    return container->sentry.pid == other->sentry.pid &&
           container->sentry.start_time == other->sentry.start_time;
}

static bool started_sandbox_of(const struct container *container, const void *member)
{
    return !container->is_member && has_sentry_of(container, member);
}

static int open_first(struct pod *pod)
{
    const struct container *peer = &pod->peer;
    if (!peer->is_member)
        return reopen(&pod->first, SPAN_OF(pod->first_id), peer->root, peer->id);
    if (!search(&pod->first, SPAN_OF(pod->first_id), peer->root, started_sandbox_of, peer))
        return fail("cannot join the sandbox of container %s, which has ended", peer->id);
    return 0;
}

int pod_find(struct pod *pod, const struct settings *settings, const struct config *config)
{
    TRY(check_agreement(config->annotations, type_keys));
    TRY(check_agreement(config->annotations, pod_keys));
    TRY(pod_policy_name(&pod->policy, settings, config->annotations));
    if (!TRY(find_peer(pod, settings->root, config)))
        return 0;
    if (pod->peer.status != CREATED && pod->peer.status != RUNNING &&
        !(pod->peer.status == PAUSED && pod->peer.is_paused_inside))
        return fail("cannot join the sandbox of container %s, which is %s", pod->peer_id,
                    status_name(pod->peer.status));
    TRY(choose_shares(pod, config));
    /* An annotation may come from an image, so by itself it opens no sandbox. */
    pod->is_joined = pod->shares != 0;
    if (!pod->is_joined)
        return 0;
    TRY(open_first(pod));
    return pod_policy_adopt(pod, settings, config);
}

void pod_close(struct pod *pod)
{
    container_close(&pod->peer);
    container_unlock(&pod->first); /* the stand-in may still have its descriptor */
    container_close(&pod->first);
    text_free(&pod->policy);
}

struct visit {
    const struct container *first;
    member_visitor *visitor; /* NULL to stop at the first member */
    const void *argument;
};

static bool ends_visit(const struct container *container, const void *argument)
{
    const struct visit *visit = argument;
    return container->is_member && has_sentry_of(container, visit->first) &&
           (!visit->visitor || visit->visitor(container, visit->argument) < 0);
}

int pod_visit_members(const struct container *first, member_visitor *visit, const void *argument)
{
    char id[NAME_MAX + 1];
    SCOPED_CONTAINER(member);
    struct visit each = {first, visit, argument};
    return search(&member, SPAN_OF(id), first->root, ends_visit, &each) ? -1 : 0;
}

bool pod_has_members(const struct container *first)
{
    return pod_visit_members(first, NULL, NULL) < 0;
}

void pod_adjust_resources(struct resources *resources, struct json annotations)
{
    if (!resources->cpu_shares || !has_type(annotations, "sandbox"))
        return;
    struct json pods = json_member(annotations, "io.kubernetes.cri.sandbox-cpu-shares");
    int64_t shares = MIN(strtoll(json_string(pods, ""), NULL, DECIMAL), (long long)SHARES_MAX);
    resources->cpu_shares = MAX(MAX(resources->cpu_shares, shares), (int64_t)SENTRY_SHARES_MIN);
}
