#include "sentry/fs/tty/editor.h"

enum erasure { ERASE_CHARACTER, ERASE_WORD, ERASE_LINE };

static bool has(const struct discipline *line, uint32_t local_flags)
{
    return (line->modes.local & local_flags) == local_flags;
}

static uint8_t byte_at(struct discipline *line, size_t position)
{
    return (uint8_t)*editor_cell(line, position);
}

static void echo_text(struct discipline *line, const char *text)
{
    for (; *text; text++)
        discipline_echo(line, (uint8_t)*text);
}

void editor_show(struct discipline *line, uint8_t byte)
{
    if (!has(line, ECHO))
        return;
    if (has(line, ECHOCTL) && is_control_character(byte) && byte != '\t') {
        discipline_echo(line, '^');
        byte ^= 0x40;
    }
    discipline_echo(line, byte);
}

static void close_printed_erasure(struct discipline *line)
{
    if (line->printing_erasure && has(line, ECHO))
        discipline_echo(line, '/');
    line->printing_erasure = false;
}

static void append(struct discipline *line, uint16_t cell)
{
    if (line->edited - line->read == DISCIPLINE_INPUT_MAX)
        return;
    *editor_cell(line, line->edited++) = cell;
    if ((cell & CELL_ENDS_LINE) || !discipline_is_canonical(line)) {
        line->finished = line->edited;
        line->news.input = true;
    }
}

void editor_store(struct discipline *line, uint8_t byte)
{
    if (byte == 0xff && (line->modes.input & PARMRK))
        append(line, byte);
    append(line, byte);
}

void editor_insert(struct discipline *line, uint8_t byte)
{
    close_printed_erasure(line);
    if (line->edited == line->finished)
        line->line_column = line->column;
    editor_show(line, byte);
    editor_store(line, byte);
}

static unsigned shown_width(const struct discipline *line, uint8_t byte)
{
    if (is_control_character(byte))
        return has(line, ECHOCTL) ? 2 : 0;
    return !discipline_continues_character(line, byte);
}

/* The width of a tab that follows the line as it now is. */
static unsigned tab_width(struct discipline *line)
{
    unsigned column = 0;
    size_t position = line->edited;
    for (; position != line->finished && byte_at(line, position - 1) != '\t'; position--)
        column += shown_width(line, byte_at(line, position - 1));
    if (position == line->finished)
        column += line->line_column;
    return TAB_COLUMNS - column % TAB_COLUMNS;
}

/* Shows that the character from the line's end up to `old_end` is gone. */
static void echo_erasure(struct discipline *line, enum erasure kind, size_t old_end)
{
    uint8_t byte = byte_at(line, line->edited);
    if (has(line, ECHOPRT)) {
        if (!line->printing_erasure)
            discipline_echo(line, '\\');
        line->printing_erasure = true;
        for (size_t position = line->edited; position != old_end; position++)
            editor_show(line, byte_at(line, position));
    } else if (kind == ERASE_CHARACTER && !has(line, ECHOE)) {
        editor_show(line, line->modes.characters[VERASE]);
    } else if (byte == '\t') {
        for (unsigned width = tab_width(line); width > 0; width--)
            discipline_echo(line, '\b');
    } else {
        for (unsigned width = shown_width(line, byte); width > 0; width--)
            echo_text(line, "\b \b");
    }
}

/* Letters are Latin-1's, as in Linux. */
static bool is_in_word(uint8_t byte)
{
    if (byte >= 0xc0)
        return byte != 0xd7 && byte != 0xf7;
    uint8_t lower = byte | 0x20;
    return (lower >= 'a' && lower <= 'z') || (byte >= '0' && byte <= '9') || byte == '_';
}

static void erase(struct discipline *line, enum erasure kind)
{
    bool in_word = false;
    while (line->edited != line->finished) {
        size_t end = line->edited;
        size_t start = end - 1;
        while (start != line->finished &&
               discipline_continues_character(line, byte_at(line, start)))
            start--;
        uint8_t byte = byte_at(line, start);
        if (discipline_continues_character(line, byte))
            break;
        if (kind == ERASE_WORD && in_word && !is_in_word(byte))
            break;
        in_word = is_in_word(byte);
        line->edited = start;
        if (has(line, ECHO))
            echo_erasure(line, kind, end);
        if (kind == ERASE_CHARACTER)
            break;
    }
    if (line->edited == line->finished)
        close_printed_erasure(line);
}

static void kill_line(struct discipline *line, uint8_t key)
{
    if (line->edited == line->finished || has(line, ECHO | ECHOE | ECHOK | ECHOKE)) {
        erase(line, ERASE_LINE);
        return;
    }
    line->edited = line->finished;
    close_printed_erasure(line);
    editor_show(line, key);
    if (has(line, ECHO | ECHOK))
        discipline_echo(line, '\n');
}

static void reprint(struct discipline *line, uint8_t key)
{
    close_printed_erasure(line);
    editor_show(line, key);
    discipline_echo(line, '\n');
    for (size_t position = line->finished; position != line->edited; position++)
        editor_show(line, byte_at(line, position));
}

static void expect_literal(struct discipline *line)
{
    line->next_is_literal = true;
    close_printed_erasure(line);
    if (has(line, ECHO | ECHOCTL))
        echo_text(line, "^\b");
}

static bool handle_line_end(struct discipline *line, uint8_t byte)
{
    if (byte == '\n') {
        if (line->modes.local & (ECHO | ECHONL))
            discipline_echo(line, byte);
        append(line, byte | CELL_ENDS_LINE);
    } else if (editor_is_key(line, byte, VEOF)) {
        append(line, CELL_END_OF_FILE);
    } else if (editor_is_key(line, byte, VEOL) ||
               (has(line, IEXTEN) && editor_is_key(line, byte, VEOL2))) {
        editor_show(line, byte);
        append(line, byte | CELL_ENDS_LINE);
    } else {
        return false;
    }
    return true;
}

bool editor_handle_key(struct discipline *line, uint8_t byte)
{
    bool extended = has(line, IEXTEN);
    if (editor_is_key(line, byte, VERASE))
        erase(line, ERASE_CHARACTER);
    else if (extended && editor_is_key(line, byte, VWERASE))
        erase(line, ERASE_WORD);
    else if (editor_is_key(line, byte, VKILL))
        kill_line(line, byte);
    else if (extended && editor_is_key(line, byte, VLNEXT))
        expect_literal(line);
    else if (has(line, IEXTEN | ECHO) && editor_is_key(line, byte, VREPRINT))
        reprint(line, byte);
    else
        return handle_line_end(line, byte);
    return true;
}
