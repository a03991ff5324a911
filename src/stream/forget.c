#include "stream/forget.h"

#include "stream/sink.h"

#include <assert.h>
#include <malloc.h>

typedef VEC(struct frame_hits) hits_vec;

static struct footprint footprint_of(const struct stream *stream)
{
    return (struct footprint){stream->images.count, stream->images.copied,
                              stream->frames.list.count, stream->tasks.comms.entries.count};
}

// Forgetting takes time in proportion to what stays, so the steps grow with that.
bool stream_has_grown(const struct stream *stream, unsigned times)
{
    assert(times);
    enum {
        IMAGES_STEP = 128,
        COPIED_STEP = 32 * MIB,
        FRAMES_STEP = 100000,
        COMMS_STEP = 10000,
        FRAMES_PER_IMAGE = 1000, // that cost as much
    };
    const struct footprint now = footprint_of(stream), *kept = &stream->kept;
    size_t images = MAX(IMAGES_STEP, kept->images / 4) + kept->frames / FRAMES_PER_IMAGE;
    return now.images > kept->images + times * images ||
           now.copied > kept->copied + (size_t)times * COPIED_STEP ||
           now.frames > kept->frames + times * MAX(FRAMES_STEP, kept->frames) ||
           now.comms > kept->comms + times * MAX(COMMS_STEP, kept->comms);
}

void handover_deinit(struct handover *handover)
{
    frames_deinit(&handover->frames);
    interner_deinit(&handover->comms);
}

// ---- Frames

static bool is_in_use(const struct frame *frame)
{
    return !image_is_idle(frame->image) && frame->image->key.kind != IMAGE_UNKNOWN;
}

// Moves the hits on frames that stay to `staying`, since their names may yet come.
static void set_aside(const struct frames *frames, struct frame_hits *hits, hits_vec *staying)
{
    if (hits->samples && is_in_use(&frames->list.items[hits->frame])) {
        vec_push(staying, *hits);
        hits->samples = 0;
    }
}

// The quality keeps its verdict on the samples whose frames go.
static void settle_hits(struct stream *stream)
{
    if (!stream->shown.hits.count)
        return;
    frames_resolve(&stream->frames);
    const struct quality *judged = stream_quality(stream);
    stream->quality.unnamed = judged->unnamed;
    stream->quality.ambiguous = judged->ambiguous;
    stream->quality.most_unnamed = judged->most_unnamed;
    stream->quality.most_unnamed_samples = judged->most_unnamed_samples;
    shown_drop_hits(&stream->shown);
}

static struct frames replace_frames(struct stream *stream)
{
    walker_forget_frames(&stream->walker);
    return stream_take_frames(stream);
}

// ---- Images and names

static void begin_epoch(struct stream *stream, struct interner *old_comms)
{
    stream->images.epoch++;
    tasks_forget(&stream->tasks, old_comms);
    vec_each (run, &stream->unsampled.runs)
        run->comm = intern_text(&stream->tasks.comms, run->comm);
    for (struct sink *sink = stream->sinks; sink; sink = sink->next)
        if (sink->renew)
            sink->renew(sink);
    for (size_t mode = 0; mode < ARRAY_SIZE(stream->unknown); mode++)
        image_use(stream->unknown[mode]);
    if (stream->images.kernel)
        image_use(stream->images.kernel);
}

// The quality gives advice about these, even after their processes have gone.
static void use_culprits(struct stream *stream)
{
    const struct quality *quality = &stream->quality;
    if (quality->most_unnamed)
        image_use(quality->most_unnamed);
    if (quality->most_cut)
        image_use(quality->most_cut);
    vec_each (jit, &stream->tasks.jits.list)
        if ((*jit)->runtime && (*jit)->samples > quality->samples / RUNTIME_SHARE_MIN)
            image_use((*jit)->image);
}

static void forget_image(void *walker, const struct image *image)
{
    walker_forget_image(walker, image);
}

// The old frames must still hold their images.
static void sweep(struct stream *stream)
{
    size_t before = stream->images.count;
    use_culprits(stream);
    jits_sweep(&stream->tasks.jits);
    images_sweep(&stream->images, forget_image, &stream->walker);
    // Each thread that was ever throttled has an entry.
    if (!stream->options.split_groups) {
        map_deinit(&stream->counter_by_id);
        vec_free(&stream->counters);
    }
    if (stream->images.count < before)
        malloc_trim(0);
    stream->kept = footprint_of(stream);
}

void stream_forget(struct stream *stream, struct handover *handover)
{
    struct handover old = {0};
    if (handover)
        frames_resolve(&stream->frames);
    settle_hits(stream);
    begin_epoch(stream, &old.comms);
    old.frames = replace_frames(stream);
    sweep(stream);
    if (handover)
        *handover = old;
    else
        handover_deinit(&old);
}

void stream_forget_idle(struct stream *stream, struct handover *handover)
{
    assert(handover);
    *handover = (struct handover){{.detail = stream->frames.detail, .notes = stream->frames.notes}};
    begin_epoch(stream, &handover->comms);
    autovec hits_vec staying = {0};
    vec_each (hits, &stream->shown.hits)
        set_aside(&stream->frames, hits, &staying);
    vec_each (hits, &stream->shown.other_hits)
        set_aside(&stream->frames, hits, &staying);
    settle_hits(stream);

    scoped(frames_deinit) struct frames old = replace_frames(stream);
    autovec u32_vec ids = {0};
    vec_each (frame, &old.list)
        vec_push(&ids, frames_copy(is_in_use(frame) ? &stream->frames : &handover->frames, frame));
    vec_each (hits, &staying)
        shown_add_hits(&stream->shown, hits->event, ids.items[hits->frame], hits->samples);
    frames_resolve(&handover->frames);
    sweep(stream);
}
