#include "gofer/net/loop.h"

#include <errno.h>
#include <time.h>

#include "platform/base/syscall.h"

int loop_init(struct loop *loop)
{
    loop->fd = TRY((int)HOST_SYSCALL(SYS_epoll_create1, EPOLL_CLOEXEC));
    return 0;
}

int loop_watch(struct loop *loop, struct source *source, uint32_t events)
{
    if (source->watched && source->events == events)
        return 0;
    struct epoll_event event = {.events = events, .data.ptr = source};
    int operation = source->watched ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    TRY((int)HOST_SYSCALL(SYS_epoll_ctl, loop->fd, operation, source->fd, &event));
    source->events = events;
    source->watched = true;
    return 0;
}

void loop_forget(struct loop *loop, struct source *source)
{
    if (source->watched)
        HOST_SYSCALL(SYS_epoll_ctl, loop->fd, EPOLL_CTL_DEL, source->fd, NULL);
    source->watched = false;
}

int64_t loop_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int loop_turn(struct loop *loop, int timeout_milliseconds)
{
    struct epoll_event event = {0};
    int count = (int)HOST_SYSCALL(SYS_epoll_wait, loop->fd, &event, 1, timeout_milliseconds);
    if (count <= 0)
        return count == -EINTR ? 0 : count;
    struct source *source = event.data.ptr;
    source->ready(source, event.events);
    return 0;
}
