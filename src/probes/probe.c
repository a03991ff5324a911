#include "probes/probe.h"

void probes_deinit(struct probes *probes)
{
    vec_free(&probes->list);
    arena_deinit(&probes->arena);
}

const struct probe *probes_find(const struct probes *probes, const char *group, const char *event)
{
    vec_each (probe, &probes->list)
        if (streq(probe->event, event) && streq(probe->group, group))
            return probe;
    return NULL;
}

void put_probe(struct buffer *out, const struct probe *probe)
{
    put_char(out, probe->is_return ? 'r' : 'p');
    if (probe->instances)
        put_decimal(out, probe->instances, 0, ' ');
    put_format(out, ":%s/%s %s%s%s%s", probe->group, probe->event, probe->path ?: "",
               probe->path ? ":" : "", probe->place, probe->fetches);
}
