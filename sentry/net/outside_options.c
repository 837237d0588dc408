/* Which of a guest's options the host's socket gets. The Sentry keeps the value of every one. */
#include "platform/base/syscall.h"
#include "sentry/net/socket_image.h"

static const struct {
    int level, name;
    enum option_slot slot;
    bool on_stream;
} listed[] = {
#define GOFER_OPTION(level, name) {level, name, OPTION_##name, false},
#define STREAM_OPTION(level, name) {level, name, OPTION_##name, true},
#include "abi/wire/network_options.def"
};
_Static_assert(ARRAY_LENGTH(listed) <= OUTSIDE_OPTIONS_MAX, "a bit for each");

static struct network_option option_at(const struct socket *socket, size_t index)
{
    enum option_slot slot = listed[index].slot;
    int32_t value = socket->options.values[slot];
    bool doubled = slot == OPTION_SO_RCVBUF || slot == OPTION_SO_SNDBUF;
    return (struct network_option){listed[index].level, listed[index].name, value >> doubled};
}

struct bytes outside_options(const struct socket *socket, struct outside_options *storage)
{
    size_t count = 0;
    for (size_t index = 0; index < ARRAY_LENGTH(listed); index++) {
        /* The host's default for this one need not be the sandbox's. */
        bool always = listed[index].slot == OPTION_IPV6_V6ONLY && socket->family == AF_INET6;
        if (always || socket->outside.options_chosen >> index & 1)
            storage->chosen[count++] = option_at(socket, index);
    }
    return bytes_make(storage->chosen, count * sizeof(*storage->chosen));
}

static void pass_on(struct socket *socket, size_t index)
{
    struct outside *outside = &socket->outside;
    struct network_option option = option_at(socket, index);
    if (outside->stream && outside->is_tcp && listed[index].on_stream) {
        HOST_SYSCALL(SYS_setsockopt, outside->stream->fd, option.level, option.name, &option.value,
                     sizeof(option.value));
    } else if (outside_exists(outside) && !outside->stream) {
        struct network_message message = outside_message(socket, NETWORK_CONFIGURE);
        uplink_post(socket->network, &message, BYTES_OF(option));
    }
}

void outside_pass_options(struct socket *socket, const struct socket *chooser)
{
    for (size_t index = 0; index < ARRAY_LENGTH(listed); index++) {
        if (chooser->outside.options_chosen >> index & 1)
            pass_on(socket, index);
    }
}

void outside_note_option(struct socket *socket, int level, int name)
{
    if (level == SOL_SOCKET)
        name = name == SO_BINDTODEVICE  ? SO_BINDTOIFINDEX
               : name == SO_RCVBUFFORCE ? SO_RCVBUF
               : name == SO_SNDBUFFORCE ? SO_SNDBUF
                                        : name;
    for (size_t index = 0; index < ARRAY_LENGTH(listed); index++) {
        if (listed[index].level == level && listed[index].name == name) {
            socket->outside.options_chosen |= UINT64_C(1) << index;
            pass_on(socket, index);
        }
    }
}

int outside_visit_options(struct image *image, struct socket *socket)
{
    uint64_t chosen = socket->outside.options_chosen;
    size_t count = image_count(image, (size_t)__builtin_popcountll(chosen), OUTSIDE_OPTIONS_MAX);
    for (; count > 0; count--, chosen &= chosen - 1) {
        struct network_option option = option_at(socket, chosen ? __builtin_ctzll(chosen) : 0);
        VISIT(image, option.level);
        VISIT(image, option.name);
        if (image->loading)
            outside_note_option(socket, option.level, option.name);
    }
    return image->error;
}
