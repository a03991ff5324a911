#include "stream/shards.h"

#include "base/parallel.h"
#include "stream/filter.h"
#include "stream/pieces.h"
#include "stream/recording.h"

#include <stdatomic.h>

enum {
    SIZE_A_SHARD = 8 * MIB, // of records; less does not repay opening the binaries again
    PIECE_SAMPLES = 512,
    TRIM_EVERY = 4 * MIB,
};

struct piece_claim {
    u64 piece;
    size_t frames; // that the shard had when the piece ended
};

struct shard_worker {
    struct shard shard;
    struct shard_team *team;
    struct recording *recording; // NULL if it could not be opened
    struct sink *part;
    struct error *error;
    struct notes notes;

    VEC(struct piece_claim) claims;
    size_t begun, joined; // of those
    u64 passed;           // the position at which its previous piece ended
    u64 trimmed;          // the place in the file

    struct frames frames; // taken from its stream
    u32_vec place_by_frame;
    u64_vec cuts_by_image;
    struct map code_numbers; // of its compiled code, in `codes`
    jit_code_vec codes;      // the same in the recording's own stream
};

struct shard_team {
    struct recording *recording;
    struct sink *whole;
    struct pieces pieces;
    atomic_uint_least64_t claimed;
    VEC(struct shard_worker) workers;

    // Of the recording's own stream, which changes while the others start.
    const struct filter *filter;
    struct stream_options options;
    struct notes *notes;
    size_t first_frames;
};

static struct shard_worker *worker_of(const struct shard *shard)
{
    return container_of(shard, struct shard_worker, shard);
}

// ---- Pieces

static void claim(struct shard_worker *worker)
{
    vec_push(&worker->claims, (struct piece_claim){atomic_fetch_add(&worker->team->claimed, 1)});
}

static void end_piece(struct shard_worker *worker)
{
    const struct splitting *splitting = worker->team->whole->splitting;
    if (!worker->begun)
        return;
    if (splitting->end_piece)
        splitting->end_piece(worker->part);
    worker->claims.items[worker->begun - 1].frames = worker->shard.stream->frames.list.count;
}

static void go_to_next_piece(struct shard_worker *worker)
{
    const struct shard_team *team = worker->team;
    end_piece(worker);
    if (worker->begun == worker->claims.count)
        claim(worker);
    u64 piece = worker->claims.items[worker->begun++].piece;
    worker->passed = worker->shard.end;
    worker->shard.start = pieces_start(&team->pieces, piece);
    worker->shard.end = pieces_start(&team->pieces, piece + 1);
    if (team->whole->splitting->begin_piece)
        team->whole->splitting->begin_piece(worker->part, piece);
}

// For a sample that was recorded too late to be put in order.
static bool has_had(const struct shard_worker *worker, u64 position)
{
    const struct pieces *pieces = &worker->team->pieces;
    size_t after = vec_upper_bound(&worker->claims, piece, pieces_find(pieces, position));
    return after && worker->claims.items[after - 1].piece == pieces_find(pieces, position);
}

bool shard_takes(struct shard *shard, u64 time)
{
    struct shard_worker *worker = worker_of(shard);
    struct reader *reader = &worker->recording->reader;
    if (reader->position - worker->trimmed > TRIM_EVERY) {
        worker->trimmed = reader->position;
        input_trim(&reader->input);
        note_progress(worker->recording->progress, "Reading", reader->position, reader->input.size);
    }
    u64 position = shard->by_time ? MIN(time, UINT64_MAX - 1) : shard->seen;
    shard->seen++;
    while (position >= shard->end)
        go_to_next_piece(worker);
    return position >= shard->start || (position < worker->passed && has_had(worker, position));
}

// The reader is ahead of the samples, so it may claim a piece before the one under way has ended.
bool shard_wants_frame(struct shard *shard, size_t number)
{
    struct shard_worker *worker = worker_of(shard);
    const struct pieces *pieces = &worker->team->pieces;
    if (!shard->by_time)
        return true;
    while (!worker->claims.count ||
           pieces_frames(pieces, vec_last(&worker->claims)->piece).end <= number)
        claim(worker);
    size_t earliest = worker->claims.count - 1;
    while (earliest && pieces_frames(pieces, worker->claims.items[earliest - 1].piece).end > number)
        earliest--;
    return pieces_frames(pieces, worker->claims.items[earliest].piece).first <= number;
}

// ---- Reading

// Details would only repeat those of the recording's own stream, as most warnings do.
static void pass_on_warning(struct notes *notes, enum note_kind kind, const char *text)
{
    if (kind == NOTE_WARNING)
        note_warning(container_of(notes, struct shard_worker, notes)->team->notes, "%s", text);
}

static bool open_stream(struct shard_worker *worker)
{
    const struct shard_team *team = worker->team;
    worker->notes = (struct notes){pass_on_warning, .lock = PTHREAD_MUTEX_INITIALIZER};
    worker->recording = xmalloc(sizeof *worker->recording);
    struct error *error =
        recording_open_again(worker->recording, team->recording, &team->options, &worker->notes);
    if (error) { // the others do its share
        error_free(error);
        recording_close(worker->recording);
        free(take(worker->recording));
        return false;
    }
    worker->recording->stream.filter = team->filter;
    worker->recording->stream.has_run = true;
    return true;
}

static struct error *read_pieces(struct shard_worker *worker)
{
    struct stream *stream = worker->shard.stream;
    TRY(sinks_begin(stream));
    struct error *error = NULL;
    for (struct delivery delivery = {0};
         !error && !delivery.ended_stream && worker->part->wish < SINK_STOPS;) {
        error = sinks_deliver(stream, &delivery);
        if (!error && delivery.changed_tasks)
            error = recording_check_footprint(worker->recording);
    }
    while (worker->begun < worker->claims.count)
        go_to_next_piece(worker);
    end_piece(worker);
    return error ?: sinks_end(stream);
}

static void run_worker(void *context, size_t index)
{
    struct shard_team *team = context;
    struct shard_worker *worker = &team->workers.items[index];
    if (index && !open_stream(worker))
        return;
    struct stream *stream = worker->shard.stream = &worker->recording->stream;
    worker->shard.by_time = team->pieces.starts.count;
    worker->recording->reader.is_shared_out = true;
    stream->shard = &worker->shard;
    stream->sinks = worker->part = team->whole->splitting->split(team->whole, stream);
    worker->error = read_pieces(worker);
    stream->shard = NULL;
    stream->sinks = index ? NULL : team->whole;

    worker->cuts_by_image = stream->walker.cuts_by_image;
    stream->walker.cuts_by_image = (u64_vec){0};
    walker_deinit(&stream->walker);
    frames_close(&stream->frames);
    if (index)
        recording_close_file(worker->recording);
}

// ---- Joining

struct image *shard_own_image(const struct shard *shard, const struct image *image)
{
    struct images *own = &worker_of(shard)->team->recording->stream.images;
    const struct symtab *functions = &image->stored.functions;
    if (image->all == own)
        return own->list.items[image->id];
    if (functions->symbols.count && functions->symbols.items->name == image->key.path)
        return images_get_labelled(own, image->key.path, image->level);
    return image->key.kind == IMAGE_UNKNOWN ? images_get_plain(own, image->key.path, image->level)
                                            : images_get(own, &image->key);
}

static void take_frames(struct shard_worker *worker)
{
    struct stream *stream = worker->shard.stream, *own = &worker->team->recording->stream;
    worker->frames = stream_take_frames(stream);
    const u32_vec *by_place = &worker->frames.by_place;
    vec_extend(&worker->place_by_frame, by_place->count ? worker->frames.list.count : 0, 0xff);
    for (size_t place = 0; place < by_place->count; place++)
        if (by_place->items[place] != NO_ID)
            worker->place_by_frame.items[by_place->items[place]] = place;
    if (stream != own)
        jits_join(&own->tasks.jits, &stream->tasks.jits, &worker->code_numbers, &worker->codes);
}

static void join_frames(struct shard_worker *worker, size_t count)
{
    struct stream *own = &worker->team->recording->stream;
    const struct image *last = NULL;
    struct image *own_image = NULL;
    for (size_t id = worker->shard.new_frames.count; id < count; id++) {
        u32 place = worker->place_by_frame.count ? worker->place_by_frame.items[id] : NO_ID;
        // The recording's own stream lacks a language's frame if it stopped before that came.
        frame_id known = language_table_frame(&own->languages, &own->frames, &own->images, place);
        if (known != NO_ID) {
            vec_push(&worker->shard.new_frames, known);
            continue;
        }
        struct frame frame = worker->frames.list.items[id];
        if (frame.image != last)
            own_image = shard_own_image(&worker->shard, last = frame.image);
        frame.image = own_image;
        if (frame.code && worker->shard.stream != own) {
            u32 number = map_get(&worker->code_numbers, (uintptr_t)frame.code);
            frame.code = number == NO_ID ? NULL : worker->codes.items[number];
        }
        vec_push(&worker->shard.new_frames, frames_copy(&own->frames, &frame));
    }
}

static void join_hits(struct shown *own, const struct shown *shown, const u32_vec *new_frames)
{
    vec_each (hits, &shown->hits)
        if (hits->samples)
            shown_add_hits(own, hits->event, new_frames->items[hits->frame], hits->samples);
    vec_each (hits, &shown->other_hits)
        shown_add_hits(own, hits->event, new_frames->items[hits->frame], hits->samples);
}

static void join_cuts(const struct shard_worker *worker)
{
    const struct images *images = &worker->shard.stream->images;
    vec_each (cuts, &worker->cuts_by_image)
        if (*cuts)
            stream_count_cuts(
                &worker->team->recording->stream,
                shard_own_image(&worker->shard,
                                images->list.items[cuts - worker->cuts_by_image.items]),
                *cuts);
}

// What was counted of other records than samples, the recording's own stream has already.
static void join_counts(struct stream *own, const struct stream *stream)
{
    struct quality *sum = &own->quality;
    const struct quality *more = &stream->quality;
    if (more->samples && (!sum->samples || more->first_time < sum->first_time))
        sum->first_time = more->first_time;
    sum->last_time = MAX(sum->last_time, more->last_time);
    sum->samples += more->samples;
    sum->inferred += more->inferred;
    sum->damaged_records += stream->damaged_samples;
    for (size_t end = 0; end < WALK_END_COUNT; end++)
        sum->walk_ends[end] += more->walk_ends[end];
    own->filtered_out += stream->filtered_out;
    vec_each (event, &stream->shown.events) {
        struct shown_event *shown = shown_event(&own->shown, event - stream->shown.events.items);
        shown->samples += event->samples;
        shown->period += event->period;
        shown->stackless += event->stackless;
        shown->stacks += event->stacks;
        shown->truncated += event->truncated;
    }
}

static struct shard_worker *owner_of_next_piece(struct shard_team *team, u64 piece)
{
    vec_each (worker, &team->workers)
        if (worker->joined < worker->claims.count &&
            worker->claims.items[worker->joined].piece == piece)
            return worker;
    return NULL;
}

// Shards read different copies of a record: the one in its frame, or the one in the digest.
static struct error *check_events(const struct shard_worker *worker)
{
    const struct reader *own = &worker->team->recording->reader;
    if (!worker->recording ||
        worker->recording->reader.header.events.count == own->header.events.count)
        return NULL;
    return error_remedy(
        error_new("%s is damaged: its parts name different events", own->input.name),
        "Read it with --jobs 1.");
}

static void join(struct shard_team *team)
{
    const struct splitting *splitting = team->whole->splitting;
    struct stream *own = &team->recording->stream;
    vec_each (worker, &team->workers)
        if (worker->recording)
            take_frames(worker);
    join_frames(team->workers.items, team->first_frames);
    struct shard_worker *owner;
    for (u64 piece = 0; (owner = owner_of_next_piece(team, piece)); piece++) {
        join_frames(owner, owner->claims.items[owner->joined++].frames);
        if (splitting->join_piece)
            splitting->join_piece(team->whole, owner->part, &owner->shard);
    }

    struct shown own_hits = own->shown;
    own->shown = (struct shown){own_hits.events};
    own->quality.most_cut = NULL;
    vec_each (worker, &team->workers) {
        const struct stream *stream = worker->shard.stream;
        if (!stream)
            continue;
        join_hits(&own->shown, stream == own ? &own_hits : &stream->shown,
                  &worker->shard.new_frames);
        join_cuts(worker);
        if (stream != own)
            join_counts(own, stream);
        team->recording->reader.cut_short |= worker->recording->reader.cut_short;
        team->recording->reader.damaged |= worker->recording->reader.damaged;
        team->whole->wish = MAX(team->whole->wish, worker->part->wish);
    }
    shown_drop_hits(&own_hits);
    if (splitting->end_join)
        splitting->end_join(team->whole);
}

static void release_worker(void *context, size_t index)
{
    struct shard_team *team = context;
    struct shard_worker *worker = &team->workers.items[index];
    if (worker->part)
        team->whole->splitting->destroy(worker->part);
    frames_deinit(&worker->frames);
    if (index && worker->recording) {
        recording_close(worker->recording);
        free(worker->recording);
    }
    interner_deinit(&worker->notes.said);
    vec_free(&worker->shard.new_frames);
    vec_free(&worker->claims);
    vec_free(&worker->place_by_frame);
    vec_free(&worker->cuts_by_image);
    map_deinit(&worker->code_numbers);
    vec_free(&worker->codes);
}

// ---- Deciding

// The one sink that takes records, if it can be split; or NULL.
static struct sink *splittable_sink(const struct stream *stream)
{
    for (const struct sink *other = stream->sinks->next; other; other = other->next)
        if (other->records)
            return NULL;
    return stream->sinks->splitting ? stream->sinks : NULL;
}

// Shaping names frames as they come, which every shard would do again.
static bool suits_shards(const struct recording *recording)
{
    const struct stream *stream = &recording->stream;
    return recording_samples_stand_alone(recording) && !recording->is_imported &&
           !stream->skips_frames && !stream->shaping && !stream->path &&
           !(stream->filter && (stream->filter->symbols.count || filter_has_gates(stream->filter)));
}

// How many bytes of records there are to share out; 0 if they are in one zstd frame.
static u64 size_to_share(const struct recording *recording)
{
    const struct reader *reader = &recording->reader;
    u64 size = 0;
    vec_each (frame, &reader->index)
        size += recording_passes_over(recording, frame) ? 0 : frame->plain_size;
    return size ?: reader->header.features[FEATURE_COMPRESSED].present ? 0 : reader->input.size;
}

struct error *shards_run(struct recording *recording)
{
    struct stream *stream = &recording->stream;
    struct sink *whole = splittable_sink(stream);
    if (!whole || !suits_shards(recording))
        return NULL;
    // The tests split small files, into pieces of so many samples.
    u64 forced = strtoull(getenv("STETHOS_PIECE_SAMPLES") ?: "0", NULL, 10);
    size_t count = parallel_width();
    count = forced ? count : MIN(count, size_to_share(recording) / SIZE_A_SHARD);
    if (count < 2)
        return NULL;

    size_t piece_samples = forced ?: whole->splitting->piece_samples;
    struct shard_team team = {
        .recording = recording,
        .whole = whole,
        .pieces.samples = piece_samples ?: PIECE_SAMPLES,
        .filter = stream->filter,
        .options = stream->options,
        .notes = stream->notes,
        .first_frames = stream->frames.list.count,
    };
    team.options.symbols = stream->images.options;
    team.options.detail = stream->frames.detail;
    if (!piece_samples)
        pieces_cut_by_time(&team.pieces, recording, count);
    while (team.workers.count < count)
        vec_push(&team.workers, (struct shard_worker){.team = &team});
    team.workers.items->recording = recording;

    parallel_for(count, run_worker, &team);
    struct error *error = NULL;
    vec_each (worker, &team.workers)
        error = error_first(error, worker->error ?: check_events(worker));
    if (!error)
        join(&team);
    parallel_for(count, release_worker, &team);
    vec_free(&team.workers);
    pieces_deinit(&team.pieces);
    return error;
}
