/*
 * The machine in a checkpoint. A guest reads CPUID from the processor itself and may have chosen
 * its code by it, so an image lists the features of the host that saved it, and needs them all.
 */
#include <cpuid.h>

#include "platform/sched/timer.h"
#include "sentry/kernel/task_image.h"

enum { FEATURE_NAME_BYTES = 32, FEATURES_MAX = 1024 };
enum { CPUID_XSAVE = 13, FIRST_EXTENDED_COMPONENT = 2, COMPONENTS_MAX = 64 };

#define UPTIME_MAX (NEVER / 4)

/* CPUID leaves, the register of each that has the bits, and last the XSAVE components. */
enum feature_word {
    BASIC_C,
    STRUCTURED_B,
    STRUCTURED_C,
    STRUCTURED_D,
    STRUCTURED_1_A,
    STRUCTURED_1_D,
    XSAVE_1_A,
    EXTENDED_C,
    EXTENDED_D,
    COMPONENTS,
    FEATURE_WORDS
};

/* Named as in /proc/cpuinfo. Only those beyond x86-64 that a program can use, unprivileged. */
static const struct feature {
    const char *name;
    enum feature_word word;
    int bit;
    int level; /* of x86-64-v2 to v4, if it is in one */
} features[] = {
    // clang-format off
    {"pni", BASIC_C, 0, 2}, {"pclmulqdq", BASIC_C, 1, 0}, {"ssse3", BASIC_C, 9, 2},
    {"fma", BASIC_C, 12, 3}, {"cx16", BASIC_C, 13, 2}, {"sse4_1", BASIC_C, 19, 2},
    {"sse4_2", BASIC_C, 20, 2}, {"movbe", BASIC_C, 22, 3}, {"popcnt", BASIC_C, 23, 2},
    {"aes", BASIC_C, 25, 0}, {"avx", BASIC_C, 28, 3}, {"f16c", BASIC_C, 29, 3},
    {"rdrand", BASIC_C, 30, 0},
    {"bmi1", STRUCTURED_B, 3, 3}, {"avx2", STRUCTURED_B, 5, 3}, {"bmi2", STRUCTURED_B, 8, 3},
    {"rtm", STRUCTURED_B, 11, 0}, {"avx512f", STRUCTURED_B, 16, 4},
    {"avx512dq", STRUCTURED_B, 17, 4}, {"rdseed", STRUCTURED_B, 18, 0}, {"adx", STRUCTURED_B, 19, 0},
    {"avx512ifma", STRUCTURED_B, 21, 0}, {"clflushopt", STRUCTURED_B, 23, 0},
    {"clwb", STRUCTURED_B, 24, 0}, {"avx512cd", STRUCTURED_B, 28, 4},
    {"sha_ni", STRUCTURED_B, 29, 0}, {"avx512bw", STRUCTURED_B, 30, 4},
    {"avx512vl", STRUCTURED_B, 31, 4},
    {"avx512vbmi", STRUCTURED_C, 1, 0}, {"waitpkg", STRUCTURED_C, 5, 0},
    {"avx512_vbmi2", STRUCTURED_C, 6, 0}, {"gfni", STRUCTURED_C, 8, 0}, {"vaes", STRUCTURED_C, 9, 0},
    {"vpclmulqdq", STRUCTURED_C, 10, 0}, {"avx512_vnni", STRUCTURED_C, 11, 0},
    {"avx512_bitalg", STRUCTURED_C, 12, 0}, {"avx512_vpopcntdq", STRUCTURED_C, 14, 0},
    {"rdpid", STRUCTURED_C, 22, 0}, {"movdiri", STRUCTURED_C, 27, 0},
    {"movdir64b", STRUCTURED_C, 28, 0},
    {"avx512_vp2intersect", STRUCTURED_D, 8, 0}, {"serialize", STRUCTURED_D, 14, 0},
    {"avx512_fp16", STRUCTURED_D, 23, 0},
    {"sha512", STRUCTURED_1_A, 0, 0}, {"sm3", STRUCTURED_1_A, 1, 0}, {"sm4", STRUCTURED_1_A, 2, 0},
    {"avx_vnni", STRUCTURED_1_A, 4, 0}, {"avx512_bf16", STRUCTURED_1_A, 5, 0},
    {"cmpccxadd", STRUCTURED_1_A, 7, 0}, {"avx_ifma", STRUCTURED_1_A, 23, 0},
    {"avx_vnni_int8", STRUCTURED_1_D, 4, 0}, {"avx_ne_convert", STRUCTURED_1_D, 5, 0},
    {"avx_vnni_int16", STRUCTURED_1_D, 10, 0}, {"avx10", STRUCTURED_1_D, 19, 0},
    {"apx", STRUCTURED_1_D, 21, 0},
    {"xsaveopt", XSAVE_1_A, 0, 0}, {"xsavec", XSAVE_1_A, 1, 0}, {"xgetbv1", XSAVE_1_A, 2, 0},
    {"lahf_lm", EXTENDED_C, 0, 2}, {"abm", EXTENDED_C, 5, 3}, {"sse4a", EXTENDED_C, 6, 0},
    {"xop", EXTENDED_C, 11, 0}, {"fma4", EXTENDED_C, 16, 0}, {"tbm", EXTENDED_C, 21, 0},
    {"rdtscp", EXTENDED_D, 27, 0},
    {"avx registers", COMPONENTS, 2, 3}, {"avx512 registers", COMPONENTS, 7, 4},
    {"apx registers", COMPONENTS, 19, 0},
    // clang-format on
};

struct processor {
    uint32_t words[FEATURE_WORDS];
};

struct leaf {
    unsigned a, b, c, d;
};

static struct leaf read_leaf(unsigned number, unsigned subleaf)
{
    struct leaf leaf = {0};
    __get_cpuid_count(number, subleaf, &leaf.a, &leaf.b, &leaf.c, &leaf.d);
    return leaf;
}

static struct processor probe_processor(const struct platform *platform)
{
    struct leaf structured = read_leaf(7, 0);
    struct leaf further = structured.a ? read_leaf(7, 1) : (struct leaf){0};
    struct leaf extended = read_leaf(0x80000001, 0);
    return (struct processor){{
        [BASIC_C] = read_leaf(1, 0).c,
        [STRUCTURED_B] = structured.b,
        [STRUCTURED_C] = structured.c,
        [STRUCTURED_D] = structured.d,
        [STRUCTURED_1_A] = further.a,
        [STRUCTURED_1_D] = further.d,
        [XSAVE_1_A] = read_leaf(CPUID_XSAVE, 1).a,
        [EXTENDED_C] = extended.c,
        [EXTENDED_D] = extended.d,
        [COMPONENTS] = (uint32_t)platform->fpu_features,
    }};
}

static bool has(const struct processor *processor, const struct feature *feature)
{
    return processor->words[feature->word] >> feature->bit & 1;
}

static void save_features(struct image *image, const struct processor *processor)
{
    for (size_t index = 0; index < ARRAY_LENGTH(features); index++) {
        const struct feature *feature = &features[index];
        bool within =
            !image->processor_level || (feature->level && feature->level <= image->processor_level);
        char name[FEATURE_NAME_BYTES] = "";
        span_copy_string(SPAN_OF(name), bytes_of_string(feature->name));
        if (within && has(processor, feature))
            image_string(image, SPAN_OF(name));
    }
    char end[FEATURE_NAME_BYTES] = "";
    image_string(image, SPAN_OF(end));
}

static bool has_named(const struct processor *processor, const char *name)
{
    for (size_t index = 0; index < ARRAY_LENGTH(features); index++) {
        if (strcmp(features[index].name, name) == 0)
            return has(processor, &features[index]);
    }
    return false;
}

static void require_features(struct image *image, const struct processor *processor)
{
    SCOPED_TEXT(lacking);
    for (int count = 0; count < FEATURES_MAX; count++) {
        char name[FEATURE_NAME_BYTES] = "";
        image_string(image, SPAN_OF(name));
        if (!name[0])
            break;
        if (!has_named(processor, name))
            text_printf(&lacking, "%s%s", lacking.length ? ", " : "", name);
    }
    if (lacking.length || lacking.failed)
        image_fail(image, -ENOTSUP, "this processor lacks features that the guest could use: %s",
                   lacking.data ?: "");
}

int machine_visit(struct image *image)
{
    struct kernel *kernel = image->kernel;
    struct processor processor = probe_processor(kernel->platform);
    if (image->loading) {
        freezer_hold(kernel);
        require_features(image, &processor);
    } else {
        save_features(image, &processor);
    }
    int64_t uptime = image_signed(image, MIN(clock_monotonic(), UPTIME_MAX), 0, UPTIME_MAX);
    if (image->loading)
        timers_skip_to(uptime);
    image_string(image, SPAN_OF(kernel->names->host));
    image_string(image, SPAN_OF(kernel->names->domain));
    VISIT_WITHIN(image, kernel->ids->pid_max, PID_MAX_LOWEST, PID_LIMIT);
    kernel->tasks_created = image_unsigned(image, kernel->tasks_created, INT64_MAX);
    return image->error;
}

/* Where this host keeps a component of the state. Empty if it has no such component. */
static struct span place_of(const struct platform *platform, struct fpu_state *state, int component)
{
    if (!(platform->fpu_features >> component & 1))
        return (struct span){0};
    struct leaf leaf = read_leaf(CPUID_XSAVE, (unsigned)component);
    return span_slice(SPAN_OF(*state), leaf.b, leaf.a);
}

static bool is_all_zeros(struct span span)
{
    for (size_t index = 0; index < span.length; index++) {
        if (span.data[index])
            return false;
    }
    return true;
}

/* Hosts differ in where the later components lie, but not in what each holds. Zeros are initial. */
static int visit_components(struct image *image, struct fpu_state *state)
{
    const struct platform *platform = image->kernel->platform;
    struct span places[COMPONENTS_MAX] = {0};
    if (image->loading)
        VISIT(image, state->features_present);
    for (int index = FIRST_EXTENDED_COMPONENT; index < COMPONENTS_MAX; index++) {
        if (!(state->features_present >> index & 1))
            continue;
        places[index] = place_of(platform, state, index);
        if (!places[index].length)
            return image_fail(image, -ENOTSUP, "this processor lacks XSAVE component %d", index);
        if (!image->loading && is_all_zeros(places[index])) {
            state->features_present &= ~(UINT64_C(1) << index);
            places[index].length = 0;
        }
    }
    if (!image->loading)
        VISIT(image, state->features_present);
    for (int index = FIRST_EXTENDED_COMPONENT; index < COMPONENTS_MAX; index++)
        image_span(image, places[index]);
    return image->error;
}

int registers_visit(struct image *image, struct task *task)
{
    struct context *context = task->caller.context;
    struct fpu_state state = {0};
    VISIT_ABI(image, context->registers);
    if (!image->loading)
        TRY(image_check(image, context_get_fpu(context, &state),
                        "cannot read the registers of thread %d", task->tid));
    image_span(image, span_up_to(SPAN_OF(state), offsetof(struct fpu_state, reserved)));
    TRY(visit_components(image, &state));
    return image_require(image, !image->loading || context_set_fpu(context, &state) == 0,
                         "floating-point state");
}
