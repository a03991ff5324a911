// Tracepoint filters, which the kernel evaluates.
#include "events/event.h"

struct error *event_list_filter(struct event_list *list, const char *filter)
{
    if (list->latest >= list->count)
        return error_remedy(error_new("there is no event to filter"),
                            "Put each filter after the -e that it applies to.");
    for (size_t i = list->latest; i < list->count; i++) {
        struct event *event = &list->items[i];
        if (!event->tracepoint)
            return error_remedy(error_new("%s is not a tracepoint", event->name),
                                "Only tracepoints have fields to filter on. Give it its own -e.");
        autofree char *before = event->filter;
        event->filter = before ? xasprintf("(%s) && (%s)", before, filter) : xstrdup(filter);
    }
    return NULL;
}
