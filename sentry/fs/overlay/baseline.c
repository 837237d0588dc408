#include "sentry/fs/overlay/baseline.h"

#include "abi/wire/changes.h"
#include "platform/host/control.h"
#include "sentry/vfs/inode_image.h"

void baseline_record(struct text *records, struct bytes path, const struct inode *inode)
{
    struct attributes attributes = inode ? inode->attributes : (struct attributes){0};
    control_add_u32(records, (uint32_t)path.length);
    text_append(records, path);
    control_add_u32(records, attributes.mode);
    control_add_u32(records, attributes.user);
    control_add_u32(records, attributes.group);
    control_add_u64(records, (uint64_t)attributes.changed.seconds);
    control_add_u32(records, (uint32_t)attributes.changed.nanoseconds);
}

static bool is_relative_path(struct bytes path)
{
    for (;;) {
        struct bytes name = bytes_up_to(path, bytes_find(path, '/'));
        if (!is_entry_name(name) || name.length == path.length)
            return is_entry_name(name);
        path = bytes_after(path, name.length + 1);
    }
}

static bool read_former(struct reader *records, struct former *former)
{
    former->path = read_bytes(records, read_u32(records));
    former->attributes.mode = read_u32(records);
    former->attributes.user = read_u32(records);
    former->attributes.group = read_u32(records);
    former->attributes.changed.seconds = (int64_t)read_u64(records);
    former->attributes.changed.nanoseconds = read_u32(records);
    return !records->failed && former->path.length <= CHANGE_PATH_MAX &&
           is_relative_path(former->path);
}

int baseline_index(struct baseline *baseline, struct bytes records)
{
    size_t count = 0;
    for (struct reader reader = reader_make(records); read_former(&reader, &(struct former){0});)
        count++;
    if (count && !(baseline->formers = NEW_ARRAY(struct former, count)))
        return -ENOMEM;
    for (struct reader reader = reader_make(records); baseline->count < count;) {
        struct former *former = &baseline->formers[baseline->count++];
        read_former(&reader, former);
        table_insert(&baseline->by_path, &former->link, table_hash(0, former->path));
    }
    return 0;
}

void baseline_free(struct baseline *baseline)
{
    while (baseline->count > 0)
        table_remove(&baseline->by_path, &baseline->formers[--baseline->count].link);
    heap_free(MOVE(baseline->formers));
}

const struct former *baseline_find(struct baseline *baseline, struct bytes path)
{
    TABLE_FOR_EACH_MATCH (struct former, former, &baseline->by_path, table_hash(0, path), link) {
        if (bytes_equal(former->path, path)) {
            former->is_seen = true;
            return former;
        }
    }
    return NULL;
}

/* No guest can set a change time, and only a write through a mapping does not move it. */
bool differs_from_former(const struct former *former, struct inode *inode)
{
    const struct attributes *old = &former->attributes;
    if (!inode || !old->mode)
        return inode || old->mode;
    const struct attributes *new = &inode->attributes;
    if (old->mode != new->mode || old->user != new->user || old->group != new->group)
        return true;
    return !inode_is_directory(inode) &&
           (!bytes_equal(BYTES_OF(old->changed), BYTES_OF(new->changed)) ||
            node_of(inode)->was_mapped_for_writing);
}
