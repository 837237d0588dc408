/* /proc/config.gz: which of Linux's optional features the Sentry has. */
#include "sentry/fs/proc/files.h"

static const char options[] = "CONFIG_64BIT=y\n"
                              "CONFIG_X86_64=y\n"
                              "CONFIG_SMP=y\n"
                              "CONFIG_MMU=y\n"
                              "CONFIG_MULTIUSER=y\n"
                              "CONFIG_ADVISE_SYSCALLS=y\n"
                              "CONFIG_AIO=y\n"
                              "CONFIG_BINFMT_ELF=y\n"
                              "CONFIG_BINFMT_SCRIPT=y\n"
                              "CONFIG_COREDUMP=y\n"
                              "CONFIG_CROSS_MEMORY_ATTACH=y\n"
                              "CONFIG_EPOLL=y\n"
                              "CONFIG_EVENTFD=y\n"
                              "CONFIG_FILE_LOCKING=y\n"
                              "CONFIG_FUTEX=y\n"
                              "CONFIG_FUTEX_PI=y\n"
                              "CONFIG_HIGH_RES_TIMERS=y\n"
                              "CONFIG_INET=y\n"
                              "CONFIG_INOTIFY_USER=y\n"
                              "CONFIG_IPV6=y\n"
                              "CONFIG_MEMBARRIER=y\n"
                              "CONFIG_MEMFD_CREATE=y\n"
                              "CONFIG_NET=y\n"
                              "CONFIG_POSIX_MQUEUE=y\n"
                              "CONFIG_POSIX_TIMERS=y\n"
                              "CONFIG_PROC_FS=y\n"
                              "CONFIG_SECCOMP=y\n"
                              "CONFIG_SECCOMP_FILTER=y\n"
                              "CONFIG_SIGNALFD=y\n"
                              "CONFIG_SYSFS=y\n"
                              "CONFIG_SYSVIPC=y\n"
                              "CONFIG_TIMERFD=y\n"
                              "CONFIG_TMPFS=y\n"
                              "CONFIG_UNIX=y\n"
                              "CONFIG_UNIX98_PTYS=y\n"
                              "# CONFIG_BPF_SYSCALL is not set\n"
                              "# CONFIG_IA32_EMULATION is not set\n"
                              "# CONFIG_IO_URING is not set\n"
                              "# CONFIG_MODULES is not set\n"
                              "# CONFIG_PERF_EVENTS is not set\n"
                              "# CONFIG_SWAP is not set\n"
                              "# CONFIG_USERFAULTFD is not set\n";

static uint32_t checksum(struct bytes bytes)
{
    const uint32_t polynomial = 0xedb88320; /* CRC-32, reflected */
    uint32_t sum = UINT32_MAX;
    for (size_t index = 0; index < bytes.length; index++) {
        sum ^= bytes.data[index];
        for (int bit = 0; bit < 8; bit++)
            sum = sum >> 1 ^ (sum & 1 ? polynomial : 0);
    }
    return ~sum;
}

/* A gzip file with one stored block. */
int proc_show_config(struct synthetic_node *node, struct text *text)
{
    (void)node;
    static const uint8_t header[] = {0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3, 1};
    struct bytes content = bytes_of_string(options);
    uint16_t block_length[] = {(uint16_t)content.length, (uint16_t)~content.length};
    uint32_t trailer[] = {checksum(content), (uint32_t)content.length};
    text_append(text, BYTES_OF(header));
    text_append(text, BYTES_OF(block_length));
    text_append(text, content);
    text_append(text, BYTES_OF(trailer));
    return 0;
}
