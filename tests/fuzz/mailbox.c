/*
 * The Sentry's side of systrap against hostile stubs, which write their mailboxes and the bells,
 * ask for host calls, check in and die as the input says. There are no such processes.
 */
#include <sys/mman.h>
#include <sys/syscall.h>

#include "platform/systrap/internal.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/sentry/simulation.h"
#include "tests/fuzz/sentry/stub_host.h"

enum { SWITCHES_MAX = 1000, TIMERS_MAX = 1000, SOME_ADDRESS = 0x100000 };

/* The first stub's two threads, and the first threads of two children. */
enum { FIRST, SECOND_THREAD, CHILD, OTHER_CHILD, THREADS };

enum move {
    MOVE_OPERATE,
    MOVE_WRITE,
    MOVE_POST,
    MOVE_ASK,
    MOVE_RING,
    MOVE_WAIT,
    MOVE_CHECK_IN,
    MOVE_MAP_MAILBOXES,
    MOVE_DIE,
    MOVES
};

static struct platform platform = {
    .guest_range = {PAGE_BYTES, STUB_BASE}, .fpu_features = 3, .fpu_bytes = 576};
static struct bells bells;
static call_listener *listener;

static struct trial {
    struct reader input;
    struct thread *threads[THREADS];
    bool busy[THREADS];
    struct host_file *file;
} trial;

WRAPPER(void, sched_set_listener, call_listener *listen)
{
    listener = listen;
}

WRAPPER(unsigned, sched_current_post, void)
{
    return 0;
}

void fuzz_set_up(void)
{
    stub_host_set_up();
    CHECK(grants_start() == 0);
    doorbell_start(&bells);
}

static void use_pieces(struct context *context)
{
    static uint8_t copy[MAILBOX_DATA_BYTES];
    const struct cpu_registers *registers = &context->registers;
    span_copy(SPAN_OF(copy), thread_read_ahead(context, uaddr_make(registers->rdi)));
    for (uint64_t count = registers->r10 % 16; count > 0; count--)
        thread_write_behind(context, uaddr_make(registers->rsi + count * registers->r8),
                            bytes_up_to(BYTES_OF(copy), registers->rdx));
}

static void change_memory(struct context *context, uint8_t choice)
{
    struct memory_change changes[2];
    size_t count = 1 + choice % 2, done = 0;
    for (size_t index = 0; index < count; index++) {
        changes[index] = (struct memory_change){.action = (choice / 4 + index) % MEMORY_MOVE,
                                                .range = {SOME_ADDRESS, SOME_ADDRESS + PAGE_BYTES},
                                                .flags = MAP_PRIVATE,
                                                .file = trial.file,
                                                .may_lag = choice & 2};
        if (!stub_host_allow(stub_call_for(&platform, &changes[index], STUB_FILE_SLOT)))
            return;
    }
    int result = thread_change_memory(context, changes, count, &done);
    CHECK(done <= count && (result < 0 || done == count));
}

static void release(size_t index)
{
    struct thread *thread = MOVE(trial.threads[index]);
    if (!thread)
        return;
    thread_release(&thread->context);
    if (index != SECOND_THREAD)
        stub_release(thread->context.space);
}

static void fork_into(size_t index, struct thread *parent)
{
    struct stub *child = NULL;
    if (trial.threads[index] || trial.busy[index])
        return;
    trial.busy[index] = true;
    stub_host_allow_fork();
    if (stub_fork(parent, &child) == 0)
        trial.threads[index] = child->first_thread;
    trial.busy[index] = false;
}

/* The argument is a thread's index, and above its lowest bits what to do with it. */
static void operate(void *argument)
{
    size_t index = (uintptr_t)argument % THREADS, choice = (uintptr_t)argument / THREADS;
    struct context *context = &trial.threads[index]->context;
    struct context *added = NULL;
    struct fpu_state fpu = {0};
    struct stop stop;
    switch (choice % 8) {
    case 0:
        if (thread_get_fpu(context, &fpu) == 0)
            CHECK(!(fpu.features_present & ~platform.fpu_features));
        thread_set_fpu(context, &fpu);
        break;
    case 1:
        thread_compare_exchange(context, uaddr_make(SOME_ADDRESS), 4, &(uint64_t){0}, 1);
        break;
    case 2:
        change_memory(context, (uint8_t)(choice / 8));
        break;
    case 3:
        if (index == FIRST && !trial.threads[SECOND_THREAD] && thread_add(context, &added) == 0)
            trial.threads[SECOND_THREAD] = thread_of(added);
        break;
    case 4:
        thread_flush(context);
        break;
    case 6:
        fork_into(CHILD + choice / 8 % 2, trial.threads[index]);
        break;
    case 7:
        if (index != FIRST)
            release(index);
        break;
    default:
        thread_run(context, &stop);
        use_pieces(context);
    }
    trial.busy[index] = false;
}

static void ring(unsigned post, uint32_t ticket)
{
    bells.posts[post].rung = ticket;
    listener(post, 0);
    listener(post, 0);
}

static void ask(uint32_t id, struct host_call call)
{
    if (stub_host_ask(id, call))
        ring(0, id | BELL_ARRIVAL);
}

static void check_in(uint32_t id, uint64_t nonce)
{
    ask(id, (struct host_call){CHECK_IN_CALL, {nonce}});
}

static void make_move(uint8_t choice)
{
    struct reader *input = &trial.input;
    size_t index = trial.threads[choice >> 6] ? choice >> 6 : FIRST;
    struct thread *thread = trial.threads[index];
    struct span mailbox = SPAN_OF(*thread->mailbox);
    switch ((choice & 0x3f) % MOVES) {
    case MOVE_OPERATE:
        choice = read_u8(input);
        if (trial.busy[index])
            thread_interrupt(&thread->context);
        else
            trial.busy[index] = fiber_spawn(operate, (void *)(index + (size_t)choice * THREADS));
        break;
    case MOVE_WRITE:
        mailbox = span_after(mailbox, read_u16(input) % mailbox.length);
        span_copy(mailbox, fuzz_read_piece(input));
        break;
    case MOVE_POST:
        thread->mailbox->message = read_u8(input);
        thread->mailbox->turn = TURN_POSTED;
        ring(0, (uint32_t)thread->by_tid.key);
        break;
    case MOVE_ASK:
        ask((uint32_t)thread->by_tid.key,
            thread->mailbox->calls[read_u8(input) % MAILBOX_CALLS_MAX]);
        break;
    case MOVE_CHECK_IN:
        check_in(FIRST_HOST_ID + read_u8(input) % HOST_TASKS, thread->mailbox->operands[0]);
        break;
    case MOVE_MAP_MAILBOXES:
        ask(FIRST_HOST_ID + read_u8(input) % HOST_TASKS, stub_host_mailbox_call);
        break;
    case MOVE_DIE:
        stub_host_kill(FIRST_HOST_ID + read_u8(input) % HOST_TASKS);
        break;
    case MOVE_RING:
        choice = read_u8(input);
        ring(choice % (POSTS_MAX + 1), read_u32(input));
        break;
    default:
        simulation_skip_to_timer();
    }
}

static void settle(void)
{
    CHECK(simulation_settle(SWITCHES_MAX));
}

static void start_first_stub(void)
{
    struct stub *stub = NULL;
    CHECK(stub_expect(&platform, 0, &stub) == 0);
    check_in(FIRST_HOST_ID, stub->by_key.key);
    settle();
    ask(FIRST_HOST_ID, stub_host_mailbox_call);
    settle();
    CHECK(stub->state == STUB_READY);
    trial.threads[FIRST] = stub->first_thread;
}

static void end_stubs(void)
{
    for (size_t index = 0; index < THREADS; index++) {
        if (trial.threads[index])
            stub_kill(trial.threads[index]->stub);
    }
    settle();
    for (size_t index = THREADS; index-- > 0;) {
        CHECK(!trial.busy[index]);
        release(index);
    }
    unsigned timers = 0;
    do
        settle();
    while (timers++ < TIMERS_MAX && simulation_skip_to_timer());
}

static void play(void *argument)
{
    (void)argument;
    stub_host_start();
    trial.file = host_file_adopt(host_memory_file("file", 0));
    start_first_stub();
    while (trial.input.rest.length && !trial.input.failed) {
        make_move(read_u8(&trial.input));
        settle();
    }
    end_stubs();
    stub_host_finish();
    host_file_put(trial.file);
}

void fuzz_one(struct bytes input)
{
    trial = (struct trial){.input = reader_make(input)};
    simulation_run(play, NULL);
}
