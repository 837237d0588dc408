/* The two ends of a review. */
#include "runsc-shim/review/apply.h"

#include <fcntl.h>

#include "runsc-shim/commands/commands.h"
#include "runsc-shim/files.h"
#include "runsc-shim/review/show.h"

static int apply(const struct settings *settings, char **arguments)
{
    (void)settings;
    bool forced = false;
    const struct option options[] = {
        {"force", 0, NULL, "also change git's hooks and settings, and rc files", .flag = &forced},
        {0}};
    TRY(options_parse(&apply_command.syntax, options, arguments));
    SCOPED_SAVED_REVIEW(review);
    TRY(store_load(&review, arguments[0]));
    SCOPED_FD root = open("/", O_PATH | O_CLOEXEC);
    SCOPED_FD top = open_beneath(root, &review.directory[1], O_PATH | O_DIRECTORY);
    if (top < 0)
        return fail_with(-top, "nothing was applied: cannot open %s", review.directory);
    TRY(review_apply(&review, top, forced));
    show_warnings(
        &(struct shown_changes){&review.set, review.id, review.directory, review.directory});
    return store_remove(review.id);
}

static int discard(const struct settings *settings, char **arguments)
{
    (void)settings;
    TRY(options_parse(&discard_command.syntax, NO_OPTIONS, arguments));
    SCOPED_SAVED_REVIEW(review);
    TRY(store_find(&review, arguments[0]));
    return store_remove(review.id);
}

const struct command apply_command = {
    {"apply", "[ID]", "Make a saved review's changes on the host", 0, 1, false}, apply};

const struct command discard_command = {{"discard", "[ID]", "Forget a saved review", 0, 1, false},
                                        discard};
