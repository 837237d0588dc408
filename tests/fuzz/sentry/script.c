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
    bool has_faults; /* so anything may fail */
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

static int boot(struct performance *performance)
{
    const struct surroundings *surroundings = performance->script->surroundings;
    struct machine *machine = &performance->machine;
    TRY(machine_boot(machine, guest, performance));
    if (getenv("FUZZ_VERBOSE")) {
        log_open(STDERR_FILENO, "sentry");
        machine->kernel.dispatch = syscall_dispatch_traced;
    }
    return surroundings ? surroundings->connect(machine) : 0;
}

static void halt(struct performance *performance)
{
    machine_halt(&performance->machine);
    const struct surroundings *surroundings = performance->script->surroundings;
    if (surroundings && surroundings->disconnect)
        surroundings->disconnect();
}

static int save(struct performance *performance, struct memory_store *store)
{
    SCOPED_TEXT(reason);
    int result = machine_save(&performance->machine, &store->store, &reason);
    log_debug("checkpoint: %d %s", result, reason.data ?: "");
    if (result == -EINVAL && !performance->script->origin && !performance->script->surroundings)
        log_fatal("a checkpoint failed: %s", reason.data ?: "");
    return result;
}

/* What was saved must load, unless memory runs out or the peers have forgotten what it names. */
static void load(struct performance *performance, struct memory_store *store)
{
    SCOPED_TEXT(reason);
    int result = boot(performance) ?: machine_load(&performance->machine, &store->store, &reason);
    log_debug("restore: %d %s", result, reason.data ?: "");
    const struct script *script = performance->script;
    if (result < 0 && result != -ENOMEM && !performance->has_faults && !script->origin &&
        !script->surroundings)
        log_fatal("an image does not load: %s", reason.data ?: "");
}

static void inject_fault(struct performance *performance)
{
    const struct script *script = performance->script;
    if (script->injects && !performance->has_faults)
        simulation_fail(script->kind, script->spared, 1);
    performance->has_faults |= script->injects;
}

static void take_checkpoint(struct performance *performance, bool restores)
{
    SCOPED_MEMORY_STORE(store);
    if (restores)
        inject_fault(performance);
    if (save(performance, &store) == 0 && restores) {
        halt(performance);
        load(performance, &store);
    }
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
    else if (number == DIRECTIVE_CHECKPOINT || number == DIRECTIVE_RESTORE)
        take_checkpoint(performance, number == DIRECTIVE_RESTORE);
    else if (number == DIRECTIVE_LIE)
        peer_plan_lie(with[0], with[1], bytes_at(&scene, with[2], with[3]));
    else if (number == DIRECTIVE_TELL && script->surroundings && script->surroundings->tell)
        script->surroundings->tell(bytes_at(&scene, with[0], with[1]), with[2]);
    else if (number != DIRECTIVE_TELL && !script->injects)
        simulation_fail(number == DIRECTIVE_STARVE ? FAULT_ALLOCATION : FAULT_HOST_CALL, with[0],
                        with[1] + 1);
    performance->has_faults |=
        !script->injects && (number == DIRECTIVE_STARVE || number == DIRECTIVE_REFUSE);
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

static void start(struct performance *performance)
{
    const struct script *script = performance->script;
    if (!script->text.length)
        inject_fault(performance);
    if (script->origin) {
        load(performance, script->origin);
    } else {
        int result =
            boot(performance) ?: machine_launch(&performance->machine, "/program", PROCESSES);
        CHECK(result == 0 || performance->has_faults);
    }
    simulation_settle(SWITCHES_PER_LINE);
    if (script->text.length && !memmem(script->text.data, script->text.length, "\nrestore\n", 9))
        inject_fault(performance);
}

static void perform(void *argument)
{
    struct performance *performance = argument;
    const struct script *script = performance->script;
    peer_plan_lie(UINT64_MAX, 0, (struct bytes){0});
    start(performance);
    follow_lines(performance);
    if (script->result && performance->machine.kernel.running_fibers)
        save(performance, script->result);
    halt(performance);
    performance->fault_came = performance->has_faults && !simulation_will_fail(script->kind);
}

const struct surroundings *script_surroundings(uint8_t choice)
{
    static const struct surroundings console = {.connect = machine_add_console};
    static const struct surroundings *const choices[] = {NULL, &file_peer, &network_peer, &console};
    return choices[choice % ARRAY_LENGTH(choices)];
}

bool script_run(const struct script *script)
{
    struct performance performance = {.script = script};
    simulation_run(perform, &performance);
    return performance.fault_came;
}
