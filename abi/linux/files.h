/* What calls on files exchange with the guest. */
#pragma once

#include "abi/linux/time.h"

/* The C library defines O_LARGEFILE as zero, and has no name for the bit that O_TMPFILE adds. */
enum { LINUX_O_LARGEFILE = 0100000, LINUX_O_TMPFILE_BIT = 020000000 };

enum { LINUX_RWF_NOAPPEND = 0x20, LINUX_F_DUPFD_QUERY = 1027, LINUX_F_CREATED_QUERY = 1028 };

struct linux_stat {
    uint64_t device;
    uint64_t inode;
    uint64_t links;
    uint32_t mode;
    uint32_t user;
    uint32_t group;
    uint32_t padding;
    uint64_t represented_device;
    int64_t size;
    int64_t block_size;
    uint64_t blocks;
    struct linux_timespec accessed, modified, changed;
    uint64_t reserved[3];
};
_Static_assert(sizeof(struct linux_stat) == 144, "struct stat");

struct linux_statx_time {
    int64_t seconds;
    uint32_t nanoseconds;
    uint32_t reserved;
};

struct linux_statx {
    uint32_t mask;
    uint32_t block_size;
    uint64_t attributes;
    uint32_t links;
    uint32_t user;
    uint32_t group;
    uint16_t mode;
    uint16_t padding;
    uint64_t inode;
    uint64_t size;
    uint64_t blocks;
    uint64_t attributes_mask;
    struct linux_statx_time accessed, born, changed, modified;
    uint32_t represented_major, represented_minor;
    uint32_t device_major, device_minor;
    uint64_t mount_id;
    uint64_t reserved[13];
};
_Static_assert(sizeof(struct linux_statx) == 256, "struct statx");

enum { LINUX_ST_VALID = 0x20, LINUX_ST_RELATIME = 0x1000 };

struct linux_statfs {
    uint64_t type;
    uint64_t block_size;
    uint64_t blocks, free_blocks, available_blocks;
    uint64_t inodes, free_inodes;
    uint64_t id;
    uint64_t name_max;
    uint64_t fragment_size;
    uint64_t flags;
    uint64_t reserved[4];
};
_Static_assert(sizeof(struct linux_statfs) == 120, "struct statfs");

struct linux_flock {
    int16_t type;
    int16_t whence;
    uint32_t padding;
    int64_t start;
    int64_t length;
    int32_t pid;
    uint32_t end_padding;
};
_Static_assert(sizeof(struct linux_flock) == 32, "struct flock");

struct linux_file_owner {
    int32_t type;
    int32_t id;
};

struct linux_open_how {
    uint64_t flags;
    uint64_t mode;
    uint64_t resolve;
};
