/* A thread's address space: its mappings, and what is in them. */
#include <sys/mman.h>

#include "sentry/fs/proc/files.h"
#include "sentry/mm/mm.h"

enum { PATH_COLUMN = 73, TRANSFER_BYTES = 4 * PAGE_BYTES };

/* Steps from a zeroed view. `mm` may be NULL. */
static bool next_mapping(struct mm *mm, struct mapping_view *view)
{
    return mm && mm_next_mapping(mm, view->range.end, view);
}

/* A newline in a name would pass for another mapping. */
static void add_path(struct text *text, const struct file *file)
{
    const struct task *reader = task_current_or_null();
    SCOPED_TEXT(path);
    path_describe(&file->path, reader && reader->fs ? &reader->fs->root : NULL, &path);
    text->failed |= path.failed;
    for (struct bytes rest = text_bytes(&path); rest.length > 0;) {
        struct bytes line = synthetic_first_line(rest);
        text_append(text, line);
        if (line.length == rest.length)
            break;
        text_printf(text, "\\012");
        rest = bytes_after(rest, line.length + 1);
    }
}

static void add_mapping(struct text *text, const struct mapping_view *view)
{
    const struct inode *inode = view->file ? view->file->inode : NULL;
    uint32_t device = inode ? inode->filesystem->device : 0;
    size_t start = text->length;
    text_printf(text, "%08" PRIx64 "-%08" PRIx64 " %c%c%c%c %08" PRIx64 " %02x:%02x %" PRIu64 " ",
                view->range.start, view->range.end, view->protection & PROT_READ ? 'r' : '-',
                view->protection & PROT_WRITE ? 'w' : '-', view->protection & PROT_EXEC ? 'x' : '-',
                view->shared ? 's' : 'p', inode ? view->offset : 0, device_major(device),
                device_minor(device), inode ? inode->attributes.number : 0);
    if (view->name || view->file)
        text_printf(text, "%*s", MAX(PATH_COLUMN - (int)(text->length - start), 1), "");
    if (view->name)
        text_printf(text, "%s", view->name);
    else if (view->file)
        add_path(text, view->file);
    text_printf(text, "\n");
}

/* Access to a file is checked when it is opened, but an exec can come between. */
int proc_show_maps(struct synthetic_node *node, struct text *text)
{
    struct task *task = NULL;
    TRY(proc_inspect(node, &task));
    for (struct mapping_view view = {0}; next_mapping(task->mm, &view);)
        add_mapping(text, &view);
    return 0;
}

/* In bytes. */
struct residence {
    uint64_t shared, clean, anonymous, locked;
};

/* The figure for the whole space is spread over what is accessible and not locked. */
static double resident_share(struct mm *mm, uint64_t resident)
{
    struct mm_usage usage = mm_usage(mm);
    uint64_t accessible = 0;
    for (struct mapping_view view = {0}; next_mapping(mm, &view);)
        accessible += view.protection && !view.locked ? urange_length(view.range) : 0;
    uint64_t rest = resident - MIN(usage.locked, resident);
    return rest < accessible ? (double)rest / (double)accessible : 1;
}

static void count_residence(struct residence *residence, const struct mapping_view *view,
                            double share)
{
    uint64_t size = view->protection ? urange_length(view->range) : 0;
    if (view->locked)
        residence->locked += size;
    else
        size = page_ceil((uint64_t)((double)size * share));
    if (view->shared)
        residence->shared += size;
    else if (view->file && !(view->protection & PROT_WRITE))
        residence->clean += size;
    else
        residence->anonymous += size;
}

static void add_size(struct text *text, const char *label, uint64_t bytes)
{
    text_printf(text, "%-16s%8" PRIu64 " kB\n", label, bytes / KIB);
}

static void add_residence(struct text *text, const struct residence *residence)
{
    uint64_t total = residence->shared + residence->clean + residence->anonymous;
    add_size(text, "Rss:", total);
    add_size(text, "Pss:", total);
    add_size(text, "Shared_Clean:", 0);
    add_size(text, "Shared_Dirty:", residence->shared);
    add_size(text, "Private_Clean:", residence->clean);
    add_size(text, "Private_Dirty:", residence->anonymous);
    add_size(text, "Referenced:", total);
    add_size(text, "Anonymous:", residence->anonymous);
    add_size(text, "AnonHugePages:", 0);
    add_size(text, "Swap:", 0);
    add_size(text, "SwapPss:", 0);
    add_size(text, "Locked:", residence->locked);
}

int proc_show_smaps(struct synthetic_node *node, struct text *text)
{
    struct ninep_residence measured = residence_of(TASK_OR_FAIL(node));
    struct task *task = NULL;
    TRY(proc_inspect(node, &task));
    double share = task->mm ? resident_share(task->mm, residence_total(measured)) : 0;
    for (struct mapping_view view = {0}; next_mapping(task->mm, &view);) {
        struct residence residence = {0};
        count_residence(&residence, &view, share);
        add_mapping(text, &view);
        add_size(text, "Size:", urange_length(view.range));
        add_size(text, "KernelPageSize:", PAGE_BYTES);
        add_size(text, "MMUPageSize:", PAGE_BYTES);
        add_residence(text, &residence);
        text_printf(text, "VmFlags: %s%s%s%s%s%s\n", view.protection & PROT_READ ? "rd " : "",
                    view.protection & PROT_WRITE ? "wr " : "",
                    view.protection & PROT_EXEC ? "ex " : "", view.shared ? "sh " : "",
                    view.locked ? "lo " : "", view.dumped ? "" : "dd ");
    }
    return 0;
}

int proc_show_smaps_rollup(struct synthetic_node *node, struct text *text)
{
    struct ninep_residence measured = residence_of(TASK_OR_FAIL(node));
    struct task *task = NULL;
    TRY(proc_inspect(node, &task));
    if (!task->mm)
        return -ESRCH;
    struct residence residence = {measured.shared, measured.file, measured.anonymous,
                                  mm_usage(task->mm).locked};
    struct mapping_view whole = {.name = "[rollup]"};
    for (struct mapping_view view = {0}; next_mapping(task->mm, &view);)
        whole.range = (struct urange){whole.range.start ?: view.range.start, view.range.end};
    add_mapping(text, &whole);
    add_residence(text, &residence);
    return 0;
}

/* Stops at a fault. May block. */
static void add_memory(struct text *text, struct mm *mm, struct urange range)
{
    uint8_t buffer[TRANSFER_BYTES];
    while (range.start < range.end && !text->failed) {
        int64_t length =
            mm_read(mm, uaddr_make(range.start), span_up_to(SPAN_OF(buffer), urange_length(range)));
        if (length <= 0)
            return;
        text_append(text, bytes_make(buffer, length));
        range.start += length;
    }
}

int proc_show_cmdline(struct synthetic_node *node, struct text *text)
{
    const struct task *task = TASK_OR_FAIL(node);
    if (!task->mm)
        return 0;
    OWNED(mm) mm = mm_take(task->mm);
    struct urange arguments = mm_layout(mm)->arguments;
    struct urange environment = mm_layout(mm)->environment;
    add_memory(text, mm, arguments);
    if (text->length == 0 || text->data[text->length - 1] == '\0')
        return 0;
    /* A title was written over the arguments. It is one string, which may run on. */
    if (environment.start == arguments.end)
        add_memory(text, mm, environment);
    text->length = MIN(text->length, bytes_find(text_bytes(text), '\0') + 1);
    return 0;
}

int proc_show_environ(struct synthetic_node *node, struct text *text)
{
    struct task *task = NULL;
    TRY(proc_inspect(node, &task));
    if (!task->mm)
        return 0;
    OWNED(mm) mm = mm_take(task->mm);
    add_memory(text, mm, mm_layout(mm)->environment);
    return 0;
}

int proc_show_auxv(struct synthetic_node *node, struct text *text)
{
    struct task *task = NULL;
    TRY(proc_inspect(node, &task));
    if (!task->mm)
        return 0;
    text_append(text, layout_auxiliary_vector(mm_layout(task->mm)));
    return 0;
}

/*
 * A thread that still has the address space on which `file` was opened, or NULL. The file holds no
 * reference, which would keep a host process alive; `data` is the count of execs at that time.
 */
static struct task *thread_in_space(struct file *file)
{
    const struct process *process = synthetic_node_of(file->inode)->process;
    LIST_FOR_EACH (struct task, task, &process->threads, thread_link) {
        if (task->mm && process->execs == (uintptr_t)file->data)
            return task;
    }
    return NULL;
}

/* Gives zero once the address space is gone. */
static int64_t move_piece(struct file *file, uaddr address, struct span buffer, bool write)
{
    struct task *task = thread_in_space(file);
    if (!task)
        return 0;
    if (!task_may_access(task, ACCESS_BY_FILESYSTEM_IDS))
        return -EIO;
    int64_t length = write ? task_force_write(task, address, span_bytes(buffer))
                           : task_force_read(task, address, buffer);
    return length < 0 ? -EIO : length;
}

static int64_t move_memory(struct file *file, struct uio *io, int64_t *offset, bool write)
{
    uint8_t buffer[TRANSFER_BYTES];
    int64_t total = 0;
    while (io->remaining > 0) {
        struct span piece = span_up_to(SPAN_OF(buffer), io->remaining);
        int64_t length = write ? uio_get(io, piece) : (int64_t)piece.length;
        size_t wanted = MAX(length, 0);
        if (length > 0)
            length = move_piece(file, uaddr_make(*offset), span_up_to(piece, wanted), write);
        if (write)
            uio_rewind(io, wanted - MAX(length, 0));
        else if (length > 0)
            length = uio_put(io, bytes_make(buffer, length));
        if (length <= 0)
            return total ? total : length;
        total += length;
        *offset += length;
    }
    return total;
}

static int64_t read_memory(struct file *file, struct uio *io, int64_t *offset, uint32_t flags)
{
    (void)flags;
    return move_memory(file, io, offset, false);
}

static int64_t write_memory(struct file *file, struct uio *io, int64_t *offset, uint32_t flags)
{
    (void)flags;
    return move_memory(file, io, offset, true);
}

static const struct file_ops memory_ops = {
    .seekable = true,
    .kind = &proc_memory_kind,
    .read = read_memory,
    .write = write_memory,
};

int proc_open_memory(struct synthetic_node *node, struct file *file)
{
    file->ops = &memory_ops;
    file->data = (void *)(uintptr_t)TASK_OR_FAIL(node)->process->execs;
    return 0;
}

static int describe_memory(struct image *image, uint32_t flags, struct file **file)
{
    TRY(file_describe_unopened(image, flags, &memory_ops, file));
    (*file)->data = (void *)(uintptr_t)image_unsigned(image, (uintptr_t)(*file)->data, UINT64_MAX);
    struct inode *inode = (*file)->inode;
    return image_require(image,
                         inode_is_synthetic(inode) &&
                             synthetic_node_of(inode)->entry->open == proc_open_memory,
                         "memory of a process");
}

const struct file_kind proc_memory_kind = {"process memory", describe_memory};
