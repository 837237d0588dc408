/* The overlay above a tmpfs. Each test also shows that unmounting frees everything. */
#include "sentry/fs/overlay/overlay.h"

#include "sentry/fs/tmpfs/tmpfs.h"
#include "sentry/vfs/names.h"
#include "sentry/vfs/open.h"
#include "tests/unit/fiber_test.h"

static struct vfs vfs;
static struct fs_context *lower, *upper;

#define AT(place, name) (&(struct pathname){.context = (place), .text = (name)})

static void put(struct fs_context *context, const char *name, const char *content)
{
    OWNED(file) file = NULL;
    ck_assert_int_eq(file_open(AT(context, name), O_WRONLY | O_CREAT, 0600, &file), 0);
    struct uio from = uio_from_bytes(bytes_of_string(content));
    ck_assert_int_eq(file_write(file, &from, NULL, 0), strlen(content));
}

static void expect_in(struct file *file, const char *content)
{
    char found[16] = "";
    ck_assert_int_ge(file_read_at(file, span_make(found, sizeof(found) - 1), 0), 0);
    ck_assert_str_eq(found, content);
}

static void expect(struct fs_context *context, const char *name, const char *content)
{
    OWNED(file) file = NULL;
    ck_assert_int_eq(file_open(AT(context, name), O_RDONLY, 0, &file), 0);
    expect_in(file, content);
}

/* Below are /folder/file and its hard link /twin. */
static void mount_both(void)
{
    ck_assert_int_eq(vfs_init(&vfs), 0);
    OWNED(filesystem) below = NULL;
    OWNED(filesystem) above = NULL;
    ck_assert_int_eq(tmpfs_create(&vfs, &(struct tmpfs_options){.mode = 0755}, &below), 0);
    lower = fs_context_create(below, "tmpfs", 0);
    ck_assert_int_eq(name_create(AT(lower, "/folder"), S_IFDIR | 0755, 0, NULL), 0);
    put(lower, "/folder/file", "old");
    SCOPED_PATH(file);
    ck_assert_int_eq(path_resolve(AT(lower, "/folder/file"), 0, &file), 0);
    ck_assert_int_eq(name_link(AT(lower, "/twin"), &file), 0);
    ck_assert_int_eq(overlay_create(below, 0, &above), 0);
    upper = fs_context_create(above, "overlay", 0);
}

static void unmount_both(void)
{
    expect(lower, "/folder/file", "old");
    fs_context_put(upper);
    fs_context_put(lower);
    vfs_destroy(&vfs);
}

static void forget_names(void)
{
    filesystem_shrink(upper->root.mount->filesystem, SIZE_MAX);
}

FIBER_TEST(a_link_that_was_never_seen_shows_the_write)
{
    mount_both();
    put(upper, "/folder/file", "new");
    ck_assert_int_eq(name_unlink(AT(upper, "/folder/file")), 0);
    forget_names();
    expect(upper, "/twin", "new");
    unmount_both();
}

FIBER_TEST(a_file_that_was_open_follows_the_copy)
{
    mount_both();
    struct file *early = NULL;
    ck_assert_int_eq(file_open(AT(upper, "/twin"), O_RDONLY, 0, &early), 0);
    put(upper, "/folder/file", "N");
    expect_in(early, "Nld");
    file_put(early);
    unmount_both();
}

FIBER_TEST(a_renamed_folder_takes_its_files_and_its_successor_has_none)
{
    mount_both();
    ck_assert_int_eq(name_remove_directory(AT(upper, "/folder")), -ENOTEMPTY);
    ck_assert_int_eq(name_rename(AT(upper, "/folder"), AT(upper, "/moved"), 0), 0);
    ck_assert_int_eq(name_create(AT(upper, "/folder"), S_IFDIR | 0755, 0, NULL), 0);
    forget_names();
    expect(upper, "/moved/file", "old");
    ck_assert_int_eq(name_unlink(AT(upper, "/folder/file")), -ENOENT);
    unmount_both();
}

UNIT_MAIN("overlay", a_link_that_was_never_seen_shows_the_write,
          a_file_that_was_open_follows_the_copy,
          a_renamed_folder_takes_its_files_and_its_successor_has_none)
