#include "runsc-shim/pod.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runsc-shim/failure.h"

#define NO_NETWORK "none"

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

static bool is_in_namespace(const struct container *container, const void *argument)
{
    const struct wish *wish = argument;
    char path[PATH_MAX];
    (void)snprintf(path, sizeof(path), "/proc/%d/ns/%s", container->stand_in.pid, wish->kind);
    /* Every stand-in is in its caller's pid namespace, so only the path itself tells them apart. */
    if (strcmp(wish->kind, "pid") == 0)
        return strcmp(path, wish->path) == 0;
    struct stat ours, theirs;
    return stat(wish->path, &ours) == 0 && stat(path, &theirs) == 0 &&
           ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
}

static void close_peer(struct pod *pod)
{
    container_close(&pod->peer);
    pod->peer = (struct container){.directory = -1};
}

typedef bool container_test(const struct container *container, const void *argument);

static bool open_if_passes(struct pod *pod, const char *root, const char *id, container_test *test,
                           const void *argument)
{
    close_peer(pod);
    if (!container_exists(root, id))
        return false;
    span_copy_string(SPAN_OF(pod->peer_id), bytes_of_string(id));
    if (container_open(&pod->peer, root, pod->peer_id) < 0) {
        failure_forget();
        return false;
    }
    return pod->peer.status != STOPPED && pod->peer.status != CREATING &&
           test(&pod->peer, argument);
}

/* Leaves the first container that has a sandbox and passes the test open as the peer. */
static bool search(struct pod *pod, const char *root, container_test *test, const void *argument)
{
    DIR *folder = opendir(root);
    bool found = false;
    for (struct dirent *entry = NULL; folder && !found && (entry = readdir(folder));)
        found = open_if_passes(pod, root, entry->d_name, test, argument);
    if (folder)
        closedir(folder);
    return found;
}

static bool find_owner(struct pod *pod, const char *root, const char *kind, const char *path)
{
    return path && search(pod, root, is_in_namespace, &(struct wish){kind, path});
}

static int refuse_path(const char *kind, const char *path, const char *advice)
{
    return fail("cannot join the %s namespace %s: it is not that of a running runsc-c container%s",
                kind, path, advice);
}

static int open_named_pod(struct pod *pod, const char *root, const char *id)
{
    close_peer(pod);
    span_copy_string(SPAN_OF(pod->peer_id), bytes_of_string(id));
    TRY(container_open(&pod->peer, root, pod->peer_id));
    return 1;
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
        return open_named_pod(pod, root, pod_id);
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

/* Annotations only add layers, so a name that begins with another's is at least as strict. */
static void name_policy(struct text *name, const struct settings *settings, struct json annotations)
{
    const char *chosen = json_string(json_member(annotations, "runsc-c.policy"), "");
    const char *narrowing = json_string(json_member(annotations, "runsc-c.policy.narrow"), "");
    bool is_annotated = chosen[0] || narrowing[0];
    if (settings->no_network) {
        text_printf(name, NO_NETWORK);
    } else if (settings->policy || is_annotated) {
        text_printf(name, "policy %s\n", settings->policy ?: "");
        if (is_annotated)
            text_printf(name, "%s\n%s\n", chosen, narrowing);
    }
}

/* A Sentry that has fallen can use every link that it holds, so a sandbox has one policy. */
static int adopt_policy(struct pod *pod)
{
    const char *own = pod->policy.length ? pod->policy.data : "";
    const char *peers = pod->peer.policy;
    if (!(pod->shares & CONTROL_SHARE_NETWORK)) {
        bool is_guarded = peers[0] || faccessat(pod->peer.directory, POLICY_SOCKET, F_OK, 0) == 0;
        if (strcmp(own, NO_NETWORK) == 0 || !(own[0] || is_guarded))
            return 0;
        return fail("with a network policy or audit log, a container that joins the sandbox of "
                    "container %s must share its network too",
                    pod->peer_id);
    }
    if (strncmp(own, peers, strlen(own)) != 0)
        return fail("this container's network policy is not that of container %s, whose sandbox "
                    "and network it would share",
                    pod->peer_id);
    text_free(&pod->policy);
    text_printf(&pod->policy, "%s", peers);
    return 0;
}

int pod_find(struct pod *pod, const struct settings *settings, const struct config *config)
{
    TRY(check_agreement(config->annotations, type_keys));
    TRY(check_agreement(config->annotations, pod_keys));
    pod->is_joined = TRY(find_peer(pod, settings->root, config));
    name_policy(&pod->policy, settings, config->annotations);
    if (pod->is_joined) {
        if (pod->peer.status != CREATED && pod->peer.status != RUNNING &&
            !(pod->peer.status == PAUSED && pod->peer.is_paused_inside))
            return fail("cannot join the sandbox of container %s, which is %s", pod->peer_id,
                        status_name(pod->peer.status));
        TRY(choose_shares(pod, config));
        TRY(adopt_policy(pod));
    }
    return pod->policy.failed ? fail("out of memory") : 0;
}

void pod_close(struct pod *pod)
{
    close_peer(pod);
    text_free(&pod->policy);
}

struct visit {
    const struct container *first;
    member_visitor *visitor; /* NULL to stop at the first member */
};

static bool ends_visit(const struct container *container, const void *argument)
{
    const struct visit *visit = argument;
    return container->is_member && container->sentry.pid == visit->first->sentry.pid &&
           container->sentry.start_time == visit->first->sentry.start_time &&
           (!visit->visitor || visit->visitor(visit->first, container) < 0);
}

int pod_visit_members(const struct container *first, member_visitor *visit)
{
    SCOPED_POD(pod);
    return search(&pod, first->root, ends_visit, &(struct visit){first, visit}) ? -1 : 0;
}

bool pod_has_members(const struct container *first)
{
    return pod_visit_members(first, NULL) < 0;
}

void pod_adjust_resources(struct resources *resources, struct json annotations)
{
    if (!resources->cpu_shares || !has_type(annotations, "sandbox"))
        return;
    struct json pods = json_member(annotations, "io.kubernetes.cri.sandbox-cpu-shares");
    int64_t shares = MIN(strtoll(json_string(pods, ""), NULL, DECIMAL), (long long)SHARES_MAX);
    resources->cpu_shares = MAX(MAX(resources->cpu_shares, shares), (int64_t)SENTRY_SHARES_MIN);
}
