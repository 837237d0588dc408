/* What /proc and /sys say about the whole machine. */
#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>
#include <time.h>

#include "syscall-compat/proc.h"

static int occurrences(const char *text, const char *part)
{
    int count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

static void is_mounted(void)
{
    struct statfs usage;
    MUST(statfs("/proc", &usage));
    EXPECT_EQUAL(usage.f_type, PROC_SUPER_MAGIC);
    MUST(statfs("/sys", &usage));
    EXPECT_EQUAL(usage.f_type, SYSFS_MAGIC);
    EXPECT_EQUAL(status_of("/proc").st_ino, 1);
    EXPECT(strstr(read_file("/proc/mounts"), " /proc proc "));
    EXPECT(strstr(read_file("/proc/self/mountinfo"), " / /proc "));
    EXPECT(strstr(read_file("/proc/filesystems"), "nodev\ttmpfs\n"));
}

static void agrees_with_uname(void)
{
    struct utsname names;
    MUST(uname(&names));
    EXPECT_TEXT(text_after("/proc/sys/kernel/ostype", ""), names.sysname);
    EXPECT_TEXT(text_after("/proc/sys/kernel/hostname", ""), names.nodename);
    EXPECT_TEXT(text_after("/proc/sys/kernel/domainname", ""), names.domainname);
    EXPECT_TEXT(text_after("/proc/sys/kernel/osrelease", ""), names.release);
    EXPECT_TEXT(text_after("/proc/sys/kernel/version", ""), names.version);
    EXPECT(strstr(read_file("/proc/version"), formatted("Linux version %s ", names.release)));
}

static void agrees_with_sysinfo(void)
{
    struct sysinfo system;
    MUST(sysinfo(&system));
    long total = number_after("/proc/meminfo", "MemTotal:");
    EXPECT_EQUAL(total, system.totalram * system.mem_unit / 1024);
    EXPECT(number_after("/proc/meminfo", "MemAvailable:") <= total);
    EXPECT(labs(number_after("/proc/uptime", "") - system.uptime) <= 5);
    EXPECT(labs(number_after("/proc/stat", "btime") + system.uptime - time(NULL)) <= 5);
    EXPECT(number_after("/proc/loadavg", "/") >= 2);
    EXPECT(number_after("/proc/sys/kernel/pid_max", "") > getpid());
}

static void counts_processors_alike(void)
{
    int count = get_nprocs();
    EXPECT_EQUAL(occurrences(read_file("/proc/stat"), "\ncpu"), count);
    EXPECT_EQUAL(times_listed("/sys/devices/system/cpu", formatted("cpu%d", count - 1)), 1);
    EXPECT_ERROR(access(formatted("/sys/devices/system/cpu/cpu%d", get_nprocs_conf()), F_OK),
                 ENOENT);
    EXPECT_EQUAL(number_after("/sys/devices/system/cpu/cpu0/topology/thread_siblings_list", ""), 0);
    EXPECT_EQUAL(number_after("/sys/devices/system/cpu/cpu0/cache/index0/coherency_line_size", ""),
                 64);
    const char *flags = text_after("/proc/cpuinfo", "flags");
    EXPECT(strstr(flags, " sse2 ") && strstr(flags, " lm "));
    EXPECT_EQUAL(!strstr(flags, " avx2 "), !__builtin_cpu_supports("avx2"));
    EXPECT_EQUAL(!strstr(flags, " sse4_2 "), !__builtin_cpu_supports("sse4.2"));
    EXPECT_EQUAL(!strstr(flags, " aes "), !__builtin_cpu_supports("aes"));
}

static void reads_in_pieces(void)
{
    int fd = MUST(open("/proc/version", O_RDONLY));
    char text[8] = "";
    EXPECT_EQUAL(read(fd, text, 6), 6);
    EXPECT_EQUAL(read(fd, text, 7), 7);
    EXPECT_TEXT(text, "version");
    EXPECT_EQUAL(pread(fd, text, 7, 1), 7);
    EXPECT_TEXT(text, "inux ve");
    EXPECT_EQUAL(pread(fd, text, 7, 100000), 0);
    EXPECT_ERROR(pread(fd, (void *)(long)fd, 7, 0), EFAULT);
    EXPECT_EQUAL(status_of("/proc/version").st_size, 0);
}

static void rereads_afresh(void)
{
    int fd = MUST(open("/proc/sys/kernel/random/uuid", O_RDONLY));
    char first[64] = "";
    char second[64] = "";
    EXPECT_EQUAL(read(fd, first, sizeof(first)), 37);
    MUST(lseek(fd, 0, SEEK_SET));
    EXPECT_EQUAL(read(fd, second, sizeof(second)), 37);
    EXPECT(first[14] == '4' && strcmp(first, second) != 0);
    (void)snprintf(first, sizeof(first), "%.37s", read_file("/proc/sys/kernel/random/boot_id"));
    EXPECT_TEXT(read_file("/proc/sys/kernel/random/boot_id"), first);
}

static void refuses_writes(void)
{
    EXPECT(open("/proc/sys/kernel/ostype", O_WRONLY) < 0 && (errno == EACCES || errno == EROFS));
    become_nobody();
    EXPECT(open("/proc/sys/kernel/hostname", O_WRONLY) < 0 && (errno == EACCES || errno == EROFS));
}

TEST_MAIN(CASE(is_mounted), CASE(agrees_with_uname), CASE(agrees_with_sysinfo),
          CASE(counts_processors_alike), CASE(reads_in_pieces), CASE(rereads_afresh),
          CASE(refuses_writes))
