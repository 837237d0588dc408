#include "sentry/fs/sys/processor.h"

#include <cpuid.h>

#include "platform/sched/sched.h"

#define AMD_CACHE_LEAF UINT32_C(0x8000001d)

enum { INTEL_CACHE_LEAF = 4, CACHES_MAX = 8, MASK_GROUP_BITS = 32 };

struct cpuid processor_identify(uint32_t leaf, uint32_t subleaf)
{
    struct cpuid result = {0};
    uint32_t *registers = result.registers;
    __get_cpuid_count(leaf, subleaf, &registers[CPUID_EAX], &registers[CPUID_EBX],
                      &registers[CPUID_ECX], &registers[CPUID_EDX]);
    return result;
}

struct processor_cache processor_cache(uint32_t index)
{
    struct cpuid leaf = processor_identify(INTEL_CACHE_LEAF, index);
    if (leaf.registers[CPUID_EAX] == 0)
        leaf = processor_identify(AMD_CACHE_LEAF, index);
    uint32_t kind = leaf.registers[CPUID_EAX];
    uint32_t shape = leaf.registers[CPUID_EBX];
    struct processor_cache cache = {
        .type = index < CACHES_MAX ? kind & 3 : CACHE_NONE,
        .level = kind >> 5 & 7,
        .line_bytes = (shape & 0xfff) + 1,
        .ways = (shape >> 22) + 1,
        .sets = leaf.registers[CPUID_ECX] + 1,
    };
    uint64_t partitions = (shape >> 12 & 0x3ff) + 1;
    cache.bytes = partitions * cache.line_bytes * cache.ways * cache.sets;
    return cache;
}

void processors_describe_mask(const struct processor_set *set, struct text *text)
{
    for (unsigned end = MIN(sched_processor_count(), (unsigned)PROCESSORS_MAX); end > 0;) {
        unsigned start = (end - 1) / MASK_GROUP_BITS * MASK_GROUP_BITS;
        text_printf(text, "%0*x%c", (int)(end - start + 3) / 4,
                    (uint32_t)(set->words[start / 64] >> start % 64), start ? ',' : '\n');
        end = start;
    }
}

static bool contains(const struct processor_set *set, unsigned processor)
{
    return processor < PROCESSORS_MAX && (set->words[processor / 64] >> processor % 64 & 1);
}

void processors_describe_list(const struct processor_set *set, struct text *text)
{
    const char *separator = "";
    for (unsigned first = 0, last = 0; first < sched_processor_count(); first = ++last) {
        if (!contains(set, first))
            continue;
        while (contains(set, last + 1))
            last++;
        text_printf(text, "%s%u", separator, first);
        if (last > first)
            text_printf(text, "-%u", last);
        separator = ",";
    }
    text_printf(text, "\n");
}
