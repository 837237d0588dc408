/* The line discipline from the program to the screen. */
#include "sentry/fs/tty/discipline.h"

enum {
    ECHO_RESERVE = 4096,  /* room that writes leave, so that a busy terminal still echoes */
    DELIVERED_MAX = 4095, /* this much counts as on the screen already, so no flush takes it */
};

void discipline_report(struct discipline *line, uint8_t set, uint8_t clear)
{
    line->status = (line->status & ~clear) | set;
    line->news.status = true;
}

static void emit(struct discipline *line, uint8_t byte)
{
    ring_add(&line->output, BYTES_OF(byte));
    line->news.output = true;
}

static void emit_newline(struct discipline *line)
{
    if (line->modes.output & ONLCR)
        emit(line, '\r');
    if (line->modes.output & (ONLCR | ONLRET))
        line->column = 0;
    line->line_column = line->column;
    emit(line, '\n');
}

static void emit_return(struct discipline *line)
{
    uint32_t flags = line->modes.output;
    if ((flags & ONOCR) && line->column == 0)
        return;
    if (!(flags & OCRNL) || (flags & ONLRET))
        line->line_column = line->column = 0;
    emit(line, flags & OCRNL ? '\n' : '\r');
}

static void emit_tab(struct discipline *line)
{
    unsigned width = TAB_COLUMNS - line->column % TAB_COLUMNS;
    line->column += width;
    if ((line->modes.output & TABDLY) != XTABS) {
        emit(line, '\t');
        return;
    }
    while (width--)
        emit(line, ' ');
}

static void emit_other(struct discipline *line, uint8_t byte)
{
    if (byte == '\b' && line->column > 0)
        line->column--;
    if (!is_control_character(byte) && !discipline_continues_character(line, byte))
        line->column++;
    if ((line->modes.output & OLCUC) && byte >= 'a' && byte <= 'z')
        byte -= 'a' - 'A';
    emit(line, byte);
}

void discipline_echo(struct discipline *line, uint8_t byte)
{
    if (!(line->modes.output & OPOST))
        emit(line, byte);
    else if (byte == '\n')
        emit_newline(line);
    else if (byte == '\r')
        emit_return(line);
    else if (byte == '\t')
        emit_tab(line);
    else
        emit_other(line, byte);
}

bool discipline_can_write(const struct discipline *line)
{
    return !line->stopped && ring_room(&line->output) > ECHO_RESERVE;
}

size_t discipline_write(struct discipline *line, struct bytes text)
{
    if (!(line->modes.output & OPOST) && discipline_can_write(line)) {
        line->news.output = true;
        return ring_add(&line->output, bytes_up_to(text, ring_room(&line->output) - ECHO_RESERVE));
    }
    size_t done = 0;
    while (done < text.length && discipline_can_write(line))
        discipline_echo(line, text.data[done++]);
    return done;
}

size_t discipline_output_length(const struct discipline *line)
{
    return line->stopped ? line->stopped_at - line->output.taken : ring_length(&line->output);
}

size_t discipline_display(struct discipline *line, struct span to)
{
    size_t length = ring_take(&line->output, span_up_to(to, discipline_output_length(line)));
    line->news.output_room |= length > 0;
    return length;
}

static void truncate_output(struct discipline *line, size_t length)
{
    ring_truncate(&line->output, MIN(discipline_output_length(line), length));
    line->stopped_at = line->output.added;
    line->news.output_room = true;
}

void discipline_flush_display(struct discipline *line)
{
    truncate_output(line, 0);
}

void discipline_flush_output(struct discipline *line)
{
    truncate_output(line, DELIVERED_MAX);
    discipline_report(line, TIOCPKT_FLUSHWRITE, 0);
}

void discipline_stop(struct discipline *line)
{
    if (line->stopped)
        return;
    line->stopped = true;
    line->stopped_at = line->output.added;
    discipline_report(line, TIOCPKT_STOP, TIOCPKT_START);
}

void discipline_start(struct discipline *line)
{
    if (!line->stopped || line->suspended)
        return;
    line->stopped = false;
    line->news.output = line->news.output_room = true;
    discipline_report(line, TIOCPKT_START, TIOCPKT_STOP);
}
