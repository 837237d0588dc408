#include "sentry/boot/copy_up.h"

#include <fcntl.h>
#include <limits.h>

#include "platform/base/codec.h"
#include "sentry/fs/bounce.h"
#include "sentry/vfs/change.h"
#include "sentry/vfs/names.h"
#include "sentry/vfs/open.h"

enum { LISTING_BYTES = 4096, NAME_OFFSET = 19 };

struct copying {
    struct fs_context *from, *to;
    struct text folders; /* the path of each that was found, and a zero after it */
};

static int copy_contents(const struct path *source, const struct path *copy)
{
    OWNED(file) from = NULL;
    OWNED(file) to = NULL;
    TRY(file_open_path(source, O_RDONLY, &from));
    TRY(file_open_path(copy, O_WRONLY, &to));
    BOUNCE_BUFFER(buffer);
    for (int64_t offset = 0, length = 0; (length = TRY(file_read_at(from, buffer, offset)));
         offset += length) {
        struct uio io = uio_from_bytes(span_bytes(span_up_to(buffer, length)));
        while (io.remaining)
            TRY(file_write(to, &io, NULL, 0));
    }
    return 0;
}

static int create_like(struct inode *source, const struct pathname *name)
{
    if (!inode_is_symlink(source))
        return name_create(name, source->attributes.mode, source->attributes.device, NULL);
    char target[PATH_MAX] = "";
    TRY(source->ops->read_link(source, span_up_to(SPAN_OF(target), PATH_MAX - 1)));
    return name_create_symlink(name, target);
}

static int copy_entry(struct copying *copying, const char *text)
{
    struct pathname name = pathname_make(copying->from, text);
    SCOPED_PATH(source);
    TRY(path_resolve(&name, 0, &source));
    struct inode *inode = path_inode(&source);
    name.context = copying->to;
    SCOPED_PATH(copy);
    TRY(create_like(inode, &name));
    TRY(path_resolve(&name, 0, &copy));
    if (inode_is_regular(inode))
        TRY(copy_contents(&source, &copy));
    else if (inode_is_directory(inode))
        text_append(&copying->folders, bytes_make(text, strlen(text) + 1));
    const struct attributes *wanted = &inode->attributes;
    TRY(path_change_owner(&copy, NULL, wanted->user, wanted->group));
    if (!inode_is_symlink(inode))
        TRY(path_change_mode(&copy, NULL, wanted->mode & ALLPERMS));
    return path_change_times(&copy, NULL, wanted->accessed, wanted->modified);
}

static int copy_listed(struct copying *copying, const char *folder, struct bytes entries)
{
    while (entries.length) {
        struct reader header = reader_make(bytes_after(entries, 2 * sizeof(uint64_t)));
        const char *name = (const char *)bytes_after(entries, NAME_OFFSET).data;
        entries = bytes_after(entries, read_u16(&header));
        if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
            continue;
        SCOPED_TEXT(path);
        text_printf(&path, "%s/%s", folder, name);
        TRY(path.failed               ? -ENOMEM
            : path.length >= PATH_MAX ? -ENAMETOOLONG
                                      : copy_entry(copying, path.data));
    }
    return 0;
}

static int copy_folder(struct copying *copying, const char *folder)
{
    struct pathname name = pathname_make(copying->from, folder);
    OWNED(file) file = NULL;
    TRY(file_open(&name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, 0, &file));
    uint8_t entries[LISTING_BYTES];
    for (int64_t length = 0; (length = TRY(file_list(file, SPAN_OF(entries), false)));)
        TRY(copy_listed(copying, folder, bytes_make(entries, length)));
    return 0;
}

int copy_up(struct filesystem *from, struct filesystem *to)
{
    OWNED(fs_context) source = fs_context_create(from, "", MOUNT_READ_ONLY);
    OWNED(fs_context) target = fs_context_create(to, "", 0);
    if (!source || !target)
        return -ENOMEM;
    struct copying copying = {.from = source, .to = target};
    int result = copy_folder(&copying, ".");
    for (size_t next = 0; result == 0 && next < copying.folders.length;) {
        char folder[PATH_MAX];
        span_copy_string(SPAN_OF(folder), bytes_of_string(&copying.folders.data[next]));
        next += strlen(folder) + 1;
        result = copy_folder(&copying, folder);
    }
    result = copying.folders.failed ? -ENOMEM : result;
    text_free(&copying.folders);
    return result;
}
