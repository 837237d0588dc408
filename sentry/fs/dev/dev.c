#include "sentry/fs/dev/dev.h"

#include <linux/random.h>

#include "platform/base/random.h"
#include "sentry/fs/bounce.h"
#include "sentry/vfs/file_image.h"
#include "sentry/vfs/names.h"

enum { MEMORY_MAJOR = 1, TERMINAL_MAJOR = 5 };
enum { NULL_MINOR = 3, ZERO_MINOR = 5, FULL_MINOR = 7, RANDOM_MINOR = 8, URANDOM_MINOR = 9 };

static int64_t read_random(struct uio *to)
{
    BOUNCE_BUFFER(buffer);
    struct span piece = span_up_to(buffer, to->remaining);
    random_fill(piece);
    return uio_put(to, span_bytes(piece));
}

static int64_t read_nothing(struct file *file, struct uio *to, int64_t *offset, uint32_t flags)
{
    (void)file, (void)to, (void)offset, (void)flags;
    return 0;
}

/* Only a signal or a fault cuts it short. */
static int64_t read_endlessly(struct file *file, struct uio *to, int64_t *offset, uint32_t flags)
{
    (void)offset, (void)flags;
    bool random = device_minor(file->inode->attributes.device) >= RANDOM_MINOR;
    size_t total = 0;
    int64_t count = 0;
    do {
        count = random ? read_random(to) : uio_put_zeros(to, BOUNCE_BYTES);
        total += (size_t)MAX(count, 0);
    } while (count > 0 && to->remaining && !caller_is_interrupted());
    return moved_or_error(total, count);
}

static int64_t discard(struct file *file, struct uio *from, int64_t *offset, uint32_t flags)
{
    (void)file, (void)offset, (void)flags;
    size_t length = from->remaining;
    uio_skip(from, length);
    return (int64_t)length;
}

static int64_t refuse(struct file *file, struct uio *from, int64_t *offset, uint32_t flags)
{
    (void)file, (void)from, (void)offset, (void)flags;
    return -ENOSPC;
}

static int64_t stay_at_start(struct file *file, int64_t offset, int whence)
{
    (void)file, (void)offset, (void)whence;
    return 0;
}

int map_anonymously(struct file *file, bool shared, bool may_write, struct host_file **host)
{
    (void)file, (void)shared, (void)may_write;
    *host = NULL;
    return 0;
}

static uint32_t always_readable(struct file *file, uint32_t events)
{
    (void)file, (void)events;
    return POLLIN | POLLRDNORM;
}

/* The host's generator is always fully seeded, and takes no credit from a guest. */
static int64_t random_ioctl(struct file *file, uint32_t command, uaddr argument)
{
    (void)file;
    int32_t bits = RANDOM_POOL_BITS;
    switch (command) {
    case RNDGETENTCNT:
        return COPY_OUT(argument, bits);
    case RNDADDTOENTCNT:
    case RNDADDENTROPY:
    case RNDZAPENTCNT:
    case RNDCLEARPOOL:
    case RNDRESEEDCRNG:
        return -EPERM;
    default:
        return -EINVAL;
    }
}

#define DEVICE_OPS(...)        \
    (&(const struct file_ops){ \
        .seekable = true, .kind = &reopened_file_kind, .seek = stay_at_start, __VA_ARGS__})

static const struct file_ops *const ops_by_minor[] = {
    [NULL_MINOR] = DEVICE_OPS(.read = read_nothing, .write = discard),
    [ZERO_MINOR] = DEVICE_OPS(.read = read_endlessly, .write = discard, .map = map_anonymously),
    [FULL_MINOR] = DEVICE_OPS(.read = read_endlessly, .write = refuse),
    [RANDOM_MINOR] = DEVICE_OPS(.read = read_endlessly, .write = discard, .poll = always_readable,
                                .ioctl = random_ioctl),
    [URANDOM_MINOR] = DEVICE_OPS(.read = read_endlessly, .write = discard, .ioctl = random_ioctl),
};

static int open_memory_device(struct device_driver *driver, uint32_t minor, struct file *file)
{
    (void)driver;
    if (!ops_by_minor[minor])
        return -EPERM; /* as the device rules of a container say */
    file->ops = ops_by_minor[minor];
    return 0;
}

void memory_devices_install(struct vfs *vfs, struct device_driver *driver)
{
    *driver = (struct device_driver){.major = MEMORY_MAJOR,
                                     .minor_count = ARRAY_LENGTH(ops_by_minor),
                                     .open = open_memory_device};
    vfs_add_driver(vfs, driver);
}

static const struct usual_entry {
    const char *path;
    const char *target; /* of a link */
    uint32_t major, minor;
} usual_entries[] = {
    {"/dev/null", NULL, MEMORY_MAJOR, NULL_MINOR},
    {"/dev/zero", NULL, MEMORY_MAJOR, ZERO_MINOR},
    {"/dev/full", NULL, MEMORY_MAJOR, FULL_MINOR},
    {"/dev/random", NULL, MEMORY_MAJOR, RANDOM_MINOR},
    {"/dev/urandom", NULL, MEMORY_MAJOR, URANDOM_MINOR},
    {"/dev/tty", NULL, TERMINAL_MAJOR, 0},
    {"/dev/ptmx", .target = "pts/ptmx"},
    {"/dev/fd", .target = "/proc/self/fd"},
    {"/dev/stdin", .target = "/proc/self/fd/0"},
    {"/dev/stdout", .target = "/proc/self/fd/1"},
    {"/dev/stderr", .target = "/proc/self/fd/2"},
};

static int create_entry(struct fs_context *context, const struct usual_entry *entry)
{
    struct pathname name = pathname_make(context, entry->path);
    int result = entry->target ? name_create_symlink(&name, entry->target)
                               : name_create(&name, S_IFCHR | DEFFILEMODE,
                                             device_make(entry->major, entry->minor), NULL);
    return result == -EEXIST ? 0 : result;
}

int dev_populate(struct fs_context *context)
{
    uint32_t mask = context->umask;
    context->umask = 0;
    int result = 0;
    for (size_t index = 0; index < ARRAY_LENGTH(usual_entries) && result == 0; index++)
        result = create_entry(context, &usual_entries[index]);
    context->umask = mask;
    return result;
}
