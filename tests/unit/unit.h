/* What the unit tests share. Check runs each test in a process of its own. */
#pragma once

#include <check.h>
#include <stdbool.h>
#include <stddef.h>

int run_tests(const char *name, const TTest *const *tests, size_t count);

/* UNIT_MAIN("tree", first_test, second_test) */
#define UNIT_MAIN(name, ...)                                             \
    int main(void)                                                       \
    {                                                                    \
        const TTest *tests[] = {__VA_ARGS__};                            \
        return run_tests(name, tests, sizeof(tests) / sizeof(tests[0])); \
    }

/*
 * Runs `body` in a fiber on this one thread, for a root caller without guest memory. Fails the test
 * if anything that it allocated is still live when it returns.
 */
void run_in_fiber(void (*body)(void));

/* A second root caller, which starts when the first one blocks. */
struct rival {
    void (*body)(void *argument);
    void *argument;
    bool is_done;
};

void rival_start(struct rival *rival);
void rival_join(const struct rival *rival);
