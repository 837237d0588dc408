/* config.json, through all that the command makes of it before anything is started. */
#include "runsc-shim/config/config.h"

#include <sys/stat.h>

#include "runsc-shim/failure.h"
#include "runsc-shim/hooks.h"
#include "runsc-shim/policy/load.h"
#include "tests/fuzz/fuzz.h"

void fuzz_set_up(void)
{
    CHECK(mkdir("rootfs", 0755) == 0);
}

static int load_and_encode(void)
{
    SCOPED_CONFIG(config);
    SCOPED_TEXT(body);
    TRY(config_load(&config, "."));
    hooks_check(config.hooks);
    TRY(failure_status());
    TRY(policy_load_annotations(config.annotations, (struct json){0}, &body, &body,
                                &(struct run_limits){0}));
    process_config_encode(&config.process, &body);
    return config_encode(&config, 0, &(struct sysctls){0}, &body);
}

void fuzz_one(struct bytes input)
{
    fuzz_write_file("config.json", input);
    bool is_refused = load_and_encode() < 0;
    CHECK(is_refused == (failure_status() < 0));
    failure_forget();
}
