#include "platform/base/log.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "platform/base/codec.h"
#include "platform/base/syscall.h"

enum { MESSAGE_MAX = 2048, ESCAPE_BYTES = 4, LOG_BYTES_MAX = 1024 * 1024 * 1024 };

static _Atomic int log_fd = -1;
static _Atomic int64_t log_bytes;
static const char *log_source = "runsc-c";

void log_open(int fd, const char *source)
{
    log_fd = fd;
    log_bytes = 0;
    log_source = source;
}

bool log_is_open(void)
{
    return log_fd >= 0;
}

static void write_escaped(struct writer *line, struct bytes message)
{
    static const char digits[] = "0123456789abcdef";
    for (size_t index = 0; index < message.length; index++) {
        uint8_t byte = message.data[index];
        if (byte >= ' ' && byte <= '~') {
            write_u8(line, byte);
            continue;
        }
        char escape[ESCAPE_BYTES] = {'\\', 'x', digits[byte >> 4], digits[byte & 0xf]};
        write_bytes(line, BYTES_OF(escape));
    }
}

__attribute__((format(printf, 2, 0))) static void emit(int fd, const char *format,
                                                       va_list arguments)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    char message[MESSAGE_MAX];
    (void)snprintf(message, sizeof(message), "%ld.%06ld %.32s: ", now.tv_sec, now.tv_nsec / 1000,
                   log_source);
    struct span rest = span_after(SPAN_OF(message), strlen(message));
    (void)vsnprintf((char *)rest.data, rest.length, format, arguments);

    uint8_t storage[MESSAGE_MAX * ESCAPE_BYTES];
    struct writer line = writer_make(SPAN_OF(storage));
    write_escaped(&line, bytes_of_string(message));
    write_u8(&line, '\n');
    struct iovec vector = {storage, line.used};
    log_bytes += (int64_t)line.used;
    HOST_SYSCALL(SYS_pwritev2, fd, &vector, 1, -1, 0, 0);
}

static PRINTF_LIKE(1) void emit_last(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    emit(atomic_exchange(&log_fd, -1), format, arguments);
    va_end(arguments);
}

void log_debug(const char *format, ...)
{
    if (!log_is_open())
        return;
    va_list arguments;
    va_start(arguments, format);
    emit(log_fd, format, arguments);
    va_end(arguments);
    if (log_bytes >= LOG_BYTES_MAX)
        emit_last("the log has reached %d bytes, and ends here", LOG_BYTES_MAX);
}

void log_fatal(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    emit(log_is_open() ? log_fd : STDERR_FILENO, format, arguments);
    va_end(arguments);
    __builtin_trap();
}

void check_failed(const char *file, int line, const char *condition)
{
    log_fatal("%s:%d: broken invariant: %s", file, line, condition);
}
