/* User and group ids, capabilities, and what exec makes of them. */
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "syscall-compat/timing.h"

enum { KILL = 1 << CAP_KILL, CHOWN = 1 << CAP_CHOWN, SETUID = 1 << CAP_SETUID, REPORT_FD = 99 };

#define EXPECT_USERS(real, effective, saved)                              \
    do {                                                                  \
        uid_t ids[3];                                                     \
        MUST(getresuid(&ids[0], &ids[1], &ids[2]));                       \
        EXPECT(ids[0] == real && ids[1] == effective && ids[2] == saved); \
    } while (0)

static struct __user_cap_data_struct capabilities(void)
{
    struct __user_cap_data_struct data[2];
    MUST(syscall(SYS_capget, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0},
                 data));
    return data[0];
}

static long set_capabilities(uint32_t effective, uint32_t permitted, uint32_t inheritable)
{
    struct __user_cap_data_struct data[2] = {{effective, permitted, inheritable}};
    return syscall(SYS_capset, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0},
                   data);
}

static void ids_move_only_among_themselves(void)
{
    MUST(setresgid(4, 5, 6));
    MUST(setresuid(1, 2, 3));
    EXPECT_ERROR(setuid(4), EPERM);
    EXPECT_ERROR(setuid(2), EPERM);
    EXPECT_ERROR(setuid(-1), EINVAL);
    EXPECT_ERROR(setreuid(3, -1), EPERM);
    EXPECT_ERROR(setresuid(-1, -1, 0), EPERM);
    MUST(setuid(3));
    EXPECT_USERS(1, 3, 3);
    MUST(setreuid(-1, 1));
    EXPECT_USERS(1, 1, 3);
    MUST(setresuid(3, -1, -1));
    MUST(setreuid(1, -1));
    EXPECT_USERS(1, 1, 1);

    EXPECT_ERROR(setgid(7), EPERM);
    MUST(setregid(5, 4));
    EXPECT(getgid() == 5 && getegid() == 4 && setfsgid(-1) == 4);
    EXPECT_ERROR(setegid(6), EPERM);
}

static void capabilities_follow_the_user(void)
{
    uint32_t all = capabilities().permitted;
    EXPECT_EQUAL(setfsuid(5), 0);
    EXPECT_EQUAL(capabilities().effective & (KILL | CHOWN), KILL);
    MUST(setresuid(0, -1, 0));
    EXPECT_EQUAL(setfsuid(0), 5);
    EXPECT_EQUAL(capabilities().effective, all);
    EXPECT_EQUAL(prctl(PR_GET_DUMPABLE) == 1, 0);
    MUST(seteuid(5));
    EXPECT(capabilities().effective == 0 && capabilities().permitted == all);
    MUST(seteuid(0));
    EXPECT_EQUAL(capabilities().effective, all);
    EXPECT_EXIT(IN_CHILD(MUST(setuid(5)); EXPECT_EQUAL(capabilities().permitted, 0)), 0);
    MUST(prctl(PR_SET_KEEPCAPS, 1));
    MUST(setuid(5));
    EXPECT(capabilities().effective == 0 && capabilities().permitted == all);
}

static void groups_come_back_sorted(void)
{
    gid_t groups[] = {30, 10, 20};
    MUST(setgroups(3, groups));
    EXPECT_EQUAL(getgroups(0, NULL), 3);
    EXPECT_ERROR(getgroups(2, groups), EINVAL);
    EXPECT_EQUAL(getgroups(3, groups), 3);
    EXPECT(groups[0] == 10 && groups[1] == 20 && groups[2] == 30);
    EXPECT_ERROR(syscall(SYS_setgroups, 65537, groups), EINVAL);
    EXPECT_ERROR(syscall(SYS_setgroups, 1, UNMAPPED), EFAULT);
    become_nobody();
    EXPECT_ERROR(setgroups(0, NULL), EPERM);
}

static void capabilities_only_shrink(void)
{
    struct __user_cap_header_struct header = {0};
    EXPECT_ERROR(syscall(SYS_capset, &header, NULL), EINVAL);
    EXPECT_EQUAL(header.version, _LINUX_CAPABILITY_VERSION_3);
    MUST(prctl(PR_CAPBSET_DROP, CAP_CHOWN));
    EXPECT(prctl(PR_CAPBSET_READ, CAP_CHOWN) == 0 && prctl(PR_CAPBSET_READ, CAP_KILL) == 1);
    EXPECT_ERROR(prctl(PR_CAPBSET_READ, 64), EINVAL);
    EXPECT_ERROR(set_capabilities(KILL, KILL | CHOWN, CHOWN), EPERM);
    MUST(set_capabilities(0, KILL, 0));
    EXPECT_ERROR(set_capabilities(CHOWN, KILL, 0), EPERM);
    EXPECT_ERROR(set_capabilities(0, KILL | CHOWN, 0), EPERM);
    EXPECT_ERROR(set_capabilities(0, KILL, SETUID), EPERM);
    EXPECT_ERROR(prctl(PR_CAPBSET_DROP, CAP_KILL), EPERM);
    MUST(set_capabilities(KILL, KILL, KILL));
}

static void secure_bits_lock(void)
{
    MUST(prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP | SECBIT_KEEP_CAPS_LOCKED));
    EXPECT_ERROR(prctl(PR_SET_KEEPCAPS, 1), EPERM);
    EXPECT_ERROR(prctl(PR_SET_SECUREBITS, 0), EPERM);
    MUST(setuid(5));
    EXPECT(capabilities().effective & SETUID);
}

/* A copy of this program, without a name by which anyone else could run it. */
static int copy_of_program(uid_t owner, mode_t mode)
{
    int from = MUST(open("/proc/self/exe", O_RDONLY));
    int to = MUST(open("copy", O_WRONLY | O_CREAT, 0600));
    int program = MUST(open("copy", O_RDONLY));
    MUST(unlink("copy"));
    char block[65536];
    for (ssize_t length; (length = MUST(read(from, block, sizeof(block))));)
        EXPECT_EQUAL(write(to, block, length), length);
    MUST(fchown(to, owner, owner));
    MUST(fchmod(to, mode));
    MUST(close(to));
    return program;
}

/* What that copy finds itself to be. */
static const char *after_exec(int program)
{
    EXPECT_EXIT(IN_CHILD({
                    MUST(dup2(MUST(open("report", O_WRONLY | O_CREAT | O_TRUNC, 0644)), REPORT_FD));
                    MUST(fexecve(program, (char *[]){"identity", "--report", NULL}, environ));
                }),
                0);
    const char *text = read_file("report");
    MUST(unlink("report"));
    return text;
}

static void exec_honours_set_id_bits(void)
{
    int plain = copy_of_program(0, 0755);
    int as_five = copy_of_program(5, 06755);
    int as_root = copy_of_program(0, 04755);
    EXPECT_TEXT(after_exec(plain), "user 0 group 0 kill 1 secure 0");
    EXPECT_TEXT(after_exec(as_five), "user 5 group 5 kill 0 secure 1");
    become_nobody();
    EXPECT_TEXT(after_exec(plain), "user 65534 group 65534 kill 0 secure 0");
    EXPECT_TEXT(after_exec(as_root), "user 0 group 65534 kill 1 secure 1");
    MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    EXPECT_TEXT(after_exec(as_root), "user 65534 group 65534 kill 0 secure 0");
}

static void ambient_capabilities_survive_exec(void)
{
    int plain = copy_of_program(0, 0755);
    int as_five = copy_of_program(5, 04755);
    MUST(prctl(PR_SET_KEEPCAPS, 1));
    become_nobody();
    EXPECT_ERROR(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_KILL, 0, 0), EPERM);
    MUST(set_capabilities(0, KILL, KILL));
    MUST(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_KILL, 0, 0));
    EXPECT_TEXT(after_exec(plain), "user 65534 group 65534 kill 1 secure 0");
    EXPECT_TEXT(after_exec(as_five), "user 5 group 65534 kill 0 secure 1");
    MUST(set_capabilities(0, KILL, 0));
    EXPECT_EQUAL(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_IS_SET, CAP_KILL, 0, 0), 0);
}

static void root_is_bounded_at_exec(void)
{
    int plain = copy_of_program(0, 0755);
    MUST(set_capabilities(1 << CAP_SETPCAP, 1 << CAP_SETPCAP, 0));
    EXPECT_TEXT(after_exec(plain), "user 0 group 0 kill 1 secure 0");
    MUST(prctl(PR_CAPBSET_DROP, CAP_KILL));
    EXPECT_TEXT(after_exec(plain), "user 0 group 0 kill 0 secure 0");
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(ids_move_only_among_themselves),
        CASE(capabilities_follow_the_user),
        CASE(groups_come_back_sorted),
        CASE(capabilities_only_shrink),
        CASE(secure_bits_lock),
        CASE(exec_honours_set_id_bits),
        CASE(ambient_capabilities_survive_exec),
        CASE(root_is_bounded_at_exec),
    };
    if (argc == 2 && strcmp(argv[1], "--report") == 0)
        return dprintf(REPORT_FD, "user %u group %u kill %d secure %lu", geteuid(), getegid(),
                       (capabilities().effective & KILL) != 0, getauxval(AT_SECURE)) < 0;
    return run_cases(argc, argv, cases, sizeof(cases) / sizeof(cases[0]));
}
