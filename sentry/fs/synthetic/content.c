#include "sentry/fs/synthetic/content.h"

#include <inttypes.h>
#include <unistd.h>

#include "sentry/kernel/task.h"

struct snapshot {
    struct mutex lock;
    struct text text;
    bool taken;
};

int content_generate(struct synthetic_node *node, struct text *text)
{
    if (node->entry->text)
        text_append(text, bytes_of_string(node->entry->text));
    else
        TRY(node->entry->show(node, text));
    return text->failed ? -ENOMEM : 0;
}

static int64_t read_content(struct file *file, struct uio *io, int64_t *offset, uint32_t flags)
{
    (void)flags;
    struct snapshot *snapshot = file->data;
    SCOPED_LOCK(&snapshot->lock);
    if (*offset == 0 || !snapshot->taken) {
        text_free(&snapshot->text);
        snapshot->taken = false;
        TRY(content_generate(synthetic_node_of(file->inode), &snapshot->text));
        snapshot->taken = true;
    }
    if ((uint64_t)*offset >= snapshot->text.length)
        return 0;
    int64_t length = TRY(uio_put(io, bytes_after(text_bytes(&snapshot->text), *offset)));
    *offset += length;
    return length;
}

bool content_was_written(const struct kernel *kernel, const struct synthetic_entry *entry)
{
    for (size_t index = 0; index < ARRAY_LENGTH(kernel->written_settings); index++) {
        if (kernel->written_settings[index] == entry)
            return true;
    }
    return false;
}

void content_note_written(struct kernel *kernel, const struct synthetic_entry *entry)
{
    if (content_was_written(kernel, entry))
        return;
    size_t index = 0;
    while (index < ARRAY_LENGTH(kernel->written_settings) && kernel->written_settings[index])
        index++;
    CHECK(index < ARRAY_LENGTH(kernel->written_settings));
    kernel->written_settings[index] = entry;
}

static int64_t write_content(struct file *file, struct uio *io, int64_t *offset, uint32_t flags)
{
    (void)offset;
    (void)flags;
    struct synthetic_node *node = synthetic_node_of(file->inode);
    uint8_t value[PAGE_BYTES];
    int64_t length = TRY(uio_get(io, SPAN_OF(value)));
    if (length == 0)
        return 0;
    TRY(node->entry->store(node, bytes_make(value, length)));
    if (!node->process && task_current_or_null())
        content_note_written(node->kernel, node->entry);
    return length;
}

static int64_t seek_content(struct file *file, int64_t offset, int whence)
{
    if (whence != SEEK_SET && whence != SEEK_CUR)
        return -EINVAL;
    return file_seek_plainly(file, offset, whence, 0);
}

static void release_content(struct file *file)
{
    struct snapshot *snapshot = file->data;
    text_free(&snapshot->text);
    heap_free(snapshot);
}

int content_open(struct file *file)
{
    static const struct file_ops ops = {
        .seekable = true,
        .kind = &synthetic_file_kind,
        .read = read_content,
        .write = write_content,
        .seek = seek_content,
        .release = release_content,
    };
    if (file->writable && !synthetic_node_of(file->inode)->entry->store)
        return -EACCES;
    file->ops = &ops;
    file->data = NEW(struct snapshot);
    return file->data ? 0 : -ENOMEM;
}

/* The new mounts may show another kind of file there, which has no use for the text. */
static int describe_content(struct image *image, uint32_t flags, struct file **file)
{
    TRY(file_describe_by_path(image, flags, file));
    struct snapshot unused = {0};
    struct snapshot *snapshot = (*file)->ops->read == read_content ? (*file)->data : &unused;
    struct bytes text = text_bytes(&snapshot->text);
    if (VISIT(image, snapshot->taken))
        image_bytes(image, &text, SIZE_MAX, &snapshot->text);
    text_free(&unused.text);
    return image->error;
}

const struct file_kind synthetic_file_kind = {"synthetic", describe_content};

int synthetic_show_argument(struct synthetic_node *node, struct text *text)
{
    text_printf(text, "%" PRId64 "\n", node->entry->argument);
    return 0;
}

static bool is_blank(uint8_t byte)
{
    return byte == ' ' || byte == '\t' || byte == '\n' || byte == '\0';
}

int synthetic_parse_number(struct bytes value, int64_t lowest, int64_t highest, int64_t *number)
{
    while (value.length > 0 && is_blank(value.data[0]))
        value = bytes_after(value, 1);
    while (value.length > 0 && is_blank(value.data[value.length - 1]))
        value.length--;
    bool negative = value.length > 0 && value.data[0] == '-';
    value = bytes_after(value, negative);
    int64_t total = 0;
    for (size_t index = 0; index < value.length; index++) {
        int digit = value.data[index] - '0';
        if (digit < 0 || digit > 9 || total > (INT64_MAX - digit) / 10)
            return -EINVAL;
        total = total * 10 + digit;
    }
    total = negative ? -total : total;
    if (value.length == 0 || total < lowest || total > highest)
        return -EINVAL;
    *number = total;
    return 0;
}
