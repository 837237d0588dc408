/*
 * Pseudoterminals in a checkpoint. The container's console is loaded onto the one that the
 * restoring command has made, whose master leads to that command's terminal.
 */
#include "sentry/fs/tty/console.h"
#include "sentry/fs/tty/devpts.h"
#include "sentry/fs/tty/jobs.h"

int pty_visit(struct image *image, struct pty **object);

static bool is_console(const struct image *image, const struct pty *pty)
{
    return image->console && console_pty(image->console) == pty;
}

/* Keys reach a console while writes block. What it can show will reach the present screen. */
static int visit_line(struct image *image, struct pty *pty)
{
    AUTO_FREE struct discipline *line = NEW_ARRAY(struct discipline, 1);
    if (!line)
        return -ENOMEM;
    if (!image->loading)
        *line = pty->line;
    if (is_console(image, pty))
        line->output.taken += discipline_output_length(line);
    discipline_visit(image, line);
    if (image->loading)
        pty->line = *line;
    return image->error;
}

static int visit_node(struct image *image, struct pty *pty)
{
    SCOPED_PATH(directory);
    OWNED(inode) node = pty->node ? inode_take(pty->node) : NULL; /* a console may hang up */
    if (!image->loading)
        directory = path_take(&pty->directory);
    int number = pty->number;
    VISIT_WITHIN(image, number, 0, DEVPTS_TERMINALS_MAX - 1);
    TRY(path_visit(image, &directory));
    if (!image->loading && node)
        return inode_visit_attributes(image, node);
    if (!devpts_is_root(&directory))
        return image_fail(image, -ENODEV, "terminal %d was on a devpts that is not mounted now",
                          number);
    const struct pty *next = devpts_next(&directory, number);
    const struct pty *there = next && next->number == number ? next : NULL;
    TRY(image_require(image, there == (pty->node ? pty : NULL), "terminal number"));
    if (!pty->node)
        TRY(devpts_add(&directory, number, pty));
    return inode_visit_attributes(image, pty->node);
}

static int require_master(struct image *image, void *object)
{
    const struct pty *pty = object;
    return image_require(image, pty->has_master || pty->hung_up, "terminal");
}

static int make_pty(struct image *image, bool hung_up, bool on_console, struct pty **pty)
{
    struct pty *made = image->console ? console_pty(image->console) : NULL;
    if (on_console && (!made || hung_up || made->is_loaded))
        return image_require(image, false, "console");
    if (!(*pty = on_console ? pty_take(made) : pty_create()))
        return -ENOMEM;
    (*pty)->hung_up = hung_up;
    (*pty)->is_loaded = true;
    return 0;
}

static int describe_pty(struct image *image, struct pty **described)
{
    struct pty *pty = *described;
    bool hung_up = pty && pty->hung_up;
    bool on_console = pty && !hung_up && pty->is_console;
    if (on_console && !is_console(image, pty))
        return image_fail(image, -EOPNOTSUPP, "a terminal that exec made is still open");
    VISIT(image, hung_up);
    VISIT(image, on_console);
    if (image->loading)
        TRY(make_pty(image, hung_up, on_console, described));
    if (!(pty = *described))
        return image->error;
    if (!hung_up)
        TRY(visit_node(image, pty));
    VISIT(image, pty->control.device);
    VISIT_ABI(image, pty->window);
    VISIT(image, pty->input_speed);
    VISIT(image, pty->output_speed);
    VISIT_ABI(image, pty->locked_modes);
    VISIT(image, pty->slaves_closed);
    VISIT(image, pty->locked);
    VISIT(image, pty->exclusive);
    VISIT(image, pty->packet_mode);
    VISIT(image, pty->master_suspended);
    TRY(visit_line(image, pty));
    TRY(jobs_visit(image, pty));
    return image_defer_to_end(image, require_master, pty);
}

DEFINE_VISIT(pty, describe_pty, pty_take, pty_put);

/* Gives a reference to the file's pseudoterminal. When loading, the file is yet to be attached. */
static int describe_side(struct image *image, uint32_t flags, struct file **file, struct pty **pty)
{
    static const struct file_ops unattached_ops = {0};
    TRY(file_describe_unopened(image, flags, &unattached_ops, file));
    TRY(image_require(image, S_ISCHR((*file)->inode->attributes.mode), "terminal's file"));
    *pty = image->loading ? NULL : pty_take((*file)->data);
    TRY(pty_visit(image, pty));
    return image_require(image, *pty, "terminal");
}

static int describe_master(struct image *image, uint32_t flags, struct file **file)
{
    OWNED(pty) pty = NULL;
    TRY(describe_side(image, flags, file, &pty));
    if (image->loading) {
        TRY(image_require(image, pty && !pty->has_master && pty->node, "terminal's master"));
        pty_attach_master(pty, *file);
    }
    return 0;
}

static int describe_slave(struct image *image, uint32_t flags, struct file **file)
{
    OWNED(pty) pty = NULL;
    TRY(describe_side(image, flags, file, &pty));
    if (image->loading)
        pty_attach_slave(pty, *file);
    return 0;
}

const struct file_kind pty_master_kind = {"pty master", describe_master};
const struct file_kind pty_slave_kind = {"pty slave", describe_slave};

static int save_one(struct image *image, struct pty *pty)
{
    return pty ? pty_visit(image, &pty) : 0;
}

/* One may be met twice. The row ends with a NULL. */
static int save_all(struct image *image)
{
    LIST_FOR_EACH (struct mount, mount, &image->root->tree->mounts, tree_link) {
        struct path root = {mount, mount->root};
        for (int number = 0; devpts_is_root(&root) && devpts_next(&root, number); number++) {
            number = devpts_next(&root, number)->number;
            TRY(save_one(image, devpts_next(&root, number)));
        }
    }
    for (struct tree_link *link = tree_at_or_above(&image->kernel->ids->sessions, 0); link;
         link = tree_next(link))
        TRY(save_one(image, jobs_terminal_of(LINK_OWNER(link, struct session, table_link))));
    return pty_visit(image, &(struct pty *){NULL});
}

static int load_all(struct image *image)
{
    for (;;) {
        OWNED(pty) pty = NULL;
        TRY(pty_visit(image, &pty));
        if (!pty)
            return 0;
    }
}

/* The foreground is told if the new screen is of another size. */
static int resume_console(struct image *image, void *console)
{
    if (image->loading) {
        console_resize(console);
        console_start(console);
    }
    return 0;
}

int terminals_visit(struct image *image)
{
    bool has_console = image->console;
    VISIT(image, has_console);
    if (has_console && !image->console)
        return image_fail(image, -EINVAL, "the container had a terminal, and is not given one now");
    if (!has_console && image->console)
        return image_fail(image, -EINVAL, "the container had no terminal, and is given one now");
    TRY(image->loading ? load_all(image) : save_all(image));
    return has_console ? image_defer_to_end(image, resume_console, image->console) : 0;
}
