#include "runsc-shim/json_edit.h"

#include <cjson/cJSON.h>

#define SPACE " \t\r\n"

/* Offsets in the text. */
struct member {
    size_t before; /* just after the brace or comma that precedes it */
    size_t name;
    size_t value; /* zero if there is no such member */
    size_t end;
};

static size_t skip_space(const struct text *text, size_t offset)
{
    return offset + strspn(&text->data[offset], SPACE);
}

/* Gives the end of the value at `offset`, and tells whether it is the string `wanted`. */
static size_t skip_value(const struct text *text, size_t offset, const char *wanted, bool *matches)
{
    const char *end = &text->data[text->length];
    cJSON *value = cJSON_ParseWithOpts(&text->data[offset], &end, false);
    if (wanted)
        *matches = cJSON_IsString(value) && strcmp(value->valuestring, wanted) == 0;
    cJSON_Delete(value);
    return end - text->data;
}

/* Gives whether it was found. If not, `member` is the object's last. */
static bool find(const struct text *text, size_t object, const char *name, struct member *member)
{
    *member = (struct member){.before = object + 1, .end = object + 1};
    for (size_t next = object; !text->failed && text->data[next] && text->data[next] != '}';) {
        size_t start = skip_space(text, next + 1);
        if (text->data[start] != '"')
            return false;
        bool matches = false;
        size_t colon = skip_space(text, skip_value(text, start, name, &matches));
        *member = (struct member){next + 1, start, skip_space(text, colon + 1), 0};
        member->end = skip_value(text, member->value, NULL, NULL);
        if (matches)
            return true;
        next = skip_space(text, member->end);
    }
    return false;
}

static void splice(struct text *text, size_t start, size_t end, struct bytes replacement)
{
    struct text changed = {.failed = text->failed};
    text_append(&changed, bytes_up_to(text_bytes(text), start));
    text_append(&changed, replacement);
    text_append(&changed, bytes_after(text_bytes(text), end));
    if (changed.failed) {
        text_free(&changed);
        text->failed = true;
        return;
    }
    text_free(text);
    *text = changed;
}

size_t json_edit_root(const struct text *text)
{
    return strcspn(text->data, "{");
}

size_t json_edit_find(const struct text *text, size_t object, const char *name)
{
    struct member member;
    return find(text, object, name, &member) ? member.value : 0;
}

void json_edit_set(struct text *text, size_t object, const char *name, const char *value)
{
    struct member member;
    if (find(text, object, name, &member)) {
        splice(text, member.value, member.end, bytes_of_string(value));
        return;
    }
    SCOPED_TEXT(added);
    int spacing = member.value ? (int)(member.name - member.before) : 0;
    if (member.value)
        text_printf(&added, ",%.*s", spacing ?: 1, spacing ? &text->data[member.before] : " ");
    text_printf(&added, "\"%s\": %s", name, value);
    text->failed |= added.failed;
    splice(text, member.end, member.end, text_bytes(&added));
}

bool json_edit_remove(struct text *text, size_t object, const char *name)
{
    struct member member;
    if (find(text, object, name, &member)) {
        size_t next = skip_space(text, member.end);
        if (text->data[next] == ',')
            splice(text, member.name, skip_space(text, next + 1), (struct bytes){0});
        else
            splice(text, MAX(member.before - 1, object + 1), member.end, (struct bytes){0});
    }
    return text->data[skip_space(text, object + 1)] == '}';
}
