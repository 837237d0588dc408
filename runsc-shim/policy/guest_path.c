#include "runsc-shim/policy/guest_path.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runsc-shim/files.h"

enum { FILE_BYTES_MAX = 4 * 1024 * 1024 };

struct guest_path guest_path_find(const struct config *config, const char *path)
{
    struct guest_path found = {config->rootfs, path};
    for (size_t index = 0; index < config->mount_count; index++) {
        const struct mount_config *mount = &config->mounts[index];
        size_t length = strlen(mount->destination);
        if (strncmp(path, mount->destination, length) == 0 &&
            (!path[length] || path[length] == '/'))
            found = (struct guest_path){mount->source.data, &path[length]};
    }
    return found;
}

bool guest_path_read(const struct guest_path *path, struct text *content)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    SCOPED_FD top = path->base ? open(path->base, O_PATH | O_CLOEXEC) : -1;
    SCOPED_FD file = path->rest[0] ? (int)syscall(SYS_openat2, top, path->rest, &how, sizeof(how))
                                   : take_fd(&top);
    struct stat status;
    char link[sizeof("/proc/self/fd/-2147483648")];
    (void)snprintf(link, sizeof(link), "/proc/self/fd/%d", file);
    return file >= 0 && fstat(file, &status) == 0 && S_ISREG(status.st_mode) &&
           read_whole_file(AT_FDCWD, link, FILE_BYTES_MAX, content) == 0 && content->length;
}
