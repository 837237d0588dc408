#include "sentry/fs/tty/devpts.h"
#include "sentry/fs/tty/pty.h"
#include "sentry/vfs/open.h"
#include "tests/unit/fiber_test.h"

static struct vfs vfs;
static struct fs_context *context;

static void mount_devpts(void)
{
    ck_assert_int_eq(vfs_init(&vfs), 0);
    OWNED(filesystem) filesystem = NULL;
    ck_assert_int_eq(devpts_create(&vfs, &(struct devpts_options){0}, &filesystem), 0);
    context = fs_context_create(filesystem, "devpts", 0);
}

static void unmount_devpts(void)
{
    fs_context_put(context);
    vfs_destroy(&vfs);
}

static int open_name(const char *text, struct file **file)
{
    struct pathname name = pathname_make(context, text);
    return file_open(&name, O_RDWR, 0, file);
}

FIBER_TEST(an_old_slave_does_not_reach_the_next_terminal_with_its_number)
{
    mount_devpts();
    struct file *master = NULL;
    struct file *slave = NULL;
    ck_assert_int_eq(open_name("0", &slave), -ENOENT);
    ck_assert_int_eq(open_name("ptmx", &master), 0);
    ((struct pty *)master->data)->locked = false;
    ck_assert_int_eq(open_name("0", &slave), 0);
    file_put(master);

    ck_assert_int_eq(open_name("ptmx", &master), 0);
    struct pty *next = master->data;
    next->locked = false;
    ck_assert_int_eq(next->number, 0);
    struct uio io = uio_from_bytes(bytes_of_string("x"));
    ck_assert_int_eq(file_write(slave, &io, NULL, 0), -EIO);
    struct file *reopened = NULL;
    ck_assert_int_eq(file_open_path(&slave->path, O_RDWR, &reopened), -EIO);
    file_put(slave);
    file_put(master);
    unmount_devpts();
}

FIBER_TEST(terminals_are_charged_to_the_budget)
{
    mount_devpts();
    struct budget *usual = budget_current();
    struct budget budget = {.limit = 1 << 20};
    budget_select(&budget);
    struct file *masters[64];
    size_t count = 0;
    int result = 0;
    while (count < ARRAY_LENGTH(masters) && (result = open_name("ptmx", &masters[count])) == 0)
        count++;
    ck_assert_int_eq(result, -ENOMEM);
    ck_assert_uint_gt(count, 0);
    while (count > 0)
        file_put(masters[--count]);
    unmount_devpts();
    ck_assert_uint_eq(budget.used, 0);
    budget_select(usual);
}

static uint32_t next_random(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(state >> 32);
}

static void take_random_step(struct discipline *line)
{
    uint8_t buffer[6000];
    struct span bytes = span_up_to(SPAN_OF(buffer), next_random() % sizeof(buffer));
    uint32_t alphabet = next_random() % 2 ? 0xff : 0xe0; /* without control keys, lines get long */
    for (size_t index = 0; index < bytes.length; index++)
        bytes.data[index] = next_random() & alphabet;
    struct linux_termios modes = line->modes;
    switch (next_random() % 8) {
    case 0:
        modes.input = next_random();
        modes.output = next_random();
        modes.local = next_random();
        discipline_set_modes(line, &modes);
        break;
    case 1:
        discipline_read(line, bytes);
        break;
    case 2:
        discipline_write(line, span_bytes(bytes));
        break;
    case 3:
        discipline_display(line, bytes);
        break;
    default:
        discipline_type(line, span_bytes(bytes));
    }
}

START_TEST(no_mix_of_modes_and_keys_breaks_the_queues)
{
    static struct discipline line;
    discipline_init(&line);
    for (int step = 0; step < 2000; step++) {
        take_random_step(&line);
        ck_assert(line.read <= line.finished && line.finished <= line.edited);
        ck_assert_uint_le(line.edited - line.read, DISCIPLINE_INPUT_MAX);
        ck_assert_uint_le(discipline_output_length(&line), ring_length(&line.output));
        ck_assert(ring_length(&line.typed) == 0 || discipline_has_input(&line));
    }
}
END_TEST

UNIT_MAIN("terminal", an_old_slave_does_not_reach_the_next_terminal_with_its_number,
          terminals_are_charged_to_the_budget, no_mix_of_modes_and_keys_breaks_the_queues)
