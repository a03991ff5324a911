#include "commands/cli/help.h"

#include "arch/decoder.h"
#include "events/vendor.h"
#include "fleet/http.h"
#include "symbols/files/server.h"
#include "views/output.h"
#include "views/tui/terminal.h"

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

void put_option_form(struct buffer *text, const struct option *option)
{
    if (option->letter)
        put_format(text, "-%c%s", option->letter, option->name ? ", " : "");
    if (option->name)
        put_format(text, "--%s", option->name);
    if (option->kind == OPTION_KIND_VALUE)
        put_format(text, " %s", option->value);
    else if (option->kind == OPTION_KIND_OPTIONAL)
        put_format(text, " [%s]", option->value);
    else if (option->kind == OPTION_KIND_ATTACHED)
        put_format(text, "[%s%s]", option->name ? "=" : "", option->value);
}

static void put_option(void *context, const char *heading, const struct option *option)
{
    struct output *out = context;
    if (heading) {
        put_heading(out, heading);
        return;
    }
    size_t start = out->text.size;
    put_text(&out->text, option->letter ? "  " : "      ");
    put_option_form(&out->text, option);
    put_wrapped(&out->text, (ptrdiff_t)(out->text.size - start), option->help);
}

// A table's own options, with those of its groups that have no heading.
static void visit_options(const struct option *option, option_visitor *visit, void *context)
{
    for (; option->kind != OPTION_KIND_END; option++) {
        if (option->kind == OPTION_KIND_GROUP && !option->help)
            visit_options(option->group, visit, context);
        else if (option->kind != OPTION_KIND_GROUP && option->kind != OPTION_KIND_REFUSED &&
                 option->help)
            visit(context, NULL, option);
    }
}

static void visit_groups(const struct option *option, option_visitor *visit, void *context)
{
    for (; option->kind != OPTION_KIND_END; option++) {
        if (option->kind != OPTION_KIND_GROUP)
            continue;
        if (option->help) {
            visit(context, option->help, NULL);
            visit_options(option->group, visit, context);
        }
        visit_groups(option->group, visit, context);
    }
}

// Whether an option that is parsed before `option` has its letter, or else its name.
static bool is_taken(const struct option *table, const struct option *option, bool letter,
                     bool *passed)
{
    for (; table->kind != OPTION_KIND_END && !(*passed |= table == option); table++)
        if (table->kind == OPTION_KIND_GROUP ? is_taken(table->group, option, letter, passed)
            : letter                         ? table->letter == option->letter
                     : table->name && option->name && streq(table->name, option->name))
            return true;
    return false;
}

struct option_walk {
    const struct option *table;
    option_visitor *visit;
    void *context;
};

// A command may give a shared option's letter or name another meaning.
static void visit_what_is_left(void *context, const char *heading, const struct option *option)
{
    const struct option_walk *option_walk = context;
    struct option left = option ? *option : (struct option){0};
    if (option && is_taken(option_walk->table, option, true, &(bool){false}))
        left.letter = 0;
    if (option && is_taken(option_walk->table, option, false, &(bool){false}))
        left.name = NULL;
    if (heading || left.letter || left.name)
        option_walk->visit(option_walk->context, heading, option ? &left : NULL);
}

void options_each_shown(const struct option *table, option_visitor *visit, void *context)
{
    struct option_walk option_walk = {table, visit, context};
    visit_options(table, visit_what_is_left, &option_walk);
    visit_groups(table, visit_what_is_left, &option_walk);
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
    options_each_shown(command->options, put_option, &out);
    put_heading(&out, "Examples");
    put_each_line(&out.text, "  ", command->examples);
    return output_close(&out);
}

struct error *help_overview(void)
{
    static const char *const headings[] = {
        [GROUP_START] = "Start here",
        [GROUP_MEASURE] = "Measure",
        [GROUP_SHOW] = "Show where the time went",
        [GROUP_INSPECT] = "Look at a machine or a file",
    };
    autovec command_vec commands = commands_listed();
    struct output out;
    output_open_fd(&out, STDOUT_FILENO);
    put_text(&out.text, "stethos: a Linux performance toolkit\n");
    put_heading(&out, "Usage");
    put_each_line(&out.text, "  stethos ", OVERVIEW_USAGE);
    for (size_t group = 0; group < ARRAY_SIZE(headings); group++) {
        put_heading(&out, headings[group]);
        vec_each (command, &commands)
            if ((*command)->group == group)
                put_format(&out.text, "  %-14s%s\n", (*command)->name, (*command)->summary);
    }
    put_heading(&out, "Examples");
    put_each_line(&out.text, "  ", OVERVIEW_EXAMPLES);
    return output_close(&out);
}

static void put_features(struct buffer *text)
{
    const struct {
        const char *name;
        bool present;
        const char *use;
    } features[] = {
        {"libdw", true, "unwinding, inlined calls, lines and variables"},
        {"libbpf", true, "stacks of any depth, waiting, and system calls' arguments"},
        {"zstd", true, "compressed recordings"},
        {"zydis", zydis_available(), "x86 disassembly, and stacks without unwind tables"},
        {"capstone", capstone_available(), "the same for aarch64"},
        {"ncursesw", terminal_available(), "the terminal UI"},
        {"libpfm4", vendor_events_available(), "the vendors' names for events"},
        {"debuginfod", server_client_available(), "downloading debug data"},
        {"libcurl", http_available(), "ClickHouse, Pyroscope and OTLP"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(features); i++)
        put_format(text, "  %-12s%-5s%s\n", features[i].name, features[i].present ? "yes" : "no",
                   features[i].use);
}

// Scripts look for "perf version" and two numbers: those of the perf whose flags we know.
struct error *help_version(bool as_perf)
{
    struct output out;
    output_open_fd(&out, STDOUT_FILENO);
    if (as_perf) {
        put_text(&out.text, "perf version 7.3.stethos-" STETHOS_VERSION "\n");
    } else {
        put_text(&out.text, "stethos version " STETHOS_VERSION "\n");
        put_features(&out.text);
    }
    return output_close(&out);
}

bool help_is_for_shell(char **words)
{
    return *words && !words[1] && (streq(*words, "--list-cmds") || streq(*words, "--list-opts"));
}

static void put_option_name(void *text, const char *heading, const struct option *option)
{
    if (option && option->name)
        put_format(text, "--%s ", option->name);
}

struct error *help_shell(const struct command *command, char **words)
{
    struct output out;
    output_open_fd(&out, STDOUT_FILENO);
    if (streq(*words, "--list-opts")) {
        if (command)
            options_each_shown(command->options, put_option_name, &out.text);
        put_text(&out.text, command ? "--help " : "--help --version --paginate --no-pager ");
    } else if (command) {
        for (const struct command *const *each = command->subcommands; each && *each; each++)
            put_format(&out.text, "%s ", subcommand_word(*each));
    } else {
        autovec command_vec commands = commands_listed();
        vec_each (each, &commands)
            put_format(&out.text, "%s ", (*each)->name);
    }
    put_char(&out.text, '\n');
    return output_close(&out);
}
