/*
 * The line discipline: what lies between a keyboard and screen (the master's side) and a program
 * (the slave's). It only moves and edits bytes. Nothing here blocks, wakes or signals; it notes in
 * `news` what its owner should act on.
 */
#pragma once

#include "abi/linux/termios.h"
#include "sentry/core/image.h"
#include "sentry/fs/tty/ring.h"

/* The most input that can wait to be read, so also the longest line with its end. */
enum { DISCIPLINE_INPUT_MAX = 4096 };

/* What has happened since the owner last cleared this. */
struct discipline_news {
    bool input, output;           /* there is more to read, for the slave and for the master */
    bool input_room, output_room; /* there is more room, for the master and for the slave */
    bool status;                  /* `status` changed */
    uint32_t signals;             /* bit n: signal n was typed */
};

struct discipline {
    struct linux_termios modes; /* change with discipline_set_modes */
    struct discipline_news news;
    uint8_t status; /* TIOCPKT_ bits that the master has not read */

    /* Input: typed, then edited in `cells`, where all from `read` to `finished` can be read. */
    struct ring typed;
    uint16_t cells[DISCIPLINE_INPUT_MAX];
    size_t read, finished, edited;
    bool next_is_literal;
    bool printing_erasure; /* between ECHOPRT's slashes */

    struct ring output;
    unsigned column;
    unsigned line_column; /* where the line being edited began */
    bool stopped;
    bool suspended;    /* stopped by tcflow, which no key undoes */
    size_t stopped_at; /* what is echoed after this position waits for the restart */
};

/* Sets the modes of a new pseudoterminal. */
void discipline_init(struct discipline *line);
void discipline_set_modes(struct discipline *line, const struct linux_termios *modes);

static inline bool discipline_is_canonical(const struct discipline *line)
{
    return (line->modes.local & (ICANON | EXTPROC)) == ICANON;
}

/* Input. These give how many bytes they moved. */
size_t discipline_type(struct discipline *line, struct bytes keys);
size_t discipline_read(struct discipline *line, struct span to);

/* Whether a read would give anything, if only an end of file; and the count for FIONREAD. */
bool discipline_has_input(const struct discipline *line);
size_t discipline_input_length(const struct discipline *line);

/* The slave discards all input; the master only what has not been processed. */
void discipline_flush_input(struct discipline *line);
void discipline_flush_typed(struct discipline *line);

/* Output. These give how many bytes they moved. */
size_t discipline_write(struct discipline *line, struct bytes text);
size_t discipline_display(struct discipline *line, struct span to);

bool discipline_can_write(const struct discipline *line);
size_t discipline_output_length(const struct discipline *line);

/* Processes one byte as output even while stopped. It is lost if there is no room. */
void discipline_echo(struct discipline *line, uint8_t byte);

/* The master discards all output; the slave only what cannot be on the screen yet. */
void discipline_flush_display(struct discipline *line);
void discipline_flush_output(struct discipline *line);

void discipline_stop(struct discipline *line);
void discipline_start(struct discipline *line);

/* Changes what the master will be told in packet mode. */
void discipline_report(struct discipline *line, uint8_t set, uint8_t clear);

/* May block, so nothing else may be using `line`. It loads a zeroed one. */
void discipline_visit(struct image *image, struct discipline *line);

static inline bool is_control_character(uint8_t byte)
{
    return byte < ' ' || byte == 0x7f;
}

static inline bool discipline_continues_character(const struct discipline *line, uint8_t byte)
{
    return (line->modes.input & IUTF8) && (byte & 0xc0) == 0x80;
}

enum { TAB_COLUMNS = 8 };
