#include "record/recent.h"

#include "record/prologue.h"
#include "stream/forget.h"
#include "stream/wakers.h"

void recent_init(struct recent *recent, size_t size_max, struct header *header,
                 struct images *images, struct bytes unwound)
{
    *recent =
        (struct recent){.frames.notes = images->notes, .size_max = size_max, .images = images};
    stream_init(&recent->past, header, NULL, &(struct stream_options){0}, NULL);
    while (unwound.left)
        vec_push(&recent->past.unwound, get_varint(&unwound));
}

void recent_deinit(struct recent *recent)
{
    buffer_free(&recent->records);
    frames_deinit(&recent->frames);
    stream_deinit(&recent->past);
    vec_free(&recent->callchain.steps);
}

void recent_start_file(struct recent *recent)
{
    frames_deinit(&recent->frames);
    recent->frames = (struct frames){.notes = recent->images->notes};
    recent->dropped = recent->released = recent->first_time = recent->last_time = 0;
    recent->has_gap = true;
    recent_forget(recent);
}

bool recent_has_passed(const struct recent *recent, u64 time)
{
    return recent->time > time;
}

void recent_forget(struct recent *recent)
{
    stream_forget(&recent->past, NULL);
}

static struct record take_oldest(struct recent *recent)
{
    struct record record = record_at((u8 *)recent->records.data + recent->start, NULL, false);
    recent->start += record.size;
    u64 time;
    if (record_time(recent->past.header, &record, &time))
        recent->time = MAX(recent->time, time);
    recent->past.tasks.jits.now = recent->time;
    if (record.type != PERF_RECORD_SAMPLE)
        (void)!tasks_apply(&recent->past.tasks, &record); // the recorder has done so before
    return record;
}

void recent_trim(struct recent *recent)
{
    struct buffer *records = &recent->records;
    while (records->size - recent->start > recent->size_max) {
        struct record record = take_oldest(recent);
        recent->dropped += record.type == PERF_RECORD_SAMPLE;
        if (record.type == PERF_RECORD_LOST)
            recent->lost += decode_lost(recent->past.header, &record);
        recent->has_gap = true;
    }
    if (recent->start > recent->size_max) {
        memmove(records->data, records->data + recent->start, records->size -= recent->start);
        recent->start = 0;
    }
}

// Compiled code is stored by another way, and labels need no names. A binary that the recorder has
// forgotten was described then.
static void keep_frame(struct recent *recent, u32 id)
{
    const struct frame *frame = &recent->past.frames.list.items[id];
    const struct image_key *key = &frame->image->key;
    if (key->kind == IMAGE_JIT || key->kind == IMAGE_OTHER ||
        (key->kind == IMAGE_FILE && !images_have_file(recent->images, key)))
        return;
    frames_intern(&recent->frames, images_get(recent->images, key), frame->offset,
                  frame->is_return);
}

// Finds the frames that a reader will.
static void keep_frames(struct recent *recent, const struct record *record)
{
    struct stream *past = &recent->past;
    struct moment moment = {*record};
    struct sample *sample = &moment.sample;
    if (!decode_sample(past->header, record, sample))
        return;
    recent->first_time = recent->first_time ?: sample->time;
    recent->last_time = MAX(recent->last_time, sample->time);
    moment.thread = tasks_thread(&past->tasks, sample->pid, sample->tid);
    moment.frame = stream_locate(past, moment.thread, sample_cpumode(sample), sample->ip, false);
    keep_frame(recent, moment.frame);
    stream_callchain(past, &moment, &recent->callchain);
    vec_each (step, &recent->callchain.steps)
        keep_frame(recent, step->frame);
    struct waker waker;
    if (moment_waker(&moment, &waker)) {
        stream_waker_callchain(past, &waker, &recent->callchain);
        vec_each (step, &recent->callchain.steps)
            keep_frame(recent, step->frame);
    }
    struct bytes branches = sample->branches;
    for (struct branch branch; get_branch(&branches, &branch);) {
        keep_frame(recent, stream_locate_any(past, moment.thread, branch.from));
        keep_frame(recent, stream_locate_any(past, moment.thread, branch.to));
    }
}

// The totals at the end of a recording count all its losses, of which some are no longer of
// interest.
static void discount_losses(struct recent *recent, char *record)
{
    char *field = record + sizeof(struct perf_event_header);
    u64 lost = load_u64(field), dropped = MIN(lost, recent->lost);
    recent->lost -= dropped;
    lost -= dropped;
    memcpy(field, &lost, sizeof lost);
}

void recent_release(struct recent *recent, struct buffer *out)
{
    // With a time, so that it does not overtake the samples of an earlier release.
    struct prologue prologue = {out, header_tracking_event(recent->past.header),
                                .time = recent->released ? recent->time : 0};
    if (recent->has_gap)
        prologue_from_tasks(&prologue, &recent->past.tasks);
    while (recent->start < recent->records.size) {
        struct record record = take_oldest(recent);
        put_bytes(out, record.data, record.size);
        if (record.type == PERF_RECORD_LOST_SAMPLES)
            discount_losses(recent, out->data + out->size - record.size);
        if (record.type == PERF_RECORD_SAMPLE) {
            keep_frames(recent, &record);
            recent->released++;
        }
    }
    recent->start = recent->records.size = 0;
    recent->has_gap = false;
}
