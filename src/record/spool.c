#include "record/spool.h"

#include "base/clock.h"
#include "perfdata/features.h"
#include "record/compiled.h"
#include "record/destination.h"
#include "record/prologue.h"
#include "stream/forget.h"
#include "stream/rewrite.h"
#include "symbols/files/keep.h"
#include "symbols/jit/stored.h"
#include "symbols/stored.h"

#include <errno.h>
#include <unistd.h>

// Reading debug data stops after this long. The lines that were not stored are read later, from
// the binary.
#define SOURCES_TIME_MAX (3 * SECOND)
#define IDLE_SOURCES_TIME_MAX (SECOND / 2) // while samples wait

static struct error *begin_file(struct spool *spool)
{
    const struct spool_options *options = &spool->options;
    struct writer_options writing;
    TRY(destination_open(options->path, &spool->file, &writing));
    writing.compression = options->compression;
    if (options->stamped && (!spool->file.path || spool->file.in_place))
        return error_new("only regular files can have timestamps or be switched");
    spool->facts_due = spool->sourced = 0;
    language_table_start_file(&spool->stream->languages);
    spool->named = spool->jit_named = spool->first_time = spool->last_time = 0;
    spool->header.features[FEATURE_BUILD_ID].present = false;
    spool->header.features[FEATURE_SAMPLE_TIME].present = false;
    TRY(writer_begin(&spool->writer, &writing, &spool->header));
    writer_add_chunk(&spool->writer, CHUNK_UNWOUND, &spool->unwound);
    return NULL;
}

struct error *spool_open(struct spool *spool, bool keep_registers)
{
    vec_each (event, &spool->header.events) {
        const u32_vec *unwound = &spool->stream->unwound;
        put_varint(&spool->unwound,
                   is_unwound(&(*event)->attr) ||
                       ((*event)->index < unwound->count && unwound->items[(*event)->index]));
        rewrite_attr(&(*event)->attr, keep_registers);
    }
    spool->stream->tasks.jits.storing = true;
    spool->stream->identities.reads_proc = spool->stream->images.live;
    spool->stream->identities.stores = !spool->options.recent_bytes;
    if (spool->options.recent_bytes)
        recent_init(&spool->recent, spool->options.recent_bytes, &spool->header,
                    &spool->stream->images, bytes_of(spool->unwound.data, spool->unwound.size));
    return begin_file(spool);
}

struct error *spool_publish(struct spool *spool)
{
    TRY(new_file_publish(&spool->file, spool->stream->frames.notes));
    spool->writer.options.name = spool->file.path ?: spool->writer.options.name;
    return NULL;
}

static void held_back_deinit(struct held_back *held)
{
    buffer_free(&held->chunks);
    buffer_free(&held->identities);
    interner_deinit(&held->build_ids);
}

void spool_deinit(struct spool *spool)
{
    vec_each (held, &spool->held)
        held_back_deinit(held);
    vec_free(&spool->held);
    writer_deinit(&spool->writer);
    new_file_deinit(&spool->file);
    recent_deinit(&spool->recent);
    header_deinit(&spool->header);
    string_vec_free(&spool->finished);
    buffer_free(&spool->unwound);
    interner_deinit(&spool->build_ids);
}

// ---- Records

struct buffer *spool_place(struct spool *spool, u64 sample_time)
{
    if (spool->options.recent_bytes)
        return &spool->recent.records;
    spool->first_time = spool->first_time ?: sample_time;
    spool->last_time = MAX(spool->last_time, sample_time);
    return &spool->writer.records;
}

void spool_add_chunk(struct spool *spool, enum chunk_tag tag, const struct buffer *contents,
                     u64 until)
{
    if (spool->options.recent_bytes)
        put_chunk(&vec_push(&spool->held, (struct held_back){until})->chunks, tag, contents);
    else
        writer_add_chunk(&spool->writer, tag, contents);
}

static void drop_old(struct spool *spool)
{
    recent_trim(&spool->recent);
    size_t kept = 0;
    vec_each (held, &spool->held) {
        if (recent_has_passed(&spool->recent, held->until))
            held_back_deinit(held);
        else
            spool->held.items[kept++] = *held;
    }
    spool->held.count = kept;
}

void spool_release_recent(struct spool *spool)
{
    if (!spool->options.recent_bytes)
        return;
    drop_old(spool);
    vec_each (held, &spool->held) {
        put_bytes(&spool->writer.chunks, held->chunks.data, held->chunks.size);
        put_bytes(&spool->stream->identities.chunk, held->identities.data, held->identities.size);
        vec_each (entry, &held->build_ids.entries)
            intern_bytes(&spool->build_ids, entry->data, entry->size);
        held_back_deinit(held);
    }
    spool->held.count = 0;
    recent_release(&spool->recent, &spool->writer.records);
    identities_store_all(&spool->stream->identities, &spool->stream->tasks);
    spool->first_time = spool->recent.first_time;
    spool->last_time = spool->recent.last_time;
}

// ---- Names

// Those of the samples in the file.
static struct frames *kept_frames(struct spool *spool)
{
    return spool->options.recent_bytes ? &spool->recent.frames : &spool->stream->frames;
}

// Moves the contents into a chunk, if there are any.
static void put_filled_chunk(struct buffer *chunks, enum chunk_tag tag, struct buffer *contents)
{
    if (contents->size)
        put_chunk(chunks, tag, contents);
    buffer_free(contents);
}

static void put_names(struct buffer *chunks, const struct frames *frames, size_t first)
{
    for (size_t id = first; id < frames->functions.count; id++)
        image_identify_running(frames->functions.items[id].image);
    struct buffer names = {0};
    stored_put_functions(&names, frames, first);
    put_filled_chunk(chunks, CHUNK_NAMES, &names);
}

// False if there was no time for all of them.
static bool put_sources(struct buffer *chunks, const struct frames *frames, size_t first,
                        u64 time_max)
{
    struct buffer sources = {0};
    bool is_whole = stored_put_sources(&sources, frames, first, image_needs_its_sources,
                                       clock_now() + time_max);
    put_filled_chunk(chunks, CHUNK_SOURCES, &sources);
    return is_whole;
}

static void add_names(struct spool *spool)
{
    struct frames *frames = kept_frames(spool);
    struct buffer *chunks = &spool->writer.chunks, languages = {0};
    frames_resolve(&spool->stream->frames); // which opens the binaries while they are still there
    frames_resolve(frames);
    put_names(chunks, frames, spool->named);
    spool->named = frames->functions.count;
    language_table_store(&spool->stream->languages, &languages);
    put_filled_chunk(chunks, CHUNK_LANGUAGES, &languages);

    // The reader of a pipe may print each sample as it comes.
    if (spool->writer.options.piped && !spool->defers_sources &&
        spool->sourced < frames->list.count) {
        spool->defers_sources = !put_sources(chunks, frames, spool->sourced, IDLE_SOURCES_TIME_MAX);
        spool->sourced = spool->defers_sources ? spool->sourced : frames->list.count;
    }
}

static void queue_chunks(struct spool *spool, const struct recorder_facts *facts)
{
    drop_old(spool);
    compiled_store(&spool->stream->tasks.jits, &spool->writer, &spool->jit_named);
    add_names(spool);
    put_filled_chunk(&spool->writer.chunks, CHUNK_IDENTITIES, &spool->stream->identities.chunk);
    // These serve only if we are killed, and would be much of a slow recording if each round had
    // them.
    if (spool->writer.records.size && facts->samples >= spool->facts_due) {
        autobuffer struct buffer chunk = {0};
        put_recorder_facts(&chunk, facts);
        writer_add_chunk(&spool->writer, CHUNK_QUALITY, &chunk);
        spool->facts_due = facts->samples + (facts->samples + 7) / 8;
    }
}

struct error *spool_flush(struct spool *spool, const struct recorder_facts *facts)
{
    queue_chunks(spool, facts);
    return writer_flush(&spool->writer);
}

struct error *spool_send(struct spool *spool, const struct recorder_facts *facts)
{
    queue_chunks(spool, facts);
    return writer_send(&spool->writer);
}

static void add_build_ids(struct interner *entries, const struct frames *frames)
{
    autobuffer struct buffer entry = {0};
    for (size_t id = 0; id < frames->by_image.count; id++) {
        struct image *image = frames_image(frames, id);
        if (!image)
            continue;
        image_identify_running(image);
        u16 mode = image_is_in_kernel(image) ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
        if (!image->build_id.size)
            continue;
        entry.size = 0;
        put_build_id_entry(&entry,
                           &(struct build_id_entry){image->key.path, image->build_id, mode});
        intern_bytes(entries, entry.data, entry.size);
    }
}

// What a file says about the binaries that these frames are in, besides their functions. It has the
// sources of the first `sourced` frames already.
static void describe_binaries(struct buffer *chunks, struct interner *build_ids,
                              const struct frames *frames, size_t sourced, u64 time_max)
{
    if (!put_sources(chunks, frames, sourced, time_max))
        note_warning(frames->notes,
                     "there was too much debug data to store every inlined call and line.\n"
                     "The rest is read from the binaries; 'stethos archive' packs them.");
    struct buffer fingerprints = {0};
    stored_put_fingerprints(&fingerprints, frames);
    put_filled_chunk(chunks, CHUNK_FINGERPRINTS, &fingerprints);
    add_build_ids(build_ids, frames);
}

static void list_build_ids(struct spool *spool)
{
    struct buffer *section = header_set_feature(&spool->header, FEATURE_BUILD_ID);
    vec_each (entry, &spool->build_ids.entries)
        put_bytes(section, entry->data, entry->size);
    spool->header.features[FEATURE_BUILD_ID].present = section->size;
    interner_deinit(&spool->build_ids);
}

// For --overwrite, before the stream forgets the processes that have ended.
static void hold_identities(struct spool *spool)
{
    struct stream *stream = spool->stream;
    identities_store_all(&stream->identities, &stream->tasks);
    vec_push(&spool->held,
             (struct held_back){stream->tasks.jits.now, .identities = stream->identities.chunk});
    stream->identities.chunk = (struct buffer){0};
}

void spool_forget_idle(struct spool *spool)
{
    struct stream *stream = spool->stream;
    if (!stream_has_grown(stream, 1))
        return;
    if (spool->options.recent_bytes)
        hold_identities(spool);
    scoped(handover_deinit) struct handover idle;
    stream_forget_idle(stream, &idle);
    u64 idle_since = spool->forgot_at;
    spool->forgot_at = stream->tasks.jits.now;
    if (spool->options.recent_bytes) {
        recent_forget(&spool->recent);
        if (recent_has_passed(&spool->recent, idle_since))
            return;
        struct held_back *held = vec_push(&spool->held, (struct held_back){idle_since});
        put_names(&held->chunks, &idle.frames, 0);
        describe_binaries(&held->chunks, &held->build_ids, &idle.frames, 0, IDLE_SOURCES_TIME_MAX);
    } else {
        bool has_sources = spool->writer.options.piped && !spool->defers_sources;
        describe_binaries(writer_final_chunks(&spool->writer), &spool->build_ids, &idle.frames,
                          has_sources ? idle.frames.list.count : 0, IDLE_SOURCES_TIME_MAX);
        // The file has what stays under its old ids.
        frames_resolve(&stream->frames);
        spool->named = stream->frames.functions.count;
        spool->sourced = has_sources ? stream->frames.list.count : 0;
    }
    if (!spool->options.no_cache)
        frames_keep_files(&idle.frames);
}

// ---- Files

// perf's form, to the hundredth of a second; later if that name is taken.
static struct error *stamp_file(struct new_file *file, const char *path)
{
    for (u64 now = clock_read(CLOCK_REALTIME);; now += SECOND / 100) {
        time_t seconds = (time_t)(now / SECOND);
        struct tm local;
        char stamp[32] = "";
        strftime(stamp, sizeof stamp, "%Y%m%d%H%M%S", localtime_r(&seconds, &local));
        autofree char *name =
            xasprintf("%s.%s%02" PRIu64, path, stamp, now % SECOND / (SECOND / 100));
        int failure = new_file_rename(file, name);
        if (failure != EEXIST)
            return failure ? error_writing(failure, name) : NULL;
    }
}

static struct error *close_file(struct spool *spool)
{
    const struct spool_options *options = &spool->options;
    string_vec *finished = &spool->finished;
    spool->finished_size = spool->writer.size;
    writer_deinit(&spool->writer);
    TRY(options->stamped ? stamp_file(&spool->file, options->path) : NULL);
    vec_push(finished, xstrdup(spool->file.path ?: options->path));
    new_file_deinit(&spool->file);
    if (options->files_max && finished->count > options->files_max) {
        unlink(finished->items[0]);
        free(finished->items[0]);
        memmove(finished->items, finished->items + 1, --finished->count * sizeof(char *));
    }
    return NULL;
}

struct error *spool_finish(struct spool *spool, const struct recorder_facts *facts)
{
    spool_release_recent(spool);
    TRY(spool_flush(spool, facts));
    compiled_finish(&spool->stream->tasks.jits, &spool->writer, &spool->jit_named);
    describe_binaries(writer_final_chunks(&spool->writer), &spool->build_ids, kept_frames(spool),
                      spool->sourced, SOURCES_TIME_MAX);
    autobuffer struct buffer chunk = {0};
    put_recorder_facts(&chunk, facts);
    writer_add_final_chunk(&spool->writer, CHUNK_QUALITY, &chunk);
    list_build_ids(spool);
    u64 times[] = {spool->first_time, spool->last_time};
    put_bytes(header_set_feature(&spool->header, FEATURE_SAMPLE_TIME), times, sizeof times);
    TRY(writer_finish(&spool->writer));
    if (!spool->options.no_cache)
        frames_keep_files(kept_frames(spool));
    return close_file(spool);
}

struct error *spool_carry_on(struct spool *spool)
{
    TRY(begin_file(spool));
    jits_reset_stored(&spool->stream->tasks.jits);
    stream_forget(spool->stream, NULL);
    spool->forgot_at = spool->stream->tasks.jits.now;
    if (spool->options.recent_bytes) {
        recent_start_file(&spool->recent);
    } else {
        prologue_from_tasks(
            &(struct prologue){&spool->writer.records, header_tracking_event(&spool->header)},
            &spool->stream->tasks);
        identities_store_all(&spool->stream->identities, &spool->stream->tasks);
    }
    return spool_publish(spool);
}
