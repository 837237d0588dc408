#include "runsc-shim/do/guarded.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"

enum { WARNINGS_MAX = 20, SYMLINKS_MAX = 40 };

// clang-format off
#define SHELL_FILES                                                                            \
    ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".profile",    \
    ".zshrc", ".zshenv", ".zprofile", ".zlogin", ".zlogout", ".cshrc", ".tcshrc", ".kshrc",    \
    ".envrc", ".config/fish/config.fish"

#define GIT_SETTINGS                                                                           \
    ".git/config", ".git/config.worktree", ".git/commondir", ".git/modules/*/config",          \
    ".git/modules/*/*/config", ".git/modules/*/commondir", ".git/modules/*/*/commondir",       \
    ".gitconfig", ".config/git/config"

#define WORK_TREE_SETTINGS ".git/worktrees/*/config.worktree", ".git/worktrees/*/commondir"

#define GIT_HOOKS ".git/hooks", ".git/modules/*/hooks", ".git/modules/*/*/hooks"

/* ".git" counts only as a file or a link, which names the repository to use. */
static const char *const guarded[] = {SHELL_FILES, GIT_SETTINGS, GIT_HOOKS, ".git",
                                      ".git/hooks/*", NULL};

/* Of the repository that a ".git" file names. */
static const char *const guarded_elsewhere[] = {"config", "config.worktree", "commondir", "hooks",
                                                "hooks/*", NULL};

/* These are only reported, since a folder that holds them could otherwise not be removed. */
static const char *const watched[] = {
    "*/.git", "*/.git/config", "*/.git/commondir", "*/.git/hooks", "*/.git/hooks/*",
    WORK_TREE_SETTINGS, ".ssh/authorized_keys", ".ssh/config", ".ssh/rc", NULL};

/* Each matches the end of a path, or a folder on the way. */
static const struct {
    const char *kind;
    const char *const *patterns;
} persistent[] = {
    {"git hook", (const char *const[]){GIT_HOOKS, ".husky", ".githooks", NULL}},
    {"git settings", (const char *const[]){GIT_SETTINGS, WORK_TREE_SETTINGS, ".git",
                                           "etc/gitconfig", NULL}},
    {"rc file", (const char *const[]){SHELL_FILES, "etc/profile", "etc/profile.d", "etc/bash.bashrc",
                                      "etc/zsh", "etc/environment", NULL}},
    {"site-packages", (const char *const[]){"site-packages", "dist-packages", "sitecustomize.py",
                                            "usercustomize.py", NULL}},
    {"PATH folder", (const char *const[]){"bin", "sbin", "node_modules/.bin", NULL}},
    {"start-up", (const char *const[]){"etc/ld.so.*", "etc/cron*", "systemd/system", "systemd/user",
                                       ".config/autostart", ".ssh", ".vscode/tasks.json", NULL}},
};
// clang-format on

/* Some filesystems ignore case. */
static bool starts_with_any(const char *path, const char *const *patterns)
{
    for (; *patterns; patterns++) {
        int flags = FNM_PATHNAME | (strcmp(*patterns, ".git") == 0 ? 0 : FNM_LEADING_DIR);
        if (fnmatch(*patterns, path, flags | FNM_CASEFOLD) == 0)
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

static bool is_repository(const char *path, const struct stat *status)
{
    return S_ISDIR(status->st_mode) && strcmp(path_last_name(path), ".git") == 0;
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
            if (is_sample(path) || lstat(path, &status) < 0 || is_repository(path, &status))
                continue;
            struct stat target = {0};
            if (S_ISLNK(status.st_mode) && (stat(path, &target) < 0 || S_ISDIR(target.st_mode)))
                target = (struct stat){0};
            char stamp[128];
            (void)snprintf(stamp, sizeof(stamp), "%lu %ld %ld %ld %ld", status.st_ino,
                           status.st_ctim.tv_sec, status.st_ctim.tv_nsec, target.st_ctim.tv_sec,
                           target.st_ctim.tv_nsec);
            cJSON_AddStringToObject(notes, path, stamp);
        }
        globfree(&found);
    }
}

static void note_guarded(cJSON *notes, const char *folder)
{
    note_matches(notes, folder, guarded);
    static const char label[] = "gitdir: ";
    char path[PATH_MAX], line[PATH_MAX] = "";
    struct stat status;
    if (snprintf(path, sizeof(path), "%s/.git", folder) >= PATH_MAX || stat(path, &status) < 0 ||
        !S_ISREG(status.st_mode))
        return;
    SCOPED_FD fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (read(fd, line, sizeof(line) - 1) < 0 || strncmp(line, label, strlen(label)) != 0)
        return;
    line[strcspn(line, "\r\n")] = '\0';
    const char *named = &line[strlen(label)];
    if (snprintf(path, sizeof(path), "%s/%s", named[0] == '/' ? "" : folder, named) < PATH_MAX)
        note_matches(notes, path, guarded_elsewhere);
}

/* Keeps a path, and the folders above it, from being renamed or removed. */
static void pin(struct view *view, const char *path)
{
    struct path_text above;
    span_copy_string(SPAN_OF(above.text), bytes_of_string(path));
    for (; strcmp(above.text, "/") != 0; above = path_parent(above.text)) {
        if (view_access(view, path_parent(above.text).text) == ACCESS_WRITE)
            paths_add(view->pinned, above.text);
    }
}

/* Whether a flag names the file itself, or the repository or the hooks that it is among. */
static bool is_lifted(const struct view *view, const struct place *folder, const char *path)
{
    const struct place *place = view_place_of(view, path);
    return !place || strcmp(place->path, path) == 0 ||
           (place != folder && (strcmp(path_last_name(place->path), ".git") == 0 ||
                                strcmp(path_last_name(place->path), "hooks") == 0));
}

/* Finds the first symbolic link on a path, and puts its target in its place. */
static bool follow_first_link(struct path_text *path, struct path_text *link)
{
    for (size_t end = 0; path->text[end];) {
        end += 1 + strcspn(&path->text[end + 1], "/");
        struct path_text part, rest, folder, target = {""};
        span_copy_string(SPAN_OF(part.text), bytes_make(path->text, end));
        if (readlink(part.text, target.text, sizeof(target.text) - 1) < 0)
            continue;
        span_copy_string(SPAN_OF(rest.text), bytes_of_string(&path->text[end]));
        if (!realpath(path_parent(part.text).text, folder.text))
            return false;
        const char *base = strcmp(folder.text, "/") == 0 ? "" : folder.text;
        return snprintf(link->text, PATH_MAX, "%s/%s", base, path_last_name(part.text)) <
                   PATH_MAX &&
               snprintf(path->text, PATH_MAX, "%s/%s%s", target.text[0] == '/' ? "" : base,
                        target.text, rest.text) < PATH_MAX;
    }
    return false;
}

/* A link on the way to the file could be replaced by another, so each is pinned. */
static void guard_file(struct view *view, const struct place *folder, const char *path)
{
    struct path_text route, link;
    span_copy_string(SPAN_OF(route.text), bytes_of_string(path));
    for (size_t count = 0; count < SYMLINKS_MAX && follow_first_link(&route, &link); count++) {
        if (!is_lifted(view, folder, link.text))
            pin(view, link.text);
    }
    char real[PATH_MAX];
    struct stat status;
    if (!realpath(path, real) || view_access(view, real) < ACCESS_WRITE ||
        is_lifted(view, folder, real) || paths_cover(view->read_only, real) ||
        stat(real, &status) < 0 || is_repository(path, &status))
        return;
    paths_add(view->read_only, real);
    pin(view, path_parent(real).text);
}

void guard_files(struct view *view)
{
    for (size_t index = 0; index < view->count; index++) {
        const struct place *place = &view->places[index];
        cJSON *found = cJSON_CreateObject();
        if (place->access >= ACCESS_WRITE)
            note_guarded(found, place->path);
        for (const cJSON *file = found->child; file; file = file->next)
            guard_file(view, place, file->string);
        cJSON_Delete(found);
        if (place->access != ACCESS_WRITE)
            pin(view, path_parent(place->path).text);
    }
    for (const cJSON *file = view->masked->child; file; file = file->next)
        pin(view, path_parent(file->valuestring).text);
}

static int check_named(const struct view *view, const char *flag, const char *given)
{
    struct path_text route, link;
    char real[PATH_MAX];
    TRY(join_path(SPAN_OF(route.text), view->directory, given));
    for (size_t count = 0; count < SYMLINKS_MAX && follow_first_link(&route, &link); count++) {
        bool is_at_work =
            strcmp(view->directory, "/") != 0 && path_is_within(link.text, view->directory);
        if (is_at_work || view_access(view, path_parent(link.text).text) >= ACCESS_WRITE)
            return fail("--%s %s leads through the link %s, which a guest could have made; if you "
                        "mean %s, name that",
                        flag, given, link.text, realpath(given, real) ?: route.text);
    }
    return 0;
}

int guard_flags(const struct view *view, const struct view_flags *flags)
{
    for (size_t index = 0; index < flags->read_only.count; index++)
        TRY(check_named(view, "ro", flags->read_only.values[index]));
    for (size_t index = 0; index < flags->writable.count; index++)
        TRY(check_named(view, "rw", flags->writable.values[index]));
    return flags->rootfs ? check_named(view, "rootfs", flags->rootfs) : 0;
}

cJSON *guarded_survey(const struct view *view)
{
    cJSON *notes = cJSON_CreateObject();
    for (size_t index = 0; index < view->count; index++) {
        if (view->places[index].access == ACCESS_WRITE) {
            note_guarded(notes, view->places[index].path);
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
