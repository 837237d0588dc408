/* The network Gofer's layers, tried where it would install its filter; and the proxy's filter. */
#include <errno.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <sched.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gofer/net/gofer.h"
#include "platform/base/syscall.h"
#include "platform/host/filter.h"
#include "tests/unit/gofer_host.h"
#include "tests/unit/unit.h"

enum { LANDLOCK_USED = 2, LANDLOCK_WITH_SCOPES = 6, BAD_FD = -1 };

extern const struct filter network_gofer_filter, proxy_filter;
int __real_filter_install(const struct filter *filter);

static int (*attempt)(void);

/* A Gofer that does not start exits with 1. */
int __wrap_filter_install(const struct filter *filter);
int __wrap_filter_install(const struct filter *filter)
{
    (void)filter;
    return (int)HOST_SYSCALL(SYS_exit_group, attempt() < 0 ? errno + 1 : 0);
}

/* Gives its errno, in a Gofer of this test's user whose first export is "volume". */
static int error_of(int (*tried)(void))
{
    struct stat source;
    int link[2], status[2];
    ck_assert_int_eq(stat("volume", &source), 0);
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, link) | pipe(status), 0);
    struct socket_mount mount = {.destination = "/volume",
                                 .source = "volume",
                                 .device = source.st_dev,
                                 .inode = source.st_ino,
                                 .is_folder = true};
    attempt = tried;
    pid_t gofer = fork();
    if (gofer == 0 && unshare(CLONE_NEWNET) == 0)
        network_gofer_main(&(struct network_gofer_config){.link = link[0],
                                                          .status_fd = status[1],
                                                          .log_fd = -1,
                                                          .mounts = &mount,
                                                          .mount_count = 1});
    if (gofer == 0)
        _exit(1);
    int ended = 0;
    ck_assert_int_eq(waitpid(gofer, &ended, 0), gofer);
    ck_assert_msg(WIFEXITED(ended) && WEXITSTATUS(ended) != 1, "the Gofer did not start");
    return MAX(WEXITSTATUS(ended) - 1, 0);
}

static int read_file(void)
{
    return open("/0/file", O_RDONLY);
}

static int make_folder(void)
{
    return mkdir("/0/folder", 0755);
}

static int remove_file(void)
{
    return unlink("/0/file");
}

static int bind_socket(void)
{
    struct sockaddr_un name = {AF_UNIX, "/0/socket"};
    return bind(socket(AF_UNIX, SOCK_STREAM, 0), (struct sockaddr *)&name, sizeof(name));
}

static int probe_parent(void)
{
    return kill(getppid(), 0);
}

START_TEST(landlock_lets_it_only_bind_sockets)
{
    scratch_enter();
    put_file("volume/file", "content");
    int64_t version =
        HOST_SYSCALL(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    int refusal = version >= LANDLOCK_USED ? EACCES : 0;
    ck_assert_int_eq(error_of(bind_socket), 0);
    ck_assert_int_eq(error_of(read_file), refusal);
    ck_assert_int_eq(error_of(make_folder), refusal);
    ck_assert_int_eq(error_of(remove_file), refusal);
    ck_assert_int_eq(error_of(probe_parent), version >= LANDLOCK_WITH_SCOPES ? EPERM : 0);
}
END_TEST

static bool kills(const struct filter *filter, int call, const int64_t arguments[6])
{
    pid_t child = fork();
    if (child == 0) {
        if (__real_filter_install(filter) == 0)
            HOST_SYSCALL(call, arguments[0], arguments[1], arguments[2], arguments[3], arguments[4],
                         arguments[5]);
        HOST_SYSCALL(SYS_exit_group, 0);
    }
    int ended = 0;
    ck_assert_int_eq(waitpid(child, &ended, 0), child);
    return WIFSIGNALED(ended) && WTERMSIG(ended) == SIGSYS;
}

#define KILLS(filter, call, ...) kills(&(filter), SYS_##call, (int64_t[6]){__VA_ARGS__})

START_TEST(the_log_can_be_neither_rewritten_nor_made_setuid)
{
    const int not_appending = 0x20; /* RWF_NOAPPEND */
    ck_assert(!KILLS(network_gofer_filter, fchmod, BAD_FD, 0777));
    ck_assert(KILLS(network_gofer_filter, fchmod, BAD_FD, 04755));
    ck_assert(!KILLS(network_gofer_filter, pwritev2, BAD_FD));
    ck_assert(KILLS(network_gofer_filter, pwritev2, BAD_FD, [5] = not_appending));
}
END_TEST

START_TEST(the_proxy_makes_only_tcp_and_udp_sockets)
{
    ck_assert(!KILLS(proxy_filter, socket, AF_INET, SOCK_STREAM));
    ck_assert(!KILLS(proxy_filter, socket, AF_INET6, SOCK_DGRAM | SOCK_NONBLOCK));
    ck_assert(KILLS(proxy_filter, socket, AF_INET, SOCK_SEQPACKET));
}
END_TEST

UNIT_MAIN("network_gofer_jail", landlock_lets_it_only_bind_sockets,
          the_log_can_be_neither_rewritten_nor_made_setuid,
          the_proxy_makes_only_tcp_and_udp_sockets)
