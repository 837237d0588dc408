/* Finding the command as the guest will, so that one in a hidden folder can be explained. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runsc-shim/do/plan.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, FIRST_LINE_BYTES = 256 };

enum finding { MISSING, FORBIDDEN, HIDDEN, FOUND };

/* A home is too much to suggest, so there it is the file alone. */
static void suggest(const struct view *view, const char *file, cJSON *wanted)
{
    struct path_text folder = path_parent(file);
    const struct place *place = view_place_of(view, file);
    bool is_broad =
        strcmp(folder.text, "/") == 0 || (place && strcmp(place->path, folder.text) == 0);
    if (view_access(view, file) == ACCESS_NONE)
        paths_add(wanted, is_broad ? file : folder.text);
}

static bool is_in_image(const struct view *view, const char *path)
{
    char inside[PATH_MAX];
    struct stat status;
    return strcmp(view->rootfs, "/") != 0 && path[0] == '/' && !view_place_of(view, path) &&
           join_path(SPAN_OF(inside), view->rootfs, &path[1]) == 0 && lstat(inside, &status) == 0;
}

/* Adds what --ro would have to name to `wanted`. */
static enum finding examine(const struct view *view, const char *path, cJSON *wanted)
{
    char real[PATH_MAX], folder[PATH_MAX], named[PATH_MAX];
    struct stat status;
    if (is_in_image(view, path))
        return FOUND;
    if (!realpath(path, real) || stat(real, &status) < 0 ||
        !realpath(strchr(path, '/') ? path_parent(path).text : ".", folder) ||
        join_path(SPAN_OF(named), folder, path_last_name(path)) < 0 ||
        (strcmp(view->rootfs, "/") != 0 && !view_place_of(view, named)))
        return MISSING;
    if (!S_ISREG(status.st_mode) || !(status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
        return FORBIDDEN;
    if (view_access(view, named) && (view_access(view, real) || is_in_image(view, real)))
        return FOUND;
    suggest(view, named, wanted);
    suggest(view, real, wanted);
    return HIDDEN;
}

static enum finding examine_with_interpreter(const struct view *view, const char *path,
                                             cJSON *wanted)
{
    enum finding finding = examine(view, path, wanted);
    if (finding < HIDDEN || is_in_image(view, path))
        return finding;
    char line[FIRST_LINE_BYTES] = "";
    SCOPED_FD fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || read(fd, line, sizeof(line) - 1) < 2 || strncmp(line, "#!", 2) != 0)
        return finding;
    char *rest = NULL;
    const char *interpreter = strtok_r(&line[2], " \t\n", &rest);
    return interpreter && examine(view, interpreter, wanted) == HIDDEN ? HIDDEN : finding;
}

static const char *search_path(const struct process_config *process)
{
    const char **entry = process->environment;
    while (strncmp(*entry, "PATH=", strlen("PATH=")) != 0)
        entry++;
    return &(*entry)[strlen("PATH=")];
}

/* Only the first one that is hidden adds to `wanted`. */
static enum finding search(const struct plan *plan, const char *name, cJSON *wanted)
{
    enum finding best = MISSING;
    for (const char *rest = search_path(&plan->config.process); rest && best != FOUND;) {
        int length = (int)strcspn(rest, ":");
        SCOPED_TEXT(path);
        text_printf(&path, "%.*s%s%s", length, rest, length ? "/" : "", name);
        cJSON *unwanted = cJSON_CreateArray();
        enum finding finding = examine_with_interpreter(&plan->view, path.data ?: "",
                                                        wanted->child ? unwanted : wanted);
        cJSON_Delete(unwanted);
        best = MAX(best, finding);
        rest = rest[length] ? &rest[length + 1] : NULL;
    }
    return best;
}

int plan_check_command(const struct plan *plan)
{
    const char *name = plan->config.process.arguments[0];
    cJSON *wanted = cJSON_CreateArray();
    enum finding finding = strchr(name, '/') ? examine_with_interpreter(&plan->view, name, wanted)
                                             : search(plan, name, wanted);
    SCOPED_TEXT(flags);
    for (const cJSON *path = wanted->child; path; path = path->next)
        text_printf(&flags, " --ro %s", path->valuestring);
    cJSON_Delete(wanted);
    if (finding == FOUND && flags.data) {
        fail("the first %s in PATH is hidden, so a later one runs; for the first, add%s", name,
             flags.data);
        failure_warn();
    } else if (finding == HIDDEN) {
        fail("%s needs a folder that is hidden from the sandbox; add%s", name, flags.data ?: "");
    } else if (finding == FORBIDDEN) {
        fail_with(EACCES, "cannot run %s", name);
    } else if (finding == MISSING) {
        fail("%s: command not found", name);
    }
    return finding == FOUND ? 0 : finding == FORBIDDEN ? EXIT_CANNOT_RUN : EXIT_NOT_FOUND;
}
