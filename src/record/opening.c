#include "record/opening.h"

#include "base/parallel.h"
#include "capture/sampler/tickers.h"
#include "host/cpus.h"
#include "host/permissions.h"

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
static bool keep_sampler(struct live_session *session, struct error *failure)
{
    struct sampling_request *sampling = &session->request->sampling;
    enum copier_use used = session->sampler.is_old ? COPIER_OLD : COPIER_USED;
    if (sampling->has_copier)
        session->stream.quality.facts.copier = !failure                   ? used
                                               : failure->number == EPERM ? COPIER_FORBIDDEN
                                                                          : COPIER_UNSUPPORTED;
    if (!failure)
        return true;
    if (sampling->has_copier)
        note_detail(session->notes, "at most %zu KB of each stack is copied: %s",
                    STACK_COPY_USUAL / KIB, failure->cause);
    if (sampling->has_tickers)
        note_detail(session->notes, "each thread has its own timer: %s", failure->cause);
    error_free(failure);
    sampler_close(&session->sampler);
    return sampling->has_copier = sampling->has_tickers = false;
}

// Events on the target's own threads count its time exactly, and cost other tasks nothing. So they
// are used as long as they take few descriptors.
static bool has_too_many_threads(const struct live_session *session)
{
    enum {
        FEW_THREADS = 16,
        FEW_DESCRIPTORS = 1024, // for each event
    };
    const struct record_request *request = session->request;
    const struct target *target = &session->target;
    return target->threads.count > FEW_THREADS &&
           target->threads.count * target->cpus.count > FEW_DESCRIPTORS && !target->tids.count &&
           !request->no_inherit && !request->bpf_source &&
           sampler_can_filter(&request->events, target);
}

static struct sampler_uses plan_sampler(const struct live_session *session)
{
    const struct record_request *request = session->request;
    // --wall shares out each thread's running time by itself.
    const struct event *ticker =
        request->waiting.wall ? NULL : ticker_choose(&request->events, &session->target);
    struct sampler_uses uses = {.ticks_have_stacks =
                                    ticker && sampling_wants_copier(&request->sampling, ticker)};
    uses.ticker = session->target.kind != TARGET_CPUS || uses.ticks_have_stacks ? ticker : NULL;
    vec_each (event, &request->events)
        uses.copies_stacks |= sampling_wants_copier(&request->sampling, event);
    uses.chooses_calls = request->filtered_calls;
    uses.filters = has_too_many_threads(session);
    return uses;
}

static struct error *open_rings(struct live_session *session)
{
    struct record_request *request = session->request;
    autovec int_vec cpus = {0}, allowed = {0};
    cpus_online(&cpus);
    target_list_allowed_cpus(&session->target, &allowed);
    struct capacity capacity = sampling_capacity(&request->sampling, cpus.count, allowed.count);
    sampling_fit_rate(&request->sampling, &request->events, &capacity, session->notes);
    struct ring_request rings = sampling_rings(&request->sampling, &request->events, &capacity);
    rings.target_cpus = &allowed;
    TRY(rings_open(&session->rings, &cpus, rings));
    bool is_short_of_memory = !rings.exact && capacity.lockable < LOCKED_MAX &&
                              capacity.lockable != request->sampling.locked_max;
    if (session->rings.size < 512 * KIB &&
        (session->rings.size < rings.sizes.usual || is_short_of_memory))
        note_warning(session->notes,
                     "buffers shrank to %zu KB for each CPU, all the memory that may be locked",
                     session->rings.size / KIB);
    rings.sizes.usual = session->rings.size;
    rings.sizes.spare = MIN(rings.sizes.spare, rings.sizes.usual);
    rings.sizes.tracking = session->rings.tracking.count ? rings.sizes.tracking : 0;
    note_detail(session->notes,
                "buffers of %zu KB on the %zu of %zu CPUs where the target may run; %" PRIu64
                " KB are locked in all",
                session->rings.size / KIB, allowed.count, cpus.count,
                capacity_locked(&capacity, rings.sizes) / KIB);
    return NULL;
}

static void *load_sampler(void *argument)
{
    struct live_session *session = argument;
    return sampler_load(&session->sampler, session->notes);
}

// Verifying the program and clearing the rings are most of a recording's start, so they overlap.
static struct error *open_rings_and_sampler(struct live_session *session)
{
    struct record_request *request = session->request;
    struct sampler_uses uses = plan_sampler(session);
    request->sampling.has_copier = uses.copies_stacks;
    request->sampling.has_tickers = uses.ticker;
    if ((!uses.copies_stacks && !uses.ticker && !uses.filters) ||
        !keep_sampler(session,
                      sampler_open(&session->sampler, &request->events, &session->target, uses)))
        return open_rings(session);
    pthread_t loader;
    void *failure = NULL;
    bool is_beside = thread_start(&loader, load_sampler, session) == 0;
    struct error *error = open_rings(session);
    if (is_beside)
        pthread_join(loader, &failure);
    keep_sampler(session, is_beside ? failure : load_sampler(session));
    return error;
}

static struct error *open_counters(struct live_session *session)
{
    struct record_request *request = session->request;
    struct counters *counters = &session->counters;
    struct counter_options options = {
        .per_cpu = true,
        .sampling = true,
        .no_inherit = request->no_inherit,
        .held = control_holds(&session->control),
        .is_switched = request->control.channel,
        .tracks_apart = session->rings.tracking.count,
        .whole_cpus = session->sampler.filters,
        .notes = session->notes,
    };
    counters_close(counters);
    TRY(request->sampling.has_tickers
            ? tickers_open(&session->sampler, counters, &request->events, &session->target, options)
            : counters_open(counters, &request->events, &session->target, options));
    return rings_connect(&session->rings, counters);
}

// An error that is not the sampler's comes again without it.
static struct error *open_counters_and_sampler(struct live_session *session)
{
    if (session->sampler.state) {
        struct error *failure = open_counters(session);
        failure = failure ?: sampler_attach(&session->sampler, &session->counters, &session->rings);
        if (keep_sampler(session, failure))
            return NULL;
        sampling_do_without_copier(&session->request->events);
    }
    return open_counters(session);
}

static bool reports_call(const struct record_request *request, size_t number)
{
    const struct syscall_choice *choice = request->filtered_calls;
    return choice ? choice->wanted[0][number] || choice->wanted[1][number]
                  : !request->bpf_source ||
                        request->bpf_source->reports_call(request->bpf_source, number);
}

struct error *live_session_open_events(struct live_session *session)
{
    struct record_request *request = session->request;
    TRY(open_rings_and_sampler(session));
    bool held = control_holds(&session->control);
    TRY(sampling_configure(&request->sampling, &request->events, &session->target,
                           held || request->control.channel, session->rings.size, session->notes));
    session->stream.quality.facts.rate_limit =
        sampling_rate_limit(&request->sampling, &request->events);
    TRY(open_counters_and_sampler(session));
    session->copier.state = request->sampling.has_copier ? session->sampler.state : NULL;
    session->copier.tables = session->sampler.tables;
    for (size_t call = 0; session->copier.state && call < CALL_NUMBERS; call++)
        session->copier.state->passed_calls[call] = !reports_call(request, call);
    TRY(request->bpf_source ? request->bpf_source->attach(request->bpf_source, &session->counters)
                            : NULL);
    if (session->counters.user_only)
        explain_user_only(session->notes);
    return NULL;
}
