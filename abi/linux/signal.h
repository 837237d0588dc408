/* Signals as the guest sees them. */
#pragma once

#include <signal.h>

#include "abi/linux/address.h"

enum {
    LINUX_SIGNAL_MAX = 64,
    LINUX_SIGRTMIN = 32,
    LINUX_SIG_DFL = 0,
    LINUX_SIG_IGN = 1,
    LINUX_SA_EXPOSE_TAGBITS = 0x800,
    LINUX_SA_RESTORER = 0x4000000,
    LINUX_MINSIGSTKSZ = 2048,
    LINUX_SYS_SECCOMP = 1,
};

#define LINUX_SS_AUTODISARM (UINT32_C(1) << 31)

/* Bit n - 1 stands for signal n. */
typedef uint64_t signal_set;
#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))

struct linux_sigaction {
    uaddr handler;
    uint64_t flags;
    uaddr restorer;
    signal_set mask;
};

struct linux_stack {
    uaddr base;
    uint32_t flags;
    uint32_t padding;
    uint64_t size;
};

/* The part of siginfo_t that Linux keeps. */
struct linux_siginfo {
    int32_t signal;
    int32_t error;
    int32_t code;
    int32_t padding;
    union {
        uint64_t words[4];
        struct {
            int32_t pid;
            uint32_t uid;
            uint64_t value;
        } sender;
        struct {
            int32_t id;
            int32_t overrun;
            uint64_t value;
        } timer;
        struct {
            int32_t pid;
            uint32_t uid;
            int32_t status;
            int32_t padding;
            int64_t user_ticks;
            int64_t system_ticks;
        } child;
        struct {
            uaddr address;
        } fault;
        struct {
            int64_t band;
            int32_t fd;
            int32_t padding;
        } poll;
        struct {
            uaddr address;
            int32_t number;
            uint32_t architecture;
        } call;
    };
};
_Static_assert(sizeof(struct linux_siginfo) == 48, "kernel_siginfo");

struct linux_full_siginfo {
    struct linux_siginfo kept;
    uint8_t unused[80];
};
_Static_assert(sizeof(struct linux_full_siginfo) == 128, "siginfo_t");

struct linux_signalfd_siginfo {
    uint32_t signal;
    int32_t error, code;
    uint32_t pid, uid;
    int32_t fd;
    uint32_t timer_id, band, overrun, trap_number;
    int32_t status, integer;
    uint64_t pointer, user_ticks, system_ticks, address;
    uint16_t address_bit, padding;
    int32_t call_number;
    uint64_t call_address;
    uint32_t architecture;
    uint8_t reserved[28];
};
_Static_assert(sizeof(struct linux_signalfd_siginfo) == 128, "signalfd_siginfo");
