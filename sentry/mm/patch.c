/*
 * Patching the syscall sites that trap often, so that they jump to the stub. It is only a shortcut:
 * the host's filter stays the boundary. Only code that is mapped from a file and has never been
 * writable is touched, so a compiler's output in memory never is.
 */
#include <sys/syscall.h>

#include "sentry/mm/internal.h"
#include "sentry/mm/site.h"

#define TRAMPOLINE_DISTANCE_MAX (UINT64_C(1) << 30)

/* Opening a whole mapping keeps it in one piece on the host, which makes forks cheaper. */
#define WHOLE_MAPPING_MAX (UINT64_C(4) << 20)

enum {
    TRAPS_BEFORE_PATCH = 24, /* by then the traps have cost as much as a patch does */
    COUNTER_BITS = 6,
    PATCHES_MAX = 128,
    TRAMPOLINE_PAGES_MAX = 8,
};

struct patch {
    struct site site;
    uint64_t trampoline;
    uint64_t original_word, patched_word;
    bool in_place; /* it is kept after being undone, as a thread may be in the trampoline */
};

struct patches {
    struct {
        uint32_t site;
        uint32_t traps;
    } counters[1 << COUNTER_BITS];
    uint64_t next_trampolines[TRAMPOLINE_PAGES_MAX]; /* a page has room for every patch */
    size_t page_count;
    size_t count;
    struct patch list[PATCHES_MAX];
};

_Static_assert(PATCHES_MAX *TRAMPOLINE_BYTES <= PAGE_BYTES, "a page has room for every patch");

int patches_copy(const struct mm *from, struct mm *to)
{
    if (!from->patches || !from->patches->count)
        return 0;
    to->patches = NEW(struct patches);
    if (!to->patches)
        return -ENOMEM;
    *to->patches = *from->patches;
    span_zero(SPAN_OF(to->patches->counters));
    return 0;
}

static bool is_within(uint64_t address, struct urange range)
{
    return range.start <= address && address < range.end;
}

void patches_hide(const struct mm *mm, struct cpu_registers *registers)
{
    for (size_t index = 0; mm->patches && index < mm->patches->count; index++) {
        const struct patch *patch = &mm->patches->list[index];
        if (registers->rip - patch->trampoline < TRAMPOLINE_BYTES ||
            (patch->in_place && registers->rip == patch->site.jump))
            registers->rip = patch->site.start;
    }
}

static struct urange pages_to_open(const struct vma *vma, const struct site *site)
{
    if (urange_length(vma->range) <= WHOLE_MAPPING_MAX)
        return vma->range;
    return range_shared_by(
        vma->range, (struct urange){page_floor(site->start), page_ceil(site->jump + JUMP_BYTES)});
}

/* Other threads may be running this code, so the instruction changes in one store. */
static bool swap_word(struct context *context, const struct site *site, uint64_t from, uint64_t to)
{
    uint64_t found = from;
    int result =
        context_compare_exchange(context, uaddr_make(site_word(site)), sizeof(found), &found, to);
    return result == 0 && found == from;
}

static void undo(struct mm *mm, struct context *context, struct patch *patch)
{
    const struct vma *vma = vma_at(mm, patch->site.start);
    if (!vma || vma_unprotect(context, vma, pages_to_open(vma, &patch->site)) < 0)
        return;
    swap_word(context, &patch->site, patch->patched_word, patch->original_word);
    vma_reprotect(context, vma, pages_to_open(vma, &patch->site));
    patch->in_place = false;
}

static bool touches(const struct patch *patch, struct urange range)
{
    return urange_overlaps((struct urange){patch->site.start, patch->site.jump + JUMP_BYTES},
                           range);
}

static bool needs(const struct patch *patch, struct urange range)
{
    return touches(patch, range) || is_within(patch->trampoline, range);
}

bool patches_have_touched(const struct mm *mm, struct urange range)
{
    for (size_t index = 0; mm->patches && index < mm->patches->count; index++) {
        if (touches(&mm->patches->list[index], range))
            return true;
    }
    return false;
}

void patches_undo(struct mm *mm, struct context *context, struct urange range)
{
    /* Newest first, since two sites can share a word. */
    for (size_t left = mm->patches ? mm->patches->count : 0; left > 0; left--) {
        struct patch *patch = &mm->patches->list[left - 1];
        if (patch->in_place && needs(patch, range))
            undo(mm, context, patch);
    }
}

void patches_before_unmap(struct mm *mm, struct context *context, struct urange range)
{
    struct patches *patches = mm->patches;
    if (!patches)
        return;
    for (size_t index = patches->count; index-- > 0;) {
        struct patch *patch = &patches->list[index];
        if (is_within(patch->site.start, range))
            patch->in_place = false;
        if (patch->in_place && needs(patch, range))
            undo(mm, context, patch);
        if (is_within(patch->trampoline, range))
            patch->trampoline = USER_ADDRESS_END;
    }
    for (size_t index = patches->page_count; index-- > 0;) {
        if (is_within(patches->next_trampolines[index], range))
            patches->next_trampolines[index] = patches->next_trampolines[--patches->page_count];
    }
}

/* Gives the cursor of a page of trampolines that the site can reach, or NULL. */
static uint64_t *trampoline_page(struct mm *mm, struct context *context, uint64_t site)
{
    struct patches *patches = mm->patches;
    struct urange reach = {site - MIN(site, TRAMPOLINE_DISTANCE_MAX),
                           site + TRAMPOLINE_DISTANCE_MAX};
    for (size_t index = 0; index < patches->page_count; index++) {
        if (is_within(patches->next_trampolines[index], reach))
            return &patches->next_trampolines[index];
    }
    /* Below the code, where it is not in the way of a heap. */
    uint64_t page =
        highest_room(mm, (struct urange){page_ceil(reach.start), page_floor(site)}, PAGE_BYTES);
    struct vma like = {.traits = {.protection = PROT_READ | PROT_EXEC, .is_trampoline = true}};
    if (!page || patches->page_count == TRAMPOLINE_PAGES_MAX ||
        map_like(mm, context, &like, (struct urange){page, page + PAGE_BYTES}) < 0)
        return NULL;
    patches->next_trampolines[patches->page_count] = page;
    return &patches->next_trampolines[patches->page_count++];
}

static uint64_t word_in(struct bytes code, uint64_t address, const struct site *site)
{
    uint64_t word = 0;
    span_copy(SPAN_OF(word), bytes_after(code, site_word(site) - address));
    return word;
}

static bool store(struct mm *mm, uint64_t address, struct bytes code)
{
    return mm_write(mm, uaddr_make(address), code) == (int64_t)code.length;
}

/* `code` is a copy of the memory at `address`. Both pages are open for writing. */
static void write_patch(struct mm *mm, struct context *context, struct patch *patch,
                        struct span code, uint64_t address)
{
    const struct site *site = &patch->site;
    uint8_t trampoline[TRAMPOLINE_BYTES] = {0};
    site_write_trampoline(site, patch->trampoline, mm->space->platform->call_entry,
                          SPAN_OF(trampoline));
    uint8_t replaced[JUMP_BYTES] = {0};
    struct span instruction =
        span_slice(code, site->start - address,
                   site->jump == site->start ? JUMP_BYTES : SYSCALL_INSTRUCTION_BYTES);
    span_copy(SPAN_OF(replaced), span_bytes(instruction));
    site_rewrite(site, patch->trampoline, code, address);
    patch->patched_word = word_in(span_bytes(code), address, site);
    span_copy(instruction, BYTES_OF(replaced));
    patch->original_word = word_in(span_bytes(code), address, site);
    patch->in_place =
        store(mm, patch->trampoline, BYTES_OF(trampoline)) &&
        (site->jump == site->start ||
         store(mm, site->jump, bytes_slice(span_bytes(code), site->jump - address, JUMP_BYTES)));
    if (patch->in_place)
        swap_word(context, site, patch->original_word, patch->patched_word);
}

static void set_protection(struct context *context, struct urange first, struct urange second,
                           int protection)
{
    struct memory_change changes[] = {{MEMORY_PROTECT, first, .protection = protection},
                                      {MEMORY_PROTECT, second, .protection = protection}};
    size_t done = 0;
    context_change_memory(context, changes, ARRAY_LENGTH(changes), &done);
}

static bool is_plain_code(const struct vma *vma)
{
    return vma && vma->traits.protection == (PROT_READ | PROT_EXEC) && !vma->traits.was_writable &&
           (vma->traits.is_trampoline ||
            (vma->backing && vma->backing->host && !vma_is_shared(vma)));
}

static void patch_site(struct mm *mm, struct context *context)
{
    SCOPED_LOCK(&mm->lock);
    struct patches *patches = mm->patches;
    uint64_t resume = context->registers.rip;
    const struct vma *vma = vma_at(mm, resume);
    if (!mm->patches_calls || patches->count == PATCHES_MAX || !is_plain_code(vma))
        return;
    uint8_t storage[3 * SITE_REACH];
    struct urange near =
        range_shared_by(vma->range, (struct urange){resume - SITE_REACH, resume + 2 * SITE_REACH});
    struct span code = span_up_to(SPAN_OF(storage), urange_length(near));
    struct site site;
    if (mm_read(mm, uaddr_make(near.start), code) != (int64_t)code.length ||
        !site_recognize(span_bytes(code), near.start, resume, context->registers.orig_rax, &site))
        return;
    struct urange text = pages_to_open(vma, &site);
    uint64_t *cursor = trampoline_page(mm, context, site.start);
    if (!cursor || !is_plain_code(vma_at(mm, *cursor)))
        return;
    struct urange page = {page_floor(*cursor), page_floor(*cursor) + PAGE_BYTES};
    struct patch *patch = &patches->list[patches->count++];
    *patch = (struct patch){.site = site, .trampoline = *cursor};
    *cursor += TRAMPOLINE_BYTES;
    set_protection(context, text, page, ACCESS_BITS);
    write_patch(mm, context, patch, code, near.start);
    set_protection(context, text, page, PROT_READ | PROT_EXEC);
}

void patches_note_trap(struct mm *mm, struct context *context)
{
    const struct cpu_registers *registers = &context->registers;
    if (registers->gs_base) { /* a patched site finds its mailbox by GS */
        mm_stop_patching(mm, context);
        return;
    }
    if (!mm->patches)
        mm->patches = NEW(struct patches);
    /* Unwinders recognise a signal frame by the bytes of the call that returns from it. */
    if (!mm->patches || registers->orig_rax == SYS_rt_sigreturn)
        return;
    uint32_t site = (uint32_t)registers->rip;
    __auto_type counter =
        &mm->patches->counters[site * UINT32_C(0x9e3779b1) >> (32 - COUNTER_BITS)];
    /* Two busy sites that share a counter both count towards it, and each gets its turn. */
    if (counter->site == site && counter->traps > TRAPS_BEFORE_PATCH)
        return;
    if (counter->traps > TRAPS_BEFORE_PATCH)
        counter->traps = 0;
    counter->site = site;
    if (++counter->traps > TRAPS_BEFORE_PATCH)
        patch_site(mm, context);
}
