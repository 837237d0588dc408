/* The line discipline from the keyboard to the program. */
#include <signal.h>

#include "sentry/fs/tty/editor.h"

#define CONTROL(letter) ((letter) ^ 0x40)

void discipline_init(struct discipline *line)
{
    line->modes = (struct linux_termios){
        .input = ICRNL | IXON,
        .output = OPOST | ONLCR,
        .control = B38400 | CS8 | CREAD,
        .local = ISIG | ICANON | ECHO | ECHOE | ECHOK | ECHOCTL | ECHOKE | IEXTEN,
        .characters =
            {
                [VINTR] = CONTROL('C'),
                [VQUIT] = CONTROL('\\'),
                [VERASE] = CONTROL('?'),
                [VKILL] = CONTROL('U'),
                [VEOF] = CONTROL('D'),
                [VMIN] = 1,
                [VSTART] = CONTROL('Q'),
                [VSTOP] = CONTROL('S'),
                [VSUSP] = CONTROL('Z'),
                [VREPRINT] = CONTROL('R'),
                [VDISCARD] = CONTROL('O'),
                [VWERASE] = CONTROL('W'),
                [VLNEXT] = CONTROL('V'),
            },
    };
}

static void discard_edited(struct discipline *line)
{
    line->read = line->finished = line->edited;
    line->next_is_literal = line->printing_erasure = false;
    discipline_report(line, TIOCPKT_FLUSHREAD, 0);
}

void discipline_flush_typed(struct discipline *line)
{
    ring_truncate(&line->typed, 0);
    line->news.input_room = true;
}

void discipline_flush_input(struct discipline *line)
{
    discard_edited(line);
    discipline_flush_typed(line);
}

static bool handle_flow_key(struct discipline *line, uint8_t byte)
{
    if (!(line->modes.input & IXON))
        return false;
    if (editor_is_key(line, byte, VSTART))
        discipline_start(line);
    else if (editor_is_key(line, byte, VSTOP))
        discipline_stop(line);
    else
        return false;
    return true;
}

static bool handle_signal_key(struct discipline *line, uint8_t byte)
{
    int signal = editor_is_key(line, byte, VINTR)   ? SIGINT
                 : editor_is_key(line, byte, VQUIT) ? SIGQUIT
                 : editor_is_key(line, byte, VSUSP) ? SIGTSTP
                                                    : 0;
    if (!signal || !(line->modes.local & ISIG))
        return false;
    line->news.signals |= 1U << signal;
    if (!(line->modes.local & NOFLSH)) {
        discard_edited(line);
        discipline_flush_output(line);
    }
    if (line->modes.input & IXON)
        discipline_start(line);
    editor_show(line, byte);
    return true;
}

static void receive_text(struct discipline *line, uint8_t byte)
{
    uint32_t flags = line->modes.input;
    bool is_return = byte == '\r';
    if (is_return && (flags & IGNCR))
        return;
    if (is_return && (flags & ICRNL))
        byte = '\n';
    else if (byte == '\n' && (flags & INLCR))
        byte = '\r';

    if (discipline_is_canonical(line) && editor_handle_key(line, byte))
        return;
    if (is_return && byte == '\n' && (line->modes.local & ECHO)) {
        discipline_echo(line, byte);
        editor_store(line, byte);
    } else {
        editor_insert(line, byte);
    }
}

static void receive(struct discipline *line, uint8_t byte)
{
    uint32_t flags = line->modes.input;
    if (flags & ISTRIP)
        byte &= 0x7f;
    if ((flags & IUCLC) && (line->modes.local & IEXTEN) && byte >= 'A' && byte <= 'Z')
        byte += 'a' - 'A';

    if (line->modes.local & EXTPROC) {
        editor_store(line, byte);
    } else if (line->next_is_literal) {
        line->next_is_literal = false;
        editor_insert(line, byte);
    } else if (!handle_flow_key(line, byte) && !handle_signal_key(line, byte)) {
        if ((flags & IXON) && (flags & IXANY))
            discipline_start(line);
        receive_text(line, byte);
    }
}

/* A line that fills the buffer goes on being typed, losing bytes, or nothing could end it. */
static bool make_room(struct discipline *line)
{
    size_t length = line->edited - line->read;
    if (line->finished != line->read)
        return length < DISCIPLINE_INPUT_MAX - 1;
    if (length == DISCIPLINE_INPUT_MAX)
        line->edited--;
    return true;
}

static void receive_typed(struct discipline *line)
{
    uint8_t byte = 0;
    while (ring_length(&line->typed) > 0 && make_room(line)) {
        ring_take(&line->typed, SPAN_OF(byte));
        line->news.input_room = true;
        receive(line, byte);
    }
}

size_t discipline_type(struct discipline *line, struct bytes keys)
{
    size_t length = ring_add(&line->typed, keys);
    receive_typed(line);
    /* A program whose output is stopped may never read, so these keys cannot wait their turn. */
    for (size_t index = length - MIN(length, ring_length(&line->typed)); index < length; index++)
        handle_flow_key(line, keys.data[index]);
    return length;
}

bool discipline_has_input(const struct discipline *line)
{
    return line->finished != line->read;
}

size_t discipline_input_length(const struct discipline *line)
{
    size_t length = 0;
    for (size_t position = line->read; position != line->finished; position++)
        length += line->cells[position % DISCIPLINE_INPUT_MAX] != CELL_END_OF_FILE;
    return length;
}

/* With EXTPROC the master edits, and sends an end of file as that character alone. */
static bool is_external_end_of_file(struct discipline *line)
{
    return (line->modes.local & EXTPROC) && (line->modes.local & ICANON) &&
           line->finished - line->read == 1 &&
           *editor_cell(line, line->read) == line->modes.characters[VEOF];
}

size_t discipline_read(struct discipline *line, struct span to)
{
    if (is_external_end_of_file(line))
        line->read++;
    size_t length = 0;
    while (discipline_has_input(line)) {
        uint16_t cell = *editor_cell(line, line->read);
        if (cell != CELL_END_OF_FILE) {
            if (length == to.length)
                break;
            to.data[length++] = (uint8_t)cell;
        }
        line->read++;
        if (cell & CELL_ENDS_LINE)
            break;
    }
    receive_typed(line);
    return length;
}

/* Whatever was typed in the old mode becomes readable in the new, as one line. */
static void forget_lines(struct discipline *line)
{
    for (size_t position = line->read; position != line->edited; position++)
        *editor_cell(line, position) &= ~CELL_ENDS_LINE;
    if (discipline_is_canonical(line) && line->edited != line->read)
        *editor_cell(line, line->edited - 1) |= CELL_ENDS_LINE;
    line->finished = line->edited;
    line->next_is_literal = line->printing_erasure = false;
}

static bool has_usual_flow_control(const struct linux_termios *modes)
{
    return (modes->input & IXON) && modes->characters[VSTOP] == CONTROL('S') &&
           modes->characters[VSTART] == CONTROL('Q');
}

void discipline_set_modes(struct discipline *line, const struct linux_termios *modes)
{
    struct linux_termios old = line->modes;
    line->modes = *modes;
    line->modes.control = (modes->control & ~(CSIZE | PARENB)) | CS8 | CREAD;
    if ((old.local ^ modes->local) & (ICANON | EXTPROC))
        forget_lines(line);
    if ((old.input & IXON) && !(modes->input & IXON))
        discipline_start(line);
    if (has_usual_flow_control(&old) != has_usual_flow_control(modes))
        discipline_report(line, has_usual_flow_control(modes) ? TIOCPKT_DOSTOP : TIOCPKT_NOSTOP,
                          TIOCPKT_DOSTOP | TIOCPKT_NOSTOP);
    if ((old.local | modes->local) & EXTPROC)
        discipline_report(line, TIOCPKT_IOCTL, 0);
    line->news.input = true;
    receive_typed(line);
}
