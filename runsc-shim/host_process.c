#include "runsc-shim/host_process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"

enum { STAT_BYTES_MAX = 4096, STATE_FIELD = 3, START_TIME_FIELD = 22, SIGNALLED_BASE = 128 };

struct host_process host_process_find(pid_t pid)
{
    char path[32];
    (void)snprintf(path, sizeof(path), "/proc/%d/stat", pid);
    SCOPED_TEXT(content);
    if (read_whole_file(AT_FDCWD, path, STAT_BYTES_MAX, &content) < 0 || !content.length)
        return (struct host_process){0};
    const char *name_end = strrchr(content.data, ')');
    const char *space = name_end ? strchr(name_end, ' ') : NULL;
    if (!space || space[1] == 'Z' || space[1] == 'X')
        return (struct host_process){0};
    for (int field = STATE_FIELD; space && field < START_TIME_FIELD; field++)
        space = strchr(&space[1], ' ');
    return space ? (struct host_process){pid, strtoull(space, NULL, 10)} : (struct host_process){0};
}

bool host_process_is_alive(struct host_process process)
{
    if (!process.pid)
        return false;
    struct host_process found = host_process_find(process.pid);
    return found.pid && found.start_time == process.start_time;
}

int host_process_open(struct host_process process)
{
    SCOPED_FD handle = process.pid ? pidfd_open(process.pid, 0) : -1;
    return handle >= 0 && host_process_is_alive(process) ? take_fd(&handle) : -1;
}

int host_process_folder(pid_t pid)
{
    char path[32];
    (void)snprintf(path, sizeof(path), "/proc/%d", pid);
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int host_process_signal(struct host_process process, int signal)
{
    SCOPED_FD handle = host_process_open(process);
    if (handle >= 0 && pidfd_send_signal(handle, signal, NULL, 0) < 0 && errno != ESRCH)
        return fail_errno("cannot signal process %d", process.pid);
    return 0;
}

bool host_process_await(struct host_process process, int milliseconds)
{
    SCOPED_FD handle = host_process_open(process);
    return handle < 0 || poll(&(struct pollfd){handle, POLLIN, 0}, 1, milliseconds) == 1;
}

int exit_code_of(int status)
{
    return WIFEXITED(status) ? WEXITSTATUS(status) : SIGNALLED_BASE + WTERMSIG(status);
}
