/* The name cache, mounts and host locks, over a filesystem that changes behind the VFS's back. */
#include "sentry/vfs/vfs.h"

#include <linux/openat2.h>

#include "sentry/vfs/change.h"
#include "sentry/vfs/inotify.h"
#include "sentry/vfs/lock.h"
#include "sentry/vfs/names.h"
#include "sentry/vfs/notify.h"
#include "sentry/vfs/open.h"
#include "sentry/vfs/twin.h"
#include "sentry/vfs/walker.h"
#include "tests/unit/unit.h"

enum { ROOT, DIRECTORY, INNER, OTHER, NODE_COUNT };

static struct node {
    struct inode *inode;
    int parent;
    const char *name;
} nodes[NODE_COUNT] = {
    [ROOT] = {.parent = -1, .name = ""},
    [DIRECTORY] = {.parent = ROOT, .name = "directory"},
    [INNER] = {.parent = DIRECTORY, .name = "inner"},
    [OTHER] = {.parent = ROOT, .name = "other"},
};

static struct vfs vfs;
static struct filesystem *filesystem;
static struct fs_context *context;
static int lookups;
static bool invalidates_during_lookup;
static char host_locks[] = "--------"; /* a letter for each byte */
static bool host_refuses;

static int lookup(struct inode *directory, struct bytes name, uint32_t open_flags,
                  struct inode **found)
{
    (void)open_flags;
    lookups++;
    if (invalidates_during_lookup)
        invalidate_name(directory, name);
    for (struct node *node = &nodes[DIRECTORY]; node < &nodes[NODE_COUNT]; node++) {
        if (nodes[node->parent].inode == directory && bytes_equal_string(name, node->name)) {
            *found = inode_take(node->inode);
            return 0;
        }
    }
    return -ENOENT;
}

static int host_lock(struct file *file, struct lock_request *request)
{
    (void)file;
    if (host_refuses)
        return -EAGAIN;
    for (int64_t byte = request->first; byte <= request->last && host_locks[byte]; byte++)
        host_locks[byte] = request->type == F_UNLCK ? '-' : request->type == F_RDLCK ? 'r' : 'w';
    return 0;
}

static int open_node(struct inode *inode, struct file *file)
{
    static const struct file_ops ops = {.host_lock = host_lock};
    (void)inode;
    file->ops = &ops;
    return 0;
}

static int change_slowly(struct inode *inode, const struct attribute_change *change)
{
    if (change->fields == CHANGE_MODE)
        wait_sleep(clock_deadline_after(10 * MILLISECOND));
    return inode_apply_change(inode, change);
}

static void (*scenario)(void);

static bool trusts(struct inode *directory, struct inode *inode)
{
    (void)directory, (void)inode;
    return true;
}

static void run_scenario(void)
{
    static const struct filesystem_ops filesystem_ops = {.name = "test", .trusts = trusts};
    static const struct inode_ops ops = {
        .lookup = lookup, .open = open_node, .change = change_slowly};
    ck_assert_int_eq(vfs_init(&vfs), 0);
    filesystem = NEW(struct filesystem);
    filesystem_init(filesystem, &vfs, &filesystem_ops);
    for (int index = 0; index < NODE_COUNT; index++) {
        nodes[index].inode = NEW(struct inode);
        inode_init(nodes[index].inode, filesystem, &ops,
                   (index == INNER ? S_IFREG : S_IFDIR) | 0755, (uint64_t)index);
    }
    ck_assert_int_eq(filesystem_set_root(filesystem, nodes[ROOT].inode), 0);
    context = fs_context_create(filesystem, "source", 0);
    scenario();
    fs_context_put(context);
    filesystem_put(filesystem);
    for (int index = 0; index < NODE_COUNT; index++)
        inode_put(nodes[index].inode);
    vfs_destroy(&vfs);
}

#define SCENARIO(name)              \
    static void name##_body(void);  \
    START_TEST(name)                \
    {                               \
        scenario = name##_body;     \
        run_in_fiber(run_scenario); \
    }                               \
    END_TEST                        \
    static void name##_body(void)

static int resolve(const char *text, struct path *path)
{
    struct pathname name = pathname_make(context, text);
    return path_resolve(&name, 0, path);
}

/* The index of the node, or an error. */
static int find(const char *text)
{
    SCOPED_PATH(path);
    TRY(resolve(text, &path));
    return (int)path_inode(&path)->attributes.number;
}

static int open_text(const char *text, uint32_t flags, struct file **file)
{
    struct pathname name = pathname_make(context, text);
    return file_open(&name, flags, 0, file);
}

static void bind_mount(const char *point_text, const char *source_text, uint32_t flags)
{
    SCOPED_PATH(point);
    SCOPED_PATH(source);
    ck_assert_int_eq(resolve(point_text, &point), 0);
    ck_assert_int_eq(resolve(source_text, &source), 0);
    ck_assert_int_eq(mount_bind(context, &point, &source, flags), 0);
}

SCENARIO(names_and_misses_are_cached)
{
    for (int round = 0; round < 2; round++) {
        ck_assert_int_eq(find("/directory/inner"), INNER);
        ck_assert_int_eq(find("/directory/new"), -ENOENT);
        ck_assert_int_eq(lookups, 3);
    }
    nodes[INNER].name = "new";
    invalidate_name(nodes[DIRECTORY].inode, bytes_of_string("new"));
    ck_assert_int_eq(find("/directory/new"), INNER);
    ck_assert_int_eq(lookups, 4);
    invalidate_filesystem(filesystem);
    ck_assert_int_eq(find("/directory/inner"), -ENOENT);
}

SCENARIO(a_filesystem_in_memory_keeps_no_miss)
{
    static const struct filesystem_ops in_memory = {.name = "test"};
    filesystem->ops = &in_memory;
    ck_assert_int_eq(find("/other"), OTHER);
    ck_assert_int_eq(find("/absent"), -ENOENT);
    ck_assert_uint_eq(filesystem->names.length, 1);
}

SCENARIO(a_racing_lookup_is_not_trusted)
{
    invalidates_during_lookup = true;
    ck_assert_int_eq(find("/other"), OTHER);
    invalidates_during_lookup = false;
    ck_assert_int_eq(find("/other"), OTHER);
    ck_assert_int_eq(find("/other"), OTHER);
    ck_assert_int_eq(lookups, 2);
}

SCENARIO(unused_names_are_bounded)
{
    filesystem->unused_limit = 2;
    const char *misses[] = {"/a", "/b", "/a", "/c", "/a", "/b"};
    for (size_t index = 0; index < ARRAY_LENGTH(misses); index++)
        ck_assert_int_eq(find(misses[index]), -ENOENT);
    ck_assert_int_eq(lookups, 4);
    ck_assert_uint_eq(filesystem->names.length, 2);
}

SCENARIO(a_directory_that_the_host_moves_keeps_its_users)
{
    SCOPED_PATH(held);
    ck_assert_int_eq(resolve("/directory/inner", &held), 0);
    nodes[DIRECTORY].parent = OTHER;
    invalidate_directory(nodes[ROOT].inode);
    ck_assert_int_eq(find("/other/directory"), DIRECTORY);
    ck_assert_int_eq(find("/directory"), -ENOENT);
    SCOPED_TEXT(text);
    ck_assert(path_describe(&held, &context->root, &text));
    ck_assert_str_eq(text.data, "/other/directory/inner");
}

SCENARIO(a_scoped_walk_does_not_end_outside_its_scope)
{
    nodes[OTHER].parent = DIRECTORY;
    nodes[INNER].parent = OTHER;
    SCOPED_PATH(scope);
    ck_assert_int_eq(resolve("/directory", &scope), 0);
    SCOPED_WALK(walk);
    struct pathname name = {context, scope, "other/inner", RESOLVE_BENEATH};
    ck_assert_int_eq(walk_to_parent(&walk, &name), 0);
    nodes[OTHER].parent = ROOT;
    invalidate_filesystem(filesystem);
    ck_assert_int_eq(find("/other"), OTHER);
    ck_assert_int_eq(walk_last(&walk, true, NOT_OPENING), WALK_ARRIVED);
    ck_assert_int_eq(walk_finish(&walk), -EXDEV);
}

static void give_away(void *path)
{
    ck_assert_int_eq(path_change_owner(path, NULL, 7, 7), 0);
}

SCENARIO(a_set_id_bit_does_not_land_on_the_next_owner)
{
    SCOPED_PATH(path);
    ck_assert_int_eq(resolve("/directory/inner", &path), 0);
    struct rival rival = {.body = give_away, .argument = &path};
    rival_start(&rival);
    ck_assert_int_eq(path_change_mode(&path, NULL, 04755), 0);
    rival_join(&rival);
    ck_assert_uint_eq(path_inode(&path)->attributes.user, 7);
    ck_assert_uint_eq(path_inode(&path)->attributes.mode, S_IFREG | 0755);
}

SCENARIO(bind_mounts_have_their_own_flags)
{
    bind_mount("/other", "/directory", MOUNT_READ_ONLY | MOUNT_NO_EXECUTE);
    invalidate_filesystem(filesystem);
    ck_assert_int_eq(find("/other/inner"), INNER);
    ck_assert_int_eq(find("/other/../other"), DIRECTORY);
    OWNED(file) file = NULL;
    struct pathname name = pathname_make(context, "/other/inner");
    ck_assert_int_eq(file_open_executable(&name, 0, &file), -EACCES);
    ck_assert_int_eq(name_unlink(&name), -EROFS);
    ck_assert_int_eq(open_text("/other/inner", O_WRONLY, &file), -EROFS);
    ck_assert_int_eq(open_text("/other/new", O_WRONLY | O_CREAT, &file), -EROFS);
    ck_assert_int_eq(open_text("/directory/inner", O_WRONLY, &file), 0);
}

SCENARIO(binding_copies_the_mounts_below)
{
    bind_mount("/directory/inner", "/directory/inner", MOUNT_NO_SETUID);
    bind_mount("/other", "/directory", MOUNT_READ_ONLY);
    SCOPED_TEXT(text);
    mounts_describe(context, &text);
    ck_assert_str_eq(text.data, "source / test rw,relatime 0 0\n"
                                "source /directory/inner test rw,nosuid,relatime 0 0\n"
                                "source /other test ro,relatime 0 0\n"
                                "source /other/inner test ro,nosuid,relatime 0 0\n");
}

static int set_lock(struct file *file, int type, int64_t first, int64_t last)
{
    return lock_set(file, file, &(struct lock_request){.type = type, .first = first, .last = last},
                    false);
}

SCENARIO(the_host_holds_the_union_of_locks)
{
    OWNED(file) first = NULL;
    OWNED(file) second = NULL;
    ck_assert_int_eq(open_text("/directory/inner", O_RDWR, &first), 0);
    ck_assert_int_eq(open_text("/directory/inner", O_RDWR, &second), 0);
    ck_assert_int_eq(set_lock(first, F_RDLCK, 0, 5), 0);
    ck_assert_int_eq(set_lock(second, F_RDLCK, 2, 3), 0);
    ck_assert_int_eq(set_lock(second, F_WRLCK, 7, 7), 0);
    ck_assert_str_eq(host_locks, "rrrrrr-w");
    file_put(MOVE(first));
    ck_assert_str_eq(host_locks, "--rr---w");
    host_refuses = true;
    ck_assert_int_eq(set_lock(second, F_WRLCK, 0, 7), -EAGAIN);
    host_refuses = false;
    file_put(MOVE(second));
    ck_assert_str_eq(host_locks, "--------");
}

SCENARIO(a_full_event_queue_says_so_once)
{
    OWNED(file) watcher = NULL;
    ck_assert_int_eq(inotify_create(&vfs, O_NONBLOCK, &watcher), 0);
    ck_assert_int_eq(inotify_watch(watcher, nodes[ROOT].inode, IN_ALL_EVENTS), 1);
    for (int index = 0; index < INOTIFY_QUEUED_EVENTS + 10; index++)
        notify_inode(nodes[ROOT].inode, (struct bytes){0}, index % 2 ? IN_OPEN : IN_ACCESS, 0);
    struct inotify_event event;
    int count = 0;
    for (struct uio io = uio_to_span(SPAN_OF(event)); file_read(watcher, &io, NULL, 0) > 0;
         io = uio_to_span(SPAN_OF(event)))
        count++;
    ck_assert_int_eq(count, INOTIFY_QUEUED_EVENTS + 1);
    ck_assert_uint_eq(event.mask, IN_Q_OVERFLOW);
}

/* Its pipe, its socket and its locks are kept there. */
SCENARIO(an_inode_keeps_its_original_when_the_host_renumbers_it)
{
    struct inode *renumbered = nodes[DIRECTORY].inode;
    struct inode *other = nodes[INNER].inode;
    other->attributes = renumbered->attributes;
    renumbered->twin.host.device = 1;
    other->twin.host.device = 2;
    ck_assert(inode_original(renumbered) == renumbered && inode_original(other) == other);
    twin_forget_host(renumbered);
    renumbered->twin.host = other->twin.host;
    ck_assert(inode_original(renumbered) == renumbered);
    twin_release(renumbered);
    twin_release(other);
}

UNIT_MAIN("vfs", names_and_misses_are_cached, a_filesystem_in_memory_keeps_no_miss,
          a_racing_lookup_is_not_trusted, unused_names_are_bounded,
          a_directory_that_the_host_moves_keeps_its_users,
          a_scoped_walk_does_not_end_outside_its_scope,
          a_set_id_bit_does_not_land_on_the_next_owner, bind_mounts_have_their_own_flags,
          binding_copies_the_mounts_below, the_host_holds_the_union_of_locks,
          a_full_event_queue_says_so_once, an_inode_keeps_its_original_when_the_host_renumbers_it)
