#include "tests/unit/gofer_host.h"

#include <check.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TEXT_BYTES = 8192 };

void put_file(const char *path, const char *content)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    ck_assert_msg(fd >= 0, "cannot write %s", path);
    ck_assert_int_eq(write(fd, content, strlen(content)), strlen(content));
    close(fd);
}

static const char *read_to_end(int fd)
{
    static char text[TEXT_BYTES];
    struct writer writer = writer_make(span_make(text, sizeof(text) - 1));
    for (ssize_t count; (count = read(fd, &text[writer.used], writer_room(&writer))) > 0;)
        write_reserve(&writer, (size_t)count);
    text[writer.used] = '\0';
    close(fd);
    return text;
}

const char *file_text(const char *path)
{
    int fd = open(path, O_RDONLY);
    ck_assert_msg(fd >= 0, "cannot read %s", path);
    return read_to_end(fd);
}

/* The scratch folder is a tmpfs in a mount namespace of the test's own. */
void scratch_enter(void)
{
    ck_assert_msg(unshare(CLONE_NEWNS) == 0, "the Gofer's tests need root");
    ck_assert_int_eq(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), 0);
    ck_assert_int_eq(mount("scratch", "/mnt", "tmpfs", 0, "nr_inodes=0"), 0);
    ck_assert_int_eq(chdir("/mnt"), 0);
    umask(0);
    const char *const folders[] = {"root", "volume", "frozen", "outside"};
    for (size_t index = 0; index < ARRAY_LENGTH(folders); index++)
        ck_assert_int_eq(mkdir(folders[index], 0755), 0);
    put_file("single", "one file");
    put_file("frozen/file", "frozen");
    put_file("outside/secret", "secret");
}

struct file_gofer_config scratch_config(void)
{
    static const struct gofer_mount mounts[] = {
        {.destination = "/volume", .source = "volume", .recursive = true},
        {.destination = "/frozen", .source = "frozen", .recursive = true, .read_only = true},
        {.destination = "/etc/single", .source = "single"},
    };
    return (struct file_gofer_config){.rootfs = "root",
                                      .mounts = mounts,
                                      .mount_count = ARRAY_LENGTH(mounts),
                                      .user = 1000,
                                      .group = 1000,
                                      .log_fd = -1,
                                      .stubs_link = -1};
}

const char *gofer_launch(struct file_gofer_config config, pid_t *pid)
{
    int status[2];
    ck_assert_int_eq(pipe(status), 0);
    config.status_fd = status[1];
    *pid = fork();
    ck_assert_int_ge(*pid, 0);
    if (*pid == 0)
        file_gofer_main(&config);
    close(status[1]);
    for (size_t index = 0; index < config.channel_count; index++)
        close(config.channels[index]);
    return read_to_end(status[0]);
}

pid_t gofer_start(struct file_gofer_config config, int *channels)
{
    int served[NINEP_CHANNELS];
    for (size_t index = 0; index < NINEP_CHANNELS; index++) {
        int pair[2];
        ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair), 0);
        channels[index] = pair[0];
        served[index] = pair[1];
    }
    config.channels = served;
    config.channel_count = NINEP_CHANNELS;
    pid_t pid = 0;
    const char *complaint = gofer_launch(config, &pid);
    ck_assert_str_eq(complaint, "");
    return pid;
}
