// Tracepoint filters. The kernel evaluates them and is the judge of what is valid, but it refuses
// with a bare EINVAL. So after a refusal we read the filter ourselves to find the fault.
#include "base/suggest.h"
#include "events/grammar.h"
#include "events/tracepoint.h"
#include "host/tracefs.h"

#include <ctype.h>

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

// Moves past the first of the words, separated by spaces, that comes next.
static bool skip_any(const char **at, const char *words)
{
    *at += strspn(*at, " \t\n");
    for (size_t length; (length = strcspn(words, " ")); words += length + (words[length] == ' ')) {
        if (strncmp(*at, words, length) == 0) {
            *at += length;
            return true;
        }
    }
    return false;
}

static struct error *no_such_field(const struct tracepoint *tracepoint, const char *name)
{
    struct suggestions near = {.typed = name};
    autobuffer struct buffer own = {0};
    for (size_t i = 0; i < tracepoint->field_count; i++) {
        const struct trace_field *field = &tracepoint->fields[i];
        suggest(&near, field->name);
        if (!field->is_common)
            put_format(&own, "%s, ", field->name);
    }
    struct error *error = *name ? error_new("there is no field '%s'", name)
                                : error_new("expected the name of a field");
    return error_remedy(error_suggest(error, &near, ""),
                        "The fields are %scommon_pid, comm and cpu.", buffer_string(&own));
}

// These leave `*at` on the fault.
static struct error *check_value(const char **at, bool is_text)
{
    *at += strspn(*at, " \t\n");
    if (is_text && (**at == '"' || **at == '\'')) {
        const char *closing = strchr(*at + 1, **at);
        if (!closing)
            return error_new("this quote is never closed");
        *at = closing + 1;
        return NULL;
    }
    if (is_text)
        return error_new("expected a string in quotes");
    char *end;
    (void)strtoull(*at, &end, 0);
    if (end == *at || isalnum((u8)*end))
        return error_new("expected a number");
    *at = end;
    return NULL;
}

static struct error *check_comparison(const struct tracepoint *tracepoint, const char **at)
{
    size_t length = 0;
    while (isalnum((u8)(*at)[length]) || (*at)[length] == '_')
        length++;
    autofree char *name = xstrndup(*at, length);
    const struct trace_field *field = tracepoint_field(tracepoint, name);
    bool is_comm = strcasecmp(name, "comm") == 0;
    if (!field && !is_comm && strcasecmp(name, "cpu") != 0)
        return no_such_field(tracepoint, name);
    *at += length;
    skip_any(at, ".ustring");
    bool is_text =
        field ? field->kind == TRACE_STRING || (field->is_pointer && strstr(field->type, "char"))
              : is_comm;
    const char *operators = is_text ? "== != ~" : "== != <= >= < > &";
    if (skip_any(at, "&&") || !skip_any(at, operators))
        return error_new("%s is a %s: expected one of %s", name, is_text ? "string" : "number",
                         operators);
    return check_value(at, is_text);
}

static struct error *check_filter(const struct tracepoint *tracepoint, const char **at)
{
    int depth = 0;
    do {
        while (skip_any(at, "( !"))
            depth += (*at)[-1] == '(';
        TRY(check_comparison(tracepoint, at));
        while (depth && skip_any(at, ")"))
            depth--;
    } while (skip_any(at, "&& ||"));
    if (**at)
        return error_new("expected && or ||");
    return depth ? error_new("expected ')'") : NULL;
}

struct error *event_filter_rejected(const struct event *event)
{
    scoped(tracepoints_deinit) struct tracepoints set = {0};
    const struct tracepoint *tracepoint;
    autofree char *tracefs = NULL, *name = xasprintf("%s:%s", event->system, event->tracepoint);
    const char *at = event->filter;
    struct error *error = NULL;
    if (succeeded(tracefs_find(&tracefs)) &&
        succeeded(tracepoints_load(&set, tracefs, name, &tracepoint)))
        error = check_filter(tracepoint, &at);
    if (error)
        return error_context(point_at(event->filter, at, error), "in the filter for %s", name);
    return error_remedy(error_new("the kernel rejects the filter '%s' for %s", event->filter, name),
                        "'stethos list -v %s' shows the fields and their types.", name);
}
