/* Making and removing mappings: mmap and munmap. */
#include <sys/resource.h>

#include "sentry/core/credentials.h"
#include "sentry/mm/internal.h"

#define HUGE_PAGE_BYTES (UINT64_C(2) << 20)
#define SECOND_GIBIBYTE ((struct urange){UINT64_C(1) << 30, UINT64_C(2) << 30})

enum {
    /* What MAP_SHARED_VALIDATE accepts. */
    KNOWN_FLAGS = MAP_TYPE | MAP_FIXED | MAP_ANONYMOUS | MAP_32BIT | MAP_GROWSDOWN | MAP_DENYWRITE |
                  MAP_EXECUTABLE | MAP_LOCKED | MAP_NORESERVE | MAP_POPULATE | MAP_NONBLOCK |
                  MAP_STACK | MAP_HUGETLB | MAP_FIXED_NOREPLACE,
};

int change_one(struct context *context, struct memory_change change)
{
    size_t done = 0;
    return context_change_memory(context, &change, 1, &done);
}

/* Far from the host's limit on mappings, and with no debugger to see the delay. */
int change_lazily(const struct mm *mm, struct context *context, struct memory_change change)
{
    change.may_lag = mm->vmas.length < MAPPINGS_MAX / 16 && !mm->user_memory.is_observed;
    return change_one(context, change);
}

static bool exceeds(uint64_t used, uint64_t growth, int resource)
{
    return used + growth > page_floor(caller_limit(resource));
}

int check_growth(const struct mm *mm, const struct vma *like, uint64_t growth)
{
    struct traits traits = like->traits;
    if (traits.lock != UNLOCKED && !caller_capable(CAP_IPC_LOCK) &&
        exceeds(locked_bytes(mm), growth, RLIMIT_MEMLOCK))
        return -EAGAIN;
    bool is_data = (traits.protection & PROT_WRITE) && !vma_is_shared(like) && !traits.grows_down;
    if (mm->vmas.length > MAPPINGS_MAX || exceeds(mm->usage.total, growth, RLIMIT_AS) ||
        (is_data && caller_limit(RLIMIT_DATA) && exceeds(mm->usage.data, growth, RLIMIT_DATA)))
        return -ENOMEM;
    return 0;
}

static uint64_t bytes_mapped_in(const struct mm *mm, struct urange range)
{
    uint64_t bytes = 0;
    FOR_EACH_VMA (vma, mm, range)
        bytes += urange_length(range_shared_by(vma->range, range));
    return bytes;
}

struct memory_change change_to_map(const struct vma *vma, struct urange part)
{
    struct host_file *host = backing_on_host(vma->backing);
    return (struct memory_change){
        .action = MEMORY_MAP,
        .range = part,
        .protection = host_protection(vma->traits.protection),
        .flags = (vma_is_shared(vma) ? MAP_SHARED : MAP_PRIVATE) |
                 (vma->traits.unreserved ? MAP_NORESERVE : 0),
        .file = host,
        .offset = host ? vma->offset + (part.start - vma->range.start) : 0,
    };
}

static struct memory_change change_for(const struct vma *vma, bool present)
{
    struct memory_change change = change_to_map(vma, vma->range);
    if (present || vma->traits.lock == LOCKED)
        change.flags |= MAP_POPULATE;
    return change;
}

/* A dynamic linker maps a library's constants over the same pages of the same file. */
static bool is_already_on_host(const struct mm *mm, const struct vma *vma)
{
    const struct vma *old = vma_at(mm, vma->range.start);
    return old && urange_contains(old->range, vma->range) && old->backing && vma->backing &&
           old->backing->host && old->backing->host == vma->backing->host && !vma_is_shared(old) &&
           !vma_is_shared(vma) &&
           old->offset + (vma->range.start - old->range.start) == vma->offset &&
           bytes_equal(BYTES_OF(old->traits), BYTES_OF(vma->traits)) &&
           old->traits.protection == PROT_READ && !old->traits.was_writable &&
           !patches_have_touched(mm, vma->range);
}

/* The host would let a memory file be larger than it lets anonymous memory be, so that goes first.
 */
static int map_on_host(struct mm *mm, struct context *context, const struct vma *vma, bool present)
{
    if (!vma->backing || !vma->backing->memory || vma->traits.unreserved)
        return change_lazily(mm, context, change_for(vma, present));
    TRY(change_one(context, (struct memory_change){MEMORY_MAP, vma->range, .flags = MAP_SHARED}));
    int result = change_one(context, change_for(vma, present));
    if (result < 0)
        change_one(context, (struct memory_change){MEMORY_UNMAP, vma->range, .file = NULL});
    return result;
}

/* Takes `vma` on success. */
static int install(struct mm *mm, struct context *context, struct vma **vma, bool present)
{
    struct urange range = (*vma)->range;
    TRY(check_growth(mm, *vma, urange_length(range) - bytes_mapped_in(mm, range)));
    patches_before_unmap(mm, context, range);
    int result = vmas_split(mm, range);
    if (result == 0 && (present || !is_already_on_host(mm, *vma)))
        result = map_on_host(mm, context, *vma, present);
    if (result == 0)
        vmas_replace(mm, range, MOVE(*vma));
    else
        forget_lost(mm, context, range);
    vmas_merge(mm, range);
    return result;
}

int map_like(struct mm *mm, struct context *context, const struct vma *like, struct urange range)
{
    OWNED(vma) vma = vma_copy(like);
    if (!vma)
        return -ENOMEM;
    vma->range = range;
    return install(mm, context, &vma, false);
}

uint64_t mm_find_room(struct mm *mm, uint64_t length, uint64_t alignment)
{
    if (length > USER_ADDRESS_END || alignment > USER_ADDRESS_END)
        return 0;
    uint64_t slack = alignment - PAGE_BYTES;
    uint64_t start = highest_room(mm, (struct urange){0, mm->layout.mapping_top}, length + slack);
    if (!start)
        start = highest_room(mm, guest_range(mm), length + slack);
    return start ? (start + slack) & ~(alignment - 1) : 0;
}

static int place_exactly(const struct mm *mm, uaddr address, uint64_t length, struct urange *range)
{
    if (!urange_make(address, length, range) || range->end > guest_range(mm).end)
        return -ENOMEM;
    if (!page_aligned(address.va))
        return -EINVAL;
    return range->start < guest_range(mm).start ? -EPERM : 0;
}

static int place(struct mm *mm, const struct map_request *request, struct urange *range)
{
    uint64_t length = page_ceil(request->length);
    if (request->flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) {
        TRY(place_exactly(mm, request->address, length, range));
        return request->flags & MAP_FIXED_NOREPLACE && !range_is_free(mm, *range) ? -EEXIST : 0;
    }
    uint64_t hint = page_floor(request->address.va);
    if (hint &&
        place_exactly(mm, uaddr_make(MAX(hint, guest_range(mm).start)), length, range) == 0 &&
        range_is_free(mm, *range) &&
        (!(request->flags & MAP_32BIT) || range->end <= SECOND_GIBIBYTE.end))
        return 0;
    bool suits_huge_pages = !request->file && length % HUGE_PAGE_BYTES == 0;
    uint64_t start =
        request->flags & MAP_32BIT
            ? highest_room(mm, SECOND_GIBIBYTE, length)
            : mm_find_room(mm, length, suits_huge_pages ? HUGE_PAGE_BYTES : PAGE_BYTES);
    *range = (struct urange){start, start + length};
    return start ? 0 : -ENOMEM;
}

static int check_request(const struct map_request *request)
{
    int type = request->flags & MAP_TYPE;
    if (request->length == 0 || !page_aligned(request->offset))
        return -EINVAL;
    if (request->length > USER_ADDRESS_END)
        return -ENOMEM;
    if (request->flags & MAP_HUGETLB)
        return request->file ? -EINVAL : -ENOMEM; /* as with no huge page set aside */
    if (request->flags & MAP_LOCKED && !caller_limit(RLIMIT_MEMLOCK) &&
        !caller_capable(CAP_IPC_LOCK))
        return -EPERM;
    if (request->file && request->offset > INT64_MAX - page_ceil(request->length))
        return -EOVERFLOW;
    if (type == MAP_SHARED_VALIDATE && request->file)
        TRY(request->flags & ~KNOWN_FLAGS ? -EOPNOTSUPP : 0);
    else if (type != MAP_SHARED && type != MAP_PRIVATE)
        return -EINVAL;
    return request->flags & MAP_GROWSDOWN && (request->file || type != MAP_PRIVATE) ? -EINVAL : 0;
}

/* Everything but the range. */
static int prepare(const struct mm *mm, const struct map_request *request, struct vma **prepared)
{
    TRY(check_request(request));
    OWNED(vma) vma = NEW(struct vma);
    if (!vma)
        return -ENOMEM;
    TRY(backing_create(request, &vma->backing));
    vma->offset = request->file ? request->offset : 0;
    vma->traits = (struct traits){
        .protection = request->protection & ACCESS_BITS,
        .lock = request->flags & MAP_LOCKED ? LOCKED : mm->future_lock,
        .grows_down = request->flags & MAP_GROWSDOWN,
        .unreserved = request->flags & MAP_NORESERVE,
        .was_writable = request->protection & PROT_WRITE,
    };
    *prepared = MOVE(vma);
    return 0;
}

int64_t mm_map(struct mm *mm, struct context *context, const struct map_request *request)
{
    OWNED(vma) vma = NULL;
    TRY(prepare(mm, request, &vma));
    SCOPED_LOCK(&mm->lock);
    TRY(place(mm, request, &vma->range));
    uint64_t start = vma->range.start;
    TRY(install(mm, context, &vma,
                (request->flags & (MAP_POPULATE | MAP_NONBLOCK)) == MAP_POPULATE));
    return (int64_t)start;
}

/* The table goes first here: after a failure the address space is only fit to be dropped. */
int mm_map_all(struct mm *mm, struct context *context, const struct map_request *requests,
               size_t count)
{
    CHECK(count <= MEMORY_CHANGES_MAX);
    struct memory_change changes[MEMORY_CHANGES_MAX];
    struct host_file *held[MEMORY_CHANGES_MAX];
    size_t ready = 0;
    int result = 0;
    SCOPED_LOCK(&mm->lock);
    while (ready < count) {
        OWNED(vma) vma = NULL;
        if ((result = prepare(mm, &requests[ready], &vma)) < 0 ||
            (result = place(mm, &requests[ready], &vma->range)) < 0 ||
            (result = vmas_split(mm, vma->range)) < 0)
            break;
        struct memory_change change = change_for(vma, false);
        held[ready] = change.file ? host_file_take(change.file) : NULL;
        changes[ready++] = change;
        vmas_replace(mm, change.range, MOVE(vma));
    }
    size_t done = 0;
    if (result == 0)
        result = context_change_memory(context, changes, count, &done);
    for (size_t index = 0; index < ready; index++) {
        if (held[index])
            host_file_put(held[index]);
    }
    return result;
}

int unmap_range(struct mm *mm, struct context *context, struct urange range)
{
    range = range_shared_by(range, guest_range(mm));
    if (range.start >= range.end || range_is_free(mm, range))
        return 0;
    patches_before_unmap(mm, context, range);
    TRY(vmas_split(mm, range));
    struct host_file *file = backing_on_host(vma_above(mm, range.start)->backing);
    int result =
        change_lazily(mm, context, (struct memory_change){MEMORY_UNMAP, range, .file = file});
    if (result == 0)
        vmas_replace(mm, range, NULL);
    else
        vmas_merge(mm, range);
    return result;
}

int mm_unmap(struct mm *mm, struct context *context, uaddr start, uint64_t length)
{
    struct urange range;
    if (!page_aligned(start.va) || length == 0 || !urange_make(start, length, &range))
        return -EINVAL;
    range.end = page_ceil(range.end);
    SCOPED_LOCK(&mm->lock);
    return unmap_range(mm, context, range);
}

/*
 * A host that refuses to map or move onto a range may have emptied it first. Advice that changes
 * nothing tells, as it fails with ENOMEM only over a gap.
 */
void forget_lost(struct mm *mm, struct context *context, struct urange range)
{
    while (range.start < range.end && !range_is_free(mm, range)) {
        const struct vma *vma = vma_above(mm, range.start);
        struct urange part = range_shared_by(vma->range, range);
        int advice = vma->traits.left_out_of_fork ? MADV_DONTFORK : MADV_DOFORK;
        if (change_one(context, (struct memory_change){MEMORY_ADVISE, part, .flags = advice}) ==
            -ENOMEM)
            unmap_range(mm, context, part);
        range.start = part.end;
    }
}

void populate(struct mm *mm, struct context *context, struct urange range)
{
    FOR_EACH_VMA (vma, mm, range) {
        int protection = vma->traits.protection;
        bool writes = protection & PROT_WRITE && !vma_is_shared(vma); /* shared pages stay clean */
        if (protection)
            change_one(context, (struct memory_change){
                                    MEMORY_ADVISE, range_shared_by(vma->range, range),
                                    .flags = writes ? MADV_POPULATE_WRITE : MADV_POPULATE_READ});
    }
}
