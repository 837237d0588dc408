/* Reading and writing guest memory, each time by the cheapest way that is right. */
#include "sentry/mm/internal.h"

int64_t mm_read(struct mm *mm, uaddr from, struct span to)
{
    return to.length ? space_read(mm->space, from, to) : 0;
}

int64_t mm_write(struct mm *mm, uaddr to, struct bytes from)
{
    return from.length ? space_write(mm->space, to, from) : 0;
}

static int64_t read_as_caller(struct user_memory *memory, struct context *context, uaddr from,
                              struct span to)
{
    struct mm *mm = CONTAINER_OF(memory, struct mm, user_memory);
    struct bytes ahead = context_read_ahead(context, from);
    if (ahead.length >= to.length && !mm->user_memory.is_observed)
        return (int64_t)span_copy(to, ahead);
    context_flush(context);
    int64_t moved = mm_read(mm, from, to);
    return moved < 0 && grow_stack(mm, context, from.va) ? mm_read(mm, from, to) : moved;
}

static const struct vma *writable_mapping(const struct mm *mm, uaddr start, size_t length)
{
    const struct vma *vma = vma_at(mm, start.va);
    bool holds =
        vma && (vma->traits.protection & PROT_WRITE) && length <= vma->range.end - start.va;
    return holds ? vma : NULL;
}

static bool is_writable(struct user_memory *memory, uaddr start, size_t length)
{
    return writable_mapping(CONTAINER_OF(memory, struct mm, user_memory), start, length);
}

/* A write may be left to the thread only if it cannot fail, and no other process could see it. */
static bool may_lag(const struct mm *mm, uaddr to, size_t length)
{
    const struct vma *vma = writable_mapping(mm, to, length);
    return vma && !vma->backing && !mm->user_memory.is_observed;
}

static int64_t write_as_caller(struct user_memory *memory, struct context *context, uaddr to,
                               struct bytes from)
{
    struct mm *mm = CONTAINER_OF(memory, struct mm, user_memory);
    if (may_lag(mm, to, from.length) && context_write_behind(context, to, from))
        return (int64_t)from.length;
    prefault(mm, context, to, from.length);
    context_flush(context);
    int64_t moved = mm_write(mm, to, from);
    return moved < 0 && grow_stack(mm, context, to.va) ? mm_write(mm, to, from) : moved;
}

const struct user_memory guest_user_memory = {
    .read = read_as_caller, .write = write_as_caller, .is_writable = is_writable};

static int protect_on_host(struct context *context, struct urange pages, int protection)
{
    return change_one(context, (struct memory_change){MEMORY_PROTECT, pages,
                                                      .protection = host_protection(protection)});
}

int vma_unprotect(struct context *context, const struct vma *vma, struct urange pages)
{
    int wider = PROT_READ | (vma_is_shared(vma) ? 0 : PROT_WRITE);
    return protect_on_host(context, pages, vma->traits.protection | wider);
}

void vma_reprotect(struct context *context, const struct vma *vma, struct urange pages)
{
    protect_on_host(context, pages, vma->traits.protection);
}

static int64_t move(struct mm *mm, uaddr address, struct span own, bool write)
{
    return write ? mm_write(mm, address, span_bytes(own)) : mm_read(mm, address, own);
}

/* As far as the end of the mapping at `address`. */
static int64_t force_piece(struct mm *mm, struct context *context, uaddr address, struct span own,
                           bool write)
{
    int64_t moved = move(mm, address, own, write);
    if (moved > 0)
        return moved;
    SCOPED_LOCK(&mm->lock);
    struct vma *vma = vma_at(mm, address.va);
    if (!vma)
        return -EFAULT;
    own = span_up_to(own, vma->range.end - address.va);
    struct urange pages = {page_floor(address.va), page_ceil(address.va + own.length)};
    if (vma_unprotect(context, vma, pages) < 0)
        return -EFAULT;
    vma->traits.was_writable |= write;
    moved = move(mm, address, own, write);
    vma_reprotect(context, vma, pages);
    return moved;
}

static int64_t force(struct mm *mm, struct context *context, uaddr address, struct span own,
                     bool write)
{
    context_flush(context);
    size_t total = 0;
    while (total < own.length) {
        int64_t moved =
            force_piece(mm, context, uaddr_add(address, total), span_after(own, total), write);
        if (moved < 0)
            return total ? (int64_t)total : moved;
        total += (size_t)moved;
    }
    return (int64_t)total;
}

int64_t mm_force_read(struct mm *mm, struct context *context, uaddr from, struct span to)
{
    return force(mm, context, from, to, false);
}

int64_t mm_force_write(struct mm *mm, struct context *context, uaddr to, struct bytes from)
{
    mm_stop_patching(mm, context);
    return force(mm, context, to, span_make((void *)from.data, from.length), true);
}
