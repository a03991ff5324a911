#include "stream/wakers.h"

#include "stream/critical_path.h"
#include "stream/filter.h"

enum {
    FLAG_IN_IOWAIT = 1
};

bool header_has_wakers(const struct header *header)
{
    vec_each (event, &header->events)
        if (event_has_wakers(*event))
            return true;
    return false;
}

bool moment_waker(const struct moment *moment, struct waker *waker)
{
    const struct sample *sample = &moment->sample;
    if (moment->record.type != PERF_RECORD_SAMPLE || !event_has_wakers(sample->event))
        return false;
    struct bytes rest = {moment->record.data, moment->record.size, sample->chain.swap};
    get_bytes(&rest, sample->user_end);
    u32 kind = get_u32(&rest);
    *waker = (struct waker){.kind = kind, .event = sample->event};
    waker->in_iowait = get_u32(&rest) & FLAG_IN_IOWAIT;
    waker->pid = (i32)get_u32(&rest);
    waker->tid = (i32)get_u32(&rest);
    waker->earlier = get_u64(&rest);
    const void *comm = get_bytes(&rest, WAKER_COMM_SIZE);
    u64 count = get_u64(&rest);
    waker->chain = get_slice(&rest, MIN(count, RECORD_MAX) * sizeof(u64));
    if (rest.overrun || kind >= WAKER_KIND_COUNT || waker->earlier > sample->time)
        *waker = (struct waker){.kind = WAKER_UNKNOWN, .event = sample->event};
    else
        memcpy(waker->comm, comm, WAKER_COMM_SIZE);
    return true;
}

void encode_waker(struct buffer *out, size_t start, const struct waker *waker)
{
    put_bytes(out,
              (u32[]){waker->kind, waker->in_iowait ? FLAG_IN_IOWAIT : 0, waker->pid, waker->tid},
              4 * sizeof(u32));
    put_u64(out, waker->earlier);
    put_bytes(out, waker->comm, WAKER_COMM_SIZE);
    size_t room = (RECORD_MAX - (out->size - start)) / sizeof(u64) - 2; // less a count and a marker
    size_t count = waker->chain.left / sizeof(u64);
    put_u64(out, count > room ? room + 1 : count);
    put_bytes(out, waker->chain.at, MIN(count, room) * sizeof(u64));
    if (count > room)
        put_u64(out, PERF_CONTEXT_USER);
}

void put_waker(struct buffer *out, const struct waker *waker)
{
    static const char *const labels[WAKER_KIND_COUNT] = {
        [WAKER_UNKNOWN] = "[waker unknown]",
        [WAKER_PENDING] = "[not woken yet]",
        [WAKER_NONE] = "[not woken yet]",
        [WAKER_TIMER] = "[woken by a timer]",
        [WAKER_DISK] = "[woken by a disk]",
        [WAKER_NETWORK] = "[woken by the network]",
        [WAKER_INTERRUPT] = "[woken by an interrupt]",
    };
    if (labels[waker->kind])
        put_text(out, labels[waker->kind]);
    else
        put_format(out, "[woken by %s%s]", waker->comm,
                   waker->kind == WAKER_OUTSIDE ? ", not recorded" : "");
}

// ---- As a stage of the stream

static void drop_stack(struct stream *stream, struct moment *moment)
{
    moment->sample.ip = moment->sample.chain.left = 0;
    moment->frame = stream_label(stream, state_without_stack(STATE_RUNNING));
    stream->ahead_of = NULL;
}

bool wakers_clip(struct stream *stream, struct moment *moment)
{
    const struct filter *filter = stream->filter;
    struct sample *sample = &moment->sample;
    struct waker waker = {WAKER_UNKNOWN};
    if (moment_waker(moment, &waker))
        sample->period += waker.earlier;
    if (!filter->critical_path)
        return waker.kind != WAKER_PENDING && filter_clip(filter, sample);
    const struct path_stretch *stretch = critical_path_lookup(stream->path, sample);
    if (!stretch || (filter->cpus.count && !int_vec_has(&filter->cpus, sample->cpu)))
        return false;
    sample->period = stretch->share;
    sample->time = MIN(sample->time, stream->path->end);
    if (stretch->loses_stack)
        drop_stack(stream, moment);
    return true;
}

void callchain_add_waker(struct stream *stream, const struct moment *moment,
                         struct callchain *callchain)
{
    struct waker waker;
    if (!moment_waker(moment, &waker))
        return;
    struct callchain beyond = {0};
    stream_waker_callchain(stream, &waker, &beyond);
    if (beyond.truncated)
        vec_push(&beyond.steps, (struct step){.frame = stream_label(stream, TRUNCATED_LABEL)});
    autobuffer struct buffer label = {0};
    put_waker(&label, &waker);
    vec_push(&beyond.steps, (struct step){.frame = stream_label(stream, buffer_string(&label))});
    callchain->first_walked += beyond.steps.count;
    vec_each (step, &callchain->steps)
        vec_push(&beyond.steps, *step);
    vec_free(&callchain->steps);
    callchain->steps = beyond.steps;
}
