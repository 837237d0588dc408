/* Build tool: `embed STUB VDSO` checks both ELF files and prints the definitions of images.h. */
#include <err.h>
#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "platform/base/bytes.h"
#include "platform/systrap/layout.h"

enum { BYTES_PER_LINE = 16 };

struct image {
    const char *path;
    Elf *elf;
    struct bytes file;
    GElf_Phdr segment;
};

static void require(const struct image *image, bool condition, const char *problem)
{
    if (!condition)
        errx(EXIT_FAILURE, "%s: %s", image->path, problem);
}

static void find_only_segment(struct image *image)
{
    size_t segments = 0;
    GElf_Phdr header;
    for (int index = 0; gelf_getphdr(image->elf, index, &header); index++) {
        if (header.p_type == PT_LOAD) {
            image->segment = header;
            segments++;
        }
    }
    require(image, segments == 1, "must have exactly one segment");
    require(image, image->segment.p_flags == (PF_R | PF_X), "must be read-only code");
    require(image, image->segment.p_filesz == image->segment.p_memsz, "must have no zeroed data");
}

static void check_sections(const struct image *image)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));) {
        GElf_Shdr header = {0};
        require(image, gelf_getshdr(section, &header), "has a broken section");
        require(image, header.sh_type != SHT_RELA || !header.sh_size, "must need no relocation");
        require(image, !(header.sh_flags & SHF_WRITE) || header.sh_type == SHT_DYNAMIC,
                "must have no writable data");
    }
}

static struct image open_image(const char *path)
{
    struct image image = {.path = path};
    image.elf = elf_begin(open(path, O_RDONLY | O_CLOEXEC), ELF_C_READ_MMAP, NULL);
    require(&image, image.elf && elf_kind(image.elf) == ELF_K_ELF, "is not an ELF file");
    image.file.data = (const uint8_t *)elf_rawfile(image.elf, &image.file.length);
    find_only_segment(&image);
    check_sections(&image);
    return image;
}

static void print_bytes(const char *name, struct bytes bytes)
{
    printf("static const uint8_t %s_bytes[] = {", name);
    for (size_t index = 0; index < bytes.length; index++)
        printf("%s%u,", index % BYTES_PER_LINE ? "" : "\n", bytes.data[index]);
    printf("};\nconst struct bytes %s_image = {%s_bytes, %zu};\n", name, name, bytes.length);
}

static void print_symbol(const struct image *image, const char *name)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_SYMTAB)
            continue;
        GElf_Sym symbol;
        for (int index = 0; gelf_getsym(elf_getdata(section, NULL), index, &symbol); index++) {
            if (strcmp(elf_strptr(image->elf, header.sh_link, symbol.st_name), name) == 0) {
                printf("const uint64_t %s_address = %#" PRIx64 ";\n", name, symbol.st_value);
                return;
            }
        }
    }
    errx(EXIT_FAILURE, "%s: has no symbol %s", image->path, name);
}

void check_failed(const char *file, int line, const char *condition)
{
    errx(EXIT_FAILURE, "%s:%d: %s", file, line, condition);
}

int main(int argc, char **argv)
{
    if (argc != 3 || elf_version(EV_CURRENT) == EV_NONE)
        errx(EXIT_FAILURE, "usage: embed STUB VDSO");
    struct image stub = open_image(argv[1]);
    struct image vdso = open_image(argv[2]);
    require(&stub, stub.segment.p_vaddr == STUB_BASE, "is not linked at STUB_BASE");
    require(&stub, stub.segment.p_filesz <= STUB_CODE_BYTES - STUB_FILTER_BYTES, "is too large");
    require(&vdso, vdso.file.length <= STUB_VDSO_BYTES, "is too large");

    puts("#include \"platform/systrap/images.h\"");
    print_bytes("stub", bytes_slice(stub.file, stub.segment.p_offset, stub.segment.p_filesz));
    print_bytes("vdso", vdso.file);
    print_symbol(&stub, "stub_boot");
    print_symbol(&stub, "stub_call_entry");
    print_symbol(&stub, "stub_restorer");
    print_symbol(&stub, "stub_signal");
    elf_end(stub.elf);
    elf_end(vdso.elf);
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
