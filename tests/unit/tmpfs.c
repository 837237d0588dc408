#include "sentry/fs/tmpfs/tmpfs.h"

#include "sentry/vfs/names.h"
#include "sentry/vfs/open.h"
#include "tests/unit/fiber_test.h"

enum { MEBIBYTE = 1 << 20 };

static struct vfs vfs;
static struct fs_context *context;

static void mount_root(struct tmpfs_options options)
{
    ck_assert_int_eq(vfs_init(&vfs), 0);
    OWNED(filesystem) filesystem = NULL;
    ck_assert_int_eq(tmpfs_create(&vfs, &options, &filesystem), 0);
    context = fs_context_create(filesystem, "tmpfs", 0);
}

static void unmount_root(void)
{
    fs_context_put(context);
    vfs_destroy(&vfs);
}

static struct pathname *named(const char *text)
{
    static struct pathname name;
    name = pathname_make(context, text);
    return &name;
}

static struct file *create(const char *name)
{
    struct file *file = NULL;
    ck_assert_int_eq(file_open(named(name), O_RDWR | O_CREAT, 0600, &file), 0);
    return file;
}

static int64_t write_at(struct file *file, int64_t offset, size_t length)
{
    static uint8_t data[8 * MEBIBYTE];
    struct uio from = uio_from_bytes(bytes_up_to(BYTES_OF(data), length));
    return file_write(file, &from, &offset, 0);
}

static void fill_to(int64_t size)
{
    mount_root((struct tmpfs_options){.size = (uint64_t)size});
    struct file *file = create("full");
    ck_assert_int_eq(write_at(file, 1, (size_t)size + 100), size - 1);
    ck_assert_int_eq(write_at(file, size, 1), -ENOSPC);
    ck_assert_int_eq(file_allocate(file, 0, size, 1), -ENOSPC);
    ck_assert_int_eq(file->inode->attributes.size, size);
    ck_assert_int_eq(write_at(file, 0, (size_t)size), size);
    ck_assert_int_eq(file_allocate(file, 0, 0, size), 0);

    struct file *other = create("other");
    ck_assert_int_eq(name_unlink(named("full")), 0);
    ck_assert_int_eq(write_at(other, 0, 1), -ENOSPC);
    file_put(file);
    ck_assert_int_eq(file_allocate(other, 0, 0, size), 0);
    ck_assert_int_eq(write_at(other, 0, (size_t)size), size);
    file_put(other);
    unmount_root();
}

FIBER_TEST(size_limits_small_and_large_files)
{
    fill_to(3 * PAGE_BYTES);
    fill_to(MEBIBYTE);
}

FIBER_TEST(budget_limits_contents)
{
    struct budget budget = {.limit = 2 * MEBIBYTE};
    budget_select(&budget);
    mount_root((struct tmpfs_options){0});
    struct file *file = create("file");
    int64_t written = write_at(file, 0, 4 * MEBIBYTE);
    ck_assert(written > MEBIBYTE && written < 2 * MEBIBYTE);
    ck_assert_int_eq(write_at(file, written, 1), -ENOSPC);
    ck_assert_int_eq(file_allocate(file, 0, 0, INT64_C(1) << 50), -ENOSPC);
    ck_assert_int_eq(file_truncate(file, 0), 0);
    ck_assert_uint_lt(budget.used, MEBIBYTE);
    file_put(file);
    unmount_root();
    budget_select(NULL);
    ck_assert_uint_eq(budget.used, 0);
}

FIBER_TEST(nodes_and_links_are_counted)
{
    mount_root((struct tmpfs_options){.inodes = 3});
    struct file *file = create("file");
    ck_assert_int_eq(name_link(named("link"), &file->path), 0);
    ck_assert_int_eq(name_create_symlink(named("more"), "file"), -ENOSPC);
    ck_assert_int_eq(name_unlink(named("link")), 0);
    ck_assert_int_eq(name_create_symlink(named("more"), "file"), 0);
    file_put(file);
    unmount_root();
}

FIBER_TEST(deep_tree_is_freed)
{
    mount_root((struct tmpfs_options){0});
    for (int depth = 0; depth < 20000; depth++) {
        SCOPED_PATH(made);
        ck_assert_int_eq(name_create(named("below"), S_IFDIR | 0700, 0, &made), 0);
        ck_assert_int_eq(fs_context_change_directory(context, &made), 0);
    }
    unmount_root();
}

FIBER_TEST(host_enforces_seals)
{
    mount_root((struct tmpfs_options){0});
    struct file *file = NULL;
    ck_assert_int_eq(tmpfs_create_memfd(&vfs, "sealed", 0, &file), 0);
    ck_assert_int_eq(write_at(file, 0, 10), 10);
    ck_assert_int_eq(file->ops->fcntl(file, F_ADD_SEALS, F_SEAL_WRITE), 0);
    struct host_file *host = NULL;
    ck_assert_int_eq(file_map(file, true, false, &host), 0);
    ck_assert_int_eq(file->ops->fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK), 0);
    ck_assert_int_eq(host_write(host->fd, bytes_of_string("x"), 0, 0), -EPERM);
    ck_assert_int_eq(host_truncate(host->fd, 0), -EPERM);
    host_file_put(host);
    file_unmap(file, true, false);
    file_put(file);
    unmount_root();
}

START_TEST(parses_options)
{
    struct tmpfs_options options = {0};
    const char *good[] = {"mode=1750", "uid=5", "gid=6", "size=65536k", "nr_inodes=2M"};
    for (size_t index = 0; index < ARRAY_LENGTH(good); index++)
        ck_assert_int_eq(tmpfs_parse_option(&options, good[index], 0), 0);
    ck_assert(options.mode == 01750 && options.user == 5 && options.group == 6);
    ck_assert(options.size == 64 * MEBIBYTE && options.inodes == 2 * MEBIBYTE);
    ck_assert_int_eq(tmpfs_parse_option(&options, "size=25%", 4000), 0);
    ck_assert_uint_eq(options.size, 1000);
    const char *bad[] = {"",
                         "size",
                         "size=",
                         "size=1q",
                         "size=-1",
                         "mode=8",
                         "uid=4294967295",
                         "huge=always",
                         "size=99999999999t",
                         "size=99999999999999999999"};
    for (size_t index = 0; index < ARRAY_LENGTH(bad); index++)
        ck_assert_int_eq(tmpfs_parse_option(&options, bad[index], 0), -EINVAL);
}
END_TEST

UNIT_MAIN("tmpfs", size_limits_small_and_large_files, budget_limits_contents,
          nodes_and_links_are_counted, deep_tree_is_freed, host_enforces_seals, parses_options)
