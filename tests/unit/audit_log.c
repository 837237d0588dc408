/* The audit log's limit on size. */
#include "runsc-shim/policy/audit_log.h"

#include <sys/mman.h>
#include <unistd.h>

#include "tests/unit/unit.h"

START_TEST(a_full_log_says_so_and_then_only_counts)
{
    struct audit_log log = {
        .fd = memfd_create("log", 0), .container = "box", .bytes = AUDIT_LOG_BYTES_MAX - 1};
    for (int count = 0; count < 4; count++) {
        audit_log_write(&log, &(struct audit_record){.event = AUDIT_LOOKUP});
        audit_log_flush(&log);
    }
    audit_log_end(&log);

    static const char *const expected[] = {"\"lookup\"", "\"full\"", "\"dropped\",\"count\":3}"};
    char content[1024] = "";
    ck_assert_int_gt(pread(log.fd, content, sizeof(content) - 1, 0), 0);
    char *rest = content;
    for (size_t index = 0; index < ARRAY_LENGTH(expected); index++)
        ck_assert_ptr_nonnull(strstr(strsep(&rest, "\n") ?: "", expected[index]));
    ck_assert_pstr_eq(rest, "");
    close(log.fd);
}

UNIT_MAIN("audit_log", a_full_log_says_so_and_then_only_counts)
