/* The processors as the guest is shown them: one package of single-threaded cores. */
#pragma once

#include "platform/base/text.h"
#include "sentry/kernel/scheduling.h"

enum cpuid_register { CPUID_EAX, CPUID_EBX, CPUID_ECX, CPUID_EDX };

struct cpuid {
    uint32_t registers[4];
};

/* Zeros for a leaf that the processor lacks. Slow in a virtual machine. */
struct cpuid processor_identify(uint32_t leaf, uint32_t subleaf);

enum cache_type { CACHE_NONE, CACHE_DATA, CACHE_INSTRUCTION, CACHE_UNIFIED };

struct processor_cache {
    enum cache_type type;
    uint32_t level, line_bytes, ways, sets;
    uint64_t bytes;
};

/* Its type is CACHE_NONE past the last. */
struct processor_cache processor_cache(uint32_t index);

/* Append a line such as "f" or "0-3". */
void processors_describe_mask(const struct processor_set *set, struct text *text);
void processors_describe_list(const struct processor_set *set, struct text *text);
