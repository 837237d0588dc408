/* Listing a folder that has an origin. An open one shows its entries as of the listing's start. */
#include <dirent.h>

#include "sentry/fs/overlay/origin.h"
#include "sentry/vfs/inode_image.h"

enum { PAGE_OF_ENTRIES_BYTES = 8192, RECORD_HEADER_BYTES = 18 };

struct snapshot {
    struct text entries;
    struct reader next;
    int64_t position; /* of `next` */
};

static void add_listed(struct text *entries, struct listed entry)
{
    uint8_t storage[sizeof(entry) + LINUX_NAME_MAX];
    struct writer writer = writer_make(SPAN_OF(storage));
    write_u64(&writer, entry.number);
    write_u32(&writer, entry.mode);
    write_u8(&writer, (uint8_t)entry.name.length);
    write_bytes(&writer, entry.name);
    text_append(entries, writer_bytes(&writer));
}

bool read_listed(struct reader *entries, struct listed *entry)
{
    entry->number = read_u64(entries);
    entry->mode = read_u32(entries);
    entry->name = read_bytes(entries, read_u8(entries));
    return !entries->failed;
}

/* The records are those of getdents64. */
static void add_records(struct text *entries, struct reader records)
{
    while (records.rest.length > 0) {
        struct listed entry = {.number = read_u64(&records)};
        bool is_dots = read_u64(&records) <= LISTING_START;
        struct reader rest =
            reader_make(read_bytes(&records, read_u16(&records) - RECORD_HEADER_BYTES));
        entry.mode = DTTOIF(read_u8(&rest));
        entry.name = bytes_up_to(rest.rest, bytes_find(rest.rest, '\0'));
        if (!is_dots)
            add_listed(entries, entry);
    }
}

int list_lower(struct overlay *overlay, struct dentry *lower, struct text *entries)
{
    OWNED(file) file = NULL;
    TRY(lower_open(overlay, lower, &file));
    for (;;) {
        __attribute__((uninitialized)) uint8_t page[PAGE_OF_ENTRIES_BYTES];
        int64_t length = file_list(file, SPAN_OF(page), false);
        if (length == 0 || length == -ENOENT)
            return entries->failed ? -ENOMEM : 0;
        add_records(entries, reader_make(bytes_make(page, (size_t)TRY(length))));
    }
}

void list_own(struct inode *directory, struct text *entries)
{
    uint64_t age = 0;
    struct bytes name;
    for (struct inode *own; (own = tmpfs_next_entry(directory, &age, &name));)
        add_listed(entries, (struct listed){own->attributes.number, own->attributes.mode, name});
}

int list_merged(struct inode *directory, struct text *entries)
{
    struct origin *origin = origin_of(directory);
    SCOPED_TEXT(lower);
    int result = origin ? list_lower(overlay_of(directory->filesystem), origin->lower, &lower) : 0;
    if (result != -ENOENT) /* the host has removed it */
        TRY(result);
    struct reader reader = reader_make(text_bytes(&lower));
    for (struct listed entry; origin && read_listed(&reader, &entry);) {
        if (!origin->kept ||
            !(has_whiteout(directory, entry.name) || tmpfs_entry(directory, entry.name)))
            add_listed(entries, entry);
    }
    list_own(directory, entries);
    return entries->failed ? -ENOMEM : 0;
}

static void release_snapshot(struct file *file)
{
    AUTO_FREE struct snapshot *snapshot = MOVE(file->data);
    if (snapshot)
        text_free(&snapshot->entries);
}

static int take_snapshot(struct file *file)
{
    release_snapshot(file);
    struct snapshot *snapshot = file->data = NEW(struct snapshot);
    int result = snapshot ? list_merged(file->inode, &snapshot->entries) : -ENOMEM;
    if (result < 0)
        release_snapshot(file);
    return result;
}

static int list(struct file *file, struct listing *listing)
{
    if (!file->data || listing->position == LISTING_START)
        TRY(take_snapshot(file));
    struct snapshot *snapshot = file->data;
    if (snapshot->position < LISTING_START || snapshot->position > listing->position) {
        snapshot->next = reader_make(text_bytes(&snapshot->entries));
        snapshot->position = LISTING_START;
    }
    struct reader reader = snapshot->next;
    for (struct listed entry; read_listed(&reader, &entry); snapshot->position++) {
        if (snapshot->position >= listing->position &&
            !listing_add(listing, entry.name, entry.number, entry.mode, snapshot->position + 1))
            break;
        snapshot->next = reader;
    }
    return 0;
}

const struct file_ops overlay_directory_ops = {
    .seekable = true,
    .kind = &overlay_directory_kind,
    .list = list,
    .sync = tmpfs_sync,
    .release = release_snapshot,
};

static int visit_listed(struct image *image, struct listed *entry, struct entry_name *name)
{
    name->bytes = entry->name;
    VISIT(image, entry->number);
    VISIT(image, entry->mode);
    TRY(entry_name_visit(image, name));
    entry->name = name->bytes;
    return 0;
}

static int load_snapshot(struct image *image, struct file *file)
{
    SCOPED_TEXT(entries);
    while (image_unsigned(image, 0, true)) {
        struct listed entry = {0};
        struct entry_name name;
        TRY(visit_listed(image, &entry, &name));
        add_listed(&entries, entry);
    }
    if (file->ops != &overlay_directory_ops)
        return image->error;
    struct snapshot *snapshot = file->data = entries.failed ? NULL : NEW(struct snapshot);
    if (!snapshot)
        return -ENOMEM;
    snapshot->entries = entries;
    entries = (struct text){0};
    return image->error;
}

static int describe_directory(struct image *image, uint32_t flags, struct file **file)
{
    TRY(file_describe_listed(image, flags, &overlay_directory_ops, file));
    const struct snapshot *snapshot = image->loading ? NULL : (*file)->data;
    if (!image_unsigned(image, snapshot != NULL, true))
        return image->error;
    if (!snapshot)
        return load_snapshot(image, *file);
    struct reader reader = reader_make(text_bytes(&snapshot->entries));
    struct entry_name name;
    for (struct listed entry; read_listed(&reader, &entry) && image_unsigned(image, true, true);)
        TRY(visit_listed(image, &entry, &name));
    image_unsigned(image, false, true);
    return image->error;
}

const struct file_kind overlay_directory_kind = {"overlay-directory", describe_directory};
