/* A unified diff of each regular file, by the host's diff. Other changes get their line of the
 * list. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "abi/wire/changes.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"
#include "runsc-shim/review/show.h"

enum { COMPARED_BYTES_MAX = 16 * 1024 * 1024, EXIT_TROUBLE = 2 };

struct side {
    int fd;
    struct text label;
};

static void side_close(struct side *side)
{
    close_fd(&side->fd);
    text_free(&side->label);
}

#define SCOPED_SIDE(name) __attribute__((cleanup(side_close))) struct side name = {.fd = -1}

/* A name with a space in it ends with a tab, as patch expects. */
static int label_side(struct side *side, const char *prefix, const char *path, bool exists)
{
    text_printf(&side->label, "%s", exists ? prefix : "/dev/null");
    if (exists) {
        append_escaped(&side->label, path);
        text_printf(&side->label, "%s", strchr(path, ' ') ? "\t" : "");
    }
    if (side->fd < 0)
        side->fd = memfd_create("side", MFD_CLOEXEC);
    return side->fd < 0 || side->label.failed ? fail_errno("cannot make a memory file") : 0;
}

static _Noreturn void become_diff(const struct side *old, const struct side *new, int output)
{
    char names[2][sizeof("/proc/self/fd/2147483647")];
    (void)snprintf(names[0], sizeof(names[0]), "/proc/self/fd/%d", dup(old->fd));
    (void)snprintf(names[1], sizeof(names[1]), "/proc/self/fd/%d", dup(new->fd));
    dup2(output, STDOUT_FILENO);
    execvp("diff", (char *[]){"diff", "-u", "-L", old->label.data, "-L", new->label.data, names[0],
                              names[1], NULL});
    _exit(EXIT_TROUBLE);
}

/* A terminal gets text only, and a pipe or a file the very bytes. */
static void print_line(char *line, size_t length)
{
    if (!isatty(STDOUT_FILENO)) {
        (void)fwrite(line, 1, length, stdout);
        return;
    }
    for (size_t start = 0, end = 0; start < length; start = end + 1) {
        end = start + strcspn(&line[start], "\t\n");
        char separator = line[end];
        line[end] = '\0';
        print_escaped(&line[start]);
        if (end < length)
            (void)(separator ? putchar(separator) : fputs("\\x00", stdout));
    }
}

static int run_diff(const struct side *old, const struct side *new)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno("cannot make a pipe");
    pid_t child = fork();
    if (child == 0)
        become_diff(old, new, ends[1]);
    close(ends[1]);
    FILE *output = fdopen(ends[0], "r");
    char *line = NULL;
    size_t room = 0;
    for (ssize_t length; output && (length = getline(&line, &room, output)) > 0;)
        print_line(line, (size_t)length);
    free(line);
    (void)(output ? fclose(output) : close(ends[0]));
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0 || !WIFEXITED(status) ||
        WEXITSTATUS(status) >= EXIT_TROUBLE)
        return fail("cannot run diff, from the package diffutils");
    return 0;
}

static int show_contents(const struct change *change, int base)
{
    SCOPED_SIDE(old);
    SCOPED_SIDE(new);
    struct stat status = {0};
    if (S_ISREG(change->old_mode) && change->old_changed.tv_sec == CHANGE_SINCE_CHECKPOINT)
        return puts("(not compared: the old file is in the checkpoint)");
    if (S_ISREG(change->old_mode)) {
        old.fd = open_beneath(base, change->path, O_PATH);
        if (old.fd < 0 || fstat(old.fd, &status) < 0 || !change_is_based_on(change, &status))
            return puts("(not compared: the host has changed it since)");
    }
    if (MAX((uint64_t)status.st_size, change->size) > COMPARED_BYTES_MAX)
        return puts("(not compared: it is larger than 16 MiB)");
    TRY(label_side(&old, "a/", change->path, S_ISREG(change->old_mode)));
    TRY(label_side(&new, "b/", change->path, S_ISREG(change->mode)));
    int result = S_ISREG(change->mode) ? change_write_contents(change, new.fd) : 0;
    return result < 0 ? fail_with(-result, "cannot compare %s", change->path)
                      : run_diff(&old, &new);
}

int show_patch(const struct shown_changes *shown)
{
    SCOPED_FD base = open(shown->base, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (base < 0)
        return fail_errno("cannot open %s", shown->base);
    for (size_t index = 0; index < shown->set->count; index++) {
        const struct change *change = &shown->set->changes[index];
        show_change(shown, change);
        if (S_ISREG(change->old_mode) || S_ISREG(change->mode))
            TRY(show_contents(change, base));
    }
    return 0;
}
