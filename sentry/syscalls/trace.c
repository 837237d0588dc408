#include "sentry/syscalls/trace.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>

#include "platform/base/log.h"
#include "platform/base/text.h"
#include "sentry/core/usercopy.h"
#include "sentry/kernel/task.h"
#include "sentry/syscalls/arguments.h"

enum { SHOWN_BYTES = 64, SHOWN_STRING_BYTES = 256, SHOWN_STRINGS = 16 };

#define KIND_CONSTANT(name, type, conversion) KIND_OF_argument_##name,
enum kind { KIND_OF_NOTHING, ARGUMENT_KINDS(KIND_CONSTANT) };

struct signature {
    const char *name;
    bool absent;
    enum kind kinds[CALL_ARGUMENTS_MAX];
};

#define SIGNATURE_KIND(type, index) .kinds[index] = KIND_OF_##type,
#define SYSCALL(number, name, level, caveat, ...) \
    [number] = {#name, false, EACH_ARGUMENT(SIGNATURE_KIND, __VA_ARGS__)},
#define ABSENT(number, name, error, reason) [number] = {#name, true, {0}},
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
static const struct signature signatures[] = {
#include "abi/linux/syscalls.def"
};

/* A name for the bits under `mask` being `value`. */
struct flag_name {
    uint64_t mask;
    uint64_t value;
    const char *name;
};

#define FIELD(mask, value) ((struct flag_name){mask, value, #value})
#define FLAG(value) ((struct flag_name){value, value, #value})

static const struct signature *signature_of(const struct call *call)
{
    static const struct signature unknown = {"unknown", true, {0}};
    size_t number = (size_t)call->number;
    return number < ARRAY_LENGTH(signatures) && signatures[number].name ? &signatures[number]
                                                                        : &unknown;
}

static void show_flags(struct text *line, uint64_t flags, const struct flag_name *names,
                       size_t count)
{
    const char *separator = "";
    uint64_t named = 0;
    for (const struct flag_name *flag = names; flag < names + count; flag++) {
        if ((flags & flag->mask) != flag->value || (named & flag->mask))
            continue;
        text_printf(line, "%s%s", separator, flag->name);
        named |= flag->mask;
        separator = "|";
    }
    if ((flags & ~named) || !named)
        text_printf(line, "%s%#" PRIx64, separator, flags & ~named);
}

static void show_open_flags(struct text *line, uint32_t flags)
{
    const struct flag_name names[] = {
        FIELD(O_ACCMODE, O_RDONLY),
        FIELD(O_ACCMODE, O_WRONLY),
        FIELD(O_ACCMODE, O_RDWR),
        FLAG(O_CREAT),
        FLAG(O_EXCL),
        FLAG(O_NOCTTY),
        FLAG(O_TRUNC),
        FLAG(O_APPEND),
        FLAG(O_NONBLOCK),
        FLAG(O_SYNC),
        FLAG(O_DSYNC),
        FLAG(O_DIRECT),
        FLAG(O_TMPFILE),
        FLAG(O_DIRECTORY),
        FLAG(O_NOFOLLOW),
        FLAG(O_NOATIME),
        FLAG(O_CLOEXEC),
        FLAG(O_PATH),
    };
    show_flags(line, flags, names, ARRAY_LENGTH(names));
}

static void show_protection(struct text *line, uint64_t protection)
{
    const struct flag_name names[] = {FIELD(UINT64_MAX, PROT_NONE), FLAG(PROT_READ),
                                      FLAG(PROT_WRITE), FLAG(PROT_EXEC), FLAG(PROT_GROWSDOWN)};
    show_flags(line, protection, names, ARRAY_LENGTH(names));
}

static void show_map_flags(struct text *line, uint64_t flags)
{
    const struct flag_name names[] = {
        FIELD(MAP_TYPE, MAP_SHARED),
        FIELD(MAP_TYPE, MAP_PRIVATE),
        FIELD(MAP_TYPE, MAP_SHARED_VALIDATE),
        FLAG(MAP_FIXED),
        FLAG(MAP_ANONYMOUS),
        FLAG(MAP_32BIT),
        FLAG(MAP_GROWSDOWN),
        FLAG(MAP_DENYWRITE),
        FLAG(MAP_LOCKED),
        FLAG(MAP_NORESERVE),
        FLAG(MAP_POPULATE),
        FLAG(MAP_STACK),
        FLAG(MAP_HUGETLB),
        FLAG(MAP_FIXED_NOREPLACE),
    };
    show_flags(line, flags, names, ARRAY_LENGTH(names));
}

static void show_pointer(struct text *line, uaddr address)
{
    if (uaddr_is_null(address))
        text_printf(line, "NULL");
    else
        text_printf(line, "%#" PRIx64, address.va);
}

static void show_quoted(struct text *line, struct bytes bytes, bool cut)
{
    text_printf(line, "\"");
    for (size_t index = 0; index < bytes.length; index++) {
        uint8_t byte = bytes.data[index];
        if (byte == '\n')
            text_printf(line, "\\n");
        else if (byte < ' ' || byte > '~')
            text_printf(line, "\\x%02x", byte);
        else
            text_printf(line, "%s%c", byte == '"' || byte == '\\' ? "\\" : "", byte);
    }
    text_printf(line, "\"%s", cut ? "..." : "");
}

static void show_bytes(struct text *line, uaddr address, uint64_t length)
{
    uint8_t storage[SHOWN_BYTES];
    struct span shown = span_up_to(SPAN_OF(storage), length);
    if (copy_in(shown, address) < 0)
        show_pointer(line, address);
    else
        show_quoted(line, span_bytes(shown), shown.length < length);
}

static void show_string(struct text *line, uaddr address)
{
    uint8_t storage[SHOWN_STRING_BYTES];
    int64_t length = copy_string_in(SPAN_OF(storage), address);
    if (length == -EFAULT)
        show_pointer(line, address);
    else
        show_quoted(line, bytes_up_to(BYTES_OF(storage), (size_t)length), length < 0);
}

static void show_strings(struct text *line, uaddr array)
{
    uaddr string;
    if (COPY_IN(string, array) < 0) {
        show_pointer(line, array);
        return;
    }
    text_printf(line, "[");
    for (size_t count = 1; !uaddr_is_null(string); count++) {
        text_printf(line, "%s", count > 1 ? ", " : "");
        show_string(line, string);
        if (COPY_IN(string, uaddr_add(array, count * sizeof(string))) < 0 ||
            (count == SHOWN_STRINGS && !uaddr_is_null(string))) {
            text_printf(line, ", ...");
            break;
        }
    }
    text_printf(line, "]");
}

static void show_named(struct text *line, const char *prefix, const char *name, int value)
{
    if (name)
        text_printf(line, "%s%s", prefix, name);
    else
        text_printf(line, "%d", value);
}

static void show_argument(struct text *line, enum kind kind, uint64_t value, uint64_t next)
{
    switch (kind) {
    case KIND_OF_argument_INT:
        text_printf(line, "%d", (int)value);
        break;
    case KIND_OF_argument_UINT:
        text_printf(line, "%" PRIu32, (uint32_t)value);
        break;
    case KIND_OF_argument_LONG:
        text_printf(line, "%" PRId64, (int64_t)value);
        break;
    case KIND_OF_argument_SIZE:
        text_printf(line, "%" PRIu64, value);
        break;
    case KIND_OF_NOTHING:
    case KIND_OF_argument_HEX:
        text_printf(line, "%#" PRIx64, value);
        break;
    case KIND_OF_argument_FLAGS:
        text_printf(line, "%#" PRIx32, (uint32_t)value);
        break;
    case KIND_OF_argument_MODE:
        text_printf(line, "%#" PRIo32, (uint32_t)value);
        break;
    case KIND_OF_argument_FD:
        show_named(line, "", (int)value == AT_FDCWD ? "AT_FDCWD" : NULL, (int)value);
        break;
    case KIND_OF_argument_SIGNAL:
        show_named(line, "SIG", sigabbrev_np((int)value), (int)value);
        break;
    case KIND_OF_argument_OPEN_FLAGS:
        show_open_flags(line, (uint32_t)value);
        break;
    case KIND_OF_argument_PROTECTION:
        show_protection(line, value);
        break;
    case KIND_OF_argument_MAP_FLAGS:
        show_map_flags(line, value);
        break;
    case KIND_OF_argument_POINTER:
    case KIND_OF_argument_OUTPUT:
        show_pointer(line, uaddr_make(value));
        break;
    case KIND_OF_argument_STRING:
        show_string(line, uaddr_make(value));
        break;
    case KIND_OF_argument_STRINGS:
        show_strings(line, uaddr_make(value));
        break;
    case KIND_OF_argument_INPUT:
        show_bytes(line, uaddr_make(value), next);
        break;
    }
}

static uint64_t argument_after(const struct call *call, size_t index)
{
    return index + 1 < CALL_ARGUMENTS_MAX ? call->arguments[index + 1] : 0;
}

static void log_line(const struct task *task, const struct text *line)
{
    log_debug("[%d %s] %s", task->tid, task->name, line->data ? line->data : "(out of memory)");
}

void trace_entry(struct task *task, const struct call *call)
{
    const struct signature *signature = signature_of(call);
    SCOPED_TEXT(line);
    text_printf(&line, "%s(", signature->name);
    for (size_t index = 0; index < CALL_ARGUMENTS_MAX; index++) {
        if (signature->kinds[index] == KIND_OF_NOTHING && !signature->absent)
            break;
        text_printf(&line, "%s", index ? ", " : "");
        show_argument(&line, signature->kinds[index], call->arguments[index],
                      argument_after(call, index));
    }
    text_printf(&line, ")");
    log_line(task, &line);
}

static const char *error_name(int error)
{
    const char *name = error >= ERESTARTSYS ? "(interrupted)" : strerrorname_np(error);
    return name ? name : "(unknown error)";
}

void trace_result(struct task *task, const struct call *call, int64_t result)
{
    const struct signature *signature = signature_of(call);
    SCOPED_TEXT(line);
    text_printf(&line, "%s = ", signature->name);
    if (result < 0 && result >= -ERRNO_MAX)
        text_printf(&line, "-1 %s", error_name((int)-result));
    else if (result > INT32_MAX)
        show_pointer(&line, uaddr_make((uint64_t)result));
    else
        text_printf(&line, "%" PRId64, result);
    for (size_t index = 0; index < CALL_ARGUMENTS_MAX && result > 0; index++) {
        if (signature->kinds[index] != KIND_OF_argument_OUTPUT)
            continue;
        text_printf(&line, " ");
        show_bytes(&line, uaddr_make(call->arguments[index]), (uint64_t)result);
    }
    log_line(task, &line);
}
