/* Whether a saved review still fits the host's files. What it says of them is only a claim. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "runsc-shim/do/guarded.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"
#include "runsc-shim/review/apply.h"

static int fail_as_conflict(const char *path, const char *what)
{
    return fail("nothing was applied: the host has meanwhile %s %s", what, path);
}

/* Every entry of a folder that goes must have a change of its own. */
static int check_entries(const struct change *change, int top)
{
    int fd = open_beneath(top, change->path, O_RDONLY | O_DIRECTORY);
    DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    if (!entries)
        return fail_with(fd < 0 ? -fd : errno, "nothing was applied: cannot list %s", change->path);
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(entries));)
        count += strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
    closedir(entries);
    return count == change->old_entries ? 0 : fail_as_conflict(change->path, "changed");
}

/*
 * A new .git or rc file is reported like any other that persists. In a repository that exists, a
 * new commondir or folder of hooks would get round the guards.
 */
static bool breaks_guard(const struct change *change)
{
    if (!path_is_guarded(change->path))
        return false;
    return change->old_mode || strncasecmp(change->path, ".git/", strlen(".git/")) == 0;
}

static int check_existing(const struct saved_review *review, const struct change *change,
                          const struct stat *status, int top)
{
    if (!change->old_mode)
        return fail_as_conflict(change->path, "made");
    if (S_ISDIR(change->mode) && S_ISDIR(change->old_mode) && status->st_mode == change->old_mode)
        return 0;
    if (!change_is_based_on(change, status) || time_is_after(status->st_ctim, review->started))
        return fail_as_conflict(change->path, "changed");
    return S_ISDIR(status->st_mode) ? check_entries(change, top) : 0;
}

static int check_change(const struct saved_review *review, const struct change *change, int top,
                        bool forced)
{
    if (change->parent && !S_ISDIR(change->parent->old_mode))
        return 0; /* its folder is yet to be made */
    if (!forced && breaks_guard(change))
        return fail("nothing was applied: the host would run %s; to change it, give --force",
                    change->path);
    struct path_text path = path_parent(change->path);
    SCOPED_FD folder = open_beneath(top, path.text, O_PATH | O_DIRECTORY);
    if (folder == -ENOENT || folder == -ENOTDIR || folder == -ELOOP)
        return fail("nothing was applied: %s is not a folder on the host", path.text);
    if (folder < 0 || (!change->parent && faccessat(folder, ".", W_OK, AT_EACCESS) < 0))
        return fail_with(folder < 0 ? -folder : errno, "nothing was applied: cannot change %s",
                         change->path);
    struct stat status;
    if (fstatat(folder, path_last_name(change->path), &status, AT_SYMLINK_NOFOLLOW) == 0)
        return check_existing(review, change, &status, top);
    if (errno != ENOENT)
        return fail_errno("nothing was applied: cannot examine %s", change->path);
    return change->old_mode ? fail_as_conflict(change->path, "removed") : 0;
}

int review_check(const struct saved_review *review, int top, bool forced)
{
    for (size_t index = 0; index < review->set.count; index++)
        TRY(check_change(review, &review->set.changes[index], top, forced));
    return 0;
}
