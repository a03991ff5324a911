#include "commands/latency/plan.h"

#include "commands/cli/presets.h"
#include "probes/temporary.h"

#define SYSCALL_STARTS "raw_syscalls:sys_enter"
#define SYSCALL_ENDS "raw_syscalls:sys_exit"
#define BLOCK_STARTS "block:block_rq_issue"
#define BLOCK_ENDS "block:block_rq_complete"

enum {
    FILTERED_SYSCALLS_MAX = 64 // more are quicker to choose among here than in the kernel
};

// "arg1:string" is about a marker's "arg1". Returns the length of that name, or 0.
static size_t operand_length(const char *word)
{
    size_t length = starts_with(word, "arg") ? 3 + strspn(word + 3, "0123456789") : 0;
    return length > 3 && word[length] == ':' ? length : 0;
}

// "NAME", or "START=END".
static struct error *add_field(struct latency_plan *plan, latency_field_vec *fields,
                               const char *word)
{
    char *end = arena_strdup(&plan->arena, word), *start = strsep(&end, "=");
    const char *name = arena_copy(&plan->arena, start, operand_length(start) ?: strlen(start));
    vec_push(fields, (struct latency_field){start, {name, end ?: name}});
    return fields->count > LATENCY_FIELDS_MAX
               ? error_new("--key and --by take up to %d fields each", LATENCY_FIELDS_MAX)
               : NULL;
}

static void add_edges(struct latency_plan *plan, const char *start, const char *end,
                      const char *function)
{
    vec_push(&plan->edges, (struct latency_edge){start, function, false});
    vec_push(&plan->edges, (struct latency_edge){end, function, true});
}

// With several kinds of thing to time, each has rows of its own unless the user splits otherwise.
static struct error *choose_fields(struct latency_plan *plan, const struct timing_request *timing)
{
    static const char *const usual_split[] = {[LATENCY_OF_CALLS] = "function",
                                              [LATENCY_OF_SYSCALLS] = "syscall",
                                              [LATENCY_OF_BLOCKS] = "dev"};
    plan->kind = timing->functions        ? LATENCY_OF_CALLS
                 : timing->syscalls.count ? LATENCY_OF_SYSCALLS
                 : timing->blocks         ? LATENCY_OF_BLOCKS
                                          : LATENCY_OF_EVENTS;
    plan->has_own_key = timing->key.count;
    plan->slowest = timing->slowest;
    plan->above = timing->above;
    plan->pools = timing->flame || (timing->above && !timing->lists_only && !timing->no_split);
    plan->splits = plan->pools || (timing->slowest && !timing->no_split);
    vec_each (word, &timing->key)
        TRY(add_field(plan, &plan->key, *word));
    vec_each (word, &timing->by)
        TRY(add_field(plan, &plan->by, *word));
    if (!plan->by.count && usual_split[plan->kind])
        TRY(add_field(plan, &plan->by, usual_split[plan->kind]));
    if (plan->key.count)
        return NULL;
    TRY(timing->blocks ? add_field(plan, &plan->key, "dev") : NULL);
    return add_field(plan, &plan->key, timing->blocks ? "sector" : "tid");
}

static struct error *choose_syscalls(struct latency_plan *plan, const struct timing_request *timing,
                                     const char *machine)
{
    scoped(syscall_words_free) struct syscall_words words = {0};
    bool negated = false; // as in trace, a "!" holds for the rest of the list
    vec_each (word, &timing->syscalls) {
        const char *name = *word + (**word == '!');
        negated |= name != *word;
        if (!syscall_word_is_known(name))
            return syscall_word_unknown(name);
        vec_push(negated ? &words.unwanted : &words.wanted, xstrdup(name));
    }
    return syscall_choose(&plan->syscalls, machine, &words);
}

static void split_functions(const char *text, string_vec *functions)
{
    for (const char *end; *text; text = end + !!*end) {
        end = name_end(text, ",");
        vec_push(functions, xstrndup(text, end - text));
    }
}

const char *plan_subject(struct latency_plan *plan, const struct timing_request *timing)
{
    if (timing->from)
        return arena_format(&plan->arena, "%s to %s", timing->from, timing->to);
    if (!timing->syscalls.count)
        return timing->functions ?: "block I/O";
    const char *subject = timing->syscalls.items[0];
    for (size_t i = 1; i < timing->syscalls.count; i++)
        subject = arena_format(&plan->arena, "%s,%s", subject, timing->syscalls.items[i]);
    return subject;
}

struct error *plan_recorded(struct latency_plan *plan, const struct timing_request *timing,
                            const char *machine)
{
    TRY(choose_fields(plan, timing));
    scoped(string_vec_free) string_vec functions = {0};
    split_functions(timing->functions ?: "", &functions);
    vec_each (function, &functions) {
        const char *name = arena_strdup(&plan->arena, *function);
        if (strpbrk(name, "*?["))
            return error_remedy(error_new("with -i, a function is the name of a probe, not a glob"),
                                "List them: f,g.");
        add_edges(plan, name, arena_format(&plan->arena, "%s__return", name), name);
    }
    if (timing->blocks)
        add_edges(plan, BLOCK_STARTS, BLOCK_ENDS, NULL);
    if (timing->from)
        add_edges(plan, timing->from, timing->to, NULL);
    if (!timing->syscalls.count)
        return NULL;
    add_edges(plan, SYSCALL_STARTS, SYSCALL_ENDS, NULL);
    add_edges(plan, "syscalls:sys_enter_*", "syscalls:sys_exit_*", NULL);
    return choose_syscalls(plan, timing, machine);
}

// ---- Live

// Gives a field of --by a name that no other has, and returns the probe's argument that fills it.
static char *argument_for(struct latency_plan *plan, struct latency_field *field, const char *value)
{
    const char *name = arena_format(&plan->arena, "__by%td", field - plan->by.items);
    field->names[0] = field->names[1] = name;
    return xasprintf("%s=%s%s", name, value, strchr(value, ':') ? "" : ":auto");
}

// Gives a part to the events that were added last.
static struct error *cast_events(struct latency_plan *plan, struct event_list *events, bool is_end,
                                 const struct probes *probes)
{
    for (struct event *event = events->items + events->latest; event <= vec_last(events); event++) {
        if (!event->system)
            return error_new("%s is not a tracepoint or a probe", event->name);
        for (const struct event *other = events->items; other < event; other++)
            if (other->attr.config == event->attr.config)
                return error_new("%s is named twice", event->name);
        const struct probe *probe =
            probes ? probes_find(probes, event->system, event->tracepoint) : NULL;
        vec_push(&plan->edges,
                 (struct latency_edge){
                     arena_strdup(&plan->arena, event->name),
                     probe ? arena_strdup(&plan->arena, probe->function ?: probe->place) : NULL,
                     is_end});
        bool needs_stack = !is_end && (plan->slowest || plan->pools);
        if (!event->terms.call_graph)
            event->terms.call_graph = needs_stack ? CALL_GRAPH_DWARF : CALL_GRAPH_NO;
    }
    return NULL;
}

static struct error *add_tracepoints(struct latency_plan *plan, struct event_list *events,
                                     const char *starts, const char *ends, const char *filter,
                                     struct notes *notes)
{
    TRY(event_list_parse_with_probes(events, starts, notes));
    TRY(filter ? event_list_filter(events, filter) : NULL);
    TRY(cast_events(plan, events, false, NULL));
    if (!streq(starts, ends)) {
        TRY(event_list_parse_with_probes(events, ends, notes));
        TRY(filter ? event_list_filter(events, filter) : NULL);
    }
    return cast_events(plan, events, true, NULL);
}

// With -x, an event is a probe in that program, unless it says what kind of probe it is.
static const char *spell_event(struct latency_plan *plan, const struct timing_request *timing,
                               const char *event)
{
    const char *program = timing->program.executable;
    return program && !names_probe(event)
               ? arena_format(&plan->arena, "uprobe:%s:%s", program, event)
               : event;
}

// What --by names and no field can be called, such as "arg1:string" or "req->kind", is for the
// starting probe to read.
static const char *with_expressions(struct latency_plan *plan, const char *probe)
{
    vec_each (field, &plan->by) {
        if (is_identifier(field->shown))
            continue;
        if (operand_length(field->shown)) {
            probe = arena_format(&plan->arena, "%s %s", probe, field->shown);
            continue;
        }
        autofree char *argument = argument_for(plan, field, field->shown);
        probe = arena_format(&plan->arena, "%s %s", probe, argument);
    }
    return probe;
}

static struct error *add_ends(struct latency_plan *plan, const struct timing_request *timing,
                              struct event_list *events, struct notes *notes)
{
    const char *from = spell_event(plan, timing, timing->from);
    const char *to = spell_event(plan, timing, timing->to);
    const char *start = names_probe(from) ? with_expressions(plan, from) : from;
    return add_tracepoints(plan, events, start, streq(from, to) ? start : to, NULL, notes);
}

static struct error *add_syscalls(struct latency_plan *plan, const struct timing_request *timing,
                                  struct record_request *live, struct notes *notes)
{
    struct utsname system;
    uname(&system);
    TRY(choose_syscalls(plan, timing, system.machine));
    autobuffer struct buffer filter = {0};
    size_t count = 0;
    for (size_t number = 0; number <= SYSCALL_NUMBERS; number++) {
        if (plan->syscalls.wanted[0][number] || plan->syscalls.wanted[1][number])
            put_format(&filter, "%sid %s %zu", count++ ? " || " : "",
                       number < SYSCALL_NUMBERS ? "==" : ">=", number);
        for (size_t narrow = 0; narrow < 2; narrow++)
            if (plan->syscalls.wanted[narrow][number] &&
                syscall_forgets_number(&plan->syscalls.syscalls.tables[narrow], (i64)number))
                put_format(&filter, " || id == %d", SYSCALL_FORGOTTEN);
    }
    live->sampling.user_registers = 1; // any will do: they come with the width of the process
    live->filtered_calls = count && count <= FILTERED_SYSCALLS_MAX ? &plan->syscalls : NULL;
    return add_tracepoints(plan, &live->events, SYSCALL_STARTS, SYSCALL_ENDS,
                           live->filtered_calls ? buffer_string(&filter) : NULL, notes);
}

static bool is_given(const struct probe_request *request, const char *name)
{
    static const char *const always[] = {"tid", "pid", "cpu", "comm", "function"};
    for (size_t i = 0; i < ARRAY_SIZE(always); i++)
        if (streq(name, always[i]))
            return true;
    vec_each (word, &request->arguments)
        if (starts_with(*word, name) && strchr("=", (*word)[strlen(name)])) // or its end
            return true;
    return false;
}

// What --by names and no probe has yet is a variable, for the entry or the return to read.
static void add_variables(struct latency_plan *plan, struct probe_request *entry,
                          struct probe_request *exit)
{
    vec_each (field, &plan->by) {
        const char *word = field->shown + starts_with(field->shown, "$retval");
        if (is_given(entry, word))
            continue;
        bool is_result = starts_with(word, "retval") && strchr("-.[:", word[strlen("retval")]);
        autofree char *value = xasprintf("%s%s", is_result ? "$" : "", word);
        vec_push(is_result ? &exit->arguments : &entry->arguments,
                 argument_for(plan, field, value));
    }
}

// A second probe on a function's entry would count each call again.
static struct error *check_new_entries(const struct probes *probes)
{
    vec_each (fresh, &probes->list)
        for (const struct probe *old = probes->list.items;
             fresh->request == probes->requests && old->request < fresh->request; old++)
            if (streq(old->place, fresh->place) && streq(old->function, fresh->function))
                return error_remedy(error_new("%s is named twice", fresh->function),
                                    "Give names and globs that do not overlap.");
    return NULL;
}

static struct error *add_function(struct latency_plan *plan, struct program *program,
                                  const char *text, struct probe_options options,
                                  struct probes *probes, struct event_list *events)
{
    scoped(probe_request_deinit) struct probe_request entry = {0}, exit = {0};
    TRY(probe_request_parse(&entry, text));
    if (!entry.function || entry.has_line || entry.has_offset || entry.pattern || entry.is_return ||
        entry.event)
        return error_remedy(error_new("'%s' is not just a function", text),
                            "To time the way between two places, use --from and --to.");
    exit =
        (struct probe_request){.function = entry.function, .file = entry.file, .is_return = true};
    add_variables(plan, &entry, &exit);
    TRY(temporary_probes_add(probes, program, &entry, options, events));
    TRY(check_new_entries(probes));
    TRY(cast_events(plan, events, false, probes));
    vec_each (probe, &probes->list)
        options.enters_late |=
            probe->is_past_prologue && probe->request == vec_last(&probes->list)->request;
    TRY(temporary_probes_add(probes, program, &exit, options, events));
    return cast_events(plan, events, true, probes);
}

static struct error *add_functions(struct latency_plan *plan, const struct timing_request *timing,
                                   struct event_list *events, struct notes *notes)
{
    struct error *error = temporary_probes_prepare(!timing->program.executable);
    if (error && !timing->program.executable && error->number)
        return error_remedy(error, "For a function of a program, name that with -x.");
    TRY(error);
    scoped(program_close) struct program program = {0};
    TRY(program_open(&program, &timing->program, notes));
    scoped(probes_deinit) struct probes probes = {0};
    scoped(string_vec_free) string_vec functions = {0};
    split_functions(timing->functions, &functions);
    struct probe_options options = {.pairs_calls = true, .return_probes = timing->return_probes};
    vec_each (function, &functions)
        TRY(add_function(plan, &program, *function, options, &probes, events));
    vec_each (probe, &probes.list)
        plan->is_of_goroutines |= strstr(probe->fields, GOROUTINE_FIELD) != NULL;
    return NULL;
}

static struct error *add_subject(struct latency_plan *plan, const struct timing_request *timing,
                                 struct record_request *live, struct notes *notes)
{
    if (timing->functions)
        return add_functions(plan, timing, &live->events, notes);
    if (timing->syscalls.count)
        return add_syscalls(plan, timing, live, notes);
    if (timing->from)
        return add_ends(plan, timing, &live->events, notes);
    struct target_request *target = &live->target;
    if (target_chooses_tasks(target) || target->cpus || target->cgroups)
        return error_remedy(error_new("--block needs the whole machine: a request completes in "
                                      "whatever is running"),
                            "Use -a, and --by comm or --by pid to see who asked.");
    target->all_cpus = true;
    return add_tracepoints(plan, &live->events, BLOCK_STARTS, BLOCK_ENDS, NULL, notes);
}

// Waits are costly to record, so they are not where latency_bind() is sure to find no use for them.
static bool may_be_split(const struct latency_plan *plan)
{
    return plan->splits && plan->kind != LATENCY_OF_BLOCKS && !plan->has_own_key &&
           !plan->is_of_goroutines;
}

struct error *plan_live(struct latency_plan *plan, const struct timing_request *timing,
                        struct record_request *live, struct notes *notes)
{
    TRY(choose_fields(plan, timing));
    live->sampling.cpu = true;
    TRY(add_subject(plan, timing, live, notes));
    return may_be_split(plan) ? preset_add_activity(live) : NULL;
}
