/* Turns a program file into a new address space that is ready to run. */
#pragma once

#include "sentry/core/credentials.h"
#include "sentry/mm/mm.h"

/* Terminated strings, back to back. */
struct string_block {
    struct text text;
    size_t count;
};

/* An exec in progress. Start from zero with SCOPED_PROGRAM. */
struct program {
    struct string_block arguments;
    struct string_block environment;
    const char *path;         /* borrowed: the name that it was run by, for AT_EXECFN and "#!" */
    bool path_is_unreachable; /* a close-on-exec descriptor, which an interpreter cannot open */
    struct file *file;        /* owned: the program; after program_resolve, the ELF file */
    struct file *interpreter; /* owned: the dynamic linker, if the ELF file names one */
    struct elf_image *image;
    struct elf_image *interpreter_image;
};

void program_free(struct program *program);
#define SCOPED_PROGRAM(name) __attribute__((cleanup(program_free))) struct program name = {0}

int string_block_add(struct string_block *block, struct bytes string);

/* Copies the current caller's argv and envp in; -E2BIG past Linux's limits. May block. */
int program_copy_strings_in(struct program *program, uaddr arguments, uaddr environment);

/* Opens a path as exec does, with its permission checks. May block. */
typedef int program_opener(void *argument, const char *path, struct file **file);

/* Follows "#!" lines, opens the dynamic linker and checks the headers. May block. */
int program_resolve(struct program *program, program_opener *open, void *argument);

struct load_options {
    struct platform *platform;
    const struct credentials *credentials; /* those that the program will have */
    bool secure;                           /* AT_SECURE */
    bool randomize;
    bool patch_calls;
    uint64_t stack_limit;
};

/* The thread is stopped at the entry point. The caller's own space is untouched. May block. */
int program_load(struct program *program, const struct load_options *options, struct mm **loaded,
                 struct context **context);
