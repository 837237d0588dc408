#include "sentry/fs/tmpfs/tmpfs.h"

struct tmpfs_options tmpfs_default_options(uint64_t memory)
{
    return (struct tmpfs_options){
        .mode = S_ISVTX | ACCESSPERMS, .size = memory / 2, .inodes = memory / 2 / PAGE_BYTES};
}

/* Takes the leading digits off `text`. False if there are none, or too many. */
static bool take_number(struct bytes *text, unsigned base, uint64_t *value)
{
    size_t length = 0;
    for (*value = 0; length < text->length && (unsigned)(text->data[length] - '0') < base;
         length++) {
        if (__builtin_mul_overflow(*value, base, value) ||
            __builtin_add_overflow(*value, text->data[length] - '0', value))
            return false;
    }
    *text = bytes_after(*text, length);
    return length > 0;
}

static int parse_plain(struct bytes text, unsigned base, uint32_t highest, uint32_t *value)
{
    uint64_t number = 0;
    if (!take_number(&text, base, &number) || text.length || number > highest)
        return -EINVAL;
    *value = (uint32_t)number;
    return 0;
}

/* `whole` is what a percentage is of; zero where there can be none. */
static int parse_scaled(struct bytes text, uint64_t unit, uint64_t whole, uint64_t *value)
{
    uint64_t number = 0;
    if (!take_number(&text, 10, &number) || text.length > 1)
        return -EINVAL;
    if (whole && bytes_equal_string(text, "%")) {
        unit = whole / 100;
    } else if (text.length) {
        struct bytes suffixes = bytes_of_string("kKmMgGtT");
        size_t index = bytes_find(suffixes, text.data[0]);
        if (index == suffixes.length)
            return -EINVAL;
        unit <<= 10 * (index / 2 + 1);
    }
    if (__builtin_mul_overflow(number, unit, &number))
        return -EINVAL;
    *value = number;
    return 0;
}

int tmpfs_parse_option(struct tmpfs_options *options, const char *option, uint64_t memory)
{
    struct bytes text = bytes_of_string(option);
    struct bytes name = bytes_up_to(text, bytes_find(text, '='));
    struct bytes value = bytes_after(text, MIN(name.length + 1, text.length));
    if (bytes_equal_string(name, "mode"))
        return parse_plain(value, 8, S_IFMT | ALLPERMS, &options->mode);
    if (bytes_equal_string(name, "uid"))
        return parse_plain(value, 10, UINT32_MAX - 1, &options->user);
    if (bytes_equal_string(name, "gid"))
        return parse_plain(value, 10, UINT32_MAX - 1, &options->group);
    if (bytes_equal_string(name, "size"))
        return parse_scaled(value, 1, memory, &options->size);
    if (bytes_equal_string(name, "nr_blocks"))
        return parse_scaled(value, PAGE_BYTES, 0, &options->size);
    if (bytes_equal_string(name, "nr_inodes"))
        return parse_scaled(value, 1, 0, &options->inodes);
    return -EINVAL;
}
