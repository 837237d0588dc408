/* The bytes of regular files in a checkpoint: held in it, or left on the host and recognised. */
#define XXH_INLINE_ALL
#include <unistd.h>
#include <xxhash.h>

#include "sentry/vfs/dentry.h"
#include "sentry/vfs/inode_image.h"
#include "sentry/vfs/vfs.h"

enum { PIECE_BYTES = 256 * 1024 };

/* A file that watches, leases and ETXTBSY know nothing of, and a buffer for it. */
struct access {
    struct file *file;
    struct span buffer;
};

static void access_end(struct access *access)
{
    OWNED(file) file = access->file;
    if (file && file->ops && file->ops->release)
        file->ops->release(file);
    heap_free(access->buffer.data);
}
#define SCOPED_ACCESS(name) __attribute__((cleanup(access_end))) struct access name = {0}

static int access_begin(struct access *access, struct inode *inode, uint32_t mode, int64_t size)
{
    size_t length = (size_t)MIN(size, (int64_t)PIECE_BYTES);
    uint8_t *buffer = NEW_ARRAY(uint8_t, length + 1);
    access->buffer = span_make(buffer, length);
    OWNED(dentry) dentry = buffer ? dentry_create(NULL, (struct bytes){0}, inode) : NULL;
    struct path path = {inode->filesystem->vfs->anonymous, dentry};
    OWNED(file) file = dentry ? file_create(&path, mode | O_NOATIME) : NULL;
    TRY(file ? inode->ops->open(inode, file) : -ENOMEM);
    access->file = MOVE(file);
    return 0;
}

/* Reads the next data from `*offset` on, and moves that to its start. Gives zero at the end. */
static int64_t read_extent(struct access *access, int64_t *offset, int64_t size)
{
    struct file *file = access->file;
    int64_t start = *offset < size ? file->ops->seek(file, *offset, SEEK_DATA) : -ENXIO;
    if (start == -ENXIO || start >= size)
        return 0;
    *offset = TRY(start);
    int64_t end = MIN(TRY(file->ops->seek(file, start, SEEK_HOLE)), size);
    struct uio io = uio_to_span(span_up_to(access->buffer, (size_t)MAX(end - start, 0)));
    return file->ops->read(file, &io, &start, 0);
}

static int save_extents(struct image *image, struct access *access, int64_t size)
{
    for (int64_t offset = 0, length = 1; length > 0 && !image->error; offset += length) {
        length = TRY(read_extent(access, &offset, size));
        image_unsigned(image, (uint64_t)length, PIECE_BYTES);
        if (length > 0)
            image_signed(image, offset, 0, size);
        image_span(image, span_up_to(access->buffer, (size_t)length));
    }
    return image->error;
}

static int load_extents(struct image *image, struct access *access, int64_t size)
{
    struct file *file = access->file;
    struct attribute_change resizing = {.fields = CHANGE_SIZE, .size = size, .file = file};
    TRY(file->inode->ops->change(file->inode, &resizing));
    for (size_t length; (length = image_unsigned(image, 0, access->buffer.length));) {
        int64_t offset = image_signed(image, 0, 0, size - (int64_t)length);
        struct span piece = span_up_to(access->buffer, length);
        image_span(image, piece);
        TRY(image->error);
        for (struct uio io = uio_from_bytes(span_bytes(piece)); io.remaining;) {
            if (TRY(file->ops->write(file, &io, &offset, 0)) == 0)
                return -ENOSPC;
        }
    }
    return image->error;
}

int inode_visit_contents(struct image *image, struct inode *inode)
{
    int64_t size = image_signed(image, inode->attributes.size, 0, INT64_MAX);
    if (size == 0)
        return image->error;
    SCOPED_ACCESS(access);
    TRY(access_begin(&access, inode, image->loading ? O_RDWR : O_RDONLY, size));
    return image->loading ? load_extents(image, &access, size) : save_extents(image, &access, size);
}

/* A copy may have zeros for holes, so pages of zeros are left out and the rest are numbered. */
static uint64_t hash_pages(uint64_t hash, struct bytes data, int64_t offset)
{
    static const uint8_t zeros[PAGE_BYTES];
    for (uint64_t position = (uint64_t)offset; data.length; position += PAGE_BYTES) {
        struct bytes page = bytes_up_to(data, PAGE_BYTES);
        if (memcmp(page.data, zeros, page.length) != 0) {
            uint64_t chain[] = {hash, position, XXH3_64bits(page.data, page.length)};
            hash = XXH3_64bits(chain, sizeof(chain));
        }
        data = bytes_after(data, page.length);
    }
    return hash;
}

int inode_hash_contents(struct inode *inode, uint64_t *hash)
{
    int64_t size = inode->attributes.size;
    *hash = 0;
    if (size == 0)
        return 0;
    SCOPED_ACCESS(access);
    TRY(access_begin(&access, inode, O_RDONLY, size));
    struct file *file = access.file;
    for (int64_t offset = 0; offset < size;) {
        int64_t data = file->ops->seek(file, offset, SEEK_DATA);
        if (data == -ENXIO)
            break;
        int64_t start = offset = MAX(offset, (int64_t)page_floor((uint64_t)TRY(data)));
        struct uio io = uio_to_span(access.buffer);
        int64_t length = TRY(file->ops->read(file, &io, &offset, 0));
        if (length == 0)
            break;
        *hash = hash_pages(*hash, span_bytes(span_up_to(access.buffer, (size_t)length)), start);
    }
    return 0;
}

/* The bundle may be a copy, so other times only mean that the bytes must be compared. */
static int visit_version(struct image *image, struct file *file)
{
    struct inode *inode = file->inode;
    TRY(inode_refresh(inode));
    struct attributes was = inode->attributes;
    uint64_t hash = 0;
    if (!image->loading)
        TRY(inode_hash_contents(inode, &hash));
    VISIT(image, was.size);
    image_timespec(image, &was.modified);
    image_timespec(image, &was.changed);
    uint64_t hash_was = image_unsigned(image, hash, UINT64_MAX);
    const struct attributes *now = &inode->attributes;
    if (!image->loading || image->error ||
        (was.size == now->size && bytes_equal(BYTES_OF(was.modified), BYTES_OF(now->modified)) &&
         bytes_equal(BYTES_OF(was.changed), BYTES_OF(now->changed))))
        return image->error;
    if (was.size == now->size)
        TRY(inode_hash_contents(inode, &hash));
    if (was.size != now->size || hash != hash_was)
        return path_fail(image, &file->path, -ESTALE,
                         "it is mapped into memory, and has changed since the checkpoint");
    return 0;
}

static bool may_be_left_on_host(const struct inode *inode)
{
    return inode_is_regular(inode) && inode->ops->kind && inode->ops->kind->is_left_on_host;
}

static int visit_unchanged(struct image *image, struct file *file)
{
    struct inode *inode = file->inode;
    bool follows = !image->loading && may_be_left_on_host(inode) &&
                   TRY(image_first_time(image, inode)) &&
                   inode->ops->kind->is_left_on_host(image, inode);
    if (!VISIT(image, follows))
        return image->error;
    if (!may_be_left_on_host(inode))
        return path_fail(image, &file->path, -EINVAL,
                         "it is mapped into memory, and is no longer the host's");
    return path_check(image, &file->path, visit_version(image, file));
}

int file_visit_mapped(struct image *image, struct file *file, const struct host_file *mapped,
                      bool shared, struct file **shown)
{
    struct inode *inode = file->inode;
    const struct inode_kind *kind = inode_is_regular(inode) ? inode->ops->kind : NULL;
    bool may_have_left = kind && kind->has_left;
    bool has_left = !image->loading && may_have_left && kind->has_left(inode, mapped);
    if (!VISIT(image, has_left)) {
        *shown = file_take(file);
        return shared ? image->error : visit_unchanged(image, file);
    }
    int result = may_have_left ? kind->open_former(image, inode, shown) : -ENOENT;
    if (result == -ENOENT)
        return path_fail(image, &file->path, result,
                         "it was mapped before it was written, and the host's file has gone");
    TRY(path_check(image, &file->path, result));
    bool follows = !image->loading && !shared && TRY(image_first_time(image, (*shown)->inode));
    return VISIT(image, follows) ? path_check(image, &file->path, visit_version(image, *shown))
                                 : image->error;
}
