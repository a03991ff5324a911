// A server that takes labelled profiles. Sending waits for its answer; forwarder.h makes a
// destination of it that does not.
#pragma once

#include "fleet/http.h"
#include "profile/labelled/labelled.h"

struct backend {
    struct backend_url url;
    const struct backend_protocol *protocol;
    struct http_client http;
    struct notes *notes;
    size_t batch_max;      // how many intervals backend_send() may be given at present
    size_t requests_taken; // counts those that need not be made again, if the rest of a send fails
    void *state;           // the protocol's: `state_size` bytes, zeroed at first
};

// What differs between the kinds.
struct backend_protocol {
    size_t batch_max; // how many intervals one call of send() may be given
    size_t state_size;
    // The profile is compact (labelled_compact()), and its intervals have senders. The error's
    // number is EBADMSG if the server will never take it as it is, and EAGAIN if waiting may help.
    // After an error, the same intervals may be given again.
    struct error *(*send)(struct backend *backend, const struct labelled_profile *profile);
    void (*deinit)(struct backend *backend); // or NULL
};

extern const struct backend_protocol clickhouse_protocol, pyroscope_protocol, otlp_protocol;

// Fills a zeroed one, which must then stay where it is. It checks the URL and the files that it
// names, but connects to nothing. Call backend_close() whether or not this works.
MUST_CHECK struct error *backend_open(struct backend *backend, const char *url,
                                      struct notes *notes);
void backend_close(struct backend *backend);

// How long to wait after so many failures in a row: twice as long each time, but at random, so that
// a fleet does not come back all at once; or longer if the server asked for that.
u64 backend_pause(const struct backend *backend, unsigned failures);

// The protocol's send(). If several intervals are refused together, the error's number is EMSGSIZE
// and `batch_max` has become smaller. So EBADMSG is always about one interval.
MUST_CHECK struct error *backend_send(struct backend *backend,
                                      const struct labelled_profile *profile);
// The same, with a few more tries while waiting may help.
MUST_CHECK struct error *backend_deliver(struct backend *backend,
                                         const struct labelled_profile *profile);
