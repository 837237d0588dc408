/* The line being typed, and its echo: the part of the line discipline that edits. */
#pragma once

#include "sentry/fs/tty/discipline.h"

/* A cell holds a byte and these. */
enum {
    CELL_ENDS_LINE = 0x100,
    CELL_END_OF_FILE = CELL_ENDS_LINE, /* a zero byte that ends a line is not read */
};

static inline uint16_t *editor_cell(struct discipline *line, size_t position)
{
    return &line->cells[position % DISCIPLINE_INPUT_MAX];
}

/* Whether `byte` is the control character with this index. Zero disables one. */
static inline bool editor_is_key(const struct discipline *line, uint8_t byte, int index)
{
    return byte != 0 && line->modes.characters[index] == byte;
}

/* Echoes a key as it is shown, "^C" for example, if echo is on. */
void editor_show(struct discipline *line, uint8_t byte);

/* Stores a byte without echoing it. */
void editor_store(struct discipline *line, uint8_t byte);

/* Echoes and stores an ordinary byte. */
void editor_insert(struct discipline *line, uint8_t byte);

/* Acts on a key that is special in canonical mode. Returns false for any other. */
bool editor_handle_key(struct discipline *line, uint8_t byte);
