/* The mappings that grow: the heap by brk, and stacks as they are touched. */
#include <sys/resource.h>

#include "sentry/mm/internal.h"

#define STACK_GUARD_BYTES (UINT64_C(1) << 20)
#define STACK_GROWTH_BYTES (UINT64_C(256) << 10)

static int move_break(struct mm *mm, struct context *context, uint64_t end)
{
    const struct mm_layout *layout = &mm->layout;
    if (end < layout->heap_start || end >= guest_range(mm).end ||
        end - layout->heap_start + urange_length(layout->data) > caller_limit(RLIMIT_DATA))
        return -ENOMEM;
    uint64_t old_top = page_ceil(layout->heap_end);
    uint64_t new_top = page_ceil(end);
    if (new_top <= old_top)
        return unmap_range(mm, context, (struct urange){new_top, old_top});
    if (old_top < guest_range(mm).start ||
        !range_is_free(mm, (struct urange){old_top, new_top + PAGE_BYTES}))
        return -ENOMEM;
    struct vma heap = {.traits = {.protection = PROT_READ | PROT_WRITE,
                                  .lock = mm->future_lock,
                                  .was_writable = true}};
    return map_like(mm, context, &heap, (struct urange){old_top, new_top});
}

uint64_t mm_set_break(struct mm *mm, struct context *context, uaddr end)
{
    SCOPED_LOCK(&mm->lock);
    if (move_break(mm, context, end.va) == 0)
        mm->layout.heap_end = end.va;
    return mm->layout.heap_end;
}

/* The stack that holds the address, or would by growing. */
static const struct vma *stack_above(const struct mm *mm, uint64_t address)
{
    const struct vma *vma = vma_above(mm, address);
    return vma && vma->traits.grows_down ? vma : NULL;
}

bool grow_stack(struct mm *mm, struct context *context, uint64_t address)
{
    if (!stack_above(mm, address))
        return false;
    SCOPED_LOCK(&mm->lock);
    const struct vma *stack = stack_above(mm, address);
    if (!stack || stack->range.start <= address) /* another thread got there first */
        return vma_at(mm, address);
    uint64_t limit = page_floor(MIN(caller_limit(RLIMIT_STACK), stack->range.end));
    uint64_t lowest = MAX(stack->range.end - limit, guest_range(mm).start);
    const struct vma *below = LINK_OWNER(tree_previous(&stack->link), struct vma, link);
    if (below) {
        bool needs_guard = below->traits.protection && !below->traits.grows_down;
        lowest = MAX(lowest, below->range.end + (needs_guard ? STACK_GUARD_BYTES : 0));
    }
    if (address < lowest)
        return false;
    uint64_t start = MAX(lowest, address & ~(STACK_GROWTH_BYTES - 1));
    return map_like(mm, context, stack, (struct urange){start, stack->range.start}) == 0;
}
