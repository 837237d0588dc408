#include "sentry/mm/mm_image.h"

#include "sentry/mm/visit.h"
#include "sentry/vfs/file_image.h"
#include "sentry/vfs/open.h"

enum { DUMPABLE_MAX = 1, VDSO_BYTES_MAX = 16 * PAGE_BYTES };

static int visit_executable(struct image *image, struct mm_layout *layout)
{
    if (!image->loading)
        return file_visit(image, &layout->executable);
    OWNED(file) file = NULL;
    TRY(file_visit(image, &file));
    if (file)
        TRY(path_check(image, &file->path, file_deny_write(file)));
    layout->executable = MOVE(file);
    return 0;
}

static int visit_layout(struct image *image, struct mm_layout *layout)
{
    struct urange *const ranges[] = {&layout->code, &layout->data, &layout->arguments,
                                     &layout->environment};
    for (size_t index = 0; index < ARRAY_LENGTH(ranges); index++)
        image_range(image, ranges[index]);
    uint64_t *const addresses[] = {&layout->stack_start, &layout->mapping_top, &layout->heap_start,
                                   &layout->heap_end};
    for (size_t index = 0; index < ARRAY_LENGTH(addresses); index++)
        *addresses[index] = image_unsigned(image, *addresses[index], USER_ADDRESS_END);
    image_require(image,
                  page_aligned(layout->mapping_top) && layout->heap_start <= layout->heap_end,
                  "layout of memory");
    size_t words = image_count(image, layout_auxiliary_vector(layout).length / sizeof(uint64_t),
                               ARRAY_LENGTH(layout->auxiliary_vector));
    for (size_t index = 0; index < words; index++)
        VISIT(image, layout->auxiliary_vector[index]);
    VISIT_WITHIN(image, layout->dumpable, 0, DUMPABLE_MAX);
    return visit_executable(image, layout);
}

static int replace_vdso(struct context *context, struct bytes code)
{
    OWNED(host_file) file = host_file_adopt(TRY(host_memory_file("vdso", code.length)));
    if (!file)
        return -ENOMEM;
    TRY((int)host_write(file->fd, code, 0, 0));
    return change_one(context, (struct memory_change){MEMORY_MAP, context->space->platform->vdso,
                                                      .protection = PROT_READ | PROT_EXEC,
                                                      .flags = MAP_PRIVATE, .file = file});
}

/*
 * A guest keeps pointers into the vDSO's code and tables, and may have been stopped there. So it
 * keeps the one that it had, whatever this build has, until it runs another program.
 */
static int visit_vdso(struct visit *visit)
{
    struct image *image = visit->image;
    struct urange place = visit->context->space->platform->vdso;
    size_t length = urange_length(place);
    AUTO_FREE uint8_t *present = NEW_ARRAY(uint8_t, length ?: 1);
    if (!present)
        return -ENOMEM;
    if (mm_read(visit->mm, uaddr_make(place.start), span_make(present, length)) != (int64_t)length)
        return -ESRCH;
    uaddr start = uaddr_make(place.start);
    struct bytes code = bytes_make(present, length);
    SCOPED_TEXT(storage);
    image_address(image, &start);
    image_bytes(image, &code, VDSO_BYTES_MAX, &storage);
    if (image->error || !length || !code.length)
        return image->error;
    TRY(image_require(image, start.va == place.start && code.length == length, "vDSO"));
    return bytes_equal(code, bytes_make(present, length)) ? 0 : replace_vdso(visit->context, code);
}

static int visit_mapping(struct image *image, struct vma *vma)
{
    struct traits *traits = &vma->traits;
    image_range(image, &vma->range);
    VISIT_WITHIN(image, traits->protection, 0, ACCESS_BITS);
    VISIT_WITHIN(image, traits->lock, UNLOCKED, LOCKED);
    bool *const flags[] = {&traits->grows_down,       &traits->unreserved,
                           &traits->left_out_of_fork, &traits->wiped_on_fork,
                           &traits->left_out_of_dump, &traits->was_writable};
    for (size_t index = 0; index < ARRAY_LENGTH(flags); index++)
        VISIT(image, *flags[index]);
    vma->offset = image_unsigned(image, vma->offset, INT64_MAX);
    return backing_visit(image, &vma->backing);
}

static int save_mappings(struct visit *visit)
{
    struct mm *mm = visit->mm;
    size_t count = 0;
    FOR_EACH_VMA (vma, mm, guest_range(mm))
        count += !vma->traits.is_trampoline;
    image_count(visit->image, count, SIZE_MAX);
    FOR_EACH_VMA (vma, mm, guest_range(mm)) {
        if (!vma->traits.is_trampoline)
            TRY(visit_mapping(visit->image, vma));
    }
    return 0;
}

static bool is_possible(const struct vma *vma, struct urange room)
{
    const struct backing *backing = vma->backing;
    return page_aligned(vma->range.start) && page_aligned(vma->range.end) &&
           page_aligned(vma->offset) && vma->range.start < vma->range.end &&
           urange_contains(room, vma->range) && (backing || !vma->offset) &&
           !(backing && vma->traits.grows_down) &&
           !(backing && (backing->shared || backing->host) && vma->traits.wiped_on_fork);
}

static int load_mappings(struct visit *visit)
{
    struct image *image = visit->image;
    struct urange room = guest_range(visit->mm);
    /* A call that splits a mapping can end a little above the limit. */
    for (size_t left = image_count(image, 0, MAPPINGS_MAX + 2); left > 0; left--) {
        OWNED(vma) vma = NEW(struct vma);
        if (!vma)
            return -ENOMEM;
        TRY(visit_mapping(image, vma));
        TRY(image_require(image, is_possible(vma, room), "mapping"));
        if (vma->backing && vma->traits.protection & ~vma->backing->allowed)
            return backing_check(image, vma->backing, -EACCES);
        vma->traits.was_writable |= (vma->traits.protection & PROT_WRITE) != 0;
        room.start = vma->range.end;
        struct memory_change change = change_to_map(vma, vma->range);
        vma_insert(visit->mm, MOVE(vma));
        TRY(visit_change(visit, change));
    }
    return visit_flush(visit);
}

/* The host is not told what is wiped on fork: see restored_fork. */
static int repeat_advice(struct visit *visit)
{
    struct mm *mm = visit->mm;
    FOR_EACH_VMA (vma, mm, guest_range(mm)) {
        if (vma->traits.left_out_of_fork)
            TRY(visit_change(
                visit, (struct memory_change){MEMORY_ADVISE, vma->range, .flags = MADV_DONTFORK}));
        if (vma->traits.lock == LOCKED)
            populate(mm, visit->context, vma->range);
    }
    return visit_flush(visit);
}

static int visit_contents(struct visit *visit)
{
    struct image *image = visit->image;
    struct mm *mm = visit->mm;
    VISIT(image, mm->user_memory.is_observed);
    VISIT(image, mm->barrier_registrations);
    VISIT_WITHIN(image, mm->future_lock, UNLOCKED, LOCKED);
    mm->usage.peak = image_unsigned(image, mm->usage.peak, USER_ADDRESS_END);
    TRY(visit_layout(image, &mm->layout));
    TRY(visit_vdso(visit));
    if (!image->loading) {
        TRY(save_mappings(visit));
        return pages_save(visit);
    }
    mm->patches_calls &= !mm->user_memory.is_observed;
    TRY(load_mappings(visit));
    TRY(pages_load(visit));
    return repeat_advice(visit);
}

/* The rest follows at once, from mm_visit, which has the thread that is needed for it. */
static int describe_mm(struct image *image, void **object)
{
    struct mm *mm = image->loading ? mm_allocate() : *object;
    if (!mm)
        return -ENOMEM;
    mm->visitor = NULL;
    *object = mm;
    return 0;
}

static void take_mm(void *object)
{
    mm_take(object);
}

static void put_mm(void *object)
{
    mm_put(object);
}

static const struct image_type mm_type = {"process's memory", describe_mm, take_mm, put_mm};

static int visit_once(struct image *image, const struct mm_setting *setting, struct mm *mm,
                      struct context *context)
{
    mm->visitor = context;
    struct visit visit = {image, setting, mm, context, .part = image_next_part(image)};
    int result = visit_contents(&visit);
    context_rest(context);
    return result;
}

static int load(struct image *image, const struct mm_setting *setting, struct mm *mm,
                struct context **context)
{
    if (mm->visitor)
        return context_new_thread(mm->visitor, context);
    TRY(mm_open(mm, setting->platform, setting->patch_calls, context));
    mm->was_restored = true;
    int result = visit_once(image, setting, mm, *context);
    if (result < 0)
        context_release(MOVE(*context));
    return result;
}

int mm_visit(struct image *image, const struct mm_setting *setting, struct mm **mm,
             struct context **context)
{
    void *object = image->loading ? NULL : *mm;
    image_object(image, &mm_type, &object);
    if (!image->loading) {
        int result = image->error || (*mm)->visitor ? 0 : visit_once(image, setting, *mm, *context);
        return image_check(image, result, "cannot save a process's memory");
    }
    OWNED(mm) loaded = object;
    *mm = NULL;
    *context = NULL;
    TRY(image_require(image, loaded, "address space"));
    int result = load(image, setting, loaded, context);
    if (result < 0)
        return image_check(image, result, "cannot restore a process's memory");
    *mm = MOVE(loaded);
    return 0;
}
