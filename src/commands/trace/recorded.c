// Tracing from a recording.
#include "commands/input/joining.h"
#include "commands/trace/session.h"
#include "perfdata/features.h"

#include <fnmatch.h>
#include <sys/utsname.h>

static bool is_named(const struct trace_selection *selection, const char *name)
{
    vec_each (word, &selection->events)
        if (fnmatch(word->text, name, 0) == 0)
            return true;
    return false;
}

static enum event_role fault_role(const struct perf_event_attr *attr)
{
    if (attr->type != PERF_TYPE_SOFTWARE || !(attr->sample_type & PERF_SAMPLE_ADDR))
        return ROLE_SHOWN;
    return attr->config == PERF_COUNT_SW_PAGE_FAULTS_MAJ   ? ROLE_MAJOR_FAULT
           : attr->config == PERF_COUNT_SW_PAGE_FAULTS_MIN ? ROLE_MINOR_FAULT
                                                           : ROLE_SHOWN;
}

// All that was recorded is shown, unless -e or -F chooses.
static enum event_role role_in_file(const struct trace_settings *settings,
                                    const struct recording *recording,
                                    const struct recorded_event *event)
{
    const struct trace_selection *selection = &settings->selection;
    const struct tracepoint *format = stream_tracepoint(&recording->stream, event);
    const char *name = format ? format->name : event->name ?: "";
    enum event_role role = fault_role(&event->attr);
    if (streq(name, ENTRY_EVENT) || streq(name, EXIT_EVENT))
        return !traces_calls(selection)   ? is_named(selection, name) ? ROLE_SHOWN : ROLE_HIDDEN
               : streq(name, ENTRY_EVENT) ? ROLE_ENTRY
                                          : ROLE_EXIT;
    if (settings->style.runtimes && streq(name, "sched:sched_stat_runtime"))
        return ROLE_RUNTIME;
    bool wanted =
        !(selection->calls.wanted.count || selection->events.count || selection->faults) ||
        is_named(selection, name) ||
        (role == ROLE_MAJOR_FAULT && selection->faults & FAULTS_MAJOR) ||
        (role == ROLE_MINOR_FAULT && selection->faults & FAULTS_MINOR);
    return wanted && !event_is_dummy(event) ? role : ROLE_HIDDEN;
}

static bool has_role(const struct trace_settings *settings, const struct recording *recording,
                     enum event_role role)
{
    vec_each (event, &recording->stream.header->events)
        if (role_in_file(settings, recording, *event) == role)
            return true;
    return false;
}

static bool has_event(const struct recording *recording, const char *pattern)
{
    vec_each (event, &recording->stream.header->events) {
        const struct tracepoint *format = stream_tracepoint(&recording->stream, *event);
        if (fnmatch(pattern, format ? format->name : (*event)->name ?: "", 0) == 0)
            return true;
    }
    return false;
}

static struct error *check_contents(const struct trace_settings *settings,
                                    const struct recording *recording)
{
    const struct trace_selection *selection = &settings->selection;
    const char *file = recording->reader.input.name, *lacking = NULL;
    vec_each (word, &selection->events) {
        if (!has_event(recording, word->text) && !strpbrk(word->text, ":/{-"))
            return syscall_word_unknown(word->text);
        lacking = has_event(recording, word->text) ? lacking : word->text;
    }
    if (traces_calls(selection) && !has_role(settings, recording, ROLE_ENTRY))
        return error_remedy(error_new("%s has no system calls", file),
                            "Record with 'stethos trace record', or see its other events with "
                            "--no-syscalls.");
    if (settings->style.runtimes && !has_role(settings, recording, ROLE_RUNTIME))
        lacking = "sched:sched_stat_runtime";
    if (selection->faults && !has_role(settings, recording, ROLE_MAJOR_FAULT) &&
        !has_role(settings, recording, ROLE_MINOR_FAULT))
        lacking = "such page faults";
    return lacking ? error_remedy(error_new("%s has no %s", file, lacking),
                                  "'stethos evlist' lists its events.")
                   : NULL;
}

static enum event_role role_as_recorded(const struct trace_session *session,
                                        const struct recorded_event *event)
{
    return role_in_file(session->settings, session->context, event);
}

struct error *trace_recorded(struct invocation *call, struct trace_settings *settings)
{
    scoped(recording_close) struct recording recording = {0};
    TRY(input_settings_open(&settings->input, call, false, &recording));
    TRY(input_settings_join(&settings->input, call, &recording));
    recording.progress = recording.stream.frames.notes = NULL;
    // A pipe describes its events as it goes.
    bool described = !recording.stream.header->piped;
    TRY(described ? check_contents(settings, &recording) : NULL);

    struct utsname host;
    uname(&host);
    const char *machine = feature_string(recording.stream.header, FEATURE_ARCH);
    struct syscall_choice choice;
    if (!syscalls_init(&choice.syscalls, machine = *machine ? machine : host.machine))
        note_warning(call->notes, "the system calls of %s are known only by number", machine);
    TRY(syscall_choose(&choice, machine, &settings->selection.calls));

    scoped(trace_session_deinit) struct trace_session session = {.role_of = role_as_recorded,
                                                                 .context = &recording};
    TRY(trace_session_open(&session, settings, &choice, &recording.stream, call->notes));
    TRY(stream_run(&recording.stream, &settings->input.filter, &session.sink));
    TRY(described ? NULL : check_contents(settings, &recording));
    if (settings->request.sampling.call_graph &&
        !(header_sample_types(recording.stream.header) & PERF_SAMPLE_CALLCHAIN))
        note_warning(call->notes, "%s has no stacks to show.\nRecord with --call-graph dwarf.",
                     recording.reader.input.name);
    bool read_whole = !session.out.failure;
    trace_session_conclude(&session);
    TRY(output_close(&session.out));
    if (read_whole)
        warn_of_quality(call, &recording, true);
    return NULL;
}
