/*
 * A line of a script: words between spaces, of which those that make no sense are skipped.
 *
 *   [TID:] NAME ARGUMENT... [&N]
 *
 * NAME is a syscall or one of `enum directive`. The next line follows once every task is blocked,
 * or with &N after N switches, which makes calls race. An argument is one of:
 *
 *   12 -1 0x1f 0644   a number                  $N   the last large result, plus N
 *   "text             a string; \20 is a space  @N   byte N of a buffer that all calls share
 *   { FIELD... }      a structure               *N   the word that is there
 *                                               %N   the stack pointer, plus N
 *
 * A field is an argument in 8 bytes, a number in 4, 2 or 1 (i12, h12, b12), N zeros (zN) or 'text.
 */
#pragma once

#include "platform/base/codec.h"
#include "tests/fuzz/sentry/machine.h"

/* A line's strings and structures go in one of a few areas, above the buffer. */
enum { LINE_AREA_BYTES = 2048, LINE_AREAS = 8, LINE_ARGUMENTS = 6 };
enum { GUEST_BUFFER_BYTES = GUEST_DATA_BYTES - LINE_AREAS * LINE_AREA_BYTES };

enum directive {
    DIRECTIVE_WAIT = 1000, /* wait NANOSECONDS */
    DIRECTIVE_SHUFFLE,     /* shuffle SEED: see simulation_shuffle */
    DIRECTIVE_STARVE,      /* starve SPARED MORE: fails one allocation, and MORE after it */
    DIRECTIVE_REFUSE,      /* refuse SPARED MORE: likewise with host calls */
    DIRECTIVE_LIE,         /* lie SPARED OFFSET BYTES LENGTH: see peer_plan_lie */
    DIRECTIVE_TELL,        /* tell BYTES LENGTH WITH_DESCRIPTOR */
    DIRECTIVE_TRACE,       /* trace: as --strace */
    DIRECTIVE_CHECKPOINT,  /* checkpoint: saves the machine, which goes on */
    DIRECTIVE_RESTORE,     /* restore: saves it, and goes on in a new one that loads the image */
    DIRECTIVE_FAULT,       /* fault SIGNAL CODE ADDRESS TRAP: the task faults */
    DIRECTIVE_FOREIGN,     /* foreign NUMBER: it makes a 32-bit call */
    DIRECTIVE_LOST,        /* lost: the host kills it */
};

struct verb {
    const char *name;
    int number;
};

extern const struct verb verbs[];
extern const size_t verb_count;

/* Takes the part of `*rest` before the first `separator` off it. */
struct bytes take_until(struct bytes *rest, uint8_t separator);

uint64_t number_in(struct bytes word);

struct line {
    int tid;                 /* 1 unless it says */
    const struct verb *verb; /* NULL if it has none */
    uint64_t switches;       /* zero without & */
    struct bytes arguments;
};

struct line line_parse(struct bytes text);

/* What arguments are made from and into. */
struct scene {
    struct context *context; /* NULL for a directive that no task carries out */
    uint64_t last_result;
    uint64_t area_address;
    struct writer area;
};

/* May block. */
void line_evaluate(const struct line *line, struct scene *scene,
                   uint64_t arguments[LINE_ARGUMENTS]);
