#include "sentry/fs/proc/proc.h"
#include "sentry/kernel/kernel.h"
#include "sentry/vfs/open.h"
#include "tests/unit/fiber_test.h"

static struct vfs vfs;
static struct kernel kernel;
static struct fs_context *context;

static int64_t write_setting(const char *path, const char *value)
{
    struct pathname name = pathname_make(context, path);
    OWNED(file) file = NULL;
    TRY(file_open(&name, O_WRONLY | O_TRUNC, 0, &file));
    struct uio io = uio_from_bytes(bytes_of_string(value));
    return file_write(file, &io, NULL, 0);
}

FIBER_TEST(a_setting_takes_effect_or_is_refused)
{
    static const struct proc_network no_network;
    ck_assert_int_eq(vfs_init(&vfs), 0);
    kernel_init(&kernel, NULL);
    kernel.vfs = &vfs;
    struct filesystem *filesystem = NULL;
    ck_assert_int_eq(proc_create(&kernel, &no_network, &filesystem), 0);
    context = fs_context_create(filesystem, "proc", 0);
    filesystem_put(filesystem);

    ck_assert_int_eq(write_setting("sys/kernel/hostname", "name\n"), 5);
    ck_assert_str_eq(kernel.names->host, "name");
    ck_assert_int_eq(write_setting("sys/kernel/pid_max", "5000"), 4);
    ck_assert_int_eq(write_setting("sys/kernel/pid_max", "5"), -EINVAL);
    ck_assert_int_eq(kernel.ids->pid_max, 5000);
    ck_assert_int_eq(write_setting("sys/kernel/core_pattern", "|program"), -EACCES);
    ck_assert_int_eq(write_setting("sys/net/core", "1"), -ENOENT);

    fs_context_put(context);
    vfs_destroy(&vfs);
}

static int parse(const char *text, int64_t *number)
{
    return synthetic_parse_number(bytes_of_string(text), -10, INT64_MAX, number);
}

START_TEST(numbers_are_parsed_strictly)
{
    int64_t number = 0;
    ck_assert_int_eq(parse(" -10\n", &number), 0);
    ck_assert_int_eq(number, -10);
    ck_assert_int_eq(parse("9223372036854775807", &number), 0);
    const char *const bad[] = {"", "-", "-11", "1 2", "1x", "9223372036854775808"};
    for (size_t index = 0; index < ARRAY_LENGTH(bad); index++)
        ck_assert_int_eq(parse(bad[index], &number), -EINVAL);
    ck_assert_int_eq(number, INT64_MAX);

    ck_assert_int_eq(synthetic_number_in_name("cpu", bytes_of_string("cpu10")), 10);
    const char *const names[] = {"cpu", "cpu01", "cpu-0", "cpu1 ", "gpu1", "cpu4294967296"};
    for (size_t index = 0; index < ARRAY_LENGTH(names); index++)
        ck_assert_int_eq(synthetic_number_in_name("cpu", bytes_of_string(names[index])), -1);
}
END_TEST

UNIT_MAIN("synthetic", a_setting_takes_effect_or_is_refused, numbers_are_parsed_strictly)
