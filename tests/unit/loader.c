/* The loader on the fake platform, with libelf as the oracle for what a file holds. */
#include <gelf.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

#include "platform/fake/fake.h"
#include "sentry/fs/tmpfs/tmpfs.h"
#include "sentry/loader/loader.h"
#include "sentry/vfs/file.h"
#include "sentry/vfs/vfs.h"
#include "tests/unit/fiber_test.h"

#define PROGRAM_PATH "/bin/true"

enum { DAMAGED_COPIES = 300, HEADER_BYTES = 800, STACK_BYTES = 65536 };

struct world {
    struct vfs vfs;
    struct platform *platform;
    struct mm *mm;
    struct context *context;
};

/* A private copy of a host file, which lasts as long as the test. */
static struct span contents_of(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    off_t size = lseek(fd, 0, SEEK_END);
    if (fd < 0 || size <= 0)
        return (struct span){0};
    void *data = mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
    close(fd);
    return data == MAP_FAILED ? (struct span){0} : span_make(data, (size_t)size);
}

static int make_file(struct world *world, struct bytes content, struct file **file)
{
    TRY(tmpfs_create_file(&world->vfs, "program", 0, file));
    struct uio io = uio_from_bytes(content);
    return (int)MIN(file_write(*file, &io, NULL, 0), INT64_C(0));
}

static int open_from_host(void *world, const char *path, struct file **file)
{
    struct span content = contents_of(path);
    return content.length ? make_file(world, span_bytes(content), file) : -ENOENT;
}

static int load(struct world *world, struct bytes content)
{
    SCOPED_PROGRAM(program);
    program.path = PROGRAM_PATH;
    TRY(string_block_add(&program.arguments, bytes_of_string("true")));
    TRY(make_file(world, content, &program.file));
    TRY(program_resolve(&program, open_from_host, world));
    struct load_options options = {world->platform, credentials_current(), .randomize = true,
                                   .stack_limit = STACK_BYTES};
    return program_load(&program, &options, &world->mm, &world->context);
}

static void unload(struct world *world)
{
    context_release(world->context);
    mm_put(world->mm);
}

static void begin(struct world *world)
{
    ck_assert_int_eq(vfs_init(&world->vfs), 0);
    world->platform = fake_platform_create(NULL, NULL);
}

static void end(struct world *world)
{
    fake_platform_destroy(world->platform);
    vfs_destroy(&world->vfs);
}

static uint64_t auxiliary_value(struct mm *mm, uint64_t type)
{
    struct reader reader = reader_make(layout_auxiliary_vector(mm_layout(mm)));
    while (!reader.failed && read_u64(&reader) != type)
        read_u64(&reader);
    ck_assert(!reader.failed);
    return read_u64(&reader);
}

static void expect_segment(struct mm *mm, struct bytes file, const GElf_Phdr *segment,
                           uint64_t bias)
{
    AUTO_FREE uint8_t *loaded = NEW_ARRAY(uint8_t, segment->p_memsz);
    AUTO_FREE uint8_t *expected = NEW_ARRAY(uint8_t, segment->p_memsz);
    span_copy(span_make(expected, segment->p_filesz), bytes_after(file, segment->p_offset));
    uaddr start = uaddr_make(bias + segment->p_vaddr);
    ck_assert_int_eq(mm_read(mm, start, span_make(loaded, segment->p_memsz)), segment->p_memsz);
    ck_assert_uint_eq(XXH3_64bits(loaded, segment->p_memsz),
                      XXH3_64bits(expected, segment->p_memsz));
    struct mapping_view view;
    ck_assert(mm_next_mapping(mm, start.va, &view));
    ck_assert_int_eq(!(view.protection & PROT_WRITE), !(segment->p_flags & PF_W));
    ck_assert_int_eq(!(view.protection & PROT_EXEC), !(segment->p_flags & PF_X));
}

FIBER_TEST(a_dynamic_program_is_laid_out_as_libelf_reads_it)
{
    struct world world = {0};
    begin(&world);
    struct span file = contents_of(PROGRAM_PATH);
    ck_assert_int_eq(load(&world, span_bytes(file)), 0);

    elf_version(EV_CURRENT);
    Elf *elf = elf_memory((char *)file.data, file.length);
    GElf_Ehdr header = {0};
    ck_assert_ptr_nonnull(gelf_getehdr(elf, &header));
    uint64_t bias = auxiliary_value(world.mm, AT_ENTRY) - header.e_entry;
    ck_assert_uint_eq(auxiliary_value(world.mm, AT_PHNUM), header.e_phnum);
    GElf_Phdr segment;
    for (int index = 0; gelf_getphdr(elf, index, &segment); index++) {
        if (segment.p_type == PT_LOAD)
            expect_segment(world.mm, span_bytes(file), &segment, bias);
        if (segment.p_type == PT_PHDR)
            ck_assert_uint_eq(auxiliary_value(world.mm, AT_PHDR), bias + segment.p_vaddr);
    }
    ck_assert_uint_gt(world.context->registers.rip, auxiliary_value(world.mm, AT_BASE));
    ck_assert_uint_eq(world.context->registers.rsp % 16, 0);
    elf_end(elf);
    unload(&world);
    end(&world);
}

FIBER_TEST(damaged_headers_are_refused_or_loaded_without_a_leak)
{
    struct world world = {0};
    begin(&world);
    struct span file = contents_of(PROGRAM_PATH);
    ck_assert_int_eq(load(&world, bytes_up_to(span_bytes(file), HEADER_BYTES)), -ENOEXEC);
    unsigned seed = 1;
    int refusals = 0;
    for (int copy = 0; copy < DAMAGED_COPIES; copy++) {
        struct span byte = span_slice(file, (size_t)rand_r(&seed) % HEADER_BYTES, 1);
        *byte.data ^= 0xff;
        if (load(&world, span_bytes(file)) < 0)
            refusals++;
        else
            unload(&world);
        *byte.data ^= 0xff;
    }
    ck_assert_int_gt(refusals, 0);
    end(&world);
}

UNIT_MAIN("loader", a_dynamic_program_is_laid_out_as_libelf_reads_it,
          damaged_headers_are_refused_or_loaded_without_a_leak)
