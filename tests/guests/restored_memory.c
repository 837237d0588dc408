/*
 * A guest to be checkpointed between its steps. It runs each step that its input names, and prints
 * the name. They all pass on Linux too.
 */
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "syscall-compat/harness.h"

#define PAGE 4096L
#define PEAK (16L << 20)
#define LARGE (256L << 20)
#define TERABYTE (1L << 40)

enum {
    DATA = PROT_READ | PROT_WRITE,
    PAGES = 32,
    FROM_FILE = 1000,
    SCATTERED_RUNS = 2200,
    HOLES = 9000
};

static char *plain, *hidden, *locked, *wiped, *unforked, *file_copy, *code, *heap, *shared, *vast,
    *vast_shared, *large, *scattered, *snapshot;
static int to_child[2], from_child[2], snapshot_file;
static char maps[16384];

static char *map(long length, int flags)
{
    return MUST(mmap(NULL, length, DATA, flags | MAP_ANONYMOUS, -1, 0));
}

static long *word(char *memory, long page)
{
    return (long *)&memory[page * PAGE];
}

/* The pages are numbered from `first` on. */
static char *fill(char *memory, long pages, long first)
{
    for (long page = 0; page < pages; page++)
        *word(memory, page) = first + page;
    return memory;
}

static bool holds(char *memory, long page, long pages, long first)
{
    while (pages && *word(memory, page) == first) {
        first += first != 0;
        page++;
        pages--;
    }
    return !pages;
}

static char *filled(long first)
{
    return fill(map(PAGES * PAGE, MAP_PRIVATE), PAGES, first);
}

static void read_maps(char text[static sizeof(maps)])
{
    char copy[sizeof(maps)];
    snprintf(copy, sizeof(copy), "%s", read_file("/proc/self/maps"));
    text[0] = '\0';
    for (char *line = strtok(copy, "\n"); line; line = strtok(NULL, "\n")) {
        if (!strstr(line, "trampolines"))
            strncat(text, line, sizeof(maps) - 1 - strlen(text));
    }
}

static void map_file(void)
{
    int fd = MUST(open("mapped", O_RDWR | O_CREAT, 0600));
    char *contents = filled(FROM_FILE);
    MUST(write(fd, contents, PAGES * PAGE));
    MUST(munmap(contents, PAGES * PAGE));
    file_copy = MUST(mmap(NULL, PAGES / 2 * PAGE, DATA, MAP_PRIVATE, fd, 0));
    fill(&file_copy[8 * PAGE], 8, 0);
    close(fd);
}

/* Its first page is a copy that equals the file, and its second is past the file's end. */
static void take_snapshot(void)
{
    snapshot_file = MUST(memfd_create("snapshot", 0));
    MUST(write(snapshot_file, "old", 3));
    snapshot = MUST(mmap(NULL, 2 * PAGE, DATA, MAP_PRIVATE, snapshot_file, 0));
    snapshot[0] = 'o';
}

/* The child counts in shared memory each time that it is asked. */
static void start_child(void)
{
    MUST(pipe(to_child));
    MUST(pipe(from_child));
    if (MUST(fork()))
        return;
    close(to_child[1]);
    char byte = 0;
    for (*word(shared, 1) = *word(vast_shared, 99999) = 1;
         write(from_child[1], &byte, 1) == 1 && read(to_child[0], &byte, 1) == 1;)
        *word(shared, 1) = ++*word(vast_shared, 99999);
    _exit(0);
}

static void prepare(void)
{
    shared = map(4 * PAGE, MAP_SHARED);
    vast_shared = map(TERABYTE, MAP_SHARED | MAP_NORESERVE);
    start_child();
    MUST(read(from_child[0], &(char){0}, 1));
    plain = filled(100);
    MUST(mprotect(hidden = filled(200), PAGES * PAGE, PROT_NONE));
    MUST(mlock(locked = filled(300), PAGE));
    MUST(madvise(wiped = filled(400), PAGES * PAGE, MADV_WIPEONFORK));
    MUST(madvise(unforked = filled(500), PAGES * PAGE, MADV_DONTFORK));
    code = filled(1);
    *word(code, 0) = 0xc30000002ab8; /* mov $42, %eax; ret */
    map_file();
    take_snapshot();
    sbrk(PAGE - (long)sbrk(0) % PAGE);
    heap = fill(sbrk(PAGES * PAGE), PAGES, 600);
    vast = map(TERABYTE, MAP_PRIVATE | MAP_NORESERVE);
    fill(&vast[TERABYTE / 2], PAGES, 700);
    MUST(munmap(fill(map(PEAK, MAP_PRIVATE), PEAK / PAGE, 1), PEAK));
    read_maps(maps);
    for (int call = 0; call < 1000; call++) /* so that the site is patched */
        getppid();
}

static void check(void)
{
    char maps_now[sizeof(maps)];
    read_maps(maps_now);
    EXPECT_TEXT(maps_now, maps);
    EXPECT(holds(plain, 0, PAGES, 100) && holds(locked, 0, PAGES, 300));
    EXPECT(holds(wiped, 0, PAGES, 400) && holds(unforked, 0, PAGES, 500));
    EXPECT(holds(heap, 0, PAGES, 600) && holds(vast, TERABYTE / 2 / PAGE, PAGES, 700));
    EXPECT(holds(file_copy, 0, 8, FROM_FILE) && holds(file_copy, 8, 1, 0));
    EXPECT(holds(file_copy, 9, 7, 1));
    EXPECT_ERROR(write(to_child[1], hidden, 1), EFAULT);
    EXPECT_ERROR(madvise(locked, PAGE, MADV_DONTNEED), EINVAL);
    long count = *word(shared, 1);
    EXPECT(count > 0 && *word(vast_shared, 99999) == count);
    MUST(write(to_child[1], "", 1));
    MUST(read(from_child[0], &(char){0}, 1));
    EXPECT(*word(shared, 1) == count + 1 && *word(vast_shared, 99999) == count + 1);
    EXPECT_EQUAL(getppid(), syscall(SYS_getppid));
    MUST(clock_gettime(CLOCK_MONOTONIC, &(struct timespec){0}));
}

static void discard(void)
{
    MUST(madvise(&plain[2 * PAGE], 2 * PAGE, MADV_DONTNEED));
    EXPECT(holds(plain, 0, 2, 100) && holds(plain, 2, 2, 0) && holds(plain, 4, 1, 104));
    MUST(madvise(&plain[6 * PAGE], PAGE, MADV_FREE));
    EXPECT(holds(plain, 6, 1, 0) || holds(plain, 6, 1, 106));
    *word(plain, 6) = 106;
    EXPECT_ERROR(madvise(&plain[8 * PAGE], PAGE, MADV_REMOVE), EINVAL);
    MUST(madvise(&file_copy[10 * PAGE], PAGE, MADV_DONTNEED));
    EXPECT(holds(file_copy, 10, 1, FROM_FILE + 10) && holds(file_copy, 11, 1, 3));
    MUST(madvise(unforked, PAGE, MADV_DONTNEED));
}

static void resize(void)
{
    char *place = map(3 * PAGES * PAGE, MAP_PRIVATE);
    plain =
        MUST(mremap(plain, PAGES * PAGE, 2 * PAGES * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, place));
    EXPECT(holds(plain, 2, 2, 0) && holds(plain, 4, PAGES - 4, 104) &&
           holds(plain, PAGES, PAGES, 0));
    MUST(mremap(plain, 2 * PAGES * PAGE, 8 * PAGE, 0));
    MUST(mremap(plain, 8 * PAGE, PAGES * PAGE, 0));
    EXPECT(holds(plain, 4, 4, 104) && holds(plain, 8, PAGES - 8, 0));
    char *moved =
        MUST(mremap(plain, PAGES * PAGE, PAGES * PAGE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL));
    EXPECT(holds(plain, 0, PAGES, 0) && holds(moved, 4, 4, 104));
    MUST(madvise(&moved[4 * PAGE], PAGE, MADV_DONTNEED));
    EXPECT(holds(moved, 4, 1, 0));
    file_copy = MUST(mremap(file_copy, PAGES / 2 * PAGE, PAGES * PAGE, MREMAP_MAYMOVE));
    EXPECT(holds(file_copy, 11, 5, 3) && holds(file_copy, 16, 16, FROM_FILE + 16));
    sbrk(-8 * PAGE);
    sbrk(8 * PAGE);
    EXPECT(holds(heap, 0, PAGES - 8, 600) && holds(heap, PAGES - 8, 8, 0));
}

static long recurse(long depth)
{
    volatile char frame[PAGE] = {1};
    return depth ? recurse(depth - 1) + frame[0] : 0;
}

static void change(void)
{
    struct rusage usage;
    MUST(getrusage(RUSAGE_SELF, &usage));
    EXPECT(usage.ru_maxrss * 1024 > PEAK / 2);
    discard();
    resize();
    MUST(pwrite(snapshot_file, "new", 3, 0));
    EXPECT_TEXT(snapshot, "old");
    MUST(mprotect(hidden, PAGES * PAGE, PROT_READ));
    MUST(madvise(hidden, 4 * PAGE, MADV_WIPEONFORK));
    pid_t child = MUST(fork());
    if (child == 0) {
        EXPECT(holds(wiped, 0, PAGES, 0) && holds(hidden, 0, 4, 0) && holds(hidden, 4, 4, 204));
        EXPECT_ERROR(write(to_child[1], unforked, 1), EFAULT);
        EXPECT_ERROR(write(to_child[1], &unforked[PAGE], 1), EFAULT);
        MUST(madvise(heap, PAGE, MADV_DONTNEED));
        _exit(!holds(heap, 0, 1, 0));
    }
    EXPECT_EXIT(child, 0);
    EXPECT(holds(wiped, 0, PAGES, 400) && holds(hidden, 0, PAGES, 200));
    MUST(mprotect(code, PAGE, PROT_READ | PROT_EXEC));
    EXPECT_EQUAL(((int (*)(void))(uintptr_t)code)(), 42);
    EXPECT_EQUAL(recurse(1000), 1000);
}

static void allocate(void)
{
    large = fill(map(LARGE, MAP_PRIVATE), LARGE / PAGE, 1);
}

static void draw(void)
{
    EXPECT(holds(large, 0, LARGE / PAGE, 1));
    uint64_t drawn[2];
    MUST(getrandom(drawn, sizeof(drawn[0]), 0));
    MUST(read(MUST(open("/dev/urandom", O_RDONLY)), &drawn[1], sizeof(drawn[1])));
    printf("%lx %lx %s", drawn[0], drawn[1], read_file("/proc/sys/kernel/random/boot_id"));
}

/* More runs than are mapped, and then more holes than are cut. */
static void scatter(void)
{
    large = fill(map(HOLES * 2L * PAGE, MAP_PRIVATE), HOLES * 2L, 1);
    scattered = map(SCATTERED_RUNS * 32L * PAGE, MAP_PRIVATE | MAP_NORESERVE);
    for (long run = 0; run < SCATTERED_RUNS; run++)
        fill(&scattered[run * 32 * PAGE], 3, run + 1);
}

static void perforate(void)
{
    for (long run = 0; run < SCATTERED_RUNS; run++)
        EXPECT(holds(scattered, run * 32, 3, run + 1));
    for (long page = 0; page < HOLES * 2L; page += 2)
        MUST(madvise(&large[page * PAGE], PAGE, MADV_DONTNEED));
    for (long page = 0; page < HOLES * 2L; page++)
        EXPECT_EQUAL(*word(large, page), page % 2 ? page + 1 : 0);
}

static void find_marked_vdso(void)
{
    EXPECT_EQUAL(((const char *)getauxval(AT_SYSINFO_EHDR))[EI_NIDENT - 1], 'x');
    MUST(clock_gettime(CLOCK_MONOTONIC, &(struct timespec){0}));
}

int main(void)
{
    static const struct test_case steps[] = {
        CASE(prepare), CASE(check),   CASE(change),    CASE(allocate),
        CASE(draw),    CASE(scatter), CASE(perforate), CASE(find_marked_vdso)};
    static char input[BUFSIZ], output[BUFSIZ]; /* the heap is the steps' own */
    setvbuf(stdin, input, _IOLBF, sizeof(input));
    setvbuf(stdout, output, _IOLBF, sizeof(output));
    puts("ready");
    for (char name[32]; scanf("%31s", name) == 1; puts(name)) {
        size_t index = 0;
        while (strcmp(steps[index].name, name) != 0)
            EXPECT(++index < sizeof(steps) / sizeof(steps[0]));
        steps[index].run();
    }
    return 0;
}
