/* The capabilities that exec computes from a file's attribute. */
#include "sentry/kernel/privileges.h"

#include <errno.h>

#include "tests/unit/fiber_test.h"

enum { USER = 1000 };

#define RAW CAPABILITY_BIT(CAP_NET_RAW)
#define HIGH CAPABILITY_BIT(CAP_BPF)

static const struct vfs_cap_data grant = {VFS_CAP_REVISION_2 | VFS_CAP_FLAGS_EFFECTIVE,
                                          {{RAW, 0}, {HIGH >> 32, 0}}};

static const struct credentials plain_user = {
    .user = {USER, USER, USER, USER},
    .group = {USER, USER, USER, USER},
    .capabilities.bounding = CAPABILITY_ALL,
};

static uint64_t effective_after(struct exec_privileges exec, bool expect_secure)
{
    OWNED(credentials) next = NULL;
    bool secure = false;
    ck_assert_int_eq(privileges_for_exec(&plain_user, &exec, &next, &secure), 0);
    ck_assert_int_eq(secure, expect_secure);
    return next->capabilities.effective;
}

FIBER_TEST(a_file_grants_its_capabilities)
{
    struct exec_privileges exec = {.mode = 0755, .file_capabilities = BYTES_OF(grant)};
    ck_assert_uint_eq(effective_after(exec, true), RAW | HIGH);
    exec.mode = 04755; /* being root's as well adds nothing */
    ck_assert_uint_eq(effective_after(exec, true), RAW | HIGH);
}

FIBER_TEST(nothing_is_gained_where_that_is_unsafe)
{
    struct bytes attribute = BYTES_OF(grant);
    const struct exec_privileges cases[] = {
        {.file_capabilities = attribute, .watched = true},
        {.file_capabilities = attribute, .no_new_privileges = true},
        {.mode = 04755, .watched = true},
    };
    for (size_t index = 0; index < ARRAY_LENGTH(cases); index++)
        ck_assert_uint_eq(effective_after(cases[index], true), 0);
    struct exec_privileges exec = {.mode = 04755, .file_capabilities = attribute, .nosuid = true};
    ck_assert_uint_eq(effective_after(exec, false), 0);
}

FIBER_TEST(a_grant_for_another_root_is_ignored)
{
    struct vfs_ns_cap_data foreign = {
        VFS_CAP_REVISION_3 | VFS_CAP_FLAGS_EFFECTIVE, {{RAW, 0}}, USER};
    struct exec_privileges exec = {.file_capabilities = BYTES_OF(foreign)};
    ck_assert_uint_eq(effective_after(exec, false), 0);
}

FIBER_TEST(a_grant_that_cannot_be_met_stops_the_exec)
{
    struct credentials bounded = plain_user;
    bounded.capabilities.bounding = RAW;
    struct exec_privileges exec = {.file_capabilities = BYTES_OF(grant)};
    struct credentials *next = NULL;
    bool secure = false;
    ck_assert_int_eq(privileges_for_exec(&bounded, &exec, &next, &secure), -EPERM);
    exec.file_capabilities.length--;
    ck_assert_int_eq(privileges_for_exec(&plain_user, &exec, &next, &secure), -EINVAL);
}

UNIT_MAIN("privileges", a_file_grants_its_capabilities, nothing_is_gained_where_that_is_unsafe,
          a_grant_for_another_root_is_ignored, a_grant_that_cannot_be_met_stops_the_exec)
