/* The arguments and environment of an exec. */
#include <sys/resource.h>

#include "sentry/core/usercopy.h"
#include "sentry/loader/loader.h"

enum {
    STRING_BYTES_MAX = 32 * PAGE_BYTES,
    TOTAL_BYTES_MIN = 32 * PAGE_BYTES, /* whatever the stack limit is */
    TOTAL_BYTES_MAX = 6 << 20,
};

/* A page of guest memory. Strings mostly lie side by side, and so do their pointers. */
struct window {
    uint64_t page;
    bool filled;
    uint8_t data[PAGE_BYTES];
};

int string_block_add(struct string_block *block, struct bytes string)
{
    text_append(&block->text, string);
    text_append(&block->text, bytes_make("", 1));
    block->count++;
    return block->text.failed ? -ENOMEM : 0;
}

/* From `address` to the end of its page. */
static int look(struct window *window, uaddr address, struct bytes *rest)
{
    if (!window->filled || window->page != page_floor(address.va)) {
        window->page = page_floor(address.va);
        TRY(COPY_IN(window->data, uaddr_make(window->page)));
        window->filled = true;
    }
    *rest = bytes_after(BYTES_OF(window->data), address.va - window->page);
    return 0;
}

static int read_pointer(struct window *window, uaddr address, uaddr *pointer)
{
    struct bytes rest;
    TRY(look(window, address, &rest));
    return span_copy(SPAN_OF(*pointer), rest) == sizeof(*pointer) ? 0 : COPY_IN(*pointer, address);
}

static int add_guest_string(struct string_block *block, struct window *window, uaddr string)
{
    for (size_t length = 0; length < STRING_BYTES_MAX;) {
        struct bytes rest;
        TRY(look(window, uaddr_add(string, length), &rest));
        size_t end = bytes_find(rest, '\0');
        length += end;
        if (end < rest.length && length < STRING_BYTES_MAX)
            return string_block_add(block, bytes_up_to(rest, end));
        text_append(&block->text, rest);
    }
    return -E2BIG;
}

static size_t stack_bytes_of(const struct string_block *block)
{
    return block->text.length + block->count * sizeof(uaddr);
}

static int copy_block_in(struct string_block *block, uaddr vector, size_t limit,
                         struct window windows[2])
{
    for (; !uaddr_is_null(vector); vector = uaddr_add(vector, sizeof(uaddr))) {
        uaddr string = {0};
        TRY(read_pointer(&windows[0], vector, &string));
        if (uaddr_is_null(string))
            break;
        TRY(add_guest_string(block, &windows[1], string));
        if (stack_bytes_of(block) > limit)
            return -E2BIG;
    }
    return 0;
}

int program_copy_strings_in(struct program *program, uaddr arguments, uaddr environment)
{
    size_t limit = MAX(MIN(caller_limit(RLIMIT_STACK) / 4, (uint64_t)TOTAL_BYTES_MAX),
                       (uint64_t)TOTAL_BYTES_MIN);
    struct window windows[2] = {0};
    TRY(copy_block_in(&program->arguments, arguments, limit, windows));
    TRY(copy_block_in(&program->environment, environment,
                      limit - stack_bytes_of(&program->arguments), windows));
    /* Programs take argv[0] for granted. */
    return program->arguments.count ? 0 : string_block_add(&program->arguments, (struct bytes){0});
}
