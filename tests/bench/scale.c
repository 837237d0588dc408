/*
 * `scale ITEM COUNT` makes that many of something, uses them and ends them. For each step it prints
 * the seconds that one repetition took, and the step's name.
 */
#include <ftw.h>
#include <glob.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "tests/bench/measure.h"

enum { STACK_BYTES = 65536, PROBES = 5000, FORKS = 200, FAN_OUT = 10, PATH_BYTES = 64 };

static double step_start;
static char block[MEBIBYTE];
static long files_walked;

static void end_step(const char *name, long repetitions)
{
    printf("%g %s\n", (seconds_now() - step_start) / (double)repetitions, name);
    REQUIRE(fflush(stdout) == 0);
    step_start = seconds_now();
}

/* Visits every index below a round `count`, out of order. */
static long scattered(long index, long count)
{
    return index * 7919 % count;
}

/* As top does. */
static void read_each_stat(const char *folder, long count)
{
    char pattern[PATH_BYTES];
    (void)snprintf(pattern, sizeof(pattern), "%s/[0-9]*/stat", folder);
    glob_t found;
    REQUIRE(glob(pattern, GLOB_NOSORT, NULL, &found) == 0 && (long)found.gl_pathc > count);
    for (char **path = found.gl_pathv; *path; path++) {
        int fd = open(*path, O_RDONLY);
        REQUIRE(read(fd, block, PAGE) > 0 && close(fd) == 0);
    }
    globfree(&found);
    end_step("list in /proc", count);
}

struct sleeper {
    pthread_t thread;
    sem_t asked;
    sem_t answered;
    bool must_end;
};

static void *sleep_until_asked(void *argument)
{
    struct sleeper *sleeper = argument;
    while (sem_post(&sleeper->answered) == 0 && sem_wait(&sleeper->asked) == 0 &&
           !sleeper->must_end)
        continue;
    return NULL;
}

static void many_threads(long count)
{
    struct sleeper *sleepers = calloc(count, sizeof(*sleepers));
    pthread_attr_t attributes;
    REQUIRE(sleepers && pthread_attr_init(&attributes) == 0);
    REQUIRE(pthread_attr_setstacksize(&attributes, STACK_BYTES) == 0);
    for (struct sleeper *sleeper = sleepers; sleeper < &sleepers[count]; sleeper++) {
        REQUIRE(sem_init(&sleeper->asked, 0, 0) == 0 && sem_init(&sleeper->answered, 0, 0) == 0);
        REQUIRE(pthread_create(&sleeper->thread, &attributes, sleep_until_asked, sleeper) == 0);
        REQUIRE(sem_wait(&sleeper->answered) == 0);
    }
    end_step("create", count);
    for (long index = 0; index < PROBES; index++) {
        struct sleeper *sleeper = &sleepers[scattered(index, count)];
        REQUIRE(sem_post(&sleeper->asked) == 0 && sem_wait(&sleeper->answered) == 0);
    }
    end_step("wake one", PROBES);
    for (long index = 0; index < PROBES; index++)
        REQUIRE(munmap(map_memory(PAGE, PROT_READ), PAGE) == 0);
    end_step("map beside them", PROBES);
    read_each_stat("/proc/self/task", count);
    for (long index = 0; index < count; index++) {
        sleepers[index].must_end = true;
        REQUIRE(sem_post(&sleepers[index].asked) == 0);
    }
    for (long index = 0; index < count; index++)
        REQUIRE(pthread_join(sleepers[index].thread, NULL) == 0);
    end_step("end", count);
}

static void many_processes(long count)
{
    int gate[2];
    int answers[2];
    REQUIRE(pipe(gate) == 0 && pipe(answers) == 0);
    for (long index = 0; index < count; index++) {
        pid_t child = fork();
        REQUIRE(child >= 0);
        if (child > 0)
            continue;
        close(gate[1]);
        while (read(gate[0], block, 1) == 1)
            REQUIRE(write(answers[1], block, 1) == 1);
        _exit(0);
    }
    end_step("create", count);
    for (long index = 0; index < FORKS; index++)
        fork_and_wait();
    end_step("fork beside them", FORKS);
    read_each_stat("/proc", count);
    for (long index = 0; index < PROBES; index++)
        REQUIRE(write(gate[1], "!", 1) == 1 && read(answers[0], block, 1) == 1);
    end_step("wake one by a shared pipe", PROBES);
    close(gate[1]);
    for (long index = 0; index < count; index++)
        await_success(-1);
    end_step("end", count);
}

static void many_descriptors(long count)
{
    int epoll = epoll_create1(0);
    int first = epoll + 1;
    for (int fd = first; fd < first + count; fd++) {
        struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};
        REQUIRE(eventfd(0, 0) == fd && epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) == 0);
    }
    end_step("open and add", count);
    for (long index = 0; index < PROBES; index++) {
        int fd = first + (int)scattered(index, count);
        struct epoll_event events[2];
        eventfd_t value = 0;
        REQUIRE(eventfd_write(fd, 1) == 0 && epoll_wait(epoll, events, 2, -1) == 1);
        REQUIRE(events[0].data.fd == fd && eventfd_read(fd, &value) == 0);
    }
    end_step("wait for one", PROBES);
    for (long index = 0; index < count; index++)
        REQUIRE(close(first + (int)scattered(index, count)) == 0);
    end_step("close", count);
}

static long count_lines(const char *path)
{
    FILE *file = fopen(path, "r");
    REQUIRE(file);
    long count = 0;
    while (fgets(block, PAGE, file))
        count++;
    (void)fclose(file);
    return count;
}

/* Neighbours differ in protection, so that they cannot merge. */
static void many_mappings(long count)
{
    char **pages = calloc(count, sizeof(*pages));
    REQUIRE(pages);
    for (long index = 0; index < count; index++)
        pages[index] = map_memory(PAGE, index % 2 ? PROT_READ : PROT_READ | PROT_WRITE);
    end_step("map", count);
    REQUIRE(count_lines("/proc/self/maps") >= count - 2);
    end_step("list in /proc", count);
    fork_and_wait();
    end_step("fork", count);
    for (long index = 0; index < count; index += 2)
        REQUIRE(munmap(pages[index], PAGE) == 0);
    for (long index = 0; index < PROBES; index++)
        REQUIRE(munmap(map_memory(2 * PAGE, PROT_NONE), 2 * PAGE) == 0);
    end_step("map past small gaps", count / 2 + 2 * PROBES);
    for (long index = 0; index < count / 2; index++)
        REQUIRE(munmap(pages[2 * scattered(index, count / 2) + 1], PAGE) == 0);
    end_step("unmap", count / 2);
}

/* The path lasts until the next call. In a tree, each digit of the index is a level. */
static char *path_of(long index, long count, bool in_tree)
{
    static char path[PATH_BYTES];
    int length = snprintf(path, sizeof(path), "files");
    for (long weight = count / FAN_OUT; in_tree && weight > 1; weight /= FAN_OUT)
        length += snprintf(&path[length], sizeof(path) - length, "/%ld", index / weight % FAN_OUT);
    (void)snprintf(&path[length], sizeof(path) - length, "/file-%ld", index);
    return path;
}

static void make_parents(char *path)
{
    for (char *slash = strchr(path, '/'); slash; slash = strchr(&slash[1], '/')) {
        *slash = '\0';
        REQUIRE(access(path, F_OK) == 0 || mkdir(path, 0755) == 0);
        *slash = '/';
    }
}

static int count_file(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)path, (void)place;
    files_walked += kind == FTW_F && status->st_size == 1;
    return 0;
}

static int remove_file(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)place;
    return kind == FTW_DP ? rmdir(path) : unlink(path);
}

static void many_files(long count, bool in_tree)
{
    for (long index = 0; index < count; index++) {
        char *path = path_of(index, count, in_tree);
        if (index % (in_tree ? FAN_OUT : count) == 0)
            make_parents(path);
        create_file(path, "!", 1);
    }
    end_step("create", count);
    REQUIRE(nftw("files", count_file, FAN_OUT, FTW_PHYS) == 0 && files_walked == count);
    end_step("list and stat", count);
    for (long index = 0; index < count; index++) {
        int fd = open(path_of(scattered(index, count), count, in_tree), O_RDONLY);
        REQUIRE(read(fd, block, PAGE) == 1 && close(fd) == 0);
    }
    end_step("read out of order", count);
    REQUIRE(nftw("files", remove_file, FAN_OUT, FTW_PHYS | FTW_DEPTH) == 0);
    end_step("remove", count);
}

static void large_folder(long count)
{
    many_files(count, false);
}

static void large_tree(long count)
{
    many_files(count, true);
}

static void large_file(long mebibytes)
{
    int fd = open("large", O_RDWR | O_CREAT | O_EXCL, 0644);
    for (long index = 0; index < mebibytes; index++) {
        block[0] = (char)index;
        REQUIRE(write(fd, block, MEBIBYTE) == MEBIBYTE);
    }
    end_step("write 1 MiB", mebibytes);
    for (long index = 0; index < mebibytes; index++)
        REQUIRE(pread(fd, block, MEBIBYTE, index * MEBIBYTE) == MEBIBYTE &&
                block[0] == (char)index);
    end_step("read 1 MiB", mebibytes);
    const char *contents = mmap(NULL, mebibytes * MEBIBYTE, PROT_READ, MAP_SHARED, fd, 0);
    REQUIRE(contents != MAP_FAILED);
    for (long offset = 0; offset < mebibytes * MEBIBYTE; offset += PAGE)
        REQUIRE(contents[offset] == (offset % MEBIBYTE ? 0 : (char)(offset / MEBIBYTE)));
    end_step("read 1 MiB mapped", mebibytes);
    REQUIRE(unlink("large") == 0);
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        void (*measure)(long count);
    } items[] = {{"threads", many_threads},   {"processes", many_processes},
                 {"epoll", many_descriptors}, {"mappings", many_mappings},
                 {"folder", large_folder},    {"tree", large_tree},
                 {"file", large_file}};
    for (size_t index = 0; count == 3 && index < COUNT_OF(items); index++) {
        if (strcmp(items[index].name, arguments[1]) == 0) {
            step_start = seconds_now();
            items[index].measure(strtol(arguments[2], NULL, 10));
            return 0;
        }
    }
    errx(2, "usage: scale ITEM COUNT");
}
