/* Resident memory follows the pages that were touched, not those that were mapped. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "syscall-compat/harness.h"

#define PAGE 4096L
#define MIB (1024L * 1024)

/* In MiB. Linux batches its counts for each processor. */
enum { MAPPED = 256, TOUCHED = 32, SLACK = 8 };

enum { MINOR_FAULTS_FIELD = 10, RESIDENT_FIELD = 24 };

#define EXPECT_ABOUT(bytes, mebibytes) EXPECT(labs((bytes) / MIB - (mebibytes)) < SLACK)

static char *map(int sharing)
{
    char *pages =
        MUST(mmap(NULL, MAPPED * MIB, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0));
    (void)madvise(pages, MAPPED * MIB, MADV_NOHUGEPAGE); /* not every kernel has huge pages */
    return pages;
}

static char *touch(char *pages)
{
    for (long offset = 0; offset < TOUCHED * MIB; offset += PAGE)
        pages[offset] = 1;
    return pages;
}

static long size_in(const char *path, const char *label)
{
    const char *line = strstr(read_file(path), label);
    EXPECT(line);
    return strtol(&line[strlen(label)], NULL, 10) * 1024;
}

/* Counted from one. */
static long field_in(const char *path, int number)
{
    const char *place = read_file(path);
    while (--number) {
        place = strchr(&place[1], ' ');
        EXPECT(place);
    }
    return strtol(place, NULL, 10);
}

static void proc_counts_touched_pages(void)
{
    char *pages = map(MAP_PRIVATE);
    EXPECT_ABOUT(size_in("/proc/self/status", "VmRSS:"), 0);
    touch(pages);
    EXPECT_ABOUT(size_in("/proc/self/status", "VmRSS:"), TOUCHED);
    EXPECT_ABOUT(size_in("/proc/self/status", "RssAnon:"), TOUCHED);
    EXPECT_ABOUT(size_in("/proc/self/smaps_rollup", "Rss:"), TOUCHED);
    EXPECT_ABOUT(field_in("/proc/self/statm", 2) * PAGE, TOUCHED);
    EXPECT_ABOUT(field_in("/proc/self/stat", RESIDENT_FIELD) * PAGE, TOUCHED);
    EXPECT(field_in("/proc/self/stat", MINOR_FAULTS_FIELD) >= TOUCHED * MIB / PAGE);
    MUST(madvise(pages, MAPPED * MIB, MADV_DONTNEED));
    EXPECT_ABOUT(size_in("/proc/self/status", "VmRSS:"), 0);
    EXPECT_ABOUT(size_in("/proc/self/status", "VmHWM:"), TOUCHED);
}

static void shared_pages_are_counted_apart(void)
{
    touch(map(MAP_SHARED));
    EXPECT_ABOUT(size_in("/proc/self/status", "RssShmem:"), TOUCHED);
    EXPECT_ABOUT(size_in("/proc/self/status", "RssAnon:"), 0);
    EXPECT_ABOUT(field_in("/proc/self/statm", 3) * PAGE, TOUCHED);
}

static void another_process_has_its_own_count(void)
{
    pid_t child = MUST(fork());
    if (child == 0) {
        touch(map(MAP_PRIVATE));
        pause();
    }
    wait_until_asleep(child);
    char path[64];
    (void)snprintf(path, sizeof(path), "/proc/%d/status", child);
    EXPECT_ABOUT(size_in(path, "VmRSS:"), TOUCHED);
    EXPECT_ABOUT(size_in("/proc/self/status", "VmRSS:"), 0);
    EXPECT(size_in("/proc/meminfo", "AnonPages:") > (TOUCHED - SLACK) * MIB);
    MUST(kill(child, SIGKILL));
    EXPECT_KILLED(child, SIGKILL);
}

static void getrusage_has_the_peak_and_the_faults(void)
{
    struct rusage before, after;
    MUST(getrusage(RUSAGE_SELF, &before));
    MUST(munmap(touch(map(MAP_PRIVATE)), MAPPED * MIB));
    MUST(getrusage(RUSAGE_SELF, &after));
    EXPECT_ABOUT(after.ru_maxrss * 1024, TOUCHED);
    EXPECT_ABOUT((after.ru_minflt - before.ru_minflt) * PAGE, TOUCHED);
}

static void mincore_finds_touched_and_locked_pages(void)
{
    static unsigned char resident[MAPPED * MIB / PAGE];
    const long touched = 5000, locked = 9000;
    const int sharings[] = {MAP_PRIVATE, MAP_SHARED};
    for (size_t index = 0; index < 2; index++) {
        char *pages = map(sharings[index]);
        MUST(mprotect(pages, MAPPED * MIB, PROT_WRITE));
        pages[touched * PAGE] = 1;
        MUST(mlock(&pages[locked * PAGE], PAGE));
        MUST(mlock2(pages, PAGE, MLOCK_ONFAULT));
        MUST(mincore(pages, MAPPED * MIB, resident));
        for (long page = 0; page < MAPPED * MIB / PAGE; page++)
            EXPECT_EQUAL(resident[page] & 1, page == touched || page == locked);
    }
}

TEST_MAIN(CASE(proc_counts_touched_pages), CASE(shared_pages_are_counted_apart),
          CASE(another_process_has_its_own_count), CASE(getrusage_has_the_peak_and_the_faults),
          CASE(mincore_finds_touched_and_locked_pages))
