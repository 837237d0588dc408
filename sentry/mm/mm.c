/* The life of an address space, and what others may know of it. */
#include <signal.h>

#include "sentry/mm/internal.h"
#include "sentry/vfs/file.h"
#include "sentry/vfs/open.h"
#include "sentry/vfs/twin.h"

struct mm *mm_allocate(void)
{
    struct mm *mm = NEW(struct mm);
    if (!mm)
        return NULL;
    mm->references = REFCOUNT_ONE;
    mm->user_memory = guest_user_memory;
    vmas_init(mm);
    return mm;
}

int mm_open(struct mm *mm, struct platform *platform, bool patch_calls, struct context **first)
{
    TRY(platform_new_space(platform, first));
    mm->space = (*first)->space;
    mm->patches_calls = patch_calls && !uaddr_is_null(platform->call_entry);
    mm->layout.mapping_top = platform->guest_range.end;
    return 0;
}

int mm_create(struct platform *platform, bool patch_calls, struct mm **created,
              struct context **first)
{
    OWNED(mm) mm = mm_allocate();
    if (!mm)
        return -ENOMEM;
    TRY(mm_open(mm, platform, patch_calls, first));
    *created = MOVE(mm);
    return 0;
}

static int copy_mappings(const struct mm *from, struct mm *to)
{
    TREE_FOR_EACH (struct vma, original, &from->vmas, link) {
        if (original->traits.left_out_of_fork)
            continue;
        struct vma *vma = vma_copy(original);
        if (!vma)
            return -ENOMEM;
        vma->traits.lock = UNLOCKED;
        vma_insert(to, vma);
        if (from->restored.root)
            TRY(restored_copy(from, vma->range, vma->range.start, &to->restored));
    }
    return 0;
}

int mm_fork(struct mm *mm, struct context *context, struct mm **forked, struct context **first)
{
    OWNED(mm) copy = mm_allocate();
    if (!copy)
        return -ENOMEM;
    SCOPED_LOCK(&mm->lock);
    TRY(copy_mappings(mm, copy));
    TRY(patches_copy(mm, copy));
    TRY(context_fork(context, first));
    prefault_forget(mm, guest_range(mm));
    copy->space = (*first)->space;
    copy->was_restored = mm->was_restored;
    if (copy->was_restored && restored_fork(copy, *first) < 0) {
        context_release(MOVE(*first));
        return -ENOMEM;
    }
    copy->patches_calls = mm->patches_calls;
    copy->user_memory.is_observed = mm->user_memory.is_observed;
    copy->barrier_registrations = mm->barrier_registrations;
    copy->layout = mm->layout;
    if (copy->layout.executable)
        CHECK(file_deny_write(file_take(copy->layout.executable)) == 0);
    *forked = MOVE(copy);
    return 0;
}

struct mm *mm_take(struct mm *mm)
{
    refcount_take(&mm->references);
    return mm;
}

void mm_put(struct mm *mm)
{
    if (!refcount_drop(&mm->references))
        return;
    if (mm->space)
        space_release(mm->space);
    if (mm->layout.executable) {
        file_allow_write(mm->layout.executable);
        file_put(mm->layout.executable);
    }
    vmas_replace(mm, (struct urange){0, USER_ADDRESS_END}, NULL);
    heap_free(mm->patches);
    heap_free(mm);
}

struct space *mm_space(struct mm *mm)
{
    return mm->space;
}

struct mm_layout *mm_layout(struct mm *mm)
{
    return &mm->layout;
}

struct bytes layout_auxiliary_vector(const struct mm_layout *layout)
{
    size_t words = 2;
    while (words < ARRAY_LENGTH(layout->auxiliary_vector) && layout->auxiliary_vector[words - 2])
        words += 2;
    return bytes_up_to(BYTES_OF(layout->auxiliary_vector), words * sizeof(uint64_t));
}

struct user_memory *mm_user_memory(struct mm *mm)
{
    return &mm->user_memory;
}

struct mm_usage mm_usage(struct mm *mm)
{
    return mm->usage;
}

uint32_t *mm_barrier_registrations(struct mm *mm)
{
    return &mm->barrier_registrations;
}

int mm_memory_key(struct mm *mm, uaddr address, bool shared, struct memory_key *key)
{
    *key = (struct memory_key){(uintptr_t)mm, address.va};
    if (!shared)
        return address.va < USER_ADDRESS_END ? 0 : -EFAULT;
    const struct vma *vma = vma_at(mm, address.va);
    if (!vma || !vma->traits.protection)
        return -EFAULT;
    if (vma_is_shared(vma)) {
        const struct backing *backing = vma->backing;
        key->object =
            backing->host ? (uintptr_t)inode_original(backing->file->inode) : (uintptr_t)backing;
        key->offset = vma->offset + (address.va - vma->range.start);
    }
    return 0;
}

static const char *name_of(const struct mm *mm, const struct vma *vma)
{
    const struct mm_layout *layout = &mm->layout;
    if (vma->backing)
        return vma->backing->file ? NULL : "/dev/zero (deleted)";
    if (vma->traits.is_trampoline)
        return "[anon:syscall trampolines]";
    if (urange_overlaps(vma->range, (struct urange){layout->heap_start, layout->heap_end}))
        return "[heap]";
    bool is_stack = vma->range.start <= layout->stack_start && layout->stack_start < vma->range.end;
    return is_stack ? "[stack]" : NULL;
}

static bool next_platform_mapping(const struct platform *platform, uint64_t address,
                                  struct mapping_view *view)
{
    if (address < platform->vdso.end)
        *view = (struct mapping_view){platform->vdso, PROT_READ | PROT_EXEC, .dumped = true,
                                      .name = "[vdso]"};
    else
        *view = (struct mapping_view){platform->vdso_data, PROT_READ, .name = "[vvar]"};
    return address < view->range.end;
}

bool mm_next_mapping(struct mm *mm, uint64_t address, struct mapping_view *view)
{
    const struct vma *vma = vma_above(mm, address);
    if (!vma)
        return next_platform_mapping(mm->space->platform, address, view);
    *view = (struct mapping_view){
        .range = vma->range,
        .protection = vma->traits.protection,
        .shared = vma_is_shared(vma),
        .locked = vma->traits.lock != UNLOCKED,
        .dumped = !vma->traits.left_out_of_dump,
        .file = vma->backing ? vma->backing->file : NULL,
        .offset = vma->offset,
        .name = name_of(mm, vma),
    };
    return true;
}

/* A program that sets the trap flag itself must see its own instructions, and no others. */
static void note_step(struct mm *mm, struct context *context, struct stop *stop, bool was_in_patch)
{
    if (mm->patches_calls)
        mm_stop_patching(mm, context);
    if (was_in_patch)
        stop->reason = STOP_INTERRUPT;
}

void mm_note_stop(struct mm *mm, struct context *context, struct stop *stop)
{
    if (stop->reason == STOP_SYSCALL) {
        if (stop->trapped && mm->patches_calls)
            patches_note_trap(mm, context);
        return;
    }
    uint64_t place = context->registers.rip;
    patches_hide(mm, &context->registers);
    if (stop->reason == STOP_FAULT && stop->fault.signal == SIGTRAP &&
        stop->fault.code == TRAP_TRACE)
        note_step(mm, context, stop, context->registers.rip != place);
    if (stop->reason == STOP_FAULT && stop->fault.signal == SIGSEGV &&
        stop->fault.code == SEGV_MAPERR && grow_stack(mm, context, stop->fault.address.va))
        stop->reason = STOP_INTERRUPT;
}

void mm_stop_patching(struct mm *mm, struct context *context)
{
    if (mm->user_memory.is_observed)
        return;
    SCOPED_LOCK(&mm->lock);
    mm->patches_calls = false;
    patches_undo(mm, context, guest_range(mm));
    mm->user_memory.is_observed = true;
}
