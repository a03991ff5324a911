#include "commands/cli/gate_options.h"

#include "base/parse.h"
#include "views/text/pooled.h"

struct error *option_limit(void *field, const char *text)
{
    autofree char *number = xstrndup(text, strlen(text) - ends_with(text, "%"));
    return parse_double(number, field) && *(double *)field >= 0
               ? NULL
               : error_new("'%s' is not a percentage", text);
}

// A plain command is run directly, so that no shell is measured with it.
void split_command(const char *line, string_vec *argv)
{
    string_vec_split(argv, line, " \t");
    if (!argv->count || strpbrk(line, "|&;<>()$`\\\"'*?[#~{\n") || strchr(*argv->items, '=')) {
        string_vec_free(argv);
        string_vec_split(argv, "/bin/sh -c", " ");
        vec_push(argv, xstrdup(line));
    }
    vec_push(argv, NULL);
}

void judge_growth(struct error **failure, struct notes *notes, const char *what, struct ratio ratio,
                  double limit)
{
    autobuffer struct buffer growth = {0};
    put_growth(&growth, ratio);
    if (gate_fails(ratio, limit))
        *failure = error_remedy(*failure ?: error_new("growth of more than %g%%", limit), "%s: %s",
                                what, buffer_string(&growth));
    else if (gate_is_unsure(ratio, limit))
        note_warning(notes,
                     "%s: %s. The gate passes, but cannot rule out growth over %g%%.\n"
                     "More runs, or longer ones, would tell.",
                     what, buffer_string(&growth), limit);
}
