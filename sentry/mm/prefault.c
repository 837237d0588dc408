/*
 * Under a memory limit, a thread faults in its own buffer before the Sentry fills it. Were the
 * limit reached within the Sentry's copy, that copy would keep the killed process's memory alive,
 * and the host would look for another victim: on Linux 6.1, often the Sentry.
 */
#include "sentry/mm/internal.h"

/* A shorter write is rarely the one that reaches a limit. */
enum { LEAST_BYTES = 2 * PAGE_BYTES };

/* Gives whether all of `pages` were known. Those that adjoin a known range extend it. */
static bool remember(struct prefaulted *known, struct urange pages)
{
    for (size_t index = 0; index < ARRAY_LENGTH(known->ranges); index++) {
        if (urange_contains(known->ranges[index], pages))
            return true;
    }
    for (size_t index = 0; index < ARRAY_LENGTH(known->ranges); index++) {
        struct urange *range = &known->ranges[index];
        if (range->start <= pages.end && pages.start <= range->end) {
            *range = (struct urange){MIN(range->start, pages.start), MAX(range->end, pages.end)};
            return false;
        }
    }
    known->ranges[known->next++ % ARRAY_LENGTH(known->ranges)] = pages;
    return false;
}

void prefault(struct mm *mm, struct context *context, uaddr start, size_t length)
{
    if (length < LEAST_BYTES || !caller_has_memory_limit())
        return;
    const struct vma *vma = vma_at(mm, start.va);
    if (!vma || !(vma->traits.protection & PROT_WRITE))
        return;
    struct urange pages = {page_floor(start.va),
                           page_ceil(start.va + MIN(length, vma->range.end - start.va))};
    if (!remember(&mm->prefaulted, pages))
        change_one(context,
                   (struct memory_change){MEMORY_ADVISE, pages, .flags = MADV_POPULATE_WRITE});
}

void prefault_forget(struct mm *mm, struct urange range)
{
    for (size_t index = 0; index < ARRAY_LENGTH(mm->prefaulted.ranges); index++) {
        struct urange *known = &mm->prefaulted.ranges[index];
        if (known->start < range.end && range.start < known->end)
            *known = (struct urange){0};
    }
}
