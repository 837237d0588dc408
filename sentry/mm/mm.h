/*
 * Guest address spaces. The Sentry decides every mapping and keeps the table of them; the host does
 * the paging. The table is bookkeeping, never a security boundary.
 *
 * A function that takes a context has that thread make the change, so it must be a stopped thread
 * of the same address space. All such functions may block.
 */
#pragma once

#include "platform/base/text.h"
#include "sentry/core/caller.h"

struct file;
struct mm;

enum { MAPPINGS_MAX = 65530 };

/* Where the loader put things, for /proc and core dumps. */
struct mm_layout {
    struct urange code, data, arguments, environment;
    uint64_t stack_start;
    uint64_t mapping_top; /* mappings without an address go below this */
    uint64_t heap_start, heap_end;
    uint64_t auxiliary_vector[64]; /* pairs, ending with AT_NULL */
    struct file *executable;       /* owned, and denied to writers; may be NULL */
    int dumpable;                  /* as PR_GET_DUMPABLE gives it */
};

/* An empty address space and its first thread. */
int mm_create(struct platform *platform, bool patch_calls, struct mm **created,
              struct context **first);

/* A copy as fork makes it, with one thread that has the state of `context`. */
int mm_fork(struct mm *mm, struct context *context, struct mm **forked, struct context **first);

/* Release a thread's context before its reference. Dropping the last one may block. */
struct mm *mm_take(struct mm *mm);
void mm_put(struct mm *mm);
DEFINE_OWNED(mm, mm_put);

struct space *mm_space(struct mm *mm);
struct mm_layout *mm_layout(struct mm *mm);

/* Up to and including its last pair. */
struct bytes layout_auxiliary_vector(const struct mm_layout *layout);

/* For struct caller. */
struct user_memory *mm_user_memory(struct mm *mm);

/* Copies in any address space. They give the bytes moved before a fault, or -EFAULT. May block. */
int64_t mm_read(struct mm *mm, uaddr from, struct span to);
int64_t mm_write(struct mm *mm, uaddr to, struct bytes from);

/* As a debugger copies: also where the protection forbids it. */
int64_t mm_force_read(struct mm *mm, struct context *context, uaddr from, struct span to);
int64_t mm_force_write(struct mm *mm, struct context *context, uaddr to, struct bytes from);

/* mmap(2). The mapping holds a reference to `file`, which is NULL for anonymous memory. */
struct map_request {
    uaddr address;
    uint64_t length;
    int protection;
    int flags;
    struct file *file;
    uint64_t offset;
};

int64_t mm_map(struct mm *mm, struct context *context, const struct map_request *request);
int mm_unmap(struct mm *mm, struct context *context, uaddr start, uint64_t length);

/* Makes up to MEMORY_CHANGES_MAX mappings, all MAP_FIXED and in order, in one exchange. */
int mm_map_all(struct mm *mm, struct context *context, const struct map_request *requests,
               size_t count);

/* Where mm_map would put so many bytes, or zero. */
uint64_t mm_find_room(struct mm *mm, uint64_t length, uint64_t alignment);

/* Each of these is the whole of its syscall. */
uint64_t mm_set_break(struct mm *mm, struct context *context, uaddr end);
int mm_protect(struct mm *mm, struct context *context, uaddr start, uint64_t length,
               uint64_t protection);
int mm_advise(struct mm *mm, struct context *context, uaddr start, uint64_t length, int advice);
int mm_sync(struct mm *mm, uaddr start, uint64_t length, uint32_t flags);

struct remap_request {
    uaddr address;
    uint64_t length;
    uint64_t new_length;
    uint64_t flags;
    uaddr new_address;
};

int64_t mm_remap(struct mm *mm, struct context *context, const struct remap_request *request);

/* remap_file_pages(2): has part of a shared mapping show its file from `first_page` on. */
int mm_remap_file(struct mm *mm, struct context *context, uaddr start, uint64_t length,
                  uint64_t first_page);

/* Locked memory is counted and made present, but only the host can keep it so. */
enum memory_lock { UNLOCKED, LOCKED_ON_FAULT, LOCKED };

int mm_lock(struct mm *mm, struct context *context, uaddr start, uint64_t length,
            enum memory_lock lock);
int mm_lock_all(struct mm *mm, struct context *context, enum memory_lock lock, bool current,
                bool future);

bool mm_is_mapped(struct mm *mm, struct urange range);

/* The membarrier commands that the address space has registered for. */
uint32_t *mm_barrier_registrations(struct mm *mm);

/* Names a word of memory in the same way from every address space that shares it. */
struct memory_key {
    uint64_t object;
    uint64_t offset;
};

/* With `shared` false the key holds only within this address space, and nothing is looked up. */
int mm_memory_key(struct mm *mm, uaddr address, bool shared, struct memory_key *key);

/* A mapping as /proc/PID/maps shows it. Its pointers are borrowed until the next release point. */
struct mapping_view {
    struct urange range;
    int protection;
    bool shared;
    bool locked;
    bool dumped; /* not excluded by MADV_DONTDUMP */
    struct file *file;
    uint64_t offset;
    const char *name; /* such as "[stack]"; or NULL */
};

/* The lowest mapping that ends above `address`. */
bool mm_next_mapping(struct mm *mm, uint64_t address, struct mapping_view *view);

/* In bytes. */
struct mm_usage {
    uint64_t total, peak, data, stack, code, locked;
    uint64_t resident; /* an estimate: only the host knows which pages were touched */
};

struct mm_usage mm_usage(struct mm *mm);

/*
 * Call this first after every context_run. It patches syscall sites that trap often, and hides the
 * patches from the registers. A fault that only grew a stack becomes STOP_INTERRUPT.
 */
void mm_note_stop(struct mm *mm, struct context *context, struct stop *stop);

/* Undoes the patches and makes no more, as a debugger and a user of the GS base need. */
void mm_stop_patching(struct mm *mm, struct context *context);
