#include "commands/cli/subject.h"

#include "commands/cli/event_options.h"
#include "commands/cli/presets.h"

#include <unistd.h>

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
    return streq(word, "-") ||
           (stat(word, &status) == 0 && !S_ISDIR(status.st_mode) && access(word, X_OK) != 0);
}

// What would choose the things to record chooses among those that were.
static struct error *filter_by_target(struct filter *filter, struct target_request *target)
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
           request->control.delay || request->control.channel;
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
    subject->records = *call->words || target_chooses_tasks(target) || target->cpus ||
                       target->cgroups || target->all_cpus;
    if (subject->records && reads)
        return usage_error(call, error_new("give files to read or something to record, not both"));
    if (!subject->records && says_how_to_record(request))
        return usage_error(call, error_new("the options for recording need a command, -p or -a"));
    return NULL;
}

struct error *subject_record(struct drawn_subject *subject, struct invocation *call,
                             const char *events)
{
    struct record_request *request = subject->request;
    request->sampling.call_graph = request->sampling.call_graph ?: CALL_GRAPH_DWARF;
    TRY(events ? option_events(&request->events, events) : NULL);
    TRY(record_unnamed(call, request, &subject->fd, &subject->path));
    subject->input->path = subject->path;
    return NULL;
}

void subject_deinit(struct drawn_subject *subject)
{
    if (subject->path)
        close_fd(&subject->fd);
    free(take(subject->path));
}
