#include "runsc-shim/policy/reach.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <unistd.h>

#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"
#include "runsc-shim/paths.h"

/* The host follows no more in one path. */
enum { SYMLINKS_MAX = 40 };

static bool is_within(const char *path, const char *place)
{
    char real[PATH_MAX];
    return place && realpath(place, real) && path_is_within(path, real);
}

/* A guest cannot redirect a path there, so only where it ends counts. */
static bool shows_under_overlay(const struct config *config, const char *path)
{
    char real[PATH_MAX];
    if (!realpath(path, real) || !is_within(real, config->rootfs))
        return false;
    if (!config->shown_paths || strcmp(config->rootfs, "/") != 0)
        return true;
    bool shows = false;
    for (const char **shown = config->shown_paths; *shown; shown++)
        shows |= path_is_within(real, *shown);
    for (size_t index = 0; index < config->mount_count; index++)
        shows &= !path_is_within(real, config->mounts[index].destination);
    return shows;
}

static bool is_shared(const struct config *config, const char *real, bool by_writing)
{
    bool shared = !config->overlay && is_within(real, config->rootfs);
    for (size_t index = 0; index < config->mount_count; index++) {
        const struct mount_config *mount = &config->mounts[index];
        if (!by_writing || !(mount->flags & MS_RDONLY))
            shared |= is_within(real, mount->source.data);
    }
    return shared;
}

/* Gives false for anything but a symlink. */
static bool find_target(const char *link, struct path_text *target)
{
    char content[PATH_MAX] = "", folder[PATH_MAX];
    return readlink(link, content, sizeof(content) - 1) > 0 &&
           realpath(path_parent(link).text, folder) &&
           snprintf(target->text, sizeof(target->text), "%s/%s", content[0] == '/' ? "" : folder,
                    content) < PATH_MAX;
}

/* Any folder on the way counts, since a guest that can write there can redirect the path. */
// NOLINTNEXTLINE(misc-no-recursion): `links_left` bounds it
static bool leads_through(const struct config *config, struct path_text path, bool by_writing,
                          int *links_left)
{
    for (char *slash = strchr(path.text, '\0'); slash; slash = strrchr(path.text, '/')) {
        *slash = '\0';
        struct path_text found;
        if (realpath(path.text, found.text) && is_shared(config, found.text, by_writing))
            return true;
        if (find_target(path.text, &found) && (*links_left)-- > 0 &&
            leads_through(config, found, by_writing, links_left))
            return true;
    }
    return false;
}

int path_make_absolute(struct span absolute, const char *path)
{
    char here[PATH_MAX] = "/";
    if (path[0] != '/' && !getcwd(here, sizeof(here)))
        return fail_errno("cannot find the working directory");
    return join_path(absolute, here, path);
}

int host_file_check(const struct config *config, const char *what, const char *path)
{
    struct path_text absolute;
    TRY(path_make_absolute(SPAN_OF(absolute.text), path));
    if (leads_through(config, absolute, true, &(int){SYMLINKS_MAX}))
        return fail("%s %s is within the guest's reach; keep it outside the rootfs and the "
                    "writable bind mounts",
                    what, path);
    return 0;
}

int host_secret_check(const struct config *config, const char *what, const char *path)
{
    struct path_text absolute;
    TRY(path_make_absolute(SPAN_OF(absolute.text), path));
    if ((config->overlay && shows_under_overlay(config, path)) ||
        leads_through(config, absolute, false, &(int){SYMLINKS_MAX}))
        return fail("%s %s is within the guest's reach; keep it outside the rootfs and the bind "
                    "mounts",
                    what, path);
    return 0;
}
