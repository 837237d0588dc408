/*
 * A build tool, linked with one allowlist. `compiler SYMBOL` prints C that defines the struct
 * filter SYMBOL; without an argument it prints the lines, as tab-separated call and reason.
 */
#include <err.h>
#include <errno.h>
#include <seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "platform/host/allowlist.h"
#include "platform/host/filter.h"

enum { LINES_MAX = 256, BINARY_TREE = 2 };

struct allowlist {
    struct allowlist_line lines[LINES_MAX];
    size_t count;
    bool traps_others;
};

void allowlist_add(struct allowlist *list, struct allowlist_line line)
{
    if (list->count == LINES_MAX)
        errx(EXIT_FAILURE, "more than %d lines", LINES_MAX);
    list->lines[list->count++] = line;
}

void allowlist_trap_others(struct allowlist *list)
{
    list->traps_others = true;
}

#ifdef INSTRUMENTED_BUILD
static const char name_suffix[] = " with sanitizer calls";

static void add_sanitizer_calls(struct allowlist *list)
{
    ALLOW(list, write, "reports");
    ALLOW(list, getpid, "reports");
    ALLOW(list, gettid, "reports");
    ALLOW(list, mmap, "shadow memory");
    ALLOW(list, mprotect, "shadow memory");
    ALLOW(list, munmap, "shadow memory");
    ALLOW(list, madvise, "shadow memory");
    ALLOW(list, clock_gettime, "the allocator's clock");
    ALLOW(list, futex, "the allocator's locks");
    ALLOW(list, sched_yield, "the allocator's locks");
    ALLOW(list, sigaltstack, "unpoisoning stacks before a call that does not return");
    ALLOW(list, rt_sigprocmask, "reports");
#ifdef RACE_FINDING_BUILD
    ALLOW(list, nanosleep, "the sanitizer's own thread");
    ALLOW(list, clock_nanosleep, "the sanitizer's own thread");
    ALLOW(list, gettimeofday, "the sanitizer's own thread");
    ALLOW(list, rseq, "that thread can start late");
    ALLOW(list, set_robust_list, "that thread can start late");
#endif
    REFUSE(list, open, ENOENT, "reports look for symbols");
    REFUSE(list, stat, ENOENT, "reports look for symbols");
    REFUSE(list, readlink, ENOENT, "reports look for symbols");
    REFUSE(list, pipe, EMFILE, "reports probe memory");
    REFUSE(list, pipe2, EMFILE, "reports probe memory");
}
#else
static const char name_suffix[] = "";
#endif

static void add_rule(scmp_filter_ctx context, const struct allowlist_line *line)
{
    struct scmp_arg_cmp comparisons[ARGUMENT_TESTS_MAX];
    unsigned count = 0;
    for (; count < ARGUMENT_TESTS_MAX && line->tests[count].mask; count++) {
        const struct argument_test *test = &line->tests[count];
        comparisons[count] = SCMP_CMP(test->index, SCMP_CMP_MASKED_EQ, test->mask, test->value);
    }
    uint32_t action = line->refused ? SCMP_ACT_ERRNO(line->error) : SCMP_ACT_ALLOW;
    int result = seccomp_rule_add_exact_array(context, action, line->number, count, comparisons);
    if (result < 0)
        errx(EXIT_FAILURE, "%s (%s): %s", line->name, line->reason, strerror(-result));
}

/* Gives a file of instructions, open at its start. */
static FILE *compile(const struct allowlist *list)
{
    scmp_filter_ctx context =
        seccomp_init(list->traps_others ? SCMP_ACT_TRAP : SCMP_ACT_KILL_PROCESS);
    if (!context || seccomp_attr_set(context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) < 0 ||
        seccomp_attr_set(context, SCMP_FLTATR_CTL_OPTIMIZE, BINARY_TREE) < 0)
        errx(EXIT_FAILURE, "libseccomp cannot make a filter that kills the process");
    for (size_t index = 0; index < list->count; index++)
        add_rule(context, &list->lines[index]);
    FILE *program = tmpfile();
    if (!program || seccomp_export_bpf(context, fileno(program)) < 0)
        errx(EXIT_FAILURE, "cannot export the filter");
    seccomp_release(context);
    rewind(program);
    return program;
}

static void print_source(const struct allowlist *list, const char *symbol)
{
    FILE *program = compile(list);
    printf("#include \"platform/host/filter.h\"\n\n");
    printf("static const struct sock_filter instructions[] = {\n");
    size_t length = 0;
    for (struct sock_filter step; fread(&step, sizeof(step), 1, program) == 1; length++)
        printf("    {%#x, %u, %u, %#x},\n", step.code, step.jt, step.jf, step.k);
    printf("};\n\nconst struct filter %s = {\"%s%s\", instructions, %zu};\n", symbol, symbol,
           name_suffix, length);
    (void)fclose(program);
}

int main(int argc, char **argv)
{
    static struct allowlist list;
    allowlist_describe(&list);
#ifdef INSTRUMENTED_BUILD
    add_sanitizer_calls(&list);
#endif
    if (argc > 1) {
        print_source(&list, argv[1]);
    } else {
        for (size_t index = 0; index < list.count; index++)
            printf("%s\t%s\n", list.lines[index].name, list.lines[index].reason);
    }
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
