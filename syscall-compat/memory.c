/* Mappings: making, protecting, moving and advising them, and what faults they give. */
#include <alloca.h>
#include <fcntl.h>
#include <linux/membarrier.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "syscall-compat/harness.h"

#define PAGE 4096L
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

static char *map_pages(long count)
{
    return MUST(mmap(NULL, count * PAGE, READ_WRITE, ANONYMOUS, -1, 0));
}

static void expect_store_to_raise(volatile char *address, int signal)
{
    pid_t child = MUST(fork());
    if (child == 0) {
        *address = 1;
        _exit(0);
    }
    EXPECT_KILLED(child, signal);
}

static void mmap_checks_its_arguments(void)
{
    char *taken = map_pages(1);
    EXPECT_ERROR(mmap(NULL, 0, READ_WRITE, ANONYMOUS, -1, 0), EINVAL);
    EXPECT_ERROR(mmap(NULL, PAGE, READ_WRITE, MAP_ANONYMOUS, -1, 0), EINVAL);
    EXPECT_ERROR(mmap(NULL, PAGE, READ_WRITE, MAP_PRIVATE, 99, 0), EBADF);
    EXPECT_ERROR(mmap(NULL, -PAGE, READ_WRITE, ANONYMOUS, -1, 0), ENOMEM);
    EXPECT_ERROR(mmap(taken + 1, PAGE, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0), EINVAL);
    EXPECT_ERROR(mmap(taken, PAGE, READ_WRITE, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0), EEXIST);
    EXPECT_ERROR(munmap(taken + 1, PAGE), EINVAL);
    EXPECT_ERROR(munmap(taken, 0), EINVAL);
    EXPECT((uintptr_t)MUST(mmap(NULL, PAGE, READ_WRITE, ANONYMOUS | MAP_32BIT, -1, 0)) < 1UL << 31);
    EXPECT((uintptr_t)MUST(mmap((void *)(1UL << 40), PAGE, READ_WRITE, ANONYMOUS | MAP_32BIT, -1,
                                0)) < 1UL << 31);
}

static void a_fixed_mapping_replaces_part_of_another(void)
{
    char *pages = map_pages(3);
    memset(pages, 'x', 3 * PAGE);
    MUST(mmap(pages + PAGE, PAGE, PROT_READ, ANONYMOUS | MAP_FIXED, -1, 0));
    EXPECT(pages[0] == 'x' && pages[PAGE] == 0 && pages[2 * PAGE] == 'x');
    expect_store_to_raise(pages + PAGE, SIGSEGV);
    MUST(munmap(pages + PAGE, PAGE));
    EXPECT_ERROR(mprotect(pages, 3 * PAGE, PROT_READ), ENOMEM);
    expect_store_to_raise(pages, SIGSEGV);
    pages[2 * PAGE] = 'y';
    EXPECT_EQUAL(mmap(pages + PAGE, PAGE, READ_WRITE, ANONYMOUS, -1, 0), pages + PAGE);
}

static void fork_shares_only_shared_memory(void)
{
    char *own = map_pages(3);
    char *shared = MUST(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    own[0] = own[PAGE] = 1;
    MUST(madvise(own + PAGE, PAGE, MADV_WIPEONFORK));
    MUST(madvise(own + 2 * PAGE, PAGE, MADV_DONTFORK));
    pid_t child = MUST(fork());
    if (child == 0) {
        EXPECT(own[0] == 1 && own[PAGE] == 0);
        EXPECT_ERROR(msync(own + 2 * PAGE, PAGE, MS_ASYNC), ENOMEM);
        own[0] = *shared = 2;
        _exit(0);
    }
    EXPECT_EXIT(child, 0);
    EXPECT(own[0] == 1 && *shared == 2);
}

static void files_map_shared_and_private(void)
{
    write_file("file", "abc");
    int fd = MUST(open("file", O_RDWR));
    char *shared = MUST(mmap(NULL, 2 * PAGE, READ_WRITE, MAP_SHARED, fd, 0));
    char *own = MUST(mmap(NULL, PAGE, READ_WRITE, MAP_PRIVATE, fd, 0));
    shared[0] = 'X';
    MUST(pwrite(fd, "Y", 1, 1));
    own[2] = 'Z';
    MUST(msync(shared, PAGE, MS_SYNC));
    EXPECT_TEXT(own, "XYZ");
    EXPECT_TEXT(shared, "XYc");
    EXPECT_TEXT(read_file("file"), "XYc");
    expect_store_to_raise(shared + PAGE, SIGBUS);
    EXPECT_ERROR(pread(fd, shared + PAGE, 1, 0), EFAULT);
    MUST(madvise(own, PAGE, MADV_DONTNEED));
    EXPECT_TEXT(own, "XYc");
}

static void a_mapping_has_no_more_rights_than_its_file(void)
{
    write_file("file", "abc");
    int reader = MUST(open("file", O_RDONLY));
    int writer = MUST(open("file", O_WRONLY));
    EXPECT_ERROR(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, reader, 0), EACCES);
    EXPECT_ERROR(mmap(NULL, PAGE, PROT_WRITE, MAP_PRIVATE, writer, 0), EACCES);
    char *shared = MUST(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, reader, 0));
    EXPECT_ERROR(mprotect(shared, PAGE, READ_WRITE), EACCES);
    EXPECT_ERROR(madvise(shared, PAGE, MADV_REMOVE), EACCES);
    EXPECT_ERROR(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, MUST(open(".", O_RDONLY)), 0), ENODEV);
}

static void mremap_resizes_and_moves(void)
{
    char *pages = map_pages(4);
    pages[0] = 'a';
    EXPECT_ERROR(mremap(pages, PAGE, 2 * PAGE, 0), ENOMEM);
    EXPECT_EQUAL(mremap(pages, 3 * PAGE, PAGE, 0), pages);
    EXPECT_EQUAL(mremap(pages, PAGE, 3 * PAGE, 0), pages);
    char *moved = MUST(mremap(pages, 3 * PAGE, 100 * PAGE, MREMAP_MAYMOVE));
    EXPECT(moved != pages && moved[0] == 'a' && moved[99 * PAGE] == 0);
    EXPECT_ERROR(mremap(pages, PAGE, PAGE, 0), EFAULT);
    EXPECT_EQUAL(mremap(moved, 2 * PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, pages), pages);
    char *taken = MUST(mremap(pages, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL));
    EXPECT(taken[0] == 'a' && pages[0] == 0);

    char *shared = MUST(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    char *alias = MUST(mremap(shared, 0, PAGE, MREMAP_MAYMOVE));
    *shared = 's';
    EXPECT_EQUAL(*alias, 's');
}

static void a_move_can_drop_other_mappings_from_its_end(void)
{
    char *pages = map_pages(4);
    pages[0] = 'a';
    MUST(mprotect(pages + PAGE, PAGE, PROT_NONE));
    char *target = pages + 3 * PAGE;
    EXPECT_EQUAL(mremap(pages, 3 * PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, target), target);
    EXPECT_EQUAL(*target, 'a');
    for (char *page = pages; page < target; page += PAGE)
        EXPECT_ERROR(msync(page, PAGE, MS_ASYNC), ENOMEM);
}

static void the_break_grows_and_shrinks(void)
{
    char *start = (char *)((syscall(SYS_brk, 0) + PAGE - 1) & -PAGE);
    EXPECT_EQUAL(syscall(SYS_brk, start + 2 * PAGE), start + 2 * PAGE);
    start[PAGE] = 1;
    EXPECT_EQUAL(syscall(SYS_brk, start + 1), start + 1);
    EXPECT_EQUAL(syscall(SYS_brk, -PAGE), start + 1);
    EXPECT_EQUAL(syscall(SYS_brk, start + 2 * PAGE), start + 2 * PAGE);
    EXPECT_EQUAL(start[PAGE], 0);
}

static void terabytes_can_be_reserved(void)
{
    long size = 8L << 40;
    char *start = MUST(mmap(NULL, size, PROT_NONE, ANONYMOUS | MAP_NORESERVE, -1, 0));
    MUST(mprotect(start + size / 2, PAGE, READ_WRITE));
    start[size / 2] = 1;
    expect_store_to_raise(start, SIGSEGV);
    MUST(munmap(start, size));
}

static void generated_code_runs(void)
{
    union {
        void *bytes;
        int (*function)(void);
    } code = {map_pages(1)};
    memcpy(code.bytes, "\xb8\x27\x00\x00\x00\x0f\x05\xc3", 8); /* return getpid() */
    MUST(mprotect(code.bytes, PAGE, PROT_READ | PROT_EXEC));
    for (int round = 0; round < 200; round++)
        EXPECT_EQUAL(code.function(), getpid());
    EXPECT_EQUAL(*(unsigned char *)code.bytes, 0xb8);
}

static void touch_stack(long bytes)
{
    volatile char *space = alloca(bytes);
    for (long offset = bytes - 1; offset >= 0; offset -= PAGE)
        space[offset] = 1;
}

static void the_stack_grows_to_its_limit(void)
{
    MUST(setrlimit(RLIMIT_STACK, &(struct rlimit){24 << 20, 24 << 20}));
    touch_stack(20 << 20);
    pid_t child = MUST(fork());
    if (child == 0) {
        touch_stack(28 << 20);
        _exit(0);
    }
    EXPECT_KILLED(child, SIGSEGV);
}

static void limits_bound_mappings_and_locks(void)
{
    char *pages = map_pages(32);
    MUST(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){16 * PAGE, 16 * PAGE}));
    MUST(setrlimit(RLIMIT_AS, &(struct rlimit){1L << 30, 1L << 30}));
    become_nobody();
    EXPECT_ERROR(mmap(NULL, 1L << 30, PROT_NONE, ANONYMOUS, -1, 0), ENOMEM);
    EXPECT_ERROR(mlock(pages, 17 * PAGE), ENOMEM);
    MUST(mlock(pages, 16 * PAGE));
    EXPECT_ERROR(mmap(NULL, PAGE, READ_WRITE, ANONYMOUS | MAP_LOCKED, -1, 0), EAGAIN);
    EXPECT_ERROR(madvise(pages, PAGE, MADV_DONTNEED), EINVAL);
    unsigned char resident = 0;
    MUST(mincore(pages, PAGE, &resident));
    EXPECT_EQUAL(resident & 1, 1);
    MUST(munlockall());
    MUST(madvise(pages, PAGE, MADV_DONTNEED));
}

static void a_call_reads_what_is_only_writable(void)
{
    char *pages = MUST(mmap(NULL, 64 * PAGE, PROT_WRITE, ANONYMOUS, -1, 0));
    pages[0] = 'a';
    EXPECT_EQUAL(write(MUST(creat("file", 0600)), pages, 64 * PAGE), 64 * PAGE);
    EXPECT_TEXT(read_file("file"), "a");
}

static void a_call_stops_at_a_bad_page(void)
{
    char *pages = map_pages(2);
    MUST(mprotect(pages + PAGE, PAGE, PROT_NONE));
    memset(pages, 'a', PAGE);
    int fd = MUST(open("file", O_RDWR | O_CREAT, 0600));
    for (int round = 0; round < 50; round++) {
        EXPECT_ERROR(access(pages + PAGE - 5, F_OK), EFAULT);
        EXPECT_ERROR(write(fd, pages + PAGE, 1), EFAULT);
        EXPECT_ERROR(syscall(SYS_fstat, fd, pages + PAGE - 5), EFAULT);
        memset(pages, 'a', PAGE);
    }
}

static void *spin(void *done)
{
    while (!*(volatile int *)done)
        continue;
    return NULL;
}

static void membarrier_needs_registration(void)
{
    int done = 0;
    pthread_t thread;
    EXPECT_ERROR(syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0), EPERM);
    MUST(syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0));
    EXPECT_EQUAL(pthread_create(&thread, NULL, spin, &done), 0);
    for (int round = 0; round < 10; round++)
        MUST(syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0));
    __atomic_store_n(&done, 1, __ATOMIC_SEQ_CST);
    EXPECT_EQUAL(pthread_join(thread, NULL), 0);
}

enum { SIGNAL_STACK_PAGES = 8 };

static void *flicker(void *stack)
{
    for (;;) {
        MUST(mprotect(stack, SIGNAL_STACK_PAGES * PAGE, PROT_READ));
        MUST(mprotect(stack, SIGNAL_STACK_PAGES * PAGE, READ_WRITE));
    }
    return NULL;
}

/* Stores nothing, so it can run on a stack that has become read-only. */
__attribute__((naked)) static void only_return(int signal __attribute__((unused)))
{
    __asm__("ret");
}

static void a_signal_frame_is_whole_or_refused(void)
{
    stack_t stack = {.ss_sp = map_pages(SIGNAL_STACK_PAGES), .ss_size = SIGNAL_STACK_PAGES * PAGE};
    MUST(sigaltstack(&stack, NULL));
    MUST(sigaction(SIGSEGV, &(struct sigaction){.sa_handler = only_return}, NULL));
    MUST(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = only_return, .sa_flags = SA_ONSTACK},
                   NULL));
    pthread_t thread;
    EXPECT_EQUAL(pthread_create(&thread, NULL, flicker, stack.ss_sp), 0);
    for (volatile int round = 0; round < 1000; round++) {
        int before = round;
        MUST(syscall(SYS_tgkill, getpid(), gettid(), SIGUSR1));
        EXPECT_EQUAL(round, before);
    }
}

enum { GROWERS = 4, GROWTH_ROUNDS = 100 };

#define GROWING_TOP ((char *)0x70000000)

static void *touch_below_the_stack(void *barrier)
{
    for (int round = 0; round < GROWTH_ROUNDS; round++) {
        pthread_barrier_wait(barrier);
        *(volatile char *)(GROWING_TOP - PAGE) = 1;
        if (pthread_barrier_wait(barrier) != 0) /* in one thread */
            MUST(munmap(GROWING_TOP - 256 * PAGE, 256 * PAGE));
    }
    return NULL;
}

static void threads_grow_a_stack_together(void)
{
    MUST(mmap(GROWING_TOP, PAGE, READ_WRITE, ANONYMOUS | MAP_GROWSDOWN | MAP_FIXED_NOREPLACE, -1,
              0));
    pthread_barrier_t barrier;
    pthread_t threads[GROWERS];
    EXPECT_EQUAL(pthread_barrier_init(&barrier, NULL, GROWERS), 0);
    for (int index = 0; index < GROWERS; index++)
        EXPECT_EQUAL(pthread_create(&threads[index], NULL, touch_below_the_stack, &barrier), 0);
    for (int index = 0; index < GROWERS; index++)
        EXPECT_EQUAL(pthread_join(threads[index], NULL), 0);
}

static void a_files_pages_can_be_rearranged(void)
{
    int fd = MUST(open("file", O_RDWR | O_CREAT, 0600));
    MUST(ftruncate(fd, 3 * PAGE));
    char *pages = MUST(mmap(NULL, 3 * PAGE, READ_WRITE, MAP_SHARED, fd, 0));
    MUST(close(fd));
    pages[0] = 'a';
    pages[2 * PAGE] = 'c';
    MUST(remap_file_pages(pages, PAGE, 0, 2, 0));
    MUST(remap_file_pages(pages + 2 * PAGE + 1, PAGE + 1, 0, 0, MAP_NONBLOCK));
    EXPECT(pages[0] == 'c' && pages[2 * PAGE] == 'a');
    MUST(remap_file_pages(pages, 3 * PAGE, 0, 0, 0));
    EXPECT(pages[0] == 'a' && pages[2 * PAGE] == 'c');

    EXPECT_ERROR(remap_file_pages(pages, PAGE, PROT_READ, 0, 0), EINVAL);
    EXPECT_ERROR(remap_file_pages(pages, PAGE - 1, 0, 0, 0), EINVAL);
    EXPECT_ERROR(remap_file_pages(pages, PAGE, 0, -1, 0), EINVAL);
    EXPECT_ERROR(remap_file_pages(pages, PAGE, 0, 1L << 52, 0), EOVERFLOW);
    EXPECT_ERROR(remap_file_pages(map_pages(1), PAGE, 0, 0, 0), EINVAL);
    MUST(mprotect(pages + 2 * PAGE, PAGE, PROT_READ));
    EXPECT_ERROR(remap_file_pages(pages + PAGE, 2 * PAGE, 0, 0, 0), EINVAL);
    MUST(munmap(pages + PAGE, PAGE));
    EXPECT_ERROR(remap_file_pages(pages, 2 * PAGE, 0, 0, 0), EINVAL);
}

TEST_MAIN(CASE(mmap_checks_its_arguments), CASE(a_fixed_mapping_replaces_part_of_another),
          CASE(fork_shares_only_shared_memory), CASE(files_map_shared_and_private),
          CASE(a_mapping_has_no_more_rights_than_its_file), CASE(mremap_resizes_and_moves),
          CASE(the_break_grows_and_shrinks), CASE(terabytes_can_be_reserved),
          CASE(generated_code_runs), CASE(the_stack_grows_to_its_limit),
          CASE(limits_bound_mappings_and_locks), CASE(a_call_reads_what_is_only_writable),
          CASE(a_call_stops_at_a_bad_page), CASE(membarrier_needs_registration),
          CASE(a_signal_frame_is_whole_or_refused), CASE(threads_grow_a_stack_together),
          CASE(a_files_pages_can_be_rearranged), CASE(a_move_can_drop_other_mappings_from_its_end))
