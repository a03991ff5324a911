#include "analysis/oprofile/samples.h"

#include "base/file.h"
#include "events/generic.h"
#include "perfdata/features.h"

// A recording does not say, but this machine may be the one that made it.
static double megahertz_of(const char *processor)
{
    autofree char *info = read_text("/proc/cpuinfo");
    const char *line =
        info && *processor && strstr(info, processor) ? strstr(info, "cpu MHz") : NULL;
    return line && (line = strchr(line, ':')) ? strtod(line + 1, NULL) : 0;
}

struct op_origin op_samples_read_origin(struct op_samples *op_samples, struct recording *recording)
{
    const struct header *header = recording->stream.header;
    if (!op_samples->processor) {
        intern(&op_samples->texts, "");
        const char *processor = feature_string(header, FEATURE_CPUDESC);
        op_samples->machine = intern_text(&op_samples->texts, feature_string(header, FEATURE_ARCH));
        op_samples->processor =
            *processor ? intern_text(&op_samples->texts, processor) : op_samples->machine;
        op_samples->megahertz = megahertz_of(processor);
    }
    struct op_origin origin = {0};
    autovec feature_words options = feature_options(header);
    vec_each (option, &options) {
        const char *word = *option;
        origin.by_thread |= streq(word, OP_SEPARATE_THREAD);
        origin.by_cpu |= streq(word, OP_SEPARATE_CPU);
        if (starts_with(word, OP_VMLINUX))
            recording->stream.images.options.vmlinux =
                intern_text(&op_samples->texts, word + strlen(OP_VMLINUX));
    }
    return origin;
}

static const char *describe_event(const struct perf_event_attr *attr)
{
    for (const struct generic_event *known = generic_events; known->name; known++)
        if (known->type == attr->type && known->config == (attr->config & PERF_HW_EVENT_MASK))
            return known->description;
    return "No description";
}

static bool are_modifiers(const char *text)
{
    return !text[strspn(text, "ukhpPGH")];
}

// "NAME:MASK:u" has a mask, and "NAME:u" has none.
u32 op_samples_intern_event(struct op_samples *op_samples, const char *name,
                            const struct perf_event_attr *attr)
{
    autofree char *copy = xstrdup(name);
    char *rest = copy;
    const char *own = attr->type == PERF_TYPE_TRACEPOINT ? take(rest) : strsep(&rest, ":");
    const char *mask = rest && !are_modifiers(rest) ? strsep(&rest, ":") : OP_NO_MASK;
    u64 count = attr->freq ? 0 : attr->sample_period;
    if (!op_spec_selects_event(op_samples->spec, own, mask, count))
        return NO_ID;
    autofree char *description = xasprintf("%s%s", describe_event(attr),
                                           attr->exclude_kernel ? "; user code only"
                                           : attr->exclude_user ? "; kernel code only"
                                                                : "");
    struct op_event event = {
        intern_text(&op_samples->texts, own),
        intern_text(&op_samples->texts, op_samples->request->merge & MERGE_MASKS ? "all" : mask),
        intern_text(&op_samples->texts, description),
        count,
    };
    vec_each (known, &op_samples->events)
        if (memcmp(known, &event, offsetof(struct op_event, period)) == 0)
            return known - op_samples->events.items;
    vec_push(&op_samples->events, event);
    return op_samples->events.count - 1;
}
