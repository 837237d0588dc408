/* Stand-ins for the Gofers. They keep everything in memory, and lie when a script says so. */
#pragma once

#include "platform/base/codec.h"

struct machine;

enum { PEER_FILE_BYTES = 20000 };

/* What a script has beside the kernel. Only `connect` is required. */
struct surroundings {
    int (*connect)(struct machine *machine);
    void (*tell)(struct bytes message, bool with_descriptor); /* says something unasked */
    void (*disconnect)(void);                                 /* after the halt, in any case */
};

extern const struct surroundings file_peer; /* serves /root, /volume and what is under /overlay */
extern const struct surroundings network_peer; /* has a link with 10.0.0.2 and fd00::2 */

/* The file peer alone: it gives the other ends of its channels, or false if it has too many. */
bool file_peer_start(int *channels, size_t count);

/* Overwrites part of a reply, after `spared` honest ones. No bytes cut it short there instead. */
void peer_plan_lie(uint64_t spared, uint64_t offset, struct bytes replacement);

/* Applies that to the reply which begins at `start`. */
void peer_distort(struct writer *replies, size_t start);

/* Closes the descriptors. A message for which there is no room is lost. */
void peer_send(int socket, struct bytes message, const int *descriptors, size_t count);

/* One end of a stream that never blocks, with a line waiting to be read. */
int peer_make_stream(int *other_end);

/* A file in memory of PEER_FILE_BYTES, which cannot grow. */
int peer_make_file(struct bytes content);
