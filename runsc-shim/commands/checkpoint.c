#include "runsc-shim/commands/commands.h"
#include "runsc-shim/explain/summary.h"
#include "runsc-shim/image/options.h"
#include "runsc-shim/image/stored.h"
#include "runsc-shim/image/transfer.h"
#include "runsc-shim/lifecycle.h"
#include "runsc-shim/policy/keeper.h"
#include "runsc-shim/policy/reach.h"

struct manner {
    bool leaves_running;
    uint32_t processor_level;
};

/* The policy's record goes with whichever image is not left in the folder. */
static int commit(const struct container *container, struct draft *draft)
{
    SCOPED_STORED_IMAGE(earlier);
    stored_image_peek(&earlier, draft->folder);
    draft_seal(draft);
    TRY(keeper_keep_record(container, &draft->index));
    int result = draft_commit(draft);
    authority_drop(draft->is_committed ? &earlier.index : &draft->index);
    return result;
}

/* One that is to end never runs again once it is saved, so its files stay as the image has them. */
static int save(struct container *container, struct draft *draft, struct manner manner)
{
    SCOPED_FD connection = TRY(container_connect(container));
    TRY(transfer_save(connection, draft, manner.processor_level));
    if (manner.leaves_running)
        close_fd(&connection);
    TRY(commit(container, draft));
    return manner.leaves_running ? 0 : lifecycle_destroy(container);
}

/* Its Sentry and Gofer must run, but `pause` has stopped its tasks in the Sentry too. */
static int save_frozen(struct container *container, struct draft *draft, struct manner manner)
{
    if (cgroup_thaw(&container->cgroup) < 0)
        return fail("cannot thaw the cgroup of container %s", container->id);
    int result = save(container, draft, manner);
    if (container->status == PAUSED)
        TRY(cgroup_freeze(&container->cgroup));
    return result;
}

/* A guest that could write on the way to the folder would choose where the command writes. */
static int check_container(const struct container *container, const char *folder)
{
    if (container->status != RUNNING && container->status != PAUSED)
        return fail("cannot checkpoint container %s, which is %s", container->id,
                    status_name(container->status));
    if (!container->summary.item)
        return fail("cannot checkpoint container %s, which was made by an older runsc-c",
                    container->id);
    if (json_is_set(json_member(container->summary, "job")))
        return fail("cannot checkpoint container %s, which was made by do and has no bundle to "
                    "restore it with",
                    container->id);
    SCOPED_CONFIG(config);
    summary_recall_files(container->summary, &config);
    return host_file_check(&config, "the image", folder);
}

static int checkpoint(const struct settings *settings, char **arguments)
{
    struct image_options given = IMAGE_OPTIONS_DEFAULT;
    struct manner manner = {0};
    const char *level = NULL;
    const struct option options[] = {
        {"leave-running", 0, NULL, "let it go on, where it would be deleted",
         .flag = &manner.leaves_running},
        {"cpu-level", 0, "N", "say that it needs only x86-64-vN, not all that this host has",
         .value = &level},
        IMAGE_OPTIONS(given),
        {"link-remap", 0, NULL, "ignored", .flag = &given.ignored},
        {"tcp-skip-in-flight", 0, NULL, "ignored", .flag = &given.ignored},
        {0}};
    TRY(options_parse(&checkpoint_command.syntax, options, arguments));
    TRY(image_options_check(&given));
    if (level && !options_is_among(level, "1|2|3|4"))
        return fail("--cpu-level must be 1, 2, 3 or 4, not \"%s\"", level);
    manner.processor_level = level ? level[0] - '0' : 0;
    SCOPED_CONTAINER(container);
    TRY(container_open(&container, settings->root, arguments[0]));
    TRY(container_lock(&container));
    TRY(check_container(&container, given.path));
    SCOPED_DRAFT(draft);
    TRY(draft_open(&draft, given.path));
    bool is_frozen = container.status == PAUSED && !container.is_paused_inside;
    return (is_frozen ? save_frozen : save)(&container, &draft, manner);
}

const struct command checkpoint_command = {
    {"checkpoint", "ID", "Save a running container to an image", 1, 1, false}, checkpoint};
