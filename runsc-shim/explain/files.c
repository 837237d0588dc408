/* What a sandbox has of the host's files. Their names are looked at, and never their contents. */
#include <fts.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "runsc-shim/do/secrets.h"
#include "runsc-shim/explain/explain.h"
#include "runsc-shim/files.h"
#include "runsc-shim/paths.h"

enum { SEARCH_DEPTH = 4, SEARCH_ENTRIES_MAX = 100000, SECRETS_PER_MOUNT_MAX = 50 };

static bool is_engine_socket(const char *name)
{
    return strcmp(name, "docker.sock") == 0 || strcmp(name, "containerd.sock") == 0 ||
           strcmp(name, "podman.sock") == 0 || strcmp(name, "crio.sock") == 0;
}

static bool is_hidden(const struct explanation *explanation, const char *inside)
{
    JSON_FOR_EACH (path, json_member(explanation->summary, "hidden")) {
        if (strcmp(inside, json_string(path, "")) == 0)
            return true;
    }
    return false;
}

/* Gives whether it is a secret. */
static bool examine(struct explanation *explanation, const char *host, const char *inside)
{
    if (is_engine_socket(path_last_name(host)))
        add_finding(explanation, WARNINGS, "engine-socket", host,
                    "%s is mounted. It gives root on the host to a sandbox whose policy lists it.",
                    host);
    if (!file_looks_secret(host) && !file_looks_secret(inside))
        return false;
    add_finding(explanation, CREDENTIALS, "file", inside, "The host's %s.", host);
    return true;
}

static void search_mount(struct explanation *explanation, char *source, const char *destination)
{
    FTS *walk = fts_open((char *[]){source, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
    size_t seen = 0, secrets = 0;
    FTSENT *entry = NULL;
    while (walk && (entry = fts_read(walk)) && ++seen < SEARCH_ENTRIES_MAX &&
           secrets < SECRETS_PER_MOUNT_MAX) {
        if (entry->fts_info == FTS_DP)
            continue;
        SCOPED_TEXT(inside);
        text_printf(&inside, "%s%s", destination, &entry->fts_path[strlen(source)]);
        bool skips = inside.failed || is_hidden(explanation, inside.data);
        bool is_secret = !skips && examine(explanation, entry->fts_path, inside.data);
        secrets += is_secret;
        if (skips || is_secret || entry->fts_level >= SEARCH_DEPTH)
            fts_set(walk, entry, FTS_SKIP);
    }
    if (entry)
        add_finding(explanation, CREDENTIALS, "unsearched", source,
                    "Perhaps more in %s, which is too large to search.", source);
    if (walk)
        fts_close(walk);
}

static void explain_mount(struct explanation *explanation, struct json mount)
{
    const char *destination = word_of(mount, "destination");
    char source[PATH_MAX];
    if (!realpath(word_of(mount, "source"), source))
        span_copy_string(SPAN_OF(source), bytes_of_string(word_of(mount, "source")));
    bool moved = strcmp(source, destination) != 0;
    add_finding(explanation, SHARES, word_of(mount, "access"), source, "%s%s%s, %s.", source,
                moved ? " as " : "", moved ? destination : "",
                word_is(mount, "access", "writable") ? "writable" : "read-only");
    if (word_is(mount, "access", "writable"))
        add_finding(explanation, PERSISTS, "writable", source, "What it writes in %s.", source);
    if (word_is(mount, "access", "reviewed"))
        add_finding(explanation, PERSISTS, "reviewed", source,
                    "What it writes in %s, but only if you apply it.", source);
    if (path_holds_a_home(source))
        add_finding(explanation, WARNINGS, "mounted-home", source,
                    "%s is mounted, and is or holds a home.", source);
    search_mount(explanation, source, destination);
}

/* Lists the paths that have the summary's `name`, or only those of them that exist below `top`. */
static void explain_paths(struct explanation *explanation, const char *name, const char *top,
                          const char *introduction)
{
    SCOPED_TEXT(list);
    JSON_FOR_EACH (element, json_member(explanation->summary, name)) {
        const char *path = json_string(element, "/");
        char host[PATH_MAX];
        struct stat status;
        if (!top || (join_path(SPAN_OF(host), top, &path[1]) == 0 && lstat(host, &status) == 0))
            text_printf(&list, "%s%s", list.length ? ", " : "", path);
    }
    if (list.length)
        add_finding(explanation, SHARES, name, list.data, "%s %s.", introduction, list.data);
}

static void explain_root(struct explanation *explanation)
{
    struct json summary = explanation->summary;
    const char *rootfs = word_of(summary, "rootfs");
    bool is_writable = word_is(summary, "root", "writable");
    bool is_host = strcmp(rootfs, "/") == 0;
    bool is_partial = is_host && json_member(summary, "shown").item;
    if (is_partial)
        explain_paths(explanation, "shown", rootfs, "For reading, the system folders");
    else
        add_finding(explanation, SHARES, "rootfs", rootfs, "%s as its root, %s.", rootfs,
                    is_writable ? "writable" : "read-only");
    if (is_writable)
        add_finding(explanation, PERSISTS, "rootfs", rootfs, "What it writes in its root, %s.",
                    rootfs);
    if (word_is(summary, "root", "overlay"))
        add_finding(explanation, INSIDE, "overlay", NULL,
                    "What it writes to its root, in an overlay that goes when it ends.");
    if (is_host && !is_partial)
        add_finding(explanation, WARNINGS, "mounted-home", rootfs,
                    "The host's whole root is mounted.");
    add_finding(explanation, INSIDE, "memory-files", NULL,
                "Its own /proc, /sys, /dev and every tmpfs.");
}

void explain_files(struct explanation *explanation)
{
    explain_root(explanation);
    JSON_FOR_EACH (mount, json_member(explanation->summary, "mounts"))
        explain_mount(explanation, mount);
    explain_paths(explanation, "read_only", NULL, "Kept read-only:");
    explain_paths(explanation, "hidden", NULL, "Kept hidden:");
}
