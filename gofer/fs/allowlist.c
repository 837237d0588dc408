/* Every host call that the file Gofer can make once it has started. */
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "platform/host/allowlist.h"

static void allow_names(struct allowlist *list)
{
    ALLOW(list, openat, "walks one name, and reopens a descriptor");
    ALLOW(list, statx, "reads attributes");
    ALLOW(list, fstatfs, "reads a filesystem's kind and usage");
    ALLOW(list, getdents64, "lists a directory");
    ALLOW(list, readlinkat, "reads a symlink");
    ALLOW(list, mkdirat, "makes a directory");
    ALLOW(list, mknodat, "makes a FIFO, socket or device node");
    ALLOW(list, symlinkat, "makes a symlink");
    ALLOW(list, linkat, "makes a hard link");
    ALLOW(list, unlinkat, "removes a name");
    ALLOW(list, renameat2, "renames");
    ALLOW(list, inotify_add_watch, "lets the Sentry hear of changes to a directory");
    ALLOW(list, inotify_rm_watch, "ends that when the Sentry forgets the directory");
}

static void allow_contents(struct allowlist *list)
{
    ALLOW(list, fchmodat, "changes a mode");
    ALLOW(list, fchownat, "changes an owner");
    ALLOW(list, utimensat, "changes times");
    ALLOW(list, ftruncate, "changes a size");
    ALLOW(list, getxattr, "reads an extended attribute");
    ALLOW(list, listxattr, "lists extended attributes");
    ALLOW(list, setxattr, "sets an extended attribute");
    ALLOW(list, removexattr, "removes an extended attribute");
    ALLOW(list, lseek, "resumes a listing");
    ALLOW(list, preadv2, "reads for a plain client");
    ALLOW(list, pwritev2, "writes for a plain client, and to the log");
    ALLOW(list, fsync, "makes a file or directory durable");
    ALLOW(list, syncfs, "makes an export's filesystem durable");
    ALLOW(list, fdatasync, "makes a file's data durable");
    ALLOW(list, fcntl, "clones a fid", ARGUMENT_IS(1, F_DUPFD_CLOEXEC));
    ALLOW(list, fcntl, "locks for a plain client", ARGUMENT_IS(1, F_OFD_SETLK));
    ALLOW(list, fcntl, "tests a lock for a plain client", ARGUMENT_IS(1, F_OFD_GETLK));
    ALLOW(list, memfd_create, "makes memory that the Sentry can share read-only",
          ARGUMENT_IS(1, MFD_CLOEXEC | MFD_ALLOW_SEALING));
    ALLOW(list, close, "releases a descriptor");
}

static void allow_process(struct allowlist *list)
{
    const uint32_t command = (uint32_t)FUTEX_CMD_MASK;
    ALLOW(list, recvmsg, "takes requests", ARGUMENT_IS(2, 0));
    ALLOW(list, sendmsg, "sends replies and descriptors", ARGUMENT_IS(2, MSG_NOSIGNAL));
    ALLOW(list, futex, "waits for a lock", ARGUMENT_MASKED(1, command, FUTEX_WAIT));
    ALLOW(list, futex, "releases a lock", ARGUMENT_MASKED(1, command, FUTEX_WAKE));
    ALLOW(list, brk, "grows the heap");
    ALLOW(list, mmap, "allocates, never executable", ARGUMENT_WITHIN(2, PROT_READ | PROT_WRITE),
          ARGUMENT_IS(3, MAP_PRIVATE | MAP_ANONYMOUS));
    ALLOW(list, munmap, "frees memory");
    ALLOW(list, clock_gettime, "stamps the log where the host's vDSO cannot");
    ALLOW(list, restart_syscall, "resumes a wait after the process was stopped or frozen");
    ALLOW(list, exit_group, "ends with its last channel");
}

void allowlist_describe(struct allowlist *list)
{
    allow_names(list);
    allow_contents(list);
    allow_process(list);
}
