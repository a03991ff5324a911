// POST requests to a back end, through libcurl, which is loaded when the first client is opened.
//
// Certificates are verified and redirects are not followed. The secret is read for each request, so
// it may be replaced while we run, and it is taken out of any answer that an error quotes.
#pragma once

#include "base/buffer.h"
#include "base/bytes.h"
#include "fleet/url.h"

#include <stdatomic.h>

enum {
    HTTP_TOO_LARGE = 413
};

struct http_client {
    const struct backend_url *url;
    size_t server;        // which of the URL's is asked
    u64 timeout;          // of a request
    _Atomic u64 deadline; // by clock_now(), or 0. Any thread may set it, to cut a request short

    // Of the last request.
    long status;     // 0 if there was no answer
    u64 retry_after; // how long the server asked us to wait, or 0

    struct http_session *session; // private
};

struct http_request {
    const char *target; // the path and the query, encoded
    const char *content_type;
    struct bytes body;
    bool is_gzipped;
    size_t answer_max;
};

// Whether libcurl can be loaded.
bool http_available(void);

// Fills a zeroed one, and connects to nothing. `timeout` counts unless the URL has one.
MUST_CHECK struct error *http_open(struct http_client *client, const struct backend_url *url,
                                   u64 timeout);
void http_close(struct http_client *client);

// Replaces `answer`. A status other than 2xx is an error, whose number is EAGAIN if waiting may
// help: the server is down, slow, busy or faulty. It is EFBIG beyond `answer_max`.
MUST_CHECK struct error *http_post(struct http_client *client, const struct http_request *request,
                                   struct buffer *answer);

// What a server said, as one short and printable line without the secret. The caller frees it.
char *http_quote(const struct http_client *client, struct bytes said);
