#include "stream/stream.h"

#include "base/clock.h"
#include "perfdata/features.h"
#include "perfdata/states.h"
#include "stream/critical_path.h"
#include "stream/filter.h"
#include "stream/shaping.h"
#include "stream/shards.h"
#include "stream/sieve.h"
#include "stream/summary.h"
#include "stream/waits.h"
#include "stream/wakers.h"

// The kernel lifts a throttle at its next tick. A longer gap is the task being off the CPU.
#define TICK_MAX (10 * MILLISECOND)

enum {
    CACHE_LINE = 64,
    PREFETCH_MAX = 4 * KIB,
};

static const char *name_kernel_address(void *context, u64 address, u64 *start)
{
    struct stream *stream = context;
    const struct mapping *mapping = space_find(&stream->tasks.kernel, address);
    struct symbol function;
    if (!mapping || !image_find_function(mapping->image, address - mapping->bias, &function) ||
        function.nameless)
        return NULL;
    *start = function.start + mapping->bias;
    return function.name;
}

void stream_init(struct stream *stream, struct header *header, struct record_source *source,
                 const struct stream_options *options, struct notes *notes)
{
    *stream = (struct stream){
        .header = header,
        .notes = notes,
        .kernel_namer = {name_kernel_address, stream},
        .source = source,
        .raw_header = header,
        .options = *options,
    };
    images_init(&stream->images, &options->symbols, notes);
    stream->frames = (struct frames){.detail = options->detail, .notes = notes};
    tasks_init(&stream->tasks, header, &stream->images);

    static const char levels[] = {
        [PERF_RECORD_MISC_KERNEL] = 'k',       [PERF_RECORD_MISC_USER] = '.',
        [PERF_RECORD_MISC_GUEST_KERNEL] = 'g', [PERF_RECORD_MISC_GUEST_USER] = 'u',
        [PERF_RECORD_MISC_CPUMODE_MASK] = 0,
    };
    for (size_t mode = 0; mode < ARRAY_SIZE(levels); mode++)
        stream->unknown[mode] = images_get_plain(&stream->images, "[unknown]", levels[mode] ?: 'H');
    stream->walker = (struct walker){
        .rules.frames = &stream->frames,
        .unknown = stream->unknown[PERF_RECORD_MISC_USER],
        .thorough = getenv("STETHOS_UNWIND_THOROUGHLY"),
    };
    const char *machine = feature_string(header, FEATURE_ARCH);
    for (int narrow = 0; narrow <= 1; narrow++)
        stream->archs[narrow] = arch_by_name(*machine ? machine : arch_native()->name, narrow);
}

static void release_batch(struct stream *stream)
{
    while (stream->batch_block_count)
        block_release(stream->batch_blocks[--stream->batch_block_count]);
}

void stream_close(struct stream *stream)
{
    block_release(take(stream->held));
    release_batch(stream);
    buffer_free(&stream->own_records);
    order_deinit(&stream->order);
    walker_deinit(&stream->walker);
    read_tracer_deinit(&stream->tracer);
    tasks_drop_threads(&stream->tasks);
    frames_close(&stream->frames);
}

void stream_deinit(struct stream *stream)
{
    stream_close(stream);
    tracepoints_deinit(&stream->tracepoints);
    tasks_deinit(&stream->tasks);
    language_table_deinit(&stream->languages);
    vec_free(&stream->ahead.steps);
    identities_deinit(&stream->identities);
    shaping_destroy(take(stream->shaping));
    critical_path_destroy(take(stream->path));
    summary_destroy(take(stream->summary));
    frames_deinit(&stream->frames);
    if (stream->header)
        images_deinit(&stream->images);
    vec_free(&stream->unwound);
    shown_deinit(&stream->shown);
    unsampled_deinit(&stream->unsampled);
    vec_free(&stream->counters);
    map_deinit(&stream->counter_by_id);
}

struct frames stream_take_frames(struct stream *stream)
{
    struct frames old = stream->frames;
    stream->frames = (struct frames){
        .detail = old.detail, .notes = old.notes, .defers_kernel = old.defers_kernel};
    return old;
}

// ---- Events

const struct tracepoint *stream_tracepoint(const struct stream *stream,
                                           const struct recorded_event *event)
{
    if (event->attr.type != PERF_TYPE_TRACEPOINT)
        return NULL;
    return tracepoints_find(&stream->tracepoints, event->attr.config);
}

const struct trace_field *event_field(const struct stream *stream,
                                      const struct recorded_event *event, const char *name)
{
    const struct tracepoint *tracepoint = stream_tracepoint(stream, event);
    const char *dot = strrchr(name, '.');
    autofree char *prefix = xstrndup(name, dot ? dot - name : 0);
    if (!tracepoint || !strstr(event->name, prefix))
        return NULL;
    return tracepoint_field(tracepoint, dot ? dot + 1 : name);
}

const struct recorded_event *stream_find_tracepoint(const struct stream *stream, const char *name)
{
    vec_each (event, &stream->header->events) {
        const struct tracepoint *tracepoint = stream_tracepoint(stream, *event);
        if (tracepoint && streq(tracepoint->name, name))
            return *event;
    }
    return NULL;
}

// ---- Addresses

void stream_expect_naming(struct stream *stream)
{
    bool has_kernel = stream->header->piped; // whose events may be yet to come
    vec_each (event, &stream->header->events)
        has_kernel |= !(*event)->attr.exclude_kernel && !event_is_dummy(*event);
    stream->images.prefetch_kernel =
        has_kernel && !stream->has_kernel_names && !stream->frames.defers_kernel;
}

frame_id stream_locate(struct stream *stream, struct thread *thread, u16 cpumode,
                       process_addr address, bool is_return)
{
    if (is_language_address(address)) {
        frame_id frame =
            language_table_locate(&stream->languages, &stream->frames, &stream->images, address);
        if (frame != NO_ID)
            return frame;
    }
    const struct mapping *mapping = NULL;
    if (cpumode == PERF_RECORD_MISC_USER)
        mapping = space_find(&thread->process->space, address);
    else if (cpumode == PERF_RECORD_MISC_KERNEL)
        mapping = space_find(&stream->tasks.kernel, address);
    return frames_intern(&stream->frames, mapping ? mapping->image : stream->unknown[cpumode],
                         address - (mapping ? mapping->bias : 0), is_return);
}

frame_id stream_locate_any(struct stream *stream, struct thread *thread, process_addr address)
{
    bool in_kernel = !space_find(&thread->process->space, address) &&
                     (address > INT64_MAX || (address > INT32_MAX && address <= UINT32_MAX &&
                                              space_find(&stream->tasks.kernel, address)));
    return stream_locate(stream, thread,
                         in_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER, address,
                         false);
}

frame_id stream_label(struct stream *stream, const char *name)
{
    return frames_intern(&stream->frames, images_get_labelled(&stream->images, name, '.'), 0,
                         false);
}

// ---- Records

static struct counter_state *counter_state(struct stream *stream, u64 id)
{
    u32 index = map_intern(&stream->counter_by_id, id, stream->counters.count);
    vec_extend(&stream->counters, index + 1, 0);
    return &stream->counters.items[index];
}

static void count_throttling(struct stream *stream, const struct record *record, bool is_covered)
{
    struct bytes body = record_body(stream->header, record);
    u64 time = get_u64(&body);
    get_u64(&body); // the id, which a counter shares with those inherited from it
    struct counter_state *state = counter_state(stream, get_u64(&body));
    if (record->type == PERF_RECORD_THROTTLE)
        stream->quality.throttles += is_covered;
    else if (is_covered && state->throttled_at && time > state->throttled_at)
        stream->quality.throttled_time += MIN(time - state->throttled_at, TICK_MAX);
    state->throttled_at = record->type == PERF_RECORD_THROTTLE ? time : 0;
}

static inline void count_time(struct quality *quality, u64 time)
{
    if (quality->samples++ == 0)
        quality->first_time = time;
    quality->last_time = MAX(quality->last_time, time);
}

// Ties go by the path, so that the order of the samples does not matter.
void stream_count_cuts(struct stream *stream, struct image *image, u64 count)
{
    const struct image *worst = stream->quality.most_cut;
    u64_vec *cuts = &stream->walker.cuts_by_image;
    vec_extend(cuts, image->id + 1, 0);
    u64 sum = cuts->items[image->id] += count;
    if (!worst ||
        (COMPARE(sum, cuts->items[worst->id]) ?: strcmp(worst->key.path, image->key.path)) > 0)
        stream->quality.most_cut = image;
}

bool stream_shows_a_stretch(const struct stream *stream)
{
    return stream->filter && (stream->filter->spans.count || stream->filter->cpus.count);
}

// A wait that reaches beyond the chosen times is cut to them.
static inline bool clip(struct stream *stream, struct moment *moment)
{
    if (unlikely(filter_has_gates(stream->filter)) &&
        !filter_admits(stream->filter, &stream->frames, moment, &stream->is_flipped))
        return false;
    return unlikely(filter_shows_wakers(stream->filter))
               ? wakers_clip(stream, moment)
               : filter_clip(stream->filter, &moment->sample);
}

static inline enum moment_kind apply_filter(struct stream *stream, struct moment *moment)
{
    return likely(!stream->filter)                                    ? MOMENT_SELECTED
           : !clip(stream, moment)                                    ? MOMENT_OUTSIDE
           : !filter_selects(stream->filter, &stream->frames, moment) ? MOMENT_UNSELECTED
           : stream->shaping ? shaping_apply(stream, moment)
                             : MOMENT_SELECTED;
}

static inline bool may_have_languages(const struct stream *stream, const struct process *process)
{
    return process->runtime || stream->languages.is_read;
}

static inline void update_identities(struct stream *stream, const struct moment *moment)
{
    if (unlikely(identities_may_change(&stream->identities)))
        identities_update(&stream->identities, &stream->tasks, moment->thread, moment->sample.time);
}

// take_in_sample() has counted a sum as one sample, and knows nothing of its stack.
static void count_sum(struct stream *stream, const struct moment *moment)
{
    const struct sample *sample = &moment->sample;
    const struct summary_row *row = summary_row(stream->summary, sample);
    stream->quality.samples += sample->repeats;
    if (moment->kind != MOMENT_SELECTED || stream->skips_frames)
        return;
    struct shown_event *shown = shown_event(&stream->shown, sample->event->index);
    shown->samples += sample->repeats;
    shown->stacks += row->is_unsampled ? 0 : sample_total(sample);
    shown->truncated += row->is_truncated ? sample_total(sample) : 0;
    shown->unsampled += row->is_unsampled ? sample->period : 0;
    shown->period -= row->is_unsampled ? sample->period : 0;
}

static inline void take_in_sample(struct stream *stream, struct moment *moment)
{
    const struct sample *sample = &moment->sample;
    count_time(&stream->quality, sample->time);
    update_identities(stream, moment);
    if (stream->skips_frames) {
        moment->kind = apply_filter(stream, moment);
        return;
    }
    enum thread_state stackless =
        unlikely(!sample->ip) ? attr_state(&sample->event->attr) : STATE_NONE;
    moment->frame = stackless ? stream_label(stream, state_without_stack(stackless))
                              : stream_locate(stream, moment->thread, sample_cpumode(sample),
                                              sample->ip, false);
    if (unlikely(may_have_languages(stream, moment->thread->process)) && !stackless)
        stream_trace_ahead(stream, moment);
    if ((moment->kind = apply_filter(stream, moment)) == MOMENT_SELECTED) {
        struct shown_event *shown = shown_event(&stream->shown, sample->event->index);
        shown->samples++;
        shown->period += sample->period;
        shown->stackless += stackless ? sample->period : 0;
        shown_add_hits(&stream->shown, sample->event->index, moment->frame, 1);
    }
    if (unlikely(moment->thread->process->jit))
        moment->thread->process->jit->samples++;
    // A walk's loads depend on each other, so each would wait for memory by itself. This CPU's next
    // sample lies right after this one, and most likely has as much stack.
    const u8 *next = moment->record.data + moment->record.size;
    for (size_t at = 0; at < MIN(sample->stack.left, PREFETCH_MAX); at += CACHE_LINE)
        __builtin_prefetch(next + at);
}

static void count_lost(struct stream *stream, const struct recorded_event *event, u64 count)
{
    stream->quality.lost_samples += count;
    if (event)
        shown_event(&stream->shown, event->index)->lost += count;
}

// False if the record is damaged.
static bool take_in_other(struct stream *stream, struct moment *moment)
{
    const struct record *record = &moment->record;
    const struct sample *sample = &moment->sample;
    bool is_covered = !stream->filter || filter_covers(stream->filter, sample);
    // A fork passes on what was found at a sample, even if that one was passed over.
    if (!stream->identities.reads_proc && sample->time)
        identities_update(&stream->identities, &stream->tasks, NULL, sample->time - 1);
    if (record->type == PERF_RECORD_LOST)
        stream->quality.lost_records += is_covered ? decode_lost(stream->header, record) : 0;
    else if (record->type == PERF_RECORD_LOST_SAMPLES)
        count_lost(stream, sample->event, decode_lost(stream->header, record));
    else if (record->type == PERF_RECORD_THROTTLE || record->type == PERF_RECORD_UNTHROTTLE)
        count_throttling(stream, record, is_covered);
    else if (record->type == PERF_RECORD_CGROUP)
        identities_name_cgroup(&stream->identities, record_body(stream->header, record));
    else if (!tasks_apply(&stream->tasks, record))
        return false;
    moment->thread = tasks_thread(&stream->tasks, sample->pid, sample->tid);
    return sample->event;
}

// Decodes a record, and applies it to the tasks. False if it is damaged, which is counted.
static inline bool decode(struct stream *stream, const struct header *header, struct moment *moment)
{
    const struct record *record = &moment->record;
    struct sample *sample = &moment->sample;
    moment->thread = NULL;
    moment->frame = NO_ID;
    moment->kind = MOMENT_OTHER;
    bool is_sound;
    if (record->type >= RECORD_FIRST_SYNTHETIC) {
        is_sound = tasks_apply(&stream->tasks, record);
    } else {
        is_sound = decode_sample(header, record, sample);
        stream->tasks.jits.now = is_sound ? sample->time : stream->tasks.jits.now;
        if (unlikely(record->type != PERF_RECORD_SAMPLE))
            is_sound = take_in_other(stream, moment);
        else if (is_sound)
            moment->thread = tasks_thread(&stream->tasks, sample->pid, sample->tid);
        else
            stream->damaged_samples++;
    }
    stream->quality.damaged_records += !is_sound;
    return is_sound;
}

static bool needs_ordering(const struct stream *stream, const struct record *record, u64 *time)
{
    return record->type < RECORD_FIRST_SYNTHETIC && record_time(stream->raw_header, record, time) &&
           order_accepts(*time) && stream->header->events.items[0]->attr.sample_id_all;
}

static inline bool is_of_another_shard(struct stream *stream, const struct record *record, u64 time)
{
    return stream->shard && record->type == PERF_RECORD_SAMPLE && !shard_takes(stream->shard, time);
}

static struct error *next_in_order(struct stream *stream, struct record *record)
{
    struct order *order = &stream->order;
    if (stream->held)
        block_release(take(stream->held));
    for (;;) {
        const struct timed_record *oldest = order_take(order);
        if (oldest) {
            *record = record_at(oldest->data, oldest->block, stream->header->swap);
            if (is_of_another_shard(stream, record, oldest->time)) {
                block_release(oldest->block);
                continue;
            }
            stream->held = oldest->block;
            return NULL;
        }
        if (stream->owes_round || stream->drained) {
            *record = stream->owes_round ? record_at((const u8 *)&end_of_round, NULL, false)
                                         : (struct record){0};
            stream->owes_round = false;
            return NULL;
        }
        if (stream->refill && stream->refill(stream, order))
            continue;
        u64 time;
        TRY(stream->source->next(stream->source, record));
        if ((stream->drained = record->type == 0))
            order_end(order);
        else if ((stream->owes_round = record->type == RECORD_FINISHED_ROUND))
            order_end_round(order);
        else if (needs_ordering(stream, record, &time))
            order_add(order, (struct timed_record){time, record->data, record->block},
                      record->size);
        else if (!is_of_another_shard(stream, record, 0))
            return NULL;
        if (order_is_full(order))
            order_end_round(order);
    }
}

// Each counter that a leader read becomes a sample, whose period is how far the counter has moved.
static bool next_of_group(struct stream *stream, struct moment *moment)
{
    for (struct count count; stream->group.record.type &&
                             sample_count(&stream->group.sample, stream->group_next++, &count);) {
        const struct recorded_event *event = header_find_event(stream->header, count.id);
        // Inherited counters share an id, and each thread has its own value.
        u64 thread = event && event->attr.inherit ? (u64)stream->group.sample.tid << 32 : 0;
        struct counter_state *state = counter_state(stream, count.id ^ thread);
        u64 moved = count.value - state->value;
        state->value = count.value;
        if (event && (i64)moved > 0) {
            *moment = stream->group;
            moment->sample.event = event;
            moment->sample.period = moved;
            take_in_sample(stream, moment);
            return true;
        }
    }
    stream->group.record.type = 0;
    return false;
}

// Counts the stand-ins that are at hand, up to one that is to be yielded.
static bool next_unsampled(struct stream *stream, struct moment *moment)
{
    static const struct perf_event_header header = {PERF_RECORD_SAMPLE, 0, sizeof header};
    const struct recorder_facts *facts = &stream->quality.facts;
    stream->unsampled.scale =
        stream->images.live ? 1
                            : MIN((double)facts->unsampled / (double)MAX(facts->written_off, 1), 1);
    while ((moment->thread = unsampled_next(&stream->unsampled, stream->header,
                                            stream->quality.samples, &moment->sample))) {
        moment->record = record_at((const u8 *)&header, NULL, false);
        moment->frame = stream_label(stream, UNSAMPLED_LABEL);
        if ((moment->kind = apply_filter(stream, moment)) == MOMENT_SELECTED)
            shown_event(&stream->shown, moment->sample.event->index)->unsampled +=
                moment->sample.period;
        if (stream->yields_stand_ins)
            return true;
    }
    moment->record = (struct record){0};
    return false;
}

bool stream_has_own_records(const struct stream *stream)
{
    return stream->own_given < stream->own_records.size || stream->deferred.record.type ||
           (stream->images.live && stream->yields_stand_ins && stream->unsampled.runs.count);
}

// What the stream has made itself, and then the record that made it do so.
static bool next_own(struct stream *stream, struct moment *moment)
{
    struct buffer *own = &stream->own_records;
    while (stream->own_given < own->size) {
        moment->record = record_at((u8 *)own->data + stream->own_given, NULL, false);
        stream->own_given += moment->record.size;
        if (decode(stream, stream->header, moment))
            return true;
    }
    stream->own_given = own->size = 0;
    if (!stream->deferred.record.type)
        return false;
    *moment = stream->deferred;
    stream->deferred.record.type = 0;
    return true;
}

// False if the waits have used up the record, or have others to come before it.
static bool pass_waits(struct stream *stream, struct moment *moment)
{
    if (waits_absorb(stream->waits, moment))
        return false;
    if (moment->thread)
        moment->sample.event = stream->header->events.items[moment->sample.event->index];
    if (stream->own_records.size)
        stream->deferred = *moment;
    return !stream->own_records.size;
}

static bool splits_group(const struct stream *stream, const struct sample *sample)
{
    return unlikely(sample->counts.left) && stream->options.split_groups &&
           sample->event->attr.read_format & PERF_FORMAT_ID;
}

// Its record's type is 0 at the end.
static struct error *next_moment(struct stream *stream, struct moment *moment)
{
    stream->ahead_of = NULL;
    if (unlikely(stream->shaping))
        stream->shaping->callchain_of = NULL;
    if (unlikely(stream->unsampled.runs.count) && stream->images.live &&
        next_unsampled(stream, moment))
        return NULL;
    while (!next_of_group(stream, moment)) {
        if (likely(!stream->own_records.size) || !next_own(stream, moment)) {
            TRY(next_in_order(stream, &moment->record));
            if (moment->record.type == 0) {
                if (!stream->shard) // stand-ins follow the join
                    next_unsampled(stream, moment);
                break;
            }
            if (unlikely(stream->sieve) &&
                !sieve_passes(stream->sieve, stream->raw_header, &moment->record))
                continue;
            if (!decode(stream, stream->raw_header, moment) ||
                (unlikely(stream->waits) && !pass_waits(stream, moment)))
                continue;
        }
        if (moment->record.type != PERF_RECORD_SAMPLE)
            break;
        if (unlikely(stream->summary)) {
            moment->thread =
                summary_apply(stream->summary, &moment->sample, moment->thread->process);
            take_in_sample(stream, moment);
            count_sum(stream, moment);
            break;
        }
        if (!splits_group(stream, &moment->sample)) {
            take_in_sample(stream, moment);
            break;
        }
        stream->group = *moment;
        stream->group_next = 0;
    }
    return NULL;
}

// ---- Batches

static inline void hold_for_batch(struct stream *stream, struct block *block)
{
    if (block)
        stream->batch_blocks[stream->batch_block_count++] = block;
}

// Decoding the plain samples of traces in one loop takes half the time. It leaves most of a moment
// alone, so these have a batch of their own, in which that stays zero.
static size_t fill_plain_batch(struct stream *stream)
{
    struct moment *moment = stream->plain_batch;
    for (const struct timed_record *oldest;
         moment < stream->plain_batch + BATCH_MAX && (oldest = order_peek(&stream->order));
         moment++) {
        struct sample *sample = &moment->sample;
        moment->record = record_at(oldest->data, oldest->block, stream->header->swap);
        if (!decode_plain_sample(stream->header, &moment->record, sample))
            break;
        hold_for_batch(stream, order_take(&stream->order)->block);
        moment->thread = tasks_thread(&stream->tasks, sample->pid, sample->tid);
        moment->frame = NO_ID;
        count_time(&stream->quality, sample->time);
        update_identities(stream, moment);
        moment->kind = apply_filter(stream, moment);
    }
    return moment - stream->plain_batch;
}

// Adds to a batch that starts with a sample the ones that are next in order. What is at an address
// of compiled code changes with time alone, so such a sample can only be the first.
static size_t fill_batch(struct stream *stream)
{
    struct moment *moment = stream->batch + 1;
    for (const struct timed_record *oldest;
         moment < stream->batch + BATCH_MAX && (oldest = order_peek(&stream->order));) {
        moment->record = record_at(oldest->data, oldest->block, stream->header->swap);
        if (moment->record.type != PERF_RECORD_SAMPLE)
            break;
        struct sample *sample = &moment->sample;
        if (!decode_sample(stream->header, &moment->record, sample) || splits_group(stream, sample))
            break;
        moment->thread = tasks_thread(&stream->tasks, sample->pid, sample->tid);
        const struct process *process = moment->thread->process;
        if (unlikely(process->jit || may_have_languages(stream, process)) ||
            (stream->shard && !shard_goes_on(stream->shard, oldest->time)))
            break;
        hold_for_batch(stream, order_take(&stream->order)->block);
        moment->frame = NO_ID;
        take_in_sample(stream, moment++);
    }
    return moment - stream->batch;
}

struct error *stream_next_batch(struct stream *stream, const struct moment **moments, size_t *count)
{
    // Waits and groups turn one record into several, which go one by one. So do shaped samples
    // and sums.
    bool has_batches = !stream->waits && !stream->shaping && !stream->summary &&
                       !stream->group.record.type && !stream_has_own_records(stream);
    release_batch(stream);
    *moments = stream->plain_batch;
    if (has_batches && stream->skips_frames && (*count = fill_plain_batch(stream)))
        return NULL;
    struct moment *first = stream->batch;
    *moments = first;
    TRY(next_moment(stream, first));
    *count = has_batches && !stream->group.record.type &&
                     first->record.type == PERF_RECORD_SAMPLE && !moment_is_stand_in(first)
                 ? fill_batch(stream)
                 : first->record.type != 0;
    return NULL;
}
