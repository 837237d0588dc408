/* A container's state file. What opens must open the same once it has been saved. */
#include <sys/stat.h>

#include "runsc-shim/container.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/hooks.h"
#include "tests/fuzz/fuzz.h"

void fuzz_set_up(void)
{
    CHECK(mkdir("box", 0700) == 0);
}

static void save_and_compare(struct container *container)
{
    cJSON_Delete(container_describe(container));
    SCOPED_CONTAINER(again);
    CHECK(container_save(container) == 0 && container_open(&again, ".", "box") == 0);
    CHECK(again.sentry.pid == container->sentry.pid &&
          again.sentry.start_time == container->sentry.start_time &&
          again.cgroup.count == container->cgroup.count &&
          strcmp(again.bundle, container->bundle) == 0);
    hooks_check(container->hooks);
}

void fuzz_one(struct bytes input)
{
    fuzz_write_file("box/runsc-c.json", input);
    SCOPED_CONTAINER(container);
    if (container_open(&container, ".", "box") == 0)
        save_and_compare(&container);
    else
        CHECK(failure_status() < 0);
    failure_forget();
}
