/* The ioctl requests of a pseudoterminal. Those about modes reach the slave's from either side. */
#include "sentry/fs/tty/jobs.h"
#include "sentry/vfs/fdtable.h"

enum { LINE_DISCIPLINE_DEFAULT = 0 };

static int give_number(uaddr to, int64_t value)
{
    int32_t narrow = (int32_t)value;
    return COPY_OUT(to, narrow);
}

static int take_flag(uaddr from, bool *flag)
{
    int32_t value = 0;
    TRY(COPY_IN(value, from));
    *flag = value != 0;
    return 0;
}

static uint32_t speed_of(uint32_t code, uint32_t other)
{
    static const uint32_t slow[] = {0,   50,   75,   110,  134,  150,  200,   300,
                                    600, 1200, 1800, 2400, 4800, 9600, 19200, 38400};
    static const uint32_t fast[] = {0,       57600,   115200,  230400,  460800,  500000,
                                    576000,  921600,  1000000, 1152000, 1500000, 2000000,
                                    2500000, 3000000, 3500000, 4000000};
    if (code == BOTHER)
        return other;
    return code & CBAUDEX ? fast[code & ~CBAUDEX] : slow[code];
}

static struct linux_termios2 current_settings(const struct pty *pty)
{
    struct linux_termios modes = pty->line.modes;
    uint32_t output = speed_of(modes.control & CBAUD, pty->output_speed);
    uint32_t input_code = modes.control >> IBSHIFT & CBAUD;
    uint32_t input = input_code == B0 ? output : speed_of(input_code, pty->input_speed);
    return (struct linux_termios2){modes, input, output};
}

static int get_old_settings(const struct pty *pty, uaddr to)
{
    const struct linux_termios *modes = &pty->line.modes;
    struct linux_termio old = {
        .input = (uint16_t)modes->input,
        .output = (uint16_t)modes->output,
        .control = (uint16_t)modes->control,
        .local = (uint16_t)modes->local,
        .discipline = modes->discipline,
    };
    span_copy(SPAN_OF(old.characters), BYTES_OF(modes->characters));
    return COPY_OUT(to, old);
}

static int copy_old_settings_in(struct linux_termios *modes, uaddr from)
{
    struct linux_termio old;
    TRY(COPY_IN(old, from));
    const uint32_t kept = ~(uint32_t)UINT16_MAX;
    modes->input = (modes->input & kept) | old.input;
    modes->output = (modes->output & kept) | old.output;
    modes->control = (modes->control & kept) | old.control;
    modes->local = (modes->local & kept) | old.local;
    modes->discipline = old.discipline;
    span_copy(SPAN_OF(modes->characters), BYTES_OF(old.characters));
    return 0;
}

static uint32_t merge(uint32_t wanted, uint32_t old, uint32_t locked)
{
    return (wanted & ~locked) | (old & locked);
}

static void keep_locked_modes(const struct pty *pty, struct linux_termios *modes)
{
    const struct linux_termios *old = &pty->line.modes, *locked = &pty->locked_modes;
    modes->input = merge(modes->input, old->input, locked->input);
    modes->output = merge(modes->output, old->output, locked->output);
    modes->control = merge(modes->control, old->control, locked->control);
    modes->local = merge(modes->local, old->local, locked->local);
    if (locked->discipline)
        modes->discipline = old->discipline;
    for (size_t index = 0; index < ARRAY_LENGTH(modes->characters); index++) {
        if (locked->characters[index])
            modes->characters[index] = old->characters[index];
    }
}

static int lock_modes(struct pty *pty, uaddr from)
{
    if (!caller_capable(CAP_SYS_ADMIN) && !caller_capable(CAP_CHECKPOINT_RESTORE))
        return -EPERM;
    struct linux_termios locked;
    TRY(COPY_IN(locked, from));
    pty->locked_modes = locked;
    return 0;
}

/* `size` tells the three structures apart. Output never has to drain first. */
static int set_settings(struct pty *pty, uaddr from, size_t size, bool flush)
{
    TRY(jobs_admit(pty, SIGTTOU));
    struct linux_termios2 settings = current_settings(pty);
    TRY(size == sizeof(struct linux_termio) ? copy_old_settings_in(&settings.modes, from)
                                            : copy_in(span_up_to(SPAN_OF(settings), size), from));
    if (flush)
        discipline_flush_input(&pty->line);
    pty->input_speed = settings.input_speed;
    pty->output_speed = settings.output_speed;
    keep_locked_modes(pty, &settings.modes);
    discipline_set_modes(&pty->line, &settings.modes);
    return 0;
}

static int set_window(struct pty *pty, uaddr from)
{
    struct linux_winsize window;
    TRY(COPY_IN(window, from));
    pty_resize(pty, window);
    return 0;
}

static int set_discipline(uaddr from)
{
    int32_t discipline = 0;
    TRY(COPY_IN(discipline, from));
    return discipline == LINE_DISCIPLINE_DEFAULT ? 0 : -EINVAL;
}

static int shared_request(struct file *file, bool is_master, uint32_t command, uaddr argument)
{
    struct pty *pty = file->data;
    struct linux_termios2 settings = current_settings(pty);
    switch (command) {
    case TCGETA:
        return get_old_settings(pty, argument);
    case TCGETS:
        return COPY_OUT(argument, settings.modes);
    case TCGETS2:
        return COPY_OUT(argument, settings);
    case TCSETA:
    case TCSETAW:
    case TCSETAF:
        return set_settings(pty, argument, sizeof(struct linux_termio), command == TCSETAF);
    case TCSETS:
    case TCSETSW:
    case TCSETSF:
        return set_settings(pty, argument, sizeof(settings.modes), command == TCSETSF);
    case TCSETS2:
    case TCSETSW2:
    case TCSETSF2:
        return set_settings(pty, argument, sizeof(settings), command == TCSETSF2);
    case TIOCGLCKTRMIOS:
        return COPY_OUT(argument, pty->locked_modes);
    case TIOCSLCKTRMIOS:
        return lock_modes(pty, argument);
    case TIOCGWINSZ:
        return COPY_OUT(argument, pty->window);
    case TIOCSWINSZ:
        return set_window(pty, argument);
    case TCSBRK:
    case TCSBRKP:
    case TIOCSBRK:
    case TIOCCBRK:
        return is_master ? 0 : jobs_admit(pty, SIGTTOU); /* there is no wire to drain or break */
    case TIOCOUTQ:
        return give_number(argument, 0);
    case TIOCGETD:
        return give_number(argument, LINE_DISCIPLINE_DEFAULT);
    case TIOCSETD:
        return set_discipline(argument);
    case TIOCGDEV:
        return give_number(argument, pty->control.device);
    case TIOCSTI:
        return -EIO; /* as on a Linux built without it */
    default:
        return jobs_ioctl(file, is_master, command, argument);
    }
}

/* What the master sends is the slave's input. */
static int flush_queues(struct pty *pty, bool is_master, uint64_t which)
{
    if (which > TCIOFLUSH)
        return -EINVAL;
    struct discipline *line = &pty->line;
    if (which != TCOFLUSH)
        (is_master ? discipline_flush_display : discipline_flush_input)(line);
    if (which != TCIFLUSH)
        (is_master ? discipline_flush_typed : discipline_flush_output)(line);
    return 0;
}

static int control_flow(struct pty *pty, bool is_master, uint64_t action)
{
    struct discipline *line = &pty->line;
    if (action > TCION)
        return -EINVAL;
    if (action == TCIOFF || action == TCION) {
        uint8_t key = line->modes.characters[action == TCIOFF ? VSTOP : VSTART];
        if (key && is_master)
            discipline_type(line, BYTES_OF(key));
        else if (key)
            discipline_echo(line, key);
    } else if (is_master) {
        pty->master_suspended = action == TCOOFF;
        line->news.input_room = true;
    } else if (action == TCOOFF) {
        line->suspended = true;
        discipline_stop(line);
    } else if (line->suspended) {
        line->suspended = false;
        discipline_start(line);
    }
    return 0;
}

static int slave_request(struct file *file, uint32_t command, uaddr argument)
{
    struct pty *pty = file->data;
    switch (command) {
    case FIONREAD:
        return give_number(argument, (int64_t)discipline_input_length(&pty->line));
    case TCFLSH:
        TRY(jobs_admit(pty, SIGTTOU));
        return flush_queues(pty, false, argument.va);
    case TCXONC:
        TRY(jobs_admit(pty, SIGTTOU));
        return control_flow(pty, false, argument.va);
    case TIOCEXCL:
    case TIOCNXCL:
        pty->exclusive = command == TIOCEXCL;
        return 0;
    case TIOCGEXCL:
        return give_number(argument, pty->exclusive);
    default:
        return shared_request(file, false, command, argument);
    }
}

int64_t pty_slave_ioctl(struct file *file, uint32_t command, uaddr argument)
{
    struct pty *pty = file->data;
    if (pty->hung_up)
        return command == TIOCSPGRP ? -ENOTTY : -EIO;
    int result = slave_request(file, command, argument);
    pty_spread_news(pty);
    return result;
}

static int open_peer(struct pty *pty, uint32_t flags)
{
    struct task *task = task_current();
    OWNED(file) slave = NULL;
    TRY(devpts_open_slave(pty, task->fs, flags & (O_ACCMODE | O_NOCTTY | O_NONBLOCK), &slave));
    return fdtable_install(task->fds, slave, flags & O_CLOEXEC);
}

static int master_request(struct file *file, uint32_t command, uaddr argument)
{
    struct pty *pty = file->data;
    switch (command) {
    case FIONREAD:
        return give_number(argument, (int64_t)discipline_output_length(&pty->line));
    case TCFLSH:
        return flush_queues(pty, true, argument.va);
    case TCXONC:
        return control_flow(pty, true, argument.va);
    case TIOCGPTN:
        return give_number(argument, pty->number);
    case TIOCGPTPEER:
        return open_peer(pty, (uint32_t)argument.va);
    case TIOCGPTLCK:
        return give_number(argument, pty->locked);
    case TIOCSPTLCK:
        return take_flag(argument, &pty->locked);
    case TIOCGPKT:
        return give_number(argument, pty->packet_mode);
    case TIOCPKT:
        if (!pty->packet_mode)
            pty->line.status = TIOCPKT_DATA;
        return take_flag(argument, &pty->packet_mode);
    case TIOCSIG:
        if (argument.va != SIGINT && argument.va != SIGQUIT && argument.va != SIGTSTP)
            return -EINVAL;
        jobs_signal_foreground(pty, (int)argument.va);
        return 0;
    default:
        return shared_request(file, true, command, argument);
    }
}

int64_t pty_master_ioctl(struct file *file, uint32_t command, uaddr argument)
{
    int result = master_request(file, command, argument);
    pty_spread_news(file->data);
    return result;
}
