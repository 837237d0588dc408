/* Command-line options, in every form that runc takes: -f v, --flag v, --flag=v and -flag. */
#pragma once

#include "platform/base/macros.h"

enum { REPEATS_MAX = 1024 };

struct repeated_option {
    const char *values[REPEATS_MAX];
    size_t count;
};

/* Exactly one of the three targets is set. A table ends with a zeroed entry. */
struct option {
    const char *name;
    char letter;
    const char *placeholder; /* for the value, in help */
    const char *help;
    bool *flag;
    const char **value;
    struct repeated_option *repeated;
    const char *implied; /* its value, unless one of the placeholder's A|B|C follows */
};

struct syntax {
    const char *name;
    const char *operands;
    const char *summary;
    size_t least_operands;
    size_t most_operands;
    bool options_end_at_operand; /* what follows the first operand belongs to someone else */
};

/*
 * Sets the options' targets, and leaves only the operands in `arguments`, which ends with NULL.
 * Gives their count. For --help it prints the help and ends the process.
 */
int options_parse(const struct syntax *syntax, const struct option *options, char **arguments);

void options_print(const struct option *options);

/* Whether `word`, which may be NULL, is one of A|B|C. */
bool options_is_among(const char *word, const char *choices);

/* A decimal number, of which `what` is the name in a message. */
int parse_number(const char *text, const char *what, uint32_t most, uint32_t *number);

/* Gives 1 for "json" and 0 for `plain`, the other format's name. */
int parse_format(const char *text, const char *plain);
