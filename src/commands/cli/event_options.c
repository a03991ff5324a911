#include "commands/cli/event_options.h"

#include "probes/temporary.h"
#include "views/console.h"

#include <unistd.h>

struct error *option_events(void *list, const char *text)
{
    scoped(console_deinit) struct console console;
    console_init(&console);
    return event_list_parse_with_probes(list, text, &console.notes);
}

static struct error *add_filter(void *list, const char *text)
{
    return event_list_filter(list, text);
}

static struct error *exclude_ourselves(void *list, const char *text)
{
    autofree char *filter = xasprintf("common_pid != %d", getpid());
    return event_list_filter(list, filter);
}

struct events {
    struct event_list list;
};

#define SETTINGS struct events
const struct option event_options[] = {
    OPTION_PARSED('e', "event", list, "EVENT,...", "Events, as 'stethos list' names them",
                  option_events),
    OPTION_PARSED(0, "pfm-events", list, "EVENT,...", NULL, option_events),
    OPTION_PARSED(0, "filter", list, "TEST",
                  "Keep the last -e's tracepoints only if, say, 'fd == 1'", add_filter),
    OPTION_ACTION(0, "exclude-perf", list, "Drop those that stethos itself causes",
                  exclude_ourselves),
    {0},
};
