#include "commands/cli/help.h"
#include "events/catalogue.h"
#include "views/escape.h"
#include "views/output.h"

#include <unistd.h>

struct completion {
    struct output out;
    const char *word; // as far as it has been typed
    size_t kept;      // how much of it is before the part that is being completed
};

static void offer(struct completion *completion, const char *lead, const char *name,
                  const char *description)
{
    autofree char *whole =
        xasprintf("%.*s%s%s", (int)completion->kept, completion->word, lead, name);
    if (!starts_with(whole, completion->word))
        return;
    struct buffer *text = &completion->out.text;
    put_printable(text, whole);
    put_char(text, '\t');
    put_printable_bytes(text, description ?: "", strcspn(description ?: "", "\n"));
    put_char(text, '\n');
}

static void offer_option(void *completion, const char *heading, const struct option *option)
{
    if (option && option->name)
        offer(completion, "--", option->name, option->help);
}

static void offer_events(struct completion *completion)
{
    for (const char *at = completion->word; *at; at++)
        if (*at == ',' || *at == '{')
            completion->kept = at + 1 - completion->word;
    scoped(catalogue_deinit) struct catalogue catalogue = {0};
    error_free(catalogue_fill(&catalogue, &(struct catalogue_query){0}, NULL));
    vec_each (entry, &catalogue.entries) {
        if (entry->kind == ENTRY_FORM || entry->kind == ENTRY_METRIC)
            continue;
        offer(completion, "", entry->name, entry->description);
        if (entry->alias)
            offer(completion, "", entry->alias, entry->description);
    }
}

// `words` are those between the command's name and the one being typed.
static void offer_within(struct completion *completion, const struct command *command, char **words,
                         size_t count)
{
    const struct option *awaiting = NULL;
    for (size_t i = 0; command && i < count; i++) {
        const struct option *served = awaiting;
        awaiting = served ? NULL : options_taking_next(command->options, words[i]);
        if (served || (words[i][0] == '-' && !streq(words[i], "--")))
            continue;
        const struct command *inner = subcommand_named(command, words[i]);
        if (!inner && (command->operands == OPERANDS_COMMAND || streq(words[i], "--")))
            return; // the rest is another program's
        command = !inner ? command : inner->same_as ? command_named(inner->same_as) : inner;
    }
    if (!command)
        return;
    if (awaiting) {
        if (starts_with(awaiting->value, "EVENT") || streq(awaiting->name ?: "", "event"))
            offer_events(completion);
    } else if (completion->word[0] == '-') {
        options_each_shown(command->options, offer_option, completion);
        offer(completion, "--", "help", "Show the options and examples");
    } else {
        for (const struct command *const *each = command->subcommands; each && *each; each++)
            offer(completion, "", subcommand_word(*each), (*each)->summary);
    }
}

static struct error *run(struct invocation *call)
{
    TRY(invocation_parse(call, NULL));
    size_t count = 0;
    while (call->words[count])
        count++;
    struct completion completion = {.word = count ? call->words[count - 1] : ""};
    output_open_fd(&completion.out, STDOUT_FILENO);
    if (count <= 1 || (count == 2 && streq(call->words[0], "help"))) {
        autovec command_vec commands = commands_listed();
        vec_each (command, &commands)
            offer(&completion, "", (*command)->name, (*command)->summary);
    } else {
        offer_within(&completion, command_named(call->words[0]), call->words + 1, count - 2);
    }
    return output_close(&completion.out);
}

static const struct command complete = {
    .name = "complete",
    .group = GROUP_UNLISTED,
    .summary = "List the ways to finish a command line, for a shell",
    .usage = "-- [WORD]... PARTIAL-WORD",
    .description = "Prints each candidate, a tab and its description. With none, offer files.",
    .examples = "stethos complete -- record -e sched:",
    .options = (const struct option[]){{0}},
    .operands = OPERANDS_WORDS,
    .run = run,
};
COMMAND(complete);
