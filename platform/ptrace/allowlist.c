/* Every host call that the Sentry can have a traced stub make. A guest's own never get this far. */
#include <sys/mman.h>
#include <sys/socket.h>

#include "platform/host/allowlist.h"
#include "platform/ptrace/internal.h"

void allowlist_describe(struct allowlist *list)
{
    static const int advice[] = {STUB_ADVICE};
    allowlist_trap_others(list); /* which is how calls to the vsyscall page reach the Sentry */
    ALLOW(list, mmap, "maps guest memory", ARGUMENT_WITHIN(3, STUB_MAP_FLAGS));
    ALLOW(list, munmap, "unmaps it");
    ALLOW(list, mprotect, "protects it", ARGUMENT_WITHIN(2, PROT_READ | PROT_WRITE | PROT_EXEC));
    ALLOW(list, mremap, "moves it", ARGUMENT_WITHIN(3, STUB_REMAP_FLAGS));
    for (size_t index = 0; index < ARRAY_LENGTH(advice); index++)
        ALLOW(list, madvise, "gives the listed advice", ARGUMENT_IS(2, advice[index]));
    ALLOW(list, clone, "forks", ARGUMENT_IS(0, FORK_FLAGS));
    ALLOW(list, clone, "starts a thread", ARGUMENT_IS(0, THREAD_FLAGS));
    ALLOW(list, recvmsg, "receives a file to map", ARGUMENT_IS(0, PTRACE_FILES_FD),
          ARGUMENT_IS(2, MSG_DONTWAIT));
    ALLOW(list, close, "releases that file", ARGUMENT_IS(0, TRACEE_FILE_SLOT));
}
