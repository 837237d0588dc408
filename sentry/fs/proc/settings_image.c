/*
 * The settings that a guest has written, each as its name and its text. The others come from the
 * restoring command.
 */
#include <stdio.h>

#include "sentry/fs/proc/files.h"
#include "sentry/fs/synthetic/content.h"
#include "sentry/vfs/inode_image.h"
#include "sentry/vfs/walk.h"

enum { NAME_BYTES = 128 };

/* The tables are ours, so the recursions over them are shallow. */
struct tour {
    struct image *image;
    const struct synthetic_entry *network;
};

static const struct synthetic_entry *children_of(const struct tour *tour,
                                                 const struct synthetic_entry *entry)
{
    return entry->find_children ? tour->network : entry->children;
}

/* Only what the guest could write again may replace the bundle's. */
static int check_writable(struct image *image, const char *name)
{
    char text[sizeof("/proc/sys/") + NAME_BYTES];
    (void)snprintf(text, sizeof(text), "/proc/sys/%s", name);
    for (size_t index = 0; text[index]; index++) {
        if (text[index] == '.')
            text[index] = '/';
    }
    struct pathname file = pathname_make(image->root, text);
    SCOPED_PATH(path);
    TRY(path_resolve(&file, 0, &path));
    TRY(path_check_writable(&path));
    struct inode *inode = path_inode(&path);
    return inode_is_synthetic(inode) && image_may_access(image, inode, MAY_WRITE) ? 0 : -EACCES;
}

static int visit_value(struct image *image, const char *name, const struct synthetic_entry *entry)
{
    struct synthetic_node node = {.entry = entry, .kernel = image->kernel};
    SCOPED_TEXT(text);
    if (!image->loading)
        TRY(content_generate(&node, &text));
    struct bytes value = text_bytes(&text);
    image_bytes(image, &value, PAGE_BYTES, &text);
    if (!image->loading || image->error)
        return image->error;
    content_note_written(image->kernel, entry);
    return image_check(image, check_writable(image, name) ?: entry->store(&node, value),
                       "cannot set the sysctl %s", name);
}

static int save_table(const struct tour *tour, const char *prefix,
                      const struct synthetic_entry *entry)
{
    for (; entry && entry->name; entry++) {
        char name[NAME_BYTES];
        (void)snprintf(name, sizeof(name), "%s%s%s", prefix, entry->name, entry->store ? "" : ".");
        TRY(save_table(tour, name, children_of(tour, entry)));
        if (content_was_written(tour->image->kernel, entry)) {
            image_string(tour->image, SPAN_OF(name));
            TRY(visit_value(tour->image, name, entry));
        }
    }
    return 0;
}

static const struct synthetic_entry *find_setting(const struct tour *tour, struct bytes name,
                                                  const struct synthetic_entry *entry)
{
    size_t dot = bytes_find(name, '.');
    while (entry && entry->name && !bytes_equal_string(bytes_up_to(name, dot), entry->name))
        entry++;
    if (!entry || dot == name.length)
        return entry && entry->store ? entry : NULL;
    return find_setting(tour, bytes_after(name, dot + 1), children_of(tour, entry));
}

/* The row ends with an empty name. */
int settings_visit(struct image *image, const struct synthetic_entry *network)
{
    struct tour tour = {image, network};
    if (!image->loading)
        TRY(save_table(&tour, "", proc_settings_entries));
    for (;;) {
        char name[NAME_BYTES] = "";
        image_string(image, SPAN_OF(name));
        if (!name[0])
            return image->error;
        const struct synthetic_entry *entry =
            find_setting(&tour, bytes_of_string(name), proc_settings_entries);
        TRY(image_require(image, entry, "sysctl"));
        TRY(visit_value(image, name, entry));
    }
}
