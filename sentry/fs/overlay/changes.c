/* Comparing the overlay with what is below it. Only what a guest has touched is visited. */
#include <unistd.h>

#include "abi/wire/changes.h"
#include "platform/host/control.h"
#include "sentry/fs/overlay/baseline.h"

enum { PIECE_BYTES = 64 * 1024 };

struct comparison {
    struct overlay *overlay;
    int fd;
    bool with_contents;
    struct text output;
    struct baseline baseline; /* for its paths, in place of what is below */
    struct text *records;     /* with this, a baseline is recorded and nothing is compared */
    struct list pending;      /* folders whose entries have yet to be compared */
    uint8_t old_piece[PIECE_BYTES], new_piece[PIECE_BYTES];
};

/* One path, below and above. Either may be missing. */
struct pair {
    struct list_link link;
    struct text path;
    struct dentry *old;
    struct inode *new;
    bool vanished; /* the host has removed the file that a guest changed */
};

static void pair_free(struct pair *pair)
{
    text_free(&pair->path);
    OWNED(dentry) old = pair->old;
    OWNED(inode) new = pair->new;
    heap_free(pair);
}
DEFINE_OWNED(pair, pair_free);

static int flush(struct comparison *comparison)
{
    if (comparison->output.failed)
        return -ENOMEM;
    int fd = comparison->fd;
    for (struct bytes rest = text_bytes(&comparison->output); rest.length;)
        rest = bytes_after(
            rest, (size_t)TRY(HOST_CALL(HOST_LONG, host_write(fd, rest, HOST_OWN_POSITION, 0))));
    comparison->output.length = 0;
    return 0;
}

static int flush_if_full(struct comparison *comparison)
{
    return comparison->output.length < PIECE_BYTES ? 0 : flush(comparison);
}

/* Gives NULL for bytes that the overlay holds. */
static int open_source(struct comparison *comparison, struct inode *inode, struct file **source)
{
    return reads_through(inode) ? lower_open(comparison->overlay, origin_of(inode)->lower, source)
                                : 0;
}

static int64_t read_piece(struct inode *inode, struct file *source, struct span to, int64_t offset)
{
    return source ? file_read_at(source, to, offset)
                  : contents_read(&node_of(inode)->contents, to, offset);
}

static struct bytes link_target(struct inode *link, struct span storage)
{
    return span_bytes(span_up_to(storage, (size_t)MAX(link->ops->read_link(link, storage), 0)));
}

/* What cannot be read counts as different. */
static bool same_bytes(struct comparison *comparison, const struct pair *pair)
{
    struct span old_piece = SPAN_OF(comparison->old_piece);
    struct span new_piece = SPAN_OF(comparison->new_piece);
    if (inode_is_symlink(pair->new))
        return bytes_equal(link_target(pair->old->inode, old_piece),
                           link_target(pair->new, new_piece));
    if (!inode_is_regular(pair->new))
        return pair->old->inode->attributes.device == pair->new->attributes.device;
    OWNED(file) old = NULL;
    OWNED(file) new = NULL;
    if (pair->old->inode->attributes.size != pair->new->attributes.size ||
        lower_open(comparison->overlay, pair->old, &old) < 0 ||
        open_source(comparison, pair->new, &new) < 0)
        return false;
    for (int64_t offset = 0;; offset += PIECE_BYTES) {
        int64_t count = file_read_at(old, old_piece, offset);
        if (count < 0 || read_piece(pair->new, new, new_piece, offset) != count ||
            memcmp(old_piece.data, new_piece.data, (size_t)count) != 0)
            return false;
        if (count < PIECE_BYTES)
            return true;
    }
}

static bool is_in_place(const struct pair *pair)
{
    return pair->old && pair->new &&origin_of(pair->new) &&
           origin_of(pair->new)->lower->inode == pair->old->inode;
}

static bool differs(struct comparison *comparison, const struct pair *pair)
{
    if (!pair->old || !pair->new)
        return pair->old || pair->new;
    const struct attributes *old = &pair->old->inode->attributes;
    const struct attributes *new = &pair->new->attributes;
    bool in_place = is_in_place(pair);
    if ((!in_place || origin_of(pair->new)->altered) &&
        (old->mode != new->mode || old->user != new->user || old->group != new->group))
        return true;
    return !(in_place && reads_through(pair->new)) && !same_bytes(comparison, pair);
}

static void add_extent(struct text *output, int64_t offset, struct bytes data)
{
    control_add_u32(output, (uint32_t)data.length);
    control_add_u64(output, (uint64_t)offset);
    text_append(output, data);
}

static int add_contents(struct comparison *comparison, struct inode *inode, int64_t size)
{
    OWNED(file) source = NULL;
    TRY(open_source(comparison, inode, &source));
    for (int64_t offset = 0; offset < size;) {
        int64_t data = source ? file_seek(source, offset, SEEK_DATA)
                              : contents_seek(&node_of(inode)->contents, offset, SEEK_DATA);
        if (data == -ENXIO || data >= size)
            break;
        offset = TRY(data);
        struct span piece = span_up_to(SPAN_OF(comparison->new_piece), (size_t)(size - offset));
        int64_t count = TRY(read_piece(inode, source, piece, offset));
        if (count == 0)
            break;
        add_extent(&comparison->output, offset, span_bytes(span_up_to(piece, (size_t)count)));
        TRY(flush_if_full(comparison));
        offset += count;
    }
    return 0;
}

static void add_mode_and_time(struct text *output, uint32_t mode, struct linux_timespec time)
{
    control_add_u32(output, mode);
    control_add_u64(output, (uint64_t)time.seconds);
    control_add_u32(output, (uint32_t)time.nanoseconds);
}

static int add_change(struct comparison *comparison, const struct pair *pair,
                      const struct former *former)
{
    struct text *output = &comparison->output;
    struct attributes new = pair->new ? pair->new->attributes : (struct attributes){0};
    struct attributes old = pair->old ? pair->old->inode->attributes
                                      : (struct attributes){.mode = pair->vanished ? new.mode : 0};
    if (former)
        old = (struct attributes){.mode = former->attributes.mode,
                                  .changed.seconds = CHANGE_SINCE_CHECKPOINT};
    control_add_string(output, pair->path.data);
    add_mode_and_time(output, old.mode, old.changed);
    add_mode_and_time(output, new.mode, new.modified);
    if (S_ISLNK(new.mode)) {
        struct bytes target = link_target(pair->new, SPAN_OF(comparison->new_piece));
        control_add_u64(output, target.length);
        add_extent(output, 0, target);
    } else {
        control_add_u64(output, S_ISREG(new.mode) ? (uint64_t) new.size : 0);
    }
    if (S_ISREG(new.mode) && comparison->with_contents)
        TRY(add_contents(comparison, pair->new, new.size));
    control_add_u32(output, 0);
    return flush_if_full(comparison);
}

static int compare_pair(struct comparison *comparison, const struct pair *pair)
{
    if (comparison->records) {
        baseline_record(comparison->records, text_bytes(&pair->path), pair->new);
        return 0;
    }
    const struct former *former = baseline_find(&comparison->baseline, text_bytes(&pair->path));
    bool is_change = former ? differs_from_former(former, pair->new) : differs(comparison, pair);
    return is_change ? add_change(comparison, pair, former) : 0;
}

static bool old_is_folder(const struct pair *pair)
{
    return pair->old && inode_is_directory(pair->old->inode);
}

static bool new_is_folder(const struct pair *pair)
{
    return pair->new &&inode_is_directory(pair->new);
}

static int unless_missing(int result)
{
    return result == -ENOENT ? 0 : result;
}

static int find_pair(const struct pair *parent, struct bytes name, struct pair *pair)
{
    if (parent->path.length)
        text_printf(&pair->path, "%s/", parent->path.data);
    text_append(&pair->path, name);
    if (pair->path.failed || pair->path.length > CHANGE_PATH_MAX)
        return pair->path.failed ? -ENOMEM : -ENAMETOOLONG;
    if (old_is_folder(parent))
        TRY(unless_missing(lower_lookup(parent->old, name, NOT_OPENING, &pair->old)));
    if (new_is_folder(parent))
        TRY(unless_missing(overlay_lookup(parent->new, name, NOT_OPENING, &pair->new)));
    if (pair->old)
        TRY(inode_refresh(pair->old->inode));
    pair->vanished = !pair->old && is_in_place(parent) && has_whiteout(parent->new, name);
    return pair->new ? inode_refresh(pair->new) : 0;
}

/* With `only_removed`, a name that the overlay shows is left to another pass. */
static int compare_name(struct comparison *comparison, const struct pair *parent, struct bytes name,
                        bool only_removed)
{
    OWNED(pair) pair = NEW(struct pair);
    if (!pair)
        return -ENOMEM;
    TRY(find_pair(parent, name, pair));
    if (only_removed && pair->new)
        return 0;
    TRY(compare_pair(comparison, pair));
    if (old_is_folder(pair) || new_is_folder(pair))
        list_prepend(&comparison->pending, &MOVE(pair)->link);
    return 0;
}

static int compare_listed(struct comparison *comparison, const struct pair *parent,
                          const struct text *entries, bool only_removed)
{
    if (entries->failed)
        return -ENOMEM;
    struct reader reader = reader_make(text_bytes(entries));
    for (struct listed entry; read_listed(&reader, &entry);)
        TRY(compare_name(comparison, parent, entry.name, only_removed));
    return 0;
}

/* Whiteouts are only ever appended, so the list can be followed across a block. */
static int compare_whiteouts(struct comparison *comparison, const struct pair *folder)
{
    for (struct list_link *link = origin_of(folder->new)->whiteouts.first; link;
         link = link->next) {
        const struct whiteout *whiteout = LINK_OWNER(link, struct whiteout, link);
        TRY(compare_name(comparison, folder, bytes_make(whiteout->name, whiteout->length), true));
    }
    return 0;
}

static int compare_folder(struct comparison *comparison, const struct pair *folder)
{
    SCOPED_TEXT(shown);
    SCOPED_TEXT(former);
    if (is_in_place(folder)) {
        list_own(folder->new, &shown);
        TRY(compare_listed(comparison, folder, &shown, false));
        return compare_whiteouts(comparison, folder);
    }
    if (new_is_folder(folder))
        TRY(list_merged(folder->new, &shown));
    if (old_is_folder(folder))
        TRY(list_lower(comparison->overlay, folder->old, &former));
    TRY(compare_listed(comparison, folder, &shown, false));
    return compare_listed(comparison, folder, &former, true);
}

static struct pair *create_root_pair(const struct overlay *overlay)
{
    struct pair *root = NEW(struct pair);
    if (root) {
        root->old = dentry_take(overlay->lower->root);
        root->new = inode_take(overlay->tmpfs.filesystem.root->inode);
    }
    return root;
}

static int compare_tree(struct comparison *comparison, struct text *culprit)
{
    struct filesystem *filesystem = &comparison->overlay->tmpfs.filesystem;
    struct pair *root = create_root_pair(comparison->overlay);
    if (!root)
        return -ENOMEM;
    list_append(&comparison->pending, &root->link);
    filesystem->ops->synchronize(filesystem);
    while (!list_is_empty(&comparison->pending)) {
        OWNED(pair) folder = LIST_POP(&comparison->pending, struct pair, link);
        int result = compare_folder(comparison, folder);
        if (result < 0) {
            text_append(culprit, text_bytes(&folder->path));
            return result;
        }
    }
    return 0;
}

static int compare_path(struct comparison *comparison, struct bytes path)
{
    OWNED(pair) pair = create_root_pair(comparison->overlay);
    while (pair && path.length) {
        struct bytes name = bytes_up_to(path, bytes_find(path, '/'));
        path = bytes_after(path, MIN(name.length + 1, path.length));
        OWNED(pair) parent = MOVE(pair);
        if ((pair = NEW(struct pair)))
            TRY(find_pair(parent, name, pair));
    }
    return pair ? compare_pair(comparison, pair) : -ENOMEM;
}

/* What was made before a checkpoint and removed since has left no trace in the tree. */
static int compare_all(struct comparison *comparison, struct text *culprit)
{
    struct baseline *baseline = &comparison->baseline;
    TRY(baseline_index(baseline, text_bytes(&comparison->overlay->baseline)));
    TRY(compare_tree(comparison, culprit));
    for (size_t index = 0; index < baseline->count; index++) {
        if (!baseline->formers[index].is_seen)
            TRY(compare_path(comparison, baseline->formers[index].path));
    }
    control_add_string(&comparison->output, "");
    control_add_string(&comparison->output, "");
    return flush(comparison);
}

static void comparison_free(struct comparison *comparison)
{
    while (!list_is_empty(&comparison->pending))
        pair_free(LIST_POP(&comparison->pending, struct pair, link));
    baseline_free(&comparison->baseline);
    text_free(&comparison->output);
    heap_free(comparison);
}
DEFINE_OWNED(comparison, comparison_free);

int overlay_write_changes(struct filesystem *filesystem, int fd, bool with_contents,
                          struct text *culprit)
{
    OWNED(comparison) comparison = NEW_ARRAY(struct comparison, 1);
    if (!comparison)
        return -ENOMEM;
    comparison->overlay = overlay_of(filesystem);
    comparison->fd = fd;
    comparison->with_contents = with_contents;
    return compare_all(comparison, culprit);
}

int overlay_record_baseline(struct overlay *overlay, struct text *records)
{
    OWNED(comparison) comparison = NEW_ARRAY(struct comparison, 1);
    if (!comparison)
        return -ENOMEM;
    comparison->overlay = overlay;
    comparison->records = records;
    SCOPED_TEXT(culprit);
    return compare_tree(comparison, &culprit);
}
