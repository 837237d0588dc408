/*
 * The wire between the Sentry and a file Gofer: 9P2000.L, and the extensions that a client gets by
 * asking for NINEP_VERSION_EXTENDED. All channels share one table of fids.
 *
 * A channel's requests are served in order, and those that arrive together are answered together.
 * As the client picks fid numbers, clunks, a walk and the use of its result fit in one round trip.
 */
#pragma once

#include "platform/base/codec.h"

#define NINEP_VERSION "9P2000.L"
#define NINEP_VERSION_EXTENDED "9P2000.L.runsc-c.1"
#define NINEP_NO_FID UINT32_MAX
#define NINEP_NO_ID UINT32_MAX /* as a user or group: leave it to the Gofer */

enum {
    NINEP_CHANNELS = 4,
    NINEP_HEADER_BYTES = 7,          /* size[4] type[1] tag[2] */
    NINEP_MESSAGE_BYTES = 72 * 1024, /* the most in a message, or in requests sent together */
    NINEP_CACHED_FIDS = 4096, /* the most that the Sentry keeps for files that are not open */
    NINEP_WALK_NAMES = 16,
    NINEP_NO_TAG = 0xffff,
};

/* Requests. A reply's type is one more, or NINEP_ERROR with errno[4]. */
enum ninep_type {
    NINEP_ERROR = 7,
    NINEP_STATFS = 8,
    NINEP_OPEN = 12,
    NINEP_CREATE = 14,
    NINEP_SYMLINK = 16,
    NINEP_MKNOD = 18,
    NINEP_RENAME = 20,
    NINEP_READLINK = 22,
    NINEP_GETATTR = 24,
    NINEP_SETATTR = 26,
    NINEP_XATTRWALK = 30,
    NINEP_XATTRCREATE = 32,
    NINEP_READDIR = 40,
    NINEP_FSYNC = 50,
    NINEP_LOCK = 52,
    NINEP_GETLOCK = 54,
    NINEP_LINK = 70,
    NINEP_MKDIR = 72,
    NINEP_RENAMEAT = 74,
    NINEP_UNLINKAT = 76,
    NINEP_NEGOTIATE = 100,
    NINEP_AUTH = 102,
    NINEP_ATTACH = 104, /* the name of a tree is its export's number; "" and "/" mean 0 */
    NINEP_FLUSH = 108,
    NINEP_WALK = 110,
    NINEP_READ = 116,
    NINEP_WRITE = 118,
    NINEP_CLUNK = 120,
    NINEP_REMOVE = 122,

    /*
     * The extensions. `stat` is a struct ninep_stat, and `node` is stat watch[4] target[s]: the
     * inotify watch of a directory (or 0), and the target of a symlink. FD is a donated descriptor.
     */
    NINEP_X_EVENTS = 150,   /* -> FD of the inotify instance that holds the watches */
    NINEP_X_LOOKUP = 152,   /* fid newfid name[s] flags[4] -> node FD?; no name means fid itself */
    NINEP_X_REFIND = 154,   /* fid newfid name[s] device[8] inode[8] -> ; ESTALE if another file */
    NINEP_X_DONATE = 156,   /* fid flags[4] -> stat FD; of regular files only */
    NINEP_X_MAKE = 158,     /* fid newfid name[s] mode[4] flags[4] user[4] group[4] rdev[8]
                               target[s] -> node stat-of-fid FD?; no name means O_TMPFILE */
    NINEP_X_LINK = 160,     /* fid filefid name[s] -> stat-of-file stat-of-fid */
    NINEP_X_UNLINK = 162,   /* fid name[s] flags[4] filefid? -> stat-of-file? stat-of-fid */
    NINEP_X_RENAME = 164,   /* fid name[s] tofid toname[s] flags[4] -> stat-of-fid stat-of-tofid */
    NINEP_X_SETATTR = 166,  /* as NINEP_SETATTR -> stat */
    NINEP_X_LIST = 168,     /* fid offset[8] most[4] -> end[1] next[8] count[4]*(inode[8] type[1]
                               name[s] described[1] node?); what is not a directory is described
                               if about `most` names or fewer are left */
    NINEP_X_GETXATTR = 170, /* fid name[s] -> size[4] value; no name lists the names */
    NINEP_X_SETXATTR = 172, /* fid name[s] flags[4] size[4] value -> */
    NINEP_X_REMOVEXATTR = 174, /* fid name[s] -> */
    NINEP_X_MEMORY = 176,      /* -> FD FD of a new memfd: read-write, then read-only */
    NINEP_X_UNWATCH = 178,     /* watch[4] -> */
    NINEP_X_SYNC = 180,        /* fid -> ; makes its whole filesystem durable */
    NINEP_X_READERS =
        182, /* fid (newfid name[s] device[8] inode[8])... -> (opened[1] stat? FD?)...;
                NINEP_X_REFIND and a read-only NINEP_X_DONATE for each name */
    NINEP_X_RESIDENCE = 184, /* stub[4] -> struct ninep_residence; a stub is named by its pid */
    NINEP_X_PRESENT = 186,   /* stub[4] address[8] count[4] -> count*(present[1]) */
    NINEP_X_OWN_PAGES = 188, /* stub[4] start[8] end[8] -> reached[8] (start[8] end[8])...; the
                                runs of pages up to `reached` that are private, or in swap */
    NINEP_X_ALLOWANCE = 200, /* least[8] -> bytes[8] that the client may write, or NINEP_NO_QUOTA */
};

#define NINEP_NO_QUOTA UINT64_MAX
enum { NINEP_QUOTA_BLOCK = 4096 }; /* what a new name costs */

enum { NINEP_PRESENT_PAGES = 4096 }; /* the highest count */
enum { NINEP_OWN_RUNS = 255 };       /* the most in a reply */

/* NINEP_X_LOOKUP's flags. */
enum {
    NINEP_LOOKUP_OPEN = 1,  /* donate a read-only descriptor if it is a regular file */
    NINEP_LOOKUP_WATCH = 2, /* watch it even if it is no directory */
};

/* Beside the access mode in NINEP_X_MAKE's flags: also donate a read-only descriptor. */
enum { NINEP_MAKE_READER = 1 << 30 };

enum { NINEP_DONATIONS = 16 }; /* the most in a reply, which is the last of those sent with it */

/* What NINEP_SETATTR changes. A time without its _GIVEN bit becomes the present. */
enum {
    NINEP_SET_MODE = 1 << 0,
    NINEP_SET_USER = 1 << 1,
    NINEP_SET_GROUP = 1 << 2,
    NINEP_SET_SIZE = 1 << 3,
    NINEP_SET_ACCESSED = 1 << 4,
    NINEP_SET_MODIFIED = 1 << 5,
    NINEP_SET_CHANGED = 1 << 6,
    NINEP_SET_ACCESSED_GIVEN = 1 << 7,
    NINEP_SET_MODIFIED_GIVEN = 1 << 8,
};

struct ninep_time {
    int64_t seconds;
    int64_t nanoseconds;
};

/* The body of NINEP_SETATTR, after the fid. */
struct ninep_change {
    uint32_t valid, mode, user, group;
    uint64_t size;
    struct ninep_time accessed, modified;
};

/* The host's values. */
struct ninep_stat {
    uint64_t device, inode;
    uint32_t mode, user, group, links;
    uint64_t special_device, size, block_size, blocks;
    struct ninep_time accessed, modified, changed;
    struct ninep_time born; /* zero if the host does not say */
};

/* Sizes are in bytes. */
struct ninep_residence {
    uint64_t anonymous, file, shared, peak;
    uint64_t minor_faults, major_faults;
};

/* The body of the reply to NINEP_STATFS. */
struct __attribute__((packed)) ninep_statfs {
    uint32_t type, block_size;
    uint64_t blocks, blocks_free, blocks_available, files, files_free, id;
    uint32_t name_length;
};

_Static_assert(sizeof(struct ninep_change) == 56, "no padding");
_Static_assert(sizeof(struct ninep_stat) == 128, "no padding");
_Static_assert(sizeof(struct ninep_residence) == 48, "no padding");
_Static_assert(sizeof(struct ninep_statfs) == 60, "no padding");

static inline struct bytes ninep_read_string(struct reader *reader)
{
    return read_bytes(reader, read_u16(reader));
}

static inline void ninep_write_string(struct writer *writer, struct bytes string)
{
    writer->failed |= string.length > UINT16_MAX;
    write_u16(writer, (uint16_t)string.length);
    write_bytes(writer, string);
}

/* Returns where the message starts, for ninep_end. */
static inline size_t ninep_begin(struct writer *writer, uint8_t type, uint16_t tag)
{
    size_t start = writer->used;
    write_u32(writer, 0);
    write_u8(writer, type);
    write_u16(writer, tag);
    return start;
}

static inline void ninep_end(struct writer *writer, size_t start)
{
    uint32_t size = (uint32_t)(writer->used - start);
    span_copy(span_after(writer->buffer, start), BYTES_OF(size));
}

/* The size that the first message claims, or zero until its header has arrived. */
static inline uint32_t ninep_claimed_size(struct bytes received)
{
    struct reader reader = reader_make(received);
    return received.length < NINEP_HEADER_BYTES ? 0 : MAX(read_u32(&reader), 1U);
}
