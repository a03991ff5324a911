#include "fleet/backend.h"

#include "base/clock.h"

#include <errno.h>

#define SEND_TIMEOUT (30 * SECOND)
#define FIRST_PAUSE (SECOND / 2)
#define PAUSE_MAX (60 * SECOND)

enum {
    DELIVERY_TRIES = 4
};

struct error *backend_open(struct backend *backend, const char *url, struct notes *notes)
{
    static const struct backend_protocol *const protocols[BACKEND_KIND_COUNT] = {
        [BACKEND_CLICKHOUSE] = &clickhouse_protocol,
        [BACKEND_PYROSCOPE] = &pyroscope_protocol,
        [BACKEND_OTLP] = &otlp_protocol,
    };
    TRY(backend_url_parse(&backend->url, url));
    if (backend->url.servers.count > 1 && !backend->url.cluster)
        return error_remedy(error_new("the URL has several servers, but names no cluster"),
                            "Add ?cluster=NAME, or give a --to for each to send to them all.");
    backend->protocol = protocols[backend->url.kind];
    backend->state = xcalloc(1, backend->protocol->state_size);
    backend->batch_max = backend->protocol->batch_max;
    backend->notes = notes;
    return http_open(&backend->http, &backend->url, SEND_TIMEOUT);
}

void backend_close(struct backend *backend)
{
    if (backend->protocol && backend->protocol->deinit)
        backend->protocol->deinit(backend);
    free(backend->state);
    http_close(&backend->http);
    backend_url_deinit(&backend->url);
}

u64 backend_pause(const struct backend *backend, unsigned failures)
{
    u64 longest = MIN(FIRST_PAUSE << MIN(failures - 1, 16), PAUSE_MAX);
    u64 pause = longest - hash_u64(clock_now()) % (longest / 2);
    return MAX(pause, backend->http.retry_after);
}

struct error *backend_send(struct backend *backend, const struct labelled_profile *profile)
{
    struct error *error = backend->protocol->send(backend, profile);
    if (!error || error->number != EBADMSG)
        return error;
    size_t half = profile->intervals.count / 2;
    backend->batch_max = half ?: backend->protocol->batch_max; // one was to blame, not their number
    error->number = half ? EMSGSIZE : EBADMSG;
    return error;
}

struct error *backend_deliver(struct backend *backend, const struct labelled_profile *profile)
{
    unsigned failures = 0;
    for (;;) {
        size_t delivered = backend->requests_taken;
        struct error *error = backend_send(backend, profile);
        if (!error)
            return NULL;
        failures = backend->requests_taken > delivered ? 1 : failures + 1;
        if (error->number != EAGAIN || failures == DELIVERY_TRIES)
            return error_context(error, "cannot send to %s", backend->url.shown);
        note_detail(backend->notes, "%s: %s; trying again", backend->url.shown, error->cause);
        error_free(error);
        u64 pause = backend_pause(backend, failures);
        nanosleep(TIMESPEC(pause), NULL);
    }
}
