/* The objects that an image has met, and the steps that it has deferred. */
#include "platform/base/heap.h"
#include "sentry/core/image.h"

enum { DEPTH_MAX = 24 };

/* What stands for a pointer. Objects are numbered as their descriptions end. */
enum { NO_OBJECT, DESCRIPTION_FOLLOWS, FIRST_NUMBER };

struct known_object {
    const struct image_type *type;
    void *object;
    uint64_t number;
    struct table_link table_link; /* by address when saving, by number when loading */
    struct list_link list_link;
};

struct deferred_step {
    image_step *step;
    void *object;
    struct list_link link;
};

static uint64_t hash_of(const struct image *image, const void *object, uint64_t number)
{
    uint64_t key = image->loading ? number : (uintptr_t)object;
    return table_hash(0, BYTES_OF(key));
}

static struct known_object *find(struct image *image, const struct image_type *type,
                                 const void *object, uint64_t number)
{
    TABLE_FOR_EACH_MATCH (struct known_object, known, &image->known, hash_of(image, object, number),
                          table_link) {
        if (known->type == type &&
            (image->loading ? known->number == number : known->object == object))
            return known;
    }
    return NULL;
}

static int describe(struct image *image, const struct image_type *type, void **object)
{
    TRY(image_require(image, image->depth < DEPTH_MAX, "nesting"));
    AUTO_FREE struct known_object *known = NEW(struct known_object);
    if (!known)
        return image_check(image, -ENOMEM, "cannot note a %s", type->name);
    *known = (struct known_object){.type = type, .object = *object};
    if (!image->loading)
        type->take(known->object);
    image->depth++;
    int result = type->describe(image, &known->object);
    image->depth--;
    image_check(image, result, "cannot %s a %s", image->loading ? "restore" : "save", type->name);
    if (!known->object)
        return image_require(image, false, type->name);
    known->number = FIRST_NUMBER + image->objects.length;
    table_insert(&image->known, &known->table_link, hash_of(image, known->object, known->number));
    list_prepend(&image->objects, &known->list_link);
    void *described = MOVE(known)->object;
    if (!image->error)
        *object = described;
    return image->error;
}

static int save_object(struct image *image, const struct image_type *type, void *object)
{
    const struct known_object *known = object ? find(image, type, object, 0) : NULL;
    uint64_t unknown = object ? DESCRIPTION_FOLLOWS : NO_OBJECT;
    image_unsigned(image, known ? known->number : unknown, UINT64_MAX);
    return object && !known ? describe(image, type, &object) : image->error;
}

static int load_object(struct image *image, const struct image_type *type, void **object)
{
    *object = NULL;
    uint64_t number = image_unsigned(image, 0, UINT64_MAX);
    if (number == NO_OBJECT)
        return image->error;
    if (number == DESCRIPTION_FOLLOWS) {
        TRY(describe(image, type, object));
    } else {
        const struct known_object *known = find(image, type, NULL, number);
        if (!known)
            return image_require(image, false, type->name);
        *object = known->object;
    }
    type->take(*object);
    return 0;
}

int image_object(struct image *image, const struct image_type *type, void **object)
{
    return image->loading ? load_object(image, type, object) : save_object(image, type, *object);
}

int image_first_time(struct image *image, const void *object)
{
    if (find(image, NULL, object, 0))
        return false;
    struct known_object *known = NEW(struct known_object);
    if (!known)
        return image_check(image, -ENOMEM, "cannot note an object");
    known->object = (void *)object;
    table_insert(&image->known, &known->table_link, hash_of(image, object, 0));
    list_append(&image->noted, &known->list_link);
    return true;
}

static int add_step(struct image *image, struct list *steps, image_step *step, void *object)
{
    struct deferred_step *deferred = NEW(struct deferred_step);
    if (!deferred)
        return image_check(image, -ENOMEM, "cannot defer a step");
    *deferred = (struct deferred_step){.step = step, .object = object};
    list_append(steps, &deferred->link);
    return image->error;
}

int image_defer(struct image *image, image_step *step, void *object)
{
    return add_step(image, &image->deferred, step, object);
}

int image_defer_to_end(struct image *image, image_step *step, void *object)
{
    return add_step(image, &image->closing, step, object);
}

static struct deferred_step *next_step(struct image *image)
{
    struct list *steps = list_is_empty(&image->deferred) ? &image->closing : &image->deferred;
    return LIST_POP(steps, struct deferred_step, link);
}

int image_finish(struct image *image)
{
    while (!image->error) {
        AUTO_FREE struct deferred_step *deferred = next_step(image);
        if (!deferred)
            break;
        image_check(image, deferred->step(image, deferred->object), "cannot %s the sandbox",
                    image->loading ? "restore" : "save");
    }
    image_end_stream(image);
    return image->error;
}

void image_close(struct image *image)
{
    for (struct deferred_step *deferred = NULL; (deferred = next_step(image));)
        heap_free(deferred);
    LIST_FOR_EACH (struct known_object, known, &image->noted, list_link) {
        table_remove(&image->known, &known->table_link);
        list_remove(&known->list_link);
        heap_free(known);
    }
    while (!list_is_empty(&image->objects)) {
        AUTO_FREE struct known_object *known =
            LIST_POP(&image->objects, struct known_object, list_link);
        table_remove(&image->known, &known->table_link);
        known->type->put(known->object);
    }
    heap_free(MOVE(image->stream.buffer));
    if (image->stream.file)
        host_file_put(MOVE(image->stream.file));
}
