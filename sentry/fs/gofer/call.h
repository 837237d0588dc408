/* Requests about nodes. */
#pragma once

#include "sentry/fs/gofer/node.h"

/* How the Gofer is told which file is meant. */
struct operand {
    struct node *node;
    struct fid *fid;

    /* If the fid is yet to be bound. */
    struct fid *directory;
    char name[LINUX_NAME_MAX + 1];
};

struct call {
    struct exchange exchange;
    struct writer *request;
    struct reader *reply;
    struct operand first, second;
    struct fid *new_fid;

    /* The rest is private. */
    enum ninep_type type;
    uint64_t walks, stalings, stray_events;
};

void call_end(struct call *call);
#define SCOPED_CALL(name) __attribute__((cleanup(call_end))) struct call name = {0}

/*
 * Starts a request with the fid of `first`; `second` may be NULL. The caller holds both. Until the
 * call ends, only call_send may block. Gives -ENOENT for a node that can no longer be found.
 */
int call_begin(struct call *call, enum ninep_type type, struct node *first, struct node *second);

/* Adds a new fid to the request. It counts as bound if the request succeeds. */
int call_add_new_fid(struct call *call);

/* May block. */
int call_send(struct call *call);

/* Follows node_store: a change that was noticed during the call may be later than its reply. */
void call_date_attributes(const struct call *call, struct node *node);

/* Stores the attributes that come next in the reply. */
int call_read_stat(struct call *call, const struct operand *operand);

/* Reads a description, and gives its node with a reference, the new fid and its watch. */
int call_read_node(struct call *call, struct inode **inode);

/* Asks afresh about the node itself, with NINEP_LOOKUP_ flags. May block. */
int node_describe_again(struct node *node, uint32_t flags);

/* Opens a regular file on the host with an access mode. May block. */
int node_open_on_host(struct node *node, uint32_t access, struct host_file **host);
