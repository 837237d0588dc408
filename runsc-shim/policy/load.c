#include "runsc-shim/policy/load.h"

#include <ctype.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <idn2.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "gofer/net/policy/envelope.h"
#include "platform/base/heap.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"

#define HEADER_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

enum { KEY_MAX = 64, NEAR_EDITS = 2 };

static size_t edit_distance(const char *left, const char *right)
{
    size_t row[KEY_MAX + 1];
    size_t length = strnlen(right, KEY_MAX);
    for (size_t column = 0; column <= length; column++)
        row[column] = column;
    for (; *left; left++) {
        size_t diagonal = row[0]++;
        for (size_t column = 1; column <= length; column++) {
            size_t replaced = diagonal + (tolower((uint8_t)*left) != right[column - 1]);
            diagonal = row[column];
            row[column] = MIN(replaced, MIN(row[column], row[column - 1]) + 1);
        }
    }
    return row[length];
}

static void fail_unknown(struct json member, const char *const *keys)
{
    SCOPED_TEXT(known);
    for (; *keys; keys++) {
        if (edit_distance(member.item->string, *keys) <= NEAR_EDITS)
            json_fail(member, "is not a known key; did you mean \"%s\"?", *keys);
        text_printf(&known, "%s%s", known.length ? ", " : "", *keys);
    }
    json_fail(member, "is not a known key; those here are %s", known.data ?: "none");
}

void json_check_keys(struct json object, const char *const *keys)
{
    JSON_FOR_EACH_MEMBER (member, object) {
        const char *const *key = keys;
        while (*key && strcmp(*key, member.item->string) != 0)
            key++;
        if (!*key)
            fail_unknown(member, keys);
        else if (cJSON_IsNull(member.item))
            json_fail(member, "is null; give it a value or leave it out");
        if (failure_status() < 0)
            return;
        json_member(object, *key);
    }
}

/* Few policies need the library, so no other start pays for loading it. */
#ifdef __clang__
__attribute__((no_sanitize("cfi-icall")))
#endif
static bool
convert_name(const char *name, char **ascii)
{
    void *library = dlopen("libidn2.so.0", RTLD_NOW);
    __typeof__(idn2_to_ascii_8z) *convert = library ? dlsym(library, "idn2_to_ascii_8z") : NULL;
    return convert && convert(name, ascii, IDN2_NONTRANSITIONAL | IDN2_NFC_INPUT) == IDN2_OK;
}

const char *pattern_to_ascii(const char *text, struct text *ascii)
{
    const char *wide = text;
    while (*wide && isascii(*wide))
        wide++;
    if (!*wide) {
        text_printf(ascii, "%s", text);
        return ascii->data ? NULL : "it is empty";
    }
    int start = strncmp(text, "*.", 2) == 0 ? 2 : 0;
    size_t length = strcspn(&text[start], ":");
    AUTO_FREE char *name = heap_string(bytes_make(&text[start], length));
    char *converted = NULL;
    if (!name || !convert_name(name, &converted))
        return "it is not a valid international name, or libidn2 is not installed";
    text_printf(ascii, "%.*s%s%s", start, text, converted, &text[start + length]);
    free(converted);
    return ascii->failed ? "out of memory" : NULL;
}

static void add_rule(struct policy *policy, enum rule_list list, struct json place,
                     struct rule_words words)
{
    if (failure_status() < 0)
        return;
    const char *written = words.text;
    SCOPED_TEXT(ascii);
    const char *complaint = NULL;
    if (list != RULES_HOST_SOCKETS) {
        complaint = pattern_to_ascii(written, &ascii);
        words.text = ascii.data;
    }
    complaint = complaint ?: policy_add(policy, list, words);
    if (complaint)
        json_fail(place, "is \"%.300s\": %s", written, complaint);
}

static void add_strings(struct policy *policy, enum rule_list list, struct json array)
{
    policy->layers[0].has[list] |= array.item != NULL;
    JSON_FOR_EACH (element, array)
        add_rule(policy, list, element, (struct rule_words){.text = json_string(element, "")});
}

static bool fits_header(struct bytes value)
{
    for (size_t index = 0; index < value.length; index++) {
        if (value.data[index] < ' ' || value.data[index] > '~')
            return false;
    }
    return true;
}

int secret_read(const char *path, struct text *secret)
{
    SCOPED_TEXT(content);
    int result = read_whole_file(AT_FDCWD, path, ENVELOPE_BODY_MAX, &content);
    if (result < 0)
        return fail_with(-result, "cannot read the credential in %s", path);
    struct bytes value = text_bytes(&content);
    if (bytes_equal_string(bytes_up_to(value, 3), "\xef\xbb\xbf"))
        value = bytes_after(value, 3);
    while (value.length && isspace(value.data[value.length - 1]))
        value.length--;
    if (value.length == 0 || !fits_header(value))
        return fail("the credential in %s must be one line of printable ASCII", path);
    text_append(secret, value);
    return 0;
}

int secrets_check(const struct policy *policy, const struct config *config)
{
    for (size_t index = 0; index < policy->layer_count; index++) {
        LIST_FOR_EACH (struct rule, rule, &policy->layers[index].lists[RULES_CREDENTIALS], link) {
            if (config)
                TRY(host_secret_check(config, "the credential in", rule->words.file));
            SCOPED_TEXT(secret);
            TRY(secret_read(rule->words.file, &secret));
        }
    }
    return 0;
}

static void check_header(struct json header)
{
    static const char *const framing[] = {"Host", "Content-Length", "Transfer-Encoding",
                                          "Connection", "Upgrade"};
    const char *name = json_string(header, "");
    if (!name[0] || name[strspn(name, HEADER_CHARACTERS)])
        json_fail(header, "must be only a header's name, such as \"Authorization\"");
    for (size_t index = 0; index < ARRAY_LENGTH(framing); index++) {
        if (strcasecmp(name, framing[index]) == 0)
            json_fail(header, "cannot be %s, which shapes the request", name);
    }
}

static void add_credential(struct policy *policy, struct json object)
{
    json_check_keys(object, (const char *const[]){"host", "header", "prefix", "from_file", NULL});
    struct json host = json_required(object, "host");
    struct json header = json_required(object, "header");
    struct json prefix = json_member(object, "prefix");
    struct json file = json_required(object, "from_file");
    struct rule_words words = {json_string(host, ""), json_string(header, ""),
                               json_string(prefix, ""), json_string(file, "")};
    check_header(header);
    if (!fits_header(bytes_of_string(words.prefix)))
        json_fail(prefix, "must be printable ASCII");
    if (words.file[0] != '/')
        json_fail(file, "must be an absolute path");
    add_rule(policy, RULES_CREDENTIALS, host, words);
}

static void add_egress(struct policy *policy, struct json egress)
{
    struct policy_layer *layer = &policy->layers[0];
    json_check_keys(egress, (const char *const[]){"allow", "deny", "resolve_to_private", "inspect",
                                                  "credentials", NULL});
    layer->has[RULES_ALLOW] = egress.item;
    add_strings(policy, RULES_ALLOW, json_member(egress, "allow"));
    add_strings(policy, RULES_DENY, json_member(egress, "deny"));
    add_strings(policy, RULES_PRIVATE, json_member(egress, "resolve_to_private"));
    add_strings(policy, RULES_INSPECT, json_member(egress, "inspect"));
    struct json credentials = json_member(egress, "credentials");
    layer->has[RULES_CREDENTIALS] = credentials.item;
    if (credentials.item && layer->only_narrows)
        json_fail(credentials, "names a file of the host, which only the host's policy may do");
    JSON_FOR_EACH (credential, credentials)
        add_credential(policy, credential);
}

static void add_ingress(struct policy *policy, struct json ingress)
{
    json_check_keys(ingress, (const char *const[]){"ports", NULL});
    policy->layers[0].has[RULES_INGRESS] = ingress.item;
    JSON_FOR_EACH (port, json_member(ingress, "ports")) {
        char digits[sizeof("-2147483648")];
        (void)snprintf(digits, sizeof(digits), "%d", (int)json_signed(port, 1, UINT16_MAX, 1));
        add_rule(policy, RULES_INGRESS, port, (struct rule_words){.text = digits});
    }
}

int policy_load_json(struct json object, bool only_narrows, struct text *encoded,
                     struct run_limits *limits)
{
    OWNED(policy) policy = must_allocate(1, sizeof(*policy));
    struct policy_layer *layer = policy_add_layer(policy, only_narrows);
    json_check_keys(object, (const char *const[]){"egress", "ingress", "host_sockets", "limits",
                                                  "version", NULL});
    json_signed(json_member(object, "version"), 1, 1, 1);
    add_egress(policy, json_member(object, "egress"));
    add_ingress(policy, json_member(object, "ingress"));
    struct json sockets = json_member(object, "host_sockets");
    if (only_narrows && json_is_set(sockets))
        json_fail(sockets, "can only be empty here: the host's policy names the host's sockets");
    add_strings(policy, RULES_HOST_SOCKETS, sockets);
    run_limits_narrow(limits, json_member(object, "limits"));
    policy_encode_layer(layer, encoded);
    return encoded->failed ? fail("out of memory") : failure_status();
}

int policy_load_file(const char *path, struct text *encoded, struct run_limits *limits)
{
    __attribute__((cleanup(json_file_free))) struct json_file file = {0};
    TRY(json_file_load(&file, AT_FDCWD, path, path));
    return policy_load_json(json_root(&file), false, encoded, limits);
}

static int load_chosen(struct json annotation, struct json host_config, struct text *encoded,
                       struct run_limits *limits)
{
    const char *name = json_string(annotation, "");
    struct json policies = json_member(host_config, "policies");
    struct json offered = json_member(policies, name);
    if (cJSON_IsString(offered.item))
        return policy_load_file(json_string(offered, ""), encoded, limits);
    if (offered.item)
        return policy_load_json(offered, false, encoded, limits);
    SCOPED_TEXT(names);
    JSON_FOR_EACH_MEMBER (policy, policies)
        text_printf(&names, "%s%s", names.length ? ", " : "", policy.item->string);
    return json_fail(annotation, "is \"%s\", but the policies that the host config offers are: %s",
                     name, names.data ?: "none");
}

static int load_narrowing(struct json annotation, struct text *encoded, struct run_limits *limits)
{
    __attribute__((cleanup(json_file_free))) struct json_file file = {0};
    SCOPED_TEXT(content);
    text_printf(&content, "%s", json_string(annotation, ""));
    TRY(json_file_parse(&file, &content, "the annotation runsc-c.policy.narrow"));
    return policy_load_json(json_root(&file), true, encoded, limits);
}

int policy_load_annotations(struct json annotations, struct json host_config, struct text *chosen,
                            struct text *narrowing, struct run_limits *limits)
{
    static const char *const keys[] = {"runsc-c.policy", "runsc-c.policy.narrow", NULL};
    JSON_FOR_EACH_MEMBER (member, annotations) {
        const char *key = member.item->string;
        if (strcmp(key, keys[0]) == 0)
            TRY(load_chosen(json_member(annotations, key), host_config, chosen, limits));
        else if (strcmp(key, keys[1]) == 0)
            TRY(load_narrowing(json_member(annotations, key), narrowing, limits));
        else if (strncasecmp(key, keys[0], strlen(keys[0])) == 0 ||
                 edit_distance(key, keys[0]) <= NEAR_EDITS ||
                 edit_distance(key, keys[1]) <= NEAR_EDITS)
            fail_unknown(member, keys);
        TRY(failure_status());
    }
    return 0;
}
