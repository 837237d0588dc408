#include "runsc-shim/namespaces.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"
#include "runsc-shim/user_namespace.h"

static int join_namespace(const char *path, int flag, const char *kind)
{
    SCOPED_FD handle = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (path && (handle < 0 || setns(handle, flag) < 0))
        return fail_errno("cannot join the %s namespace %s", kind, path);
    return 0;
}

static int join_namespaces(const struct config *config)
{
    TRY(join_namespace(config->network_path, CLONE_NEWNET, "network"));
    TRY(join_namespace(config->joined.ipc, CLONE_NEWIPC, "ipc"));
    return join_namespace(config->joined.uts, CLONE_NEWUTS, "uts");
}

void namespaces_inherit_host_name(struct config *config)
{
    static char name[HOST_NAME_MAX + 1];
    if (config->joined.uts && !config->host_name[0] && gethostname(name, HOST_NAME_MAX) == 0)
        config->host_name = name;
}

/* Root gives up its power over the host's namespaces here, and any other user first gains some. */
int namespaces_join(const struct config *config)
{
    bool is_root = geteuid() == 0;
    if (is_root)
        TRY(join_namespaces(config));
    TRY(user_namespace_enter(config));
    return is_root ? 0 : join_namespaces(config);
}

int namespaces_make(const struct config *config)
{
    if (unshare(config->new_namespaces) < 0)
        return fail_errno("cannot make the container's namespaces");
    return 0;
}
