#include "runsc-shim/explain/explain.h"

#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

static const struct {
    const char *key, *heading, *when_empty;
} sections[SECTIONS] = {
    [INSIDE] = {"inside", "Inside the boundary", "Nothing."},
    [LEAVES] = {"leaves", "What can leave", "Nothing."},
    [CREDENTIALS] = {"credentials", "Credentials in reach", "None was found by its name."},
    [PERSISTS] = {"persists", "What persists", "Nothing."},
    [SHARES] = {"shares", "Shared with the host", "Nothing."},
    [WARNINGS] = {"warnings", "Warnings", "None."},
};

void add_finding(struct explanation *explanation, enum section section, const char *kind,
                 const char *subject, const char *format, ...)
{
    char sentence[3 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(sentence, sizeof(sentence), format, arguments);
    va_end(arguments);
    cJSON *finding = cJSON_CreateObject();
    cJSON_AddStringToObject(finding, "kind", kind);
    if (subject)
        cJSON_AddItemToObject(finding, "subject", json_escaped(subject));
    cJSON_AddItemToObject(finding, "text", json_escaped(sentence));
    if (!explanation->sections[section])
        explanation->sections[section] = cJSON_CreateArray();
    cJSON_AddItemToArray(explanation->sections[section], finding);
}

static void explain_limits(struct explanation *explanation)
{
    const struct run_limits *limits = &explanation->limits;
    if (explanation->memory)
        add_finding(explanation, SHARES, "memory", NULL, "Memory, up to %" PRIu64 " MiB.",
                    explanation->memory >> 20);
    else
        add_finding(explanation, WARNINGS, "no-memory-limit", NULL, "Its memory has no limit.");
    if (explanation->tasks)
        add_finding(explanation, SHARES, "tasks", NULL, "Processes and threads, up to %" PRIu64 ".",
                    explanation->tasks);
    else
        add_finding(explanation, WARNINGS, "no-task-limit", NULL,
                    "The number of its processes has no limit.");
    if (limits->timeout_milliseconds)
        add_finding(explanation, SHARES, "timeout", NULL, "Time, up to %.12g s.",
                    (double)limits->timeout_milliseconds / 1e3);
    if (limits->cpu_milliseconds)
        add_finding(explanation, SHARES, "cpu", NULL, "Processor time, up to %.12g s.",
                    (double)limits->cpu_milliseconds / 1e3);
    if (limits->disk_write_bytes)
        add_finding(explanation, SHARES, "disk", NULL, "Disk space, up to %" PRIu64 " bytes.",
                    limits->disk_write_bytes);
}

void explain_rest(struct explanation *explanation)
{
    add_finding(explanation, INSIDE, "processes", NULL,
                "The program, as user %" PRIu64
                ", and all that it starts. It sees no host process.",
                json_unsigned(json_member(explanation->summary, "user"), UINT32_MAX, 0));
    add_finding(explanation, LEAVES, "streams", NULL,
                "Its standard output and error, and its exit status.");
    add_finding(explanation, SHARES, "kernel", NULL,
                "The processor, and the host's paging. Its system calls go to the Sentry instead.");
    JSON_FOR_EACH (variable, json_member(explanation->summary, "variables")) {
        const char *name = json_string(variable, "");
        add_finding(explanation, CREDENTIALS, "variable", name, "The variable %s.", name);
    }
    const char *image = json_string(json_member(explanation->summary, "image"), NULL);
    if (image)
        add_finding(explanation, CREDENTIALS, "image", image,
                    "Any that were in its memory or files when it was saved to %s.", image);
    explain_limits(explanation);
}

static void print_section(enum section section, const cJSON *findings)
{
    printf("%s%s\n", section ? "\n" : "", sections[section].heading);
    if (!findings->child)
        printf("  %s\n", sections[section].when_empty);
    for (const cJSON *finding = findings->child; finding; finding = finding->next)
        printf("  %s\n", cJSON_GetStringValue(cJSON_GetObjectItem(finding, "text")));
}

int explanation_print(struct explanation *explanation, bool as_json)
{
    int warnings = cJSON_GetArraySize(explanation->sections[WARNINGS]);
    cJSON *whole = cJSON_CreateObject();
    cJSON_AddNumberToObject(whole, "version", 1);
    for (enum section section = INSIDE; section < SECTIONS; section++) {
        cJSON *findings = MOVE(explanation->sections[section]) ?: cJSON_CreateArray();
        cJSON_AddItemToObject(whole, sections[section].key, findings);
        if (!as_json)
            print_section(section, findings);
    }
    if (as_json)
        TRY(json_print(whole, true));
    else
        cJSON_Delete(whole);
    return warnings;
}
