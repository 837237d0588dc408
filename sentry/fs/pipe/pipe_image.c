/* Pipes and FIFOs in a checkpoint. */
#include "sentry/fs/pipe/ends.h"
#include "sentry/kernel/kernel.h"
#include "sentry/vfs/twin.h"

int pipe_visit(struct image *image, struct pipe **object);

static void visit_packet(struct image *image, const struct pipe *pipe, struct packet *packet)
{
    int64_t first = (int64_t)pipe->bytes.removed;
    VISIT_WITHIN(image, packet->end, first + 1, first + (int64_t)pipe->bytes.length);
    int64_t end = (int64_t)packet->end;
    VISIT_WITHIN(image, packet->start, MAX(end - (int64_t)PAGE_BYTES, INT64_C(0)), end - 1);
}

static int visit_packets(struct image *image, struct pipe *pipe)
{
    size_t count = image_count(image, pipe->packets.length, pipe->bytes.length);
    LIST_FOR_EACH (struct packet, packet, &pipe->packets, link)
        visit_packet(image, pipe, packet);
    for (uint64_t last_end = 0; pipe->packets.length < count;) {
        AUTO_FREE struct packet *packet = NEW(struct packet);
        if (!packet)
            return -ENOMEM;
        visit_packet(image, pipe, packet);
        TRY(image_require(image, packet->start >= last_end, "packet"));
        last_end = packet->end;
        pipe_add_packet(pipe, MOVE(packet));
    }
    return image->error;
}

static int describe_pipe(struct image *image, struct pipe **described)
{
    if (image->loading && !(*described = pipe_allocate()))
        return -ENOMEM;
    struct pipe *pipe = *described;
    if (image->loading)
        pipe->writers.ever_opened = 1; /* see describe_end */
    TRY(allowance_visit(image, &pipe->capacity, image->kernel->vfs));
    TRY(byte_queue_visit(image, &pipe->bytes, PIPE_CAPACITY_MAX));
    return visit_packets(image, pipe);
}

DEFINE_VISIT(pipe, describe_pipe, pipe_take, pipe_put);

static bool can_attach(const struct pipe *pipe, const struct file *file)
{
    const struct inode *inode = inode_original(file->inode);
    if (!pipe || !S_ISFIFO(inode->attributes.mode) || inode->ops->opens_every_type ||
        !(file->readable || file->writable))
        return false;
    return inode->pipe ? inode->pipe == pipe : !pipe->readers.open && !pipe->writers.open;
}

static int describe_end(struct image *image, uint32_t flags, struct file **file)
{
    TRY(file_describe_unopened(image, flags, &unattached_pipe_ops, file));
    const struct pipe_end *end = (*file)->data;
    OWNED(pipe) pipe = end ? pipe_take(end->pipe) : NULL;
    bool awaits_writer = end && end->writers_before == pipe->writers.ever_opened;
    VISIT(image, awaits_writer);
    TRY(pipe_visit(image, &pipe));
    if (!image->loading)
        return 0;
    TRY(image_require(image, can_attach(pipe, *file), "pipe"));
    TRY(pipe_attach(pipe, *file));
    ((struct pipe_end *)(*file)->data)->writers_before = awaits_writer;
    return 0;
}

const struct file_kind pipe_kind = {"pipe", describe_end};
