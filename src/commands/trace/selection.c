// From -e and its like to the events that are opened.
#include "commands/trace/settings.h"

#include "commands/cli/display_options.h"
#include "commands/cli/event_options.h"
#include "commands/cli/record_options.h"
#include "host/pid_namespace.h"
#include "probes/temporary.h"

#include <sys/utsname.h>
#include <unistd.h>

enum {
    USUAL_STRING_LIMIT = 32
};

// ---- Options

// Up to the first comma that is not among an event's terms or inside a group.
static size_t word_length(const char *text)
{
    if (names_probe(text))
        return name_end(text, ",") - text;
    bool in_terms = false, in_group = false;
    const char *at = text;
    for (; *at && (*at != ',' || in_terms || in_group); at++) {
        in_group = *at == '{' || (in_group && *at != '}');
        if (*at == '/' && !(starts_with(text, "mem:") && !in_terms && at[1] >= '0' && at[1] <= '9'))
            in_terms = !in_terms;
    }
    return at - text;
}

// A "!" holds for the rest of the list.
static struct error *option_words(void *field, const char *text)
{
    struct trace_selection *selection = field;
    bool negated = false;
    selection->latest = selection->events.count;
    text += starts_with(text, "trace=") ? strlen("trace=") : 0; // as strace has it
    for (size_t length;; text += length + 1) {
        negated |= *text == '!';
        text += *text == '!';
        autofree char *word = xstrndup(text, length = word_length(text));
        if (!length)
            return error_new("a name is missing from the list");
        if (syscall_word_is_known(word))
            vec_push(negated ? &selection->calls.unwanted : &selection->calls.wanted, take(word));
        else if (*word == '%' || (negated && !strpbrk(word, ":/")))
            return syscall_word_unknown(word);
        else if (negated)
            return error_remedy(error_new("'!' leaves out system calls, and %s is an event", word),
                                "Put it before the '!', or in another -e.");
        else
            vec_push(&selection->events, (struct event_word){take(word)});
        if (!text[length])
            return NULL;
    }
}

static struct error *option_filter(void *field, const char *text)
{
    struct trace_selection *selection = field;
    if (selection->latest == selection->events.count)
        return error_remedy(error_new("it must follow an -e that names tracepoints"),
                            "To choose calls by an argument, name one such as "
                            "syscalls:sys_enter_write.");
    for (size_t i = selection->latest; i < selection->events.count; i++) {
        if (selection->events.items[i].filter)
            return error_new("give one for each -e, and join its tests with &&");
        selection->events.items[i].filter = text;
    }
    return NULL;
}

static struct error *option_string_limit(void *field, const char *text)
{
    TRY(option_positive(field, text));
    return *(u64 *)field <= CLIP_MAX ? NULL : error_new("the most is %d", CLIP_MAX);
}

struct error *option_faults(void *field, const char *text)
{
    text = text ? text + (*text == '=') : "maj";
    unsigned kinds = streq(text, "all")   ? FAULTS_MAJOR | FAULTS_MINOR
                     : streq(text, "maj") ? FAULTS_MAJOR
                     : streq(text, "min") ? FAULTS_MINOR
                                          : 0;
    *(unsigned *)field |= kinds;
    return kinds ? NULL
                 : error_remedy(error_new("'%s' is not all, maj or min", text),
                                "If it is the command, put -- before it.");
}

#define SETTINGS struct trace_selection
const struct option trace_selection_options[] = {
    OPTION_PARSED('e', "event", calls, "LIST",
                  "Calls (openat, '*sync', %file, '!futex') and events (block:*)", option_words),
    OPTION_PARSED(0, "expr", calls, "LIST", NULL, option_words),
    OPTION_PARSED(0, "filter", calls, "TEST",
                  "Keep the last -e's tracepoints only if, say, 'bytes > 4096'", option_filter),
    OPTION_ACTION(0, "syscalls", syscalls, "Trace calls even if -e names only events", option_yes),
    OPTION_ACTION(0, "no-syscalls", syscalls, "Trace no calls", option_no),
    OPTION_PARSED(0, "string-limit", string_limit, "BYTES", "How much of a buffer to copy (32)",
                  option_string_limit),
    OPTION_FLAG(0, "no-bpf", no_bpf, "Use only tracepoints, which cannot copy strings"),
    {0},
};
_Static_assert(offsetof(struct trace_selection, calls) == 0, "it stands for the whole");

void trace_selection_deinit(struct trace_selection *selection)
{
    syscall_words_free(&selection->calls);
    vec_each (word, &selection->events)
        free(word->text);
    vec_free(&selection->events);
    vec_free(&selection->excluded);
}

bool traces_calls(const struct trace_selection *selection)
{
    return selection->syscalls ? selection->syscalls == CHOICE_YES
                               : selection->calls.wanted.count || selection->calls.unwanted.count ||
                                     !selection->events.count;
}

struct error *trace_selection_check(const struct trace_selection *selection)
{
    if (traces_calls(selection))
        return NULL;
    if (selection->calls.wanted.count)
        return error_new("--no-syscalls excludes the calls that -e names");
    return selection->events.count || selection->faults || selection->runtimes
               ? NULL
               : error_remedy(error_new("there is nothing to trace"), "Add -e EVENT or --pf.");
}

// ---- Events

static struct error *add_event(struct trace_source *source, struct event_list *events,
                               const char *text, enum event_role role)
{
    TRY(option_events(events, text));
    while (source->roles.count < events->count)
        vec_push(&source->roles, role);
    return NULL;
}

static struct error *add_chosen(struct trace_source *source, struct event_list *events,
                                const struct event_word *word)
{
    struct error *error = add_event(source, events, word->text, ROLE_SHOWN);
    if (error && !strpbrk(word->text, ":/{-")) {
        error_free(error);
        return error_status(syscall_word_unknown(word->text), STATUS_USAGE);
    }
    return error ?: word->filter ? event_list_filter(events, word->filter) : NULL;
}

static struct error *add_others(struct trace_source *source,
                                const struct trace_selection *selection,
                                struct record_request *request)
{
    struct event_list *events = &request->events;
    vec_each (word, &selection->events)
        TRY(add_chosen(source, events, word));
    if (selection->faults & FAULTS_MAJOR)
        TRY(add_event(source, events, "major-faults/period=1/", ROLE_MAJOR_FAULT));
    if (selection->faults & FAULTS_MINOR)
        TRY(add_event(source, events, "minor-faults/period=1/", ROLE_MINOR_FAULT));
    request->sampling.addresses |= selection->faults != 0;
    return selection->runtimes
               ? add_event(source, events, "sched:sched_stat_runtime/call-graph=no/", ROLE_RUNTIME)
               : NULL;
}

// The follower leaves these out in any case. But showing an event could cause the next one without
// end, so the kernel does too, where its ids are ours.
static void exclude_in_kernel(struct event_list *events, const int_vec *excluded)
{
    vec_each (event, events) {
        vec_each (id, excluded) {
            if (event->attr.type != PERF_TYPE_TRACEPOINT)
                break;
            autofree char *before = event->filter;
            event->filter = before ? xasprintf("(%s) && common_pid != %d", before, *id)
                                   : xasprintf("common_pid != %d", *id);
        }
    }
}

struct error *trace_source_open(struct trace_source *source, struct trace_selection *selection,
                                struct record_request *request, bool for_file, struct notes *notes)
{
    struct utsname host;
    uname(&host);
    TRY(syscall_choose(&source->choice, host.machine, &selection->calls));
    TRY(add_others(source, selection, request));
    vec_push(&selection->excluded, getpid());
    if (traces_calls(selection)) {
        const struct tap_request wanted = {
            .choice = &source->choice,
            .excluded = &selection->excluded,
            .buffer_max = selection->string_limit ?: USUAL_STRING_LIMIT,
            .times_only = selection->times_only,
            .for_file = for_file,
            .no_bpf = selection->no_bpf,
        };
        TRY(tap_open(&source->tap, &wanted, &request->sampling, &request->events, notes));
        request->bpf_source = tap_bpf_source(&source->tap);
        vec_push(&source->roles, ROLE_ENTRY);
        vec_push(&source->roles, ROLE_EXIT);
    }
    if (!in_own_pid_namespace(&(struct stat){0}))
        exclude_in_kernel(&request->events, &selection->excluded);
    return NULL;
}

void trace_source_close(struct trace_source *source)
{
    tap_close(&source->tap);
    vec_free(&source->roles);
}
