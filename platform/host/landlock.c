#include "platform/host/landlock.h"

#include <errno.h>
#include <linux/landlock.h>
#include <sys/stat.h>

#include "platform/base/log.h"
#include "platform/base/syscall.h"
#include "platform/host/io.h"

/* The version that brought each. Before the first of these, no file could change its folder. */
enum { WITH_REFER = 2, WITH_TRUNCATE = 3, WITH_TCP = 4, WITH_SCOPES = 6 };

/* What is newer than the build's headers may be. */
enum {
    RIGHTS_OF_VERSION_2 = (1 << 14) - 1,
    RIGHT_TO_TRUNCATE = 1 << 14,
    RIGHTS_TO_BIND_AND_CONNECT = 3,
    SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS = 3,
};

struct ruleset_attributes {
    uint64_t file_rights, tcp_rights, scopes;
};

int landlock_begin(struct landlock *landlock, bool allows_tcp)
{
    *landlock = (struct landlock){0};
    int64_t version =
        HOST_SYSCALL(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (version < WITH_REFER) {
        log_debug("the host has no Landlock of version 2 or later");
        return 0;
    }
    struct ruleset_attributes handled = {
        .file_rights = RIGHTS_OF_VERSION_2 | (version >= WITH_TRUNCATE ? RIGHT_TO_TRUNCATE : 0),
        .tcp_rights = version >= WITH_TCP && !allows_tcp ? RIGHTS_TO_BIND_AND_CONNECT : 0,
        .scopes = version >= WITH_SCOPES ? SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS : 0,
    };
    int ruleset = TRY((int)HOST_SYSCALL(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0));
    *landlock = (struct landlock){handled.file_rights, ruleset};
    return 0;
}

static uint64_t rights_for(enum landlock_use use)
{
    if (use == LANDLOCK_READ)
        return LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR;
    return use == LANDLOCK_BIND ? LANDLOCK_ACCESS_FS_MAKE_SOCK : ~LANDLOCK_ACCESS_FS_EXECUTE;
}

int landlock_allow(const struct landlock *landlock, int fd, enum landlock_use use)
{
    if (!landlock->file_rights)
        return 0;
    struct stat status = {0};
    TRY((int)HOST_SYSCALL(SYS_fstat, fd, &status));
    struct landlock_path_beneath_attr rule = {rights_for(use) & landlock->file_rights, fd};
    if (!S_ISDIR(status.st_mode))
        rule.allowed_access &=
            LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE | RIGHT_TO_TRUNCATE;
    int result = (int)HOST_SYSCALL(SYS_landlock_add_rule, landlock->ruleset,
                                   LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
    return result == -EBADFD ? 0 : result; /* a kind of file that Landlock never limits */
}

int landlock_enforce(const struct landlock *landlock)
{
    if (!landlock->file_rights)
        return 0;
    int result = (int)HOST_SYSCALL(SYS_landlock_restrict_self, landlock->ruleset, 0);
    host_close(landlock->ruleset);
    return result;
}
