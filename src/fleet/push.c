#include "fleet/push.h"

#include "base/protobuf.h"
#include "fleet/gzip.h"
#include "profile/measures.h"
#include "profile/named_frames.h"
#include "views/escape.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>

static struct error *post(struct backend *backend, const struct push_format *format,
                          const struct buffer *plain)
{
    const char *prefix = backend->url.path;
    autofree char *target =
        xasprintf("%s%s", prefix, ends_with(prefix, format->path) ? "" : format->path);
    autobuffer struct buffer packed = {0}, answer = {0};
    if (format->is_gzipped)
        put_gzipped(&packed, bytes_of(plain->data, plain->size));
    const struct buffer *body = format->is_gzipped ? &packed : plain;
    struct http_request request = {target, format->content_type, bytes_of(body->data, body->size),
                                   format->is_gzipped, MIB};
    struct error *error = http_post(&backend->http, &request, &answer);
    if (!error)
        return format->check ? format->check(backend, bytes_of(answer.data, answer.size)) : NULL;
    long status = backend->http.status;
    if (status == 400 || status == HTTP_TOO_LARGE || status == 422)
        error->number = EBADMSG;
    return status == 404
               ? error_remedy(error, "Check that the server takes profiles at %s.", target)
               : error;
}

struct error *push_profile(struct backend *backend, const struct push_format *format,
                           const struct labelled_profile *profile)
{
    assert(profile->intervals.count == 1);
    const struct labelled_interval *interval = profile->intervals.items;
    struct push_progress *progress = backend->state;
    if (progress->sender != interval->sender || progress->sequence != interval->sequence)
        *progress = (struct push_progress){interval->sender, interval->sequence};
    while (progress->rows_taken < profile->rows.count) {
        autobuffer struct buffer body = {0};
        size_t end = format->encode(&body, profile, progress->rows_taken, progress->requests_taken);
        TRY(post(backend, format, &body));
        progress->rows_taken = end;
        progress->requests_taken++;
        backend->requests_taken++;
    }
    return NULL;
}

size_t push_series_end(const struct labelled_profile *profile, size_t first)
{
    const struct labelled_row *rows = profile->rows.items;
    size_t end = first;
    while (end < profile->rows.count && rows[end].event == rows[first].event &&
           rows[end].labels == rows[first].labels)
        end++;
    return end;
}

u64 push_mean_period(const struct labelled_profile *profile, size_t first, size_t end)
{
    struct weight total = {0};
    for (size_t i = first; i < end; i++)
        weight_add(&total, profile->rows.items[i].weight);
    return total.samples ? total.period / total.samples : 0;
}

static bool is_cpu_time(const struct labelled_profile *profile, const struct labelled_event *event)
{
    return event->state == STATE_RUNNING || names_a_clock(labelled_text(profile, event->name));
}

char *push_type_name(const struct labelled_profile *profile, u32 event)
{
    const char *own = labelled_text(profile, labelled_event(profile, event)->name);
    u32 cpu = 0; // a server would add up all that had this name
    while (cpu <= event && !is_cpu_time(profile, labelled_event(profile, cpu)))
        cpu++;
    char *name = xstrdup(cpu == event                 ? "cpu"
                         : streq(own, SLEEPING_EVENT) ? "off_cpu"
                         : streq(own, RUNNABLE_EVENT) ? "runqueue"
                                                      : own);
    for (char *at = name; *at; at++)
        *at = isalnum((u8)*at) ? *at : '_';
    return name;
}

const char *push_type_unit(const struct labelled_profile *profile, u32 event)
{
    return labelled_event(profile, event)->is_clock ? "nanoseconds" : "count";
}

char *push_function_name(const struct labelled_profile *profile, const struct labelled_frame *frame)
{
    struct buffer name = {0};
    put_text(&name, labelled_text(profile, frame->function));
    const char *binary = labelled_text(profile, frame->binary);
    if (!name.size)
        put_unknown_function(&name, *binary ? binary : "unknown");
    return buffer_take(&name);
}

void put_string_field(struct buffer *out, unsigned field, const char *text, size_t size_max)
{
    autobuffer struct buffer valid = {0};
    put_printable(&valid, text);
    size_t size = MIN(valid.size, size_max);
    while (size < valid.size && (valid.data[size] & 0xc0) == 0x80)
        size--;
    put_field(out, field, valid.data, size);
}
