#include "sentry/boot/overlays.h"

#include "sentry/fs/overlay/overlay.h"
#include "sentry/fs/tmpfs/tmpfs.h"
#include "sentry/vfs/walk.h"

struct changes_report {
    struct filesystem *overlay;
    int fd;
    bool with_contents;
};

static void changes_report_free(struct changes_report *report)
{
    OWNED(filesystem) overlay = report->overlay;
    if (report->fd >= 0)
        host_close(report->fd);
    heap_free(report);
}
DEFINE_OWNED(changes_report, changes_report_free);

int overlay_cover(const struct container *container, struct filesystem **filesystem)
{
    OWNED(filesystem) lower = MOVE(*filesystem);
    return overlay_create(lower, tmpfs_default_options(container->budget.limit).size, filesystem);
}

/* After a failure the file holds no change, and only the reason. */
static void write_report(const struct changes_report *report)
{
    SCOPED_TEXT(culprit);
    int result =
        overlay_write_changes(report->overlay, report->fd, report->with_contents, &culprit);
    if (result == 0)
        return;
    struct request failure = {0};
    request_check(&failure, result, "the sandbox cannot gather the changes in ./%s",
                  culprit.data ?: "");
    SCOPED_TEXT(ending);
    control_add_string(&ending, "");
    control_add_string(&ending, failure.error.data ?: "out of memory");
    text_free(&failure.error);
    if (host_truncate(report->fd, 0) == 0)
        host_write(report->fd, text_bytes(&ending), 0, 0);
}

int overlays_report(struct container *container, struct request *request)
{
    uint32_t flags = read_u32(&request->body);
    struct pathname name = pathname_make(container->fs, control_read_string(&request->body));
    if (!reader_finished(&request->body) || !container->fs)
        return -EPROTO;
    SCOPED_PATH(point);
    TRY(request_check(request, path_resolve(&name, WALK_FOLLOW, &point), "cannot find %s",
                      name.text));
    if (!filesystem_is_overlay(point.mount->filesystem)) {
        text_printf(&request->error, "the container has no overlay; start it with --overlay");
        return -EINVAL;
    }
    OWNED(changes_report) report = NEW(struct changes_report);
    if (!report)
        return -ENOMEM;
    *report =
        (struct changes_report){filesystem_take(point.mount->filesystem),
                                request_take_descriptor(request), flags & CONTROL_CHANGES_CONTENTS};
    TRY(report->fd);
    if (!(flags & CONTROL_CHANGES_AT_EXIT))
        write_report(report);
    else if (container->last_report)
        return -EALREADY;
    else
        container->last_report = MOVE(report);
    return 0;
}

void overlays_finish(struct container *container)
{
    OWNED(changes_report) report = MOVE(container->last_report);
    if (report)
        write_report(report);
}
