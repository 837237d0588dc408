/*
 * The stand-in: the host process that callers take for a guest process. Its pid is in the pid
 * file, signals to it reach the guest, and it exits with the guest's status. The Sentry kills the
 * guest process if the stand-in is lost.
 *
 * The command forks it, and it makes the guest process and says that it is ready. The command then
 * records it and releases it; a stand-in whose command dies before that ends too.
 */
#pragma once

#include "gofer/fs/stub_reader.h"
#include "runsc-shim/config/config.h"
#include "runsc-shim/connection.h"
#include "runsc-shim/network.h"
#include "runsc-shim/terminal.h"
#include "runsc-shim/watchdog.h"

/* How the caller is attached to the process: the options that create, run and exec share. */
struct attachment {
    bool detach;
    const char *pid_file;
    const char *console_socket;
    const char *preserved; /* how many descriptors after the standard three to pass on */
};

#define ATTACHMENT_OPTIONS(attachment)                                                         \
    {"pid-file", 0, "FILE", "write the pid to FILE", .value = &(attachment).pid_file},         \
        {"console-socket", 0, "PATH", "send the terminal's master to this Unix socket",        \
         .value = &(attachment).console_socket},                                               \
    {                                                                                          \
        "preserve-fds", 0, "N", "pass on N more descriptors", .value = &(attachment).preserved \
    }

struct stand_in {
    const struct attachment *attachment;
    pid_t pid;
    bool is_job; /* the command stops when the guest process does */
    int report;  /* between the command and the stand-in */
    int null;    /* the stand-in's own standard streams, later */
    struct terminal terminal;
    struct descriptors streams; /* for the guest process */
};

/* As fork, but gives -1 with the failure recorded. Most signals stay blocked in both. */
pid_t stand_in_fork(struct stand_in *stand_in, const struct attachment *attachment,
                    const struct process_config *process);

/* In the command. The first gives what the stand-in passed to stand_in_report, or its failure. */
int stand_in_await(struct stand_in *stand_in);
int stand_in_release(struct stand_in *stand_in);

/* Ends a stand-in that was not released, and waits for it. */
void stand_in_abandon(struct stand_in *stand_in);

/* Relays signals and the terminal until the stand-in exits, and gives its exit code. */
int stand_in_follow(struct stand_in *stand_in);

/* In the stand-in: reports `result`, or the recorded failure, and gives whether to go on. */
bool stand_in_report(struct stand_in *stand_in, int result);

/* What a stand-in attends to. */
struct stand_in_duties {
    int connection;                  /* the one that made the guest process */
    int listener;                    /* whose connections it passes to the Sentry; or -1 */
    int gofer;                       /* a pidfd, whose end is the end of the sandbox; or -1 */
    int log_fd;                      /* or -1 */
    int kept;                        /* another descriptor to leave open; or -1 */
    int host_root;                   /* one more; or zero */
    struct stub_reader *stubs;       /* or NULL */
    struct sandbox_network *network; /* or NULL */
    struct watchdog *watchdog;       /* or NULL */
};

/*
 * Closes everything else, and serves until the guest process ends. Gives its exit code, or -1,
 * without recording a failure, if the sandbox was lost first. At a limit, it gives what
 * watchdog_check does.
 */
int stand_in_serve(struct stand_in *stand_in, const struct stand_in_duties *duties);
