#include "tests/unit/unit.h"

#include <stdlib.h>

#include "sentry/core/credentials.h"
#include "sentry/core/wait.h"

enum { TEST_TIMEOUT_SECONDS = 60 };

int run_tests(const char *name, const TTest *const *tests, size_t count)
{
    TCase *group = tcase_create(name);
    tcase_set_timeout(group, TEST_TIMEOUT_SECONDS);
    for (size_t index = 0; index < count; index++)
        tcase_add_test(group, tests[index]);
    Suite *suite = suite_create(name);
    suite_add_tcase(suite, group);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failures = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

struct fiber_test {
    void (*body)(void);
};

static void run_body(void *argument)
{
    struct fiber_test *test = argument;
    struct caller caller = {.credentials = credentials_create()};
    caller_enter(&caller);
    test->body();
    credentials_put(caller.credentials);
    sched_stop();
}

void run_in_fiber(void (*body)(void))
{
    ck_assert_int_eq(sched_init(), 0);
    size_t live_before = heap_live_count();
    struct fiber_test test = {body};
    ck_assert_ptr_nonnull(fiber_spawn(run_body, &test));
    sched_run();
    ck_assert_uint_eq(heap_live_count(), live_before);
}

static void run_rival(void *argument)
{
    struct rival *rival = argument;
    OWNED(credentials) credentials = credentials_create();
    struct caller caller = {.credentials = credentials};
    caller_enter(&caller);
    rival->body(rival->argument);
    rival->is_done = true;
}

void rival_start(struct rival *rival)
{
    ck_assert_ptr_nonnull(fiber_spawn(run_rival, rival));
}

void rival_join(const struct rival *rival)
{
    while (!rival->is_done)
        wait_sleep(clock_deadline_after(MILLISECOND));
}
