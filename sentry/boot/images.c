#include "sentry/boot/images.h"

#include "sentry/boot/guest.h"
#include "sentry/checkpoint/checkpoint.h"
#include "sentry/kernel/task_image.h"
#include "sentry/vfs/fdtable.h"

/* The command takes each into a new buffer, which is quickest while that stays in the cache. */
enum { DATA_BYTES_MAX = 120 * 1024 };

enum { PROCESSOR_LEVEL_MAX = 4 };

struct image_part {
    struct host_file *file; /* NULL for an empty one */
    uint64_t size;
};

static struct image_session *session_of(struct image_store *store)
{
    return CONTAINER_OF(store, struct image_session, store);
}

static int write_part(struct image_store *store, uint32_t part, uint64_t offset, struct bytes from)
{
    struct image_session *session = session_of(store);
    while (from.length) {
        uint8_t buffer[sizeof(part) + sizeof(offset)];
        struct writer place = writer_make(SPAN_OF(buffer));
        write_u32(&place, part);
        write_u64(&place, offset);
        struct bytes data = bytes_up_to(from, DATA_BYTES_MAX);
        TRY(session->send(session->connection, writer_bytes(&place), data));
        offset += data.length;
        from = bytes_after(from, data.length);
    }
    return 0;
}

static int open_part(struct image_store *store, uint32_t part, struct host_file **file,
                     uint64_t *size)
{
    const struct image_session *session = session_of(store);
    if (part >= session->part_count || !session->parts[part].file)
        return -ENOENT;
    *file = host_file_take(session->parts[part].file);
    *size = session->parts[part].size;
    return 0;
}

static struct image image_of(struct image_session *session, struct container *container)
{
    session->store = (struct image_store){.write = write_part, .open = open_part};
    return (struct image){.store = &session->store,
                          .kernel = &container->kernel,
                          .root = container->fs,
                          .console = container->first->console};
}

/* Closes the image, and gives its first failure. */
static int conclude(struct image *image, struct request *request)
{
    int result = image->error;
    image_close(image);
    if (result < 0)
        text_printf(&request->error, "cannot %s the container: %s",
                    image->loading ? "restore" : "checkpoint",
                    image->reason.data ?: "out of memory");
    text_free(&image->reason);
    return result;
}

/* Requests that were under way, such as an exec, end first; later ones wait for `is_held`. */
static int hold(struct image_session *session, struct container *container, struct image *image)
{
    container->is_held = true;
    while (container->requests > 1)
        wait_on_uninterruptibly(&container->kernel.drained);
    SCOPED_TEXT(why);
    int result = 0;
    if (container->sandbox->members)
        image_fail(image, -EOPNOTSUPP, "it shares its sandbox with others, as in a pod");
    else if (!container->first->started || container->first->exited)
        image_fail(image, -ESRCH, "container not running");
    else if ((result = freezer_quiesce(&container->kernel, &why)) < 0)
        image_fail(image, result, "%s", why.data ?: "out of memory");
    else
        session->held = container;
    container->is_held = session->held;
    return image->error;
}

int images_save(struct image_session *session, struct container *container, struct request *request)
{
    if (session->held)
        return -EALREADY;
    struct image image = image_of(session, container);
    uint32_t level = read_u32(&request->body);
    if (!reader_finished(&request->body) || level > PROCESSOR_LEVEL_MAX)
        return -EPROTO;
    image.processor_level = (int)level;
    if (hold(session, container, &image) == 0)
        checkpoint_visit(&image);
    int result = conclude(&image, request);
    if (result < 0)
        images_end_session(session);
    return result;
}

static int make_room(struct image_session *session, uint32_t part)
{
    if (part < session->part_count)
        return 0;
    uint32_t count = 2 * part + 1;
    struct image_part *parts = NEW_ARRAY(struct image_part, count);
    if (!parts)
        return -ENOMEM;
    for (uint32_t index = 0; index < session->part_count; index++)
        parts[index] = session->parts[index];
    heap_free(session->parts);
    session->parts = parts;
    session->part_count = count;
    return 0;
}

int images_add_parts(struct image_session *session, struct request *request)
{
    while (request->descriptor_count) {
        uint32_t number = read_u32(&request->body);
        uint64_t size = read_u64(&request->body);
        if (request->body.failed || number >= CONTROL_PARTS_MAX || size > INT64_MAX)
            return -EPROTO;
        TRY(make_room(session, number));
        struct image_part *part = &session->parts[number];
        if (part->file)
            return -EPROTO;
        *part = (struct image_part){host_file_adopt(request_take_descriptor(request)), size};
        if (!part->file)
            return -ENOMEM;
    }
    return reader_finished(&request->body) ? 0 : -EPROTO;
}

int images_load(struct image_session *session, struct container *container, struct request *request)
{
    struct guest *first = container->first;
    if (!first->awaited.fds || container->is_member)
        return -EALREADY;
    OWNED(fdtable) streams = MOVE(first->awaited.fds);
    struct file *inherited[CONTROL_DESCRIPTORS_MAX];
    struct image image = image_of(session, container);
    image.loading = true;
    image.launch = &first->awaited;
    image.inherited = inherited;
    for (int fd = 0; fd < CONTROL_DESCRIPTORS_MAX && fdtable_peek(streams, fd); fd++)
        inherited[image.inherited_count++] = fdtable_peek(streams, fd);

    checkpoint_visit(&image);
    int result = conclude(&image, request);
    images_end_session(session);
    if (result < 0) {
        container->kernel.closed = true;
        tasks_discard(&container->kernel);
        return result;
    }
    guest_adopt(first, container->kernel.ids->init);
    return 0;
}

void images_end_session(struct image_session *session)
{
    for (uint32_t part = 0; part < session->part_count; part++)
        host_file_end_of_scope(&session->parts[part].file);
    heap_free(MOVE(session->parts));
    session->part_count = 0;
    struct container *container = MOVE(session->held);
    if (!container)
        return;
    freezer_resume(&container->kernel);
    container->is_held = false;
    wait_queue_wake(&container->kernel.drained, EVENTS_ALL);
}
