#include "platform/sched/watch.h"

#include <sys/epoll.h>

#include "platform/base/syscall.h"
#include "platform/sched/internal.h"
#include "platform/sched/lock.h"

enum { EVENTS_PER_WAIT = 32 };

static int epoll_fd = -1;

/* By a number that is never reused: an event can arrive after its watch has stopped. */
static struct tree watches;
static uint64_t last_watch_number;

int watches_init(void)
{
    epoll_fd = TRY((int)HOST_SYSCALL(SYS_epoll_create1, EPOLL_CLOEXEC));
    return 0;
}

int watch_start(struct watch *watch, int fd, uint32_t events, watch_ready *ready)
{
    struct epoll_event interest = {.events = events | EPOLLET, .data.u64 = ++last_watch_number};
    TRY((int)HOST_SYSCALL(SYS_epoll_ctl, epoll_fd, EPOLL_CTL_ADD, fd, &interest));
    watch->fd = fd;
    watch->ready = ready;
    tree_insert(&watches, &watch->link, interest.data.u64);
    return 0;
}

void watch_stop(struct watch *watch)
{
    if (!tree_is_linked(&watch->link))
        return;
    HOST_SYSCALL(SYS_epoll_ctl, epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
    tree_remove(&watches, &watch->link);
}

void watches_wait(bool block)
{
    struct epoll_event events[EVENTS_PER_WAIT] = {0};
    kernel_unlock();
    int64_t count = HOST_SYSCALL(SYS_epoll_wait, epoll_fd, events, EVENTS_PER_WAIT, block ? -1 : 0);
    kernel_lock();
    for (int64_t index = 0; index < count; index++) {
        struct watch *watch = TREE_FIND(&watches, events[index].data.u64, struct watch, link);
        if (watch)
            watch->ready(watch, events[index].events);
    }
}
