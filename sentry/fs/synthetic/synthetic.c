#include "sentry/fs/synthetic/synthetic.h"

#include <stdio.h>

#include "sentry/fs/synthetic/content.h"
#include "sentry/kernel/task_image.h"
#include "sentry/vfs/inode_image.h"

enum {
    ROOT_NUMBER = 1,
    NUMBER_BITS = 52, /* so that an inode number survives being held in a double */
    SERIES_BITS = 32, /* a listing's position is an entry's index, then a number in its series */
};

struct synthetic {
    struct filesystem filesystem;
    struct filesystem_ops ops;
    const struct synthetic_type *type;
    const void *data;
    struct table nodes; /* those in use but the root, by inode number */
};

static const struct inode_ops plain_ops, magic_link_ops;

static struct synthetic *synthetic_of(const struct synthetic_node *node)
{
    return CONTAINER_OF(node->inode.filesystem, struct synthetic, filesystem);
}

const void *synthetic_data(const struct synthetic_node *node)
{
    return synthetic_of(node)->data;
}

static const struct synthetic_entry *children_of(const struct synthetic_node *directory)
{
    const struct synthetic_entry *entry = directory->entry;
    return entry->find_children ? entry->find_children(directory) : entry->children;
}

/* It follows from the path, so it stays the same without anything being kept. */
static uint64_t inode_number(const struct synthetic_node *directory, struct bytes name)
{
    return table_hash(directory->inode.attributes.number, name) >> (64 - NUMBER_BITS);
}

static int refresh(struct inode *inode)
{
    struct synthetic_node *node = synthetic_node_of(inode);
    const struct synthetic_type *type = synthetic_of(node)->type;
    if (type->refresh)
        type->refresh(node);
    if (node->entry->refresh)
        node->entry->refresh(node);
    return 0;
}

static struct synthetic_node *create_node(struct synthetic *synthetic,
                                          const struct synthetic_entry *entry, uint64_t number)
{
    struct synthetic_node *node = NEW(struct synthetic_node);
    if (!node)
        return NULL;
    inode_init(&node->inode, &synthetic->filesystem, entry->jump ? &magic_link_ops : &plain_ops,
               entry->mode, number);
    node->inode.attributes.user = node->inode.attributes.group = 0;
    node->entry = entry;
    return node;
}

static void release(struct inode *inode)
{
    struct synthetic_node *node = synthetic_node_of(inode);
    if (node->parent) {
        table_remove(&synthetic_of(node)->nodes, &node->link);
        inode_put(&node->parent->inode);
    }
    if (node->process)
        process_put(node->process);
    heap_free(node);
}

/* `wanted` has every field but the inode. */
static struct inode *find_or_create(const struct synthetic_node *wanted, uint64_t number)
{
    struct synthetic *synthetic = synthetic_of(wanted->parent);
    TABLE_FOR_EACH_MATCH (struct synthetic_node, node, &synthetic->nodes, number, link) {
        if (node->parent == wanted->parent && node->entry == wanted->entry &&
            node->number == wanted->number && node->process == wanted->process)
            return inode_take(&node->inode);
    }
    struct synthetic_node *node = create_node(synthetic, wanted->entry, number);
    if (!node)
        return NULL;
    node->parent = synthetic_node_of(inode_take(&wanted->parent->inode));
    node->kernel = wanted->parent->kernel;
    node->number = wanted->number;
    node->process = wanted->process ? process_take(wanted->process) : NULL;
    node->thread = wanted->thread;
    table_insert(&synthetic->nodes, &node->link, number);
    return &node->inode;
}

int synthetic_number_in_name(const char *prefix, struct bytes name)
{
    size_t length = strlen(prefix);
    if (name.length <= length || !bytes_equal_string(bytes_up_to(name, length), prefix))
        return -1;
    struct bytes digits = bytes_after(name, length);
    uint8_t lowest_first = digits.length > 1 ? '1' : '0';
    int64_t number = -1;
    if (digits.data[0] >= lowest_first && digits.data[digits.length - 1] >= '0')
        synthetic_parse_number(digits, 0, INT32_MAX - 1, &number);
    return (int)number;
}

/* Whether `child->entry` has this name. If so, `child` learns its place in the series. */
static bool match(struct synthetic_node *child, struct bytes name)
{
    const struct synthetic_entry *entry = child->entry;
    if (!entry->next)
        return bytes_equal_string(name, entry->name);
    int number = synthetic_number_in_name(entry->name, name);
    if (number < 0)
        return false;
    if (entry->process_of) {
        struct process *process = entry->process_of(child->parent, number);
        if (!process)
            return false;
        child->process = process;
        child->thread = number;
    } else if (entry->next(child->parent, number) != number) {
        return false;
    }
    child->number = number;
    return true;
}

/* What it inherits, with the first entry that it might be. */
static struct synthetic_node first_child(struct synthetic_node *directory)
{
    return (struct synthetic_node){
        .entry = children_of(directory),
        .parent = directory,
        .number = directory->number,
        .process = directory->process,
        .thread = directory->thread,
    };
}

static int lookup(struct inode *inode, struct bytes name, uint32_t open_flags, struct inode **found)
{
    (void)open_flags;
    struct synthetic_node *directory = synthetic_node_of(inode);
    for (struct synthetic_node child = first_child(directory); child.entry && child.entry->name;
         child.entry++) {
        if (match(&child, name)) {
            *found = find_or_create(&child, inode_number(directory, name));
            return *found ? refresh(*found) : -ENOMEM;
        }
    }
    return -ENOENT;
}

static bool list_name(struct listing *listing, const struct synthetic_node *directory,
                      const char *name, uint32_t mode, int64_t next)
{
    struct bytes bytes = bytes_of_string(name);
    return listing_add(listing, bytes, inode_number(directory, bytes), mode, LISTING_START + next);
}

static bool list_series(struct listing *listing, const struct synthetic_node *directory,
                        const struct synthetic_entry *entry, int64_t base, int number)
{
    for (; (number = entry->next(directory, number)) >= 0; number++) {
        char name[LINUX_NAME_MAX + 1];
        (void)snprintf(name, sizeof(name), "%s%d", entry->name, number);
        if (!list_name(listing, directory, name, entry->mode, base + number + 1))
            return false;
    }
    return true;
}

static int list(struct file *file, struct listing *listing)
{
    const struct synthetic_node *directory = synthetic_node_of(file->inode);
    int64_t position = listing->position - LISTING_START;
    int64_t base = 0;
    bool has_room = true;
    for (const struct synthetic_entry *entry = children_of(directory);
         has_room && entry && entry->name; entry++) {
        int64_t end = base + (INT64_C(1) << SERIES_BITS);
        int64_t number = MAX(position - base, 0);
        if (entry->next && number < INT32_MAX)
            has_room = list_series(listing, directory, entry, base, (int)number);
        else if (!entry->next && number == 0)
            has_room = list_name(listing, directory, entry->name, entry->mode, end);
        base = end;
    }
    return 0;
}

static int open_node(struct inode *inode, struct file *file)
{
    static const struct file_ops directory_ops = {
        .seekable = true,
        .kind = &reopened_file_kind,
        .list = list,
    };
    struct synthetic_node *node = synthetic_node_of(inode);
    if (node->entry->open)
        return node->entry->open(node, file);
    if (!inode_is_directory(inode))
        return content_open(file);
    file->ops = &directory_ops;
    return 0;
}

static int jump(struct inode *inode, struct path *target)
{
    struct synthetic_node *node = synthetic_node_of(inode);
    return node->entry->jump(node, target);
}

static int describe_target(struct inode *inode, struct text *text)
{
    SCOPED_PATH(target);
    TRY(jump(inode, &target));
    const struct task *reader = task_current_or_null();
    path_describe(&target, reader && reader->fs ? &reader->fs->root : NULL, text);
    return text->failed ? -ENOMEM : 0;
}

static int64_t read_link(struct inode *inode, struct span to)
{
    struct synthetic_node *node = synthetic_node_of(inode);
    SCOPED_TEXT(text);
    bool has_text = node->entry->text || node->entry->show;
    TRY(has_text ? content_generate(node, &text) : describe_target(inode, &text));
    return (int64_t)span_copy(to, text_bytes(&text));
}

/* Truncation does nothing, so that a shell's ">" works. */
static int change(struct inode *inode, const struct attribute_change *attributes)
{
    (void)inode;
    return attributes->fields & (CHANGE_MODE | CHANGE_USER | CHANGE_GROUP) ? -EPERM : 0;
}

static int permission(struct inode *inode, uint32_t access)
{
    struct synthetic_node *node = synthetic_node_of(inode);
    if (node->entry->permission)
        return node->entry->permission(node, access);
    if ((access & MAY_WRITE) && !(inode->attributes.mode & S_IWUSR))
        return -EACCES;
    return inode_check_mode(inode, access);
}

static const struct inode_ops plain_ops = {
    .kind = &synthetic_inode_kind,
    .lookup = lookup,
    .read_link = read_link,
    .open = open_node,
    .refresh = refresh,
    .change = change,
    .permission = permission,
    .release = release,
};

static const struct inode_ops magic_link_ops = {
    .kind = &synthetic_inode_kind,
    .read_link = read_link,
    .jump = jump,
    .refresh = refresh,
    .change = change,
    .release = release,
};

int synthetic_create(const struct synthetic_type *type, struct kernel *kernel, const void *data,
                     struct filesystem **filesystem)
{
    struct synthetic *synthetic = NEW(struct synthetic);
    if (!synthetic)
        return -ENOMEM;
    synthetic->ops = (struct filesystem_ops){
        .name = type->name,
        .magic = type->magic,
        .uncached = type->changes,
    };
    synthetic->type = type;
    synthetic->data = data;
    filesystem_init(&synthetic->filesystem, kernel->vfs, &synthetic->ops);
    OWNED(filesystem) made = &synthetic->filesystem;

    struct synthetic_node *node = create_node(synthetic, type->root, ROOT_NUMBER);
    if (!node)
        return -ENOMEM;
    node->kernel = kernel;
    OWNED(inode) root = &node->inode;
    TRY(filesystem_set_root(made, root));
    *filesystem = MOVE(made);
    return 0;
}

bool inode_is_synthetic(const struct inode *inode)
{
    return inode->ops->kind == &synthetic_inode_kind;
}

/* As a lookup, but the member of a series need not be there any more. */
static int load_node(struct image *image, struct inode *parent, char *name, int number,
                     struct process *process, struct inode **found)
{
    TRY(image_require(image, parent && inode_is_synthetic(parent), "file of a process"));
    struct synthetic_node child = first_child(synthetic_node_of(parent));
    while (child.entry && child.entry->name && strcmp(child.entry->name, name) != 0)
        child.entry++;
    if (!child.entry || !child.entry->name ||
        (child.process ? child.process != process : !child.entry->process_of))
        return image_require(image, false, "file of a process");
    child.process = process;
    if (child.entry->process_of)
        child.thread = number;
    if (child.entry->next)
        (void)snprintf(name, LINUX_NAME_MAX + 1, "%d", child.number = number);
    *found = find_or_create(&child, inode_number(child.parent, bytes_of_string(name)));
    return *found ? 0 : -ENOMEM;
}

/* Those of a thread that has gone, or of a descriptor that was closed, are made as they were. */
static int describe_node(struct image *image, struct inode **inode)
{
    const struct synthetic_node *node = *inode ? synthetic_node_of(*inode) : NULL;
    OWNED(process) process = node && node->process ? process_take(node->process) : NULL;
    TRY(process_visit(image, &process));
    if (!process)
        return inode_describe_remnant(image, inode);
    OWNED(inode) parent = node ? inode_take(&node->parent->inode) : NULL;
    char name[LINUX_NAME_MAX + 1] = "";
    if (node)
        span_copy_string(SPAN_OF(name), bytes_of_string(node->entry->name));
    image_string(image, SPAN_OF(name));
    int number = (int)image_unsigned(image, node ? (uint64_t)node->number : 0, INT32_MAX - 1);
    TRY(inode_visit(image, &parent));
    return node ? 0 : load_node(image, parent, name, number, process, inode);
}

const struct inode_kind synthetic_inode_kind = {.name = "synthetic", .describe = describe_node};
