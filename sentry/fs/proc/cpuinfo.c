/* /proc/cpuinfo, from what CPUID tells any program. */
#include "sentry/fs/proc/files.h"
#include "sentry/fs/sys/processor.h"

#define EXTENDED(leaf) (UINT32_C(0x80000000) + (leaf))

/* The XSAVE components that an instruction set needs. */
enum { STATE_AVX = 0x6, STATE_AVX512 = 0xe6, STATE_AMX = 0x60000 };

/* Names from bit 0 up. A dash is a bit that is not shown, such as one that only a kernel uses. */
static const struct {
    uint32_t leaf, subleaf;
    enum cpuid_register source;
    const char *names;
} features[] = {
    {1, 0, CPUID_EDX,
     "fpu vme de pse tsc msr pae mce cx8 apic - sep mtrr pge mca cmov pat pse36 - clflush - - - "
     "mmx fxsr sse sse2 ss ht"},
    {EXTENDED(1), 0, CPUID_EDX,
     "- - - - - - - - - - - syscall - - - - - - - - nx - mmxext - - fxsr_opt pdpe1gb rdtscp - lm"},
    {EXTENDED(7), 0, CPUID_EDX, "- - - - - - - - constant_tsc"},
    {EXTENDED(7), 0, CPUID_EDX, "- - - - - - - - nonstop_tsc"},
    {1, 0, CPUID_ECX,
     "pni pclmulqdq - - - - - - - ssse3 - - fma cx16 - - - - - sse4_1 sse4_2 - movbe popcnt - aes "
     "xsave - avx f16c rdrand hypervisor"},
    {EXTENDED(1), 0, CPUID_ECX,
     "lahf_lm cmp_legacy - - cr8_legacy abm sse4a misalignsse 3dnowprefetch - - xop - - - - fma4 "
     "- - - - tbm"},
    {7, 0, CPUID_EBX,
     "fsgsbase - - bmi1 hle avx2 - - bmi2 erms - rtm - - - - avx512f avx512dq rdseed adx - "
     "avx512ifma - clflushopt clwb - avx512pf avx512er avx512cd sha_ni avx512bw avx512vl"},
    {13, 1, CPUID_EAX, "xsaveopt xsavec xgetbv1"},
    {7, 1, CPUID_EAX, "- - - - avx_vnni avx512_bf16"},
    {7, 0, CPUID_ECX,
     "- avx512vbmi - - - waitpkg avx512_vbmi2 - gfni vaes vpclmulqdq avx512_vnni avx512_bitalg - "
     "avx512_vpopcntdq - - - - - - - rdpid - - cldemote - movdiri movdir64b"},
    {7, 0, CPUID_EDX,
     "- - - - fsrm - - - avx512_vp2intersect - - - - - serialize - - - - - - - amx_bf16 "
     "avx512_fp16 amx_tile amx_int8"},
};

static bool starts_with(struct bytes name, const char *prefix)
{
    return bytes_equal_string(bytes_up_to(name, strlen(prefix)), prefix);
}

static bool is_usable(struct bytes name, uint64_t components)
{
    uint64_t needed = starts_with(name, "avx512") ? STATE_AVX512
                      : starts_with(name, "avx")  ? STATE_AVX
                      : starts_with(name, "amx")  ? STATE_AMX
                                                  : 0;
    return !starts_with(name, "-") && (components & needed) == needed;
}

static void add_flags(struct text *text, uint64_t components)
{
    for (size_t index = 0; index < ARRAY_LENGTH(features); index++) {
        uint32_t bits = processor_identify(features[index].leaf, features[index].subleaf)
                            .registers[features[index].source];
        struct bytes rest = bytes_of_string(features[index].names);
        for (; rest.length > 0; bits >>= 1) {
            struct bytes name = bytes_up_to(rest, bytes_find(rest, ' '));
            if ((bits & 1) && is_usable(name, components))
                text_printf(text, " %.*s", (int)name.length, name.data);
            rest = bytes_after(rest, MIN(name.length + 1, rest.length));
        }
    }
}

static void add_model(struct text *text, struct cpuid basic, uint32_t signature)
{
    uint32_t vendor[] = {basic.registers[CPUID_EBX], basic.registers[CPUID_EDX],
                         basic.registers[CPUID_ECX]};
    uint32_t family = signature >> 8 & 0xf;
    family += family == 0xf ? signature >> 20 & 0xff : 0;
    uint32_t model = (signature >> 4 & 0xf) | (family >= 6 ? signature >> 12 & 0xf0 : 0);

    struct cpuid parts[3];
    for (size_t index = 0; index < ARRAY_LENGTH(parts); index++)
        parts[index] = processor_identify(EXTENDED(2 + index), 0);
    struct bytes brand = bytes_up_to(BYTES_OF(parts), bytes_find(BYTES_OF(parts), '\0'));
    while (brand.length > 0 && brand.data[0] == ' ')
        brand = bytes_after(brand, 1);
    while (brand.length > 0 && brand.data[brand.length - 1] == ' ')
        brand.length--;

    text_printf(text, "vendor_id\t: ");
    text_append(text, BYTES_OF(vendor));
    text_printf(text, "\ncpu family\t: %u\nmodel\t\t: %u\nmodel name\t: %.*s\nstepping\t: %u\n",
                family, model, (int)brand.length, brand.data, signature & 0xf);
}

/* The rate of the time-stamp counter. */
static uint64_t measure_kilohertz(void)
{
    int64_t start = clock_monotonic();
    uint64_t first = __builtin_ia32_rdtsc();
    int64_t elapsed = 0;
    while (elapsed < 50 * MICROSECOND)
        elapsed = clock_monotonic() - start;
    return (__builtin_ia32_rdtsc() - first) * MILLISECOND / elapsed;
}

int proc_show_cpuinfo(struct synthetic_node *node, struct text *text)
{
    struct cpuid basic = processor_identify(0, 0);
    struct cpuid version = processor_identify(1, 0);
    uint32_t line_bytes = (version.registers[CPUID_EBX] >> 8 & 0xff) * 8;
    uint32_t address_bits = processor_identify(EXTENDED(8), 0).registers[CPUID_EAX];
    uint32_t cache_kib = processor_identify(EXTENDED(6), 0).registers[CPUID_ECX] >> 16;
    uint64_t rate = measure_kilohertz();
    unsigned count = control_group_processors(&node->kernel->group);

    SCOPED_TEXT(head);
    add_model(&head, basic, version.registers[CPUID_EAX]);
    text_printf(&head,
                "cpu MHz\t\t: %" PRIu64 ".%03" PRIu64 "\ncache size\t: %u KB\n"
                "physical id\t: 0\nsiblings\t: %u\n",
                rate / 1000, rate % 1000, cache_kib, count);

    SCOPED_TEXT(tail);
    text_printf(&tail,
                "fpu\t\t: yes\nfpu_exception\t: yes\ncpuid level\t: %u\nwp\t\t: yes\nflags\t\t:",
                basic.registers[CPUID_EAX]);
    add_flags(&tail, node->kernel->platform->fpu_features);
    text_printf(&tail,
                "\nbugs\t\t:\nbogomips\t: %" PRIu64 ".%02" PRIu64 "\nclflush size\t: %u\n"
                "cache_alignment\t: %u\naddress sizes\t: %u bits physical, %u bits virtual\n"
                "power management:\n\n",
                rate / 500, rate / 5 % 100, line_bytes, line_bytes, address_bits & 0xff,
                address_bits >> 8 & 0xff);

    for (unsigned number = 0; number < count; number++) {
        text_printf(text, "processor\t: %u\n", number);
        text_append(text, text_bytes(&head));
        text_printf(text,
                    "core id\t\t: %u\ncpu cores\t: %u\napicid\t\t: %u\ninitial apicid\t: %u\n",
                    number, count, number, number);
        text_append(text, text_bytes(&tail));
    }
    return head.failed || tail.failed ? -ENOMEM : 0;
}
