#include "runsc-shim/census.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

#include "platform/base/heap.h"
#include "runsc-shim/connection.h"
#include "runsc-shim/failure.h"

enum { PROC_FILE_MAX = 64 * 1024 * 1024, DECIMAL = 10 };

struct stub {
    pid_t host_pid;
    pid_t parent;
    uint32_t jail_pid;
    uint64_t size; /* of its address space */
};

void census_free(struct census *census)
{
    heap_free(census->stubs);
}

static int compare_pids(const void *left, const void *right)
{
    uint32_t first = *(const uint32_t *)left;
    uint32_t second = *(const uint32_t *)right;
    return (first > second) - (first < second);
}

static int ask(struct census *census, const struct container *container)
{
    SCOPED_FD connection = TRY(container_connect(container));
    connection_send(connection, CONTROL_CENSUS, (struct bytes){0}, NULL);
    SCOPED_MESSAGE(reply);
    struct reader result;
    TRY(connection_await(connection, &reply, &result));
    census->tasks = read_u64(&result);
    uint64_t limit = read_u64(&result);
    census->task_limit = limit == UINT64_MAX ? 0 : limit;
    census->stub_count = control_read_count(&result);
    census->stubs = must_allocate(census->stub_count, sizeof(*census->stubs));
    for (size_t index = 0; index < census->stub_count; index++)
        census->stubs[index] = read_u32(&result);
    qsort(census->stubs, census->stub_count, sizeof(*census->stubs), compare_pids);
    return reader_finished(&result) ? 0 : -1;
}

bool census_take(struct census *census, const struct container *container)
{
    if (container->status != CREATED && container->status != RUNNING &&
        !container->is_paused_inside)
        return false;
    int result = ask(census, container);
    failure_forget();
    return result == 0;
}

/* The last number on the line of a status file that starts with `label`, or zero. */
static uint64_t last_number(const struct text *status, const char *label)
{
    char *rest = status->length ? strstr(status->data, label) : NULL;
    uint64_t number = 0;
    for (rest = rest ? &rest[strlen(label)] : ""; *rest == '\t';)
        number = strtoull(rest, &rest, DECIMAL);
    return number;
}

static struct stub describe_stub(pid_t pid, int folder)
{
    SCOPED_TEXT(status);
    read_whole_file(folder, "status", PROC_FILE_MAX, &status);
    return (struct stub){pid, (pid_t)last_number(&status, "\nPPid:"),
                         (uint32_t)last_number(&status, "\nNSpid:"),
                         last_number(&status, "\nVmSize:")};
}

/* Gives how many there are. Free `*stubs`. */
static size_t find_stubs(struct host_process sentry, struct stub **stubs)
{
    char pattern[64];
    (void)snprintf(pattern, sizeof(pattern), "/proc/%d/task/*/children", sentry.pid);
    SCOPED_TEXT(children);
    glob_t found = {0};
    if (host_process_is_alive(sentry) && glob(pattern, 0, NULL, &found) == 0) {
        for (size_t index = 0; index < found.gl_pathc; index++)
            read_whole_file(AT_FDCWD, found.gl_pathv[index], PROC_FILE_MAX, &children);
    }
    globfree(&found);
    *stubs = must_allocate(children.length / 2 + 1, sizeof(**stubs));
    size_t count = 0;
    char *rest = children.length ? children.data : "";
    for (long pid = strtol(rest, &rest, DECIMAL); pid > 0; pid = strtol(rest, &rest, DECIMAL)) {
        SCOPED_FD folder = host_process_folder((pid_t)pid);
        (*stubs)[count] = describe_stub((pid_t)pid, folder);
        count += (*stubs)[count].parent == sentry.pid; /* or its pid has been given to another */
    }
    return count;
}

/* Without the Sentry's word, a stub is idle if it is no larger than the zygote, the first child. */
void census_add_host_pids(const struct container *container, cJSON *pids)
{
    SCOPED_CENSUS(census);
    bool is_taken = census_take(&census, container);
    AUTO_FREE struct stub *stubs = NULL;
    size_t count = container->status == STOPPED ? 0 : find_stubs(container->sentry, &stubs);
    for (size_t index = 0; index < count; index++) {
        if (is_taken ? bsearch(&stubs[index].jail_pid, census.stubs, census.stub_count,
                               sizeof(*census.stubs), compare_pids) != NULL
                     : stubs[index].size > stubs[0].size)
            cJSON_AddItemToArray(pids, cJSON_CreateNumber(stubs[index].host_pid));
    }
}

pid_t census_open_stub(struct host_process sentry, uint32_t jail_pid, int *folder)
{
    AUTO_FREE struct stub *stubs = NULL;
    for (size_t index = find_stubs(sentry, &stubs); index-- > 0;) {
        if (stubs[index].jail_pid != jail_pid)
            continue;
        *folder = host_process_folder(stubs[index].host_pid);
        struct stub opened = describe_stub(stubs[index].host_pid, *folder);
        return opened.parent == sentry.pid ? opened.host_pid : 0;
    }
    return 0;
}
