/* The debug log's limit on size. Its source is included, so that the count can start near it. */
#include <sys/mman.h>

#include "platform/base/log.c" /* NOLINT(bugprone-suspicious-include) */
#include "tests/unit/unit.h"

START_TEST(a_full_log_says_so_and_ends)
{
    int fd = memfd_create("log", 0);
    log_open(fd, "test");
    log_debug("first");
    ck_assert_int_eq(log_bytes, lseek(fd, 0, SEEK_CUR));
    log_bytes = LOG_BYTES_MAX - 1;
    log_debug("last");
    log_debug("dropped");
    ck_assert(!log_is_open());

    static const char *const expected[] = {"first", "last", "reached 1073741824 bytes"};
    char content[1024] = "";
    ck_assert_int_gt(pread(fd, content, sizeof(content) - 1, 0), 0);
    char *rest = content;
    for (size_t index = 0; index < ARRAY_LENGTH(expected); index++)
        ck_assert_ptr_nonnull(strstr(strsep(&rest, "\n") ?: "", expected[index]));
    ck_assert_pstr_eq(rest, "");
}
END_TEST

UNIT_MAIN("debug_log", a_full_log_says_so_and_ends)
