/* What the host knows of the stubs' memory. The client names a stub by number and gets numbers. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "abi/linux/address.h"
#include "gofer/fs/server.h"

enum { SUMMARY_BYTES = 4096, SENTRY_PID = 1, PRESENT_BIT = 63, DECIMAL = 10 };

/* In a stat file, counted from the end of the name. */
enum { MINOR_FAULTS_FIELD = 8, MAJOR_FAULTS_FIELD = 10 };

/* Gives how many bytes it read. */
static int read_about(const struct server *server, uint32_t stub, const char *name, uint64_t offset,
                      struct span to)
{
    if (server->stubs_fd < 0)
        return -EOPNOTSUPP;
    if (stub <= SENTRY_PID)
        return -ESRCH;
    char path[32];
    (void)snprintf(path, sizeof(path), "%u/%s", stub, name);
    AUTO_CLOSE int fd = FILE_CALL(SYS_openat, server->stubs_fd, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fd == -ENOENT ? -ESRCH : fd;
    return (int)host_read(fd, to, (int64_t)offset, 0);
}

static int read_summary(const struct server *server, uint32_t stub, const char *name,
                        char text[static SUMMARY_BYTES])
{
    text[TRY(read_about(server, stub, name, 0, span_make(text, SUMMARY_BYTES - 1)))] = '\0';
    return 0;
}

/* A process that has ended has no sizes. */
static int parse_size(const char *status, const char *label, uint64_t *bytes)
{
    const char *line = strstr(status, label);
    if (!line)
        return -ESRCH;
    *bytes = strtoull(&line[strlen(label)], NULL, DECIMAL) * 1024;
    return 0;
}

static uint64_t parse_field(const char *stat, int number)
{
    const char *place = strrchr(stat, ')');
    for (int field = 0; place && field < number; field++)
        place = strchr(&place[1], ' ');
    return place ? strtoull(place, NULL, DECIMAL) : 0;
}

int serve_residence(struct request *request)
{
    uint32_t stub = read_u32(&request->body);
    TRY(request_parsed(request));
    char text[SUMMARY_BYTES];
    struct ninep_residence residence = {0};
    TRY(read_summary(request->server, stub, "status", text));
    TRY(parse_size(text, "\nRssAnon:", &residence.anonymous));
    TRY(parse_size(text, "\nRssFile:", &residence.file));
    TRY(parse_size(text, "\nRssShmem:", &residence.shared));
    TRY(parse_size(text, "\nVmHWM:", &residence.peak));
    TRY(read_summary(request->server, stub, "stat", text));
    residence.minor_faults = parse_field(text, MINOR_FAULTS_FIELD);
    residence.major_faults = parse_field(text, MAJOR_FAULTS_FIELD);
    write_bytes(&request->reply, BYTES_OF(residence));
    return 0;
}

/* One bit of each entry leaves the Gofer: the others can tell of the host's physical memory. */
int serve_present(struct request *request)
{
    uint32_t stub = read_u32(&request->body);
    uint64_t address = read_u64(&request->body);
    uint32_t count = read_u32(&request->body);
    TRY(request_parsed(request));
    if (!page_aligned(address) || count > NINEP_PRESENT_PAGES)
        return -EINVAL;
    uint64_t entries[NINEP_PRESENT_PAGES] = {0};
    TRY(read_about(request->server, stub, "pagemap", address / PAGE_BYTES * sizeof(entries[0]),
                   span_make(entries, count * sizeof(entries[0]))));
    for (size_t index = 0; index < count; index++)
        write_u8(&request->reply, (uint8_t)(entries[index] >> PRESENT_BIT));
    return 0;
}
