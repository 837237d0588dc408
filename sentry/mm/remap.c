/* mremap and remap_file_pages: resizing and moving a mapping, and rearranging its file. */
#include "sentry/mm/internal.h"

static int check_request(const struct remap_request *request)
{
    uint64_t flags = request->flags;
    uint64_t new_length = page_ceil(request->new_length);
    if (flags & ~(uint64_t)(MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP) ||
        (flags && !(flags & MREMAP_MAYMOVE)) || !page_aligned(request->address.va) ||
        new_length == 0 || new_length > USER_ADDRESS_END)
        return -EINVAL;
    return flags & MREMAP_DONTUNMAP && page_ceil(request->length) != new_length ? -EINVAL : 0;
}

static int choose_target(struct mm *mm, const struct remap_request *request, struct urange old,
                         struct urange *target)
{
    uint64_t length = page_ceil(request->new_length);
    if (request->flags & MREMAP_FIXED) {
        if (!page_aligned(request->new_address.va) ||
            !urange_make(request->new_address, length, target) || urange_overlaps(old, *target) ||
            target->start == old.start)
            return -EINVAL;
        return urange_contains(guest_range(mm), *target) ? 0 : -ENOMEM;
    }
    *target = (struct urange){old.start, old.start + length};
    if (!(request->flags & MREMAP_DONTUNMAP) && target->end <= guest_range(mm).end &&
        range_is_free(mm, (struct urange){old.end, target->end}))
        return 0;
    uint64_t start = request->flags & MREMAP_MAYMOVE ? mm_find_room(mm, length, PAGE_BYTES) : 0;
    *target = (struct urange){start, start + length};
    return start ? 0 : -ENOMEM;
}

static int move_on_host(struct mm *mm, struct context *context, struct urange old,
                        const struct vma *moved, bool keeps_old)
{
    if (mm->was_restored && !vma_is_shared(moved))
        return restored_move(mm, context, old, moved, keeps_old);
    TRY(vmas_split(mm, old));
    TRY(vmas_split(mm, moved->range));
    int result =
        change_one(context, (struct memory_change){MEMORY_MOVE, old, .target = moved->range,
                                                   .flags = keeps_old ? MREMAP_DONTUNMAP : 0});
    if (result < 0)
        forget_lost(mm, context, moved->range);
    return result;
}

/* For what MREMAP_DONTUNMAP leaves, which has lost its pages and with them their lock. */
static void note_emptied(struct mm *mm, struct urange old)
{
    prefault_forget(mm, old);
    FOR_EACH_VMA (vma, mm, old) {
        struct traits traits = vma->traits;
        traits.lock = UNLOCKED;
        vma_set_traits(mm, vma, traits);
    }
}

/* Takes `moved` on success. */
static int move(struct mm *mm, struct context *context, struct urange old, struct vma **moved,
                bool keeps_old)
{
    struct urange target = (*moved)->range;
    patches_undo(mm, context, old);
    patches_before_unmap(mm, context, old);
    patches_before_unmap(mm, context, target);
    __attribute__((cleanup(restored_drop))) struct tree restored = {0};
    TRY(restored_copy(mm, old, target.start, &restored));
    TRY(move_on_host(mm, context, old, *moved, keeps_old));
    bool locked = (*moved)->traits.lock == LOCKED;
    vmas_replace(mm, target, MOVE(*moved));
    restored_adopt(mm, &restored);
    if (keeps_old)
        note_emptied(mm, old);
    else if (target.start != old.start)
        vmas_replace(mm, old, NULL);
    if (locked)
        populate(mm, context, target);
    return 0;
}

int64_t mm_remap(struct mm *mm, struct context *context, const struct remap_request *request)
{
    TRY(check_request(request));
    uint64_t new_length = page_ceil(request->new_length);
    bool keeps_old = request->flags & MREMAP_DONTUNMAP;
    bool must_move = keeps_old || request->flags & MREMAP_FIXED;
    SCOPED_LOCK(&mm->lock);
    const struct vma *vma = vma_at(mm, request->address.va);
    struct urange old;
    if (!vma || !urange_make(request->address, page_ceil(request->length), &old))
        return -EFAULT;
    if (!must_move && new_length <= urange_length(old)) {
        TRY(unmap_range(mm, context, (struct urange){old.start + new_length, old.end}));
        return (int64_t)old.start;
    }
    if (old.start == old.end && !vma_is_shared(vma))
        return -EINVAL;
    struct urange kept = {old.start, MIN(old.end, old.start + new_length)};
    if (kept.end > vma->range.end)
        return -EFAULT;

    OWNED(vma) moved = vma_copy(vma);
    if (!moved)
        return -ENOMEM;
    if (moved->backing)
        moved->offset += old.start - vma->range.start;
    TRY(choose_target(mm, request, old, &moved->range));
    struct urange target = moved->range;
    TRY(check_growth(mm, moved, new_length - (keeps_old ? 0 : urange_length(kept))));
    TRY(unmap_range(mm, context, (struct urange){kept.end, old.end}));
    int result = move(mm, context, kept, &moved, keeps_old);
    vmas_merge(mm, kept);
    vmas_merge(mm, target);
    return result < 0 ? result : (int64_t)target.start;
}

static bool maps_file_like(const struct vma *vma, const struct vma *first)
{
    return vma_is_shared(vma) && vma->backing->host && vma->backing->file == first->backing->file &&
           bytes_equal(BYTES_OF(vma->traits), BYTES_OF(first->traits));
}

int mm_remap_file(struct mm *mm, struct context *context, uaddr start, uint64_t length,
                  uint64_t first_page)
{
    struct urange range;
    uint64_t end_page = first_page + length / PAGE_BYTES;
    SCOPED_LOCK(&mm->lock);
    if (end_page <= first_page ||
        !urange_make(uaddr_make(page_floor(start.va)), page_floor(length), &range) ||
        !mm_is_mapped(mm, range))
        return -EINVAL;
    struct vma like = *vma_at(mm, range.start);
    FOR_EACH_VMA (vma, mm, range) {
        if (!maps_file_like(vma, &like))
            return -EINVAL;
    }
    if (end_page > INT64_MAX / PAGE_BYTES)
        return -EOVERFLOW;
    like.offset = first_page * PAGE_BYTES;
    return map_like(mm, context, &like, range);
}
