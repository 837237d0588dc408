/*
 * The harness of the programs that must pass both on Linux and in the sandbox.
 *
 * Each case runs as root in a process and session of its own, in an empty working directory made
 * under the one that the program started in, and is killed if it hangs. Arguments select cases.
 */
#pragma once

#include <errno.h>
#include <stddef.h>
#include <string.h>
#include <sys/types.h>

struct test_case {
    const char *name;
    void (*run)(void);
};

#define CASE(function)      \
    {                       \
#function, function \
    }

int run_cases(int argc, char **argv, const struct test_case *cases, size_t count);

/* TEST_MAIN(CASE(one), CASE(another)) */
#define TEST_MAIN(...)                                                         \
    int main(int argc, char **argv)                                            \
    {                                                                          \
        static const struct test_case cases[] = {__VA_ARGS__};                 \
        return run_cases(argc, argv, cases, sizeof(cases) / sizeof(cases[0])); \
    }

_Noreturn void fail(const char *place, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#define STRING_OF(token) #token
#define PLACE_OF(line) __FILE__ ":" STRING_OF(line)
#define HERE PLACE_OF(__LINE__)

static inline long expect_success(const char *place, const char *call, long result)
{
    if (result == -1)
        fail(place, "%s failed: %s", call, strerror(errno));
    return result;
}

void expect_equal(const char *place, const char *expression, long actual, long expected);
void expect_text(const char *place, const char *actual, const char *expected);
void expect_error(const char *place, const char *call, long result, int expected);
void expect_exit(const char *place, pid_t child, int code);
void expect_killed(const char *place, pid_t child, int signal);

#define EXPECT(condition) ((condition) ? (void)0 : fail(HERE, "%s is false", #condition))
#define EXPECT_EQUAL(actual, expected) expect_equal(HERE, #actual, (long)(actual), (long)(expected))
#define EXPECT_TEXT(actual, expected) expect_text(HERE, actual, expected)

/* The call must not give -1. Yields its result. */
#define MUST(call) ({ (__typeof__(call))expect_success(HERE, #call, (long)(call)); })

/* The call must give -1 with this errno. */
#define EXPECT_ERROR(call, error) expect_error(HERE, #call, (long)(call), error)

/* These wait for the child. */
#define EXPECT_EXIT(child, code) expect_exit(HERE, child, code)
#define EXPECT_KILLED(child, signal) expect_killed(HERE, child, signal)

/* Creates or replaces a file. */
void write_file(const char *path, const char *content);

/* Up to 64 KiB of a file, terminated, in a buffer that the next call reuses. */
const char *read_file(const char *path);

/* Returns once the process or thread sleeps in a call. */
void wait_until_asleep(pid_t task);

/* Becomes user and group 65534, without capabilities. */
void become_nobody(void);
