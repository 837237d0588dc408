#include "sentry/fs/sys/sys.h"

#include <inttypes.h>
#include <linux/magic.h>

#include "sentry/fs/sys/processor.h"
#include "sentry/kernel/kernel.h"

/* Which processors a file names, and how. */
enum { AS_MASK = 1, ONLY_OWN = 2, OWN_UNLESS_SHARED = 4, EVEN_OFFLINE = 8, ONLY_OFFLINE = 16 };

enum { FIRST_SHARED_CACHE_LEVEL = 3 };

enum cache_field { FIELD_LEVEL, FIELD_TYPE, FIELD_SIZE, FIELD_LINE, FIELD_WAYS, FIELD_SETS };

static int show_processors(struct synthetic_node *node, struct text *text)
{
    int64_t form = node->entry->argument;
    int own = node->number;
    if (form & OWN_UNLESS_SHARED) {
        own = node->parent->parent->number;
        form |= processor_cache(node->number).level < FIRST_SHARED_CACHE_LEVEL ? ONLY_OWN : 0;
    }
    struct processor_set online = processors_below(control_group_processors(&node->kernel->group));
    struct processor_set set =
        form & (EVEN_OFFLINE | ONLY_OFFLINE) ? processors_below(sched_processor_count()) : online;
    if (form & ONLY_OFFLINE && !processors_exclude(&set, &online))
        set = (struct processor_set){0};
    if (form & ONLY_OWN) {
        set = (struct processor_set){0};
        set.words[own / 64] = UINT64_C(1) << own % 64;
    }
    (form & AS_MASK ? processors_describe_mask : processors_describe_list)(&set, text);
    return 0;
}

static int show_online(struct synthetic_node *node, struct text *text)
{
    text_printf(text, "%d\n",
                (unsigned)node->number < control_group_processors(&node->kernel->group));
    return 0;
}

static int show_own_number(struct synthetic_node *node, struct text *text)
{
    text_printf(text, "%d\n", node->number);
    return 0;
}

static int show_cache(struct synthetic_node *node, struct text *text)
{
    static const char *const types[] = {"Unknown", "Data", "Instruction", "Unified"};
    struct processor_cache cache = processor_cache(node->number);
    const uint32_t numbers[] = {
        [FIELD_LEVEL] = cache.level,
        [FIELD_LINE] = cache.line_bytes,
        [FIELD_WAYS] = cache.ways,
        [FIELD_SETS] = cache.sets,
    };
    if (node->entry->argument == FIELD_TYPE)
        text_printf(text, "%s\n", types[cache.type]);
    else if (node->entry->argument == FIELD_SIZE)
        text_printf(text, "%" PRIu64 "K\n", cache.bytes / 1024);
    else
        text_printf(text, "%u\n", numbers[node->entry->argument]);
    return 0;
}

static const struct synthetic_entry cache_index_entries[] = {
    SYNTHETIC_VARIANT("coherency_line_size", show_cache, FIELD_LINE),
    SYNTHETIC_VARIANT("level", show_cache, FIELD_LEVEL),
    SYNTHETIC_VARIANT("number_of_sets", show_cache, FIELD_SETS),
    SYNTHETIC_VARIANT("shared_cpu_list", show_processors, OWN_UNLESS_SHARED),
    SYNTHETIC_VARIANT("shared_cpu_map", show_processors, OWN_UNLESS_SHARED | AS_MASK),
    SYNTHETIC_VARIANT("size", show_cache, FIELD_SIZE),
    SYNTHETIC_VARIANT("type", show_cache, FIELD_TYPE),
    SYNTHETIC_VARIANT("ways_of_associativity", show_cache, FIELD_WAYS),
    {0},
};

static int next_cache(const struct synthetic_node *directory, int number)
{
    (void)directory;
    return processor_cache(number).type == CACHE_NONE ? -1 : number;
}

static const struct synthetic_entry cache_entries[] = {
    {.name = "index", .mode = S_IFDIR | 0555, .children = cache_index_entries, .next = next_cache},
    {0},
};

static const struct synthetic_entry topology_entries[] = {
    SYNTHETIC_VARIANT("core_cpus", show_processors, ONLY_OWN | AS_MASK),
    SYNTHETIC_VARIANT("core_cpus_list", show_processors, ONLY_OWN),
    SYNTHETIC_FILE("core_id", show_own_number),
    SYNTHETIC_VARIANT("core_siblings", show_processors, AS_MASK),
    SYNTHETIC_FILE("core_siblings_list", show_processors),
    SYNTHETIC_VARIANT("package_cpus", show_processors, AS_MASK),
    SYNTHETIC_FILE("package_cpus_list", show_processors),
    SYNTHETIC_NUMBER("physical_package_id", 0),
    SYNTHETIC_VARIANT("thread_siblings", show_processors, ONLY_OWN | AS_MASK),
    SYNTHETIC_VARIANT("thread_siblings_list", show_processors, ONLY_OWN),
    {0},
};

static const struct synthetic_entry one_processor_entries[] = {
    SYNTHETIC_DIRECTORY("cache", cache_entries),
    SYNTHETIC_FILE("online", show_online),
    SYNTHETIC_DIRECTORY("topology", topology_entries),
    {0},
};

static int next_processor(const struct synthetic_node *directory, int number)
{
    (void)directory;
    return number < PROCESSORS_MAX && (unsigned)number < sched_processor_count() ? number : -1;
}

static const struct synthetic_entry processor_entries[] = {
    SYNTHETIC_FILE("online", show_processors),
    SYNTHETIC_VARIANT("possible", show_processors, EVEN_OFFLINE),
    SYNTHETIC_VARIANT("present", show_processors, EVEN_OFFLINE),
    SYNTHETIC_VARIANT("offline", show_processors, ONLY_OFFLINE),
    SYNTHETIC_NUMBER("kernel_max", PROCESSORS_MAX - 1),
    {.name = "cpu",
     .mode = S_IFDIR | 0555,
     .children = one_processor_entries,
     .next = next_processor},
    {0},
};

static const struct synthetic_entry system_entries[] = {
    SYNTHETIC_DIRECTORY("cpu", processor_entries),
    {0},
};

static const struct synthetic_entry device_entries[] = {
    SYNTHETIC_DIRECTORY("system", system_entries),
    {0},
};

static const struct synthetic_entry *interfaces_of(const struct synthetic_node *node)
{
    const struct synthetic_entry *folder = synthetic_data(node);
    return folder ? folder->find_children(node) : NULL;
}

static const struct synthetic_entry class_entries[] = {
    {.name = "net", .mode = S_IFDIR | 0555, .find_children = interfaces_of},
    {0},
};

static const struct synthetic_entry number_entries[] = {
    SYNTHETIC_DIRECTORY("block", NULL),
    SYNTHETIC_DIRECTORY("char", NULL),
    {0},
};

static const struct synthetic_entry filesystem_entries[] = {
    SYNTHETIC_DIRECTORY("cgroup", NULL),
    {0},
};

static const struct synthetic_entry root_entries[] = {
    SYNTHETIC_DIRECTORY("block", NULL),
    SYNTHETIC_DIRECTORY("bus", NULL),
    SYNTHETIC_DIRECTORY("class", class_entries),
    SYNTHETIC_DIRECTORY("dev", number_entries),
    SYNTHETIC_DIRECTORY("devices", device_entries),
    SYNTHETIC_DIRECTORY("firmware", NULL),
    SYNTHETIC_DIRECTORY("fs", filesystem_entries),
    SYNTHETIC_DIRECTORY("kernel", NULL),
    SYNTHETIC_DIRECTORY("module", NULL),
    {0},
};

int sysfs_create(struct kernel *kernel, const struct synthetic_entry *interfaces,
                 struct filesystem **filesystem)
{
    static const struct synthetic_entry root = SYNTHETIC_DIRECTORY("", root_entries);
    static const struct synthetic_type type = {
        .name = "sysfs", .magic = SYSFS_MAGIC, .root = &root, .changes = true};
    return synthetic_create(&type, kernel, interfaces, filesystem);
}
