/*
 * What the fuzzers share. Each runs in namespaces of its own, where the only network is a loopback
 * and only its scratch folder can be written. Its working directory is a small tmpfs in there.
 * A finding is a crash, a failed CHECK, a leak or a hang.
 */
#pragma once

#include "platform/base/codec.h"

/* Every fuzzer defines these two. The first runs once. */
void fuzz_set_up(void);
void fuzz_one(struct bytes input);

/* Makes a file with this content, in place of any other. */
void fuzz_write_file(const char *path, struct bytes content);

/* The next piece of an input that is a row of them, each after its length in 16 bits. */
struct bytes fuzz_read_piece(struct reader *input);

/* The same for a row of lines. The newline is dropped. */
struct bytes fuzz_read_line(struct reader *input);
