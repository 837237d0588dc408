#include "runsc-shim/do/guarded.h"

#include <fnmatch.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "runsc-shim/failure.h"

enum { WARNINGS_MAX = 20 };

// clang-format off
#define SHELL_FILES                                                                            \
    ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".profile",    \
    ".zshrc", ".zshenv", ".zprofile", ".zlogin", ".zlogout", ".cshrc", ".tcshrc", ".kshrc",    \
    ".envrc", ".config/fish/config.fish"

#define GIT_SETTINGS                                                                           \
    ".git/config", ".git/config.worktree", ".git/commondir", ".git/modules/*/config",          \
    ".git/modules/*/*/config", ".gitconfig", ".config/git/config"

#define GIT_HOOKS ".git/hooks", ".git/modules/*/hooks", ".git/modules/*/*/hooks"

/* ".git" counts only as a file or a link, which names the repository to use. */
static const char *const guarded[] = {SHELL_FILES, GIT_SETTINGS, GIT_HOOKS, ".git", NULL};

/* These are only reported, since a folder that holds them could otherwise not be removed. */
static const char *const watched[] = {
    ".git/hooks/*", "*/.git", "*/.git/config", "*/.git/hooks/*",
    ".git/worktrees/*/config.worktree", ".git/worktrees/*/commondir", NULL};

/* Each matches the end of a path, or a folder on the way. */
static const struct {
    const char *kind;
    const char *const *patterns;
} persistent[] = {
    {"git hook", (const char *const[]){GIT_HOOKS, ".husky", ".githooks", NULL}},
    {"git settings", (const char *const[]){GIT_SETTINGS, "etc/gitconfig", NULL}},
    {"rc file", (const char *const[]){SHELL_FILES, "etc/profile", "etc/profile.d", "etc/bash.bashrc",
                                      "etc/zsh", "etc/environment", NULL}},
    {"site-packages", (const char *const[]){"site-packages", "dist-packages", "sitecustomize.py",
                                            "usercustomize.py", NULL}},
    {"PATH folder", (const char *const[]){"bin", "sbin", "node_modules/.bin", NULL}},
    {"start-up", (const char *const[]){"etc/ld.so.*", "etc/cron*", "systemd/system", "systemd/user",
                                       ".config/autostart", ".ssh", ".vscode/tasks.json", NULL}},
};
// clang-format on

static bool starts_with_any(const char *path, const char *const *patterns)
{
    for (; *patterns; patterns++) {
        int flags = FNM_PATHNAME | (strcmp(*patterns, ".git") == 0 ? 0 : FNM_LEADING_DIR);
        if (fnmatch(*patterns, path, flags) == 0)
            return true;
    }
    return false;
}

static bool is_sample(const char *path)
{
    return fnmatch("*/hooks/*.sample", path, 0) == 0;
}

bool path_is_guarded(const char *path)
{
    return starts_with_any(path, guarded);
}

const char *persistence_of(const char *path)
{
    for (size_t index = 0; index < ARRAY_LENGTH(persistent) && !is_sample(path); index++) {
        for (const char *slash = strchr(path, '/'); slash; slash = strchr(&slash[1], '/')) {
            if (starts_with_any(&slash[1], persistent[index].patterns))
                return persistent[index].kind;
        }
    }
    return NULL;
}

/* Appends an object's member for each match, whose value changes whenever the file does. */
static void note_matches(cJSON *notes, const char *folder, const char *const *patterns)
{
    for (; *patterns; patterns++) {
        SCOPED_TEXT(pattern);
        for (const char *next = folder; *next; next++)
            text_printf(&pattern, "%s%c", strchr("*?[\\", *next) ? "\\" : "", *next);
        text_printf(&pattern, "/%s", *patterns);
        glob_t found = {0};
        if (!pattern.failed)
            glob(pattern.data, GLOB_NOSORT, NULL, &found);
        for (size_t index = 0; index < found.gl_pathc; index++) {
            const char *path = found.gl_pathv[index];
            struct stat status;
            if (is_sample(path) || lstat(path, &status) < 0 ||
                (S_ISDIR(status.st_mode) && strcmp(path_last_name(path), ".git") == 0))
                continue;
            char stamp[80];
            (void)snprintf(stamp, sizeof(stamp), "%lu %ld %ld", status.st_ino,
                           status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
            cJSON_AddStringToObject(notes, path, stamp);
        }
        globfree(&found);
    }
}

static void guard_file(struct view *view, const struct place *folder, const char *path)
{
    char real[PATH_MAX];
    if (!realpath(path, real) || view_access(view, real) < ACCESS_WRITE)
        return;
    const struct place *place = view_place_of(view, real);
    bool is_lifted = !place || strcmp(place->path, real) == 0 ||
                     (place != folder && strcmp(path_last_name(place->path), ".git") == 0);
    if (is_lifted)
        return;
    paths_add(view->read_only, real);
    for (struct path_text above = path_parent(real); strcmp(above.text, "/") != 0;
         above = path_parent(above.text)) {
        if (view_access(view, path_parent(above.text).text) == ACCESS_WRITE)
            paths_add(view->pinned, above.text);
    }
}

void guard_files(struct view *view)
{
    for (size_t index = 0; index < view->count; index++) {
        const struct place *place = &view->places[index];
        cJSON *found = cJSON_CreateObject();
        if (place->access >= ACCESS_WRITE)
            note_matches(found, place->path, guarded);
        for (const cJSON *file = found->child; file; file = file->next)
            guard_file(view, place, file->string);
        cJSON_Delete(found);
    }
}

cJSON *guarded_survey(const struct view *view)
{
    cJSON *notes = cJSON_CreateObject();
    for (size_t index = 0; index < view->count; index++) {
        if (view->places[index].access == ACCESS_WRITE) {
            note_matches(notes, view->places[index].path, guarded);
            note_matches(notes, view->places[index].path, watched);
        }
    }
    return notes;
}

void guarded_report(const struct view *view, const cJSON *before)
{
    cJSON *after = guarded_survey(view);
    size_t count = 0;
    for (const cJSON *file = after->child; file; file = file->next) {
        const cJSON *former = cJSON_GetObjectItemCaseSensitive(before, file->string);
        if ((former && strcmp(former->valuestring, file->valuestring) == 0) ||
            ++count > WARNINGS_MAX)
            continue;
        fail("%s %s, and the host may run what it holds", file->string,
             former ? "has changed" : "is new");
        failure_warn();
    }
    if (count > WARNINGS_MAX) {
        fail("and so it is with %zu more files", count - WARNINGS_MAX);
        failure_warn();
    }
    cJSON_Delete(after);
}
