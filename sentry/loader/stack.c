#include "sentry/loader/stack.h"

#include <cpuid.h>
#include <elf.h>

#include "sentry/loader/elf.h"

#define PLATFORM_NAME "x86_64"

enum {
    STACK_ALIGNMENT = 16,
    TICKS_PER_SECOND = 100,
    SIGNAL_FRAME_BEYOND_FPU = 1024,
    FIXED_PARTS_BYTES = 1024, /* the vector, the random bytes and the like */
};

/* Addresses, from the top down. */
struct places {
    uint64_t path, environment, arguments, platform_name, random, pointers;
};

static uint64_t pointer_bytes(const struct program *program)
{
    return (program->arguments.count + program->environment.count + 3) * sizeof(uint64_t);
}

uint64_t stack_bytes_needed(const struct program *program)
{
    return program->arguments.text.length + program->environment.text.length +
           strlen(program->path) + pointer_bytes(program) + FIXED_PARTS_BYTES;
}

/* Kept, as the instruction leaves a virtual machine. */
static uint32_t processor_features(void)
{
    static unsigned features;
    unsigned unused = 0;
    if (!features)
        __get_cpuid(1, &unused, &unused, &unused, &features);
    return features;
}

static struct bytes fill_auxiliary_vector(const struct stack_contents *contents,
                                          const struct places *places, struct span vector)
{
    const struct elf_image *image = contents->program->image;
    const struct platform *platform = contents->options->platform;
    const struct credentials *credentials = contents->options->credentials;
    const uint64_t pairs[][2] = {
        {platform->vdso.start ? AT_SYSINFO_EHDR : AT_IGNORE, platform->vdso.start},
        {AT_MINSIGSTKSZ, platform->fpu_bytes + SIGNAL_FRAME_BEYOND_FPU},
        {AT_HWCAP, processor_features()},
        {AT_PAGESZ, PAGE_BYTES},
        {AT_CLKTCK, TICKS_PER_SECOND},
        {AT_PHDR, contents->bias + image->headers_address},
        {AT_PHENT, sizeof(Elf64_Phdr)},
        {AT_PHNUM, image->header_count},
        {AT_BASE, contents->interpreter_bias},
        {AT_FLAGS, 0},
        {AT_ENTRY, contents->bias + image->entry},
        {AT_UID, credentials->user.real},
        {AT_EUID, credentials->user.effective},
        {AT_GID, credentials->group.real},
        {AT_EGID, credentials->group.effective},
        {AT_SECURE, contents->options->secure},
        {AT_RANDOM, places->random},
        /* Without FSGSBASE, so that a program tells us by arch_prctl when it takes GS. */
        {AT_HWCAP2, 0},
        {AT_EXECFN, places->path},
        {AT_PLATFORM, places->platform_name},
        {AT_NULL, 0},
    };
    return bytes_up_to(span_bytes(vector), span_copy(vector, BYTES_OF(pairs)));
}

static void write_pointers(struct writer *writer, const struct string_block *block,
                           uint64_t address)
{
    struct bytes strings = text_bytes(&block->text);
    for (size_t offset = 0; offset < strings.length;
         offset += bytes_find(bytes_after(strings, offset), '\0') + 1)
        write_u64(writer, address + offset);
    write_u64(writer, 0);
}

int stack_write(struct mm *mm, const struct stack_contents *contents, uint64_t top)
{
    const struct program *program = contents->program;
    struct mm_layout *layout = mm_layout(mm);
    struct places places = {.path = top - sizeof(uint64_t) - strlen(program->path) - 1};
    places.environment = places.path - program->environment.text.length;
    places.arguments = places.environment - program->arguments.text.length;
    places.platform_name = places.arguments - sizeof(PLATFORM_NAME);
    places.random = places.platform_name - sizeof(contents->random);
    struct bytes vector =
        fill_auxiliary_vector(contents, &places, SPAN_OF(layout->auxiliary_vector));
    places.pointers =
        (places.random - vector.length - pointer_bytes(program)) & ~(uint64_t)(STACK_ALIGNMENT - 1);

    size_t length = top - places.pointers;
    AUTO_FREE uint8_t *storage = NEW_ARRAY(uint8_t, length);
    if (!storage)
        return -ENOMEM;
    struct writer writer = writer_make(span_make(storage, length));
    write_u64(&writer, program->arguments.count);
    write_pointers(&writer, &program->arguments, places.arguments);
    write_pointers(&writer, &program->environment, places.environment);
    write_bytes(&writer, vector);
    write_reserve(&writer, places.random - places.pointers - writer.used);
    write_bytes(&writer, BYTES_OF(contents->random));
    write_bytes(&writer, BYTES_OF(PLATFORM_NAME));
    write_bytes(&writer, text_bytes(&program->arguments.text));
    write_bytes(&writer, text_bytes(&program->environment.text));
    write_bytes(&writer, bytes_of_string(program->path));
    CHECK(!writer.failed);

    layout->stack_start = places.pointers;
    layout->arguments = (struct urange){places.arguments, places.environment};
    layout->environment = (struct urange){places.environment, places.path};
    int64_t written = mm_write(mm, uaddr_make(places.pointers), writer_bytes(&writer));
    return written == (int64_t)writer.used ? 0 : -ENOMEM;
}
