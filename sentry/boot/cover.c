#include "sentry/boot/cover.h"

#include <fcntl.h>

#include "sentry/boot/filesystems.h"
#include "sentry/boot/mounts.h"
#include "sentry/vfs/open.h"

/* It is on a tmpfs of its own, so nothing reaches the host's files. */
static int make_file(struct container *container, struct request *request, const char *content,
                     struct path *path)
{
    OWNED(filesystem) filesystem = NULL;
    TRY(filesystem_create_kind(container, request, CONTROL_TMPFS, "", &filesystem));
    OWNED(fs_context) own = fs_context_create(filesystem, "tmpfs", 0);
    if (!own)
        return -ENOMEM;
    struct pathname name = pathname_make(own, "/file");
    OWNED(file) file = NULL;
    TRY(file_open(&name, O_WRONLY | O_CREAT, 0444, &file));
    struct uio io = uio_from_bytes(bytes_of_string(content));
    if ((size_t)TRY(file_write(file, &io, NULL, 0)) < strlen(content))
        return -ENOSPC;
    return path_resolve(&name, 0, path);
}

static int cover(struct fs_context *fs, const char *text, bool must_exist, const struct path *file)
{
    SCOPED_PATH(point);
    struct pathname name = pathname_make(fs, text);
    if (must_exist)
        TRY(ensure_path(fs, text, false, &point));
    else if (path_resolve(&name, WALK_FOLLOW, &point) < 0)
        return 0;
    if (inode_is_directory(path_inode(&point)))
        return must_exist ? -EISDIR : 0;
    return mount_bind(fs, &point, file, MOUNT_READ_ONLY);
}

int cover_paths(struct container *container, struct request *request)
{
    SCOPED_PATH(file);
    TRY(make_file(container, request, control_read_string(&request->body), &file));
    uint32_t count = control_read_count(&request->body);
    for (uint32_t index = 0; index < count; index++) {
        const char *path = control_read_string(&request->body);
        if (path[0] != '/')
            return -EPROTO;
        TRY(request_check(request, cover(container->fs, path, index == 0, &file), "cannot add %s",
                          path));
    }
    return reader_finished(&request->body) ? 0 : -EPROTO;
}
