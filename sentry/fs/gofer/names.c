/* Finding, making, removing and moving names. Each is at most one round trip. */
#include <linux/fs.h>

#include "sentry/fs/gofer/call.h"
#include "sentry/fs/gofer/entries.h"
#include "sentry/fs/gofer/events.h"
#include "sentry/fs/gofer/operations.h"

/* A volume's files are revalidated by descriptor, which pays only where their names are cached. */
static bool wants_readers(struct node *directory)
{
    return node_share(directory)->is_volume && node_is_watched(directory);
}

static int ask_for_name(struct node *directory, struct bytes name, bool open, struct inode **found)
{
    SCOPED_EXPECTATION(expectation);
    expectation_begin(&expectation, directory, name, 0);
    SCOPED_CALL(call);
    TRY(call_begin(&call, NINEP_X_LOOKUP, directory, NULL));
    TRY(call_add_new_fid(&call));
    ninep_write_string(call.request, name);
    write_u32(call.request, open ? NINEP_LOOKUP_OPEN : 0);
    TRY(call_send(&call));
    TRY(call_read_node(&call, found));
    struct node *node = node_of(*found);
    if (expectation.contested) {
        node_mark_stale(node);
        node->owner_in_doubt = true;
    }
    OWNED(host_file) reader = exchange_take_donation(&call.exchange);
    if (node->came_linked)
        drop_descriptor(&node->reader);
    if (reader)
        node_keep_reader(node, reader);
    return 0;
}

int gofer_lookup(struct inode *directory, struct bytes name, uint32_t open_flags,
                 struct inode **found)
{
    struct node *parent = node_of(directory);
    if (directory_lacks(parent, name))
        return -ENOENT;
    bool open = open_flags != NOT_OPENING && !(open_flags & (O_ACCMODE | O_PATH));
    int result = ask_for_name(parent, name, open, found);
    if (result == -ENOENT)
        directory_note_miss(parent);
    return result;
}

static void note_entry(struct node *directory, struct bytes name, const struct inode *inode)
{
    if (directory->entries.fetched)
        (void)entries_put(&directory->entries, name, inode->attributes.number,
                          inode->attributes.mode);
}

/* Reads the request's own events. If it failed, any that came were the host's after all. */
static int settle(struct expectation *expectation, int result)
{
    struct node *directory = expectation->directory;
    events_drain(node_gofer(directory));
    bool misjudged = result == -EEXIST || result == -ENOENT || result == -ENOMEM;
    if (result < 0 && (expectation->met || misjudged)) {
        node_mark_stale(directory);
        entries_distrust(&directory->entries);
        invalidate_name(&directory->inode, expectation->name);
    }
    return result;
}

static void keep_new_descriptors(struct node *node, struct call *call, uint32_t access)
{
    OWNED(host_file) opened = exchange_take_donation(&call->exchange);
    OWNED(host_file) reader =
        access == O_RDONLY ? MOVE(opened) : exchange_take_donation(&call->exchange);
    if (reader)
        node_keep_reader(node, reader);
    node->created = MOVE(opened);
    node->created_access = access;
}

static int ask_to_make(struct node *directory, struct bytes name, const struct creation *creation,
                       struct inode **created)
{
    bool opening = creation->open_flags != NOT_OPENING;
    uint32_t access = opening ? MIN(creation->open_flags & O_ACCMODE, (uint32_t)O_RDWR) : O_RDONLY;
    bool with_reader = access != O_RDONLY && wants_readers(directory);
    SCOPED_CALL(call);
    TRY(call_begin(&call, NINEP_X_MAKE, directory, NULL));
    TRY(call_add_new_fid(&call));
    ninep_write_string(call.request, name);
    write_u32(call.request, creation->mode);
    write_u32(call.request, access | (with_reader ? NINEP_MAKE_READER : 0));
    write_u32(call.request, creation->user);
    write_u32(call.request, creation->group);
    write_u64(call.request, creation->device);
    ninep_write_string(call.request, creation->target);
    TRY(call_send(&call));
    OWNED(inode) inode = NULL;
    TRY(call_read_node(&call, &inode));
    TRY(call_read_stat(&call, &call.first));
    struct node *node = node_of(inode);
    node->is_plainly_ours = true;
    keep_new_descriptors(node, &call, access);
    if (inode_is_directory(inode) && node_is_watched(node) && !node->entries.fetched)
        node->entries.fetched = node->entries.complete = true;
    if (name.length)
        note_entry(directory, name, inode);
    *created = MOVE(inode);
    return 0;
}

/* The Gofer gives the file its owner afterwards, which raises IN_ATTRIB. */
int gofer_create(struct inode *directory, struct bytes name, const struct creation *creation,
                 struct inode **created)
{
    SCOPED_EXPECTATION(expectation);
    expectation_begin(&expectation, node_of(directory), name, IN_CREATE | IN_ATTRIB);
    TRY(settle(&expectation, ask_to_make(node_of(directory), name, creation, created)));
    if (expectation.contested)
        node_mark_stale(node_of(*created));
    return 0;
}

int gofer_create_unnamed(struct inode *directory, const struct creation *creation,
                         struct inode **created)
{
    return ask_to_make(node_of(directory), (struct bytes){0}, creation, created);
}

static int ask_to_link(struct node *directory, struct bytes name, struct node *node)
{
    SCOPED_CALL(call);
    TRY(call_begin(&call, NINEP_X_LINK, directory, node));
    write_u32(call.request, call.second.fid->number);
    ninep_write_string(call.request, name);
    TRY(call_send(&call));
    TRY(call_read_stat(&call, &call.second));
    note_entry(directory, name, &node->inode);
    return call_read_stat(&call, &call.first);
}

int gofer_link(struct inode *directory, struct bytes name, struct inode *inode)
{
    SCOPED_OWN_CHANGE(node_of(inode));
    SCOPED_EXPECTATION(expectation);
    expectation_begin(&expectation, node_of(directory), name, IN_CREATE);
    return settle(&expectation, ask_to_link(node_of(directory), name, node_of(inode)));
}

static void note_lost_link(struct inode *inode, uint32_t links_before)
{
    struct node *node = node_of(inode);
    inode->attributes.links = inode_is_directory(inode) || !links_before ? 0 : links_before - 1;
    inode_mark_changed(inode);
    node_mark_stale(node);
    if (inode->attributes.links == 0 && !node->fid)
        node_forget_identity(node);
}

static int ask_to_unlink(struct node *directory, struct bytes name, struct inode *victim)
{
    uint32_t links = victim->attributes.links;
    bool survives = links > 1 && !inode_is_directory(victim) && node_of(victim)->fid;
    SCOPED_CALL(call);
    TRY(call_begin(&call, NINEP_X_UNLINK, directory, survives ? node_of(victim) : NULL));
    ninep_write_string(call.request, name);
    write_u32(call.request, inode_is_directory(victim) ? AT_REMOVEDIR : 0);
    if (survives)
        write_u32(call.request, call.second.fid->number);
    TRY(call_send(&call));
    entries_remove(&directory->entries, name);
    if (survives)
        TRY(call_read_stat(&call, &call.second));
    else
        note_lost_link(victim, links);
    return call_read_stat(&call, &call.first);
}

int gofer_remove(struct inode *directory, struct bytes name, struct inode *victim)
{
    SCOPED_OWN_CHANGE(node_of(victim));
    SCOPED_EXPECTATION(expectation);
    expectation_begin(&expectation, node_of(directory), name, IN_DELETE);
    return settle(&expectation, ask_to_unlink(node_of(directory), name, victim));
}

static int ask_to_rename(const struct renaming *renaming)
{
    struct node *from = node_of(renaming->old_directory);
    struct node *to = node_of(renaming->new_directory);
    uint32_t replaced_links = renaming->replaced ? renaming->replaced->attributes.links : 0;
    SCOPED_CALL(call);
    TRY(call_begin(&call, NINEP_X_RENAME, from, to));
    ninep_write_string(call.request, renaming->old_name);
    write_u32(call.request, call.second.fid->number);
    ninep_write_string(call.request, renaming->new_name);
    write_u32(call.request, renaming->flags);
    TRY(call_send(&call));

    entries_remove(&from->entries, renaming->old_name);
    note_entry(to, renaming->new_name, renaming->moved);
    node_mark_stale(node_of(renaming->moved));
    if (renaming->flags & RENAME_EXCHANGE) {
        note_entry(from, renaming->old_name, renaming->replaced);
        node_mark_stale(node_of(renaming->replaced));
    } else if (renaming->replaced) {
        note_lost_link(renaming->replaced, replaced_links);
    }
    TRY(call_read_stat(&call, &call.first));
    return call_read_stat(&call, &call.second);
}

int gofer_rename(const struct renaming *renaming)
{
    uint32_t both_ways = renaming->flags & RENAME_EXCHANGE ? IN_MOVE : 0;
    SCOPED_OWN_CHANGE(node_of(renaming->moved));
    SCOPED_OWN_CHANGE(node_of(renaming->replaced));
    SCOPED_EXPECTATION(old_name);
    SCOPED_EXPECTATION(new_name);
    expectation_begin(&old_name, node_of(renaming->old_directory), renaming->old_name,
                      IN_MOVED_FROM | both_ways);
    expectation_begin(&new_name, node_of(renaming->new_directory), renaming->new_name,
                      IN_MOVED_TO | both_ways);
    int result = settle(&old_name, ask_to_rename(renaming));
    return result < 0 ? settle(&new_name, result) : 0;
}
