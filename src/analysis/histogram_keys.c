#include "analysis/histogram_keys.h"

void histogram_keys_close(struct histogram_keys *histogram_keys)
{
    map_deinit(&histogram_keys->keys.by_hash);
    map_deinit(&histogram_keys->label_by_text);
}

void histogram_keys_deinit(struct histogram_keys *histogram_keys)
{
    histogram_keys_close(histogram_keys);
    interner_deinit(&histogram_keys->texts);
    interner_deinit(&histogram_keys->keys);
    vec_free(&histogram_keys->frame_by_key);
    vec_free(&histogram_keys->labels);
    buffer_free(&histogram_keys->scratch);
}

static u32 make_key(struct histogram_keys *histogram_keys, enum column_kind kind,
                    struct subject subject, u32 table)
{
    struct cell cells[COLUMNS_MAX + 1];
    size_t count = 0;
    subject.frames = histogram_keys->frames;
    subject.full_paths = histogram_keys->full_paths;
    vec_each (column, &histogram_keys->columns->list) {
        if (column->type->kind != kind)
            continue;
        struct cell *cell = &cells[count++];
        *cell = (struct cell){0};
        if (column->is_field && !(subject.context && subject.context->fields[column->field]))
            continue;
        subject.field = column->field;
        histogram_keys->scratch.size = 0;
        cell->identity = column->type->describe(&histogram_keys->scratch, &subject);
        cell->text = intern_text(&histogram_keys->texts, buffer_string(&histogram_keys->scratch));
    }
    if (table)
        cells[count++] = (struct cell){.identity = table};
    return intern_bytes(&histogram_keys->keys, cells, count * sizeof *cells);
}

u32 histogram_keys_context_key(struct histogram_keys *histogram_keys, const struct context *context,
                               u32 table)
{
    return make_key(histogram_keys, COLUMN_OF_CONTEXT, (struct subject){.context = context}, table);
}

u32 histogram_keys_code_key(struct histogram_keys *histogram_keys, const struct frame *frame,
                            const struct site *site)
{
    u32 key =
        make_key(histogram_keys, COLUMN_OF_CODE, (struct subject){.frame = frame, .site = site}, 0);
    vec_extend(&histogram_keys->frame_by_key, key + 1, 0xff);
    if (histogram_keys->frame_by_key.items[key] == NO_ID)
        histogram_keys->frame_by_key.items[key] = frame - histogram_keys->frames->list.items;
    return key;
}

// "name", or "name file.c:12"; with " (inlined)" last.
static void describe_call(struct histogram_keys *histogram_keys, const struct frame *frame,
                          const struct site *site)
{
    struct frames *frames = histogram_keys->frames;
    struct buffer *text = &histogram_keys->scratch;
    const struct function *real = frame_function(frames, frame);
    text->size = 0;
    put_text(text, frames_function_name(frames, site->function));
    if (histogram_keys->label_kind != LABEL_FUNCTION && (site->file || !real)) {
        put_char(text, ' ');
        put_source_line(text, &(struct subject){frames, NULL, frame, site,
                                                .full_paths = histogram_keys->full_paths});
    } else if (histogram_keys->label_kind != LABEL_FUNCTION) {
        put_format(text, " +%" PRIu64, frame->offset - real->symbol.start);
    }
    put_text(text, frames->functions.items[site->function].inlined ? " (inlined)" : "");
    // What follows the NUL is never shown, but keeps addresses apart.
    if (histogram_keys->label_kind == LABEL_ADDRESS) {
        put_char(text, '\0');
        put_u64(text, frame->offset);
    }
}

u32 histogram_keys_label(struct histogram_keys *histogram_keys, const struct frame *frame,
                         const struct site *site)
{
    struct label label = {NULL, frame->offset, frame - histogram_keys->frames->list.items};
    u32 id = histogram_keys->labels.count;
    if (site->function != NO_ID) {
        describe_call(histogram_keys, frame, site);
        u32 text = intern_bytes(&histogram_keys->texts, histogram_keys->scratch.data,
                                histogram_keys->scratch.size);
        label.text = interned(&histogram_keys->texts, text);
        id = map_intern(&histogram_keys->label_by_text, text, id);
    }
    if (id == histogram_keys->labels.count)
        vec_push(&histogram_keys->labels, label);
    return id;
}

const char *label_text(const struct label *label, struct buffer *room)
{
    if (label->text)
        return label->text;
    room->size = 0;
    put_format(room, "%#" PRIx64, label->address);
    return buffer_string(room);
}
