/* FIBER_TEST(name) { ... } is a test whose body runs under run_in_fiber. */
#pragma once

#include "tests/unit/unit.h"

#define FIBER_TEST(name)           \
    static void name##_body(void); \
    START_TEST(name)               \
    {                              \
        run_in_fiber(name##_body); \
    }                              \
    END_TEST                       \
    static void name##_body(void)
