/* Descriptors and credentials passed over Unix sockets. */
#include <grp.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "syscall-compat/sockets.h"

static const int types[] = {SOCK_STREAM, SOCK_DGRAM, SOCK_SEQPACKET};

static ssize_t send_fd(int over, const char *text, int fd)
{
    return send_control(over, text, SOL_SOCKET, SCM_RIGHTS, &fd, sizeof(fd));
}

static int fd_in(struct received *message)
{
    return *(int *)control_data(message, SOL_SOCKET, SCM_RIGHTS, sizeof(int));
}

static struct ucred sender_of(struct received *message)
{
    return *(struct ucred *)control_data(message, SOL_SOCKET, SCM_CREDENTIALS,
                                         sizeof(struct ucred));
}

static void rights_arrive(void)
{
    for (size_t index = 0; index < 3; index++) {
        struct pair pair = unix_pair(types[index]);
        int ends[2];
        MUST(pipe(ends));
        MUST(send_fd(pair.near, "here", ends[1]));
        MUST(close(ends[1]));
        struct received message;
        receive_message(pair.far, &message, 64, MSG_PEEK);
        EXPECT_EQUAL(fcntl(fd_in(&message), F_GETFD), 0);
        MUST(close(fd_in(&message)));
        EXPECT_EQUAL(events_of(ends[0]), 0);
        receive_message(pair.far, &message, 64, MSG_CMSG_CLOEXEC);
        EXPECT_TEXT(message.text, "here");
        EXPECT_EQUAL(message.header.msg_controllen, CMSG_SPACE(sizeof(int)));
        EXPECT_EQUAL(fcntl(fd_in(&message), F_GETFD), FD_CLOEXEC);
        MUST(close(fd_in(&message)));
        EXPECT_EQUAL(events_of(ends[0]), POLLHUP);
    }
}

static void rights_end_a_read(void)
{
    struct pair pair = unix_pair(SOCK_STREAM);
    send_text(pair.near, "a");
    MUST(send_fd(pair.near, "b", pair.near));
    MUST(send_fd(pair.near, "cd", pair.near));
    send_text(pair.near, "e");
    struct received message;
    receive_message(pair.far, &message, 64, 0);
    EXPECT_TEXT(message.text, "ab");
    MUST(close(fd_in(&message)));
    EXPECT_EQUAL(receive_byte(pair.far, 0), 1);
    receive_message(pair.far, &message, 64, 0);
    EXPECT_TEXT(message.text, "de");
    EXPECT_EQUAL(message.header.msg_controllen, 0);
}

static void rights_cut_short(void)
{
    struct pair pair = unix_pair(SOCK_STREAM);
    int ends[2];
    MUST(pipe(ends));
    int three[] = {ends[0], ends[1], ends[1]};
    MUST(send_control(pair.near, "x", SOL_SOCKET, SCM_RIGHTS, three, sizeof(three)));
    MUST(send_fd(pair.near, "y", ends[1]));
    MUST(send_fd(pair.near, "z", ends[1]));
    MUST(close(ends[1]));
    struct received message;
    receive_message(pair.far, &message, CMSG_LEN(sizeof(int)), 0);
    EXPECT_EQUAL(message.header.msg_flags, MSG_CTRUNC);
    int last = fd_in(&message);
    receive_message(pair.far, &message, 0, 0);
    EXPECT_EQUAL(message.header.msg_flags, MSG_CTRUNC);
    MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){last + 1, last + 1}));
    receive_message(pair.far, &message, 64, 0);
    EXPECT_EQUAL(message.header.msg_flags, MSG_CTRUNC);
    EXPECT_EQUAL(message.header.msg_controllen, 0);
    EXPECT_EQUAL(events_of(ends[0]), POLLHUP);
}

static void bad_control(void)
{
    struct pair pair = unix_pair(SOCK_STREAM);
    EXPECT_ERROR(send_fd(pair.near, "x", 999), EBADF);
    int many[254];
    for (size_t index = 0; index < 254; index++)
        many[index] = pair.far;
    EXPECT_ERROR(send_control(pair.near, "x", SOL_SOCKET, SCM_RIGHTS, many, sizeof(many)), EINVAL);
    EXPECT_ERROR(send_control(pair.near, "x", SOL_SOCKET, 999, many, 4), EINVAL);
    EXPECT_ERROR(send_control(pair.near, "x", SOL_SOCKET, SCM_CREDENTIALS, many, 4), EINVAL);
    struct cmsghdr overlong = {100, SOL_SOCKET, SCM_RIGHTS};
    struct msghdr header = {.msg_control = &overlong, .msg_controllen = sizeof(overlong)};
    EXPECT_ERROR(sendmsg(pair.near, &header, 0), EINVAL);
    EXPECT_EQUAL(events_of(pair.far), POLLOUT);
    EXPECT_EQUAL(send_control(pair.near, "x", SOL_IP, 999, many, 4), 1);
}

/* Linux looks for cycles when a Unix socket is closed, and may finish later. */
static void await_collection(int read_end)
{
    while (events_of(read_end) != POLLHUP) {
        MUST(close(MUST(socket(AF_UNIX, SOCK_DGRAM, 0))));
        usleep(1000);
    }
}

static void cycles_are_collected(void)
{
    int ends[2];
    MUST(pipe(ends));
    struct pair outside = unix_pair(SOCK_STREAM);
    struct pair loop = unix_pair(SOCK_STREAM);
    MUST(send_fd(loop.near, "1", loop.far));
    MUST(send_fd(loop.far, "2", loop.near));
    MUST(send_fd(loop.near, "3", ends[1]));
    MUST(send_fd(outside.near, "4", loop.far));
    MUST(close(ends[1]));
    MUST(close(loop.near));
    MUST(close(loop.far));
    MUST(close(outside.near));
    usleep(50000);
    EXPECT_EQUAL(events_of(ends[0]), 0);
    struct received message;
    receive_message(outside.far, &message, 64, 0);
    EXPECT_TEXT(receive_text(fd_in(&message), MSG_PEEK), "1");
    MUST(close(fd_in(&message)));
    await_collection(ends[0]);
}

static void cycles_through_a_backlog(void)
{
    int ends[2];
    MUST(pipe(ends));
    int listener = listening_socket(SOCK_STREAM, unix_address("door"), 1);
    int client = connected_socket(SOCK_STREAM, unix_address("door"));
    MUST(send_fd(client, "1", listener));
    MUST(send_fd(client, "2", ends[1]));
    MUST(close(ends[1]));
    MUST(close(listener));
    await_collection(ends[0]);
}

static void long_chains_unwind(void)
{
    MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1000, 1000}));
    int ends[2];
    MUST(pipe(ends));
    int held = ends[1];
    for (int depth = 0; depth < 900; depth++) {
        struct pair pair = unix_pair(SOCK_DGRAM);
        MUST(send_fd(pair.near, "x", held));
        MUST(close(pair.near));
        MUST(close(held));
        held = pair.far;
    }
    EXPECT_EQUAL(events_of(ends[0]), 0);
    MUST(close(held));
    await_collection(ends[0]);
}

static void too_many_in_flight(void)
{
    struct pair pair = unix_pair(SOCK_STREAM);
    MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){20, 20}));
    become_nobody();
    int sent = 0;
    while (send_fd(pair.near, "x", pair.near) == 1)
        EXPECT(++sent <= 21);
    EXPECT_EQUAL(errno, ETOOMANYREFS);
}

static void credentials_arrive(void)
{
    for (size_t index = 0; index < 3; index++) {
        struct pair pair = unix_pair(types[index]);
        MUST(set_option(pair.far, SOL_SOCKET, SO_PASSCRED, 1));
        send_text(pair.near, "root");
        pid_t child = MUST(fork());
        if (child == 0) {
            become_nobody();
            struct ucred claim = {getpid(), 0, getgid()};
            EXPECT_ERROR(
                send_control(pair.near, "x", SOL_SOCKET, SCM_CREDENTIALS, &claim, sizeof(claim)),
                EPERM);
            send_text(pair.near, "nobody");
            _exit(0);
        }
        EXPECT_EXIT(child, 0);
        struct ucred claim = {getpid(), 7, 8};
        MUST(send_control(pair.near, "claim", SOL_SOCKET, SCM_CREDENTIALS, &claim, sizeof(claim)));
        struct received message;
        receive_message(pair.far, &message, 64, 0);
        EXPECT_TEXT(message.text, "root");
        EXPECT_EQUAL(sender_of(&message).pid, getpid());
        receive_message(pair.far, &message, 64, 0);
        EXPECT_EQUAL(sender_of(&message).pid, child);
        EXPECT_EQUAL(sender_of(&message).uid, 65534);
        receive_message(pair.far, &message, 64, 0);
        EXPECT_EQUAL(sender_of(&message).gid, 8);
    }
}

static void peer_credentials(void)
{
    umask(0);
    int listener = listening_socket(SOCK_STREAM, unix_address("door"), 1);
    struct ucred peer;
    socklen_t length = sizeof(peer);
    pid_t child = MUST(fork());
    if (child == 0) {
        MUST(setgroups(2, (gid_t[]){5, 6}));
        MUST(seteuid(9));
        int fd = connected_socket(SOCK_STREAM, unix_address("door"));
        MUST(getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length));
        _exit(peer.pid == getppid() && peer.uid == 0 ? 0 : 1);
    }
    EXPECT_EXIT(child, 0);
    int fd = MUST(accept(listener, NULL, NULL));
    MUST(getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length));
    EXPECT_EQUAL(peer.pid, child);
    EXPECT_EQUAL(peer.uid, 9);
    gid_t groups[2];
    length = 4;
    EXPECT_ERROR(getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &length), ERANGE);
    EXPECT_EQUAL(length, 8);
    MUST(getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &length));
    EXPECT_EQUAL(groups[1], 6);
    length = sizeof(peer);
    MUST(
        getsockopt(MUST(socket(AF_UNIX, SOCK_STREAM, 0)), SOL_SOCKET, SO_PEERCRED, &peer, &length));
    EXPECT_EQUAL(peer.pid, 0);
    EXPECT_EQUAL(peer.uid, (uid_t)-1);
}

TEST_MAIN(CASE(rights_arrive), CASE(rights_end_a_read), CASE(rights_cut_short), CASE(bad_control),
          CASE(cycles_are_collected), CASE(cycles_through_a_backlog), CASE(long_chains_unwind),
          CASE(too_many_in_flight), CASE(credentials_arrive), CASE(peer_credentials))
