#include "runsc-shim/failure.h"

#include <cjson/cJSON.h>
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "platform/base/log.h"
#include "platform/base/text.h"
#include "runsc-shim/files.h"

enum { REASON_BYTES = 8192, ERROR_TEXT_BYTES = 128 };

static char reason[REASON_BYTES];
static int log_fd = -1;
static bool log_as_json;

__attribute__((format(printf, 2, 0))) static void record(int error, const char *format,
                                                         va_list arguments)
{
    if (reason[0])
        return;
    (void)vsnprintf(reason, sizeof(reason) - ERROR_TEXT_BYTES, format, arguments);
    if (!error)
        return;
    const char *words = strerror(error);
    (void)snprintf(strchr(reason, '\0'), ERROR_TEXT_BYTES, ": %c%s", tolower(words[0]), words + 1);
}

#define RECORD(error, format)             \
    do {                                  \
        va_list arguments;                \
        va_start(arguments, format);      \
        record(error, format, arguments); \
        va_end(arguments);                \
    } while (false)

int fail(const char *format, ...)
{
    RECORD(0, format);
    return -1;
}

int fail_with(int error, const char *format, ...)
{
    RECORD(error, format);
    return -1;
}

int fail_errno(const char *format, ...)
{
    RECORD(errno, format);
    return -1;
}

int failure_status(void)
{
    return reason[0] ? -1 : 0;
}

const char *failure_text(void)
{
    return reason;
}

void failure_forget(void)
{
    reason[0] = '\0';
}

int failure_open_log(const char *path, bool as_json)
{
    log_as_json = as_json;
    log_fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0644);
    return log_fd < 0 ? fail_errno("cannot open the log %s", path) : 0;
}

int failure_log_fd(void)
{
    return log_fd;
}

/* Unicode's bidirectional controls, and its separators of lines and paragraphs. */
static bool rearranges_text(uint32_t character)
{
    return character == 0x61c || character == 0x200e || character == 0x200f ||
           (character >= 0x2028 && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

/* The length of the UTF-8 for a harmless character from U+00A0 on, or zero for anything else. */
static size_t wide_character_length(const uint8_t *text)
{
    static const uint32_t least[] = {0, 0, 0xa0, 0x800, 0x10000};
    size_t length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
    if (text[0] < 0xc0 || text[0] > 0xf4)
        return 0;
    uint32_t character = text[0] & (0x7f >> length);
    for (size_t index = 1; index < length; index++) {
        if ((text[index] & 0xc0) != 0x80)
            return 0;
        character = character << 6 | (text[index] & 0x3f);
    }
    bool is_surrogate = character >= 0xd800 && character <= 0xdfff;
    bool is_valid = character >= least[length] && character <= 0x10ffff && !is_surrogate;
    return is_valid && !rearranges_text(character) ? length : 0;
}

void append_escaped(struct text *escaped, const char *text)
{
    for (const uint8_t *next = (const uint8_t *)text; *next;) {
        size_t length = *next >= ' ' && *next <= '~' ? 1 : wide_character_length(next);
        if (length)
            text_append(escaped, bytes_make(next, length));
        else
            text_printf(escaped, "\\x%02x", *next);
        next += MAX(length, (size_t)1);
    }
}

static const char *escape(struct text *escaped, const char *text)
{
    append_escaped(escaped, text);
    return escaped->data ? escaped->data : "";
}

void print_escaped(const char *text)
{
    SCOPED_TEXT(escaped);
    (void)fputs(escape(&escaped, text), stdout);
}

void notice(const char *format, ...)
{
    char message[REASON_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    SCOPED_TEXT(escaped);
    dprintf(STDERR_FILENO, "runsc-c: %s\n", escape(&escaped, message));
}

static void write_json_record(int fd, const char *level, const char *message, const char *time)
{
    cJSON *entry = cJSON_CreateObject();
    cJSON_AddStringToObject(entry, "level", level);
    cJSON_AddStringToObject(entry, "msg", message);
    cJSON_AddStringToObject(entry, "time", time);
    char *line = cJSON_PrintUnformatted(entry);
    if (line)
        dprintf(fd, "%s\n", line);
    cJSON_free(line);
    cJSON_Delete(entry);
}

static void report(const char *level, const char *prefix)
{
    if (!reason[0])
        return;
    SCOPED_TEXT(escaped);
    const char *message = escape(&escaped, reason);
    log_debug("%s: %s", level, reason);
    failure_forget();
    dprintf(STDERR_FILENO, "runsc-c: %s%s\n", prefix, message);

    if (log_fd < 0)
        return;
    struct timestamp now = timestamp_now();
    if (log_as_json)
        write_json_record(log_fd, level, message, now.text);
    else
        dprintf(log_fd, "%s %s: %s\n", now.text, level, message);
}

void failure_report(void)
{
    report("error", "");
}

void failure_warn(void)
{
    report("warning", "warning: ");
}
