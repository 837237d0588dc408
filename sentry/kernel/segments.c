#include "sentry/kernel/segments.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "sentry/kernel/task.h"
#include "sentry/vfs/file_image.h"
#include "sentry/vfs/vfs.h"

struct attachment {
    struct tree_link link;
    struct waiter file_released;
    struct ipc *ipc;
    struct segment *segment;
    struct file *file;
};

static bool has_room_for(struct ipc *ipc, uint64_t size)
{
    uint64_t pages = page_ceil(size) / PAGE_BYTES;
    if (ipc->limits[LIMIT_SEGMENT_PAGES].is_set) {
        TREE_FOR_EACH (struct segment, segment, &ipc->segments.by_index, object.index_link)
            pages += page_ceil(segment->size) / PAGE_BYTES;
    }
    return pages <= ipc_limit(ipc, LIMIT_SEGMENT_PAGES) &&
           ipc->segments.by_index.length < ipc_limit(ipc, LIMIT_SEGMENTS);
}

int segment_create(struct task *task, int key, uint32_t flags, struct file *file)
{
    struct ipc_registry *registry = &task->kernel->ipc->segments;
    if (!has_room_for(task->kernel->ipc, (uint64_t)file->inode->attributes.size))
        return -ENOSPC;
    struct segment *segment = NEW(struct segment);
    if (!segment)
        return -ENOMEM;
    segment->path = path_take(&file->path);
    segment->size = (uint64_t)file->inode->attributes.size;
    segment->creator = task->process->pid;
    return ipc_add(registry, &segment->object, key, flags);
}

static void free_if_unused(struct segment *segment)
{
    if (segment->open_files > 0 || !(segment->object.permissions.mode & SHM_DEST))
        return;
    ipc_unregister(&segment->object);
    path_put(&segment->path);
    heap_free(segment);
}

void segment_remove(struct ipc_object *object)
{
    object->permissions.mode |= SHM_DEST;
    ipc_make_private(object);
    free_if_unused(segment_of(object));
}

static void end_attachment(struct attachment *attachment)
{
    wait_queue_remove(&attachment->file_released);
    if (tree_is_linked(&attachment->link))
        tree_remove(&attachment->ipc->attachments, &attachment->link);
    attachment->segment->open_files--;
    free_if_unused(attachment->segment);
    heap_free(attachment);
}

static void file_was_released(struct waiter *waiter, uint32_t events)
{
    (void)events;
    struct attachment *attachment = CONTAINER_OF(waiter, struct attachment, file_released);
    attachment->segment->detached = ipc_now();
    end_attachment(attachment);
}

/* NULL without memory. */
static struct attachment *begin_attachment(struct ipc *ipc, struct segment *segment)
{
    struct attachment *attachment = NEW(struct attachment);
    if (!attachment)
        return NULL;
    attachment->ipc = ipc;
    attachment->segment = segment;
    segment->open_files++;
    return attachment;
}

static void tie_attachment(struct attachment *attachment, struct file *file)
{
    attachment->file = file;
    tree_insert(&attachment->ipc->attachments, &attachment->link, (uintptr_t)file);
    wait_queue_add(&file->released, &attachment->file_released, EVENTS_ALL, file_was_released);
}

/* The segment then lasts at least as long as the file. May block. */
static int open_segment(struct ipc *ipc, struct segment *segment, bool writable, struct file **file)
{
    struct attachment *attachment = begin_attachment(ipc, segment);
    if (!attachment)
        return -ENOMEM;
    int result = file_open_unlinked(segment->path.mount, path_inode(&segment->path),
                                    segment->path.dentry->name, writable ? O_RDWR : O_RDONLY, file);
    if (result < 0) {
        end_attachment(attachment);
        return result;
    }
    tie_attachment(attachment, *file);
    return 0;
}

int64_t segment_attach(struct task *task, int id, uaddr address, uint32_t flags)
{
    struct map_request request = {.address = {page_floor(address.va)}, .flags = MAP_SHARED};
    if ((!page_aligned(address.va) && !(flags & SHM_RND)) ||
        (uaddr_is_null(request.address) && (flags & SHM_REMAP)))
        return -EINVAL;
    if (!uaddr_is_null(address))
        request.flags |= flags & SHM_REMAP ? MAP_FIXED : MAP_FIXED_NOREPLACE;
    bool writable = !(flags & SHM_RDONLY);
    bool executable = flags & SHM_EXEC;
    uint32_t access = IPC_READ | (writable ? IPC_WRITE : 0) | (executable ? IPC_EXECUTE : 0);
    struct ipc_object *object = NULL;
    TRY(ipc_find(&task->kernel->ipc->segments, id, access, &object));
    struct segment *segment = segment_of(object);

    OWNED(file) file = NULL;
    TRY(open_segment(task->kernel->ipc, segment, writable, &file));
    request.file = file;
    request.length = segment->size;
    request.protection = PROT_READ | (writable ? PROT_WRITE : 0) | (executable ? PROT_EXEC : 0);
    int64_t start = mm_map(task->mm, task->caller.context, &request);
    if (start < 0)
        return start == -EEXIST ? -EINVAL : start;
    segment->attached = ipc_now();
    segment->last_user = task->process->pid;
    return start;
}

/* The next piece, ending above `from`, of a segment that was attached at `address`. */
static struct segment *next_piece(struct task *task, uaddr address, uint64_t from,
                                  struct mapping_view *view)
{
    for (; mm_next_mapping(task->mm, from, view); from = view->range.end) {
        struct attachment *attachment = TREE_FIND(&task->kernel->ipc->attachments,
                                                  (uintptr_t)view->file, struct attachment, link);
        if (attachment && view->range.start - address.va == view->offset)
            return attachment->segment;
    }
    return NULL;
}

int segment_detach(struct task *task, uaddr address)
{
    struct mapping_view view;
    struct segment *segment = next_piece(task, address, address.va, &view);
    if (!segment)
        return -EINVAL;
    OWNED(file) file = file_take(view.file);
    segment->detached = ipc_now();
    segment->last_user = task->process->pid;
    do {
        TRY(mm_unmap(task->mm, task->caller.context, uaddr_make(view.range.start),
                     urange_length(view.range)));
    } while (view.range.end - address.va < segment->size &&
             next_piece(task, address, view.range.end, &view) && view.file == file);
    return 0;
}

static struct mm *own_memory_of(struct process *process)
{
    LIST_FOR_EACH (struct task, task, &process->threads, thread_link) {
        if (task->mm)
            return task->mm;
    }
    return NULL;
}

static uint64_t attachments_in(struct kernel *kernel, const struct segment *segment)
{
    uint64_t count = 0;
    TREE_FOR_EACH (struct process, process, &kernel->ids->processes, table_link) {
        struct mm *mm = process->kernel == kernel ? own_memory_of(process) : NULL;
        struct mapping_view view = {0};
        while (mm && mm_next_mapping(mm, view.range.end, &view))
            count += view.file && view.file->inode == path_inode(&segment->path);
    }
    return count;
}

uint64_t segment_attachments(struct kernel *kernel, const struct segment *segment)
{
    uint64_t count = 0;
    if (segment->open_files == 0)
        return 0;
    LIST_FOR_EACH (struct kernel, user, &kernel->ipc->kernels, ipc_link)
        count += attachments_in(user, segment);
    return count;
}

uint64_t segment_resident_bytes(const struct segment *segment)
{
    return path_inode(&segment->path)->attributes.blocks * S_BLKSIZE;
}

void segments_describe(struct kernel *kernel, struct text *text)
{
    text_printf(text, "%10s %10s %5s %21s %5s %5s %6s %5s %5s %5s %5s %10s %10s %10s %21s %21s\n",
                "key", "shmid", "perms", "size", "cpid", "lpid", "nattch", "uid", "gid", "cuid",
                "cgid", "atime", "dtime", "ctime", "rss", "swap");
    TREE_FOR_EACH (struct segment, segment, &kernel->ipc->segments.by_index, object.index_link) {
        const struct linux_ipc_permissions *owner = &segment->object.permissions;
        text_printf(text, "%10d %10d  %4o %21" PRIu64 " %5d %5d  %5" PRIu64 " %5u %5u %5u %5u",
                    owner->key, segment->object.id, owner->mode, segment->size, segment->creator,
                    segment->last_user, segment_attachments(kernel, segment), owner->user,
                    owner->group, owner->creator_user, owner->creator_group);
        text_printf(text, " %10" PRId64 " %10" PRId64 " %10" PRId64 " %21" PRIu64 " %21d\n",
                    segment->attached, segment->detached, segment->object.changed,
                    segment_resident_bytes(segment), 0);
    }
}

static int visit_segment(struct image *image, struct ipc_object *saved)
{
    AUTO_FREE struct segment *made = saved ? NULL : NEW(struct segment);
    struct segment *segment = saved ? segment_of(saved) : made;
    if (!segment)
        return -ENOMEM;
    TRY(ipc_object_visit(image, &image->kernel->ipc->segments, &segment->object));
    (void)MOVE(made);
    VISIT_WITHIN(image, segment->size, 1, INT64_MAX);
    VISIT(image, segment->attached);
    VISIT(image, segment->detached);
    VISIT(image, segment->creator);
    VISIT(image, segment->last_user);
    path_visit(image, &segment->path);
    return image_require(image,
                         segment->path.mount && segment->path.mount == image->kernel->vfs->memory &&
                             S_ISREG(path_inode(&segment->path)->attributes.mode),
                         "segment");
}

/* `saved` is NULL when loading. */
static int visit_attachment(struct image *image, const struct attachment *saved)
{
    struct ipc *ipc = image->kernel->ipc;
    int id = (int)image_signed(image, saved ? saved->segment->object.id : 0, 0, INT32_MAX);
    OWNED(file) file = saved ? file_take(saved->file) : NULL;
    TRY(file_visit(image, &file));
    if (saved)
        return 0;
    struct ipc_object *object = NULL;
    TRY(image_require(image,
                      ipc_find(&ipc->segments, id, 0, &object) == 0 && file &&
                          file->inode == path_inode(&segment_of(object)->path) &&
                          !tree_find(&ipc->attachments, (uintptr_t)file),
                      "attachment"));
    struct attachment *attachment = begin_attachment(ipc, segment_of(object));
    if (!attachment)
        return -ENOMEM;
    tie_attachment(attachment, file);
    return 0;
}

int segments_visit(struct image *image)
{
    struct ipc *ipc = image->kernel->ipc;
    TRY(ipc_registry_visit(image, &ipc->segments, visit_segment));
    struct tree_link *link = tree_at_or_above(&ipc->attachments, 0);
    for (size_t left = image_count(image, ipc->attachments.length, SIZE_MAX); left; left--) {
        TRY(visit_attachment(image, LINK_OWNER(link, struct attachment, link)));
        link = link ? tree_next(link) : NULL;
    }
    return image->error;
}
