#include "runsc-shim/do/view.h"

#include <dirent.h>
#include <errno.h>
#include <fts.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "platform/base/heap.h"
#include "runsc-shim/do/secrets.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"

/* apt refuses to work without it. */
#define APT_LOGS "/var/log/apt"

// clang-format off
/* Of /var, only what package managers and toolkits need: the rest is its services' data. */
static const char *const system_folders[] = {
    "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/usr", "/etc", "/opt", "/nix", "/gnu",
    "/var/lib/dpkg", "/var/lib/apt", "/var/lib/rpm", "/var/lib/pacman", "/var/lib/texmf",
    "/var/cache/apt", "/var/cache/debconf", "/var/cache/fontconfig", "/var/run", "/var/lock", NULL};

static const char *const scratch_folders[] = {"/tmp", "/run", "/var/tmp", NULL};
static const char *const kernel_folders[] = {"/proc", "/sys", "/dev", NULL};
static const char *const home_folders[] = {"/home", "/root", NULL};
// clang-format on

static char *must_copy(const char *text)
{
    char *copy = must_allocate(strlen(text) + 1, 1);
    span_copy(span_make(copy, strlen(text)), bytes_of_string(text));
    return copy;
}

static bool is_among(const char *path, const char *const *paths)
{
    while (*paths && strcmp(*paths, path) != 0)
        paths++;
    return *paths;
}

static bool is_directory(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool paths_cover(const cJSON *paths, const char *path)
{
    for (const cJSON *item = paths->child; item; item = item->next) {
        if (path_is_within(path, item->valuestring))
            return true;
    }
    return false;
}

void paths_add(cJSON *paths, const char *path)
{
    for (const cJSON *item = paths->child; item; item = item->next) {
        if (strcmp(path, item->valuestring) == 0)
            return;
    }
    cJSON *item = cJSON_CreateString(path);
    CHECK(cJSON_AddItemToArray(paths, item));
}

const struct place *view_place_of(const struct view *view, const char *path)
{
    const struct place *innermost = NULL;
    for (size_t index = 0; index < view->count; index++) {
        const struct place *place = &view->places[index];
        if (path_is_within(path, place->path) &&
            (!innermost || path_is_within(place->path, innermost->path)))
            innermost = place;
    }
    return innermost;
}

enum access view_access(const struct view *view, const char *path)
{
    const struct place *place = view_place_of(view, path);
    if (paths_cover(view->masked, path))
        return ACCESS_NONE;
    if (place)
        return place->access;
    bool is_shown = strcmp(view->rootfs, "/") == 0 && paths_cover(view->shown, path);
    return is_shown ? ACCESS_READ : view->root_access;
}

static struct place *place_at(struct view *view, const char *path)
{
    const struct place *place = view_place_of(view, path);
    return place && strcmp(place->path, path) == 0 ? &view->places[place - view->places] : NULL;
}

/* The first to claim a path has it. */
static void add_place(struct view *view, const char *path, const char *source, enum access access)
{
    if (place_at(view, path))
        return;
    view->places = heap_resize(view->places, view->count + 1, sizeof(*view->places));
    CHECK(view->places);
    view->places[view->count++] = (struct place){must_copy(path), must_copy(source), access};
}

static int add_real(struct view *view, const char *real, enum access access)
{
    if (path_is_within(real, "/proc") || path_is_within(real, "/sys") || strcmp(real, "/dev") == 0)
        return fail("%s cannot be shared: the sandbox has a /proc, /sys and /dev of its own", real);
    if (strcmp(real, "/") != 0)
        add_place(view, real, real, access);
    else if (strcmp(view->rootfs, "/") != 0)
        return fail("/ cannot be shared together with --rootfs");
    else
        view->root_access = view->root_access ?: access;
    return 0;
}

/* A link to a file shows as that file too, so that a program can be found by it. */
static void add_alias(struct view *view, const char *given, const char *real, enum access access)
{
    char folder[PATH_MAX], alias[PATH_MAX];
    if (!is_directory(real) &&
        realpath(strchr(given, '/') ? path_parent(given).text : ".", folder) &&
        join_path(SPAN_OF(alias), folder, path_last_name(given)) == 0 &&
        view_access(view, alias) == ACCESS_NONE && strcmp(folder, "/") != 0)
        add_place(view, alias, real, access);
}

static int add_named(struct view *view, const struct repeated_option *given, enum access access,
                     bool as_aliases)
{
    for (size_t index = 0; index < given->count; index++) {
        char real[PATH_MAX];
        if (!realpath(given->values[index], real))
            return fail_errno("cannot use --%s %s", access == ACCESS_READ ? "ro" : "rw",
                              given->values[index]);
        if (as_aliases)
            add_alias(view, given->values[index], real, access);
        else
            TRY(add_real(view, real, access));
    }
    return 0;
}

static int add_working_directory(struct view *view, bool review)
{
    const char *directory = view->directory;
    bool is_root = strcmp(directory, "/") == 0;
    bool is_named = is_root ? view->root_access != ACCESS_NONE : place_at(view, directory) != NULL;
    if (!is_named && path_holds_a_home(directory))
        return fail("the working directory %s is or holds a home; start in a project's folder, or "
                    "give --rw %s",
                    directory, directory);
    TRY(add_real(view, directory, ACCESS_WRITE));
    if (review && (is_root || view_access(view, directory) != ACCESS_WRITE))
        return fail("--review needs a working directory that is writable, and not /");
    if (review)
        place_at(view, directory)->access = ACCESS_REVIEW;
    return 0;
}

/* What the host would not let the caller read needs no mount. */
static void hide(struct view *view, const char *path)
{
    char real[PATH_MAX];
    if ((access(path, R_OK) < 0 && access(path, X_OK) < 0 && !view_place_of(view, path)) ||
        !realpath(path, real) || place_at(view, real) || strcmp(real, "/") == 0 ||
        view_access(view, real) == ACCESS_NONE)
        return;
    if (is_directory(real))
        add_place(view, real, real, ACCESS_NONE);
    else
        paths_add(view->masked, real);
}

/* Root's Gofer could read anything, so what is not for everyone counts as a secret. */
static int hide_private_settings(struct view *view)
{
    FTS *walk = fts_open((char *[]){"/etc", "/usr/local/etc", NULL},
                         FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    if (!walk)
        return fail_errno("cannot look for the secrets in /etc");
    bool is_at_work = path_is_within(view->directory, "/etc") ||
                      path_is_within(view->directory, "/usr/local/etc");
    for (FTSENT *entry; (entry = fts_read(walk));) {
        if ((entry->fts_info == FTS_F || entry->fts_info == FTS_D) &&
            !(entry->fts_statp->st_mode & S_IROTH)) {
            if (!is_at_work || !path_is_within(entry->fts_path, view->directory))
                hide(view, entry->fts_path);
            fts_set(walk, entry, FTS_SKIP);
        }
    }
    fts_close(walk);
    return 0;
}

static int hide_in_home(struct view *view, const char *home)
{
    for (const char *const *name = home_secrets; *name; name++) {
        char path[PATH_MAX];
        TRY(join_path(SPAN_OF(path), home, *name));
        if (view_access(view, path) != ACCESS_NONE)
            hide(view, path);
    }
    return 0;
}

/* Under sudo, HOME is not the home that a flag names. */
static int hide_in_homes(struct view *view)
{
    TRY(hide_in_home(view, view->home));
    TRY(hide_in_home(view, "/root"));
    bool is_any_shown = view_access(view, "/home") != ACCESS_NONE;
    for (size_t index = 0; index < view->count; index++) {
        const struct place *place = &view->places[index];
        is_any_shown |= place->access != ACCESS_NONE && path_is_within(place->path, "/home") &&
                        !path_is_within(place->path, view->home);
    }
    glob_t homes = {0};
    if (is_any_shown)
        glob("/home/*", GLOB_NOSORT, NULL, &homes);
    for (size_t index = 0; index < homes.gl_pathc; index++)
        hide_in_home(view, homes.gl_pathv[index]);
    globfree(&homes);
    return failure_status();
}

static int hide_secrets(struct view *view, const char *const *own_folders)
{
    for (const char *const *path = home_folders; *path; path++)
        hide(view, *path);
    for (const char *const *path = host_secrets; *path; path++)
        hide(view, *path);
    TRY(hide_in_homes(view));
    for (; *own_folders; own_folders++)
        hide(view, *own_folders);
    return geteuid() == 0 && view_access(view, "/etc") ? hide_private_settings(view) : 0;
}

/* Whether a mount point is missing in the rootfs at or below `path`. */
static bool lacks_mount_point(const struct view *view, const char *path)
{
    for (size_t index = 0; index < view->count; index++) {
        const char *point = view->places[index].path;
        char inside[PATH_MAX];
        struct stat status;
        if (path_is_within(point, path) && !view_place_of(view, path_parent(point).text) &&
            join_path(SPAN_OF(inside), view->rootfs, &point[1]) == 0 && lstat(inside, &status) < 0)
            return true;
    }
    return false;
}

/* Nothing is ever made in the image: a folder that lacks a mount point is shown entry by entry. */
// NOLINTNEXTLINE(misc-no-recursion): it goes only as deep as a path that the user named
static int show_entries(struct view *view, const char *path)
{
    char folder[PATH_MAX];
    TRY(join_path(SPAN_OF(folder), view->rootfs, path[0] ? &path[1] : "."));
    DIR *entries = opendir(folder);
    if (!entries)
        return fail_errno("cannot list %s", folder);
    for (const struct dirent *entry; (entry = readdir(entries));) {
        char child[PATH_MAX];
        if (is_among(entry->d_name, (const char *const[]){".", "..", NULL}) ||
            join_path(SPAN_OF(child), path, entry->d_name) < 0 || place_at(view, child) ||
            is_among(child, kernel_folders))
            continue;
        if (entry->d_type != DT_LNK && lacks_mount_point(view, child))
            show_entries(view, child);
        else
            paths_add(view->shown, child);
    }
    closedir(entries);
    return failure_status();
}

static int compare_places(const void *left, const void *right)
{
    return strcmp(((const struct place *)left)->path, ((const struct place *)right)->path);
}

void view_reveal(struct view *view, const char *path)
{
    char real[PATH_MAX];
    if (!realpath(path, real) || view_access(view, real) != ACCESS_NONE)
        return;
    add_place(view, real, real, ACCESS_READ);
    qsort(view->places, view->count, sizeof(*view->places), compare_places);
}

static int find_folders(struct view *view, const char *rootfs)
{
    if (!getcwd(view->directory, sizeof(view->directory)))
        return fail_errno("cannot find the working directory");
    if (!realpath(rootfs, view->rootfs))
        return fail_errno("cannot use --rootfs %s", rootfs);
    if (!realpath(getenv("HOME") ?: "", view->home) || !is_directory(view->home) ||
        strcmp(view->home, "/") == 0 || is_among(view->home, scratch_folders) ||
        paths_cover(view->shown, view->home) !=
            paths_cover(view->shown, path_parent(view->home).text))
        span_copy_string(SPAN_OF(view->home), bytes_of_string("/run/home"));
    return 0;
}

int view_make(struct view *view, const struct view_flags *flags, const char *const *own_folders)
{
    *view = (struct view){.shown = cJSON_CreateArray(),
                          .masked = cJSON_CreateArray(),
                          .read_only = cJSON_CreateArray(),
                          .pinned = cJSON_CreateArray()};
    for (const char *const *path = system_folders; *path && !flags->rootfs; path++)
        paths_add(view->shown, *path);
    TRY(find_folders(view, flags->rootfs ?: "/"));
    if (flags->rootfs && strcmp(view->rootfs, "/") == 0)
        return fail("--rootfs is for an image; to show all of the host, give --ro /");
    TRY(add_named(view, &flags->read_only, ACCESS_READ, false));
    TRY(add_named(view, &flags->writable, ACCESS_WRITE, false));
    TRY(add_working_directory(view, flags->review));
    for (const char *const *path = scratch_folders; *path; path++)
        add_place(view, *path, *path, ACCESS_NONE);
    add_place(view, view->home, view->home, ACCESS_NONE);
    if (!flags->rootfs && is_directory(APT_LOGS))
        add_place(view, APT_LOGS, APT_LOGS, ACCESS_NONE);
    TRY(hide_secrets(view, own_folders));
    TRY(add_named(view, &flags->read_only, ACCESS_READ, true));
    TRY(add_named(view, &flags->writable, ACCESS_WRITE, true));
    qsort(view->places, view->count, sizeof(*view->places), compare_places);
    return flags->rootfs ? show_entries(view, "") : failure_status();
}

void view_free(struct view *view)
{
    for (size_t index = 0; index < view->count; index++) {
        heap_free(view->places[index].path);
        heap_free(view->places[index].source);
    }
    heap_free(view->places);
    cJSON_Delete(view->shown);
    cJSON_Delete(view->masked);
    cJSON_Delete(view->read_only);
    cJSON_Delete(view->pinned);
}
