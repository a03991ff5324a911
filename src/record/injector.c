#include "record/injector.h"

#include "perfdata/features.h"
#include "record/compiled.h"
#include "record/destination.h"

#include <limits.h>

#define FLUSH_AT_SIZE MIB

static struct error *check_copyable(const struct reader *reader)
{
    const struct header *header = &reader->header;
    const char *what = NULL;
    if (header->swap)
        what = "is in the other byte order";
    else if (header->features[FEATURE_AUXTRACE].present || reader->type_counts[RECORD_AUXTRACE])
        what = "holds an instruction trace";
    else if (header->features[FEATURE_STAT].present)
        what = "holds counts, not samples";
    else if (header->events.count == 0)
        what = "names no event";
    return what ? error_remedy(error_new("%s %s, so it cannot be copied", reader->input.name, what),
                               "The other commands read it as it is.")
                : NULL;
}

// ---- Build ids

static struct build_id identify(struct image *image)
{
    const struct images *images = image->all;
    if (image_is_in_kernel(image) && !images->foreign)
        image_identify_running(image);
    else if (!image->build_id.size && !image_binary(image) && image->key.kind == IMAGE_FILE &&
             !jit_is_dump(image->key.path))
        note_warning(images->notes, "%s gets no build id: the file that ran is not there",
                     image->key.path);
    return image->build_id;
}

static void list_image(struct injector *injector, struct image *image)
{
    vec_extend(&injector->seen_images, image->id + 1, false);
    if (injector->seen_images.items[image->id])
        return;
    injector->seen_images.items[image->id] = true;
    u16 mode = image_is_in_kernel(image) ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
    struct build_id_entry entry = {image->key.path, identify(image), mode};
    if (entry.id.size && strlen(entry.path) < PATH_MAX)
        put_build_id_entry(&injector->build_ids, &entry);
}

static void list_new_images(struct injector *injector)
{
    const struct stream *stream = &injector->recording->stream;
    if (injector->request->all_build_ids)
        for (size_t id = injector->seen_images.count; id < stream->images.list.count; id++)
            list_image(injector, stream->images.list.items[id]);
    else if (injector->request->build_ids)
        for (; injector->seen_frames < stream->frames.list.count; injector->seen_frames++)
            list_image(injector, stream->frames.list.items[injector->seen_frames].image);
}

// In a pipe, an entry is a record of its own. Those of a file wait for its end.
static void pipe_build_ids(struct injector *injector)
{
    if (!injector->writer.options.piped)
        return;
    // Those that perf put in a file's section lack a type, so they are made anew.
    struct bytes rest = bytes_of(injector->build_ids.data, injector->build_ids.size);
    for (struct build_id_entry entry; rest.left && get_build_id_entry(&rest, &entry);)
        if (strlen(entry.path) < PATH_MAX)
            put_build_id_entry(&injector->records, &entry);
    injector->build_ids.size = 0;
}

static void keep_build_ids(struct injector *injector)
{
    struct bytes section = header_feature(injector->recording->stream.header, FEATURE_BUILD_ID);
    put_bytes(&injector->build_ids, section.at, section.left);
    pipe_build_ids(injector);
}

// Of the entries for one file, the first is kept.
static void set_build_id_feature(struct injector *injector)
{
    scoped(interner_deinit) struct interner paths = {0};
    struct buffer *section = header_set_feature(&injector->header, FEATURE_BUILD_ID);
    struct bytes rest = bytes_of(injector->build_ids.data, injector->build_ids.size);
    struct build_id_entry entry;
    for (struct bytes at = rest; get_build_id_entry(&rest, &entry); at = rest) {
        size_t known = paths.entries.count;
        if (intern(&paths, entry.path) == known)
            put_bytes(section, at.at, at.left - rest.left);
    }
    injector->header.features[FEATURE_BUILD_ID].present = section->size;
}

// ---- The file

static void copy_header(struct header *to, const struct header *from)
{
    header_copy_events(to, from);
    for (unsigned feature = 0; feature < FEATURE_COUNT; feature++) {
        struct bytes section = header_feature(from, feature);
        // In a pipe, an empty one after the last that its writer knew marks their end.
        bool is_marker = feature >= FEATURE_FIRST_UNKNOWN && !section.left;
        if (!section.overrun && !is_marker && feature != FEATURE_BUILD_ID &&
            feature != FEATURE_COMPRESSED && feature != FEATURE_STETHOS)
            put_bytes(header_set_feature(to, feature), section.at, section.left);
    }
}

// This waits for the first flush, by when a pipe has described itself in full.
static struct error *begin_output(struct injector *injector)
{
    const struct header *input = injector->recording->stream.header;
    if (injector->request->needs_chains && header_sample_types(input) & PERF_SAMPLE_STACK_USER)
        return error_remedy(error_new("--convert-callchain does not convert perf's raw stacks"),
                            "Record with stethos, which stores call chains.");
    struct writer_options options = injector->writer.options;
    options.compression = input->features[FEATURE_COMPRESSED].present && !injector->request->plain;
    copy_header(&injector->header, input);
    return writer_begin(&injector->writer, &options, &injector->header);
}

static struct error *flush(struct injector *injector)
{
    struct writer *writer = &injector->writer;
    struct stream *stream = &injector->recording->stream;
    TRY(check_copyable(&injector->recording->reader));
    TRY(writer->header ? NULL : begin_output(injector));
    if (injector->header.events.count != stream->header->events.count)
        return error_new("%s adds an event after its first samples, so it cannot be copied",
                         injector->recording->reader.input.name);
    struct bytes chunks = bytes_of(injector->chunks.data, injector->chunks.size), chunk;
    u64 tag;
    for (const u8 *start = chunks.at; get_chunk(&chunks, &tag, &chunk); start = chunks.at)
        if (tag != CHUNK_IDENTITIES || !injector->request->drops_identities)
            put_bytes(&writer->chunks, start, chunks.at - start);
    compiled_store(&stream->tasks.jits, writer, &injector->jit_stored);
    writer_add(writer, injector->records.data, injector->records.size);
    injector->chunks.size = injector->records.size = 0;
    return writer_flush(writer);
}

// ---- Records

static struct error *prepare_for_sample(struct injector *injector, const struct moment *moment)
{
    struct stream *stream = &injector->recording->stream;
    stream_callchain(stream, moment, &injector->callchain);
    step_vec *steps = &injector->callchain.steps;
    vec_push(steps, (struct step){moment->sample.ip, moment->frame});
    struct bytes branches = moment->sample.branches;
    for (struct branch branch; get_branch(&branches, &branch);) {
        vec_push(steps,
                 (struct step){.frame = stream_locate_any(stream, moment->thread, branch.from)});
        vec_push(steps,
                 (struct step){.frame = stream_locate_any(stream, moment->thread, branch.to)});
    }
    for (size_t i = 0; injector->request->jit && i < steps->count; i++)
        TRY(jitted_map(&injector->jitted, &stream->frames.list.items[steps->items[i].frame],
                       &moment->sample));
    return NULL;
}

static struct error *copy_record(struct injector *injector, const struct moment *moment)
{
    const struct inject_request *request = injector->request;
    const struct record *record = &moment->record;
    const struct header *header = injector->recording->stream.header;
    struct mapping_record mapping;
    struct task_record fork;
    if (record->type == PERF_RECORD_SAMPLE && (request->jit || request->build_ids))
        TRY(prepare_for_sample(injector, moment));
    else if ((record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2) &&
             decode_mapping(header, record, &mapping))
        jitted_unmap(&injector->jitted, mapping.pid, mapping.start, mapping.size);
    else if (record->type == PERF_RECORD_FORK && decode_task(header, record, &fork))
        jitted_fork(&injector->jitted, &fork);

    if (record->type == RECORD_BUILD_ID)
        put_bytes(&injector->build_ids, record->data, record->size);
    list_new_images(injector);
    pipe_build_ids(injector);
    if (record->type != RECORD_BUILD_ID)
        put_bytes(&injector->records, record->data, record->size);
    return NULL;
}

static struct error *copy_moments(struct sink *sink, const struct moment *moments, size_t count)
{
    struct injector *injector = container_of(sink, struct injector, sink);
    for (const struct moment *moment = moments; moment < moments + count; moment++) {
        bool ends_round = moment->record.type == RECORD_FINISHED_ROUND;
        TRY(ends_round ? NULL : copy_record(injector, moment));
        if (injector->recording->stream.quality.samples &&
            (ends_round || injector->records.size >= FLUSH_AT_SIZE))
            TRY(flush(injector));
    }
    return NULL;
}

static struct error *copy_records(struct injector *injector)
{
    injector->sink =
        (struct sink){.records = copy_moments, .takes = TAKES_OTHER_RECORDS | TAKES_ROUNDS};
    TRY(stream_run(&injector->recording->stream, NULL, &injector->sink));
    return flush(injector);
}

struct error *injector_run(struct injector *injector, struct recording *recording,
                           const struct inject_request *request)
{
    injector->request = request;
    injector->recording = recording;
    injector->jitted = (struct jitted){.header = recording->stream.header,
                                       .output = request->path,
                                       .records = &injector->records,
                                       .build_ids = &injector->build_ids};
    struct jits *jits = &recording->stream.tasks.jits;
    jits->storing = request->jit;
    TRY(check_copyable(&recording->reader));
    TRY(destination_open(request->path, &injector->file, &injector->writer.options));
    keep_build_ids(injector);
    TRY(copy_records(injector));
    if (request->jit && !injector->jitted.written.count)
        note_warning(jits->images->notes,
                     "no sample hit code that a jitdump describes, so nothing was added.\n"
                     "node writes one with --perf-prof, and Python 3.13 with -X perf_jit.");
    compiled_finish(jits, &injector->writer, &injector->jit_stored);
    set_build_id_feature(injector);
    if (recording->reader.cut_short)
        writer_add_final_chunk(&injector->writer, CHUNK_CUT, &(struct buffer){0});
    TRY(writer_finish(&injector->writer));
    return new_file_publish(&injector->file, recording->reader.notes);
}

void injector_deinit(struct injector *injector)
{
    writer_deinit(&injector->writer);
    new_file_deinit(&injector->file);
    header_deinit(&injector->header);
    jitted_deinit(&injector->jitted);
    buffer_free(&injector->chunks);
    buffer_free(&injector->records);
    buffer_free(&injector->build_ids);
    vec_free(&injector->callchain.steps);
    vec_free(&injector->seen_images);
}
