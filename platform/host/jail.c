#include "platform/host/jail.h"

#include <errno.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/sched.h>
#include <linux/securebits.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "platform/base/bytes.h"
#include "platform/base/syscall.h"

enum { DESCRIPTORS_WANTED = 1024 * 1024, CAPABILITY_BITS = 64 };

#define JAIL_CALL(...) ((int)HOST_SYSCALL(__VA_ARGS__))

pid_t jail_fork(int namespaces)
{
    /* The C library keeps the thread's id where the kernel clears it at exit. */
    int *thread_id = NULL;
    if (JAIL_CALL(SYS_prctl, PR_GET_TID_ADDRESS, &thread_id) == 0)
        namespaces |= CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID;
    return JAIL_CALL(SYS_clone, namespaces | SIGCHLD, NULL, NULL, thread_id);
}

int jail_keep_descriptors(const int *descriptors, size_t count)
{
    for (int first = 0;;) {
        int kept = INT_MAX;
        for (size_t index = 0; index < count; index++) {
            if (descriptors[index] >= first)
                kept = MIN(kept, descriptors[index]);
        }
        if (kept > first)
            TRY(JAIL_CALL(SYS_close_range, first, kept - 1, 0));
        if (kept == INT_MAX)
            return 0;
        first = kept + 1;
    }
}

void jail_forget_environment(void)
{
    for (char **entry = environ; entry && *entry; entry++)
        span_zero(span_make(*entry, strlen(*entry)));
    environ = NULL;
}

void jail_reset_signals(void)
{
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            (void)signal(number, SIG_DFL);
    }
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

int jail_set_limits(void)
{
    /* One byte is too small for a file, and unlike zero also keeps a dump from the host's handler.
     */
    struct rlimit limit = {1, 1};
    if (JAIL_CALL(SYS_setrlimit, RLIMIT_CORE, &limit) < 0)
        TRY(JAIL_CALL(SYS_setrlimit, RLIMIT_CORE, &(struct rlimit){0}));
    TRY(JAIL_CALL(SYS_getrlimit, RLIMIT_NOFILE, &limit));
    struct rlimit wanted = {DESCRIPTORS_WANTED, DESCRIPTORS_WANTED};
    if (limit.rlim_max < wanted.rlim_max && JAIL_CALL(SYS_setrlimit, RLIMIT_NOFILE, &wanted) == 0)
        return 0;
    limit.rlim_cur = limit.rlim_max;
    return JAIL_CALL(SYS_setrlimit, RLIMIT_NOFILE, &limit);
}

int jail_drop_groups(void)
{
    int result = JAIL_CALL(SYS_setgroups, 0, NULL);
    return result == -EPERM ? 0 : result;
}

bool jail_is_root(void)
{
    return geteuid() == 0 && getegid() == 0;
}

int jail_become_root(void)
{
    if (jail_is_root())
        return 0;
    pid_t parent = getppid();
    int parting_signal = 0;
    TRY(JAIL_CALL(SYS_prctl, PR_GET_PDEATHSIG, &parting_signal));
    int result = JAIL_CALL(SYS_setresgid, 0, 0, 0);
    if (result == 0 || result == -EINVAL)
        result = JAIL_CALL(SYS_setresuid, 0, 0, 0);
    TRY(result == -EINVAL ? 0 : result);
    TRY(JAIL_CALL(SYS_prctl, PR_SET_DUMPABLE, 1));
    TRY(JAIL_CALL(SYS_prctl, PR_SET_PDEATHSIG, parting_signal));
    return getppid() == parent ? 0 : -ESRCH;
}

int jail_hand_down_capabilities(uint64_t kept)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct halves[_LINUX_CAPABILITY_U32S_3] = {0};
    TRY(JAIL_CALL(SYS_capget, &header, halves));
    for (size_t half = 0; half < ARRAY_LENGTH(halves); half++)
        halves[half].inheritable = (uint32_t)(kept >> (32 * half));
    TRY(JAIL_CALL(SYS_capset, &header, halves));
    for (int capability = 0; capability < CAPABILITY_BITS; capability++) {
        if (kept >> capability & 1)
            TRY(JAIL_CALL(SYS_prctl, PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0));
    }
    return 0;
}

int jail_pivot_root(const char *mount_point)
{
    TRY(JAIL_CALL(SYS_chdir, mount_point));
    TRY(JAIL_CALL(SYS_pivot_root, ".", "."));
    TRY(JAIL_CALL(SYS_umount2, ".", MNT_DETACH));
    return JAIL_CALL(SYS_chdir, "/");
}

int jail_empty_root(void)
{
    const unsigned long inert = MS_NOSUID | MS_NODEV | MS_NOEXEC;
    TRY(JAIL_CALL(SYS_mount, NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
    TRY(JAIL_CALL(SYS_mount, "empty", "/proc", "tmpfs", inert, "size=4k,nr_inodes=2,mode=755"));
    TRY(JAIL_CALL(SYS_mkdir, "/proc/empty", 0555));
    TRY(jail_pivot_root("/proc"));
    TRY(JAIL_CALL(SYS_mount, NULL, "/", NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | inert, NULL));
    /* The host refuses a user namespace to a process whose root is not its mount namespace's. */
    TRY(JAIL_CALL(SYS_chroot, "/empty"));
    return JAIL_CALL(SYS_chdir, "/");
}

int jail_drop_capabilities(uint64_t kept)
{
    for (int capability = 0; capability < CAPABILITY_BITS; capability++) {
        if (kept >> capability & 1)
            continue;
        int result = JAIL_CALL(SYS_prctl, PR_CAPBSET_DROP, capability);
        if (result == -EINVAL)
            break; /* past the host's last */
        TRY(result);
    }
    int secure_bits = TRY(JAIL_CALL(SYS_prctl, PR_GET_SECUREBITS));
    TRY(JAIL_CALL(SYS_prctl, PR_SET_SECUREBITS,
                  secure_bits | SECBIT_NOROOT | SECBIT_NOROOT_LOCKED));

    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct halves[_LINUX_CAPABILITY_U32S_3] = {0};
    TRY(JAIL_CALL(SYS_capget, &header, halves));
    for (size_t half = 0; half < ARRAY_LENGTH(halves); half++) {
        uint32_t bits = halves[half].permitted & (uint32_t)(kept >> (32 * half));
        halves[half] = (struct __user_cap_data_struct){.effective = bits, .permitted = bits};
    }
    TRY(JAIL_CALL(SYS_capset, &header, halves));
    return JAIL_CALL(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1);
}

int jail_drop_capabilities_as(uint32_t user, uint32_t group, uint64_t kept)
{
    int secure_bits = TRY(JAIL_CALL(SYS_prctl, PR_GET_SECUREBITS));
    TRY(JAIL_CALL(SYS_prctl, PR_SET_SECUREBITS, secure_bits | SECBIT_NO_SETUID_FIXUP));
    TRY(jail_drop_groups());
    TRY(JAIL_CALL(SYS_setresgid, group, group, group));
    TRY(JAIL_CALL(SYS_setresuid, user, user, user));
    return jail_drop_capabilities(kept);
}
