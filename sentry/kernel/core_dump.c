#include "sentry/kernel/core_dump.h"

#include <elf.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "abi/linux/debug.h"
#include "sentry/core/duration.h"
#include "sentry/kernel/delivery.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/kernel/residence.h"
#include "sentry/vfs/names.h"
#include "sentry/vfs/open.h"

#define CORE_NAME "core"

enum { NOTE_ALIGNMENT = 4, CHUNK_BYTES = 256 * 1024, CORE_SEGMENTS_MAX = PN_XNUM - 2 };

struct core_dump {
    struct linux_siginfo info;
    struct text other_threads; /* their notes */
    struct text notes;
    struct text segments; /* of Elf64_Phdr, with offsets from the start of the memory */
    struct file *file;
    uint64_t allowance; /* what is left of the limit; holes are free */
    struct page_search search;
};

static void core_dump_free(struct core_dump *core)
{
    text_free(&core->other_threads);
    text_free(&core->notes);
    text_free(&core->segments);
    if (core->file)
        file_put(core->file);
}

static void append_padded(struct text *notes, struct bytes bytes)
{
    static const uint8_t zeros[NOTE_ALIGNMENT];
    text_append(notes, bytes);
    text_append(notes, bytes_up_to(BYTES_OF(zeros), -bytes.length % NOTE_ALIGNMENT));
}

static void add_note(struct text *notes, uint32_t type, struct bytes content)
{
    const char *owner = type == NT_X86_XSTATE ? "LINUX" : "CORE";
    Elf64_Nhdr header = {(uint32_t)strlen(owner) + 1, (uint32_t)content.length, type};
    text_append(notes, BYTES_OF(header));
    append_padded(notes, bytes_make(owner, header.n_namesz));
    append_padded(notes, content);
}

static struct linux_core_ids ids_of(const struct process *process, int id)
{
    return (struct linux_core_ids){id, process_parent_id(process), process->group->id,
                                   process->group->session->id};
}

static void add_thread_notes(struct text *notes, struct task *task, int signal,
                             const struct fpu_state *fpu)
{
    struct cpu_time time = usage_of_task(task).time;
    struct linux_core_thread status = {
        .signal = signal,
        .current_signal = (int16_t)signal,
        .pending = task->signals.queue.pending,
        .blocked = task->signals.blocked,
        .ids = ids_of(task->process, task->tid),
        .user = nanoseconds_to_timeval(time.user),
        .system = nanoseconds_to_timeval(time.system),
        .registers = *task_registers(task),
        .has_fpu = fpu != NULL,
    };
    add_note(notes, NT_PRSTATUS, BYTES_OF(status));
    if (fpu) {
        add_note(notes, NT_FPREGSET, bytes_up_to(BYTES_OF(*fpu), FPU_LEGACY_BYTES));
        add_note(notes, NT_X86_XSTATE,
                 bytes_up_to(BYTES_OF(*fpu), task->kernel->platform->fpu_bytes));
    }
}

void core_dump_add_thread(struct task *task)
{
    struct fpu_state fpu = {0};
    bool has_fpu = tracing_get_fpu(task, &fpu) == 0;
    struct core_dump *core = task->process->core; /* it may have been given up meanwhile */
    if (core)
        add_thread_notes(&core->other_threads, task, core->info.signal, has_fpu ? &fpu : NULL);
}

static void add_process_notes(struct core_dump *core, struct task *task)
{
    const struct mm_layout *layout = mm_layout(task->mm);
    struct linux_core_process process = {
        .state_letter = 'R',
        .nice = (int8_t)task->scheduling.nice,
        .user = task->caller.credentials->user.real,
        .group = task->caller.credentials->group.real,
        .ids = ids_of(task->process, task->process->pid),
    };
    span_copy(SPAN_OF(process.name), BYTES_OF(task->name));
    struct span arguments =
        span_up_to(SPAN_OF(process.arguments),
                   MIN(sizeof(process.arguments) - 1, (size_t)urange_length(layout->arguments)));
    copy_in_partly(arguments, uaddr_make(layout->arguments.start));
    for (size_t index = 0; index < arguments.length; index++)
        process.arguments[index] = process.arguments[index] ? process.arguments[index] : ' ';
    add_note(&core->notes, NT_PRPSINFO, BYTES_OF(process));

    struct linux_full_siginfo info = {.kept = core->info};
    add_note(&core->notes, NT_SIGINFO, BYTES_OF(info));
    add_note(&core->notes, NT_AUXV, layout_auxiliary_vector(layout));
}

static void add_file_note(struct core_dump *core, struct task *task)
{
    SCOPED_TEXT(ranges);
    SCOPED_TEXT(names);
    uint64_t header[] = {0, PAGE_BYTES};
    struct mapping_view view;
    for (uint64_t at = 0; mm_next_mapping(task->mm, at, &view); at = view.range.end) {
        if (!view.file)
            continue;
        uint64_t range[] = {view.range.start, view.range.end, view.offset / PAGE_BYTES};
        text_append(&ranges, BYTES_OF(range));
        path_describe(&view.file->path, &task->fs->root, &names);
        text_append(&names, bytes_make("", 1));
        header[0]++;
    }
    SCOPED_TEXT(note);
    text_append(&note, BYTES_OF(header));
    text_append(&note, text_bytes(&ranges));
    text_append(&note, text_bytes(&names));
    if (!ranges.failed && !names.failed && !note.failed)
        add_note(&core->notes, NT_FILE, text_bytes(&note));
}

/* Without the host's help, a huge mapping counts as untouched. May block. */
static bool has_been_written(struct core_dump *core, struct task *task, struct urange rest)
{
    struct urange run = {rest.start, rest.start};
    for (; run.start == run.end && rest.start < rest.end && !task->killed; rest.start = run.end)
        run = page_search_next(&core->search, rest);
    return run.start < run.end &&
           !(core->search.is_guessing && urange_length(run) > GUESSED_BYTES_MAX);
}

/* What a file still has is left out, but for the ELF header by which a debugger knows it. */
static uint64_t dumped_length(struct core_dump *core, struct task *task,
                              const struct mapping_view *view)
{
    if (!view->dumped || !(view->protection & PROT_READ))
        return 0;
    if (view->shared)
        return view->file && view->file->inode->attributes.links ? 0 : urange_length(view->range);
    uint64_t header_bytes = view->file && !view->offset ? PAGE_BYTES : 0;
    bool is_vdso = view->range.start == task->kernel->platform->vdso.start;
    return is_vdso || has_been_written(core, task, view->range) ? urange_length(view->range)
                                                                : header_bytes;
}

static size_t segment_count(const struct core_dump *core)
{
    return core->segments.length / sizeof(Elf64_Phdr);
}

static void list_segments(struct core_dump *core, struct task *task)
{
    uint64_t offset = 0;
    struct mapping_view view;
    for (uint64_t at = 0;
         segment_count(core) < CORE_SEGMENTS_MAX && mm_next_mapping(task->mm, at, &view);
         at = view.range.end) {
        Elf64_Phdr segment = {
            .p_type = PT_LOAD,
            .p_flags = (view.protection & PROT_READ ? PF_R : 0) |
                       (view.protection & PROT_WRITE ? PF_W : 0) |
                       (view.protection & PROT_EXEC ? PF_X : 0),
            .p_offset = offset,
            .p_vaddr = view.range.start,
            .p_filesz = dumped_length(core, task, &view),
            .p_memsz = urange_length(view.range),
            .p_align = PAGE_BYTES,
        };
        text_append(&core->segments, BYTES_OF(segment));
        offset += segment.p_filesz;
    }
}

static Elf64_Phdr segment_at(const struct core_dump *core, size_t index, uint64_t memory_offset)
{
    Elf64_Phdr segment;
    span_copy(SPAN_OF(segment), bytes_after(text_bytes(&core->segments), index * sizeof(segment)));
    segment.p_offset += memory_offset;
    return segment;
}

static int write_at(struct core_dump *core, struct bytes bytes, uint64_t position)
{
    if (bytes.length > core->allowance)
        return -EFBIG;
    core->allowance -= bytes.length;
    struct uio io = uio_from_bytes(bytes);
    int64_t offset = (int64_t)position;
    while (io.remaining) {
        if (TRY(file_write(core->file, &io, &offset, 0)) == 0)
            return -EIO;
    }
    return 0;
}

/* Gives where the memory starts. */
static int64_t write_headers(struct core_dump *core)
{
    size_t count = segment_count(core);
    Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_CORE,
        .e_machine = EM_X86_64,
        .e_version = EV_CURRENT,
        .e_phoff = sizeof(header),
        .e_ehsize = sizeof(header),
        .e_phentsize = sizeof(Elf64_Phdr),
        .e_phnum = (uint16_t)(count + 1),
    };
    Elf64_Phdr notes = {.p_type = PT_NOTE,
                        .p_offset = sizeof(header) + header.e_phnum * sizeof(Elf64_Phdr),
                        .p_filesz = core->notes.length,
                        .p_align = NOTE_ALIGNMENT};
    uint64_t memory_offset = page_ceil(notes.p_offset + notes.p_filesz);

    SCOPED_TEXT(front);
    text_append(&front, BYTES_OF(header));
    text_append(&front, BYTES_OF(notes));
    for (size_t index = 0; index < count; index++) {
        Elf64_Phdr segment = segment_at(core, index, memory_offset);
        text_append(&front, BYTES_OF(segment));
    }
    text_append(&front, text_bytes(&core->notes));
    if (front.failed || core->notes.failed || core->segments.failed || core->other_threads.failed)
        return -ENOMEM;
    TRY(write_at(core, text_bytes(&front), 0));
    return (int64_t)memory_offset;
}

static bool page_is_blank(struct bytes memory, size_t offset)
{
    static const uint8_t blank[PAGE_BYTES];
    return bytes_equal(bytes_slice(memory, offset, PAGE_BYTES), BYTES_OF(blank));
}

/* Blank pages become holes. */
static int write_pages(struct core_dump *core, struct bytes memory, uint64_t position)
{
    for (size_t start = 0; start < memory.length; start += PAGE_BYTES) {
        size_t end = start;
        while (end < memory.length && !page_is_blank(memory, end))
            end += PAGE_BYTES;
        TRY(write_at(core, bytes_slice(memory, start, end - start), position + start));
        start = end;
    }
    return 0;
}

/* The first run to be read. In private anonymous memory, all others are holes. May block. */
static struct urange next_run(struct core_dump *core, struct task *task, struct urange rest)
{
    struct mapping_view view;
    bool starts_blank = mm_next_mapping(task->mm, rest.start, &view) && !view.file &&
                        !view.shared && view.range.start != task->kernel->platform->vdso.start;
    return starts_blank ? page_search_next(&core->search, rest) : rest;
}

static int write_segment(struct core_dump *core, struct task *task, Elf64_Phdr segment,
                         struct span buffer)
{
    struct urange rest = {segment.p_vaddr, segment.p_vaddr + segment.p_filesz};
    while (rest.start < rest.end) {
        if (task->killed)
            return -EINTR;
        struct urange run = next_run(core, task, rest);
        int64_t count =
            mm_read(task->mm, uaddr_make(run.start), span_up_to(buffer, urange_length(run)));
        size_t length = page_floor((uint64_t)MAX(count, 0));
        TRY(write_pages(core, bytes_up_to(span_bytes(buffer), length),
                        segment.p_offset + (run.start - segment.p_vaddr)));
        rest.start = MIN(run.start + (length ?: PAGE_BYTES), run.end);
    }
    return 0;
}

static int write_dump(struct core_dump *core, struct task *task)
{
    AUTO_FREE uint8_t *buffer = NEW_ARRAY(uint8_t, CHUNK_BYTES);
    if (!buffer)
        return -ENOMEM;
    struct fpu_state fpu = {0};
    TRY(tracing_get_fpu(task, &fpu));
    add_thread_notes(&core->notes, task, core->info.signal, &fpu);
    add_process_notes(core, task);
    add_file_note(core, task);
    text_append(&core->notes, text_bytes(&core->other_threads));
    residence_begin_search(task, &core->search);
    list_segments(core, task);

    uint64_t memory_offset = (uint64_t)TRY(write_headers(core));
    uint64_t end = memory_offset;
    for (size_t index = 0; index < segment_count(core); index++) {
        Elf64_Phdr segment = segment_at(core, index, memory_offset);
        TRY(write_segment(core, task, segment, span_make(buffer, CHUNK_BYTES)));
        end = segment.p_offset + segment.p_filesz;
    }
    return file_truncate(core->file, (int64_t)end);
}

/* Always a new file, so that a link or another user's file of that name is never written. */
static int create_file(struct task *task, struct file **file)
{
    struct pathname name = pathname_make(task->fs, CORE_NAME);
    name_unlink(&name);
    return file_open(&name, O_WRONLY | O_CREAT | O_EXCL | O_NOFOLLOW, S_IRUSR | S_IWUSR, file);
}

bool core_dump_write(struct task *task, const struct linux_siginfo *info)
{
    struct process *process = task->process;
    __attribute__((cleanup(core_dump_free))) struct core_dump core = {
        .info = *info, .allowance = process->limits.of[RLIMIT_CORE].soft};
    if (core.allowance < PAGE_BYTES || mm_layout(task->mm)->dumpable != DUMPABLE_BY_USER)
        return false;
    process->core = &core;
    bool alone = task_end_other_threads(task);
    process->core = NULL;
    if (!alone || create_file(task, &core.file) < 0)
        return false;
    write_dump(&core, task);
    return true;
}
