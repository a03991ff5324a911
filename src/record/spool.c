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
    spool->facts_due = 0;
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

void spool_deinit(struct spool *spool)
{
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

size_t spool_pending(const struct spool *spool)
{
    return spool->writer.records.size + recent_excess(&spool->recent);
}

void spool_release_recent(struct spool *spool)
{
    if (!spool->options.recent_bytes)
        return;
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

static void add_names(struct spool *spool)
{
    struct frames *frames = kept_frames(spool);
    frames_resolve(&spool->stream->frames); // which opens the binaries while they are still there
    frames_resolve(frames);
    for (size_t id = spool->named; id < frames->functions.count; id++)
        image_identify_running(frames->functions.items[id].image);
    autobuffer struct buffer names = {0};
    stored_put_functions(&names, frames, spool->named);
    spool->named = frames->functions.count;
    if (names.size)
        writer_add_chunk(&spool->writer, CHUNK_NAMES, &names);
    names.size = 0;
    language_table_store(&spool->stream->languages, &names);
    if (names.size)
        writer_add_chunk(&spool->writer, CHUNK_LANGUAGES, &names);
}

static void queue_chunks(struct spool *spool, const struct recorder_facts *facts)
{
    recent_trim(&spool->recent);
    compiled_store(&spool->stream->tasks.jits, &spool->writer, &spool->jit_named);
    add_names(spool);
    struct buffer *identities = &spool->stream->identities.chunk;
    if (identities->size)
        writer_add_chunk(&spool->writer, CHUNK_IDENTITIES, identities);
    identities->size = 0;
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

static void add_sources(struct spool *spool, const struct frames *frames, u64 time_max)
{
    autobuffer struct buffer sources = {0};
    if (!stored_put_sources(&sources, frames, image_needs_its_sources, clock_now() + time_max))
        note_warning(spool->stream->frames.notes,
                     "there was too much debug data to store every inlined call and line.\n"
                     "The rest is read from the binaries; 'stethos archive' packs them.");
    if (sources.size)
        writer_add_final_chunk(&spool->writer, CHUNK_SOURCES, &sources);
}

static void add_fingerprints(struct spool *spool, const struct frames *frames)
{
    autobuffer struct buffer fingerprints = {0};
    stored_put_fingerprints(&fingerprints, frames);
    if (fingerprints.size)
        writer_add_final_chunk(&spool->writer, CHUNK_FINGERPRINTS, &fingerprints);
}

static void add_build_ids(struct spool *spool, const struct frames *frames)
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
        intern_bytes(&spool->build_ids, entry.data, entry.size);
    }
}

// What the end of the file says about the binaries that these frames are in.
static void describe_binaries(struct spool *spool, const struct frames *frames, u64 time_max)
{
    add_sources(spool, frames, time_max);
    add_fingerprints(spool, frames);
    add_build_ids(spool, frames);
}

static void list_build_ids(struct spool *spool)
{
    struct buffer *section = header_set_feature(&spool->header, FEATURE_BUILD_ID);
    vec_each (entry, &spool->build_ids.entries)
        put_bytes(section, entry->data, entry->size);
    spool->header.features[FEATURE_BUILD_ID].present = section->size;
    interner_deinit(&spool->build_ids);
}

// With --overwrite, the binaries that go were last in use before the previous call. So that must be
// older than any record that is held.
void spool_forget_idle(struct spool *spool)
{
    struct stream *stream = spool->stream;
    bool overwrites = spool->options.recent_bytes;
    if (!stream_has_grown(stream, 1) ||
        (overwrites && !recent_has_passed(&spool->recent, spool->forgot_at)))
        return;
    scoped(handover_deinit) struct handover idle;
    stream_forget_idle(stream, &idle);
    spool->forgot_at = stream->tasks.jits.now;
    if (overwrites) {
        recent_forget(&spool->recent);
        return;
    }
    describe_binaries(spool, &idle.frames, IDLE_SOURCES_TIME_MAX);
    if (!spool->options.no_cache)
        frames_keep_files(&idle.frames);
    frames_resolve(&stream->frames);
    spool->named = stream->frames.functions.count; // the file has them under their old ids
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
    describe_binaries(spool, kept_frames(spool), SOURCES_TIME_MAX);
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
