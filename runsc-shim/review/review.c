#include "runsc-shim/review/review.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "runsc-shim/connection.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/review/store.h"

static int request_changes(const struct container *container, const char *point, uint32_t flags,
                           int fd)
{
    SCOPED_FD connection = TRY(container_connect(container));
    SCOPED_TEXT(body);
    control_add_u32(&body, flags);
    control_add_string(&body, point);
    return connection_request(connection, CONTROL_CHANGES, &body, &(struct descriptors){{fd}, 1});
}

/* The Sentry may keep its descriptor, so the file is sealed before it is read. */
int review_fetch(const struct container *container, const char *point, bool with_contents,
                 struct mapping *changes)
{
    SCOPED_FD fd = memfd_create("changes", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return fail_errno("cannot make a memory file");
    TRY(request_changes(container, point, with_contents ? CONTROL_CHANGES_CONTENTS : 0, fd));
    if (fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW) < 0)
        return fail_errno("cannot seal the sandbox's answer");
    return mapping_open(changes, fd, "the sandbox's answer");
}

int review_begin(struct review *review, const struct container *container, const char *directory)
{
    review->directory = directory;
    clock_gettime(CLOCK_REALTIME, &review->started);
    review->scratch = TRY(store_open_scratch());
    return request_changes(container, directory, CONTROL_CHANGES_CONTENTS | CONTROL_CHANGES_AT_EXIT,
                           review->scratch);
}

int review_save(const struct review *review, const char *id)
{
    SCOPED_MAPPING(written);
    SCOPED_CHANGES(set);
    TRY(mapping_open(&written, review->scratch, "the sandbox's changes"));
    if (written.bytes.length == 0)
        return fail("the sandbox ended before it could give its changes, so none are saved");
    if (changes_parse(&set, written.bytes) < 0) {
        failure_report();
        return fail("no changes are saved");
    }
    TRY(store_save(id, review->directory, review->started, written.bytes));
    notice("review %s has %zu change%s; see runsc-c diff, then apply or discard", id, set.count,
           set.count == 1 ? "" : "s");
    return 0;
}

void review_end(struct review *review)
{
    close_fd(&review->scratch);
}
