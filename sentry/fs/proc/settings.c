/* /proc/sys. A setting is writable only if the Sentry obeys it. */
#include "platform/base/random.h"
#include "sentry/fs/event/aio.h"
#include "sentry/fs/event/epoll.h"
#include "sentry/fs/pipe/pipe.h"
#include "sentry/fs/proc/files.h"
#include "sentry/fs/tty/devpts.h"
#include "sentry/mm/mm.h"
#include "sentry/vfs/inotify.h"

enum { ENTROPY_BITS = 256, IPC_OBJECTS_MAX = 32768 };

static char *name_of(const struct synthetic_node *node)
{
    struct system_names *names = node->kernel->names;
    return node->entry->argument ? names->domain : names->host;
}

static int show_name(struct synthetic_node *node, struct text *text)
{
    text_printf(text, "%s\n", name_of(node));
    return 0;
}

static int store_name(struct synthetic_node *node, struct bytes value)
{
    struct span name = span_make(name_of(node), SYSTEM_NAME_BYTES);
    span_zero(name);
    span_copy_string(name, synthetic_first_line(value));
    return 0;
}

static int show_pid_max(struct synthetic_node *node, struct text *text)
{
    text_printf(text, "%d\n", node->kernel->ids->pid_max);
    return 0;
}

static int store_pid_max(struct synthetic_node *node, struct bytes value)
{
    int64_t limit = 0;
    TRY(synthetic_parse_number(value, PID_MAX_LOWEST, PID_LIMIT, &limit));
    node->kernel->ids->pid_max = (int)limit;
    return 0;
}

static void add_uuid(struct text *text, uint64_t high, uint64_t low)
{
    text_printf(text, "%08x-%04x-4%03x-%04x-%012" PRIx64 "\n", (uint32_t)(high >> 32),
                (uint16_t)(high >> 16), (unsigned)(high & 0xfff), (unsigned)(low >> 50 | 0x8000),
                low << 16 >> 16);
}

static int show_uuid(struct synthetic_node *node, struct text *text)
{
    (void)node;
    add_uuid(text, random_u64(), random_u64());
    return 0;
}

/* The hash's key is random, and lasts as long as the Sentry. */
static int show_boot_id(struct synthetic_node *node, struct text *text)
{
    struct bytes name = bytes_of_string(node->entry->name);
    add_uuid(text, table_hash(0, name), table_hash(1, name));
    return 0;
}

static int show_semaphore_limits(struct synthetic_node *node, struct text *text)
{
    (void)node;
    text_printf(text, "%d\t%d\t%d\t%d\n", SEMAPHORES_PER_SET_MAX, SEMAPHORES_MAX,
                SEMAPHORE_OPERATIONS_MAX, SEMAPHORE_SETS_MAX);
    return 0;
}

static int show_ipc_limit(struct synthetic_node *node, struct text *text)
{
    text_printf(text, "%" PRIu64 "\n", ipc_limit(node->kernel->ipc, node->entry->argument));
    return 0;
}

static int store_ipc_limit(struct synthetic_node *node, struct bytes value)
{
    enum ipc_limit which = node->entry->argument;
    bool is_size = which == LIMIT_SEGMENT_BYTES || which == LIMIT_SEGMENT_PAGES;
    bool is_count = which == LIMIT_QUEUES || which == LIMIT_SEGMENTS;
    /* The default of a size is the one number above INT64_MAX that is ever written back. */
    bool restores =
        is_size && bytes_equal_string(synthetic_first_line(value), "18446744073692774399");
    int64_t limit = 0;
    if (!restores)
        TRY(synthetic_parse_number(value, 0,
                                   is_size    ? INT64_MAX
                                   : is_count ? IPC_OBJECTS_MAX
                                              : INT32_MAX,
                                   &limit));
    node->kernel->ipc->limits[which].is_set = !restores;
    node->kernel->ipc->limits[which].value = (uint64_t)limit;
    return 0;
}

#define IPC_LIMIT(name_, which)                                                                  \
    {                                                                                            \
        .name = name_, .mode = S_IFREG | 0644, .show = show_ipc_limit, .store = store_ipc_limit, \
        .argument = which                                                                        \
    }

static const struct synthetic_entry random_entries[] = {
    SYNTHETIC_FILE("boot_id", show_boot_id),
    SYNTHETIC_NUMBER("entropy_avail", ENTROPY_BITS),
    SYNTHETIC_NUMBER("poolsize", ENTROPY_BITS),
    SYNTHETIC_FILE("uuid", show_uuid),
    {0},
};

static const struct synthetic_entry pty_entries[] = {
    SYNTHETIC_NUMBER("max", DEVPTS_TERMINALS_MAX),
    {0},
};

static const struct synthetic_entry kernel_entries[] = {
    SYNTHETIC_TEXT("arch", SYSTEM_MACHINE "\n"),
    SYNTHETIC_NUMBER("cap_last_cap", CAPABILITY_LAST),
    SYNTHETIC_TEXT("core_pattern", "core\n"),
    SYNTHETIC_NUMBER("core_uses_pid", 0),
    {
        .name = "domainname",
        .mode = S_IFREG | 0644,
        .show = show_name,
        .store = store_name,
        .argument = true,
    },
    SYNTHETIC_SETTING("hostname", show_name, store_name),
    IPC_LIMIT("msgmax", LIMIT_MESSAGE_BYTES),
    IPC_LIMIT("msgmnb", LIMIT_QUEUE_BYTES),
    IPC_LIMIT("msgmni", LIMIT_QUEUES),
    SYNTHETIC_NUMBER("ngroups_max", GROUPS_MAX),
    SYNTHETIC_TEXT("osrelease", SYSTEM_RELEASE "\n"),
    SYNTHETIC_TEXT("ostype", SYSTEM_NAME "\n"),
    SYNTHETIC_NUMBER("overflowgid", 65534),
    SYNTHETIC_NUMBER("overflowuid", 65534),
    SYNTHETIC_SETTING("pid_max", show_pid_max, store_pid_max),
    SYNTHETIC_DIRECTORY("pty", pty_entries),
    SYNTHETIC_DIRECTORY("random", random_entries),
    SYNTHETIC_NUMBER("randomize_va_space", 2),
    SYNTHETIC_FILE("sem", show_semaphore_limits),
    IPC_LIMIT("shmall", LIMIT_SEGMENT_PAGES),
    IPC_LIMIT("shmmax", LIMIT_SEGMENT_BYTES),
    IPC_LIMIT("shmmni", LIMIT_SEGMENTS),
    SYNTHETIC_NUMBER("tainted", 0),
    SYNTHETIC_FILE("threads-max", show_pid_max),
    SYNTHETIC_TEXT("version", SYSTEM_VERSION "\n"),
    {0},
};

static const struct synthetic_entry epoll_entries[] = {
    SYNTHETIC_NUMBER("max_user_watches", EPOLL_INTERESTS_MAX),
    {0},
};

static const struct synthetic_entry inotify_entries[] = {
    SYNTHETIC_NUMBER("max_queued_events", INOTIFY_QUEUED_EVENTS),
    SYNTHETIC_NUMBER("max_user_instances", INOTIFY_INSTANCES_PER_USER),
    SYNTHETIC_NUMBER("max_user_watches", INOTIFY_WATCHES),
    {0},
};

static const struct synthetic_entry mqueue_entries[] = {
    SYNTHETIC_NUMBER("msg_default", MQUEUE_MESSAGES_MAX),
    SYNTHETIC_NUMBER("msg_max", MQUEUE_MESSAGES_MAX),
    SYNTHETIC_NUMBER("msgsize_default", MQUEUE_MESSAGE_BYTES_MAX),
    SYNTHETIC_NUMBER("msgsize_max", MQUEUE_MESSAGE_BYTES_MAX),
    SYNTHETIC_NUMBER("queues_max", MQUEUES_MAX),
    {0},
};

static const struct synthetic_entry filesystem_entries[] = {
    SYNTHETIC_NUMBER("aio-max-nr", AIO_EVENTS_MAX),
    SYNTHETIC_NUMBER("dir-notify-enable", 1),
    SYNTHETIC_DIRECTORY("epoll", epoll_entries),
    SYNTHETIC_NUMBER("file-max", INT64_MAX),
    SYNTHETIC_DIRECTORY("inotify", inotify_entries),
    SYNTHETIC_NUMBER("lease-break-time", 45),
    SYNTHETIC_DIRECTORY("mqueue", mqueue_entries),
    SYNTHETIC_NUMBER("nr_open", OPEN_FILES_CEILING),
    SYNTHETIC_NUMBER("pipe-max-size", PIPE_UNPRIVILEGED_CAPACITY),
    SYNTHETIC_NUMBER("pipe-user-pages-hard", 0),
    SYNTHETIC_NUMBER("pipe-user-pages-soft", PIPE_USER_PAGES_SOFT),
    SYNTHETIC_NUMBER("protected_fifos", 0),
    SYNTHETIC_NUMBER("protected_hardlinks", 1),
    SYNTHETIC_NUMBER("protected_regular", 0),
    SYNTHETIC_NUMBER("protected_symlinks", 0),
    SYNTHETIC_NUMBER("suid_dumpable", 0),
    {0},
};

static int show_lowest_address(struct synthetic_node *node, struct text *text)
{
    text_printf(text, "%" PRIu64 "\n", node->kernel->platform->guest_range.start);
    return 0;
}

static const struct synthetic_entry memory_entries[] = {
    SYNTHETIC_NUMBER("max_map_count", MAPPINGS_MAX),
    SYNTHETIC_FILE("mmap_min_addr", show_lowest_address),
    SYNTHETIC_NUMBER("overcommit_memory", 0),
    SYNTHETIC_NUMBER("overcommit_ratio", 50),
    {0},
};

static const struct synthetic_entry *network_settings(const struct synthetic_node *node)
{
    const struct proc_network *network = synthetic_data(node);
    return network->settings;
}

const struct synthetic_entry proc_settings_entries[] = {
    SYNTHETIC_DIRECTORY("fs", filesystem_entries),
    SYNTHETIC_DIRECTORY("kernel", kernel_entries),
    {.name = "net", .mode = S_IFDIR | 0555, .find_children = network_settings},
    SYNTHETIC_DIRECTORY("vm", memory_entries),
    {0},
};
