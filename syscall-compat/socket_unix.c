/* Unix sockets: names, connections and the three kinds of data. */
#include <linux/sockios.h>
#include <sys/stat.h>

#include "syscall-compat/sockets.h"

static void path_names(void)
{
    int listener = listening_socket(SOCK_STREAM, unix_address("door"), 1);
    struct stat status;
    MUST(stat("door", &status));
    EXPECT_EQUAL(status.st_mode, S_IFSOCK | 0755);
    EXPECT_ERROR(open("door", O_RDWR), ENXIO);
    EXPECT_EQUAL(name_of(listener).length, 2 + sizeof("door"));
    int other = MUST(socket(AF_UNIX, SOCK_STREAM, 0));
    EXPECT_ERROR(bind_to(other, unix_address("door")), EADDRINUSE);
    EXPECT_ERROR(bind_to(other, unix_address("none/door")), ENOENT);
    EXPECT_ERROR(bind_to(listener, unix_address("second")), EINVAL);
    EXPECT_ERROR(access("second", F_OK), ENOENT);

    MUST(rename("door", "gate"));
    MUST(symlink("gate", "sign"));
    EXPECT_ERROR(connect_to(other, unix_address("door")), ENOENT);
    MUST(connect_to(other, unix_address("sign")));
    EXPECT_TEXT(peer_of(other).un.sun_path, "door");
    int accepted = MUST(accept(listener, NULL, NULL));
    EXPECT_TEXT(name_of(accepted).un.sun_path, "door");
    EXPECT_EQUAL(peer_of(accepted).length, 2);
    EXPECT_ERROR(connect_to(other, unix_address("gate")), EISCONN);
}

static void refusals(void)
{
    int fd = MUST(socket(AF_UNIX, SOCK_STREAM, 0));
    write_file("plain", "");
    EXPECT_ERROR(connect_to(fd, unix_address("plain")), ECONNREFUSED);
    int server = bound_socket(SOCK_STREAM, unix_address("door"));
    EXPECT_ERROR(connect_to(fd, unix_address("door")), ECONNREFUSED);
    MUST(close(server));
    EXPECT_ERROR(connect_to(fd, unix_address("door")), ECONNREFUSED);
    bound_socket(SOCK_DGRAM, unix_address("box"));
    EXPECT_ERROR(connect_to(fd, unix_address("box")), EPROTOTYPE);
    EXPECT_ERROR(listen(fd, 1), EINVAL);
    EXPECT_ERROR(accept(fd, NULL, NULL), EINVAL);
    EXPECT_ERROR(send(fd, "x", 1, 0), ENOTCONN);
    EXPECT_ERROR(receive_byte(fd, 0), EINVAL);
    EXPECT_EQUAL(events_of(fd), POLLOUT | POLLHUP);
    listening_socket(SOCK_STREAM, unix_address("private"), 1);
    become_nobody();
    EXPECT_ERROR(connect_to(fd, unix_address("private")), EACCES);
}

static void abstract_names(void)
{
    enter_private_network();
    struct address name = unix_address("@abstract");
    int listener = listening_socket(SOCK_STREAM, name, 1);
    EXPECT_EQUAL(name_of(listener).length, name.length);
    int other = MUST(socket(AF_UNIX, SOCK_STREAM, 0));
    EXPECT_ERROR(bind_to(other, name), EADDRINUSE);
    bound_socket(SOCK_DGRAM, name);
    struct address longer = name;
    longer.length++;
    EXPECT_ERROR(connect_to(other, longer), ECONNREFUSED);
    MUST(connect_to(other, name));
    EXPECT(strstr(read_file("/proc/net/unix"), " @abstract\n"));
    MUST(close(listener));
    bound_socket(SOCK_STREAM, name);

    struct address chosen = name_of(bound_socket(SOCK_DGRAM, unix_address("")));
    EXPECT_EQUAL(chosen.length, 8);
    EXPECT_EQUAL(strspn(chosen.un.sun_path + 1, "0123456789abcdef"), 5);
}

static void backlog(void)
{
    struct address name = unix_address("door");
    int listener = listening_socket(SOCK_STREAM, name, 1);
    EXPECT_EQUAL(events_of(listener), 0);
    int first = connected_socket(SOCK_STREAM, name);
    connected_socket(SOCK_STREAM, name);
    EXPECT_ERROR(connect_to(MUST(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0)), name), EAGAIN);
    EXPECT_EQUAL(events_of(listener), POLLIN);
    send_text(first, "early");
    pid_t child = MUST(fork());
    if (child == 0) {
        MUST(close(listener));
        EXPECT_ERROR(receive_byte(connected_socket(SOCK_STREAM, name), 0), ECONNRESET);
        _exit(0);
    }
    wait_until_asleep(child);
    EXPECT_TEXT(receive_text(MUST(accept(listener, NULL, NULL)), 0), "early");
    MUST(accept(listener, NULL, NULL));
    await_events(listener, POLLIN);
    MUST(close(listener));
    EXPECT_EXIT(child, 0);
}

static void stream_data(void)
{
    struct pair pair = unix_pair(SOCK_STREAM);
    send_text(pair.near, "ab");
    send_text(pair.near, "cd");
    EXPECT_EQUAL(ioctl_value(pair.far, FIONREAD), 4);
    EXPECT(ioctl_value(pair.near, SIOCOUTQ) >= 4);
    EXPECT_TEXT(receive_text(pair.far, MSG_PEEK), "abcd");
    EXPECT_ERROR(recv(pair.far, (void *)8, 4, 0), EFAULT);
    EXPECT_TEXT(receive_text(pair.far, 0), "abcd");
    EXPECT_ERROR(receive_byte(pair.far, MSG_DONTWAIT), EAGAIN);
    EXPECT_EQUAL(read(pair.far, "", 0), 0);
    EXPECT_ERROR(send_to(pair.near, "x", unix_address("door")), EISCONN);

    size_t total = fill_socket(pair.near);
    EXPECT_EQUAL(events_of(pair.near), 0);
    static char sink[1 << 20];
    EXPECT_EQUAL(recv(pair.far, sink, total, MSG_WAITALL), total);
    EXPECT_EQUAL(events_of(pair.near), POLLOUT);
}

static void peek_offset(void)
{
    struct pair pair = unix_pair(SOCK_STREAM);
    MUST(set_option(pair.far, SOL_SOCKET, SO_PEEK_OFF, 1));
    send_text(pair.near, "abc");
    EXPECT_TEXT(receive_text(pair.far, MSG_PEEK), "bc");
    EXPECT_ERROR(receive_byte(pair.far, MSG_PEEK | MSG_DONTWAIT), EAGAIN);
    EXPECT_EQUAL(receive_byte(pair.far, 0), 1);
    EXPECT_EQUAL(option_of(pair.far, SOL_SOCKET, SO_PEEK_OFF), 2);
}

static void stream_ends(void)
{
    block_signal(SIGPIPE);
    struct pair pair = unix_pair(SOCK_STREAM);
    send_text(pair.near, "last");
    MUST(shutdown(pair.near, SHUT_WR));
    EXPECT_EQUAL(events_of(pair.far), POLLIN | POLLOUT | POLLRDHUP);
    EXPECT_ERROR(send(pair.near, "x", 1, MSG_NOSIGNAL), EPIPE);
    EXPECT(!take_signal(SIGPIPE));
    EXPECT_ERROR(write(pair.near, "x", 1), EPIPE);
    EXPECT(take_signal(SIGPIPE));
    EXPECT_TEXT(receive_text(pair.far, MSG_WAITALL), "last");
    EXPECT_EQUAL(receive_byte(pair.far, 0), 0);
    send_text(pair.far, "unread");
    MUST(close(pair.near));
    EXPECT_EQUAL(events_of(pair.far), POLLIN | POLLOUT | POLLRDHUP | POLLHUP | POLLERR);
    EXPECT_ERROR(receive_byte(pair.far, 0), ECONNRESET);
    EXPECT_EQUAL(receive_byte(pair.far, 0), 0);
    EXPECT_EQUAL(peer_of(pair.far).length, 2);

    pair = unix_pair(SOCK_STREAM);
    MUST(shutdown(pair.near, SHUT_RD));
    EXPECT_ERROR(write(pair.far, "x", 1), EPIPE);
    EXPECT_ERROR(shutdown(pair.near, 3), EINVAL);
}

static void sequenced_packets(void)
{
    block_signal(SIGPIPE);
    int listener = listening_socket(SOCK_SEQPACKET, unix_address("door"), 1);
    EXPECT_ERROR(receive_byte(MUST(socket(AF_UNIX, SOCK_SEQPACKET, 0)), 0), ENOTCONN);
    int near = connected_socket(SOCK_SEQPACKET, unix_address("door"));
    int far = MUST(accept(listener, NULL, NULL));
    send_text(near, "one");
    send_text(near, "");
    send_text(near, "three");
    EXPECT_EQUAL(ioctl_value(far, FIONREAD), 8);
    EXPECT_EQUAL(receive_byte(far, MSG_TRUNC), 3);
    EXPECT_TEXT(receive_text(far, 0), "");
    MUST(close(near));
    EXPECT_TEXT(receive_text(far, 0), "three");
    EXPECT_EQUAL(receive_byte(far, MSG_DONTWAIT), 0);
    EXPECT_ERROR(write(far, "x", 1), EPIPE);
}

static void datagrams(void)
{
    int box = bound_socket(SOCK_DGRAM, unix_address("box"));
    int named = bound_socket(SOCK_DGRAM, unix_address("named"));
    int unnamed = MUST(socket(AF_UNIX, SOCK_DGRAM, 0));
    EXPECT_ERROR(send(unnamed, "x", 1, 0), ENOTCONN);
    EXPECT_ERROR(listen(box, 1), EOPNOTSUPP);
    MUST(send_to(named, "first", unix_address("box")));
    MUST(send_to(unnamed, "two", unix_address("box")));
    EXPECT_EQUAL(ioctl_value(box, FIONREAD), 5);
    struct received message;
    receive_message(box, &message, 0, 0);
    EXPECT_TEXT(message.from.un.sun_path, "named");
    receive_message(box, &message, 0, 0);
    EXPECT_TEXT(message.text, "two");
    EXPECT_EQUAL(message.from.length, 0);

    MUST(connect_to(box, unix_address("named")));
    EXPECT_ERROR(send_to(unnamed, "x", unix_address("box")), EPERM);
    static char huge[1 << 20];
    EXPECT_ERROR(send(box, huge, sizeof(huge), 0), EMSGSIZE);
    MUST(close(named));
    EXPECT_ERROR(send(box, "x", 1, 0), ECONNREFUSED);
    EXPECT_ERROR(send(box, "x", 1, 0), ENOTCONN);
    MUST(connect_to(unnamed, unix_address("box")));
    MUST(disconnect(unnamed));
    EXPECT_ERROR(send(unnamed, "x", 1, 0), ENOTCONN);
}

static void datagram_queue_limit(void)
{
    enter_private_network();
    int box = bound_socket(SOCK_DGRAM, unix_address("box"));
    int sender = connected_socket(SOCK_DGRAM, unix_address("box"));
    int count = 0;
    while (send(sender, "x", 1, MSG_DONTWAIT) == 1)
        count++;
    EXPECT_EQUAL(count, 11);
    EXPECT_EQUAL(events_of(sender), 0);
    pid_t child = MUST(fork());
    if (child == 0) {
        await_events(sender, POLLOUT);
        _exit(0);
    }
    wait_until_asleep(child);
    EXPECT_EQUAL(receive_byte(box, 0), 1);
    EXPECT_EXIT(child, 0);

    struct pair pair = unix_pair(SOCK_DGRAM);
    for (count = 0; count < 100; count++)
        EXPECT_EQUAL(send(pair.near, "x", 1, MSG_DONTWAIT), 1);
    fill_socket(pair.near);
    EXPECT_EQUAL(events_of(pair.near), 0);
}

TEST_MAIN(CASE(path_names), CASE(refusals), CASE(abstract_names), CASE(backlog), CASE(stream_data),
          CASE(peek_offset), CASE(stream_ends), CASE(sequenced_packets), CASE(datagrams),
          CASE(datagram_queue_limit))
