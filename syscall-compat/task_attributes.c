/* Limits, scheduling, prctl, and facts about the system. */
#include <linux/ioprio.h>
#include <sched.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include "abi/linux/resource.h"
#include "syscall-compat/timing.h"

static void hard_limits_only_fall(void)
{
    struct rlimit limit = {100, 200};
    MUST(setrlimit(RLIMIT_NOFILE, &limit));
    pid_t child = IN_CHILD(pause());
    MUST(prlimit(child, RLIMIT_NOFILE, &(struct rlimit){50, 60}, &limit));
    EXPECT(limit.rlim_cur == 100 && limit.rlim_max == 200);
    MUST(prlimit(child, RLIMIT_NOFILE, NULL, &limit));
    EXPECT_EQUAL(limit.rlim_cur, 50);
    MUST(kill(child, SIGKILL));
    EXPECT_ERROR(setrlimit(RLIMIT_NOFILE, &(struct rlimit){200, 100}), EINVAL);
    EXPECT_ERROR(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1, RLIM_INFINITY}), EPERM);
    EXPECT_ERROR(syscall(SYS_getrlimit, RLIM_NLIMITS, &limit), EINVAL);
    EXPECT_ERROR(syscall(SYS_getrlimit, RLIMIT_CPU, NULL), EFAULT);
    become_nobody();
    MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){200, 200}));
    EXPECT_ERROR(setrlimit(RLIMIT_NOFILE, &(struct rlimit){200, 201}), EPERM);
    EXPECT_ERROR(prlimit(getppid(), RLIMIT_NOFILE, NULL, &limit), EPERM);
}

static void the_processor_limit_warns_and_kills(void)
{
    sigset_t set = block_signal(SIGXCPU);
    EXPECT_KILLED(
        IN_CHILD(MUST(setrlimit(RLIMIT_CPU, &(struct rlimit){0, 0})); compute_for(10 * SECOND)),
        SIGKILL);
    struct rlimit limit = {0, 100};
    MUST(setrlimit(RLIMIT_CPU, &limit));
    while (sigtimedwait(&set, NULL, &(struct timespec){0}) < 0)
        compute_briefly();
    MUST(getrlimit(RLIMIT_CPU, &limit));
    EXPECT_EQUAL(limit.rlim_cur, 1);
}

static void niceness_only_grows(void)
{
    MUST(setrlimit(RLIMIT_NICE, &(struct rlimit){0, 0}));
    MUST(setpriority(PRIO_PGRP, 0, 12));
    EXPECT_EXIT(IN_CHILD(EXPECT_EQUAL(getpriority(PRIO_PROCESS, 0), 12)), 0);
    EXPECT_ERROR(setpriority(3, 0, 0), EINVAL);
    EXPECT_ERROR(syscall(SYS_getpriority, PRIO_PROCESS, INT32_MAX), ESRCH);
    become_nobody();
    EXPECT_ERROR(setpriority(PRIO_PROCESS, 0, 11), EACCES);
    EXPECT_ERROR(setpriority(PRIO_PROCESS, getppid(), 19), EPERM);
    MUST(setpriority(PRIO_PROCESS, 0, 100));
    EXPECT_EQUAL(getpriority(PRIO_PGRP, 0), 19);
}

static void policies_are_checked_and_inherited(void)
{
    struct sched_param none = {0};
    struct sched_param some = {1};
    EXPECT(sched_get_priority_min(SCHED_RR) == 1 && sched_get_priority_max(SCHED_FIFO) == 99);
    EXPECT_ERROR(sched_get_priority_max(4), EINVAL);
    EXPECT_ERROR(sched_setscheduler(0, SCHED_FIFO, &none), EINVAL);
    EXPECT_ERROR(sched_setparam(0, &some), EINVAL);
    EXPECT_ERROR(sched_getscheduler(-1), EINVAL);
    MUST(sched_setscheduler(0, SCHED_BATCH | SCHED_RESET_ON_FORK, &none));
    EXPECT_EQUAL(sched_getscheduler(0), SCHED_BATCH | SCHED_RESET_ON_FORK);
    EXPECT_EXIT(IN_CHILD(EXPECT_EQUAL(sched_getscheduler(0), SCHED_BATCH)), 0);

    struct linux_sched_attr attributes = {.size = 48, .nice = 15};
    MUST(syscall(SYS_sched_setattr, 0, &attributes, 0));
    MUST(syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0));
    EXPECT(attributes.size == 56 && attributes.nice == 15 && attributes.policy == SCHED_OTHER);
    attributes.size = 8;
    EXPECT_ERROR(syscall(SYS_sched_setattr, 0, &attributes, 0), E2BIG);
    EXPECT_EQUAL(attributes.size, 56);
    MUST(setrlimit(RLIMIT_RTPRIO, &(struct rlimit){0, 0}));
    become_nobody();
    EXPECT_ERROR(sched_setscheduler(0, SCHED_FIFO, &some), EPERM);
}

static void affinity_decides_the_processor(void)
{
    cpu_set_t all;
    cpu_set_t one;
    MUST(sched_getaffinity(0, sizeof(all), &all));
    EXPECT(CPU_COUNT(&all) > 0);
    for (int processor = 0; processor < CPU_SETSIZE; processor++) {
        if (!CPU_ISSET(processor, &all))
            continue;
        CPU_ZERO(&one);
        CPU_SET(processor, &one);
        MUST(sched_setaffinity(0, sizeof(one), &one));
        EXPECT_EQUAL(sched_getcpu(), processor);
    }
    EXPECT_EXIT(
        IN_CHILD(MUST(sched_getaffinity(0, sizeof(all), &all)); EXPECT(CPU_EQUAL(&all, &one))), 0);
    CPU_ZERO(&one);
    EXPECT_ERROR(sched_setaffinity(0, sizeof(one), &one), EINVAL);
    EXPECT_ERROR(syscall(SYS_sched_getaffinity, 0, 9, &all), EINVAL);
}

static void io_priority_is_kept(void)
{
    int low = IOPRIO_CLASS_BE << IOPRIO_CLASS_SHIFT | 6;
    MUST(syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, low));
    EXPECT_EQUAL(syscall(SYS_ioprio_get, IOPRIO_WHO_PGRP, 0), low);
    EXPECT_ERROR(syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, 1), EINVAL);
    become_nobody();
    EXPECT_ERROR(
        syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, IOPRIO_CLASS_RT << IOPRIO_CLASS_SHIFT),
        EPERM);
}

static void prctl_keeps_settings(void)
{
    char name[16];
    int value = 0;
    MUST(prctl(PR_SET_NAME, "a name that is too long"));
    MUST(prctl(PR_GET_NAME, name));
    EXPECT_TEXT(name, "a name that is ");
    EXPECT_ERROR(prctl(PR_SET_PDEATHSIG, 65), EINVAL);
    MUST(prctl(PR_SET_PDEATHSIG, SIGUSR1));
    EXPECT(prctl(PR_GET_PDEATHSIG, &value) == 0 && value == SIGUSR1);
    EXPECT_ERROR(prctl(PR_SET_DUMPABLE, 2), EINVAL);
    EXPECT_ERROR(prctl(PR_SET_NO_NEW_PRIVS, 0, 0, 0, 0), EINVAL);
    EXPECT_ERROR(prctl(-1), EINVAL);
    MUST(prctl(PR_SET_TIMERSLACK, 70000));
    EXPECT_EXIT(IN_CHILD({
                    EXPECT(prctl(PR_GET_PDEATHSIG, &value) == 0 && value == 0);
                    MUST(prctl(PR_SET_TIMERSLACK, 0));
                    EXPECT_EQUAL(prctl(PR_GET_TIMERSLACK), 70000);
                }),
                0);
}

static void uname_follows_the_personality(void)
{
    struct utsname names;
    MUST(uname(&names));
    EXPECT_TEXT(names.sysname, "Linux");
    EXPECT_TEXT(names.machine, "x86_64");
    EXPECT_ERROR(uname(UNMAPPED), EFAULT);
    MUST(personality(PER_LINUX32 | UNAME26));
    EXPECT_EQUAL(personality(0xffffffff), PER_LINUX32 | UNAME26);
    MUST(uname(&names));
    EXPECT_TEXT(names.machine, "i686");
    EXPECT(strncmp(names.release, "2.6.", 4) == 0);
    become_nobody();
    EXPECT_ERROR(sethostname(names.nodename, strlen(names.nodename)), EPERM);
}

static void sysinfo_is_consistent(void)
{
    struct sysinfo info;
    MUST(sysinfo(&info));
    EXPECT(info.totalram > 0 && info.freeram <= info.totalram && info.procs >= 2);
    EXPECT(info.uptime <= now_on(CLOCK_BOOTTIME) / SECOND + 1);
}

static void getrandom_fills_what_it_can(void)
{
    char *pages =
        MUST(mmap(NULL, 16384, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    EXPECT_EQUAL(getrandom(pages, 12288, 0), 12288);
    EXPECT(memcmp(pages, pages + 4096, 64) != 0 && memcmp(pages + 8192, pages + 12288, 64) != 0);
    MUST(munmap(pages + 8192, 8192));
    EXPECT_EQUAL(getrandom(pages, 16384, GRND_NONBLOCK), 8192);
    EXPECT_ERROR(getrandom(pages + 8192, 1, 0), EFAULT);
    EXPECT_ERROR(getrandom(pages, 1, 8), EINVAL);
}

TEST_MAIN(CASE(hard_limits_only_fall), CASE(the_processor_limit_warns_and_kills),
          CASE(niceness_only_grows), CASE(policies_are_checked_and_inherited),
          CASE(affinity_decides_the_processor), CASE(io_priority_is_kept),
          CASE(prctl_keeps_settings), CASE(uname_follows_the_personality),
          CASE(sysinfo_is_consistent), CASE(getrandom_fills_what_it_can))
