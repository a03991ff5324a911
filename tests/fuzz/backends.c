// Fuzzes the URLs of back ends, and what is made of their answers. It stands in for fleet/http.c,
// so nothing is connected to.
//
// An input is a URL and a NUL, a byte that says what to do, and then the answers, each after its
// size as a varint.
#include "fleet/backend.h"
#include "fleet/clickhouse/reader.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

enum action {
    READ_SUM,
    READ_STEPS,
    READ_EXTENT,
    SEND,
    ACTION_COUNT,
};

static struct bytes answers;

bool http_available(void)
{
    return true;
}

struct error *http_open(struct http_client *client, const struct backend_url *url, u64 timeout)
{
    client->url = url;
    return NULL;
}

void http_close(struct http_client *client)
{
}

struct error *http_post(struct http_client *client, const struct http_request *request,
                        struct buffer *answer)
{
    struct bytes next = get_slice(&answers, get_varint(&answers));
    answer->size = 0;
    put_bytes(answer, next.at, next.left);
    return answers.overrun ? error_new("there are no more answers") : NULL;
}

char *http_quote(const struct http_client *client, struct bytes said)
{
    return xstrndup(said.left ? (const char *)said.at : "", said.left);
}

static void read_from(const char *url, u32 steps)
{
    struct wall_span always = {0, INT64_MAX};
    struct profile_query query = {{&always, 1}, &(condition_vec){0}, steps};
    scoped(labelled_deinit) struct labelled_profile answer = {0}, copy = {0};
    if (succeeded(clickhouse_source.read(url, &query, &answer, NULL)))
        labelled_append(&copy, &answer); // which follows every id
}

static void send_to(const char *url)
{
    scoped(labelled_deinit) struct labelled_profile profile = {0};
    u32 text = labelled_add_text(&profile, "main");
    u32 frame = labelled_add_frame(&profile, (struct labelled_frame){text, text, text, text});
    struct labelled_row row = {
        .event = labelled_add_event(&profile, (struct labelled_event){text}),
        .labels = labelled_add_labels(&profile, &(struct profile_label){"a", "b"}, 1),
        .stack = stacks_push(&profile.stacks, EMPTY_STACK, frame),
    };
    vec_push(&profile.intervals, (struct labelled_interval){1, 2, 1, 1});
    vec_push(&profile.rows, row);
    scoped(backend_close) struct backend backend = {0};
    if (succeeded(backend_open(&backend, url, NULL)))
        error_free(backend.protocol->send(&backend, &profile));
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
    answers = bytes_of(data, size);
    const char *url = get_cstring(&answers);
    enum action action = get_u8(&answers) % ACTION_COUNT;
    if (action == SEND)
        send_to(url);
    else if (clickhouse_source.is_named_by(url) && action == READ_EXTENT)
        error_free(clickhouse_source.extent(url, &(struct wall_span){0}, NULL));
    else if (clickhouse_source.is_named_by(url))
        read_from(url, action == READ_SUM ? 1 : 100);
    return 0;
}
