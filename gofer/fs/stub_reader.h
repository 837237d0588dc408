/*
 * What the host knows of the stubs' memory. Landlock keeps the Gofer from inspecting any process,
 * so its parent does the reading: the Gofer names a stub by number, and gets only numbers.
 */
#pragma once

#include "platform/base/macros.h"

/* An answer is an int32 that is zero or a negative errno, and then the body of the 9P reply. */
struct stub_question {
    uint32_t type; /* NINEP_X_RESIDENCE, NINEP_X_PRESENT or NINEP_X_OWN_PAGES */
    uint32_t stub;
    uint64_t address, count; /* of pages; for the last, of bytes */
};

struct stub_reader {
    int questions; /* a SOCK_SEQPACKET link to the Gofer */
    int processes; /* at first the other end of the Sentry's stubs_link; later its procfs, or -1 */
    bool has_received;
};

/* Answers one question if one is waiting. It never waits for the Gofer. */
void stub_reader_answer(struct stub_reader *reader);
