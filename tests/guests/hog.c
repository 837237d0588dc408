/*
 * `hog WHAT [MOST]` takes one thing after another until it is refused, and prints the errno and the
 * count. It then keeps them all until its standard input ends.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "platform/base/macros.h"

enum { PAGE = 4096, PIECE = 16 * PAGE, COUNT_MAX = 4000000, MOVED_NAMES = 64 };

static char piece[PIECE];
static long count;
static int file;

static const char *new_name(void)
{
    static char name[32];
    (void)snprintf(name, sizeof(name), "%ld", count);
    return name;
}

static int take_process(void)
{
    pid_t pid = fork();
    if (pid == 0)
        _exit(pause());
    return pid;
}

static int take_descriptor(void)
{
    return eventfd(0, 0);
}

static int take_open_file(void)
{
    return open(new_name(), O_RDWR | O_CREAT, 0600);
}

static int take_region(void)
{
    int protection = count % 2 ? PROT_READ : PROT_NONE;
    return -(mmap(NULL, PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
}

static int fill(int fd)
{
    while (write(fd, piece, PAGE) > 0) {
    }
    return errno == EAGAIN ? 0 : -1;
}

static int take_pipe(void)
{
    int ends[2];
    TRY(pipe2(ends, O_NONBLOCK));
    return fill(ends[1]);
}

static int take_socket(void)
{
    int ends[2];
    TRY(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
    return fill(ends[1]);
}

static int take_timer(void)
{
    timer_t timer;
    return timer_create(CLOCK_MONOTONIC, NULL, &timer);
}

static int take_signal(void)
{
    return sigqueue(getpid(), SIGRTMIN, (union sigval){0});
}

static int take_watcher(void)
{
    return inotify_add_watch(TRY(inotify_init()), ".", IN_ALL_EVENTS);
}

static int take_folder(void)
{
    return mkdir(new_name(), 0700);
}

/* A folder that the names have left keeps its size, on some filesystems. */
static int take_vacated_folder(void)
{
    TRY(take_folder());
    for (int index = 0; index < MOVED_NAMES; index++) {
        char from[PATH_MAX], to[PATH_MAX];
        (void)snprintf(from, sizeof(from), "%ld/%0250d", count - 1, index);
        (void)snprintf(to, sizeof(to), "%ld/%0250d", count, index);
        TRY(count ? rename(from, to) : mkfifo(to, 0600));
    }
    return 0;
}

static int take_level(void)
{
    TRY(mkdir("deeper", 0700));
    return chdir("deeper");
}

static int take_bytes(void)
{
    return (int)write(file, piece, PIECE);
}

static int take_scattered_byte(void)
{
    return (int)pwrite(file, piece, 1, count * 2 * PAGE);
}

static int take_byte_after_hole(void)
{
    TRY(ftruncate(file, count * PAGE));
    TRY(fcntl(file, F_SETFL, O_APPEND));
    return (int)write(file, piece, 1);
}

static int take_memory_file_bytes(void)
{
    if (count == 0)
        file = TRY(memfd_create("hoard", 0));
    return take_bytes();
}

static int take_socket_name(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    (void)snprintf(address.sun_path, sizeof(address.sun_path), "%s", new_name());
    int fd = TRY(socket(AF_UNIX, SOCK_STREAM, 0));
    TRY(bind(fd, (struct sockaddr *)&address, sizeof(address)));
    return close(fd);
}

static int take_allocation(void)
{
    return fallocate(file, FALLOC_FL_KEEP_SIZE, count * PIECE, PIECE);
}

static int fill_mapping(int fd, off_t offset)
{
    TRY(ftruncate(fd, offset + PIECE));
    char *mapping = mmap(NULL, PIECE, PROT_WRITE, MAP_SHARED, fd, offset);
    if (mapping == MAP_FAILED)
        return -1;
    memset(mapping, 1, PIECE);
    return munmap(mapping, PIECE);
}

static int take_mapped_file(void)
{
    return fill_mapping(TRY(take_open_file()), 0);
}

static int take_mapped_growth(void)
{
    static char *mapping;
    if (!mapping)
        mapping = mmap(NULL, (size_t)COUNT_MAX * PIECE, PROT_WRITE, MAP_SHARED, file, 0);
    TRY(ftruncate(file, (count + 1) * PIECE));
    memset(&mapping[count * PIECE], 1, PIECE);
    return 0;
}

/* The folder `../again` shows the same files. */
static int take_growth_elsewhere(void)
{
    if (count == 0) {
        TRY(take_mapped_growth());
        file = TRY(open("../again/hoard", O_RDWR));
    }
    return take_mapped_growth();
}

static const struct {
    const char *name;
    int (*take)(void);
} appetites[] = {
    {"processes", take_process},
    {"descriptors", take_descriptor},
    {"open-files", take_open_file},
    {"regions", take_region},
    {"pipes", take_pipe},
    {"sockets", take_socket},
    {"timers", take_timer},
    {"signals", take_signal},
    {"watchers", take_watcher},
    {"folders", take_folder},
    {"levels", take_level},
    {"bytes", take_bytes},
    {"scattered-bytes", take_scattered_byte},
    {"bytes-after-holes", take_byte_after_hole},
    {"memory-file-bytes", take_memory_file_bytes},
    {"socket-names", take_socket_name},
    {"vacated-folders", take_vacated_folder},
    {"allocations", take_allocation},
    {"mapped-files", take_mapped_file},
    {"mapped-growth", take_mapped_growth},
    {"growth-elsewhere", take_growth_elsewhere},
};

int main(int argc, char **argv)
{
    sigset_t queued;
    sigemptyset(&queued);
    sigaddset(&queued, SIGRTMIN);
    sigprocmask(SIG_BLOCK, &queued, NULL);
    memset(piece, 1, sizeof(piece));
    file = open("hoard", O_RDWR | O_CREAT, 0600);
    long most = argc > 2 ? strtol(argv[2], NULL, 10) : COUNT_MAX;
    for (size_t index = 0; argc >= 2 && index < ARRAY_LENGTH(appetites); index++) {
        if (strcmp(argv[1], appetites[index].name) != 0)
            continue;
        while (count < most && appetites[index].take() >= 0)
            count++;
        char line[64];
        int length = snprintf(line, sizeof(line), "%s %ld\n",
                              count < most ? strerrorname_np(errno) : "unlimited", count);
        return write(STDOUT_FILENO, line, length) != length || read(STDIN_FILENO, line, 1) < 0;
    }
    return EXIT_FAILURE;
}
