/* Error propagation, invariants and ownership by scope. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))

#define CONTAINER_OF(pointer, type, member) \
    ((type *)(void *)((char *)(1 ? (pointer) : &((type *)0)->member) - offsetof(type, member)))

#define MACRO_JOIN_EXPANDED(left, right) left##right
#define MACRO_JOIN(left, right) MACRO_JOIN_EXPANDED(left, right)
#define UNIQUE(prefix) MACRO_JOIN(prefix, __COUNTER__)

#define PICK_NAMED(left, right, relation, left_name, right_name) \
    ({                                                           \
        __auto_type left_name = (left);                          \
        __auto_type right_name = (right);                        \
        left_name relation right_name ? left_name : right_name;  \
    })
#define MIN(left, right) PICK_NAMED(left, right, <, UNIQUE(left_), UNIQUE(right_))
#define MAX(left, right) PICK_NAMED(left, right, >, UNIQUE(left_), UNIQUE(right_))

#define TRY_NAMED(expression, name)      \
    ({                                   \
        __auto_type name = (expression); \
        if (name < 0)                    \
            return name;                 \
        name;                            \
    })

/* Returns from the function if the expression is a negative errno, else yields its value. */
#define TRY(expression) TRY_NAMED(expression, UNIQUE(tried_))

_Noreturn void check_failed(const char *file, int line, const char *condition);

/* For our own invariants only, and on in every build. A guest that can reach one found a bug. */
#define CHECK(condition) \
    (__builtin_expect(!(condition), 0) ? check_failed(__FILE__, __LINE__, #condition) : (void)0)

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Lets OWNED(tag) declare a `struct tag *` that is given to `release` when its scope ends. */
#define DEFINE_OWNED(tag, release)                            \
    static inline void tag##_end_of_scope(struct tag **owned) \
    {                                                         \
        if (*owned)                                           \
            release(*owned);                                  \
    }                                                         \
    struct tag

#define OWNED(tag) __attribute__((cleanup(tag##_end_of_scope), unused)) struct tag *

/* Takes the value out of an owning pointer, leaving NULL. */
#define MOVE(owner)                   \
    ({                                \
        __auto_type moved_ = (owner); \
        (owner) = NULL;               \
        moved_;                       \
    })
