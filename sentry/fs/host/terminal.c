/* The few ioctls that reach an inherited stream. The host sees only our copy of an argument. */
#include "abi/linux/termios.h"
#include "platform/base/syscall.h"
#include "sentry/fs/host/inherited.h"

/* A terminal's speed means nothing unless it is a serial line, and the modes carry it anyway. */
enum { NOMINAL_SPEED = 38400 };

/* Gives the guest `shown`, which starts with what the host fills in. */
static int64_t query(int fd, uint32_t host_command, struct span shown, uaddr to)
{
    TRY(HOST_SYSCALL(SYS_ioctl, fd, host_command, shown.data));
    return copy_out(to, span_bytes(shown));
}

/* The modes of both forms come first. Setting them can wait for output to drain. */
static int64_t set_modes(int fd, uint32_t host_command, uaddr from)
{
    struct linux_termios current = {0}, wanted = {0};
    TRY(HOST_SYSCALL(SYS_ioctl, fd, TCGETS, &current));
    TRY(COPY_IN(wanted, from));
    wanted.discipline = current.discipline;
    return HOST_CALL(HOST_BRIEF, HOST_SYSCALL(SYS_ioctl, fd, host_command, &wanted));
}

int64_t inherited_ioctl(struct file *file, uint32_t command, uaddr argument)
{
    int fd = inherited_of(file->inode)->host->fd;
    int32_t waiting = 0;
    if (command == FIONREAD)
        return query(fd, FIONREAD, SPAN_OF(waiting), argument);
    if (!S_ISCHR(file->inode->attributes.mode))
        return -ENOTTY;

    struct linux_termios2 settings = {.input_speed = NOMINAL_SPEED, .output_speed = NOMINAL_SPEED};
    struct linux_winsize size = {0};
    switch (command) {
    case TCGETS:
        return query(fd, TCGETS, SPAN_OF(settings.modes), argument);
    case TCGETS2:
        return query(fd, TCGETS, SPAN_OF(settings), argument);
    case TCSETS:
    case TCSETS2:
        return set_modes(fd, TCSETS, argument);
    case TCSETSW:
    case TCSETSW2:
        return set_modes(fd, TCSETSW, argument);
    case TCSETSF:
    case TCSETSF2:
        return set_modes(fd, TCSETSF, argument);
    case TIOCGWINSZ:
        return query(fd, TIOCGWINSZ, SPAN_OF(size), argument);
    case TIOCSWINSZ:
        TRY(COPY_IN(size, argument));
        return HOST_SYSCALL(SYS_ioctl, fd, TIOCSWINSZ, &size);
    default:
        return -ENOTTY;
    }
}
