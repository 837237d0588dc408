#include "runsc-shim/policy/authority.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "platform/base/random.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"
#include "runsc-shim/review/store.h"
#include "runsc-shim/user_namespace.h"

#define ROOTS_STATE "/var/lib/runsc-c"

/* The daemons that call the command as root have no home. */
static int find_folder(struct path_text *folder)
{
    struct path_text state = {ROOTS_STATE};
    if (caller_is_rootless() || getenv("XDG_STATE_HOME"))
        state = store_folder();
    if (!state.text[0])
        return fail("the key for intercepted hosts is kept under XDG_STATE_HOME or HOME, and "
                    "neither is set");
    return join_path(SPAN_OF(folder->text), state.text, "authorities");
}

static int find_file(struct path_text *file, struct path_text *folder, uint64_t name)
{
    char digits[sizeof("0123456789abcdef")];
    (void)snprintf(digits, sizeof(digits), "%016" PRIx64, name);
    TRY(find_folder(folder));
    return join_path(SPAN_OF(file->text), folder->text, digits);
}

int authority_key_load(struct authority_key *key, int fd)
{
    if (fd >= 0)
        return pread(fd, key, sizeof(*key), 0) == sizeof(*key)
                   ? 0
                   : fail("the saved key for intercepted hosts is damaged");
    random_fill(SPAN_OF(*key));
    key->name |= 1;
    return 0;
}

int authority_key_keep(const struct authority_key *key)
{
    struct path_text file, folder, draft;
    TRY(find_file(&file, &folder, key->name));
    TRY(make_directories(folder.text, 0700));
    TRY(join_path(SPAN_OF(draft.text), folder.text, ".draft-XXXXXX"));
    SCOPED_FD fd = mkostemp(draft.text, O_CLOEXEC);
    int result = fd < 0 ? -errno : write_all(fd, BYTES_OF(*key));
    if (result == 0 && (fsync(fd) < 0 || rename(draft.text, file.text) < 0))
        result = -errno;
    if (result < 0 && fd >= 0)
        unlink(draft.text);
    return result < 0 ? fail_with(-result, "cannot write %s", file.text) : 0;
}

int authority_key_open(uint64_t name)
{
    struct path_text file, folder;
    if (find_file(&file, &folder, name) == 0)
        return open(file.text, O_RDONLY | O_CLOEXEC);
    failure_forget();
    return -1;
}
