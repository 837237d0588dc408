/* A host call that a stub is told to make. Freestanding code can include this too. */
#pragma once

#include <stdint.h>

struct host_call {
    uint64_t number;
    uint64_t arguments[6];
};
