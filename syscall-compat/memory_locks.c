/* What locked memory counts for, and where a lock goes. */
#include <sys/mman.h>
#include <sys/resource.h>

#include "syscall-compat/harness.h"

#define PAGE 4096L

static void *map_bytes(long length)
{
    return mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void a_lock_moves_with_its_pages(void)
{
    char *pages = MUST(map_bytes(PAGE));
    MUST(mlock(pages, PAGE));
    char *taken = MUST(mremap(pages, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL));
    EXPECT_ERROR(madvise(taken, PAGE, MADV_DONTNEED), EINVAL);
    MUST(madvise(pages, PAGE, MADV_DONTNEED));
}

static void locking_everything_leaves_room_under_the_usual_limit(void)
{
    MUST(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){8 << 20, 8 << 20}));
    become_nobody();
    MUST(mlockall(MCL_CURRENT | MCL_FUTURE));
    char *pages = MUST(map_bytes(1 << 20));
    MUST(mlock(pages, PAGE));
    EXPECT_ERROR(map_bytes(7 << 20), EAGAIN);
}

TEST_MAIN(CASE(a_lock_moves_with_its_pages),
          CASE(locking_everything_leaves_room_under_the_usual_limit))
