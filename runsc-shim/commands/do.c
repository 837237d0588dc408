#include <signal.h>
#include <stdio.h>
#include <sys/random.h>

#include "runsc-shim/commands/commands.h"
#include "runsc-shim/do/denials.h"
#include "runsc-shim/do/guarded.h"
#include "runsc-shim/do/plan.h"
#include "runsc-shim/lifecycle.h"
#include "runsc-shim/review/review.h"

/* As for env and timeout, this tells the wrapper's failure from the command's. */
enum { EXIT_NOT_STARTED = 125 };

static int start(struct container *container, const struct plan *plan, struct review *review)
{
    if (plan->config.saves_changes)
        TRY(review_begin(review, container, plan->view.directory));
    return lifecycle_start(container);
}

static int run_sandbox(const struct plan *plan, const char *id, struct review *review)
{
    SCOPED_CONTAINER(container);
    struct stand_in stand_in;
    TRY(lifecycle_create(&container, &stand_in, &plan->settings, &plan->config, id,
                         &(struct attachment){0}));
    if (start(&container, plan, review) < 0)
        return lifecycle_abandon_start(&container, &stand_in);
    container_unlock(&container);
    int code = stand_in_follow(&stand_in);
    lifecycle_remove_after_exit(&container);
    return code;
}

static int run_and_report(struct plan *plan, const char *id)
{
    struct denials denials;
    bool reports_denials = !plan->settings.no_network && plan->config.overlay;
    if (reports_denials)
        TRY(denials_begin(&denials, &plan->settings));
    SCOPED_REVIEW(review);
    cJSON *survey = guarded_survey(&plan->view);
    int code = run_sandbox(plan, id, &review);
    failure_report(); /* a Sentry that says it could not start may have run all the same */
    guarded_report(&plan->view, survey);
    cJSON_Delete(survey);
    if (code >= 0 && reports_denials)
        denials_report(&denials, &plan->settings, id);
    if (code >= 0 && plan->config.saves_changes && review_save(&review, id) < 0)
        return code ?: -1;
    return code;
}

/* A shell breaks out of its loop only if the command itself died of the interrupt. */
static void pass_interrupt_on(void)
{
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    (void)signal(SIGINT, SIG_DFL);
    (void)raise(SIGINT);
    sigprocmask(SIG_UNBLOCK, &interrupt, NULL);
}

static int plan_and_run(const struct settings *settings, char **arguments)
{
    struct do_flags flags = {0};
    TRY(options_parse(&do_command.syntax, (const struct option[]){DO_OPTIONS(flags), {0}},
                      arguments));
    SCOPED_PLAN(plan);
    TRY(plan_make(&plan, settings, &flags, arguments));
    int refusal = plan_check_command(&plan);
    if (refusal)
        return refusal;
    if (TRY(plan_make_own_folders(&plan))) {
        plan_free(&plan);
        TRY(plan_make(&plan, settings, &flags, arguments));
    }
    uint32_t number = 0;
    if (getrandom(&number, sizeof(number), 0) < 0)
        return fail_errno("cannot choose an id");
    char id[sizeof("do-01234567")];
    (void)snprintf(id, sizeof(id), "do-%08x", number);
    return run_and_report(&plan, id);
}

static int run(const struct settings *settings, char **arguments)
{
    int code = plan_and_run(settings, arguments);
    if (code == 128 + SIGINT && failure_status() == 0)
        pass_interrupt_on();
    return code < 0 ? EXIT_NOT_STARTED : code;
}

const struct command do_command = {{"do", "[--] COMMAND [ARGUMENT]...",
                                    "Run a command in a throw-away sandbox, with no image", 1,
                                    SIZE_MAX, true},
                                   run};
