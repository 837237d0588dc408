/*
 * The Gofer's files as inodes, and what is cached about them.
 *
 * A node needs no fid: the most recently used have one, and any other is found again by its name,
 * in the same round trip as the request that needs it. An open file keeps its fid.
 */
#pragma once

#include "sentry/fs/gofer/connection.h"
#include "sentry/vfs/file.h"

struct gofer {
    struct refcount references;
    struct connection *connection;
    struct list shares;
    uint64_t allowance; /* drawn from its quota and not yet spent; or NINEP_NO_QUOTA */

    /* Nodes that have a fid and are not open, least recently used first. */
    struct list idle_files, idle_directories;
    size_t idle_limit; /* of each */

    /* These are for events.c. */
    struct host_file *events; /* NULL if the Gofer has no inotify instance */
    struct watch events_watch;
    struct tree watched; /* nodes, by their host watch */
    struct list expectations;
    uint64_t stray_events; /* for a watch that no node had, perhaps not yet */
    uint64_t unread_changes;

    /* Clocks that order a reply against what happened during its round trip. */
    uint64_t walks, stalings;
};

/* One export of a Gofer. */
struct share {
    struct filesystem filesystem;
    struct gofer *gofer;
    struct list_link link;
    struct table nodes; /* by host device and inode */
    struct list all_nodes;
    struct node *root;
    uint32_t export_number;
    bool is_volume; /* a bind mount, which others are expected to share */
    uint64_t host_device;
};

/* A directory's names. Each keeps its position for as long as it exists. */
struct entries {
    struct table by_name;
    struct tree by_position;
    int64_t last_position;
    bool fetched;     /* until then none are kept */
    bool complete;    /* they are all of the host's */
    uint32_t misses;  /* that had to ask the Gofer */
    uint64_t changes; /* counts the host's */
};

enum xattr_knowledge { XATTRS_UNKNOWN, XATTRS_NONE, XATTRS_SOME };

struct node {
    struct inode inode;
    uint64_t host_device, host_inode;
    struct table_link identity_link;
    struct list_link share_link;
    bool has_identity;    /* whether lookups can find it */
    bool is_plainly_ours; /* made here, and given no extended attribute that chown would remove */
    bool came_linked;     /* it had several links when first seen */

    struct fid *fid;
    struct list_link idle_link;
    struct list openings;
    struct host_file *reader;  /* shared by read-only files, and kept for as long as the fid */
    bool opened_ahead;         /* nobody has used `reader` yet */
    struct host_file *created; /* for the open that follows its creation */
    uint32_t created_access;
    struct host_file *range_locks, *whole_locks; /* hold the sandbox's locks on the host */

    bool stale;          /* the attributes may have changed */
    uint64_t staled_at;  /* the Gofer's `stalings` when that was last noticed */
    int64_t touched_at;  /* when a change of ours last set its change time */
    uint64_t read_in;    /* the walk in which they were read */
    bool owner_in_doubt; /* IN_ATTRIB came */
    bool was_read;       /* since it last changed */
    unsigned changing;   /* operations of ours that are raising events about it */
    bool closed_writer;  /* IN_CLOSE_WRITE is coming from a descriptor of ours */
    struct tree_link watch_link;
    uint64_t events; /* how many that watch has brought */

    /* These are for quota.c. */
    bool was_mapped;
    uint64_t paid_size, unpaid_size, written_to;

    enum xattr_knowledge xattrs;
    char *target;
    struct entries entries;
    uint64_t cold_opens; /* of a directory's files */
};

/* One open file of a node. */
struct opening {
    struct list_link link;
    struct host_file *host; /* NULL for a directory */
};

extern const struct inode_ops gofer_inode_ops;

static inline struct node *node_of(struct inode *inode)
{
    return LINK_OWNER(inode, struct node, inode);
}

static inline struct share *node_share(const struct node *node)
{
    return CONTAINER_OF(node->inode.filesystem, struct share, filesystem);
}

static inline struct gofer *node_gofer(const struct node *node)
{
    return node_share(node)->gofer;
}

static inline bool node_is_watched(const struct node *node)
{
    return tree_is_linked(&node->watch_link);
}

/* What the wire calls a node. The target is borrowed from the reply. */
struct description {
    struct ninep_stat stat;
    uint32_t watch;
    struct bytes target;
};

struct description description_read(struct reader *reply);

/* Finds or makes the node and stores the description, all but its watch. Gives a reference. */
int node_obtain(struct share *share, const struct description *description, struct inode **inode);
void node_release(struct inode *inode);

/* Makes the attributes fresh. */
void node_store(struct node *node, const struct ninep_stat *stat);
void node_mark_stale(struct node *node);

/* The host has deleted it, and may give its number to another file. */
void node_forget_identity(struct node *node);

/* The inode number that the guest sees. */
uint64_t share_number(const struct share *share, uint64_t host_device, uint64_t host_inode);

/* The name by which the node is best found again, or NULL. Borrowed until the next block. */
const struct dentry *node_best_name(struct node *node);

bool node_in_watched_directory(struct node *node);

/* Both take a reference of their own, and may take another node's fid away. */
void node_set_fid(struct node *node, struct fid *fid);
void node_keep_reader(struct node *node, struct host_file *reader);

/* Call it after a use of the fid, and after a change of `openings`. */
void node_touch(struct node *node);

/* Makes a host_file pointer NULL, dropping its reference. */
void drop_descriptor(struct host_file **descriptor);
