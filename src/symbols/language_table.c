#include "symbols/language_table.h"

#include <assert.h>

struct language_function {
    u32 language, name, file; // the last two among the strings; an unknown file is ""
    u32 first_line;
};

struct language_place {
    function_id function;
    u32 marked_line; // the low bits of its offset
};

enum language_entry_kind {
    ENTRY_FUNCTION,
    ENTRY_PLACE,
    ENTRY_NOTICE,
};

static const struct language_function *function_of(const struct language_table *table, u32 id)
{
    return (const struct language_function *)interned(&table->functions, id);
}

static const struct language_place *place_of(const struct language_table *table, u32 id)
{
    return (const struct language_place *)interned(&table->places, id);
}

void language_table_deinit(struct language_table *table)
{
    interner_deinit(&table->strings);
    interner_deinit(&table->functions);
    interner_deinit(&table->places);
    vec_free(&table->stored_functions);
    vec_free(&table->stored_places);
    vec_free(&table->pending);
    map_deinit(&table->function_ids);
    map_deinit(&table->place_ids);
}

// ---- Numbering

static u32 add_string(struct language_table *table, const char *text)
{
    size_t size = strnlen(text, LANGUAGE_NAME_MAX), known = table->strings.entries.count;
    u32 id = intern_bytes(&table->strings, text, size);
    table->text_size += id == known ? size + 1 : 0;
    return id;
}

static u32 add_function(struct language_table *table, const struct language_frame *frame)
{
    struct language_function function = {frame->language, add_string(table, frame->function),
                                         add_string(table, frame->file ?: ""), frame->first_line};
    return intern_bytes(&table->functions, &function, sizeof function);
}

static u32 find_string(const struct language_table *table, const char *text)
{
    return interner_find(&table->strings, text, strnlen(text, LANGUAGE_NAME_MAX));
}

static u32 find_place(const struct language_table *table, const struct language_frame *frame,
                      u32 marked_line)
{
    struct language_function function = {frame->language, find_string(table, frame->function),
                                         find_string(table, frame->file ?: ""), frame->first_line};
    struct language_place place = {interner_find(&table->functions, &function, sizeof function),
                                   marked_line};
    return interner_find(&table->places, &place, sizeof place);
}

u32 language_table_add(struct language_table *table, const struct language_frame *frame,
                       bool is_label)
{
    assert(frame->language > LANGUAGE_NONE && frame->language < LANGUAGE_COUNT && frame->function);
    u32 marked_line = (frame->line <= LANGUAGE_LINE_MASK ? frame->line : 0) |
                      (frame->inlined ? LANGUAGE_INLINED : 0) |
                      (frame->is_machinery ? LANGUAGE_MACHINERY : 0) |
                      (is_label ? LANGUAGE_LABEL : 0);
    const struct language_frame excess = {frame->language, "[too many functions]"};
    if (unlikely(table->places.entries.count >= LANGUAGE_FRAMES_MAX ||
                 table->text_size >= LANGUAGE_TEXT_MAX)) {
        u32 known = find_place(table, frame, marked_line);
        if (known != NO_ID)
            return known;
        frame = &excess;
        marked_line = 0;
    }
    struct language_place place = {add_function(table, frame), marked_line};
    return intern_bytes(&table->places, &place, sizeof place);
}

void language_table_notice(struct language_table *table, const char *sentence)
{
    table->notice = table->notice ?: interned(&table->strings, add_string(table, sentence));
}

// ---- As frames in images

// "<module>", "<lambda>" and "(anonymous)" say nothing without their place.
static void put_shown_name(struct buffer *out, const struct language_function *function,
                           const char *name, const char *file)
{
    put_text(out, name);
    if (!*file || function->language == LANGUAGE_JAVA || !(*name == '(' || *name == '<'))
        return;
    put_format(out, " (%s", path_base(file));
    if (function->first_line > 1)
        put_format(out, ":%u", function->first_line);
    put_char(out, ')');
}

static struct image *image_of(struct images *images, enum language language, const char *file)
{
    autofree char *stand_in = xasprintf("[%s]", language_name(language));
    struct image *image = images_get(
        images, &(struct image_key){IMAGE_OTHER, *file ? file : stand_in, .inode = language});
    image->language = language;
    image->is_source = *file;
    return image;
}

static u32 intern_place(const struct language_table *table, struct frames *frames,
                        struct images *images, const struct language_place *place)
{
    const struct language_function *function = function_of(table, place->function);
    const char *name = interned(&table->strings, function->name);
    const char *file = interned(&table->strings, function->file);
    struct image *image = image_of(images, function->language, file);
    u64 start = hash_u64(hash_bytes(name, strlen(name)) + function->first_line) &
                (INT64_MAX & -(u64)LANGUAGE_FUNCTION_SIZE);
    struct symtab *symbols = &image->stored.functions;
    if (!symtab_find(symbols, start)) {
        autobuffer struct buffer shown = {0};
        put_shown_name(&shown, function, name, file);
        symtab_add(symbols, &(struct symbol){start, LANGUAGE_FUNCTION_SIZE,
                                             arena_strdup(&symbols->names, buffer_string(&shown))});
    }
    return frames_intern(frames, image, start | place->marked_line, false);
}

u32 language_table_locate(struct language_table *table, struct frames *frames,
                          struct images *images, u64 address)
{
    u32 number = address - LANGUAGE_BASE;
    return language_table_frame(table, frames, images,
                                table->is_read ? map_get(&table->place_ids, number) : number);
}

frame_id language_table_frame(struct language_table *table, struct frames *frames,
                              struct images *images, u32 id)
{
    if (id >= table->places.entries.count)
        return NO_ID;
    vec_extend(&table->stored_places, id + 1, false);
    if (unlikely(!table->stored_places.items[id]))
        vec_push(&table->pending, id);
    table->stored_places.items[id] = true;

    vec_extend(&frames->by_place, id + 1, 0xff);
    if (unlikely(frames->by_place.items[id] == NO_ID))
        frames->by_place.items[id] = intern_place(table, frames, images, place_of(table, id));
    return frames->by_place.items[id];
}

// ---- In recordings: entries, each a kind, a size and that many bytes

static void put_entry(struct buffer *out, enum language_entry_kind kind, struct buffer *entry)
{
    put_varint(out, kind);
    put_varint(out, entry->size);
    put_bytes(out, entry->data, entry->size);
    entry->size = 0;
}

static void put_function(struct buffer *entry, const struct language_table *table, u32 id)
{
    const struct language_function *function = function_of(table, id);
    put_varint(entry, id);
    put_varint(entry, function->language);
    put_varint(entry, function->first_line);
    put_cstring(entry, interned(&table->strings, function->name));
    put_cstring(entry, interned(&table->strings, function->file));
}

void language_table_store(struct language_table *table, struct buffer *out)
{
    autobuffer struct buffer entry = {0};
    vec_extend(&table->stored_functions, table->functions.entries.count, false);
    vec_each (id, &table->pending) {
        const struct language_place *place = place_of(table, *id);
        if (!table->stored_functions.items[place->function]) {
            table->stored_functions.items[place->function] = true;
            put_function(&entry, table, place->function);
            put_entry(out, ENTRY_FUNCTION, &entry);
        }
        put_varint(&entry, *id);
        put_varint(&entry, place->function);
        put_varint(&entry, place->marked_line & LANGUAGE_LINE_MASK);
        put_varint(&entry, place->marked_line / LANGUAGE_INLINED);
        put_entry(out, ENTRY_PLACE, &entry);
    }
    table->pending.count = 0;
    if (table->notice && !table->stored_notice) {
        table->stored_notice = true;
        put_cstring(&entry, table->notice);
        put_entry(out, ENTRY_NOTICE, &entry);
    }
}

void language_table_start_file(struct language_table *table)
{
    table->stored_functions.count = table->stored_places.count = table->pending.count = 0;
    table->stored_notice = false;
}

// The frames of a language that came after this version stay unknown addresses.
static void get_function(struct language_table *table, struct bytes *entry)
{
    u64 number = get_varint(entry), language = get_varint(entry);
    struct language_frame frame = {.first_line = get_varint(entry)};
    frame.function = get_cstring(entry);
    frame.file = get_cstring(entry);
    if (entry->overrun || language == LANGUAGE_NONE || language >= LANGUAGE_COUNT)
        return;
    frame.language = language;
    map_set(&table->function_ids, number, add_function(table, &frame));
}

static void get_place(struct language_table *table, struct bytes *entry)
{
    u64 number = get_varint(entry);
    struct language_place place = {map_get(&table->function_ids, get_varint(entry))};
    u64 line = get_varint(entry), marks = get_varint(entry);
    place.marked_line = ((line <= LANGUAGE_LINE_MASK ? line : 0) | marks * LANGUAGE_INLINED) %
                        LANGUAGE_FUNCTION_SIZE;
    if (!entry->overrun && place.function != NO_ID)
        map_set(&table->place_ids, number, intern_bytes(&table->places, &place, sizeof place));
}

bool language_table_read(struct language_table *table, struct bytes chunk)
{
    table->is_read = true;
    while (chunk.left) {
        u64 kind = get_varint(&chunk);
        struct bytes entry = get_slice(&chunk, get_varint(&chunk));
        if (kind == ENTRY_FUNCTION)
            get_function(table, &entry);
        else if (kind == ENTRY_PLACE)
            get_place(table, &entry);
        else if (kind == ENTRY_NOTICE && entry.left)
            language_table_notice(table, get_cstring(&entry));
        if (entry.overrun)
            return false;
    }
    return true;
}
