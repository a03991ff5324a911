#include "symbols/kernel/kallsyms.h"
#include "commands/cli/command.h"
#include "views/escape.h"
#include "views/output.h"

#include <unistd.h>

#define LIST "/proc/kallsyms"

// It runs up to the next one.
static void put_symbol(struct buffer *text, const struct symtab *table, const struct symbol *symbol)
{
    u64 end = UINT64_MAX;
    vec_each (other, &table->symbols)
        end = other->start > symbol->start ? MIN(end, other->start) : end;
    const char *module = kallsyms_module(symbol);
    put_printable(text, module ?: "[kernel]");
    put_char(text, ' ');
    put_printable(text, module ?: "[kernel.kallsyms]");
    put_format(text, " %#" PRIx64 "-%#" PRIx64 " (%#" PRIx64 "-%#" PRIx64 ")\n", symbol->start, end,
               symbol->start, end);
}

static struct error *run(struct invocation *call)
{
    TRY(invocation_parse(call, NULL));
    if (!*call->words)
        return usage_error(call, error_new("name a function"));
    scoped(kallsyms_deinit) struct kallsyms kallsyms = {0};
    int failure = kallsyms_list(&kallsyms, LIST);
    if (failure)
        return error_errno(failure, "cannot read " LIST);
    if (kallsyms.hidden)
        return error_remedy(error_new("the kernel hides its addresses"), "Run as root.");
    struct output out;
    output_open_fd(&out, STDOUT_FILENO);
    for (char **name = call->words; *name; name++) {
        const struct symbol *symbol = symtab_find_name(&kallsyms.table, *name);
        put_printable(&out.text, *name);
        put_text(&out.text, symbol ? ": " : ": not found\n");
        if (symbol)
            put_symbol(&out.text, &kallsyms.table, symbol);
    }
    return output_close(&out);
}

static const struct command kallsyms_command = {
    .name = "kallsyms",
    .group = GROUP_INSPECT,
    .summary = "Show where the running kernel has a function",
    .usage = "FUNCTION...",
    .examples = "stethos kallsyms schedule vfs_read",
    .options = (const struct option[]){OPTION_VERBOSITY, {0}},
    .operands = OPERANDS_WORDS,
    .run = run,
};
COMMAND(kallsyms_command);
