#include "base/sudo.h"
#include "commands/cli/help.h"
#include "views/output.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

// ---- roff

static void put_escaped(struct buffer *page, const char *text, size_t length)
{
    put_text(page, "\\&"); // so that a line may start with a dot
    for (const char *at = text; at < text + length; at++) {
        const char *escape = *at == '\\'   ? "\\e"
                             : *at == '-'  ? "\\-"
                             : *at == '\'' ? "\\(aq"
                             : *at == '`'  ? "\\(ga"
                             : *at == '^'  ? "\\(ha"
                             : *at == '~'  ? "\\(ti"
                                           : NULL;
        put_bytes(page, escape ?: at, escape ? strlen(escape) : 1);
    }
}

static void put_line(struct buffer *page, const char *text)
{
    put_escaped(page, text, strlen(text));
    put_char(page, '\n');
}

// Keeps their layout, since some are tables.
static void put_lines(struct buffer *page, const char *prefix, const char *lines)
{
    put_text(page, ".nf\n");
    while (*lines) {
        size_t length = strcspn(lines, "\n");
        put_escaped(page, prefix, strlen(prefix));
        put_escaped(page, lines, length);
        put_char(page, '\n');
        lines += length + (lines[length] == '\n');
    }
    put_text(page, ".fi\n");
}

static void put_item(struct buffer *page, const char *term, const char *meaning)
{
    put_text(page, ".TP\n\\fB");
    put_escaped(page, term, strlen(term));
    put_text(page, "\\fR\n");
    put_line(page, meaning);
}

static void put_title(struct buffer *page, const char *name, const char *summary)
{
    put_format(page, ".\\\" -*- coding: UTF-8 -*-\n.TH %s 1 \"\" \"stethos %s\"\n", name,
               STETHOS_VERSION);
    put_format(page, ".SH NAME\n%s \\- %s\n", name, summary);
}

// ---- Pages

static void put_option(void *page, const char *heading, const struct option *option)
{
    if (heading) {
        put_text(page, ".SS ");
        put_line(page, heading);
        return;
    }
    autobuffer struct buffer form = {0};
    put_option_form(&form, option);
    put_item(page, buffer_string(&form), option->help);
}

// "stethos-sched-latency"
static char *page_name(const struct command *command)
{
    char *name = xasprintf("stethos-%s", command->name);
    for (char *space = name; (space = strchr(space, ' '));)
        *space = '-';
    return name;
}

static void put_reference(struct buffer *page, const struct command *command)
{
    autofree char *name = page_name(command), *term = xasprintf("%s(1)", name);
    put_item(page, term, command->summary);
}

static struct error *open_page(struct output *out, const char *directory, const char *name)
{
    autofree char *path = xasprintf("%s/%s.1", directory, name);
    return output_open_file(out, path);
}

static struct error *write_command(const char *directory, const struct command *command)
{
    autofree char *name = page_name(command), *prefix = xasprintf("stethos %s ", command->name);
    struct output out;
    TRY(open_page(&out, directory, name));
    struct buffer *page = &out.text;
    put_title(page, name, command->summary);
    put_text(page, ".SH SYNOPSIS\n");
    put_lines(page, prefix, command->usage);
    if (command->description) {
        put_text(page, ".SH DESCRIPTION\n");
        put_lines(page, "", command->description);
    }
    if (command->subcommands)
        put_text(page, ".SH SUBCOMMANDS\n");
    for (const struct command *const *each = command->subcommands; each && *each; each++)
        put_reference(page, (*each)->same_as ? command_named((*each)->same_as) : *each);
    put_text(page, ".SH OPTIONS\n");
    put_item(page, "--help", "Show the options and examples");
    options_each_shown(command->options, put_option, page);
    put_text(page, ".SH EXAMPLES\n");
    put_lines(page, "", command->examples);
    put_text(page, ".SH SEE ALSO\n.BR stethos (1)\n");
    TRY(output_close(&out));

    for (const struct command *const *each = command->subcommands; each && *each; each++)
        TRY((*each)->same_as ? NULL : write_command(directory, *each));
    return NULL;
}

static struct error *write_overview(const char *directory, const command_vec *commands)
{
    struct output out;
    TRY(open_page(&out, directory, "stethos"));
    put_title(&out.text, "stethos", "a Linux performance toolkit");
    put_text(&out.text, ".SH SYNOPSIS\n");
    put_lines(&out.text, "stethos ", OVERVIEW_USAGE);
    put_text(&out.text, ".SH COMMANDS\n");
    vec_each (command, commands)
        put_reference(&out.text, *command);
    put_text(&out.text, ".SH EXAMPLES\n");
    put_lines(&out.text, "", OVERVIEW_EXAMPLES);
    return output_close(&out);
}

static struct error *run(struct invocation *call)
{
    TRY(invocation_parse(call, NULL));
    const char *directory = call->words[0];
    if (!directory || call->words[1])
        return usage_error(call, error_new("name one directory for the pages"));
    if (mkdir_for_user(AT_FDCWD, directory, 0777) != 0 && errno != EEXIST)
        return error_errno(errno, "cannot create %s", directory);
    autovec command_vec commands = commands_listed();
    vec_each (command, &commands)
        TRY(write_command(directory, *command));
    return write_overview(directory, &commands);
}

static const struct command manual = {
    .name = "manual",
    .group = GROUP_UNLISTED,
    .summary = "Write the man pages",
    .usage = "DIRECTORY",
    .examples = "stethos manual ~/.local/share/man/man1",
    .options = (const struct option[]){{0}},
    .operands = OPERANDS_WORDS,
    .run = run,
};
COMMAND(manual);
