/* The tree of mappings: lookups, splitting, merging and the search for room. */
#include "sentry/mm/internal.h"

/* A stack is mapped ahead of its use. On Linux it starts with this much. */
#define COUNTED_STACK_BYTES (UINT64_C(132) << 10)

static struct vma *vma_of(const struct tree_link *link)
{
    return LINK_OWNER(link, struct vma, link);
}

static void summarize(struct tree_link *link)
{
    struct vma *vma = vma_of(link);
    const struct vma *left = vma_of(link->child[0]);
    const struct vma *right = vma_of(link->child[1]);
    uint64_t below =
        left ? MAX(left->subtree_largest_gap, vma->range.start - left->subtree_span.end) : 0;
    uint64_t above =
        right ? MAX(right->subtree_largest_gap, right->subtree_span.start - vma->range.end) : 0;
    vma->subtree_largest_gap = MAX(below, above);
    vma->subtree_span = (struct urange){left ? left->subtree_span.start : vma->range.start,
                                        right ? right->subtree_span.end : vma->range.end};
}

void vmas_init(struct mm *mm)
{
    mm->vmas.summarize = summarize;
}

/* The key is the end of the range. */
struct vma *vma_above(const struct mm *mm, uint64_t address)
{
    return address == UINT64_MAX ? NULL : vma_of(tree_at_or_above(&mm->vmas, address + 1));
}

struct vma *vma_at(const struct mm *mm, uint64_t address)
{
    struct vma *vma = vma_above(mm, address);
    return vma && vma->range.start <= address ? vma : NULL;
}

struct vma *vma_next(const struct vma *vma)
{
    return vma_of(tree_next(&vma->link));
}

bool range_is_free(const struct mm *mm, struct urange range)
{
    const struct vma *vma = vma_above(mm, range.start);
    return !vma || vma->range.start >= range.end;
}

bool mm_is_mapped(struct mm *mm, struct urange range)
{
    uint64_t reached = range.start;
    FOR_EACH_VMA (vma, mm, range) {
        if (vma->range.start > reached)
            return false;
        reached = vma->range.end;
    }
    return reached >= range.end;
}

static bool holds(uint64_t start, uint64_t end, uint64_t length)
{
    return end > start && end - start >= length;
}

/* Recurses only as deep as the balanced tree is high. */
static uint64_t search(const struct tree_link *link, struct urange window, uint64_t length)
{
    if (!holds(window.start, window.end, length))
        return 0;
    if (!link)
        return window.end - length;
    const struct vma *vma = vma_of(link);
    if (vma->subtree_largest_gap < length &&
        !holds(window.start, vma->subtree_span.start, length) &&
        !holds(vma->subtree_span.end, window.end, length))
        return 0;
    struct urange above = {MAX(window.start, vma->range.end), window.end};
    struct urange below = {window.start, MIN(window.end, vma->range.start)};
    uint64_t found = search(link->child[1], above, length);
    return found ? found : search(link->child[0], below, length);
}

uint64_t highest_room(const struct mm *mm, struct urange window, uint64_t length)
{
    return search(mm->vmas.root, range_shared_by(window, guest_range(mm)), length);
}

struct vma *vma_copy(const struct vma *original)
{
    struct vma *vma = NEW(struct vma);
    if (!vma)
        return NULL;
    *vma = *original;
    vma->link = (struct tree_link){0};
    if (vma->backing)
        backing_take(vma->backing);
    return vma;
}

void vma_free(struct vma *vma)
{
    struct backing *backing = vma->backing;
    heap_free(vma);
    if (backing)
        backing_put(backing);
}

/* `amount` is negative, modulo 2^64, to take the mapping out of the totals. */
static void account(struct mm *mm, const struct vma *vma, uint64_t amount)
{
    struct mm_usage *usage = &mm->usage;
    struct traits traits = vma->traits;
    usage->total += amount;
    usage->peak = MAX(usage->peak, usage->total);
    if (traits.lock != UNLOCKED)
        usage->locked += amount;
    if (traits.lock != UNLOCKED && traits.grows_down)
        mm->locked_stack_bytes += amount;
    if (traits.protection && !traits.unreserved)
        usage->resident += amount;
    if (traits.grows_down)
        usage->stack += amount;
    else if (traits.protection & PROT_WRITE)
        usage->data += vma_is_shared(vma) ? 0 : amount;
    else if (traits.protection & PROT_EXEC)
        usage->code += amount;
}

uint64_t locked_bytes(const struct mm *mm)
{
    return mm->usage.locked - mm->locked_stack_bytes +
           MIN(mm->locked_stack_bytes, COUNTED_STACK_BYTES);
}

void vma_insert(struct mm *mm, struct vma *vma)
{
    account(mm, vma, urange_length(vma->range));
    tree_insert(&mm->vmas, &vma->link, vma->range.end);
}

static void vma_remove(struct mm *mm, struct vma *vma)
{
    account(mm, vma, -urange_length(vma->range));
    tree_remove(&mm->vmas, &vma->link);
}

void vma_set_traits(struct mm *mm, struct vma *vma, struct traits traits)
{
    account(mm, vma, -urange_length(vma->range));
    vma->traits = traits;
    account(mm, vma, urange_length(vma->range));
}

static void move_start(struct mm *mm, struct vma *vma, uint64_t start)
{
    account(mm, vma, vma->range.start - start);
    if (vma->backing)
        vma->offset += start - vma->range.start;
    vma->range.start = start;
    tree_resummarize(&mm->vmas, &vma->link);
}

static int split_at(struct mm *mm, uint64_t address)
{
    struct vma *upper = vma_at(mm, address);
    if (!upper || upper->range.start == address)
        return 0;
    struct vma *lower = mm->vmas.length <= MAPPINGS_MAX ? vma_copy(upper) : NULL;
    if (!lower)
        return -ENOMEM;
    lower->range.end = address;
    move_start(mm, upper, address);
    vma_insert(mm, lower);
    return 0;
}

int vmas_split(struct mm *mm, struct urange range)
{
    TRY(split_at(mm, range.start));
    return split_at(mm, range.end);
}

static bool continues(const struct vma *lower, const struct vma *upper)
{
    const struct backing *first = lower->backing;
    const struct backing *second = upper->backing;
    struct traits traits = lower->traits;
    if (!first) /* it keeps only code in files apart */
        traits.was_writable = upper->traits.was_writable;
    if (lower->range.end != upper->range.start ||
        !bytes_equal(BYTES_OF(traits), BYTES_OF(upper->traits)))
        return false;
    if (!first || !second)
        return first == second;
    return lower->offset + urange_length(lower->range) == upper->offset &&
           (first == second ||
            (first->host && first->file == second->file && first->shared == second->shared &&
             first->allowed == second->allowed));
}

/* Never blocks: the mapping that stays keeps the same file open. */
void vmas_merge(struct mm *mm, struct urange range)
{
    struct vma *lower = vma_above(mm, range.start ? range.start - 1 : 0);
    for (struct vma *upper = NULL; lower && lower->range.end <= range.end; lower = upper) {
        upper = vma_next(lower);
        if (upper && continues(lower, upper)) {
            upper->traits.was_writable |= lower->traits.was_writable;
            vma_remove(mm, lower);
            move_start(mm, upper, lower->range.start);
            vma_free(lower);
        }
    }
}

void vmas_replace(struct mm *mm, struct urange range, struct vma *heir)
{
    prefault_forget(mm, range);
    if (mm->restored.root)
        restored_forget(mm, range);
    struct tree removed = {0};
    for (struct vma *vma = NULL;
         (vma = vma_above(mm, range.start)) && vma->range.start < range.end;) {
        CHECK(urange_contains(range, vma->range));
        vma_remove(mm, vma);
        tree_insert(&removed, &vma->link, vma->range.end);
    }
    if (heir)
        vma_insert(mm, heir);
    while (removed.root) {
        struct vma *vma = vma_of(removed.root);
        tree_remove(&removed, &vma->link);
        vma_free(vma);
    }
}
