#include "gofer/net/proxy/side.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/err.h>
#include <sys/socket.h>
#include <unistd.h>

#include "platform/base/heap.h"

enum { PIPE_BYTES = 1048576, SPLICE_AFTER_BYTES = 262144 };

struct pipe {
    int ends[2];
};

/* The host counts large pipes against their user, so connections share one while none is behind. */
static struct pipe *spare_pipe;

static void pipe_free(struct pipe *pipe)
{
    if (!pipe)
        return;
    close(pipe->ends[0]);
    close(pipe->ends[1]);
    heap_free(pipe);
}

/* Gives NULL if the host will not grant a large one. */
static struct pipe *pipe_make(void)
{
    AUTO_FREE struct pipe *pipe = NEW(struct pipe);
    if (!pipe || pipe2(pipe->ends, O_NONBLOCK) < 0)
        return NULL;
    if (fcntl(pipe->ends[0], F_SETPIPE_SZ, PIPE_BYTES) < 0)
        pipe_free(MOVE(pipe));
    return MOVE(pipe);
}

static void give_up_pipe(struct side *side)
{
    if (!spare_pipe && side->piped == 0)
        spare_pipe = MOVE(side->pipe);
    pipe_free(MOVE(side->pipe));
    side->piped = 0;
}

void side_notice(struct side *side, uint32_t events)
{
    side->is_dry &= !(events & ~EPOLLOUT);
    side->is_full &= !(events & ~EPOLLIN);
}

static bool must_wait(struct side *side, uint32_t awaited)
{
    bool waits = awaited == EPOLLIN ? side->is_dry : side->is_full;
    side->wanted |= waits ? awaited : 0;
    return waits;
}

/*
 * These two give a count, zero at an orderly end, -EAGAIN or -EIO. A short count is taken to mean
 * that there is no more; if there is, the loop says so at once.
 */
static ssize_t plain_result(struct side *side, ssize_t result, size_t asked, uint32_t awaited)
{
    if (result < 0 && errno != EAGAIN)
        return -EIO;
    *(awaited == EPOLLIN ? &side->is_dry : &side->is_full) = result < (ssize_t)asked;
    side->wanted |= result < 0 ? awaited : 0;
    return result < 0 ? -EAGAIN : result;
}

static ssize_t tls_result(struct side *side, int result)
{
    int error = SSL_get_error(side->tls, result);
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE) {
        side->wanted |= error == SSL_ERROR_WANT_READ ? EPOLLIN : EPOLLOUT;
        return -EAGAIN;
    }
    return result > 0 ? result : error == SSL_ERROR_ZERO_RETURN ? 0 : -EIO;
}

static bool note_read(struct side *side, ssize_t length)
{
    side->is_cut = length == -EIO;
    side->ended = length == 0 || side->is_cut;
    return length != -EAGAIN;
}

bool side_read(struct side *side)
{
    static uint8_t chunk[SIDE_CHUNK_BYTES];
    if (!side->tls && must_wait(side, EPOLLIN))
        return false;
    ERR_clear_error();
    ssize_t length = side->tls ? tls_result(side, SSL_read(side->tls, chunk, sizeof(chunk)))
                               : plain_result(side, read(side->source.fd, chunk, sizeof(chunk)),
                                              sizeof(chunk), EPOLLIN);
    if (length > 0)
        text_append(&side->input, bytes_make(chunk, length));
    return note_read(side, length);
}

bool side_splice(struct side *from, struct side *to)
{
    if (must_wait(from, EPOLLIN))
        return false;
    if (to->carried >= SPLICE_AFTER_BYTES)
        to->pipe = MOVE(spare_pipe) ?: pipe_make();
    if (!to->pipe)
        return side_read(from);
    ssize_t length = plain_result(
        from, splice(from->source.fd, NULL, to->pipe->ends[1], NULL, PIPE_BYTES, SPLICE_F_NONBLOCK),
        PIPE_BYTES, EPOLLIN);
    if (length > 0)
        to->piped = length;
    else
        give_up_pipe(to);
    return note_read(from, length);
}

static ssize_t write_some(struct side *side)
{
    int fd = side->source.fd;
    if (!side->tls && must_wait(side, EPOLLOUT))
        return -EAGAIN;
    if (side->piped)
        return plain_result(
            side, splice(side->pipe->ends[0], NULL, fd, NULL, side->piped, SPLICE_F_NONBLOCK),
            side->piped, EPOLLOUT);
    struct bytes rest = bytes_after(text_bytes(&side->output), side->written);
    ERR_clear_error();
    return side->tls ? tls_result(side, SSL_write(side->tls, rest.data, (int)rest.length))
                     : plain_result(side, write(fd, rest.data, rest.length), rest.length, EPOLLOUT);
}

bool side_flush(struct side *side)
{
    if (side_is_drained(side))
        return false;
    ssize_t length = side->is_shut ? -EIO : write_some(side);
    if (length == -EAGAIN)
        return false;
    if (length > 0) {
        side->carried += length;
        side->piped -= side->piped ? length : 0;
        side->written += side->output.length ? length : 0;
    } else {
        side->is_shut = true;
    }
    if (side->is_shut || side->piped == 0)
        give_up_pipe(side);
    if (side->is_shut || side->written == side->output.length) {
        text_free(&side->output);
        side->written = 0;
    }
    return true;
}

bool side_shake_hands(struct side *side)
{
    ERR_clear_error();
    ssize_t result = tls_result(side, SSL_do_handshake(side->tls));
    side->ended = result == 0 || result == -EIO;
    return result != -EAGAIN;
}

void side_consume(struct side *side, size_t length)
{
    struct text *input = &side->input;
    input->length =
        span_copy(span_make(input->data, input->length), bytes_after(text_bytes(input), length));
    if (input->length == 0)
        text_free(input);
}

void side_shut(struct side *side, bool orderly)
{
    if (side->tls && orderly)
        SSL_shutdown(side->tls);
    shutdown(side->source.fd, SHUT_WR);
    side->is_shut = true;
}

void side_close(struct side *side, struct loop *loop)
{
    loop_forget(loop, &side->source);
    SSL_free(side->tls);
    close(side->source.fd);
    give_up_pipe(side);
    text_free(&side->input);
    text_free(&side->output);
}
