/* Which guest memory each common syscall reads. A wrong guess costs only time. */
#include <sys/syscall.h>

#include "platform/systrap/stub/stub.h"

enum {
    STRING_MAX = 512,
    GUESSES_USUAL = 2,
    STACK_ARGUMENT = 7,
    SIGNAL_FRAME_BYTES = 4096,
    LOWEST_ADDRESS = 4096,
};

/* Arguments count from one, so that zero means none. */
struct guess {
    uint8_t pointer;
    uint8_t count; /* the argument that `size` is multiplied by */
    uint8_t size;  /* zero for a string */
};

#define STRING(pointer) \
    {                   \
        pointer, 0, 0   \
    }
#define FIXED(pointer, size) \
    {                        \
        pointer, 0, size     \
    }
#define ARRAY(pointer, count, size) \
    {                               \
        pointer, count, size        \
    }

static const struct guess guesses[][GUESSES_USUAL] = {
    [SYS_write] = {ARRAY(2, 3, 1)},
    [SYS_open] = {STRING(1)},
    [SYS_stat] = {STRING(1)},
    [SYS_lstat] = {STRING(1)},
    [SYS_poll] = {ARRAY(1, 2, 8)},
    [SYS_rt_sigaction] = {FIXED(2, 32)},
    [SYS_rt_sigprocmask] = {FIXED(2, 8)},
    [SYS_rt_sigreturn] = {FIXED(STACK_ARGUMENT, 1)},
    [SYS_pwrite64] = {ARRAY(2, 3, 1)},
    [SYS_readv] = {ARRAY(2, 3, 16)},
    [SYS_writev] = {ARRAY(2, 3, 16)},
    [SYS_access] = {STRING(1)},
    [SYS_nanosleep] = {FIXED(1, 16)},
    [SYS_connect] = {ARRAY(2, 3, 1)},
    [SYS_accept] = {FIXED(3, 4)},
    [SYS_sendto] = {ARRAY(2, 3, 1), ARRAY(5, 6, 1)},
    [SYS_recvfrom] = {FIXED(6, 4)},
    [SYS_sendmsg] = {FIXED(2, 56)},
    [SYS_recvmsg] = {FIXED(2, 56)},
    [SYS_setsockopt] = {ARRAY(4, 5, 1)},
    [SYS_getsockopt] = {FIXED(5, 4)},
    [SYS_execve] = {STRING(1)},
    [SYS_chdir] = {STRING(1)},
    [SYS_rename] = {STRING(1), STRING(2)},
    [SYS_mkdir] = {STRING(1)},
    [SYS_rmdir] = {STRING(1)},
    [SYS_link] = {STRING(1), STRING(2)},
    [SYS_unlink] = {STRING(1)},
    [SYS_readlink] = {STRING(1)},
    [SYS_chmod] = {STRING(1)},
    [SYS_rt_sigsuspend] = {FIXED(1, 8)},
    [SYS_sigaltstack] = {FIXED(1, 24)},
    [SYS_futex] = {FIXED(1, 4), FIXED(4, 16)},
    [SYS_clock_nanosleep] = {FIXED(3, 16)},
    [SYS_epoll_ctl] = {FIXED(4, 12)},
    [SYS_openat] = {STRING(2)},
    [SYS_mkdirat] = {STRING(2)},
    [SYS_newfstatat] = {STRING(2)},
    [SYS_unlinkat] = {STRING(2)},
    [SYS_renameat] = {STRING(2), STRING(4)},
    [SYS_readlinkat] = {STRING(2)},
    [SYS_faccessat] = {STRING(2)},
    [SYS_ppoll] = {ARRAY(1, 2, 8), FIXED(3, 16)},
    [SYS_utimensat] = {STRING(2), FIXED(3, 32)},
    [SYS_accept4] = {FIXED(3, 4)},
    [SYS_prlimit64] = {FIXED(3, 16)},
    [SYS_renameat2] = {STRING(2), STRING(4)},
    [SYS_statx] = {STRING(2)},
    [SYS_clone3] = {ARRAY(1, 2, 1)},
    [SYS_faccessat2] = {STRING(2)},
};

static const struct guess select_guesses[MAILBOX_READS_MAX] = {FIXED(2, 128), FIXED(3, 128),
                                                               FIXED(5, 16)};

void stub_read_ahead(struct mailbox *mailbox)
{
    const struct cpu_registers *registers = &mailbox->registers;
    uint64_t number = registers->orig_rax;
    bool selects = number == SYS_select || number == SYS_pselect6;
    if (number >= sizeof(guesses) / sizeof(guesses[0]) || (!guesses[number][0].pointer && !selects))
        return;
    const uint64_t arguments[] = {1,
                                  registers->rdi,
                                  registers->rsi,
                                  registers->rdx,
                                  registers->r10,
                                  registers->r8,
                                  registers->r9,
                                  registers->rsp - sizeof(uint64_t)};
    uint32_t offset = 0;
    uint32_t limit = mailbox->moves_bulk ? MAILBOX_BULK_PIECE_MAX : MAILBOX_PIECE_MAX;
    for (size_t index = 0; index < (selects ? MAILBOX_READS_MAX : GUESSES_USUAL); index++) {
        struct guess guess = selects ? select_guesses[index] : guesses[number][index];
        uint64_t address = arguments[guess.pointer];
        uint64_t length = guess.size ? guess.size * arguments[guess.count] : STRING_MAX;
        if (guess.pointer == STACK_ARGUMENT)
            length = SIGNAL_FRAME_BYTES;
        /* Unused arguments hold anything, and a fault costs a signal. */
        if (address < LOWEST_ADDRESS || address >= STUB_BASE || length > limit)
            continue;
        length -= (guess.size ? stub_copy : stub_copy_string)(&mailbox->data[offset],
                                                              (void *)address, length);
        mailbox->reads[mailbox->read_count++] = (struct piece){address, offset, (uint32_t)length};
        offset += (uint32_t)length;
        limit = MAILBOX_PIECE_MAX;
    }
}
