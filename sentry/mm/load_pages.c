/* Putting the saved pages in place: by mapping their part, or else by copying. */
#include "sentry/core/image_pages.h"
#include "sentry/mm/visit.h"

enum {
    PIECE_BYTES = 64 * 1024,
    SHORT_RUN_BYTES = 2 * PAGE_BYTES,  /* copying these is quicker than mapping them */
    LONG_RUN_BYTES = 256 * PAGE_BYTES, /* the second half of the mappings is kept for these */
};

struct loader {
    struct visit *visit;
    struct host_file *part;
    uint64_t part_bytes, offset;
    size_t mapped_runs, mapped_runs_max;
    uint8_t piece[PIECE_BYTES];
};

int visit_flush(struct visit *visit)
{
    size_t count = visit->change_count;
    size_t done = 0;
    visit->change_count = 0;
    int result = count ? context_change_memory(visit->context, visit->changes, count, &done) : 0;
    if (result == 0)
        return 0;
    const struct vma *vma = vma_at(visit->mm, visit->changes[done].range.start);
    return backing_check(visit->image, vma->backing, result);
}

int visit_change(struct visit *visit, struct memory_change change)
{
    visit->changes[visit->change_count++] = change;
    return visit->change_count == MEMORY_CHANGES_MAX ? visit_flush(visit) : 0;
}

/* Memory that a filesystem without execution backs could never be made code. */
static bool may_map_as_code(struct loader *loader)
{
    struct mm *mm = loader->visit->mm;
    uint64_t start = mm_find_room(mm, PAGE_BYTES, PAGE_BYTES);
    struct urange page = {start, start + PAGE_BYTES};
    const struct memory_change changes[] = {{MEMORY_MAP, page, .protection = PROT_READ | PROT_EXEC,
                                             .flags = MAP_PRIVATE, .file = loader->part},
                                            {MEMORY_UNMAP, page, .file = NULL}};
    size_t done = 0;
    return start && context_change_memory(loader->visit->context, changes, ARRAY_LENGTH(changes),
                                          &done) == 0;
}

static int open_part(struct loader *loader)
{
    struct visit *visit = loader->visit;
    struct image_store *store = visit->image->store;
    TRY(image_check(visit->image,
                    store->open(store, visit->part, &loader->part, &loader->part_bytes),
                    "cannot open part %u of the image", visit->part));
    /* Each run can make two more of the host's mappings. */
    size_t spare = MAPPINGS_MAX - MIN(visit->mm->vmas.length, (size_t)MAPPINGS_MAX);
    if (may_map_as_code(loader))
        loader->mapped_runs_max = MIN(spare / 4, (size_t)RESTORED_RANGES_MAX / 2);
    return 0;
}

static int store_pages(struct loader *loader, const struct vma *vma, uint64_t address,
                       struct bytes pages)
{
    if (!vma_is_shared(vma))
        return mm_write(loader->visit->mm, uaddr_make(address), pages) == (int64_t)pages.length
                   ? 0
                   : -ENOMEM;
    int64_t offset = (int64_t)(vma->offset + (address - vma->range.start));
    return host_write(vma->backing->memory->fd, pages, offset, 0) == (int64_t)pages.length
               ? 0
               : -ENOMEM;
}

/* Holes stay untouched. */
static int copy_pages(struct loader *loader, const struct vma *vma, struct urange run)
{
    bool starts_as_zeros = !vma->backing || !vma->backing->host;
    for (uint64_t done = 0; done < urange_length(run); done += PIECE_BYTES) {
        struct span piece = span_up_to(SPAN_OF(loader->piece), urange_length(run) - done);
        int64_t offset = (int64_t)(loader->offset + done);
        if (TRY(host_read(loader->part->fd, piece, offset, 0)) != (int64_t)piece.length)
            return -EIO;
        for (size_t start = 0; start < piece.length;) {
            struct bytes rest = span_bytes(span_after(piece, start));
            size_t length = starts_as_zeros ? pages_leading(rest, false) : rest.length;
            TRY(store_pages(loader, vma, run.start + done + start, bytes_up_to(rest, length)));
            start += length + pages_leading(bytes_after(rest, length), true);
        }
    }
    return 0;
}

static int copy_run(struct loader *loader, const struct vma *vma, struct urange run)
{
    if (vma_is_shared(vma) || vma->traits.protection & PROT_WRITE)
        return copy_pages(loader, vma, run);
    TRY(vma_unprotect(loader->visit->context, vma, run));
    TRY(copy_pages(loader, vma, run));
    return visit_change(loader->visit, (struct memory_change){
                                           MEMORY_PROTECT, run,
                                           .protection = host_protection(vma->traits.protection)});
}

static bool is_worth_mapping(const struct loader *loader, const struct vma *vma, uint64_t length)
{
    size_t most = loader->mapped_runs_max / (length < LONG_RUN_BYTES ? 2 : 1);
    return !vma_is_shared(vma) && loader->mapped_runs < most &&
           (length > SHORT_RUN_BYTES || !(vma->traits.protection & PROT_WRITE));
}

static int map_run(struct loader *loader, const struct vma *vma, struct urange run)
{
    TRY(restored_add(loader->visit->mm, run));
    loader->mapped_runs++;
    struct memory_change change = change_to_map(vma, run);
    change.file = loader->part;
    change.offset = loader->offset;
    return visit_change(loader->visit, change);
}

static bool can_hold(const struct vma *vma, struct urange run)
{
    if (!vma || run.end > vma->range.end)
        return false;
    if (!vma_is_shared(vma))
        return vma->traits.was_writable;
    return vma->backing->memory && vma->offset + (run.end - vma->range.start) <= vma->backing->size;
}

static int load_runs(struct loader *loader)
{
    struct image *image = loader->visit->image;
    const uint64_t most = USER_ADDRESS_END / PAGE_BYTES;
    struct urange run = {0};
    for (uint64_t length = 0; (length = image_unsigned(image, 0, most) * PAGE_BYTES);) {
        run.start = run.end + image_unsigned(image, 0, most) * PAGE_BYTES;
        run.end = run.start + length;
        const struct vma *vma = vma_at(loader->visit->mm, run.start);
        TRY(image_require(image, can_hold(vma, run), "run of pages"));
        if (!loader->part)
            TRY(open_part(loader));
        TRY(image_require(image, length <= loader->part_bytes - loader->offset, "length of pages"));
        TRY((is_worth_mapping(loader, vma, length) ? map_run : copy_run)(loader, vma, run));
        loader->offset += length;
    }
    TRY(image->error);
    return visit_flush(loader->visit);
}

int pages_load(struct visit *visit)
{
    AUTO_FREE struct loader *loader = NEW_ARRAY(struct loader, 1);
    if (!loader)
        return -ENOMEM;
    loader->visit = visit;
    int result = load_runs(loader);
    if (loader->part)
        host_file_put(loader->part);
    return result;
}
