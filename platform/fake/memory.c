#include "platform/fake/memory.h"

#include <errno.h>
#include <sys/mman.h>

#include "platform/base/heap.h"

struct frame {
    struct refcount references;
    uint8_t *data; /* NULL until it is first used */
};

struct page {
    struct tree_link link;
    int protection;
    bool shared;
    bool left_out_of_fork, wiped_on_fork;
    struct frame *frame;
    struct host_file *file;
    uint64_t offset;
};

static struct page *page_in(const struct fake_memory *memory, struct urange range)
{
    struct page *page =
        LINK_OWNER(tree_at_or_above(&memory->pages, range.start), struct page, link);
    return page && page->link.key < range.end ? page : NULL;
}

static void unmap(struct fake_memory *memory, struct urange range)
{
    for (struct page *page = NULL; (page = page_in(memory, range));) {
        tree_remove(&memory->pages, &page->link);
        if (refcount_drop(&page->frame->references)) {
            heap_free(page->frame->data);
            heap_free(page->frame);
        }
        if (page->file)
            host_file_put(page->file);
        heap_free(page);
    }
}

/* With a frame of its own, unless `like` has one. */
static struct page *add_page(struct fake_memory *memory, uint64_t address, struct page like)
{
    AUTO_FREE struct page *page = NEW(struct page);
    if (!page)
        return NULL;
    if (like.frame)
        refcount_take(&like.frame->references);
    else if ((like.frame = NEW(struct frame)))
        like.frame->references = REFCOUNT_ONE;
    else
        return NULL;
    *page = like;
    page->link = (struct tree_link){0};
    if (page->file)
        host_file_take(page->file);
    tree_insert(&memory->pages, &page->link, address);
    return MOVE(page);
}

static int fill(struct fake_memory *memory, struct urange range, struct page like)
{
    if (urange_length(range) > FAKE_MAPPING_BYTES_MAX)
        return -ENOMEM;
    unmap(memory, range);
    like.frame = NULL;
    for (uint64_t address = range.start; address < range.end; address += PAGE_BYTES) {
        if (!add_page(memory, address, like)) {
            unmap(memory, range);
            return -ENOMEM;
        }
        like.offset += PAGE_BYTES;
    }
    return 0;
}

/* As before Linux 6.17, only one mapping can be moved at a time. */
static bool is_one_mapping(const struct fake_memory *memory, const struct page *first, uint64_t end)
{
    for (uint64_t address = first->link.key; address < end; address += PAGE_BYTES) {
        const struct page *page = TREE_FIND(&memory->pages, address, struct page, link);
        if (!page || page->file != first->file ||
            (page->file && page->offset - first->offset != address - first->link.key))
            return false;
    }
    return true;
}

static int remap(struct fake_memory *memory, const struct memory_change *change)
{
    struct urange old = change->range;
    struct urange target = change->target;
    uint64_t kept = MIN(urange_length(old), urange_length(target));
    const struct page *first = page_in(memory, (struct urange){old.start, old.start + 1});
    if (!first || change->flags || !kept)
        return -EINVAL;
    if (!is_one_mapping(memory, first, old.start + kept))
        return -EFAULT;
    struct page rest = *first;
    rest.offset += kept;
    TRY(fill(memory, (struct urange){target.start + kept, target.end}, rest));
    if (target.start == old.start)
        return 0;
    unmap(memory, (struct urange){target.start, target.start + kept});
    for (struct page *page = NULL;
         (page = page_in(memory, (struct urange){old.start, old.start + kept}));) {
        tree_remove(&memory->pages, &page->link);
        tree_insert(&memory->pages, &page->link, page->link.key - old.start + target.start);
    }
    unmap(memory, old);
    return 0;
}

static void advise(struct page *page, int advice)
{
    if (advice == (page->shared ? MADV_REMOVE : MADV_DONTNEED))
        heap_free(MOVE(page->frame->data));
    if (advice == MADV_DONTFORK || advice == MADV_DOFORK)
        page->left_out_of_fork = advice == MADV_DONTFORK;
    if (advice == MADV_WIPEONFORK || advice == MADV_KEEPONFORK)
        page->wiped_on_fork = advice == MADV_WIPEONFORK;
}

int fake_memory_change(struct fake_memory *memory, const struct memory_change *change)
{
    struct urange range = change->range;
    switch (change->action) {
    case MEMORY_MAP:
        return fill(memory, range,
                    (struct page){.protection = change->protection,
                                  .shared = change->flags & MAP_SHARED,
                                  .file = change->file,
                                  .offset = change->offset});
    case MEMORY_UNMAP:
        unmap(memory, range);
        return 0;
    case MEMORY_MOVE:
        return remap(memory, change);
    default:
        for (struct page *page = NULL; (page = page_in(memory, range));
             range.start = page->link.key + 1) {
            if (change->action == MEMORY_PROTECT)
                page->protection = change->protection;
            else
                advise(page, change->flags);
        }
        return 0;
    }
}

/* Empty if the page cannot be had, as past the end of its file. */
static struct span contents_of(struct page *page)
{
    bool is_new = !page->frame->data;
    if (is_new)
        page->frame->data = NEW_ARRAY(uint8_t, PAGE_BYTES);
    struct span contents = span_make(page->frame->data, page->frame->data ? PAGE_BYTES : 0);
    if (page->file && (is_new || page->shared) &&
        host_read(page->file->fd, contents, (int64_t)page->offset, 0) <= 0) {
        heap_free(MOVE(page->frame->data));
        return (struct span){0};
    }
    return contents;
}

int fake_memory_fork(const struct fake_memory *from, struct fake_memory *to)
{
    TREE_FOR_EACH (struct page, page, &from->pages, link) {
        if (page->left_out_of_fork)
            continue;
        struct page like = *page;
        like.frame = page->shared ? page->frame : NULL;
        struct page *copy = add_page(to, page->link.key, like);
        if (!copy)
            return -ENOMEM;
        if (!page->shared && !page->wiped_on_fork && page->frame->data &&
            !span_copy(contents_of(copy), bytes_make(page->frame->data, PAGE_BYTES)))
            return -ENOMEM;
    }
    return 0;
}

void fake_memory_clear(struct fake_memory *memory)
{
    unmap(memory, (struct urange){0, USER_ADDRESS_END});
}

int64_t fake_memory_move(struct fake_memory *memory, uaddr address, struct span own, bool write)
{
    size_t total = 0;
    while (total < own.length) {
        uint64_t at = address.va + total;
        struct page *page = TREE_FIND(&memory->pages, page_floor(at), struct page, link);
        bool allowed = page && page->protection & (write ? PROT_WRITE : PROT_READ);
        struct span contents = allowed ? contents_of(page) : (struct span){0};
        if (!contents.length)
            break;
        struct span guest = span_up_to(span_after(contents, at % PAGE_BYTES), own.length - total);
        struct span rest = span_after(own, total);
        total += write ? span_copy(guest, span_bytes(rest)) : span_copy(rest, span_bytes(guest));
        if (write && page->shared && page->file)
            host_write(page->file->fd, span_bytes(guest), (int64_t)(page->offset + at % PAGE_BYTES),
                       0);
    }
    return total ? (int64_t)total : -EFAULT;
}
