#include "gofer/net/proxy/side.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/err.h>
#include <sys/socket.h>
#include <unistd.h>

enum { PIPE_BYTES = 262144, SPLICE_AFTER_BYTES = 1048576 };

/* These two give a count, zero at an orderly end, -EAGAIN or -EIO. */
static ssize_t plain_result(struct side *side, ssize_t result, uint32_t awaited)
{
    if (result >= 0 || errno != EAGAIN)
        return result >= 0 ? result : -EIO;
    side->wanted |= awaited;
    return -EAGAIN;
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
    ERR_clear_error();
    ssize_t length = side->tls
                         ? tls_result(side, SSL_read(side->tls, chunk, sizeof(chunk)))
                         : plain_result(side, read(side->source.fd, chunk, sizeof(chunk)), EPOLLIN);
    if (length > 0)
        text_append(&side->input, bytes_make(chunk, length));
    return note_read(side, length);
}

bool side_splice(struct side *from, struct side *to)
{
    if (to->pipe[0] < 0 && to->carried >= SPLICE_AFTER_BYTES && pipe2(to->pipe, O_NONBLOCK) == 0)
        fcntl(to->pipe[0], F_SETPIPE_SZ, PIPE_BYTES);
    if (to->pipe[0] < 0)
        return side_read(from);
    ssize_t length = plain_result(
        from, splice(from->source.fd, NULL, to->pipe[1], NULL, PIPE_BYTES, SPLICE_F_NONBLOCK),
        EPOLLIN);
    to->piped = length > 0 ? length : 0;
    return note_read(from, length);
}

static ssize_t write_some(struct side *side)
{
    int fd = side->source.fd;
    if (side->piped)
        return plain_result(
            side, splice(side->pipe[0], NULL, fd, NULL, side->piped, SPLICE_F_NONBLOCK), EPOLLOUT);
    struct bytes rest = bytes_after(text_bytes(&side->output), side->written);
    ERR_clear_error();
    return side->tls ? tls_result(side, SSL_write(side->tls, rest.data, (int)rest.length))
                     : plain_result(side, write(fd, rest.data, rest.length), EPOLLOUT);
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
        side->piped = 0;
    }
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
    if (side->pipe[0] >= 0) {
        close(side->pipe[0]);
        close(side->pipe[1]);
    }
    text_free(&side->input);
    text_free(&side->output);
}
