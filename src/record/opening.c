#include "record/opening.h"

#include "base/parallel.h"
#include "capture/sampler/tickers.h"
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

// Without the sampler, the kernel's own copies and each thread's own timer serve. That matters only
// if a stack outgrows them or threads are short-lived, which the quality line then says.
static bool keep_sampler(struct recorder *recorder, struct error *failure)
{
    struct sampling_request *sampling = &recorder->request->sampling;
    if (sampling->has_copier)
        recorder->stream.quality.facts.copier = !failure                   ? COPIER_USED
                                                : failure->number == EPERM ? COPIER_FORBIDDEN
                                                                           : COPIER_UNSUPPORTED;
    if (!failure)
        return true;
    if (sampling->has_copier)
        note_detail(recorder->notes, "at most %zu KB of each stack is copied: %s",
                    STACK_COPY_USUAL / KIB, failure->cause);
    if (sampling->has_tickers)
        note_detail(recorder->notes, "each thread has its own timer: %s", failure->cause);
    error_free(failure);
    sampler_close(&recorder->sampler);
    return sampling->has_copier = sampling->has_tickers = false;
}

static struct sampler_uses plan_sampler(const struct recorder *recorder)
{
    const struct record_request *request = recorder->request;
    // --wall shares out each thread's running time by itself.
    const struct event *ticker =
        request->waiting.wall ? NULL : ticker_choose(&request->events, &recorder->target);
    struct sampler_uses uses = {.ticks_have_stacks =
                                    ticker && sampling_wants_copier(&request->sampling, ticker)};
    uses.ticker = recorder->target.kind != TARGET_CPUS || uses.ticks_have_stacks ? ticker : NULL;
    vec_each (event, &request->events)
        uses.copies_stacks |= sampling_wants_copier(&request->sampling, event);
    return uses;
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

static void *load_sampler(void *argument)
{
    struct recorder *recorder = argument;
    return sampler_load(&recorder->sampler, recorder->notes);
}

// Verifying the program and clearing the rings are most of a recording's start, so they overlap.
static struct error *open_rings_and_sampler(struct recorder *recorder)
{
    struct record_request *request = recorder->request;
    struct sampler_uses uses = plan_sampler(recorder);
    request->sampling.has_copier = uses.copies_stacks;
    request->sampling.has_tickers = uses.ticker;
    if ((!uses.copies_stacks && !uses.ticker) ||
        !keep_sampler(recorder,
                      sampler_open(&recorder->sampler, &request->events, &recorder->target, uses)))
        return open_rings(recorder);
    pthread_t loader;
    void *failure = NULL;
    bool is_beside = thread_start(&loader, load_sampler, recorder) == 0;
    struct error *error = open_rings(recorder);
    if (is_beside)
        pthread_join(loader, &failure);
    keep_sampler(recorder, is_beside ? failure : load_sampler(recorder));
    return error;
}

static struct error *open_counters(struct recorder *recorder)
{
    struct record_request *request = recorder->request;
    struct counters *counters = &recorder->counters;
    struct counter_options options = {
        .per_cpu = true,
        .sampling = true,
        .no_inherit = request->no_inherit,
        .held = control_holds(&recorder->control),
        .is_switched = request->control.channel,
        .notes = recorder->notes,
    };
    counters_close(counters);
    TRY(request->sampling.has_tickers
            ? tickers_open(&recorder->sampler, counters, &request->events, &recorder->target,
                           options)
            : counters_open(counters, &request->events, &recorder->target, options));
    return rings_connect(&recorder->rings, counters);
}

// An error that is not the sampler's comes again without it.
static struct error *open_counters_and_sampler(struct recorder *recorder)
{
    if (recorder->sampler.state) {
        struct error *failure = open_counters(recorder);
        failure =
            failure ?: sampler_attach(&recorder->sampler, &recorder->counters, &recorder->rings);
        if (keep_sampler(recorder, failure))
            return NULL;
        sampling_do_without_copier(&recorder->request->events);
    }
    return open_counters(recorder);
}

struct error *recorder_open_events(struct recorder *recorder)
{
    struct record_request *request = recorder->request;
    TRY(open_rings_and_sampler(recorder));
    bool held = control_holds(&recorder->control);
    TRY(sampling_configure(&request->sampling, &request->events, &recorder->target,
                           held || request->control.channel, recorder->rings.size,
                           recorder->notes));
    recorder->stream.quality.facts.rate_limit =
        sampling_rate_limit(&request->sampling, &request->events);
    TRY(open_counters_and_sampler(recorder));
    recorder->copier.state = request->sampling.has_copier ? recorder->sampler.state : NULL;
    TRY(request->feeder ? request->feeder->attach(request->feeder, &recorder->counters) : NULL);
    if (recorder->counters.user_only)
        explain_user_only(recorder->notes);
    describe_events(&recorder->header, &recorder->counters);
    return NULL;
}
