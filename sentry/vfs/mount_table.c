/* The mounts of a tree as /proc lists them. */
#include "sentry/vfs/mount.h"

/* Fields are separated by white space, so it is escaped within them. */
static void append_field(struct text *text, struct bytes field)
{
    for (size_t index = 0; index < field.length; index++) {
        uint8_t byte = field.data[index];
        if (byte == ' ' || byte == '\t' || byte == '\n' || byte == '\\')
            text_printf(text, "\\%03o", byte);
        else
            text_append(text, BYTES_OF(byte));
    }
    text_append(text, bytes_of_string(" "));
}

static void append_path(struct text *text, const struct path *path, const struct path *root)
{
    SCOPED_TEXT(names);
    path_append_names(path, root, &names);
    append_field(text, text_bytes(&names));
    text->failed |= names.failed;
}

static const char *access_option(const struct mount *mount)
{
    return mount->flags & MOUNT_READ_ONLY ? "ro" : "rw";
}

static void append_options(struct text *text, const struct mount *mount)
{
    text_printf(text, "%s%s%s%s,%s", access_option(mount),
                mount->flags & MOUNT_NO_SETUID ? ",nosuid" : "",
                mount->flags & MOUNT_NO_DEVICES ? ",nodev" : "",
                mount->flags & MOUNT_NO_EXECUTE ? ",noexec" : "",
                mount->flags & MOUNT_NO_ACCESS_TIMES ? "noatime" : "relatime");
}

void mounts_describe(const struct fs_context *context, struct text *text)
{
    LIST_FOR_EACH (struct mount, mount, &context->tree->mounts, tree_link) {
        struct path top = {mount, mount->root};
        if (!path_is_under(&top, &context->root))
            continue;
        append_field(text, bytes_of_string(mount->source));
        append_path(text, &top, &context->root);
        text_printf(text, "%s ", mount->filesystem->ops->name);
        append_options(text, mount);
        text_printf(text, " 0 0\n");
    }
}

void mounts_describe_fully(const struct fs_context *context, struct text *text)
{
    LIST_FOR_EACH (struct mount, mount, &context->tree->mounts, tree_link) {
        struct path top = {mount, mount->root};
        if (!path_is_under(&top, &context->root))
            continue;
        const struct filesystem *filesystem = mount->filesystem;
        const struct mount *parent = mount->point.mount ? mount->point.mount : mount;
        text_printf(text, "%u %u %u:%u ", mount->id, parent->id, device_major(filesystem->device),
                    device_minor(filesystem->device));
        struct mount whole = {.root = filesystem->root};
        append_path(text, &(struct path){&whole, mount->root}, NULL);
        append_path(text, &top, &context->root);
        append_options(text, mount);
        text_printf(text, " - %s ", filesystem->ops->name);
        append_field(text, bytes_of_string(mount->source));
        text_printf(text, "%s\n", access_option(mount));
    }
}
