#include "sentry/mm/own_pages.h"

#include "sentry/mm/internal.h"

static bool makes_sense(const struct own_pages *own, struct urange within)
{
    uint64_t reached = within.start;
    for (size_t index = 0; index < own->count; index++) {
        struct urange run = own->runs[index];
        if (run.start < reached || run.end <= run.start || !page_aligned(run.start | run.end))
            return false;
        reached = run.end;
    }
    uint64_t end = own->covered.end;
    return page_aligned(end) && end > within.start && end >= reached && end <= within.end;
}

static void ask_host(struct page_search *search, struct urange within)
{
    int stub = space_host_id(search->mm->space);
    search->is_guessing = !search->find ||
                          search->find(search->gofer, stub, within, &search->own) < 0 ||
                          !makes_sense(&search->own, within);
    if (search->is_guessing) {
        search->own = (struct own_pages){within, 1, {within}};
        search->guessed_bytes += urange_length(within);
    }
    search->own.covered.start = within.start;
}

static struct urange next_own_run(struct page_search *search, struct urange rest)
{
    const struct own_pages *own = &search->own;
    if (rest.start < own->covered.start || rest.start >= own->covered.end)
        ask_host(search, rest);
    uint64_t reached = MIN(own->covered.end, rest.end);
    for (size_t index = 0; index < own->count && own->runs[index].start < reached; index++) {
        if (own->runs[index].end > rest.start)
            return range_shared_by(own->runs[index], rest);
    }
    return (struct urange){reached, reached};
}

struct urange page_search_next(struct page_search *search, struct urange rest)
{
    const struct vma *vma = vma_at(search->mm, rest.start);
    if (!vma || !vma->traits.was_writable)
        return (struct urange){rest.end, rest.end};
    /* The host does not count what has only been read from an image as the process's own. */
    struct urange loaded = restored_first_in(search->mm, rest);
    return loaded.start == rest.start
               ? loaded
               : next_own_run(search, (struct urange){rest.start, loaded.start});
}
