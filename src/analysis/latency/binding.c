#include "analysis/latency/binding.h"

#include "probes/define.h"

static const char *const origin_names[] = {
    [VALUE_TID] = "tid",   [VALUE_PID] = "pid",           [VALUE_CPU] = "cpu",
    [VALUE_COMM] = "comm", [VALUE_FUNCTION] = "function", [VALUE_SYSCALL] = "syscall",
};

static struct value_source find_source(const struct latency_plan *plan,
                                       const struct tracepoint *tracepoint, const char *name)
{
    const struct trace_field *field = tracepoint_field(tracepoint, name);
    if (field) {
        bool is_device = streq(name, "dev") && starts_with(tracepoint->name, "block:");
        return (struct value_source){is_device ? VALUE_DEVICE : VALUE_FIELD, field};
    }
    for (enum value_origin origin = VALUE_TID; origin < ARRAY_SIZE(origin_names); origin++)
        if (streq(name, origin_names[origin]) &&
            (origin != VALUE_FUNCTION || plan->kind == LATENCY_OF_CALLS) &&
            (origin != VALUE_SYSCALL || plan->kind == LATENCY_OF_SYSCALLS))
            return (struct value_source){origin};
    return (struct value_source){VALUE_ABSENT};
}

static struct error *error_with_fields(struct error *error, const char *event,
                                       const struct tracepoint *tracepoint)
{
    autobuffer struct buffer names = {0};
    for (size_t i = 0; i < tracepoint->field_count; i++)
        if (field_is_shown(&tracepoint->fields[i]))
            put_format(&names, "%s, ", tracepoint->fields[i].name);
    return error_remedy(error, "%s has %stid, pid, cpu and comm.", event, buffer_string(&names));
}

static struct error *bind_role(const struct latency_plan *plan, const struct recorded_event *event,
                               struct latency_binding *binding, const struct latency_edge *edge)
{
    struct latency_role *role = &binding->roles[edge->is_end];
    role->edge = edge;
    role->seed = edge->function ? hash_bytes(edge->function, strlen(edge->function)) : 0;
    for (size_t i = 0; i < plan->by.count; i++)
        role->by[i] = find_source(plan, binding->tracepoint, plan->by.items[i].names[edge->is_end]);
    for (size_t i = 0; i < plan->key.count; i++) {
        const char *name = plan->key.items[i].names[edge->is_end];
        role->key[i] = find_source(plan, binding->tracepoint, name);
        if (!role->key[i].origin)
            return error_remedy(
                error_with_fields(error_new("%s has no field '%s'", event->name, name), event->name,
                                  binding->tracepoint),
                "Where the two events call it differently, write --key START=END.");
    }
    return NULL;
}

static bool edge_names(const struct latency_edge *edge, const char *event)
{
    const char *colon = strchr(event, ':');
    return name_matches(edge->event, event) || (colon && name_matches(edge->event, colon + 1));
}

static struct error *bind_event(struct latency *latency, const struct recorded_event *event)
{
    const struct latency_plan *plan = latency->plan;
    struct latency_binding *binding = vec_push(&latency->bindings, (struct latency_binding){0});
    const struct tracepoint *tracepoint = stream_tracepoint(latency->stream, event);
    if (!tracepoint || !event->name)
        return NULL;
    binding->tracepoint = tracepoint;
    if (plan->kind == LATENCY_OF_SYSCALLS)
        binding->syscall =
            tracepoint_field(tracepoint, "__syscall_nr") ?: tracepoint_field(tracepoint, "id");
    if (plan->kind == LATENCY_OF_BLOCKS && !plan->has_own_key)
        binding->sector_count = tracepoint_field(tracepoint, "nr_sector");
    binding->frame = tracepoint_field(tracepoint, FRAME_FIELD);
    binding->frame_offset = tracepoint_field(tracepoint, FRAME_OFFSET_FIELD);
    binding->stack_top = tracepoint_field(tracepoint, STACK_TOP_FIELD);
    binding->goroutine = tracepoint_field(tracepoint, GOROUTINE_FIELD);
    vec_each (edge, &plan->edges) {
        if (binding->roles[edge->is_end].edge || !edge_names(edge, event->name))
            continue;
        if (event->attr.freq || event->attr.sample_period > 1)
            return error_remedy(error_new("not every %s was recorded", event->name),
                                "Record it without -F and -c.");
        if (!(event->attr.sample_type & PERF_SAMPLE_TIME))
            return error_new("%s was recorded without times", event->name);
        TRY(bind_role(plan, event, binding, edge));
    }
    return NULL;
}

static struct error *check_role(const struct latency *latency, bool is_end)
{
    vec_each (binding, &latency->bindings)
        if (binding->roles[is_end].edge)
            return NULL;
    const struct latency_edge *wanted = latency->plan->edges.items;
    while (wanted->is_end != is_end)
        wanted++;
    return error_remedy(error_new("the recording has no tracepoint %s", wanted->event),
                        "'stethos evlist' shows its events.");
}

static struct error *check_by(const struct latency *latency, size_t index)
{
    vec_each (binding, &latency->bindings)
        if (binding->roles[0].by[index].origin || binding->roles[1].by[index].origin)
            return NULL;
    struct error *error =
        error_new("--by: there is no field '%s'", latency->plan->by.items[index].shown);
    size_t shown = 0;
    vec_each (binding, &latency->bindings)
        if ((binding->roles[0].edge || binding->roles[1].edge) && shown++ < 4)
            error = error_with_fields(error, binding->tracepoint->name, binding->tracepoint);
    return error;
}

static bool all_have_goroutines(const struct latency *latency)
{
    vec_each (binding, &latency->bindings)
        if ((binding->roles[0].edge || binding->roles[1].edge) && !binding->goroutine)
            return false;
    return true;
}

static const char *why_unsplit(const struct latency *latency)
{
    if (latency->plan->kind == LATENCY_OF_BLOCKS)
        return "a disk request is no thread's time";
    if (latency->plan->has_own_key)
        return "with --key, the start and the end need not be in one thread";
    if (latency->by_goroutine || latency->plan->is_of_goroutines)
        return "a goroutine's time is not that of any one thread";
    return header_states(latency->stream->header) & WAITING_STATES
               ? NULL
               : "no waits were recorded (a file needs record --off-cpu, and -C and -G have none)";
}

struct error *latency_bind(struct latency *latency)
{
    const struct latency_plan *plan = latency->plan;
    activity_init(&latency->insides.activity, latency->stream);
    vec_each (event, &latency->stream->header->events)
        TRY(bind_event(latency, *event));
    TRY(check_role(latency, false));
    TRY(check_role(latency, true));
    for (size_t i = 0; i < plan->by.count; i++)
        TRY(check_by(latency, i));
    latency->by_goroutine = !plan->has_own_key && all_have_goroutines(latency);
    latency->why_unsplit = plan->splits ? why_unsplit(latency) : NULL;
    latency->is_split = plan->splits && !latency->why_unsplit;
    return NULL;
}
