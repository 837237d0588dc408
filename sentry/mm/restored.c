/*
 * Memory that the host maps from an image, where the table says that it is anonymous or from
 * another file. It must be replaced wherever the host would show the image again.
 *
 * The set of such ranges may hold too much: that costs time, and changes nothing else.
 */
#include "platform/sched/sched.h"
#include "sentry/mm/internal.h"

struct restored_range {
    struct tree_link link; /* by its end */
    uint64_t start;
};

static struct restored_range *range_above(const struct tree *ranges, uint64_t address)
{
    return LINK_OWNER(tree_at_or_above(ranges, address + 1), struct restored_range, link);
}

static int insert(struct tree *ranges, struct urange range)
{
    struct restored_range *added = NEW(struct restored_range);
    if (!added)
        return -ENOMEM;
    added->start = range.start;
    tree_insert(ranges, &added->link, range.end);
    return 0;
}

int restored_add(struct mm *mm, struct urange range)
{
    return insert(&mm->restored, range);
}

struct urange restored_first_in(const struct mm *mm, struct urange range)
{
    const struct restored_range *first = range_above(&mm->restored, range.start);
    if (!first || first->start >= range.end || range.start >= range.end)
        return (struct urange){range.end, range.end};
    return range_shared_by((struct urange){first->start, first->link.key}, range);
}

bool restored_overlaps(const struct mm *mm, struct urange range)
{
    return mm->restored.root && restored_first_in(mm, range).start < range.end;
}

static void remove_within(struct tree *ranges, struct urange range)
{
    for (struct restored_range *next = NULL;
         (next = range_above(ranges, range.start)) && next->start < range.end;) {
        if (next->link.key > range.end) {
            if (next->start >= range.start ||
                insert(ranges, (struct urange){next->start, range.start}) == 0)
                next->start = range.end;
            return;
        }
        if (next->start < range.start) {
            next->link.key = range.start;
        } else {
            tree_remove(ranges, &next->link);
            heap_free(next);
        }
    }
}

void restored_forget(struct mm *mm, struct urange range)
{
    if (range.start < range.end)
        remove_within(&mm->restored, range);
}

void restored_drop(struct tree *ranges)
{
    remove_within(ranges, (struct urange){0, USER_ADDRESS_END});
}

int restored_copy(const struct mm *mm, struct urange range, uint64_t to, struct tree *copies)
{
    uint64_t shift = to - range.start;
    while (restored_overlaps(mm, range)) {
        struct urange part = restored_first_in(mm, range);
        TRY(insert(copies, (struct urange){part.start + shift, part.end + shift}));
        range.start = part.end;
    }
    return 0;
}

/* Their place has just been forgotten, unless a range that holds it all could not be cut. */
void restored_adopt(struct mm *mm, struct tree *copies)
{
    TREE_FOR_EACH (struct restored_range, copy, copies, link) {
        struct urange range = {copy->start, copy->link.key};
        tree_remove(copies, &copy->link);
        if (restored_overlaps(mm, range))
            heap_free(copy);
        else
            tree_insert(&mm->restored, &copy->link, range.end);
    }
}

int64_t vma_read_afresh(const struct vma *vma, uint64_t address, struct span to)
{
    uint64_t offset = vma->offset + (address - vma->range.start);
    span_zero(to);
    if (!vma->backing || !vma->backing->host)
        return (int64_t)to.length;
    int fd = vma->backing->host->fd;
    return offset > INT64_MAX - to.length
               ? 0
               : HOST_CALL(HOST_BRIEF, host_read(fd, to, (int64_t)offset, 0));
}

static int map_afresh(struct mm *mm, struct context *context, const struct vma *vma,
                      struct urange range)
{
    const struct memory_change changes[] = {change_to_map(vma, range),
                                            {MEMORY_ADVISE, range, .flags = MADV_DONTFORK}};
    size_t done = 0;
    int result = context_change_memory(context, changes, 1 + vma->traits.left_out_of_fork, &done);
    if (done)
        restored_forget(mm, range);
    return result;
}

static int write_afresh(struct mm *mm, const struct vma *vma, struct urange range)
{
    uint8_t page[PAGE_BYTES];
    for (uint64_t address = range.start; address < range.end; address += PAGE_BYTES) {
        TRY((int)vma_read_afresh(vma, address, SPAN_OF(page)));
        TRY((int)mm_write(mm, uaddr_make(address), BYTES_OF(page)));
    }
    return 0;
}

/* Near the host's limit on mappings, a hole is overwritten rather than cut. */
int restored_discard(struct mm *mm, struct context *context, const struct vma *vma,
                     struct urange range)
{
    struct urange around = {range.start - PAGE_BYTES, range.end + PAGE_BYTES};
    bool cuts = urange_contains(restored_first_in(mm, around), around);
    if (!cuts || mm->restored.length < RESTORED_RANGES_MAX) {
        int result = map_afresh(mm, context, vma, range);
        if (result < 0)
            forget_lost(mm, context, range);
        return result;
    }
    context_flush(context);
    if (vma->traits.protection & PROT_WRITE)
        return write_afresh(mm, vma, range);
    TRY(vma_unprotect(context, vma, range));
    int result = write_afresh(mm, vma, range);
    vma_reprotect(context, vma, range);
    return result;
}

int restored_fork(struct mm *child, struct context *context)
{
    FOR_EACH_VMA (vma, child, guest_range(child)) {
        if (vma->traits.wiped_on_fork)
            TRY(map_afresh(child, context, vma, vma->range));
    }
    return 0;
}

/* Moves `*rest` by `shift`, leaving in it what could not be. The host says where its seams are. */
static int move_in_pieces(struct context *context, struct urange *rest, uint64_t shift, int flags)
{
    for (uint64_t length = urange_length(*rest); rest->start < rest->end;) {
        length = MIN(length, urange_length(*rest));
        struct urange piece = {rest->start, rest->start + length};
        int result = change_one(
            context, (struct memory_change){MEMORY_MOVE, piece, .flags = flags,
                                            .target = {piece.start + shift, piece.end + shift}});
        if (result == -EFAULT && length > PAGE_BYTES) {
            length = page_floor(length / 2);
            continue;
        }
        TRY(result);
        rest->start = piece.end;
        length *= 2;
    }
    return 0;
}

/* Growing the host's last mapping makes no new seam, but would show more of an image. */
static int grow(struct mm *mm, struct context *context, const struct vma *moved, struct urange old)
{
    struct urange last = {old.end - PAGE_BYTES, old.end};
    struct urange tail = {moved->range.start + urange_length(old), moved->range.end};
    if (restored_overlaps(mm, last))
        return map_afresh(mm, context, moved, tail);
    struct urange arrived = {tail.start - PAGE_BYTES, tail.start};
    return change_one(
        context, (struct memory_change){MEMORY_MOVE, arrived, .target = {arrived.start, tail.end}});
}

static int move_and_grow(struct mm *mm, struct context *context, struct urange old,
                         const struct vma *moved, int flags)
{
    struct urange target = moved->range;
    uint64_t shift = target.start - old.start;
    struct urange rest = old;
    int result = shift ? move_in_pieces(context, &rest, shift, flags) : 0;
    if (result == 0 && urange_length(target) > urange_length(old))
        result = grow(mm, context, moved, old);
    struct urange arrived = {target.start, rest.start + shift};
    if (result < 0 && shift)
        move_in_pieces(context, &arrived, -shift, 0);
    return result;
}

int restored_move(struct mm *mm, struct context *context, struct urange old,
                  const struct vma *moved, bool keeps_old)
{
    struct urange target = moved->range;
    if (target.start != old.start)
        TRY(unmap_range(mm, context, target));
    TRY(vmas_split(mm, old));
    TRY(move_and_grow(mm, context, old, moved, keeps_old ? MREMAP_DONTUNMAP : 0));
    if (keeps_old && restored_overlaps(mm, old))
        map_afresh(mm, context, vma_at(mm, old.start), old);
    return 0;
}
