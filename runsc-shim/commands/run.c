/* run, and restore, which is the same with an image in place of the bundle's program. */
#include "runsc-shim/commands/commands.h"
#include "runsc-shim/image/options.h"
#include "runsc-shim/image/transfer.h"
#include "runsc-shim/lifecycle.h"
#include "runsc-shim/policy/authority.h"
#include "runsc-shim/policy/reach.h"

#define RUN_OPTIONS(creation, keep)                                                      \
    CREATION_OPTIONS(creation),                                                          \
        {"detach", 'd', NULL, "return once it has started",                              \
         .flag = &(creation).attachment.detach},                                         \
        {"keep", 0, NULL, "do not delete the container when it exits", .flag = &(keep)}, \
    {                                                                                    \
        "no-subreaper", 0, NULL, "ignored", .flag = &(creation).ignored                  \
    }

/* Closes the image, so that deleting it frees what no guest has mapped. */
static int load(const struct container *container, struct stored_image *image)
{
    SCOPED_FD connection = TRY(container_connect(container));
    int result = transfer_load(connection, image);
    stored_image_close(image);
    return result;
}

/* `image` may be NULL. */
static int run_bundle(const struct settings *settings, const struct creation *creation,
                      const char *id, bool keep, struct stored_image *image)
{
    SCOPED_CONFIG(config);
    TRY(config_load(&config, creation->bundle));
    config.overlay = settings->overlay;
    config.image = image ? image->path : NULL;
    config.process.is_restored = image;
    if (image) /* or one clone could change the pages of all */
        TRY(host_file_check(&config, "the image", image->path));
    if (settings->authority_key)
        TRY(authority_check_folder(&config));
    SCOPED_CONTAINER(container);
    struct stand_in stand_in;
    TRY(lifecycle_create(&container, &stand_in, settings, &config, id, &creation->attachment));
    if ((image && load(&container, image) < 0) || lifecycle_start(&container) < 0)
        return lifecycle_abandon_start(&container, &stand_in);
    container_unlock(&container);
    if (creation->attachment.detach)
        return 0;
    int code = stand_in_follow(&stand_in);
    failure_report();
    if (!keep)
        lifecycle_remove_after_exit(&container);
    return code;
}

static int run(const struct settings *settings, char **arguments)
{
    struct creation creation = {.bundle = "."};
    bool keep = false;
    const struct option options[] = {RUN_OPTIONS(creation, keep), {0}};
    TRY(options_parse(&run_command.syntax, options, arguments));
    return run_bundle(settings, &creation, arguments[0], keep, NULL);
}

/* Gives -1 for none. */
static int open_key(const struct stored_image *image)
{
    int fd = authority_open(&image->index);
    if (image->index.authority && fd < 0) {
        fail("this host lacks the image's key in %s, so a program must read its certificates again "
             "for intercepted hosts, and look names up again",
             authority_folder().text);
        failure_warn();
    }
    return fd;
}

static int restore(const struct settings *settings, char **arguments)
{
    struct creation creation = {.bundle = "."};
    struct image_options given = IMAGE_OPTIONS_DEFAULT;
    bool keep = false, verify = false;
    const struct option options[] = {
        RUN_OPTIONS(creation, keep),
        {"verify", 0, NULL, "also check the checksums of the image's pages", .flag = &verify},
        IMAGE_OPTIONS(given),
        {"tcp-close", 0, NULL, "ignored", .flag = &given.ignored},
        {"lsm-profile", 0, "NAME", "ignored", .value = &given.ignored_value},
        {"lsm-mount-context", 0, "LABEL", "ignored", .value = &given.ignored_value},
        {0}};
    TRY(options_parse(&restore_command.syntax, options, arguments));
    TRY(image_options_check(&given));
    SCOPED_STORED_IMAGE(image);
    TRY(stored_image_open(&image, given.path, verify));
    SCOPED_FD key = open_key(&image);
    struct settings own = *settings;
    own.authority_key = MAX(key, 0);
    return run_bundle(&own, &creation, arguments[0], keep, &image);
}

const struct command run_command = {
    {"run", "ID", "Create and start a container, and exit with its status", 1, 1, false}, run};

const struct command restore_command = {
    {"restore", "ID", "Run a container from a bundle and an image", 1, 1, false}, restore};
