#include "commands/cli/command.h"
#include "commands/cli/perf_features.h"
#include "views/output.h"

#include <unistd.h>

struct check_settings {
    bool quiet;
};

#define SETTINGS struct check_settings
static const struct option options[] = {
    OPTION_FLAG('q', "quiet", quiet, "Answer by the exit status alone"),
    {0},
};

static struct error *put_answers(struct buffer *text, struct invocation *call)
{
    scoped(string_vec_free) string_vec names = {0};
    for (char **word = call->words; *word; word++)
        string_vec_split(&names, *word, ",");
    if (!names.count)
        return usage_error(call, error_new("name a feature"));
    vec_each (name, &names) {
        const struct perf_feature *feature = perf_feature_named(*name);
        if (!feature)
            return error_remedy(error_new("there is no feature '%s'", *name),
                                "'perf version --build-options' lists them.");
        put_perf_feature(text, feature);
        call->status = feature->present ? call->status : STATUS_FAILED;
    }
    return NULL;
}

static struct error *run(struct invocation *call)
{
    struct check_settings settings = {0};
    TRY(invocation_parse(call, &settings));
    struct output out;
    output_open_fd(&out, STDOUT_FILENO);
    struct error *error = put_answers(&out.text, call);
    out.text.size = settings.quiet ? 0 : out.text.size;
    return error_first(error, output_close(&out));
}

static const struct command feature = {
    .name = "check feature",
    .summary = "Fail unless all these features of perf are here",
    .usage = "[-q] NAME[,NAME]...",
    .examples = "stethos check feature zstd,libtraceevent",
    .options = options,
    .operands = OPERANDS_WORDS,
    .run = run,
};

static const struct command check = {
    .name = "check",
    .group = GROUP_INSPECT,
    .summary = "Tell a script whether one of perf's features is here",
    .usage = "feature [-q] NAME[,NAME]...",
    .examples = "stethos check feature -q zstd && echo yes",
    .options = options,
    .subcommands = (const struct command *const[]){&feature, NULL},
};
COMMAND(check);
