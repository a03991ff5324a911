#include "fleet/forwarder.h"

#include "base/clock.h"
#include "base/parallel.h"
#include "fleet/backend.h"
#include "fleet/spool.h"
#include "profile/labelled/encoding.h"
#include "stream/time_span.h"

#include <errno.h>

#define CLOSING_TIME (10 * SECOND)
#define SPREAD_MAX (10 * SECOND)
#define WARN_EVERY (600 * SECOND) // of one kind of trouble

struct forwarder {
    struct profile_destination destination;
    struct backend backend;
    pthread_t thread;

    pthread_mutex_t lock; // of the rest. It is never held while a server is being asked
    pthread_cond_t changed;
    struct profile_spool spool;
    bool is_closing;
    u64 next_try;
    unsigned failures;     // in a row
    struct error *trouble; // the last of those
    bool is_trouble_told;
    u64 refused; // profiles that the server will never take
    u64 dropped_told;
    u64 trouble_told_at, refusal_told_at, drop_told_at, disk_told_at;
};

// ---- Warnings

static bool is_time_to_tell(u64 *told_at)
{
    u64 now = clock_now();
    if (*told_at && now - *told_at < WARN_EVERY)
        return false;
    *told_at = now;
    return true;
}

// With the time, since notes drop a warning that has been given before.
static void warn(struct forwarder *forwarder, struct error *error)
{
    autobuffer struct buffer time = {0};
    put_wall_time(&time, clock_read(CLOCK_REALTIME) / SECOND * SECOND);
    note_warning(forwarder->backend.notes, "%s: %s: %s%s%s", buffer_string(&time),
                 forwarder->backend.url.shown, error->cause, error->remedy ? ". " : "",
                 error->remedy ?: "");
    error_free(error);
}

static void warn_of_drops(struct forwarder *forwarder)
{
    const struct profile_spool *spool = &forwarder->spool;
    if (spool->dropped == forwarder->dropped_told ||
        !(forwarder->is_closing || is_time_to_tell(&forwarder->drop_told_at)))
        return;
    forwarder->dropped_told = spool->dropped;
    warn(forwarder,
         error_remedy(error_new("%" PRIu64 " profile%s been dropped from %s", spool->dropped,
                                spool->dropped == 1 ? " has" : "s have", spool->path),
                      "It is full or damaged. To keep more, add ?spool_size=SIZE to the "
                      "URL."));
}

// ---- The sender's thread

static void note_failure(struct forwarder *forwarder, struct error *error)
{
    error_free(forwarder->trouble);
    forwarder->trouble = error;
    u64 pause = backend_pause(&forwarder->backend, ++forwarder->failures);
    forwarder->next_try = clock_now() + pause;
    if (forwarder->is_closing)
        return;
    note_detail(forwarder->backend.notes, "%s: %s; trying again in %" PRIu64 " ms",
                forwarder->backend.url.shown, error->cause, pause / MILLISECOND);
    if (is_time_to_tell(&forwarder->trouble_told_at)) {
        forwarder->is_trouble_told = true;
        warn(forwarder,
             error_remedy(error_new("%s", error->cause), "%s%sProfiles wait in %s.",
                          error->remedy ?: "", error->remedy ? " " : "", forwarder->spool.path));
    }
}

// The server has taken them, or else `refusal` says why it never will take the one that there is.
static void note_answer(struct forwarder *forwarder, size_t count, struct error *refusal)
{
    if (refusal)
        forwarder->refused += profile_spool_give_up(&forwarder->spool);
    else
        profile_spool_remove(&forwarder->spool, count);
    forwarder->failures = 0;
    error_free(take(forwarder->trouble));
    if (forwarder->is_trouble_told)
        warn(forwarder, error_new("it answers again"));
    forwarder->is_trouble_told = false;
    if (refusal && is_time_to_tell(&forwarder->refusal_told_at))
        warn(forwarder, error_context(refusal, "a profile was refused, and is dropped"));
    else
        error_free(refusal);
}

// Returns whether the next try may follow without a pause.
static bool send_batch(struct forwarder *forwarder)
{
    struct backend *backend = &forwarder->backend;
    scoped(labelled_deinit) struct labelled_profile batch = {0};
    size_t count = profile_spool_peek(&forwarder->spool, backend->batch_max, &batch);
    bool is_behind = count < forwarder->spool.queue.count;
    pthread_mutex_unlock(&forwarder->lock);
    struct error *error = backend_send(backend, &batch);
    pthread_mutex_lock(&forwarder->lock);
    bool has_failed = error && error->number != EBADMSG && error->number != EMSGSIZE;
    if (has_failed) {
        note_failure(forwarder, error);
    } else if (error && error->number == EMSGSIZE) {
        error_free(error);
    } else {
        note_answer(forwarder, count, error);
        forwarder->next_try = is_behind ? 0 : clock_now() + backend->url.every;
    }
    warn_of_drops(forwarder);
    return !has_failed;
}

static void *keep_sending(void *context)
{
    struct forwarder *forwarder = context;
    pthread_mutex_lock(&forwarder->lock);
    while (!forwarder->is_closing) {
        u64 next = forwarder->next_try;
        if (!forwarder->spool.queue.count)
            pthread_cond_wait(&forwarder->changed, &forwarder->lock);
        else if (clock_now() < next)
            pthread_cond_timedwait(&forwarder->changed, &forwarder->lock, TIMESPEC(next));
        else
            send_batch(forwarder);
    }
    while (forwarder->spool.queue.count && clock_now() < forwarder->backend.http.deadline &&
           send_batch(forwarder))
        ;
    pthread_mutex_unlock(&forwarder->lock);
    return NULL;
}

// ---- The destination

static struct forwarder *forwarder_of(struct profile_destination *destination)
{
    return container_of(destination, struct forwarder, destination);
}

static void spool_profile(struct profile_destination *destination,
                          const struct labelled_profile *profile)
{
    struct forwarder *forwarder = forwarder_of(destination);
    const struct labelled_interval *interval = profile->intervals.items;
    if (!profile->rows.count && !interval->losses.samples)
        return;
    // A fleet's intervals all end at once, so each agent sends at a time of its own within the
    // next.
    u64 spread = MIN(interval->end - interval->start, SPREAD_MAX);
    u64 first_try = clock_now() + spread / 256 * (interval->sender % 256);
    struct buffer chunk = {0};
    labelled_encode(&chunk, profile, NULL);
    pthread_mutex_lock(&forwarder->lock);
    struct profile_spool *spool = &forwarder->spool;
    if (!spool->queue.count)
        forwarder->next_try = MAX(forwarder->next_try, first_try);
    profile_spool_add(spool, &chunk);
    if (spool->disk_failure && is_time_to_tell(&forwarder->disk_told_at))
        warn(forwarder,
             error_remedy(error_errno(spool->disk_failure, "cannot write to %s", spool->path),
                          "Meanwhile profiles wait in memory."));
    warn_of_drops(forwarder);
    pthread_cond_signal(&forwarder->changed);
    pthread_mutex_unlock(&forwarder->lock);
}

static void forwarder_free(struct forwarder *forwarder)
{
    error_free(forwarder->trouble);
    profile_spool_close(&forwarder->spool);
    backend_close(&forwarder->backend);
    pthread_cond_destroy(&forwarder->changed);
    free(forwarder);
}

static struct error *what_is_undelivered(struct forwarder *forwarder)
{
    const struct profile_spool *spool = &forwarder->spool;
    const char *shown = forwarder->backend.url.shown;
    if (!spool->queue.count)
        return forwarder->refused
                   ? error_new("%s refused %" PRIu64 " profile%s", shown, forwarder->refused,
                               forwarder->refused == 1 ? "" : "s")
                   : NULL;
    size_t held = 0;
    vec_each (chunk, &spool->queue)
        held += chunk->held.size > 0;
    struct error *error = take(forwarder->trouble) ?: error_new("there was no time left");
    error = error_context(error, "cannot send to %s", shown);
    if (held)
        error =
            error_remedy(error, "Profiles that could not be written to disk are lost: %zu.", held);
    return held == spool->queue.count
               ? error
               : error_remedy(error, "The next agent with this URL will send what waits in %s.",
                              spool->path);
}

static struct error *close_forwarder(struct profile_destination *destination)
{
    struct forwarder *forwarder = forwarder_of(destination);
    pthread_mutex_lock(&forwarder->lock);
    forwarder->is_closing = true;
    forwarder->backend.http.deadline = clock_now() + CLOSING_TIME;
    pthread_cond_signal(&forwarder->changed);
    pthread_mutex_unlock(&forwarder->lock);
    pthread_join(forwarder->thread, NULL);
    warn_of_drops(forwarder);
    struct error *error = what_is_undelivered(forwarder);
    forwarder_free(forwarder);
    return error;
}

// Profiles wait for the place that they were meant for, whatever becomes of the other settings.
static char *spool_name(const struct backend_url *url)
{
    autofree char *place = xasprintf("%s %s", url->shown, url->tenant ?: "");
    return xasprintf("%.*s-%016" PRIx64, (int)strcspn(url->shown, "+:"), url->shown,
                     hash_bytes(place, strlen(place)));
}

static struct error *start(struct forwarder *forwarder, const char *url, const char *spools,
                           struct notes *notes)
{
    TRY(backend_open(&forwarder->backend, url, notes));
    autofree char *name = spool_name(&forwarder->backend.url);
    struct error *error =
        profile_spool_open(&forwarder->spool, spools, name, forwarder->backend.url.spool_size);
    if (error)
        return error_remedy(error, "Name another directory with --spool.");
    int failure = thread_start(&forwarder->thread, keep_sending, forwarder);
    return failure ? error_errno(failure, "cannot start a thread") : NULL;
}

struct error *forwarder_open(const char *url, const char *spools, struct notes *notes,
                             struct profile_destination **destination, const char **shown)
{
    struct forwarder *forwarder = xmalloc(sizeof *forwarder);
    *forwarder =
        (struct forwarder){{spool_profile, close_forwarder}, .lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&forwarder->changed, &monotonic);
    struct error *error = start(forwarder, url, spools, notes);
    if (error) {
        forwarder_free(forwarder);
        return error;
    }
    *destination = &forwarder->destination;
    *shown = forwarder->backend.url.shown;
    return NULL;
}
