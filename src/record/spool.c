#include "record/spool.h"

#include "base/clock.h"
#include "perfdata/features.h"
#include "record/destination.h"
#include "record/prologue.h"
#include "record/rewrite.h"
#include "stream/compiled.h"
#include "symbols/keep.h"
#include "symbols/stored.h"

#include <errno.h>
#include <unistd.h>

// Reading debug data stops after this long. The lines that were not stored are read later, from
// the binary.
#define SOURCES_TIME_MOST (3 * SECOND)

static struct error *begin_file(struct spool *spool)
{
    const struct spool_options *options = &spool->options;
    struct writer_options writing;
    TRY(destination_open(options->path, &spool->file, &writing));
    writing.compression = options->compression;
    if (options->stamped && (!spool->file.path || spool->file.in_place))
        return error_new("only regular files can have timestamps or be switched");
    memset(&spool->facts, 0xff, sizeof spool->facts); // unlike any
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
        put_varint(&spool->unwound, is_unwound(&(*event)->attr));
        rewrite_attr(&(*event)->attr, keep_registers);
    }
    spool->stream->tasks.jits.storing = true;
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
    header_deinit(&spool->header);
    string_vec_free(&spool->finished);
    buffer_free(&spool->unwound);
    buffer_free(&spool->recent);
}

// ---- Records

struct buffer *spool_place(struct spool *spool, u64 sample_time)
{
    if (spool->options.recent_bytes)
        return &spool->recent;
    spool->first_time = spool->first_time ?: sample_time;
    spool->last_time = MAX(spool->last_time, sample_time);
    return &spool->writer.records;
}

size_t spool_pending(const struct spool *spool)
{
    size_t recent = spool->recent.size - spool->recent_start;
    return spool->writer.records.size +
           (recent > spool->options.recent_bytes ? recent - spool->options.recent_bytes : 0);
}

// Passes on the oldest of the recent records until `kept` bytes are left. What describes tasks is
// always written, since the samples that stay depend on it.
static void age_recent(struct spool *spool, size_t kept, bool with_samples)
{
    struct buffer *recent = &spool->recent;
    while (recent->size - spool->recent_start > kept) {
        struct record record = record_at((u8 *)recent->data + spool->recent_start, NULL, false);
        spool->recent_start += record.size;
        bool is_sample = record.type == PERF_RECORD_SAMPLE;
        bool is_switch =
            record.type == PERF_RECORD_SWITCH || record.type == PERF_RECORD_SWITCH_CPU_WIDE;
        if ((is_sample || is_switch) && !with_samples)
            continue;
        if (is_sample && record_time(&spool->header, &record, &spool->last_time))
            spool->first_time = spool->first_time ?: spool->last_time;
        writer_add(&spool->writer, record.data, record.size);
    }
    if (spool->recent_start > kept) {
        memmove(recent->data, recent->data + spool->recent_start,
                recent->size -= spool->recent_start);
        spool->recent_start = 0;
    }
}

void spool_release_recent(struct spool *spool)
{
    age_recent(spool, spool->options.recent_bytes, false);
    age_recent(spool, 0, true);
}

// ---- Names

static void add_names(struct spool *spool)
{
    struct frames *frames = &spool->stream->frames;
    frames_resolve(frames);
    for (size_t id = spool->named; id < frames->functions.count; id++)
        image_identify_running(frames->functions.items[id].image);
    autobuffer struct buffer names = {0};
    stored_put_functions(&names, frames, spool->named);
    spool->named = frames->functions.count;
    if (names.size)
        writer_add_chunk(&spool->writer, CHUNK_NAMES, &names);
}

struct error *spool_flush(struct spool *spool, const struct recorder_facts *facts)
{
    age_recent(spool, spool->options.recent_bytes, false);
    compiled_store(&spool->stream->tasks.jits, &spool->writer, &spool->jit_named);
    add_names(spool);
    if (spool->writer.records.size && memcmp(facts, &spool->facts, sizeof *facts) != 0) {
        autobuffer struct buffer chunk = {0};
        put_recorder_facts(&chunk, facts);
        writer_add_chunk(&spool->writer, CHUNK_QUALITY, &chunk);
        spool->facts = *facts;
    }
    return writer_flush(&spool->writer);
}

static void add_sources(struct spool *spool)
{
    autobuffer struct buffer sources = {0};
    const struct frames *frames = &spool->stream->frames;
    if (!stored_put_sources(&sources, frames, image_needs_its_sources,
                            clock_now() + SOURCES_TIME_MOST))
        note_warning(frames->notes,
                     "there was too much debug data to store every inlined call and line.\n"
                     "The rest is read from the binaries; 'stethos archive' packs them.");
    if (sources.size)
        writer_add_final_chunk(&spool->writer, CHUNK_SOURCES, &sources);
}

static void add_fingerprints(struct spool *spool)
{
    autobuffer struct buffer fingerprints = {0};
    stored_put_fingerprints(&fingerprints, &spool->stream->frames);
    if (fingerprints.size)
        writer_add_final_chunk(&spool->writer, CHUNK_FINGERPRINTS, &fingerprints);
}

static void list_build_ids(struct spool *spool)
{
    struct buffer *section = header_set_feature(&spool->header, FEATURE_BUILD_ID);
    const struct stream *stream = spool->stream;
    for (size_t id = 0; id < stream->frames.by_image.count; id++) {
        struct image *image = frames_image(&stream->frames, id);
        if (!image)
            continue;
        image_identify_running(image);
        u16 mode = image_is_in_kernel(image) ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
        if (image->build_id.size)
            put_build_id_entry(section,
                               &(struct build_id_entry){image->key.path, image->build_id, mode});
    }
    spool->header.features[FEATURE_BUILD_ID].present = section->size;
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
    if (options->files_most && finished->count > options->files_most) {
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
    add_sources(spool);
    add_fingerprints(spool);
    autobuffer struct buffer chunk = {0};
    put_recorder_facts(&chunk, facts);
    writer_add_final_chunk(&spool->writer, CHUNK_QUALITY, &chunk);
    list_build_ids(spool);
    u64 times[] = {spool->first_time, spool->last_time};
    put_bytes(header_set_feature(&spool->header, FEATURE_SAMPLE_TIME), times, sizeof times);
    TRY(writer_finish(&spool->writer));
    if (!spool->options.no_cache)
        frames_keep_files(&spool->stream->frames);
    return close_file(spool);
}

struct error *spool_carry_on(struct spool *spool)
{
    TRY(begin_file(spool));
    prologue_from_tasks(
        &(struct prologue){&spool->writer.records, header_tracking_event(&spool->header)},
        &spool->stream->tasks);
    return spool_publish(spool);
}
