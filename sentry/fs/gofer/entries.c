#include "sentry/fs/gofer/entries.h"

#include <dirent.h>

#include "sentry/fs/gofer/call.h"
#include "sentry/fs/gofer/events.h"
#include "sentry/fs/gofer/image.h"
#include "sentry/fs/gofer/operations.h"
#include "sentry/vfs/inode_image.h"

enum {
    DESCRIBED_MOST = 1024, /* longer listings come without attributes */
    MISSES_TOLERATED = 2,
    DIRECTORY_BYTES_PER_MISS = 4096,
};

#define POSITION_MAX (INT64_C(1) << 62)

struct entry {
    struct table_link name_link;
    struct tree_link position_link;
    uint64_t number;
    uint32_t mode;
    bool unconfirmed; /* by the listing that is being fetched */
    uint8_t length;
    uint8_t name[];
};

static struct bytes entry_name(const struct entry *entry)
{
    return bytes_make(entry->name, entry->length);
}

static struct entry *find_entry(struct entries *entries, struct bytes name, uint64_t hash)
{
    TABLE_FOR_EACH_MATCH (struct entry, entry, &entries->by_name, hash, name_link) {
        if (bytes_equal(entry_name(entry), name))
            return entry;
    }
    return NULL;
}

int entries_put(struct entries *entries, struct bytes name, uint64_t number, uint32_t mode)
{
    uint64_t hash = table_hash(0, name);
    struct entry *entry = find_entry(entries, name, hash);
    if (!entry) {
        entry = heap_allocate(1, sizeof(*entry) + name.length);
        if (!entry) {
            entries_distrust(entries);
            return -ENOMEM;
        }
        entry->length = (uint8_t)span_copy(span_make(entry->name, name.length), name);
        table_insert(&entries->by_name, &entry->name_link, hash);
        tree_insert(&entries->by_position, &entry->position_link,
                    (uint64_t)(LISTING_START + entries->last_position++));
    }
    entry->number = number;
    entry->mode = mode;
    entry->unconfirmed = false;
    return 0;
}

static void free_entry(struct entries *entries, struct entry *entry)
{
    table_remove(&entries->by_name, &entry->name_link);
    tree_remove(&entries->by_position, &entry->position_link);
    heap_free(entry);
}

void entries_remove(struct entries *entries, struct bytes name)
{
    struct entry *entry = find_entry(entries, name, table_hash(0, name));
    if (entry)
        free_entry(entries, entry);
}

void entries_clear(struct entries *entries)
{
    TREE_FOR_EACH (struct entry, entry, &entries->by_position, position_link)
        free_entry(entries, entry);
}

void entries_distrust(struct entries *entries)
{
    entries->complete = false;
    entries->misses = 0;
    entries->changes++;
}

bool directory_lacks(struct node *directory, struct bytes name)
{
    return directory->entries.complete &&
           !find_entry(&directory->entries, name, table_hash(0, name));
}

struct fetch {
    struct node *directory;
    struct file *file; /* with it, what the listing describes is cached too */
    uint64_t offset;
    size_t count;
    bool done;
};

static bool is_component(struct bytes name)
{
    return name.length > 0 && name.length <= LINUX_NAME_MAX && bytes_find(name, '/') == name.length;
}

static int store_entry(struct fetch *fetch, struct call *call, bool undisturbed)
{
    struct share *share = node_share(fetch->directory);
    uint64_t number = share_number(share, fetch->directory->host_device, read_u64(call->reply));
    uint32_t mode = DTTOIF(read_u8(call->reply));
    struct bytes name = ninep_read_string(call->reply);
    bool described = read_u8(call->reply);
    struct description description = {0};
    if (described)
        description = description_read(call->reply);
    TRY(exchange_check_reply(&call->exchange));
    if (!is_component(name))
        return -EIO;
    if (described) {
        number = share_number(share, description.stat.device, description.stat.inode);
        mode = description.stat.mode;
    }
    OWNED(inode) inode = NULL;
    if (described && undisturbed && fetch->file && !S_ISDIR(mode) &&
        !cached_name_inode(&fetch->directory->inode, name) &&
        node_obtain(share, &description, &inode) == 0) {
        call_date_attributes(call, node_of(inode));
        cache_listed_name(fetch->file, name, inode);
    }
    return entries_put(&fetch->directory->entries, name, number, mode);
}

static int fetch_page(struct fetch *fetch)
{
    struct node *directory = fetch->directory;
    uint64_t events_before = directory->events;
    bool describe =
        fetch->file && node_is_watched(directory) && fetch->count < (size_t)DESCRIBED_MOST;
    SCOPED_CALL(call);
    TRY(call_begin(&call, NINEP_X_LIST, directory, NULL));
    write_u64(call.request, fetch->offset);
    write_u32(call.request, describe ? DESCRIBED_MOST - (uint32_t)fetch->count : 0);
    TRY(call_send(&call));
    fetch->done = read_u8(call.reply);
    fetch->offset = read_u64(call.reply);
    uint32_t count = read_u32(call.reply);
    TRY(exchange_check_reply(&call.exchange));
    fetch->count += count;
    for (uint32_t index = 0; index < count; index++)
        TRY(store_entry(fetch, &call, directory->events == events_before));
    return 0;
}

/* Runs under the directory's lock, so only the host can change it meanwhile. May block. */
static int fetch_entries(struct node *directory, struct file *file)
{
    struct entries *entries = &directory->entries;
    uint64_t changes_before = entries->changes;
    TREE_FOR_EACH (struct entry, entry, &entries->by_position, position_link)
        entry->unconfirmed = true;
    for (struct fetch fetch = {.directory = directory, .file = file}; !fetch.done;)
        TRY(fetch_page(&fetch));
    TREE_FOR_EACH (struct entry, entry, &entries->by_position, position_link) {
        if (entry->unconfirmed)
            free_entry(entries, entry);
    }
    entries->fetched = true;
    entries->complete = node_is_watched(directory) && entries->changes == changes_before;
    return 0;
}

void directory_note_miss(struct node *directory)
{
    int64_t tolerated =
        MISSES_TOLERATED + directory->inode.attributes.size / DIRECTORY_BYTES_PER_MISS;
    if (!node_is_watched(directory) || directory->entries.complete ||
        ++directory->entries.misses <= tolerated)
        return;
    directory->entries.misses = 0;
    (void)fetch_entries(directory, NULL);
}

/* A listing that has begun need not show later changes, so only its start asks the Gofer. */
static int list(struct file *file, struct listing *listing)
{
    struct node *directory = node_of(file->inode);
    struct entries *entries = &directory->entries;
    if (listing->position == LISTING_START || !entries->fetched) {
        events_drain(node_gofer(directory));
        if (!entries->complete)
            TRY(fetch_entries(directory, file));
    }
    struct tree_link *link = tree_at_or_above(&entries->by_position, (uint64_t)listing->position);
    for (; link; link = tree_next(link)) {
        struct entry *entry = LINK_OWNER(link, struct entry, position_link);
        if (!listing_add(listing, entry_name(entry), entry->number, entry->mode,
                         (int64_t)link->key + 1))
            break;
    }
    return 0;
}

static int sync_directory(struct file *file, bool data_only)
{
    SCOPED_CALL(call);
    TRY(call_begin(&call, NINEP_FSYNC, node_of(file->inode), NULL));
    write_u32(call.request, data_only);
    return call_send(&call);
}

const struct file_ops gofer_directory_ops = {
    .seekable = true,
    .kind = &gofer_directory_kind,
    .list = list,
    .sync = sync_directory,
    .release = release_opening,
};

static void save_positions(struct image *image, struct entries *entries)
{
    image_signed(image, entries->last_position, 0, POSITION_MAX);
    for (struct tree_link *link = tree_at_or_above(&entries->by_position, 0); link;) {
        uint64_t position = link->key;
        struct entry_name name = {0};
        struct bytes text = entry_name(LINK_OWNER(link, struct entry, position_link));
        name.bytes = bytes_make(name.storage, span_copy(SPAN_OF(name.storage), text));
        image_unsigned(image, position, UINT64_MAX);
        entry_name_visit(image, &name);
        link = tree_at_or_above(&entries->by_position, position + 1);
    }
    image_unsigned(image, 0, UINT64_MAX);
}

/* The next listing asks the host, and those names that are still there keep their positions. */
static int load_positions(struct image *image, struct entries *entries)
{
    entries_clear(entries);
    entries_distrust(entries);
    entries->fetched = false;
    entries->last_position = 0;
    int64_t last = image_signed(image, 0, 0, POSITION_MAX);
    for (int64_t position; (position = (int64_t)image_unsigned(image, 0, POSITION_MAX));) {
        struct entry_name name = {0};
        entry_name_visit(image, &name);
        TRY(image_require(image, position >= LISTING_START + entries->last_position, "listing"));
        entries->last_position = position - LISTING_START;
        TRY(entries_put(entries, name.bytes, 0, 0));
    }
    entries->last_position = MAX(entries->last_position, last);
    return image->error;
}

static int describe_directory(struct image *image, uint32_t flags, struct file **file)
{
    TRY(file_describe_listed(image, flags, &gofer_directory_ops, file));
    __attribute__((cleanup(entries_clear))) struct entries unused = {0};
    struct entries *entries =
        (*file)->ops == &gofer_directory_ops ? &node_of((*file)->inode)->entries : &unused;
    bool follows =
        !image->loading && entries->last_position > 0 && TRY(image_first_time(image, entries));
    if (!VISIT(image, follows))
        return image->error;
    if (image->loading)
        return load_positions(image, entries);
    save_positions(image, entries);
    return image->error;
}

const struct file_kind gofer_directory_kind = {"gofer-directory", describe_directory};
