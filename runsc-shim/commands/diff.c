#include "runsc-shim/commands/commands.h"
#include "runsc-shim/review/review.h"
#include "runsc-shim/review/show.h"
#include "runsc-shim/review/store.h"

struct form {
    bool patch, json;
};

static int show(const struct shown_changes *shown, struct form form)
{
    if (form.json)
        return show_json(shown);
    if (form.patch)
        return show_patch(shown);
    show_list(shown);
    return 0;
}

static int show_saved(const char *id, struct form form)
{
    SCOPED_SAVED_REVIEW(review);
    TRY(store_load(&review, id));
    return show(&(struct shown_changes){&review.set, review.id, review.directory, review.directory},
                form);
}

/* The working directory of `do --review`, or NULL. */
static const char *reviewed_directory(const struct container *container)
{
    JSON_FOR_EACH (mount, json_member(container->summary, "mounts")) {
        if (strcmp(json_string(json_member(mount, "access"), ""), "reviewed") == 0)
            return json_string(json_member(mount, "destination"), NULL);
    }
    return NULL;
}

static int show_running(const struct settings *settings, const char *id, struct form form)
{
    SCOPED_CONTAINER(container);
    TRY(container_open(&container, settings->root, id));
    if (container.status != RUNNING && container.status != CREATED)
        return fail("container %s is %s, and only one that runs can be compared", id,
                    status_name(container.status));
    const char *reviewed = reviewed_directory(&container);
    SCOPED_MAPPING(changes);
    SCOPED_CHANGES(set);
    TRY(review_fetch(&container, reviewed ?: "/", form.patch, &changes));
    TRY(changes_parse(&set, changes.bytes));
    return show(&(struct shown_changes){&set, id, reviewed ?: "/", reviewed ?: container.rootfs},
                form);
}

static int diff(const struct settings *settings, char **arguments)
{
    struct form form = {0};
    const struct option options[] = {
        {"patch", 'p', NULL, "also show how the contents differ", .flag = &form.patch},
        {"json", 0, NULL, "print the list as JSON", .flag = &form.json},
        {0}};
    TRY(options_parse(&diff_command.syntax, options, arguments));
    if (form.patch && form.json)
        return fail("give --patch or --json, not both");
    const char *id = arguments[0];
    if (!id || store_has(id))
        return show_saved(id, form);
    return container_exists(settings->root, id)
               ? show_running(settings, id, form)
               : fail("there is no saved review or container %s", id);
}

const struct command diff_command = {
    {"diff", "[ID]", "List what a saved review, or a container with an overlay, has changed", 0, 1,
     false},
    diff};
