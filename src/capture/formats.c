#include "capture/formats.h"

#include "host/tracefs.h"

struct error *load_formats(struct tracepoints *formats, const struct event_list *events)
{
    autofree char *tracefs = NULL;
    vec_each (event, events) {
        u64 id = event->attr.config;
        if (event->attr.type != PERF_TYPE_TRACEPOINT || tracepoints_find(formats, id))
            continue;
        TRY(tracefs ? NULL : tracefs_find(&tracefs));
        autofree char *name =
            event->system ? xasprintf("%s:%s", event->system, event->tracepoint) : NULL;
        TRY(name ? tracepoints_load(formats, tracefs, name, NULL)
                 : tracepoints_load_ids(formats, tracefs, &id, 1));
    }
    return NULL;
}

struct error *describe_formats(struct header *header, const struct tracepoints *formats)
{
    autofree char *tracefs = NULL;
    if (!formats->all.count)
        return NULL;
    TRY(tracefs_find(&tracefs));
    return tracepoints_serialise(formats, tracefs,
                                 header_set_feature(header, FEATURE_TRACING_DATA));
}

struct error *describe_tracepoints(struct header *header, const struct event_list *events)
{
    scoped(tracepoints_deinit) struct tracepoints formats = {0};
    TRY(load_formats(&formats, events));
    return describe_formats(header, &formats);
}
