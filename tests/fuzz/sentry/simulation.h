/*
 * A repeatable world for the Sentry, on one thread. The linker puts its clocks, timers, randomness,
 * release points and allocator in this module's hands, and every host call passes through it. Only
 * calls on descriptors and on the process's own memory go on, so nothing that a guest names does.
 */
#pragma once

#include "platform/sched/sched.h"

/* The linker's --wrap, for the names that meson.build lists. */
#define REAL(name) __real_##name
#define WRAPPER(type, name, ...)     \
    type REAL(name)(__VA_ARGS__);    \
    type __wrap_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__)

enum fault_kind { FAULT_ALLOCATION, FAULT_HOST_CALL, FAULT_KINDS };

/* Runs `body` in a fiber with a root caller. It must leave no object, timer or descriptor. */
void simulation_run(void (*body)(void *argument), void *argument);

/* Runs it in a child process, which it ends by simulation_exit. Its coverage is handed back. */
void simulation_run_apart(void (*body)(void *argument), void *argument);
_Noreturn void simulation_exit(void);

/* Until the end of the run, `serve` is called after each write of the Sentry's. It may not block.
 */
void simulation_set_peer(void (*serve)(void));

/* Until the end of the run, `answer` gives the result of every host call that is about a stub. */
void simulation_set_stubs(int64_t (*answer)(int64_t number, const uint64_t *arguments));

/* For the body: returns when every other fiber is parked, or gives false after so many switches. */
bool simulation_settle(uint64_t switches);

/* Zero is round robin. Any other seed has fibers take turns of uneven length. */
void simulation_shuffle(uint64_t seed);

void simulation_advance(int64_t duration);

/* Gives false if no timer is running. */
bool simulation_skip_to_timer(void);

/* Fails `count` of them in a row, once `spared` more have worked. */
void simulation_fail(enum fault_kind kind, uint64_t spared, uint64_t count);

/* Whether any of those failures is still to come. */
bool simulation_will_fail(enum fault_kind kind);

/* Ends the process, after showing where whatever has leaked was allocated. */
_Noreturn void simulation_report(const char *finding);
