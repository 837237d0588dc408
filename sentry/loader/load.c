/* Lays a program out in a new address space, as Linux would. */
#include <sys/mman.h>

#include "platform/base/random.h"
#include "sentry/loader/elf.h"
#include "sentry/loader/stack.h"
#include "sentry/vfs/open.h"

#define MEBIBYTE (UINT64_C(1) << 20)
#define RELOCATED_PROGRAM_BASE UINT64_C(0x555555554000)
#define INITIAL_STACK_MAX (8 * MEBIBYTE) /* beyond this it grows by faults */
#define STACK_GAP_MIN (128 * MEBIBYTE)
#define STACK_GAP_MAX (MEBIBYTE << 18)

/* How many bits of each address are random. */
enum { STACK_PAGE_BITS = 22, MAPPING_PAGE_BITS = 28, HEAP_PAGE_BITS = 13 };

struct randomness {
    uint64_t stack, mappings, program, heap;
    uint8_t for_program[16];
};

/* Mappings are sent to the host together. */
struct load {
    struct mm *mm;
    struct context *context;
    struct map_request requests[MEMORY_CHANGES_MAX];
    size_t request_count;
};

static uint64_t random_pages(uint64_t random, unsigned bits)
{
    return (random & ((UINT64_C(1) << bits) - 1)) * PAGE_BYTES;
}

static int send_requests(struct load *load)
{
    size_t count = load->request_count;
    load->request_count = 0;
    return mm_map_all(load->mm, load->context, load->requests, count);
}

static int request(struct load *load, struct urange range, struct map_request mapping)
{
    if (range.start >= range.end)
        return 0;
    if (load->request_count == ARRAY_LENGTH(load->requests))
        TRY(send_requests(load));
    mapping.address = uaddr_make(range.start);
    mapping.length = urange_length(range);
    mapping.flags |= MAP_PRIVATE | MAP_FIXED;
    load->requests[load->request_count++] = mapping;
    return 0;
}

static int request_image(struct load *load, struct file *file, const struct elf_image *image,
                         uint64_t bias)
{
    for (size_t index = 0; index < image->segment_count; index++) {
        const struct elf_segment *segment = &image->segments[index];
        uint64_t start = bias + segment->address;
        struct urange from_file = {page_floor(start), page_floor(start)};
        if (segment->file_length)
            from_file.end = page_ceil(start + segment->file_length);
        TRY(request(load, from_file,
                    (struct map_request){.protection = segment->protection,
                                         .file = file,
                                         .offset = page_floor(segment->offset)}));
        TRY(request(
            load, (struct urange){from_file.end, page_ceil(start + segment->memory_length)},
            (struct map_request){.protection = segment->protection | PROT_READ | PROT_WRITE}));
    }
    return 0;
}

static bool is_mapped_over(const struct elf_image *image, size_t index, uint64_t address)
{
    while (++index < image->segment_count) {
        const struct elf_segment *later = &image->segments[index];
        if (page_floor(later->address) <= address &&
            address < page_ceil(later->address + later->memory_length))
            return true;
    }
    return false;
}

/* Zeroed data that shares a page with data from the file. */
static int clear_segment_tails(struct mm *mm, const struct elf_image *image, uint64_t bias)
{
    static const uint8_t zeros[PAGE_BYTES];
    for (size_t index = 0; index < image->segment_count; index++) {
        const struct elf_segment *segment = &image->segments[index];
        uint64_t end = bias + segment->address + segment->file_length;
        if (segment->file_length && segment->memory_length > segment->file_length &&
            segment->protection & PROT_WRITE && !is_mapped_over(image, index, end - bias))
            TRY((int)mm_write(mm, uaddr_make(end),
                              bytes_up_to(BYTES_OF(zeros), page_ceil(end) - end)));
    }
    return 0;
}

/* Puts the image just below the other mappings, which then go below it. */
static int place_among_mappings(struct mm *mm, const struct elf_image *image, uint64_t *bias)
{
    uint64_t start = mm_find_room(mm, urange_length(image->span), image->alignment);
    if (!start)
        return -ENOMEM;
    mm_layout(mm)->mapping_top = start;
    *bias = start - image->span.start;
    return 0;
}

static void record_program(struct mm_layout *layout, const struct elf_image *image, uint64_t bias)
{
    layout->code.start = UINT64_MAX;
    for (size_t index = 0; index < image->segment_count; index++) {
        const struct elf_segment *segment = &image->segments[index];
        struct urange range = {bias + segment->address,
                               bias + segment->address + segment->file_length};
        if (segment->protection & PROT_EXEC)
            layout->code = (struct urange){MIN(layout->code.start, range.start),
                                           MAX(layout->code.end, range.end)};
        if (range.start >= layout->data.start)
            layout->data = range;
    }
    layout->code.start = MIN(layout->code.start, layout->code.end);
}

static int place_images(struct mm *mm, const struct randomness *random,
                        struct stack_contents *contents)
{
    const struct elf_image *image = contents->program->image;
    const struct elf_image *interpreter = contents->program->interpreter_image;
    uint64_t base = RELOCATED_PROGRAM_BASE + random_pages(random->program, MAPPING_PAGE_BITS);
    uint64_t heap = image->span.end;
    if (image->relocatable && interpreter) {
        contents->bias = (base & ~(image->alignment - 1)) - image->span.start;
        heap += contents->bias;
    } else if (image->relocatable) {
        TRY(place_among_mappings(mm, image, &contents->bias));
        heap = base;
    }
    if (interpreter && interpreter->relocatable)
        TRY(place_among_mappings(mm, interpreter, &contents->interpreter_bias));
    struct mm_layout *layout = mm_layout(mm);
    layout->heap_start = layout->heap_end = heap + random_pages(random->heap, HEAP_PAGE_BITS);
    record_program(layout, image, contents->bias);
    return 0;
}

static int request_stack(struct load *load, const struct stack_contents *contents, uint64_t top)
{
    uint64_t length = MAX(page_floor(MIN(contents->options->stack_limit, INITIAL_STACK_MAX)),
                          page_ceil(stack_bytes_needed(contents->program)) + PAGE_BYTES);
    int executable = contents->program->image->wants_executable_stack ? PROT_EXEC : 0;
    return request(load, (struct urange){top - length, top},
                   (struct map_request){.protection = PROT_READ | PROT_WRITE | executable,
                                        .flags = MAP_GROWSDOWN | MAP_NORESERVE});
}

static int fill(struct load *load, const struct program *program,
                const struct load_options *options)
{
    struct randomness random = {0};
    random_fill(options->randomize ? SPAN_OF(random) : SPAN_OF(random.for_program));
    struct stack_contents contents = {.program = program, .options = options};
    span_copy(SPAN_OF(contents.random), BYTES_OF(random.for_program));

    struct mm_layout *layout = mm_layout(load->mm);
    uint64_t top = options->platform->guest_range.end - random_pages(random.stack, STACK_PAGE_BITS);
    uint64_t gap = page_ceil(MIN(options->stack_limit, STACK_GAP_MAX)) + STACK_GAP_MIN;
    layout->mapping_top = top - gap - random_pages(random.mappings, MAPPING_PAGE_BITS);
    TRY(place_images(load->mm, &random, &contents));

    const struct elf_image *interpreter = program->interpreter_image;
    TRY(request_stack(load, &contents, top));
    TRY(request_image(load, program->file, program->image, contents.bias));
    if (interpreter)
        TRY(request_image(load, program->interpreter, interpreter, contents.interpreter_bias));
    TRY(send_requests(load));
    TRY(clear_segment_tails(load->mm, program->image, contents.bias));
    if (interpreter)
        TRY(clear_segment_tails(load->mm, interpreter, contents.interpreter_bias));
    TRY(stack_write(load->mm, &contents, top));

    load->context->registers = (struct cpu_registers){
        .orig_rax = NOT_A_SYSCALL,
        .rip = interpreter ? contents.interpreter_bias + interpreter->entry
                           : contents.bias + program->image->entry,
        .cs = USER_CODE_SEGMENT,
        .rflags = RFLAGS_INITIAL,
        .rsp = layout->stack_start,
        .ss = USER_DATA_SEGMENT,
    };
    context_reset_fpu(load->context);
    TRY(file_deny_write(program->file));
    layout->executable = file_take(program->file);
    layout->dumpable = !options->secure;
    return 0;
}

int program_load(struct program *program, const struct load_options *options, struct mm **loaded,
                 struct context **context)
{
    OWNED(mm) mm = NULL;
    struct load load = {0};
    TRY(mm_create(options->platform, options->patch_calls, &mm, &load.context));
    load.mm = mm;
    int result = fill(&load, program, options);
    if (result < 0) {
        context_release(load.context);
        return result;
    }
    *loaded = MOVE(mm);
    *context = load.context;
    return 0;
}
