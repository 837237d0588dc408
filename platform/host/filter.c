#include "platform/host/filter.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "platform/base/log.h"
#include "platform/base/syscall.h"

int filter_install(const struct filter *filter)
{
    log_debug("installing the filter \"%s\"", filter->name);
    struct sock_fprog program = {filter->length, (struct sock_filter *)filter->instructions};
    TRY((int)HOST_SYSCALL(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1));
    int64_t lagging_thread = TRY(
        HOST_SYSCALL(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program));
    return lagging_thread ? -EBUSY : 0;
}
