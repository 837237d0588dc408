#include "tests/fuzz/fuzz.h"

#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <unistd.h>

#include "platform/base/log.h"

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length);

static void require(bool succeeded, const char *step)
{
    if (!succeeded)
        log_fatal("a fuzzer cannot %s: %s", step, strerror(errno));
}

static void raise_loopback(void)
{
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    require(ioctl(fd, SIOCSIFFLAGS, &request) == 0, "raise its loopback");
    close(fd);
}

static void confine_files(const char *scratch)
{
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY, .propagation = MS_PRIVATE};
    struct mount_attr writable = {.attr_clr = MOUNT_ATTR_RDONLY};
    require(mount_setattr(AT_FDCWD, "/", AT_RECURSIVE, &read_only, sizeof(read_only)) == 0,
            "make the host's files read-only");
    require(mount(scratch, scratch, NULL, MS_BIND, NULL) == 0 &&
                mount_setattr(AT_FDCWD, scratch, 0, &writable, sizeof(writable)) == 0 &&
                chdir(scratch) == 0,
            "enter its scratch folder");
    require(mount("tmpfs", "work", "tmpfs", MS_NODEV | MS_NOSUID, "size=64m,nr_inodes=4096") == 0 &&
                chdir("work") == 0,
            "mount its working directory");
}

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    (void)count, (void)arguments;
    const char *scratch = getenv("FUZZ_SCRATCH");
    if (!scratch)
        log_fatal("start fuzzers with tests/run_fuzzers.py, which makes their scratch folder");
    require(unshare(CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS) == 0,
            "make its namespaces");
    raise_loopback();
    confine_files(scratch);
    (void)signal(SIGPIPE, SIG_IGN);
    fuzz_set_up();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    fuzz_one(bytes_make(data, length));
    return 0;
}

void fuzz_write_file(const char *path, struct bytes content)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    require(fd >= 0 && write(fd, content.data, content.length) == (ssize_t)content.length, path);
    close(fd);
}

struct bytes fuzz_read_piece(struct reader *input)
{
    size_t length = read_u16(input);
    if (input->failed) /* so that a loop over the pieces ends */
        input->rest = (struct bytes){0};
    return read_bytes(input, MIN(length, input->rest.length));
}

struct bytes fuzz_read_line(struct reader *input)
{
    struct bytes line = read_bytes(input, bytes_find(input->rest, '\n'));
    read_u8(input);
    return line;
}
