#include "fleet/http.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/library.h"
#include "views/escape.h"

#define CURL_DISABLE_TYPECHECK // its macros would call the functions by their own names

#include <ctype.h>
#include <curl/curl.h>
#include <errno.h>

// clang-format off
#define CURL_SYMBOLS(each) \
    each(curl_global_init) each(curl_easy_init) each(curl_easy_cleanup) each(curl_easy_setopt) \
    each(curl_easy_perform) each(curl_easy_getinfo) each(curl_easy_strerror) \
    each(curl_slist_append) each(curl_slist_free_all)
// clang-format on

CURL_SYMBOLS(LIBRARY_IMPORT)
static struct {
    CURL_SYMBOLS(LIBRARY_MEMBER)
} curl;

#define SET(client, option, value) \
    curl.curl_easy_setopt((client)->session->curl, CURLOPT_##option, value)

enum {
    SECRET_MAX = 16 * KIB,
    QUOTE_MAX = 400,
    CONNECT_SECONDS = 10,
    RETRY_AFTER_SECONDS_MAX = 600,
};

// ---- Secrets

struct credentials {
    struct buffer secret; // empty if there is none
    struct buffer basic;  // USER:SECRET in base64; empty if the secret is a bearer token
};

static void credentials_deinit(struct credentials *credentials)
{
    buffer_free(&credentials->secret);
    buffer_free(&credentials->basic);
}

static struct error *read_secret(const struct backend_url *url, struct buffer *secret)
{
    autobuffer struct buffer text = {0};
    int failure = url->secret_file ? read_file(url->secret_file, &text, SECRET_MAX) : 0;
    if (failure)
        return error_errno(failure, "cannot read the secret in %s", url->secret_file);
    if (!url->secret_file)
        put_text(&text, getenv(url->secret_variable) ?: "");
    while (text.size && (text.data[text.size - 1] == '\n' || text.data[text.size - 1] == '\r'))
        text.size--;
    size_t start = starts_with(buffer_string(&text), "\xef\xbb\xbf") ? 3 : 0;
    for (size_t at = start; at < text.size; at++)
        if (iscntrl((u8)text.data[at]))
            return error_new("the secret in %s%s is not one line of text",
                             url->secret_file ? "" : "$", url->secret_file ?: url->secret_variable);
    put_bytes(secret, text.data + start, text.size - start);
    return url->secret_file && !secret->size ? error_new("%s is empty", url->secret_file) : NULL;
}

static struct error *credentials_read(struct credentials *credentials,
                                      const struct backend_url *url)
{
    TRY(read_secret(url, &credentials->secret));
    if (url->user || (url->kind == BACKEND_CLICKHOUSE && credentials->secret.size)) {
        autobuffer struct buffer pair = {0};
        put_format(&pair, "%s:%s", url->user ?: "default", buffer_string(&credentials->secret));
        put_base64(&credentials->basic, &pair);
    }
    return NULL;
}

static bool skip_prefix(struct bytes *text, const struct buffer *prefix)
{
    return prefix->size && text->left >= prefix->size &&
           memcmp(text->at, prefix->data, prefix->size) == 0 && get_bytes(text, prefix->size);
}

struct http_session {
    CURL *curl;
    struct credentials credentials; // of the last request
    char problem[CURL_ERROR_SIZE];
    struct buffer *answer;
    size_t answer_max;
};

char *http_quote(const struct http_client *client, struct bytes said)
{
    const struct credentials *credentials = &client->session->credentials;
    autobuffer struct buffer line = {0};
    while (said.left && line.size < QUOTE_MAX) {
        if (skip_prefix(&said, &credentials->basic) || skip_prefix(&said, &credentials->secret)) {
            put_text(&line, "[secret]");
            continue;
        }
        u8 c = get_u8(&said);
        if (!isspace(c))
            put_char(&line, (char)c);
        else if (line.size && said.left && !isspace(*said.at))
            put_char(&line, ' ');
    }
    make_printable(&line, 0);
    put_text(&line, said.left ? "..." : "");
    return buffer_take(&line);
}

// ---- Clients

static size_t receive(char *data, size_t one, size_t size, void *context)
{
    struct http_session *session = context;
    if (size > session->answer_max - session->answer->size)
        return 0;
    put_bytes(session->answer, data, size);
    return size;
}

// libcurl calls it about once a second at least.
static int is_overdue(void *context, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
    u64 deadline = ((struct http_client *)context)->deadline;
    return deadline && clock_now() > deadline;
}

bool http_available(void)
{
    static bool is_loaded; // a sender's thread may be using the table, so it is filled only once
    is_loaded = is_loaded || (LIBRARY_LOAD(&curl, "libcurl.so.4", CURL_SYMBOLS) &&
                              curl.curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK);
    return is_loaded;
}

static struct error *error_unavailable(void)
{
    if (libraries_are_linked_in())
        return error_remedy(
            error_new("the portable binary has no libcurl, so it reaches no server"),
            "Install the stethos package, or let the agent keep a --store.");
    return error_remedy(error_new("libcurl is not installed"),
                        "On Debian: sudo apt install libcurl4");
}

struct error *http_open(struct http_client *client, const struct backend_url *url, u64 timeout)
{
    if (!http_available())
        return error_unavailable();
    struct http_session *session = xcalloc(1, sizeof *session);
    *client = (struct http_client){url, .timeout = url->timeout ?: timeout, .session = session};
    if (!(session->curl = curl.curl_easy_init()))
        out_of_memory();
    TRY(credentials_read(&session->credentials, url));
    if (url->ca_file) {
        autoclose int fd = open_regular(url->ca_file);
        if (fd < 0)
            return error_errno(errno, "cannot read the certificates in %s", url->ca_file);
        SET(client, CAINFO, url->ca_file);
        SET(client, CAPATH, NULL);
    }
    SET(client, USERAGENT, "stethos/" STETHOS_VERSION);
    SET(client, NOSIGNAL, 1L);
    SET(client, CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    SET(client, TIMEOUT_MS, (long)(client->timeout / MILLISECOND));
    SET(client, ERRORBUFFER, session->problem);
    SET(client, WRITEFUNCTION, receive);
    SET(client, WRITEDATA, session);
    SET(client, XFERINFOFUNCTION, is_overdue);
    SET(client, XFERINFODATA, client);
    SET(client, NOPROGRESS, 0L);
    return NULL;
}

void http_close(struct http_client *client)
{
    if (!client->session)
        return;
    curl.curl_easy_cleanup(client->session->curl);
    credentials_deinit(&client->session->credentials);
    free(take(client->session));
}

// ---- Requests

static void add_header(struct curl_slist **headers, const char *name, const char *value)
{
    autofree char *line = xasprintf("%s%s", name, value);
    if (!(*headers = curl.curl_slist_append(*headers, line)))
        out_of_memory();
}

// The URL and the secret were checked for control characters, so neither can start a header.
static struct curl_slist *headers_of(struct http_client *client, const struct http_request *request)
{
    struct credentials *credentials = &client->session->credentials;
    struct curl_slist *headers = NULL;
    add_header(&headers, "Expect:", ""); // or a large body would wait for a round trip
    add_header(&headers, "Content-Type: ", request->content_type);
    if (request->is_gzipped)
        add_header(&headers, "Content-Encoding: ", "gzip");
    if (client->url->tenant)
        add_header(&headers, "X-Scope-OrgID: ", client->url->tenant);
    if (credentials->basic.size)
        add_header(&headers, "Authorization: Basic ", buffer_string(&credentials->basic));
    else if (credentials->secret.size)
        add_header(&headers, "Authorization: Bearer ", buffer_string(&credentials->secret));
    return headers;
}

// A proxy's loopback is not ours.
static bool is_loopback(const char *server)
{
    return (starts_with(server, "127.") && !server[strspn(server, "0123456789.:")]) ||
           starts_with(server, "localhost:") || starts_with(server, "[::1]:");
}

static struct error *may_pass(struct error *error)
{
    error->number = EAGAIN;
    return error;
}

static struct error *error_of_transfer(const struct http_client *client, CURLcode code)
{
    const struct http_session *session = client->session;
    const char *problem = *session->problem ? session->problem : curl.curl_easy_strerror(code);
    autofree char *said = http_quote(client, bytes_of(problem, strlen(problem)));
    switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
        return error_remedy(error_new("its certificate is not trusted: %s", said),
                            "If an authority of your own signed it, add ?ca_file=PATH to the URL.");
    case CURLE_WRITE_ERROR:
        return error_errno(EFBIG, "its answer has over %zu MB", session->answer_max / MIB);
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_ABORTED_BY_CALLBACK:
        return may_pass(
            error_remedy(error_new("it did not answer in time"),
                         "To wait longer for a request, add ?timeout=TIME to the URL."));
    default:
        return may_pass(error_new("%s", said));
    }
}

static struct error *error_of_status(const struct http_client *client, const struct buffer *answer)
{
    const struct backend_url *url = client->url;
    long status = client->status;
    if (status / 100 == 3)
        return error_remedy(error_new("it answered with a redirect (HTTP %ld)", status),
                            "Redirects are not followed, so that no secret goes astray. Give the "
                            "final address.");
    autofree char *said = http_quote(client, bytes_of(answer->data, answer->size));
    struct error *error = error_new("it answered HTTP %ld%s%s", status, *said ? ": " : "", said);
    if (status == 401 || status == 403)
        return error_remedy(error, "Check the URL's USER@%s, and the secret in %s%s.",
                            url->kind == BACKEND_CLICKHOUSE ? "" : " and ?tenant=",
                            url->secret_file ? "" : "$", url->secret_file ?: url->secret_variable);
    return status == 408 || status == 429 || status >= 500 ? may_pass(error) : error;
}

struct error *http_post(struct http_client *client, const struct http_request *request,
                        struct buffer *answer)
{
    struct http_session *session = client->session;
    client->status = 0;
    client->retry_after = answer->size = 0;
    credentials_deinit(&session->credentials);
    TRY(credentials_read(&session->credentials, client->url));

    const char *server = client->url->servers.items[client->server];
    autofree char *address =
        xasprintf("http%s://%s%s", client->url->has_tls ? "s" : "", server, request->target);
    struct curl_slist *headers = headers_of(client, request);
    session->answer = answer;
    session->answer_max = request->answer_max;
    SET(client, URL, address);
    SET(client, PROXY, is_loopback(server) ? "" : NULL);
    SET(client, HTTPHEADER, headers);
    SET(client, POSTFIELDSIZE_LARGE, (curl_off_t)request->body.left);
    SET(client, POSTFIELDS, request->body.left ? (const char *)request->body.at : "");
    CURLcode code = curl.curl_easy_perform(session->curl);
    curl.curl_slist_free_all(headers);
    if (code != CURLE_OK)
        return error_of_transfer(client, code);

    curl_off_t seconds = 0;
    curl.curl_easy_getinfo(session->curl, CURLINFO_RESPONSE_CODE, &client->status);
    curl.curl_easy_getinfo(session->curl, CURLINFO_RETRY_AFTER, &seconds);
    client->retry_after = seconds > 0 ? MIN(seconds, RETRY_AFTER_SECONDS_MAX) * SECOND : 0;
    return client->status / 100 == 2 ? NULL : error_of_status(client, answer);
}
