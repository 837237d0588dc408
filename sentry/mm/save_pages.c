/* Saving the pages that mapping their memory afresh would not give back. */
#include "sentry/core/image_pages.h"
#include "sentry/mm/visit.h"

enum {
    PIECE_BYTES = 480 * 1024,
    /* So many zero pages stay within a run, as a hole in the part, to save a mapping. */
    HOLE_BYTES_MAX = 16 * PAGE_BYTES,
};

struct saver {
    struct visit *visit;
    const struct vma *vma;
    bool is_opened; /* the mapping has been made readable */
    struct page_search search;

    struct urange run;
    uint64_t previous_end; /* of the run before */
    uint64_t part_bytes, hole_bytes;

    uint8_t piece[PIECE_BYTES];
    uint8_t original[PAGE_BYTES];
};

static void end_run(struct saver *saver)
{
    struct image *image = saver->visit->image;
    if (saver->run.start == saver->run.end)
        return;
    image_unsigned(image, urange_length(saver->run) / PAGE_BYTES, UINT64_MAX);
    image_unsigned(image, (saver->run.start - saver->previous_end) / PAGE_BYTES, UINT64_MAX);
    saver->previous_end = saver->run.end;
    saver->run = (struct urange){0};
}

/* At most half of a part is holes, which not every copy of it would keep. */
static bool may_skip(const struct saver *saver, uint64_t gap)
{
    const struct backing *backing = saver->vma->backing;
    return gap <= HOLE_BYTES_MAX && !(backing && backing->host) &&
           2 * saver->hole_bytes + gap <= saver->part_bytes;
}

static int add_pages(struct saver *saver, uint64_t address, struct bytes pages)
{
    struct image *image = saver->visit->image;
    if (!pages.length)
        return 0;
    uint64_t gap = address - saver->run.end;
    if (saver->run.end && (!gap || may_skip(saver, gap))) {
        saver->hole_bytes += gap;
        saver->part_bytes += gap;
    } else {
        end_run(saver);
        saver->run.start = address;
    }
    saver->run.end = address + pages.length;
    int result = image->store->write(image->store, saver->visit->part, saver->part_bytes, pages);
    saver->part_bytes += pages.length;
    return image_check(image, result, "cannot write a process's memory");
}

/* A written page that equals its file's is still a copy, which later writes to the file miss. */
static bool is_changed(struct saver *saver, uint64_t address, struct bytes page)
{
    const struct vma *vma = saver->vma;
    if (!vma->backing || !vma->backing->host)
        return pages_leading(page, false) > 0;
    return !saver->search.is_guessing ||
           vma_read_afresh(vma, address, SPAN_OF(saver->original)) <= 0 ||
           !bytes_equal(page, BYTES_OF(saver->original));
}

static int save_changed(struct saver *saver, uint64_t address, struct bytes pages)
{
    size_t start = 0;
    for (size_t end = 0; end < pages.length; end += PAGE_BYTES) {
        if (is_changed(saver, address + end, bytes_slice(pages, end, PAGE_BYTES)))
            continue;
        TRY(add_pages(saver, address + start, bytes_slice(pages, start, end - start)));
        start = end + PAGE_BYTES;
    }
    return add_pages(saver, address + start, bytes_after(pages, start));
}

static int protect_mapping(struct saver *saver, int protection)
{
    return change_one(saver->visit->context,
                      (struct memory_change){MEMORY_PROTECT, saver->vma->range,
                                             .protection = host_protection(protection)});
}

/* Pages beyond the end of their file cannot be read, and hold nothing. */
static int save_range(struct saver *saver, struct urange rest)
{
    const struct vma *vma = saver->vma;
    if (!saver->is_opened && !(host_protection(vma->traits.protection) & PROT_READ)) {
        TRY(protect_mapping(saver, vma->traits.protection | PROT_READ));
        saver->is_opened = true;
    }
    while (rest.start < rest.end) {
        struct span piece = span_up_to(SPAN_OF(saver->piece), urange_length(rest));
        int64_t length = mm_read(saver->visit->mm, uaddr_make(rest.start), piece);
        if (length < (int64_t)PAGE_BYTES) {
            bool is_past_end = vma->backing && vma->backing->host &&
                               vma_read_afresh(vma, rest.start, SPAN_OF(saver->original)) == 0;
            return is_past_end ? 0 : -EFAULT;
        }
        struct bytes pages = bytes_make(piece.data, page_floor((uint64_t)length));
        TRY(save_changed(saver, rest.start, pages));
        rest.start += pages.length;
    }
    return 0;
}

static int save_private(struct saver *saver)
{
    for (struct urange rest = saver->vma->range; rest.start < rest.end;) {
        struct urange run = page_search_next(&saver->search, rest);
        if (saver->search.guessed_bytes > GUESSED_BYTES_MAX)
            return image_fail(saver->visit->image, -EFBIG,
                              "a process has mapped over 64 GiB, and the host's pagemap, which "
                              "would show what it uses, cannot be read");
        if (run.start < run.end)
            TRY(save_range(saver, run));
        rest.start = run.end;
    }
    return 0;
}

/* Any process may have written these pages, so all are read, but mostly only once. */
static int save_shared(struct saver *saver)
{
    const struct vma *vma = saver->vma;
    struct backing *backing = vma->backing;
    struct urange offsets = {vma->offset,
                             MIN(vma->offset + urange_length(vma->range), backing->size)};
    if (offsets.start >= offsets.end || urange_contains(backing->saved, offsets))
        return 0;
    backing->saved = offsets;
    return save_range(saver,
                      (struct urange){vma->range.start, vma->range.start + urange_length(offsets)});
}

/* Patches are only in code that was never writable, so none is saved. */
static int save_mapping(struct saver *saver, const struct vma *vma)
{
    saver->vma = vma;
    saver->is_opened = false;
    int result = 0;
    if (vma_is_shared(vma))
        result = vma->backing->host || vma->backing->memory ? 0 : save_shared(saver);
    else if (vma->traits.was_writable && !vma->traits.is_trampoline)
        result = save_private(saver);
    end_run(saver);
    if (saver->is_opened)
        TRY(protect_mapping(saver, vma->traits.protection));
    return result;
}

int pages_save(struct visit *visit)
{
    AUTO_FREE struct saver *saver = NEW_ARRAY(struct saver, 1);
    if (!saver)
        return -ENOMEM;
    saver->visit = visit;
    saver->search = (struct page_search){
        .mm = visit->mm, .find = visit->setting->find_own_pages, .gofer = visit->setting->gofer};
    FOR_EACH_VMA (vma, visit->mm, guest_range(visit->mm))
        TRY(save_mapping(saver, vma));
    image_unsigned(visit->image, 0, 0);
    return visit->image->error;
}
