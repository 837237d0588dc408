/*
 * The Sentry's side of systrap against a hostile stub, which writes its mailboxes and the bells and
 * asks for host calls as the input says. There is no such process: the host's part is played here.
 */
#include <errno.h>
#include <linux/seccomp.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "platform/systrap/internal.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/sentry/simulation.h"

enum { STUB_PID = 100, THREADS = 2, GRANTS_MAX = 256, SWITCHES_MAX = 1000, TIMERS_MAX = 1000 };
enum { SOME_ADDRESS = 0x100000 };

enum move { MOVE_OPERATE, MOVE_WRITE, MOVE_POST, MOVE_ASK, MOVE_RING, MOVE_WAIT, MOVES };

static struct platform platform = {
    .guest_range = {PAGE_BYTES, STUB_BASE}, .fpu_features = 3, .fpu_bytes = 576};
static struct bells bells;
static call_listener *listener;
static int listener_fd;

static struct trial {
    struct reader input;
    struct stub stub;
    struct thread *threads[THREADS];
    bool busy[THREADS];
    struct host_file *file;
    struct seccomp_notif asked;                   /* its pid is zero once it has been received */
    struct seccomp_notif received[UINT8_MAX + 1]; /* by id */
    uint8_t last_id;
    struct host_call grants[GRANTS_MAX]; /* all that is still allowed */
    size_t grant_count;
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
    listener_fd = eventfd(0, 0);
    CHECK(grants_start() == 0);
    doorbell_start(&bells);
}

/* The promise: a call goes ahead only if the Sentry wanted it, and only once. */
static void check_was_granted(const struct seccomp_data *call)
{
    if (call->nr == SYS_clone && call->args[0] == THREAD_FLAGS)
        return;
    for (struct host_call *grant = trial.grants; grant < &trial.grants[trial.grant_count];
         grant++) {
        if (grant->number == (uint64_t)call->nr &&
            bytes_equal(BYTES_OF(grant->arguments), BYTES_OF(call->args))) {
            *grant = trial.grants[--trial.grant_count];
            return;
        }
    }
    simulation_report("a call that was not granted went ahead");
}

static int64_t answer_as_listener(uint32_t request, void *argument)
{
    const struct seccomp_notif_resp *response = argument;
    if (request == SECCOMP_IOCTL_NOTIF_SEND && response->flags)
        check_was_granted(&trial.received[response->id].data);
    if (request != SECCOMP_IOCTL_NOTIF_RECV)
        return 0;
    if (!trial.asked.pid)
        return -EINTR;
    *(struct seccomp_notif *)argument = trial.received[trial.asked.id] = trial.asked;
    trial.asked.pid = 0;
    return 0;
}

static int64_t answer_as_host(int64_t number, const uint64_t *arguments)
{
    if (number == SYS_ioctl)
        return answer_as_listener((uint32_t)arguments[1], (void *)arguments[2]);
    if (number == SYS_process_vm_readv || number == SYS_process_vm_writev)
        return (int64_t)((const struct iovec *)arguments[1])->iov_len;
    CHECK(number != SYS_kill || arguments[0] == STUB_PID);
    return number == SYS_waitid ? -ECHILD : 0;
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
        if (trial.grant_count == GRANTS_MAX)
            return;
        trial.grants[trial.grant_count++] =
            stub_call_for(&platform, &changes[index], STUB_FILE_SLOT);
    }
    int result = thread_change_memory(context, changes, count, &done);
    CHECK(done <= count && (result < 0 || done == count));
}

/* The argument is a thread's index, and above its lowest bit what to do with it. */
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
        if (!trial.threads[1] && thread_add(context, &added) == 0)
            trial.threads[1] = thread_of(added);
        break;
    case 4:
        thread_flush(context);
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

static void ask(struct thread *thread)
{
    struct host_call call = thread->mailbox->calls[read_u8(&trial.input) % MAILBOX_CALLS_MAX];
    trial.asked = (struct seccomp_notif){
        .id = ++trial.last_id, .pid = (uint32_t)thread->by_tid.key, .data.nr = (int)call.number};
    span_copy(SPAN_OF(trial.asked.data.args), BYTES_OF(call.arguments));
    ring(0, trial.asked.pid | BELL_ARRIVAL);
}

static void make_move(uint8_t choice)
{
    struct reader *input = &trial.input;
    size_t index = choice & 0x80 && trial.threads[1];
    struct thread *thread = trial.threads[index];
    struct span mailbox = SPAN_OF(*thread->mailbox);
    switch ((choice & 0x7f) % MOVES) {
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
        ask(thread);
        break;
    case MOVE_RING:
        choice = read_u8(input);
        ring(choice % (POSTS_MAX + 1), read_u32(input));
        break;
    default:
        simulation_skip_to_timer();
    }
}

static void play(void *argument)
{
    (void)argument;
    struct stub *stub = &trial.stub;
    simulation_set_stubs(answer_as_host);
    *stub = (struct stub){.space = {&platform},
                          .state = STUB_READY,
                          .pid = STUB_PID,
                          .slots_fd = host_memory_file("mailboxes", SLOTS_BYTES)};
    trial.file = host_file_adopt(host_memory_file("file", 0));
    trial.threads[0] = stub->first_thread = thread_create(stub, 0);
    doorbell_register(stub->first_thread, STUB_PID);
    CHECK(notifications_start(listener_fd) == 0);
    while (trial.input.rest.length && !trial.input.failed && stub->state == STUB_READY) {
        make_move(read_u8(&trial.input));
        CHECK(simulation_settle(SWITCHES_MAX));
    }
    stub_kill(stub);
    CHECK(simulation_settle(SWITCHES_MAX) && !trial.busy[0] && !trial.busy[1]);
    stub_drop_lagging(stub);
    LIST_FOR_EACH (struct thread, thread, &stub->threads, in_stub)
        thread_destroy(thread);
    for (unsigned timers = 0; timers < TIMERS_MAX && simulation_skip_to_timer(); timers++)
        continue;
    host_close(stub->slots_fd);
    host_file_put(trial.file);
}

void fuzz_one(struct bytes input)
{
    trial = (struct trial){.input = reader_make(input)};
    simulation_run(play, NULL);
}
