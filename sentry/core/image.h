/*
 * A checkpoint as the Sentry writes and reads it. One visitor beside each type does both: it names
 * the fields in order, and they are written when saving and filled in when loading.
 *
 * An image is hostile input. A visitor loads by the type's usual constructors, derives whatever can
 * be derived (counts, back pointers, indexes) and requires the rest to be in range, so that a
 * kernel which was loaded in part can be taken down like any other. Saving changes nothing.
 *
 * The first failure sticks: after it, loading gives zeros and saving does nothing. Everything here
 * may block. The guest is stopped meanwhile, but callbacks for timers and host descriptors run.
 */
#pragma once

#include "abi/linux/address.h"
#include "abi/linux/errno.h"
#include "abi/linux/time.h"
#include "platform/base/table.h"
#include "platform/base/text.h"
#include "platform/host/io.h"

struct file_owner;

/* Where the parts of an image are kept. Part zero is what visitors name; the rest hold pages. */
struct image_store {
    /* Each write to a part lies beyond the one before it. What is skipped reads as zeros. */
    int (*write)(struct image_store *store, uint32_t part, uint64_t offset, struct bytes from);
    /* Gives a read-only file that can be mapped. */
    int (*open)(struct image_store *store, uint32_t part, struct host_file **file, uint64_t *size);
};

/* Zero it, fill the first group in, and end with image_finish and image_close. */
struct image {
    bool loading;
    struct image_store *store;
    struct kernel *kernel;   /* when loading, made by the restoring command and without tasks */
    struct fs_context *root; /* the container's mounts */
    const struct file_kind *const *file_kinds;   /* all that can be loaded, up to a NULL */
    const struct inode_kind *const *inode_kinds; /* likewise */
    /* What the kernel puts in a lock's `view` and in a file owner's `send`. */
    const void *lock_view;
    void (*signal_owner)(const struct file_owner *owner, int signal, uint32_t events);
    struct console *console; /* the container's own terminal, or NULL; when loading, a new one */
    /* When loading: what the command passed to the first process, by descriptor number. */
    struct file *const *inherited;
    size_t inherited_count;
    /* When loading: what the command would have launched. It bounds what processes may have. */
    const struct launch *launch;

    /* From that: the capabilities that they could gain, and their user if they could be no other.
     */
    uint64_t capabilities;
    struct credentials *sole_user;
    const struct path *first_directory; /* which that user is put in, whatever lies above it */
    /* When saving: 1 to 4 if the guest is known to use no more than that level of x86-64. */
    int processor_level;

    int error;          /* the first failure, a negative errno */
    struct text reason; /* for it, as the end of a sentence */

    /* The rest is private. */
    struct {
        uint8_t *buffer;
        size_t used, filled;
        uint64_t offset; /* of the buffer in the part */
        struct host_file *file;
        uint64_t size;
    } stream;
    uint32_t last_part;
    struct table known;
    struct list objects, noted;
    struct list deferred, closing;
    size_t depth;
};

/* Fails with a reason such as "process 7 has an io_uring". Gives the first failure. */
int image_fail(struct image *image, int error, const char *format, ...) PRINTF_LIKE(3);

/* If `result` is a negative errno, fails as "WHAT: its text". Gives the first failure, or zero. */
int image_check(struct image *image, int64_t result, const char *format, ...) PRINTF_LIKE(3);

/* Fails as corrupt unless `holds`, naming `what`. Gives the first failure, or zero. */
int image_require(struct image *image, bool holds, const char *what);

/* Gives `value` when saving, and when loading the saved one, which must be within the bounds. */
uint64_t image_unsigned(struct image *image, uint64_t value, uint64_t highest);
int64_t image_signed(struct image *image, int64_t value, int64_t lowest, int64_t highest);

/* The same for how many things follow, which cannot be more than there are bytes left. */
size_t image_count(struct image *image, size_t count, size_t highest);

/*
 * For a field that is an integer, an enum or a bool. Gives the value that is in the image. Saving
 * stores nothing, since a callback may change the field while the write blocks.
 */
#define VISIT_WITHIN(image, field, lowest, highest)                                    \
    ({                                                                                 \
        __typeof__(field) in_image =                                                   \
            (__typeof__(field))image_signed(image, (int64_t)(field), lowest, highest); \
        if ((image)->loading)                                                          \
            (field) = in_image;                                                        \
        in_image;                                                                      \
    })

/* For an integer or a bool that may have any value. */
#define VISIT(image, field)                                                                   \
    VISIT_WITHIN(image, field,                                                                \
                 _Generic((field), bool : 0, uint8_t : 0, uint16_t : 0, uint32_t : 0, int16_t \
                          : INT16_MIN, int32_t                                                \
                          : INT32_MIN, default                                                \
                          : INT64_MIN),                                                       \
                 _Generic((field), bool : 1, uint8_t                                          \
                          : UINT8_MAX, uint16_t                                               \
                          : UINT16_MAX, uint32_t                                              \
                          : UINT32_MAX, int16_t                                               \
                          : INT16_MAX, int32_t                                                \
                          : INT32_MAX, default                                                \
                          : INT64_MAX))

/* Exactly these bytes. */
void image_span(struct image *image, struct span span);

/* Only for a structure whose layout Linux fixes: our own may change between releases. */
#define VISIT_ABI(image, object) image_span(image, SPAN_OF(object))

/* A string in an array, with its terminator. */
void image_string(struct image *image, struct span array);

/* Up to `highest` bytes. Loading points `*bytes` into `storage`, which it replaces. */
void image_bytes(struct image *image, struct bytes *bytes, size_t highest, struct text *storage);

void image_address(struct image *image, uaddr *address);
void image_range(struct image *image, struct urange *range);
void image_timespec(struct image *image, struct linux_timespec *time);

/* Claims the next part, which is the same one when saving and when loading. */
static inline uint32_t image_next_part(struct image *image)
{
    return ++image->last_part;
}

/*
 * An object that several others may point to is described where it is first met, and named by
 * number after that. The image holds a reference to it until image_close.
 */
struct image_type {
    const char *name;
    /* Saves `*object`, or makes it with one reference. The image puts it, even after a failure. */
    int (*describe)(struct image *image, void **object);
    void (*take)(void *object);
    void (*put)(void *object);
};

/* `*object` may be NULL. Loading gives it a reference, and leaves it NULL on failure. */
int image_object(struct image *image, const struct image_type *type, void **object);

/* When saving: gives whether this is the first call for the object, which must last to the end. */
int image_first_time(struct image *image, const void *object);

/* Defines `int TAG_visit(struct image *, struct TAG **)`, which is image_object with types. */
#define DEFINE_VISIT(tag, describe, take, put)                                                   \
    static int tag##_describe_untyped(struct image *image, void **object)                        \
    {                                                                                            \
        struct tag *typed = *object;                                                             \
        int result = describe(image, &typed);                                                    \
        *object = typed;                                                                         \
        return result;                                                                           \
    }                                                                                            \
    static void tag##_take_untyped(void *object)                                                 \
    {                                                                                            \
        (void)take((struct tag *)object);                                                        \
    }                                                                                            \
    static void tag##_put_untyped(void *object)                                                  \
    {                                                                                            \
        put((struct tag *)object);                                                               \
    }                                                                                            \
    int tag##_visit(struct image *image, struct tag **object)                                    \
    {                                                                                            \
        static const struct image_type type = {#tag, tag##_describe_untyped, tag##_take_untyped, \
                                               tag##_put_untyped};                               \
        void *untyped = image->loading ? NULL : *object;                                         \
        int result = image_object(image, &type, &untyped);                                       \
        if (image->loading)                                                                      \
            *object = untyped;                                                                   \
        return result;                                                                           \
    }                                                                                            \
    struct tag

/*
 * A description can name only objects that are complete, and nests only so deep. Whatever can lead
 * round in a circle or on without end, such as an epoll's files, is deferred: the steps run in
 * order in image_finish, and may defer more. `object` must last until then.
 */
typedef int image_step(struct image *image, void *object);
int image_defer(struct image *image, image_step *step, void *object);

/* For what needs every object to be whole, such as arming a timer. It runs after the others. */
int image_defer_to_end(struct image *image, image_step *step, void *object);

/* Runs the deferred steps and ends part zero. Gives the first failure, or zero. */
int image_finish(struct image *image);

/* Drops the image's references and frees all but `reason`. */
void image_close(struct image *image);

/* For image_finish: writes what is buffered, or requires that nothing is left to read. */
void image_end_stream(struct image *image);
