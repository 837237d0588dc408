/* Changing what is already mapped: mprotect, madvise, mlock and msync. */
#include <sys/resource.h>

#include "sentry/core/credentials.h"
#include "sentry/mm/internal.h"
#include "sentry/vfs/file.h"

enum { PROTECTION_FOR_ATOMICS = 8 }; /* PROT_SEM, which means nothing on x86-64 */

/* Gives -EINVAL for a range that wraps, and -ENOMEM for one that leaves user space. */
static int page_range(uaddr start, uint64_t length, struct urange *range)
{
    if (!page_aligned(start.va) || page_ceil(length) < length ||
        start.va + page_ceil(length) < start.va)
        return -EINVAL;
    return urange_make(start, page_ceil(length), range) ? 0 : -ENOMEM;
}

/* `data` is the bytes that count against RLIMIT_DATA once the parts before have changed. */
static int check_protectable(const struct vma *vma, struct urange part, int protection,
                             uint64_t *data)
{
    if (vma->backing && protection & ~vma->backing->allowed)
        return -EACCES;
    if (!(protection & ~vma->traits.protection & PROT_WRITE) || vma_is_shared(vma) ||
        vma->traits.grows_down)
        return 0;
    *data += urange_length(part);
    uint64_t limit = caller_limit(RLIMIT_DATA);
    return limit && *data > limit ? -ENOMEM : 0;
}

/* No mapping straddles either end. */
static int set_protection(struct mm *mm, struct context *context, struct urange range,
                          int protection)
{
    TRY(change_lazily(
        mm, context,
        (struct memory_change){MEMORY_PROTECT, range, .protection = host_protection(protection)}));
    FOR_EACH_VMA (vma, mm, range) {
        struct traits traits = vma->traits;
        traits.protection = (uint8_t)protection;
        traits.was_writable |= (protection & PROT_WRITE) != 0;
        vma_set_traits(mm, vma, traits);
    }
    return 0;
}

/* A host that refuses does not say how far it got. */
static int set_protection_singly(struct mm *mm, struct context *context, struct urange range,
                                 int protection)
{
    FOR_EACH_VMA (vma, mm, range) {
        int result = set_protection(mm, context, vma->range, protection);
        if (result < 0) {
            vma_reprotect(context, vma, vma->range);
            return result;
        }
    }
    return 0;
}

/* As Linux does, changes what comes before the first obstacle and then reports that. */
static int protect(struct mm *mm, struct context *context, struct urange range, int protection)
{
    struct urange reached = {range.start, range.start};
    int obstacle = 0;
    uint64_t data = mm->usage.data;
    FOR_EACH_VMA (vma, mm, range) {
        struct urange part = range_shared_by(vma->range, range);
        if (part.start != reached.end ||
            (obstacle = check_protectable(vma, part, protection, &data)))
            break;
        reached.end = part.end;
    }
    if (!obstacle && reached.end != range.end)
        obstacle = -ENOMEM;
    if (reached.start == reached.end)
        return obstacle;
    if (protection & PROT_WRITE)
        patches_undo(mm, context, reached);
    TRY(vmas_split(mm, reached));
    if (set_protection(mm, context, reached, protection) < 0)
        TRY(set_protection_singly(mm, context, reached, protection));
    return obstacle;
}

int mm_protect(struct mm *mm, struct context *context, uaddr start, uint64_t length,
               uint64_t protection)
{
    if (!page_aligned(start.va) || protection & PROT_GROWSUP)
        return -EINVAL;
    if (length == 0)
        return 0;
    struct urange range;
    if (page_range(start, length, &range) < 0)
        return -ENOMEM;
    if (protection & ~(uint64_t)(ACCESS_BITS | PROTECTION_FOR_ATOMICS | PROT_GROWSDOWN))
        return -EINVAL;
    SCOPED_LOCK(&mm->lock);
    if (protection & PROT_GROWSDOWN && !range_is_free(mm, range)) {
        const struct vma *stack = vma_above(mm, range.start);
        if (!stack->traits.grows_down)
            return -EINVAL;
        range.start = stack->range.start;
    }
    int result = protect(mm, context, range, (int)(protection & ACCESS_BITS));
    vmas_merge(mm, range);
    return result;
}

/* Who acts on a piece of advice. A mere hint is one that Linux too is free to ignore. */
enum advice_kind { ADVICE_UNKNOWN, ADVICE_HINT, ADVICE_FOR_SENTRY, ADVICE_FOR_HOST };

static enum advice_kind kind_of(int advice)
{
    switch (advice) {
    case MADV_NORMAL:
    case MADV_RANDOM:
    case MADV_SEQUENTIAL:
    case MADV_WILLNEED:
    case MADV_COLD:
    case MADV_PAGEOUT:
        return ADVICE_HINT;
    case MADV_DONTDUMP:
    case MADV_DODUMP:
        return ADVICE_FOR_SENTRY;
    case MADV_DONTNEED:
    case MADV_DONTNEED_LOCKED:
    case MADV_FREE:
    case MADV_REMOVE:
    case MADV_DONTFORK:
    case MADV_DOFORK:
    case MADV_WIPEONFORK:
    case MADV_KEEPONFORK:
    case MADV_HUGEPAGE:
    case MADV_NOHUGEPAGE:
    case MADV_POPULATE_READ:
    case MADV_POPULATE_WRITE:
        return ADVICE_FOR_HOST;
    default:
        return ADVICE_UNKNOWN;
    }
}

static struct traits advised(struct traits traits, int advice)
{
    if (advice == MADV_DONTDUMP || advice == MADV_DODUMP)
        traits.left_out_of_dump = advice == MADV_DONTDUMP;
    if (advice == MADV_DONTFORK || advice == MADV_DOFORK)
        traits.left_out_of_fork = advice == MADV_DONTFORK;
    if (advice == MADV_WIPEONFORK || advice == MADV_KEEPONFORK)
        traits.wiped_on_fork = advice == MADV_WIPEONFORK;
    return traits;
}

/* Where the host maps an image, it would take the advice as meant for that file. */
static int advise_host(struct mm *mm, struct context *context, struct urange part, int advice)
{
    const struct vma *vma = vma_at(mm, part.start);
    if (restored_overlaps(mm, part) && !vma_is_shared(vma)) {
        bool is_anonymous = !backing_on_host(vma->backing);
        if (advice == MADV_DONTNEED || (advice == MADV_FREE && is_anonymous))
            return restored_discard(mm, context, vma, part);
        if (advice == MADV_WIPEONFORK && is_anonymous)
            return 0; /* see restored_fork */
        if (advice == MADV_REMOVE && is_anonymous)
            return -EINVAL;
    }
    return change_one(context, (struct memory_change){MEMORY_ADVISE, part, .flags = advice});
}

static int advise_part(struct mm *mm, struct context *context, struct urange part, int advice)
{
    struct vma *vma = vma_at(mm, part.start);
    bool discards = advice == MADV_DONTNEED || advice == MADV_FREE || advice == MADV_REMOVE ||
                    advice == MADV_COLD || advice == MADV_PAGEOUT;
    if (discards && vma->traits.lock != UNLOCKED)
        return -EINVAL;
    if (advice == MADV_REMOVE && vma->backing && vma->backing->file && !vma->backing->writes_file)
        return -EACCES;
    if (advice == MADV_WIPEONFORK && (vma_is_shared(vma) || backing_on_host(vma->backing)))
        return -EINVAL;
    if (vma->traits.is_trampoline)
        return 0;
    struct traits traits = advised(vma->traits, advice);
    bool changes_traits = !bytes_equal(BYTES_OF(traits), BYTES_OF(vma->traits));
    if (changes_traits)
        TRY(vmas_split(mm, part));
    if (discards)
        prefault_forget(mm, part);
    int for_host = advice == MADV_DONTNEED_LOCKED ? MADV_DONTNEED : advice;
    if (for_host == MADV_DONTNEED && vma->backing) /* a patch can lie in two pages */
        patches_undo(mm, context, part);
    if (kind_of(advice) == ADVICE_FOR_HOST)
        TRY(advise_host(mm, context, part, for_host));
    if (changes_traits)
        vma_set_traits(mm, vma_at(mm, part.start), traits);
    return 0;
}

int mm_advise(struct mm *mm, struct context *context, uaddr start, uint64_t length, int advice)
{
    if (kind_of(advice) == ADVICE_UNKNOWN)
        return -EINVAL;
    struct urange range;
    TRY(page_range(start, length, &range));
    SCOPED_LOCK(&mm->lock);
    int result = 0;
    for (struct urange rest = range;
         result == 0 && rest.start < rest.end && !range_is_free(mm, rest);) {
        struct urange part = range_shared_by(vma_above(mm, rest.start)->range, rest);
        result = advise_part(mm, context, part, advice);
        rest.start = part.end;
    }
    vmas_merge(mm, range);
    return result == 0 && !mm_is_mapped(mm, range) ? -ENOMEM : result;
}

static int check_lockable(uint64_t total)
{
    uint64_t limit = caller_limit(RLIMIT_MEMLOCK);
    if (caller_capable(CAP_IPC_LOCK) || (limit && total <= limit))
        return 0;
    return limit ? -ENOMEM : -EPERM;
}

static int set_lock(struct mm *mm, struct context *context, struct urange range,
                    enum memory_lock lock)
{
    TRY(vmas_split(mm, range));
    FOR_EACH_VMA (vma, mm, range) {
        struct traits traits = vma->traits;
        traits.lock = lock;
        vma_set_traits(mm, vma, traits);
    }
    vmas_merge(mm, range);
    if (lock == LOCKED)
        populate(mm, context, range);
    return 0;
}

int mm_lock(struct mm *mm, struct context *context, uaddr start, uint64_t length,
            enum memory_lock lock)
{
    if (lock != UNLOCKED)
        TRY(check_lockable(0));
    struct urange range;
    if (!urange_make(start, length, &range))
        return start.va + length < start.va ? -EINVAL : -ENOMEM;
    range = (struct urange){page_floor(range.start), page_ceil(range.end)};
    SCOPED_LOCK(&mm->lock);
    uint64_t total = locked_bytes(mm) + urange_length(range);
    FOR_EACH_VMA (vma, mm, range) {
        if (vma->traits.lock != UNLOCKED)
            total -= urange_length(range_shared_by(vma->range, range));
    }
    if (lock != UNLOCKED)
        TRY(check_lockable(total));
    if (!mm_is_mapped(mm, range))
        return -ENOMEM;
    return range.start == range.end ? 0 : set_lock(mm, context, range, lock);
}

int mm_lock_all(struct mm *mm, struct context *context, enum memory_lock lock, bool current,
                bool future)
{
    SCOPED_LOCK(&mm->lock);
    /* Linux counts only as much of a stack as has been used. */
    if (lock != UNLOCKED)
        TRY(check_lockable(current ? mm->usage.total - mm->usage.stack : 0));
    mm->future_lock = future ? lock : UNLOCKED;
    return current ? set_lock(mm, context, guest_range(mm), lock) : 0;
}

int mm_sync(struct mm *mm, uaddr start, uint64_t length, uint32_t flags)
{
    if (flags & ~(uint32_t)(MS_ASYNC | MS_SYNC | MS_INVALIDATE) || !page_aligned(start.va) ||
        (flags & MS_ASYNC && flags & MS_SYNC))
        return -EINVAL;
    struct urange range;
    if (page_range(start, length, &range) < 0)
        return -ENOMEM;
    bool whole = mm_is_mapped(mm, range);
    while (range.start < range.end && !range_is_free(mm, range)) {
        const struct vma *vma = vma_above(mm, range.start);
        range.start = vma->range.end;
        if (flags & MS_INVALIDATE && vma->traits.lock != UNLOCKED)
            return -EBUSY;
        if (flags & MS_SYNC && vma->backing && vma->backing->writes_file && vma->backing->host) {
            OWNED(file) file = file_take(vma->backing->file);
            TRY(file_sync(file, true));
        }
    }
    return whole ? 0 : -ENOMEM;
}
