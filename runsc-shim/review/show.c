#include "runsc-shim/review/show.h"

#include <stdio.h>

#include "runsc-shim/do/guarded.h"
#include "runsc-shim/failure.h"

enum { WARNINGS_MAX = 20 };

static const char *verb_of(const struct change *change)
{
    return !change->old_mode ? "added" : change->mode ? "changed" : "removed";
}

static const char *type_of(uint32_t mode)
{
    static const char *const types[] = {[S_IFREG >> 12] = "file",   [S_IFDIR >> 12] = "folder",
                                        [S_IFLNK >> 12] = "link",   [S_IFIFO >> 12] = "fifo",
                                        [S_IFCHR >> 12] = "device", [S_IFBLK >> 12] = "device",
                                        [S_IFSOCK >> 12] = "socket"};
    return types[mode >> 12];
}

static const char *persistence(const struct shown_changes *shown, const struct change *change)
{
    if (!change->mode || S_ISDIR(change->mode))
        return NULL;
    SCOPED_TEXT(path);
    /* The working directory's own name counts, as it may be a folder of programs. */
    text_printf(&path, "/%s/%s", path_last_name(shown->directory), change->path);
    return path.failed ? NULL : persistence_of(path.data);
}

static void append_path(struct text *text, const struct shown_changes *shown,
                        const struct change *change)
{
    text_printf(text, "%s", strcmp(shown->directory, "/") == 0 ? "/" : "");
    append_escaped(text, change->path);
}

static void append_target(struct text *text, const struct change *change)
{
    struct path_text target;
    span_copy_string(SPAN_OF(target.text), change_target(change));
    append_escaped(text, target.text);
}

void show_change(const struct shown_changes *shown, const struct change *change)
{
    SCOPED_TEXT(line);
    text_printf(&line, "%-8s", verb_of(change));
    append_path(&line, shown, change);
    if (S_ISDIR(change->mode ?: change->old_mode))
        text_printf(&line, "/");
    if (S_ISLNK(change->mode)) {
        text_printf(&line, " -> ");
        append_target(&line, change);
    }
    if (change->old_mode && change->mode && ((change->old_mode ^ change->mode) & S_IFMT))
        text_printf(&line, " (was a %s)", type_of(change->old_mode));
    else if (change->old_mode && change->mode && change->old_mode != change->mode)
        text_printf(&line, " (mode %o, was %o)", change->mode & ALLPERMS,
                    change->old_mode & ALLPERMS);
    const char *kind = persistence(shown, change);
    if (kind)
        text_printf(&line, " [persists: %s]", kind);
    puts(line.data ?: "");
}

void show_list(const struct shown_changes *shown)
{
    for (size_t index = 0; index < shown->set->count; index++)
        show_change(shown, &shown->set->changes[index]);
}

static void add_mode(cJSON *object, const char *name, uint32_t mode)
{
    char digits[sizeof("7777")];
    (void)snprintf(digits, sizeof(digits), "%04o", mode & ALLPERMS);
    if (mode)
        cJSON_AddStringToObject(object, name, digits);
}

static cJSON *describe(const struct shown_changes *shown, const struct change *change)
{
    cJSON *object = cJSON_CreateObject();
    SCOPED_TEXT(path);
    SCOPED_TEXT(target);
    append_path(&path, shown, change);
    cJSON_AddStringToObject(object, "path", path.data);
    cJSON_AddStringToObject(object, "change", verb_of(change));
    cJSON_AddStringToObject(object, "type", type_of(change->mode ?: change->old_mode));
    add_mode(object, "mode", change->mode);
    add_mode(object, "old_mode", change->old_mode);
    if (S_ISREG(change->mode))
        cJSON_AddNumberToObject(object, "size", (double)change->size);
    if (S_ISLNK(change->mode)) {
        append_target(&target, change);
        cJSON_AddStringToObject(object, "target", target.data);
    }
    const char *kind = persistence(shown, change);
    if (kind)
        cJSON_AddStringToObject(object, "persists", kind);
    return object;
}

int show_json(const struct shown_changes *shown)
{
    cJSON *whole = cJSON_CreateObject();
    cJSON_AddNumberToObject(whole, "version", 1);
    cJSON_AddItemToObject(whole, "id", json_escaped(shown->id));
    cJSON_AddItemToObject(whole, "directory", json_escaped(shown->directory));
    cJSON *changes = cJSON_AddArrayToObject(whole, "changes");
    for (size_t index = 0; index < shown->set->count; index++)
        cJSON_AddItemToArray(changes, describe(shown, &shown->set->changes[index]));
    return json_print(whole, true);
}

void show_warnings(const struct shown_changes *shown)
{
    size_t count = 0;
    for (size_t index = 0; index < shown->set->count; index++) {
        const struct change *change = &shown->set->changes[index];
        const char *kind = persistence(shown, change);
        bool is_skipped = S_ISCHR(change->mode) || S_ISBLK(change->mode) || S_ISSOCK(change->mode);
        if ((!kind && !is_skipped) || ++count > WARNINGS_MAX)
            continue;
        if (is_skipped)
            fail("%s is a %s, and was not made", change->path, type_of(change->mode));
        else
            fail("the host may run %s (%s)", change->path, kind);
        failure_warn();
    }
    if (count > WARNINGS_MAX) {
        fail("and so it is with %zu more files", count - WARNINGS_MAX);
        failure_warn();
    }
}
