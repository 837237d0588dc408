/*
 * Typed access to JSON. A value of the wrong type records a failure that names its file and place,
 * and reads as absent, so a parser runs straight through and tests failure_status at the end.
 */
#pragma once

#include <cjson/cJSON.h>

#include "platform/base/text.h"

enum { JSON_FILE_MAX = 16 * 1024 * 1024 };

struct json_file {
    char *name;
    cJSON *root;
};

/* Borrowed from its file. A missing value and null are both absent, and have no `item`. */
struct json {
    const cJSON *item;
    const struct json_file *file;
};

/* The file must hold one object. `name` is what messages call it. */
int json_file_load(struct json_file *file, int directory, const char *path, const char *name);
int json_file_parse(struct json_file *file, const struct text *content, const char *name);
void json_file_free(struct json_file *file);

static inline struct json json_root(const struct json_file *file)
{
    return (struct json){file->root, file};
}

/* Names match in any case, as they do for runc. One that appears twice is a failure. */
struct json json_member(struct json object, const char *name);
struct json json_required(struct json object, const char *name);

/* Each gives `otherwise` for an absent value. */
const char *json_string(struct json value, const char *otherwise);
bool json_boolean(struct json value, bool otherwise);
uint64_t json_unsigned(struct json value, uint64_t most, uint64_t otherwise);
int64_t json_signed(struct json value, int64_t least, int64_t most, int64_t otherwise);

/* An array of strings, ending with NULL. Free it with heap_free. Never NULL itself. */
const char **json_strings(struct json array);

size_t json_length(struct json array);
struct json json_first_element(struct json array);
struct json json_first_member(struct json object);

static inline struct json json_next(struct json value)
{
    return (struct json){value.item->next, value.file};
}

#define JSON_FOR_EACH(element, array)                                   \
    for (struct json element = json_first_element(array); element.item; \
         element = json_next(element))

#define JSON_FOR_EACH_MEMBER(member, object) \
    for (struct json member = json_first_member(object); member.item; member = json_next(member))

/* Whether it says anything: it is not absent, false, zero or empty. */
bool json_is_set(struct json value);

/* Records "FILE: PLACE " and the complaint, and gives -1. */
int json_fail(struct json value, const char *format, ...) PRINTF_LIKE(2);

/* A string of any bytes. Those that are not printable UTF-8 are written as \xNN. */
cJSON *json_escaped(const char *text);

/* Prints the value and a newline, and deletes it. */
int json_print(cJSON *value, bool indented);

/* NEW_ARRAY for the command, which ends if memory runs out. */
void *must_allocate(size_t count, size_t element_size);
