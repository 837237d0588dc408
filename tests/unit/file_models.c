/* Seeded random changes to a tmpfs, beside simple models of its names and of a file's bytes. */
#include <linux/falloc.h>
#include <stdlib.h>

#include "platform/base/codec.h"
#include "sentry/fs/tmpfs/tmpfs.h"
#include "sentry/vfs/names.h"
#include "sentry/vfs/open.h"
#include "tests/unit/fiber_test.h"

enum { SEEDS = 20, ROUNDS = 1000, NAMES = 3, LINKS_FOLLOWED_MAX = 40, PATH_BYTES = 32 };
enum { ROOT = 1, FILE_BYTES_MAX = 256 * 1024 };

struct node {
    uint32_t type;
    uint64_t number;     /* the inode's */
    int parent;          /* of a directory */
    int children[NAMES]; /* called a, b and c; zero for none */
    char target[PATH_BYTES];
};

static struct vfs vfs;
static struct fs_context *context;
static unsigned seed;
static struct node nodes[ROOT + 1 + ROUNDS];
static int node_count;

static size_t below(size_t bound)
{
    return (size_t)rand_r(&seed) % bound;
}

static struct pathname named(const char *text)
{
    return pathname_make(context, text);
}

static void on_new_filesystems(void (*trial)(void))
{
    for (unsigned round = 0; round < SEEDS; round++) {
        OWNED(filesystem) filesystem = NULL;
        ck_assert_int_eq(vfs_init(&vfs), 0);
        ck_assert_int_eq(tmpfs_create(&vfs, &(struct tmpfs_options){.mode = 0755}, &filesystem), 0);
        context = fs_context_create(filesystem, "tmpfs", 0);
        filesystem_put(MOVE(filesystem));
        seed = round;
        trial();
        fs_context_put(context);
        vfs_destroy(&vfs);
    }
}

/* Gives a node or a negative errno. */
static int walk(int at, const char *text, bool follow, int *links_left)
{
    for (at = *text == '/' ? ROOT : at; *(text += strspn(text, "/"));) {
        if (nodes[at].type != S_IFDIR)
            return -ENOTDIR;
        size_t length = strcspn(text, "/");
        int next = *text != '.'  ? nodes[at].children[*text - 'a']
                   : length == 2 ? nodes[at].parent
                                 : at;
        text += length;
        if (!next)
            return -ENOENT;
        if (nodes[next].type == S_IFLNK && (follow || *text))
            next = --*links_left < 0 ? -ELOOP : walk(at, nodes[next].target, true, links_left);
        at = TRY(next);
        if (*text && nodes[at].type != S_IFDIR)
            return -ENOTDIR;
    }
    return at;
}

static int model_resolve(const char *text, bool follow)
{
    return walk(ROOT, text, follow, &(int){LINKS_FOLLOWED_MAX});
}

/* It ends with a slash if it is to be a directory's. */
static void choose_path(char *text, bool is_directory)
{
    static const char *const parts[] = {"a", "b", "c", "a", "b", ".", ".."};
    struct writer path = writer_make(span_make(text, PATH_BYTES));
    write_u8(&path, '/');
    path.used = below(4) == 0;
    for (size_t left = 1 + below(3); left > 0; left--) {
        write_bytes(&path, bytes_of_string(parts[below(ARRAY_LENGTH(parts))]));
        if (left > 1 || is_directory)
            write_u8(&path, '/');
    }
    write_u8(&path, 0);
}

struct place {
    char text[PATH_BYTES + 1];
    int directory; /* or a negative errno */
    int *entry;
};

static struct place choose_place(void)
{
    struct place place = {.text = "/"};
    if (below(3))
        choose_path(place.text, true);
    place.directory = model_resolve(place.text, true);
    size_t name = below(NAMES);
    place.text[strlen(place.text)] = (char)('a' + name);
    place.entry = &nodes[MAX(place.directory, 0)].children[name];
    return place;
}

static uint64_t number_at(const char *text)
{
    struct pathname name = named(text);
    SCOPED_PATH(path);
    ck_assert_int_eq(path_resolve(&name, 0, &path), 0);
    return path_inode(&path)->attributes.number;
}

static void create_some(void)
{
    static const uint32_t types[] = {S_IFDIR, S_IFDIR, S_IFLNK, S_IFREG};
    struct place place = choose_place();
    struct node node = {.type = types[below(ARRAY_LENGTH(types))], .parent = place.directory};
    choose_path(node.target, below(8) == 0);
    struct pathname name = named(place.text);
    int result = node.type == S_IFLNK ? name_create_symlink(&name, node.target)
                                      : name_create(&name, node.type | 0755, 0, NULL);
    ck_assert_int_eq(result, place.directory < 0 ? place.directory : *place.entry ? -EEXIST : 0);
    if (result < 0)
        return;
    node.number = number_at(place.text);
    nodes[ *place.entry = node_count++] = node;
}

static int removal_error(int victim, bool as_directory)
{
    const int *children = nodes[victim].children;
    if (as_directory != (nodes[victim].type == S_IFDIR))
        return as_directory ? -ENOTDIR : -EISDIR;
    return children[0] || children[1] || children[2] ? -ENOTEMPTY : 0;
}

static void remove_some(void)
{
    struct place place = choose_place();
    struct pathname name = named(place.text);
    bool as_directory = below(2);
    int expected = *place.entry ? removal_error(*place.entry, as_directory) : -ENOENT;
    int result = as_directory ? name_remove_directory(&name) : name_unlink(&name);
    ck_assert_int_eq(result, MIN(place.directory, 0) ?: expected);
    if (result == 0)
        *place.entry = 0;
}

static bool is_within(int directory, int ancestor)
{
    while (directory != ancestor && directory != ROOT)
        directory = nodes[directory].parent;
    return directory == ancestor;
}

static int renaming_error(const struct place *from, const struct place *to)
{
    TRY(from->directory);
    TRY(to->directory);
    if (!*from->entry)
        return -ENOENT;
    if (is_within(to->directory, *from->entry))
        return -EINVAL;
    if (!*to->entry || to->entry == from->entry)
        return 0;
    return is_within(from->directory, *to->entry)
               ? -ENOTEMPTY
               : removal_error(*to->entry, nodes[*from->entry].type == S_IFDIR);
}

static void rename_some(void)
{
    struct place from = choose_place(), to = choose_place();
    struct pathname old_name = named(from.text), new_name = named(to.text);
    int result = name_rename(&old_name, &new_name, 0);
    ck_assert_int_eq(result, renaming_error(&from, &to));
    if (result < 0)
        return;
    int moved = *from.entry;
    *from.entry = 0;
    *to.entry = moved;
    nodes[moved].parent = to.directory;
}

static void resolve_some(void)
{
    char text[PATH_BYTES];
    choose_path(text, below(4) == 0);
    bool follow = below(2);
    struct pathname name = named(text);
    SCOPED_PATH(path);
    int expected = model_resolve(text, follow);
    int result = path_resolve(&name, follow ? WALK_FOLLOW : 0, &path);
    ck_assert_msg(result == MIN(expected, 0), "%s gives %d, not %d", text, result, expected);
    if (result == 0)
        ck_assert_uint_eq(path_inode(&path)->attributes.number, nodes[expected].number);
}

static void change_names(void)
{
    static void (*const changes[])(void) = {create_some, create_some, remove_some, rename_some};
    nodes[ROOT] = (struct node){S_IFDIR, number_at("/"), .parent = ROOT};
    node_count = ROOT + 1;
    for (int round = 0; round < ROUNDS; round++) {
        changes[below(ARRAY_LENGTH(changes))]();
        resolve_some();
    }
    ck_assert_int_gt(node_count, ROOT + NAMES);
}

FIBER_TEST(names_and_walks_match_a_model)
{
    on_new_filesystems(change_names);
}

/* `model` is zero beyond `size`. Gives the new size. */
static size_t change_some_bytes(struct file *file, struct span model, size_t size, size_t reach)
{
    size_t start = below(reach / 2);
    struct span part = span_slice(model, start, 1 + below(reach / 2));
    switch (below(6)) {
    case 0:
        span_zero(span_after(model, start));
        ck_assert_int_eq(file_truncate(file, start), 0);
        return start;
    case 1:
        span_zero(part);
        ck_assert_int_eq(
            file_allocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start, part.length), 0);
        return size;
    case 2:
        ck_assert_int_eq(file_allocate(file, 0, start, part.length), 0);
        return MAX(size, start + part.length);
    default:
        memset(part.data, 1 + (int)below(255), part.length);
        struct uio from = uio_from_bytes(span_bytes(part));
        ck_assert_int_eq(file_write(file, &from, &(int64_t){start}, 0), part.length);
        return MAX(size, start + part.length);
    }
}

/* The file grows by steps, so that each way of storing it is met. */
static void change_bytes(void)
{
    static uint8_t model[FILE_BYTES_MAX], found[FILE_BYTES_MAX];
    span_zero(SPAN_OF(model));
    struct pathname name = named("file");
    OWNED(file) file = NULL;
    ck_assert_int_eq(file_open(&name, O_RDWR | O_CREAT, 0600, &file), 0);
    size_t size = 0;
    for (size_t reach = 16; reach <= FILE_BYTES_MAX; reach += reach / 8) {
        size = change_some_bytes(file, SPAN_OF(model), size, reach);
        ck_assert_int_eq(file_read_at(file, SPAN_OF(found), 0), size);
        ck_assert(bytes_equal(bytes_make(found, size), bytes_make(model, size)));
    }
}

FIBER_TEST(contents_match_a_model)
{
    on_new_filesystems(change_bytes);
}

UNIT_MAIN("file_models", names_and_walks_match_a_model, contents_match_a_model)
