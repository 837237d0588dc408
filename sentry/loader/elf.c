#include "sentry/loader/elf.h"

#include <elf.h>
#include <sys/mman.h>

enum { HEADER_TABLE_BYTES_MAX = 65536 };

static bool is_for_this_machine(const Elf64_Ehdr *header)
{
    return bytes_equal(bytes_make(header->e_ident, SELFMAG), bytes_of_string(ELFMAG)) &&
           header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_machine == EM_X86_64 &&
           (header->e_type == ET_EXEC || header->e_type == ET_DYN) &&
           header->e_phentsize == sizeof(Elf64_Phdr) && header->e_phoff <= INT64_MAX / 2 &&
           header->e_phnum * sizeof(Elf64_Phdr) <= HEADER_TABLE_BYTES_MAX;
}

/* A segment may reach past the end of its file, unless a page there would have to be written. */
static bool can_be_mapped(const Elf64_Phdr *header, uint64_t file_size)
{
    uint64_t end = header->p_offset + header->p_filesz;
    bool has_tail = header->p_memsz > header->p_filesz && header->p_flags & PF_W;
    return page_aligned(header->p_vaddr - header->p_offset) && header->p_offset <= file_size &&
           (!has_tail || end <= page_ceil(file_size));
}

static int add_segment(struct elf_image *image, const Elf64_Phdr *header, uint64_t table_offset,
                       uint64_t file_size)
{
    struct urange range;
    if (image->segment_count == ELF_SEGMENTS_MAX || header->p_filesz > header->p_memsz ||
        !urange_make(uaddr_make(header->p_vaddr), header->p_memsz, &range))
        return -ENOEXEC;
    if (header->p_filesz && !can_be_mapped(header, file_size))
        return -ENOEXEC;
    if (!header->p_memsz)
        return 0;
    image->segments[image->segment_count++] = (struct elf_segment){
        header->p_vaddr, header->p_offset, header->p_filesz, header->p_memsz,
        (header->p_flags & PF_R ? PROT_READ : 0) | (header->p_flags & PF_W ? PROT_WRITE : 0) |
            (header->p_flags & PF_X ? PROT_EXEC : 0)};
    image->span.start = MIN(image->span.start, page_floor(range.start));
    image->span.end = MAX(image->span.end, page_ceil(range.end));
    if (__builtin_popcountll(header->p_align) == 1)
        image->alignment = MAX(image->alignment, header->p_align);
    if (table_offset - header->p_offset < header->p_filesz)
        image->headers_address = header->p_vaddr + (table_offset - header->p_offset);
    return 0;
}

static int parse_table(struct elf_image *image, struct bytes table, uint64_t table_offset,
                       uint64_t file_size)
{
    for (struct reader reader = reader_make(table); !reader_finished(&reader);) {
        Elf64_Phdr header;
        read_into(&reader, SPAN_OF(header));
        if (header.p_type == PT_LOAD) {
            TRY(add_segment(image, &header, table_offset, file_size));
        } else if (header.p_type == PT_GNU_STACK) {
            image->wants_executable_stack = header.p_flags & PF_X;
        } else if (header.p_type == PT_INTERP && !image->interpreter.length) {
            if (header.p_filesz < 2 || header.p_filesz > LINUX_PATH_MAX ||
                header.p_offset > file_size)
                return -ENOEXEC;
            image->interpreter.offset = header.p_offset;
            image->interpreter.length = header.p_filesz;
        }
    }
    return image->segment_count ? 0 : -ENOEXEC;
}

int elf_read(struct file *file, struct bytes start, struct elf_image **read)
{
    Elf64_Ehdr header;
    struct reader reader = reader_make(start);
    read_into(&reader, SPAN_OF(header));
    if (reader.failed || !is_for_this_machine(&header))
        return -ENOEXEC;
    size_t length = header.e_phnum * sizeof(Elf64_Phdr);
    AUTO_FREE uint8_t *storage = NEW_ARRAY(uint8_t, length);
    AUTO_FREE struct elf_image *image = NEW(struct elf_image);
    if (!storage || !image)
        return -ENOMEM;
    struct span table = span_make(storage, length);
    if (header.e_phoff + length <= start.length)
        span_copy(table, bytes_after(start, header.e_phoff));
    else if (TRY(file_read_at(file, table, (int64_t)header.e_phoff)) != (int64_t)length)
        return -ENOEXEC;
    image->relocatable = header.e_type == ET_DYN;
    image->entry = header.e_entry;
    image->header_count = header.e_phnum;
    image->alignment = PAGE_BYTES;
    image->span.start = UINT64_MAX;
    TRY(parse_table(image, span_bytes(table), header.e_phoff,
                    (uint64_t)file->inode->attributes.size));
    *read = MOVE(image);
    return 0;
}
