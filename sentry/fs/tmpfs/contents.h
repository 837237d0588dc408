/*
 * The bytes of a tmpfs file. A small file keeps its pages on the heap and costs no host call. One
 * that grows large or is mapped moves into a host memfd, which no other file ever uses. Pages that
 * a mapping adds to that are counted when the file is next written or examined.
 *
 * Writing, reserving and moving may block. Others can read and move meanwhile, but the caller
 * keeps writers out.
 * Ranges are not negative and do not overflow.
 */
#pragma once

#include "platform/base/heap.h"
#include "platform/base/tree.h"
#include "platform/host/io.h"

struct vfs;

/* The pages of one filesystem. */
struct page_quota {
    uint64_t used;
    uint64_t limit;
    struct budget *budget;
    const struct vfs *vfs;
};

/* Zeroed, with a quota, is empty. */
struct contents {
    struct page_quota *quota;
    struct budget *payer; /* in place of the quota's, where containers share the filesystem */
    int64_t size;
    uint64_t page_count;
    struct tree pages;           /* by offset, until there is a host file */
    struct host_file *host;      /* or NULL */
    struct host_file *read_only; /* the same, for a stub that may not write to it */
    uint32_t seals; /* F_SEAL_ bits, for the host file; the caller enforces them here */
};

/* Gives the count, which is short only at the end of the file. */
int64_t contents_read(struct contents *contents, struct span to, int64_t offset);

/* Grows the file as needed. Gives the count, or -ENOSPC if there was room for none. */
int64_t contents_write(struct contents *contents, struct bytes from, int64_t offset);

int contents_resize(struct contents *contents, int64_t size);

/* Give a range pages, or take them away. Neither changes the size. */
int contents_reserve(struct contents *contents, int64_t offset, int64_t length);
int contents_punch(struct contents *contents, int64_t offset, int64_t length);

/* lseek's SEEK_DATA and SEEK_HOLE. */
int64_t contents_seek(struct contents *contents, int64_t offset, int whence);

/* Gives -EBUSY for a write seal while a stub has a mapping that it could write through. */
int contents_seal(struct contents *contents, uint32_t seals);

/* Makes sure that there is a host file. */
int contents_move_to_host(struct contents *contents);

/* Brings `page_count` up to date. */
void contents_recount(struct contents *contents);

void contents_free(struct contents *contents);
