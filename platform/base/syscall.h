/*
 * Host calls without errno, whose thread-local address a fiber must not keep. A failure is a
 * negative errno. Freestanding code can include this too.
 */
#pragma once

#include <stdint.h>
#include <sys/syscall.h>

#ifdef INSTRUMENTED_BUILD
/* A fuzzer defines this to see each call first. It gives nonzero if it has answered the call. */
__attribute__((weak)) int host_syscall_diverted(int64_t number, const uint64_t *arguments,
                                                int64_t *result);
#endif

static inline int64_t host_syscall6(int64_t number, uint64_t first, uint64_t second, uint64_t third,
                                    uint64_t fourth, uint64_t fifth, uint64_t sixth)
{
#ifdef INSTRUMENTED_BUILD
    const uint64_t arguments[] = {first, second, third, fourth, fifth, sixth};
    if (host_syscall_diverted && host_syscall_diverted(number, arguments, &number))
        return number;
#endif
    register uint64_t r10 __asm__("r10") = fourth;
    register uint64_t r8 __asm__("r8") = fifth;
    register uint64_t r9 __asm__("r9") = sixth;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

#define HOST_SYSCALL_PADDED(number, a, b, c, d, e, f, ...)                            \
    host_syscall6(number, (uint64_t)(a), (uint64_t)(b), (uint64_t)(c), (uint64_t)(d), \
                  (uint64_t)(e), (uint64_t)(f))

/* HOST_SYSCALL(SYS_close, fd): the number, then up to six integers or pointers. */
#define HOST_SYSCALL(...) HOST_SYSCALL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
