#include "sentry/vfs/dnotify.h"

#include <signal.h>
#include <sys/inotify.h>

struct dnotify {
    struct list_link link;
    struct file *file;
    uint32_t wanted;
    uint32_t departure; /* the cookie of the last name that was moved away */
};

void dnotify_drop(struct file *file)
{
    if (!file->dnotify)
        return;
    list_remove(&file->dnotify->link);
    heap_free(MOVE(file->dnotify));
}

int dnotify_set(struct file *file, uint32_t wanted)
{
    struct inode *directory = file->inode;
    if (!(wanted & ~DN_MULTISHOT)) {
        dnotify_drop(file);
        return 0;
    }
    if (!inode_is_directory(directory))
        return -ENOTDIR;
    if (directory->ops->watch)
        TRY(directory->ops->watch(directory));
    if (!file->dnotify) {
        file->dnotify = NEW(struct dnotify);
        if (!file->dnotify)
            return -ENOMEM;
        file->dnotify->file = file;
        list_append(&directory->dnotifies, &file->dnotify->link);
    }
    file->dnotify->wanted |= wanted;
    return 0;
}

static uint32_t events_for(uint32_t mask)
{
    return (mask & IN_ACCESS ? DN_ACCESS : 0) | (mask & IN_MODIFY ? DN_MODIFY : 0) |
           (mask & IN_ATTRIB ? DN_ATTRIB : 0) | (mask & (IN_CREATE | IN_MOVED_TO) ? DN_CREATE : 0) |
           (mask & (IN_DELETE | IN_MOVED_FROM) ? DN_DELETE : 0);
}

void dnotify_report(struct inode *directory, uint32_t mask, uint32_t cookie)
{
    LIST_FOR_EACH (struct dnotify, watch, &directory->dnotifies, link) {
        if (mask & IN_MOVED_FROM)
            watch->departure = cookie;
        bool renamed_within = (mask & IN_MOVED_TO) && watch->departure == cookie;
        if (!(watch->wanted & (events_for(mask) | (renamed_within ? DN_RENAME : 0))))
            continue;
        file_signal_owner(watch->file, SIGIO, POLLMSG);
        if (!(watch->wanted & DN_MULTISHOT))
            dnotify_drop(watch->file);
    }
}

int dnotify_visit(struct image *image, struct file *file)
{
    uint32_t wanted = file->dnotify ? file->dnotify->wanted : 0;
    VISIT(image, wanted);
    return image->loading ? dnotify_set(file, wanted) : image->error;
}
