#include "runsc-shim/options.h"

#include <stdio.h>
#include <stdlib.h>

#include "platform/base/bytes.h"
#include "runsc-shim/failure.h"

enum { HELP_COLUMN = 30 };

void options_print(const struct option *options)
{
    for (const struct option *option = options; option->name; option++) {
        int width = option->letter ? printf("  -%c, ", option->letter) : printf("      ");
        width += printf("--%s %s", option->name, option->flag ? "" : option->placeholder);
        printf("%*s %s\n", MAX(HELP_COLUMN - width, 0), "", option->help);
    }
}

static _Noreturn void print_help(const struct syntax *syntax, const struct option *options)
{
    printf("Usage: runsc-c %s %s%s\n\n%s.\n", syntax->name, options->name ? "[OPTION]... " : "",
           syntax->operands, syntax->summary);
    if (options->name)
        printf("\nOptions:\n");
    options_print(options);
    exit(EXIT_SUCCESS);
}

static const struct option *find_option(const struct option *options, struct bytes name)
{
    for (const struct option *option = options; option->name; option++) {
        if (bytes_equal_string(name, option->name) || bytes_equal(name, BYTES_OF(option->letter)))
            return option;
    }
    return NULL;
}

static int set_option(const struct option *option, const char *value)
{
    if (option->flag) {
        *option->flag = !value || strcmp(value, "true") == 0;
        if (!*option->flag && strcmp(value, "false") != 0)
            return fail("--%s is true or false, not \"%s\"", option->name, value);
    } else if (!value) {
        return fail("--%s needs a value", option->name);
    } else if (option->value) {
        *option->value = value;
    } else if (option->repeated->count == REPEATS_MAX) {
        return fail("--%s can be given at most %d times", option->name, REPEATS_MAX);
    } else {
        option->repeated->values[option->repeated->count++] = value;
    }
    return 0;
}

bool options_is_among(const char *word, const char *choices)
{
    for (; word && *choices; choices = &choices[strspn(choices, "|")]) {
        struct bytes choice = bytes_make(choices, strcspn(choices, "|"));
        if (bytes_equal_string(choice, word))
            return true;
        choices = &choices[choice.length];
    }
    return false;
}

/* Gives how many arguments it used. */
static int parse_option(const struct syntax *syntax, const struct option *options, char **arguments)
{
    const char *word = &arguments[0][arguments[0][1] == '-' ? 2 : 1];
    const char *equals = strchr(word, '=');
    struct bytes name = bytes_make(word, strcspn(word, "="));
    const struct option *option = find_option(options, name);
    if (!option && (bytes_equal_string(name, "help") || bytes_equal_string(name, "h")))
        print_help(syntax, options);
    if (!option)
        return fail("unknown option %s; see runsc-c %s%s--help", arguments[0], syntax->name,
                    syntax->name[0] ? " " : "");
    bool takes_next = !equals && !option->flag &&
                      (!option->implied || options_is_among(arguments[1], option->placeholder));
    TRY(set_option(option, takes_next ? arguments[1] : equals ? &equals[1] : option->implied));
    return takes_next ? 2 : 1;
}

int options_parse(const struct syntax *syntax, const struct option *options, char **arguments)
{
    size_t count = 0;
    bool ended = false;
    for (size_t index = 0; arguments[index];) {
        char *word = arguments[index];
        if (ended || word[0] != '-' || !word[1]) {
            arguments[count++] = arguments[index++];
            ended |= syntax->options_end_at_operand;
        } else if (strcmp(word, "--") == 0) {
            ended = true;
            index++;
        } else {
            index += TRY(parse_option(syntax, options, &arguments[index]));
        }
    }
    arguments[count] = NULL;
    if (count < syntax->least_operands || count > syntax->most_operands)
        return fail("too %s arguments; usage: runsc-c %s [OPTION]... %s",
                    count < syntax->least_operands ? "few" : "many", syntax->name,
                    syntax->operands);
    return (int)count;
}

int parse_number(const char *text, const char *what, uint32_t most, uint32_t *number)
{
    char *end = NULL;
    unsigned long value = strtoul(text, &end, 10);
    if (text[0] < '0' || text[0] > '9' || *end || value > most)
        return fail("%s must be a number from 0 to %u, not \"%s\"", what, most, text);
    *number = value;
    return 0;
}

int parse_format(const char *text, const char *plain)
{
    if (strcmp(text, "json") != 0 && strcmp(text, plain) != 0)
        return fail("the format must be %s or json, not \"%s\"", plain, text);
    return strcmp(text, "json") == 0;
}
