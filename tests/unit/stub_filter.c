/* Prints the stubs' filter as filter_compiler.c prints the others, for tests/host_calls.py. */
#include <stdio.h>

#include "platform/systrap/internal.h"

int main(void)
{
    static struct sock_filter program[BPF_MAXINSNS];
    size_t length = stub_filter_build(program, ARRAY_LENGTH(program));
    for (const struct sock_filter *step = program; step < &program[length]; step++)
        printf("    {%#x, %u, %u, %#x},\n", step->code, step->jt, step->jf, step->k);
    return fflush(stdout) != 0;
}
