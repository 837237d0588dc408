/* The entries of a mount's directories in a checkpoint, breadth first. */
#include "sentry/fs/tmpfs/image.h"

#define AGE_MAX (UINT64_C(1) << 62)

/* Directories in the order in which they were found. Each holds a reference. */
struct found {
    struct list_link link;
    struct inode *directory;
};

static void found_free(struct list *all)
{
    LIST_FOR_EACH (struct found, found, all, link) {
        list_remove(&found->link);
        inode_put(found->directory);
        heap_free(found);
    }
}
#define SCOPED_FOUND(name) __attribute__((cleanup(found_free))) struct list name = {0}

static int note_if_directory(struct list *all, struct inode *inode)
{
    if (!inode_is_directory(inode))
        return 0;
    struct found *found = NEW(struct found);
    if (!found)
        return -ENOMEM;
    found->directory = inode_take(inode);
    list_append(all, &found->link);
    return 0;
}

static struct inode *directory_at(struct list_link *link)
{
    return LINK_OWNER(link, struct found, link)->directory;
}

/* Finds what the command has made, and numbers it above all that the image has. */
static int survey(struct filesystem *filesystem, struct list *all)
{
    TRY(note_if_directory(all, filesystem->root->inode));
    for (struct list_link *link = all->first; link; link = link->next) {
        uint64_t age = 0;
        struct bytes name;
        for (struct inode *child; (child = tmpfs_next_entry(directory_at(link), &age, &name));) {
            if (!node_of(child)->origin)
                child->attributes.number = filesystem_next_number(filesystem);
            TRY(note_if_directory(all, child));
        }
    }
    return 0;
}

/* From the leaves up, so that a directory goes unless something stays in it. */
static void prune(const struct image *image, const struct list *all)
{
    for (struct list_link *link = all->last; link; link = link->previous) {
        uint64_t age = 0;
        struct bytes name;
        for (struct inode *child; (child = tmpfs_next_entry(directory_at(link), &age, &name));) {
            OWNED(inode) victim = inode_take(child);
            uint32_t mode = victim->attributes.mode;
            if (!S_ISCHR(mode) && !S_ISBLK(mode) && !inode_bears_mount(image, victim) &&
                tmpfs_remove(directory_at(link), name, victim) == 0)
                victim->removed = S_ISDIR(mode);
        }
    }
}

static int save_entries(struct image *image, struct inode *directory, struct list *all)
{
    image_unsigned(image, node_of(directory)->directory.entries_made, AGE_MAX);
    uint64_t next_age = 0;
    struct entry_name name = {0};
    for (struct inode *child; (child = tmpfs_next_entry(directory, &next_age, &name.bytes));) {
        image_unsigned(image, next_age - 1, AGE_MAX);
        entry_name_visit(image, &name);
        TRY(inode_visit(image, &child));
        TRY(note_if_directory(all, child));
    }
    image_unsigned(image, 0, AGE_MAX);
    return image->error;
}

/* `present` is what has the name now, or NULL. */
static int load_node(struct image *image, struct filesystem *filesystem, struct inode *present,
                     struct inode **loaded)
{
    tmpfs_of(filesystem)->present = present;
    int result = inode_visit(image, loaded);
    tmpfs_of(filesystem)->present = NULL;
    TRY(result);
    struct inode *inode = *loaded;
    TRY(image_require(image, inode && inode->filesystem == filesystem && inode->is_from_image,
                      "directory entry"));
    bool is_new = inode->removed && list_is_empty(&inode->names);
    return image_require(image, !inode_is_directory(inode) || inode == present || is_new,
                         "tree of directories");
}

static int report_clash(struct image *image, struct filesystem *filesystem, struct bytes name)
{
    SCOPED_TEXT(why);
    text_printf(&why, "the bundle puts something else where the image has \"%.*s\"",
                (int)name.length, name.data);
    struct mount *mount = filesystem_first_mount(image, filesystem);
    return path_fail(image, &(struct path){mount, mount->root}, -EEXIST, why.data ?: "");
}

static int load_entry(struct image *image, struct inode *directory, uint64_t age, struct list *all)
{
    struct entry_name name = {0};
    TRY(entry_name_visit(image, &name));
    struct inode *entry = tmpfs_entry(directory, name.bytes);
    OWNED(inode) present = entry ? inode_take(entry) : NULL;
    OWNED(inode) loaded = NULL;
    TRY(load_node(image, directory->filesystem, present, &loaded));
    if (present && present != loaded) {
        bool is_covered = inode_bears_mount(image, present);
        if (inode_is_directory(present) || (is_covered && inode_is_directory(loaded)))
            return report_clash(image, directory->filesystem, name.bytes);
        if (is_covered)
            return 0;
    }
    TRY(tmpfs_restore_entry(directory, name.bytes, loaded, age));
    return note_if_directory(all, loaded);
}

/* An entry's age is its position in a listing, which may be under way. */
static int load_entries(struct image *image, struct inode *directory, struct list *all)
{
    uint64_t made = image_unsigned(image, 0, AGE_MAX);
    tmpfs_reserve_ages(directory, made);
    for (uint64_t last = 0, age; (age = image_unsigned(image, 0, made)); last = age) {
        TRY(image_require(image, age > last, "order of entries"));
        TRY(load_entry(image, directory, age, all));
    }
    return image->error;
}

static int visit_directories(struct image *image, struct filesystem *filesystem)
{
    struct inode *root = filesystem->root->inode;
    OWNED(inode) visited = image->loading ? NULL : inode_take(root);
    TRY(image->loading ? load_node(image, filesystem, root, &visited)
                       : inode_visit(image, &visited));
    TRY(image_require(image, visited == root, "root directory"));
    SCOPED_FOUND(all);
    TRY(note_if_directory(&all, root));
    for (struct list_link *link = all.first; link; link = link->next)
        TRY((image->loading ? load_entries : save_entries)(image, directory_at(link), &all));
    return 0;
}

static int prepare(struct image *image, struct filesystem *filesystem, bool prunes)
{
    if (!image->loading)
        return 0;
    SCOPED_FOUND(all);
    TRY(survey(filesystem, &all));
    if (prunes)
        prune(image, &all);
    filesystem_shrink(filesystem, SIZE_MAX);
    return 0;
}

int tmpfs_visit(struct image *image, struct filesystem *filesystem)
{
    TRY(prepare(image, filesystem, true));
    return visit_directories(image, filesystem);
}

int tmpfs_visit_tree(struct image *image, struct filesystem *filesystem)
{
    TRY(prepare(image, filesystem, false));
    return visit_directories(image, filesystem);
}
