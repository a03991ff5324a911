#include "commands/cli/event_options.h"

#include <unistd.h>

static struct error *add_events(void *list, const char *text)
{
    return event_list_parse(list, text);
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
                  add_events),
    OPTION_PARSED(0, "pfm-events", list, "EVENT,...", NULL, add_events),
    OPTION_PARSED(0, "filter", list, "TEST",
                  "Keep the last -e's tracepoints only if, say, 'fd == 1'", add_filter),
    OPTION_ACTION(0, "exclude-perf", list, "Drop those that stethos itself causes",
                  exclude_ourselves),
    {0},
};
