/* The kinds of syscall argument: the type that a handler gets, and how a trace shows it. */
#pragma once

#include <stddef.h>

#include "abi/linux/address.h"

/* KIND(name, C type, conversion from the register) */
#define ARGUMENT_KINDS(KIND)                                                        \
    KIND(INT, int, (int))                                                           \
    KIND(UINT, uint32_t, (uint32_t))                                                \
    KIND(LONG, int64_t, (int64_t))                                                  \
    KIND(SIZE, size_t, (size_t))                                                    \
    KIND(HEX, uint64_t, (uint64_t))   /* flags or an opaque word */                 \
    KIND(FLAGS, uint32_t, (uint32_t)) /* 32-bit flags or a command */               \
    KIND(MODE, uint32_t, (uint32_t))  /* permission bits */                         \
    KIND(FD, int, (int))              /* also AT_FDCWD */                           \
    KIND(SIGNAL, int, (int))                                                        \
    KIND(OPEN_FLAGS, uint32_t, (uint32_t))                                          \
    KIND(PROTECTION, uint64_t, (uint64_t))                                          \
    KIND(MAP_FLAGS, uint64_t, (uint64_t))                                           \
    KIND(POINTER, uaddr, uaddr_make)                                                \
    KIND(STRING, uaddr, uaddr_make)                                                 \
    KIND(STRINGS, uaddr, uaddr_make) /* as argv */                                  \
    KIND(INPUT, uaddr, uaddr_make)   /* bytes, as many as the next argument says */ \
    KIND(OUTPUT, uaddr, uaddr_make)  /* bytes, as many as the result says */

#define DEFINE_ARGUMENT_KIND(name, type, conversion)      \
    typedef type argument_##name;                         \
    static inline type to_argument_##name(uint64_t value) \
    {                                                     \
        return conversion(value);                         \
    }
ARGUMENT_KINDS(DEFINE_ARGUMENT_KIND)

/* EACH_ARGUMENT(F, FD, SIZE) is F(argument_FD, 0) F(argument_SIZE, 1); NONE gives nothing. */
#define EACH_ARGUMENT(F, ...) EACH_PADDED(F, __VA_ARGS__, NONE, NONE, NONE, NONE, NONE, NONE)
#define EACH_PADDED(F, a, b, c, d, e, f, ...)                                                \
    IF_PRESENT(a)                                                                            \
    (F, argument_##a, 0) IF_PRESENT(b)(F, argument_##b, 1) IF_PRESENT(c)(F, argument_##c, 2) \
        IF_PRESENT(d)(F, argument_##d, 3) IF_PRESENT(e)(F, argument_##e, 4)                  \
            IF_PRESENT(f)(F, argument_##f, 5)

/* NONE alone expands to two items, which moves EACH_SKIP into second place. */
#define IF_PRESENT(kind) EACH_SECOND(EACH_PROBE_##kind, EACH_APPLY, )
#define EACH_PROBE_NONE , EACH_SKIP
#define EACH_SECOND(...) EACH_SECOND_OF(__VA_ARGS__)
#define EACH_SECOND_OF(first, second, ...) second
#define EACH_APPLY(F, type, index) F(type, index)
#define EACH_SKIP(F, type, index)
