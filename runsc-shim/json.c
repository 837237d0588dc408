#include "runsc-shim/json.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "platform/base/heap.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"

enum { COMPLAINT_BYTES = 1024 };

void *must_allocate(size_t count, size_t element_size)
{
    void *memory = heap_allocate(count, element_size);
    if (!memory) {
        fail("out of memory");
        failure_report();
        exit(EXIT_FAILURE);
    }
    return memory;
}

static int fail_at(const char *name, struct bytes content, size_t offset, const char *complaint)
{
    size_t line = 1;
    size_t column = 1;
    for (size_t index = 0; index < MIN(offset, content.length); index++) {
        column = content.data[index] == '\n' ? 1 : column + 1;
        line += column == 1;
    }
    return fail("%s: line %zu, column %zu: %s", name, line, column, complaint);
}

/* Finds what cJSON would misread, or reject without saying why. */
static int check_text(const char *name, struct bytes content)
{
    if (content.length == 0)
        return fail("%s is empty", name);
    size_t zero = bytes_find(content, 0);
    if (zero < content.length)
        return fail_at(name, content, zero, "a zero byte; the file must be UTF-8, not UTF-16");
    const char *text = (const char *)content.data;
    for (const char *escape = strchr(text, '\\'); escape && escape[1];
         escape = strchr(&escape[2], '\\')) {
        if (strncmp(escape, "\\u0000", strlen("\\u0000")) == 0)
            return fail_at(name, content, escape - text, "a string cannot hold a zero character");
    }
    return 0;
}

int json_file_load(struct json_file *file, int directory, const char *path, const char *name)
{
    SCOPED_TEXT(content);
    int result = read_whole_file(directory, path, JSON_FILE_MAX, &content);
    if (content.length > JSON_FILE_MAX)
        return fail("%s is larger than %d MiB", name, JSON_FILE_MAX >> 20);
    if (result < 0)
        return fail_with(-result, "cannot read %s", name);
    return json_file_parse(file, &content, name);
}

int json_file_parse(struct json_file *file, const struct text *content, const char *name)
{
    TRY(check_text(name, text_bytes(content)));

    const char *end = content->data;
    file->name = heap_string(bytes_of_string(name));
    file->root = cJSON_ParseWithOpts(content->data, &end, true);
    if (!file->name)
        return fail("out of memory");
    if (!file->root)
        return fail_at(name, text_bytes(content), end - content->data,
                       *end ? "this is not valid JSON" : "the JSON ends too early");
    return cJSON_IsObject(file->root) ? 0 : fail("%s must hold a JSON object", name);
}

void json_file_free(struct json_file *file)
{
    cJSON_Delete(file->root);
    heap_free(file->name);
    *file = (struct json_file){0};
}

/* Appends the way from `from` down to `target`, if it is there. cJSON bounds the depth. */
static bool describe_place(struct text *place, const cJSON *from, const cJSON *target)
{
    if (from == target)
        return true;
    size_t length = place->length;
    size_t index = 0;
    for (const cJSON *child = from->child; child; child = child->next, index++) {
        if (cJSON_IsArray(from))
            text_printf(place, "[%zu]", index);
        else
            text_printf(place, "%s%s", length ? "." : "", child->string);
        if (describe_place(place, child, target))
            return true;
        place->length = length;
    }
    return false;
}

int json_fail(struct json value, const char *format, ...)
{
    TRY(failure_status());
    char complaint[COMPLAINT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(complaint, sizeof(complaint), format, arguments);
    va_end(arguments);
    SCOPED_TEXT(place);
    describe_place(&place, value.file->root, value.item);
    if (place.length == 0)
        return fail("%s %s", value.file->name, complaint);
    return fail("%s: %s %s", value.file->name, place.data, complaint);
}

static const char *kind_of(const cJSON *item)
{
    return cJSON_IsObject(item)   ? "an object"
           : cJSON_IsArray(item)  ? "an array"
           : cJSON_IsString(item) ? "a string"
           : cJSON_IsNumber(item) ? "a number"
           : cJSON_IsBool(item)   ? "a boolean"
                                  : "null";
}

static bool is_kind(struct json value, const char *kind)
{
    if (!value.item)
        return false;
    if (strcmp(kind_of(value.item), kind) == 0)
        return true;
    json_fail(value, "must be %s, not %s", kind, kind_of(value.item));
    return false;
}

struct json json_first_element(struct json array)
{
    return (struct json){is_kind(array, "an array") ? array.item->child : NULL, array.file};
}

struct json json_first_member(struct json object)
{
    return (struct json){is_kind(object, "an object") ? object.item->child : NULL, object.file};
}

struct json json_member(struct json object, const char *name)
{
    const cJSON *found = NULL;
    JSON_FOR_EACH_MEMBER (member, object) {
        if (strcasecmp(member.item->string, name) != 0)
            continue;
        if (found)
            json_fail(member, "appears twice");
        found = member.item;
    }
    return (struct json){cJSON_IsNull(found) ? NULL : found, object.file};
}

struct json json_required(struct json object, const char *name)
{
    struct json member = json_member(object, name);
    if (object.item && !member.item)
        json_fail(object, "lacks \"%s\"", name);
    return member;
}

const char *json_string(struct json value, const char *otherwise)
{
    return is_kind(value, "a string") ? value.item->valuestring : otherwise;
}

bool json_boolean(struct json value, bool otherwise)
{
    return is_kind(value, "a boolean") ? cJSON_IsTrue(value.item) : otherwise;
}

/* cJSON keeps numbers as doubles, so the highest values round up to a bound: that is the bound. */
uint64_t json_unsigned(struct json value, uint64_t most, uint64_t otherwise)
{
    if (!is_kind(value, "a number"))
        return otherwise;
    double number = value.item->valuedouble;
    if (number == (double)most)
        return most;
    if (number >= 0 && number < (double)most && number == (double)(uint64_t)number)
        return (uint64_t)number;
    json_fail(value, "must be a whole number from 0 to %" PRIu64, most);
    return otherwise;
}

int64_t json_signed(struct json value, int64_t least, int64_t most, int64_t otherwise)
{
    if (!is_kind(value, "a number"))
        return otherwise;
    double number = value.item->valuedouble;
    if (number == (double)most)
        return most;
    if (number >= (double)least && number < (double)most && number == (double)(int64_t)number)
        return (int64_t)number;
    json_fail(value, "must be a whole number from %" PRId64 " to %" PRId64, least, most);
    return otherwise;
}

size_t json_length(struct json array)
{
    return is_kind(array, "an array") ? cJSON_GetArraySize(array.item) : 0;
}

const char **json_strings(struct json array)
{
    const char **strings = must_allocate(json_length(array) + 1, sizeof(*strings));
    size_t count = 0;
    JSON_FOR_EACH (element, array)
        strings[count++] = json_string(element, "");
    return strings;
}

bool json_is_set(struct json value)
{
    const cJSON *item = value.item;
    if (cJSON_IsString(item))
        return item->valuestring[0];
    if (cJSON_IsNumber(item))
        return item->valuedouble != 0;
    return item && (cJSON_IsTrue(item) || item->child);
}

cJSON *json_escaped(const char *text)
{
    SCOPED_TEXT(escaped);
    append_escaped(&escaped, text);
    return cJSON_CreateString(escaped.data ?: "");
}

int json_print(cJSON *value, bool indented)
{
    char *text = indented ? cJSON_Print(value) : cJSON_PrintUnformatted(value);
    cJSON_Delete(value);
    if (!text)
        return fail("out of memory");
    puts(text);
    cJSON_free(text);
    return 0;
}
