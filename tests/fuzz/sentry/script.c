#include "tests/fuzz/sentry/script.h"

#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "platform/base/log.h"
#include "sentry/syscalls/dispatch.h"
#include "tests/fuzz/sentry/line.h"

enum {
    PROCESSES = 3,
    SWITCHES_PER_LINE = 2000,
    BUSY_LINES_MAX = 4, /* that use all of those up */
    TIMERS_PER_LINE = 4,
    LARGE_RESULT = 0x10000,
};

/* A task that is in guest code, where it waits to be told what to do. */
struct idler {
    struct list_link link;
    struct task *task;
    struct line line; /* without a verb until it is told */
};

struct performance {
    const struct script *script;
    struct machine machine;
    struct list idlers;
    uint64_t last_result;
    unsigned areas_used;
    bool fault_came;
};

static struct scene next_scene(struct performance *performance, struct context *context,
                               struct span area)
{
    uint64_t offset = GUEST_BUFFER_BYTES + performance->areas_used++ % LINE_AREAS * LINE_AREA_BYTES;
    return (struct scene){context, performance->last_result, GUEST_DATA + offset,
                          writer_make(area)};
}

static void stop_at_call(struct cpu_registers *registers, uint64_t number, const uint64_t *with)
{
    if (number == SYS_rt_sigreturn)
        registers->rsp += sizeof(uint64_t); /* the handler has returned */
    registers->orig_rax = number;
    registers->rax = (uint64_t)-ENOSYS;
    registers->rdi = with[0];
    registers->rsi = with[1];
    registers->rdx = with[2];
    registers->r10 = with[3];
    registers->r8 = with[4];
    registers->r9 = with[5];
}

static void act(struct performance *performance, struct context *context, const struct line *line,
                struct stop *stop)
{
    uint8_t area[LINE_AREA_BYTES];
    struct scene scene = next_scene(performance, context, SPAN_OF(area));
    uint64_t with[LINE_ARGUMENTS];
    line_evaluate(line, &scene, with);
    if (scene.area.used)
        space_write(context->space, uaddr_make(scene.area_address), writer_bytes(&scene.area));
    switch (line->verb->number) {
    case DIRECTIVE_FAULT:
        *stop = (struct stop){
            STOP_FAULT, .fault = {(int)with[0], (int)with[1], uaddr_make(with[2]), with[3], 0}};
        break;
    case DIRECTIVE_LOST:
        stop->reason = STOP_KILLED;
        break;
    case DIRECTIVE_FOREIGN:
        stop->reason = STOP_FOREIGN_SYSCALL;
        stop_at_call(&context->registers, with[0], with);
        break;
    default:
        stop->reason = STOP_SYSCALL;
        stop_at_call(&context->registers, (uint64_t)line->verb->number, with);
    }
}

static void guest(struct context *context, struct stop *stop, void *argument)
{
    struct performance *performance = argument;
    if ((int64_t)context->registers.rax >= LARGE_RESULT)
        performance->last_result = context->registers.rax;
    struct idler idler = {.task = task_current()};
    list_append(&performance->idlers, &idler.link);
    while (!idler.line.verb && !fake_is_interrupted(context))
        fiber_park();
    list_remove(&idler.link);
    if (idler.line.verb)
        act(performance, context, &idler.line, stop);
}

/* The task with that id if it is free, else another. */
static struct idler *find_idler(struct performance *performance, int tid)
{
    struct idler *found = NULL;
    LIST_FOR_EACH (struct idler, idler, &performance->idlers, link) {
        if (!found || idler->task->tid == tid)
            found = idler;
    }
    return found;
}

static void hand_over(struct performance *performance, const struct line *line)
{
    struct idler *idler = find_idler(performance, line->tid);
    for (unsigned tries = 0; !idler && tries < TIMERS_PER_LINE; tries++) {
        if (tries)
            simulation_skip_to_timer();
        simulation_settle(SWITCHES_PER_LINE / TIMERS_PER_LINE);
        idler = find_idler(performance, line->tid);
    }
    if (!idler)
        return;
    list_remove(&idler->link);
    idler->line = *line;
    fiber_wake(idler->task->caller.fiber);
}

static struct bytes bytes_at(const struct scene *scene, uint64_t address, uint64_t length)
{
    struct bytes area = writer_bytes(&scene->area);
    return bytes_up_to(bytes_after(area, MIN(address - scene->area_address, area.length)), length);
}

static void direct(struct performance *performance, const struct line *line)
{
    const struct script *script = performance->script;
    uint8_t area[LINE_AREA_BYTES];
    struct scene scene = next_scene(performance, NULL, SPAN_OF(area));
    uint64_t with[LINE_ARGUMENTS];
    line_evaluate(line, &scene, with);
    int number = line->verb->number;
    if (number == DIRECTIVE_WAIT)
        simulation_advance((int64_t)with[0]);
    else if (number == DIRECTIVE_SHUFFLE)
        simulation_shuffle(with[0]);
    else if (number == DIRECTIVE_TRACE)
        performance->machine.kernel.dispatch = syscall_dispatch_traced;
    else if (number == DIRECTIVE_LIE)
        peer_plan_lie(with[0], with[1], bytes_at(&scene, with[2], with[3]));
    else if (number == DIRECTIVE_TELL && script->surroundings)
        script->surroundings->tell(bytes_at(&scene, with[0], with[1]), with[2]);
    else if (number != DIRECTIVE_TELL && !script->injects)
        simulation_fail(number == DIRECTIVE_STARVE ? FAULT_ALLOCATION : FAULT_HOST_CALL, with[0],
                        with[1] + 1);
}

static void follow_lines(struct performance *performance)
{
    unsigned busy_lines = 0;
    for (struct bytes rest = performance->script->text;
         rest.length && busy_lines < BUSY_LINES_MAX &&
         performance->machine.kernel.running_fibers;) {
        struct line line = line_parse(take_until(&rest, '\n'));
        if (!line.verb)
            continue;
        if (line.verb->number >= DIRECTIVE_WAIT && line.verb->number < DIRECTIVE_FAULT)
            direct(performance, &line);
        else
            hand_over(performance, &line);
        busy_lines += !simulation_settle(line.switches ?: SWITCHES_PER_LINE) && !line.switches;
    }
}

static int start(struct performance *performance)
{
    struct machine *machine = &performance->machine;
    TRY(machine_boot(machine, guest, performance));
    if (getenv("FUZZ_VERBOSE")) {
        log_open(STDERR_FILENO, "sentry");
        machine->kernel.dispatch = syscall_dispatch_traced;
    }
    if (performance->script->surroundings)
        TRY(performance->script->surroundings->connect(machine));
    return machine_launch(machine, "/program", PROCESSES);
}

static void perform(void *argument)
{
    struct performance *performance = argument;
    const struct script *script = performance->script;
    peer_plan_lie(UINT64_MAX, 0, (struct bytes){0});
    if (script->injects && !script->text.length)
        simulation_fail(script->kind, script->spared, 1);
    int result = start(performance);
    CHECK(result == 0 || (script->injects && !script->text.length));
    simulation_settle(SWITCHES_PER_LINE);
    if (script->injects && script->text.length)
        simulation_fail(script->kind, script->spared, 1);
    follow_lines(performance);
    machine_halt(&performance->machine);
    if (script->surroundings)
        script->surroundings->disconnect();
    performance->fault_came = !simulation_will_fail(script->kind);
}

bool script_run(const struct script *script)
{
    struct performance performance = {.script = script};
    simulation_run(perform, &performance);
    return performance.fault_came;
}
