#include "commands/cli/input_options.h"
#include "views/text/about.h"

struct evlist_settings {
    struct input_settings input;
    struct event_list_style style;
};

#define SETTINGS struct evlist_settings
static const struct option options[] = {
    OPTION_GROUP(input_options, input, NULL),
    OPTION_FLAG('F', "freq", style.frequency, "Show each event's frequency or period"),
    OPTION_FLAG('g', "group", style.groups, "Show which events form groups"),
    OPTION_FLAG('v', "verbose", style.verbose, "Show all of each event's settings"),
    OPTION_REFUSED(0, "trace-fields", "Use 'stethos list -v EVENT', or 'stethos script --json'."),
    {0},
};

static struct error *run(struct invocation *call)
{
    struct evlist_settings settings = {0};
    TRY(invocation_parse(call, &settings));
    if (settings.style.groups && (settings.style.verbose || settings.style.frequency))
        return usage_error(call, error_new("-g does not go with -v or -F"));
    scoped(recording_close) struct recording recording = {0};
    TRY(input_settings_open(&settings.input, call, false, &recording));
    warn_of_quality(call, &recording, false);
    struct output out;
    output_open_paged(&out);
    print_event_list(&out, recording.stream.header, &settings.style);
    return output_close(&out);
}

static const struct command evlist = {
    .name = "evlist",
    .group = GROUP_INSPECT,
    .summary = "List the events in a recording",
    .usage = "[OPTION]...",
    .examples = "stethos evlist\nstethos evlist -v -i old.data",
    .options = options,
    .run = run,
};
COMMAND(evlist);
