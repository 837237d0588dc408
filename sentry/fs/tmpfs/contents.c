#include "sentry/fs/tmpfs/contents.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "abi/linux/address.h"
#include "platform/base/syscall.h"
#include "sentry/fs/bounce.h"
#include "sentry/fs/gofer/gofer.h"
#include "sentry/vfs/vfs.h"

/* Beyond this a file moves to the host, which takes memory back more readily than the heap does. */
enum { HEAP_PAGES_MAX = 64 };

/* Files leave this share of the budget's reserve again, so that a process can remove them. */
enum { SPARED_SHARE = 4 };

/* The host allocates under the kernel lock, so this many at a time. */
enum { RESERVE_STEP_PAGES = 1024 };

enum {
    HOST_SEALS = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_FUTURE_WRITE,
    PUNCH = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
};

struct page {
    struct tree_link link;
    uint8_t data[PAGE_BYTES];
};

static struct budget *budget_of(const struct contents *contents)
{
    return contents->payer ?: contents->quota->budget;
}

/* The caller has seen to the limits, or cannot: a mapping takes its pages without asking. */
static void set_page_count(struct contents *contents, uint64_t count)
{
    struct page_quota *quota = contents->quota;
    quota->used = quota->used - contents->page_count + count;
    struct budget *budget = budget_of(contents);
    if (contents->host && budget) {
        budget_refund(budget, contents->page_count * PAGE_BYTES);
        budget->used += count * PAGE_BYTES;
    }
    contents->page_count = count;
}

static uint64_t free_pages(const struct contents *contents)
{
    const struct page_quota *quota = contents->quota;
    uint64_t count = quota->limit - MIN(quota->used, quota->limit);
    const struct budget *budget = budget_of(contents);
    if (!budget)
        return count;
    uint64_t room = budget_room(budget);
    return MIN(count, (room - MIN(room, budget->reserve / SPARED_SHARE)) / PAGE_BYTES);
}

static uint64_t pages_spanned(uint64_t offset, uint64_t length)
{
    return (page_ceil(offset + length) - page_floor(offset)) / PAGE_BYTES;
}

static struct page *page_at(const struct contents *contents, uint64_t offset)
{
    return TREE_FIND(&contents->pages, page_floor(offset), struct page, link);
}

/* From `offset` to the end of its page. */
static struct span page_from(struct page *page, uint64_t offset)
{
    return span_after(SPAN_OF(page->data), offset % PAGE_BYTES);
}

static struct page *ensure_page(struct contents *contents, uint64_t offset)
{
    struct page *page = page_at(contents, offset);
    if (page || free_pages(contents) == 0)
        return page;
    page = NEW_ARRAY(struct page, 1);
    if (page) {
        tree_insert(&contents->pages, &page->link, page_floor(offset));
        set_page_count(contents, contents->page_count + 1);
    }
    return page;
}

static void clear_on_heap(struct contents *contents, uint64_t start, uint64_t end)
{
    TREE_FOR_EACH (struct page, page, &contents->pages, link) {
        uint64_t from = MAX(start, page->link.key);
        uint64_t to = MIN(end, page->link.key + PAGE_BYTES);
        if (from >= to)
            continue;
        if (to - from < PAGE_BYTES) {
            span_zero(span_up_to(page_from(page, from), to - from));
            continue;
        }
        tree_remove(&contents->pages, &page->link);
        heap_free(page);
        set_page_count(contents, contents->page_count - 1);
    }
}

static int allocate_on_host(int fd, int mode, uint64_t offset, uint64_t length)
{
    return (int)HOST_SYSCALL(SYS_fallocate, fd, mode, offset, length);
}

static int seal_on_host(int fd, uint32_t seals)
{
    seals &= HOST_SEALS;
    return seals ? (int)HOST_SYSCALL(SYS_fcntl, fd, F_ADD_SEALS, seals) : 0;
}

void contents_recount(struct contents *contents)
{
    struct stat status = {0};
    if (contents->host && HOST_SYSCALL(SYS_fstat, contents->host->fd, &status) == 0)
        set_page_count(contents, (uint64_t)status.st_blocks / (PAGE_BYTES / S_BLKSIZE));
}

static int copy_page_to_host(const struct contents *contents, struct page *page, int fd)
{
    int64_t offset = (int64_t)page->link.key;
    if (offset >= contents->size)
        return allocate_on_host(fd, FALLOC_FL_KEEP_SIZE, page->link.key, PAGE_BYTES);
    struct bytes data = bytes_up_to(BYTES_OF(page->data), (size_t)(contents->size - offset));
    return (int)host_write(fd, data, offset, 0);
}

/* Only the Gofer can make a descriptor that cannot write. A kernel without one has no stubs. */
static int create_host_file(const struct vfs *vfs, struct host_file **host,
                            struct host_file **read_only)
{
    if (vfs->gofer)
        return gofer_memory_file(vfs->gofer, host, read_only);
    *host = host_file_adopt(TRY(host_memory_file("tmpfs", 0)));
    if (!*host)
        return -ENOMEM;
    *read_only = host_file_take(*host);
    return 0;
}

int contents_move_to_host(struct contents *contents)
{
    OWNED(host_file) host = NULL;
    OWNED(host_file) read_only = NULL;
    if (!contents->host && create_host_file(contents->quota->vfs, &host, &read_only) < 0)
        return -ENOMEM;
    if (contents->host) /* perhaps by another fiber, meanwhile */
        return 0;
    int fd = host->fd;
    TRY(host_truncate(fd, (uint64_t)contents->size));
    TREE_FOR_EACH (struct page, page, &contents->pages, link)
        TRY(copy_page_to_host(contents, page, fd));
    TRY(seal_on_host(fd, contents->seals));
    uint64_t count = contents->page_count;
    clear_on_heap(contents, 0, UINT64_MAX);
    contents->host = MOVE(host);
    contents->read_only = MOVE(read_only);
    set_page_count(contents, count);
    return 0;
}

/* If the host has no descriptor to spare, the file stays on the heap. */
static void expect_pages(struct contents *contents, uint64_t count)
{
    if (contents->page_count + count > HEAP_PAGES_MAX)
        (void)contents_move_to_host(contents);
}

int64_t contents_read(struct contents *contents, struct span to, int64_t offset)
{
    if (offset >= contents->size)
        return 0;
    to = span_up_to(to, (size_t)(contents->size - offset));
    if (contents->host)
        return host_read(contents->host->fd, to, offset, 0);
    for (size_t done = 0; done < to.length;) {
        uint64_t position = (uint64_t)offset + done;
        struct span piece = span_up_to(span_after(to, done), PAGE_BYTES - position % PAGE_BYTES);
        struct page *page = page_at(contents, position);
        if (page)
            span_copy(piece, span_bytes(page_from(page, position)));
        else
            span_zero(piece);
        done += piece.length;
    }
    return (int64_t)to.length;
}

static int64_t write_on_heap(struct contents *contents, struct bytes from, uint64_t offset)
{
    struct page *page = ensure_page(contents, offset);
    return page ? (int64_t)span_copy(page_from(page, offset), from) : -ENOSPC;
}

/* Only the host knows which pages exist, so at the limit ask for one and see if it was new. */
static int check_page_exists(struct contents *contents, uint64_t offset)
{
    contents_recount(contents);
    uint64_t before = contents->page_count;
    TRY(allocate_on_host(contents->host->fd, FALLOC_FL_KEEP_SIZE, offset, 1));
    contents_recount(contents);
    if (contents->page_count <= before)
        return 0;
    TRY(contents_punch(contents, (int64_t)page_floor(offset), PAGE_BYTES));
    return -ENOSPC;
}

static int64_t write_on_host(struct contents *contents, struct bytes from, uint64_t offset)
{
    uint64_t room = free_pages(contents);
    if (room == 0)
        TRY(check_page_exists(contents, offset));
    if (room < pages_spanned(offset, from.length))
        from = bytes_up_to(from, MAX(room, UINT64_C(1)) * PAGE_BYTES - offset % PAGE_BYTES);
    int64_t count = host_write(contents->host->fd, from, (int64_t)offset, 0);
    contents_recount(contents);
    return count == -ENOMEM ? -ENOSPC : count;
}

int64_t contents_write(struct contents *contents, struct bytes from, int64_t offset)
{
    expect_pages(contents, pages_spanned((uint64_t)offset, from.length));
    size_t total = 0;
    while (total < from.length) {
        struct bytes rest = bytes_after(from, total);
        uint64_t position = (uint64_t)offset + total;
        int64_t count = contents->host ? write_on_host(contents, rest, position)
                                       : write_on_heap(contents, rest, position);
        if (count <= 0)
            return moved_or_error(total, count);
        total += (size_t)count;
        contents->size = MAX(contents->size, offset + (int64_t)total);
    }
    return (int64_t)total;
}

int contents_resize(struct contents *contents, int64_t size)
{
    if (contents->host)
        TRY(host_truncate(contents->host->fd, (uint64_t)size));
    else if (size <= contents->size)
        clear_on_heap(contents, (uint64_t)size, UINT64_MAX);
    contents->size = size;
    contents_recount(contents);
    return 0;
}

/* Steps no larger than the room, as part of the range may have its pages already. */
static int reserve_on_host(struct contents *contents, uint64_t start, uint64_t end)
{
    while (start < end) {
        uint64_t room = MIN(free_pages(contents), (uint64_t)RESERVE_STEP_PAGES);
        uint64_t pages = MIN(MAX(room, UINT64_C(1)), pages_spanned(start, end - start));
        uint64_t next = MIN(end, page_floor(start) + pages * PAGE_BYTES);
        TRY(room ? allocate_on_host(contents->host->fd, FALLOC_FL_KEEP_SIZE, start, next - start)
                 : check_page_exists(contents, start));
        contents_recount(contents);
        start = next;
        if (pages == RESERVE_STEP_PAGES)
            fiber_yield();
    }
    return 0;
}

int contents_reserve(struct contents *contents, int64_t offset, int64_t length)
{
    uint64_t start = (uint64_t)offset;
    uint64_t end = start + (uint64_t)length;
    uint64_t count = pages_spanned(start, end - start);
    contents_recount(contents);
    uint64_t reusable = start < page_ceil((uint64_t)contents->size) ? contents->page_count : 0;
    if (count - MIN(count, reusable) > free_pages(contents))
        return -ENOSPC;
    expect_pages(contents, count);
    if (contents->host)
        return reserve_on_host(contents, start, end);
    for (uint64_t position = page_floor(start); position < end; position += PAGE_BYTES) {
        if (!ensure_page(contents, position))
            return -ENOSPC;
    }
    return 0;
}

int contents_punch(struct contents *contents, int64_t offset, int64_t length)
{
    if (contents->host)
        TRY(allocate_on_host(contents->host->fd, PUNCH, (uint64_t)offset, (uint64_t)length));
    else
        clear_on_heap(contents, (uint64_t)offset, (uint64_t)(offset + length));
    contents_recount(contents);
    return 0;
}

int64_t contents_seek(struct contents *contents, int64_t offset, int whence)
{
    if (offset < 0 || offset >= contents->size)
        return -ENXIO;
    if (contents->host)
        return HOST_SYSCALL(SYS_lseek, contents->host->fd, offset, whence);
    uint64_t size = (uint64_t)contents->size;
    uint64_t position = page_floor((uint64_t)offset);
    if (whence == SEEK_DATA) {
        struct tree_link *next = tree_at_or_above(&contents->pages, position);
        return next && next->key < size ? MAX(offset, (int64_t)next->key) : -ENXIO;
    }
    while (page_at(contents, position))
        position += PAGE_BYTES;
    return MAX(offset, (int64_t)MIN(position, size));
}

int contents_seal(struct contents *contents, uint32_t seals)
{
    if (contents->host)
        TRY(seal_on_host(contents->host->fd, seals));
    contents->seals |= seals;
    return 0;
}

void contents_free(struct contents *contents)
{
    clear_on_heap(contents, 0, UINT64_MAX);
    set_page_count(contents, 0);
    OWNED(host_file) host = MOVE(contents->host);
    OWNED(host_file) read_only = MOVE(contents->read_only);
}
