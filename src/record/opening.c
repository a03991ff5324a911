#include "record/opening.h"

#include "base/parallel.h"
#include "host/cpus.h"
#include "host/permissions.h"
#include "record/description.h"

#include <errno.h>

static void explain_user_only(struct notes *notes)
{
    struct permissions permissions = permissions_read();
    struct error *why = permissions_check(&permissions, ACCESS_KERNEL);
    if (why)
        note_warning(notes, "time in the kernel is not sampled: %s\n%s", why->cause,
                     why->remedy ?: "");
    error_free(why);
}

// Without the copier the kernel's own copies serve, which matters only if a stack outgrows them.
static bool keep_copier(struct recorder *recorder, struct error *failure)
{
    recorder->stream.quality.facts.copier = !failure                   ? COPIER_USED
                                            : failure->number == EPERM ? COPIER_FORBIDDEN
                                                                       : COPIER_UNSUPPORTED;
    if (failure) {
        note_detail(recorder->notes, "at most %zu KB of each stack is copied: %s",
                    STACK_COPY_USUAL / KIB, failure->cause);
        copier_close(&recorder->copier);
    }
    return recorder->request->sampling.has_copier = succeeded(failure);
}

static struct error *open_rings(struct recorder *recorder)
{
    struct record_request *request = recorder->request;
    autovec int_vec cpus = {0};
    cpus_online(&cpus);
    struct ring_request rings = sampling_rings(&request->sampling, &request->events, cpus.count);
    TRY(rings_open(&recorder->rings, &cpus, rings));
    if (recorder->rings.size < MIN(rings.size, 512 * KIB) ||
        (!rings.exact && recorder->rings.size < 512 * KIB))
        note_warning(recorder->notes,
                     "buffers shrank to %zu KB for each CPU, all the memory that may be locked",
                     recorder->rings.size / KIB);
    return NULL;
}

static void *load_copier(void *argument)
{
    struct recorder *recorder = argument;
    return copier_load(&recorder->copier, recorder->notes);
}

// Verifying the program and clearing the rings are most of a recording's start, so they overlap.
static struct error *open_rings_and_copier(struct recorder *recorder)
{
    struct record_request *request = recorder->request;
    if (!sampling_wants_copier(&request->sampling, &request->events) ||
        !keep_copier(recorder, copier_open(&recorder->copier, &request->events)))
        return open_rings(recorder);
    pthread_t loader;
    void *failure = NULL;
    bool is_beside = thread_start(&loader, load_copier, recorder) == 0;
    struct error *error = open_rings(recorder);
    if (is_beside)
        pthread_join(loader, &failure);
    keep_copier(recorder, is_beside ? failure : load_copier(recorder));
    return error;
}

static struct error *open_counters(struct recorder *recorder)
{
    struct record_request *request = recorder->request;
    counters_close(&recorder->counters);
    TRY(counters_open(&recorder->counters, &request->events, &recorder->target,
                      (struct counter_options){.per_cpu = true,
                                               .sampling = true,
                                               .no_inherit = request->no_inherit,
                                               .held = control_holds(&recorder->control),
                                               .notes = recorder->notes}));
    return rings_connect(&recorder->rings, &recorder->counters);
}

struct error *recorder_open_events(struct recorder *recorder)
{
    struct record_request *request = recorder->request;
    TRY(open_rings_and_copier(recorder));
    bool held = control_holds(&recorder->control);
    TRY(sampling_configure(&request->sampling, &request->events, &recorder->target,
                           held || request->control.channel, recorder->rings.size,
                           recorder->notes));
    TRY(open_counters(recorder));
    if (request->sampling.has_copier &&
        !keep_copier(recorder,
                     copier_attach(&recorder->copier, &recorder->counters, &recorder->rings))) {
        sampling_do_without_copier(&request->events);
        TRY(open_counters(recorder));
    }
    TRY(request->feeder ? request->feeder->attach(request->feeder, &recorder->counters) : NULL);
    if (recorder->counters.user_only)
        explain_user_only(recorder->notes);
    describe_events(&recorder->header, &recorder->counters);
    return NULL;
}
