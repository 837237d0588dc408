/* Prints docs/syscalls.md from the one list of syscalls. */
#include <stdio.h>
#include <stdlib.h>

enum level { UNASSIGNED, FULL, PARTIAL, LEFT_OUT, LEVEL_COUNT };

struct row {
    const char *name;
    enum level level;
    const char *support;
    const char *note;
};

#define SUPPORT_FULL "full"
#define SUPPORT_PARTIAL "partial"
#define SYSCALL(number, name, level, caveat, ...) \
    [number] = {#name, level, SUPPORT_##level, caveat},
#define ABSENT(number, name, error, reason) [number] = {#name, LEFT_OUT, "`" #error "`", reason},
static const struct row rows[] = {
#include "abi/linux/syscalls.def"
};

enum { ROW_COUNT = sizeof(rows) / sizeof(rows[0]) };

int main(void)
{
    int counts[LEVEL_COUNT] = {0};
    for (int number = 0; number < ROW_COUNT; number++)
        counts[rows[number].level]++;
    printf("# Syscalls\n\n"
           "The Sentry implements %d of the x86-64 syscalls in full and %d with a caveat.\n"
           "The other %d always fail with the error shown, and a number that is not listed gives "
           "`ENOSYS`.\n"
           "`--debug-log FILE` names each such call the first time that a program makes it.\n\n"
           "This page is generated from `abi/linux/syscalls/` by `make syscall-table`.\n\n"
           "| Number | Call | Support | Notes |\n"
           "|---|---|---|---|\n",
           counts[FULL], counts[PARTIAL], counts[LEFT_OUT]);
    for (int number = 0; number < ROW_COUNT; number++) {
        const struct row *row = &rows[number];
        if (row->level != UNASSIGNED)
            printf("| %d | `%s` | %s | %s |\n", number, row->name, row->support, row->note);
    }
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
