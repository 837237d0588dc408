#include "runsc-shim/last_words.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libelf.h>
#include <stdlib.h>
#include <unistd.h>

#include "platform/base/bytes.h"
#include "platform/host/crash.h"
#include "runsc-shim/failure.h"

enum { LAST_WORDS_MAX = 16384, HEXADECIMAL = 16 };

/* This program's symbol table. Zeroed is none. */
struct symbols {
    const Elf64_Sym *entries;
    size_t count;
    const char *names;
};

#define FUNCTION_OF(library, name) ((__typeof__(name) *)dlsym(library, #name))

/* Only a crash needs the library, so no start pays for loading it. */
#ifdef __clang__
__attribute__((no_sanitize("cfi-icall")))
#endif
static struct symbols
load_symbols(void)
{
    void *library = dlopen("libelf.so.1", RTLD_NOW);
    int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (!library || fd < 0)
        return (struct symbols){0};
    FUNCTION_OF(library, elf_version)(EV_CURRENT);
    Elf *file = FUNCTION_OF(library, elf_begin)(fd, ELF_C_READ, NULL);
    for (Elf_Scn *section = NULL; (section = FUNCTION_OF(library, elf_nextscn)(file, section));) {
        const Elf64_Shdr *header = FUNCTION_OF(library, elf64_getshdr)(section);
        if (!header || header->sh_type != SHT_SYMTAB)
            continue;
        const Elf_Data *data = FUNCTION_OF(library, elf_getdata)(section, NULL);
        const char *names = FUNCTION_OF(library, elf_strptr)(file, header->sh_link, 0);
        if (data && names)
            return (struct symbols){data->d_buf, data->d_size / sizeof(Elf64_Sym), names};
    }
    return (struct symbols){0};
}

static const char *function_at(const struct symbols *symbols, uintptr_t offset)
{
    for (size_t index = 0; index < symbols->count; index++) {
        const Elf64_Sym *symbol = &symbols->entries[index];
        if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
            offset - symbol->st_value < symbol->st_size)
            return &symbols->names[symbol->st_name];
    }
    return NULL;
}

/* The Sentry chose the address, so it is only ever compared. */
static void describe_frame(const struct symbols *symbols, int number, uintptr_t address)
{
    static const char within_this_program;
    Dl_info own, place;
    if (!dladdr(&within_this_program, &own) || !dladdr((void *)address, &place)) {
        fail("Sentry: #%d %#" PRIxPTR, number, address);
        return;
    }
    uintptr_t offset = address - (uintptr_t)place.dli_fbase;
    const char *name =
        place.dli_fbase == own.dli_fbase ? function_at(symbols, offset) : place.dli_sname;
    fail("Sentry: #%d %s (%s+%#" PRIxPTR ")", number, name ?: "?", basename(place.dli_fname),
         offset);
}

bool last_words_report(int words, int host_root)
{
    static char text[LAST_WORDS_MAX];
    if (pread(words, text, sizeof(text) - 1, 0) <= 0)
        return false;
    /* A library must never come from the container's files. */
    bool is_on_host = fchdir(host_root) == 0 && chroot(".") == 0;
    struct symbols symbols = is_on_host ? load_symbols() : (struct symbols){0};
    const size_t prefix = strlen(CRASH_FRAME_PREFIX);
    int frames = 0;
    char *rest = NULL;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        if (strncmp(line, CRASH_FRAME_PREFIX, prefix) == 0)
            describe_frame(&symbols, frames++, strtoull(&line[prefix], NULL, HEXADECIMAL));
        else
            fail("Sentry: %s", line);
        failure_warn();
    }
    return true;
}
