/* An image's folder: the input as its index, and as what a Sentry sends for a checkpoint. */
#include <sys/socket.h>
#include <unistd.h>

#include "runsc-shim/connection.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"
#include "runsc-shim/image/transfer.h"
#include "tests/fuzz/fuzz.h"

enum { STREAM_BYTES_MAX = 65536 };

static bool has_image;

void fuzz_set_up(void)
{
}

static int save(struct bytes stream)
{
    int ends[2];
    CHECK(connection_pair(ends) == 0);
    SCOPED_FD command = ends[0];
    SCOPED_FD sentry = ends[1];
    CHECK(socket_send(sentry, stream, NULL) == 0 && shutdown(sentry, SHUT_WR) == 0);
    SCOPED_DRAFT(draft);
    CHECK(draft_open(&draft, "image") == 0);
    TRY(transfer_save(command, &draft, 0));
    draft_seal(&draft);
    return draft_commit(&draft);
}

void fuzz_one(struct bytes input)
{
    __attribute__((cleanup(image_index_free))) struct image_index index = {0};
    bool is_refused = image_index_decode(&index, input, "image") < 0;
    CHECK(is_refused == (failure_status() < 0));
    failure_forget();

    has_image |= save(bytes_up_to(input, STREAM_BYTES_MAX)) == 0;
    failure_forget();
    SCOPED_STORED_IMAGE(image);
    CHECK(has_image ? stored_image_open(&image, "image", true) == 0 : access("image", F_OK) < 0);
}
