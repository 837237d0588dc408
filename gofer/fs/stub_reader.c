#include "gofer/fs/stub_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "abi/linux/address.h"
#include "gofer/fs/files.h"
#include "gofer/fs/pagemap.h"

enum { SUMMARY_BYTES = 4096, SENTRY_PID = 1, DECIMAL = 10 };

/* In a stat file, counted from the end of the name. */
enum { MINOR_FAULTS_FIELD = 8, MAJOR_FAULTS_FIELD = 10 };

static int open_about(int processes, uint32_t stub, const char *name)
{
    if (processes < 0)
        return -EOPNOTSUPP;
    if (stub <= SENTRY_PID)
        return -ESRCH;
    char path[32];
    (void)snprintf(path, sizeof(path), "%u/%s", stub, name);
    int fd = FILE_CALL(SYS_openat, processes, path, O_RDONLY | O_CLOEXEC);
    return fd == -ENOENT ? -ESRCH : fd;
}

/* Gives how many bytes it read. */
static int read_about(int processes, uint32_t stub, const char *name, uint64_t offset,
                      struct span to)
{
    AUTO_CLOSE int fd = TRY(open_about(processes, stub, name));
    return (int)host_read(fd, to, (int64_t)offset, 0);
}

static int read_summary(int processes, uint32_t stub, const char *name,
                        char text[static SUMMARY_BYTES])
{
    text[TRY(read_about(processes, stub, name, 0, span_make(text, SUMMARY_BYTES - 1)))] = '\0';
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

static int write_residence(int processes, uint32_t stub, struct writer *answer)
{
    char text[SUMMARY_BYTES];
    struct ninep_residence residence = {0};
    TRY(read_summary(processes, stub, "status", text));
    TRY(parse_size(text, "\nRssAnon:", &residence.anonymous));
    TRY(parse_size(text, "\nRssFile:", &residence.file));
    TRY(parse_size(text, "\nRssShmem:", &residence.shared));
    TRY(parse_size(text, "\nVmHWM:", &residence.peak));
    TRY(read_summary(processes, stub, "stat", text));
    residence.minor_faults = parse_field(text, MINOR_FAULTS_FIELD);
    residence.major_faults = parse_field(text, MAJOR_FAULTS_FIELD);
    write_bytes(answer, BYTES_OF(residence));
    return 0;
}

/* One bit of each entry is passed on: the others can tell of the host's physical memory. */
static int write_present(int processes, const struct stub_question *question, struct writer *answer)
{
    uint64_t address = question->address;
    uint64_t count = question->count;
    if (!page_aligned(address) || count > NINEP_PRESENT_PAGES)
        return -EINVAL;
    uint64_t entries[NINEP_PRESENT_PAGES] = {0};
    TRY(read_about(processes, question->stub, "pagemap", address / PAGE_BYTES * sizeof(entries[0]),
                   span_make(entries, count * sizeof(entries[0]))));
    for (size_t index = 0; index < count; index++)
        write_u8(answer, (uint8_t)(entries[index] >> PAGEMAP_PRESENT_BIT));
    return 0;
}

static int write_own_pages(int processes, const struct stub_question *question,
                           struct writer *answer)
{
    struct urange within;
    if (!page_aligned(question->address) || !page_aligned(question->count) ||
        !urange_make(uaddr_make(question->address), question->count, &within))
        return -EINVAL;
    AUTO_CLOSE int fd = TRY(open_about(processes, question->stub, "pagemap"));
    struct page_runs found;
    if (pagemap_scan(fd, within, &found) < 0)
        TRY(pagemap_read(fd, within, &found));
    write_u64(answer, found.reached);
    write_bytes(answer, bytes_make(found.runs, found.count * sizeof(found.runs[0])));
    return 0;
}

static int write_answer(int processes, const struct stub_question *question, struct writer *answer)
{
    if (question->type == NINEP_X_OWN_PAGES)
        return write_own_pages(processes, question, answer);
    if (question->type == NINEP_X_PRESENT)
        return write_present(processes, question, answer);
    return write_residence(processes, question->stub, answer);
}

/* The Sentry sends it while it builds its jail, before it has read any input. Or gives -1. */
static int receive_processes(int link)
{
    union {
        struct cmsghdr header;
        uint8_t bytes[CMSG_SPACE(sizeof(int))];
    } control = {.bytes = {0}};
    struct msghdr message = {.msg_control = &control, .msg_controllen = sizeof(control)};
    int fd = -1;
    if (FILE_CALL(SYS_recvmsg, link, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) >= 0 &&
        control.header.cmsg_type == SCM_RIGHTS)
        span_copy(SPAN_OF(fd), bytes_after(BYTES_OF(control), CMSG_LEN(0)));
    host_close(link);
    return fd;
}

void stub_reader_answer(struct stub_reader *reader)
{
    struct stub_question question;
    if (recv(reader->questions, &question, sizeof(question), MSG_DONTWAIT) != sizeof(question))
        return;
    if (!reader->has_received)
        reader->processes = receive_processes(reader->processes);
    reader->has_received = true;
    uint8_t storage[sizeof(int32_t) + NINEP_PRESENT_PAGES];
    struct writer answer = writer_make(SPAN_OF(storage));
    struct span result_field = write_reserve(&answer, sizeof(int32_t));
    int32_t result = write_answer(reader->processes, &question, &answer);
    span_copy(result_field, BYTES_OF(result));
    send(reader->questions, storage, answer.used, MSG_DONTWAIT | MSG_NOSIGNAL);
}
