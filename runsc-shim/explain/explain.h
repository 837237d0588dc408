/* The answers of `explain`: sections of findings, each with a kind, a subject and a sentence. */
#pragma once

#include "gofer/net/policy/policy.h"
#include "runsc-shim/policy/limits.h"

enum section { INSIDE, LEAVES, CREDENTIALS, PERSISTS, SHARES, WARNINGS, SECTIONS };

struct explanation {
    struct json summary;         /* see summary.h */
    const struct policy *policy; /* it may have no layer */
    uint64_t memory, tasks;      /* zero for no limit */
    struct run_limits limits;
    cJSON *sections[SECTIONS];
};

/* Fills in the sections. */
void explain_files(struct explanation *explanation);
void explain_network(struct explanation *explanation);
void explain_rest(struct explanation *explanation);

/* Gives the member of the summary, or of one of its mounts. */
static inline const char *word_of(struct json object, const char *name)
{
    return json_string(json_member(object, name), "");
}

static inline bool word_is(struct json object, const char *name, const char *word)
{
    return strcmp(word_of(object, name), word) == 0;
}

/* `subject` may be NULL. */
void add_finding(struct explanation *explanation, enum section section, const char *kind,
                 const char *subject, const char *format, ...) PRINTF_LIKE(5);

/* Prints the sections and deletes them. Gives how many warnings there were. */
int explanation_print(struct explanation *explanation, bool as_json);
