/* The headers of an ELF program, checked. Nothing else of the file is read. */
#pragma once

#include "sentry/vfs/file.h"

enum { ELF_SEGMENTS_MAX = 64 };

/* Addresses are as linked. They do not wrap, and the part in the file starts within it. */
struct elf_segment {
    uint64_t address;
    uint64_t offset;
    uint64_t file_length;
    uint64_t memory_length;
    int protection;
};

struct elf_image {
    bool relocatable;
    bool wants_executable_stack;
    uint64_t entry;
    uint64_t headers_address;
    uint64_t header_count;
    uint64_t alignment;
    struct urange span; /* whole pages */
    struct {
        uint64_t offset, length;
    } interpreter; /* its path; the length is zero without one */
    size_t segment_count;
    struct elf_segment segments[ELF_SEGMENTS_MAX];
};

/* `start` is the first bytes of the file. Gives -ENOEXEC for anything malformed. May block. */
int elf_read(struct file *file, struct bytes start, struct elf_image **read);
