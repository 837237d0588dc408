#include <stdio.h>

#include "sentry/fs/tmpfs/node.h"
#include "sentry/vfs/file_image.h"

/* What an entry adds to the size that Linux reports for a directory. */
enum { ENTRY_NOMINAL_BYTES = 20 };

struct entry {
    struct table_link name_link;
    struct tree_link age_link;
    struct inode *inode;
    size_t name_length;
    uint8_t name[];
};

static struct directory *entries_of(struct inode *directory)
{
    return &node_of(directory)->directory;
}

static struct bytes name_of(const struct entry *entry)
{
    return bytes_make(entry->name, entry->name_length);
}

static struct entry *find_entry(struct inode *directory, struct bytes name)
{
    TABLE_FOR_EACH_MATCH (struct entry, entry, &entries_of(directory)->by_name, table_hash(0, name),
                          name_link) {
        if (bytes_equal(name_of(entry), name))
            return entry;
    }
    return NULL;
}

struct inode *tmpfs_entry(struct inode *directory, struct bytes name)
{
    struct entry *entry = entries_of(directory)->by_age.length ? find_entry(directory, name) : NULL;
    return entry ? entry->inode : NULL;
}

struct inode *tmpfs_next_entry(struct inode *directory, uint64_t *age, struct bytes *name)
{
    struct tree_link *link = tree_at_or_above(&entries_of(directory)->by_age, *age);
    if (!link)
        return NULL;
    const struct entry *entry = LINK_OWNER(link, struct entry, age_link);
    *age = link->key + 1;
    *name = name_of(entry);
    return entry->inode;
}

static int prepare_entry(struct inode *directory, struct bytes name, struct entry **prepared)
{
    if (name.length > LINUX_NAME_MAX)
        return -ENAMETOOLONG;
    if (find_entry(directory, name))
        return -EEXIST;
    struct entry *entry = heap_allocate(1, sizeof(*entry) + name.length);
    if (!entry)
        return -ENOSPC;
    entry->name_length = span_copy(span_make(entry->name, name.length), name);
    *prepared = entry;
    return 0;
}

/* Takes a reference to the inode. Its own link count is the caller's business. */
static void insert_entry(struct inode *directory, struct entry *entry, struct inode *inode)
{
    struct directory *entries = entries_of(directory);
    entry->inode = inode_take(inode);
    table_insert(&entries->by_name, &entry->name_link, table_hash(0, name_of(entry)));
    tree_insert(&entries->by_age, &entry->age_link, ++entries->entries_made);
    directory->attributes.size += ENTRY_NOMINAL_BYTES;
    directory->attributes.links += inode_is_directory(inode);
    inode_mark_modified(directory);
    inode_mark_changed(inode);
}

/* Gives the entry back, without its reference: the VFS holds another. */
static struct entry *extract_entry(struct inode *directory, struct bytes name)
{
    struct entry *entry = find_entry(directory, name);
    CHECK(entry);
    table_remove(&entries_of(directory)->by_name, &entry->name_link);
    tree_remove(&entries_of(directory)->by_age, &entry->age_link);
    directory->attributes.size -= ENTRY_NOMINAL_BYTES;
    directory->attributes.links -= inode_is_directory(entry->inode);
    inode_mark_modified(directory);
    inode_put(MOVE(entry->inode));
    return entry;
}

void tmpfs_init_directory(struct inode *directory)
{
    directory->attributes.size = 2 * ENTRY_NOMINAL_BYTES;
}

int tmpfs_lookup(struct inode *directory, struct bytes name, uint32_t open_flags,
                 struct inode **found)
{
    (void)open_flags;
    struct entry *entry = find_entry(directory, name);
    if (!entry)
        return name.length > LINUX_NAME_MAX ? -ENAMETOOLONG : -ENOENT;
    *found = inode_take(entry->inode);
    return 0;
}

int tmpfs_create_entry(struct inode *directory, struct bytes name, const struct creation *creation,
                       struct inode **created)
{
    AUTO_FREE struct entry *entry = NULL;
    TRY(prepare_entry(directory, name, &entry));
    TRY(node_create(directory->filesystem, creation, created));
    (*created)->attributes.links = S_ISDIR(creation->mode) ? 2 : 1;
    insert_entry(directory, MOVE(entry), *created);
    return 0;
}

int tmpfs_link(struct inode *directory, struct bytes name, struct inode *inode)
{
    AUTO_FREE struct entry *entry = NULL;
    TRY(prepare_entry(directory, name, &entry));
    if (inode->attributes.links)
        TRY(tmpfs_count_node(tmpfs_of(inode->filesystem)));
    inode->attributes.links++;
    insert_entry(directory, MOVE(entry), inode);
    return 0;
}

static int check_removable(struct inode *victim)
{
    return entries_of(victim)->by_age.length ? -ENOTEMPTY : 0;
}

static void drop_link(struct inode *inode)
{
    inode->attributes.links = inode_is_directory(inode) ? 0 : inode->attributes.links - 1;
    if (inode->attributes.links)
        tmpfs_of(inode->filesystem)->node_count--;
    inode_mark_changed(inode);
}

int tmpfs_remove(struct inode *directory, struct bytes name, struct inode *victim)
{
    TRY(check_removable(victim));
    heap_free(extract_entry(directory, name));
    drop_link(victim);
    return 0;
}

int tmpfs_rename(const struct renaming *renaming)
{
    if (renaming->flags & ~(uint32_t)(RENAME_NOREPLACE | RENAME_EXCHANGE))
        return -EINVAL;
    bool exchange = renaming->replaced && renaming->flags & RENAME_EXCHANGE;
    struct entry *target = NULL;
    if (!renaming->replaced)
        TRY(prepare_entry(renaming->new_directory, renaming->new_name, &target));
    else if (!exchange)
        TRY(check_removable(renaming->replaced));

    if (renaming->replaced)
        target = extract_entry(renaming->new_directory, renaming->new_name);
    AUTO_FREE struct entry *source = extract_entry(renaming->old_directory, renaming->old_name);
    insert_entry(renaming->new_directory, target, renaming->moved);
    if (exchange)
        insert_entry(renaming->old_directory, MOVE(source), renaming->replaced);
    else if (renaming->replaced)
        drop_link(renaming->replaced);
    return 0;
}

static void set_age(struct directory *entries, struct entry *entry, uint64_t age)
{
    tree_remove(&entries->by_age, &entry->age_link);
    tree_insert(&entries->by_age, &entry->age_link, age);
}

void tmpfs_reserve_ages(struct inode *directory, uint64_t count)
{
    struct directory *entries = entries_of(directory);
    entries->entries_made = MAX(entries->entries_made, count);
    for (size_t left = entries->by_age.length; left > 0; left--)
        set_age(entries, TREE_FIRST(&entries->by_age, struct entry, age_link),
                ++entries->entries_made);
}

/* A node with an origin has links below too, so its counts are not those of its entries. */
static void put_back(struct inode *inode, struct attributes before)
{
    if (!node_of(inode)->origin) {
        before.links = inode->attributes.links;
        before.size = inode->attributes.size;
    }
    before.links = MAX(before.links, 1U);
    inode->attributes = before;
}

static int replace_entry(struct inode *directory, struct bytes name, struct inode *inode)
{
    struct inode *present = tmpfs_entry(directory, name);
    OWNED(inode) former = present ? inode_take(present) : NULL;
    if (former)
        TRY(tmpfs_remove(directory, name, former));
    if (inode_is_directory(inode))
        inode->attributes.links = 0;
    TRY(tmpfs_link(directory, name, inode));
    inode->attributes.links += inode_is_directory(inode);
    inode->removed = false;
    return 0;
}

int tmpfs_restore_entry(struct inode *directory, struct bytes name, struct inode *inode,
                        uint64_t age)
{
    struct attributes of_directory = directory->attributes;
    struct attributes of_inode = inode->attributes;
    uint64_t made = entries_of(directory)->entries_made;
    if (tmpfs_entry(directory, name) != inode)
        TRY(replace_entry(directory, name, inode));
    entries_of(directory)->entries_made = made;
    set_age(entries_of(directory), find_entry(directory, name), age);
    put_back(directory, of_directory);
    put_back(inode, of_inode);
    return 0;
}

/* A loop and not recursion, since the guest chose how deep the tree goes. */
void tmpfs_abandon_entries(struct inode *directory)
{
    struct tmpfs *tmpfs = tmpfs_of(directory->filesystem);
    struct directory *entries = entries_of(directory);
    TREE_FOR_EACH (struct entry, entry, &entries->by_age, age_link) {
        table_remove(&entries->by_name, &entry->name_link);
        tree_remove(&entries->by_age, &entry->age_link);
        tree_insert(&tmpfs->abandoned, &entry->age_link, 0);
    }
    if (tmpfs->clearing)
        return;
    tmpfs->clearing = true;
    while (tmpfs->abandoned.length) {
        struct entry *entry = TREE_FIRST(&tmpfs->abandoned, struct entry, age_link);
        tree_remove(&tmpfs->abandoned, &entry->age_link);
        inode_put(entry->inode);
        heap_free(entry);
    }
    tmpfs->clearing = false;
}

/* Newest first, so that a listing ends even if its reader keeps adding entries. */
static int list_entries(struct file *file, struct listing *listing)
{
    uint64_t newest = listing->position == LISTING_START
                          ? UINT64_MAX
                          : (uint64_t)(listing->position - LISTING_START - 1);
    for (struct tree_link *link = tree_at_or_below(&entries_of(file->inode)->by_age, newest); link;
         link = tree_previous(link)) {
        const struct entry *entry = LINK_OWNER(link, struct entry, age_link);
        const struct attributes *attributes = &entry->inode->attributes;
        if (!listing_add(listing, name_of(entry), attributes->number, attributes->mode,
                         LISTING_START + (int64_t)link->key))
            break;
    }
    file_mark_accessed(file);
    return 0;
}

const struct file_ops tmpfs_directory_ops = {
    .seekable = true,
    .kind = &reopened_file_kind,
    .list = list_entries,
    .sync = tmpfs_sync,
};
