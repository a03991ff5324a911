#include "symbols/stored.h"

#include "base/clock.h"
#include "base/parallel.h"
#include "base/statistics.h"

#include <stdatomic.h>

static void put_build_id(struct buffer *out, const struct build_id *id)
{
    put_varint(out, id->size);
    put_bytes(out, id->bytes, id->size);
}

static struct build_id get_build_id(struct bytes *bytes)
{
    struct bytes id = get_slice(bytes, get_varint(bytes));
    return build_id_of(id.at, id.left);
}

// Those of its code. A size of 0 ends them.
static void put_segments(struct buffer *out, const struct image *image)
{
    const struct binary *binary = image_is_in_kernel(image) ? NULL : image->local.binary;
    vec_each (segment, binary ? &binary->segments : &image->stored.segments) {
        if (!segment->executable || !segment->size)
            continue;
        put_varint(out, segment->size);
        put_varint(out, segment->offset + (binary ? binary->base : 0));
        put_varint(out, segment->link_address);
    }
    put_varint(out, 0);
}

static void get_segments(struct bytes *bytes, segment_vec *segments)
{
    segments->count = 0;
    for (struct segment segment = {.executable = true}; (segment.size = get_varint(bytes));) {
        segment.offset = get_varint(bytes);
        segment.link_address = get_varint(bytes);
        vec_push(segments, segment);
    }
}

static void put_image(struct buffer *out, const struct image *image)
{
    put_varint(out, image->key.kind);
    put_cstring(out, image->key.path);
    put_build_id(out, &image->key.build_id);
    put_varint(out, image->key.inode);
    put_build_id(out, &image->build_id);
    put_segments(out, image);
}

// NULL if it is damaged.
static struct image *get_image(struct bytes *bytes, struct images *images)
{
    u64 kind = get_varint(bytes);
    struct image_key key = {.kind = (enum image_kind)kind, .path = get_cstring(bytes)};
    key.build_id = get_build_id(bytes);
    key.inode = get_varint(bytes);
    struct build_id found = get_build_id(bytes);
    if (bytes->overrun || kind > IMAGE_OTHER)
        return NULL;
    struct image *image = images_get(images, &key);
    image->stored.present = true;
    if (found.size || kind == IMAGE_FILE) // the list of build ids knows only one file for a path
        image->build_id = found;
    get_segments(bytes, &image->stored.segments);
    return image;
}

// ---- Functions: for each image, a count and then that many, each starting after the one before.

enum {
    FLAG_NAMELESS = 1 << 0,
    FLAG_ADA = 1 << 1,
};

static int compare_functions(const void *left, const void *right)
{
    const struct function *a = *(const struct function *const *)left;
    const struct function *b = *(const struct function *const *)right;
    return COMPARE(a->image->id, b->image->id) ?: COMPARE(a->symbol.start, b->symbol.start);
}

void stored_put_functions(struct buffer *out, const struct frames *frames, size_t first)
{
    autovec VEC(const struct function *) fresh = {0};
    for (size_t id = first; id < frames->functions.count; id++) {
        const struct function *function = &frames->functions.items[id];
        if (!function->inlined && function->image->key.kind != IMAGE_OTHER && !function->image->jit)
            vec_push(&fresh, function);
    }
    vec_sort(&fresh, compare_functions);
    for (size_t at = 0, end = 0; at < fresh.count;) {
        while (end < fresh.count && fresh.items[end]->image == fresh.items[at]->image)
            end++;
        put_image(out, fresh.items[at]->image);
        put_varint(out, end - at);
        for (u64 previous = 0; at < end; previous = fresh.items[at++]->symbol.start) {
            const struct symbol *symbol = &fresh.items[at]->symbol;
            put_varint(out, symbol->start - previous);
            put_varint(out, symbol->size);
            put_varint(out, (symbol->nameless ? FLAG_NAMELESS : 0) |
                                (symbol->may_be_ada ? FLAG_ADA : 0));
            put_cstring(out, symbol->name);
        }
    }
}

bool stored_get_functions(struct bytes bytes, struct images *images)
{
    while (bytes.left) {
        struct image *image = get_image(&bytes, images);
        if (!image)
            return false;
        struct symtab *table = &image->stored.functions;
        struct symbol symbol = {0};
        for (u64 count = get_varint(&bytes); count; count--) {
            symbol.start += get_varint(&bytes);
            symbol.size = get_varint(&bytes);
            u64 flags = get_varint(&bytes);
            symbol.nameless = flags & FLAG_NAMELESS;
            symbol.may_be_ada = flags & FLAG_ADA;
            symbol.name = arena_strdup(&table->names, get_cstring(&bytes));
            if (bytes.overrun)
                return false;
            symtab_add(table, &symbol);
        }
    }
    return !bytes.overrun;
}

// ---- Fingerprints: for each image, its own, or 0 if its file was gone.

void stored_put_fingerprints(struct buffer *out, const struct frames *frames)
{
    for (size_t id = 0; id < frames->by_image.count; id++) {
        struct image *image = frames_image(frames, id);
        bool missed = image && image->key.kind == IMAGE_FILE && image->local.sought_binary &&
                      !image->local.binary && !image->build_id.size;
        if (missed || (image && image_fingerprint(image))) {
            put_image(out, image);
            put_varint(out, image_fingerprint(image));
        }
    }
}

bool stored_get_fingerprints(struct bytes bytes, struct images *images)
{
    while (bytes.left) {
        struct image *image = get_image(&bytes, images);
        if (!image)
            return false;
        image->stored.fingerprint = get_varint(&bytes);
        image->stored.missed = !image->stored.fingerprint;
    }
    return !bytes.overrun;
}

// ---- Sources: for each image, its strings and then its offsets, each with a run of steps.

struct source_job {
    struct image *image;
    u64_vec offsets;
    struct buffer out;
};

struct source_batch {
    VEC(struct source_job) jobs;
    struct notes *notes;
    u64 deadline;
    size_t total;
    atomic_size_t done;
};

static void put_string_number(struct buffer *out, struct interner *strings, const char *text)
{
    put_varint(out, text ? intern(strings, text) + 1 : 0);
}

static void put_image_sources(void *context, size_t index)
{
    struct source_batch *batch = context;
    struct source_job *job = &batch->jobs.items[index];
    scoped(interner_deinit) struct interner strings = {0};
    autobuffer struct buffer places = {0};
    autovec source_vec steps = {0};
    u64 count = 0, previous = 0;
    sort_u64s(&job->offsets);
    vec_each (offset, &job->offsets) {
        if (clock_now() > batch->deadline)
            break;
        if (++batch->done % 256 == 0)
            note_progress(batch->notes, "Storing source lines", batch->done, batch->total);
        steps.count = 0;
        image_find_sources(job->image, *offset, true, &steps);
        // That there is nothing to know is stored too, unless a whole copy might yet tell.
        if (steps.count == 1 && job->image->local.warned)
            continue;
        put_varint(&places, *offset - previous);
        vec_each (step, &steps) {
            put_string_number(&places, &strings, step->function);
            put_string_number(&places, &strings, step->file);
            put_varint(&places, step->line);
        }
        previous = *offset;
        count++;
    }
    if (count == 0)
        return;
    put_image(&job->out, job->image);
    put_varint(&job->out, strings.entries.count);
    vec_each (string, &strings.entries)
        put_cstring(&job->out, string->data);
    put_varint(&job->out, count);
    put_bytes(&job->out, places.data, places.size);
}

bool stored_put_sources(struct buffer *out, const struct frames *frames, size_t first,
                        bool (*wanted)(struct image *image), u64 deadline)
{
    struct source_batch batch = {.notes = frames->notes, .deadline = deadline};
    vec_extend(&batch.jobs, frames->by_image.count, 0);
    for (size_t id = first; id < frames->list.count; id++) {
        const struct frame *frame = &frames->list.items[id];
        struct source_job *job = &batch.jobs.items[frame->image->id];
        if (!job->image && !wanted(frame->image))
            continue;
        job->image = frame->image;
        vec_push(&job->offsets, frame_code_offset(frame));
        batch.total++;
    }
    if (batch.total)
        parallel_for(batch.jobs.count, put_image_sources, &batch);
    note_progress_end(batch.notes);
    vec_each (job, &batch.jobs) {
        put_bytes(out, job->out.data, job->out.size);
        buffer_free(&job->out);
        vec_free(&job->offsets);
    }
    vec_free(&batch.jobs);
    return batch.done == batch.total;
}

typedef VEC(const char *) string_table;

static const char *get_numbered_string(struct bytes *bytes, const string_table *strings)
{
    u64 number = get_varint(bytes);
    if (number > strings->count)
        bytes_fail(bytes);
    return number && !bytes->overrun ? strings->items[number - 1] : NULL;
}

static void get_image_sources(struct bytes *bytes, struct image *image)
{
    autovec string_table strings = {0};
    for (u64 count = get_varint(bytes); count && !bytes->overrun; count--)
        vec_push(&strings, arena_strdup(&image->stored.functions.names, get_cstring(bytes)));
    u64 offset = 0;
    for (u64 count = get_varint(bytes); count && !bytes->overrun; count--) {
        offset += get_varint(bytes);
        map_set(&image->stored.first_source, offset, image->stored.sources.count);
        struct source step = {0};
        do {
            step.function = get_numbered_string(bytes, &strings);
            step.file = get_numbered_string(bytes, &strings);
            step.line = get_varint(bytes);
            vec_push(&image->stored.sources, step);
        } while (step.function);
    }
}

bool stored_get_sources(struct bytes bytes, struct images *images)
{
    while (bytes.left) {
        struct image *image = get_image(&bytes, images);
        if (!image)
            return false;
        get_image_sources(&bytes, image);
    }
    return !bytes.overrun;
}
