#include "analysis/vocabulary.h"

void vocabulary_close(struct vocabulary *vocabulary)
{
    map_deinit(&vocabulary->keys.by_hash);
    map_deinit(&vocabulary->label_by_text);
}

void vocabulary_deinit(struct vocabulary *vocabulary)
{
    vocabulary_close(vocabulary);
    interner_deinit(&vocabulary->texts);
    interner_deinit(&vocabulary->keys);
    vec_free(&vocabulary->frame_by_key);
    vec_free(&vocabulary->labels);
    buffer_free(&vocabulary->scratch);
}

static u32 make_key(struct vocabulary *vocabulary, enum column_kind kind, struct subject subject,
                    u32 table)
{
    struct cell cells[COLUMNS_MOST + 1];
    size_t count = 0;
    subject.frames = vocabulary->frames;
    subject.full_paths = vocabulary->full_paths;
    vec_each (column, &vocabulary->columns->list) {
        if (column->type->kind != kind)
            continue;
        struct cell *cell = &cells[count++];
        *cell = (struct cell){0};
        if (column->is_field && !(subject.context && subject.context->fields[column->field]))
            continue;
        subject.field = column->field;
        vocabulary->scratch.size = 0;
        cell->identity = column->type->describe(&vocabulary->scratch, &subject);
        cell->text = intern_text(&vocabulary->texts, buffer_string(&vocabulary->scratch));
    }
    if (table)
        cells[count++] = (struct cell){.identity = table};
    return intern_bytes(&vocabulary->keys, cells, count * sizeof *cells);
}

u32 vocabulary_context_key(struct vocabulary *vocabulary, const struct context *context, u32 table)
{
    return make_key(vocabulary, COLUMN_OF_CONTEXT, (struct subject){.context = context}, table);
}

u32 vocabulary_code_key(struct vocabulary *vocabulary, const struct frame *frame,
                        const struct site *site)
{
    u32 key =
        make_key(vocabulary, COLUMN_OF_CODE, (struct subject){.frame = frame, .site = site}, 0);
    vec_extend(&vocabulary->frame_by_key, key + 1, 0xff);
    if (vocabulary->frame_by_key.items[key] == NO_ID)
        vocabulary->frame_by_key.items[key] = frame - vocabulary->frames->list.items;
    return key;
}

// "name", or "name file.c:12"; with " (inlined)" last.
static void describe_call(struct vocabulary *vocabulary, const struct frame *frame,
                          const struct site *site)
{
    struct frames *frames = vocabulary->frames;
    struct buffer *text = &vocabulary->scratch;
    const struct function *real = frame_function(frames, frame);
    text->size = 0;
    put_text(text, frames_function_name(frames, site->function));
    if (vocabulary->label_kind != LABEL_FUNCTION && (site->file || !real)) {
        put_char(text, ' ');
        put_source_line(text, &(struct subject){frames, NULL, frame, site,
                                                .full_paths = vocabulary->full_paths});
    } else if (vocabulary->label_kind != LABEL_FUNCTION) {
        put_format(text, " +%" PRIu64, frame->offset - real->symbol.start);
    }
    put_text(text, frames->functions.items[site->function].inlined ? " (inlined)" : "");
    // What follows the NUL is never shown, but keeps addresses apart.
    if (vocabulary->label_kind == LABEL_ADDRESS) {
        put_char(text, '\0');
        put_u64(text, frame->offset);
    }
}

u32 vocabulary_label(struct vocabulary *vocabulary, const struct frame *frame,
                     const struct site *site)
{
    struct label label = {NULL, frame->offset, frame - vocabulary->frames->list.items};
    u32 id = vocabulary->labels.count;
    if (site->function != NO_ID) {
        describe_call(vocabulary, frame, site);
        u32 text =
            intern_bytes(&vocabulary->texts, vocabulary->scratch.data, vocabulary->scratch.size);
        label.text = interned(&vocabulary->texts, text);
        id = map_intern(&vocabulary->label_by_text, text, id);
    }
    if (id == vocabulary->labels.count)
        vec_push(&vocabulary->labels, label);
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
