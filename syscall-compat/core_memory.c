/* Which memory a core dump holds. */
#include <elf.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "syscall-compat/tasks.h"

#define PAGE 4096L
#define READ_WRITE (PROT_READ | PROT_WRITE)

static bool dumps_stay_here(void)
{
    return strcmp(read_file("/proc/sys/kernel/core_pattern"), "core\n") == 0 &&
           strcmp(read_file("/proc/sys/kernel/core_uses_pid"), "0\n") == 0;
}

/* Gaps keep it apart from its neighbours. */
static char *reserve(long length)
{
    char *start = MUST(mmap(NULL, length + 2 * PAGE, READ_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    MUST(mprotect(start, PAGE, PROT_NONE));
    MUST(mprotect(start + PAGE + length, PAGE, PROT_NONE));
    return start + PAGE;
}

static int dump_a_child(void)
{
    MUST(setrlimit(RLIMIT_CORE, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}));
    EXPECT_EQUAL(wait_status(spawn(abort), 0), SIGABRT | WCOREFLAG);
    return MUST(open("core", O_RDONLY));
}

/* Gives -1 if the dump leaves it out. */
static int dumped_byte(int core, const char *address)
{
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    EXPECT_EQUAL(pread(core, &header, sizeof(header), 0), sizeof(header));
    for (size_t index = 1; index < header.e_phnum; index++) {
        MUST(pread(core, &segment, sizeof(segment), header.e_phoff + index * sizeof(segment)));
        uintptr_t offset = (uintptr_t)address - segment.p_vaddr;
        if (offset < segment.p_filesz) {
            unsigned char byte = 0;
            EXPECT_EQUAL(pread(core, &byte, 1, segment.p_offset + offset), 1);
            return byte;
        }
    }
    return -1;
}

static void untouched_memory_is_left_out_or_a_hole(void)
{
    if (!dumps_stay_here())
        return;
    const long sparse_bytes = 1L << 28;
    char *untouched = reserve(1L << 40);
    char *sparse = reserve(sparse_bytes);
    sparse[0] = 'a';
    sparse[sparse_bytes / 2] = 'b';
    sparse[sparse_bytes - 1] = 'c';
    int core = dump_a_child();
    EXPECT_EQUAL(dumped_byte(core, untouched), -1);
    EXPECT_EQUAL(dumped_byte(core, sparse), 'a');
    EXPECT_EQUAL(dumped_byte(core, sparse + sparse_bytes / 4), 0);
    EXPECT_EQUAL(dumped_byte(core, sparse + sparse_bytes / 2), 'b');
    EXPECT_EQUAL(dumped_byte(core, sparse + sparse_bytes - 1), 'c');
}

static void a_files_mapping_is_dumped_once_it_is_written(void)
{
    if (!dumps_stay_here())
        return;
    int fd = MUST(open("file", O_RDWR | O_CREAT, 0600));
    MUST(pwrite(fd, "f", 1, 2 * PAGE));
    char *clean = MUST(mmap(NULL, 2 * PAGE, READ_WRITE, MAP_PRIVATE, fd, PAGE));
    char *written = MUST(mmap(NULL, 2 * PAGE, READ_WRITE, MAP_PRIVATE, fd, PAGE));
    *written = 'w';
    MUST(mprotect(written, 2 * PAGE, PROT_READ));
    int core = dump_a_child();
    EXPECT_EQUAL(dumped_byte(core, clean), -1);
    EXPECT_EQUAL(dumped_byte(core, written), 'w');
    EXPECT_EQUAL(dumped_byte(core, written + PAGE), 'f');
}

TEST_MAIN(CASE(untouched_memory_is_left_out_or_a_hole),
          CASE(a_files_mapping_is_dumped_once_it_is_written))
