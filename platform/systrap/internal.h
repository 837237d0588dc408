/* The Sentry's side of systrap: what its files know of each other. */
#pragma once

#include <linux/filter.h>

#include "platform/platform.h"
#include "platform/sched/sched.h"
#include "platform/sched/timer.h"
#include "platform/stubs/common.h"
#include "platform/stubs/waiting.h"
#include "platform/systrap/mailbox.h"

enum stub_state { STUB_STARTING, STUB_READY, STUB_DEAD };

/* A host call that a thread may make, once. */
struct grant {
    struct host_call call;
    struct host_file *file; /* to be put in STUB_FILE_SLOT first; or NULL */
};

/* A stub: the host process of one address space. */
struct stub {
    struct space space;
    struct refcount references; /* its user, its set-up fiber, and the host's until it is reaped */
    enum stub_state state;
    int pid;                 /* zero until it has checked in */
    int announced_pid;       /* before that, its parent's word for it */
    struct tree_link by_key; /* by nonce while it has no pid, then by pid */
    struct list waiters;     /* for a change of `state` */
    struct barrier barrier;
    struct list_link link; /* in the warm pool, or waiting to be freed */

    int slots_fd;
    uint32_t first_slot;
    uint32_t next_slot;
    struct thread *first_thread;
    struct list threads;
    struct list parked; /* host threads never exit singly; these wait to be used again */

    struct {
        struct thread *thread; /* NULL if no change is waiting to be made */
        struct fiber *fiber;
        struct grant grant; /* holds its file */
    } lagging;
    uint64_t file_in_slot; /* the id of the host_file in STUB_FILE_SLOT */
    unsigned bulk_copies;
    unsigned copies; /* in flight; its pid must not be reused until they end */
    struct cpu_time time;
};

struct thread {
    struct context context;
    struct stub *stub;
    struct mailbox *mailbox;
    uint32_t slot;
    struct tree_link by_tid;
    struct list_link in_stub;
    struct list_link parked;
    struct list_link awake; /* linked unless it has been told to rest */

    bool commanded; /* it is the stub's turn */
    uint64_t sent_at;
    bool was_made_room_for;    /* since its last event */
    unsigned post;             /* where its notification is to be answered */
    bool must_announce;        /* no worker is waiting for its notifications yet */
    struct list_link expected; /* linked while one is, or its request is being handed over */
    struct fiber *waiter;
    bool notifying; /* it waits for the answer to `notification` */
    uint64_t notification;
    struct host_call request; /* what it asked for by that */

    struct run run;
    bool interrupted;
    struct timer interrupt_timer;
    int64_t time_at_interrupt;
    unsigned interrupt_checks_left;
    struct timer patience_timer;
    unsigned patience;
    uint64_t running_ticks;
    uint64_t resumed_at;

    bool can_return;              /* it stopped at a syscall, as `stopped` describes */
    struct cpu_registers stopped; /* what the stub has */
    enum fpu_change fpu_change;

    /* Validated copies of the mailbox's. */
    struct piece reads[MAILBOX_READS_MAX];
    struct piece writes[MAILBOX_WRITES_MAX];
    uint8_t read_count, write_count;
    uint32_t data_used;
};

static inline struct thread *thread_of(struct context *context)
{
    return CONTAINER_OF(context, struct thread, context);
}

static inline struct stub *stub_of(struct space *space)
{
    return CONTAINER_OF(space, struct stub, space);
}

/* filter.c: gives the number of instructions. */
size_t stub_filter_build(struct sock_filter *program, size_t capacity);

/* zygote.c: forks the zygote, and gives the listener of its filter. */
int zygote_fork(int time_page_fd, int bells_fd, uint64_t nonce, const char **step);

/* notifications.c */
int notifications_start(int fd);
void notification_expect(struct thread *thread, unsigned post); /* has that worker wait for it */
void notification_expect_next(struct thread *thread);           /* has this one */
void notification_expect_arrival(unsigned post);
bool notification_receive(unsigned post, int host_thread); /* false if none is expected there */
bool notification_is_awaited_at(unsigned post);
void notification_stop_lingering(void);
void notification_answer(struct thread *thread, int error, bool proceed);
int notification_put_file(struct thread *thread, int fd);

/* doorbell.c */
void doorbell_start(struct bells *shared);
void doorbell_summon(unsigned post);
void doorbell_register(struct thread *thread, int tid);
void doorbell_forget(struct thread *thread);
const struct list *awake_threads(void);
struct thread *thread_by_tid(uint32_t tid);
void thread_send(struct thread *thread, enum command command, bool with_grants, unsigned post);
bool thread_collect(struct thread *thread); /* false if it has posted no event */
void thread_wake_waiter(struct thread *thread);
void thread_rest(struct context *context);

/* Waits for an event, which it gives, or for a request to make a host call. May block. */
enum { THREAD_REQUESTS = 0x100 };
int thread_wait(struct thread *thread);

/* balance.c. All of it rests on what threads say of themselves. */
unsigned thread_place(const struct thread *thread); /* POST_ANYWHERE if it is not running yet */
unsigned long posts_without_guests(void);
unsigned thread_better_post(const struct thread *thread); /* POST_ANYWHERE if it should stay */

/* poller.c */
void poller_start(struct bells *bells);
bool poller_poll(unsigned post); /* false, at once, unless that post is to poll */
void poller_note_call(unsigned post);
void poller_note_copy(size_t length);
void poller_note_command(uint64_t now);
unsigned poller_post(void);    /* POST_ANYWHERE if there is none */
bool poller_is_scanning(void); /* while it is, no mailbox may be unmapped */

/* grants.c. All may block. */
int thread_command(struct thread *thread, enum command command, const struct grant *grants,
                   size_t count, size_t *used);
int grant_next_request(struct thread *thread, const struct grant *grant);
int64_t thread_clone(struct thread *thread, uint64_t flags, uint64_t stack, uint64_t nonce);
int thread_change_memory(struct context *context, const struct memory_change *changes, size_t count,
                         size_t *done);
int stub_catch_up(struct stub *stub);      /* makes the change that this fiber has put off */
void stub_drop_lagging(struct stub *stub); /* never blocks */
int grants_start(void);

/* stubs.c */
int stubs_start(void);
int stub_expect(struct platform *platform, uint32_t slot, struct stub **expectation);
struct thread *stub_check_in(int pid, uint64_t nonce);
int stub_await(struct stub *stub); /* may block */
int stub_fork(struct thread *parent, struct stub **child);
void stub_kill(struct stub *stub);
void stub_release(struct space *space);
void stubs_free_unused(void);
void stub_copy_ended(struct stub *stub);
size_t stubs_starting(void);
bool stub_is_known(int pid);
struct cpu_time stub_time(struct space *space);

/* strays.c */
void strays_begin_fork(void);
void strays_end_fork(void);
void strays_note_clone(void); /* before each grant of one */
void strays_note_pid(int pid);
void strays_suspect(void);
uint64_t strays_sweep_count(void);
bool host_child_lives(int pid);

/* thread.c */
struct thread *thread_create(struct stub *stub, uint32_t slot);
void thread_destroy(struct thread *thread);
int thread_add(struct context *context, struct context **added);
void thread_release(struct context *context);
void thread_run(struct context *context, struct stop *stop);
void thread_interrupt(struct context *context);
void thread_doom(struct context *context);

/* Kills the stub once the thread has kept the Sentry waiting for about so long. */
void thread_set_patience(struct thread *thread, unsigned seconds);
void stub_barrier(struct space *space);
int64_t thread_running_time(struct context *context);
int thread_get_fpu(struct context *context, struct fpu_state *state);
void thread_set_fpu(struct context *context, const struct fpu_state *state);
int thread_compare_exchange(struct context *context, uaddr address, size_t width,
                            uint64_t *expected, uint64_t desired);

/* copies.c */
int64_t stub_read(struct space *space, uaddr from, struct span to);
int64_t stub_write(struct space *space, uaddr to, struct bytes from);
void thread_accept_reads(struct thread *thread);
void thread_post_writes(struct thread *thread);
struct bytes thread_read_ahead(struct context *context, uaddr from);
struct span thread_room_behind(struct context *context);
bool thread_write_behind(struct context *context, uaddr to, struct bytes from);
int thread_flush(struct context *context);
