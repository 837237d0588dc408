/*
 * Every new file is first made in a staging folder. Renames then move the old files into that
 * folder and the new ones out of it, and can be undone.
 */
#include "runsc-shim/review/apply.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"

struct stage {
    const struct change_set *set;
    int top;
    int folder;
    char name[sizeof(".runsc-c-apply-2147483647")];
};

struct staged_name {
    char text[sizeof("old-18446744073709551615")];
};

static struct staged_name staged(const struct stage *stage, const char *age,
                                 const struct change *change)
{
    struct staged_name name;
    (void)snprintf(name.text, sizeof(name.text), "%s-%td", age, change - stage->set->changes);
    return name;
}

static int or_errno(int result)
{
    return result < 0 ? -errno : result;
}

/* Only its mode changes. */
static bool stays(const struct change *change)
{
    return S_ISDIR(change->old_mode) && S_ISDIR(change->mode);
}

static bool leaves(const struct change *change)
{
    return change->old_mode && !stays(change);
}

/* A device is never made, and a socket is of no use without its server. */
static bool arrives(const struct change *change)
{
    uint32_t mode = change->mode;
    return !stays(change) && (S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || S_ISFIFO(mode));
}

static int make_file(const struct stage *stage, const struct change *change, const char *name)
{
    if (S_ISDIR(change->mode))
        return or_errno(mkdirat(stage->folder, name, S_IRWXU));
    if (S_ISLNK(change->mode)) {
        struct path_text target;
        span_copy_string(SPAN_OF(target.text), change_target(change));
        return or_errno(symlinkat(target.text, stage->folder, name));
    }
    if (S_ISFIFO(change->mode)) {
        TRY(or_errno(mkfifoat(stage->folder, name, 0)));
    } else {
        SCOPED_FD fd =
            TRY(or_errno(openat(stage->folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0)));
        TRY(change_write_contents(change, fd));
        if (change->old_mode) /* or a crash of the host could leave neither version */
            TRY(or_errno(fsync(fd)));
    }
    return or_errno(fchmodat(stage->folder, name, change->mode & ACCESSPERMS, 0));
}

/* It gets the owner of the file that it replaces, or else of the directory, if the caller may. */
static int stage_change(const struct stage *stage, const struct change *change)
{
    struct staged_name name = staged(stage, "new", change);
    TRY(make_file(stage, change, name.text));
    struct stat owner;
    SCOPED_FD old = open_beneath(stage->top, change->path, O_PATH | O_NOFOLLOW);
    if ((old >= 0 || geteuid() == 0) && fstat(old >= 0 ? old : stage->top, &owner) == 0 &&
        fchownat(stage->folder, name.text, owner.st_uid, owner.st_gid, AT_SYMLINK_NOFOLLOW) < 0 &&
        errno != EPERM && errno != EINVAL)
        return -errno;
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, change->modified};
    return or_errno(utimensat(stage->folder, name.text, times, AT_SYMLINK_NOFOLLOW));
}

static int set_folder_mode(const struct stage *stage, const struct change *change, uint32_t mode)
{
    SCOPED_FD folder = TRY(open_beneath(stage->top, change->path, O_RDONLY | O_DIRECTORY));
    return or_errno(fchmod(folder, mode & ALLPERMS & ~(uint32_t)S_ISUID));
}

static int move(const struct stage *stage, const struct change *change, const char *age, bool out)
{
    SCOPED_FD parent =
        TRY(open_beneath(stage->top, path_parent(change->path).text, O_PATH | O_DIRECTORY));
    struct staged_name name = staged(stage, age, change);
    const char *own = path_last_name(change->path);
    if (out)
        return or_errno(renameat(parent, own, stage->folder, name.text));
    if (renameat2(stage->folder, name.text, parent, own, RENAME_NOREPLACE) == 0)
        return 0;
    return errno == EINVAL ? or_errno(renameat(stage->folder, name.text, parent, own)) : -errno;
}

static bool is_closed_folder(const struct change *change)
{
    return S_ISDIR(change->old_mode) && (change->old_mode & S_IRWXU) != S_IRWXU;
}

static int open_up(const struct stage *stage, const struct change *change, bool undo)
{
    return is_closed_folder(change)
               ? set_folder_mode(stage, change, change->old_mode | (undo ? 0 : S_IRWXU))
               : 0;
}

static int move_old_out(const struct stage *stage, const struct change *change, bool undo)
{
    return leaves(change) ? move(stage, change, "old", !undo) : 0;
}

static int move_new_in(const struct stage *stage, const struct change *change, bool undo)
{
    return arrives(change) ? move(stage, change, "new", undo) : 0;
}

static int set_mode(const struct stage *stage, const struct change *change, bool undo)
{
    return S_ISDIR(change->mode)
               ? set_folder_mode(stage, change, undo ? change->old_mode | S_IRWXU : change->mode)
               : 0;
}

static const struct {
    int (*act)(const struct stage *stage, const struct change *change, bool undo);
    bool is_inside_out;
} passes[] = {{open_up, false}, {move_old_out, true}, {move_new_in, false}, {set_mode, true}};

/* The steps are numbered through all the passes. */
static int take_step(const struct stage *stage, size_t step, bool undo)
{
    size_t count = stage->set->count;
    size_t index = passes[step / count].is_inside_out ? count - 1 - step % count : step % count;
    const struct change *change = &stage->set->changes[index];
    int result = passes[step / count].act(stage, change, undo);
    if (result == 0)
        return 0;
    if (undo)
        failure_report();
    return fail_with(-result, "cannot %s %s", undo ? "restore" : "change", change->path);
}

/* After a failure, `*is_whole` says whether everything is as it was. */
static int commit(const struct stage *stage, bool *is_whole)
{
    size_t step = 0;
    while (step < ARRAY_LENGTH(passes) * stage->set->count && take_step(stage, step, false) == 0)
        step++;
    if (failure_status() == 0)
        return 0;
    while (step > 0)
        *is_whole &= take_step(stage, --step, true) == 0;
    failure_report();
    return *is_whole ? fail("nothing was applied")
                     : fail("the review is partly applied; the old files are in %s", stage->name);
}

static void clear(const struct stage *stage)
{
    for (size_t index = 0; index < stage->set->count; index++) {
        const struct change *change = &stage->set->changes[index];
        unlinkat(stage->folder, staged(stage, "old", change).text,
                 S_ISDIR(change->old_mode) ? AT_REMOVEDIR : 0);
        unlinkat(stage->folder, staged(stage, "new", change).text,
                 S_ISDIR(change->mode) ? AT_REMOVEDIR : 0);
    }
    if (unlinkat(stage->top, stage->name, AT_REMOVEDIR) < 0)
        notice("%s is left behind, with files that appeared meanwhile", stage->name);
}

static int stage_all(const struct stage *stage)
{
    for (size_t index = 0; index < stage->set->count; index++) {
        const struct change *change = &stage->set->changes[index];
        int result = arrives(change) ? stage_change(stage, change) : 0;
        if (result < 0)
            return fail_with(-result, "nothing was applied: cannot write %s", change->path);
    }
    return 0;
}

/* Staging can take long, so the host's files are checked again after it. */
static int apply_by_stage(const struct saved_review *review, int top, bool forced)
{
    struct stage stage = {.set = &review->set, .top = top};
    (void)snprintf(stage.name, sizeof(stage.name), ".runsc-c-apply-%d", getpid());
    if (mkdirat(top, stage.name, S_IRWXU) < 0)
        return fail_errno("nothing was applied: cannot write in %s", review->directory);
    SCOPED_FD folder = open_beneath(top, stage.name, O_PATH | O_DIRECTORY);
    stage.folder = folder;
    bool is_whole = true;
    if (stage_all(&stage) == 0 && review_check(review, top, forced) == 0)
        commit(&stage, &is_whole);
    if (is_whole)
        clear(&stage);
    return failure_status();
}

int review_apply(const struct saved_review *review, int top, bool forced)
{
    TRY(review_check(review, top, forced));
    if (review->set.count == 0)
        return 0;
    sigset_t all, former;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &former);
    mode_t mask = umask(S_IRWXG | S_IRWXO);
    int result = apply_by_stage(review, top, forced);
    umask(mask);
    sigprocmask(SIG_SETMASK, &former, NULL);
    return result;
}
