#include "runsc-shim/image/transfer.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "runsc-shim/connection.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"

enum { PROGRESS_DELAY_MILLISECONDS = 500, PROGRESS_STEP_MILLISECONDS = 100 };
enum { MEBIBYTE = 1024 * 1024 };

/* What a tmpfs held is read while the command waits. */
enum { LOAD_PATIENCE_SECONDS = 900 };

struct progress {
    bool is_wanted, is_shown;
    int64_t due;
};

static void progress_show(struct progress *progress, uint64_t bytes)
{
    if (!progress->is_wanted || milliseconds_of(CLOCK_MONOTONIC) < progress->due)
        return;
    (void)fprintf(stderr, "\rrunsc-c: saving: %zu MiB", (size_t)(bytes / MEBIBYTE));
    progress->is_shown = true;
    progress->due = milliseconds_of(CLOCK_MONOTONIC) + PROGRESS_STEP_MILLISECONDS;
}

static void progress_end(const struct progress *progress)
{
    if (progress->is_shown)
        (void)fputs("\r\033[K", stderr);
}

static int take_data(struct draft *draft, struct reader body)
{
    uint32_t part = read_u32(&body);
    uint64_t offset = read_u64(&body);
    return draft_write(draft, part, offset, body.failed ? (struct bytes){0} : body.rest);
}

int transfer_save(int connection, struct draft *draft, uint32_t processor_level)
{
    __attribute__((cleanup(progress_end))) struct progress progress = {
        .is_wanted = isatty(STDERR_FILENO),
        .due = milliseconds_of(CLOCK_MONOTONIC) + PROGRESS_DELAY_MILLISECONDS};
    connection_send(connection, CONTROL_CHECKPOINT, BYTES_OF(processor_level), NULL);
    for (;;) {
        SCOPED_MESSAGE(message);
        TRY(connection_receive(connection, &message));
        struct reader body = control_body(&message);
        if (message.header.type != CONTROL_DATA)
            return connection_read_reply(&message, &body);
        TRY(take_data(draft, body));
        progress_show(&progress, draft->data_bytes);
    }
}

/* Sends as many as one message holds, and moves `*part` past them. */
static int send_parts(int connection, const struct stored_image *image, uint32_t *part)
{
    SCOPED_TEXT(body);
    struct descriptors files = {0};
    for (; *part < image->index.count && files.count < CONTROL_DESCRIPTORS_MAX; ++*part) {
        if (image->fds[*part] < 0)
            continue;
        control_add_u32(&body, *part);
        control_add_u64(&body, image->index.parts[*part].size);
        descriptors_add(&files, image->fds[*part]);
    }
    return connection_request(connection, CONTROL_PARTS, &body, &files);
}

int transfer_load(int connection, const struct stored_image *image)
{
    for (uint32_t part = 0; part < image->index.count;)
        TRY(send_parts(connection, image, &part));
    socket_limit_patience(connection, LOAD_PATIENCE_SECONDS);
    return connection_request(connection, CONTROL_RESTORE, &(struct text){0}, NULL);
}
