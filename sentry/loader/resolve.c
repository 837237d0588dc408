/* From the file that was named to the ELF files that will run: "#!" lines and the dynamic linker.
 */
#include "sentry/loader/elf.h"
#include "sentry/loader/loader.h"

enum {
    SCRIPT_LINE_MAX = 255,
    SCRIPT_DEPTH_MAX = 5,
    START_BYTES = 1024, /* enough for the usual headers and the dynamic linker's path */
};

struct script_line {
    struct bytes interpreter;
    struct bytes argument; /* all the rest, as one; empty if there is none */
};

void program_free(struct program *program)
{
    text_free(&program->arguments.text);
    text_free(&program->environment.text);
    heap_free(program->image);
    heap_free(program->interpreter_image);
    if (program->file)
        file_put(program->file);
    if (program->interpreter)
        file_put(program->interpreter);
    *program = (struct program){0};
}

static bool is_blank(uint8_t byte)
{
    return byte == ' ' || byte == '\t';
}

static struct bytes trimmed(struct bytes text)
{
    while (text.length && is_blank(text.data[0]))
        text = bytes_after(text, 1);
    while (text.length && is_blank(text.data[text.length - 1]))
        text.length--;
    return text;
}

static int parse_script_line(struct bytes start, struct script_line *parsed)
{
    size_t end = MIN(bytes_find(start, '\n'), bytes_find(start, '\0'));
    struct bytes line = bytes_after(bytes_up_to(start, MIN(end, (size_t)SCRIPT_LINE_MAX)), 2);
    bool ends_in_blank = line.length && is_blank(line.data[line.length - 1]);
    line = trimmed(line);
    size_t name_length = MIN(bytes_find(line, ' '), bytes_find(line, '\t'));
    bool name_is_cut = end > SCRIPT_LINE_MAX && name_length == line.length && !ends_in_blank;
    if (name_length == 0 || name_is_cut)
        return -ENOEXEC;
    *parsed = (struct script_line){bytes_up_to(line, name_length),
                                   trimmed(bytes_after(line, name_length))};
    return 0;
}

/* Puts the interpreter, its argument and the script in place of argv[0]. */
static int insert_interpreter(struct program *program, struct script_line line, struct bytes script)
{
    struct string_block *old = &program->arguments;
    struct string_block block = {.count = old->count ? old->count - 1 : 0};
    string_block_add(&block, line.interpreter);
    if (line.argument.length)
        string_block_add(&block, line.argument);
    string_block_add(&block, script);
    if (old->count)
        text_append(&block.text, bytes_after(text_bytes(&old->text), strlen(old->text.data) + 1));
    text_free(&old->text);
    *old = block;
    return block.text.failed ? -ENOMEM : 0;
}

static int read_start(struct file *file, struct span storage, struct bytes *start)
{
    *start = bytes_up_to(span_bytes(storage), (size_t)TRY(file_read_at(file, storage, 0)));
    return 0;
}

static int open_dynamic_linker(struct program *program, struct bytes start, program_opener *open,
                               void *argument)
{
    char path[LINUX_PATH_MAX];
    uint64_t offset = program->image->interpreter.offset;
    struct span wanted = span_slice(SPAN_OF(path), 0, program->image->interpreter.length);
    if (offset + wanted.length <= start.length)
        span_copy(wanted, bytes_after(start, offset));
    else if (TRY(file_read_at(program->file, wanted, (int64_t)offset)) != (int64_t)wanted.length)
        return -EIO;
    if (path[wanted.length - 1] != '\0')
        return -ENOEXEC;
    TRY(open(argument, path, &program->interpreter));
    TRY(read_start(program->interpreter, span_up_to(SPAN_OF(path), START_BYTES), &start));
    int result = elf_read(program->interpreter, start, &program->interpreter_image);
    return result == -ENOEXEC ? -ELIBBAD : result;
}

int program_resolve(struct program *program, program_opener *open, void *argument)
{
    uint8_t storage[START_BYTES];
    struct bytes start;
    for (int depth = 0;; depth++) {
        TRY(read_start(program->file, SPAN_OF(storage), &start));
        if (!bytes_equal_string(bytes_up_to(start, 2), "#!"))
            break;
        if (depth == SCRIPT_DEPTH_MAX)
            return -ELOOP;
        struct script_line line;
        TRY(parse_script_line(start, &line));
        if (program->path_is_unreachable)
            return -ENOENT;
        TRY(insert_interpreter(
            program, line, bytes_of_string(depth ? program->arguments.text.data : program->path)));
        file_put(MOVE(program->file));
        TRY(open(argument, program->arguments.text.data, &program->file));
    }
    TRY(elf_read(program->file, start, &program->image));
    return program->image->interpreter.length ? open_dynamic_linker(program, start, open, argument)
                                              : 0;
}
