/*
 * For a guest whose scenes all pass through one checkpoint. Each is a process that sets something
 * up, calls await_checkpoint, and looks at it again. The guest says "ready" once all have called,
 * lets them go on at a line of input, and says "done" if all passed. They pass on Linux too.
 */
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>

#include "syscall-compat/tasks.h"
#include "syscall-compat/timing.h"

static int arrivals[2], gate[2];

static inline void await_checkpoint(void)
{
    char byte = 0;
    EXPECT_EQUAL(write(arrivals[1], &byte, 1), 1);
    EXPECT_EQUAL(read(gate[0], &byte, 1), 1);
}

static inline int play_scenes(const struct test_case *scenes, size_t count)
{
    MUST(pipe(arrivals));
    MUST(pipe(gate));
    pid_t players[64];
    char byte = 0;
    for (size_t index = 0; index < count; index++) {
        players[index] = spawn(scenes[index].run);
        EXPECT_EQUAL(read(arrivals[0], &byte, 1), 1);
    }
    MUST(dprintf(STDOUT_FILENO, "ready\n"));
    EXPECT_EQUAL(read(STDIN_FILENO, &byte, 1), 1);
    for (size_t index = 0; index < count; index++)
        EXPECT_EQUAL(write(gate[1], &byte, 1), 1);
    for (size_t index = 0; index < count; index++)
        expect_exit(scenes[index].name, players[index], 0);
    MUST(dprintf(STDOUT_FILENO, "done\n"));
    return 0;
}

#define SCENES_MAIN(...)                                                \
    int main(void)                                                      \
    {                                                                   \
        static const struct test_case scenes[] = {__VA_ARGS__};         \
        return play_scenes(scenes, sizeof(scenes) / sizeof(scenes[0])); \
    }
