#include "commands/oprofile/common.h"

#include "base/parse.h"
#include "commands/cli/help.h"

#include <strings.h>

#define SETTINGS struct op_common
const struct option op_common_options[] = {
    OPTION_FLAG('v', "version", version, "Show the version"),
    OPTION_FLAG('u', "usage", usage, NULL),
    OPTION_FLAG('?', NULL, usage, NULL),
    {0},
};

struct error *option_op_verbose(void *field, const char *text)
{
    *(int *)field = 1;
    return NULL;
}

struct error *op_common_apply(struct invocation *call, const struct op_common *common, bool *done)
{
    call->notes->verbosity = common->verbosity;
    *done = common->usage || common->version;
    return common->usage     ? help_command(call->command)
           : common->version ? help_version(false)
                             : NULL;
}

// ---- Events

// OProfile's names, on Intel, AMD and Arm, for events that the kernel knows on every processor.
static const struct {
    const char *name, *generic;
    u64 mask; // that means the same as none
} aliases[] = {
    {"CPU_CLK_UNHALTED", "cycles"},
    {"CPU_CYCLES", "cycles"},
    {"INST_RETIRED", "instructions"},
    {"RETIRED_INSTRUCTIONS", "instructions"},
    {"BR_INST_RETIRED", "branches"},
    {"RETIRED_BRANCH_INSTRUCTIONS", "branches"},
    {"BR_MISS_PRED_RETIRED", "branch-misses"},
    {"RETIRED_MISPREDICTED_BRANCH_INSTRUCTIONS", "branch-misses"},
    {"LLC_MISSES", "cache-misses", 0x41},
    {"LLC_REFS", "cache-references", 0x4f},
    {"TIMER", "cpu-clock"},
};

struct event_spec {
    const char *name, *mask; // the mask is NULL for the event's usual one
    u64 count;
    bool kernel, user;
};

static bool parse_switch(const char *text, bool *on)
{
    *on = !text || !streq(text, "0");
    return !text || !*text || streq(text, "0") || streq(text, "1");
}

static struct error *split_spec(char *text, bool sampling, struct event_spec *spec)
{
    spec->name = strsep(&text, ":");
    const char *count = sampling ? strsep(&text, ":") : "1";
    if (!count || !parse_u64(count, &spec->count) || !spec->count || spec->count > INT64_MAX)
        return error_new("it needs a count of events between samples");
    u64 mask;
    spec->mask = strsep(&text, ":");
    if (spec->mask && (!*spec->mask || (parse_u64(spec->mask, &mask) && mask == 0)))
        spec->mask = NULL;
    if (!parse_switch(strsep(&text, ":"), &spec->kernel) ||
        !parse_switch(strsep(&text, ":"), &spec->user) || text)
        return error_new("KERNEL and USER are each 0 or 1, and nothing follows them");
    return spec->kernel || spec->user ? NULL : error_new("it leaves out both kernel and user code");
}

static const char *generic_name(const struct event_spec *spec)
{
    u64 mask;
    for (size_t i = 0; i < ARRAY_SIZE(aliases); i++)
        if (strcasecmp(spec->name, aliases[i].name) == 0 &&
            (!spec->mask || (parse_u64(spec->mask, &mask) && mask == aliases[i].mask)))
            return aliases[i].generic;
    return NULL;
}

static struct error *add_event(struct event_list *events, const char *text, bool sampling)
{
    autofree char *copy = xstrdup(text);
    struct event_spec spec;
    struct error *error = split_spec(copy, sampling, &spec);
    if (error)
        return error_remedy(error_context(error, "%s", text),
                            "Write NAME%s[:UNITMASK[:KERNEL[:USER]]], as in %s.",
                            sampling ? ":COUNT" : "",
                            sampling ? "CPU_CLK_UNHALTED:100000" : "CPU_CLK_UNHALTED:0:0:1");
    const char *generic = generic_name(&spec);
    const char *level = spec.kernel == spec.user ? "" : spec.user ? ":u" : ":k";
    autofree char *own =
        xasprintf("%s%s%s%s", spec.name, spec.mask ? ":" : "", spec.mask ?: "", level);
    autofree char *known = generic ? xasprintf("%s%s", generic, level) : xstrdup(own);
    TRY(event_list_parse(events, known));
    for (struct event *event = events->items + events->latest; event <= vec_last(events); event++) {
        event->terms.period = sampling ? spec.count : 0;
        // The events of a hybrid CPU are known for one by their names.
        if (generic && !event->family_name) {
            free(event->name);
            event->name = xstrdup(own);
        }
    }
    return NULL;
}

struct error *op_events_parse(struct event_list *events, const char *text, bool sampling)
{
    scoped(string_vec_free) string_vec specs = {0};
    string_vec_split(&specs, text, ",");
    vec_each (spec, &specs)
        TRY(add_event(events, *spec, sampling));
    return specs.count ? NULL : error_new("the list is empty");
}
