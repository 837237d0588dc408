/* The line discipline of a pseudoterminal. */
#include <time.h>

#include "syscall-compat/terminal.h"

#define EXPECT_TYPING(keys, echo, line)      \
    do {                                     \
        send_text(master, keys);             \
        EXPECT_TEXT(read_once(slave), line); \
        EXPECT_ARRIVES(master, echo);        \
    } while (0)

#define EXPECT_OUTPUT(text, shown)     \
    do {                               \
        send_text(slave, text);        \
        EXPECT_ARRIVES(master, shown); \
    } while (0)

static void starts_canonical_with_echo(void)
{
    open_terminal();
    struct termios modes = get_modes();
    EXPECT_EQUAL(modes.c_iflag, ICRNL | IXON);
    EXPECT_EQUAL(modes.c_oflag, OPOST | ONLCR);
    EXPECT_EQUAL(modes.c_cflag, B38400 | CS8 | CREAD);
    EXPECT_EQUAL(modes.c_lflag, ISIG | ICANON | ECHO | ECHOE | ECHOK | ECHOCTL | ECHOKE | IEXTEN);
    EXPECT_EQUAL(modes.c_cc[VMIN], 1);
    EXPECT_TYPING("hello\r", "hello\r\n", "hello\n");
}

static void reads_a_line_at_a_time(void)
{
    open_terminal();
    send_text(master, "one\ntwo\nthr");
    EXPECT_ARRIVES(master, "one\r\ntwo\r\nthr");
    int length = 0;
    MUST(ioctl(slave, FIONREAD, &length));
    EXPECT_EQUAL(length, 8);
    EXPECT_ARRIVES(slave, "o");
    EXPECT_TEXT(read_once(slave), "ne\n");
    EXPECT_TEXT(read_once(slave), "two\n");
    EXPECT_EQUAL(ready_events(slave), POLLOUT);
    MUST(fcntl(slave, F_SETFL, O_NONBLOCK));
    EXPECT_ERROR(read(slave, &length, 1), EAGAIN);
}

static void ends_lines_and_files(void)
{
    open_terminal();
    EXPECT_TYPING("ab\4", "ab", "ab");
    EXPECT_TYPING("\4", "", "");
    send_text(master, "cd\4e\n");
    EXPECT_ARRIVES(master, "cde\r\n");
    EXPECT_ARRIVES(slave, "cd");
    EXPECT_TEXT(read_once(slave), "e\n");
    CHANGE_MODES(modes.c_cc[VEOL] = ';');
    EXPECT_TYPING("f;", "f;", "f;");
}

static void edits_the_line(void)
{
    open_terminal();
    EXPECT_TYPING("\177ab\177c\n", "ab\b \bc\r\n", "ac\n");
    EXPECT_TYPING("a b_c \27d\n", "a b_c \b \b\b \b\b \b\b \bd\r\n", "a d\n");
    EXPECT_TYPING("ab\25c\n", "ab\b \b\b \bc\r\n", "c\n");
    EXPECT_TYPING("\1\177\n", "^A\b \b\b \b\r\n", "\n");
    EXPECT_TYPING("abc\t\177\n", "abc\t\b\b\b\b\b\r\n", "abc\n");
    EXPECT_TYPING("\26\3\n", "^\b^C\r\n", "\3\n");
    EXPECT_TYPING("ab\22\n", "ab^R\r\nab\r\n", "ab\n");
    EXPECT_OUTPUT("$ ", "$ ");
    EXPECT_TYPING("\t\177\n", "\t\b\b\b\b\b\b\r\n", "\n");
    CHANGE_MODES(modes.c_iflag |= IUTF8);
    EXPECT_TYPING("a\xc3\xa9\177\n", "a\xc3\xa9\b \b\r\n", "a\n");
}

static void echoes_in_each_style(void)
{
    open_terminal();
    CHANGE_MODES(modes.c_lflag &= ~(ECHOE | ECHOKE));
    EXPECT_TYPING("ab\177\25c\n", "ab^?^U\r\nc\r\n", "c\n");
    CHANGE_MODES(modes.c_lflag |= ECHOPRT);
    EXPECT_TYPING("abc\177\177d\n", "abc\\cb/d\r\n", "ad\n");
    CHANGE_MODES(modes.c_lflag = ICANON | ECHONL);
    EXPECT_TYPING("secret\n", "\r\n", "secret\n");
    EXPECT_EQUAL(ready_events(master), POLLOUT);
}

static void maps_input(void)
{
    open_terminal();
    CHANGE_MODES(modes.c_lflag = IEXTEN, modes.c_iflag = IGNCR | INLCR | IUCLC | ISTRIP);
    send_text(master, "A\r\n\xe2");
    EXPECT_ARRIVES(slave, "a\rb");
    CHANGE_MODES(modes.c_iflag = PARMRK);
    send_text(master, "\xff\r");
    EXPECT_ARRIVES(slave, "\xff\xff\r");
}

static void maps_output(void)
{
    open_terminal();
    CHANGE_MODES(modes.c_oflag = OPOST | ONLCR | XTABS | OLCUC | ONOCR);
    EXPECT_OUTPUT("\rab\tc\r\n", "AB      C\r\r\n");
    CHANGE_MODES(modes.c_oflag = OPOST | OCRNL);
    EXPECT_OUTPUT("a\r\t\n", "a\n\t\n");
    CHANGE_MODES(modes.c_oflag = ONLCR);
    EXPECT_OUTPUT("a\n", "a\n");
}

static void cuts_a_line_that_is_too_long(void)
{
    open_terminal();
    CHANGE_MODES(modes.c_lflag &= ~ECHO);
    static char keys[5001];
    memset(keys, 'x', sizeof(keys) - 1);
    send_text(master, keys);
    send_text(master, "\n");
    const char *line = read_once(slave);
    EXPECT_EQUAL(strlen(line), 4096);
    EXPECT_EQUAL(line[4095], '\n');
}

static void keeps_input_across_a_change_of_mode(void)
{
    open_terminal();
    send_text(master, "a\nb");
    EXPECT_ARRIVES(master, "a\r\nb");
    CHANGE_MODES(modes.c_lflag &= ~ICANON);
    EXPECT_TEXT(read_once(slave), "a\nb");
    send_text(master, "c\rd");
    EXPECT_ARRIVES(master, "c\r\nd");
    CHANGE_MODES(modes.c_lflag |= ICANON);
    EXPECT_TEXT(read_once(slave), "c\nd");
}

static long milliseconds(void)
{
    struct timespec now;
    MUST(clock_gettime(CLOCK_MONOTONIC, &now));
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void obeys_minimum_and_time(void)
{
    open_terminal();
    CHANGE_MODES(cfmakeraw(&modes), modes.c_cc[VMIN] = 0);
    EXPECT_TEXT(read_once(slave), "");
    CHANGE_MODES(modes.c_cc[VTIME] = 1);
    long start = milliseconds();
    EXPECT_TEXT(read_once(slave), "");
    EXPECT(milliseconds() - start >= 90);
    CHANGE_MODES(modes.c_cc[VMIN] = 3);
    send_text(master, "a");
    EXPECT_TEXT(read_once(slave), "a");

    CHANGE_MODES(modes.c_cc[VTIME] = 0);
    send_text(master, "ab");
    EXPECT_EQUAL(ready_events(slave), POLLOUT);
    pid_t reader = MUST(fork());
    if (reader == 0) {
        EXPECT_TEXT(read_once(slave), "abc");
        _exit(0);
    }
    wait_until_asleep(reader);
    send_text(master, "c");
    EXPECT_EXIT(reader, 0);
}

static void stops_and_starts_output(void)
{
    open_terminal();
    MUST(fcntl(slave, F_SETFL, O_NONBLOCK));
    send_text(master, "\23a\n");
    EXPECT_ARRIVES(slave, "a\n");
    EXPECT_ERROR(write(slave, "x", 1), EAGAIN);
    EXPECT_EQUAL(ready_events(master), POLLOUT);
    send_text(master, "\21");
    EXPECT_ARRIVES(master, "a\r\n");

    MUST(tcflow(slave, TCOOFF));
    send_text(master, "\21\n");
    EXPECT_ARRIVES(slave, "\n");
    EXPECT_ERROR(write(slave, "x", 1), EAGAIN);
    MUST(tcflow(slave, TCOON));
    EXPECT_OUTPUT("x", "\r\nx");
    MUST(tcflow(slave, TCIOFF));
    EXPECT_ARRIVES(master, "\23");
}

static void flushes(void)
{
    open_terminal();
    send_text(master, "a\n");
    EXPECT_ARRIVES(master, "a\r\n");
    MUST(tcflush(slave, TCIFLUSH));
    EXPECT_EQUAL(ready_events(slave), POLLOUT);
    send_text(master, "b\n");
    EXPECT_ARRIVES(master, "b\r\n");
    send_text(master, "\3");
    EXPECT_ARRIVES(master, "^C");
    EXPECT_TYPING("c\n", "c\r\n", "c\n");
    send_text(slave, "d");
    EXPECT_EQUAL(ready_events(master), POLLIN | POLLOUT);
    MUST(tcflush(master, TCIFLUSH));
    EXPECT_EQUAL(ready_events(master), POLLOUT);
    EXPECT_ERROR(tcflush(slave, 9), EINVAL);
}

static void reports_status_in_packet_mode(void)
{
    open_terminal();
    MUST(ioctl(master, TIOCPKT, &(int){1}));
    EXPECT_ERROR(ioctl(slave, TIOCPKT, &(int){1}), ENOTTY);
    EXPECT_EQUAL(ready_events(master), POLLOUT);
    MUST(tcflush(slave, TCIOFLUSH));
    EXPECT_EQUAL(ready_events(master), POLLIN | POLLPRI | POLLOUT);
    EXPECT_EQUAL(read_once(master)[0], TIOCPKT_FLUSHREAD | TIOCPKT_FLUSHWRITE);
    CHANGE_MODES(modes.c_iflag &= ~IXON);
    EXPECT_EQUAL(read_once(master)[0], TIOCPKT_NOSTOP);
    send_text(slave, "a");
    const char *packet = read_once(master);
    EXPECT_EQUAL(packet[0], TIOCPKT_DATA);
    EXPECT_TEXT(packet + 1, "a");
}

static void pour(int from, int to)
{
    static unsigned char data[200000];
    pid_t writer = MUST(fork());
    if (writer == 0) {
        for (size_t index = 0; index < sizeof(data); index++)
            data[index] = index % 251;
        EXPECT_EQUAL(write(from, data, sizeof(data)), sizeof(data));
        _exit(0);
    }
    for (size_t done = 0; done < sizeof(data);)
        done += MUST(read(to, data + done, sizeof(data) - done));
    for (size_t index = 0; index < sizeof(data); index++)
        EXPECT_EQUAL(data[index], index % 251);
    EXPECT_EXIT(writer, 0);
}

static void loses_nothing_when_raw(void)
{
    open_terminal();
    CHANGE_MODES(cfmakeraw(&modes));
    pour(master, slave);
    pour(slave, master);
}

TEST_MAIN(CASE(starts_canonical_with_echo), CASE(reads_a_line_at_a_time),
          CASE(ends_lines_and_files), CASE(edits_the_line), CASE(echoes_in_each_style),
          CASE(maps_input), CASE(maps_output), CASE(cuts_a_line_that_is_too_long),
          CASE(keeps_input_across_a_change_of_mode), CASE(obeys_minimum_and_time),
          CASE(stops_and_starts_output), CASE(flushes), CASE(reports_status_in_packet_mode),
          CASE(loses_nothing_when_raw))
