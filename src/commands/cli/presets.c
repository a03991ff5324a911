#include "commands/cli/presets.h"

#include "host/tracefs.h"
#include "stream/handlers.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

struct error *record_unnamed(struct invocation *call, struct record_request *request, int *fd,
                             char **path)
{
    if ((*fd = memfd_create("perf.data", MFD_CLOEXEC)) < 0)
        return error_errno(errno, "cannot make a temporary file");
    request->output.path = *path = xasprintf("/proc/self/fd/%d", *fd);
    request->output.no_cache = true;
    scoped(recorder_deinit) struct recorder recorder = {0};
    TRY(recorder_run(&recorder, request, call->words, call->whole_line, call->notes));
    call->status = recorder.session.status;
    return NULL;
}

bool kernel_has_tracepoint(const char *name)
{
    autofree char *root = NULL;
    if (!succeeded(tracefs_find(&root)))
        return false;
    int system = (int)strcspn(name, ":");
    autofree char *path = xasprintf("%s/events/%.*s/%s", root, system, name, name + system + 1);
    return access(path, F_OK) == 0;
}

struct error *preset_add(struct record_request *request, const char *name, unsigned wishes)
{
    vec_each (event, &request->events)
        if (streq(event->name, name))
            return NULL;
    if (!(wishes & PRESET_NEEDED) && !kernel_has_tracepoint(name))
        return NULL;
    TRY(event_list_parse(&request->events, name));
    struct event *event = vec_last(&request->events);
    if (wishes & PRESET_NO_STACKS) {
        event->terms.call_graph = CALL_GRAPH_NO;
    } else if (wishes & PRESET_KERNEL_STACKS && !request->sampling.call_graph) {
        event->terms.call_graph = CALL_GRAPH_FP;
        event->attr.exclude_callchain_user = 1;
    }
    return NULL;
}

struct error *preset_add_activity(struct record_request *request)
{
    if (request->target.cpus || request->target.cgroups)
        return NULL;
    request->waiting.off_cpu = true;
    request->sampling.usual_frequency = 1000; // more would lengthen the times that are measured
    return event_list_cpu_time(&request->events) ? NULL
                                                 : event_list_parse(&request->events, "cpu-clock");
}

void preset_narrow_target(struct target_request *target)
{
    target->all_cpus &= !target_chooses_tasks(target);
}

struct error *need_tracepoint(const struct stream *stream, const char *name, const char *recorder)
{
    if (stream_find_tracepoint(stream, name) || (stream->header->piped && !stream->drained))
        return NULL;
    return error_remedy(error_new("%s has no %s events", stream->name, name),
                        "Make a recording that has with 'stethos %s -- COMMAND'.", recorder);
}
