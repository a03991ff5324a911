#include "commands/input/subject.h"

#include "commands/cli/event_options.h"
#include "commands/cli/presets.h"
#include "commands/cli/target_options.h"
#include "commands/input/sources.h"

#include <unistd.h>

static struct error *option_keep(void *field, const char *path)
{
    return path && (!*path || streq(path, "-")) ? error_new("give it the name of a file")
                                                : option_string(field, path ?: "perf.data");
}

#define SETTINGS struct record_request
const struct option subject_options[] = {
    OPTION_WITH(ATTACHED, 0, "keep", output.path, "FILE",
                "Keep the recording, as perf.data or FILE", option_keep),
    {OPTION_KIND_GROUP, .group = rate_options},
    {0},
};

// An operand is an input if it is a file that cannot be run, or is named like one.
static bool names_input(const struct invocation *call)
{
    static const char *const endings[] = {".data", ".old", "folded", ".txt", ".perf", ".gz"};
    const char *word = call->words[0];
    if (!word || call->after_dashes)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
        if (ends_with(word, endings[i]))
            return true;
    struct stat status;
    // A bare name may be that of a program, even if there is such a directory here.
    return streq(word, "-") || is_recording_directory(word) || source_named(word) ||
           (stat(word, &status) == 0 &&
            (S_ISDIR(status.st_mode) ? strchr(word, '/') != NULL : access(word, X_OK) != 0));
}

struct error *filter_by_target(struct filter *filter, struct target_request *target)
{
    if (target->trees)
        return error_remedy(error_new("--tree is for running processes, not for a file"),
                            "Choose among those that were recorded with -p.");
    TRY(target->pids ? option_ids(&filter->pids, take(target->pids)) : NULL);
    TRY(target->tids ? option_ids(&filter->tids, take(target->tids)) : NULL);
    return target->cpus ? option_cpus(&filter->cpus, take(target->cpus)) : NULL;
}

static bool says_how_to_record(const struct record_request *request)
{
    const struct sampling_request *sampling = &request->sampling;
    return sampling->frequency || sampling->strict_frequency || sampling->period ||
           sampling->call_graph || sampling->ring_size || sampling->all_user ||
           sampling->all_kernel || request->no_inherit || request->maps_timeout ||
           request->control.delay || request->control.channel || request->output.path;
}

// What is to be shown decides what is recorded.
static struct error *record_wakers(struct drawn_subject *subject, struct invocation *call)
{
    const struct filter *filter = &subject->input->filter;
    const char *option = waker_option(filter);
    struct wait_request *waiting = &subject->request->waiting;
    const struct target_request *target = &subject->request->target;
    const char *obstacle = waiting->no_wakers                          ? "--skip-wakers"
                           : filter->critical_path && waiting->off_cpu ? "--off-cpu"
                           : target->cpus || target->cgroups           ? "-C or -G"
                                                                       : NULL;
    if (option && obstacle)
        return usage_error(call, error_new("%s does not go with %s", option, obstacle));
    waiting->wall |= option && !waiting->off_cpu;
    return NULL;
}

struct error *subject_parse(struct drawn_subject *subject, struct invocation *call, void *settings)
{
    struct record_request *request = subject->request;
    struct target_request *target = &request->target;
    TRY(record_parse(call, settings, request));
    while (names_input(call)) {
        TRY(input_settings_add(subject->input, (char *[]){*call->words++, NULL}));
        TRY(invocation_parse(call, settings));
    }
    bool reads = subject->input->path;
    TRY(reads ? filter_by_target(&subject->input->filter, target) : NULL);
    subject->records = *call->words || target_is_given(target);
    if (subject->records && reads && request->output.path)
        return usage_error(call, error_new("to name the recording, write --keep=FILE"));
    if (subject->records && reads)
        return usage_error(call, error_new("give files to read or something to record, not both"));
    if (subject->records && subject->input->filter.where.count)
        return usage_error(call, error_new("--where is for an agent's store, not for recording"));
    TRY(subject->records ? record_wakers(subject, call) : NULL);
    if (!subject->records && says_how_to_record(request))
        return usage_error(call, error_new("the options for recording need a command, -p or -a"));
    return NULL;
}

static bool names_same_file(const char *one, const char *other)
{
    struct stat a, b;
    return streq(one, other) ||
           (stat(one, &a) == 0 && lstat(other, &b) == 0 && is_same_file(&a, &b));
}

struct error *subject_spare(const struct drawn_subject *subject, const char *output,
                            const char *base)
{
    const char *kept = subject->request->output.path;
    if (!kept)
        return NULL;
    bool is_base = base && names_same_file(base, kept), is_output = names_same_file(output, kept);
    if (is_base || is_output)
        return error_remedy(error_new("%s cannot be both the new recording and the %s", kept,
                                      is_base ? "baseline" : "picture"),
                            "Choose another name with --keep=FILE.");
    return NULL;
}

static struct error *record_kept(struct invocation *call, struct record_request *request,
                                 char **path)
{
    scoped(recorder_deinit) struct recorder recorder = {0};
    TRY(recorder_run(&recorder, request, call->words, call->whole_line, call->notes));
    request->output.path = *path = xstrdup(*vec_last(&recorder.spool.finished));
    console_say(call->console, "[ stethos %s: kept the recording as %s ]", call->command->name,
                request->output.path);
    call->status = recorder.session.status;
    return NULL;
}

struct error *subject_record(struct drawn_subject *subject, struct invocation *call,
                             const char *events)
{
    struct record_request *request = subject->request;
    request->sampling.call_graph = request->sampling.call_graph ?: CALL_GRAPH_DWARF;
    TRY(events ? option_events(&request->events, events) : NULL);
    subject->fd = -1;
    TRY(request->output.path ? record_kept(call, request, &subject->path)
                             : record_unnamed(call, request, &subject->fd, &subject->path));
    subject->input->path = request->output.path;
    return NULL;
}

void subject_deinit(struct drawn_subject *subject)
{
    if (subject->path)
        close_fd(&subject->fd);
    free(take(subject->path));
}
