/* The rarer requests of a pseudoterminal. */
#include <sys/stat.h>

#include "syscall-compat/terminal.h"

/* The kernel's, which the C library does not declare. */
struct termios2 {
    tcflag_t input, output, control, local;
    cc_t discipline, characters[19];
    speed_t input_speed, output_speed;
};

enum { ANY_SPEED = 0010000 };

static int number_from(int fd, unsigned long request)
{
    int value = -1;
    MUST(ioctl(fd, request, &value));
    return value;
}

static void old_settings_change_only_the_low_half(void)
{
    open_terminal();
    CHANGE_MODES(modes.c_lflag |= EXTPROC);
    struct termio old;
    MUST(ioctl(slave, TCGETA, &old));
    EXPECT(old.c_lflag & ECHO && old.c_cc[VINTR] == 3);
    old.c_lflag = ISIG;
    MUST(ioctl(slave, TCSETAW, &old));
    EXPECT_EQUAL(get_modes().c_lflag, EXTPROC | ISIG);
}

static void any_speed_can_be_set(void)
{
    open_terminal();
    struct termios2 settings;
    MUST(ioctl(slave, TCGETS2, &settings));
    EXPECT(settings.input_speed == 38400 && settings.output_speed == 38400);
    settings.control = (settings.control & ~CBAUD) | ANY_SPEED;
    settings.output_speed = 12345;
    MUST(ioctl(slave, TCSETS2, &settings));
    MUST(ioctl(master, TCGETS2, &settings));
    EXPECT(settings.input_speed == 12345 && settings.output_speed == 12345);
}

static void tells_its_state(void)
{
    open_terminal();
    struct stat status;
    MUST(fstat(slave, &status));
    EXPECT_EQUAL(number_from(master, TIOCGDEV), status.st_rdev);
    EXPECT_EQUAL(number_from(slave, TIOCGETD), 0);
    EXPECT_ERROR(ioctl(slave, TIOCSETD, &(int){99}), EINVAL);
    EXPECT_EQUAL(number_from(master, TIOCGPTLCK), 0);
    EXPECT_EQUAL(number_from(master, TIOCGPKT), 0);
    MUST(ioctl(slave, TIOCEXCL));
    EXPECT_EQUAL(number_from(slave, TIOCGEXCL), 1);
    send_text(slave, "abc");
    MUST(tcdrain(slave));
    MUST(poll(&(struct pollfd){.fd = master, .events = POLLIN}, 1, -1));
    EXPECT_EQUAL(number_from(master, FIONREAD), 3);
    EXPECT_EQUAL(number_from(slave, TIOCOUTQ), 0);
}

/* The C library's structure begins as the kernel's does. */
static void keeps_locked_modes(void)
{
    open_terminal();
    struct termios lock = {.c_iflag = 1};
    MUST(ioctl(slave, TIOCGLCKTRMIOS, &lock));
    EXPECT_EQUAL(lock.c_iflag | lock.c_lflag, 0);
    lock = (struct termios){.c_lflag = ECHO | TOSTOP, .c_cc[VINTR] = 1};
    MUST(ioctl(master, TIOCSLCKTRMIOS, &lock));
    struct termios modes = get_modes();
    modes.c_lflag = TOSTOP | ECHONL;
    modes.c_cc[VINTR] = modes.c_cc[VQUIT] = 'x';
    MUST(ioctl(slave, TCSETS, &modes));
    modes = get_modes();
    EXPECT_EQUAL(modes.c_lflag, ECHO | ECHONL);
    EXPECT_EQUAL(modes.c_cc[VINTR], 3);
    EXPECT_EQUAL(modes.c_cc[VQUIT], 'x');
    EXPECT_ERROR(ioctl(slave, TIOCSLCKTRMIOS, NULL), EFAULT);
    become_nobody();
    EXPECT_ERROR(ioctl(slave, TIOCSLCKTRMIOS, &lock), EPERM);
    MUST(ioctl(slave, TIOCGLCKTRMIOS, &modes));
    EXPECT_EQUAL(modes.c_lflag, ECHO | TOSTOP);
}

TEST_MAIN(CASE(old_settings_change_only_the_low_half), CASE(any_speed_can_be_set),
          CASE(tells_its_state), CASE(keeps_locked_modes))
