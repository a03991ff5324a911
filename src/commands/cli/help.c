#include "commands/cli/help.h"

#include "views/output.h"

#include <unistd.h>

enum {
    HELP_COLUMN = 32,
    PAGE_WIDTH = 100
};

static void put_heading(struct output *out, const char *heading)
{
    put_char(&out->text, '\n');
    output_colour(out, COLOUR_BOLD);
    put_format(&out->text, "%s:", heading);
    output_colour(out, COLOUR_PLAIN);
    put_char(&out->text, '\n');
}

static void put_each_line(struct buffer *text, const char *prefix, const char *lines)
{
    while (*lines) {
        int length = (int)strcspn(lines, "\n");
        put_format(text, "%s%.*s\n", length ? prefix : "", length, lines);
        lines += length + (lines[length] == '\n');
    }
}

// Continues a line that has `column` characters, in the column for descriptions.
static void put_wrapped(struct buffer *text, ptrdiff_t column, const char *words)
{
    for (bool first = true; *words; first = false) {
        ptrdiff_t length = (ptrdiff_t)strcspn(words, " ");
        if (first ? column + 2 > HELP_COLUMN : column + 1 + length > PAGE_WIDTH) {
            put_char(text, '\n');
            column = 0;
        }
        ptrdiff_t gap = MAX(HELP_COLUMN - column, 1);
        put_repeated(text, ' ', gap);
        put_bytes(text, words, length);
        column += gap + length;
        words += length + (words[length] == ' ');
    }
    put_char(text, '\n');
}

static void put_option(struct buffer *text, const struct option *option)
{
    size_t start = text->size;
    if (option->letter)
        put_format(text, "  -%c%s", option->letter, option->name ? ", " : "");
    else
        put_text(text, "      ");
    if (option->name)
        put_format(text, "--%s", option->name);
    if (option->kind == OPTION_KIND_VALUE)
        put_format(text, " %s", option->value);
    else if (option->kind == OPTION_KIND_OPTIONAL)
        put_format(text, " [%s]", option->value);
    else if (option->kind == OPTION_KIND_ATTACHED)
        put_format(text, "[%s%s]", option->name ? "=" : "", option->value);
    put_wrapped(text, (ptrdiff_t)(text->size - start), option->help);
}

// A table's own options, with those of its groups that have no heading.
static void put_options(struct buffer *text, const struct option *option)
{
    for (; option->kind != OPTION_KIND_END; option++) {
        if (option->kind == OPTION_KIND_GROUP && !option->help)
            put_options(text, option->group);
        else if (option->kind != OPTION_KIND_GROUP && option->kind != OPTION_KIND_REFUSED &&
                 option->help)
            put_option(text, option);
    }
}

static void put_groups(struct output *out, const struct option *option)
{
    for (; option->kind != OPTION_KIND_END; option++) {
        if (option->kind != OPTION_KIND_GROUP)
            continue;
        if (option->help) {
            put_heading(out, option->help);
            put_options(&out->text, option->group);
        }
        put_groups(out, option->group);
    }
}

struct error *help_command(const struct command *command)
{
    struct output out;
    output_open_fd(&out, STDOUT_FILENO);
    put_format(&out.text, "stethos %s: %s\n", command->name, command->summary);
    put_heading(&out, "Usage");
    autofree char *prefix = xasprintf("  stethos %s ", command->name);
    put_each_line(&out.text, prefix, command->usage);
    if (command->description) {
        put_char(&out.text, '\n');
        put_each_line(&out.text, "", command->description);
    }
    if (command->subcommands) {
        put_heading(&out, "Subcommands, each with its own --help");
        for (const struct command *const *each = command->subcommands; *each; each++)
            put_format(&out.text, "  %-14s%s\n", subcommand_word(*each), (*each)->summary);
    }
    put_heading(&out, "Options");
    put_options(&out.text, command->options);
    put_groups(&out, command->options);
    put_heading(&out, "Examples");
    put_each_line(&out.text, "  ", command->examples);
    return output_close(&out);
}

static int compare_commands(const void *a, const void *b)
{
    return strcmp((*(const struct command *const *)a)->name,
                  (*(const struct command *const *)b)->name);
}

struct error *help_overview(const struct command *const *commands, size_t count)
{
    static const char *const headings[] = {
        [GROUP_MEASURE] = "Measure",
        [GROUP_SHOW] = "Show where the time went",
        [GROUP_INSPECT] = "Look at a machine or a file",
    };
    autofree const struct command **sorted = xmemdup(commands, count * sizeof(void *));
    qsort(sorted, count, sizeof(void *), compare_commands);

    struct output out;
    output_open_fd(&out, STDOUT_FILENO);
    put_text(&out.text, "stethos: a Linux performance toolkit\n");
    put_heading(&out, "Usage");
    put_text(&out.text, "  stethos COMMAND [OPTION]...\n  stethos COMMAND --help\n");
    for (size_t group = 0; group < ARRAY_SIZE(headings); group++) {
        put_heading(&out, headings[group]);
        for (size_t i = 0; i < count; i++)
            if (sorted[i]->group == group)
                put_format(&out.text, "  %-14s%s\n", sorted[i]->name, sorted[i]->summary);
    }
    put_heading(&out, "Examples");
    put_text(&out.text, "  stethos flame -- ./app                      # writes flame.svg\n"
                        "  stethos record -g ./app && stethos report\n");
    return output_close(&out);
}

struct error *help_version(void)
{
    struct output out;
    output_open_fd(&out, STDOUT_FILENO);
    put_text(&out.text, "stethos version " STETHOS_VERSION "\n");
    return output_close(&out);
}
