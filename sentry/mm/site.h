/*
 * The machine code of patching: how a syscall instruction is turned into a jump.
 *
 * Only two shapes are rewritten, and both leave every instruction boundary where it was, so no jump
 * target and no stopped thread is upset. Either the `mov $number, %eax` just before the syscall
 * becomes the jump, or the syscall becomes a short jump to padding nearby that holds it.
 */
#pragma once

#include "abi/linux/address.h"
#include "platform/base/bytes.h"

enum {
    SITE_REACH = 128, /* how far to look on either side */
    TRAMPOLINE_BYTES = 32,
    JUMP_BYTES = 5,
};

struct site {
    uint64_t start;  /* of the instruction that is replaced */
    uint64_t jump;   /* where the long jump goes: `start`, or the padding */
    uint64_t resume; /* just after the syscall instruction */
    uint32_t number;
};

/* `code` is memory from `address` on. False if the syscall before `resume` has neither shape. */
bool site_recognize(struct bytes code, uint64_t address, uint64_t resume, uint64_t number,
                    struct site *site);

/* The site's code as it should be: `code` is edited in place. */
void site_rewrite(const struct site *site, uint64_t trampoline, struct span code, uint64_t address);

/* What the site jumps to, for an address within 2 GiB of it. */
void site_write_trampoline(const struct site *site, uint64_t trampoline, uaddr entry,
                           struct span code);

/* Eight bytes within one cache line that hold all of the replaced instruction. */
uint64_t site_word(const struct site *site);
