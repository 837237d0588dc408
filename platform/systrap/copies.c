/* Guest memory: reached through the mailbox where that is possible, else by process_vm_readv. */
#include <errno.h>

#include "platform/base/syscall.h"
#include "platform/systrap/internal.h"

enum { BULK_COPIES_TO_WIDEN = 32 };

static bool moves_bulk(const struct stub *stub)
{
    return stub->bulk_copies >= BULK_COPIES_TO_WIDEN;
}

static int64_t transfer(struct stub *stub, int64_t number, struct span own, uaddr address,
                        uint64_t limit)
{
    if (stub_await(stub) < 0 || stub_catch_up(stub) < 0)
        return -EFAULT;
    stub->copies++;
    stub->bulk_copies += own.length > MAILBOX_PIECE_MAX && !moves_bulk(stub);
    poller_note_copy(own.length);
    int64_t moved = stub_copy_memory(stub->pid, number, own, address, limit);
    stub_copy_ended(stub);
    return moved;
}

int64_t stub_read(struct space *space, uaddr from, struct span to)
{
    return transfer(stub_of(space), SYS_process_vm_readv, to, from, STUB_BELLS);
}

int64_t stub_write(struct space *space, uaddr to, struct bytes from)
{
    return transfer(stub_of(space), SYS_process_vm_writev,
                    span_make((void *)from.data, from.length), to, STUB_BASE);
}

static struct span data_of(struct thread *thread, struct piece piece)
{
    return span_slice(SPAN_OF(thread->mailbox->data), piece.offset, piece.length);
}

void thread_accept_reads(struct thread *thread)
{
    const volatile struct mailbox *mailbox = thread->mailbox;
    uint8_t count = MIN(mailbox->read_count, (uint8_t)MAILBOX_READS_MAX);
    for (thread->read_count = 0; thread->read_count < count; thread->read_count++) {
        const volatile struct piece *posted = &mailbox->reads[thread->read_count];
        struct piece piece = {posted->address, thread->data_used, posted->length};
        if (piece.length > MAILBOX_DATA_BYTES - thread->data_used || piece.address >= STUB_BASE)
            return;
        thread->reads[thread->read_count] = piece;
        thread->data_used += piece.length;
    }
}

struct bytes thread_read_ahead(struct context *context, uaddr from)
{
    struct thread *thread = thread_of(context);
    for (size_t index = 0; index < thread->read_count; index++) {
        struct piece piece = thread->reads[index];
        if (from.va - piece.address < piece.length)
            return bytes_after(span_bytes(data_of(thread, piece)), from.va - piece.address);
    }
    return (struct bytes){0};
}

static void forget_reads_of(struct thread *thread, struct urange written)
{
    for (size_t index = 0; index < thread->read_count; index++) {
        struct piece *piece = &thread->reads[index];
        if (urange_overlaps(written,
                            (struct urange){piece->address, piece->address + piece->length}))
            piece->length = 0;
    }
}

struct span thread_room_behind(struct context *context)
{
    struct thread *thread = thread_of(context);
    size_t limit = moves_bulk(thread->stub) ? MAILBOX_DATA_BYTES : 2 * MAILBOX_PIECE_MAX;
    return span_after(
        span_up_to(SPAN_OF(thread->mailbox->data), MAX(limit, (size_t)thread->data_used)),
        thread->data_used);
}

bool thread_write_behind(struct context *context, uaddr to, struct bytes from)
{
    struct thread *thread = thread_of(context);
    struct urange range;
    if (run_is_under_way(&thread->run) || thread->stub->lagging.thread ||
        from.length > thread_room_behind(context).length || !urange_make(to, from.length, &range) ||
        range.end > STUB_BASE)
        return false;
    struct piece added = {to.va, thread->data_used, (uint32_t)from.length};
    struct piece *last = thread->write_count ? &thread->writes[thread->write_count - 1] : NULL;
    if (last && last->address + last->length == to.va)
        last->length += added.length;
    else if (thread->write_count < MAILBOX_WRITES_MAX)
        thread->writes[thread->write_count++] = added;
    else
        return false;
    if (data_of(thread, added).data != from.data)
        span_copy(data_of(thread, added), from);
    thread->data_used += added.length;
    forget_reads_of(thread, range);
    return true;
}

static void forget_pieces(struct thread *thread)
{
    thread->read_count = thread->write_count = 0;
    thread->data_used = 0;
}

void thread_post_writes(struct thread *thread)
{
    for (size_t index = 0; index < thread->write_count; index++)
        thread->mailbox->writes[index] = thread->writes[index];
    thread->mailbox->write_count = thread->write_count;
    thread->mailbox->moves_bulk = moves_bulk(thread->stub);
    poller_note_copy(thread->data_used);
    forget_pieces(thread);
}

int thread_flush(struct context *context)
{
    struct thread *thread = thread_of(context);
    int result = stub_catch_up(thread->stub) < 0 ? -EFAULT : 0;
    for (size_t index = 0; index < thread->write_count; index++) {
        struct piece piece = thread->writes[index];
        if (stub_write(context->space, uaddr_make(piece.address),
                       span_bytes(data_of(thread, piece))) != piece.length)
            result = -EFAULT;
    }
    forget_pieces(thread);
    return result;
}
