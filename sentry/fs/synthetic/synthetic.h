/*
 * Filesystems described by constant tables, whose files are made up as they are read:
 *
 *     static const struct synthetic_entry entries[] = {
 *         SYNTHETIC_TEXT("ostype", "Linux\n"),
 *         SYNTHETIC_SETTING("hostname", show_host, store_host),
 *         SYNTHETIC_DIRECTORY("random", random_entries),
 *         {0},
 *     };
 */
#pragma once

#include "sentry/vfs/file_image.h"
#include "sentry/vfs/vfs.h"

struct kernel;
struct process;
struct synthetic_node;

/* Appends a file's content or a link's target. A file's may block. */
typedef int synthetic_show(struct synthetic_node *node, struct text *text);

/* Takes what one write gave, at most a page. May block. */
typedef int synthetic_store(struct synthetic_node *node, struct bytes value);

/* Only `name` and `mode` are required. No hook may block unless it says so. */
struct synthetic_entry {
    const char *name;
    uint32_t mode;
    int64_t argument; /* for a hook that serves several entries */

    /* A file or link has one of these. */
    const char *text;
    synthetic_show *show;
    int (*jump)(struct synthetic_node *node, struct path *target); /* as inode_ops.jump */
    int (*open)(struct synthetic_node *node, struct file *file);   /* as inode_ops.open */
    synthetic_store *store;

    /* A directory has a table that ends with a zeroed entry, or a hook that gives one or NULL.
     * That hook may block. */
    const struct synthetic_entry *children;
    const struct synthetic_entry *(*find_children)(const struct synthetic_node *node);

    /* Makes it a series named `name` plus a number: gives the lowest from `number` on, or -1. */
    int (*next)(const struct synthetic_node *directory, int number);
    /* For a series of threads: the process of this one, listed or not; NULL if there is none. */
    struct process *(*process_of)(const struct synthetic_node *directory, int number);

    /* Replaces the rule of mode bits. */
    int (*permission)(struct synthetic_node *node, uint32_t access);
    /* Adjusts the attributes, after the filesystem's own hook. */
    void (*refresh)(struct synthetic_node *node);
};

/* clang-format off */
#define SYNTHETIC_TEXT(name_, text_) {.name = name_, .mode = S_IFREG | 0444, .text = text_}
#define SYNTHETIC_FILE(name_, show_) {.name = name_, .mode = S_IFREG | 0444, .show = show_}
#define SYNTHETIC_VARIANT(name_, show_, argument_) \
    {.name = name_, .mode = S_IFREG | 0444, .show = show_, .argument = argument_}
#define SYNTHETIC_NUMBER(name_, value) SYNTHETIC_VARIANT(name_, synthetic_show_argument, value)
#define SYNTHETIC_SETTING(name_, show_, store_) \
    {.name = name_, .mode = S_IFREG | 0644, .show = show_, .store = store_}
#define SYNTHETIC_LINK(name_, target) {.name = name_, .mode = S_IFLNK | 0777, .text = target}
#define SYNTHETIC_DIRECTORY(name_, children_) \
    {.name = name_, .mode = S_IFDIR | 0555, .children = children_}
/* clang-format on */

struct synthetic_node {
    struct inode inode;
    const struct synthetic_entry *entry;
    struct synthetic_node *parent; /* referenced; NULL for the root */
    struct kernel *kernel;

    /* Those of the nearest series at or above the node. */
    int number;
    struct process *process; /* referenced, or NULL */
    int thread;

    struct table_link link;
};

struct synthetic_type {
    const char *name;
    uint64_t magic;
    const struct synthetic_entry *root;
    bool changes; /* names come and go, so none is cached */
    /* Optional: adjusts the attributes of any node. */
    void (*refresh)(struct synthetic_node *node);
};

/* `type`, `kernel` and `data` must outlive it. */
int synthetic_create(const struct synthetic_type *type, struct kernel *kernel, const void *data,
                     struct filesystem **filesystem);

extern const struct file_kind synthetic_file_kind;
extern const struct inode_kind synthetic_inode_kind;

bool inode_is_synthetic(const struct inode *inode);

/* What its filesystem was created with. */
const void *synthetic_data(const struct synthetic_node *node);

static inline struct synthetic_node *synthetic_node_of(struct inode *inode)
{
    return CONTAINER_OF(inode, struct synthetic_node, inode);
}

/* Shows the entry's `argument` in decimal. */
int synthetic_show_argument(struct synthetic_node *node, struct text *text);

/* A decimal number between blanks; -EINVAL for anything else or one outside the bounds. */
int synthetic_parse_number(struct bytes value, int64_t lowest, int64_t highest, int64_t *number);

/* The number in a name such as "cpu12", without a sign or leading zeros; or -1. */
int synthetic_number_in_name(const char *prefix, struct bytes name);

/* What comes before the first newline. */
static inline struct bytes synthetic_first_line(struct bytes value)
{
    return bytes_up_to(value, bytes_find(value, '\n'));
}
