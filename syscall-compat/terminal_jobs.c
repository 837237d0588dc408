/* Pseudoterminals as devices: opening, closing, controlling terminals and job control. */
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#include "syscall-compat/terminal.h"

static sigset_t only(int signal)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    return set;
}

static void block(int signal)
{
    sigset_t set = only(signal);
    MUST(sigprocmask(SIG_BLOCK, &set, NULL));
}

static bool receives(int signal)
{
    sigset_t set = only(signal);
    return sigtimedwait(&set, NULL, &(struct timespec){.tv_sec = 5}) == signal;
}

static void control_terminal(void)
{
    open_terminal();
    MUST(ioctl(slave, TIOCSCTTY, 0));
    block(SIGHUP);
}

static pid_t fork_into_background(void)
{
    pid_t child = MUST(fork());
    if (child == 0)
        MUST(setpgid(0, 0));
    return child;
}

static void expect_stopped(pid_t child, int signal)
{
    int status = 0;
    MUST(waitpid(child, &status, WUNTRACED));
    EXPECT(WIFSTOPPED(status));
    EXPECT_EQUAL(WSTOPSIG(status), signal);
}

static void makes_a_locked_slave(void)
{
    master = MUST(open("/dev/ptmx", O_RDWR | O_NOCTTY));
    unsigned number = 0;
    MUST(ioctl(master, TIOCGPTN, &number));
    struct stat status;
    MUST(stat(ptsname(master), &status));
    EXPECT(S_ISCHR(status.st_mode));
    EXPECT_EQUAL(status.st_rdev, makedev(136, number));
    EXPECT_ERROR(open_slave(O_NOCTTY), EIO);
    MUST(unlockpt(master));
    slave = MUST(ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC));
    EXPECT_EQUAL(fcntl(slave, F_GETFD), FD_CLOEXEC);
    EXPECT_TEXT(ttyname(slave), ptsname(master));
    EXPECT_ERROR(ioctl(slave, TIOCGPTN, &number), ENOTTY);
    EXPECT_ERROR(lseek(slave, 0, SEEK_SET), ESPIPE);
    const char *name = ptsname(master);
    MUST(close(master));
    EXPECT_ERROR(stat(name, &status), ENOENT);
}

static void refuses_bad_requests(void)
{
    open_terminal();
    EXPECT_ERROR(ioctl(slave, TCGETS, NULL), EFAULT);
    EXPECT_ERROR(ioctl(slave, TCSETS, NULL), EFAULT);
    EXPECT_ERROR(ioctl(slave, TIOCSWINSZ, NULL), EFAULT);
    EXPECT_ERROR(ioctl(slave, 0x54ff, NULL), ENOTTY);
    EXPECT_ERROR(tcflow(slave, 9), EINVAL);
    EXPECT_ERROR(tcgetpgrp(slave), ENOTTY);
    EXPECT_ERROR(open("/dev/tty", O_RDWR), ENXIO);
}

static void can_be_exclusive(void)
{
    open_terminal();
    MUST(fchmod(slave, 0666));
    MUST(ioctl(slave, TIOCEXCL));
    become_nobody();
    EXPECT_ERROR(open_slave(O_NOCTTY), EBUSY);
    MUST(ioctl(slave, TIOCNXCL));
    MUST(open_slave(O_NOCTTY));
}

static void master_sees_the_slave_close(void)
{
    open_terminal();
    send_text(slave, "bye");
    MUST(close(slave));
    EXPECT_ARRIVES(master, "bye");
    EXPECT_EQUAL(ready_events(master), POLLOUT | POLLHUP);
    EXPECT_ERROR(read(master, &(char){0}, 1), EIO);
    slave = MUST(open_slave(O_NOCTTY));
    EXPECT_EQUAL(ready_events(master), POLLOUT);
}

static void closing_the_master_hangs_up(void)
{
    control_terminal();
    block(SIGCONT);
    MUST(close(master));
    EXPECT(receives(SIGHUP));
    EXPECT(receives(SIGCONT));
    EXPECT_TEXT(read_once(slave), "");
    EXPECT_ERROR(write(slave, "a", 1), EIO);
    EXPECT_ERROR(tcgetattr(slave, &(struct termios){0}), EIO);
    EXPECT_EQUAL(ready_events(slave), POLLIN | POLLOUT | POLLERR | POLLHUP);
    EXPECT_ERROR(open("/dev/tty", O_RDWR), ENXIO);
}

static void a_leader_gains_the_terminal_it_opens(void)
{
    open_terminal();
    block(SIGHUP);
    MUST(open_slave(0));
    EXPECT_EQUAL(tcgetsid(slave), getpid());
    EXPECT_EQUAL(tcgetpgrp(slave), getpid());
    EXPECT_EQUAL(tcgetpgrp(master), getpid());
    struct stat status;
    MUST(fstat(slave, &status));
    char fields[64];
    (void)snprintf(fields, sizeof(fields), " %d %lu %d ", getsid(0), status.st_rdev, getpgrp());
    EXPECT(strstr(read_file("/proc/self/stat"), fields));
    send_text(MUST(open("/dev/tty", O_WRONLY)), "a");
    EXPECT_ARRIVES(master, "a");

    pid_t other = MUST(fork());
    if (other == 0) {
        MUST(setsid());
        EXPECT_ERROR(open("/dev/tty", O_RDWR), ENXIO);
        EXPECT_ERROR(ioctl(slave, TIOCSCTTY, 0), EPERM);
        EXPECT_ERROR(tcsetpgrp(slave, getpid()), ENOTTY);
        _exit(0);
    }
    EXPECT_EXIT(other, 0);
}

static void gives_the_terminal_up(void)
{
    control_terminal();
    pid_t member = MUST(fork());
    if (member == 0) {
        MUST(ioctl(slave, TIOCNOTTY));
        EXPECT_ERROR(open("/dev/tty", O_RDWR), ENXIO);
        _exit(0);
    }
    EXPECT_EXIT(member, 0);
    EXPECT_EQUAL(tcgetsid(slave), getpid());
    MUST(ioctl(slave, TIOCNOTTY));
    EXPECT(receives(SIGHUP));
    EXPECT_ERROR(ioctl(slave, TIOCNOTTY), ENOTTY);
    EXPECT_EQUAL(tcgetpgrp(master), 0);
}

static void keys_signal_the_foreground(void)
{
    control_terminal();
    block(SIGINT);
    block(SIGQUIT);
    block(SIGTSTP);
    send_text(master, "\3");
    EXPECT(receives(SIGINT));
    send_text(master, "\34");
    EXPECT(receives(SIGQUIT));
    send_text(master, "\32");
    EXPECT(receives(SIGTSTP));
    MUST(ioctl(master, TIOCSIG, SIGINT));
    EXPECT(receives(SIGINT));
    EXPECT_ERROR(ioctl(master, TIOCSIG, SIGKILL), EINVAL);
}

static void resizing_signals_the_foreground(void)
{
    control_terminal();
    block(SIGWINCH);
    MUST(ioctl(master, TIOCSWINSZ, &(struct winsize){.ws_row = 24, .ws_col = 80}));
    EXPECT(receives(SIGWINCH));
    struct winsize size;
    MUST(ioctl(slave, TIOCGWINSZ, &size));
    EXPECT_EQUAL(size.ws_col, 80);
    MUST(ioctl(master, TIOCSWINSZ, &size));
    sigset_t pending;
    MUST(sigpending(&pending));
    EXPECT(!sigismember(&pending, SIGWINCH));
}

static void a_background_read_stops(void)
{
    control_terminal();
    pid_t job = fork_into_background();
    if (job == 0) {
        EXPECT_TEXT(read_once(slave), "a\n");
        _exit(0);
    }
    expect_stopped(job, SIGTTIN);
    MUST(tcsetpgrp(slave, job));
    MUST(kill(job, SIGCONT));
    send_text(master, "a\n");
    EXPECT_EXIT(job, 0);
    /* This group is now in the background, and orphaned. */
    EXPECT_ERROR(read(slave, &(char){0}, 1), EIO);
    EXPECT_ERROR(tcsetpgrp(slave, getpid()), ENOTTY);
    block(SIGTTOU);
    MUST(tcsetpgrp(slave, getpid()));
    EXPECT_ERROR(tcsetpgrp(slave, job), ESRCH);
    EXPECT_ERROR(tcsetpgrp(slave, -1), EINVAL);
}

static void a_background_change_stops(void)
{
    control_terminal();
    pid_t job = fork_into_background();
    if (job == 0) {
        block(SIGTTIN);
        EXPECT_ERROR(read(slave, &(char){0}, 1), EIO);
        send_text(slave, "a");
        CHANGE_MODES(modes.c_lflag &= ~ECHO);
        _exit(0);
    }
    expect_stopped(job, SIGTTOU);
    EXPECT_ARRIVES(master, "a");
    MUST(kill(job, SIGKILL));

    CHANGE_MODES(modes.c_lflag |= TOSTOP);
    job = fork_into_background();
    if (job == 0)
        _exit((int)write(slave, "b", 1));
    expect_stopped(job, SIGTTOU);
    MUST(kill(job, SIGKILL));
}

static void a_leader_that_exits_hangs_up_the_foreground(void)
{
    open_terminal();
    pid_t leader = MUST(fork());
    if (leader == 0) {
        MUST(setsid());
        MUST(ioctl(slave, TIOCSCTTY, 0));
        block(SIGHUP);
        if (MUST(fork()) == 0 && receives(SIGHUP))
            send_text(slave, "hung up");
        _exit(0);
    }
    EXPECT_EXIT(leader, 0);
    EXPECT_ARRIVES(master, "hung up");
    EXPECT_ERROR(tcgetsid(master), ENOTTY);
}

static void a_hang_up_reaches_the_foreground_when_the_leader_dies(void)
{
    open_terminal();
    int report[2];
    MUST(pipe(report));
    pid_t leader = MUST(fork());
    if (leader == 0) {
        MUST(close(master));
        MUST(setsid());
        MUST(ioctl(slave, TIOCSCTTY, 0));
        if (MUST(fork()) != 0)
            _exit(pause());
        block(SIGHUP);
        send_text(report[1], "ready");
        send_text(report[1], receives(SIGHUP) ? "hung up" : "ignored");
        _exit(0);
    }
    EXPECT_ARRIVES(report[0], "ready");
    MUST(close(master));
    EXPECT_KILLED(leader, SIGHUP);
    EXPECT_ARRIVES(report[0], "hung up");
}

TEST_MAIN(CASE(makes_a_locked_slave), CASE(refuses_bad_requests), CASE(can_be_exclusive),
          CASE(master_sees_the_slave_close), CASE(closing_the_master_hangs_up),
          CASE(a_leader_gains_the_terminal_it_opens), CASE(gives_the_terminal_up),
          CASE(keys_signal_the_foreground), CASE(resizing_signals_the_foreground),
          CASE(a_background_read_stops), CASE(a_background_change_stops),
          CASE(a_leader_that_exits_hangs_up_the_foreground),
          CASE(a_hang_up_reaches_the_foreground_when_the_leader_dies))
