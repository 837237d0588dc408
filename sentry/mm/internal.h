/*
 * The table of mappings. A change holds the address space's mutex and goes in three steps: split
 * and allocate, have the host make the change, and record it, which cannot fail. Lookups take no
 * mutex, as the table is whole at every release point.
 */
#pragma once

#include <sys/mman.h>

#include "platform/base/tree.h"
#include "sentry/core/wait.h"
#include "sentry/mm/mm.h"

enum { ACCESS_BITS = PROT_READ | PROT_WRITE | PROT_EXEC };
enum { RESTORED_RANGES_MAX = 8192 };

/* What one mmap mapped, shared by the pieces that it is split and forked into. */
struct backing {
    struct refcount references;
    struct file *file;      /* NULL for shared anonymous memory */
    struct host_file *host; /* NULL if the memory is anonymous */
    bool shared;
    bool writes_file;
    int allowed; /* the protection that mprotect may give */

    /* Of shared anonymous memory. */
    uint64_t size;
    struct host_file *memory; /* holds it if it is large or was restored; else NULL */
    struct urange saved;      /* the offsets that the checkpoint under way has last read */
};

/* Neighbours merge only if these are equal. */
struct traits {
    uint8_t protection;
    uint8_t lock; /* enum memory_lock */
    bool grows_down;
    bool unreserved;
    bool left_out_of_fork;
    bool wiped_on_fork;
    bool left_out_of_dump;
    bool was_writable;
    bool is_trampoline;
};

struct vma {
    struct tree_link link;
    struct urange range;
    struct traits traits;
    struct backing *backing; /* NULL for private anonymous memory */
    uint64_t offset;
    struct urange subtree_span;
    uint64_t subtree_largest_gap;
};

/* Buffers that were faulted in lately. It is only a hint. */
struct prefaulted {
    struct urange ranges[8];
    size_t next;
};

struct mm {
    struct refcount references;
    struct space *space;
    struct user_memory user_memory;
    struct mutex lock;
    struct tree vmas;
    struct mm_layout layout;
    struct mm_usage usage;
    uint64_t locked_stack_bytes; /* part of usage.locked */
    enum memory_lock future_lock;
    uint32_t barrier_registrations;
    bool patches_calls;
    struct patches *patches;
    struct prefaulted prefaulted;

    bool was_restored;       /* it, or one that it was forked from */
    struct tree restored;    /* see restored.c */
    struct context *visitor; /* borrowed, while an image is visited */
};

static inline bool vma_is_shared(const struct vma *vma)
{
    return vma->backing && vma->backing->shared;
}

static inline struct urange guest_range(const struct mm *mm)
{
    return mm->space->platform->guest_range;
}

/* mm.c: mm_create in two steps. The first gives NULL without memory, and the second may block. */
struct mm *mm_allocate(void);
int mm_open(struct mm *mm, struct platform *platform, bool patch_calls, struct context **first);

/* vma.c */
void vmas_init(struct mm *mm);
struct vma *vma_above(const struct mm *mm, uint64_t address); /* the lowest that ends above it */
struct vma *vma_at(const struct mm *mm, uint64_t address);
struct vma *vma_next(const struct vma *vma);
struct vma *vma_copy(const struct vma *original);
void vma_free(struct vma *vma); /* may block */
DEFINE_OWNED(vma, vma_free);
void vma_insert(struct mm *mm, struct vma *vma);
void vma_set_traits(struct mm *mm, struct vma *vma, struct traits traits);
int vmas_split(struct mm *mm, struct urange range);  /* so that none straddles either end */
void vmas_merge(struct mm *mm, struct urange range); /* within it and at its ends */
void vmas_replace(struct mm *mm, struct urange range, struct vma *heir); /* may block */
bool range_is_free(const struct mm *mm, struct urange range);
uint64_t highest_room(const struct mm *mm, struct urange window, uint64_t length);
uint64_t locked_bytes(const struct mm *mm); /* as they count against RLIMIT_MEMLOCK */

/* Declares `vma`, for each that overlaps the range. The body may not remove one. */
#define FOR_EACH_VMA(vma, mm, within)                                                             \
    for (struct vma *vma = vma_above(mm, (within).start); vma && vma->range.start < (within).end; \
         vma = vma_next(vma))

static inline struct urange range_shared_by(struct urange first, struct urange second)
{
    return (struct urange){MAX(first.start, second.start), MIN(first.end, second.end)};
}

/* backing.c. All may block. */
int backing_create(const struct map_request *request, struct backing **created);
int backing_map_again(struct backing *backing, struct file *file, struct file *shown,
                      bool writes_file);
int backing_create_memory(struct backing *backing);
struct backing *backing_take(struct backing *backing);
void backing_put(struct backing *backing);

/* What the host maps; NULL if that is anonymous memory. */
static inline struct host_file *backing_on_host(const struct backing *backing)
{
    return backing ? backing->host ?: backing->memory : NULL;
}

/* map.c. The mutex is held, and all may block. */
struct memory_change change_to_map(const struct vma *vma, struct urange part);
int change_one(struct context *context, struct memory_change change);
int change_lazily(const struct mm *mm, struct context *context, struct memory_change change);
int check_growth(const struct mm *mm, const struct vma *like, uint64_t growth);
int map_like(struct mm *mm, struct context *context, const struct vma *like, struct urange range);
int unmap_range(struct mm *mm, struct context *context, struct urange range);
void forget_lost(struct mm *mm, struct context *context, struct urange range);
void populate(struct mm *mm, struct context *context, struct urange range);

/* growth.c. Takes the mutex if there is a stack to grow. Gives whether it grew to `address`. */
bool grow_stack(struct mm *mm, struct context *context, uint64_t address);

/* restored.c: the ranges that are mapped from an image. */
int restored_add(struct mm *mm, struct urange range);
void restored_forget(struct mm *mm, struct urange range);
bool restored_overlaps(const struct mm *mm, struct urange range);
struct urange restored_first_in(const struct mm *mm, struct urange range); /* or its empty end */
int restored_copy(const struct mm *mm, struct urange range, uint64_t to, struct tree *copies);
void restored_adopt(struct mm *mm, struct tree *copies);
void restored_drop(struct tree *ranges);

/* What a private mapping shows before it is written. Gives how much is within its file. */
int64_t vma_read_afresh(const struct vma *vma, uint64_t address, struct span to);

/* What the host would do by itself, were it not for those ranges. The mutex is held. May block. */
int restored_discard(struct mm *mm, struct context *context, const struct vma *vma,
                     struct urange range);
int restored_move(struct mm *mm, struct context *context, struct urange old,
                  const struct vma *moved, bool keeps_old);
int restored_fork(struct mm *child, struct context *context);

/* access.c */
extern const struct user_memory guest_user_memory;

/* Opens a mapping's pages to reads and writes, and closes them again. The mutex is held. */
int vma_unprotect(struct context *context, const struct vma *vma, struct urange pages);
void vma_reprotect(struct context *context, const struct vma *vma, struct urange pages);

/* prefault.c. The first may block; the second is for pages that may have gone or become shared. */
void prefault(struct mm *mm, struct context *context, uaddr start, size_t length);
void prefault_forget(struct mm *mm, struct urange range);

/* patch.c. The mutex is held, and the last two may block. */
int patches_copy(const struct mm *from, struct mm *to);
void patches_undo(struct mm *mm, struct context *context, struct urange range);
bool patches_have_touched(const struct mm *mm, struct urange range); /* even if undone since */
void patches_before_unmap(struct mm *mm, struct context *context, struct urange range);
void patches_note_trap(struct mm *mm, struct context *context); /* takes the mutex itself */
void patches_hide(const struct mm *mm, struct cpu_registers *registers);

/* The processor reads any page that it can write or run, but process_vm_readv must be told. */
static inline int host_protection(int protection)
{
    return protection ? protection | PROT_READ : PROT_NONE;
}
