/* The sandbox puts some changes of mappings off until the call returns. Nobody can tell. */
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "syscall-compat/harness.h"

enum { PAGE = 4096, ROUNDS = 40, ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS };

static volatile long *page;

static void renew_page(void)
{
    page = MUST(mmap((void *)page, PAGE, PROT_READ | PROT_WRITE, ANONYMOUS | (page ? MAP_FIXED : 0),
                     -1, 0));
}

static void churn(void)
{
    renew_page();
    EXPECT_EQUAL(*page, 0);
    *page = 1;
    MUST(mprotect((void *)page, PAGE, PROT_NONE));
}

static atomic_int alarms;

static void count_alarm(int signal)
{
    (void)signal;
    alarms++;
}

static void signals_lose_no_change(void)
{
    MUST(sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_alarm}, NULL));
    for (int round = 0; round < 5 * ROUNDS; round++) {
        MUST(setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 20 + round}}, NULL));
        while (alarms == round)
            churn();
    }
}

static void a_child_has_the_last_change(void)
{
    churn();
    renew_page();
    pid_t child = MUST(fork());
    if (child == 0)
        _exit((int)*page);
    EXPECT_EXIT(child, 0);
    MUST(munmap((void *)page, PAGE));
    child = MUST(fork());
    if (child == 0)
        _exit((int)*page);
    EXPECT_KILLED(child, SIGSEGV);
}

/* What the stopped child's own account of its page says must be so. */
static void compare_page_with_maps(pid_t child, const char *maps, const char *line)
{
    long word = 0;
    struct iovec own = {&word, sizeof(word)};
    struct iovec other = {(void *)page, sizeof(word)};
    bool is_readable = process_vm_readv(child, &own, 1, &other, 1, 0) > 0;
    EXPECT_EQUAL(is_readable, strstr(read_file(maps), line) != NULL);
}

static void stop_a_churning_child(bool traced)
{
    page = MUST(mmap((void *)0x70000000, PAGE, PROT_NONE, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
    pid_t child = MUST(fork());
    if (child == 0) {
        for (;;)
            churn();
    }
    char maps[64];
    snprintf(maps, sizeof(maps), "/proc/%d/maps", child);
    for (int round = 0; round < ROUNDS; round++) {
        MUST(traced ? ptrace(PTRACE_ATTACH, child, 0, 0) : kill(child, SIGSTOP));
        int status = 0;
        MUST(waitpid(child, &status, WUNTRACED));
        EXPECT(WIFSTOPPED(status));
        compare_page_with_maps(child, maps, "70000000-70001000 rw");
        MUST(traced ? ptrace(PTRACE_DETACH, child, 0, 0) : kill(child, SIGCONT));
        usleep(100);
    }
    MUST(kill(child, SIGKILL));
    EXPECT_KILLED(child, SIGKILL);
}

static void a_stopped_process_has_made_its_changes(void)
{
    stop_a_churning_child(false);
}

static void a_traced_process_has_made_its_changes(void)
{
    stop_a_churning_child(true);
}

static void code_mapped_again_is_as_in_its_file(void)
{
    static const char code[PAGE] = "\x90\x90\x90\x90\x90\x90\x90\x90" /* nops */
                                   "\xb8\x6e\0\0\0\x0f\x05\xc3";      /* return getppid() */
    int fd = MUST(open("code", O_RDWR | O_CREAT, 0700));
    EXPECT_EQUAL(write(fd, code, PAGE), PAGE);
    void *mapped = MUST(mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0));
    long (*call)(void) = mapped;
    for (int round = 0; round < 5 * ROUNDS; round++)
        EXPECT_EQUAL(call(), getppid());
    MUST(mprotect(mapped, PAGE, PROT_READ));
    MUST(mmap(mapped, PAGE, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd, 0));
    EXPECT(memcmp(mapped, code, PAGE) == 0);
}

enum { CALL_BYTES = 5 };

/* Maps a busy call at the end of one page, whose return and padding are in the next. */
static char *map_call_across_pages(int fd)
{
    static const char code[] = "\x48\x89\xf8\x0f\x05"      /* mov %rdi, %rax; syscall */
                               "\x89\xc0\xc3"              /* mov %eax, %eax; ret */
                               "\x0f\x1f\x44\0\0\x0f\x0b"; /* padding; ud2 */
    EXPECT_EQUAL(pwrite(fd, code, sizeof(code), PAGE - CALL_BYTES), sizeof(code));
    char *mapped = MUST(mmap(NULL, 2 * PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0));
    for (int round = 0; round < 5 * ROUNDS; round++)
        EXPECT_EQUAL(((long (*)(long))(mapped + PAGE - CALL_BYTES))(SYS_getpid), getpid());
    return mapped;
}

static void code_runs_after_one_of_its_pages_is_read_again(void)
{
    int fd = MUST(open("code", O_RDWR | O_CREAT, 0700));
    for (int discards = 0; discards < 2; discards++) {
        char *second = map_call_across_pages(fd) + PAGE;
        if (discards)
            MUST(madvise(second, PAGE, MADV_DONTNEED));
        else
            MUST(mmap(second, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, fd, PAGE));
        EXPECT_EQUAL(((long (*)(long))(second - CALL_BYTES))(SYS_getpid), getpid());
    }
}

TEST_MAIN(CASE(signals_lose_no_change), CASE(a_child_has_the_last_change),
          CASE(a_stopped_process_has_made_its_changes), CASE(a_traced_process_has_made_its_changes),
          CASE(code_mapped_again_is_as_in_its_file),
          CASE(code_runs_after_one_of_its_pages_is_read_again))
