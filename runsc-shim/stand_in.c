#include "runsc-shim/stand_in.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "platform/host/jail.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"
#include "runsc-shim/host_process.h"
#include "runsc-shim/options.h"

enum { PRESERVED_MAX = 100 };

static sigset_t caught_signals(void)
{
    sigset_t signals;
    sigfillset(&signals);
    /* These let job control hold a command that uses its terminal from the background. */
    sigdelset(&signals, SIGTTIN);
    sigdelset(&signals, SIGTTOU);
    return signals;
}

static int open_signals(void)
{
    sigset_t signals = caught_signals();
    int fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    return fd < 0 ? fail_errno("cannot watch for signals") : fd;
}

/* Gives one that is meant for the guest, or zero. `sender` may be NULL. */
static int read_signal(int signals, pid_t *sender)
{
    struct signalfd_siginfo information;
    if (read(signals, &information, sizeof(information)) != sizeof(information))
        return 0;
    if (sender)
        *sender = (pid_t)information.ssi_pid;
    bool is_ours = information.ssi_signo == SIGCHLD ||
                   (information.ssi_signo == SIGPIPE && (pid_t)information.ssi_pid == getpid());
    return is_ours ? 0 : (int)information.ssi_signo;
}

static int open_terminal(struct stand_in *stand_in, const struct process_config *process)
{
    const char *console_socket = stand_in->attachment->console_socket;
    if (!process->terminal)
        return console_socket ? fail("--console-socket needs a process with a terminal") : 0;
    if (stand_in->attachment->detach && !console_socket)
        return fail("a detached process with a terminal needs --console-socket; for plain "
                    "standard streams, set process.terminal to false");
    TRY(terminal_open(&stand_in->terminal, process->rows, process->columns));
    return console_socket ? terminal_hand_over(&stand_in->terminal, console_socket) : 0;
}

static int gather_streams(struct stand_in *stand_in, const struct process_config *process)
{
    uint32_t preserved = 0;
    if (stand_in->attachment->preserved)
        TRY(parse_number(stand_in->attachment->preserved, "--preserve-fds", PRESERVED_MAX,
                         &preserved));
    TRY(open_terminal(stand_in, process));
    if (process->terminal)
        descriptors_add(&stand_in->streams, stand_in->terminal.slave);
    for (int fd = process->terminal ? STDERR_FILENO + 1 : 0; fd <= STDERR_FILENO + (int)preserved;
         fd++) {
        if (fcntl(fd, F_GETFD) != 0) /* the command's own are all close-on-exec */
            return fail("--preserve-fds: descriptor %d is not open", fd);
        descriptors_add(&stand_in->streams, fd);
    }
    return 0;
}

/* With the terminal as its own, the stand-in hears of a new size and of a hang-up. */
static void become_stand_in(struct stand_in *stand_in)
{
    prctl(PR_SET_NAME, "runsc-c-standin");
    if (!stand_in->attachment->detach)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    setsid();
    stand_in->null = open("/dev/null", O_RDWR | O_CLOEXEC);
    close_fd(&stand_in->terminal.master);
    if (stand_in->terminal.slave >= 0)
        ioctl(stand_in->terminal.slave, TIOCSCTTY, 0);
}

pid_t stand_in_fork(struct stand_in *stand_in, const struct attachment *attachment,
                    const struct process_config *process)
{
    *stand_in = (struct stand_in){.attachment = attachment, .report = -1, .terminal = {-1, -1}};
    stand_in->is_job = process->is_job;
    TRY(gather_streams(stand_in, process));
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno("cannot make a socket pair");
    sigset_t signals = caught_signals();
    sigprocmask(SIG_BLOCK, &signals, NULL);
    pid_t pid = fork();
    if (pid < 0)
        return fail_errno("cannot start the stand-in");
    stand_in->pid = pid;
    stand_in->report = ends[pid == 0];
    close(ends[pid != 0]);
    if (pid == 0)
        become_stand_in(stand_in);
    else
        close_fd(&stand_in->terminal.slave);
    return pid;
}

int stand_in_await(struct stand_in *stand_in)
{
    SCOPED_MESSAGE(reply);
    struct reader result;
    TRY(connection_await(stand_in->report, &reply, &result));
    return (int)read_u32(&result);
}

int stand_in_release(struct stand_in *stand_in)
{
    if (stand_in->attachment->pid_file) {
        SCOPED_TEXT(digits);
        text_printf(&digits, "%d", stand_in->pid);
        TRY(digits.failed ? fail("out of memory")
                          : replace_file(AT_FDCWD, stand_in->attachment->pid_file, digits.data));
    }
    connection_send(stand_in->report, CONTROL_START, (struct bytes){0}, NULL);
    close_fd(&stand_in->report);
    return 0;
}

void stand_in_abandon(struct stand_in *stand_in)
{
    close_fd(&stand_in->report);
    if (stand_in->pid > 0)
        waitpid(stand_in->pid, NULL, 0);
}

/* The host ignores the stop if no shell could end it. Either way, SIGCONT is then passed on. */
static void suspend(struct terminal_relay *relay)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    relay_suspend(relay);
    (void)raise(SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    (void)raise(SIGCONT);
}

/* Without a terminal, a guest cannot stop the command unasked, and so outlast its timeout. */
int stand_in_follow(struct stand_in *stand_in)
{
    SCOPED_FD signals = TRY(open_signals());
    bool has_terminal = stand_in->terminal.master >= 0;
    struct terminal_relay relay;
    relay_begin(&relay, take_fd(&stand_in->terminal.master));
    bool may_stop = has_terminal;
    int status = 0;
    while (waitpid(stand_in->pid, &status, WNOHANG) == 0) {
        struct pollfd polls[1 + RELAY_POLLS] = {{signals, POLLIN, 0}};
        relay_prepare_poll(&relay, &polls[1]);
        poll(polls, ARRAY_LENGTH(polls), -1);
        relay_step(&relay, &polls[1]);
        pid_t sender = 0;
        int signal = polls[0].revents ? read_signal(signals, &sender) : 0;
        if (signal == SIGTSTP && sender == stand_in->pid) {
            if (may_stop)
                suspend(&relay);
            may_stop = has_terminal;
            continue;
        }
        may_stop |= signal == SIGTSTP;
        if (signal == SIGCONT)
            relay_resume(&relay);
        if (signal == SIGWINCH && has_terminal)
            relay_resize(&relay);
        else if (signal)
            kill(stand_in->pid, signal);
    }
    relay_end(&relay);
    return exit_code_of(status);
}

bool stand_in_report(struct stand_in *stand_in, int result)
{
    SCOPED_TEXT(body);
    control_add_u32(&body, result < 0 ? EIO : 0);
    if (result < 0)
        control_add_string(&body, failure_text());
    else
        control_add_u32(&body, result);
    SCOPED_MESSAGE(release);
    return connection_send(stand_in->report, CONTROL_REPLY, text_bytes(&body), NULL) == 0 &&
           result >= 0 && control_receive(stand_in->report, &release, 0, 0) == 0;
}

/* Callers wait for a guest's streams to close, so only the Sentry may hold them. */
static void let_go(const struct stand_in *stand_in, const struct stand_in_duties *duties)
{
    dup2(stand_in->null, STDIN_FILENO);
    dup2(stand_in->null, STDOUT_FILENO);
    if (stand_in->attachment->detach)
        dup2(stand_in->null, STDERR_FILENO);
    enum { OWN = 13 };
    int kept[OWN + NETWORK_DESCRIPTORS_MAX] = {STDIN_FILENO,
                                               STDOUT_FILENO,
                                               STDERR_FILENO,
                                               failure_log_fd(),
                                               duties->connection,
                                               duties->listener,
                                               duties->gofer,
                                               duties->log_fd,
                                               duties->kept,
                                               duties->watchdog ? duties->watchdog->sentry : -1,
                                               duties->host_root,
                                               duties->stubs ? duties->stubs->questions : -1,
                                               duties->stubs ? duties->stubs->processes : -1};
    jail_keep_descriptors(
        kept, OWN + (duties->network ? network_descriptors(duties->network, &kept[OWN]) : 0));
}

static void forward_signal(const struct stand_in *stand_in, int connection, uint32_t signal)
{
    if (signal == SIGWINCH && stand_in->terminal.slave >= 0)
        connection_send(connection, CONTROL_RESIZE, (struct bytes){0}, NULL);
    else if (signal)
        connection_send(connection, CONTROL_SIGNAL, BYTES_OF(signal), NULL);
}

/* No guest code runs before the first of these, which is usually that of `start`. */
static void pass_connection_in(const struct stand_in_duties *duties)
{
    watchdog_start(duties->watchdog);
    SCOPED_FD accepted = accept4(duties->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (accepted >= 0)
        connection_send(duties->connection, CONTROL_ATTACH, (struct bytes){0},
                        &(struct descriptors){{accepted}, 1});
}

int stand_in_serve(struct stand_in *stand_in, const struct stand_in_duties *duties)
{
    let_go(stand_in, duties);
    SCOPED_FD signals = TRY(open_signals());
    enum { CONNECTION, GOFER, NETWORK, POLICY, SIGNALS, LISTENER, STUBS };
    for (;;) {
        int alarm = duties->network ? network_alarm(duties->network) : -1;
        int policy = duties->network ? network_policy_alarm(duties->network) : -1;
        struct pollfd polls[] = {
            [CONNECTION] = {duties->connection, POLLIN, 0},
            [GOFER] = {duties->gofer, POLLIN, 0},
            [NETWORK] = {alarm, POLLIN, 0},
            [POLICY] = {policy, POLLIN, 0},
            [SIGNALS] = {signals, POLLIN, 0},
            [LISTENER] = {duties->listener, POLLIN, 0},
            [STUBS] = {duties->stubs ? duties->stubs->questions : -1, POLLIN, 0}};
        poll(polls, ARRAY_LENGTH(polls),
             duties->watchdog ? watchdog_patience(duties->watchdog) : -1);
        /* A Gofer ends with the sandbox, perhaps just after the connection was looked at. */
        bool lost =
            polls[GOFER].revents || (polls[NETWORK].revents && !network_attend(duties->network));
        if (lost && poll(&polls[CONNECTION], 1, 0) != 1)
            return -1;
        if (polls[CONNECTION].revents) {
            int status = TRY(connection_await_exit(duties->connection));
            if (!stand_in->is_job || !WIFSTOPPED(status))
                return exit_code_of(status);
            kill(getppid(), SIGTSTP);
        }
        if (polls[POLICY].revents)
            network_attend_policy(duties->network);
        if (polls[SIGNALS].revents)
            forward_signal(stand_in, duties->connection, read_signal(signals, NULL));
        if (polls[LISTENER].revents)
            pass_connection_in(duties);
        if (polls[STUBS].revents)
            stub_reader_answer(duties->stubs);
        int code = duties->watchdog ? watchdog_check(duties->watchdog) : 0;
        if (code)
            return code;
    }
}
