/* Programs as small compilers and linker scripts lay them out. */
#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "syscall-compat/tasks.h"

enum { BASE = 0x400000, PAGE = 4096, STATUS = 42, DUMPABLE = 1 };

struct program {
    Elf64_Ehdr header;
    Elf64_Phdr segments[2];
    char code[20];
    char interpreter[8];
};

/* It has one segment, and exits with STATUS plus its PR_GET_DUMPABLE. */
static struct program plain_program(void)
{
    return (struct program){
        .header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
                               EV_CURRENT},
                   .e_type = ET_EXEC,
                   .e_machine = EM_X86_64,
                   .e_entry = BASE + offsetof(struct program, code),
                   .e_phoff = offsetof(struct program, segments),
                   .e_phentsize = sizeof(Elf64_Phdr),
                   .e_phnum = 2},
        .segments = {{.p_type = PT_LOAD,
                      .p_flags = PF_R | PF_W | PF_X,
                      .p_vaddr = BASE,
                      .p_filesz = sizeof(struct program),
                      .p_memsz = sizeof(struct program)}},
        .code = "\xb8\x9d\0\0\0\x6a\x03\x5f\x0f\x05" /* prctl(PR_GET_DUMPABLE) */
                "\x8d\x78\x2a\x6a\x3c\x58\x0f\x05",  /* exit(42 + that) */
        .interpreter = "linker",
    };
}

static void exec_program(void)
{
    MUST(execl("program", "program", NULL));
}

static void write_program(const char *path, const struct program *program)
{
    int fd = MUST(open(path, O_WRONLY | O_CREAT, 0700));
    EXPECT_EQUAL(write(fd, program, sizeof(*program)), sizeof(*program));
    MUST(close(fd));
}

static void expect_to_run(const struct program *program)
{
    write_program("program", program);
    EXPECT_EXIT(spawn(exec_program), STATUS + DUMPABLE);
}

static void a_segment_may_be_longer_than_its_file(void)
{
    struct program program = plain_program();
    program.segments[0].p_filesz = program.segments[0].p_memsz = 3 * PAGE + 1;
    expect_to_run(&program);
    program.segments[0].p_filesz = PAGE / 2;
    expect_to_run(&program);
}

static void a_later_segment_replaces_a_page_that_was_to_be_zeroed(void)
{
    struct program program = plain_program();
    program.segments[1] = program.segments[0];
    program.segments[0].p_filesz = sizeof(program.header);
    expect_to_run(&program);
}

static void an_unreadable_dynamic_linker_cannot_be_dumped(void)
{
    struct program program = plain_program();
    program.header.e_type = ET_DYN;
    write_program("linker", &program);
    program.segments[1] = (Elf64_Phdr){.p_type = PT_INTERP,
                                       .p_offset = offsetof(struct program, interpreter),
                                       .p_filesz = sizeof(program.interpreter)};
    expect_to_run(&program);
    MUST(chmod(".", 0755));
    MUST(chmod("program", 0755));
    MUST(chmod("linker", 0711));
    become_nobody();
    EXPECT_EXIT(spawn(exec_program), STATUS);
}

TEST_MAIN(CASE(an_unreadable_dynamic_linker_cannot_be_dumped),
          CASE(a_segment_may_be_longer_than_its_file),
          CASE(a_later_segment_replaces_a_page_that_was_to_be_zeroed))
