/* Cryptographic randomness from the host. */
#pragma once

#include "platform/base/bytes.h"

void random_fill(struct span span);
uint64_t random_u64(void);
