/* The cache of names, as the rest of the VFS uses it. Dentries are given with a reference. */
#pragma once

#include "sentry/vfs/path.h"

struct dentry *dentry_take(struct dentry *dentry);

/* Never blocks. */
void dentry_put(struct dentry *dentry);
DEFINE_OWNED(dentry, dentry_put);

/* One that no lookup finds: a root or a pathless file if `parent` is NULL. NULL without memory. */
struct dentry *dentry_create(struct dentry *parent, struct bytes name, struct inode *inode);

/* Changes whenever a cached name of the directory is invalidated. */
uint64_t directory_version(const struct inode *directory);

/* Locks a directory. What is cached under the lock is not trusted if an invalidation raced it. */
struct mutex *directory_lock(struct inode *directory);
#define SCOPED_DIRECTORY_LOCK(directory) OWNED(mutex) UNIQUE(locked_) = directory_lock(directory)

/* What is cached and can be trusted, perhaps a miss; or NULL. */
struct dentry *dentry_cached(struct dentry *parent, struct bytes name);

/* Asks the filesystem unless the cache knows. The directory must be locked. May block. */
int dentry_lookup(struct dentry *parent, struct bytes name, uint32_t open_flags,
                  struct dentry **child);

/* Caches that a name has just become `inode`, or a miss. NULL without memory. */
struct dentry *dentry_record(struct dentry *parent, struct bytes name, struct inode *inode);

/* Caches a rename that has been made. `target` is what the new name was, perhaps a miss. */
void dentry_record_rename(struct dentry *moved, struct dentry *target, bool exchange);

/* Whether `dentry` is `ancestor` or lies below it. */
bool dentry_is_within(const struct dentry *dentry, const struct dentry *ancestor);

static inline bool dentry_is_deleted(const struct dentry *dentry)
{
    return dentry->parent && !dentry->hashed;
}
