#include "sentry/fs/synthetic/content.h"

#include <inttypes.h>
#include <unistd.h>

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

static int64_t write_content(struct file *file, struct uio *io, int64_t *offset, uint32_t flags)
{
    (void)offset;
    (void)flags;
    struct synthetic_node *node = synthetic_node_of(file->inode);
    uint8_t value[PAGE_BYTES];
    int64_t length = TRY(uio_get(io, SPAN_OF(value)));
    if (length > 0)
        TRY(node->entry->store(node, bytes_make(value, length)));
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
