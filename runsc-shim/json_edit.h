/*
 * Changes one member in the text of a JSON file, and leaves every other byte as it was. The text
 * must be valid. An object is named by the offset of its opening brace, which a change can move
 * only if it is made before that.
 */
#pragma once

#include "platform/base/text.h"

size_t json_edit_root(const struct text *text);

/* Gives the offset of a member's value, or zero if the object has none of exactly that name. */
size_t json_edit_find(const struct text *text, size_t object, const char *name);

/* `value` is JSON. A new member goes last, on a line of its own if its siblings have theirs. */
void json_edit_set(struct text *text, size_t object, const char *name, const char *value);

/* Gives whether the object is empty afterwards. */
bool json_edit_remove(struct text *text, size_t object, const char *name);
